//! The SPIR-V instruction for each operation.

use rspirv::dr::{self, Operand};
use rspirv::spirv::{self as spv, GlslStd450Op as Glsl, Op as Core, Word as Id};
use sxir_grammar::target::Feature;
use sxir_grammar::{Floats, Group, Imm, Inst, Op, Scalar, Ty, Value, number};

use super::control::Function;
use super::{ids, spelling};

enum Code {
    Core(Core),
    /// Float arithmetic, which a strict instruction must keep from being rewritten.
    Rounding(Core),
    Extended(Glsl),
}

impl Function<'_, '_> {
    pub(super) fn operation(&mut self, inst: &Inst) -> Vec<Id> {
        let results: Vec<Ty> = inst.results.iter().map(|&local| self.ty(local.into())).collect();
        let types: Vec<Ty> = inst.operands.iter().map(|&operand| self.ty(operand)).collect();
        let scalar = types.first().and_then(|ty| ty.scalar()).unwrap_or(Scalar::U32);
        let (is_float, is_bool) = (scalar.is_float(), scalar == Scalar::Bool);
        let is_strict = inst.floats == Floats::Strict;
        let kind = if is_float { 0 } else { 2 - usize::from(scalar.is_signed()) };
        // By the kind of the first operand: float, signed, unsigned.
        let core = |codes: [Core; 3]| Code::Core(codes[kind]);
        let arithmetic = |codes: [Core; 3]| if is_float { Code::Rounding(codes[0]) } else { core(codes) };
        let extended = |codes: [Glsl; 3]| Code::Extended(codes[kind]);
        let logical = |on_bools, otherwise| if is_bool { Code::Core(on_bools) } else { otherwise };
        let code = match inst.op {
            Op::Add => arithmetic([Core::FAdd, Core::IAdd, Core::IAdd]),
            Op::Sub => arithmetic([Core::FSub, Core::ISub, Core::ISub]),
            Op::Mul => arithmetic([Core::FMul, Core::IMul, Core::IMul]),
            Op::Div => arithmetic([Core::FDiv, Core::SDiv, Core::UDiv]),
            Op::Rem => arithmetic([Core::FRem, Core::SRem, Core::UMod]),
            Op::Mod => arithmetic([Core::FMod, Core::SMod, Core::UMod]),
            Op::Neg => arithmetic([Core::FNegate, Core::SNegate, Core::SNegate]),
            Op::Abs => extended([Glsl::FAbs, Glsl::SAbs, Glsl::SAbs]),
            Op::Sign => extended([Glsl::FSign, Glsl::SSign, Glsl::SSign]),
            Op::Min => extended([if is_strict { Glsl::NMin } else { Glsl::FMin }, Glsl::SMin, Glsl::UMin]),
            Op::Max => extended([if is_strict { Glsl::NMax } else { Glsl::FMax }, Glsl::SMax, Glsl::UMax]),
            Op::Clamp => {
                extended([if is_strict { Glsl::NClamp } else { Glsl::FClamp }, Glsl::SClamp, Glsl::UClamp])
            }
            Op::MulHigh => {
                let operands = ids(self.values(&inst.operands));
                return self
                    .emit_all(
                        if kind == 1 { Core::SMulExtended } else { Core::UMulExtended },
                        &types,
                        operands,
                    )
                    .split_off(1);
            }
            Op::AddCarry => Code::Core(Core::IAddCarry),
            Op::SubBorrow => Code::Core(Core::ISubBorrow),
            Op::PackedDot => return vec![self.packed_dot(inst, results[0])],

            Op::Eq => logical(Core::LogicalEqual, core([Core::FOrdEqual, Core::IEqual, Core::IEqual])),
            Op::Ne => {
                logical(Core::LogicalNotEqual, core([Core::FUnordNotEqual, Core::INotEqual, Core::INotEqual]))
            }
            Op::Lt => core([Core::FOrdLessThan, Core::SLessThan, Core::ULessThan]),
            Op::Le => core([Core::FOrdLessThanEqual, Core::SLessThanEqual, Core::ULessThanEqual]),
            Op::Gt => core([Core::FOrdGreaterThan, Core::SGreaterThan, Core::UGreaterThan]),
            Op::Ge => core([Core::FOrdGreaterThanEqual, Core::SGreaterThanEqual, Core::UGreaterThanEqual]),
            Op::IsNan => Code::Core(Core::IsNan),
            Op::IsInf => Code::Core(Core::IsInf),
            Op::Not => Code::Core(Core::LogicalNot),
            Op::Any => Code::Core(Core::Any),
            Op::All => Code::Core(Core::All),
            Op::Select => return vec![self.select(inst, results[0])],

            Op::BitAnd => logical(Core::LogicalAnd, Code::Core(Core::BitwiseAnd)),
            Op::BitOr => logical(Core::LogicalOr, Code::Core(Core::BitwiseOr)),
            Op::BitXor => logical(Core::LogicalNotEqual, Code::Core(Core::BitwiseXor)),
            Op::BitNot => Code::Core(Core::Not),
            Op::Shl => Code::Core(Core::ShiftLeftLogical),
            Op::Shr => {
                Code::Core(if kind == 1 { Core::ShiftRightArithmetic } else { Core::ShiftRightLogical })
            }
            Op::BitCount => Code::Core(Core::BitCount),
            Op::BitReverse => Code::Core(Core::BitReverse),
            Op::FindLsb => Code::Extended(Glsl::FindILsb),
            Op::FindMsb => Code::Extended(if kind == 1 { Glsl::FindSMsb } else { Glsl::FindUMsb }),
            Op::BitExtract => {
                Code::Core(if kind == 1 { Core::BitFieldSExtract } else { Core::BitFieldUExtract })
            }
            Op::BitInsert => Code::Core(Core::BitFieldInsert),

            Op::Convert => return vec![self.convert(inst.operands[0], results[0], inst.floats)],
            Op::Bitcast => Code::Core(if types == results { Core::CopyObject } else { Core::Bitcast }),
            Op::QuantizeF16 => Code::Core(Core::QuantizeToF16),
            Op::PackUnorm4x8 => Code::Extended(Glsl::PackUnorm4x8),
            Op::PackSnorm4x8 => Code::Extended(Glsl::PackSnorm4x8),
            Op::PackUnorm2x16 => Code::Extended(Glsl::PackUnorm2x16),
            Op::PackSnorm2x16 => Code::Extended(Glsl::PackSnorm2x16),
            Op::PackHalf2x16 => Code::Extended(Glsl::PackHalf2x16),
            Op::UnpackUnorm4x8 => Code::Extended(Glsl::UnpackUnorm4x8),
            Op::UnpackSnorm4x8 => Code::Extended(Glsl::UnpackSnorm4x8),
            Op::UnpackUnorm2x16 => Code::Extended(Glsl::UnpackUnorm2x16),
            Op::UnpackSnorm2x16 => Code::Extended(Glsl::UnpackSnorm2x16),
            Op::UnpackHalf2x16 => Code::Extended(Glsl::UnpackHalf2x16),

            Op::Floor => Code::Extended(Glsl::Floor),
            Op::Ceil => Code::Extended(Glsl::Ceil),
            Op::Trunc => Code::Extended(Glsl::Trunc),
            Op::Round => Code::Extended(Glsl::Round),
            Op::RoundEven => Code::Extended(Glsl::RoundEven),
            Op::Fract => Code::Extended(Glsl::Fract),
            Op::Ldexp => Code::Extended(Glsl::Ldexp),
            Op::Fma => Code::Extended(Glsl::Fma),
            Op::Mix => Code::Extended(Glsl::FMix),
            Op::Step => Code::Extended(Glsl::Step),
            Op::Smoothstep => Code::Extended(Glsl::SmoothStep),
            Op::Sqrt => Code::Extended(Glsl::Sqrt),
            Op::InverseSqrt => Code::Extended(Glsl::InverseSqrt),
            Op::Radians => Code::Extended(Glsl::Radians),
            Op::Degrees => Code::Extended(Glsl::Degrees),
            Op::Sin => Code::Extended(Glsl::Sin),
            Op::Cos => Code::Extended(Glsl::Cos),
            Op::Tan => Code::Extended(Glsl::Tan),
            Op::Asin => Code::Extended(Glsl::Asin),
            Op::Acos => Code::Extended(Glsl::Acos),
            Op::Atan => Code::Extended(Glsl::Atan),
            Op::Atan2 => Code::Extended(Glsl::Atan2),
            Op::Sinh => Code::Extended(Glsl::Sinh),
            Op::Cosh => Code::Extended(Glsl::Cosh),
            Op::Tanh => Code::Extended(Glsl::Tanh),
            Op::Asinh => Code::Extended(Glsl::Asinh),
            Op::Acosh => Code::Extended(Glsl::Acosh),
            Op::Atanh => Code::Extended(Glsl::Atanh),
            Op::Exp => Code::Extended(Glsl::Exp),
            Op::Exp2 => Code::Extended(Glsl::Exp2),
            Op::Log => Code::Extended(Glsl::Log),
            Op::Log2 => Code::Extended(Glsl::Log2),
            Op::Pow => Code::Extended(Glsl::Pow),

            Op::Scale => Code::Rounding(if let Ty::Vector(..) = types[0] {
                Core::VectorTimesScalar
            } else {
                Core::MatrixTimesScalar
            }),
            Op::Dot => Code::Rounding(Core::Dot),
            Op::Cross => Code::Extended(Glsl::Cross),
            Op::Length => Code::Extended(Glsl::Length),
            Op::Distance => Code::Extended(Glsl::Distance),
            Op::Normalize => Code::Extended(Glsl::Normalize),
            Op::FaceForward => Code::Extended(Glsl::FaceForward),
            Op::Reflect => Code::Extended(Glsl::Reflect),
            Op::Refract => Code::Extended(Glsl::Refract),
            Op::MatMul => Code::Rounding(match types[..] {
                [Ty::Vector(..), _] => Core::VectorTimesMatrix,
                [_, Ty::Vector(..)] => Core::MatrixTimesVector,
                _ => Core::MatrixTimesMatrix,
            }),
            Op::Outer => Code::Rounding(Core::OuterProduct),
            Op::Transpose => Code::Core(Core::Transpose),
            Op::Determinant => Code::Extended(Glsl::Determinant),
            Op::Inverse => Code::Extended(Glsl::MatrixInverse),

            Op::Vector | Op::Make => Code::Core(Core::CompositeConstruct),
            Op::Extract | Op::Insert | Op::Swizzle => return vec![self.rearrange(inst, results[0])],
            Op::Var | Op::Load | Op::Store => return Vec::from_iter(self.access(inst)),
            Op::ArrayLength => return vec![self.array_length(inst.operands[0])],
            Op::At | Op::Pick | Op::Deref | Op::Texel => {
                self.lead(inst);
                return Vec::new();
            }
            Op::ImageRead
            | Op::ImageWrite
            | Op::Fetch
            | Op::Sample
            | Op::SampleProjected
            | Op::Gather
            | Op::QueryLod
            | Op::ImageSize
            | Op::ImageLevels
            | Op::ImageSamples => return self.image_operation(inst, &results),
            Op::Ddx
            | Op::DdxFine
            | Op::DdxCoarse
            | Op::Ddy
            | Op::DdyFine
            | Op::DdyCoarse
            | Op::Fwidth
            | Op::FwidthFine
            | Op::FwidthCoarse
            | Op::InterpolateAtCentroid
            | Op::InterpolateAtSample
            | Op::InterpolateAtOffset
            | Op::Demote
            | Op::IsHelper
            | Op::EmitVertex
            | Op::EndPrimitive => return self.stage_operation(inst, &results),
            Op::Call => {
                let callee = self.e.funcs[&inst.callee().expect("a call has a callee")];
                let operands = ids([callee].into_iter().chain(self.values(&inst.operands)));
                return self.emit_all(Core::FunctionCall, &results, operands);
            }

            Op::Print | Op::Assert | Op::Warn => unreachable!("`{}` has been dropped", inst.op),
            Op::WorkgroupSize => return vec![self.workgroup_size(inst)],
            Op::GlobalId
            | Op::LocalId
            | Op::LocalIndex
            | Op::WorkgroupId
            | Op::WorkgroupCount
            | Op::LaneId
            | Op::SubgroupId
            | Op::SubgroupCount
            | Op::SubgroupSize
            | Op::MaskEq
            | Op::MaskLt
            | Op::MaskLe
            | Op::MaskGt
            | Op::MaskGe => return self.position(inst),
            Op::AtomicLoad
            | Op::AtomicStore
            | Op::AtomicExchange
            | Op::AtomicCompareExchange
            | Op::AtomicAdd
            | Op::AtomicSub
            | Op::AtomicMin
            | Op::AtomicMax
            | Op::AtomicAnd
            | Op::AtomicOr
            | Op::AtomicXor => {
                return Vec::from_iter(self.atomic(inst));
            }
            Op::Barrier | Op::Fence | Op::WarpBarrier => return self.barrier(inst),
            Op::Elect
            | Op::VoteAll
            | Op::VoteAny
            | Op::VoteEqual
            | Op::Ballot
            | Op::InverseBallot
            | Op::BallotBit
            | Op::BallotCount
            | Op::BallotLowest
            | Op::BallotHighest
            | Op::Broadcast
            | Op::BroadcastFirst
            | Op::Shuffle
            | Op::ShuffleXor
            | Op::ShuffleUp
            | Op::ShuffleDown
            | Op::QuadBroadcast
            | Op::QuadSwap
            | Op::SubgroupAdd
            | Op::SubgroupMul
            | Op::SubgroupMin
            | Op::SubgroupMax
            | Op::SubgroupAnd
            | Op::SubgroupOr
            | Op::SubgroupXor
            | Op::WarpBallot
            | Op::WarpShuffle => {
                return vec![self.subgroup(inst, results[0])];
            }
            Op::Modf | Op::Frexp | Op::AddSaturating | Op::Rotate => {
                unreachable!("`{}` has been expanded, since `spirv_has` says that SPIR-V lacks it", inst.op)
            }
            Op::Block
            | Op::If
            | Op::Switch
            | Op::Loop
            | Op::Exit
            | Op::Continue
            | Op::Return
            | Op::Unreachable
            | Op::Discard
            | Op::Terminate => {
                unreachable!("`{}` is control flow", inst.op)
            }
        };
        let operands = ids(self.values(&inst.operands));
        let made = match code {
            Code::Core(op) | Code::Rounding(op) => self.emit_all(op, &results, operands),
            Code::Extended(op) => self.extended(op, &results, operands),
        };
        if is_strict && is_float && matches!(code, Code::Rounding(_) | Code::Extended(_)) {
            self.e.decorate(made[0], spv::Decoration::NoContraction, None);
        } else if inst.floats == Floats::Relaxed && results[0].scalar() == Some(Scalar::F32) {
            self.e.decorate(made[0], spv::Decoration::RelaxedPrecision, None);
        }
        made
    }

