//! A session as text: what `(save ...)` writes. Forms are kept as their author wrote them, comments and
//! all, and a module is read afresh from its definitions whenever one changes.

use std::sync::Arc;

use sxir_grammar::print::{self, Style};
use sxir_grammar::syntax::{Doc, Form};
use sxir_grammar::{Diagnostic, Module};
use sxir_passes::Pipeline;

/// One form's text, with the comments that go with it.
#[derive(Clone, Default)]
pub(super) struct Chunk(pub Vec<Doc>);

impl Chunk {
    /// A chunk for each form among `docs`. A comment goes with the form that it trails, or else the next.
    pub fn split(docs: Vec<Doc>) -> Vec<Self> {
        let (mut chunks, mut pending): (Vec<Self>, Vec<Doc>) = Default::default();
        for doc in docs {
            match (&doc, chunks.last_mut()) {
                (Doc::Comment { trailing: true, .. }, Some(last)) => last.0.push(doc),
                _ if doc.is_code() => chunks.push(Self(pending.drain(..).chain([doc]).collect())),
                _ => pending.push(doc),
            }
        }
        chunks.last_mut().into_iter().for_each(|last| last.0.append(&mut pending));
        chunks
    }

    /// Puts `form` in the place of this chunk's own, and gives that.
    pub fn replace(&mut self, form: Doc) -> Doc {
        std::mem::replace(self.0.iter_mut().find(|doc| doc.is_code()).expect("a chunk has a form"), form)
    }
}

#[derive(Clone)]
pub(super) struct ModuleText {
    /// The comments around the `(module ...)` form, and a stand-in for it.
    pub frame: Chunk,
    /// Its head, its name and its options.
    pub header: Vec<Doc>,
    pub definitions: Vec<(Form, Chunk)>,
    /// What the definitions read as.
    pub module: Arc<Module>,
}

impl ModuleText {
    pub fn new(module: Module) -> Self {
        let header = vec![Doc::word("module"), Doc::word(&module.name)];
        Self {
            frame: Chunk(vec![Doc::list(Vec::new())]),
            header,
            definitions: Vec::new(),
            module: Arc::new(module),
        }
    }

    fn framed(&self, form: Doc) -> Vec<Doc> {
        let mut frame = self.frame.clone();
        frame.replace(form);
        frame.0
    }

    fn as_written(&self) -> Doc {
        Doc::list(
            self.header
                .iter()
                .chain(self.definitions.iter().flat_map(|(_, chunk)| &chunk.0))
                .cloned()
                .collect(),
        )
    }
}

enum Entry {
    Module(ModuleText),
    Step(Chunk),
}

#[derive(Default)]
pub(super) struct Document {
    entries: Vec<Entry>,
    /// The functions that steps call.
    called: Vec<String>,
}

impl Document {
    /// The module that definitions now go to.
    pub fn current(&self) -> Option<&ModuleText> {
        self.entries
            .iter()
            .rev()
            .find_map(|entry| if let Entry::Module(text) = entry { Some(text) } else { None })
    }

    pub fn push_module(&mut self, text: ModuleText) {
        self.entries.push(Entry::Module(text));
    }

    pub fn replace_current(&mut self, text: ModuleText) {
        match self.entries.iter_mut().rfind(|entry| matches!(entry, Entry::Module(_))) {
            Some(entry) => *entry = Entry::Module(text),
            None => self.push_module(text),
        }
    }

    pub fn push_step(&mut self, form: &Form, chunk: Chunk) {
        self.note_calls(form);
        self.entries.push(Entry::Step(chunk));
    }

    fn note_calls(&mut self, form: &Form) {
        if let (Some("call"), Some(name)) = (form.head(), form.tail().first().and_then(Form::as_symbol)) {
            self.called.push(name.to_owned());
        }
        form.as_list().into_iter().flatten().for_each(|item| self.note_calls(item));
    }

    /// `module` after `passes`, still with the functions that steps call.
    pub fn optimised(&self, module: &Module, passes: &Pipeline) -> Result<Module, Diagnostic> {
        let (mut module, called) =
            (module.clone(), std::collections::HashSet::<&String>::from_iter(&self.called));
        module.funcs.values_mut().for_each(|func| func.is_pinned = called.contains(&func.name));
        passes.run(&mut module).map(|()| module)
    }

    pub fn as_written(&self) -> String {
        let Ok(text) = self.render(|text| Ok::<_, std::convert::Infallible>(text.as_written()));
        text
    }

    pub fn canonical(&self, passes: &Pipeline, style: Style) -> Result<String, Diagnostic> {
        self.render(|text| print::module_doc(&self.optimised(&text.module, passes)?, style))
    }

    fn render<E>(&self, module: impl Fn(&ModuleText) -> Result<Doc, E>) -> Result<String, E> {
        let mut docs = Vec::new();
        for entry in &self.entries {
            match entry {
                Entry::Module(text) => docs.extend(text.framed(module(text)?)),
                Entry::Step(chunk) => docs.extend(chunk.0.iter().cloned()),
            }
        }
        Ok(Doc::render(&docs))
    }
}
