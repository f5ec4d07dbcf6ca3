//! Recipes for arithmetic, comparisons, bits, conversions and maths.
//!
//! A recipe may become a target's instructions, so within one no shift is ever by the whole width.

use std::f64::consts::PI;

use sxir_grammar::{Op, Scalar, Ty, number};

use super::BreachKind::{Behaviour, Divisor, Value};
use super::term::{Term, reduce};
use super::{Operand, componentwise};

pub(super) fn define<'r>(op: Op, operands: &[Operand<'r>], result: Ty) -> Vec<Term<'r>> {
    let whole = &operands[0].scalars;
    let to = result.scalar().unwrap_or(Scalar::Bool);
    match op {
        Op::Any => vec![reduce(whole.clone(), Op::BitOr)],
        Op::All => vec![reduce(whole.clone(), Op::BitAnd)],
        Op::Bitcast => bitcast(whole, to),
        Op::Convert => componentwise(operands, |x| convert(x[0], to)),
        Op::PackedDot => {
            let products = bytes(whole[0])
                .zip(bytes(operands[1].scalars[0]))
                .map(|(a, b)| a.bitcast(to) * b.bitcast(to));
            vec![reduce(products, Op::Add)]
        }
        Op::PackUnorm4x8 => pack(whole, Scalar::U8),
        Op::PackSnorm4x8 => pack(whole, Scalar::I8),
        Op::PackUnorm2x16 => pack(whole, Scalar::U16),
        Op::PackSnorm2x16 => pack(whole, Scalar::I16),
        Op::PackHalf2x16 => bitcast(&componentwise(operands, |x| x[0].to(Scalar::F16)), Scalar::U32),
        Op::UnpackUnorm4x8 => unpack(whole[0], Scalar::U8),
        Op::UnpackSnorm4x8 => unpack(whole[0], Scalar::I8),
        Op::UnpackUnorm2x16 => unpack(whole[0], Scalar::U16),
        Op::UnpackSnorm2x16 => unpack(whole[0], Scalar::I16),
        Op::UnpackHalf2x16 => {
            bitcast(whole, Scalar::F16).into_iter().map(|half| half.to(Scalar::F32)).collect()
        }
        Op::AddCarry | Op::SubBorrow | Op::Modf | Op::Frexp => {
            let (first, second): (Vec<_>, Vec<_>) =
                componentwise(operands, |args| pair(op, args)).into_iter().unzip();
            [first, second].concat()
        }
        _ => componentwise(operands, |args| component(op, args)),
    }
}

fn component<'r>(op: Op, args: &[Term<'r>]) -> Term<'r> {
    let x = args[0];
    let is_float = x.ty.is_float();
    match (op, &args[1..]) {
        (Op::Div | Op::Rem, &[y]) if !is_float => x.apply(op, &[divisor(x, y)]),
        (Op::Rem, &[y]) => x - y * (x / y).unary(Op::Trunc),
        (Op::Mod, &[y]) if is_float => x - y * (x / y).unary(Op::Floor),
        (Op::Mod, &[y]) => {
            let rem = component(Op::Rem, args);
            if x.ty.is_signed() { (rem.ne(0) & (rem ^ y).lt(0)).select(rem + y, rem) } else { rem }
        }
        (Op::Sign, _) => x.gt(0).select(x.number(1), x.lt(0).select(x.number(-1), x)),
        (Op::Clamp, &[low, high]) => x.max(low).min(high).provided(
            !low.gt(high),
            Value,
            "`clamp` was given a low of {0} above its high of {1}",
            [low, high],
        ),
        (Op::MulHigh, &[y]) if x.ty.bits() < 32 => {
            let wide = Scalar::integer(32, x.ty.is_signed());
            ((x.to(wide) * y.to(wide)) >> x.ty.bits()).to(x.ty)
        }

        (Op::AddSaturating, &[y]) if !x.ty.is_signed() => x + y.min(!x),
        (Op::AddSaturating, &[y]) => {
            // The room on each side is worked out so that it cannot wrap.
            let (least, greatest) = (x.bits(x.ty.sign_bit()), x.bits(x.ty.sign_bit() - 1));
            x + y.max(least - x.min(0)).min(greatest - x.max(0))
        }
        (Op::Eq, &[y]) => x.eq(y),
        (Op::Ne, &[y]) => x.ne(y),
        (Op::Lt, &[y]) => x.lt(y),
        (Op::Le, &[y]) => x.le(y),
        (Op::Gt, &[y]) => x.gt(y),
        (Op::Ge, &[y]) => x.ge(y),
        (Op::IsNan, _) => x.ne(x),
        (Op::IsInf, _) => x.unary(Op::Abs).eq(f64::INFINITY),
        (Op::Select, &[then, otherwise]) => x.select(then, otherwise),

        (Op::Shl | Op::Shr, &[count]) => {
            let width = count.number(x.ty.bits());
            let fits = count.unsigned().lt(width.unsigned());
            x.apply(op, &[count.to(x.ty)]).provided(
                fits,
                Value,
                "a shift by {0} is outside the width of {1} bits",
                [count, width],
            )
        }
        (Op::BitCount | Op::BitReverse | Op::FindLsb | Op::FindMsb, _) => bit_scan(op, x),
        (Op::BitExtract, &[offset, count]) => {
            // Up to the top and down again, so that a signed field brings its sign with it.
            let (above, below) = ((x.number(x.ty.bits()) - count.to(x.ty)), offset.to(x.ty));
            in_field(count.eq(0).select(x.number(0), (x << (above - below)) >> above), offset, count)
        }
        (Op::BitInsert, &[field, offset, count]) => {
            let (bits, below) = (x.unsigned(), offset.to(x.ty.unsigned()));
            let mask = (bits.bits(u64::MAX) >> (bits.number(x.ty.bits()) - count.to(bits.ty))) << below;
            let merged = (bits & !mask) | ((field.unsigned() << below) & mask);
            in_field(count.eq(0).select(x, merged.bitcast(x.ty)), offset, count)
        }

        (Op::QuantizeF16, _) => {
            let rounded = x.to(Scalar::F16).to(x.ty);
            rounded.unary(Op::Abs).lt(2f64.powi(-14)).select(rounded * 0.0, rounded)
        }
        (Op::Round, _) => {
            let whole = x.unary(Op::Trunc);
            (x - whole).unary(Op::Abs).ge(0.5).select(whole + component(Op::Sign, args), whole)
        }
        (Op::Fract, _) => x - x.unary(Op::Floor),
        (Op::Ldexp, &[exponent]) => ldexp(x, exponent),
        (Op::Mix, &[y, t]) => x * (t.number(1) - t) + y * t,
        (Op::Step, &[y]) => y.lt(x).select(x.number(0), 1),
        (Op::Smoothstep, &[high, y]) => {
            let t = ((y - x) / (high - x)).max(0).min(1);
            t * t * (t.number(3) - t * 2)
        }
        (Op::InverseSqrt, _) => x.number(1) / x.unary(Op::Sqrt),
        (Op::Radians, _) => x * (PI / 180.0),
        (Op::Degrees, _) => x * (180.0 / PI),
        // What is left is a primitive, or else `scalar::primitive` says so.
        (_, others) => x.apply(op, others),
    }
}

