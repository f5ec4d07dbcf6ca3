//! Making and changing the module. A change that does not verify leaves it as it was.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use sxir_grammar::print::{self, Style};
use sxir_grammar::syntax::{self, Args, Doc, Form};
use sxir_grammar::{Diagnostic, Module, list_of, quoted, read, verify, warnings};
use sxir_passes::derive;

use super::document::{Chunk, ModuleText, Reliance};
use super::{Errors, Event, Session};

impl Session {
    pub(super) fn start_module(&mut self, form: Form, chunk: Chunk) -> Result<(), Errors> {
        let text = module_text(form, chunk)?;
        // A module that is typed again takes the place of its namesake, unless some step has used that.
        let document = &self.state.document;
        let is_again = document.current().is_some_and(|current| current.module.name == text.module.name);
        if !is_again || !self.folders.is_empty() || document.reliance != Reliance::Nothing {
            return self.begin(text);
        }
        self.adopt(&text.module, &self.state.specialized.clone())?;
        self.events.push(Event::Noted(format!("defined the module `{}`", text.module.name)));
        self.state.document.replace_current(text);
        Ok(())
    }

    pub(super) fn begin(&mut self, text: ModuleText) -> Result<(), Errors> {
        self.events.push(Event::Noted(format!("defined the module `{}`", text.module.name)));
        self.state.specialized.clear();
        self.adopt(&text.module, &[])?;
        self.state.document.push_module(text);
        Ok(())
    }

    /// A copy of the current module, with a form for each of its definitions.
    pub(super) fn editable(&mut self) -> Result<ModuleText, Errors> {
        let text = self
            .state
            .document
            .current()
            .cloned()
            .unwrap_or_else(|| ModuleText::new(self.state.module.clone()));
        if text.imported.is_none() {
            return Ok(text);
        }
        let (form, chunk) = self.generate("<imported>", print::module(&text.module, Style::Nested)?)?;
        Ok(ModuleText { frame: text.frame, specialized: text.specialized, ..module_text(form, chunk)? })
    }

    /// Reads a module afresh from its definitions, and makes it the one that runs. A revision goes after the steps so far.
    pub(super) fn replace_module(&mut self, mut text: ModuleText, is_revision: bool) -> Result<(), Errors> {
        let empty = Module::new(&text.module.name, text.module.floats);
        text.module = with_derivatives(read::define(
            empty,
            &Vec::from_iter(text.definitions.iter().map(|(form, _)| form)),
        )?)?;
        self.adopt(&text.module, &self.state.specialized.clone())?;
        if is_revision {
            self.state.document.push_module(text);
        } else {
            self.state.document.replace_current(text);
        }
        Ok(())
    }

    /// Adds definitions to the module, each in the place of any that has its name.
    pub(super) fn define(&mut self, definitions: Vec<(Form, Chunk)>) -> Result<(), Errors> {
        let mut text = self.editable()?;
        let key =
            |form: &Form| read::defined_name(form).map(|(namespace, name)| (namespace, name.to_owned()));
        let mut places: HashMap<_, usize> = text
            .definitions
            .iter()
            .zip(0..)
            .filter_map(|((form, _), place)| Some((key(form)?, place)))
            .collect();
        let names = list_of(definitions.iter().filter_map(|(form, _)| Some(quoted(key(form)?.1))), "and");
        let (reliance, kernels) = (self.state.document.reliance, text.module.kernels().count());
        let is_noticed = |(form, _): &(Form, Chunk)| match key(form).filter(|key| places.contains_key(key)) {
            Some((read::Namespace::Func, _)) => reliance == Reliance::Everything,
            Some(_) => reliance >= Reliance::Data,
            // A `(run)` may have named no kernel, there being only one.
            None => form.head() == Some("kernel") && kernels == 1 && reliance == Reliance::Everything,
        };
        let is_revision = definitions.iter().any(is_noticed);
        if is_revision {
            text.revise(self.state.specialized.clone());
        }
        for (form, mut chunk) in definitions {
            let place = key(&form).and_then(|key| places.remove(&key));
            if let Some(revised) = &mut text.revised {
                revised.insert(place.unwrap_or(text.definitions.len()));
            }
            let Some(place) = place else {
                text.definitions.push((form, chunk));
                continue;
            };
            // The comments above the old definition stay, unless the new one brings its own.
            let old = &mut text.definitions[place];
            if chunk.0.iter().all(|doc| !matches!(doc, Doc::Comment { .. })) {
                old.1.replace(chunk.replace(Doc::word("")));
                old.0 = form;
            } else {
                *old = (form, chunk);
            }
        }
        self.replace_module(text, is_revision)?;
        self.events.push(Event::Noted(format!("defined {names}")));
        Ok(())
    }

