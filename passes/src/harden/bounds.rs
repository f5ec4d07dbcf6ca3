//! Keeps every index inside its array, vector, binding or image.
//!
//! An index is always replaced by one that is inside, since making the pointer is already a fault. Under the policy of
//! reading zero, the pointer also gets a condition, and whatever goes through it runs only if that holds.

use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{Builder, Diagnostic, Effect, FuncId, Inst, Length, Local, Module, Op, Scalar, Ty, Value};

use super::images;
use crate::analysis::is_inside;
use crate::optimise::inline::inline_where;
use crate::pipeline::Context;
use crate::rewrite::rewrite_func;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Policy {
    /// Use the last element.
    Restrict,
    /// Read zero, and skip a write.
    Zero,
}

pub(crate) fn restrict(module: &mut Module, _: &mut Context) -> Result<(), Diagnostic> {
    refuse_unbounded(module, &[Op::Deref, Op::Pick])?;
    harden(module, Policy::Restrict);
    Ok(())
}

pub(crate) fn read_zero(module: &mut Module, _: &mut Context) -> Result<(), Diagnostic> {
    refuse_unbounded(module, &[Op::Deref, Op::Pick])?;
    harden(module, Policy::Zero);
    Ok(())
}

/// Keeps the promise of each entry point that is `:robust`, as `bounds-restrict` would. The emitters start with this.
///
/// An index into a binding whose count is left open stays as it is. Only an extension of WGSL has those, and it leaves
/// them to the host.
pub fn make_robust(module: &mut Module) -> Result<(), Diagnostic> {
    if module.entries().any(|entry| module.entry(entry).is_robust) {
        refuse_unbounded(module, &[Op::Deref])?;
        harden(module, Policy::Restrict);
    }
    Ok(())
}

fn harden(module: &mut Module, policy: Policy) {
    // Nothing is out of bounds afterwards, so the emitters need not harden the module again.
    for entry in module.funcs.values_mut().filter_map(|func| func.entry.as_mut()) {
        entry.is_robust = false;
    }
    // A pointer's condition cannot follow it into a call.
    let (funcs, takers) = (module.callees_first(module.funcs.keys()), given_parts(module));
    inline_where(module, &funcs, &|callee| takers.contains(&callee));
    for func in funcs {
        let mut conditions = FxHashMap::default();
        rewrite_func(module, func, &mut |b, mut inst| {
            let pointers = inst.operands.iter().filter_map(|operand| conditions.get(operand).copied());
            let mut guard = Guard { policy, conditions: pointers.collect() };
            guard.indices(b, &mut inst);
            let Some(holds) = guard.conditions.into_iter().reduce(|a, c| b.op(Op::BitAnd, &[a, c])) else {
                return b.push(inst);
            };
            if matches!(inst.op, Op::At | Op::Pick | Op::Texel) {
                conditions.insert(inst.result(), holds);
                return b.push(inst);
            }
            only_if(b, holds, inst)
        });
    }
}

/// Refuses a module in which one of these operations reaches something of unknown size.
fn refuse_unbounded(module: &Module, refused: &[Op]) -> Result<(), Diagnostic> {
    let mut first = None;
    for body in module.funcs.values().map(|func| &func.body) {
        body.region.walk(&mut |inst| {
            let what = match inst.op {
                op if !refused.contains(&op) => return,
                Op::Deref => "what lies at a device address",
                Op::Pick if module.pointer_of(body, inst.operands[0]).count == Some(Length::Runtime) => {
                    "a binding whose count is left open"
                }
                _ => return,
            };
            let message = format!(
                "this `{}` cannot be kept in bounds: a kernel cannot know the size of {what}",
                inst.op
            );
            first.get_or_insert_with(|| Diagnostic::at(inst.span, message).unsupported());
        });
    }
    first.map_or(Ok(()), Err)
}

/// The functions that may be given a pointer to a part of something.
fn given_parts(module: &Module) -> FxHashSet<FuncId> {
    let mut takers = FxHashSet::default();
    for body in module.funcs.values().map(|func| &func.body) {
        let mut variables = FxHashSet::<Local>::default();
        body.region.walk(&mut |inst| {
            variables.extend(inst.results.first().filter(|_| inst.op == Op::Var));
            let is_part = |local| body.locals[local].ty.is_pointer() && !variables.contains(&local);
            takers.extend(inst.callee().filter(|_| inst.local_operands().any(is_part)));
        });
    }
    takers
}

