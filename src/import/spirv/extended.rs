//! The extended instruction sets.

use rspirv::spirv::{GlslStd450Op as Glsl, Word as Id};
use sxir_grammar::{Floats, Imm, Op, Scalar, Value};

use super::binary::Instruction;
use super::operation::Sign;
use super::{Imported, Importer, Meaning};

pub(super) const TRINARY: &str = "SPV_AMD_shader_trinary_minmax";

fn plain(op: Glsl) -> Option<(Op, Sign)> {
    use Sign::*;
    Some(match op {
        Glsl::Round => (Op::Round, Given),
        Glsl::RoundEven => (Op::RoundEven, Given),
        Glsl::Trunc => (Op::Trunc, Given),
        Glsl::Floor => (Op::Floor, Given),
        Glsl::Ceil => (Op::Ceil, Given),
        Glsl::Fract => (Op::Fract, Given),
        Glsl::Radians => (Op::Radians, Given),
        Glsl::Degrees => (Op::Degrees, Given),
        Glsl::Sin => (Op::Sin, Given),
        Glsl::Cos => (Op::Cos, Given),
        Glsl::Tan => (Op::Tan, Given),
        Glsl::Asin => (Op::Asin, Given),
        Glsl::Acos => (Op::Acos, Given),
        Glsl::Atan => (Op::Atan, Given),
        Glsl::Sinh => (Op::Sinh, Given),
        Glsl::Cosh => (Op::Cosh, Given),
        Glsl::Tanh => (Op::Tanh, Given),
        Glsl::Asinh => (Op::Asinh, Given),
        Glsl::Acosh => (Op::Acosh, Given),
        Glsl::Atanh => (Op::Atanh, Given),
        Glsl::Atan2 => (Op::Atan2, Given),
        Glsl::Pow => (Op::Pow, Given),
        Glsl::Exp => (Op::Exp, Given),
        Glsl::Log => (Op::Log, Given),
        Glsl::Exp2 => (Op::Exp2, Given),
        Glsl::Log2 => (Op::Log2, Given),
        Glsl::Sqrt => (Op::Sqrt, Given),
        Glsl::InverseSqrt => (Op::InverseSqrt, Given),
        Glsl::Determinant => (Op::Determinant, Given),
        Glsl::Step => (Op::Step, Given),
        Glsl::Fma => (Op::Fma, Given),
        Glsl::Length => (Op::Length, Given),
        Glsl::Distance => (Op::Distance, Given),
        Glsl::Cross => (Op::Cross, Given),
        Glsl::Normalize => (Op::Normalize, Given),
        Glsl::FaceForward => (Op::FaceForward, Given),
        Glsl::Reflect => (Op::Reflect, Given),
        Glsl::PackSnorm4x8 => (Op::PackSnorm4x8, Given),
        Glsl::PackUnorm4x8 => (Op::PackUnorm4x8, Given),
        Glsl::PackSnorm2x16 => (Op::PackSnorm2x16, Given),
        Glsl::PackUnorm2x16 => (Op::PackUnorm2x16, Given),
        Glsl::PackHalf2x16 => (Op::PackHalf2x16, Given),
        Glsl::UnpackSnorm4x8 => (Op::UnpackSnorm4x8, Unsigned),
        Glsl::UnpackUnorm4x8 => (Op::UnpackUnorm4x8, Unsigned),
        Glsl::UnpackSnorm2x16 => (Op::UnpackSnorm2x16, Unsigned),
        Glsl::UnpackUnorm2x16 => (Op::UnpackUnorm2x16, Unsigned),
        Glsl::UnpackHalf2x16 => (Op::UnpackHalf2x16, Unsigned),

        Glsl::FAbs | Glsl::SAbs => (Op::Abs, Signed),
        Glsl::FSign | Glsl::SSign => (Op::Sign, Signed),
        Glsl::FMin | Glsl::NMin | Glsl::SMin => (Op::Min, Signed),
        Glsl::FMax | Glsl::NMax | Glsl::SMax => (Op::Max, Signed),
        Glsl::FClamp | Glsl::NClamp | Glsl::SClamp => (Op::Clamp, Signed),
        Glsl::UMin => (Op::Min, Unsigned),
        Glsl::UMax => (Op::Max, Unsigned),
        Glsl::UClamp => (Op::Clamp, Unsigned),
        Glsl::FMix => (Op::Mix, Given),
        Glsl::SmoothStep => (Op::Smoothstep, Given),
        Glsl::MatrixInverse => (Op::Inverse, Given),
        Glsl::FindILsb => (Op::FindLsb, Given),
        Glsl::FindSMsb => (Op::FindMsb, Signed),
        Glsl::FindUMsb => (Op::FindMsb, Unsigned),
        _ => return None,
    })
}

