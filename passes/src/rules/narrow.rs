//! Looks for a counterexample to a wide integer rule at 8 and 16 bits, where every value can be tried.
//!
//! Overflow mistakes are the same at every width, but a rule can also be right at 32 bits and wrong at 8. So a narrow
//! counterexample is only a hint: it is widened in several ways, and those are tried at the real width.

use sxir_grammar::{Scalar, Ty};

use super::cases::{Batch, Cases};
use super::trial::{Counterexample, Trial, Verdict};

/// The most bits, over all the narrow variables, that are tried in every combination.
const MAX_EXHAUSTIVE_BITS: u32 = 16;
/// Narrow counterexamples that are widened, from each batch.
const MAX_HINTS: usize = 8;
/// Combinations of widened values that are tried for each narrow counterexample.
const MAX_COMBINATIONS: usize = 256;

/// `tested` is every trial of the rule. It has passed them, so their types need no second try.
pub(super) fn search(trial: &Trial, tested: &[Trial]) -> Result<(), Counterexample> {
    for bits in [8, 16] {
        let types = Vec::from_iter(trial.types.iter().map(|&ty| narrowed(ty, bits)));
        if tested.iter().any(|other| other.types == types) {
            continue;
        }
        let Some(narrow) = Trial::new(trial.rule, types) else { continue };
        for batch in Cases::with_limit(trial.rule, &narrow.variables, MAX_EXHAUSTIVE_BITS).batches() {
            let evaluation = narrow.evaluate(&batch);
            let failures =
                Vec::from_iter((0..batch.length).filter(|&case| evaluation.verdict(case) == Verdict::Fails));
            let mut widened = Vec::new();
            for &case in failures.iter().step_by(failures.len().div_ceil(MAX_HINTS).max(1)) {
                let hint = batch.columns.iter().map(|column| column.bits[case]);
                widened.extend(widen_case(hint, &narrow, trial));
            }
            trial.confirm(&Batch::of_cases(trial.inputs().count(), &widened))?;
        }
    }
    Ok(())
}

fn narrowed(ty: Ty, bits: u32) -> Ty {
    match ty.scalar() {
        Some(scalar) if scalar.bits() > bits => ty.with_scalar(Scalar::integer(bits, scalar.is_signed())),
        _ => ty,
    }
}

/// Returns cases for the `wide` trial that resemble one case of the `narrow` trial.
fn widen_case(hint: impl Iterator<Item = u64>, narrow: &Trial, wide: &Trial) -> Vec<Vec<u64>> {
    let mut cases = vec![Vec::new()];
    for ((value, from), to) in hint.zip(narrow.inputs()).zip(wide.inputs()) {
        let mut longer = Vec::new();
        for widened in widen(value, from, to) {
            longer.extend(cases.iter().map(|case| [&case[..], &[widened]].concat()));
        }
        longer.truncate(MAX_COMBINATIONS);
        cases = longer;
    }
    cases
}

/// Returns the values of type `to` that may play the part that `value` plays in the type `from`.
fn widen(value: u64, from: Scalar, to: Scalar) -> Vec<u64> {
    let added = to.bits() - from.bits();
    if added == 0 {
        return vec![value];
    }
    let filler = (1u64 << added) - 1;
    let mut values = vec![value];
    // The new bits go in at the top, the middle or the bottom. They copy the bit below them, or else are zeros.
    for position in [from.bits(), from.bits() / 2, 0] {
        let low = value & ((1 << position) - 1);
        let high = (value >> position).unbounded_shl(position + added);
        let copies_one = position > 0 && value >> (position - 1) & 1 == 1;
        values.push(high | low | if copies_one { filler << position } else { 0 });
    }
    // A shift's count keeps its distance from the width.
    if value <= from.bits().into() {
        values.push(value + u64::from(added));
    }
    values.sort_unstable();
    values.dedup();
    values
}

#[cfg(test)]
mod tests {
    use sxir_grammar::{SourceId, syntax};

    use crate::rules::trial::Counterexample;
    use crate::rules::{read, tester};

    /// Runs only this search, on the rule's first combination of types.
    fn search(text: &str) -> Option<String> {
        let parsed = syntax::parse(text, SourceId::default()).expect("the rule parses");
        let rule = read::rule(&parsed.forms[0]).expect("the rule can be read");
        let trials = tester::trials(&rule).expect("the rule is well typed");
        super::search(&trials[0], &trials).err().map(|Counterexample(example)| example)
    }

    #[test]
    fn a_narrow_overflow_is_widened_to_the_real_type() {
        let found = search("(rule r (= (* ?x 12) 24) (= ?x 2) (is ?x u32))").expect("the rule is wrong");
        let overflowing = [0x4000_0002_u32, 0x8000_0002, 0xC000_0002];
        assert!(overflowing.iter().any(|x| found.contains(&format!("?x = {x} (u32)"))), "{found}");
    }

    #[test]
    fn a_rule_that_is_wrong_only_at_narrow_widths_passes() {
        assert_eq!(search("(rule r (/ (* (bit-and ?x 127) 100) 100) (bit-and ?x 127) (is ?x u32))"), None);
    }
}
