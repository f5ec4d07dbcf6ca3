//! Shows a run to an observer, an instruction at a time. The debugger, the profile and `print` are built on this.
//!
//! It is the same engine, with every check, on one thread and with one workgroup to a batch. So a run is always the same,
//! and to go back in one is to run it again.

mod evaluate;
mod moment;

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Mutex};

pub use moment::{Moment, Seen, Touch};
use rustc_hash::FxHashMap;
use sxir_grammar::{Diagnostic, FuncId, GlobalId, Inst, Layout, Local, Op, Scalar, Ty};

use crate::compile::compile;
use crate::dispatch::share;
use crate::engine::{Batch, Stop};
use crate::program::{Kind, Row, Step, Tracking};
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
        let common = share(&program, buffers, &lock, false);
        let mut batch = Batch::new(&program, &self.settings, &common, Tracking::Faults);
        let mut show = |batch: &Batch, step: &Step| {
            let moment = Moment { module: self.module, batch, site: step.site };
            match step.kind {
                Kind::Note if observer.before(&moment).is_break() => return Err(Stop::Overtaken),
                _ => moment.touch_of(step).iter().for_each(|touch| observer.touch(&moment, touch)),
            }
            Ok(())
        };
        let all = if program.order_matters() { 0 } else { groups.start }
            ..groups.end.min(program.geometry.group_count());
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

/// Where a program's values are. Its rows are numbers, each of which has a place.
#[derive(Default)]
pub(crate) struct Outline {
    /// By site.
    pub points: FxHashMap<u32, Point>,
    pub names: Vec<Named>,
    pub globals: FxHashMap<GlobalId, Spot>,
    pub positions: FxHashMap<(Op, u8), Row>,
    pub places: Vec<Row>,
}

/// An instruction, in one expansion of its function.
pub(crate) struct Point {
    pub func: FuncId,
    /// Its regions are empty.
    pub inst: Inst,
    pub operands: Vec<Held>,
    /// The last name to have come into scope.
    pub scope: Option<usize>,
}

pub(crate) struct Named {
    pub local: Local,
    pub held: Held,
    /// The name before it.
    pub outer: Option<usize>,
}

pub(crate) enum Held {
    Rows(Vec<Row>),
    Pointer(Spot),
}

/// Where a pointer leads: to `offset` and each index times its stride. Those count bytes in a buffer, and elsewhere scalars.
#[derive(Clone)]
pub(crate) struct Spot {
    pub seat: Seat,
    pub ty: Ty,
    pub layout: Layout,
    pub offset: u64,
    pub indices: Vec<(Row, Scalar, u64)>,
}

#[derive(Clone)]
pub(crate) enum Seat {
    Rows(Arc<[Row]>),
    /// Scalar `n` is in slot `n`·`spread` + `base`, and a slot has `slot` bytes.
    Slots {
        memory: usize,
        slot: u32,
        spread: u32,
        base: Row,
    },
    Buffer {
        memory: usize,
        bytes: Range<u64>,
    },
    /// Behind an address or a `pick`, or in an image.
    Elsewhere,
}
