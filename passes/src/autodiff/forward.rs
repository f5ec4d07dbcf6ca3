//! Forward mode: each active value travels with its tangent, through the same control flow, and each active variable
//! has a shadow that holds its tangents.

use rustc_hash::FxHashMap;
use sxir_grammar::{Builder, FuncId, Inst, Label, Local, Module, Op, Value};

use super::activity::Activity;
use super::partials::chain;

/// Adds a parameter for each of `wrt`, and a result for each that is a float.
pub(super) fn transform(module: &mut Module, func: FuncId, activity: &Activity, wrt: &[Local]) {
    let mut forward = Forward { activity, tangents: FxHashMap::default(), passed: FxHashMap::default() };
    Builder::rebuild(module, func, |b, insts| {
        let seeds = forward.receivers(b, wrt);
        b.body.region.params.extend(seeds);
        forward.insts(b, insts);
    });
    let func = &mut module.funcs[func];
    func.params.extend(wrt.iter().map(|&param| func.body.locals[param].ty));
    func.results.extend(func.results.clone().into_iter().filter(|ty| ty.is_float()));
}

struct Forward<'a> {
    activity: &'a Activity,
    /// A pointer's is the same place in the shadow.
    tangents: FxHashMap<Value, Value>,
    /// For each kind of jump, which of its operands go to something active.
    passed: FxHashMap<(Op, Label), Vec<bool>>,
}

impl Forward<'_> {
    fn tangent(&self, b: &mut Builder, value: Value) -> Value {
        self.tangents.get(&value).copied().unwrap_or_else(|| b.number(b.ty(value), 0))
    }

    /// New locals for the tangents of those of these that are active.
    fn receivers(&mut self, b: &mut Builder, locals: &[Local]) -> Vec<Local> {
        let active = locals.iter().filter(|&&local| self.activity.has(local)).map(|&local| {
            let tangent = b.body.local(b.ty(local.into()));
            b.name(tangent.into(), b.body.locals[local].name.as_ref().map(|name| format!("d.{name}")));
            self.tangents.insert(local.into(), tangent.into());
            tangent
        });
        active.collect()
    }

    fn pass(&self, b: &mut Builder, inst: &mut Inst, chosen: &[bool]) {
        let passed = inst.operands.iter().zip(chosen).filter(|(_, is_chosen)| **is_chosen);
        let tangents = Vec::from_iter(passed.map(|(&operand, _)| self.tangent(b, operand)));
        inst.operands.extend(tangents);
    }

    fn insts(&mut self, b: &mut Builder, insts: Vec<Inst>) {
        for mut inst in insts {
            b.span = inst.span;
            match inst.op {
                Op::Exit | Op::Continue => {
                    let chosen = &self.passed[&(inst.op, inst.label())];
                    self.pass(b, &mut inst, chosen)
                }
                Op::Return => {
                    let floats =
                        Vec::from_iter(inst.operands.iter().map(|&operand| b.ty(operand).is_float()));
                    self.pass(b, &mut inst, &floats);
                }
                _ if inst.op.is_construct() => self.construct(b, &mut inst),
                _ => {
                    b.push(inst.clone());
                    let tangent = self.operation(b, &inst);
                    self.tangents.extend(tangent.map(|tangent| (inst.result(), tangent)));
                    continue;
                }
            }
            b.push(inst);
        }
    }

    fn construct(&mut self, b: &mut Builder, inst: &mut Inst) {
        for (op, locals) in [(Op::Exit, &inst.results), (Op::Continue, &inst.regions[0].params)] {
            self.passed
                .insert((op, inst.label()), locals.iter().map(|&local| self.activity.has(local)).collect());
        }
        self.pass(b, inst, &self.passed[&(Op::Continue, inst.label())]);
        for region in &mut inst.regions {
            region.params.extend(self.receivers(b, &region.params.clone()));
            let old = std::mem::take(&mut region.insts);
            region.insts = b.region(Vec::new(), |b| self.insts(b, old)).insts;
        }
        inst.results.extend(self.receivers(b, &inst.results.clone()));
    }

    /// Appends what goes with an instruction, and gives its result's tangent if it has one.
    fn operation(&mut self, b: &mut Builder, inst: &Inst) -> Option<Value> {
        let shadow = inst.operands.first().and_then(|pointer| self.tangents.get(pointer)).copied();
        match inst.op {
            Op::At => Some(b.op(Op::At, &[&[shadow?], &inst.operands[1..]].concat())),
            Op::Store => {
                let tangent = b.ty(inst.operands[1]).is_float().then(|| self.tangent(b, inst.operands[1]));
                b.store(shadow?, tangent?);
                None
            }
            _ if inst.results.first().is_none_or(|&result| !self.activity.has(result)) => None,
            Op::Var => Some(b.inst(Op::Var, inst.imm.clone(), &[])[0]),
            Op::Load => Some(b.op(Op::Load, &[shadow?])),
            _ => {
                let active = inst
                    .operands
                    .iter()
                    .enumerate()
                    .filter_map(|(index, own)| Some((index, *self.tangents.get(own)?)));
                let terms = Vec::from_iter(
                    active.map(|(index, change)| chain(b, inst, index, change, &mut |_, value| value)),
                );
                let sum = terms.into_iter().reduce(|sum, term| b.op(Op::Add, &[sum, term]))?;
                Some(b.convert(sum, b.scalar(inst.result())))
            }
        }
    }
}
