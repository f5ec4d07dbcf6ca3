//! Help, and the reference page, from the tables that define the forms, the operations and the passes.

use std::fmt::Write;

use sxir_grammar::read::{DEFINITIONS, MODULE, SHORTHAND, Syntax, TYPES};
use sxir_grammar::syntax::Form;
use sxir_grammar::typing::{Gives, Takes};
use sxir_grammar::{Diagnostic, Group, Op, Word};
use sxir_passes::{PASSES, PIPELINES, Purpose};

use super::STEPS;
use super::import::IMPORT;
use super::series::SERIES;
use super::steps::WORKBENCH;
use super::subject::SUBJECTS;
use crate::course::CHECKS;

fn tables() -> impl Iterator<Item = (&'static str, &'static [Syntax])> + Clone {
    const LANGUAGE: [(&str, &[Syntax]); 7] = [
        ("Modules", &[MODULE, IMPORT]),
        ("Definitions", DEFINITIONS),
        ("Types", TYPES),
        ("Shorthand", SHORTHAND),
        ("Steps", STEPS),
        ("Views", SUBJECTS),
        ("Series", SERIES),
    ];
    LANGUAGE
        .into_iter()
        .chain(WORKBENCH.map(|(title, table, _)| (title, table)))
        .chain([("A lesson's checks", CHECKS)])
}

fn forms() -> impl Iterator<Item = &'static Syntax> {
    tables().flat_map(|(_, table)| table)
}

/// Whether a form with this head is a module, a definition or a step.
pub fn is_outermost(head: &str) -> bool {
    [&[MODULE, IMPORT], DEFINITIONS, STEPS]
        .into_iter()
        .chain(WORKBENCH.map(|(_, table, _)| table))
        .any(|table| Syntax::find(table, head).is_some())
}

/// All that a list may start with, but for the names of scalar types.
pub fn heads() -> impl Iterator<Item = &'static str> {
    forms().map(Syntax::head).chain(Op::words())
}

pub fn pass_names() -> impl Iterator<Item = &'static str> {
    passes().flat_map(|(_, own)| own).map(|(name, ..)| name)
}

/// How a list with this head is written. A step and an operation may have one name, so it matters whether it `is_inner`.
pub fn usage(head: &str, is_inner: bool) -> Option<String> {
    let form = forms().find(|form| form.head() == head).map(|form| form.usage.to_owned());
    let op = Op::from_word(head).map(|op| {
        Vec::from_iter([op.usage(), signature(op)].into_iter().filter(|part| !part.is_empty())).join("  ")
    });
    if is_inner { op.or(form) } else { form.or(op) }
}

pub(super) fn about(topic: Option<&Form>) -> Result<String, Diagnostic> {
    let Some(topic) = topic else { return Ok(overview()) };
    let name = topic.symbol("a name")?;

    let mut found: Vec<String> = forms()
        .filter(|form| form.head() == name)
        .map(|form| format!("{}\n  {}\n", form.usage, form.summary))
        .collect();
    found.extend(Op::from_word(name).map(|op| {
        format!("{}\n  {}\n  {}\n", op.usage(), op.info().summary, signature(op)).replace("\n  \n", "\n")
    }));
    let all = || passes().flat_map(|(_, own)| own);
    found.extend(
        all()
            .filter(|(pass, ..)| *pass == name)
            .map(|(_, usage, summary)| format!("the pass {usage}\n  {summary}\n")),
    );
    if found.is_empty() {
        return Err(Diagnostic::at(topic.span, format!("there is no help on `{name}`"))
            .suggest(name, heads().chain(pass_names()))
            .note("`(help)` lists what there is"));
    }
    Ok(found.concat())
}

