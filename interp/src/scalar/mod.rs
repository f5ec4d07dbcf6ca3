//! The primitive operations on scalars. This is where `+` is evaluated.
//!
//! Each is a closure on Rust's own types, handed to a [`Visitor`]: the engine's makes a vectorised loop
//! of it, and [`function`]'s a function on bits. All are total, because the engine also runs them in
//! lanes that are not active. What is undefined is said in the recipes.

mod half;
mod transcendental;

use std::ops::{Add, Div, Mul, Sub};

use half::Half;
use sxir_grammar::{Op, Scalar, Scan, number};
use transcendental::transcendental;

/// A Rust type that stands for a [`Scalar`]. The unit type stands for an operand that is not there.
pub(crate) trait Lane: Copy + 'static {
    const BITS: u32;
    fn from_lane(bits: u64) -> Self;
    fn to_lane(self) -> u64;
}

pub(crate) trait Visitor: Sized {
    type Output;

    fn ternary<A: Lane, B: Lane, C: Lane, R: Lane>(
        self,
        f: impl Fn(A, B, C) -> R + Copy + Send + Sync + 'static,
    ) -> Self::Output;

    fn binary<A: Lane, R: Lane>(self, f: impl Fn(A, A) -> R + Copy + Send + Sync + 'static) -> Self::Output {
        self.ternary(move |a, b, ()| f(a, b))
    }

    fn unary<A: Lane, R: Lane>(self, f: impl Fn(A) -> R + Copy + Send + Sync + 'static) -> Self::Output {
        self.ternary(move |a, (), ()| f(a))
    }

    /// `quick` gives either the right answer or a NaN, and for a NaN `sure` is asked.
    fn hedged<T: Float>(
        self,
        quick: impl Fn(T, T) -> T + Copy + Send + Sync + 'static,
        sure: impl Fn(T, T) -> T + Copy + Send + Sync + 'static,
    ) -> Self::Output {
        self.binary(move |a, b| hedge(quick, sure, a, b))
    }
}

/// What [`Visitor::hedged`] means.
#[inline(always)]
pub(crate) fn hedge<T: Float>(quick: impl Fn(T, T) -> T, sure: impl Fn(T, T) -> T, a: T, b: T) -> T {
    let estimate = quick(a, b);
    if estimate.is_nan() { sure(a, b) } else { estimate }
}

/// A primitive, on bits.
pub(crate) type Function = Box<dyn Fn([u64; 3]) -> u64 + Send + Sync>;

/// Runs `$body` with `$T` as the Rust type for the scalar `$ty`, which is one of those listed.
macro_rules! with {
    ($ty:expr, $T:ident in [$($scalar:ident: $rust:ty),*], $body:expr) => {
        match $ty {
            $(Scalar::$scalar => { type $T = $rust; $body })*
            #[allow(unreachable_patterns)]
            other => unreachable!("no primitive of this kind takes {other}"),
        }
    };
    ($ty:expr, $T:ident in floats, $body:expr) => { with!($ty, $T in [F16: Half, F32: f32, F64: f64], $body) };
    ($ty:expr, $T:ident in integers, $body:expr) => {
        with!($ty, $T in [I8: i8, U8: u8, I16: i16, U16: u16, I32: i32, U32: u32, I64: i64, U64: u64], $body)
    };
    // For operations that do not care about the sign.
    ($ty:expr, $T:ident in words, $body:expr) => {
        with!(Scalar::integer($ty.bits().max(8), false), $T in [U8: u8, U16: u16, U32: u32, U64: u64], $body)
    };
    ($ty:expr, $T:ident in all, $body:expr) => {
        with!($ty, $T in [Bool: bool, I8: i8, U8: u8, I16: i16, U16: u16, I32: i32, U32: u32, I64: i64, U64: u64,
            F16: Half, F32: f32, F64: f64], $body)
    };
}

/// Hands `visitor` the primitive `op`, whose operands are of type `ty` and whose result is of type `result`.
pub(crate) fn primitive<V: Visitor>(op: Op, ty: Scalar, result: Scalar, visitor: V) -> V::Output {
    match op {
        Op::Select if result.bits() == 64 => visitor.ternary(|c: bool, a: u64, b: u64| if c { a } else { b }),
        Op::Select => visitor.ternary(|c: bool, a: u32, b: u32| if c { a } else { b }),
        Op::Bitcast => with!(ty, T in words, visitor.unary(|x: T| x)),
        Op::Convert => with!(ty, A in all, with!(result, R in all, visitor.unary(A::convert::<R>))),
        _ if op.is_transcendental() => {
            with!(ty, T in [F16: Half, F32: f32], transcendental::<T, V>(op, visitor))
        }
        _ if ty.is_float() => with!(ty, T in floats, float::<T, V>(op, visitor)),
        _ => integer(op, ty, visitor),
    }
}

