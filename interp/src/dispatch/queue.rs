//! Shares the batches of a dispatch out among its threads.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::engine::{Batch, Common, Stop};
use crate::monitor::Task;
use crate::program::Program;
use crate::{Order, Settings};

/// Hands out batches in order. Every batch before the first at fault is finished, so which fault comes
/// first does not depend on the threads.
pub(crate) struct Queue<'a> {
    next_group: AtomicU64,
    common: &'a Common<'a>,
    groups: u64,
    per_batch: usize,
    order: Order,
    /// Workgroups that a thread takes at once.
    per_turn: u64,
    task: Option<Task<'a>>,
}

impl<'a> Queue<'a> {
    pub fn new(
        program: &Program,
        common: &'a Common<'a>,
        settings: &Settings,
        batches_per_turn: u64,
    ) -> Self {
        let groups = program.geometry.group_count();
        let per_batch = program.geometry.groups_per_batch;
        Self {
            next_group: 0.into(),
            order: settings.variation.groups(),
            task: settings.monitor.map(|monitor| monitor.begin(groups)),
            common,
            groups,
            per_batch,
            per_turn: batches_per_turn * per_batch as u64,
        }
    }

    /// Leaves out all but these workgroups.
    pub fn only(self, groups: Range<u64>) -> Self {
        Self { next_group: groups.start.into(), groups: groups.end, ..self }
    }

    /// Runs batches until none is left. If one stops, returns its first workgroup and the reason.
    pub fn work(&self, batch: &mut Batch) -> Option<(u64, Stop)> {
        while let Some(turn) = self.take_turn() {
            for group in turn.groups.clone().step_by(self.per_batch) {
                if let Err(stop) = batch.run(self.order.nth(group, self.groups)) {
                    self.common.first_fault.fetch_min(group, Relaxed);
                    return Some((group, stop));
                }
            }
            if let Some(task) = &self.task {
                task.advance(turn.groups.end - turn.groups.start);
            }
        }
        None
    }

    fn take_turn(&self) -> Option<Turn<'a>> {
        // The lock is taken first, so that no thread sees a later turn as running before it can see this one.
        let mut running = self.common.running_turns();
        let first = self.next_group.fetch_add(self.per_turn, Relaxed);
        if first >= self.groups.min(self.common.first_fault.load(Relaxed)) {
            return None;
        }
        let groups = first..self.groups.min(first + self.per_turn);
        running.push(groups.clone());
        Some(Turn { common: self.common, groups })
    }
}

/// The workgroups that one thread has taken. They count as running until this is dropped.
struct Turn<'a> {
    common: &'a Common<'a>,
    groups: Range<u64>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.common.running_turns().retain(|turn| *turn != self.groups);
    }
}