/// Each pass's name, usage and summary, under its heading.
fn passes() -> impl Iterator<Item = (&'static str, Vec<(&'static str, &'static str, String)>)> {
    let pipelines = PIPELINES
        .iter()
        .map(|&(name, members)| (name, name, format!("Runs {}.", members.replace(',', ", "))));
    let groups = Purpose::ALL.iter().map(|&purpose| {
        let own = PASSES.iter().filter(|pass| pass.purpose == purpose);
        (purpose.word(), own.map(|pass| (pass.name(), pass.usage, pass.summary.to_owned())).collect())
    });
    [("Pipelines", pipelines.collect())].into_iter().chain(groups)
}

fn overview() -> String {
    let mut text =
        "Type an expression, a definition or a step. `(help NAME)` explains any of these.\n".to_owned();
    let tables = tables().map(|(title, table)| (title, Vec::from_iter(table.iter().map(Syntax::head))));
    let groups = Group::ALL.iter().map(|&group| (group.word(), operations(group).map(Op::word).collect()));
    for (title, names) in tables
        .chain(groups)
        .chain(passes().map(|(title, own)| (title, own.into_iter().map(|(name, ..)| name).collect())))
    {
        let mut line = format!("{title}:");
        for name in names {
            if line.len() + name.len() >= 100 {
                let _ = write!(text, "\n{}", std::mem::replace(&mut line, " ".to_owned()));
            }
            let _ = write!(line, " {name}");
        }
        let _ = write!(text, "\n{line}");
    }
    text + "\n"
}

fn operations(group: Group) -> impl Iterator<Item = Op> {
    Op::ALL.iter().copied().filter(move |op| op.group() == group)
}

/// An operation's types, in words.
fn signature(op: Op) -> String {
    let operands = op.info().takes.iter().filter(|(_, takes)| *takes != Takes::Rest);
    let mut parts = Vec::from_iter(operands.map(|(name, takes)| format!("{name}: {}", takes.describe())));
    let result = match op.info().gives {
        Gives::Nothing | Gives::Custom => None,
        Gives::Same => Some(Takes::Same.describe()),
        Gives::Both => Some("two of the same type".to_owned()),
        Gives::WithExponent => Some(format!("the same type, and {}", Takes::Exponents.describe())),
        Gives::Element => Some(Takes::Element.describe()),
        Gives::Bools => Some("a bool for each component".to_owned()),
        Gives::Pointee => Some(Takes::Pointee.describe()),
        Gives::Is(ty) => Some(Takes::Is(ty).describe()),
        Gives::Axes => Some("a u32 for an axis, or else a `(vec 3 u32)`".to_owned()),
    };
    parts.extend(result.map(|result| format!("gives {result}")));
    parts.join("; ")
}

/// The text of `docs/reference.md`.
pub fn reference() -> String {
    let mut text = "# Reference\n\nEvery form, operation and pass. [language.md](language.md) explains how they fit together, and \
                    what `SYNC`\nand `SCAN` stand for. This page is generated from the tables in the code: run `BLESS=1 cargo test` to\n\
                    write it again.\n"
        .to_owned();
    let mut table = |title: &str, columns: &[&str], rows: Vec<Vec<String>>| {
        let _ =
            write!(text, "\n## {title}\n\n| {} |\n|{}\n", columns.join(" | "), "---|".repeat(columns.len()));
        for row in rows {
            let _ = writeln!(
                text,
                "| {} |",
                Vec::from_iter(row.iter().map(|cell| cell.replace('|', "\\|"))).join(" | ")
            );
        }
    };
    for (title, forms) in tables() {
        table(
            title,
            &["Form", "Meaning"],
            forms.iter().map(|form| vec![format!("`{}`", form.usage), form.summary.to_owned()]).collect(),
        );
    }
    for &group in Group::ALL {
        let rows = operations(group)
            .map(|op| vec![format!("`{}`", op.usage()), op.info().summary.to_owned(), signature(op)]);
        table(group.word(), &["Operation", "Meaning", "Types"], rows.collect());
    }
    for (title, own) in passes() {
        table(
            title,
            &["Pass", "What it does"],
            own.into_iter().map(|(_, usage, summary)| vec![format!("`{usage}`"), summary]).collect(),
        );
    }
    text
}
