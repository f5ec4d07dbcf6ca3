//! Finds the first instruction at which a device parts from the reference.
//!
//! The kernel is made to log each value that one invocation computes, and is run again on both. The log is then only one more
//! output, so it has ranges like any other, and a mismatch is traced past the values that differ legally.

mod module;
mod spirv;

use std::sync::Arc;

use sxir_grammar::{
    Binding, Diagnostic, Global, GlobalId, Layout, Length, Module, Pointer, Scalar, Severity, Space, Span,
    Ty, list_of, number,
};
use sxir_interp::{Bound, Buffer, Range, Ranges};

use super::compare::{ASSUMPTION, Difference, exactly};
use super::{Case, Execute, Run, is_authors};

/// Entries that a log has room for, in all: at first, and if that was not enough.
const CAPACITIES: [u32; 2] = [1 << 14, 1 << 20];
/// An entry is a tag and a 32-bit value, then a place for a 64-bit integer, and one for an f64.
const ENTRY_BYTES: usize = 24;
/// Scalars in the largest value that is logged.
const MOST_SCALARS: u32 = 16;

/// Which invocations log their values, and where.
#[derive(Clone, Copy)]
struct Log {
    binding: Binding,
    /// The `global-id` of the first, and how many there are along each axis.
    origin: [u32; 3],
    extent: [u32; 3],
    /// Entries for each. The last is written over and over.
    capacity: u32,
}

/// An instruction whose value is logged.
struct Point {
    span: Span,
    /// What it is and what it is called, as far as the author named it.
    op: String,
    name: Option<String>,
    ty: Scalar,
    scalars: u32,
    operands: Vec<Operand>,
    /// Whether its value may come from another invocation.
    listens: bool,
}

enum Operand {
    Point(usize),
    Text(String),
}

/// One scalar of a point. Zero ends the log.
fn tag(point: usize, scalar: u32) -> u32 {
    point as u32 * MOST_SCALARS + scalar + 1
}

/// What a scalar is logged as, and at which byte of its entry.
fn slot(ty: Scalar) -> (Scalar, usize) {
    match ty {
        Scalar::F64 => (Scalar::F64, 16),
        Scalar::I64 | Scalar::U64 => (Scalar::U64, 8),
        Scalar::F16 | Scalar::F32 => (Scalar::F32, 4),
        _ => (Scalar::U32, 4),
    }
}

pub(super) struct Hunt<'a> {
    pub case: &'a Case,
    pub inputs: &'a [Buffer],
    pub run: &'a Run,
    pub execute: Execute<'a>,
    pub difference: Difference,
    pub is_mismatch: bool,
}

/// One instrumented run on each side.
struct Logs {
    log: Log,
    points: Vec<Point>,
    ours: Buffer,
    theirs: Buffer,
    ranges: Ranges,
    still_differs: bool,
}

/// How one invocation's two logs compare.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    /// At this byte.
    Departs(usize),
    Parts(usize),
    Agrees,
    Overflows,
}