fn pair<'r>(op: Op, args: &[Term<'r>]) -> (Term<'r>, Term<'r>) {
    match (op, args) {
        (Op::AddCarry, &[a, b]) => {
            let sum = a + b;
            (sum, sum.lt(a).to(a.ty))
        }
        (Op::SubBorrow, &[a, b]) => (a - b, a.lt(b).to(a.ty)),
        (Op::Modf, &[x]) => {
            let whole = x.unary(Op::Trunc);
            // The difference would be a NaN for an infinity, and lose the sign of a zero.
            let signed_zero = x.max(-0.5).min(0.5).unary(Op::Trunc);
            (x.eq(whole).select(signed_zero, x - whole), whole)
        }
        (Op::Frexp, &[x]) => frexp(x),
        _ => unreachable!("`{op}` has one result"),
    }
}

/// `y`, provided that `x` can be divided by it.
fn divisor<'r>(x: Term<'r>, y: Term<'r>) -> Term<'r> {
    let y = y.provided(y.ne(0), Divisor, "{0} is divided by zero", [x, y]);
    if !x.ty.is_signed() {
        return y;
    }
    y.provided(
        y.ne(-1) | x.ne(x.bits(x.ty.sign_bit())),
        Behaviour,
        "{0} divided by {1} does not fit in its type",
        [x, y],
    )
}

fn in_field<'r>(value: Term<'r>, offset: Term<'r>, count: Term<'r>) -> Term<'r> {
    let width = count.number(value.ty.bits());
    let fits = count.le(width) & offset.le(width - count);
    value.provided(
        fits,
        Value,
        "a field of {1} bits at offset {0} passes the top of its integer",
        [offset, count],
    )
}

/// Counting, finding and reversing bits are primitive for u32 only, as they are in Vulkan.
fn bit_scan(op: Op, x: Term) -> Term {
    let width = x.ty.bits();
    let bits = if op == Op::FindMsb && x.ty.is_signed() { x ^ (x >> (width - 1)) } else { x }.unsigned();
    let low = bits.to(Scalar::U32).unary(op);
    if width < 64 {
        return if op == Op::BitReverse && width < 32 { low >> (32 - width) } else { low }.to(x.ty);
    }
    let high = (bits >> 32).to(Scalar::U32).unary(op);
    // "None" is all ones, which `| 32` leaves alone, and which is the greatest u32 and the least i32 here.
    match op {
        Op::BitCount => (low + high).to(x.ty),
        Op::BitReverse => (low.to(x.ty) << 32) | high.to(x.ty),
        Op::FindLsb => low.min(high | 32).to(Scalar::I32).to(x.ty),
        _ => low.to(Scalar::I32).max((high | 32).to(Scalar::I32)).to(x.ty),
    }
}

