//! Bounds for arithmetic that a compiler may rewrite.
//!
//! No bound covers every identity of real arithmetic, so we assume that only these are used: fusing, any order of sums and
//! of products, factoring, distribution, and reciprocals. Each keeps the real result, and moves only the roundings. A sum of
//! n terms, in any order, is out by at most n - 1 roundings of the sum of their magnitudes (Higham, "Accuracy and Stability of
//! Numerical Algorithms", 4.2), and a product is a sum whose terms are what distributing it would give.

use sxir_grammar::Scalar;
use sxir_grammar::target::FloatModes;

use super::affine::Affine;
use super::interval::{Interval, epsilon, greatest, least_normal};

/// How many terms of a product are taken to be mixed in among those of a sum that it is part of.
const MOST_MIXED: f64 = 4.0;
/// How many sums, each a factor in a term of the next, are taken to be rewritten as one.
const MOST_NESTED: u8 = 4;

/// What one rounding can do.
#[derive(Clone, Copy, Default)]
pub(super) struct Precision {
    /// The gap after 1, the least normal number and the greatest.
    epsilon: f64,
    least: f64,
    greatest: f64,
    /// The most that it is out by, as a share of the result.
    unit: f64,
    /// And for a denormal result, in all.
    underflow: f64,
    flushes: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Formula {
    /// The result in real arithmetic.
    real: Affine,
    /// The error of its terms, before they are summed.
    error: f64,
    terms: f64,
    /// The sum of their magnitudes: with their products distributed, and as they stand.
    size: f64,
    flat: f64,
    /// Every term is a multiple of this power of two, unless it is 0.
    grain: f64,
    /// The least and the greatest that a product of some of its factors can be.
    partials: [f64; 2],
    or_zero: Flush,
    /// How deep sums lie inside its products.
    depth: u8,
    is_sum: bool,
    /// Whether it is a 0 or a 1 that stands for a bool, which a sum may see as `1 - float(!b)`.
    is_indicator: bool,
    /// Whether its roundings are those of relaxed precision.
    pub is_relaxed: bool,
}

/// Why a product may be zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Flush {
    Never,
    /// Some of its factors make a denormal.
    Part,
    /// A factor of any size may be zero, as the `ceil` of a denormal may.
    Factor,
}

impl Precision {
    pub fn new(ty: Scalar, modes: FloatModes) -> Self {
        if !ty.is_float() {
            return Self::default();
        }
        let underflow = least_normal(ty) * if modes.keeps_denormals { epsilon(ty) } else { 1.0 };
        // The last factor is for the rounding of the bounds' own arithmetic.
        let unit = epsilon(ty) * if modes.nearest_even { 0.5 } else { 1.0 } * (1.0 + 1e-9);
        Self {
            epsilon: epsilon(ty),
            least: least_normal(ty),
            greatest: greatest(ty),
            unit,
            underflow,
            flushes: !modes.keeps_denormals,
        }
    }
}

impl Formula {
    pub fn leaf(real: impl Into<Affine>) -> Self {
        let (real, depth) = (real.into(), 0);
        let (span, size) = (real.span(), real.span().magnitude());
        let (grain, partials) =
            (if span.is_point() { grain(size) } else { 0.0 }, [span.abs().low.min(1.0), size.max(1.0)]);
        Self {
            real,
            error: 0.0,
            terms: 1.0,
            size,
            flat: size,
            grain,
            partials,
            or_zero: Flush::Never,
            depth,
            is_sum: false,
            is_indicator: false,
            is_relaxed: false,
        }
    }

    /// A float that stands for a bool. `value` is 0, 1 or -1.
    pub fn indicator(value: f64) -> Self {
        Self { is_indicator: true, ..Self::leaf(Interval::point(value)) }
    }

    /// The same number as a difference from 1. Mesa computes `step(edge, x)` as `1 - float(x < edge)`, and
    /// may then merge the 1 with other constants.
    pub fn as_complement(self) -> Self {
        Self { terms: 2.0, size: 2.0, flat: 2.0, grain: 1.0, is_sum: true, is_indicator: false, ..self }
    }

    pub fn with_relaxed(self, is_relaxed: bool) -> Self {
        Self { is_relaxed, ..self }
    }

    pub fn or_zero(self, is_flushable: bool, precision: Precision) -> Self {
        let is_normal = self.real.span().abs().low >= 2.0 * precision.least;
        let or_zero = if self.or_zero == Flush::Never && is_normal {
            Flush::Factor
        } else {
            self.or_zero.max(Flush::Part)
        };
        if is_flushable { Self { or_zero, grain: 0.0, ..self } } else { self }
    }

    pub fn is_leaf(&self) -> bool {
        self.error == 0.0 && self.terms == 1.0
    }

    /// Whether no rewriting has anything to round.
    pub fn is_exact(&self, precision: Precision) -> bool {
        self.grain >= precision.underflow && self.size <= self.grain * 2.0 / precision.epsilon
    }

    /// Whether some rewriting could overflow.
    pub fn may_overflow(&self, precision: Precision) -> bool {
        self.partials[1].max(self.size) * (1.0 + self.terms * precision.unit).min(2.0) > precision.greatest
    }

