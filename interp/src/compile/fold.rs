//! Makes no step for a primitive whose result is known already. That clears away most of what recipes and addresses add for the
//! general case, such as the upper words of a ballot.

use sxir_grammar::{Op, Scalar, Scan};

use super::Compiler;
use crate::program::{Kind, Preset, Row, Tracking};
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
