//! The options of entry points, inputs and outputs.

use super::{length_doc, option};
use crate::syntax::Doc;
use crate::{Connection, Entry, Interface, Length, Module, Stage, Ty};

pub(super) fn entry(module: &Module, entry: &Entry) -> Vec<Doc> {
    let mut items = if entry.stage == Stage::Compute {
        let size = entry.workgroup;
        let axes = size.iter().rposition(|&length| length != Length::Fixed(1)).map_or(1, |last| last + 1);
        let mut lengths =
            Vec::from_iter(size[..axes].iter().filter_map(|&length| length_doc(module, length)));
        vec![Doc::word(":workgroup"), if axes == 1 { lengths.remove(0) } else { Doc::list(lengths) }]
    } else {
        option("stage", entry.stage).into()
    };
    if entry.is_robust {
        items.push(Doc::word(":robust"));
    }
    if !entry.modes.is_empty() {
        let modes = entry.modes.iter().map(|&(mode, number)| match number {
            Some(number) => Doc::form(mode, [Doc::word(number)]),
            None => Doc::word(mode),
        });
        items.extend([Doc::word(":modes"), Doc::list(modes.collect())]);
    }
    items.extend(entry.export.iter().flat_map(|name| [Doc::word(":export"), Doc::string(name)]));
    items
}

pub(super) fn interface(module: &Module, ty: Ty, interface: &Interface) -> Vec<Doc> {
    let mut items = connection(&interface.whole);
    if let (Ty::Struct(id), [_, ..]) = (module.innermost(ty), &interface.fields[..]) {
        let fields = module.structs[id].fields.iter().zip(&interface.fields);
        let connected = fields.filter(|(_, own)| **own != Connection::default());
        let listed = connected.map(|((name, _), own)| Doc::form(name, connection(own)));
        items.extend([Doc::word(":block"), Doc::list(listed.collect())]);
    }
    items
}

fn connection(connection: &Connection) -> Vec<Doc> {
    let Connection { builtin, location, component, index, qualifiers } = connection;
    let numbers = [("location", location), ("component", component), ("index", index)];
    let numbers = numbers.into_iter().filter_map(|(name, number)| Some(option(name, (*number)?)));
    let options = builtin.map(|builtin| option("builtin", builtin)).into_iter().chain(numbers).flatten();
    options.chain(qualifiers.iter().map(|qualifier| Doc::word(format!(":{qualifier}")))).collect()
}