    /// A module that has been printed afresh, with each definition as its author wrote it if that prints as it did `before`, and
    /// otherwise with the comments above it.
    pub(super) fn keeping_comments(&self, fresh: ModuleText, before: &str) -> ModuleText {
        let (Some(old), Ok(before)) =
            (self.state.document.current(), syntax::parse(before, Default::default()))
        else {
            return fresh;
        };
        let unchanged = HashSet::<String>::from_iter(
            before.forms.iter().flat_map(Form::tail).map(|form| Doc::from(form).one_line()),
        );
        let written =
            HashMap::<_, _>::from_iter(old.definitions.iter().map(|own| (read::defined_name(&own.0), own)));
        let merged = |keeps_text: bool| {
            let each =
                fresh.definitions.iter().map(|(form, chunk)| match written.get(&read::defined_name(form)) {
                    Some(&own)
                        if keeps_text
                            && unchanged.contains(&Doc::from(form).one_line())
                            && own.0.head() == form.head() =>
                    {
                        own.clone()
                    }
                    Some((_, old)) => {
                        let mut old = old.clone();
                        old.replace(chunk.clone().replace(Doc::word("")));
                        (form.clone(), old)
                    }
                    None => (form.clone(), chunk.clone()),
                });
            Vec::from_iter(each)
        };
        // What is left unsaid, such as a binding, may no longer come out the same.
        let (kept, text) = (merged(true), |module: &Module| print::module(module, Style::Nested).ok());
        let empty = Module::new(&fresh.module.name, fresh.module.floats);
        match read::define(empty, &Vec::from_iter(kept.iter().map(|(form, _)| form)))
            .ok()
            .filter(|own| text(own) == text(&fresh.module))
        {
            Some(module) => ModuleText { definitions: kept, module: Arc::new(module), ..fresh },
            None => ModuleText { definitions: merged(false), ..fresh },
        }
    }

    /// Makes `module` the one that runs, with these values for those of its constants that they name.
    pub(super) fn adopt(&mut self, module: &Arc<Module>, values: &[(String, Form)]) -> Result<(), Errors> {
        let module = specialized(module, values)?;
        let known = all_warnings(&self.state.module);
        for warning in all_warnings(&module) {
            if !known.contains(&warning) {
                self.events.push(Event::Said(warning));
            }
        }
        self.state.module = module;
        Ok(())
    }

    pub(super) fn specialize(&mut self, mut args: Args) -> Result<(), Errors> {
        let (name, value) = (args.next("a constant's name")?, args.next("a value")?);
        args.end()?;
        let (word, module) = (
            name.symbol("a constant's name")?,
            self.state.document.current().map(|text| text.module.clone()).unwrap_or_default(),
        );
        if module.spec_constant_named(word).is_none() {
            let known = module
                .constants
                .values()
                .filter(|constant| constant.spec_id.is_some())
                .map(|constant| &*constant.name);
            return Err(Diagnostic::at(name.span, format!("no specialization constant is named `{word}`"))
                .choices(word, known)
                .into());
        }
        let mut specialized = self.state.specialized.clone();
        specialized.retain(|(other, _)| other != word);
        specialized.push((word.to_owned(), value.clone()));
        let blame = |error: Diagnostic| {
            if error.labels.iter().any(|&(span, _)| span == value.span) {
                error
            } else {
                error.label(value.span, "with this value")
            }
        };
        self.adopt(&module, &specialized).map_err(|errors| Vec::from_iter(errors.into_iter().map(blame)))?;
        self.state.specialized = specialized;
        Ok(())
    }

    /// Reads a form that the session has written itself, as if it had been typed.
    pub(super) fn generate(&mut self, name: &str, text: String) -> Result<(Form, Chunk), Diagnostic> {
        let source = self.sources.add(name, text);
        let mut parsed = syntax::parse(self.sources.text(source), source)?;
        let chunk = Chunk(syntax::format_forms(self.sources.text(source), &parsed));
        Ok((parsed.forms.remove(0), chunk))
    }
}

pub(super) fn specialized(module: &Arc<Module>, values: &[(String, Form)]) -> Result<Arc<Module>, Errors> {
    let mut module = module.clone();
    for (name, value) in values {
        let Some(id) = module.spec_constant_named(name) else { continue };
        let module = Arc::make_mut(&mut module);
        let (ty, spec_id) = (module.literal(module.constants[id].value).ty, module.constants[id].spec_id);
        let bits = value.scalar(ty.scalar().expect("a specialization constant is a scalar"))?;
        module.specialize(spec_id.unwrap_or_default(), bits);
    }
    if !values.is_empty() {
        verify(&module)?;
    }
    Ok(module)
}

/// Returns the reader's warnings about a module's text, and the verifier's about its code.
fn all_warnings(module: &Module) -> Vec<Diagnostic> {
    [module.reader_warnings.clone(), warnings(module)].concat()
}

fn with_derivatives(mut module: Module) -> Result<Arc<Module>, Diagnostic> {
    derive(&mut module).map(|()| Arc::new(module))
}

pub(super) fn module_text(form: Form, mut frame: Chunk) -> Result<ModuleText, Errors> {
    let module = with_derivatives(read::module(&form)?)?;
    let (syntax::Kind::List(items), Doc::List { items: docs, .. }) =
        (form.kind, frame.replace(Doc::list(Vec::new())))
    else {
        unreachable!("a module is a list")
    };
    let (definitions, header): (Vec<_>, Vec<_>) =
        items.into_iter().zip(Chunk::split(docs)).partition(|(item, _)| item.as_list().is_some());
    Ok(ModuleText {
        frame,
        header: header.into_iter().flat_map(|(_, chunk)| chunk.0).collect(),
        definitions,
        module,
        revised: None,
        specialized: Vec::new(),
        imported: None,
    })
}
