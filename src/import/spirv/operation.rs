//! The core instructions. Where an opcode and its operands disagree about their sign, the operands are converted.

use rspirv::spirv::{Decoration, Op as Core, Word as Id};
use sxir_grammar::{Floats, Imm, Op, Scalar, Ty, Value};

use super::binary::Instruction;
use super::{Imported, Importer, Meaning};

/// What an instruction takes its integers to be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sign {
    /// It has none, or they are as they must be.
    Given,
    /// It does not matter, so they are made alike.
    Either,
    Signed,
    Unsigned,
}

fn plain(op: Core) -> Option<(Op, Sign)> {
    use Sign::*;
    Some(match op {
        Core::IAdd | Core::FAdd => (Op::Add, Either),
        Core::ISub | Core::FSub => (Op::Sub, Either),
        Core::IMul | Core::FMul => (Op::Mul, Either),
        Core::SDiv | Core::FDiv => (Op::Div, Signed),
        Core::UDiv => (Op::Div, Unsigned),
        Core::SRem | Core::FRem => (Op::Rem, Signed),
        Core::UMod => (Op::Rem, Unsigned),
        Core::SMod | Core::FMod => (Op::Mod, Signed),
        Core::SNegate | Core::FNegate => (Op::Neg, Either),
        Core::IEqual | Core::FOrdEqual | Core::LogicalEqual => (Op::Eq, Either),
        Core::INotEqual | Core::FUnordNotEqual | Core::LogicalNotEqual => (Op::Ne, Either),
        Core::SLessThan | Core::FOrdLessThan => (Op::Lt, Signed),
        Core::SLessThanEqual | Core::FOrdLessThanEqual => (Op::Le, Signed),
        Core::SGreaterThan | Core::FOrdGreaterThan => (Op::Gt, Signed),
        Core::SGreaterThanEqual | Core::FOrdGreaterThanEqual => (Op::Ge, Signed),
        Core::ULessThan => (Op::Lt, Unsigned),
        Core::ULessThanEqual => (Op::Le, Unsigned),
        Core::UGreaterThan => (Op::Gt, Unsigned),
        Core::UGreaterThanEqual => (Op::Ge, Unsigned),
        Core::BitwiseAnd | Core::LogicalAnd => (Op::BitAnd, Either),
        Core::BitwiseOr | Core::LogicalOr => (Op::BitOr, Either),
        Core::BitwiseXor => (Op::BitXor, Either),
        Core::Not => (Op::BitNot, Either),
        Core::BitReverse => (Op::BitReverse, Given),
        Core::BitCount => (Op::BitCount, Given),
        Core::LogicalNot => (Op::Not, Given),
        Core::IsNan => (Op::IsNan, Given),
        Core::IsInf => (Op::IsInf, Given),
        Core::Any => (Op::Any, Given),
        Core::All => (Op::All, Given),
        Core::Select => (Op::Select, Given),
        Core::QuantizeToF16 => (Op::QuantizeF16, Given),
        Core::Dot => (Op::Dot, Given),
        Core::VectorTimesScalar | Core::MatrixTimesScalar => (Op::Scale, Given),
        Core::VectorTimesMatrix | Core::MatrixTimesVector | Core::MatrixTimesMatrix => (Op::MatMul, Given),
        Core::OuterProduct => (Op::Outer, Given),
        Core::Transpose => (Op::Transpose, Given),
        Core::VectorExtractDynamic => (Op::Extract, Given),
        Core::DPdx => (Op::Ddx, Given),
        Core::DPdy => (Op::Ddy, Given),
        Core::Fwidth => (Op::Fwidth, Given),
        Core::DPdxFine => (Op::DdxFine, Given),
        Core::DPdyFine => (Op::DdyFine, Given),
        Core::FwidthFine => (Op::FwidthFine, Given),
        Core::DPdxCoarse => (Op::DdxCoarse, Given),
        Core::DPdyCoarse => (Op::DdyCoarse, Given),
        Core::FwidthCoarse => (Op::FwidthCoarse, Given),
        Core::IsHelperInvocationEXT => (Op::IsHelper, Given),
        _ => return None,
    })
}

