//! Functions and their control flow. Constructs become SPIR-V's own, and results and parameters phis.

use cranelift_entity::SecondaryMap;
use indexmap::IndexMap;
use rspirv::dr::{self, Operand};
use rspirv::spirv::{self as spv, Word as Id};
use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{Body, FuncId, Inst, Label, Local, LocalData, Op, Region, Ty, Value};

use super::memory::Chain;
use super::{Emitter, ids, statement, types};

/// The function being emitted.
pub(super) struct Function<'e, 'a> {
    pub e: &'e mut Emitter<'a>,
    pub id: FuncId,
    pub body: &'a Body,
    /// The last one is being filled.
    blocks: Vec<dr::Block>,
    /// They must all come first in the first block.
    pub variables: Vec<dr::Instruction>,
    pub locals: SecondaryMap<Local, Id>,
    /// The pointers that are not simply a variable or a parameter.
    pub chains: FxHashMap<Local, Chain>,
    /// The access chains that are in scope, oldest first.
    pub followed: IndexMap<Chain, Id>,
    /// After passes, a variable's name is on every value that it held. Only the first of them gets it.
    named: FxHashSet<&'a str>,
    /// For each open construct: where its exits go, and where its continues do.
    joins: SecondaryMap<Label, [Join; 2]>,
}

/// A block that jumps go to.
#[derive(Clone, Default)]
struct Join {
    block: Id,
    /// The values of each jump so far, and the block that it came from.
    arrivals: Vec<(Vec<Id>, Id)>,
}

impl Emitter<'_> {
    pub(super) fn function(&mut self, id: FuncId) {
        let func = &self.module.funcs[id];
        self.span = func.span;
        let result = self.results_type(&func.results);
        let params: Vec<Id> = func.params.iter().map(|&ty| self.ty(ty)).collect();
        let signature =
            self.intern(spv::Op::TypeFunction, None, ids([result].into_iter().chain(params.iter().copied())));
        self.name(self.funcs[&id], &func.name);
        let header = vec![spv::FunctionControl::NONE.into(), Operand::IdRef(signature)];
        let def = dr::Instruction::new(spv::Op::Function, Some(result), Some(self.funcs[&id]), header);

        let (blocks, variables, locals, chains, followed, named, joins) = Default::default();
        let mut function = Function {
            e: self,
            id,
            body: &func.body,
            blocks,
            variables,
            locals,
            chains,
            followed,
            named,
            joins,
        };
        let parameters = func.body.region.params.iter().zip(params).map(|(&param, ty)| {
            let id = function.e.id();
            function.define(param, id);
            dr::Instruction::new(spv::Op::FunctionParameter, Some(ty), Some(id), Vec::new())
        });
        let parameters = parameters.collect();
        let (entry, first) = (function.e.id(), function.e.origins.len());
        function.region(entry, &func.body.region);
        let Function { mut blocks, variables, .. } = function;
        self.origins.splice(first..=first, vec![func.span; 2 + func.params.len() + variables.len()]);
        self.origins.push(func.span);
        blocks[0].instructions.splice(0..0, variables);
        self.out.functions.push(dr::Function {
            def: Some(def),
            end: Some(statement(spv::Op::FunctionEnd, Vec::new())),
            parameters,
            blocks,
        });
    }
}

