//! Finite differences that know their own error.
//!
//! A long step meets the function's curve, and a short one its rounding. So many are tried, and the one that is taken
//! is where neighbouring steps agree best, and no shorter one disagrees.

use sxir_grammar::{Scalar, number, words};

words! {
    /// From the best to the worst.
    pub enum Finding {
        Agrees = "agrees",
        Unclear = "not smooth enough here to tell",
        Wrong = "WRONG",
    }
}

/// A slope at a point.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub slope: f64,
    error: f64,
    /// The slopes to the left and to the right.
    sides: [f64; 2],
    /// A slope much below this is as good as none, for a function of this size.
    slight: f64,
}

impl Estimate {
    /// One for each of a function's `outputs`, by its input `x`, of type `ty`. `coarsest` is the float with most rounding.
    pub fn all(
        x: f64,
        ty: Scalar,
        coarsest: Scalar,
        outputs: usize,
        mut function: impl FnMut(f64) -> Option<Vec<f64>>,
    ) -> Vec<Self> {
        let (bits, scale) = (coarsest.fraction_bits() as i32, if x == 0.0 { 1.0 } else { x.abs() });
        let mut sample = |at: f64| {
            let at = number::to_f64(ty, number::from_f64(ty, at));
            (at, function(at).unwrap_or(vec![f64::NAN; outputs]))
        };
        let longest = (-scale.log2().floor() as i32).clamp(0, 24);
        let shortest = (bits / 2 + 4 + scale.log2().max(0.0) as i32).min(bits - 1);
        let steps = (2 - longest..shortest).map(|halvings| scale / 2f64.powi(halvings));
        let (middle, pairs) =
            (sample(x).1, Vec::from_iter(steps.map(|step| [sample(x - step), sample(x + step)])));
        let estimates = middle.iter().enumerate().map(|(output, &y)| {
            let each = Vec::from_iter(pairs.iter().map(|[(left, below), (right, above)]| {
                let (below, above) = (below[output], above[output]);
                let rounding = 4.0 * below.abs().max(above.abs()) / 2f64.powi(bits) / (right - left);
                let sides = [(y - below) / (x - left), (above - y) / (right - x)];
                Self {
                    slope: (above - below) / (right - left),
                    error: rounding,
                    sides,
                    slight: 0.05 * y.abs() / scale.max(1.0),
                }
            }));
            let settled = each.windows(3).map(|near| {
                let spread = (near[0].slope - near[1].slope).abs() + (near[2].slope - near[1].slope).abs();
                // Near a kink, the long steps agree with each other and yet straddle it.
                let bend = (near[1].sides[0] - near[1].sides[1]).abs();
                (near[1].error + spread + 0.01 * bend, Self { error: near[1].error + spread, ..near[1] })
            });
            let settled = Vec::from_iter(settled.filter(|(doubt, _)| doubt.is_finite()));
            // Steps that are far longer than the function's own wiggles agree that it is flat.
            let stands = |&index: &usize| {
                let (doubt, own) = settled[index];
                settled[index..]
                    .iter()
                    .all(|(other, shorter)| (shorter.slope - own.slope).abs() <= 4.0 * (doubt + other))
            };
            let best = (0..settled.len())
                .filter(stands)
                .map(|index| settled[index])
                .min_by(|one, other| one.0.total_cmp(&other.0));
            best.map_or(
                Self { slope: f64::NAN, error: f64::NAN, sides: [f64::NAN; 2], slight: 0.0 },
                |(_, best)| best,
            )
        });
        estimates.collect()
    }

    pub fn judge(&self, derivative: f64) -> Finding {
        let tolerance = 4.0 * self.error + 1e-4 * self.slope.abs();
        let [low, high] = [f64::min, f64::max].map(|end| end(self.sides[0], self.sides[1]));
        let is_sharp = tolerance <= 0.25 * self.slope.abs().max(self.slight) || tolerance < 1e-6;
        // At a kink there is no derivative, and NaN is a fair way to say so.
        let is_kink = high - low > tolerance.max(0.5 * low.abs().max(high.abs()));
        if derivative.is_nan() && is_kink {
            Finding::Unclear
        } else if (derivative - self.slope).abs() <= tolerance {
            if is_sharp { Finding::Agrees } else { Finding::Unclear }
        } else if self.slope.is_nan() || (low - tolerance..=high + tolerance).contains(&derivative) {
            Finding::Unclear
        } else {
            Finding::Wrong
        }
    }
}
