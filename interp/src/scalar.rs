//! The primitive operations on scalars. This is where `+` is evaluated.
//!
//! Each is a closure on Rust's own types, handed to a [`Visitor`]: the engine's makes a vectorised loop
//! of it, and [`function`]'s a function on bits. All are total, because the engine also runs them in
//! lanes that are not active. What is undefined is said in the recipes.

use std::ops::{Add, Div, Mul, Sub};

use half::f16;
use sxir_grammar::{Op, Scalar, number};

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

    /// An operation so slow that it is only worth running where it is needed.
    fn costly(self, f: Function) -> Self::Output;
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
    ($ty:expr, $T:ident in floats, $body:expr) => { with!($ty, $T in [F16: f16, F32: f32, F64: f64], $body) };
    ($ty:expr, $T:ident in integers, $body:expr) => {
        with!($ty, $T in [I8: i8, U8: u8, I16: i16, U16: u16, I32: i32, U32: u32, I64: i64, U64: u64], $body)
    };
    // For operations that do not care about the sign.
    ($ty:expr, $T:ident in words, $body:expr) => {
        with!(Scalar::integer($ty.bits().max(8), false), $T in [U8: u8, U16: u16, U32: u32, U64: u64], $body)
    };
    ($ty:expr, $T:ident in all, $body:expr) => {
        with!($ty, $T in [Bool: bool, I8: i8, U8: u8, I16: i16, U16: u16, I32: i32, U32: u32, I64: i64, U64: u64,
            F16: f16, F32: f32, F64: f64], $body)
    };
}

/// Hands `visitor` the primitive `op`, whose operands are of type `ty` and whose result is of type `result`.
pub(crate) fn primitive<V: Visitor>(op: Op, ty: Scalar, result: Scalar, visitor: V) -> V::Output {
    match op {
        Op::Select if result.bits() == 64 => visitor.ternary(|c: bool, a: u64, b: u64| if c { a } else { b }),
        Op::Select => visitor.ternary(|c: bool, a: u32, b: u32| if c { a } else { b }),
        Op::Bitcast => with!(ty, T in words, visitor.unary(|x: T| x)),
        Op::Convert => with!(ty, A in all, with!(result, R in all, visitor.unary(A::convert::<R>))),
        _ if op.is_transcendental() => visitor.costly(transcendental(op, ty)),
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
        Op::Div => with!(ty, T in integers, v.binary(|a: T, b: T| a.checked_div(b).unwrap_or(0))),
        Op::Rem => with!(ty, T in integers, v.binary(|a: T, b: T| a.checked_rem(b).unwrap_or(0))),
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

/// Correctly rounded for f32 by pxfm, which gives the same on every host. An f16 is rounded from that.
fn transcendental(op: Op, ty: Scalar) -> Function {
    let f: fn(f32, f32) -> f32 = match op {
        Op::Sin => |x, _| pxfm::f_sinf(x),
        Op::Cos => |x, _| pxfm::f_cosf(x),
        Op::Tan => |x, _| pxfm::f_tanf(x),
        Op::Asin => |x, _| pxfm::f_asinf(x),
        Op::Acos => |x, _| pxfm::f_acosf(x),
        Op::Atan => |x, _| pxfm::f_atanf(x),
        Op::Atan2 => pxfm::f_atan2f,
        Op::Sinh => |x, _| pxfm::f_sinhf(x),
        Op::Cosh => |x, _| pxfm::f_coshf(x),
        Op::Tanh => |x, _| pxfm::f_tanhf(x),
        Op::Asinh => |x, _| pxfm::f_asinhf(x),
        Op::Acosh => |x, _| pxfm::f_acoshf(x),
        Op::Atanh => |x, _| pxfm::f_atanhf(x),
        Op::Exp => |x, _| pxfm::f_expf(x),
        Op::Exp2 => |x, _| pxfm::f_exp2f(x),
        Op::Log => |x, _| pxfm::f_logf(x),
        Op::Log2 => |x, _| pxfm::f_log2f(x),
        Op::Pow => pxfm::f_powf,
        _ => unreachable!("`{op}` is not transcendental"),
    };
    with!(ty, T in [F16: f16, F32: f32], Box::new(move |[x, y, _]| {
        f(T::from_lane(x).convert(), T::from_lane(y).convert()).convert::<T>().to_lane()
    }))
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

        fn costly(self, f: Function) -> Function {
            f
        }
    }
    primitive(op, ty, result, OnBits)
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
trait Number: Lane {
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
    f16, 16 bits: |bits| f16::from_bits(bits as u16), |x: f16| x.to_bits().into();
    f32, 32 bits: |bits| f32::from_bits(bits as u32), |x: f32| x.to_bits().into();
    f64, 64 bits: f64::from_bits, f64::to_bits;
}

/// Each type with the way out of it, and the way into it from what `as` can give.
macro_rules! numbers {
    ($($($T:ty),*: $via:ident, $into:expr;)*) => {$($(
        impl Number for $T {
            #[inline(always)]
            fn convert<R: Number>(self) -> R { R::$via(self.into()) }
            #[inline(always)]
            fn from_signed(x: i64) -> Self { ($into)(x as _) }
            #[inline(always)]
            fn from_unsigned(x: u64) -> Self { ($into)(x as _) }
            #[inline(always)]
            fn from_float(x: f64) -> Self { ($into)(x as _) }
        }
    )*)*};
}

numbers! {
    i8, i16, i32, i64: from_signed, std::convert::identity::<Self>;
    u8, u16, u32, u64: from_unsigned, std::convert::identity::<Self>;
    f32, f64: from_float, std::convert::identity::<Self>;
    f16: from_float, number::to_f16;
    bool: from_unsigned, |x: f64| x != 0.0;
}

trait Float:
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

impl Float for f16 {}
impl Float for f32 {}
impl Float for f64 {}

/// Whether one bool settles a primitive, whatever the other is. Shader compilers evaluate both sides of a `&&` that has no effects,
/// so there the other may be undefined.
pub(crate) fn absorbs(op: Op, ty: Scalar, bits: u64) -> bool {
    ty == Scalar::Bool && matches!((op, bits), (Op::BitAnd, 0) | (Op::BitOr, 1))
}
