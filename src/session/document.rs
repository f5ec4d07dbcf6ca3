//! A session as text: what `(save ...)` writes. Forms are kept as their author wrote them, comments and
//! all, and a module is read afresh from its definitions whenever one changes.
//!
//! The text must replay the session. So a change that earlier steps would notice does not go into their
//! module: it is a *revision*, and is written after them.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sxir_grammar::print::{self, Annotate, Style};
use sxir_grammar::syntax::{Doc, Form};
use sxir_grammar::{Diagnostic, Module, Space};

use crate::files;
use crate::import::spirv::Original;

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
    /// In a revision, the places of the definitions that differ from the module before it.
    pub revised: Option<BTreeSet<usize>>,
    /// The constants' values that were in force when it began, and that a `(module ...)` would undo.
    pub specialized: Vec<(String, Form)>,
    /// If it is a shader just as it was imported. It then has no definitions until one of them is to change.
    pub imported: Option<Imported>,
}

#[derive(Clone)]
pub(super) struct Imported {
    pub original: Arc<Original>,
    /// The `(import ...)` that gives it again, if one does, with the folder that its paths start from.
    pub form: Option<(Doc, PathBuf)>,
}

impl ModuleText {
    pub fn new(module: Arc<Module>) -> Self {
        let header = vec![Doc::word("module"), Doc::word(&module.name)];
        Self {
            frame: Chunk(vec![Doc::list(Vec::new())]),
            header,
            definitions: Vec::new(),
            module,
            revised: None,
            specialized: Vec::new(),
            imported: None,
        }
    }

    fn framed(&self, form: Doc) -> Vec<Doc> {
        let mut frame = self.frame.clone();
        frame.replace(form);
        let in_force =
            self.specialized.iter().filter(|(name, _)| self.module.spec_constant_named(name).is_some());
        frame.0.extend(in_force.map(|(name, value)| {
            Doc::form("specialize", [name, value.as_literal().expect("a scalar is a literal")].map(Doc::word))
        }));
        frame.0
    }

    /// Starts a revision of this module.
    pub fn revise(&mut self, specialized: Vec<(String, Form)>) {
        self.frame = Chunk(vec![Doc::BlankLine, Doc::list(Vec::new())]);
        (self.revised, self.specialized) = (Some(BTreeSet::new()), specialized);
    }

    pub fn as_written(&self, folder: &Path) -> Result<Vec<Doc>, Diagnostic> {
        let text = |place: usize| self.definitions[place].1.0.iter().cloned();
        Ok(match (&self.revised, self.imported.as_ref().map(|imported| &imported.form)) {
            (Some(places), _) => places.iter().copied().flat_map(text).collect(),
            (_, Some(Some((form, own)))) => self.framed(with_paths_from(form, &|| files::way(folder, own))),
            (_, Some(None)) => self.framed(print::module_doc(&self.module, Style::Nested, &|_| None)?),
            (None, None) => {
                let definitions = (0..self.definitions.len()).flat_map(text);
                self.framed(Doc::list(self.header.iter().cloned().chain(definitions).collect()))
            }
        })
    }
}

#[derive(Clone)]
enum Entry {
    Module(ModuleText),
    /// With the folder that its paths start from.
    Step(Chunk, PathBuf),
}

/// How much of a module some steps depend on.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reliance {
    #[default]
    Nothing,
    /// Its types, globals and constants.
    Data,
    Everything,
}

/// Tells a document, in all its versions, from every other.
#[derive(Clone, Default)]
pub(super) struct DocumentId(Arc<()>);

impl PartialEq for DocumentId {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// A copy is cheap, and shares its entries.
#[derive(Clone, Default)]
pub(super) struct Document {
    pub id: DocumentId,
    entries: imbl::Vector<Arc<Entry>>,
    /// Of the steps since the current module.
    pub reliance: Reliance,
    /// A number that no other text has had, and the one that it had when last changed by more than running something.
    pub version: u64,
    pub edition: u64,
}

impl Document {
    pub fn modules(&self) -> impl DoubleEndedIterator<Item = &ModuleText> {
        self.entries
            .iter()
            .filter_map(|entry| if let Entry::Module(text) = &**entry { Some(text) } else { None })
    }

    pub fn modules_mut(&mut self) -> impl Iterator<Item = &mut ModuleText> {
        self.entries.iter_mut().filter_map(|entry| {
            if let Entry::Module(text) = Arc::make_mut(entry) { Some(text) } else { None }
        })
    }

    fn note_change(&mut self, is_edit: bool) {
        static VERSIONS: AtomicU64 = AtomicU64::new(1);
        self.version = VERSIONS.fetch_add(1, Relaxed);
        self.edition = if is_edit { self.version } else { self.edition };
    }

