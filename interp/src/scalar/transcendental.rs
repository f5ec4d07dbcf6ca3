//! Transcendental functions, correctly rounded for f32. An f16 is rounded from that.
//!
//! Each is first estimated in f64, with no branches, tables or fused operations, so that it is vectorised and is the same on
//! every host. If all that lies within the estimate's error rounds to one f32, that is the answer. Otherwise, about once in
//! 3,000 times, and outside an estimate's domain, where it gives a NaN, pxfm is asked.

use std::f64::consts::{FRAC_1_PI, FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, PI, SQRT_2};

use sxir_grammar::Op;

use super::{Float, Number, ROUNDER, Visitor};

/// Each estimate's relative error is below a quarter of this.
const MOST_ERROR: f64 = 1.0 / (1u64 << 36) as f64;

pub(super) fn transcendental<T: Float, V: Visitor>(op: Op, visitor: V) -> V::Output {
    macro_rules! hedged {
        (|$x:ident| $estimate:expr, $sure:path) => {
            hedged!(|$x, _y| $estimate, |x, _| $sure(x))
        };
        (|$x:ident, $y:ident| $estimate:expr, $sure:expr) => {
            visitor.hedged(
                #[inline(always)]
                |x: T, y: T| {
                    let ($x, $y): (f64, f64) = (x.convert(), y.convert());
                    rounded($estimate).convert()
                },
                |x, y| ($sure)(x.convert::<f32>(), y.convert::<f32>()).convert(),
            )
        };
    }
    match op {
        Op::Sin => hedged!(|x| wave(x, 0.0), pxfm::f_sinf),
        Op::Cos => hedged!(|x| wave(x, 0.5), pxfm::f_cosf),
        Op::Tan => hedged!(|x| wave(x, 0.0) / wave(x, 0.5), pxfm::f_tanf),
        Op::Asin => hedged!(|x| angle(x, ((1.0 - x) * (1.0 + x)).sqrt()), pxfm::f_asinf),
        Op::Acos => hedged!(|x| angle(((1.0 - x) * (1.0 + x)).sqrt(), x), pxfm::f_acosf),
        Op::Atan => hedged!(|x| angle(x, 1.0), pxfm::f_atanf),
        Op::Atan2 => hedged!(|y, x| angle(y, x), pxfm::f_atan2f),
        Op::Sinh => hedged!(|x| sinh(x), pxfm::f_sinhf),
        Op::Cosh => hedged!(|x| (exp2(x * LOG2_E) + exp2(-x * LOG2_E)) / 2.0, pxfm::f_coshf),
        Op::Tanh => hedged!(|x| tanh(x), pxfm::f_tanhf),
        Op::Asinh => {
            hedged!(|x| ln_1p(x.abs() + x * x / (1.0 + (1.0 + x * x).sqrt())).copysign(x), pxfm::f_asinhf)
        }
        Op::Acosh => hedged!(|x| ln_1p(x - 1.0 + ((x - 1.0).sqrt() * (x + 1.0).sqrt())), pxfm::f_acoshf),
        Op::Atanh => hedged!(|x| (ln_1p(2.0 * x.abs() / (1.0 - x.abs())) / 2.0).copysign(x), pxfm::f_atanhf),
        Op::Exp => hedged!(|x| exp2(x * LOG2_E), pxfm::f_expf),
        Op::Exp2 => hedged!(|x| exp2(x), pxfm::f_exp2f),
        Op::Log => hedged!(|x| log2(x) * LN_2, pxfm::f_logf),
        Op::Log2 => hedged!(|x| log2(x), pxfm::f_log2f),
        Op::Pow => {
            hedged!(|x, y| if x.to_bits() == 0 && y > 0.0 { 0.0 } else { exp2(y * log2(x)) }, pxfm::f_powf)
        }
        _ => unreachable!("`{op}` is not transcendental"),
    }
}

#[inline(always)]
fn rounded(estimate: f64) -> f32 {
    let (less, more) = ((estimate * (1.0 - MOST_ERROR)) as f32, (estimate * (1.0 + MOST_ERROR)) as f32);
    if less == more { less } else { f32::NAN }
}

#[inline(always)]
fn provided(holds: bool, estimate: f64) -> f64 {
    if holds { estimate } else { f64::NAN }
}

/// The sum of xⁿ / divisors\[n\], with even and odd terms apart so that neither waits for the other.
#[inline(always)]
fn series<const N: usize>(x: f64, divisors: [f64; N]) -> f64 {
    let mut sums = [0.0; 2];
    for n in (0..N).rev() {
        sums[n % 2] = if n + 2 < N { sums[n % 2] * (x * x) + 1.0 / divisors[n] } else { 1.0 / divisors[n] };
    }
    sums[0] + x * sums[1]
}

/// first!, (first + step)! and so on.
const fn factorials<const N: usize>(first: usize, step: usize) -> [f64; N] {
    let (mut all, mut product, mut n) = ([0.0; N], 1.0, 1);
    while n < first + N * step {
        product *= n as f64;
        if n >= first && (n - first).is_multiple_of(step) {
            all[(n - first) / step] = product;
        }
        n += 1;
    }
    all
}

/// sin(x + phase·π).
#[inline(always)]
fn wave(x: f64, phase: f64) -> f64 {
    // π in three parts, of which the first two leave room to be multiplied exactly.
    const PARTS: [f64; 3] = [3.141592651605606, 1.9841871583270443e-9, 1.034036596358821e-18];
    let shifted = x * FRAC_1_PI + phase + ROUNDER;
    let turns = shifted - ROUNDER - phase;
    let rest = x - turns * PARTS[0] - turns * PARTS[1] - turns * PARTS[2];
    let sine = rest * series(-rest * rest, const { factorials::<9>(1, 2) });
    provided(x.abs() < 4e6, f64::from_bits(sine.to_bits() ^ shifted.to_bits() << 63))
}

