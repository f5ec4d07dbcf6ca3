//! Forward mode: each active value travels with its tangent, through the same control flow, and each active variable
//! has a shadow that holds its tangents.

use rustc_hash::FxHashMap;
use sxir_grammar::{Builder, FuncId, Inst, Label, Local, Module, Op, Ty, Value};

use super::activity::Activity;
use super::change::{Change, Shadow};
use super::partials::chain;

/// Adds a parameter for each of `wrt`, and a result for each that is a float.
pub(super) fn transform(module: &mut Module, func: FuncId, activity: &Activity, wrt: &[Local]) {
    let mut forward = Forward {
        activity,
        tangents: FxHashMap::default(),
        shadows: FxHashMap::default(),
        passed: FxHashMap::default(),
    };
    Builder::rebuild(module, func, |b, insts| {
        for &param in wrt {
            let amount = tangent_local(b, param);
            b.body.region.params.push(amount);
            forward.tangents.insert(param.into(), Change::seed(b, amount.into()));
        }
        forward.insts(b, insts);
    });
    let func = &mut module.funcs[func];
    func.params.extend(wrt.iter().map(|&param| func.body.locals[param].ty));
    func.results.extend(func.results.clone().into_iter().filter(|ty| ty.is_float()));
}

/// Makes a local for the tangent of `local`, named after it.
fn tangent_local(b: &mut Builder, local: Local) -> Local {
    let tangent = b.body.local(b.ty(local.into()));
    b.name(tangent.into(), b.body.locals[local].name.as_ref().map(|name| format!("d.{name}")));
    tangent
}

struct Forward<'a> {
    activity: &'a Activity,
    tangents: FxHashMap<Value, Change>,
    /// For each pointer into an active variable, the same place in the shadow.
    shadows: FxHashMap<Value, Shadow>,
    /// For each kind of jump, which of its operands go to something active.
    passed: FxHashMap<(Op, Label), Vec<bool>>,
}

impl Forward<'_> {
    fn tangent(&self, b: &mut Builder, value: Value) -> Change {
        self.tangents.get(&value).copied().unwrap_or_else(|| Change::none(b, b.ty(value)))
    }

    /// Extends a construct's parameters or results with the tangent of each active one.
    fn add_receivers(&mut self, b: &mut Builder, locals: &mut Vec<Local>) {
        for local in locals.clone() {
            if self.activity.has(local) {
                let amount = tangent_local(b, local);
                let is_live = b.body.local(Ty::BOOL);
                locals.extend([amount, is_live]);
                self.tangents.insert(local.into(), Change { amount: amount.into(), is_live: is_live.into() });
            }
        }
    }

    /// Extends the operands of `inst` with the tangents that its receivers take. `jump` is `Exit` or `Continue`.
    fn pass_tangents(&self, b: &mut Builder, inst: &mut Inst, jump: Op) {
        for (index, &is_passed) in self.passed[&(jump, inst.label())].iter().enumerate() {
            if is_passed {
                let tangent = self.tangent(b, inst.operands[index]);
                inst.operands.extend([tangent.amount, tangent.is_live]);
            }
        }
    }

    fn insts(&mut self, b: &mut Builder, insts: Vec<Inst>) {
        for mut inst in insts {
            b.span = inst.span;
            match inst.op {
                jump @ (Op::Exit | Op::Continue) => self.pass_tangents(b, &mut inst, jump),
                Op::Return => {
                    for result in inst.operands.clone() {
                        if b.ty(result).is_float() {
                            inst.operands.push(self.tangent(b, result).amount);
                        }
                    }
                }
                _ if inst.op.is_construct() => self.construct(b, &mut inst),
                _ => {
                    b.push(inst.clone());
                    self.operation(b, &inst);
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
        self.pass_tangents(b, inst, Op::Continue);
        for region in &mut inst.regions {
            self.add_receivers(b, &mut region.params);
            let old = std::mem::take(&mut region.insts);
            region.insts = b.region(Vec::new(), |b| self.insts(b, old)).insts;
        }
        self.add_receivers(b, &mut inst.results);
    }

    /// Appends the derivative of an instruction that is not control flow.
    fn operation(&mut self, b: &mut Builder, inst: &Inst) {
        let shadow = inst.operands.first().and_then(|pointer| self.shadows.get(pointer)).copied();
        let is_active = inst.results.first().is_some_and(|&result| self.activity.has(result));
        match (inst.op, shadow) {
            (Op::At, Some(shadow)) => {
                self.shadows.insert(inst.result(), shadow.at(b, &inst.operands[1..]));
            }
            (Op::Store, Some(shadow)) if b.ty(inst.operands[1]).is_float() => {
                let tangent = self.tangent(b, inst.operands[1]);
                shadow.store(b, tangent);
            }
            _ if !is_active => {}
            (Op::Var, _) => {
                let ty = b.pointer(inst.result()).pointee;
                self.shadows.insert(inst.result(), Shadow::of_variable(b, ty));
            }
            (Op::Load, Some(shadow)) => {
                self.tangents.insert(inst.result(), shadow.load(b));
            }
            _ => self.chain_rule(b, inst),
        }
    }

    fn chain_rule(&mut self, b: &mut Builder, inst: &Inst) {
        let mut terms = Vec::new();
        for (index, operand) in inst.operands.iter().enumerate() {
            if let Some(&change) = self.tangents.get(operand) {
                terms.push(chain(b, self.activity, inst, index, change, &mut |_, value| value));
            }
        }
        if let Some(sum) = terms.into_iter().reduce(|sum, term| sum.plus(b, term)) {
            self.tangents.insert(inst.result(), sum.converted(b, b.scalar(inst.result())));
        }
    }
}
