//! Scalars as text, exactly. A literal stays text until its type is known, and is then parsed straight
//! to that type: going by way of f64 would round twice.

use half::f16;
use rustc_apfloat::ieee::{Double, Half, Single};
use rustc_apfloat::{Float, Round};

use crate::{Scalar, Word};

/// Whether an atom is a literal rather than a name.
pub fn is_literal(atom: &str) -> bool {
    let unsigned = atom.strip_prefix(['-', '+']).unwrap_or(atom);
    unsigned.strip_prefix('.').unwrap_or(unsigned).starts_with(|c: char| c.is_ascii_digit())
        || matches!(unsigned, "inf" | "nan")
        || unsigned.starts_with("nan:")
        || matches!(atom, "true" | "false")
}

/// The type that a literal has when nothing says otherwise.
pub fn default_type(literal: &str) -> Scalar {
    let marks: &[char] =
        if literal.contains(['x', 'X']) { &['.', 'p', 'P', 'n'] } else { &['.', 'e', 'E', 'n'] };
    match literal {
        "true" | "false" => Scalar::Bool,
        _ if literal.contains(marks) => Scalar::F32,
        _ => Scalar::I32,
    }
}

/// The bits of `literal` as a `ty`, or why it is not one.
pub fn parse(literal: &str, ty: Scalar) -> Result<u64, String> {
    let written = default_type(literal);
    if (written == Scalar::Bool) != (ty == Scalar::Bool) {
        return Err(format!("found `{literal}`, wanted {}", a(ty)));
    }
    if ty == Scalar::Bool {
        return Ok((literal == "true").into());
    }
    let negative = literal.starts_with('-');
    let digits = literal.strip_prefix(['-', '+']).unwrap_or(literal).replace('_', "").to_ascii_lowercase();
    if !is_well_formed(&digits) {
        let typed = Scalar::words().find_map(|ty| Some((ty, literal.strip_suffix(ty)?)));
        return Err(match typed {
            Some((ty, number)) => format!("`{literal}` is not a number: write `({ty} {number})`"),
            None => format!("`{literal}` is not a number"),
        });
    }
    if ty.is_float() {
        let magnitude =
            parse_float(&digits, ty).ok_or_else(|| format!("`{literal}` does not fit in {}", a(ty)))?;
        return Ok(magnitude | if negative { ty.sign_bit() } else { 0 });
    }
    if written == Scalar::F32 {
        return Err(format!("found the float `{literal}`, wanted {}", a(ty)));
    }
    let (radix, digits) = split_radix(&digits);
    let number = u64::from_str_radix(digits, radix).map(i128::from).map(|n| if negative { -n } else { n });
    let (least, greatest) = ty.range();
    // Hexadecimal and binary spell out bits, so they may set the sign bit.
    let limit = if radix == 10 { greatest } else { ty.mask().into() };
    match number {
        Ok(number) if (least..=limit).contains(&number) => Ok(number as u64 & ty.mask()),
        _ => Err(format!("`{literal}` does not fit in {}, which holds {least} to {greatest}", a(ty))),
    }
}

/// "a u32", "an f32".
pub fn a(ty: Scalar) -> String {
    format!("{} {ty}", if ty.is_float() || ty.is_signed() { "an" } else { "a" })
}

fn split_radix(digits: &str) -> (u32, &str) {
    let prefixed = |prefix, radix| Some((radix, digits.strip_prefix(prefix)?));
    prefixed("0x", 16).or_else(|| prefixed("0b", 2)).unwrap_or((10, digits))
}

fn is_well_formed(digits: &str) -> bool {
    let all = |text: &str, radix| !text.is_empty() && text.chars().all(|c| c.is_digit(radix));
    if let Some(payload) = digits.strip_prefix("nan:0x") {
        return all(payload, 16);
    }
    let (radix, rest) = split_radix(digits);
    let (mantissa, exponent) = rest.split_once(if radix == 16 { 'p' } else { 'e' }).unwrap_or((rest, "0"));
    matches!(digits, "inf" | "nan")
        || radix == 2 && all(rest, 2)
        || radix != 2
            && all(&mantissa.replacen('.', "", 1), radix)
            && all(exponent.strip_prefix(['-', '+']).unwrap_or(exponent), 10)
}

/// A well-formed magnitude, unless it is too great for `ty`.
fn parse_float(digits: &str, ty: Scalar) -> Option<u64> {
    fn exactly<F: Float>(text: &str) -> Option<u64> {
        Some(F::from_str_r(text, Round::NearestTiesToEven).ok()?.value.to_bits() as u64)
    }
    if let Some(payload) = digits.strip_prefix("nan:0x") {
        return u64::from_str_radix(payload, 16).ok().filter(|&bits| bits <= ty.mask() && ty.is_nan(bits));
    }
    let (radix, rest) = split_radix(digits);
    let text = match radix {
        2 => u128::from_str_radix(rest, 2).ok()?.to_string(),
        16 if !digits.contains('p') => format!("{digits}p0"),
        _ => digits.to_owned(),
    };
    let bits = match (digits, ty) {
        ("inf", _) => return Some(ty.infinity()),
        ("nan", _) => return Some(quiet_nan(ty)),
        (_, Scalar::F16) => exactly::<Half>(&text)?,
        (_, Scalar::F32) if radix == 16 => exactly::<Single>(&text)?,
        (_, Scalar::F32) => text.parse::<f32>().ok()?.to_bits().into(),
        _ if radix == 16 => exactly::<Double>(&text)?,
        _ => text.parse::<f64>().ok()?.to_bits(),
    };
    (bits != ty.infinity()).then_some(bits)
}

