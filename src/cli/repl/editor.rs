//! A person's own editor.

use std::process::Command;

use sxir_grammar::Diagnostic;

use crate::files;

/// What they make of some text. As for git, the editor's name is a shell command, and if it fails the edit is dropped.
pub fn edit(text: &str) -> Result<String, Diagnostic> {
    let editor = ["VISUAL", "EDITOR"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|own| !own.is_empty()))
        .unwrap_or("vi".to_owned());
    let failed =
        |error: std::io::Error| Diagnostic::new(format!("cannot start `{editor}`: {}", error.kind()));
    let folder = tempfile::tempdir().map_err(failed)?;
    let path = folder.path().join("edit.sexp");
    files::write(&path, text.as_bytes())?;
    match Command::new("sh")
        .arg("-c")
        .arg(format!("{editor} \"$1\""))
        .arg("sh")
        .arg(&path)
        .status()
        .map_err(failed)?
    {
        status if status.success() => files::read_text(&path),
        status => Err(Diagnostic::new(format!("`{editor}` ended with {status}, so nothing has changed"))
            .note("`$EDITOR` names the editor")),
    }
}
