//! Arithmetic with twice the precision of an f64, by Dekker's method.

use std::ops::{Add, Div, Mul, Neg};

/// The unevaluated sum of two f64s. `low` is what rounding the number to `high` loses.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct DoubleDouble {
    pub high: f64,
    low: f64,
}

impl DoubleDouble {
    /// A bound on the error of one operation, relative to the magnitude of its terms.
    pub const EPSILON: f64 = 16.0 * f64::EPSILON * f64::EPSILON;

    /// The exact sum of two f64s (Knuth's two-sum).
    fn sum(a: f64, b: f64) -> Self {
        let high = a + b;
        let part_of_b = high - a;
        Self { high, low: (a - (high - part_of_b)) + (b - part_of_b) }
    }
}

impl From<f64> for DoubleDouble {
    fn from(high: f64) -> Self {
        Self { high, low: 0.0 }
    }
}

impl Neg for DoubleDouble {
    type Output = Self;

    fn neg(self) -> Self {
        Self { high: -self.high, low: -self.low }
    }
}

impl Add for DoubleDouble {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let highs = Self::sum(self.high, other.high);
        Self::sum(highs.high, highs.low + self.low + other.low)
    }
}

impl Mul for DoubleDouble {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let product = self.high * other.high;
        let lost = self.high.mul_add(other.high, -product);
        Self::sum(product, lost + self.high * other.low + self.low * other.high)
    }
}

impl Div for DoubleDouble {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let quotient = self.high / other.high;
        let remainder = self + -(other * Self::from(quotient));
        Self::sum(quotient, remainder.high / other.high)
    }
}
