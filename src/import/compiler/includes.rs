//! Copies an HLSL shader's includes for glslang, whose preprocessor ignores `#pragma once` and fails on a byte order mark.

use std::path::{Path, PathBuf};

use sxir_grammar::Diagnostic;

use super::job::Job;
use crate::files;
use crate::import::tokens::{Kind, tokens};

/// Writes a copy of each file that `shader` includes, and returns the shader with its `#include`s naming those copies.
/// An include that cannot be found or read is left for glslang to deal with.
pub(super) fn copy(job: &Job, shader: &str) -> Result<String, Diagnostic> {
    // An Amber script's virtual files are already beside the shader.
    if !job.source.virtual_files.is_empty() {
        return Ok(shader.to_owned());
    }
    let mut copier = Copier { job, found: Vec::new() };
    let shader = copier.rewrite(shader, &[], 0);
    let mut next = 0;
    while let Some(include) = copier.found.get(next).cloned() {
        next += 1;
        let body = copier.rewrite(&include.text, &include.folders, next);
        let name = include.path.to_string_lossy().replace('\\', "/");
        let text = format!("#ifndef SXIR_INCLUDED_{next}\n#line 1 \"{name}\"\n{body}\n\n#endif\n");
        job.write(&copy_name(next), &text)?;
    }
    Ok(shader)
}

fn copy_name(number: usize) -> String {
    format!("sxir-include-{number}")
}

#[derive(Clone)]
struct Include {
    path: PathBuf,
    /// The path with no links or `..`, by which the file is recognised.
    canonical: PathBuf,
    text: String,
    /// The folder of this file, and then those of the includes that led to it.
    folders: Vec<PathBuf>,
}

struct Copier<'a> {
    job: &'a Job<'a>,
    /// The includes so far. They are numbered from 1, and the shader itself is 0.
    found: Vec<Include>,
}

impl Copier<'_> {
    /// Rewrites the directives in the text of file `number`. Every line keeps its number.
    fn rewrite(&mut self, text: &str, folders: &[PathBuf], number: usize) -> String {
        let mut rewritten = String::new();
        let mut copied = 0;
        for directive in tokens(text).filter(|token| token.kind == Kind::Directive) {
            let words = directive.text[1..].trim();
            let replacement = if words.split_whitespace().eq(["pragma", "once"]) {
                format!("#define SXIR_INCLUDED_{number}")
            } else if let Some(quoted) = words.strip_prefix("include")
                && let Some(included) = self.find(quoted.trim(), folders)
            {
                format!("#include \"{}\"", copy_name(included))
            } else {
                continue;
            };
            rewritten += &text[copied..directive.start];
            rewritten += &replacement;
            copied = directive.range().end;
        }
        rewritten + &text[copied..]
    }

    /// The number of the file that `"name"` or `<name>` stands for, in a file whose own folders are `folders`.
    fn find(&mut self, quoted: &str, folders: &[PathBuf]) -> Option<usize> {
        let name = quoted.strip_prefix(['"', '<'])?.strip_suffix(['"', '>'])?.replace('\\', "/");
        let searched = folders.iter().map(PathBuf::as_path).chain(self.job.include_folders());
        let path = searched.map(|folder| folder.join(&name)).find(|path| path.is_file())?;
        let canonical = path.canonicalize().ok()?;
        if let Some(index) = self.found.iter().position(|include| include.canonical == canonical) {
            return Some(index + 1);
        }
        let text = files::read_text(&path).ok()?.trim_start_matches('\u{feff}').to_owned();
        let folder = path.parent().unwrap_or(Path::new("")).to_owned();
        self.found.push(Include { path, canonical, text, folders: [&[folder], folders].concat() });
        Some(self.found.len())
    }
}
