//! Operations among invocations: atomics, barriers and subgroups.

use rspirv::dr::Operand;
use rspirv::spirv::{self as spv, GroupOperation, MemorySemantics as Semantics, Op as Core, Word as Id};
use sxir_grammar::target::Feature::{self, *};
use sxir_grammar::{Imm, Inst, Memories, Memory, Op, Order, Scalar, Scan, Scope, Space, Sync, Ty};

use super::control::Function;
use super::ids;

impl Function<'_, '_> {
    fn scope(&mut self, scope: Scope) -> Id {
        self.e.word(match scope {
            Scope::Invocation => spv::Scope::Invocation,
            Scope::Subgroup => spv::Scope::Subgroup,
            Scope::Workgroup => spv::Scope::Workgroup,
            Scope::Device => spv::Scope::Device,
        } as u32)
    }

    /// A scope and semantics. An order must name memory, and memory an order.
    fn ordering(&mut self, sync: Sync) -> [Id; 2] {
        if sync.scope == Scope::Subgroup {
            self.e.need(SubgroupBasic);
        }
        let has_images =
            self.e.module.globals.keys().any(|id| self.e.module.global_pointer(id).handle().is_some());
        let kinds = sync.memory.iter().filter_map(|memory| match memory {
            Memory::Buffer => Some(Semantics::UNIFORM_MEMORY),
            Memory::Workgroup => Some(Semantics::WORKGROUP_MEMORY),
            Memory::Image => (has_images || sync.memory != Memories::ALL).then_some(Semantics::IMAGE_MEMORY),
        });
        let memory: Semantics = kinds.collect();
        let semantics = match sync.order {
            Order::Relaxed => Semantics::empty(),
            Order::Acquire => Semantics::ACQUIRE | memory,
            Order::Release => Semantics::RELEASE | memory,
            Order::AcquireRelease => Semantics::ACQUIRE_RELEASE | memory,
        };
        [self.scope(sync.scope), self.e.word(semantics.bits())]
    }

    pub(super) fn barrier(&mut self, inst: &Inst) -> Vec<Id> {
        let [scope, semantics] =
            self.ordering(if inst.op == Op::WarpBarrier { Sync::WARP } else { inst.sync() });
        match inst.op {
            Op::Fence => self.push(Core::MemoryBarrier, ids([scope, semantics])),
            // A tessellation control shader, whose barrier orders only its outputs, cannot name the workgroup's memory.
            _ if matches!(inst.imm, Imm::Sync(sync) if sync.order == Order::Relaxed) => {
                let none = self.scope(Scope::Invocation);
                self.push(Core::ControlBarrier, ids([scope, none, semantics]));
            }
            _ => self.push(Core::ControlBarrier, ids([scope, scope, semantics])),
        }
        Vec::new()
    }

    pub(super) fn atomic(&mut self, inst: &Inst) -> Option<Id> {
        let pointer = self.e.module.pointer_of(self.body, inst.operands[0]);
        let ty = pointer.pointee.scalar().expect("an atomic is on a scalar");
        atomic_feature(inst.op, ty, pointer.space).into_iter().for_each(|feature| self.e.need(feature));
        let by_type = |float, signed, unsigned| {
            if ty.is_float() {
                float
            } else if ty.is_signed() {
                signed
            } else {
                unsigned
            }
        };
        let op = match inst.op {
            Op::AtomicLoad => Core::AtomicLoad,
            Op::AtomicStore => Core::AtomicStore,
            Op::AtomicExchange => Core::AtomicExchange,
            Op::AtomicCompareExchange => Core::AtomicCompareExchange,
            Op::AtomicAdd => by_type(Core::AtomicFAddEXT, Core::AtomicIAdd, Core::AtomicIAdd),
            Op::AtomicSub => Core::AtomicISub,
            Op::AtomicMin => by_type(Core::AtomicFMinEXT, Core::AtomicSMin, Core::AtomicUMin),
            Op::AtomicMax => by_type(Core::AtomicFMaxEXT, Core::AtomicSMax, Core::AtomicUMax),
            Op::AtomicAnd => Core::AtomicAnd,
            Op::AtomicOr => Core::AtomicOr,
            Op::AtomicXor => Core::AtomicXor,
            other => unreachable!("`{other}` is not atomic"),
        };
        let sync = inst.sync();
        let mut operands = vec![self.value(inst.operands[0])];
        operands.extend(self.ordering(sync));
        if op == Core::AtomicCompareExchange {
            // When it fails it writes nothing, so it cannot release.
            let order = if sync.order.acquires() { Order::Acquire } else { Order::Relaxed };
            operands.push(self.ordering(Sync { order, ..sync })[1]);
        }
        operands.extend(self.values(&inst.operands[1..]).into_iter().rev());
        if op == Core::AtomicStore {
            self.push(op, ids(operands));
            return None;
        }
        Some(self.emit(op, pointer.pointee, ids(operands)))
    }

