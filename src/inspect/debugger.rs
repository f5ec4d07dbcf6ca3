//! A debugger for a whole workgroup, which goes backwards as easily as forwards.
//!
//! It keeps only the dispatch's inputs and a [`Time`]. Every question is answered by running again up to that time.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use sxir_grammar::print::Listing;
use sxir_grammar::syntax::{Form, Kind};
use sxir_grammar::{Diagnostic, FaultCode, Op, Severity, Sources, Span};
use sxir_interp::{Buffer, Moment, Observer, Touch};

use super::breakpoint::Breakpoint;
use super::lanes::{self, Across};
use super::lines::{Line, Lines};
use super::watch::Watch;
use super::{Drawing, Ink};
use crate::check::Case;

/// So many instructions into a workgroup.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Time {
    group: u64,
    tick: u64,
}

pub struct Debugger {
    pub case: Case,
    inputs: Arc<Vec<Buffer>>,
    now: Time,
    /// Whether earlier workgroups are run too, since a later one races with them.
    needs_earlier: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Motion {
    /// To another piece of source, so many times.
    Step(u32),
    Back(u32),
    /// To another line, but not into a call.
    Next,
    /// Out of the call.
    Finish,
    /// To a breakpoint, later or earlier.
    Continue,
    Rewind,
}

/// Why a motion ended where it did.
pub enum Halt {
    Arrived,
    Breakpoint(usize),
    Fault(Diagnostic),
    Start,
    End,
}

/// Gives each moment its time.
struct Clock<F> {
    last: Option<Time>,
    visit: F,
}

impl<F: FnMut(&Moment, Time, Option<&Touch>) -> ControlFlow<()>> Observer for Clock<F> {
    fn before(&mut self, moment: &Moment) -> ControlFlow<()> {
        let tick = self.last.filter(|last| last.group == moment.group()).map_or(0, |last| last.tick + 1);
        (self.visit)(moment, *self.last.insert(Time { group: moment.group(), tick }), None)
    }

    fn touch(&mut self, moment: &Moment, touch: &Touch) {
        let _ = (self.visit)(moment, self.last.unwrap_or_default(), Some(touch));
    }
}

/// Says which moments a person would see as new.
struct Pacer<'a> {
    lines: Lines<'a>,
    span: Option<Span>,
    /// The line that each open call is on.
    open: Vec<Option<Line>>,
}

/// A moment that is on other source than the last.
struct Pace {
    depth: usize,
    /// The line's number, if that is new too.
    entered: Option<usize>,
}

impl Pacer<'_> {
    fn pace(&mut self, moment: &Moment, time: Time) -> Option<Pace> {
        let (inst, depth) = (moment.inst(), moment.callers().count());
        // The path in a load or a store is an instruction of its own, which nobody wrote.
        if inst.op == Op::At
            && time.tick > 0
            && moment.module().name_of(&moment.module().funcs[moment.func()].body, inst.result()).is_none()
        {
            return None;
        }
        // Each trip of a loop is new, even if it is all on one line.
        let last = std::mem::replace(&mut self.span, (inst.op != Op::Continue).then_some(inst.span))
            .filter(|_| time.tick > 0);
        // The end of a region is an instruction too, and has the span of what it ends.
        let is_around = |last: Span| {
            last.source == inst.span.source && inst.span.start <= last.start && last.end <= inst.span.end
        };
        if last.is_some_and(|last| last == inst.span || inst.op.is_terminator() && is_around(last)) {
            return None;
        }
        let line = self.lines.of(inst.span);
        self.open.resize(depth + 1, None);
        let is_new = self.open[depth].replace(line) != Some(line) || last.is_none();
        Some(Pace { depth, entered: is_new.then(|| self.lines.number(line)) })
    }
}

impl Debugger {
    /// At the start of a workgroup.
    pub fn new(case: Case, inputs: Arc<Vec<Buffer>>, group: u64) -> Self {
        Self { case, inputs, now: Time { group, tick: 0 }, needs_earlier: false }
    }

    /// Runs these workgroups. A fault is a result, and any other error is not.
    fn replay(
        &self,
        groups: Range<u64>,
        mut visit: impl FnMut(&Moment, Time, Option<&Touch>) -> ControlFlow<()>,
    ) -> Result<Option<Diagnostic>, Diagnostic> {
        let visit = |moment: &Moment, time: Time, touch: Option<&Touch>| {
            if time.group < groups.start { ControlFlow::Continue(()) } else { visit(moment, time, touch) }
        };
        let all = if self.needs_earlier { 0 } else { groups.start }..groups.end;
        match self.case.dispatch().observe(&mut self.inputs.to_vec(), all, &mut Clock { last: None, visit }) {
            Err(error) if error.code().is_none() => Err(error),
            ran => Ok(ran.err()),
        }
    }

