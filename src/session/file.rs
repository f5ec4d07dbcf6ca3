//! The steps `open` and `save`.

use sxir_grammar::Diagnostic;
use sxir_grammar::syntax::Args;

use super::document::Reliance;
use super::{Errors, Event, Session};
use crate::files;

/// Files that may be open at once, one inside another.
const MOST_OPEN: usize = 16;

impl Session {
    pub(super) fn open(&mut self, mut args: Args) -> Result<(), Errors> {
        let path = self.path(args.next("a path")?.string("a path in double quotes")?);
        args.end()?;
        if self.folders.len() >= MOST_OPEN {
            return Err(Diagnostic::new(format!(
                "more than {MOST_OPEN} files are open; does one open itself?"
            ))
            .into());
        }
        let (before, first_event) = (std::mem::take(&mut self.state), self.events.len());
        let opened = self.include(&path, &Default::default());
        // A file whose module cannot be read is no place to start from.
        let failed = opened.is_err() || self.events[first_event..].iter().any(Event::ends_script);
        if failed && self.state.document.current().is_none() {
            self.state = before;
        } else if self.folders.is_empty() {
            // What is then typed edits the file, and its own steps test the edit.
            self.state.document.reliance = Reliance::Nothing;
            (self.debugger, self.breakpoints) = Default::default();
            self.mark_saved();
        }
        opened
    }

    /// Starts afresh from a script that sxir has written itself, as `open` would from a file.
    pub(super) fn restart(&mut self, name: &str, text: &str, line: usize) {
        (self.state, self.attempt, self.debugger, self.breakpoints) = Default::default();
        let (source, folder) = (self.sources.add_part(name, text, line), self.path(""));
        self.folders.push(folder);
        self.eval_source(source);
        self.folders.pop();
        self.state.document.reliance = Reliance::Nothing;
    }

    pub(super) fn save(&mut self, args: &mut Args) -> Result<(), Diagnostic> {
        let first = args.next("a path")?;
        let (buffer, file) = args.optional().map_or((None, first), |file| (Some(first), file));
        args.end()?;
        let path = self.path(file.string("a path in double quotes")?);
        // A script may come from anyone, so it can replace only files of these kinds.
        match (buffer, path.extension().and_then(|extension| extension.to_str())) {
            (None, Some("sexp")) => {
                files::write(&path, self.text(path.parent().unwrap_or(&path))?.as_bytes())?;
                self.mark_saved();
            }
            (None, _) => {
                return Err(Diagnostic::at(file.span, "a session is saved to a file that ends in .sexp"));
            }
            (Some(name), Some("npy")) => {
                self.buffer(name).and_then(|(shape, buffer)| super::npy::write(&path, &shape, &buffer))?
            }
            (Some(name), Some("png")) => {
                let subject = self.subject(name)?;
                let data = self.extent(&subject).and_then(|_| self.data_of(&subject))?;
                let texels = data.texels.ok_or_else(|| name.unwanted("an image, to save as a picture"))?;
                files::write(&path, &super::png::write(texels, subject.window.level, &data.buffer)?)?
            }
            (Some(name), Some("bin")) => files::write(&path, self.buffer(name)?.1.bytes())?,
            (Some(_), _) => {
                return Err(Diagnostic::at(
                    file.span,
                    "a buffer is saved to a file that ends in .npy, in .png if it is an image, or in .bin for raw bytes",
                ));
            }
        }
        self.events.push(Event::Noted(format!("saved `{}`", path.display())));
        Ok(())
    }
}
