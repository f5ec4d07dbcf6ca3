//! The options of entry points, inputs and outputs.

use super::{Read, Scope};
use crate::syntax::{Args, Form};
use crate::{Connection, Diagnostic, Entry, Interface, Mode, Module, Qualifier, Stage, Ty, Word};

const FIELD: &str = "(field [:builtin NAME] [:location N] [:component N] [:flat] [:no-perspective] [:centroid] \
                     [:sample] [:patch] [:invariant])";

pub(super) fn entry<'f>(
    module: &mut Module,
    scope: &mut Scope<'f>,
    form: &'f Form,
    args: &Args<'f>,
) -> Read<Entry> {
    let lacks = |what: &str, example: &str| {
        let (head, name) = (form.head().unwrap_or_default(), form.tail()[0].as_symbol().unwrap_or_default());
        Diagnostic::at(form.span, format!("the {head} `{name}` lacks {what}"))
            .note(format!("write {example}"))
    };
    let mut entry = Entry::new(Stage::Compute);
    if form.head() == Some("shader") {
        let stage = args.word("stage")?.filter(|&stage| stage != Stage::Compute);
        entry.stage =
            stage.ok_or_else(|| lacks("a graphics stage", "`:stage vertex`, say, or a `kernel`"))?;
    } else {
        let size = args.option("workgroup");
        let size = size.ok_or_else(|| lacks("a workgroup size", "`:workgroup 64`, or `:workgroup (8 8)`"))?;
        if !(1..=3).contains(&size.items().len()) {
            return Err(size.unwanted("one to three sizes").into());
        }
        for (axis, length) in size.items().iter().enumerate() {
            entry.workgroup[axis] = scope.length(module, length)?;
        }
    }
    entry.is_robust = args.flag("robust");
    for written in args.option("modes").map_or(&[][..], Form::items) {
        let Some((word, numbers)) = written.items().split_first() else {
            return Err(written.unwanted("a mode").into());
        };
        let mode: Mode = word.word("a mode")?;
        if numbers.len() != usize::from(mode.takes_number()) {
            let usage = if mode.takes_number() { format!("`({mode} N)`") } else { format!("`{mode}` alone") };
            return Err(written.unwanted(&usage).into());
        }
        entry.modes.push((mode, numbers.first().map(Form::u32).transpose()?));
    }
    if let Some(export) = args.option("export") {
        let name =
            export.string("a name in double quotes").ok().filter(|name| !name.contains(char::is_control));
        entry.export =
            Some(name.ok_or_else(|| export.unwanted("a printable name in double quotes"))?.to_owned());
    }
    Ok(entry)
}

pub(super) fn interface(module: &Module, ty: Ty, args: &Args) -> Result<Interface, Diagnostic> {
    let mut interface = Interface { whole: connection(args)?, fields: Vec::new() };
    let Some(block) = args.option("block") else { return Ok(interface) };
    let Ty::Struct(id) = module.innermost(ty) else {
        return Err(Diagnostic::at(block.span, "only a struct, or an array of them, can be a block"));
    };
    let names = module.structs[id].fields.iter().map(|(name, _)| &**name);
    interface.fields.resize(names.len(), Connection::default());
    for field in block.list("a list of `(field options...)`")? {
        let name = field.head().unwrap_or_default();
        let unknown = || field.unwanted("`(field options...)`").choices(name, names.clone());
        let index = names.clone().position(|known| known == name).ok_or_else(unknown)?;
        let mut options = Args::new(field, FIELD)?;
        options.end()?;
        interface.fields[index] = connection(&options)?;
    }
    Ok(interface)
}

fn connection(args: &Args) -> Result<Connection, Diagnostic> {
    Ok(Connection {
        builtin: args.word("builtin")?,
        location: args.u32("location")?,
        component: args.u32("component")?,
        index: args.u32("index")?,
        qualifiers: Qualifier::ALL.iter().copied().filter(|qualifier| args.flag(qualifier.word())).collect(),
    })
}
