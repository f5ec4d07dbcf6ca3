//! Edits to a shader's own SPIR-V, for a failure that sxir's build of it does not have.

use rspirv::binary::Assemble;
use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{Op, Word as Id};
use rustc_hash::FxHashSet;

use super::{Reducer, Specimen};

impl Reducer<'_> {
    pub(super) fn spirv(&mut self) {
        let count = |specimen: &Specimen| load(specimen).map_or(0, |mut module| body(&mut module).count());
        self.stretches(count, 1, |reducer, stretch| {
            reducer.edit_spirv(|module| {
                let mut gone = Vec::from_iter(body(module).take(stretch.end).skip(stretch.start));
                gone.retain(|inst| inst.result_id.is_none() && !is_control(inst));
                gone.into_iter().for_each(clear);
                Some(())
            })
        });
        for index in (0..count(&self.best)).rev() {
            (0..4).any(|choice| {
                self.attempt(|reducer| reducer.edit_spirv(|module| simplify(module, index, choice)))
            });
        }
    }

    fn edit_spirv(&self, edit: impl FnOnce(&mut dr::Module) -> Option<()>) -> Option<Specimen> {
        let mut module = load(&self.best)?;
        edit(&mut module)?;
        sweep(&mut module);
        Some(Specimen {
            case: self.best.case.with_spirv(module.assemble()).ok().filter(|case| case.original.is_some())?,
            ..self.best.clone()
        })
    }
}

fn load(specimen: &Specimen) -> Option<dr::Module> {
    dr::load_words(&specimen.case.original.as_ref()?.words).ok()
}

fn body(module: &mut dr::Module) -> impl Iterator<Item = &mut Instruction> {
    module
        .functions
        .iter_mut()
        .flat_map(|function| &mut function.blocks)
        .flat_map(|block| &mut block.instructions)
}

fn is_control(inst: &Instruction) -> bool {
    rspirv::grammar::reflect::is_block_terminator(inst.class.opcode)
        || matches!(inst.class.opcode, Op::SelectionMerge | Op::LoopMerge)
}

fn clear(inst: &mut Instruction) {
    *inst = Instruction::new(Op::Nop, None, None, Vec::new());
}

fn ids(inst: &Instruction) -> impl Iterator<Item = Id> {
    inst.operands.iter().filter_map(Operand::id_ref_any).chain(inst.result_type)
}

/// A branch goes one of its ways. A result becomes one of its operands, or for the last `choice`, zero.
fn simplify(module: &mut dr::Module, index: usize, choice: usize) -> Option<()> {
    let inst = body(module).nth(index)?.clone();
    if let Op::BranchConditional | Op::Switch = inst.class.opcode {
        let label = ids(&inst).nth(1 + choice)?;
        *body(module).nth(index)? = Instruction::new(Op::Branch, None, None, vec![Operand::IdRef(label)]);
        body(module)
            .nth(index.checked_sub(1)?)
            .filter(|merge| merge.class.opcode == Op::SelectionMerge)
            .map(clear);
        return Some(());
    }
    let (old, ty) = (inst.result_id?, inst.result_type?);
    let new = if choice < 3 {
        ids(&inst)
            .filter(|&id| {
                module.all_inst_iter().any(|own| own.result_id == Some(id) && own.result_type == Some(ty))
            })
            .nth(choice)?
    } else {
        let header = module.header.as_mut()?;
        header.bound += 1;
        module.types_global_values.push(Instruction::new(
            Op::ConstantNull,
            Some(ty),
            Some(header.bound - 1),
            Vec::new(),
        ));
        header.bound - 1
    };
    clear(body(module).nth(index)?);
    body(module)
        .flat_map(|inst| &mut inst.operands)
        .filter(|operand| **operand == Operand::IdRef(old))
        .for_each(|operand| *operand = Operand::IdRef(new));
    Some(())
}

/// Removes what nothing reaches or uses.
fn sweep(module: &mut dr::Module) {
    module.debug_string_source.clear();
    module.debug_module_processed.clear();
    module.functions.iter_mut().for_each(prune);
    let mut before = 0;
    while std::mem::replace(&mut before, module.all_inst_iter().count()) != before {
        let code = module
            .functions
            .iter()
            .flat_map(|function| function.all_inst_iter())
            .chain(&module.types_global_values)
            .chain(&module.execution_modes);
        let sizes = module
            .annotations
            .iter()
            .filter(|inst| inst.operands.contains(&rspirv::spirv::BuiltIn::WorkgroupSize.into()));
        let used = FxHashSet::from_iter(
            code.chain(sizes)
                .flat_map(ids)
                .chain(module.entry_points.iter().filter_map(|entry| ids(entry).next())),
        );
        let has_effect = |inst: &Instruction| {
            inst.class.opcode == Op::FunctionCall || inst.class.opname.starts_with("Atomic")
        };
        let is_kept = |inst: &Instruction| {
            !matches!(inst.class.opcode, Op::Nop | Op::Line | Op::NoLine)
                && (has_effect(inst) || inst.result_id.is_none_or(|id| used.contains(&id)))
        };
        module.functions.retain(|function| function.def.as_ref().is_some_and(is_kept));
        module
            .functions
            .iter_mut()
            .flat_map(|function| &mut function.blocks)
            .for_each(|block| block.instructions.retain(is_kept));
        module.types_global_values.retain(is_kept);
        let is_about_something = |inst: &Instruction| ids(inst).all(|id| used.contains(&id));
        module.debug_names.retain(is_about_something);
        module.annotations.retain(is_about_something);
        module.entry_points.iter_mut().for_each(|entry| {
            entry.operands.retain(|operand| operand.id_ref_any().is_none_or(|id| used.contains(&id)))
        });
    }
}

/// Removes the blocks that nothing names, and what phis take from blocks that no longer lead to them.
fn prune(function: &mut dr::Function) {
    let mut before = 0;
    while std::mem::replace(&mut before, function.blocks.len()) != before {
        let jumps =
            function.blocks.iter().flat_map(|block| &block.instructions).filter(|inst| is_control(inst));
        let named = FxHashSet::from_iter(
            jumps.flat_map(ids).chain(function.blocks.first().and_then(dr::Block::label_id)),
        );
        function.blocks.retain(|block| block.label_id().is_some_and(|label| named.contains(&label)));
    }
    let edges = function.blocks.iter().flat_map(|block| {
        block.instructions.last().into_iter().flat_map(ids).map(|to| (block.label_id(), Some(to)))
    });
    let edges = FxHashSet::from_iter(edges);
    for block in &mut function.blocks {
        let to = block.label_id();
        for phi in block.instructions.iter_mut().filter(|inst| inst.class.opcode == Op::Phi) {
            phi.operands = phi
                .operands
                .chunks(2)
                .filter(|pair| edges.contains(&(pair[1].id_ref_any(), to)))
                .flatten()
                .cloned()
                .collect();
        }
    }
}
