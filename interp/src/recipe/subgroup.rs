//! Recipes for positions and subgroup operations, from `shuffle`, `broadcast-first` and the reductions.

use sxir_grammar::{Imm, Inst, Op, Options, Scalar, Scan};

use super::BreachKind::{Behaviour, Value};
use super::term::{Cook, Term, reduce};
use super::{Operand, componentwise};

pub(super) fn define<'r>(cook: Cook<'r>, inst: &Inst, operands: &[Operand<'r>]) -> Vec<Term<'r>> {
    let position = |op| cook.apply(op, Imm::None, Scalar::U32, &[]);
    let (lane, size) = (|| position(Op::LaneId), || position(Op::SubgroupSize));
    let first = operands.first().map_or(&[][..], |operand| &operand.scalars);
    let scalar = |operand: usize| operands[operand].scalars[0];
    let shuffled = |source: Term<'r>| first.iter().map(|x| x.apply(Op::Shuffle, &[source])).collect();
    let one = match inst.op {
        op if op.info().options == Options::Axis && inst.imm == Imm::None => {
            return (0..3).map(|axis| cook.apply(op, Imm::Axis(axis), Scalar::U32, &[])).collect();
        }
        Op::MaskEq => return lanes_between(lane(), lane() + 1),
        Op::MaskLt => return lanes_between(lane().number(0), lane()),
        Op::MaskLe => return lanes_between(lane().number(0), lane() + 1),
        Op::MaskGt => return lanes_between(lane() + 1, size()),
        Op::MaskGe => return lanes_between(lane(), size()),
        op if operands.is_empty() && op != Op::Elect => cook.apply(op, inst.imm.clone(), Scalar::U32, &[]),

        Op::Elect => is_as_in_first(lane()),
        Op::VoteAll => first[0].unary(Op::SubgroupAnd),
        Op::VoteAny => first[0].unary(Op::SubgroupOr),
        Op::VoteEqual => reduce(first.iter().map(|&x| is_as_in_first(x)), Op::BitAnd).unary(Op::SubgroupAnd),
        Op::Ballot => return (0..4).map(|word| ballot_word(first[0], lane(), word)).collect(),
        Op::InverseBallot => {
            let is_uniform = reduce(within(first, size()).into_iter().map(is_as_in_first), Op::BitAnd);
            bit(first, lane()).provided(
                is_uniform,
                Behaviour,
                "`inverse-ballot` was given different ballots in one subgroup",
                [lane(); 2],
            )
        }
        Op::BallotBit => {
            let (index, size) = (scalar(1), size());
            bit(first, index).provided(
                index.lt(size),
                Value,
                "a ballot has no lane {0} in a subgroup of {1}",
                [index, size],
            )
        }
        Op::BallotCount => {
            let end = match inst.scan() {
                Scan::Inclusive => lane() + 1,
                Scan::Exclusive => lane(),
                Scan::Reduce | Scan::Cluster(_) => size(),
            };
            reduce(within(first, end).into_iter().map(|word| word.unary(Op::BitCount)), Op::Add)
        }
        Op::BallotLowest | Op::BallotHighest => {
            // "None" is all ones, which `|` leaves alone, and which is the greatest u32 and the least i32 here.
            let (find, ty, best) = match inst.op {
                Op::BallotLowest => (Op::FindLsb, Scalar::U32, Op::Min),
                _ => (Op::FindMsb, Scalar::I32, Op::Max),
            };
            let in_words = within(first, size())
                .into_iter()
                .zip(0..)
                .map(|(word, index)| (word.unary(find) | (32 * index)).to(ty));
            let found = reduce(in_words, best).to(Scalar::U32);
            found.provided(found.ne(u32::MAX), Value, "a lane was asked for from an empty ballot", [found; 2])
        }

        Op::BroadcastFirst => return componentwise(operands, |x| x[0].unary(Op::BroadcastFirst)),
        Op::Broadcast => {
            let (source, named_first) = (scalar(1), scalar(1).unary(Op::BroadcastFirst));
            let text = "`broadcast` names lane {0} here, but lane {1} elsewhere in the subgroup";
            return shuffled(source.provided(source.eq(named_first), Behaviour, text, [source, named_first]));
        }
        Op::Shuffle => return shuffled(scalar(1)),
        Op::Rotate => {
            let (cluster, size) = (scalar(2), size());
            let fits = cluster.unary(Op::BitCount).eq(1) & cluster.le(size);
            let last = cluster.provided(
                fits,
                Behaviour,
                "a subgroup of {1} has no clusters of {0}",
                [cluster, size],
            ) - 1;
            return shuffled((lane() & !last) | ((lane() + scalar(1)) & last));
        }
        Op::QuadBroadcast | Op::QuadSwap => {
            let named = scalar(1);
            let source = if inst.op == Op::QuadSwap { lane() ^ named } else { (lane() & !3u32) | named };
            return shuffled(source.provided(named.lt(4), Value, "a quad has no lane {0}", [named; 2]));
        }
        Op::ShuffleXor => return shuffled(lane() ^ scalar(1)),
        // A distance is capped so that it cannot wrap round to a lane that exists.
        Op::ShuffleUp => return shuffled(lane() - scalar(1).min(size())),
        Op::ShuffleDown => return shuffled(lane() + scalar(1).min(size())),

        Op::WarpBallot | Op::WarpShuffle | Op::WarpBarrier => {
            let (mask, size) = (scalar(0), size());
            let mask = mask.provided(
                size.le(32),
                Behaviour,
                "a mask of 32 bits cannot serve a subgroup of {0}",
                [size; 2],
            );
            let active = ballot_word(mask.cook.node(Scalar::Bool, super::Node::Constant(1)), lane(), 0);
            mask.provided(
                mask.eq(active),
                Behaviour,
                "the mask is {0}, but the active lanes are {1}",
                [mask, active],
            );
            match inst.op {
                Op::WarpBallot => ballot_word(scalar(1), lane(), 0),
                Op::WarpShuffle => scalar(1).apply(Op::Shuffle, &[scalar(2)]),
                _ => return Vec::new(),
            }
        }

        reduction => {
            if let Scan::Cluster(cluster) = inst.scan() {
                let (size, cluster) = (size(), size().number(u32::from(cluster)));
                size.provided(
                    cluster.le(size),
                    Behaviour,
                    "a cluster of {0} is larger than the subgroup of {1}",
                    [cluster, size],
                );
            }
            return componentwise(operands, |x| cook.apply(reduction, inst.imm.clone(), x[0].ty, x));
        }
    };
    vec![one]
}

fn is_as_in_first(x: Term) -> Term {
    x.eq(x.unary(Op::BroadcastFirst))
}

fn ballot_word<'r>(vote: Term<'r>, lane: Term<'r>, word: u32) -> Term<'r> {
    (vote & (lane >> 5).eq(word)).select(lane.number(1) << (lane & 31), 0).unary(Op::SubgroupOr)
}

fn bit<'r>(ballot: &[Term<'r>], lane: Term<'r>) -> Term<'r> {
    let word = ballot[1..]
        .iter()
        .zip(1..)
        .fold(ballot[0], |so_far, (&word, index)| lane.ge(32 * index).select(word, so_far));
    ((word >> (lane & 31)) & 1).ne(0)
}

/// A ballot of the lanes from `start` up to `end`.
fn lanes_between<'r>(start: Term<'r>, end: Term<'r>) -> Vec<Term<'r>> {
    let earlier = within(&[start.number(u32::MAX); 4], start);
    within(&Vec::from_iter(earlier.into_iter().map(|word| !word)), end)
}

/// A ballot's words with only the lanes before `end`.
fn within<'r>(ballot: &[Term<'r>], end: Term<'r>) -> Vec<Term<'r>> {
    let partial = (end.number(1) << (end & 31)) - 1;
    let masks = (0..4).map(|index| {
        end.ge(32 * index + 32).select(end.number(u32::MAX), end.ge(32 * index).select(partial, 0))
    });
    ballot.iter().zip(masks).map(|(&word, mask)| word & mask).collect()
}