impl Importer<'_> {
    pub(super) fn extended(&mut self, inst: &Instruction) -> Imported<()> {
        let (set, number, operands) =
            (self.doc.sets.get(&inst.operands[0]), inst.operands[1], &inst.operands[2..]);
        let value = match (set.map_or("", String::as_str), Glsl::from_u32(number)) {
            // By their definition, these can be dropped.
            (set, _) if set.starts_with("NonSemantic.") || set.contains("DebugInfo") => return Ok(()),
            (
                "GLSL.std.450",
                Some(op @ (Glsl::Modf | Glsl::ModfStruct | Glsl::Frexp | Glsl::FrexpStruct)),
            ) => {
                return self.parted(inst, op, operands);
            }
            ("GLSL.std.450", Some(op)) => self.glsl(inst, op, operands)?,
            (TRINARY, _) => self.trinary(inst, number, operands)?,
            (other, _) => return Err(self.unsupported("instruction set", other)),
        };
        self.define(inst, value);
        Ok(())
    }

    fn glsl(&mut self, inst: &Instruction, op: Glsl, operands: &[Id]) -> Imported<Value> {
        let ty = self.ty(inst.ty)?;
        let interpolation = match op {
            Glsl::InterpolateAtCentroid => Some(Op::InterpolateAtCentroid),
            Glsl::InterpolateAtSample => Some(Op::InterpolateAtSample),
            Glsl::InterpolateAtOffset => Some(Op::InterpolateAtOffset),
            _ => None,
        };
        if let Some(op) = interpolation {
            let place = self.place(operands[0])?;
            let others = self.values(&operands[1..])?.into_iter().map(|other| self.with_sign(other, true));
            let others = others.collect::<Imported<Vec<_>>>()?;
            return self.pointer(&place).and_then(|input| self.apply(op, &[vec![input], others].concat()));
        }
        let operands = self.values(operands)?;
        // All that these have over the others is what they make of a NaN.
        if matches!(op, Glsl::NMin | Glsl::NMax | Glsl::NClamp) {
            self.b.floats = Floats::Strict;
        }
        match (plain(op), op, &operands[..]) {
            (Some((op, sign)), ..) => self.signed(op, sign, &operands, ty),
            (_, Glsl::PackDouble2x32 | Glsl::UnpackDouble2x32, &[x]) => self.cast(x, ty),
            (_, Glsl::Refract, &[incident, normal, eta]) => {
                let eta = self.scalar_type(inst.ty).and_then(|scalar| self.convert(eta, scalar))?;
                self.apply(Op::Refract, &[incident, normal, eta])
            }
            (_, Glsl::Ldexp, &[x, exponent]) => {
                let mut exponent = self.with_sign(exponent, true)?;
                if self.b.scalar(exponent) == Scalar::I64 {
                    let [low, high] = [i32::MIN, i32::MAX].map(|end| self.b.number(self.b.ty(exponent), end));
                    exponent = self.apply(Op::Clamp, &[exponent, low, high])?;
                }
                self.convert(exponent, Scalar::I32).and_then(|exponent| self.apply(Op::Ldexp, &[x, exponent]))
            }
            _ => Err(self.unsupported("extended instruction", op)),
        }
    }

    /// Those with two results, the second of which may go through a pointer.
    fn parted(&mut self, inst: &Instruction, op: Glsl, operands: &[Id]) -> Imported<()> {
        let (x, op) = (
            self.value(operands[0])?,
            if matches!(op, Glsl::Modf | Glsl::ModfStruct) { Op::Modf } else { Op::Frexp },
        );
        let mut parts = self.inst(op, Imm::None, &[x])?;
        let second = match operands.get(1) {
            Some(&pointer) => self.doc.pointer(self.doc.def(pointer)?.ty).map(|(_, pointee)| pointee),
            None => self.doc.def(inst.ty)?.operands.get(1).copied(),
        };
        parts[1] = self.scalar_type(second.unwrap_or(0)).and_then(|scalar| self.convert(parts[1], scalar))?;
        let Some(&pointer) = operands.get(1) else {
            self.meanings.insert(inst.id, Meaning::Parts(parts));
            return Ok(());
        };
        self.define(inst, parts[0]);
        self.place(pointer).and_then(|place| self.store(&place, parts[1]))
    }

    /// The least, greatest or middle of three. Each comes for floats, unsigned and signed integers, in that order.
    fn trinary(&mut self, inst: &Instruction, number: u32, operands: &[Id]) -> Imported<Value> {
        let (ty, sign) = (self.ty(inst.ty)?, if number % 3 == 2 { Sign::Unsigned } else { Sign::Signed });
        let &[x, y, z] = &self.values(operands)?[..] else {
            return Err(self.cannot("it needs three operands"));
        };
        let mut apply = |op, a, b| self.signed(op, sign, &[a, b], ty);
        match number {
            1..=3 => apply(Op::Min, x, y).and_then(|least| apply(Op::Min, least, z)),
            4..=6 => apply(Op::Max, x, y).and_then(|greatest| apply(Op::Max, greatest, z)),
            _ => {
                let (low, high) = (apply(Op::Min, x, y)?, apply(Op::Max, x, y)?);
                apply(Op::Min, high, z).and_then(|below| apply(Op::Max, low, below))
            }
        }
    }
}