impl Hunt<'_> {
    /// A warning that names the instruction, or says why it cannot.
    pub fn first_divergence(&self) -> Diagnostic {
        let found = self.search().unwrap_or_else(|error| {
            Diagnostic::new(format!(
                "the first divergence cannot be looked for, since logging values fails: {}",
                error.message
            ))
        });
        found.severity(Severity::Warning)
    }

    fn search(&self) -> Result<Diagnostic, Diagnostic> {
        let lanes: u32 = self.case.module.workgroup_size(self.case.kernel).iter().product();
        let writer = self.difference.writer.as_ref().map(|writer| writer.invocation);
        let (group, local) = (writer.unwrap_or(0) / lanes, writer.map(|writer| writer % lanes));
        let (mut logs, mut lane, mut outcome) = self.watch(group, local)?;
        // What was heard wrong may have been computed wrong by a neighbour.
        if local.is_some() && lanes > 1 && logs.still_differs && logs.is_hearsay(outcome) {
            let wider = self.watch(group, None).ok();
            let nearer = wider.filter(|(logs, _, outcome)| logs.still_differs && !logs.is_hearsay(*outcome));
            (logs, lane, outcome) = nearer.unwrap_or((logs, lane, outcome));
        }
        let who = self
            .case
            .dispatch()
            .describe(group * lanes + local.filter(|_| logs.log.extent == [1; 3]).unwrap_or(lane));
        Ok(self.explain(&logs, lane, outcome, &who))
    }

    /// Logs one invocation of a workgroup, or all of them, and gives the one that tells most.
    fn watch(&self, group: u32, local: Option<u32>) -> Result<(Logs, u32, Outcome), Diagnostic> {
        let size = self.case.module.workgroup_size(self.case.kernel);
        let split = |index: u32, [x, y, _]: [u32; 3]| [index % x, index / x % y, index / x / y];
        let (workgroup, inside) = (split(group, self.case.groups), split(local.unwrap_or(0), size));
        let (origin, extent) = (
            std::array::from_fn(|axis| workgroup[axis] * size[axis] + inside[axis]),
            local.map_or(size, |_| [1; 3]),
        );
        let bindings = self
            .case
            .module
            .globals
            .values()
            .filter_map(|global| global.binding.filter(|binding| binding.set == 0));
        let binding = Binding { set: 0, index: bindings.map(|binding| binding.index + 1).max().unwrap_or(0) };
        let (lanes, mut found): (u32, _) = (extent.iter().product(), None);
        for capacity in CAPACITIES {
            let logs = self.logs(group, Log { binding, origin, extent, capacity: capacity / lanes })?;
            let rank = |&(_, outcome): &(u32, Outcome)| {
                (logs.is_hearsay(outcome), outcome == Outcome::Agrees, outcome == Outcome::Overflows)
            };
            let outcomes = (0..lanes).map(|lane| (lane, logs.compare(lane, self.is_mismatch)));
            let (lane, outcome) = outcomes.min_by_key(rank).expect("some lane is logged");
            found = Some((logs, lane, outcome));
            if outcome != Outcome::Overflows {
                break;
            }
        }
        Ok(found.expect("there is some capacity"))
    }

    fn logs(&self, group: u32, log: Log) -> Result<Logs, Diagnostic> {
        let mut declared = self.case.clone();
        let global = declare(Arc::make_mut(&mut declared.module), log.binding, Ty::U32);
        declared.bindings.push(Bound::whole(global, self.inputs.len()));
        let (mut case, points) = if is_authors(self.run.author) {
            spirv::instrument(&declared, log)
        } else {
            module::instrument(&declared, log)
        }?;
        let empty = Buffer::from(
            &vec![0; ENTRY_BYTES * (log.capacity * log.extent.iter().product::<u32>()) as usize][..],
        );
        let mut theirs = [self.inputs, &[empty]].concat();
        let mut ours = theirs.clone();
        (self.execute)(&case, &mut theirs)?;
        case.settings.subgroup_size = self.run.subgroup_size;
        let ranges = case
            .dispatch()
            .ranges(&mut ours, self.run.latitude(), Vec::new(), Some(group.into()))?
            .remove(self.inputs.len());
        let Difference { buffer, ty, byte, wanted, .. } = self.difference;
        let still_differs = !ty.same(theirs[buffer].get(ty, byte), wanted);
        Ok(Logs {
            log,
            points,
            ours: ours.remove(self.inputs.len()),
            theirs: theirs.remove(self.inputs.len()),
            ranges,
            still_differs,
        })
    }

    fn explain(&self, logs: &Logs, lane: u32, outcome: Outcome, who: &str) -> Diagnostic {
        let device = &self.run.device;
        let byte = match outcome {
            _ if !logs.still_differs => {
                return Diagnostic::new(format!("the first divergence on {device} cannot be found: logging the values of {who} hides the difference"))
                    .note("so it comes of how the compiler merges or moves instructions, or of timing");
            }
            Outcome::Overflows => {
                return Diagnostic::new(format!(
                    "the first divergence on {device} is later than the {} values of {who} that can be logged",
                    logs.log.capacity - 1
                ));
            }
            Outcome::Agrees if !self.is_mismatch => {
                return Diagnostic::new(format!(
                    "no value that {who} computes on {device} is seen to depart, so the difference comes of an undefined value, or of the order of stores"
                ));
            }
            Outcome::Agrees => {
                let said = Diagnostic::new(format!(
                    "no value that {who} computes on {device} is wrong, so it is a store that goes wrong"
                ));
                return self.difference.writer.iter().fold(said, |said, writer| {
                    said.label(writer.span, "this one, or another that lands on it")
                });
            }
            Outcome::Parts(byte) => return logs.explain_parting(byte, device, who),
            Outcome::Departs(byte) => byte,
        };
        let (point, scalar) = logs.point(&logs.ours, byte).expect("the reference logs only points");
        let point = &logs.points[point];
        let [ours, theirs] =
            [&logs.ours, &logs.theirs].map(|side| exactly(point.ty, point.value(side, byte)));
        let part = if point.scalars > 1 { format!(" for component {scalar}") } else { String::new() };
        let operands = point.operands.iter().filter_map(|operand| logs.operand(operand, lane, byte));
        let given = Some(list_of(operands, "and"))
            .filter(|given| !given.is_empty())
            .map(|given| format!(", given {given}"));
        let message = format!(
            "the first divergence: `{}` gives {theirs}{part} on {device}, but {ours} on the reference",
            point.op
        );
        let mut said =
            Diagnostic::new(message).label(point.span, format!("in {who}{}", given.unwrap_or_default()));
        let range = logs.range(point, byte);
        said.notes.extend(match range {
            Range::Within(bounds) if self.is_mismatch => {
                Some(format!("it may be {bounds}; any value that differs before it does so legally"))
            }
            _ => range.doubt().map(|doubt| format!("that is legal, since {}", doubt.freedom.reason())),
        });
        said.notes.extend((self.is_mismatch && range.assumes()).then(|| ASSUMPTION.to_owned()));
        said
    }
}

