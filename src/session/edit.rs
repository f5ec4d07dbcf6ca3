//! Changing the module by hand, and changing one's mind.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use sxir_grammar::print::{self, Style};
use sxir_grammar::read::{self, Syntax};
use sxir_grammar::syntax::{Args, Doc, Form};
use sxir_grammar::{Diagnostic, list_of, quoted};

use super::document::{ModuleText, Reliance};
use super::learn::Progress;
use super::steps::starts_afresh;
use super::{Errors, Event, Options, Session, State};
use crate::inspect::Drawing;

pub(super) const EDITING: &[Syntax] = &[
    Syntax {
        usage: "(edit [NAME])",
        summary: "Opens one definition, or the whole module, in `$VISUAL` or `$EDITOR`. Only a person can type it.",
    },
    Syntax {
        usage: "(remove NAME...)",
        summary: "Takes definitions out of the module, if it verifies without them.",
    },
    Syntax {
        usage: "(undo)",
        summary: "Takes back the last form that changed the module, the data, the rules or the settings.",
    },
    Syntax { usage: "(redo)", summary: "Brings back what `undo` took." },
];

/// Forms that can be undone, and the bytes of old buffers that may be kept for that.
const MOST_UNDONE: usize = 100;
const MOST_BYTES: usize = 1 << 30;

/// The session as it was on the other side of a form.
pub(super) struct Snapshot {
    form: String,
    state: State,
    options: Options,
    lesson: Option<Progress>,
    /// Whether the form starts afresh, and leaves work behind that has not been saved.
    is_abandoned: bool,
}

#[derive(Default)]
pub(super) struct Snapshots {
    /// Each with the bytes that only it holds.
    earlier: VecDeque<(Snapshot, usize)>,
    later: Vec<Snapshot>,
}

impl Session {
    pub(super) fn editing_step(&mut self, form: &Form, mut args: Args) -> Result<(), Errors> {
        let head = form.head().unwrap_or_default();
        if !self.folders.is_empty() || head == "edit" && !self.options.is_attended {
            return Err(Diagnostic::new(format!("`{head}` is only for the REPL")).into());
        }
        match head {
            "edit" => self.edit(args.optional())?,
            "remove" => self.remove(&[vec![args.next("a name")?], args.rest()].concat())?,
            _ => args.end().and_then(|()| self.travel(head == "undo"))?,
        }
        Ok(args.end()?)
    }

    /// Whether there is a module, and it or its data has changed since it was opened or saved.
    pub fn is_unsaved(&self) -> bool {
        self.state.document.current().is_some() && self.state.document.edition != self.saved
    }

    /// A number that changes whenever the session's text does.
    pub(crate) fn version(&self) -> u64 {
        self.state.document.version
    }

    pub fn mark_saved(&mut self) {
        self.saved = self.state.document.edition;
    }

    /// The names that a person might next type.
    pub fn names(&self) -> Vec<String> {
        let module = self.module();
        let mut names = Vec::from_iter(module.globals.values().map(|own| own.name.clone()));
        names.extend(module.constants.values().map(|own| own.name.clone()));
        names.extend(self.state.data.buffers.keys().filter(|key| self.state.data.is_own(key)).cloned());
        names.extend(module.structs.values().map(|own| own.name.clone()));
        for func in module.funcs.values() {
            names.push(func.name.clone());
            names.extend(
                func.body
                    .locals
                    .values()
                    .filter(|_| self.debugger.is_some())
                    .filter_map(|local| local.name.clone()),
            );
        }
        names.extend(module.structs.values().flat_map(|own| &own.fields).map(|(name, _)| format!(":{name}")));
        names
    }

    fn edit(&mut self, name: Option<&Form>) -> Result<(), Errors> {
        let text = self.editable()?;
        let (name, docs) = match name.map(|name| place_of(&text, name)).transpose()? {
            Some(place) => (
                name.and_then(Form::as_symbol).unwrap_or_default().to_owned(),
                text.definitions[place].1.0.clone(),
            ),
            None => (
                text.module.name.clone(),
                ModuleText { revised: None, specialized: Vec::new(), ..text }.as_written(&self.path(""))?,
            ),
        };
        let start = docs.iter().take_while(|doc| matches!(doc, Doc::BlankLine)).count();
        self.events.push(Event::Edit(name, Doc::render(&docs[start..])));
        Ok(())
    }

