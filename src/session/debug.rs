//! The debugger's steps.

use sxir_grammar::read::Syntax;
use sxir_grammar::syntax::{Args, Doc, Form};
use sxir_grammar::{Diagnostic, FaultCode, Layout, Severity, Shape, Space, count};
use sxir_interp::{Buffer, Texels};

use super::run::Attempt;
use super::show::locate;
use super::{Errors, Event, Session};
use crate::check::Case;
use crate::inspect::breakpoint::Breakpoint;
use crate::inspect::debugger::{Debugger, Halt, Motion};
use crate::inspect::{Drawing, Ink};

pub(super) const DEBUGGING: &[Syntax] = &[
    Syntax {
        usage: "(debug [FORM] [:group N])",
        summary: "Pauses the last dispatch at its fault, or at the start of a workgroup; or pauses this `run` or expression.",
    },
    Syntax {
        usage: "(break [PLACE] [:when condition])",
        summary: "Stops at a line, a function, a value's definition, a write to some memory, or an operation such as `barrier`. Alone, lists the breakpoints.",
    },
    Syntax { usage: "(unbreak [N])", summary: "Removes one breakpoint, or all." },
    Syntax { usage: "(step [N])", summary: "Goes on to the next piece of source, into calls too." },
    Syntax { usage: "(next)", summary: "Goes on to the next line, over calls." },
    Syntax { usage: "(finish)", summary: "Goes on until this call has returned." },
    Syntax { usage: "(continue)", summary: "Goes on to a breakpoint, a fault or the end of the dispatch." },
    Syntax { usage: "(back [N])", summary: "Steps backwards." },
    Syntax {
        usage: "(rewind)",
        summary: "Goes backwards to a breakpoint, or to the start of the workgroup.",
    },
    Syntax {
        usage: "(where)",
        summary: "Shows the next instruction in its source, the calls around it, and the active lanes.",
    },
    Syntax {
        usage: "(lanes [expression])",
        summary: "Shows a value in each lane, as any expression does while paused; or every value in scope.",
    },
    Syntax {
        usage: "(writer NAME [PATH])",
        summary: "Goes to the store that last wrote an element of a buffer or a texel, in the last dispatch; or of workgroup memory, so far.",
    },
    Syntax { usage: "(stop)", summary: "Leaves the debugger." },
];

impl Session {
    pub(super) fn debugging_step(&mut self, form: &Form, mut args: Args) -> Result<(), Errors> {
        let mut times = || args.optional().map_or(Ok(1), Form::u32);
        match form.head().unwrap_or_default() {
            "step" => self.go(Motion::Step(times()?))?,
            "back" => self.go(Motion::Back(times()?))?,
            "next" => self.go(Motion::Next)?,
            "finish" => self.go(Motion::Finish)?,
            "continue" => self.go(Motion::Continue)?,
            "rewind" => self.go(Motion::Rewind)?,
            "debug" => self.debug(args.optional(), args.option("group"))?,
            "break" => self.add_breakpoint(args.optional(), args.option("when"))?,
            "unbreak" => self.remove_breakpoints(args.optional())?,
            "where" => self.show_pause(Halt::Arrived)?,
            "lanes" => match args.optional() {
                Some(form) => self.show_across(form)?,
                None => self.show_scope()?,
            },
            "writer" => self.writer(args.next("a buffer's name")?, args.optional())?,
            _ => self.debugger = None,
        }
        Ok(args.end()?)
    }

    pub fn is_paused(&self) -> bool {
        self.debugger.is_some()
    }

    pub(super) fn attempt(&self, verb: &str) -> Result<&Attempt, Diagnostic> {
        self.attempt.as_ref().ok_or_else(|| {
            Diagnostic::new(format!("nothing has run yet, so there is nothing to {verb}"))
                .note("`(run)` runs a kernel")
        })
    }

    fn paused(&self) -> Result<&Debugger, Diagnostic> {
        self.debugger.as_ref().map(|(debugger, _)| debugger).ok_or_else(not_paused)
    }

    fn debug(&mut self, form: Option<&Form>, group: Option<&Form>) -> Result<(), Errors> {
        if let Some(plan) = form.map(|form| self.plan_form(form)).transpose()?.flatten() {
            self.attempt = Some(self.detach(plan));
        }
        let Attempt { case, keys, inputs, fault } = self.attempt("debug")?.clone();
        let mut debugger = Debugger::new(case.clone(), inputs, group_number(&case, group)?);
        let halt = match fault.filter(|_| group.is_none()) {
            // Each question would otherwise cost the whole budget of trips again.
            Some(fault) if fault.severity == Severity::Fault(FaultCode::Hang) => {
                debugger.go_to_loop(fault)?
            }
            Some(_) => debugger.go(Motion::Continue, &[], &self.sources)?,
            None => Halt::Arrived,
        };
        // An expression is inside a kernel that nobody wrote.
        if matches!(halt, Halt::Arrived) && case.module.funcs[case.kernel].name.starts_with('<') {
            debugger.go_inside()?;
        }
        let earlier = self.debugger.replace((debugger, keys));
        Ok(self.show_pause(halt).inspect_err(|_| self.debugger = earlier)?)
    }