/// Declares the log as an array of `element`.
fn declare(module: &mut Module, binding: Binding, element: Ty) -> GlobalId {
    let pointee = module.array_ty(element, Length::Runtime);
    let ty = module.pointer_ty(Pointer { layout: Layout::Std430, ..Pointer::new(Space::Buffer, pointee) });
    let global = Global::new(module.unused_name("log"), ty, Span::default());
    module.globals.push(Global { binding: Some(binding), aliased: true, ..global })
}

impl Point {
    /// Its scalar in the entry at a byte.
    fn value(&self, log: &Buffer, byte: usize) -> u64 {
        let (logged, offset) = slot(self.ty);
        let bits = log.get(logged, byte + offset);
        if self.ty == Scalar::F16 {
            number::from_f64(self.ty, number::to_f64(logged, bits))
        } else {
            bits & self.ty.mask()
        }
    }
}

impl Logs {
    fn entries(&self, lane: u32) -> impl DoubleEndedIterator<Item = usize> {
        let first = (lane * self.log.capacity) as usize;
        (first..first + self.log.capacity as usize - 1).map(|entry| entry * ENTRY_BYTES)
    }

    /// Which point, and which scalar of it.
    fn point(&self, log: &Buffer, byte: usize) -> Option<(usize, u32)> {
        let tag = (log.get(Scalar::U32, byte) as u32).checked_sub(1)?;
        Some(((tag / MOST_SCALARS) as usize, tag % MOST_SCALARS))
            .filter(|&(point, _)| point < self.points.len())
    }

    fn range(&self, point: &Point, byte: usize) -> Range {
        self.ranges.as_written(slot(point.ty).0, byte + slot(point.ty).1)
    }

    /// Finds the first entry that differs, or if it `must_be_illegal`, the first that differs so.
    fn compare(&self, lane: u32, must_be_illegal: bool) -> Outcome {
        for byte in self.entries(lane) {
            let (ours, theirs) = (self.point(&self.ours, byte), self.point(&self.theirs, byte));
            let (true, Some((point, _))) = (ours == theirs, ours) else {
                return if ours == theirs { Outcome::Agrees } else { Outcome::Parts(byte) };
            };
            let (point, (logged, offset)) = (&self.points[point], slot(self.points[point].ty));
            let (found, wanted) =
                (self.theirs.get(logged, byte + offset), self.ours.get(logged, byte + offset));
            let is_undefined = self
                .range(point, byte)
                .doubt()
                .is_some_and(|doubt| doubt.freedom == sxir_interp::Freedom::Fault);
            let is_excused = is_undefined || must_be_illegal && self.range(point, byte).allows(found, wanted);
            if !point.ty.same(point.value(&self.theirs, byte), point.value(&self.ours, byte)) && !is_excused {
                return Outcome::Departs(byte);
            }
        }
        Outcome::Overflows
    }

    /// Whether the cause may lie in another invocation.
    fn is_hearsay(&self, outcome: Outcome) -> bool {
        match outcome {
            Outcome::Departs(byte) => {
                self.point(&self.ours, byte).is_some_and(|(point, _)| self.points[point].listens)
            }
            Outcome::Parts(_) => false,
            Outcome::Agrees | Outcome::Overflows => true,
        }
    }

    /// An operand as it was last logged before a byte.
    fn operand(&self, operand: &Operand, lane: u32, before: usize) -> Option<String> {
        let index = match operand {
            Operand::Text(text) => return Some(text.clone()),
            &Operand::Point(index) => index,
        };
        let point = &self.points[index];
        let start = self
            .entries(lane)
            .rfind(|&byte| byte < before && self.point(&self.ours, byte) == Some((index, 0)))?;
        let [ours, theirs] = [&self.ours, &self.theirs].map(|side| {
            let scalars = (0..point.scalars as usize)
                .map(|scalar| number::format(point.ty, point.value(side, start + scalar * ENTRY_BYTES)));
            let text = Vec::from_iter(scalars).join(" ");
            if point.scalars > 1 { format!("({text})") } else { text }
        });
        let name = point.name.as_ref().map(|name| format!("{name} = ")).unwrap_or_default();
        Some(if ours == theirs {
            format!("{name}{ours}")
        } else {
            format!("{name}{theirs} (on the reference {ours})")
        })
    }

    fn explain_parting(&self, byte: usize, device: &str, who: &str) -> Diagnostic {
        let mut said = Diagnostic::new(format!(
            "the first divergence: {who} goes another way on {device} than on the reference"
        ));
        for (log, side) in [(&self.ours, "the reference"), (&self.theirs, device)] {
            said = match self.point(log, byte).map(|(point, _)| &self.points[point]) {
                Some(point) => said.label(point.span, format!("{side} goes on to this `{}`", point.op)),
                None => said.note(format!("{side} computes nothing more")),
            };
        }
        let doubt = self.ranges.as_written(Scalar::U32, byte).doubt();
        said.notes.extend(doubt.map(|doubt| format!("that is legal, since {}", doubt.freedom.reason())));
        said
    }
}
