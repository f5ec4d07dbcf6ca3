//! Intervals that know which earlier errors they depend on, so that one which comes back with its sign changed cancels itself
//! (de Figueiredo and Stolfi, "Affine Arithmetic"). Without that, even `s += (x - s) / 10` would soon have no bound.

use std::ops::{Add, Mul, Neg};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::interval::Interval;

/// Errors that one number keeps apart. Smaller ones become part of its interval.
const MOST_ERRORS: usize = 4;

/// Some number of `base`, plus each of `sizes` times the unknown from -1 to 1 that has its name. The greatest come first.
#[derive(Clone, Copy, Debug)]
pub(super) struct Affine {
    base: Interval,
    names: [u32; MOST_ERRORS],
    sizes: [f64; MOST_ERRORS],
}

impl Affine {
    pub fn span(&self) -> Interval {
        if self.is_plain() { self.base } else { self.base.widen(self.reach()) }
    }

    fn is_plain(&self) -> bool {
        self.sizes[0] == 0.0
    }

    fn reach(&self) -> f64 {
        self.sizes.iter().map(|size| size.abs()).sum::<f64>() * (1.0 + 8.0 * f64::EPSILON)
    }

    /// The one number that this has come to, out by at most `error` more. Every use of it then has the same error.
    pub fn settled(mut self, error: f64) -> Self {
        static NEXT_NAME: AtomicU32 = AtomicU32::new(0);
        let last = std::mem::take(&mut self.sizes[MOST_ERRORS - 1]);
        let (middle, radius) = self.base.widen(error).widen(last.abs()).middle_and_radius();
        let own = (NEXT_NAME.fetch_add(1, Relaxed), radius);
        Self::gather(Interval::point(middle), self.errors(1.0).chain([own]))
    }

    fn errors(&self, factor: f64) -> impl Iterator<Item = (u32, f64)> {
        self.names.into_iter().zip(self.sizes.map(|size| size * factor)).filter(|&(_, size)| size != 0.0)
    }

    fn gather(base: Interval, errors: impl Iterator<Item = (u32, f64)>) -> Self {
        let (mut all, mut rounding) = ([(0, 0.0); 2 * MOST_ERRORS], 0.0);
        for (name, size) in errors {
            let place = all.iter().position(|&(own, size)| own == name && size != 0.0);
            let place = place
                .or_else(|| all.iter().position(|&(_, size)| size == 0.0))
                .expect("there is room for two numbers' errors");
            all[place] = (name, all[place].1 + size);
            rounding += size.abs() * 4.0 * f64::EPSILON;
        }
        all.sort_by(|one, other| other.1.abs().total_cmp(&one.1.abs()));
        Self {
            base: base.widen(all[MOST_ERRORS..].iter().fold(rounding, |sum, (_, size)| sum + size.abs())),
            names: std::array::from_fn(|index| all[index].0),
            sizes: std::array::from_fn(|index| all[index].1),
        }
    }
}

impl From<Interval> for Affine {
    fn from(base: Interval) -> Self {
        Self { base, names: [0; MOST_ERRORS], sizes: [0.0; MOST_ERRORS] }
    }
}

impl Neg for Affine {
    type Output = Self;

    fn neg(self) -> Self {
        Self { base: -self.base, sizes: self.sizes.map(f64::neg), ..self }
    }
}

impl Add for Affine {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let base = self.base + other.base;
        match (self.is_plain(), other.is_plain()) {
            (_, true) => Self { base, ..self },
            (true, _) => Self { base, ..other },
            _ => Self::gather(base, self.errors(1.0).chain(other.errors(1.0))),
        }
    }
}

impl Mul for Affine {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let base = self.base * other.base;
        if self.is_plain() && other.is_plain() {
            return base.into();
        }
        let [(a, a_radius), (b, b_radius)] = [self, other].map(|own| own.base.middle_and_radius());
        let rest = self.reach() * (b_radius + other.reach()) + other.reach() * a_radius;
        Self::gather(base.widen(rest * (1.0 + 8.0 * f64::EPSILON)), self.errors(b).chain(other.errors(a)))
    }
}
