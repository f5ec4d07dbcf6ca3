//! Files of every kind, and the `import` form.

use std::path::Path;

use sxir_grammar::read::Syntax;
use sxir_grammar::syntax::{Args, Doc, Form};
use sxir_grammar::target::Environment;
use sxir_grammar::{Diagnostic, limits};

use super::document::{Chunk, Imported, ModuleText};
use super::{Errors, Event, Mode, Session};
use crate::amber::{self, Item};
use crate::device::DeviceName;
use crate::files;
use crate::import::{self, Conventions, Language, Options, Shader};

pub const IMPORT: Syntax = Syntax {
    usage: "(import \"PATH\" [:entry NAME] [:define STRINGS] [:include STRINGS] [:language LANGUAGE] [:stage STAGE] [:target-env ENV] [:enable-16bit-types])",
    summary: "Starts a new module from a shader: SPIR-V, GLSL, HLSL, Slang or WGSL.",
};

fn read(path: &Path, options: &Options) -> Result<(Vec<u8>, Language), Diagnostic> {
    let bytes = files::read(path, limits::SOURCE_BYTES as u64)?;
    let language = options.language.unwrap_or_else(|| Language::of(path, &bytes));
    Ok((bytes, language))
}

impl Session {
    /// Evaluates a script, or starts a module from a shader.
    pub(super) fn include(&mut self, path: &Path, options: &Options) -> Result<(), Errors> {
        let options = &Options { time_limit: Some(self.options.devices.time_limit()), ..options.clone() };
        let (bytes, language) = read(path, options)?;
        if !language.is_script() {
            let shader = import::file(path, bytes, language, options, &mut self.sources)?;
            self.state.is_bare_shader = true;
            return self.adopt_shader(
                shader,
                None,
                (path != files::STANDARD_INPUT).then(|| (written(path, options), "".as_ref())),
            );
        }
        let (source, folder) = (
            self.sources.add(files::name(path), files::text(path, bytes)?),
            path.parent().unwrap_or(Path::new("")),
        );
        let items = (language == Language::Amber)
            .then(|| amber::convert(source, folder, options, &mut self.sources))
            .transpose()?;
        self.folders.push(folder.to_owned());
        match items {
            Some(items) => self.eval_items(items),
            None => self.eval_source(source),
        }
        self.folders.pop();
        Ok(())
    }

    fn eval_items(&mut self, items: Vec<Item>) {
        let mut follows_module = false;
        for item in items {
            let (first_event, is_module) = (self.events.len(), matches!(item, Item::Module(..)));
            let has_gap = std::mem::replace(&mut follows_module, is_module)
                || is_module && !self.state.document.is_empty();
            let chunk = |doc| Chunk(has_gap.then_some(Doc::BlankLine).into_iter().chain([doc]).collect());
            let (done, span) = match item {
                Item::Module(shader, span) => {
                    (self.adopt_shader(shader, Some(chunk(Doc::list(Vec::new()))), None), span)
                }
                Item::Step(form) => (self.take_step(&form, chunk(Doc::from(&form))), form.span),
            };
            self.events.extend(done.err().into_iter().flatten().map(|error| Event::Said(error.or_at(span))));
            if self.events[first_event..].iter().any(Event::ends_script) {
                return;
            }
        }
    }

    pub(super) fn import(&mut self, form: &Form, mut chunk: Chunk) -> Result<(), Errors> {
        let mut args = Args::new(form, IMPORT.usage)?;
        let file = args.next("a path")?;
        args.end()?;
        let strings = |name| {
            let items = args.option(name).map_or(&[][..], Form::items).iter();
            items.map(|item| item.string("text in double quotes")).collect::<Result<Vec<_>, _>>()
        };
        let environment = |form: &Form| {
            form.symbol("an environment")?
                .parse()
                .map_err(|problem: String| Diagnostic::at(form.span, problem))
        };
        let options = Options {
            language: args.word("language")?,
            stage: args.word("stage")?,
            entry: args.option("entry").map(|name| name.symbol("a name").map(str::to_owned)).transpose()?,
            defines: strings("define")?.into_iter().map(str::to_owned).collect(),
            includes: strings("include")?.into_iter().map(|folder| self.path(folder)).collect(),
            environment: args
                .option("target-env")
                .map(environment)
                .transpose()?
                .or(self.options.import.environment),
            has_16bit_types: args.flag("enable-16bit-types"),
            conventions: Conventions::Direct3d,
            time_limit: Some(self.options.devices.time_limit()),
        };
        let path = self.path(file.string("a path in double quotes")?);
        let (bytes, language) = read(&path, &options)?;
        if language.is_script() {
            return Err(file
                .unwanted("a shader")
                .note("`open` takes a script; `:language` names one that its ending does not")
                .into());
        }
        let (shader, written) = (
            import::file(&path, bytes, language, &options, &mut self.sources)?,
            chunk.replace(Doc::list(Vec::new())),
        );
        self.adopt_shader(shader, Some(chunk), Some((written, &self.path(""))))
    }

    fn adopt_shader(
        &mut self,
        shader: Shader,
        frame: Option<Chunk>,
        form: Option<(Doc, &Path)>,
    ) -> Result<(), Errors> {
        if let Some(compiler) = shader.compiler {
            self.events.push(Event::Compiled(format!(
                "the HLSL of `{}` was compiled by {compiler}",
                shader.module.name
            )));
        }
        let imported =
            Imported { original: shader.original, form: form.map(|(doc, folder)| (doc, folder.to_owned())) };
        let text = ModuleText { imported: Some(imported), ..ModuleText::new(shader.module) };
        let first = self.events.len();
        self.begin(ModuleText { frame: frame.unwrap_or(text.frame), ..text })?;
        // A warning about what a shader may do is dropped when the reference is about to show what it does do.
        let is_file = !self.folders.is_empty() || self.state.is_bare_shader;
        let (mode, on) = (self.options.mode, self.options.on);
        if is_file && (mode == Mode::Check || mode == Mode::Run && on == DeviceName::Cpu) {
            self.events.extract_if(first.., |event| matches!(event, Event::Said(_))).for_each(drop);
        }
        Ok(())
    }
}

/// The `import` form for a shader with these options.
fn written(path: &Path, options: &Options) -> Doc {
    let Options { language, stage, entry, defines, includes, environment, has_16bit_types, .. } = options;
    let strings = |docs: Vec<Doc>| Some(docs).filter(|docs| !docs.is_empty()).map(Doc::list);
    let name = |own: Environment| {
        if own == Environment::vulkan(own.vulkan) {
            format!("vulkan1.{}", own.vulkan)
        } else {
            format!("spv1.{}", own.spirv)
        }
    };
    let given = [
        (":entry", entry.as_ref().map(Doc::word)),
        (":define", strings(defines.iter().map(|define| Doc::string(define)).collect())),
        (":include", strings(includes.iter().map(|folder| Doc::string(&folder.to_string_lossy())).collect())),
        (":language", language.map(Doc::word)),
        (":stage", stage.map(Doc::word)),
        (":target-env", environment.map(name).map(Doc::word)),
    ];
    let given = given.into_iter().filter_map(|(keyword, value)| Some([Doc::word(keyword), value?])).flatten();
    let flag = has_16bit_types.then(|| Doc::word(":enable-16bit-types"));
    Doc::form("import", [Doc::string(&path.to_string_lossy())].into_iter().chain(given).chain(flag))
}
