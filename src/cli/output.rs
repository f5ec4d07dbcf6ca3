//! The file that `-o` names.

use std::path::Path;

use sxir_grammar::Diagnostic;

use super::terminal;
use crate::files;
use crate::formats::Format;
use crate::import::Language;

/// Where a command's result goes: a file, or else standard output.
#[derive(Clone, Copy)]
pub struct Destination<'a>(Option<&'a Path>);

impl<'a> Destination<'a> {
    pub fn new(output: Option<&'a Path>) -> Self {
        Self(output.filter(|&path| path != files::STANDARD_INPUT))
    }

    pub fn file(self) -> Option<&'a Path> {
        self.0
    }

    /// Refuses to replace a file with something of another kind. `written` is the result's language, if sxir can read it.
    pub fn check_kind(self, input: &Path, written: Option<Language>) -> Result<(), Diagnostic> {
        let Some(path) = self.0.filter(|path| path.is_file()) else { return Ok(()) };
        let held = Language::of_name(path);
        if held.is_some() && held == written {
            return Ok(());
        }
        let what = if files::is_same_file(path, input) {
            "this command's input".to_owned()
        } else if let Some(language) = held {
            format!("a {language} file")
        } else if Format::of_name(path).is_some_and(|format| !matches!(format, Format::Raw | Format::Text)) {
            "a data file".to_owned()
        } else {
            return Ok(());
        };
        let message = format!(
            "`{}` is {what}, and the result would replace it with another kind of file",
            path.display()
        );
        Err(Diagnostic::new(message).note("give `-o` another name"))
    }

    pub fn write(self, bytes: &[u8]) -> Result<(), Diagnostic> {
        match self.0 {
            Some(path) => files::write(path, bytes),
            None => terminal::write(bytes),
        }
    }
}