    pub(super) fn extended(&mut self, op: Glsl, results: &[Ty], operands: Vec<Operand>) -> Vec<Id> {
        let call = [Operand::IdRef(self.glsl()), Operand::LiteralExtInstInteger(op as u32)];
        self.emit_all(Core::ExtInst, results, call.into_iter().chain(operands).collect())
    }

    fn glsl(&mut self) -> Id {
        let id = self.e.glsl.unwrap_or_else(|| {
            let id = self.e.id();
            self.e.out.ext_inst_imports.push(dr::Instruction::new(
                Core::ExtInstImport,
                None,
                Some(id),
                vec!["GLSL.std.450".into()],
            ));
            id
        });
        *self.e.glsl.insert(id)
    }

    /// Before 1.4, a vector needs a condition for each component.
    fn packed_dot(&mut self, inst: &Inst, result: Ty) -> Id {
        self.e.need(Feature::IntegerDot);
        self.e.enable(spv::Capability::DotProductInput4x8BitPacked);
        // Of a mixed pair, the signed word goes first.
        let mut words = inst.operands.clone();
        words.sort_by_key(|&word| self.ty(word) == Ty::U32);
        let code = [Core::UDot, Core::SUDot, Core::SDot]
            [words.iter().filter(|&&word| self.ty(word) == Ty::I32).count()];
        let mut operands = ids(self.values(&words));
        operands.push(spv::PackedVectorFormat::PackedVectorFormat4x8Bit.into());
        self.emit(code, result, operands)
    }

