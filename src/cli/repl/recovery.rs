//! Keeps unsaved work in a file, so that it survives a closed terminal, a crash or a kill.
//!
//! The copy is brought up to date after every entry. Beside it is a lock file, which the REPL removes once it has told the
//! user where the copy is. A lock file that no process holds therefore marks a copy that nobody has been told about.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use sxir_grammar::Diagnostic;

use crate::files;

/// Where the history and unsaved work are kept.
pub fn state_folder() -> Option<PathBuf> {
    let folder = dirs::state_dir().or_else(dirs::data_local_dir)?.join("sxir");
    fs::create_dir_all(&folder).ok().map(|()| folder)
}

/// The copy of one piece of work. It has no file until there is something to keep.
#[derive(Default)]
pub struct RecoveryFile {
    open: Option<Open>,
}

struct Open {
    path: PathBuf,
    lock: File,
}

impl RecoveryFile {
    /// Writes the copy. `text` is given the folder that its paths must start from.
    pub fn update(
        &mut self,
        text: impl FnOnce(&Path) -> Result<String, Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let open = match &self.open {
            Some(open) => open,
            None => self.open.insert(Open::create()?),
        };
        let text = text(open.path.parent().expect("the copy is in a folder"))?;
        files::write(&open.path, text.as_bytes())
    }

    /// Deletes the copy, because the work has been saved.
    pub fn discard(&mut self) {
        if let Some(path) = self.release() {
            let _ = fs::remove_file(path);
        }
    }

    /// Leaves the copy for good, and returns its path for the user to be told. Later work gets a new copy.
    pub fn release(&mut self) -> Option<PathBuf> {
        let Open { path, lock } = self.open.take()?;
        drop(lock);
        let _ = fs::remove_file(path.with_extension("lock"));
        Some(path)
    }
}

impl Open {
    fn create() -> Result<Self, Diagnostic> {
        let folder = state_folder().ok_or_else(|| Diagnostic::new("there is no folder to keep a copy in"))?;
        let failed = |error| files::unwritable(&folder, error);
        let created = tempfile::Builder::new()
            .prefix("unsaved-")
            .suffix(".sexp")
            .tempfile_in(&folder)
            .map_err(failed)?;
        let (_, path) = created.keep().map_err(|failure| failed(failure.error))?;
        let lock = File::create(path.with_extension("lock")).map_err(failed)?;
        // Where files cannot be locked, the copy is still kept. It is only not announced at the next start.
        let _ = lock.try_lock();
        Ok(Self { path, lock })
    }
}

/// Returns the copies left by REPLs that were cut off. Each is returned only once.
pub fn take_orphans() -> Vec<PathBuf> {
    let Some(entries) = state_folder().and_then(|folder| fs::read_dir(folder).ok()) else {
        return Vec::new();
    };
    let mut orphans = Vec::new();
    for path in entries.flatten().map(|entry| entry.path()) {
        let is_lock = path.extension().is_some_and(|ending| ending == "lock");
        if is_lock
            && File::open(&path).is_ok_and(|lock| lock.try_lock().is_ok())
            && fs::remove_file(&path).is_ok()
        {
            orphans.push(path.with_extension("sexp"));
        }
    }
    orphans.retain(|path| path.is_file());
    orphans.sort();
    orphans
}
