//! Says a [`Script`] in sxir's terms. Its buffers are the script's own memory, and a pipeline is a module with
//! the `specialize` and `bind` steps after it, which are given again whenever another pipeline has run between.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use sxir_grammar::syntax::{self, Form, Kind};
use sxir_grammar::target::Environment;
use sxir_grammar::{Diagnostic, GlobalId, Handle, Module, Scalar, Sources, Span, limits};

use super::tokens::{Token, Tokens, form, literal};
use super::{Bound, Code, Command, Item, Memory, Pipeline, Script, ShaderText, Values, unsupported};
use crate::files;
use crate::import::{self, Conventions, Language, Options, Shader, Source};

type Errors = Vec<Diagnostic>;

struct Writer<'a> {
    script: &'a Script,
    /// Each memory's name as a symbol.
    names: Vec<String>,
    items: Vec<Item>,
}

pub(super) fn write(
    script: &Script,
    folder: &Path,
    options: &Options,
    sources: &mut Sources,
) -> Result<Vec<Item>, Errors> {
    let mut taken = HashSet::new();
    let names = script.memories.iter().map(|memory| {
        let names =
            std::iter::successors(Some(syntax::symbol(&memory.name)), |name| Some(format!("{name}_")));
        names.into_iter().find(|name| taken.insert(name.clone())).unwrap_or_default()
    });
    let mut writer = Writer { script, names: names.collect(), items: Vec::new() };
    for (index, memory) in script.memories.iter().enumerate().filter(|(_, memory)| memory.length > 0) {
        writer.make(index, memory, memory.values.clone(), memory.span)?;
    }
    let (mut shaders, mut current) = (HashMap::new(), None::<usize>);
    for &(ref command, span) in &script.commands {
        let Command::Run { pipeline: index, groups: [x, y, z] } = *command else {
            writer.command(command, span)?;
            continue;
        };
        let pipeline = &script.pipelines[index];
        let text = &script.shaders[pipeline.shader.expect("a pipeline has a shader")];
        let shader = match shaders.entry((pipeline.shader, &pipeline.entry)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(compile(script, text, pipeline, folder, options, sources).map_err(|errors| {
                    Vec::from_iter(errors.into_iter().map(|error| error.or_at(text.span)))
                })?)
            }
        };
        let code =
            |pipeline: &'_ Pipeline| (pipeline.shader, pipeline.entry.clone(), pipeline.constants.clone());
        if current.is_none_or(|current| code(&script.pipelines[current]) != code(pipeline)) {
            writer.items.push(Item::Module(shader.clone(), text.span));
            writer.specialize(&shader.module, pipeline)?;
        }
        if current.replace(index) != Some(index) {
            writer.bind(&shader.module, pipeline)?;
        }
        let size = pipeline.subgroup_size.map_or(String::new(), |size| format!(" :subgroup-size {size}"));
        let kernel = shader.module.kernels().next().map_or("", |kernel| &shader.module.funcs[kernel].name);
        writer.step(&format!("(run {kernel} :groups ({x} {y} {z}){size})"), [], span)?;
    }
    Ok(writer.items)
}

fn compile(
    script: &Script,
    text: &ShaderText,
    pipeline: &Pipeline,
    folder: &Path,
    options: &Options,
    sources: &mut Sources,
) -> Result<Shader, Errors> {
    // Amber's default is SPIR-V 1.0. Assembly has a better guess of its own.
    let usual = (text.language != Language::Assembly).then_some(Environment::vulkan(0));
    let entry = Some(pipeline.entry.as_deref().unwrap_or("main").to_owned());
    let options = Options {
        entry,
        environment: text.environment.or(options.environment).or(usual),
        stage: None,
        conventions: Conventions::Amber,
        ..options.clone()
    };
    let code = match &text.code {
        Code::Inline(code) => *code,
        Code::File(path) => {
            let path = folder.join(path);
            return import::file(
                &path,
                files::read(&path, limits::SOURCE_BYTES as u64)?,
                text.language,
                &options,
                sources,
            );
        }
    };
    if text.language != Language::Spirv {
        let source = Source { name: &text.name, text: code, folder, virtual_files: &script.virtual_files };
        return import::text(&source, text.language, &options, sources);
    }
    let mut tokens = Tokens::new(sources.text(code.source), code);
    let byte = |word: Token| {
        u8::from_str_radix(word.text.trim_start_matches("0x"), 16)
            .map_err(|_| word.unwanted("a byte in hexadecimal"))
    };
    let bytes = std::iter::from_fn(|| tokens.anywhere()).map(byte).collect::<Result<Vec<_>, _>>()?;
    import::binary(&text.name, text.name.clone(), &bytes, &options, sources)
}