/// 2ˣ as a power of two, and what it falls short by in proportion to itself.
#[inline(always)]
fn exp2_parts(x: f64) -> (f64, f64) {
    let x = x.clamp(-400.0, 400.0);
    let shifted = x + ROUNDER;
    let rest = (x - (shifted - ROUNDER)) * LN_2;
    (
        f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52),
        rest * series(rest, const { factorials::<10>(1, 1) }),
    )
}

#[inline(always)]
fn exp2(x: f64) -> f64 {
    let (power, excess) = exp2_parts(x);
    power + power * excess
}

#[inline(always)]
fn exp_m1(x: f64) -> f64 {
    let (power, excess) = exp2_parts(x * LOG2_E);
    (power - 1.0) + power * excess
}

#[inline(always)]
fn sinh(x: f64) -> f64 {
    let grown = exp_m1(x.abs());
    ((grown + grown / (grown + 1.0)) / 2.0).copysign(x)
}

#[inline(always)]
fn tanh(x: f64) -> f64 {
    let grown = exp_m1(2.0 * x.abs());
    (grown / (grown + 2.0)).copysign(x)
}

/// ln((1 + s) / (1 - s)), for s within ±0.172.
#[inline(always)]
fn ln_of_ratio(s: f64) -> f64 {
    2.0 * s * series(s * s, [1.0, 3.0, 5.0, 7.0, 9.0, 11.0, 13.0, 15.0, 17.0])
}

#[inline(always)]
fn log2(x: f64) -> f64 {
    let biased = (x * SQRT_2).to_bits() >> 52;
    let significand = f64::from_bits(x.to_bits().wrapping_sub(biased.wrapping_sub(1023) << 52));
    let exponent = f64::from_bits(ROUNDER.to_bits() | biased) - (ROUNDER + 1023.0);
    provided(
        (x > 0.0) & (x < f64::INFINITY),
        exponent + ln_of_ratio((significand - 1.0) / (significand + 1.0)) * LOG2_E,
    )
}

#[inline(always)]
fn ln_1p(x: f64) -> f64 {
    if x.abs() < 0.25 { ln_of_ratio(x / (2.0 + x)) } else { log2(1.0 + x) * LN_2 }
}

/// atan2(y, x), from the nearest multiple of π/4.
#[inline(always)]
fn angle(y: f64, x: f64) -> f64 {
    let is_steep = y.abs() > x.abs();
    let (less, more) = if is_steep { (x.abs(), y.abs()) } else { (y.abs(), x.abs()) };
    let (start, over, under) =
        if less > more * (SQRT_2 - 1.0) { (FRAC_PI_4, less - more, less + more) } else { (0.0, less, more) };
    let slope = over / under;
    let divisors = [1.0, 3.0, 5.0, 7.0, 9.0, 11.0, 13.0, 15.0, 17.0, 19.0, 21.0, 23.0, 25.0, 27.0];
    let flat = start + slope * series(-slope * slope, divisors);
    let acute = if is_steep { FRAC_PI_2 - flat } else { flat };
    if x < 0.0 { PI - acute } else { acute }.copysign(y)
}

#[cfg(test)]
mod tests {
    use sxir_grammar::{Scalar, Word};

    use super::*;
    use crate::scalar::Lane;

    /// Counts the estimates that are used, and holds each against pxfm.
    struct Trial(Op, u64);

    impl Visitor for Trial {
        type Output = u64;

        fn ternary<A: Lane, B: Lane, C: Lane, R: Lane>(self, _: impl Fn(A, B, C) -> R) -> u64 {
            unreachable!("each is hedged")
        }

        fn hedged<T: Float>(self, quick: impl Fn(T, T) -> T, sure: impl Fn(T, T) -> T) -> u64 {
            let edges = [0.0, 1.0, 0.5, 2.0, 1e-45, f32::MAX, f32::INFINITY, f32::NAN].map(f32::to_bits);
            let edges = Vec::from_iter(edges.iter().flat_map(|&bits| [bits, bits | 1 << 31]).map(u64::from));
            let pairs = edges.iter().flat_map(|&x| edges.iter().map(move |&y| (x, y)));
            let spread = (0..self.1).map(|n| {
                let y = crate::vary::mix(n, 0) as u32;
                (
                    n * 0x9e37_79b1 % (1 << 32),
                    if n % 2 == 0 { y } else { (y as i32 as f32 / 1e8).to_bits() }.into(),
                )
            });
            let used = pairs.chain(spread).filter(|&(x, y)| {
                let [quick, sure] =
                    [&quick as &dyn Fn(T, T) -> T, &sure].map(|f| f(T::from_lane(x), T::from_lane(y)));
                assert!(
                    quick.is_nan() || Scalar::F32.same(quick.to_lane(), sure.to_lane()),
                    "{} {x:#x} {y:#x}",
                    self.0
                );
                !quick.is_nan()
            });
            used.count() as u64
        }
    }

    /// `SXIR_FLOATS=4294967296` tries every f32.
    #[test]
    fn an_estimate_that_is_used_is_right() {
        let count =
            std::env::var("SXIR_FLOATS").map_or(200_000, |count| count.parse().expect("it is a number"));
        for &op in Op::ALL.iter().filter(|op| op.is_transcendental()) {
            assert!(transcendental::<f32, _>(op, Trial(op, count)) > count / 5, "{op}");
        }
    }
}
