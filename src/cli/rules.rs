//! Files of rewrite rules: `--rules`, and `sxir rules`.

use std::path::{Path, PathBuf};

use sxir_grammar::syntax::{self, Form};
use sxir_grammar::{Diagnostic, Sources};
use sxir_passes::Pipeline;
use sxir_passes::rules::{BUILTIN, Rule};

use super::terminal;
use crate::files;
use crate::session::{Options, Status};

/// The `rule` forms of a file. It may be a script, whose other forms are passed over.
fn forms(path: Option<&Path>, sources: &mut Sources) -> Result<Vec<Form>, Diagnostic> {
    let source = match path {
        Some(path) => sources.add(files::name(path), files::read_text(path)?),
        None => sources.add("<built-in rules>", BUILTIN),
    };
    let mut forms = syntax::parse(sources.text(source), source)?.forms;
    let is_known = |form: &&Form| form.head().is_some_and(crate::session::help::is_outermost);
    if let Some(stray) = forms.iter().find(|form| !is_known(form)) {
        return Err(stray.unwanted("`(rule ...)`"));
    }
    forms.retain(|form| form.head() == Some("rule"));
    if forms.is_empty() {
        Err(Diagnostic::new(format!("`{}` has no rules", sources.name(source))))
    } else {
        Ok(forms)
    }
}

pub fn read(paths: &[PathBuf], sources: &mut Sources) -> Result<Vec<Rule>, Diagnostic> {
    let forms = paths.iter().map(|path| forms(Some(path), sources)).collect::<Result<Vec<_>, _>>()?;
    forms.iter().flatten().map(|form| Rule::define(form).map(|(rule, _)| rule)).collect()
}

/// The pass that applies just the command line's rules, if it gives any.
pub fn alone(options: &Options) -> Option<Pipeline> {
    (!options.rules.is_empty()).then(|| "rules".parse().expect("the pass exists"))
}

/// Prints each rule with what it has been through, and goes on after one that fails.
pub fn test(path: Option<&Path>) -> Status {
    let mut sources = Sources::default();
    let forms = match forms(path, &mut sources) {
        Ok(forms) => forms,
        Err(error) => return terminal::report(&error, &sources),
    };
    let statuses = forms.iter().map(|form| match Rule::define(form) {
        Ok((_, tested)) => {
            terminal::say(&format!("{}\n  ; {tested}\n", syntax::Doc::from(form).one_line()));
            Status::Held
        }
        Err(error) => terminal::report(&error, &sources),
    });
    statuses.max().unwrap_or_default()
}