    pub(super) fn subgroup(&mut self, inst: &Inst, ty: Ty) -> Id {
        // The active lanes are the mask, so it goes unsaid.
        let operands = &inst.operands[usize::from(matches!(inst.op, Op::WarpBallot | Op::WarpShuffle))..];
        let scalar =
            operands.first().map_or(Scalar::Bool, |&operand| self.e.module.scalar_of(self.body, operand));
        let by_type = |float, signed, unsigned| {
            if scalar.is_float() {
                float
            } else if scalar.is_signed() {
                signed
            } else {
                unsigned
            }
        };
        let logical = |on_bools, on_integers| if scalar == Scalar::Bool { on_bools } else { on_integers };
        let arithmetic =
            if matches!(inst.scan(), Scan::Cluster(_)) { SubgroupClustered } else { SubgroupArithmetic };
        let (op, feature) = match inst.op {
            Op::Elect => (Core::GroupNonUniformElect, SubgroupBasic),
            Op::VoteAll => (Core::GroupNonUniformAll, SubgroupVote),
            Op::VoteAny => (Core::GroupNonUniformAny, SubgroupVote),
            Op::VoteEqual => (Core::GroupNonUniformAllEqual, SubgroupVote),
            Op::Ballot | Op::WarpBallot => (Core::GroupNonUniformBallot, SubgroupBallot),
            Op::InverseBallot => (Core::GroupNonUniformInverseBallot, SubgroupBallot),
            Op::BallotBit => (Core::GroupNonUniformBallotBitExtract, SubgroupBallot),
            Op::BallotCount => (Core::GroupNonUniformBallotBitCount, SubgroupBallot),
            Op::BallotLowest => (Core::GroupNonUniformBallotFindLSB, SubgroupBallot),
            Op::BallotHighest => (Core::GroupNonUniformBallotFindMSB, SubgroupBallot),
            Op::BroadcastFirst => (Core::GroupNonUniformBroadcastFirst, SubgroupBallot),
            // Before 1.5 a broadcast's lane must be a constant.
            Op::Broadcast if self.e.version >= 5 || operands[1].local().is_none() => {
                (Core::GroupNonUniformBroadcast, SubgroupBallot)
            }
            Op::Broadcast | Op::Shuffle | Op::WarpShuffle => (Core::GroupNonUniformShuffle, SubgroupShuffle),
            Op::ShuffleXor => (Core::GroupNonUniformShuffleXor, SubgroupShuffle),
            Op::ShuffleUp => (Core::GroupNonUniformShuffleUp, SubgroupShuffleRelative),
            Op::ShuffleDown => (Core::GroupNonUniformShuffleDown, SubgroupShuffleRelative),
            Op::QuadBroadcast => (Core::GroupNonUniformQuadBroadcast, SubgroupQuad),
            Op::QuadSwap => (Core::GroupNonUniformQuadSwap, SubgroupQuad),
            Op::SubgroupAdd => (
                by_type(Core::GroupNonUniformFAdd, Core::GroupNonUniformIAdd, Core::GroupNonUniformIAdd),
                arithmetic,
            ),
            Op::SubgroupMul => (
                by_type(Core::GroupNonUniformFMul, Core::GroupNonUniformIMul, Core::GroupNonUniformIMul),
                arithmetic,
            ),
            Op::SubgroupMin => (
                by_type(Core::GroupNonUniformFMin, Core::GroupNonUniformSMin, Core::GroupNonUniformUMin),
                arithmetic,
            ),
            Op::SubgroupMax => (
                by_type(Core::GroupNonUniformFMax, Core::GroupNonUniformSMax, Core::GroupNonUniformUMax),
                arithmetic,
            ),
            Op::SubgroupAnd => {
                (logical(Core::GroupNonUniformLogicalAnd, Core::GroupNonUniformBitwiseAnd), arithmetic)
            }
            Op::SubgroupOr => {
                (logical(Core::GroupNonUniformLogicalOr, Core::GroupNonUniformBitwiseOr), arithmetic)
            }
            Op::SubgroupXor => {
                (logical(Core::GroupNonUniformLogicalXor, Core::GroupNonUniformBitwiseXor), arithmetic)
            }
            other => unreachable!("`{other}` is not a subgroup operation"),
        };
        self.e.need(feature);
        if !matches!(scalar, Scalar::Bool | Scalar::I32 | Scalar::U32 | Scalar::F32 | Scalar::F64) {
            self.e.need(SubgroupExtendedTypes);
        }
        let (group, cluster) = match inst.imm {
            Imm::Scan(Scan::Reduce) => (Some(GroupOperation::Reduce), None),
            Imm::Scan(Scan::Inclusive) => (Some(GroupOperation::InclusiveScan), None),
            Imm::Scan(Scan::Exclusive) => (Some(GroupOperation::ExclusiveScan), None),
            Imm::Scan(Scan::Cluster(size)) => {
                (Some(GroupOperation::ClusteredReduce), Some(self.e.word(size.into())))
            }
            _ => (None, None),
        };
        let header =
            [Operand::IdRef(self.scope(Scope::Subgroup))].into_iter().chain(group.map(Operand::from));
        let mut operands = self.values(operands);
        if inst.op == Op::QuadSwap {
            operands[1] = self
                .e
                .word(self.e.module.known_index(inst.operands[1]).expect("any other has been expanded") - 1);
        }
        let operands = header.chain(ids(operands.into_iter().chain(cluster))).collect();
        if inst.op == Op::WarpBallot {
            let ballot = self.emit(op, Ty::BALLOT, operands);
            return self.extract(ty, ballot, &[0]);
        }
        self.emit(op, ty, operands)
    }
}

