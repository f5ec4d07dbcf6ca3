//! An f16 whose conversions have no branches, so that loops over them can be vectorised.

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Sub};

#[derive(Clone, Copy)]
pub(crate) struct Half(pub u16);

/// The difference between the two exponents' biases, in an f32's place for it.
const REBIAS: u32 = (127 - 15) << 23;

impl Half {
    #[inline(always)]
    fn widen(self) -> f32 {
        let (sign, rest) = (u32::from(self.0) >> 15 << 31, u32::from(self.0) & 0x7fff);
        let (denormal, normal) = ((rest as i32 as f32 / 16_777_216.0).to_bits(), (rest << 13) + REBIAS);
        let finite = if rest < 0x400 { denormal } else { normal };
        f32::from_bits(sign | if rest < 0x7c00 { finite } else { normal + REBIAS })
    }

    #[inline(always)]
    fn narrow(single: f32) -> Self {
        let (sign, rest) = (single.to_bits() >> 31 << 15, single.abs().to_bits());
        // A half's ulp is the least denormal's, so the sum does the rounding.
        let denormal = (single.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
        let normal = rest.wrapping_add(0xfff + (rest >> 13 & 1)).wrapping_sub(REBIAS) >> 13;
        let number = if rest < REBIAS + (1 << 23) { denormal } else { normal.min(0x7c00) };
        Self((sign | if single.is_nan() { 0x7e00 | rest >> 13 & 0x3ff } else { number }) as u16)
    }

    /// Rounding to odd on the way through f32 keeps the evidence that a number was not a tie.
    #[inline(always)]
    pub fn nearest(number: f64) -> Self {
        let single = number as f32;
        let (is_over, is_under) =
            (f64::from(single).abs() > number.abs(), f64::from(single).abs() < number.abs());
        Self::narrow(f32::from_bits((single.to_bits() - u32::from(is_over)) | u32::from(is_over | is_under)))
    }
}

impl From<Half> for f64 {
    #[inline(always)]
    fn from(half: Half) -> Self {
        half.widen().into()
    }
}

impl PartialEq for Half {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.widen() == other.widen()
    }
}

impl PartialOrd for Half {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.widen().partial_cmp(&other.widen())
    }
}

/// An f32 is wide enough that rounding twice is harmless.
macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl $trait for Half {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::narrow(self.widen().$method(other.widen()))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

#[cfg(test)]
mod tests {
    use sxir_grammar::{Scalar, number};

    use super::Half;

    #[test]
    fn conversions_are_exact_on_each_side_of_every_tie() {
        let value = |bits: u16| number::to_f64(Scalar::F16, bits.into());
        for bits in 0..=u16::MAX {
            let (own, tie) =
                (value(bits), (value(bits) + value(bits.wrapping_add(1)).clamp(-65536.0, 65536.0)) / 2.0);
            assert!(Scalar::F64.same(f64::from(Half(bits)).to_bits(), own.to_bits()), "{bits:#x}");
            for near in [own, tie.next_down(), tie, tie.next_up(), own * 1e300, own * 1e-300] {
                let wanted = number::from_f64(Scalar::F16, near);
                assert!(Scalar::F16.same(Half::nearest(near).0.into(), wanted), "{near:e}");
            }
        }
    }
}