pub fn quiet_nan(ty: Scalar) -> u64 {
    ty.infinity() | 1 << (ty.fraction_bits() - 1)
}

/// The shortest literal that [`parse`] takes back to `bits`.
pub fn format(ty: Scalar, bits: u64) -> String {
    match ty {
        Scalar::Bool => (bits != 0).to_string(),
        _ if ty.is_integer() => ty.to_i128(bits).to_string(),
        _ if bits == quiet_nan(ty) => "nan".to_owned(),
        _ if ty.is_nan(bits) => format!("nan:{bits:#x}"),
        Scalar::F16 => {
            let rounded = (0..=4).map(|digits| format!("{:.digits$e}", to_f64(ty, bits)));
            let shortest = rounded.into_iter().find(|text| parse(text, ty) == Ok(bits));
            format!("{:?}", shortest.and_then(|text| text.parse::<f64>().ok()).expect("five digits suffice"))
        }
        Scalar::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        _ => format!("{:?}", f64::from_bits(bits)),
    }
}

/// How many steps of their type two numbers are apart: for floats, ulp.
pub fn distance(ty: Scalar, one: u64, other: u64) -> u64 {
    let rank = |bits: u64| match ty.is_float() {
        true => i128::from(bits & !ty.sign_bit()) * if bits & ty.sign_bit() == 0 { 1 } else { -1 },
        false => ty.to_i128(bits),
    };
    rank(one).abs_diff(rank(other)) as u64
}

#[inline]
pub fn to_f64(ty: Scalar, bits: u64) -> f64 {
    match ty {
        Scalar::F16 => f16::from_bits(bits as u16).to_f64(),
        Scalar::F32 => f32::from_bits(bits as u32).into(),
        Scalar::F64 => f64::from_bits(bits),
        _ => ty.to_i128(bits) as f64,
    }
}

/// The `ty` nearest to `number`; for an integer type, `number` wrapped.
#[inline]
pub fn from_f64(ty: Scalar, number: f64) -> u64 {
    match ty {
        Scalar::F16 => to_f16(number).to_bits().into(),
        Scalar::F32 => (number as f32).to_bits().into(),
        Scalar::F64 => number.to_bits(),
        _ => number as i128 as u64 & ty.mask(),
    }
}

/// The half crate's own conversion misrounds just above a tie. Rounding to odd on the way through f32
/// keeps the evidence that a number was not one.
pub fn to_f16(number: f64) -> f16 {
    let single = number as f32;
    if f64::from(single) == number || !single.is_finite() {
        return f16::from_f32(single);
    }
    let toward_zero = single.to_bits() - u32::from(f64::from(single).abs() > number.abs());
    f16::from_f32(f32::from_bits(toward_zero | 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_read_as_a_person_expects() {
        for (literal, ty, bits) in [
            ("1e-5", Scalar::F32, 1e-5f32.to_bits().into()),
            ("0xFF", Scalar::U8, 255),
            ("0xFF", Scalar::I8, 255),
            ("0xFF", Scalar::F32, 255f32.to_bits().into()),
            ("0x1e", Scalar::I32, 30),
            ("1_000", Scalar::U32, 1000),
            ("-0b101", Scalar::I16, 0xfffb),
            ("-.5", Scalar::F64, (-0.5f64).to_bits()),
            ("-0", Scalar::F32, 0x8000_0000),
            ("0x1.8p3", Scalar::F32, 12f32.to_bits().into()),
            ("7.038531e-26", Scalar::F32, 0x15ae_43fd),
            ("1.00048828125000001", Scalar::F16, 0x3c01),
            ("18446744073709551615", Scalar::U64, u64::MAX),
        ] {
            assert_eq!(parse(literal, ty), Ok(bits), "{literal} as {ty}");
        }
    }

    #[test]
    fn bad_literals_are_refused() {
        for (literal, ty) in [
            ("1e", Scalar::F32),
            ("1.2.3", Scalar::F32),
            ("1e39", Scalar::F32),
            ("65520", Scalar::F16),
            ("1e99999999999999999999", Scalar::F16),
            ("nan:0x1", Scalar::F32),
            ("128", Scalar::I8),
            ("-1", Scalar::U32),
            ("1.0", Scalar::U32),
            ("0x", Scalar::U32),
            ("1", Scalar::Bool),
        ] {
            assert!(parse(literal, ty).is_err(), "{literal} as {ty}");
        }
    }

    #[test]
    fn f16_rounds_once() {
        for below in 0..0x7bff_u16 {
            let tie = (f16::from_bits(below).to_f64() + f16::from_bits(below + 1).to_f64()) / 2.0;
            let rounded = [tie.next_down(), tie, tie.next_up()].map(|number| to_f16(number).to_bits());
            assert_eq!(rounded, [below, below + below % 2, below + 1]);
        }
    }

    #[test]
    fn every_float_round_trips() {
        for step in 0..=0xffff_u64 {
            let scattered = step.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            for (ty, bits) in [(Scalar::F16, step), (Scalar::F32, scattered >> 32), (Scalar::F64, scattered)]
            {
                let text = format(ty, bits);
                assert_eq!(
                    (default_type(&text), parse(&text, ty)),
                    (Scalar::F32, Ok(bits)),
                    "{text} as {ty}"
                );
            }
        }
    }
}
