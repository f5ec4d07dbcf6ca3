//! Each primitive on intervals, as it is written.

use sxir_grammar::target::Format;
use sxir_grammar::{Group, Op, Scalar, number};

use super::accuracy::{self, Vulkan};
use super::interval::{Interval, least_normal};
use super::{Operand, Range, Rules};
use crate::scalar::Function;

/// How far out sxir's own series may be, which are within 1 ulp of the correctly rounded result.
const SERIES_ULPS: f64 = 2.0;

impl Rules<'_> {
    /// Its results for operands in these intervals, or None if there is no bound.
    pub(super) fn evaluate(
        &self,
        args: &[Operand],
        [mut x, mut y, z]: [Interval; 3],
        nominal: u64,
    ) -> Option<Interval> {
        let from = args[0].ty;
        let ty = self.ty;
        let vulkan = Vulkan::of(self.computed_as(ty));
        let truth =
            |always: bool, never: bool| Some(Interval { low: f64::from(always), high: f64::from(!never) });
        if self.op == Op::Mul && self.has_twins && x == y {
            (x, y) = (x.abs(), x.abs());
        }
        // Rounding to nearest is monotonic, so the ends of the operands give the ends of the result.
        let nearest = |function: &Function, operands: &[Interval]| {
            let mut corners = (0..1 << operands.len()).filter(|corner| {
                operands.iter().enumerate().all(|(index, own)| corner >> index & 1 == 0 || !own.is_point())
            });
            corners.try_fold(None, |hull: Option<Interval>, corner| {
                let end = |index: usize| {
                    operands.get(index).map_or(0, |own| {
                        number::from_f64(from, if corner >> index & 1 == 0 { own.low } else { own.high })
                    })
                };
                let result = Interval::of(ty, function([0, 1, 2].map(end)));
                (!result.low.is_nan()).then(|| Some(hull.map_or(result, |hull| hull.hull(result))))
            })?
        };
        let rounds_to_nearest = self.modes(ty).nearest_even && !self.may_vanish();
        let as_ieee = || nearest(&self.function, &[x, y, z][..args.len()]);
        let result = match self.op {
            Op::Eq | Op::Ne | Op::Lt | Op::Le if self.has_twins && !from.is_nan(args[0].bits) => {
                return Some(Interval::point(nominal as f64));
            }
            Op::Eq => return truth(x.is_point() && x == y, !x.meets(y)),
            Op::Ne => return truth(!x.meets(y), x.is_point() && x == y),
            Op::Lt => return truth(x.high < y.low, x.low >= y.high),
            Op::Le => return truth(x.high <= y.low, x.low > y.high),
            Op::Convert if ty == Scalar::Bool => return truth(!x.holds(0.0), x == Interval::ZERO),
            Op::Convert if ty.is_integer() => {
                let (whole, (least, greatest)) = (x.map(f64::trunc), ty.range());
                return (whole.low >= least as f64 && whole.high < (greatest + 1) as f64).then_some(whole);
            }
            Op::Convert if rounds_to_nearest && !from.is_float() && args[0].spread.range == Range::Exact => {
                Interval::of(ty, nominal)
            }
            Op::Convert if rounds_to_nearest => x.map(|end| number::to_f64(ty, number::from_f64(ty, end))),
            Op::Convert => x,
            Op::Neg => -x,
            Op::Abs => x.abs(),
            // Once they are flushed they are equal, and either may be given back as it was.
            Op::Min | Op::Max
                if self.flushes(ty, x.hull(y))
                    && x.hull(y).magnitude() <= least_normal(self.computed_as(ty)) =>
            {
                x.hull(y)
            }
            Op::Min => Interval { low: x.low.min(y.low), high: x.high.min(y.high) },
            Op::Max => Interval { low: x.low.max(y.low), high: x.high.max(y.high) },
            Op::Floor => x.map(f64::floor),
            Op::Ceil => x.map(f64::ceil),
            Op::Trunc => x.map(f64::trunc),
            Op::RoundEven if self.site.op.group() == Group::Image => {
                Interval { low: x.low.floor(), high: x.high.ceil() }
            }
            Op::RoundEven => x.map(f64::round_ties_even),
            Op::Add | Op::Sub | Op::Mul if rounds_to_nearest => as_ieee()?,
            Op::Add => x + y,
            Op::Sub => x - y,
            Op::Mul => x * y,
            Op::Div if self.is_ieee => as_ieee().filter(|_| !y.holds(0.0))?,
            Op::Sqrt | Op::Fma if self.is_ieee => as_ieee()?,
            Op::Div => vulkan.divide(x, y)?,
            Op::Sqrt => vulkan.root(x)?,
            Op::Fma => {
                let product = (x * y).outward(self.computed_as(ty));
                let product = if self.flushes(ty, product) { product.hull(Interval::ZERO) } else { product };
                Some(accuracy::symmetric(x * y + z, (product + z).outward(ty)))
                    .filter(|_| product.magnitude().is_finite())?
            }
            op if self.is_ieee && self.latitude.target.format == Format::Ptx => {
                accuracy::real(op, x, y)?.widen_ulps(ty, SERIES_ULPS)
            }
            op => vulkan.function(op, x, y)?,
        };
        (result.low <= result.high).then_some(result)
    }
}
