//! Makes a range of a result's values: whether it is exact after all, what its width is put down to, and what it is wide against.

use sxir_grammar::{Group, Op, Scalar, number};

use super::primitive::Values;
use super::{Bounds, Doubt, Effect, Freedom, Operand, Range, Rules};

impl Rules<'_> {
    /// `own` is the primitive's own freedom. A result `is_fixed` if it can be only one number.
    pub(super) fn bound(
        &self,
        args: &[Operand],
        (values, or_zero): Values,
        nominal: u64,
        own: Freedom,
        is_fixed: bool,
    ) -> Result<Range, Doubt> {
        let (ty, modes) = (self.ty, self.modes(self.ty));
        let inexact = || {
            args.iter().filter_map(|arg| {
                if let Range::Within(bounds) = &arg.spread.range { Some(bounds) } else { None }
            })
        };
        if values.magnitude() == f64::INFINITY && !modes.keeps_specials {
            return Err(self.site.doubt(Freedom::Specials));
        }
        if is_fixed && !or_zero && (values.low != 0.0 || self.keeps_sign_of_zero(args, nominal)) {
            return Ok(Range::Exact);
        }
        let loosest = inexact().max_by(|one, other| one.looseness().total_cmp(&other.looseness()));
        let own = self.site.doubt(if is_fixed && or_zero {
            Freedom::Flush
        } else if is_fixed {
            Freedom::ZeroSign
        } else {
            own
        });
        if ty == Scalar::Bool || !ty.is_float() && values.magnitude() > 1e15 {
            return Err(self.passed_on(loosest.map_or(own, |bounds| bounds.doubt), Effect::Tipped));
        }
        let assumes = inexact().any(|bounds| bounds.assumes);
        let mut bounds =
            Bounds { ty, values, or_zero, assumes, scale: self.scale(args, nominal), doubt: own };
        match loosest.filter(|_| !is_fixed) {
            Some(earlier) if !bounds.are_useful() => {
                let steps =
                    !ty.is_float() || matches!(self.op, Op::Floor | Op::Ceil | Op::Trunc | Op::RoundEven);
                let effect = if steps { Effect::Tipped } else { Effect::Grown };
                bounds.doubt = if earlier.are_useful() {
                    Doubt { effect, ..self.site.doubt(earlier.doubt.freedom) }
                } else {
                    earlier.doubt
                };
            }
            Some(earlier)
                if own.freedom == Freedom::Rounding || bounds.looseness() <= 2.0 * earlier.looseness() =>
            {
                bounds.doubt = earlier.doubt
            }
            _ => {}
        }
        Ok(Range::Within(bounds))
    }

    /// Whether a result that can only be zero is sure to be the reference's zero.
    fn keeps_sign_of_zero(&self, args: &[Operand], nominal: u64) -> bool {
        let modes = self.modes(self.ty);
        // Rounding down makes x - x negative.
        let is_sure = args.iter().all(|arg| arg.spread.range == Range::Exact)
            && (modes.nearest_even || self.op == Op::Convert);
        let has_no_minus = nominal == 0 && args.iter().all(|arg| arg.bits != arg.ty.sign_bit());
        if !self.ty.is_float() {
            return true;
        }
        if !args[0].ty.is_float() {
            // A compiler may turn `float(int(x))` into `trunc(x)`, and `float(-i)` into `-float(i)`.
            return modes.keeps_specials || !self.is_native;
        }
        is_sure && (modes.keeps_specials || !self.is_native && has_no_minus)
    }

    /// A sum that cancels keeps the scale of its terms, and a product keeps that in proportion.
    fn scale(&self, args: &[Operand], nominal: u64) -> f64 {
        let size = |arg: &Operand| number::to_f64(arg.ty, arg.bits).abs();
        let scale = |arg: &Operand| {
            if let Range::Within(bounds) = arg.spread.range { bounds.scale } else { size(arg) }
        };
        let widest = args.iter().map(scale).filter(|scale| scale.is_finite()).fold(0.0, f64::max);
        let product = || (scale(&args[0]) * size(&args[1])).max(size(&args[0]) * scale(&args[1])).min(widest);
        let inherited = match self.op {
            Op::Add | Op::Sub | Op::Neg | Op::Abs | Op::Convert => widest,
            Op::Min | Op::Max => {
                args.iter().filter(|arg| arg.spread.range != Range::Exact).map(scale).fold(0.0, f64::max)
            }
            Op::Mul => product(),
            Op::Fma => product().max(size(&args[0]) * size(&args[1])).max(scale(&args[2])),
            Op::Div => (scale(&args[0]) / size(&args[1])).min(widest),
            Op::RoundEven if self.site.op.group() == Group::Image => 255.0,
            Op::Sqrt | Op::Exp | Op::Exp2 | Op::Pow | Op::Floor | Op::Ceil | Op::Trunc | Op::RoundEven => 0.0,
            // The other functions' bounds are absolute near their zeros.
            _ => 1.0,
        };
        inherited.max(number::to_f64(self.ty, nominal).abs()).min(f64::MAX)
    }
}
