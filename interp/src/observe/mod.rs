//! Shows a run to an observer, an instruction at a time. The debugger, the profile and `print` are built on this.
//!
//! It is the same engine, with every check, on one thread and with one workgroup to a batch. So a run is always the same,
//! and to go back in one is to run it again.

mod evaluate;
mod moment;

use std::ops::{ControlFlow, Range};
use std::sync::Mutex;

pub use moment::{Moment, Seen, Touch};
use sxir_grammar::Diagnostic;

use crate::compile::compile;
use crate::dispatch::share;
use crate::engine::{Batch, PlainRun, Stop};
use crate::program::{Kind, Step, Tracking};
use crate::{Buffer, Dispatch};

pub trait Observer {
    /// An instruction is about to run. A break ends the run.
    fn before(&mut self, moment: &Moment) -> ControlFlow<()>;

    /// It is about to touch one scalar of memory in each active lane. A composite takes several touches.
    fn touch(&mut self, _moment: &Moment, _touch: &Touch) {}
}

impl<F: FnMut(&Moment) -> ControlFlow<()>> Observer for F {
    fn before(&mut self, moment: &Moment) -> ControlFlow<()> {
        self(moment)
    }
}

impl Dispatch<'_> {
    /// Shows these workgroups, until they end or one is at fault. Those before them run first only if their order matters.
    pub fn observe(
        &self,
        buffers: &mut [Buffer],
        groups: Range<u64>,
        observer: &mut dyn Observer,
    ) -> Result<(), Diagnostic> {
        self.check(buffers)?;
        let (program, lock) = (compile(self, buffers, Tracking::Faults, true)?, Mutex::new(()));
        let first = if program.order_matters() { 0 } else { groups.start };
        let all = first..groups.end.min(program.geometry.group_count());
        let plain_run = PlainRun::new(*self, &program, buffers, all.clone());
        let common = share(&program, buffers, &lock, false);
        let mut batch = Batch::new(&program, &self.settings, &common, Tracking::Faults);
        batch.defer_to(&plain_run);
        let mut show = |batch: &Batch, step: &Step| {
            let moment = Moment { module: self.module, batch, site: step.site };
            match step.kind {
                Kind::Note if observer.before(&moment).is_break() => return Err(Stop::Overtaken),
                _ => moment.touch_of(step).iter().for_each(|touch| observer.touch(&moment, touch)),
            }
            Ok(())
        };
        let task = self.settings.monitor.map(|monitor| monitor.begin(all.end.saturating_sub(all.start)));
        for group in all {
            match if group < groups.start { batch.run(group) } else { batch.run_showing(group, &mut show) } {
                Ok(()) => task.iter().for_each(|task| task.advance(1)),
                Err(Stop::Fault(fault)) => return Err(*fault),
                Err(Stop::Overtaken | Stop::Contended) => break,
            }
        }
        Ok(())
    }
}