    fn go(&mut self, motion: Motion) -> Result<(), Diagnostic> {
        let (debugger, _) = self.debugger.as_mut().ok_or_else(not_paused)?;
        let halt = debugger.go(motion, &self.breakpoints, &self.sources)?;
        self.show_pause(halt)
    }

    fn show_pause(&mut self, halt: Halt) -> Result<(), Diagnostic> {
        let mut drawing = Drawing::default();
        match halt {
            Halt::Arrived => &mut drawing,
            Halt::Breakpoint(index) => {
                drawing.plain(format!("; breakpoint {}, {}\n", index + 1, self.breakpoints[index]))
            }
            Halt::Start => drawing.plain("; this is the start of the workgroup\n"),
            Halt::End => drawing.plain("; this is the end of the dispatch\n"),
            Halt::Fault(Diagnostic { severity: Severity::Fault(code), message, .. }) => {
                drawing.add(Ink::BAD, format!("; fault::{code}: {message}")).plain('\n')
            }
            Halt::Fault(other) => return Err(other),
        }
        .append(self.paused()?.describe(&self.sources)?);
        self.events.push(Event::Drawn(drawing));
        Ok(())
    }

    pub(super) fn show_across(&mut self, form: &Form) -> Result<(), Diagnostic> {
        let values = self.paused()?.across(form)?;
        self.events.extend(values.iter().map(|across| Event::Drawn(across.draw())));
        Ok(())
    }

    fn show_scope(&mut self) -> Result<(), Diagnostic> {
        let named = self.paused()?.in_scope()?;
        let labels = Vec::from_iter(named.iter().map(|(name, across)| format!("{name}: {}", across.ty)));
        let width = labels.iter().map(String::len).max().unwrap_or(0);
        let lines = labels
            .iter()
            .zip(&named)
            .map(|(label, (_, across))| format!("; {label:width$}  {}\n", across.brief()));
        self.events.push(Event::Shown(if named.is_empty() {
            "; no value has a name here yet\n".to_owned()
        } else {
            lines.collect()
        }));
        Ok(())
    }

    /// Does something with the buffers as they are where the debugger is, if it is anywhere.
    pub(super) fn as_paused<T, E: From<Diagnostic>>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        match &self.debugger {
            Some((debugger, keys)) => self.with_buffers(&keys.clone(), debugger.buffers()?, work),
            None => work(self),
        }
    }

    pub(super) fn with_buffers<T>(
        &mut self,
        keys: &[String],
        buffers: Vec<Buffer>,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let own = self.state.data.clone();
        for (key, buffer) in keys.iter().zip(buffers) {
            if own.buffers.get(key).is_some_and(|data| data.buffer.bytes().len() == buffer.bytes().len()) {
                *self.state.data.get_mut(key) = buffer;
            }
        }
        let done = work(self);
        self.state.data = own;
        done
    }

    fn add_breakpoint(&mut self, place: Option<&Form>, condition: Option<&Form>) -> Result<(), Diagnostic> {
        let (breakpoint, mut first) =
            (Breakpoint { place: place.cloned(), condition: condition.cloned() }, 0);
        if place.is_some_and(|place| place.as_symbol() == Some("fault")) {
            self.events.push(Event::Shown("; the debugger always stops at a fault\n".to_owned()));
            return Ok(());
        }
        if place.or(condition).is_some() {
            breakpoint.check(
                self.paused().map_or(self.module(), |debugger| &debugger.case.module),
                &self.sources,
            )?;
            first = self.breakpoints.len();
            self.breakpoints.push(breakpoint);
        }
        let lines = self
            .breakpoints
            .iter()
            .zip(1..)
            .skip(first)
            .map(|(own, number)| format!("; breakpoint {number} is {own}\n"));
        self.events.push(Event::Shown(if self.breakpoints.is_empty() {
            "; there are no breakpoints\n".to_owned()
        } else {
            lines.collect()
        }));
        Ok(())
    }

    fn remove_breakpoints(&mut self, number: Option<&Form>) -> Result<(), Diagnostic> {
        match number.map(|form| form.u32().map(|number| (form, number as usize))).transpose()? {
            Some((_, number)) if (1..=self.breakpoints.len()).contains(&number) => {
                drop(self.breakpoints.remove(number - 1))
            }
            Some((form, _)) => {
                return Err(form.unwanted(&format!(
                    "the number of one of the {}",
                    count(self.breakpoints.len(), "breakpoint")
                )));
            }
            None => self.breakpoints.clear(),
        }
        Ok(())
    }

    fn writer(&mut self, name: &Form, path: Option<&Form>) -> Result<(), Diagnostic> {
        let Attempt { case, keys, inputs, .. } = self.attempt("look through")?.clone();
        let shared = name
            .as_symbol()
            .and_then(|name| case.module.global_named(name))
            .filter(|&id| case.module.global_pointer(id).space == Space::Workgroup);
        let (element, writer) = if let Some(id) = shared {
            let (name, shape) = (
                &case.module.globals[id].name,
                Shape::of(&case.module, case.module.global_pointer(id).pointee, Layout::Scalar, 0),
            );
            let (element, _) = element(name, &shape, path)?;
            let (debugger, _) = self.debugger.as_mut().ok_or_else(not_paused)?;
            let writer = debugger
                .go_to_writer(true, |touch, byte| touch.name() == name && touch.element(byte) == element)?;
            (element, writer)
        } else {
            let subject = self.subject(name)?;
            let ((start, shape), buffer) =
                (self.extent(&subject)?, keys.iter().position(|key| *key == subject.window.key));
            let (element, offset) = match (self.data_of(&subject)?.texels, path) {
                (Some(texels), Some(place)) => texel(&subject.name, texels, place)?,
                _ => element(&subject.name, &shape, path)?,
            };
            let mut debugger = Debugger::new(case, inputs, 0);
            let writer = debugger.go_to_writer(false, |touch, byte| {
                buffer.is_some()
                    && touch.buffer == buffer
                    && (byte..byte + u64::from(touch.ty.bytes())).contains(&(start + offset))
            })?;
            if writer.is_some() {
                self.debugger = Some((debugger, keys));
            }
            (element, writer)
        };
        let Some(writer) = writer else {
            self.events.push(Event::Shown(format!("; the last dispatch has not written {element}\n")));
            return Ok(());
        };
        self.events.push(Event::Shown(format!("; {element} was last written by {writer}\n")));
        self.show_pause(Halt::Arrived)
    }
}