impl Writer<'_> {
    fn step(
        &mut self,
        text: &str,
        values: impl IntoIterator<Item = Form>,
        span: Span,
    ) -> Result<(), Diagnostic> {
        form(text, values, span).map(|form| self.items.push(Item::Step(form)))
    }

    /// Makes memory `index` like `model`, which is itself unless it is a copy.
    fn make(
        &mut self,
        index: usize,
        model: &Memory,
        mut values: Vec<Form>,
        span: Span,
    ) -> Result<(), Diagnostic> {
        let descriptors = self.script.pipelines.iter().flat_map(|pipeline| &pipeline.descriptors);
        let is_bound = descriptors
            .filter(|own| own.is_image)
            .flat_map(|own| &own.elements)
            .any(|own| own.memory == Some(index));
        let (name, ([x, y, z], levels)) =
            (&self.names[index], model.image.unwrap_or(([model.length as u32, 1, 1], 1)));
        let head = match model.element.format {
            Some(format) if x == 0 => format!("(texels {name} :format {format})"),
            Some(format) if is_bound || model.image.is_some() => {
                // Amber gives values only to the first level.
                let smaller = (1..levels.min(32)).map(|level| {
                    [x, y, z].map(|length| u64::from(length >> level).max(1)).iter().product::<u64>()
                });
                let rest = smaller.sum::<u64>() * model.element.scalars();
                let is_copy = values.first().is_some_and(|first| first.head() == Some("contents"));
                values.extend(
                    (rest > 0 && !is_copy).then(|| form(&format!("(zeros {rest})"), [], span)).transpose()?,
                );
                let levels = if levels == 1 { String::new() } else { format!(" :levels {levels}") };
                format!("(texels {name} :size ({x} {y} {z}) :format {format}{levels})")
            }
            None if is_bound => return Err(unsupported(model.span, "images of this format")),
            _ => format!("(memory {name} {})", model.element.array()),
        };
        self.step(&head, values, span)
    }

    fn command(&mut self, command: &Command, span: Span) -> Result<(), Diagnostic> {
        let with = |mut step: Form, options: &str| {
            if let (Kind::List(items), Kind::List(options)) =
                (&mut step.kind, form(&format!("({options})"), [], span)?.kind)
            {
                items.extend(options);
            }
            Ok(step)
        };
        let step: Result<Form, Diagnostic> = match *command {
            Command::Run { .. } => unreachable!("a run has its pipeline to set up"),
            Command::Copy { from, to } => {
                let contents = form(&format!("(contents {})", self.names[from]), [], span)?;
                return self.make(to, &self.script.memories[from], vec![contents], span);
            }
            Command::Write(ref values) => {
                form(&format!("(data {})", self.view(values)), values.forms.clone(), span)
            }
            Command::Expect(ref values, ref options) => {
                let element = self.script.memories[values.memory].element;
                let subject = match element == values.element
                    && values.offset.is_multiple_of(element.stride())
                {
                    true => format!("{} :at {}", self.names[values.memory], values.offset / element.stride()),
                    false => format!("{} :at 0", self.view(values)),
                };
                with(form(&format!("(expect {subject})"), values.forms.clone(), span)?, options)
            }
            Command::ExpectAlike { memory, other, ref options } => form(
                &format!("(expect {} (contents {}) {options})", self.names[memory], self.names[other]),
                [],
                span,
            ),
        };
        step.map(|step| self.items.push(Item::Step(step)))
    }

    /// Just the bytes that some values are for, as their type.
    fn view(&self, values: &Values) -> String {
        let Values { memory, offset, scalars, .. } = *values;
        let element = values.element.flattened();
        let size = scalars.div_ceil(element.scalars()) * element.stride();
        format!("(view {} :offset {offset} :size {size} :as {})", self.names[memory], element.array())
    }

    /// Vulkan passes over an id that the module does not have, and so does this.
    fn specialize(&mut self, module: &Module, pipeline: &Pipeline) -> Result<(), Diagnostic> {
        for &(id, bits, span) in &pipeline.constants {
            let Some(constant) = module.constants.values().find(|constant| constant.spec_id == Some(id))
            else {
                continue;
            };
            let ty =
                module.literal(constant.value).ty.scalar().expect("a specialization constant is a scalar");
            let bits = if ty == Scalar::Bool { (bits != 0).into() } else { bits & ty.mask() };
            self.step(&format!("(specialize {})", constant.name), [literal(ty, bits, span)], span)?;
        }
        Ok(())
    }

    fn bind(&mut self, module: &Module, pipeline: &Pipeline) -> Result<(), Diagnostic> {
        for descriptor in &pipeline.descriptors {
            let is_there = |&id: &GlobalId| {
                module.globals[id].binding == descriptor.binding && module.global_pointer(id).space.is_host()
            };
            for id in module.globals.keys().filter(is_there) {
                let (name, pointer) = (&module.globals[id].name, module.global_pointer(id));
                let count = pointer.count.map_or(Some(1), |count| module.length(count)).unwrap_or(u32::MAX);
                for (bound, element) in descriptor.elements.iter().zip(0..count) {
                    let slot = if pointer.count.is_some() {
                        format!("(pick {name} {element})")
                    } else {
                        name.clone()
                    };
                    if let Some(options) = bound.sampler.as_ref().filter(|_| pointer.has_sampler()) {
                        self.step(&format!("(sampling {slot}{options})"), [], descriptor.span)?;
                    }
                    if let Some(memory) =
                        self.bound(bound).filter(|_| pointer.handle() != Some(Handle::Sampler))
                    {
                        self.step(&format!("(bind {slot} {memory})"), [], descriptor.span)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn bound(&self, bound: &Bound) -> Option<String> {
        let name = &self.names[bound.memory?];
        let options =
            [("offset", bound.offset), ("size", bound.size.unwrap_or(0)), ("level", bound.level.into())];
        let options = String::from_iter(
            options
                .iter()
                .filter(|&&(_, number)| number != 0)
                .map(|(option, number)| format!(" :{option} {number}")),
        );
        Some(if options.is_empty() { name.clone() } else { format!("(view {name}{options})") })
    }
}
