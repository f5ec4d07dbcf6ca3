//! Makes no step for a primitive whose result is known already, or whose work a branch can do. That clears away most of what
//! recipes and addresses add for the general case, such as the upper words of a ballot.

use sxir_grammar::{Op, Scalar, Scan};

use super::Compiler;
use crate::program::{Band, Kind, Preset, Row, Tracking};
use crate::{Variation, scalar};

impl Compiler<'_> {
    pub(super) fn compute(&mut self, op: Op, ty: Scalar, args: &[Row]) -> Row {
        let is_exact = self.tracking != Tracking::Ranges && self.variation == Variation::None
            || !ty.is_float() && !self.ty(args[0]).is_float() && op != Op::Rem;
        if is_exact && let Some(bits) = self.in_every_lane(op, ty, args) {
            return self.constant(ty, bits);
        }
        let known = Vec::from_iter(args.iter().map(|&arg| self.known(arg)));
        match (op, &known[..]) {
            (_, &[Some(bits), _] | &[_, Some(bits)]) if scalar::absorbs(op, ty, bits) => {
                self.constant(ty, bits)
            }
            (Op::Select, &[Some(condition), ..]) if is_exact => args[if condition != 0 { 1 } else { 2 }],
            (Op::Mul, [_, Some(1)]) | (Op::Add, [_, Some(0)]) if ty.is_integer() => args[0],
            _ => self.step(Kind::Compute(op), ty, args),
        }
    }

    pub(super) fn reduce(&mut self, combiner: Op, scan: Scan, row: Row) -> Row {
        let ty = self.ty(row);
        if self.tracking != Tracking::Ranges
            && ty.is_integer()
            && self.known(row) == Some(scalar::identity(combiner, ty))
        {
            return row;
        }
        self.step(Kind::Reduce(combiner, scan), ty, &[row])
    }

    /// A row, and the words that it holds just where `condition` is true. That looks through a `not`, and a comparison with a
    /// constant, if they are the latest steps, so that their operands cannot have changed.
    pub(super) fn test_for(&self, condition: Row) -> (Row, Band) {
        let (mut row, mut is_negated) = (condition, false);
        let mut band = Band::ZERO.outside();
        for step in self.steps.iter().rev().take_while(|_| self.tracking != Tracking::Ranges) {
            match step.kind {
                Kind::Compute(Op::Not) if step.out == row => (row, is_negated) = (step.args[0], !is_negated),
                Kind::Compute(op) if step.out == row => {
                    (row, band) = self.comparison(op, step.args[0], step.args[1]).unwrap_or((row, band));
                    break;
                }
                _ => break,
            }
        }
        (row, if is_negated { band.outside() } else { band })
    }

    fn comparison(&self, op: Op, left: Row, right: Row) -> Option<(Row, Band)> {
        let least = match self.ty(left) {
            Scalar::U32 => 0,
            Scalar::I32 => i32::MIN.cast_unsigned(),
            _ => return None,
        };
        let below = |end: u32| Some(Band { first: least, more: end.wrapping_sub(least).checked_sub(1)? });
        let word = |row: Row| self.known(row).map(|bits| bits as u32);
        Some(match (op, word(left), word(right)) {
            (Op::Eq, _, Some(word)) => (left, Band::only(word)),
            (Op::Ne, _, Some(word)) => (left, Band::only(word).outside()),
            (Op::Lt, _, Some(word)) => (left, below(word)?),
            (Op::Le, _, Some(word)) => (left, below(word.wrapping_add(1))?),
            (Op::Lt, Some(word), _) => (right, below(word.wrapping_add(1))?.outside()),
            (Op::Le, Some(word), _) => (right, below(word)?.outside()),
            _ => return None,
        })
    }

    /// The result, if the operands are constants and lanes' positions, and it is the same for all of those.
    fn in_every_lane(&self, op: Op, ty: Scalar, args: &[Row]) -> Option<u64> {
        let presets: Vec<&Preset> =
            args.iter().map(|arg| self.rows[arg.index()].preset.as_ref()).collect::<Option<_>>()?;
        let f = scalar::function(op, self.ty(args[0]), ty);
        let in_lane = |lane: usize| {
            f(std::array::from_fn(|index| match presets.get(index) {
                Some(Preset::Constant(bits)) => *bits,
                Some(Preset::PerLane(values)) => values[lane].into(),
                None => 0,
            }))
        };
        let are_constants = presets.iter().all(|preset| matches!(preset, Preset::Constant(_)));
        let first = in_lane(0);
        (are_constants || (1..self.geometry.batch_lanes()).all(|lane| in_lane(lane) == first))
            .then_some(first)
    }
}
