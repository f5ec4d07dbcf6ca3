//! The steps `open` and `save`.
//!
//! `save` replaces a script only if the session holds all of that script's text: the session has opened it or saved it, and
//! nobody has changed it since.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::{Diagnostic, limits};

use super::document::{DocumentId, Reliance};
use super::{Errors, Event, FileAccess, Session};
use crate::formats::{Format, npy, png};
use crate::{files, import};

/// Files that may be open at once, one inside another.
const MAX_OPEN_FILES: usize = 16;

/// A script on disk, as it was when the session last read or wrote it.
pub(super) struct KnownFile {
    document: DocumentId,
    hash: u64,
}

impl Session {
    pub(super) fn open(&mut self, mut args: Args) -> Result<(), Errors> {
        let path = self.path_to_read(args.next("a path")?)?;
        args.end()?;
        if self.folders.len() >= MAX_OPEN_FILES {
            let message = format!("more than {MAX_OPEN_FILES} files are open; does one open itself?");
            return Err(Diagnostic::new(message).into());
        }
        let before = std::mem::take(&mut self.state);
        let first_event = self.events.len();
        let opened = self.load(&path, &Default::default());
        // A file whose module cannot be read is no place to start from.
        let failed = opened.is_err() || self.events[first_event..].iter().any(Event::is_error);
        if failed && self.state.document.current().is_none() {
            self.state = before;
        } else if self.folders.is_empty() {
            // What is then typed edits the file, and its own steps test the edit.
            self.state.document.reliance = Reliance::Nothing;
            self.debugger = None;
            self.breakpoints.clear();
            self.mark_saved();
        }
        opened
    }

    /// Evaluates a file into the session's document, and notes that the document holds it.
    pub(super) fn load(&mut self, path: &Path, options: &import::Options) -> Result<(), Errors> {
        self.note_known(path);
        self.running_files.push(files::resolve(path).unwrap_or_default());
        let included = self.include(path, options);
        self.running_files.pop();
        included
    }

    fn note_known(&mut self, path: &Path) {
        if let (Ok(resolved), Some(hash)) = (files::resolve(path), hash_of_script(path)) {
            self.known_files.insert(resolved, KnownFile { document: self.state.document.id.clone(), hash });
        }
    }

    /// Starts afresh from a lesson, or from a script that sxir has written itself, as `open` would from a file.
    pub(super) fn restart(&mut self, name: &str, text: &str, line: usize) {
        (self.state, self.attempt, self.debugger, self.breakpoints) = Default::default();
        let source = self.sources.add_part(name, text, line);
        let access = self.access;
        self.access = access.min(FileAccess::ReadOnly);
        self.folders.push(self.path(""));
        self.eval_source(source);
        self.folders.pop();
        self.access = access;
        self.state.document.reliance = Reliance::Nothing;
    }

    pub(super) fn save(&mut self, args: &mut Args) -> Result<(), Diagnostic> {
        let first = args.next("a path")?;
        let second = args.optional();
        args.end()?;
        match second {
            Some(file) => self.save_buffer(first, file),
            None => self.save_session(first, args.flag("replace")),
        }
    }

    fn save_session(&mut self, file: &Form, may_replace: bool) -> Result<(), Diagnostic> {
        let path = self.path_to_write(file, "a session", &["sexp"])?;
        let text = self.text(path.parent().unwrap_or(&path))?;
        if !may_replace
            && let Some(on_disk) = hash_of_script(&path)
            && on_disk != hash_of(text.as_bytes())
        {
            self.check_nothing_is_lost(&path, on_disk).map_err(|error| {
                error
                    .or_at(file.span)
                    .note("save under another name, or add `:replace` to overwrite the file")
            })?;
        }
        self.write_file(&path, &[text.as_bytes()])?;
        self.note_saved(&path);
        self.note_known(&path);
        self.mark_saved();
        Ok(())
    }

    /// `on_disk` is the hash of what the file holds now.
    fn check_nothing_is_lost(&self, path: &Path, on_disk: u64) -> Result<(), Diagnostic> {
        let resolved = files::resolve(path).map_err(|error| files::unwritable(path, error))?;
        let known = self.known_files.get(&resolved).filter(|known| known.document == self.state.document.id);
        let problem = match known {
            _ if self.running_files.contains(&resolved) => "is the script that is running",
            // A script that writes another must be able to run twice.
            _ if !self.folders.is_empty() => return Ok(()),
            None => "already exists, and the session does not hold its text",
            Some(known) if known.hash != on_disk => "has changed since the session opened or saved it",
            Some(_) => return Ok(()),
        };
        Err(Diagnostic::new(format!("`{}` {problem}", path.display())))
    }

    fn save_buffer(&mut self, name: &Form, file: &Form) -> Result<(), Diagnostic> {
        let path = self.path_to_write(file, "a buffer", &["npy", "png", "bin"])?;
        let (shape, buffer) = self.buffer(name)?;
        match Format::of_name(&path) {
            Some(Format::Npy) => {
                let (header, data) = npy::encode(&shape, &buffer)?;
                self.write_file(&path, &[&header, &data])?;
            }
            Some(Format::Png) => {
                let subject = self.subject(name)?;
                let data = self.data_of(&subject)?;
                let texels = data.texels.ok_or_else(|| name.unwanted("an image, to save as a picture"))?;
                self.write_file(&path, &[&png::of_image(texels, subject.window.level, &data.buffer)?])?;
            }
            _ => self.write_file(&path, &[buffer.bytes()])?,
        }
        self.note_saved(&path);
        Ok(())
    }

    pub(super) fn note_saved(&mut self, path: &Path) {
        self.events.push(Event::Noted(format!("saved `{}`", path.display())));
    }
}

/// None unless the path is a .sexp file with something in it.
fn hash_of_script(path: &Path) -> Option<u64> {
    // A pipe could be read only once.
    if !path.is_file() || path.extension().is_none_or(|ending| ending != "sexp") {
        return None;
    }
    let bytes = files::read(path, limits::SOURCE_BYTES as u64).ok()?;
    if bytes.is_empty() { None } else { Some(hash_of(&bytes)) }
}

fn hash_of(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}
