//! Judges the long loops of an observed run.
//!
//! An observer makes a run many times slower. Under the plain run's budget it would take minutes to report an endless loop,
//! and under a smaller one it would stop kernels that the plain run finishes. So when one of its loops grows long, the same
//! workgroups are run plainly, once, and that run decides.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Mutex;

use sxir_grammar::{Diagnostic, FaultCode, Severity};

use crate::compile::compile_unpacked;
use crate::dispatch::{Queue, share};
use crate::engine::{Batch, Stop};
use crate::program::{Program, Tracking};
use crate::{Buffer, Dispatch, Work};

/// The work that an observed loop may do before the plain run is made.
const PATIENCE: u64 = Work::from_millis(250).0;

pub(crate) struct PlainRun<'a> {
    dispatch: Dispatch<'a>,
    inputs: Vec<Buffer>,
    groups: Range<u64>,
    /// The workgroup that hangs, if any does, and its fault.
    hang: OnceCell<Option<(u64, Diagnostic)>>,
}

impl<'a> PlainRun<'a> {
    /// Prepares a plain run of some workgroups of the `observed` program.
    pub fn new(dispatch: Dispatch<'a>, observed: &Program, inputs: &[Buffer], groups: Range<u64>) -> Self {
        let inputs = if observed.has_loops() { inputs.to_vec() } else { Vec::new() };
        Self { dispatch, inputs, groups, hang: OnceCell::new() }
    }

    /// Fails if a loop of `group` has done much work, and the plain run hangs in that workgroup.
    pub(super) fn check(&self, group: u64, elapsed: u64) -> Result<(), Stop> {
        if elapsed < PATIENCE {
            return Ok(());
        }
        match self.hang.get_or_init(|| self.find_hang()) {
            Some((hung, fault)) if *hung <= group => Err(fault.clone().into()),
            _ => Ok(()),
        }
    }

    /// The observed run meets any other fault or error for itself.
    fn find_hang(&self) -> Option<(u64, Diagnostic)> {
        let settings = &self.dispatch.settings;
        let mut buffers = self.inputs.clone();
        let program = compile_unpacked(&self.dispatch, &buffers).ok()?;
        let lock = Mutex::new(());
        let common = share(&program, &mut buffers, &lock, false);
        let queue = Queue::new(&program, &common, settings, 1).only(self.groups.clone());
        match queue.work(&mut Batch::new(&program, settings, &common, Tracking::Faults))? {
            (group, Stop::Fault(fault)) if fault.severity == Severity::Fault(FaultCode::Hang) => {
                Some((group, *fault))
            }
            _ => None,
        }
    }
}
