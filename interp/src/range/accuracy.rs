//! How far out a function may be. Vulkan's bounds are those of its appendix "SPIR-V Environment", where a function that
//! has none of its own inherits from a formula. None means that there is no bound for these operands.

use std::f64::consts::PI;

use sxir_grammar::{Op, Scalar};

use super::interval::{Interval, epsilon, greatest, least_normal};

const ONE: Interval = Interval::point(1.0);

/// The real function's values. `y` is for those that have two operands.
pub(super) fn real(op: Op, x: Interval, y: Interval) -> Option<Interval> {
    let corners =
        |f: fn(f64, f64) -> f64| Some(x.through(|x| f(x, y.low))?.hull(x.through(|x| f(x, y.high))?));
    // Neither is ever steeper than 1.
    let wave = |f: fn(f64) -> f64| {
        Some(Interval::point(x.low / 2.0 + x.high / 2.0).through(f)?.widen(0.501 * x.width()))
    };
    match op {
        Op::Sin => wave(f64::sin),
        Op::Cos => wave(f64::cos),
        Op::Tan => x.through(f64::tan).filter(|_| x.width() < 3.0 && x.low.tan() <= x.high.tan()),
        Op::Asin => x.through(f64::asin),
        Op::Acos => x.through(f64::acos),
        Op::Atan => x.through(f64::atan),
        // The angle jumps across the negative axis.
        Op::Atan2 => corners(f64::atan2).filter(|_| !x.holds(0.0) || y.low > 0.0),
        Op::Sinh => x.through(f64::sinh),
        Op::Cosh => x.abs().through(f64::cosh),
        Op::Tanh => x.through(f64::tanh),
        Op::Asinh => x.through(f64::asinh),
        Op::Acosh => x.through(f64::acosh),
        Op::Atanh => x.through(f64::atanh),
        Op::Exp => x.through(f64::exp),
        Op::Exp2 => x.through(f64::exp2),
        Op::Log => x.through(f64::ln),
        Op::Log2 => x.through(f64::log2),
        Op::Pow => {
            corners(f64::powf).filter(|_| x.low > 0.0 || y.is_point() && (x.is_point() || x.high < 0.0))
        }
        _ => unreachable!("`{op}` is not transcendental"),
    }
}

/// Vulkan's bounds for one type.
#[derive(Clone, Copy)]
pub(super) struct Vulkan(Scalar);

impl Vulkan {
    /// An f64 need only be as precise as an f32.
    pub fn of(ty: Scalar) -> Self {
        Self(if ty == Scalar::F64 { Scalar::F32 } else { ty })
    }

    fn either<T>(self, single: T, half: T) -> T {
        if self.0 == Scalar::F32 { single } else { half }
    }

    /// The most that a quotient is out by, as a share of it.
    pub fn division_error(self) -> f64 {
        2.5 * epsilon(self.0)
    }

    pub fn reciprocal(self, y: Interval) -> Option<Interval> {
        y.reciprocal()
            .filter(|_| y.abs().low >= least_normal(self.0) && y.magnitude() <= 1.0 / least_normal(self.0))
    }

    pub fn divide(self, x: Interval, y: Interval) -> Option<Interval> {
        Some((x * self.reciprocal(y)?).widen_ulps(self.0, 2.5))
    }

    /// One over `InverseSqrt`, which is out by 2 ulp.
    pub fn root(self, x: Interval) -> Option<Interval> {
        self.divide(ONE, x.through(f64::sqrt)?.reciprocal()?.widen_ulps(self.0, 2.0))
    }

    pub fn function(self, op: Op, x: Interval, y: Interval) -> Option<Interval> {
        let (ty, of) = (self.0, |op, x| self.function(op, x, x));
        // One step of a formula, which may round either way and flush, and must not overflow.
        let step = |x: Interval| {
            let rounded = x.widen_ulps(ty, 1.0);
            (rounded.magnitude() <= greatest(ty))
                .then(|| if rounded.has_denormals(ty) { rounded.hull(Interval::ZERO) } else { rounded })
        };
        let (half, square) = (Interval::point(0.5), || step(x.abs() * x.abs()));
        let bound = match op {
            Op::Sin | Op::Cos if x.magnitude() > f64::from(PI as f32) => return None,
            Op::Sin | Op::Cos => return Some(real(op, x, y)?.widen(0.5f64.powi(self.either(11, 7)))),
            Op::Exp | Op::Exp2 => {
                return Some(real(op, x, y)?.widen_ulps(ty, self.either(3.0, 1.0) + 2.0 * x.magnitude()));
            }
            Op::Atan | Op::Atan2 => return Some(real(op, x, y)?.widen_ulps(ty, self.either(4096.0, 5.0))),
            Op::Log | Op::Log2 => {
                let near_one = if x.meets(Interval { low: 0.5, high: 2.0 }) {
                    0.5f64.powi(self.either(21, 7))
                } else {
                    0.0
                };
                let real = real(op, x, y)?;
                return Some(real.widen(near_one).hull(real.widen_ulps(ty, 3.0)));
            }
            Op::Tan => self.divide(of(Op::Sin, x)?, of(Op::Cos, x)?)?,
            Op::Asin => self.function(Op::Atan2, x, self.root(step(ONE - square()?)?)?)?,
            Op::Acos => self.function(Op::Atan2, self.root(step(ONE - square()?)?)?, x)?,
            Op::Sinh => step(step(step(of(Op::Exp, x)?)? - step(of(Op::Exp, -x)?)?)? * half)?,
            Op::Cosh => step(step(step(of(Op::Exp, x)?)? + step(of(Op::Exp, -x)?)?)? * half)?,
            Op::Tanh => self.divide(of(Op::Sinh, x)?, of(Op::Cosh, x)?)?,
            Op::Asinh => of(Op::Log, step(x + self.root(step(square()? + ONE)?)?)?)?,
            Op::Acosh => of(Op::Log, step(x + self.root(step(square()? - ONE)?)?)?)?,
            Op::Atanh => step(of(Op::Log, self.divide(step(ONE + x)?, step(ONE - x)?)?)? * half)?,
            Op::Pow => of(Op::Exp2, step(y * of(Op::Log2, x)?)?)?,
            _ => unreachable!("`{op}` is not transcendental"),
        };
        Some(symmetric(real(op, x, y)?, bound))
    }
}

/// An inherited bound is as far on either side of the real result as its formula can be on one.
pub(super) fn symmetric(real: Interval, formula: Interval) -> Interval {
    real.widen((real.low - formula.low).max(formula.high - real.high).max(0.0)).hull(formula)
}
