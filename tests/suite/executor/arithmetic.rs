//! The instructions that only compute, as chapter 9.7 of the PTX manual has them.

use half::f16;

#[derive(Clone, Copy, PartialEq)]
pub struct Type {
    /// `b`, `u`, `s`, `f`, or `p` for a predicate.
    pub kind: char,
    pub bits: u32,
}

impl Type {
    pub const F32: Self = Self { kind: 'f', bits: 32 };

    pub fn named(name: &str) -> Option<Self> {
        match (name.chars().next()?, name.get(1..)?) {
            ('p', "red") => Some(Self { kind: 'p', bits: 1 }),
            (kind @ ('b' | 'u' | 's' | 'f'), bits @ ("8" | "16" | "32" | "64")) => {
                Some(Self { kind, bits: bits.parse().ok()? })
            }
            _ => None,
        }
    }

    /// The low bits of a register, extended as this type is.
    pub fn integer(self, bits: u64) -> i128 {
        let unused = 128 - self.bits;
        if self.kind == 's' {
            i128::from(bits) << unused >> unused
        } else {
            (u128::from(bits) << unused >> unused) as i128
        }
    }

    fn float(self, bits: u64) -> f64 {
        match self.bits {
            16 => f16::from_bits(bits as u16).to_f64(),
            32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    /// The nearest float of this type, ties to even.
    fn round(self, number: f64) -> u64 {
        match self.bits {
            16 => {
                let spacing =
                    2f64.powi((((number.to_bits() >> 52) & 0x7ff) as i32 - 1023).clamp(-14, 16) - 10);
                f16::from_f64((number / spacing).round_ties_even() * spacing).to_bits().into()
            }
            32 => (number as f32).to_bits().into(),
            _ => number.to_bits(),
        }
    }
}

/// The result, which the caller cuts to the width of its register; none for an instruction that is unknown.
pub fn evaluate(name: &str, modifiers: &[&str], types: &[Type], operands: &[u64]) -> Option<u64> {
    match (name, types, operands) {
        ("mov", [_], &[source]) => Some(source),
        ("selp", [_], &[a, b, condition]) => Some(if condition != 0 { a } else { b }),
        ("cvt", &[to, from], &[source]) => convert(modifiers, to, from, source),
        (_, &[ty], _) if ty.kind == 'f' => float(name, modifiers, ty, operands),
        (_, &[ty], _) => integer(name, modifiers, ty, operands).map(|number| number as u64),
        _ => None,
    }
}

fn convert(modifiers: &[&str], to: Type, from: Type, source: u64) -> Option<u64> {
    Some(match (from.kind == 'f', to.kind == 'f', modifiers) {
        (false, false, []) => to.integer(from.integer(source) as u64) as u64,
        // An f64 cannot hold every integer, so going through one would round twice.
        (false, true, ["rn"]) if to == Type::F32 => (from.integer(source) as f32).to_bits().into(),
        (false, true, ["rn"]) => to.round(from.integer(source) as f64),
        (true, false, ["rzi"]) => {
            let least = if to.kind == 's' { -1 << (to.bits - 1) } else { 0 };
            (from.float(source) as i128).clamp(least, least + (1 << to.bits) - 1) as u64
        }
        (true, true, []) if to.bits > from.bits => to.round(from.float(source)),
        (true, true, ["rn"]) if to.bits < from.bits => to.round(from.float(source)),
        (true, true, ["rmi"]) => to.round(from.float(source).floor()),
        (true, true, ["rpi"]) => to.round(from.float(source).ceil()),
        (true, true, ["rzi"]) => to.round(from.float(source).trunc()),
        (true, true, ["rni"]) => to.round(from.float(source).round_ties_even()),
        _ => return None,
    })
}

/// An f64 is wide enough that rounding its result again is right, but for an f32's `fma`.
fn float(name: &str, modifiers: &[&str], ty: Type, operands: &[u64]) -> Option<u64> {
    let [a, b, c] = [0, 1, 2].map(|index| operands.get(index).map_or(0.0, |&bits| ty.float(bits)));
    Some(ty.round(match (name, modifiers, operands.len()) {
        ("add", ["rn"], 2) => a + b,
        ("sub", ["rn"], 2) => a - b,
        ("mul", ["rn"], 2) => a * b,
        ("div", ["rn"], 2) => a / b,
        ("sqrt", ["rn"], 1) => a.sqrt(),
        ("fma", ["rn"], 3) if ty == Type::F32 => (a as f32).mul_add(b as f32, c as f32).into(),
        ("fma", ["rn"], 3) => a.mul_add(b, c),
        ("neg", [], 1) => -a,
        ("abs", [], 1) => a.abs(),
        ("min" | "max", [], 2) if a.is_nan() || b.is_nan() => {
            if a.is_nan() {
                b
            } else {
                a
            }
        }
        ("min", [], 2) => std::cmp::min_by(a, b, f64::total_cmp),
        ("max", [], 2) => std::cmp::max_by(a, b, f64::total_cmp),
        ("setp", ["eq"], 2) => return Some((a == b).into()),
        ("setp", ["neu"], 2) => return Some((a != b).into()),
        ("setp", ["lt"], 2) => return Some((a < b).into()),
        ("setp", ["le"], 2) => return Some((a <= b).into()),
        _ => return None,
    }))
}

fn integer(name: &str, modifiers: &[&str], ty: Type, operands: &[u64]) -> Option<i128> {
    let [a, b, c] = [0, 1, 2].map(|index| operands.get(index).map_or(0, |&bits| ty.integer(bits)));
    // A shift's amount is a u32 whatever is shifted, and is clamped to the width.
    let amount = || (operands[1] as u32).min(ty.bits);
    Some(match (name, modifiers, operands.len()) {
        ("add", [], 2) => a + b,
        ("sub", [], 2) => a - b,
        ("mul", ["lo"], 2) => a.wrapping_mul(b),
        ("mul", ["hi"], 2) => a.wrapping_mul(b) >> ty.bits,
        ("mad", ["lo"], 3) => a.wrapping_mul(b).wrapping_add(c),
        ("mad", ["wide"], 3) => a * b + i128::from(operands[2]),
        ("div", [], 2) => a.checked_div(b).unwrap_or(-1),
        ("rem", [], 2) => a.checked_rem(b).unwrap_or(-1),
        ("neg", [], 1) => -a,
        ("abs", [], 1) => a.abs(),
        ("min", [], 2) => a.min(b),
        ("max", [], 2) => a.max(b),
        ("and", [], 2) => a & b,
        ("or", [], 2) => a | b,
        ("xor", [], 2) => a ^ b,
        ("not", [], 1) => !a,
        ("shl", [], 2) => a << amount(),
        ("shr", [], 2) => a >> amount(),
        ("popc", [], 1) => a.count_ones().into(),
        ("brev", [], 1) => ((a as u64).reverse_bits() >> (64 - ty.bits)).into(),
        ("bfind", [], 1) => a.checked_ilog2().map_or(-1, i128::from),
        ("bfind", ["shiftamt"], 1) => {
            a.checked_ilog2().map_or(-1, |position| (ty.bits - 1 - position).into())
        }
        ("setp", ["eq"], 2) => (a == b).into(),
        ("setp", ["ne"], 2) => (a != b).into(),
        ("setp", ["lt"], 2) => (a < b).into(),
        ("setp", ["le"], 2) => (a <= b).into(),
        _ => return None,
    })
}
