//! Tests a rule at every type where it could apply.
//!
//! Every combination of types is sampled. Where an integer rule has too many values to try them all, two searches follow:
//! `narrow` and `solve`. Both only propose cases, which are then run at the real types, so neither can reject a sound rule.

use indexmap::IndexMap;
use rayon::prelude::*;
use sxir_grammar::{Diagnostic, Scalar, Severity, count};

use super::trial::{Counterexample, Trial};
use super::typings::{self, MOST_TYPINGS};
use super::{Rule, narrow, solve};

/// Combinations of types that are sampled in parallel before the tester looks for a failure among them.
const CHUNK: usize = 16;
/// Combinations of types that are searched.
const MAX_SEARCHED: usize = 16;

/// What a rule has been through.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tested {
    /// Combinations of its variables' and literals' types.
    pub types: usize,
    /// Those at which every value was tried.
    pub exhaustive: usize,
    /// The sampled cases that met its conditions.
    pub cases: u64,
}

impl std::fmt::Display for Tested {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "tested on {} at {}, exhaustively at {}",
            count(self.cases, "case"),
            count(self.types, "type"),
            self.exhaustive
        )
    }
}

pub(super) fn test(rule: &mut Rule) -> Result<Tested, Diagnostic> {
    let trials = trials(rule)?;
    let mut tested = Tested::default();
    let mut untested = Vec::new();
    let mut only_sampled = Vec::new();
    for chunk in trials.chunks(CHUNK) {
        let outcomes: Vec<_> = chunk.par_iter().map(Trial::sample).collect();
        for (trial, outcome) in chunk.iter().zip(outcomes) {
            let passed = outcome.map_err(|counterexample| unsound(rule, counterexample))?;
            if !passed.is_exhaustive {
                only_sampled.push(trial);
            }
            if passed.cases == 0 {
                untested.push(trial.types.clone());
                continue;
            }
            tested.cases += passed.cases;
            tested.types += 1;
            tested.exhaustive += usize::from(passed.is_exhaustive);
        }
    }
    search(&trials, &only_sampled).map_err(|counterexample| unsound(rule, counterexample))?;
    if tested.cases == 0 {
        return Err(refusal(
            rule,
            "cannot be tested: no case that was tried meets its conditions and has a meaning",
        ));
    }
    rule.untested = untested.into_iter().collect();
    Ok(tested)
}

/// Returns a trial for each list of types at which the rule makes sense.
pub(super) fn trials(rule: &Rule) -> Result<Vec<Trial<'_>>, Diagnostic> {
    let typings = typings::all(rule).ok_or_else(|| {
        refusal(rule, &format!("has more than {MOST_TYPINGS} combinations of types to test"))
            .note("narrow them with `(is ?x KIND...)`")
    })?;
    if typings.is_empty() {
        return Err(refusal(rule, "has a pattern that is ill-typed, whatever its variables' types"));
    }
    let trials = Vec::from_iter(typings.into_iter().filter_map(|types| Trial::new(rule, types)));
    if trials.is_empty() {
        return Err(refusal(
            rule,
            "has no types at which its replacement is of its pattern's type, and its conditions are bools",
        ));
    }
    Ok(trials)
}

/// Searches for the rare counterexamples of an integer rule, which sampling misses.
fn search(all: &[Trial], only_sampled: &[&Trial]) -> Result<(), Counterexample> {
    let chosen = worth_searching(only_sampled);
    let search_one = |trial: &&Trial| {
        narrow::search(trial, all)?;
        solve::search(trial, chosen.len())
    };
    let outcomes: Vec<_> = chosen.par_iter().map(search_one).collect();
    outcomes.into_iter().collect()
}

/// Chooses one trial, the smallest, for each combination of integer types. Vectors work component by component.
fn worth_searching<'a, 'r>(trials: &[&'a Trial<'r>]) -> Vec<&'a Trial<'r>> {
    let mut smallest = IndexMap::<Vec<Scalar>, &Trial>::new();
    for &trial in trials.iter().filter(|trial| !trial.has_floats()) {
        let scalars = trial.types.iter().filter_map(|ty| ty.scalar()).collect();
        let so_far = smallest.entry(scalars).or_insert(trial);
        if trial.inputs().count() < so_far.inputs().count() {
            *so_far = trial;
        }
    }
    // A shift's count may be of any type, which makes many combinations. Those of a single type come first.
    let is_mixed = |scalars: &[Scalar]| scalars.windows(2).any(|pair| pair[0] != pair[1]);
    smallest.sort_by_cached_key(|scalars, _| is_mixed(scalars));
    smallest.into_values().take(MAX_SEARCHED).collect()
}

fn unsound(rule: &Rule, Counterexample(example): Counterexample) -> Diagnostic {
    let advice = if rule.is_fast {
        "a `:floats fast` rule must hold in real arithmetic, and must stay within its pattern's rounding error"
    } else {
        "a condition such as `(is ?x integer)` narrows a rule, and `:floats fast` keeps it to floats that may be rewritten"
    };
    refusal(rule, &format!("is unsound: {example}")).severity(Severity::Failure).note(advice)
}

fn refusal(rule: &Rule, problem: &str) -> Diagnostic {
    Diagnostic::at(rule.span, format!("the rule `{}` {problem}", rule.name))
}