impl<'a> Function<'_, 'a> {
    pub fn ty(&self, value: Value) -> Ty {
        self.e.module.ty(self.body, value)
    }

    pub fn value(&mut self, value: Value) -> Id {
        match value {
            _ if self.ty(value).is_pointer() => self.pointer(value),
            Value::Local(local) => self.locals[local],
            _ => self.e.constant(value),
        }
    }

    pub fn values(&mut self, values: &[Value]) -> Vec<Id> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    fn define(&mut self, local: Local, id: Id) {
        self.locals[local] = id;
        let LocalData { ty, name } = &self.body.locals[local];
        if let Some(name) = name.as_ref().filter(|name| self.named.insert(name) || ty.is_pointer()) {
            self.e.name(id, name);
        }
    }

    pub fn push(&mut self, op: spv::Op, operands: Vec<Operand>) {
        self.append(statement(op, operands));
    }

    pub fn emit(&mut self, op: spv::Op, ty: Ty, operands: Vec<Operand>) -> Id {
        self.emit_all(op, &[ty], operands)[0]
    }

    /// An instruction with any number of results. Several come as a struct, and are taken out of it.
    pub fn emit_all(&mut self, op: spv::Op, results: &[Ty], operands: Vec<Operand>) -> Vec<Id> {
        let whole = self.emit_whole(op, results, operands);
        match results {
            [_] => vec![whole],
            _ => results.iter().zip(0..).map(|(&ty, index)| self.extract(ty, whole, &[index])).collect(),
        }
    }

    fn emit_whole(&mut self, op: spv::Op, results: &[Ty], operands: Vec<Operand>) -> Id {
        let ty = self.e.results_type(results);
        self.emit_as(op, ty, operands)
    }

    pub fn emit_as(&mut self, op: spv::Op, ty: Id, operands: Vec<Operand>) -> Id {
        let id = self.e.id();
        self.append(dr::Instruction::new(op, Some(ty), Some(id), operands));
        id
    }

    pub fn extract(&mut self, ty: Ty, composite: Id, path: &[u32]) -> Id {
        let operands = [Operand::IdRef(composite)].into_iter().chain(path.iter().map(|&index| index.into()));
        self.emit(spv::Op::CompositeExtract, ty, operands.collect())
    }

    fn append(&mut self, instruction: dr::Instruction) {
        self.e.origins.push(self.e.span);
        self.current().instructions.push(instruction);
    }

    fn current(&mut self) -> &mut dr::Block {
        self.blocks.last_mut().expect("a block has been begun")
    }

    fn current_id(&mut self) -> Id {
        self.current().label_id().expect("a block has a label")
    }

    fn begin(&mut self, block: Id) {
        self.e.origins.push(self.e.span);
        let label = dr::Instruction::new(spv::Op::Label, None, Some(block), Vec::new());
        self.blocks.push(dr::Block { label: Some(label), instructions: Vec::new() });
    }

    fn region(&mut self, block: Id, region: &'a Region) {
        self.e.span = region.insts[0].span;
        self.begin(block);
        let outer = self.followed.len();
        for inst in &region.insts {
            self.e.span = inst.span;
            let results = match inst.op {
                Op::Block | Op::If | Op::Switch => self.selection(inst),
                Op::Loop => self.repetition(inst),
                op if op.is_terminator() => {
                    self.terminator(inst);
                    return self.followed.truncate(outer);
                }
                _ => self.operation(inst),
            };
            inst.results.iter().zip(results).for_each(|(&local, id)| self.define(local, id));
        }
    }

    fn terminator(&mut self, inst: &Inst) {
        let values = self.values(&inst.operands);
        match (inst.op, &values[..]) {
            (Op::Unreachable, _) => self.push(spv::Op::Unreachable, Vec::new()),
            (Op::Discard, _) => self.push(spv::Op::Kill, Vec::new()),
            (Op::Terminate, _) => {
                self.e.extend("SPV_KHR_terminate_invocation", 6);
                self.push(spv::Op::TerminateInvocation, Vec::new());
            }
            (Op::Return, []) => self.push(spv::Op::Return, Vec::new()),
            (Op::Return, &[only]) => self.push(spv::Op::ReturnValue, ids([only])),
            (Op::Return, _) => {
                let whole = self.emit_whole(
                    spv::Op::CompositeConstruct,
                    &self.e.module.funcs[self.id].results,
                    ids(values),
                );
                self.push(spv::Op::ReturnValue, ids([whole]));
            }
            _ => {
                let from = self.current_id();
                let join = &mut self.joins[inst.label()][usize::from(inst.op == Op::Continue)];
                join.arrivals.push((values, from));
                let block = join.block;
                self.push(spv::Op::Branch, ids([block]));
            }
        }
    }

    fn open(&mut self, inst: &Inst, which: usize) -> Id {
        let block = self.e.id();
        self.joins[inst.label()][which].block = block;
        block
    }

    /// Begins a join's block, and gives what arrives there for each of `locals`.
    fn join(&mut self, inst: &Inst, which: usize, locals: &[Local]) -> Vec<Id> {
        let join = std::mem::take(&mut self.joins[inst.label()][which]);
        self.e.span = inst.span;
        self.begin(join.block);
        let arriving = locals.iter().enumerate().map(|(index, &local)| match &join.arrivals[..] {
            [] => self.e.undefined(self.ty(local.into())),
            [(values, _)] if which == 1 => values[index],
            arrivals => self.emit(
                spv::Op::Phi,
                self.ty(local.into()),
                ids(arrivals.iter().flat_map(|(values, from)| [values[index], *from])),
            ),
        });
        arriving.collect()
    }

    /// A `block` is a switch with only a default.
    fn selection(&mut self, inst: &'a Inst) -> Vec<Id> {
        let decider = inst
            .operands
            .first()
            .copied()
            .map(|operand| self.value(operand))
            .unwrap_or_else(|| self.e.word(0));
        let merge = self.open(inst, 0);
        // One empty arm of an `if` can be the edge straight to the merge.
        let is_empty =
            |arm: &Region| inst.op == Op::If && matches!(&arm.insts[..], [exit] if exit.exits(inst.label()));
        let direct = inst.regions.iter().rposition(is_empty);
        let targets: Vec<Id> = (0..inst.regions.len())
            .map(|arm| if Some(arm) == direct { merge } else { self.e.id() })
            .collect();
        if let Some(arm) = direct {
            let arrival = (self.values(&inst.regions[arm].terminator().operands), self.current_id());
            self.joins[inst.label()][0].arrivals.push(arrival);
        }
        self.push(spv::Op::SelectionMerge, vec![Operand::IdRef(merge), spv::SelectionControl::NONE.into()]);
        if inst.op == Op::If {
            self.push(spv::Op::BranchConditional, ids([decider, targets[0], targets[1]]));
        } else {
            let mut operands = ids([decider, targets[targets.len() - 1]]);
            for (case, &target) in inst.cases().iter().zip(&targets) {
                let ty = self.e.module.scalar_of(self.body, inst.operands[0]);
                operands
                    .extend(case.iter().flat_map(|&bits| [types::number(ty, bits), Operand::IdRef(target)]));
            }
            self.push(spv::Op::Switch, operands);
        }
        inst.regions
            .iter()
            .zip(targets)
            .filter(|&(_, block)| block != merge)
            .for_each(|(arm, block)| self.region(block, arm));
        self.join(inst, 0, &inst.results)
    }

    fn repetition(&mut self, inst: &'a Inst) -> Vec<Id> {
        let (initial, before) = (self.values(&inst.operands), self.current_id());
        let (header, body, merge, latch) = (self.e.id(), self.e.id(), self.open(inst, 0), self.open(inst, 1));
        self.push(spv::Op::Branch, ids([header]));
        self.begin(header);
        let position = self.blocks.len() - 1;
        let params = &inst.regions[0].params;
        for (&param, initial) in params.iter().zip(initial) {
            let phi = self.emit(spv::Op::Phi, self.ty(param.into()), ids([initial, before]));
            self.define(param, phi);
        }
        self.push(
            spv::Op::LoopMerge,
            vec![Operand::IdRef(merge), Operand::IdRef(latch), spv::LoopControl::NONE.into()],
        );
        self.push(spv::Op::Branch, ids([body]));
        self.region(body, &inst.regions[0]);
        let next = self.join(inst, 1, params);
        self.push(spv::Op::Branch, ids([header]));
        self.blocks[position]
            .instructions
            .iter_mut()
            .zip(next)
            .for_each(|(phi, value)| phi.operands.extend(ids([value, latch])));
        self.join(inst, 0, &inst.results)
    }
}