impl Importer<'_> {
    pub(super) fn instruction(&mut self, inst: &Instruction) -> Imported<()> {
        self.at(inst);
        self.b.floats = self.floats_of(inst);
        let statement = match inst.op {
            Core::Nop
            | Core::Line
            | Core::NoLine
            | Core::Phi
            | Core::SelectionMerge
            | Core::LoopMerge
            | Core::Undef => return Ok(()),
            Core::FunctionCall => return self.call(inst),
            Core::ExtInst | Core::ExtInstWithForwardRefsKHR => return self.extended(inst),
            Core::IAddCarry | Core::ISubBorrow | Core::UMulExtended | Core::SMulExtended => {
                return self.wide(inst);
            }
            Core::AssumeTrueKHR => {
                let is_false =
                    self.value(inst.operands[0]).and_then(|truth| self.apply(Op::Not, &[truth]))?;
                self.b.guard(is_false, |b| drop(b.inst(Op::Unreachable, Imm::None, &[])));
                return Ok(());
            }
            Core::DemoteToHelperInvocation => Op::Demote,
            Core::EmitVertex => Op::EmitVertex,
            Core::EndPrimitive => Op::EndPrimitive,
            _ if self.bulk(inst)? || self.memory(inst)? || self.image(inst)? || self.synchronize(inst)? => {
                return Ok(());
            }
            other => {
                let value = self
                    .compute(inst)?
                    .ok_or_else(|| self.unsupported("instruction", format!("Op{other:?}")))?;
                self.define(inst, value);
                return Ok(());
            }
        };
        self.inst(statement, Imm::None, &[]).map(drop)
    }

    fn floats_of(&mut self, inst: &Instruction) -> Floats {
        let (doc, own) = (self.doc, (inst.id, None));
        match doc.number(own, Decoration::FPFastMathMode) {
            Some(flags) => self.freedom(flags),
            None if doc.has(own, Decoration::NoContraction) || doc.has(own, Decoration::FPRoundingMode) => {
                Floats::Strict
            }
            None if doc.has(own, Decoration::RelaxedPrecision) => Floats::Relaxed,
            None => self.floats,
        }
    }

    fn call(&mut self, inst: &Instruction) -> Imported<()> {
        let callee =
            *self.funcs.get(&inst.operands[0]).ok_or_else(|| self.cannot("GPUs have no recursion"))?;
        let params = self.b.module.funcs[callee].params.clone();
        let arguments = inst.operands[1..].iter().zip(params).map(|(&argument, ty)| match ty {
            Ty::Pointer(_) if self.is_bulky(self.doc.def(argument)?.ty) => {
                self.held(argument).and_then(|held| self.pointer(&held))
            }
            Ty::Pointer(_) => match self.place(argument)? {
                place if place.sampler.is_some() => Err(self.cannot("it passes on an `OpSampledImage`")),
                place => self.pointer(&place),
            },
            _ => self.value(argument),
        });
        let arguments = arguments.collect::<Imported<Vec<_>>>()?;
        let results = match self.unguarded(inst.operands[0], &arguments) {
            Some(op) => self.inst(op, Imm::None, &arguments)?,
            None => self.inst(Op::Call, Imm::Func(callee), &arguments)?,
        };
        results.into_iter().for_each(|result| self.define(inst, result));
        Ok(())
    }

    /// naga divides in a function that guards against 0 and -1, even by a constant that is neither.
    fn unguarded(&self, callee: Id, arguments: &[Value]) -> Option<Op> {
        let (true, &[_, divisor]) = (self.settings.is_wgsl, arguments) else { return None };
        let ty = self.b.ty(divisor).scalar().filter(|ty| ty.is_integer())?;
        let is_safe = self.b.module.known(divisor)?.iter().all(|&bits| ty.to_i128(bits) > 0);
        // An author's own function of that name would have lines.
        let is_nagas = self.doc.functions.get(&callee)?.iter().all(|inst| inst.op != Core::Line);
        match self.doc.name((callee, None)).filter(|_| is_safe && is_nagas)? {
            "naga_div" => Some(Op::Div),
            "naga_mod" if !ty.is_signed() => Some(Op::Rem),
            _ => None,
        }
    }

    /// Arithmetic with a low and a high result.
    fn wide(&mut self, inst: &Instruction) -> Imported<()> {
        let operands = self.values(inst.operands)?;
        let ty = self.b.ty(operands[0]);
        let parts = match inst.op {
            Core::IAddCarry => self.inst(Op::AddCarry, Imm::None, &operands)?,
            Core::ISubBorrow => self.inst(Op::SubBorrow, Imm::None, &operands)?,
            op => {
                let sign = if op == Core::SMulExtended { Sign::Signed } else { Sign::Unsigned };
                vec![self.apply(Op::Mul, &operands)?, self.signed(Op::MulHigh, sign, &operands, ty)?]
            }
        };
        self.meanings.insert(inst.id, Meaning::Parts(parts));
        Ok(())
    }

    /// The result of an instruction that only computes one, or none if it is not of that kind.
    pub(super) fn compute(&mut self, inst: &Instruction) -> Imported<Option<Value>> {
        if let Some((op, sign)) = plain(inst.op) {
            let (operands, ty) = (self.values(inst.operands)?, self.ty(inst.ty)?);
            return self.signed(op, sign, &operands, ty).map(Some);
        }
        let value = match (inst.op, inst.operands) {
            (Core::CopyObject | Core::ExpectKHR, &[x, ..]) => self.value(x)?,
            (Core::CopyLogical, &[x]) => {
                let (value, ty) = (self.value(x)?, self.ty(inst.ty)?);
                self.rebuild(value, ty)?
            }
            (Core::CompositeConstruct, members) => {
                let (ty, members) = (self.member_type(inst.ty)?, self.values(members)?);
                self.compose(ty, &members)?
            }
            (Core::CompositeExtract, &[whole, ref path @ ..]) => self.extract(whole, path)?,
            (Core::CompositeInsert, &[member, whole, ref path @ ..]) => {
                let [whole, member] = [self.value(whole)?, self.value(member)?];
                let operands = Vec::from_iter(
                    [whole].into_iter().chain(path.iter().map(|&index| self.b.index(index))).chain([member]),
                );
                self.apply(Op::Insert, &operands)?
            }
            (Core::VectorInsertDynamic, &[whole, member, index]) => {
                self.values(&[whole, index, member]).and_then(|operands| self.apply(Op::Insert, &operands))?
            }
            (Core::VectorShuffle, &[first, second, ref chosen @ ..]) => {
                self.shuffle(inst.ty, [first, second], chosen)?
            }
            (Core::Bitcast, &[x]) => {
                let (value, ty) = (self.value(x)?, self.ty(inst.ty)?);
                self.cast(value, ty)?
            }
            (
                Core::ConvertFToU
                | Core::ConvertFToS
                | Core::ConvertSToF
                | Core::ConvertUToF
                | Core::UConvert
                | Core::SConvert
                | Core::FConvert
                | Core::ConvertPtrToU
                | Core::ConvertUToPtr,
                &[x],
            ) => {
                let is_signed = matches!(inst.op, Core::ConvertFToS | Core::ConvertSToF | Core::SConvert);
                let (value, to) = (self.value(x)?, self.scalar_type(inst.ty)?);
                let value = self.with_sign(value, is_signed)?;
                let direct = if self.b.ty(value).is_float() && to.is_integer() {
                    Scalar::integer(to.bits(), is_signed)
                } else {
                    to
                };
                self.convert(value, direct).and_then(|value| self.convert(value, to))?
            }
            (Core::ShiftLeftLogical | Core::ShiftRightLogical | Core::ShiftRightArithmetic, &[x, count]) => {
                self.shift(inst, x, count)?
            }
            (Core::BitFieldInsert | Core::BitFieldSExtract | Core::BitFieldUExtract, operands) => {
                self.bit_field(inst, operands)?
            }
            (
                Core::FOrdNotEqual
                | Core::FUnordEqual
                | Core::FUnordLessThan
                | Core::FUnordLessThanEqual
                | Core::FUnordGreaterThan
                | Core::FUnordGreaterThanEqual,
                operands,
            ) => self.values(operands).and_then(|pair| self.unordered(inst.op, &pair))?,
            (
                Core::SDot
                | Core::UDot
                | Core::SUDot
                | Core::SDotAccSat
                | Core::UDotAccSat
                | Core::SUDotAccSat,
                _,
            ) => self.integer_dot(inst)?,
            (Core::PtrEqual | Core::PtrNotEqual | Core::PtrDiff, _) => self.compare_pointers(inst)?,
            _ => return self.subgroup(inst),
        };
        Ok(Some(value))
    }

    /// Applies `op` to operands of the right sign, and gives its result the type `ty`.
    pub(super) fn signed(&mut self, op: Op, sign: Sign, operands: &[Value], ty: Ty) -> Imported<Value> {
        let leader = operands
            .iter()
            .find(|operand| !matches!(operand, Value::Literal(_)))
            .map(|&operand| self.b.ty(operand));
        let alike = Some(ty).filter(|ty| ty.scalar().is_some_and(Scalar::is_integer)).or(leader);
        let is_signed = match sign {
            Sign::Either => alike.and_then(Ty::scalar).is_some_and(Scalar::is_signed),
            _ => sign == Sign::Signed,
        };
        let operands = operands.iter().map(|&operand| {
            if sign == Sign::Given { Ok(operand) } else { self.with_sign(operand, is_signed) }
        });
        let result = operands.collect::<Imported<Vec<_>>>().and_then(|operands| self.apply(op, &operands))?;
        ty.components().map_or(Ok(result), |(scalar, _)| self.convert(result, scalar))
    }

    pub(super) fn scalar_type(&mut self, ty: Id) -> Imported<Scalar> {
        self.ty(ty)?.scalar().ok_or_else(|| self.cannot("its type is not made of one kind of scalar"))
    }

    /// An integer's bits as a signed or an unsigned one. Anything else stays as it is.
    pub(super) fn with_sign(&mut self, value: Value, is_signed: bool) -> Imported<Value> {
        match self.b.ty(value).scalar() {
            Some(scalar) if scalar.is_integer() => {
                self.convert(value, Scalar::integer(scalar.bits(), is_signed))
            }
            _ => Ok(value),
        }
    }

    pub(super) fn convert(&mut self, value: Value, to: Scalar) -> Imported<Value> {
        let ty = self.b.ty(value);
        match (ty.scalar(), self.b.module.known(value)) {
            (Some(from), _) if from == to => Ok(value),
            (Some(from), Some(known)) if from.is_integer() && to.is_integer() => {
                let scalars = known.iter().map(|&bits| from.to_i128(bits) as u64 & to.mask()).collect();
                Ok(self.b.module.composite(ty.with_scalar(to), scalars))
            }
            _ => Ok(self.inst(Op::Convert, Imm::Type(to.into()), &[value])?[0]),
        }
    }

    /// The same bits as another type. Between integers, `(u32 x)` says that more plainly than `bitcast`.
    pub(super) fn cast(&mut self, value: Value, ty: Ty) -> Imported<Value> {
        match (self.b.ty(value).scalar(), ty.scalar()) {
            _ if self.b.ty(value) == ty => Ok(value),
            (Some(from), Some(to)) if from.is_integer() && to.is_integer() && from.bits() == to.bits() => {
                self.convert(value, to)
            }
            _ => Ok(self.inst(Op::Bitcast, Imm::Type(ty), &[value])?[0]),
        }
    }

    /// A composite as one of another type with the same members.
    pub(super) fn rebuild(&mut self, value: Value, ty: Ty) -> Imported<Value> {
        if self.b.ty(value) == ty {
            return Ok(value);
        }
        let members =
            Vec::from_iter(self.b.module.member_tys(ty)).into_iter().zip(0..).map(|(own, index)| {
                let index = self.b.index(index);
                self.apply(Op::Extract, &[value, index]).and_then(|member| self.rebuild(member, own))
            });
        members.collect::<Imported<Vec<_>>>().and_then(|members| self.compose(ty, &members))
    }

    fn extract(&mut self, whole: Id, path: &[u32]) -> Imported<Value> {
        let (def, [first, rest @ ..]) = (self.doc.def(whole)?, path) else { return self.value(whole) };
        let (value, path) = match (self.meanings.get(&whole), def.op) {
            (Some(Meaning::Parts(parts)), _) => (parts[*first as usize], rest),
            (_, Core::ConstantComposite | Core::SpecConstantComposite) => {
                match def.operands.get(*first as usize) {
                    Some(&member) => return self.extract(member, rest),
                    None => return Err(self.cannot("the constant has no such member")),
                }
            }
            _ => (self.value(whole)?, path),
        };
        let operands =
            Vec::from_iter([value].into_iter().chain(path.iter().map(|&index| self.b.index(index))));
        if path.is_empty() { Ok(value) } else { self.apply(Op::Extract, &operands) }
    }

    fn shuffle(&mut self, ty: Id, vectors: [Id; 2], chosen: &[u32]) -> Imported<Value> {
        let (ty, scalar, first) =
            (self.ty(ty)?, self.scalar_type(ty)?, self.ty(self.doc.def(vectors[0])?.ty)?);
        let length = self.b.module.member_count(first).unwrap_or(0);
        let source = |component: u32| {
            if component < length { (vectors[0], component) } else { (vectors[1], component - length) }
        };
        let only = source(chosen.first().copied().unwrap_or(0)).0;
        if chosen.iter().all(|&component| component != u32::MAX && source(component).0 == only) {
            let (vector, letters) =
                (self.value(only)?, chosen.iter().map(|&component| source(component).1 as u8));
            return Ok(self.inst(Op::Swizzle, Imm::Components(letters.collect()), &[vector])?[0]);
        }
        let members = chosen.iter().map(|&component| match source(component) {
            _ if component == u32::MAX => Ok(self.b.module.undefined(scalar.into())),
            (vector, index) => self.extract(vector, &[index]),
        });
        members.collect::<Imported<Vec<_>>>().and_then(|members| self.compose(ty, &members))
    }

    fn shift(&mut self, inst: &Instruction, x: Id, count: Id) -> Imported<Value> {
        let (x, mut count, to) = (self.value(x)?, self.value(count)?, self.scalar_type(inst.ty)?);
        let (op, is_signed) = match inst.op {
            Core::ShiftLeftLogical => (Op::Shl, to.is_signed()),
            op => (Op::Shr, op == Core::ShiftRightArithmetic),
        };
        let x = self.with_sign(x, is_signed)?;
        if self
            .b
            .module
            .known(count)
            .is_some_and(|counts| counts.iter().all(|&count| count < to.bits().into()))
        {
            count = self.convert(count, Scalar::integer(to.bits(), is_signed))?;
        } else if self.settings.is_wgsl {
            self.is_loose = true;
            let mask = self.b.module.splat(self.b.ty(count), (to.bits() - 1).into());
            count = self.apply(Op::BitAnd, &[count, mask])?;
        }
        self.apply(op, &[x, count]).and_then(|shifted| self.convert(shifted, to))
    }

    fn bit_field(&mut self, inst: &Instruction, operands: &[Id]) -> Imported<Value> {
        let (mut operands, to) = (self.values(operands)?, self.scalar_type(inst.ty)?);
        for number in operands.iter_mut().rev().take(2) {
            *number = self.with_sign(*number, false).and_then(|number| self.convert(number, Scalar::U32))?;
        }
        if inst.op == Core::BitFieldInsert {
            return self.apply(Op::BitInsert, &operands);
        }
        operands[0] = self.with_sign(operands[0], inst.op == Core::BitFieldSExtract)?;
        self.apply(Op::BitExtract, &operands).and_then(|field| self.convert(field, to))
    }

    /// The comparisons that take a NaN the other way.
    fn unordered(&mut self, op: Core, pair: &[Value]) -> Imported<Value> {
        let opposite = match op {
            Core::FUnordLessThan => self.apply(Op::Ge, pair)?,
            Core::FUnordLessThanEqual => self.apply(Op::Gt, pair)?,
            Core::FUnordGreaterThan => self.apply(Op::Le, pair)?,
            Core::FUnordGreaterThanEqual => self.apply(Op::Lt, pair)?,
            _ => {
                let sides = [self.apply(Op::Lt, pair)?, self.apply(Op::Gt, pair)?];
                self.apply(Op::BitOr, &sides)?
            }
        };
        if op == Core::FOrdNotEqual { Ok(opposite) } else { self.apply(Op::Not, &[opposite]) }
    }

    fn integer_dot(&mut self, inst: &Instruction) -> Imported<Value> {
        let signs = match inst.op {
            Core::SDot | Core::SDotAccSat => [true, true],
            Core::UDot | Core::UDotAccSat => [false, false],
            _ => [true, false],
        };
        let (to, mut pair) = (self.scalar_type(inst.ty)?, self.values(&inst.operands[..2])?);
        let wide = Scalar::integer(to.bits(), signs[0]);
        pair = vec![self.with_sign(pair[0], signs[0])?, self.with_sign(pair[1], signs[1])?];
        let mut sum = if let Ty::Scalar(_) = self.b.ty(pair[0]) {
            self.apply(Op::PackedDot, &pair).and_then(|sum| self.convert(sum, wide))?
        } else {
            pair = vec![self.convert(pair[0], wide)?, self.convert(pair[1], wide)?];
            let products = self.apply(Op::Mul, &pair)?;
            self.b
                .split(products)
                .into_iter()
                .reduce(|sum, next| self.b.op(Op::Add, &[sum, next]))
                .unwrap_or(products)
        };
        if matches!(inst.op, Core::SDotAccSat | Core::UDotAccSat | Core::SUDotAccSat) {
            let so_far = self.value(inst.operands[2]).and_then(|so_far| self.convert(so_far, wide))?;
            sum = self.apply(Op::AddSaturating, &[sum, so_far])?;
        }
        self.convert(sum, to)
    }
}