    fn select(&mut self, inst: &Inst, ty: Ty) -> Id {
        let mut operands = self.values(&inst.operands);
        if let (Ty::BOOL, Ty::Vector(length, _), ..4) = (self.ty(inst.operands[0]), ty, self.e.version) {
            operands[0] = self.emit(
                Core::CompositeConstruct,
                ty.with_scalar(Scalar::Bool),
                ids(vec![operands[0]; length.into()]),
            );
        }
        self.emit(Core::Select, ty, ids(operands))
    }

    pub(super) fn convert(&mut self, value: Value, ty: Ty, floats: Floats) -> Id {
        let (source, x) = (self.ty(value), self.value(value));
        let (from, to) =
            (self.e.module.scalar_of(self.body, value), ty.scalar().expect("a conversion gives scalars"));
        let (op, operands) = match (from, to) {
            _ if from == to => (Core::CopyObject, vec![x]),
            (Scalar::Bool, _) => {
                (Core::Select, vec![x, self.e.splat(ty, number::from_f64(to, 1.0)), self.e.splat(ty, 0)])
            }
            (_, Scalar::Bool) => (
                if from.is_float() { Core::FUnordNotEqual } else { Core::INotEqual },
                vec![x, self.e.splat(source, 0)],
            ),
            _ if from.is_float() && to.is_float() => (Core::FConvert, vec![x]),
            _ if from.is_float() => {
                (if to.is_signed() { Core::ConvertFToS } else { Core::ConvertFToU }, vec![x])
            }
            _ if to.is_float() => {
                (if from.is_signed() { Core::ConvertSToF } else { Core::ConvertUToF }, vec![x])
            }
            _ if from.bits() == to.bits() => (Core::Bitcast, vec![x]),
            _ if from.is_signed() => (Core::SConvert, vec![x]),
            // `OpUConvert` can only give an unsigned type.
            _ if to.is_signed() => {
                (Core::Bitcast, vec![self.emit(Core::UConvert, ty.with_scalar(to.unsigned()), ids([x]))])
            }
            _ => (Core::UConvert, vec![x]),
        };
        let converted = self.emit(op, ty, ids(operands));
        // Or a driver may cancel it against the conversion back, and so not round.
        if floats == Floats::Strict && matches!(op, Core::FConvert | Core::ConvertSToF | Core::ConvertUToF) {
            self.e.decorate(converted, spv::Decoration::NoContraction, None);
        }
        converted
    }

