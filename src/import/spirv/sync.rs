//! Operations among invocations: atomics, barriers and subgroups.

use rspirv::spirv::{self as spv, GroupOperation, MemorySemantics as Semantics, Op as Core, Word as Id};
use sxir_grammar::{Imm, Memories, Memory, Op, Order, Scalar, Scan, Scope, Sync, Ty, Value};

use super::binary::Instruction;
use super::document::Named;
use super::operation::Sign;
use super::{Imported, Importer};

impl Importer<'_> {
    /// Translates an atomic or a barrier, and says whether it was one.
    pub(super) fn synchronize(&mut self, inst: &Instruction) -> Imported<bool> {
        let (op, sign) = match (inst.op, inst.operands) {
            (Core::ControlBarrier, &[execution, scope, semantics]) => {
                return self.barrier(Some(execution), scope, semantics).map(|()| true);
            }
            (Core::MemoryBarrier, &[scope, semantics]) => {
                return self.barrier(None, scope, semantics).map(|()| true);
            }
            (Core::AtomicLoad, _) => (Op::AtomicLoad, Sign::Given),
            (Core::AtomicStore, _) => (Op::AtomicStore, Sign::Given),
            (Core::AtomicExchange, _) => (Op::AtomicExchange, Sign::Given),
            (Core::AtomicCompareExchange, _) => (Op::AtomicCompareExchange, Sign::Given),
            (Core::AtomicIAdd | Core::AtomicFAddEXT | Core::AtomicIIncrement, _) => {
                (Op::AtomicAdd, Sign::Given)
            }
            (Core::AtomicISub | Core::AtomicIDecrement, _) => (Op::AtomicSub, Sign::Given),
            (Core::AtomicFMinEXT, _) => (Op::AtomicMin, Sign::Given),
            (Core::AtomicFMaxEXT, _) => (Op::AtomicMax, Sign::Given),
            (Core::AtomicSMin, _) => (Op::AtomicMin, Sign::Signed),
            (Core::AtomicSMax, _) => (Op::AtomicMax, Sign::Signed),
            (Core::AtomicUMin, _) => (Op::AtomicMin, Sign::Unsigned),
            (Core::AtomicUMax, _) => (Op::AtomicMax, Sign::Unsigned),
            (Core::AtomicAnd, _) => (Op::AtomicAnd, Sign::Given),
            (Core::AtomicOr, _) => (Op::AtomicOr, Sign::Given),
            (Core::AtomicXor, _) => (Op::AtomicXor, Sign::Given),
            _ => return Ok(false),
        };
        self.atomic(inst, op, sign).map(|()| true)
    }

    fn scope(&mut self, id: Id) -> Imported<Scope> {
        let number = self.number(id)?;
        Ok(match spv::Scope::from_u32(number) {
            Some(spv::Scope::Invocation) => Scope::Invocation,
            Some(spv::Scope::Subgroup) => Scope::Subgroup,
            Some(spv::Scope::Workgroup) => Scope::Workgroup,
            Some(spv::Scope::Device | spv::Scope::QueueFamily) => Scope::Device,
            other => return Err(self.unsupported("scope", Named(other, number))),
        })
    }

    /// An order with no memory, or memory with no order, orders nothing.
    fn ordering(&mut self, scope: Id, semantics: Id) -> Imported<Sync> {
        let (scope, semantics) = (self.scope(scope)?, Semantics::from_bits_retain(self.number(semantics)?));
        let kinds = [
            (Memory::Buffer, Semantics::UNIFORM_MEMORY),
            (Memory::Workgroup, Semantics::WORKGROUP_MEMORY),
            (Memory::Image, Semantics::IMAGE_MEMORY),
        ];
        let memory: Memories =
            kinds.into_iter().filter(|&(_, bit)| semantics.contains(bit)).map(|(kind, _)| kind).collect();
        let both = Semantics::ACQUIRE_RELEASE | Semantics::SEQUENTIALLY_CONSISTENT;
        let order =
            match [Semantics::ACQUIRE, Semantics::RELEASE].map(|half| semantics.intersects(half | both)) {
                _ if memory.iter().next().is_none() || scope == Scope::Invocation => Order::Relaxed,
                [false, false] => Order::Relaxed,
                [true, false] => Order::Acquire,
                [false, true] => Order::Release,
                [true, true] => Order::AcquireRelease,
            };
        let has_images =
            self.b.module.globals.keys().any(|id| self.b.module.global_pointer(id).handle().is_some());
        let is_all = order == Order::Relaxed
            || !has_images && memory.has(Memory::Buffer) && memory.has(Memory::Workgroup);
        Ok(Sync { scope, order, memory: if is_all { Memories::ALL } else { memory } })
    }

    /// A barrier that orders memory at another scope than it waits at is a barrier between two fences.
    fn barrier(&mut self, execution: Option<Id>, scope: Id, semantics: Id) -> Imported<()> {
        let sync = self.ordering(scope, semantics)?;
        let execution = execution.map(|scope| self.scope(scope)).transpose()?;
        let fence = |importer: &mut Self, order| match sync.order {
            Order::Relaxed => Ok(()),
            own if own != order && own != Order::AcquireRelease => Ok(()),
            _ => importer.inst(Op::Fence, Imm::Sync(Sync { order, ..sync }), &[]).map(drop),
        };
        let Some(scope) = execution else { return fence(self, sync.order) };
        if scope == sync.scope || sync.order == Order::Relaxed {
            return self.inst(Op::Barrier, Imm::Sync(Sync { scope, ..sync }), &[]).map(drop);
        }
        let waiting = if sync.scope > scope {
            sync
        } else {
            Sync { order: Order::Relaxed, memory: Memories::ALL, ..sync }
        };
        fence(self, Order::Release)?;
        self.inst(Op::Barrier, Imm::Sync(Sync { scope, ..waiting }), &[])?;
        fence(self, Order::Acquire)
    }

    fn atomic(&mut self, inst: &Instruction, op: Op, sign: Sign) -> Imported<()> {
        let (place, mut sync) =
            (self.place(inst.operands[0])?, self.ordering(inst.operands[1], inst.operands[2])?);
        let results = if op == Op::AtomicStore { Vec::new() } else { vec![self.ty(inst.ty)?] };
        let values = match (inst.op, &inst.operands[3..]) {
            (Core::AtomicIIncrement | Core::AtomicIDecrement, _) => vec![self.b.number(results[0], 1)],
            (_, &[_, value, expected]) => self.values(&[expected, value])?,
            (_, values) => self.values(values)?,
        };
        if sync.order == Order::AcquireRelease && matches!(op, Op::AtomicLoad | Op::AtomicStore) {
            sync.order = if op == Op::AtomicLoad { Order::Acquire } else { Order::Release };
        }
        let given = self.through(&place, &results, op != Op::AtomicLoad, |importer, place| {
            let pointer = importer.pointer(place)?;
            let (to, operands) = (importer.b.pointer(pointer), [&[pointer], &values[..]].concat());
            if op == Op::AtomicLoad && to.read_only {
                return importer.inst(Op::Load, Imm::None, &operands);
            }
            let given = importer.inst(op, Imm::Sync(sync), &operands)?;
            let scalar = to
                .pointee
                .scalar()
                .filter(|own| sign != Sign::Given && own.is_signed() != (sign == Sign::Signed));
            let (Some(scalar), Some(best)) = (scalar, op.combiner()) else { return Ok(given) };
            // The memory has the other sign than the comparison, which no one operation here can say.
            importer.b.insts.pop();
            let old = sxir_passes::update_atomically(&mut importer.b, pointer, sync, |b, old| {
                let pair = [old, values[0]]
                    .map(|x| b.typed(Op::Convert, Scalar::integer(scalar.bits(), !scalar.is_signed()), &[x]));
                let chosen = b.op(best, &pair);
                b.typed(Op::Convert, scalar, &[chosen])
            });
            Ok(vec![old])
        })?;
        given.into_iter().for_each(|old| self.define(inst, old));
        Ok(())
    }

    /// The result of a subgroup operation, or none if it is not one.
    pub(super) fn subgroup(&mut self, inst: &Instruction) -> Imported<Option<Value>> {
        use Sign::*;
        let (op, sign) = match inst.op {
            Core::GroupNonUniformElect => (Op::Elect, Given),
            Core::GroupNonUniformAll => (Op::VoteAll, Given),
            Core::GroupNonUniformAny => (Op::VoteAny, Given),
            Core::GroupNonUniformAllEqual => (Op::VoteEqual, Given),
            Core::GroupNonUniformBallot => (Op::Ballot, Given),
            Core::GroupNonUniformInverseBallot => (Op::InverseBallot, Unsigned),
            Core::GroupNonUniformBallotBitExtract => (Op::BallotBit, Unsigned),
            Core::GroupNonUniformBallotBitCount => (Op::BallotCount, Unsigned),
            Core::GroupNonUniformBallotFindLSB => (Op::BallotLowest, Unsigned),
            Core::GroupNonUniformBallotFindMSB => (Op::BallotHighest, Unsigned),
            Core::GroupNonUniformBroadcast => (Op::Broadcast, Given),
            Core::GroupNonUniformBroadcastFirst => (Op::BroadcastFirst, Given),
            Core::GroupNonUniformShuffle => (Op::Shuffle, Given),
            Core::GroupNonUniformShuffleXor => (Op::ShuffleXor, Given),
            Core::GroupNonUniformShuffleUp => (Op::ShuffleUp, Given),
            Core::GroupNonUniformShuffleDown => (Op::ShuffleDown, Given),
            Core::GroupNonUniformRotateKHR => (Op::Rotate, Given),
            Core::GroupNonUniformQuadBroadcast => (Op::QuadBroadcast, Given),
            Core::GroupNonUniformQuadSwap => (Op::QuadSwap, Given),
            Core::GroupNonUniformIAdd | Core::GroupNonUniformFAdd => (Op::SubgroupAdd, Given),
            Core::GroupNonUniformIMul | Core::GroupNonUniformFMul => (Op::SubgroupMul, Given),
            Core::GroupNonUniformSMin | Core::GroupNonUniformFMin => (Op::SubgroupMin, Signed),
            Core::GroupNonUniformSMax | Core::GroupNonUniformFMax => (Op::SubgroupMax, Signed),
            Core::GroupNonUniformUMin => (Op::SubgroupMin, Unsigned),
            Core::GroupNonUniformUMax => (Op::SubgroupMax, Unsigned),
            Core::GroupNonUniformBitwiseAnd | Core::GroupNonUniformLogicalAnd => (Op::SubgroupAnd, Given),
            Core::GroupNonUniformBitwiseOr | Core::GroupNonUniformLogicalOr => (Op::SubgroupOr, Given),
            Core::GroupNonUniformBitwiseXor | Core::GroupNonUniformLogicalXor => (Op::SubgroupXor, Given),
            _ => return Ok(None),
        };
        if self.scope(inst.operands[0])? != Scope::Subgroup {
            return Err(self.cannot("its scope is not the subgroup"));
        }
        let (imm, operands) = match (op.default_imm(), &inst.operands[1..]) {
            (Imm::Scan(_), &[operation, x, ref cluster @ ..]) => {
                (Imm::Scan(self.scan(operation, cluster)?), vec![x])
            }
            (imm, operands) => (imm, operands.to_vec()),
        };
        let mut values = self.values(&operands)?;
        for (index, value) in values.iter_mut().enumerate() {
            *value = match index {
                0 if sign == Given => *value,
                0 => self.with_sign(*value, sign == Signed)?,
                _ => self.with_sign(*value, false).and_then(|lane| self.convert(lane, Scalar::U32))?,
            };
        }
        match (op, values.len()) {
            (Op::Rotate, 2) => values.push(self.apply(Op::SubgroupSize, &[])?),
            (Op::QuadSwap, _) => {
                values[1] =
                    self.number(operands[1]).map(|direction| self.b.number(Ty::U32, direction.min(3) + 1))?
            }
            _ => {}
        }
        let (result, scalar) = (self.inst(op, imm, &values)?[0], self.scalar_type(inst.ty)?);
        self.convert(result, scalar).map(Some)
    }

    fn scan(&mut self, operation: u32, cluster: &[Id]) -> Imported<Scan> {
        Ok(match (GroupOperation::from_u32(operation), cluster) {
            (Some(GroupOperation::Reduce), _) => Scan::Reduce,
            (Some(GroupOperation::InclusiveScan), _) => Scan::Inclusive,
            (Some(GroupOperation::ExclusiveScan), _) => Scan::Exclusive,
            (Some(GroupOperation::ClusteredReduce), &[size]) => Scan::Cluster(
                u8::try_from(self.number(size)?)
                    .map_err(|_| self.cannot("no subgroup is as large as its cluster"))?,
            ),
            (other, _) => return Err(self.unsupported("group operation", Named(other, operation))),
        })
    }
}
