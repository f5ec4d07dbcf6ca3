//! What came of holding one device against the reference.

use std::collections::BTreeMap;

use serde::Serialize;

/// How many output scalars fell under each verdict.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Verdict {
    pub device: String,
    /// What that device is.
    pub description: String,
    pub same: u64,
    pub permitted: u64,
    pub undecided: u64,
    pub mismatch: u64,
    /// Dispatches that gave no outputs to judge: `fault`, `failed`, `skipped` or `internal`, each with a diagnostic.
    pub unjudged: BTreeMap<&'static str, u64>,
    /// The first pass or outside tool that changed a result.
    pub blamed: Option<String>,
    /// What the permitted differences are put down to.
    pub freedoms: BTreeMap<&'static str, Used>,
    /// The first instruction whose value departs, or why that could not be found.
    pub divergence: Option<String>,
    /// The size at which the reference was held against it.
    pub subgroup_size: Option<u32>,
}

/// How much was made of one freedom.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Used {
    pub outputs: u64,
    /// The greatest difference.
    pub ulps: u64,
}

impl Verdict {
    pub fn add(&mut self, other: &Self) {
        self.same += other.same;
        self.permitted += other.permitted;
        self.undecided += other.undecided;
        if self.mismatch == 0 && other.mismatch > 0 || self.blamed.is_none() {
            self.blamed.clone_from(&other.blamed);
        }
        if self.mismatch == 0 && other.mismatch > 0 || self.divergence.is_none() {
            self.divergence.clone_from(&other.divergence);
        }
        self.mismatch += other.mismatch;
        self.subgroup_size = other.subgroup_size.or(self.subgroup_size);
        other.freedoms.iter().for_each(|(name, used)| self.freedoms.entry(name).or_default().add(used));
        other
            .unjudged
            .iter()
            .for_each(|(why, dispatches)| *self.unjudged.entry(why).or_default() += dispatches);
    }

    /// The worst that it holds.
    pub fn word(&self) -> &'static str {
        let unjudged = |why| self.unjudged.get(why).copied().unwrap_or(0);
        let counts = [
            ("internal", unjudged("internal")),
            ("mismatch", self.mismatch),
            ("fault", unjudged("fault")),
            ("failed", unjudged("failed")),
        ];
        let counts = counts.into_iter().chain([
            ("skipped", unjudged("skipped")),
            ("undecided", self.undecided),
            ("permitted", self.permitted),
        ]);
        counts.into_iter().find(|&(_, count)| count > 0).map_or("same", |(word, _)| word)
    }
}

impl Used {
    pub fn add(&mut self, other: &Self) {
        (self.outputs, self.ulps) = (self.outputs + other.outputs, self.ulps.max(other.ulps));
    }
}
