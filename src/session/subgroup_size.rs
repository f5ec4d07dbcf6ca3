//! Notices that a kernel's answer depends on the subgroup size.
//!
//! A device is judged at its own size, so its verdict is "same" even where its answer is not the one that the user saw on the
//! reference.

use sxir_grammar::{Diagnostic, Scalar, Severity, number};
use sxir_interp::{Buffer, Output, Settings};

use crate::check::Case;

/// Returns a warning if the reference's answer at `size`, which is that of `device`, is not `reference`.
pub(super) fn dependence(
    case: &Case,
    inputs: &[Buffer],
    reference: &[Buffer],
    size: u32,
    device: &str,
) -> Option<Diagnostic> {
    let resized = Case { settings: Settings { subgroup_size: size, ..case.settings }, ..case.clone() };
    let mut outputs = inputs.to_vec();
    resized.dispatch().run(&mut outputs).ok()?;
    for output in case.dispatch().outputs(inputs) {
        let Some(change) = first_change(&output, &reference[output.buffer], &outputs[output.buffer]) else {
            continue;
        };
        let message = format!(
            "the answer depends on the subgroup size: `{}{}` is {} at the reference's size of {}, but {} at {size}, as on {device}",
            output.name,
            output.shape.path(change.ordinal),
            change.before,
            case.settings.subgroup_size,
            change.after,
        );
        let warning = Diagnostic::at(case.span, message)
            .note("`sxir sweep` tries every size; `(run :subgroup-size N)` requires one of the device");
        return Some(warning.severity(Severity::Warning));
    }
    None
}

struct Change {
    ordinal: u64,
    before: String,
    after: String,
}

/// A float sum rounds differently at each size, so a float has changed only if half of its digits have.
fn first_change(output: &Output, before: &Buffer, after: &Buffer) -> Option<Change> {
    let mut scale = 0.0_f64;
    output.shape.each(|ty, offset| {
        let value = if ty.is_float() {
            number::to_f64(ty, before.get(ty, output.offset as usize + offset))
        } else {
            0.0
        };
        if value.is_finite() {
            scale = scale.max(value.abs());
        }
    });
    let is_rounding = |ty: Scalar, one: u64, other: u64| {
        let distance = (number::to_f64(ty, one) - number::to_f64(ty, other)).abs();
        distance <= scale * 0.5_f64.powi(ty.fraction_bits() as i32 / 2)
    };

    let mut ordinal = 0;
    let search = output.shape.try_each(output.offset, &mut |ty, byte| {
        let one = before.get(ty, byte);
        let other = after.get(ty, byte);
        if ty.same(one, other) || ty.is_float() && is_rounding(ty, one, other) {
            ordinal += 1;
            return Ok(());
        }
        Err(Change { ordinal, before: number::format(ty, one), after: number::format(ty, other) })
    });
    search.err()
}
