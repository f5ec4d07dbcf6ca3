//! Intervals of real numbers, rounded outward only where they must be, and the floats that lie in them.

use std::ops::{Add, Mul, Neg, Sub};

use sxir_grammar::{Scalar, number};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    pub const ZERO: Self = Self::point(0.0);

    pub const fn point(x: f64) -> Self {
        Self { low: x, high: x }
    }

    /// Any integer or float of a type.
    pub fn of(ty: Scalar, bits: u64) -> Self {
        let x = number::to_f64(ty, bits);
        Self::near(x, if ty.is_float() { 0.0 } else { (ty.to_i128(bits) - x as i128) as f64 })
    }

    /// Around a rounded number, given the sign of what was lost. A NaN stands for either.
    fn near(x: f64, lost: f64) -> Self {
        Self {
            low: if lost >= 0.0 { x } else { x.next_down() },
            high: if lost <= 0.0 { x } else { x.next_up() },
        }
    }

    pub fn is_point(self) -> bool {
        self.low == self.high
    }

    pub fn holds(self, x: f64) -> bool {
        self.low <= x && x <= self.high
    }

    pub fn meets(self, other: Self) -> bool {
        self.low <= other.high && other.low <= self.high
    }

    pub fn width(self) -> f64 {
        if self.is_point() { 0.0 } else { self.high - self.low }
    }

    pub fn middle_and_radius(self) -> (f64, f64) {
        let middle = self.low / 2.0 + self.high / 2.0;
        (middle, (self - Self::point(middle)).magnitude())
    }

    pub fn magnitude(self) -> f64 {
        self.low.abs().max(self.high.abs())
    }

    pub fn abs(self) -> Self {
        Self {
            low: if self.holds(0.0) { 0.0 } else { self.low.abs().min(self.high.abs()) },
            high: self.magnitude(),
        }
    }

    pub fn hull(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn map(self, f: impl Fn(f64) -> f64) -> Self {
        Self::point(f(self.low)).hull(Self::point(f(self.high)))
    }

    /// Through a monotonic function of the host's, which may be out in its last places. None outside its domain.
    pub fn through(self, f: impl Fn(f64) -> f64) -> Option<Self> {
        let ends = [f(self.low), f(self.high)];
        let pad = |end: f64| Self::point(end).widen(end.abs() * 4.0 * f64::EPSILON);
        ends.iter().all(|end| end.is_finite()).then(|| pad(ends[0]).hull(pad(ends[1])))
    }

    pub fn reciprocal(self) -> Option<Self> {
        self.through(f64::recip).filter(|_| !self.holds(0.0))
    }

    pub fn widen(self, error: f64) -> Self {
        self + Self { low: -error, high: error }
    }

    /// With so many units in the last place of `ty`. Those at the far end count, as far as they can reach this one.
    pub fn widen_ulps(self, ty: Scalar, count: f64) -> Self {
        let error = |end: f64| count * ulp(ty, self.magnitude()).min(2.0 * ulp(ty, end));
        self + Self { low: -error(self.low), high: error(self.high) }
    }

    /// The floats that its numbers may be rounded to, either way.
    pub fn outward(self, ty: Scalar) -> Self {
        Self { low: -above(ty, -self.low), high: above(ty, self.high) }
    }

    /// The floats that it holds. Past the greatest, that is also infinity.
    pub fn inward(self, ty: Scalar) -> Self {
        let upper =
            |end: f64| if end > greatest(ty) { f64::INFINITY } else { -above(ty, -end).min(greatest(ty)) };
        Self { low: -upper(-self.low), high: upper(self.high) }
    }

    /// Whether flushing could change one of its numbers. The least normal one counts, as it may be a denormal rounded up.
    pub fn has_denormals(self, ty: Scalar) -> bool {
        self != Self::ZERO && self.abs().low <= least_normal(ty)
    }
}

impl Neg for Interval {
    type Output = Self;

    fn neg(self) -> Self {
        Self { low: -self.high, high: -self.low }
    }
}

impl Add for Interval {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        // Knuth's two-sum gives what rounding lost.
        let sum = |a: f64, b: f64| {
            let (sum, part) = (a + b, a + b - a);
            Self::near(
                sum,
                if a.is_infinite() || b.is_infinite() { 0.0 } else { (a - (sum - part)) + (b - part) },
            )
        };
        Self { low: sum(self.low, other.low).low, high: sum(self.high, other.high).high }
    }
}

impl Sub for Interval {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Interval {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        // What a product lost may itself be too small to hold.
        let product = |a: f64, b: f64| {
            let is_tiny = (a * b).abs() < 1e-290 && a != 0.0 && b != 0.0;
            Self::near(a * b, if is_tiny { f64::NAN } else { a.mul_add(b, -(a * b)) })
        };
        let by = |a: f64| {
            if other.is_point() {
                product(a, other.low)
            } else {
                product(a, other.low).hull(product(a, other.high))
            }
        };
        if self.is_point() { by(self.low) } else { by(self.low).hull(by(self.high)) }
    }
}

pub(super) fn least_normal(ty: Scalar) -> f64 {
    number::to_f64(ty, 1 << ty.fraction_bits())
}

pub(super) fn greatest(ty: Scalar) -> f64 {
    number::to_f64(ty, ty.infinity() - 1)
}

/// The gap between 1 and the next float.
pub(super) fn epsilon(ty: Scalar) -> f64 {
    1.0 / (1u64 << ty.fraction_bits()) as f64
}

fn ulp(ty: Scalar, x: f64) -> f64 {
    f64::from_bits(x.abs().clamp(least_normal(ty), greatest(ty)).to_bits() & Scalar::F64.infinity())
        * epsilon(ty)
}

/// The least float that is not below `x`.
fn above(ty: Scalar, x: f64) -> f64 {
    let bits = number::from_f64(ty, x);
    let next = if bits & ty.sign_bit() == 0 { bits + 1 } else { bits - 1 };
    Some(number::to_f64(ty, bits)).filter(|&nearest| nearest >= x).unwrap_or_else(|| number::to_f64(ty, next))
}