/// Appends an instruction whose results are zeros, and which has no effect, unless a condition holds.
fn only_if(b: &mut Builder, holds: Value, inst: Inst) -> Vec<Value> {
    let otherwise = match inst.op {
        Op::Insert => vec![inst.operands[0]],
        _ => inst.results.iter().map(|&result| b.module.splat(b.ty(result.into()), 0)).collect(),
    };
    // What only computes may run anyway, and a derivative must not lose its neighbours.
    if matches!(inst.op.effect(), Effect::Pure | Effect::Partial | Effect::Convergent) {
        let result = b.push(inst)[0];
        return vec![b.op(Op::Select, &[holds, result, otherwise[0]])];
    }
    b.choose(holds, |b| b.push(inst), &otherwise)
}

/// What one instruction's indices must satisfy.
pub(super) struct Guard {
    pub policy: Policy,
    pub conditions: Vec<Value>,
}

impl Guard {
    fn indices(&mut self, b: &mut Builder, inst: &mut Inst) {
        match inst.op {
            Op::At => self.path(b, inst, b.pointer(inst.operands[0]).pointee, inst.operands.len()),
            Op::Extract => self.path(b, inst, b.ty(inst.operands[0]), inst.operands.len()),
            Op::Insert => self.path(b, inst, b.ty(inst.operands[0]), inst.operands.len() - 1),
            Op::Pick => {
                let count =
                    b.pointer(inst.operands[0]).count.expect("only a binding with a count is picked from");
                let is_known = matches!((count, b.module.known_index(inst.operands[1])), (Length::Fixed(n), Some(i)) if i < n);
                if !is_known && count != Length::Runtime {
                    let count = b.length(count);
                    inst.operands[1] = self.confine(b, inst.operands[1], count);
                }
            }
            Op::ImageRead | Op::ImageWrite | Op::Texel | Op::Fetch | Op::ImageSize => {
                images::confine(self, b, inst)
            }
            _ => {}
        }
    }

    /// Confines the operands `1..end`, which are a path from `ty`.
    fn path(&mut self, b: &mut Builder, inst: &mut Inst, mut ty: Ty, end: usize) {
        for position in 1..end {
            let index = inst.operands[position];
            if !is_inside(b.module, ty, &[index]) {
                let length = match ty {
                    _ if b.module.is_runtime_array(ty) => self.runtime_length(b, &inst.operands[..position]),
                    Ty::Array(id) => b.length(b.module.array(id).length),
                    _ => {
                        b.number(Ty::U32, b.module.member_count(ty).expect("a path goes through composites"))
                    }
                };
                inst.operands[position] = self.confine(b, index, length);
            }
            ty = b.module.member_ty(ty, b.module.path_index(ty, index)).expect("the member exists");
        }
    }

    /// `way` is a pointer, and the path from it to a runtime array.
    fn runtime_length(&mut self, b: &mut Builder, way: &[Value]) -> Value {
        let array = if let &[whole] = way { whole } else { b.op(Op::At, way) };
        let length = b.op(Op::ArrayLength, &[array]);
        // No buffer is empty, but an array after a header may be, and then has no last element.
        if self.policy == Policy::Restrict && !matches!(array, Value::Global(_)) {
            let none = b.number(Ty::U32, 0);
            self.conditions.push(b.op(Op::Ne, &[length, none]));
        }
        length
    }

    /// An index below `length`, which has as many components. A negative one counts as too great.
    pub fn confine(&mut self, b: &mut Builder, index: Value, length: Value) -> Value {
        let unsigned = if b.scalar(index).bits() == 64 { Scalar::U64 } else { Scalar::U32 };
        let [index, length] = [index, length].map(|value| b.convert(value, unsigned));
        if self.policy == Policy::Restrict {
            let one = b.number(b.ty(index), 1);
            let last = b.op(Op::Sub, &[length, one]);
            return b.op(Op::Min, &[index, last]);
        }
        let (fits, zero) = (b.op(Op::Lt, &[index, length]), b.number(b.ty(index), 0));
        self.conditions.push(if b.ty(fits) == Ty::BOOL { fits } else { b.op(Op::All, &[fits]) });
        b.op(Op::Select, &[fits, index, zero])
    }
}
