//! How much work a run has done, and how much it may do before it is called hung.

/// What a batch of workgroups has cost the interpreter.
///
/// Work is counted from the steps that ran and the lanes that took part, never from a clock, so it is the same on every
/// host. The weights are chosen so that one unit takes about a nanosecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Work(pub u64);

impl Work {
    /// The work that takes about so many milliseconds.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis * 1_000_000)
    }

    /// A budget for other runs of the dispatch that did this work: in another order, after passes, or of an edited kernel.
    ///
    /// Such a run may need many times as much, for example with subgroups of 1. The factor shrinks for a kernel that
    /// takes seconds, so that an endless loop in it is still reported in reasonable time.
    pub fn budget(self) -> Budget {
        let generous = self.0.saturating_mul(64);
        let ceiling = self.0.saturating_mul(8).max(Budget::USUAL.work.0);
        let work = Self(generous.min(ceiling)).max(Self::from_millis(20));
        Budget { work, is_strict: false }
    }
}

/// The work after which a loop is called hung, unless it is visibly counting towards its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub(crate) work: Work,
    /// Whether the budget is for the whole batch, and spares no loop.
    pub(crate) is_strict: bool,
}

impl Budget {
    /// Work is an estimate, and a loop can take three times as long as its work says. With this budget, that is under 5 seconds.
    pub const USUAL: Self = Self { work: Work::from_millis(1200), is_strict: false };

    /// The same budget as a hard limit on each batch: even a loop that would end is stopped.
    pub fn strict(self) -> Self {
        Self { is_strict: true, ..self }
    }
}
