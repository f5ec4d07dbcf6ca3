//! Primitives that flush, and that are as far out as Vulkan lets them be.
//!
//! This shares nothing with `range`, so that each can test the other.

use std::cell::Cell;

use sxir_grammar::target::FloatModes;
use sxir_grammar::{Op, Scalar, number};

use super::{Variation, mix};
use crate::scalar::{self, Function};

/// One evaluation of one primitive.
pub(crate) struct Errors {
    ty: Scalar,
    modes: FloatModes,
    random: Cell<u64>,
}

impl Errors {
    /// What a variation puts in the place of a step's primitive, if anything.
    pub fn function(variation: Variation, step: usize, op: Op, from: Scalar, ty: Scalar) -> Option<Function> {
        if matches!(op, Op::Select | Op::Bitcast) || !from.is_float() && !ty.is_float() {
            return None;
        }
        let exact = scalar::function(op, from, ty);
        match variation {
            Variation::Flushed => {
                Some(Box::new(move |args| flush(ty, exact(args.map(|arg| flush(from, arg))))))
            }
            Variation::Hostile { seed, modes } => Some(Box::new(move |args| {
                let random = Cell::new(args.into_iter().fold(mix(seed, step as u64), mix));
                let modes_of = |ty: Scalar| {
                    if ty.is_float() { modes[ty.bits().ilog2() as usize - 4] } else { FloatModes::default() }
                };
                let errors = Self { ty, modes: modes_of(ty), random };
                let maybe_flush = |ty, bits| {
                    if !modes_of(ty).keeps_denormals && errors.coin() { flush(ty, bits) } else { bits }
                };
                let args = args.map(|arg| maybe_flush(from, arg));
                let [x, y, _] = args.map(|arg| number::to_f64(from, arg));
                let nearest = exact(args);
                let is_ordinary = ty.is_float()
                    && number::to_f64(ty, nearest).is_normal()
                    && x.is_finite()
                    && y.is_finite();
                let wrong =
                    is_ordinary.then(|| errors.of(op, x, y)).flatten().filter(|wrong| wrong.is_finite());
                maybe_flush(ty, wrong.map_or(nearest, |wrong| number::from_f64(ty, wrong)))
            })),
            _ => None,
        }
    }

    fn coin(&self) -> bool {
        self.random.replace(mix(self.random.get(), 0)) & 1 == 0
    }

    fn of(&self, op: Op, x: f64, y: f64) -> Option<f64> {
        let (of, is_half) = (|op, x| self.of(op, x, 0.0), self.ty == Scalar::F16);
        let (sum, product) = (|a: f64, b: f64| self.rounded(a + b), |a: f64, b: f64| self.rounded(a * b));
        let cosine = || of(Op::Sqrt, sum(1.0, -product(x, x)));
        let exponential = |real: f64| self.ulps(real, if is_half { 1.0 } else { 3.0 } + 2.0 * x.abs());
        let wave = |real: f64| {
            if x.abs() <= std::f64::consts::PI {
                self.off(real, if is_half { 1.0 / 128.0 } else { 1.0 / 2048.0 })
            } else {
                0.25
            }
        };
        let logarithm = |real: f64| match (0.5..=2.0).contains(&x) {
            true => self.off(real, 0.999 / if is_half { 128.0 } else { 2097152.0 }),
            false => self.ulps(real, 3.0),
        };
        Some(match op {
            Op::Add | Op::Sub | Op::Mul | Op::Convert
                if self.modes.nearest_even || self.ty == Scalar::F64 =>
            {
                return None;
            }
            Op::Add => sum(x, y),
            Op::Sub => sum(x, -y),
            Op::Mul => product(x, y),
            Op::Convert => self.rounded(x),
            Op::Div => self.ulps(x / y, 2.5),
            Op::Sqrt => self.ulps(1.0 / self.ulps(1.0 / x.sqrt(), 2.0), 2.5),
            Op::Sin => wave(x.sin()),
            Op::Cos => wave(x.cos()),
            Op::Exp => exponential(x.exp()),
            Op::Exp2 => exponential(x.exp2()),
            Op::Log => logarithm(x.ln()),
            Op::Log2 => logarithm(x.log2()),
            Op::Atan => self.of(Op::Atan2, x, 1.0)?,
            Op::Atan2 => self.ulps(x.atan2(y), if is_half { 5.0 } else { 4096.0 }),
            Op::Tan => self.of(Op::Div, of(Op::Sin, x)?, of(Op::Cos, x)?)?,
            Op::Asin => self.of(Op::Atan2, x, cosine()?)?,
            Op::Acos => self.of(Op::Atan2, cosine()?, x)?,
            Op::Sinh => product(sum(of(Op::Exp, x)?, -of(Op::Exp, -x)?), 0.5),
            Op::Cosh => product(sum(of(Op::Exp, x)?, of(Op::Exp, -x)?), 0.5),
            Op::Tanh => self.of(Op::Div, of(Op::Sinh, x)?, of(Op::Cosh, x)?)?,
            Op::Asinh => of(Op::Log, sum(x, of(Op::Sqrt, sum(product(x, x), 1.0))?))?,
            Op::Acosh => of(Op::Log, sum(x, of(Op::Sqrt, sum(product(x, x), -1.0))?))?,
            Op::Atanh => product(of(Op::Log, self.of(Op::Div, sum(1.0, x), sum(1.0, -x))?)?, 0.5),
            Op::Pow => of(Op::Exp2, product(y, of(Op::Log2, x)?))?,
            _ => return None,
        })
    }

    /// The gap between the two floats that `real` lies between, which at a power of two is the lower one. An f64 has an f32's.
    fn ulp(&self, real: f64) -> f64 {
        let ty = if self.ty == Scalar::F16 { Scalar::F16 } else { Scalar::F32 };
        let nearest = number::from_f64(ty, real.abs()).clamp(1, ty.infinity() - 1);
        let above =
            nearest + u64::from(number::to_f64(ty, nearest) < real.abs() && nearest + 1 < ty.infinity());
        number::to_f64(ty, above) - number::to_f64(ty, above - 1)
    }

    fn ulps(&self, real: f64, count: f64) -> f64 {
        self.off(real, count * self.ulp(real))
    }

    /// Either neighbour, unless the device rounds to nearest.
    fn rounded(&self, real: f64) -> f64 {
        let nearest = number::to_f64(self.ty, number::from_f64(self.ty, real));
        if nearest == real || self.modes.nearest_even || self.coin() {
            nearest
        } else {
            nearest + self.ulp(real).copysign(real - nearest)
        }
    }

    /// The furthest float from `real`, to one side, that is within `error` of it.
    fn off(&self, real: f64, error: f64) -> f64 {
        let edge = if self.coin() { real + error } else { real - error };
        let bits = number::from_f64(self.ty, edge);
        let near = [bits, bits.wrapping_add(1), bits.wrapping_sub(1)]
            .map(|bits| number::to_f64(self.ty, bits & self.ty.mask()));
        let inside = near.into_iter().filter(|near| (near - real).abs() <= error * (1.0 - 1e-12));
        inside
            .max_by(|a, b| (a - real).abs().total_cmp(&(b - real).abs()))
            .unwrap_or(number::to_f64(self.ty, number::from_f64(self.ty, real)))
    }
}

fn flush(ty: Scalar, bits: u64) -> u64 {
    if ty.is_float() && bits & ty.infinity() == 0 { bits & ty.sign_bit() } else { bits }
}
