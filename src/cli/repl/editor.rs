//! A person's own editor.

use sxir_grammar::Diagnostic;

use crate::{files, process};

/// What they make of some text. As for git, the editor's name is a shell command, and if it fails the edit is dropped.
pub fn edit(text: &str) -> Result<String, Diagnostic> {
    let editor = ["VISUAL", "EDITOR"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|own| !own.is_empty()))
        .unwrap_or(if cfg!(windows) { "notepad" } else { "vi" }.to_owned());
    let failed =
        |error: std::io::Error| Diagnostic::new(format!("cannot start `{editor}`: {}", error.kind()));
    let folder = tempfile::tempdir().map_err(failed)?;
    let path = folder.path().join("edit.sexp");
    files::write(&path, text.as_bytes())?;
    // The shell expands the variable inside quotes, so no character of the path is taken for syntax.
    let file = if cfg!(windows) { "%SXIR_EDITED_FILE%" } else { "$SXIR_EDITED_FILE" };
    let mut command = process::shell(&format!("{editor} \"{file}\""));
    match command.env("SXIR_EDITED_FILE", &path).status().map_err(failed)? {
        status if status.success() => files::read_text(&path),
        status => Err(Diagnostic::new(format!("`{editor}` ended with {status}, so nothing has changed"))
            .note("`$EDITOR` names the editor")),
    }
}
