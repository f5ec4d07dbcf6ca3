//! Chooses the type at which arithmetic on literals is done, when its result is converted to a wider type.
//!
//! With no context a literal is an i32 or an f32. At those types `(u64 (* 100000 100000))` would overflow, and
//! `(f64 (/ 1.0 3.0))` would have only the precision of an f32.

use super::control::last_item;
use crate::syntax::Form;
use crate::typing::{Gives, Takes};
use crate::{Diagnostic, Module, Op, Scalar, Severity, Ty, Word, number};

/// How to read the operand of a conversion.
#[derive(Default)]
pub(super) struct Widening {
    /// The type that its literals take. With none, they take their usual types.
    pub ty: Option<Scalar>,
    /// Says what is still lost, if no type can compute the operand without loss.
    pub warning: Option<Diagnostic>,
}

/// Whether a conversion from `from` to `to` may give a type to the literals in its operand.
pub(crate) fn may_widen(from: Scalar, to: Scalar) -> bool {
    match from {
        Scalar::I32 => to == Scalar::U32 || to.bits() == 64 || to.is_float(),
        Scalar::F32 => to.bits() == 64,
        _ => false,
    }
}

/// Whether the type of an operation's result follows the type of its operand at `index`.
pub(crate) fn passes_type(op: Op, index: usize) -> bool {
    let info = op.info();
    let takes = info.takes.get(index).map_or(Takes::Same, |&(_, takes)| takes);
    let follows_anchor = matches!(info.gives, Gives::Same | Gives::Element);
    op == Op::Vector || follows_anchor && (takes.is_anchor() || matches!(takes, Takes::Same | Takes::Element))
}

pub(super) fn widen(module: &Module, operand: &Form, to: Scalar) -> Widening {
    let Some(arithmetic) = Arithmetic::parse(operand) else { return Widening::default() };
    let usual = arithmetic.usual_type(module);
    if !may_widen(usual, to) {
        Widening::default()
    } else if usual.is_float() {
        widen_float(module, &arithmetic, operand)
    } else {
        let mut widening = widen_integer(module, &arithmetic, operand, to);
        if to.is_float() && arithmetic.drops_remainder() {
            let warning = Diagnostic::at(operand.span, "this divides integers, so the fraction is lost")
                .note(
                    "to keep it, write a literal with a decimal point; to drop it, write one as `(i32 ...)`",
                );
            widening.warning = Some(warning.severity(Severity::Warning));
        }
        widening
    }
}

fn widen_float(module: &Module, arithmetic: &Arithmetic, operand: &Form) -> Widening {
    let Some(op) = arithmetic.find_op(&|op| !admits(module, op, Scalar::F64)) else {
        return Widening { ty: Some(Scalar::F64), warning: None };
    };
    let message = format!("this has only the precision of an f32, since `{op}` does not take an f64");
    let warning =
        Diagnostic::at(operand.span, message).note("if that is meant, write a literal as `(f32 ...)`");
    Widening { ty: None, warning: Some(warning.severity(Severity::Warning)) }
}

/// Arithmetic that an i32 holds stays an i32, so that it needs no 64-bit support from a device.
fn widen_integer(module: &Module, arithmetic: &Arithmetic, operand: &Form, to: Scalar) -> Widening {
    let is_wide_integer = to.is_integer() && to.bits() == 64;
    // `(u64 (shl 1 n))` is meant to reach all 64 bits.
    let needs_all_bits = is_wide_integer && arithmetic.shifts_by_unknown_count();
    if arithmetic.bounds(Scalar::I32).is_some() && !needs_all_bits {
        return Widening::default();
    }
    let candidates: &[Scalar] = match to {
        Scalar::U32 => &[Scalar::U32, Scalar::I64],
        Scalar::U64 => &[Scalar::U64, Scalar::I64],
        _ => &[Scalar::I64, Scalar::U64],
    };
    for &ty in candidates {
        if arithmetic.find_op(&|op| !admits(module, op, ty)).is_some() {
            continue;
        }
        let Some(bounds) = arithmetic.bounds(ty) else { continue };
        // A result that a u32 cannot hold is meant to wrap, as the same arithmetic on u32s would.
        if to == Scalar::U32 && !bounds.fit(to) {
            return Widening::default();
        }
        return Widening { ty: Some(ty), warning: None };
    }
    if to == Scalar::U32 {
        return Widening::default();
    }
    let ty = if arithmetic.literals_fit(Scalar::I64) { Scalar::I64 } else { Scalar::U64 };
    let warning = Diagnostic::at(operand.span, "this arithmetic overflows even 64 bits")
        .note(format!("if it is meant to wrap, write a literal as `({ty} ...)`"));
    Widening { ty: Some(ty), warning: Some(warning.severity(Severity::Warning)) }
}

