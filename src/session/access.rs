//! Which files a script may read and write. A script may come from anyone, so every step takes its paths from here.

use std::path::{Path, PathBuf};

use sxir_grammar::syntax::Form;
use sxir_grammar::{Diagnostic, list_of};

use super::{Event, Session, Status};
use crate::files::{self, Journal};

/// What the text that is being evaluated may do to files, from the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileAccess {
    /// It reads and writes nothing. This is for an answer that is being graded.
    None,
    /// It has no folder of its own, and writes only where [`Options::writable`](super::Options::writable) allows.
    ReadOnly,
    /// It also writes below its own folder. No file has more than this.
    OwnFolder,
    /// The person or the program that runs sxir wrote it.
    #[default]
    Anywhere,
}

impl Session {
    /// Where a path in a step leads, starting from the script's folder.
    pub(super) fn path(&self, written: &str) -> PathBuf {
        let folder = self.folders.last().map_or(Path::new(""), PathBuf::as_path);
        // A script's `-` is a file of that name, and never standard input.
        folder.join(if written == "-" { "./-" } else { written })
    }

    pub(super) fn path_to_read(&self, form: &Form) -> Result<PathBuf, Diagnostic> {
        if self.access == FileAccess::None {
            return Err(Diagnostic::at(form.span, "an answer cannot use files"));
        }
        Ok(self.path(form.string("a path in double quotes")?))
    }

    /// Checks that the step may write the file, and that the file has one of these endings. Links are resolved for both.
    pub(super) fn path_to_write(
        &self,
        form: &Form,
        what: &str,
        endings: &[&str],
    ) -> Result<PathBuf, Diagnostic> {
        let path = self.path_to_read(form)?;
        let has_ending =
            |path: &Path| path.extension().is_some_and(|found| endings.iter().any(|&ending| found == ending));
        if !has_ending(&path) {
            let endings = list_of(endings.iter().map(|ending| format!(".{ending}")), "or");
            return Err(Diagnostic::at(
                form.span,
                format!("{what} is saved to a file that ends in {endings}"),
            ));
        }
        if self.access == FileAccess::Anywhere && self.folders.is_empty() {
            return Ok(path);
        }

        let resolved =
            files::resolve(&path).map_err(|error| files::unwritable(&path, error).or_at(form.span))?;
        let is_inside = |folder: &Path| {
            files::resolve(&Path::new(".").join(folder)).is_ok_and(|folder| resolved.starts_with(folder))
        };
        if self.options.writable.iter().any(|folder| is_inside(folder)) {
            return Ok(path);
        }
        // A script that another one opens cannot do more than that one can. Piped entries belong to the current folder.
        let mut own_folders: Vec<&Path> = self.folders.iter().map(PathBuf::as_path).collect();
        if self.access != FileAccess::Anywhere {
            own_folders.push(Path::new(""));
        }
        let problem = if self.access < FileAccess::OwnFolder {
            "a lesson cannot write files".to_owned()
        } else if !own_folders.into_iter().all(is_inside) {
            format!(
                "a script writes only below its own folder, and this path leads to `{}`",
                resolved.display()
            )
        } else if !has_ending(&resolved) {
            format!("this path is a link to `{}`, which is another kind of file", resolved.display())
        } else {
            return Ok(path);
        };
        Err(Diagnostic::at(form.span, problem).note("to allow it, start sxir with `--allow-write FOLDER`"))
    }

    /// Writes a file, in a way that [`Session::finish_writes`] can take back.
    pub(crate) fn write_file(&self, path: &Path, parts: &[&[u8]]) -> Result<(), Diagnostic> {
        if let Some(journal) = self.journal.borrow_mut().as_mut() {
            journal.before_write(path)?;
        }
        files::write_parts(path, parts)
    }

    /// From now on, the files that steps replace are kept until [`Session::finish_writes`].
    pub(crate) fn begin_writes(&mut self) {
        self.journal.replace(Some(Journal::default()));
    }

    /// Puts the replaced files back, unless the command has succeeded.
    pub(crate) fn finish_writes(&mut self, status: Status) -> Vec<Event> {
        match self.journal.take() {
            Some(journal) if status != Status::Held => {
                journal.roll_back().into_iter().map(Event::Said).collect()
            }
            _ => Vec::new(),
        }
    }
}