fn integer<V: Visitor>(op: Op, ty: Scalar, v: V) -> V::Output {
    let or_all_ones = |found: bool, position: u32| if found { position } else { u32::MAX };
    match op {
        Op::Add => with!(ty, T in words, v.binary(T::wrapping_add)),
        Op::Sub => with!(ty, T in words, v.binary(T::wrapping_sub)),
        Op::Mul => with!(ty, T in words, v.binary(T::wrapping_mul)),
        Op::Div => with!(ty, T in integers, v.binary(|a: T, b: T| quotient(a, b, T::checked_div))),
        Op::Rem => with!(ty, T in integers, {
            v.binary(|a: T, b: T| a.wrapping_sub(b.wrapping_mul(quotient(a, b, T::checked_div))))
        }),
        Op::Neg => with!(ty, T in words, v.unary(T::wrapping_neg)),
        Op::Abs => with!(ty, T in [I8: i8, I16: i16, I32: i32, I64: i64], v.unary(T::wrapping_abs)),
        Op::Min => with!(ty, T in integers, v.binary(T::min)),
        Op::Max => with!(ty, T in integers, v.binary(T::max)),
        Op::MulHigh => with!(ty, T in [I32: i32, U32: u32, I64: i64, U64: u64], {
            v.binary(|a: T, b: T| (i128::from(a).wrapping_mul(i128::from(b)) >> T::BITS) as T)
        }),
        Op::Eq => with!(ty, T in words, v.binary(|a: T, b: T| a == b)),
        Op::Ne => with!(ty, T in words, v.binary(|a: T, b: T| a != b)),
        Op::Lt => with!(ty, T in integers, v.binary(|a: T, b: T| a < b)),
        Op::Le => with!(ty, T in integers, v.binary(|a: T, b: T| a <= b)),
        Op::Not => v.unary(|x: bool| !x),
        Op::BitAnd => with!(ty, T in words, v.binary(|a: T, b: T| a & b)),
        Op::BitOr => with!(ty, T in words, v.binary(|a: T, b: T| a | b)),
        Op::BitXor => with!(ty, T in words, v.binary(|a: T, b: T| a ^ b)),
        Op::BitNot => with!(ty, T in words, v.unary(|x: T| !x)),
        Op::Shl => with!(ty, T in words, v.binary(|x: T, count: T| x.wrapping_shl(count.to_lane() as u32))),
        Op::Shr => {
            with!(ty, T in integers, v.binary(|x: T, count: T| x.wrapping_shr(count.to_lane() as u32)))
        }
        Op::BitCount => v.unary(u32::count_ones),
        Op::BitReverse => v.unary(u32::reverse_bits),
        Op::FindLsb => v.unary(move |x: u32| or_all_ones(x != 0, x.trailing_zeros())),
        Op::FindMsb => v.unary(|x: u32| 31u32.wrapping_sub(x.leading_zeros())),
        _ => unreachable!("`{op}` is not a primitive on {ty}"),
    }
}

/// Processors divide vectors only of floats. An f64 has room for a quotient of 32 bits never to be rounded up to the next.
#[inline(always)]
fn quotient<T: Number>(a: T, b: T, divide: impl Fn(T, T) -> Option<T>) -> T {
    if T::BITS == 64 {
        divide(a, b).unwrap_or(b)
    } else {
        (a.convert::<f64>() / b.convert::<f64>()).convert()
    }
}