/// Whether an operation works on scalars or on vectors of this type.
fn admits(module: &Module, op: Op, scalar: Scalar) -> bool {
    let Some(anchor) = op.anchor() else { return true };
    let takes = op.info().takes[anchor].1;
    [Ty::Scalar(scalar), Ty::Vector(3, scalar)].into_iter().any(|ty| takes.admits(module, ty, ty))
}

/// An expression whose type is decided by literals alone.
enum Arithmetic<'f> {
    Literal(&'f str),
    /// The arms of an `if` or a `cond`.
    Choice(Vec<Self>),
    /// An operation, with the operands that have its type.
    Apply(Op, Vec<Self>),
    /// A shift, with its count if literals decide that.
    Shift {
        op: Op,
        value: Box<Self>,
        count: Option<Box<Self>>,
    },
}

/// The least and the greatest value of an integer expression.
#[derive(Clone, Copy)]
struct Bounds {
    low: i128,
    high: i128,
}

impl<'f> Arithmetic<'f> {
    fn parse(form: &'f Form) -> Option<Self> {
        if let Some(text) = form.as_literal() {
            return Some(Self::Literal(text));
        }
        let items = form.tail();
        let op = match form.head()? {
            "if" => {
                let arms = items.get(items.len().checked_sub(2)?..)?;
                return arms.iter().map(Self::parse).collect::<Option<_>>().map(Self::Choice);
            }
            "cond" => {
                let arms = items.iter().map(|clause| Self::parse(last_item(clause)?));
                return arms.collect::<Option<_>>().map(Self::Choice);
            }
            head => Op::from_word(head)?,
        };
        if let (Op::Shl | Op::Shr, [value, count]) = (op, items) {
            let value = Box::new(Self::parse(value)?);
            return Some(Self::Shift { op, value, count: Self::parse(count).map(Box::new) });
        }
        let mut operands = Vec::new();
        for (index, item) in items.iter().take_while(|item| item.as_keyword().is_none()).enumerate() {
            if passes_type(op, index) {
                operands.push(Self::parse(item)?);
            }
        }
        match (op, operands.len()) {
            (_, 0) => None,
            (Op::Sub, 1) => Some(Self::Apply(Op::Neg, operands)),
            _ => Some(Self::Apply(op, operands)),
        }
    }

    fn parts(&self) -> &[Self] {
        match self {
            Self::Literal(_) => &[],
            Self::Choice(parts) | Self::Apply(_, parts) => parts,
            Self::Shift { value, .. } => std::slice::from_ref(value),
        }
    }

    /// Its type when it has no context. `(sqrt 2)` is a float, and so is `(+ 1 0.5)`.
    fn usual_type(&self, module: &Module) -> Scalar {
        let own = match self {
            Self::Literal(text) => number::default_type(text),
            Self::Apply(op, _) if !admits(module, *op, Scalar::I32) && admits(module, *op, Scalar::F32) => {
                Scalar::F32
            }
            _ => Scalar::Bool,
        };
        // `Scalar` is ordered bool, integers, floats.
        self.parts().iter().map(|part| part.usual_type(module)).fold(own, Scalar::max)
    }

    fn find_op(&self, test: &dyn Fn(Op) -> bool) -> Option<Op> {
        match self {
            Self::Apply(op, _) if test(*op) => Some(*op),
            _ => self.parts().iter().find_map(|part| part.find_op(test)),
        }
    }

    fn shifts_by_unknown_count(&self) -> bool {
        matches!(self, Self::Shift { op: Op::Shl, count: None, .. })
            || self.parts().iter().any(Self::shifts_by_unknown_count)
    }

