//! Steps to start from, written from a kernel's interface. They run as they are, and show where each field lies.
//!
//! No step undoes another: each specialization id and each buffer is set once, and data that the session has is kept.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::path::Path;

use sxir_grammar::print::type_text;
use sxir_grammar::syntax::{self, Doc};
use sxir_grammar::{
    ConstantId, Diagnostic, Dim, FuncId, GlobalId, Handle, Layout, Length, Module, Op, Pointer, Shape,
    SourceId, Ty, limits, list_of, number, verify_sizes,
};

use super::store::Slot;
use super::{Mode, Session};
use crate::check::supplied;

impl Session {
    /// All that has been evaluated, and then those steps, as the text of a file in `folder`.
    pub fn starter(&self, folder: &Path) -> Result<String, Diagnostic> {
        Ok(format!("{}\n{}", self.text(folder)?, self.starter_steps()?))
    }

    pub(super) fn starter_steps(&self) -> Result<String, Diagnostic> {
        let module = self.module();
        let Some(kernel) = module.kernels().next() else {
            let error = Diagnostic::new("there is no compute kernel to write steps for");
            return Err(if module.entries().next().is_some() { error.unsupported() } else { error });
        };
        let (module, mut text) = specializations(module, kernel);
        let module = &module;
        if let Err(problem) = verify_sizes(module, kernel) {
            let _ = writeln!(
                text,
                ";; Change these values first, and the sizes below to match: {}.",
                problem.message
            );
        }
        let size = module.workgroup_size(kernel);

        let globals = supplied(module, kernel, self.original().as_deref());
        let slots = Vec::from_iter(globals.iter().flat_map(|&global| self.state.data.slots(module, global)));
        let fillers = self.fillers(module, &slots, size);
        let mut outputs = String::new();
        for &global in &globals {
            let _ = writeln!(text, "\n;; {}", heading(module, global));
            for &slot in slots.iter().filter(|slot| slot.global == global) {
                let name = slot.written(module);
                let filler = fillers[&self.state.data.window(module, slot).key];
                if filler.global == global && filler.element == slot.element {
                    text += &self.missing_data(module, slot, size);
                } else {
                    let _ = writeln!(text, ";; `{name}` shares the data of `{}`.", filler.written(module));
                }
                if module.global_pointer(global).is_writable() {
                    let _ = writeln!(outputs, "(show {name})");
                }
            }
        }
        if module.reaches(kernel, |inst| inst.op == Op::Deref) {
            text += "\n;; The kernel follows addresses. Make their buffers with `(memory NAME TYPE values...)`, before the\n\
                     ;; steps above, and give each address there as `(address-of NAME)`.\n";
        }
        let [x, y, z] = size;
        let _ = write!(
            text,
            "\n(run {} :groups (1 1 1)) ; each of {x}×{y}×{z} invocations\n{outputs}",
            module.funcs[kernel].name
        );
        syntax::format(text.trim_start(), SourceId::default())
    }

    /// Chooses the one slot that fills each buffer. Aliased slots share a buffer, and the largest view of it fills it.
    fn fillers(&self, module: &Module, slots: &[Slot], size: [u32; 3]) -> HashMap<String, Slot> {
        let bytes = |slot: Slot| {
            let pointer = module.global_pointer(slot.global);
            match pointer.handle() {
                Some(_) => 0,
                None => Shape::of(module, pointer.pointee, pointer.layout, invocations(size)).size(),
            }
        };
        let mut fillers = HashMap::new();
        for &slot in slots {
            let filler = fillers.entry(self.state.data.window(module, slot).key).or_insert(slot);
            if bytes(slot) > bytes(*filler) {
                *filler = slot;
            }
        }
        fillers
    }

    /// Steps that give a slot what the session's own steps have not.
    fn missing_data(&self, module: &Module, slot: Slot, size: [u32; 3]) -> String {
        let store = &self.state.data;
        let pointer = module.global_pointer(slot.global);
        let name = slot.written(module);
        let mut text = String::new();
        match self.unset_fields(module, slot) {
            None => text = fill(module, slot, size),
            Some(fields) if fields.is_empty() => text = format!(";; `{name}` already has its data.\n"),
            Some(fields) => {
                for (field, ty) in fields {
                    let _ = writeln!(text, "(data {name}.{field} {})", zeros(module, ty, invocations(size)));
                }
            }
        }
        if pointer.has_sampler() && !store.samplers.contains_key(&slot.key(module)) {
            let _ = writeln!(text, "(sampling {name} :filter nearest :wrap repeat)");
        }
        text
    }

    /// If the session's steps give a slot any data, returns the fields that they leave out.
    fn unset_fields(&self, module: &Module, slot: Slot) -> Option<Vec<(String, Ty)>> {
        let mut fields = match module.global_pointer(slot.global).pointee {
            Ty::Struct(id) => module.structs[id].fields.clone(),
            _ => Vec::new(),
        };
        if let Ok(data) = self.state.data.get(module, slot) {
            fields.retain(|(field, _)| data.unset.contains(field));
            return Some(fields);
        }
        if self.options.mode != Mode::Verify {
            return None;
        }
        // Steps that are only verified store nothing, so the names in them have to tell.
        let document = &self.state.document;
        let mut named = document.words(Some("data"));
        named.extend(document.words(Some("texels")));
        let is_alias = |id: &GlobalId| Slot { global: *id, ..slot }.key(module) == slot.key(module);
        if module.globals.keys().filter(is_alias).any(|id| named.contains(module.globals[id].name.as_str())) {
            return Some(Vec::new());
        }
        let name = &module.globals[slot.global].name;
        let count = fields.len();
        fields.retain(|(field, _)| {
            !named.contains(field.as_str()) && !named.contains(format!("{name}.{field}").as_str())
        });
        (fields.len() < count).then_some(fields)
    }
}

