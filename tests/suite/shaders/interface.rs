//! What a graphics stage says to its pipeline, read from its SPIR-V with no help from sxir's importer.

use std::collections::BTreeSet;

use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{Op, StorageClass, Word as Id};

/// The instructions that only a graphics stage has, or that reach an image.
const EFFECTS: [&str; 10] = [
    "Image",
    "DPd",
    "Fwidth",
    "Kill",
    "Terminate",
    "Demote",
    "IsHelper",
    "Emit",
    "EndPrimitive",
    "ControlBarrier",
];

/// A line for the stage, for each execution mode, for each variable that the pipeline sees, and for each use of an effect.
pub fn describe(words: &[u32]) -> Vec<String> {
    let module = dr::load_words(words).expect("the SPIR-V can be parsed");
    let mut lines =
        Vec::from_iter(module.entry_points.iter().chain(&module.execution_modes).map(without_ids));

    let code = Vec::from_iter(module.functions.iter().flat_map(dr::Function::all_inst_iter));
    let used =
        BTreeSet::from_iter(code.iter().flat_map(|inst| &inst.operands).filter_map(Operand::id_ref_any));
    for inst in &module.types_global_values {
        if inst.class.opcode == Op::Variable && inst.result_id.is_some_and(|id| used.contains(&id)) {
            lines.extend(variable(&module, inst));
        }
    }
    let is_effect = |inst: &&Instruction| EFFECTS.iter().any(|start| inst.class.opname.starts_with(start));
    // `OpImage` only takes a combined image apart, and may be shared or repeated.
    let effects = code.into_iter().filter(is_effect).filter(|inst| inst.class.opcode != Op::Image);
    lines.extend(effects.map(without_ids));
    lines.sort();
    lines
}

/// A variable's name is part of its line, so two that swap their locations or bindings are noticed.
fn variable(module: &dr::Module, inst: &Instruction) -> Option<String> {
    let class = inst.operands[0].unwrap_storage_class();
    if matches!(class, StorageClass::Private | StorageClass::Workgroup) {
        return None;
    }
    let id = inst.result_id?;
    let pointee = describe_type(module, definition(module, inst.result_type?).operands[1].unwrap_id_ref());
    let is_name =
        |name: &&Instruction| name.class.opcode == Op::Name && name.operands[0] == Operand::IdRef(id);
    // A block may have no name, and is then told apart by its members.
    let name = module.debug_names.iter().find(is_name).filter(|_| !pointee.contains("Block"));
    let name = name.map_or("", |name| name.operands[1].unwrap_literal_string());
    Some(format!("{class:?} {name} {:?}: {pointee}", decorations(module, id)))
}

/// A type or a constant, with all that it is made of, and their decorations.
fn describe_type(module: &dr::Module, id: Id) -> String {
    let inst = definition(module, id);
    let operands = inst.operands.iter().map(|operand| match operand.id_ref_any() {
        Some(inner) => describe_type(module, inner),
        None => operand.to_string(),
    });
    let mut operands = Vec::from_iter(operands);
    // Vulkan ignores whether an image type says that it holds depths.
    if inst.class.opcode == Op::TypeImage {
        operands.remove(2);
    }
    format!("{}({}){:?}", inst.class.opname, operands.join(" "), decorations(module, id))
}

fn definition(module: &dr::Module, id: Id) -> &Instruction {
    module.types_global_values.iter().find(|inst| inst.result_id == Some(id)).expect("the id is defined")
}

fn decorations(module: &dr::Module, id: Id) -> BTreeSet<String> {
    module.annotations.iter().filter(|inst| inst.operands[0] == Operand::IdRef(id)).map(without_ids).collect()
}

fn without_ids(inst: &Instruction) -> String {
    let literals = inst.operands.iter().filter(|operand| operand.id_ref_any().is_none());
    format!("{} {}", inst.class.opname, Vec::from_iter(literals.map(Operand::to_string)).join(" "))
}