    /// Whether it divides one known integer by another that does not go into it.
    fn drops_remainder(&self) -> bool {
        let value = |part: &Self| part.bounds(Scalar::I64).and_then(Bounds::as_point);
        if let Self::Apply(Op::Div, parts) = self
            && let [dividend, divisor] = &parts[..]
            && let (Some(dividend), Some(divisor)) = (value(dividend), value(divisor))
            && divisor != 0
            && dividend % divisor != 0
        {
            return true;
        }
        self.parts().iter().any(Self::drops_remainder)
    }

    fn literals_fit(&self, ty: Scalar) -> bool {
        match self {
            Self::Literal(text) => number::parse(text, ty).is_ok(),
            _ => self.parts().iter().all(|part| part.literals_fit(ty)),
        }
    }

    /// Returns the bounds of its exact value, or None if `ty` cannot hold some step of the computation.
    fn bounds(&self, ty: Scalar) -> Option<Bounds> {
        let bounds = match self {
            Self::Literal(text) => {
                let written = if text.starts_with('-') { Scalar::I64 } else { Scalar::U64 };
                Bounds::point(written.to_i128(number::parse(text, written).ok()?))
            }
            Self::Shift { value, count: None, .. } => value.bounds(ty)?,
            Self::Shift { op, value, count: Some(count) } => {
                let count = count.bounds(Scalar::I64)?;
                if count.low < 0 || count.high >= ty.bits().into() {
                    return None;
                }
                value.bounds(ty)?.combine(*op, count)?
            }
            Self::Choice(parts) => Self::fold(parts, Op::Select, ty)?,
            Self::Apply(op, parts) => Self::fold(parts, *op, ty)?.apply_unary(*op, ty),
        };
        bounds.fit(ty).then_some(bounds)
    }

    /// Combines operands from the left, as `(* a b c)` does.
    fn fold(parts: &[Self], op: Op, ty: Scalar) -> Option<Bounds> {
        let (first, rest) = parts.split_first()?;
        let mut bounds = first.bounds(ty)?;
        for part in rest {
            bounds = bounds.combine(op, part.bounds(ty)?)?;
            if !bounds.fit(ty) {
                return None;
            }
        }
        Some(bounds)
    }
}

impl Bounds {
    fn point(value: i128) -> Self {
        Self { low: value, high: value }
    }

    fn as_point(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }

    fn fit(self, ty: Scalar) -> bool {
        let (least, greatest) = ty.range();
        least <= self.low && self.high <= greatest
    }

    fn hull(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    fn apply_unary(self, op: Op, ty: Scalar) -> Self {
        match op {
            Op::Neg => Self { low: -self.high, high: -self.low },
            Op::BitNot => {
                let all_ones = ty.to_i128(ty.mask());
                Self { low: all_ones - self.high, high: all_ones - self.low }
            }
            Op::Abs => Self { low: self.low.max(-self.high).max(0), high: self.high.max(-self.low) },
            _ => self,
        }
    }

    /// Applies an operation to the ends of its operands' bounds. Returns None if even an i128 overflows.
    fn combine(self, op: Op, other: Self) -> Option<Self> {
        let apply: fn(i128, i128) -> Option<i128> = match op {
            Op::Add | Op::AddSaturating => i128::checked_add,
            Op::Sub => i128::checked_sub,
            Op::Mul => i128::checked_mul,
            // A division by zero is a fault when it runs, at any type.
            Op::Div => |a, b| a.checked_div(b).or(Some(0)),
            Op::Rem | Op::Mod => |a, b| a.checked_rem(b).or(Some(0)),
            Op::Shl => |a, count| a.checked_mul(1 << count),
            Op::Shr => |a, count| Some(a >> count),
            Op::BitAnd => |a, b| Some(a & b),
            Op::BitOr => |a, b| Some(a | b),
            Op::BitXor => |a, b| Some(a ^ b),
            // The rest choose among their operands, or cannot overflow.
            _ => return Some(self.hull(other)),
        };
        let mut result = Self::point(apply(self.low, other.low)?);
        for (a, b) in [(self.low, other.high), (self.high, other.low), (self.high, other.high)] {
            result = result.hull(Self::point(apply(a, b)?));
        }
        Some(result)
    }
}
