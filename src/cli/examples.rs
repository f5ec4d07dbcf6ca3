//! `examples`: lists, prints or writes out the examples and lessons that are built in.

use std::path::Path;

use include_dir::{Dir, DirEntry, File};
use sxir_grammar::Diagnostic;

use super::terminal;
use crate::course::EXAMPLES;

pub fn examples(name: Option<&str>, folder: Option<&Path>) -> Result<(), Diagnostic> {
    let mut all = inside(&EXAMPLES);
    all.sort_by_key(|file| (file.path().components().count(), file.path()));
    match (name, folder) {
        (Some(name), _) => {
            let found = all
                .iter()
                .find(|file| file.path() == name || file.path().with_extension("") == Path::new(name));
            let missing = || {
                Diagnostic::new(format!("no example is named `{name}`"))
                    .suggest(name, all.iter().filter_map(|file| file.path().file_stem()?.to_str()))
                    .note("`sxir examples` lists them")
            };
            terminal::write(found.ok_or_else(missing)?.contents())
        }
        (_, Some(folder)) => {
            let differs = |file: &&&File| {
                std::fs::read(folder.join(file.path())).is_ok_and(|held| held != file.contents())
            };
            if let Some(file) = all.iter().find(differs) {
                return Err(Diagnostic::new(format!(
                    "`{}` is there already, and differs",
                    folder.join(file.path()).display()
                ))
                .note("name another folder"));
            }
            std::fs::create_dir_all(folder).and_then(|()| EXAMPLES.extract(folder)).map_err(|error| {
                Diagnostic::new(format!("cannot write to `{}`: {}", folder.display(), error.kind()))
            })
        }
        (None, None) => {
            for file in all {
                let first = file
                    .contents_utf8()
                    .unwrap_or_default()
                    .lines()
                    .find(|line| !line.starts_with("#!") && !line.starts_with("#version"));
                let summary = first
                    .filter(|line| line.starts_with([';', '#', '/', '"']))
                    .unwrap_or_default()
                    .trim_matches([';', '#', '/', '"', ' ']);
                terminal::say(&format!(
                    "{:28} {}\n",
                    file.path().display(),
                    String::from_iter(summary.chars().take(90))
                ));
            }
            Ok(())
        }
    }
}

fn inside<'a>(folder: &'a Dir<'a>) -> Vec<&'a File<'a>> {
    folder
        .entries()
        .iter()
        .flat_map(|entry| match entry {
            DirEntry::Dir(inner) => inside(inner),
            DirEntry::File(file) => vec![file],
        })
        .collect()
}