/// One `specialize` step for each specialization id, and the module as those steps leave it.
///
/// A step sets every constant with its id. GLSL's `local_size_x_id` makes a second constant for an id, with a default of 1,
/// so a constant that is not a workgroup size gives the value if there is one.
fn specializations(module: &Module, kernel: FuncId) -> (Module, String) {
    let workgroup = module.entry(kernel).workgroup;
    let mut specialized = module.clone();
    let mut text = String::new();
    let mut seen = HashSet::new();
    for spec_id in module.constants.values().filter_map(|constant| constant.spec_id) {
        if !seen.insert(spec_id) {
            continue;
        }
        let has_id = |id: &ConstantId| module.constants[*id].spec_id == Some(spec_id);
        let mut sharing = Vec::from_iter(module.constants.keys().filter(has_id));
        sharing.sort_by_key(|&id| workgroup.contains(&Length::Spec(id)));
        let chosen = &module.constants[sharing[0]];
        let literal = module.literal(chosen.value);
        let (Some(ty), Some(bits)) = (literal.ty.scalar(), &literal.scalars) else { continue };
        specialized.specialize(spec_id, bits[0]);

        let _ =
            write!(text, "(specialize {} {}) ; {ty}, id {spec_id}", chosen.name, number::format(ty, bits[0]));
        if sharing.len() > 1 {
            let others = sharing[1..].iter().map(|&id| &module.constants[id].name);
            let _ = write!(text, ", which also sets {}", list_of(others, "and"));
        }
        text.push('\n');
    }
    (specialized, text)
}

fn invocations(size: [u32; 3]) -> u64 {
    size.into_iter().map(u64::from).fold(1, u64::saturating_mul).min(limits::WORKGROUP_LANES)
}

fn heading(module: &Module, id: GlobalId) -> String {
    let (global, pointer) = (&module.globals[id], module.global_pointer(id));
    let kind = match pointer.handle() {
        Some(_) => type_text(module, pointer.pointee),
        None => format!(
            "{}{}",
            if pointer.read_only && pointer.space == sxir_grammar::Space::Buffer { "read-only " } else { "" },
            pointer.space
        ),
    };
    let place = global
        .binding
        .map_or(String::new(), |binding| format!(" at set {}, binding {}", binding.set, binding.index));
    format!("{}: {kind}{place}", global.name)
}

/// A step that gives a slot zeros: an element or a texel for each invocation of one workgroup.
fn fill(module: &Module, slot: Slot, size: [u32; 3]) -> String {
    let pointer = module.global_pointer(slot.global);
    let Pointer { pointee, layout, .. } = pointer;
    let name = slot.written(module);
    let lanes = invocations(size);
    let mut text = String::new();
    match (pointer.handle(), pointee) {
        (Some(Handle::Image(image)), _) => {
            let lengths = if image.dim == Dim::Cube { [size[0]; 3] } else { size };
            let lengths = Doc::list(lengths[..image.axes().into()].iter().map(Doc::word).collect());
            let _ = writeln!(
                text,
                "(texels {name} :size {}) ; or (texels {name} (file \"{}.png\"))",
                lengths.one_line(),
                module.globals[slot.global].name
            );
        }
        (Some(Handle::Sampler), _) => {}
        (None, Ty::Struct(id)) => {
            let _ = writeln!(text, "(data {name}");
            for ((field, _), member) in module.structs[id].fields.iter().zip(module.fields(pointee, layout)) {
                if module.contains(member.ty, &|ty| ty.scalar().is_some()) {
                    let _ = write!(text, "(:{field} {})", zeros(module, member.ty, lanes));
                }
                let _ = writeln!(
                    text,
                    " ; at byte {}: {}",
                    member.offset,
                    describe(module, member.ty, member.layout)
                );
            }
            text += ")\n";
        }
        (None, _) => {
            let _ = writeln!(
                text,
                "(data {name} {}) ; {}",
                zeros(module, pointee, lanes),
                describe(module, pointee, layout)
            );
        }
    }
    text
}

fn zeros(module: &Module, ty: Ty, lanes: u64) -> String {
    match ty {
        Ty::Scalar(scalar) => number::format(scalar, 0),
        Ty::Array(id) if module.is_runtime_array(ty) => {
            format!("(zeros {})", lanes * module.scalar_count(module.array(id).element))
        }
        _ => format!("(zeros {})", module.scalar_count(ty)),
    }
}

/// A type, with the strides and offsets inside it.
fn describe(module: &Module, ty: Ty, layout: Layout) -> String {
    let inside = match ty {
        Ty::Struct(id) => {
            let fields = module.structs[id].fields.iter().zip(module.fields(ty, layout));
            let fields = fields.map(|((name, _), field)| {
                format!("{name} at +{}: {}", field.offset, describe(module, field.ty, field.layout))
            });
            format!(" {{{}}}", Vec::from_iter(fields).join(", "))
        }
        Ty::Array(_) | Ty::Matrix(..) => {
            let second = module.member(ty, layout, 1);
            let each = matches!(module.innermost(second.ty), Ty::Struct(_))
                .then(|| format!(", each {}", describe(module, second.ty, second.layout)));
            format!(", stride {}{}", second.offset, each.unwrap_or_default())
        }
        _ => String::new(),
    };
    type_text(module, ty) + &inside
}
