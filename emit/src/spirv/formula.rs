//! Constants that are computed from specialization constants, as `OpSpecConstantOp`.

use cranelift_entity::SecondaryMap;
use rspirv::dr::Operand;
use rspirv::spirv::{Op as Core, Word as Id};
use sxir_grammar::{Body, Local, Op, Scalar};

use super::{Emitter, ids};

impl Emitter<'_> {
    pub(super) fn formula(&mut self, formula: &Body) -> Id {
        let (module, mut locals) = (self.module, SecondaryMap::<Local, Id>::new());
        for inst in &formula.region.insts {
            let operands = inst
                .operands
                .iter()
                .map(|&value| value.local().map_or_else(|| self.constant(value), |local| locals[local]));
            let (operands, from) = (Vec::from_iter(operands), module.scalar_of(formula, inst.operands[0]));
            let Some(&result) = inst.results.first() else { return operands[0] };
            locals[result] = self.apply(inst.op, from, module.scalar_of(formula, result.into()), &operands);
        }
        unreachable!("a formula ends with `return`")
    }

    fn spec_op(&mut self, op: Core, ty: Scalar, operands: &[Id]) -> Id {
        let (ty, operands) = (self.ty(ty.into()), ids(operands.iter().copied()));
        self.declare(
            Core::SpecConstantOp,
            Some(ty),
            [vec![Operand::LiteralSpecConstantOpInteger(op)], operands].concat(),
        )
    }

    fn apply(&mut self, op: Op, from: Scalar, to: Scalar, operands: &[Id]) -> Id {
        let signed = |signed, unsigned| if from.is_signed() { signed } else { unsigned };
        let logical = |on_bools, on_integers| if from == Scalar::Bool { on_bools } else { on_integers };
        let code = match (op, operands) {
            (Op::Convert, &[x]) => return self.spec_convert(x, from, to),
            // SPIR-V's own remainders are not defined for negative numbers.
            (Op::Rem, &[a, b]) if from.is_signed() => {
                let quotient = self.spec_op(Core::SDiv, to, operands);
                let whole = self.spec_op(Core::IMul, to, &[b, quotient]);
                return self.spec_op(Core::ISub, to, &[a, whole]);
            }
            (Op::Mod, &[_, b]) if from.is_signed() => {
                let (rest, zero) = (self.apply(Op::Rem, from, to, operands), self.splat(to.into(), 0));
                let (signs, moved) = (
                    self.spec_op(Core::BitwiseXor, to, &[rest, b]),
                    self.spec_op(Core::IAdd, to, &[rest, b]),
                );
                let tests = [(Core::INotEqual, rest), (Core::SLessThan, signs)]
                    .map(|(op, x)| self.spec_op(op, Scalar::Bool, &[x, zero]));
                let moves = self.spec_op(Core::LogicalAnd, Scalar::Bool, &tests);
                return self.spec_op(Core::Select, to, &[moves, moved, rest]);
            }
            (Op::Add, _) => Core::IAdd,
            (Op::Sub, _) => Core::ISub,
            (Op::Mul, _) => Core::IMul,
            (Op::Div, _) => signed(Core::SDiv, Core::UDiv),
            (Op::Rem | Op::Mod, _) => Core::UMod,
            (Op::Neg, _) => Core::SNegate,
            (Op::Not, _) => Core::LogicalNot,
            (Op::Select, _) => Core::Select,
            (Op::Eq, _) => logical(Core::LogicalEqual, Core::IEqual),
            (Op::Ne, _) => logical(Core::LogicalNotEqual, Core::INotEqual),
            (Op::Lt, _) => signed(Core::SLessThan, Core::ULessThan),
            (Op::Le, _) => signed(Core::SLessThanEqual, Core::ULessThanEqual),
            (Op::Gt, _) => signed(Core::SGreaterThan, Core::UGreaterThan),
            (Op::Ge, _) => signed(Core::SGreaterThanEqual, Core::UGreaterThanEqual),
            (Op::BitAnd, _) => logical(Core::LogicalAnd, Core::BitwiseAnd),
            (Op::BitOr, _) => logical(Core::LogicalOr, Core::BitwiseOr),
            (Op::BitXor, _) => logical(Core::LogicalNotEqual, Core::BitwiseXor),
            (Op::BitNot, _) => Core::Not,
            (Op::Shl, _) => Core::ShiftLeftLogical,
            (Op::Shr, _) => signed(Core::ShiftRightArithmetic, Core::ShiftRightLogical),
            _ => unreachable!("`{op}` does not suit a formula"),
        };
        self.spec_op(code, to, operands)
    }

    /// Here there is no bitcast, and before 1.4 no unsigned conversion.
    pub(super) fn spec_convert(&mut self, x: Id, from: Scalar, to: Scalar) -> Id {
        let (op, operands) = match (from, to) {
            _ if from == to => return x,
            (Scalar::Bool, _) => (Core::Select, vec![x, self.splat(to.into(), 1), self.splat(to.into(), 0)]),
            (_, Scalar::Bool) => (Core::INotEqual, vec![x, self.splat(from.into(), 0)]),
            _ if from.bits() == to.bits() => (Core::IAdd, vec![x, self.splat(from.into(), 0)]),
            _ if from.is_signed() || from.bits() > to.bits() => (Core::SConvert, vec![x]),
            _ => (
                Core::BitwiseAnd,
                vec![self.spec_op(Core::SConvert, to, &[x]), self.splat(to.into(), from.mask())],
            ),
        };
        self.spec_op(op, to, &operands)
    }
}