fn float<T: Float, V: Visitor>(op: Op, v: V) -> V::Output {
    let sign = 1 << (T::BITS - 1);
    match op {
        Op::Add => v.binary(|a: T, b: T| a + b),
        Op::Sub => v.binary(|a: T, b: T| a - b),
        Op::Mul => v.binary(|a: T, b: T| a * b),
        Op::Div => v.binary(|a: T, b: T| a / b),
        Op::Fma => v.ternary(T::fma),
        Op::Neg => v.unary(move |x: T| T::from_lane(x.to_lane() ^ sign)),
        Op::Abs => v.unary(move |x: T| T::from_lane(x.to_lane() & !sign)),
        // Equal numbers differ at most in the sign of zero, which the bits then settle.
        Op::Min => v.binary(|a: T, b: T| {
            if a == b {
                T::from_lane(a.to_lane() | b.to_lane())
            } else if a < b || b.is_nan() {
                a
            } else {
                b
            }
        }),
        Op::Max => v.binary(|a: T, b: T| {
            if a == b {
                T::from_lane(a.to_lane() & b.to_lane())
            } else if a > b || b.is_nan() {
                a
            } else {
                b
            }
        }),
        Op::Eq => v.binary(|a: T, b: T| a == b),
        Op::Ne => v.binary(|a: T, b: T| a != b),
        Op::Lt => v.binary(|a: T, b: T| a < b),
        Op::Le => v.binary(|a: T, b: T| a <= b),
        Op::Floor => v.unary(|x: T| x.apply(f32::floor, f64::floor)),
        Op::Ceil => v.unary(|x: T| x.apply(f32::ceil, f64::ceil)),
        Op::Trunc => v.unary(|x: T| x.apply(f32::trunc, f64::trunc)),
        Op::RoundEven => v.unary(|x: T| x.apply(f32::round_ties_even, f64::round_ties_even)),
        Op::Sqrt => v.unary(|x: T| x.apply(f32::sqrt, f64::sqrt)),
        _ => unreachable!("`{op}` is not a primitive on floats"),
    }
}

/// A primitive as a function on bits.
pub(crate) fn function(op: Op, ty: Scalar, result: Scalar) -> Function {
    struct OnBits;
    impl Visitor for OnBits {
        type Output = Function;

        fn ternary<A: Lane, B: Lane, C: Lane, R: Lane>(
            self,
            f: impl Fn(A, B, C) -> R + Send + Sync + 'static,
        ) -> Function {
            Box::new(move |[a, b, c]| f(A::from_lane(a), B::from_lane(b), C::from_lane(c)).to_lane())
        }
    }
    primitive(op, ty, result, OnBits)
}

/// Reduces or scans some values in place, in runs of the given size, each from the given identity.
pub(crate) type Scanner = Box<dyn Fn(Scan, u64, usize, &mut [u64])>;

pub(crate) fn scanner(combiner: Op, ty: Scalar) -> Scanner {
    struct Scanning;
    impl Visitor for Scanning {
        type Output = Scanner;

        fn ternary<A: Lane, B: Lane, C: Lane, R: Lane>(self, _: impl Fn(A, B, C) -> R) -> Scanner {
            unreachable!("a combiner has two operands")
        }

        fn binary<A: Lane, R: Lane>(self, f: impl Fn(A, A) -> R + 'static) -> Scanner {
            let combine = move |so_far, value| f(A::from_lane(so_far), A::from_lane(value)).to_lane();
            Box::new(move |scan, identity, size, values| {
                for run in values.chunks_mut(size) {
                    let mut so_far = identity;
                    for value in &mut *run {
                        let before = so_far;
                        so_far = combine(before, *value);
                        *value = if scan == Scan::Exclusive { before } else { so_far };
                    }
                    if let Scan::Reduce | Scan::Cluster(_) = scan {
                        run.fill(so_far);
                    }
                }
            })
        }
    }
    if ty.is_float() {
        with!(ty, T in floats, float::<T, _>(combiner, Scanning))
    } else {
        integer(combiner, ty, Scanning)
    }
}

/// The value that a reduction by `combiner` starts from.
pub fn identity(combiner: Op, ty: Scalar) -> u64 {
    match combiner {
        Op::Add | Op::BitOr | Op::BitXor => 0,
        Op::BitAnd => ty.mask(),
        Op::Mul => number::from_f64(ty, 1.0),
        Op::Min if ty.is_float() => ty.infinity(),
        Op::Max if ty.is_float() => ty.infinity() | ty.sign_bit(),
        Op::Min => ty.range().1 as u64,
        Op::Max => ty.range().0 as u64 & ty.mask(),
        _ => unreachable!("`{combiner}` does not reduce"),
    }
}

/// Conversion between any two scalar types, by way of the widest of the source's kind.
pub(crate) trait Number: Lane {
    fn convert<R: Number>(self) -> R;
    fn from_signed(x: i64) -> Self;
    fn from_unsigned(x: u64) -> Self;
    fn from_float(x: f64) -> Self;
}

