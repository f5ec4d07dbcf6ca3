//! Replaces a call with a copy of its callee, as a `block` that each `return` exits.
//!
//! Lanes rejoin at the block's end just as they did after the call. The callee's variables are copied
//! too, so they start afresh each time. Calls inside the copy are expanded as it is made, which keeps the
//! work in proportion to the result.

use cranelift_entity::SecondaryMap;
use sxir_grammar::{
    Body, Builder, FuncId, Imm, Inst, Label, Local, Module, Op, Region, SourceId, Span, Value,
};

use crate::rewrite::{has_left, inherit_name, rewrite_func, splice};

pub(crate) fn inline(module: &mut Module) {
    // What only entry points call is dead afterwards, so there is no use in expanding it too.
    let mut roots: Vec<FuncId> = module.entries().collect();
    if roots.is_empty() {
        roots = module.callees_first(module.funcs.keys());
    }
    inline_where(module, &roots, &|_| true);
}

/// Chooses which functions to inline.
type Policy<'a> = &'a dyn Fn(FuncId) -> bool;

pub(crate) fn inline_where(module: &mut Module, funcs: &[FuncId], policy: Policy) {
    for &func in funcs {
        rewrite_func(module, func, &mut |b, inst| expand(b, inst, policy));
    }
}

fn expand(b: &mut Builder, call: Inst, policy: Policy) -> Vec<Value> {
    let Some(id) = call.callee().filter(|&id| policy(id)) else { return b.push(call) };
    // There is no recursion, so the callee's body is not wanted while it is out.
    let callee = std::mem::take(&mut b.module.funcs[id].body);
    let mut copier = Copier {
        callee: &callee,
        values: SecondaryMap::new(),
        labels: SecondaryMap::new(),
        block: b.label(),
        call: call.span,
        policy,
    };
    b.body.labels[copier.block] = Some(b.module.funcs[id].name.clone());
    callee
        .region
        .params
        .iter()
        .zip(&call.operands)
        .for_each(|(&param, &argument)| copier.values[param] = Some(argument));
    let region = b.region(Vec::new(), |b| copier.insts(b, &callee.region));
    let block = Inst {
        op: Op::Block,
        imm: Imm::Label(copier.block),
        operands: Vec::new(),
        regions: vec![region],
        ..call
    };
    b.module.funcs[id].body = callee;
    splice(b, block)
}

struct Copier<'a> {
    callee: &'a Body,
    values: SecondaryMap<Local, Option<Value>>,
    labels: SecondaryMap<Label, Option<Label>>,
    block: Label,
    call: Span,
    policy: Policy<'a>,
}

impl Copier<'_> {
    fn locals(&mut self, b: &mut Builder, locals: &[Local]) -> Vec<Local> {
        let copies: Vec<Local> =
            locals.iter().map(|&local| b.body.locals.push(self.callee.locals[local].clone())).collect();
        locals.iter().zip(&copies).for_each(|(&local, &copy)| self.values[local] = Some(copy.into()));
        copies
    }

    fn label(&mut self, b: &mut Builder, label: Label) -> Label {
        *self.labels[label].get_or_insert_with(|| b.body.labels.push(self.callee.labels[label].clone()))
    }

    fn insts(&mut self, b: &mut Builder, region: &Region) {
        for inst in &region.insts {
            let (op, imm) = match (inst.op, &inst.imm) {
                (Op::Return, _) => (Op::Exit, Imm::Label(self.block)),
                (op, &Imm::Label(label)) => (op, Imm::Label(self.label(b, label))),
                (op, Imm::Cases(label, cases)) => (op, Imm::Cases(self.label(b, *label), cases.clone())),
                (op, imm) => (op, imm.clone()),
            };
            let operands = inst
                .operands
                .iter()
                .map(|&operand| operand.local().and_then(|local| self.values[local]).unwrap_or(operand));
            // Code from a pass's library has no text that a user has seen.
            let span = if inst.span.source == SourceId::default() { self.call } else { inst.span };
            let mut copy = Inst { floats: inst.floats, ..Inst::new(op, imm, operands.collect(), span) };
            for inner in &inst.regions {
                let params = self.locals(b, &inner.params);
                copy.regions.push(b.region(params, |b| self.insts(b, inner)));
            }
            copy.results = self.locals(b, &inst.results);
            let results = copy.results.clone();
            for ((&original, result), value) in
                inst.results.iter().zip(results).zip(expand(b, copy, self.policy))
            {
                inherit_name(b, result, value);
                self.values[original] = Some(value);
            }
            if has_left(b) {
                break;
            }
        }
    }
}