    fn remove(&mut self, names: &[&Form]) -> Result<(), Errors> {
        let (mut text, is_revision) = (self.editable()?, self.state.document.reliance != Reliance::Nothing);
        for name in names {
            text.definitions.remove(place_of(&text, name)?);
        }
        if is_revision {
            text.revise(self.state.specialized.clone());
        }
        // A file can only do without a definition by having the whole module again.
        let names = list_of(names.iter().filter_map(|name| name.as_symbol()).map(quoted), "and");
        let replaced = self.replace_module(ModuleText { revised: None, ..text }, is_revision);
        replaced.map_err(|errors| {
            Vec::from_iter(errors.into_iter().map(|error| Diagnostic {
                message: format!("without {names}, {}", error.message),
                notes: Vec::new(),
                ..error
            }))
        })?;
        self.events.push(Event::Noted(format!("removed {names}")));
        Ok(())
    }

    /// For a form that is about to be evaluated, unless it is a file's or is itself a way back.
    pub(super) fn snapshot(&self, form: &Form) -> Option<Snapshot> {
        let head = form.head().filter(|head| self.folders.is_empty() && !matches!(*head, "undo" | "redo"))?;
        let name =
            form.tail().first().and_then(Form::as_symbol).map(|name| format!(" {name}")).unwrap_or_default();
        let more = if form.tail().len() > usize::from(!name.is_empty()) { " ..." } else { "" };
        let State { document, module, specialized, rules, data, is_bare_shader, .. } = &self.state;
        let state = State {
            document: document.clone(),
            module: module.clone(),
            specialized: specialized.clone(),
            rules: rules.clone(),
            data: data.clone(),
            is_bare_shader: *is_bare_shader,
            history: Vec::new(),
            held: Vec::new(),
            has_written: false,
        };
        Some(Snapshot {
            form: format!("({head}{name}{more})"),
            state,
            options: self.options.clone(),
            lesson: self.lesson.clone(),
            is_abandoned: starts_afresh(form) && self.is_unsaved(),
        })
    }

    /// Keeps it, if the form has changed anything.
    pub(super) fn remember(&mut self, before: Option<Snapshot>) {
        let Some(before) =
            before.filter(|before| before.state.document.version != self.state.document.version)
        else {
            return;
        };
        let own = before
            .state
            .data
            .buffers
            .values()
            .filter(|data| !self.state.data.buffers.values().any(|now| Arc::ptr_eq(now, data)));
        let (bytes, Snapshots { earlier, later }) =
            (own.map(|data| data.buffer.bytes().len()).sum(), &mut self.snapshots);
        self.events.extend(before.is_abandoned.then_some(Event::Abandoned));
        earlier.push_back((before, bytes));
        later.clear();
        while earlier.len() > MOST_UNDONE
            || earlier.len() > 1 && earlier.iter().map(|(_, bytes)| bytes).sum::<usize>() > MOST_BYTES
        {
            earlier.pop_front();
        }
    }

    /// The session that the last [`Event::Abandoned`] was about, as the text of a file in `folder`.
    pub(crate) fn abandoned_text(&self, folder: &Path) -> Result<String, Diagnostic> {
        let last = self.snapshots.earlier.iter().rfind(|(snapshot, _)| snapshot.is_abandoned);
        last.map_or(&self.state, |(snapshot, _)| &snapshot.state).document.as_written(folder)
    }

    fn travel(&mut self, is_back: bool) -> Result<(), Diagnostic> {
        let Snapshots { earlier, later } = &mut self.snapshots;
        let (verb, found) =
            if is_back { ("undo", earlier.pop_back().map(|(own, _)| own)) } else { ("redo", later.pop()) };
        let mut other = found.ok_or_else(|| Diagnostic::new(format!("there is nothing to {verb}")))?;
        std::mem::swap(&mut self.state, &mut other.state);
        std::mem::swap(&mut self.options, &mut other.options);
        std::mem::swap(&mut self.lesson, &mut other.lesson);
        self.state.history = std::mem::take(&mut other.state.history);
        let mut drawing =
            Drawing::from(format!("; {} `{}`\n", if is_back { "undid" } else { "redid" }, other.form));
        if let [Ok(before), Ok(after)] =
            [&other.state, &self.state].map(|state| print::module(&state.module, Style::Nested))
        {
            drawing.append(Drawing::diff(&before, &after));
        }
        self.events.push(Event::Drawn(drawing));
        if is_back {
            later.push(other)
        } else {
            earlier.push_back((other, 0))
        }
        Ok(())
    }
}

fn place_of(text: &ModuleText, name: &Form) -> Result<usize, Diagnostic> {
    let (word, names) = (
        name.symbol("a definition's name")?,
        text.definitions.iter().map(|(form, _)| read::defined_name(form).map_or("", |(_, name)| name)),
    );
    names.clone().rposition(|own| own == word).ok_or_else(|| {
        Diagnostic::at(name.span, format!("nothing is defined as `{word}`")).choices(word, names)
    })
}
