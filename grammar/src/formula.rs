//! Constants that are computed from specialization constants.
//!
//! An array's length may be one, so the verifier needs its value before there is any interpreter. A formula
//! is therefore limited to what a driver can specialise: arithmetic on scalar integers and bools.

use cranelift_entity::SecondaryMap;

use crate::{Body, Builder, ConstantId, Inst, Literal, Local, Module, Op, Scalar, Ty, Value};

impl Op {
    /// Whether a formula may use it, on scalar integers and bools.
    pub fn suits_formula(self) -> bool {
        use Op::*;
        matches!(self, Add | Sub | Mul | Div | Rem | Mod | Neg | Not | Select | Convert)
            || matches!(self, Eq | Ne | Lt | Le | Gt | Ge | BitAnd | BitOr | BitXor | BitNot | Shl | Shr)
    }
}

impl Builder<'_> {
    /// The first instruction so far that a formula cannot have.
    pub fn unsuited_to_formula(&self) -> Option<&Inst> {
        let is_whole = |&value: &Value| matches!(self.ty(value), Ty::Scalar(scalar) if !scalar.is_float());
        self.insts.iter().find(|inst| {
            !(inst.op.suits_formula() || inst.op == Op::Return) || !inst.operands.iter().all(is_whole)
        })
    }
}

impl Module {
    /// Sets a specialization constant, any other with its id, and all that are computed from them.
    pub fn specialize(&mut self, spec_id: u32, bits: u64) {
        for id in self.constants.keys() {
            let constant = &self.constants[id];
            let Ty::Scalar(ty) = self.literal(constant.value).ty else { continue };
            if constant.spec_id == Some(spec_id) {
                let bits = if ty == Scalar::Bool { (bits != 0).into() } else { bits & ty.mask() };
                self.constants[id].value = self.intern(Literal { ty: ty.into(), scalars: Some(vec![bits]) });
            }
            self.recompute(id);
        }
    }

    /// Brings a constant up to date with its formula. One that divides by zero is an undefined value.
    pub fn recompute(&mut self, id: ConstantId) {
        let Some(formula) = &self.constants[id].formula else { return };
        let (ty, bits) = (self.literal(self.constants[id].value).ty, self.evaluate(formula));
        self.constants[id].value = self.intern(Literal { ty, scalars: bits.map(|bits| vec![bits]) });
    }

    fn evaluate(&self, formula: &Body) -> Option<u64> {
        let mut locals = SecondaryMap::<Local, Option<u64>>::new();
        for inst in &formula.region.insts {
            let bits = |index: usize| match inst.operands[index].local() {
                Some(local) => locals[local],
                None => Some(self.current(inst.operands[index])?.scalars.as_ref()?[0]),
            };
            let ty = |index: usize| self.scalar_of(formula, inst.operands[index]);
            let result = match inst.op {
                Op::Return => return bits(0),
                Op::Select => bits(0).and_then(|truth| bits(2 - truth as usize)),
                op => {
                    let number = |index: usize| Some(ty(index).to_i128(bits(index)?));
                    let to = self.scalar_of(formula, inst.result());
                    let operands = number(0).zip(number(inst.operands.len() - 1));
                    operands.and_then(|(a, b)| apply(op, a, b, to)).map(|exact| exact as u64 & to.mask())
                }
            };
            locals[inst.results[0]] = result;
        }
        unreachable!("a formula ends with `return`")
    }
}

/// The result before it is wrapped to `ty`.
fn apply(op: Op, a: i128, b: i128, ty: Scalar) -> Option<i128> {
    let count = || (0..ty.bits().into()).contains(&b).then_some(b);
    let quotient = || a.checked_div(b).filter(|&quotient| quotient <= ty.range().1);
    Some(match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a.wrapping_mul(b),
        Op::Div => quotient()?,
        Op::Rem => a - b * quotient()?,
        Op::Mod => (a - b * quotient()? + b) % b,
        Op::Neg => -a,
        Op::Not | Op::BitNot => !a,
        Op::BitAnd => a & b,
        Op::BitOr => a | b,
        Op::BitXor => a ^ b,
        Op::Shl => a << count()?,
        Op::Shr => a >> count()?,
        Op::Eq => (a == b).into(),
        Op::Ne => (a != b).into(),
        Op::Lt => (a < b).into(),
        Op::Le => (a <= b).into(),
        Op::Gt => (a > b).into(),
        Op::Ge => (a >= b).into(),
        Op::Convert if ty == Scalar::Bool => (a != 0).into(),
        Op::Convert => a,
        _ => unreachable!("`{op}` does not suit a formula"),
    })
}
