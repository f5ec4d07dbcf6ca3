//! Judges a `:floats fast` rule in a case where its two sides give different bits.
//!
//! A compiler may rewrite fast arithmetic as it would real arithmetic. So there are two tests:
//!
//! 1. The two sides are equal as real numbers, as far as their rounded literals can show.
//! 2. The replacement's result is in the pattern's legal range: it is no further from the real result than the pattern's own
//!    rounding errors could take it, in any order of evaluation.
//!
//! `estimate` supplies the real results and the errors.

use sxir_grammar::number;

use super::estimate::{Estimate, Estimates, SLACK, epsilon};
use super::read::Part;
use super::side::Table;
use super::trial::Verdict;

/// `components` lists the scalars of the result that differ. It is empty if the replacement is a fault.
pub(super) fn judge(pattern: &Table, replacement: &Table, case: usize, components: &[usize]) -> Verdict {
    let ty = pattern.side.ty.scalar().expect("a result is made of one kind of scalar");
    let result = |table: &Table, component: usize| {
        number::to_f64(ty, table.nodes[table.side.recipe.outputs[component]].bits[case])
    };
    // Most differences are a zero's sign or the last bit, and need no estimates.
    let is_slight = |&component: &usize| {
        let old = result(pattern, component);
        ty.is_float() && (result(replacement, component) - old).abs() <= epsilon(ty) * old.abs()
    };
    if !components.is_empty() && components.iter().all(is_slight) {
        return Verdict::Holds;
    }

    let old = Estimates::of(pattern, case, Part::Pattern);
    if components.is_empty() {
        return if old.outputs.iter().any(|output| output.is_special) {
            Verdict::Irrelevant
        } else {
            Verdict::Fails
        };
    }
    let new = Estimates::of(replacement, case, Part::Replacement);
    let verdicts = components.iter().map(|&component| {
        let expected = &old.outputs[component];
        if expected.is_special {
            Verdict::Irrelevant
        } else if is_slight(&component) {
            Verdict::Holds
        } else if !old.has_rounded && !new.has_rounded {
            // Both sides are exact, so rounding explains nothing, even where a comparison is a tie.
            Verdict::Fails
        } else if !ty.is_float() {
            if expected.error.legal > 0.0 { Verdict::Excused } else { Verdict::Fails }
        } else if !are_equal_as_reals(expected, &new.outputs[component], epsilon(ty)) {
            Verdict::Fails
        } else if expected.allows(result(replacement, component)) {
            Verdict::Holds
        } else if new.has_left_range {
            Verdict::Excused
        } else {
            Verdict::Fails
        }
    });
    verdicts.max().unwrap_or(Verdict::Holds)
}

/// Returns true also if the replacement's real value is not known.
fn are_equal_as_reals(old: &Estimate, new: &Estimate, epsilon: f64) -> bool {
    let distance = (old.real + -new.real).high.abs();
    let tolerance = SLACK * (old.error.real + new.error.real + epsilon * old.real.high.abs());
    distance <= tolerance || !distance.is_finite() || tolerance.is_nan()
}