/// The first scalar that a path leads to, in words and as a byte.
fn element(name: &str, shape: &Shape, path: Option<&Form>) -> Result<(String, u64), Diagnostic> {
    match path
        .map(|path| locate(shape, path))
        .transpose()?
        .map(|located| (located.first, located.offset))
        .or((shape.scalar_count() == 1).then_some((0, 0)))
    {
        Some((first, offset)) if first < shape.scalar_count() => {
            Ok((format!("`{name}{}`", shape.path(first)), offset))
        }
        _ => Err(Diagnostic::new(format!("say which element of `{name}`, as in `(writer {name} 0)`"))),
    }
}

/// The same for a texel of an image's first level. A layer is a coordinate after the others.
fn texel(name: &str, texels: Texels, place: &Form) -> Result<(String, u64), Diagnostic> {
    let lengths = Vec::from_iter(
        texels
            .size
            .into_iter()
            .chain([texels.layers])
            .enumerate()
            .filter(|&(axis, length)| axis == 0 || length > 1)
            .map(|(_, length)| length),
    );
    let given = place.items().iter().map(Form::u32).collect::<Result<Vec<_>, _>>()?;
    if given.len() != lengths.len() || given.iter().zip(&lengths).any(|(given, length)| given >= length) {
        return Err(place.unwanted(&format!("a texel's coordinates, below {lengths:?}")));
    }
    let number = given
        .iter()
        .zip(&lengths)
        .rfold(0, |number, (&given, &length)| number * u64::from(length) + u64::from(given));
    Ok((
        format!("texel {} of `{name}`", Doc::from(place).one_line()),
        number * u64::from(texels.format.bytes()),
    ))
}

fn not_paused() -> Diagnostic {
    Diagnostic::new("no dispatch is paused").note("`(debug)` pauses the last one")
}

/// From a number, or from coordinates such as `(3 1)`.
pub(super) fn group_number(case: &Case, form: Option<&Form>) -> Result<u64, Diagnostic> {
    let [x, y, z] = case.groups.map(u64::from);
    let Some(form) = form else {
        return if case.group_count() == 0 {
            Err(Diagnostic::new("the dispatch has no workgroups"))
        } else {
            Ok(0)
        };
    };
    let outside = || form.unwanted(&format!("one of the dispatch's {x}×{y}×{z} workgroups"));
    match form.items().iter().map(|item| item.u32().map(u64::from)).collect::<Result<Vec<_>, _>>()?[..] {
        [number] if number < case.group_count() => Ok(number),
        [i, j] if i < x && j < y && z > 0 => Ok(j * x + i),
        [i, j, k] if i < x && j < y && k < z => Ok((k * y + j) * x + i),
        _ => Err(outside()),
    }
}