    /// Only what looks at a buffer is worth running the workgroups before this one for.
    fn at_now<T>(&self, sees_buffers: bool, mut look: impl FnMut(&Moment) -> T) -> Result<T, Diagnostic> {
        let mut seen = None;
        let fault = self.replay(
            if sees_buffers { 0 } else { self.now.group }..self.now.group + 1,
            |moment, time, _| {
                seen = (time == self.now).then(|| look(moment));
                if seen.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            },
        )?;
        seen.ok_or_else(|| fault.expect("only a fault in an earlier workgroup keeps this one from starting"))
    }

    pub fn go(
        &mut self,
        motion: Motion,
        breakpoints: &[Breakpoint],
        sources: &Sources,
    ) -> Result<Halt, Diagnostic> {
        let (now, is_backward) = (self.now, matches!(motion, Motion::Back(_) | Motion::Rewind));
        let heeded = if matches!(motion, Motion::Step(_) | Motion::Back(_)) { &[] } else { breakpoints };
        let mut traps = Vec::from_iter(heeded.iter().map(|own| own.trap(&self.case.module)));
        let mut pacer = Pacer { lines: Lines::new(sources), span: None, open: Vec::new() };
        let (mut stops, mut depth, mut last) = (VecDeque::new(), 0, now);
        let wanted =
            if let Motion::Step(times) | Motion::Back(times) = motion { times.max(1) as usize } else { 1 };
        let fault = self.replay(now.group..u64::MAX, |moment, time, touch| {
            if touch.is_some() {
                return ControlFlow::Continue(());
            }
            let pace = pacer.pace(moment, time);
            let entered = pace.as_ref().and_then(|pace| pace.entered);
            let sprung = traps
                .iter_mut()
                .enumerate()
                .filter_map(|(index, trap)| trap.springs(moment, entered).then_some(index))
                .min();
            (last, depth) = (time, if time == now { moment.callers().count() } else { depth });
            let arrives = pace.is_some_and(|pace| match motion {
                Motion::Step(_) | Motion::Back(_) => true,
                Motion::Next => pace.depth < depth || pace.depth == depth && entered.is_some(),
                Motion::Finish => pace.depth < depth,
                Motion::Continue | Motion::Rewind => false,
            });
            if time != now && (time < now) == is_backward && (arrives || sprung.is_some()) {
                stops.push_back((time, sprung));
                (stops.len() > wanted).then(|| stops.pop_front());
            }
            let is_done = if is_backward { time == now } else { stops.len() == wanted };
            if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        self.needs_earlier |=
            fault.as_ref().is_some_and(|fault| fault.severity == Severity::Fault(FaultCode::Race));
        let stop = if is_backward { stops.front() } else { stops.back() }.filter(|_| stops.len() == wanted);
        let halt;
        (self.now, halt) = match (stop, fault) {
            (Some(&(time, sprung)), _) => (time, sprung.map_or(Halt::Arrived, Halt::Breakpoint)),
            _ if is_backward => (Time { tick: 0, ..now }, Halt::Start),
            (None, Some(fault)) => (self.time_of(&fault, last)?, Halt::Fault(fault)),
            (None, None) => (traps.iter().find_map(|trap| trap.problem()).map_or(Ok(last), Err)?, Halt::End),
        };
        Ok(halt)
    }

    fn go_to_first(&mut self, is_wanted: impl Fn(&Moment) -> bool) -> Result<(), Diagnostic> {
        let mut found = self.now;
        self.replay(self.now.group..u64::MAX, |moment, time, _| {
            if is_wanted(moment) {
                found = time;
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })?;
        self.now = found;
        Ok(())
    }

    /// To where the loop that did not finish is first entered.
    pub fn go_to_loop(&mut self, hang: Diagnostic) -> Result<Halt, Diagnostic> {
        self.go_to_first(|moment| moment.inst().op == Op::Loop && moment.inst().span == hang.labels[0].0)?;
        Ok(Halt::Fault(Diagnostic {
            message: "the kernel did not finish this loop, which is entered here for the first time"
                .to_owned(),
            ..hang
        }))
    }

    pub fn go_inside(&mut self) -> Result<(), Diagnostic> {
        self.go_to_first(|moment| moment.callers().count() > 0)
    }

    /// Some faults are found only after the instruction that they are about.
    fn time_of(&self, fault: &Diagnostic, last: Time) -> Result<Time, Diagnostic> {
        let (span, mut found) = (fault.labels.first().map(|&(span, _)| span), last);
        if fault.severity == Severity::Fault(FaultCode::Uninit) {
            self.replay(last.group..last.group + 1, |moment, time, _| {
                found = if Some(moment.inst().span) == span && !moment.inst().op.is_terminator() {
                    time
                } else {
                    found
                };
                ControlFlow::Continue(())
            })?;
        }
        Ok(found)
    }

    /// Goes to the last store that `is_wanted` for one of its bytes, and gives the invocation that made it. That is in the whole
    /// dispatch, or in this workgroup `so_far`.
    pub fn go_to_writer(
        &mut self,
        so_far: bool,
        is_wanted: impl Fn(&Touch, u64) -> bool,
    ) -> Result<Option<String>, Diagnostic> {
        let mut found = None;
        self.replay(
            if so_far { self.now.group..self.now.group + 1 } else { 0..u64::MAX },
            |_, time, touch| {
                if let Some(touch) = touch.filter(|touch| touch.writes) {
                    found = touch
                        .bytes
                        .iter()
                        .rfind(|&&(_, byte)| is_wanted(touch, byte))
                        .map(|&(lane, _)| (time, lane))
                        .or(found);
                }
                if so_far && time == self.now { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            },
        )?;
        Ok(found.map(|(time, lane)| {
            self.now = time;
            self.case.dispatch().describe((time.group * self.case.lanes() as u64) as u32 + lane as u32)
        }))
    }

    /// The next instruction in its source, the calls that it is inside, and the active lanes.
    pub fn describe(&self, sources: &Sources) -> Result<Drawing, Diagnostic> {
        self.at_now(false, |moment| {
            let (module, inst, mut lines) = (moment.module(), moment.inst(), Lines::new(sources));
            let place = |span: Span| {
                sources.position(span).map(|(line, _)| format!(" at {}:{line}", sources.name(span.source)))
            };
            let mut drawing = Drawing::default();
            drawing
                .add(
                    Ink::STRONG,
                    format!(
                        "; workgroup {}, in `{}`{}",
                        self.now.group,
                        module.funcs[moment.func()].name,
                        place(inst.span).unwrap_or_default()
                    ),
                )
                .plain('\n');
            let mut calls = Vec::from_iter(moment.callers());
            calls.pop_if(|call| *call == self.case.span);
            calls.into_iter().filter_map(place).for_each(|place| {
                drawing.plain(format!(";   called{place}\n"));
            });
            let (line, [before, own, after]) = (lines.of(inst.span), lines.around(inst.span));
            if !own.is_empty() {
                let indent = own.len() - own.trim_start().len();
                drawing
                    .add(Ink::FAINT, format!("{:5} │ ", lines.number(line)))
                    .plain(&before)
                    .add(Ink::CODE, &own)
                    .plain(after)
                    .plain('\n');
                drawing
                    .add(Ink::FAINT, "      │ ")
                    .plain(" ".repeat(before.chars().count() + indent))
                    .add(Ink::CODE, "^".repeat(own.chars().count() - indent))
                    .plain('\n');
            }
            // A value with no name has the same number at every moment.
            let mut listing = Listing::new(module, moment.func());
            module.funcs[moment.func()]
                .body
                .region
                .walk(&mut |inst| inst.results.iter().for_each(|&own| drop(listing.local(own))));
            drawing.plain(format!("; next is {}\n", listing.inst(inst)));
            drawing.append(lanes::mask(
                &lanes::flags(moment.active(), self.case.lanes()),
                self.case.settings.subgroup_size as usize,
            ));
            drawing
        })
    }

    pub fn across(&self, form: &Form) -> Result<Vec<Across>, Diagnostic> {
        let mut watch = Watch::new(form);
        self.at_now(watch.names_a_buffer(&self.case.module), |moment| {
            watch.across(moment, self.case.lanes())
        })?
    }

    /// Each name in scope, the latest last, with its values.
    pub fn in_scope(&self) -> Result<Vec<(String, Across)>, Diagnostic> {
        self.at_now(false, |moment| {
            let mut found: Vec<(String, Across)> = Vec::new();
            for (name, _) in moment.names() {
                let form = Form { kind: Kind::Symbol(name.into()), span: Span::default() };
                let across = Watch::new(&form)
                    .across(moment, self.case.lanes())
                    .ok()
                    .filter(|_| found.iter().all(|(inner, _)| inner != name));
                found.splice(..0, across.into_iter().flatten().map(|across| (name.to_owned(), across)));
            }
            found
        })
    }

    /// The dispatch's buffers as they now are.
    pub fn buffers(&self) -> Result<Vec<Buffer>, Diagnostic> {
        self.at_now(true, |moment| {
            self.inputs
                .iter()
                .enumerate()
                .map(|(index, input)| moment.buffer(index, input.bytes().len()))
                .collect()
        })
    }
}