macro_rules! lanes {
    ($($T:ty, $bits:literal bits: $from_lane:expr, $to_lane:expr;)*) => {$(
        impl Lane for $T {
            const BITS: u32 = $bits;
            #[inline(always)]
            fn from_lane(bits: u64) -> Self { ($from_lane)(bits) }
            #[inline(always)]
            fn to_lane(self) -> u64 { ($to_lane)(self) }
        }
    )*};
}

lanes! {
    (), 0 bits: |_| (), |()| 0;
    bool, 1 bits: |bits| bits != 0, u64::from;
    u8, 8 bits: |bits| bits as u8, u64::from;
    u16, 16 bits: |bits| bits as u16, u64::from;
    u32, 32 bits: |bits| bits as u32, u64::from;
    u64, 64 bits: u64::from, u64::from;
    i8, 8 bits: |bits| bits as i8, |x| u64::from(x as u8);
    i16, 16 bits: |bits| bits as i16, |x| u64::from(x as u16);
    i32, 32 bits: |bits| bits as i32, |x| u64::from(x as u32);
    i64, 64 bits: u64::cast_signed, i64::cast_unsigned;
    Half, 16 bits: |bits| Half(bits as u16), |x: Half| x.0.into();
    f32, 32 bits: |bits| f32::from_bits(bits as u32), |x: f32| x.to_bits().into();
    f64, 64 bits: f64::from_bits, f64::to_bits;
}

/// Each type with the way out of it, the way into it from what `as` can give, and the way into it from a float.
macro_rules! numbers {
    ($($($T:ty),*: $via:ident, $into:expr, $from_float:expr;)*) => {$($(
        impl Number for $T {
            #[inline(always)]
            fn convert<R: Number>(self) -> R { R::$via(self.into()) }
            #[inline(always)]
            fn from_signed(x: i64) -> Self { ($into)(x as _) }
            #[inline(always)]
            fn from_unsigned(x: u64) -> Self { ($into)(x as _) }
            #[inline(always)]
            fn from_float(x: f64) -> Self { ($from_float)(x) }
        }
    )*)*};
}

numbers! {
    i8, i16, i32: from_signed, |x: Self| x, |x| truncated(x, Self::MIN.into(), Self::MAX.into()) as Self;
    u8, u16, u32: from_unsigned, |x: Self| x, |x| truncated(x, 0.0, Self::MAX.into()) as Self;
    i64: from_signed, |x: Self| x, |x| x as Self;
    u64: from_unsigned, |x: Self| x, |x| x as Self;
    f32, f64: from_float, |x: Self| x, |x| x as Self;
    Half: from_float, Half::nearest, Half::nearest;
    bool: from_unsigned, |x: f64| x != 0.0, |x| x != 0.0;
}

/// Adding this to an f64 of less than 2^51 rounds it to a whole number, and leaves that in its low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// What `as` does, in a way that can be vectorised.
#[inline(always)]
fn truncated(x: f64, least: f64, greatest: f64) -> u32 {
    (if x.is_nan() { 0.0 } else { x.clamp(least, greatest) }.trunc() + ROUNDER).to_bits() as u32
}

pub(crate) trait Float:
    Number + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// One function in both widths. f32 serves f16 too: it is wide enough that rounding twice is harmless.
    #[inline(always)]
    fn apply(self, single: impl Fn(f32) -> f32, double: impl Fn(f64) -> f64) -> Self {
        if Self::BITS == 64 { double(self.convert()).convert() } else { single(self.convert()).convert() }
    }

    #[inline(always)]
    fn fma(self, b: Self, c: Self) -> Self {
        match Self::BITS {
            32 => f32::mul_add(self.convert(), b.convert(), c.convert()).convert(),
            _ => f64::mul_add(self.convert(), b.convert(), c.convert()).convert(),
        }
    }

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

impl Float for Half {}
impl Float for f32 {}
impl Float for f64 {}

/// Whether one bool settles a primitive, whatever the other is. Shader compilers evaluate both sides of a `&&` that has no effects,
/// so there the other may be undefined.
pub(crate) fn absorbs(op: Op, ty: Scalar, bits: u64) -> bool {
    ty == Scalar::Bool && matches!((op, bits), (Op::BitAnd, 0) | (Op::BitOr, 1))
}