    /// All that it may come to, before any last rounding, and whether it may also be zero.
    pub fn values(&self, precision: Precision) -> (Interval, bool) {
        (
            self.real.span().widen(if self.is_exact(precision) { 0.0 } else { self.whole_error(precision) }),
            self.or_zero != Flush::Never,
        )
    }

    fn whole_error(&self, precision: Precision) -> f64 {
        let (sums, share) = (self.terms - 1.0, (self.terms - 1.0) * precision.unit);
        if share >= 0.5 {
            f64::INFINITY
        } else {
            self.error + share / (1.0 - share) * (self.size + self.error) + sums * precision.underflow
        }
    }

    pub fn negated(self) -> Self {
        Self { real: -self.real, ..self }
    }

    pub fn plus(self, other: Self, precision: Precision) -> Self {
        let [a, b] = [self, other].map(|operand| operand.as_term(precision));
        if a.size == 0.0 || b.size == 0.0 {
            return if a.size == 0.0 { other } else { self };
        }
        let (real, size) = (a.real + b.real, a.size + b.size);
        let sum = Self {
            real,
            error: a.error + b.error,
            terms: a.terms + b.terms,
            size,
            flat: a.flat + b.flat,
            grain: a.grain.min(b.grain),
            partials: [real.span().abs().low.min(1.0), size.max(1.0)],
            or_zero: Flush::Never,
            depth: a.depth.max(b.depth),
            is_sum: true,
            is_indicator: false,
            is_relaxed: false,
        };
        let error = sum.whole_error(precision);
        let is_settled = sum.depth >= MOST_NESTED
            && !sum.is_exact(precision)
            && !sum.may_overflow(precision)
            && error.is_finite();
        if is_settled { Self::leaf(real.settled(error)) } else { sum }
    }

    /// With its interval holding what flushing may lose, which is a denormal times the other factors.
    fn as_term(self, precision: Precision) -> Self {
        let (span, lost) = (self.real.span(), 2.0 * precision.least * self.partials[1]);
        match self.or_zero {
            Flush::Part if lost < span.magnitude() => {
                Self { real: self.real + Interval::ZERO.widen(lost).into(), ..self }
            }
            Flush::Part | Flush::Factor => Self { real: span.hull(Interval::ZERO).into(), ..self },
            Flush::Never if self.is_indicator => self.as_complement(),
            Flush::Never => self,
        }
    }

    /// `extra` is what it may be out by besides one rounding, as a share of it.
    pub fn times(self, other: Self, extra: f64, precision: Precision) -> Self {
        let (a, b) = (self, other);
        if a.size == 0.0 || b.size == 0.0 {
            return Self::leaf(Interval::ZERO);
        }
        let ([a_error, b_error], [a_most, b_most]) =
            ([a, b].map(|own| own.whole_error(precision)), [a, b].map(|own| own.real.span().magnitude()));
        let whole =
            Self { size: a.size * b.size, grain: if extra == 0.0 { a.grain * b.grain } else { 0.0 }, ..a };
        // Distribution is taken to stop at one product, or else every loop that cancels would soon have no bound.
        let (size, grain) = match whole.is_exact(precision) {
            true => (whole.size, whole.grain),
            false => ((a.size * b_most).max(a_most * b.size).max(a.flat * b.flat), 0.0),
        };
        let inherited = a_error * b_most + a_most * b_error + a_error * b_error;
        let (partials, terms) =
            ([0, 1].map(|end| a.partials[end] * b.partials[end]), (a.terms * b.terms).min(MOST_MIXED));
        let is_pair = a.is_leaf() && b.is_leaf();
        let (least, after) = if is_pair {
            ((a.real.span() * b.real.span()).abs().low, 1.0)
        } else {
            (partials[0], partials[1])
        };
        let underflows = least < precision.least * 2.0 && grain == 0.0;
        let rounding = (precision.unit + extra * (1.0 + precision.unit)) * (size + inherited);
        let lost = if underflows { precision.least * precision.epsilon * after } else { 0.0 };
        let flushed = if terms > 1.0 { terms * precision.underflow } else { 0.0 };
        Self {
            real: a.real * b.real,
            error: inherited + rounding + lost + flushed,
            terms,
            size,
            flat: a_most * b_most,
            grain,
            partials,
            or_zero: a.or_zero.max(b.or_zero).max(if underflows && precision.flushes {
                Flush::Part
            } else {
                Flush::Never
            }),
            depth: [a, b].map(|own| own.depth.saturating_add(own.is_sum.into())).into_iter().fold(0, u8::max),
            is_sum: false,
            is_indicator: false,
            is_relaxed: false,
        }
    }

    /// It is a square, and so in real arithmetic not negative.
    pub fn not_negative(self) -> Self {
        let span = self.real.span();
        if span.low < 0.0 { Self { real: Interval { low: 0.0, ..span }.into(), ..self } } else { self }
    }
}

/// The greatest power of two that divides `x`.
fn grain(x: f64) -> f64 {
    let bits = x.to_bits();
    match bits.trailing_zeros() {
        _ if x == 0.0 => f64::INFINITY,
        52.. => x,
        _ => x - f64::from_bits(bits & (bits - 1)),
    }
}