    /// The module that definitions now go to.
    pub fn current(&self) -> Option<&ModuleText> {
        self.modules().next_back()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn push_module(&mut self, text: ModuleText) {
        self.reliance = Reliance::Nothing;
        self.entries.push_back(Arc::new(Entry::Module(text)));
        self.note_change(true);
    }

    pub fn replace_current(&mut self, text: ModuleText) {
        let Some(place) = self.entries.iter().rposition(|entry| matches!(**entry, Entry::Module(_))) else {
            return self.push_module(text);
        };
        self.entries.set(place, Arc::new(Entry::Module(text)));
        self.note_change(true);
    }

    pub fn push_step(&mut self, form: &Form, chunk: Chunk, folder: PathBuf) {
        let prepares = super::steps::prepares(form);
        self.reliance = self.reliance.max(if prepares { Reliance::Data } else { Reliance::Everything });
        self.entries.push_back(Arc::new(Entry::Step(chunk, folder)));
        self.note_change(prepares);
    }

    /// Keeps comments that belong to no form.
    pub fn push_comments(&mut self, comments: Vec<Doc>) {
        self.entries.push_back(Arc::new(Entry::Step(Chunk(comments), PathBuf::new())));
    }

    /// The words in the steps that start with `head`, or in them all.
    pub(super) fn words(&self, head: Option<&str>) -> HashSet<&str> {
        let steps = self
            .entries
            .iter()
            .filter_map(|entry| if let Entry::Step(chunk, _) = &**entry { Some(&chunk.0) } else { None });
        let (mut unseen, mut words) = (
            Vec::from_iter(steps.flatten().filter(|doc| head.is_none() || doc.head() == head)),
            HashSet::new(),
        );
        while let Some(doc) = unseen.pop() {
            match doc {
                Doc::Atom(word) => words.extend([&**word]),
                Doc::List { items, .. } => unseen.extend(items),
                Doc::Comment { .. } | Doc::BlankLine => {}
            }
        }
        words
    }

    /// A copy of `module` from which no pass will take what the steps need.
    pub fn pinned(&self, module: &Module) -> Module {
        let (mut module, [named, bound, specialized]) =
            (module.clone(), [None, Some("bind"), Some("specialize")].map(|head| self.words(head)));
        module.funcs.values_mut().for_each(|func| func.is_pinned = named.contains(&*func.name));
        for id in module.globals.keys() {
            // A step may name just a field of a buffer.
            let is_supplied = !named.is_empty() && module.global_pointer(id).space.is_host();
            module.globals[id].is_pinned = is_supplied || named.contains(&*module.globals[id].name);
            module.globals[id].aliased |= module.global_pointer(id).space == Space::Uniform
                && bound.contains(&*module.globals[id].name);
        }
        let set = module.constants.values().filter(|constant| specialized.contains(&*constant.name));
        let ids = Vec::from_iter(set.map(|constant| constant.spec_id));
        module
            .constants
            .values_mut()
            .for_each(|constant| constant.is_pinned = ids.contains(&constant.spec_id));
        module
    }

    pub fn is_relied_on(&self) -> bool {
        self.entries.last().is_some_and(|last| matches!(**last, Entry::Step(..)))
    }

    /// The text for a file in `folder`.
    pub fn as_written(&self, folder: &Path) -> Result<String, Diagnostic> {
        self.render(folder, |text| text.as_written(folder))
    }

    /// The same, with each module printed afresh.
    pub fn canonical(&self, folder: &Path, style: Style, annotate: Annotate) -> Result<String, Diagnostic> {
        self.render(folder, |text| Ok(text.framed(print::module_doc(&text.module, style, annotate)?)))
    }

    fn render(
        &self,
        folder: &Path,
        module: impl Fn(&ModuleText) -> Result<Vec<Doc>, Diagnostic>,
    ) -> Result<String, Diagnostic> {
        let mut docs = Vec::new();
        for entry in &self.entries {
            match &**entry {
                Entry::Module(text) => docs.extend(module(text)?),
                Entry::Step(chunk, own) => {
                    docs.extend(chunk.0.iter().map(|doc| with_paths_from(doc, &|| files::way(folder, own))))
                }
            }
        }
        Ok(Doc::render(&docs))
    }
}

/// A step with `start` before each relative path. Every string in a step is a path, but for an import's defines
/// and the name of an array.
fn with_paths_from(doc: &Doc, start: &dyn Fn() -> PathBuf) -> Doc {
    match doc {
        Doc::List { items, .. } => {
            let is_no_path = |index: usize| matches!(items[..index].last(), Some(Doc::Atom(word)) if word == ":define" || word == ":array");
            let moved = items.iter().enumerate().map(|(index, item)| {
                if is_no_path(index) { item.clone() } else { with_paths_from(item, start) }
            });
            Doc::list(moved.collect())
        }
        Doc::Atom(text) => match text.strip_prefix('"').filter(|rest| Path::new(rest).is_relative()) {
            Some(rest) => {
                let start = start().join("").to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
                Doc::word(format!("\"{start}{rest}"))
            }
            None => doc.clone(),
        },
        Doc::Comment { .. } | Doc::BlankLine => doc.clone(),
    }
}