fn convert(x: Term, to: Scalar) -> Term {
    if !x.ty.is_float() || !to.is_integer() {
        return x.to(to);
    }
    // Both ends are powers of two, so they are exact, or else too great for an f16 to pass.
    let (least, greatest) = to.range();
    let least = (least as f64).max(-number::to_f64(x.ty, x.ty.infinity() - 1));
    let fits = x.unary(Op::Trunc).ge(least) & x.lt((greatest + 1) as f64);
    x.provided(fits, Behaviour, "{0} is outside the range of the integer it is converted to", [x, x]).to(to)
}

fn bitcast<'r>(parts: &[Term<'r>], to: Scalar) -> Vec<Term<'r>> {
    let (from, word) = (parts[0].ty.bits(), to.unsigned());
    if from == to.bits() {
        return parts.iter().map(|part| part.bitcast(to)).collect();
    }
    if from > to.bits() {
        let pieces = |part: Term<'r>| {
            (0..from).step_by(to.bits() as usize).map(move |low| (part >> low).to(word).bitcast(to))
        };
        return parts.iter().flat_map(|part| pieces(part.unsigned())).collect();
    }
    let join = |pieces: &[Term<'r>]| {
        reduce(
            pieces.iter().zip(0..).map(|(piece, index)| piece.unsigned().to(word) << (index * from)),
            Op::BitOr,
        )
    };
    parts.chunks((to.bits() / from) as usize).map(|pieces| join(pieces).bitcast(to)).collect()
}

/// Normalised integers, each the size of a `field`. The work is all in 32 bits, which every target has.
fn pack<'r>(components: &[Term<'r>], field: Scalar) -> Vec<Term<'r>> {
    let fields = components.iter().zip(0..).map(|(x, index)| {
        let scaled = x.max(if field.is_signed() { -1 } else { 0 }).min(1) * field.range().1 as f64;
        (scaled.unary(Op::RoundEven).to(Scalar::I32).unsigned() & field.mask() as u32)
            << (index * field.bits())
    });
    vec![reduce(fields, Op::BitOr)]
}

/// The bytes of a word, each extended as the word's sign says.
fn bytes(word: Term) -> impl Iterator<Item = Term> {
    (0..4).map(move |index| (word << (24 - 8 * index)) >> 24)
}

fn unpack(packed: Term, field: Scalar) -> Vec<Term> {
    let packed = packed.bitcast(Scalar::integer(32, field.is_signed()));
    let fields =
        (1..=32 / field.bits()).map(|index| (packed << (32 - index * field.bits())) >> (32 - field.bits()));
    fields.map(|number| (number.to(Scalar::F32) / field.range().1 as f64).max(-1)).collect()
}

fn exponent_bias(ty: Scalar) -> i32 {
    (ty.infinity() >> ty.fraction_bits() >> 1) as i32
}

/// Scales in up to three steps, since 2^exponent itself may not be a float. Going down, each step stops
/// short of the denormals, so that only the last one rounds.
fn ldexp<'r>(mut x: Term<'r>, mut exponent: Term<'r>) -> Term<'r> {
    if x.ty == Scalar::F16 {
        return (x.to(Scalar::F32) * power_of_two(exponent.max(-60).min(60), Scalar::F32)).to(x.ty);
    }
    let bias = exponent_bias(x.ty);
    let down = 2 - bias + x.ty.fraction_bits() as i32;
    for _ in 0..2 {
        let step = exponent
            .gt(bias)
            .select(exponent.number(bias), exponent.lt(1 - bias).select(exponent.number(down), 0));
        (x, exponent) = (x * power_of_two(step, x.ty), exponent - step);
    }
    x * power_of_two(exponent.max(1 - bias).min(bias), x.ty)
}

fn power_of_two(exponent: Term, ty: Scalar) -> Term {
    ((exponent + exponent_bias(ty)).to(ty.unsigned()) << ty.fraction_bits()).bitcast(ty)
}

fn frexp(x: Term) -> (Term, Term) {
    let (bias, fraction) = (exponent_bias(x.ty), x.ty.fraction_bits());
    let is_denormal = x.unary(Op::Abs).lt(x.bits(1 << fraction));
    let bits = is_denormal.select(x * 2f64.powi(fraction as i32), x).unsigned();
    let field = bits.bits(x.ty.infinity());
    let significand = ((bits & !field) | x.number(0.5).unsigned()).bitcast(x.ty);
    let biased = ((bits & field) >> fraction).to(Scalar::I32);
    let exponent = biased - (bias - 1) - is_denormal.select(biased.number(fraction), 0);
    let is_ordinary = x.ne(0) & (bits & field).ne(field);
    (is_ordinary.select(significand, x), is_ordinary.select(exponent, 0))
}
