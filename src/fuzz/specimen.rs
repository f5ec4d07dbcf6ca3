//! One dispatch with all that it needs, and the script that says the same.

use std::fmt::Write;

use sxir_grammar::print::{self, Style};
use sxir_grammar::{Diagnostic, Scalar, Shape, SourceId, number, syntax};
use sxir_interp::{Allowed, Bound, Buffer, Sampler, Settings, View};
use sxir_passes::Pipeline;

use crate::check::Case;

#[derive(Clone)]
pub struct Specimen {
    pub case: Case,
    pub inputs: Vec<Buffer>,
    /// What its module goes through on the way to whatever is being judged.
    pub passes: Pipeline,
}

impl Specimen {
    /// The module, its data and its dispatch. The passes are for the command line to name.
    pub fn script(&self) -> Result<String, Diagnostic> {
        let Case { module, kernel, groups, settings, .. } = &self.case;
        let mut text = print::module(module, Style::Nested)? + "\n";
        let (usual, allowed) = (
            Settings::default(),
            Vec::from_iter(
                Allowed::CODES.iter().filter(|&&code| settings.allowed.has(code)).map(ToString::to_string),
            ),
        );
        let options = [
            (settings.max_trips != usual.max_trips).then(|| format!(":max-trips {}", settings.max_trips)),
            (settings.subgroup_size != usual.subgroup_size && !settings.requires_subgroup_size)
                .then(|| format!(":subgroup-size {}", settings.subgroup_size)),
            (!allowed.is_empty()).then(|| format!(":allow ({})", allowed.join(" "))),
        ];
        text.extend(options.into_iter().flatten().map(|option| format!("(set {option})\n")));
        self.write_data(&mut text);
        let [x, y, z] = groups;
        let groups = match groups {
            [1, 1, 1] => String::new(),
            [_, 1, 1] => format!(":groups {x}"),
            _ => format!(":groups ({x} {y} {z})"),
        };
        let size = if settings.requires_subgroup_size {
            format!(":subgroup-size {}", settings.subgroup_size)
        } else {
            String::new()
        };
        let _ = writeln!(text, "(run {} {groups} {size})", module.funcs[*kernel].name);
        syntax::format(&text, SourceId::default())
    }

    /// A buffer that only one global has is written by its type. Any other is the script's own memory, as words.
    fn write_data(&self, text: &mut String) {
        let Case { module, bindings, addressed, .. } = &self.case;
        let is_shared = |buffer: usize| {
            let mut sharing =
                bindings.iter().filter(|bound| bound.view.is_some_and(|view| view.buffer == buffer));
            sharing.nth(1).is_some() || addressed.iter().any(|own| own.buffer == buffer)
        };
        let (mut made, mut steps) = (Vec::new(), String::new());
        let mut memory = |buffer: usize, view: Option<View>| {
            let (name, input) = (module.unused_name(&format!("memory-{buffer}")), &self.inputs[buffer]);
            if !made.contains(&buffer) {
                let ty = if input.bytes().len().is_multiple_of(4) { Scalar::U32 } else { Scalar::U8 };
                let words = Shape::Repeat {
                    count: input.bytes().len() as u64 / u64::from(ty.bytes()),
                    stride: ty.bytes().into(),
                    element: Box::new(Shape::Scalar(ty)),
                    is_vector: false,
                };
                let _ = match view.and_then(|view| view.texels) {
                    Some(texels) => {
                        let ([x, y, z], values) = (texels.size, scalars(&texels.shape(), input, 0));
                        writeln!(
                            text,
                            "(texels {name} :size ({x} {y} {z}) :format {} :layers {} :levels {} {values})",
                            texels.format, texels.layers, texels.levels
                        )
                    }
                    None => writeln!(text, "(memory {name} (array {ty}) {})", scalars(&words, input, 0)),
                };
                made.push(buffer);
            }
            name
        };
        // An address has its number from the order in which they are first taken.
        let addresses = String::from_iter(
            addressed.iter().map(|own| format!(" (address-of {})", memory(own.buffer, None))),
        );
        steps.extend(
            (!addressed.is_empty())
                .then(|| format!("(memory {} (array u64){addresses})\n", module.unused_name("addresses"))),
        );
        for (element, &Bound { global, view, sampler }) in
            bindings.chunk_by(|one, next| one.global == next.global).flat_map(|all| all.iter().enumerate())
        {
            let (own, pointer) = (&module.globals[global], module.global_pointer(global));
            let name = if pointer.count.is_some() {
                format!("(pick {} {element})", own.name)
            } else {
                own.name.clone()
            };
            steps.extend(sampler.map(|sampler| format!("(sampling {name} {})\n", sampling(sampler))));
            let Some(view) = view else { continue };
            let size = view.bytes(&self.inputs).len() as u64;
            let shape = view.texels.is_none().then(|| Shape::of_buffer(module, global, size));
            let _ = match shape
                .filter(|shape| shape.size() <= size && (own.offset.is_some() || !is_shared(view.buffer)))
            {
                Some(shape) => writeln!(
                    steps,
                    "(data {name} {})",
                    scalars(&shape, &self.inputs[view.buffer], view.offset)
                ),
                None if view.texels.is_some() => writeln!(
                    steps,
                    "(bind {name} (view {} :level {}))",
                    memory(view.buffer, Some(view)),
                    view.level
                ),
                None => writeln!(
                    steps,
                    "(bind {name} (view {} :offset {} :size {size}))",
                    memory(view.buffer, None),
                    view.offset
                ),
            };
        }
        *text += &steps;
    }
}

/// With each long run of one number as a `repeat`.
fn scalars(shape: &Shape, buffer: &Buffer, start: u64) -> String {
    let mut words = Vec::new();
    shape.each(|ty, byte| words.push(number::format(ty, buffer.get(ty, start as usize + byte))));
    let runs = words
        .chunk_by(|one, next| one == next)
        .map(|run| if run.len() < 4 { run.join(" ") } else { format!("(repeat {} {})", run.len(), run[0]) });
    Vec::from_iter(runs).join(" ")
}

fn sampling(
    Sampler { mag, min, mipmap, wrap: [u, v, w], border, lods: [least, most], unnormalized, compare }: Sampler,
) -> String {
    let (unnormalized, compare) = (
        if unnormalized { ":unnormalized" } else { "" },
        compare.map(|own| format!(":compare {own}")).unwrap_or_default(),
    );
    format!(
        ":mag {mag} :min {min} :mipmap {mipmap} :wrap ({u} {v} {w}) :border {border} :min-lod {least:?} :max-lod {most:?} {unnormalized} {compare}"
    )
}
