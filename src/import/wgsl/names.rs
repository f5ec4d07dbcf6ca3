//! Keeps the names of `let`s, which naga leaves out of its SPIR-V.
//!
//! naga does name variables. So before it writes the SPIR-V, each `let` is also stored to a marker variable of its own.
//! Afterwards each marker's name goes to the value that was stored, and the marker is taken out again.

use naga::proc::TypeResolution;
use naga::valid::{FunctionInfo, ModuleInfo};
use naga::{Block, Expression, Function, Handle, LocalVariable, Statement, Type, UniqueArena};
use rspirv::dr::{self, Operand};
use rspirv::spirv::{Op, Word as Id};
use rustc_hash::{FxHashMap, FxHashSet};

use super::id_operand;

/// The start of a marker's name. No identifier has a space in it.
const MARKER: &str = "let ";

/// The pointer to the marker of each named expression.
type Markers = FxHashMap<Handle<Expression>, Handle<Expression>>;

pub(super) fn add_markers(module: &mut naga::Module, info: &ModuleInfo) {
    for (handle, function) in module.functions.iter_mut() {
        mark_function(function, &info[handle], &mut module.types);
    }
    for (index, entry) in module.entry_points.iter_mut().enumerate() {
        mark_function(&mut entry.function, info.get_entry_point(index), &mut module.types);
    }
}

fn mark_function(function: &mut Function, info: &FunctionInfo, types: &mut UniqueArena<Type>) {
    let mut markers = Markers::default();
    for (&value, name) in &function.named_expressions {
        let is_computed = !function.expressions[value].needs_pre_emit();
        if !is_computed || !info[value].ty.inner_with(types).is_constructible(types) {
            continue;
        }
        let span = function.expressions.get_span(value);
        let ty = match &info[value].ty {
            TypeResolution::Handle(ty) => *ty,
            TypeResolution::Value(inner) => types.insert(Type { name: None, inner: inner.clone() }, span),
        };
        let marker = LocalVariable { name: Some(format!("{MARKER}{name}")), ty, init: None };
        let marker = function.local_variables.append(marker, span);
        markers.insert(value, function.expressions.append(Expression::LocalVariable(marker), span));
    }
    store_to_markers(&mut function.body, &markers);
}

/// Adds a store after each statement that computes a named expression.
fn store_to_markers(block: &mut Block, markers: &Markers) {
    for (mut statement, span) in std::mem::take(block).span_into_iter() {
        for inner in inner_blocks(&mut statement) {
            store_to_markers(inner, markers);
        }
        let computed = results(&statement);
        block.push(statement, span);
        for value in computed {
            if let Some(&pointer) = markers.get(&value) {
                block.push(Statement::Store { pointer, value }, span);
            }
        }
    }
}

fn inner_blocks(statement: &mut Statement) -> Vec<&mut Block> {
    match statement {
        Statement::Block(block) => vec![block],
        Statement::If { accept, reject, .. } => vec![accept, reject],
        Statement::Switch { cases, .. } => cases.iter_mut().map(|case| &mut case.body).collect(),
        Statement::Loop { body, continuing, .. } => vec![body, continuing],
        _ => Vec::new(),
    }
}

fn results(statement: &Statement) -> Vec<Handle<Expression>> {
    match *statement {
        Statement::Emit(ref range) => range.clone().collect(),
        Statement::Call { result, .. } | Statement::Atomic { result, .. } => Vec::from_iter(result),
        Statement::WorkGroupUniformLoad { result, .. }
        | Statement::SubgroupBallot { result, .. }
        | Statement::SubgroupGather { result, .. }
        | Statement::SubgroupCollectiveOperation { result, .. } => vec![result],
        _ => Vec::new(),
    }
}

pub(super) fn replace_markers(module: &mut dr::Module) {
    let mut markers = FxHashMap::<Id, String>::default();
    for inst in std::mem::take(&mut module.debug_names) {
        match &inst.operands[..] {
            [Operand::IdRef(id), Operand::LiteralString(name)] if name.starts_with(MARKER) => {
                markers.insert(*id, name[MARKER.len()..].to_owned());
            }
            _ => module.debug_names.push(inst),
        }
    }
    // A `let` may stand for a constant or a parameter, which must not take its name.
    let mut unnamed = FxHashSet::<Id>::default();
    for block in module.functions.iter_mut().flat_map(|function| &mut function.blocks) {
        for inst in std::mem::take(&mut block.instructions) {
            let target = if inst.class.opcode == Op::Store { id_operand(&inst, 0) } else { inst.result_id };
            let Some(name) = target.and_then(|id| markers.get(&id)) else {
                unnamed.extend(inst.result_id);
                block.instructions.push(inst);
                continue;
            };
            // The marker's own `OpVariable` has only a constant there.
            if let Some(value) = id_operand(&inst, 1)
                && unnamed.remove(&value)
            {
                let operands = vec![Operand::IdRef(value), Operand::LiteralString(name.clone())];
                module.debug_names.push(dr::Instruction::new(Op::Name, None, None, operands));
            }
        }
    }
}