fn atomic_feature(op: Op, ty: Scalar, space: Space) -> Option<Feature> {
    let in_buffer_or_workgroup = match (ty, op) {
        (Scalar::F32, Op::AtomicAdd) if space == Space::Texel => return Some(ImageFloat32AtomicAdd),
        (Scalar::F32, Op::AtomicMin | Op::AtomicMax) if space == Space::Texel => {
            return Some(ImageFloat32AtomicMinMax);
        }
        (Scalar::F32, op) if space == Space::Texel && op != Op::AtomicCompareExchange => {
            return Some(ImageFloat32Atomics);
        }
        (Scalar::I64 | Scalar::U64, _) => [BufferInt64Atomics, WorkgroupInt64Atomics],
        (Scalar::F32 | Scalar::F64, Op::AtomicCompareExchange) => [FloatCompareExchange; 2],
        (Scalar::F32, Op::AtomicAdd) => [BufferFloat32AtomicAdd, WorkgroupFloat32AtomicAdd],
        (Scalar::F32, Op::AtomicMin | Op::AtomicMax) => {
            [BufferFloat32AtomicMinMax, WorkgroupFloat32AtomicMinMax]
        }
        (Scalar::F32, _) => [BufferFloat32Atomics, WorkgroupFloat32Atomics],
        (Scalar::F64, Op::AtomicAdd) => [BufferFloat64AtomicAdd, WorkgroupFloat64AtomicAdd],
        (Scalar::F64, Op::AtomicMin | Op::AtomicMax) => {
            [BufferFloat64AtomicMinMax, WorkgroupFloat64AtomicMinMax]
        }
        (Scalar::F64, _) => [BufferFloat64Atomics, WorkgroupFloat64Atomics],
        _ => return None,
    };
    Some(in_buffer_or_workgroup[usize::from(space == Space::Workgroup)])
}
