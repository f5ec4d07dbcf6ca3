//! Keeps the files that a command replaces until the command is known to have succeeded.
//!
//! A script may read back what it has saved, so its writes cannot wait for its end. Instead, the old file stays under a
//! temporary name, and is put back if the command fails.

use std::fs;
use std::path::{Path, PathBuf};

use sxir_grammar::{Diagnostic, Severity};
use tempfile::TempPath;

use super::{name, resolve, unwritable};

/// Dropping it deletes the old files, which makes the writes final.
#[derive(Default)]
pub(crate) struct Journal {
    entries: Vec<Entry>,
}

struct Entry {
    /// As the user wrote it.
    path: PathBuf,
    resolved: PathBuf,
    /// None if there was no such file before the command.
    old: Option<TempPath>,
}

impl Journal {
    /// Call this before each write to `path`.
    pub fn before_write(&mut self, path: &Path) -> Result<(), Diagnostic> {
        let resolved = resolve(path).map_err(|error| unwritable(path, error))?;
        if self.entries.iter().any(|entry| entry.resolved == resolved) {
            return Ok(());
        }
        let mut old = None;
        if resolved.is_file() {
            // Some file systems have no hard links.
            let keep =
                |kept: &Path| fs::hard_link(&resolved, kept).or_else(|_| fs::copy(&resolved, kept).map(drop));
            let kept = tempfile::Builder::new().make_in(resolved.parent().unwrap_or(&resolved), keep);
            old = Some(kept.map_err(|error| unwritable(path, error))?.into_temp_path());
        }
        self.entries.push(Entry { path: path.to_owned(), resolved, old });
        Ok(())
    }

    /// Puts back each file that was changed, and says so. The new contents move beside it, since a wrong result is often
    /// just what someone wants to look at.
    pub fn roll_back(self) -> Vec<Diagnostic> {
        let mut diagnostics = Vec::new();
        for Entry { path, resolved, old } in self.entries {
            let Some(old) = old else { continue };
            if same_contents(&old, &resolved) {
                continue;
            }
            let mut warning =
                Diagnostic::new(format!("`{}` is left as it was, because the command failed", name(&path)));
            let aside =
                resolved.with_extension(format!("failed.{}", path.extension().unwrap_or_default().display()));
            if fs::rename(&resolved, &aside).is_ok() {
                warning = warning.note(format!(
                    "the new result is in `{}`",
                    aside.file_name().unwrap_or_default().display()
                ));
            }
            diagnostics.push(match old.persist(&resolved) {
                Ok(()) => warning.severity(Severity::Warning),
                Err(mut failure) => {
                    failure.path.disable_cleanup(true);
                    unwritable(&path, failure.error)
                        .note(format!("its old contents are in `{}`", failure.path.display()))
                }
            });
        }
        diagnostics
    }
}

fn same_contents(one: &Path, other: &Path) -> bool {
    matches!((fs::read(one), fs::read(other)), (Ok(one), Ok(other)) if one == other)
}
