//! Lets another thread follow dispatches, and stop them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use sxir_grammar::Diagnostic;

#[derive(Debug, Default)]
pub struct Monitor {
    is_stopped: AtomicBool,
    /// Workgroups of the dispatches that are running.
    done: AtomicU64,
    wanted: AtomicU64,
}

impl Monitor {
    pub const fn new() -> Self {
        Self { is_stopped: AtomicBool::new(false), done: AtomicU64::new(0), wanted: AtomicU64::new(0) }
    }

    /// While it is stopped, every dispatch ends with [`Monitor::interruption`].
    pub fn set_stopped(&self, is_stopped: bool) {
        self.is_stopped.store(is_stopped, Relaxed);
    }

    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    pub fn interruption() -> Diagnostic {
        Diagnostic::new("this was interrupted")
    }

    /// How many workgroups are done, and of how many, in the dispatches that are running.
    pub fn progress(&self) -> (u64, u64) {
        let wanted = self.wanted.load(Relaxed);
        (self.done.load(Relaxed).min(wanted), wanted)
    }

    pub(crate) fn begin(&self, workgroups: u64) -> Task<'_> {
        self.wanted.fetch_add(workgroups, Relaxed);
        Task { monitor: self, done: 0.into(), wanted: workgroups }
    }
}

/// One dispatch's share of the counts, which it takes with it when it ends.
pub(crate) struct Task<'a> {
    monitor: &'a Monitor,
    done: AtomicU64,
    wanted: u64,
}

impl Task<'_> {
    pub fn advance(&self, workgroups: u64) {
        self.done.fetch_add(workgroups, Relaxed);
        self.monitor.done.fetch_add(workgroups, Relaxed);
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        self.monitor.done.fetch_sub(*self.done.get_mut(), Relaxed);
        self.monitor.wanted.fetch_sub(self.wanted, Relaxed);
    }
}