    fn rearrange(&mut self, inst: &Inst, ty: Ty) -> Id {
        let composite = self.value(inst.operands[0]);
        let literals = |path: Vec<u32>| path.into_iter().map(Operand::from);
        if let Imm::Components(chosen) = &inst.imm {
            let chosen = literals(chosen.iter().map(|&component| component.into()).collect());
            return self.emit(
                Core::VectorShuffle,
                ty,
                ids([composite; 2]).into_iter().chain(chosen).collect(),
            );
        }
        let (path, member) =
            inst.operands[1..].split_at(inst.operands.len() - 1 - usize::from(inst.op == Op::Insert));
        let member = member.first().map(|&member| self.value(member));
        let (op, operands) = match (self.e.module.known_path(self.ty(inst.operands[0]), path), member) {
            (Some(path), None) => return self.extract(ty, composite, &path),
            (Some(path), Some(member)) => {
                (Core::CompositeInsert, ids([member, composite]).into_iter().chain(literals(path)).collect())
            }
            (None, None) => (Core::VectorExtractDynamic, ids([composite, self.index(path[0])])),
            (None, Some(member)) => {
                (Core::VectorInsertDynamic, ids([composite, member, self.index(path[0])]))
            }
        };
        self.emit(op, ty, operands)
    }

    fn position(&mut self, inst: &Inst) -> Vec<Id> {
        let builtin = spelling::position(inst.op).expect("the operation reads a built-in");
        if inst.op.involves_subgroups() {
            self.e.need(if inst.op.group() == Group::Subgroup {
                Feature::SubgroupBallot
            } else {
                Feature::SubgroupBasic
            });
        }
        let ty =
            if let Imm::Axis(_) = inst.imm { Ty::Vector(3, Scalar::U32) } else { self.ty(inst.result()) };
        let variable = self.e.builtin(self.id, builtin, ty);
        let whole = self.emit(Core::Load, ty, ids([variable]));
        vec![if let Imm::Axis(axis) = inst.imm {
            self.extract(Ty::U32, whole, &[axis.into()])
        } else {
            whole
        }]
    }

    /// There is no variable for it, so a function that asks has been inlined into its kernel.
    fn workgroup_size(&mut self, inst: &Inst) -> Id {
        let size = self.e.size_ids(self.id);
        match inst.imm {
            Imm::Axis(axis) => self.emit(Core::CopyObject, Ty::U32, ids([size[usize::from(axis)]])),
            _ => self.emit(Core::CompositeConstruct, self.ty(inst.result()), ids(size)),
        }
    }
}
