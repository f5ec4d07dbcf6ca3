//! The counter of a `for`: which way it counts, and whether it can reach its end.
//!
//! The printer uses the same definitions, so that it writes `for` only for a loop that reads back unchanged.

use crate::{Builder, Diagnostic, Inst, Module, Op, Scalar, Severity, Span, Value, number};

/// Which way a `for` counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Up,
    Down,
    /// The step is signed and is computed, so the loop tests its sign.
    BySign,
}

impl Direction {
    pub(crate) fn of(module: &Module, ty: Scalar, step: Value) -> Self {
        match module.known(step) {
            Some(bits) if ty.to_i128(bits[0]) < 0 => Self::Down,
            None if ty.is_signed() => Self::BySign,
            _ => Self::Up,
        }
    }
}

/// The three values of a `for`, which all have the type `ty`.
pub(super) struct Range {
    pub ty: Scalar,
    pub start: Value,
    pub end: Value,
    pub step: Value,
}

impl Range {
    /// Appends the test of whether `counter` has reached or passed the end.
    pub fn is_done(&self, b: &mut Builder, counter: Value) -> Value {
        match Direction::of(b.module, self.ty, self.step) {
            Direction::Up => b.op(Op::Ge, &[counter, self.end]),
            Direction::Down => b.op(Op::Le, &[counter, self.end]),
            Direction::BySign => {
                let zero = b.number(self.ty, 0);
                let counts_down = b.op(Op::Lt, &[self.step, zero]);
                let is_done_down = b.op(Op::Le, &[counter, self.end]);
                let is_done_up = b.op(Op::Ge, &[counter, self.end]);
                b.op(Op::Select, &[counts_down, is_done_down, is_done_up])
            }
        }
    }

    /// Refuses a negated step for an unsigned counter. It would be a huge positive step, and the loop would count up.
    pub fn check_step(&self, b: &Builder, span: Span) -> Result<(), Diagnostic> {
        let Some(step) = self.step.local() else { return Ok(()) };
        let definition = b.insts.iter().rev().find(|inst| inst.results.contains(&step));
        if self.ty.is_signed() || !definition.is_some_and(|inst| is_negation(b.module, inst)) {
            return Ok(());
        }
        let message = format!("this step is negative, but the counter is {}", number::a(self.ty));
        Err(Diagnostic::at(span, message).note("only a signed counter can count down; `(i32 ...)` converts"))
    }

    /// Returns a warning if literals show that the counter's last step takes it out of its type's range.
    pub fn wrap_warning(&self, module: &Module, span: Span) -> Option<Diagnostic> {
        let known = |value| module.known(value).map(|bits| self.ty.to_i128(bits[0]));
        let start = known(self.start)?;
        let step = known(self.step)?;
        let distance = (known(self.end)? - start) * step.signum();
        if distance <= 0 {
            return None;
        }
        let iterations = (distance + step.abs() - 1) / step.abs();
        let last = start + iterations * step;
        let (least, greatest) = self.ty.range();
        if (least..=greatest).contains(&last) {
            return None;
        }
        let message = format!(
            "this counter wraps instead of ending the loop: it would reach {last}, which {} cannot hold",
            number::a(self.ty)
        );
        Some(Diagnostic::at(span, message).note("use a wider type").severity(Severity::Warning))
    }
}

/// Whether an instruction is `(neg x)`, `(- 0 x)`, or a difference of literals that is below zero.
pub(crate) fn is_negation(module: &Module, inst: &Inst) -> bool {
    match (inst.op, &inst.operands[..]) {
        (Op::Neg, _) => true,
        (Op::Sub, &[left, right]) => match (module.known(left), module.known(right)) {
            (Some(left), Some(right)) => left < right,
            (Some(left), None) => left == [0],
            (None, _) => false,
        },
        _ => false,
    }
}
