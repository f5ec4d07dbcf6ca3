//! Instructions that only compute, in the shapes that peephole rules look for.

use sxir_grammar::{Op, Ty, Value, Word};

use super::Generator;
use super::mix::Draw;
use super::signatures::{SIGNATURES, Signature, bit};

impl Generator<'_> {
    /// A few operations, each on what the last gave. The table lists kin side by side, such as `shl` and `shr`, and one often follows the other.
    pub(super) fn operations(&mut self, communicates: bool) {
        let mut last: Option<(Op, Value)> = None;
        for index in 0..self.random.among(&[1, 2, 2, 3, 4]) {
            let kin = last
                .filter(|_| self.random.percent(40))
                .and_then(|(op, _)| Op::ALL.get(op as usize + self.random.among(&[0, 1, 2, 2]) - 1));
            let usual = if communicates && index == 0 { &self.mix.subgroup_ops } else { &self.mix.ops };
            // No pair is fused as often as a product and a sum.
            let sum = last
                .filter(|&(op, _)| op == Op::Mul && self.random.percent(40))
                .map(|_| self.random.among(&[Op::Add, Op::Add, Op::Sub]));
            let op = sum.or(kin.copied()).unwrap_or(self.random.among(usual));
            let waiting = || self.scope.values.iter().rfind(|known| !known.is_used).map(|known| known.value);
            let from =
                last.map(|(_, value)| value).or_else(waiting).filter(|_| index > 0 || self.random.bool());
            last = self.operation(op, from).map(|result| (op, result)).or(last);
            last = self.undone().or(last);
        }
    }

    /// Now and then follows an instruction with what seems to undo it, as in `(/ (* a b) b)`.
    fn undone(&mut self) -> Option<(Op, Value)> {
        use Op::*;
        let last = self.b.insts.last()?;
        let pairs = [[Add, Sub], [Mul, Div], [Shl, Shr], [Min, Max]];
        let op = pairs
            .into_iter()
            .find(|pair| pair.contains(&last.op))
            .filter(|_| self.random.percent(20))?
            .into_iter()
            .find(|&op| op != last.op)?;
        let operands = [last.result(), last.operands[1]];
        let result = self.b.op(op, &operands);
        self.offer(result);
        Some((op, result))
    }

    fn operation(&mut self, op: Op, from: Option<Value>) -> Option<Value> {
        let signature =
            self.signature(op, from.map(|from| self.b.ty(from))).filter(|_| self.may_communicate(op))?;
        let (mut from, mut operands) = (from, Vec::new());
        for (index, &ty) in signature.operands.iter().enumerate() {
            let is_last_chance = !signature.operands[index + 1..].contains(&ty);
            let chained = from.take_if(|from| {
                self.b.ty(*from) == ty
                    && !is_restricted(op, index)
                    && (is_last_chance || self.random.percent(70))
            });
            self.scope.values.iter_mut().for_each(|known| known.is_used |= chained == Some(known.value));
            operands.push(chained.unwrap_or_else(|| self.operand(op, &operands, ty)));
        }
        if op == Op::Clamp {
            let crossed = self.b.op(Op::Lt, &[operands[2], operands[1]]);
            operands[2] = self.b.op(Op::Select, &[crossed, operands[1], operands[2]]);
        }
        let results = self.b.inst(op, signature.imm.clone(), &operands);
        results.iter().for_each(|&result| self.offer(result));
        results.first().copied()
    }

    /// One that takes the type in hand if there is any, and else mostly one of the program's main type.
    fn signature(&mut self, op: Op, in_hand: Option<Ty>) -> Option<&'static Signature> {
        let fitting = Vec::from_iter(SIGNATURES.get(&op)?.iter().filter(|own| self.mix.admits(own)));
        let chained = self
            .random
            .one_of(fitting.iter().filter(|own| in_hand.is_some_and(|ty| own.operands.contains(&ty))));
        let usual = self
            .random
            .one_of(fitting.iter().filter(|own| own.scalars & bit(self.mix.main) != 0))
            .filter(|_| self.random.percent(70));
        chained.or(usual).or(self.random.one_of(fitting.iter())).copied()
    }

    /// Any value will do, but for those that are restricted, and those that are more telling when small.
    pub(super) fn operand(&mut self, op: Op, earlier: &[Value], ty: Ty) -> Value {
        if let Some(echo) = self.echo(earlier, ty).filter(|_| !is_restricted(op, earlier.len())) {
            return echo;
        }
        let choices: &[u32] = match (op, earlier.len()) {
            (Op::InverseBallot, _) => {
                let vote = self.value(Ty::BOOL);
                return self.b.op(Op::Ballot, &[vote]);
            }
            (Op::Broadcast | Op::QuadBroadcast | Op::Rotate, 1) => &[0, 1, 2, 3],
            (Op::QuadSwap, 1) => &[1, 2, 3],
            (Op::Rotate, 2) => &[2, 4],
            (Op::Shl | Op::Shr | Op::Shuffle | Op::ShuffleXor | Op::ShuffleUp | Op::ShuffleDown, 1)
                if self.random.bool() =>
            {
                &[0, 1, 2, 3, 7]
            }
            (Op::BitExtract, 1..) | (Op::BitInsert, 2..) if self.random.bool() => &[0, 1, 3, 4],
            (Op::Div | Op::Rem | Op::Mod, 1) if self.random.percent(25) => &[2, 4, 8, 3, 7],
            (_, index)
                if ty.scalar() != Ty::BOOL.scalar()
                    && self.random.percent(if index == 0 { 5 } else { 20 }) =>
            {
                return self.literal(ty);
            }
            _ => return self.value(ty),
        };
        let number = self.random.among(choices);
        self.b.number(ty, number)
    }

    /// Now and then an earlier operand, or one that it was made from, as in `(- (+ a b) b)`.
    fn echo(&mut self, earlier: &[Value], ty: Ty) -> Option<Value> {
        let makers = self.b.insts.iter().filter(|inst| {
            inst.op != Op::Load && inst.results.iter().any(|&own| earlier.contains(&own.into()))
        });
        let fits = |value: &&Value| self.b.ty(**value) == ty;
        let inner = self
            .random
            .one_of(makers.flat_map(|inst| &inst.operands).filter(fits))
            .filter(|_| self.random.percent(35));
        inner.or(self.random.one_of(earlier.iter().filter(fits)).filter(|_| self.random.percent(6))).copied()
    }
}

/// Whether an operand must be the same in all lanes.
fn is_restricted(op: Op, index: usize) -> bool {
    matches!(
        (op, index),
        (Op::InverseBallot, _) | (Op::Broadcast | Op::QuadBroadcast | Op::QuadSwap | Op::Rotate, 1..)
    )
}
