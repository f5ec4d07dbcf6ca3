//! Finds the first instruction at which a device parts from the reference.
//!
//! The kernel is made to log each value that one invocation computes, and is run again on both. The log is then only one more
//! output, so it has ranges like any other, and a mismatch is traced past the values that differ legally.

use sxir_grammar::{Diagnostic, Scalar, Severity, list_of, number};
use sxir_interp::{Buffer, Freedom, Range, Ranges};

use super::compare::{Difference, assumption, exactly};
use super::log::{self, Instrumented, MAX_SCALARS, Operand, Plan, Point, Subject, Tag};
use super::{Case, Execute, Run};

/// Entries that a log has room for, in all: at first, and if that was not enough.
const CAPACITIES: [u32; 2] = [1 << 14, 1 << 20];
/// Scalars in the largest operand that a report spells out.
const MAX_SHOWN_SCALARS: usize = 16;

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
    instrumented: Instrumented,
    reference: Buffer,
    device: Buffer,
    ranges: Ranges,
    /// Whether the output that the hunt began from differs in this run too.
    still_differs: bool,
}

/// How one invocation's two logs compare.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    /// The entry at this byte has another value.
    ValueDiffers(usize),
    /// The entry at this byte is from another instruction.
    ControlDiffers(usize),
    Agrees,
    Overflows,
    /// The device's log cannot be true, so nothing is concluded from it.
    Inconsistent,
}

/// The logged invocation that tells most.
struct Witness {
    logs: Logs,
    /// Its place among the invocations that were logged.
    lane: u32,
    local_index: u32,
    outcome: Outcome,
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
        let lanes = self.case.lanes() as u32;
        let writer = self.difference.writer.as_ref().map(|writer| writer.invocation);
        let group = writer.unwrap_or(0) / lanes;
        let mut witness = self.watch(group, writer.map(|writer| writer % lanes))?;
        // A wrong value that was read from another invocation may have been computed wrongly there.
        if writer.is_some()
            && lanes > 1
            && witness.logs.still_differs
            && witness.logs.may_come_from_elsewhere(witness.outcome)
            && let Ok(neighbour) = self.watch(group, None)
            && neighbour.logs.still_differs
            && neighbour.outcome != Outcome::Inconsistent
            && !neighbour.logs.may_come_from_elsewhere(neighbour.outcome)
        {
            witness = neighbour;
        }
        let who = self.case.dispatch().describe(group * lanes + witness.local_index);
        Ok(self.explain(&witness, &who))
    }

    /// Logs the invocation of a workgroup that has this local index, or else all of them.
    fn watch(&self, group: u32, local_index: Option<u32>) -> Result<Witness, Diagnostic> {
        let size = self.case.module.workgroup_size(self.case.kernel);
        let workgroup = coordinates(group, self.case.groups);
        let first_local = coordinates(local_index.unwrap_or(0), size);
        let mut plan = Plan {
            subject: Subject::Values,
            origin: std::array::from_fn(|axis| workgroup[axis] * size[axis] + first_local[axis]),
            extent: if local_index.is_some() { [1; 3] } else { size },
            capacity: 0,
        };
        let mut witness = None;
        for capacity in CAPACITIES {
            plan.capacity = capacity / plan.lanes();
            let logs = self.logs(group, plan)?;
            let (lane, outcome) = logs.most_telling(self.is_mismatch);
            witness = Some(Witness { logs, lane, local_index: local_index.unwrap_or(lane), outcome });
            if outcome != Outcome::Overflows {
                break;
            }
        }
        Ok(witness.expect("there is some capacity"))
    }

    fn logs(&self, group: u32, plan: Plan) -> Result<Logs, Diagnostic> {
        let mut instrumented = Instrumented::new(self.case, self.inputs, self.run.author, plan)?;
        let mut device = instrumented.buffers(self.inputs);
        let mut reference = device.clone();
        (self.execute)(&instrumented.case, &mut device)?;
        instrumented.case.settings.subgroup_size = self.run.subgroup_size;
        let dispatch = instrumented.case.dispatch();
        let mut ranges =
            dispatch.ranges(&mut reference, self.run.latitude(), Vec::new(), Some(group.into()))?;
        let Difference { buffer, ty, byte, wanted, .. } = self.difference;
        let log = self.inputs.len();
        Ok(Logs {
            instrumented,
            still_differs: !ty.same(device[buffer].get(ty, byte), wanted),
            reference: reference.remove(log),
            device: device.remove(log),
            ranges: ranges.remove(log),
        })
    }

    fn not_found(&self, why: &str) -> Diagnostic {
        Diagnostic::new(format!("the first divergence on {} cannot be found: {why}", self.run.device))
    }

    fn explain(&self, witness: &Witness, who: &str) -> Diagnostic {
        let device = &self.run.device;
        let logs = &witness.logs;
        match witness.outcome {
            Outcome::Inconsistent => self
                .not_found("the log of values that it wrote contradicts itself")
                .note("so the device also gets the logging code wrong, or a stray store has damaged the log"),
            _ if !logs.still_differs => self
                .not_found(&format!("logging the values of {who} hides the difference"))
                .note("so it comes of how the compiler merges or moves instructions, or of timing"),
            Outcome::Overflows => Diagnostic::new(format!(
                "the first divergence on {device} is later than the {} values of {who} that can be logged",
                logs.instrumented.plan.capacity - 1
            )),
            Outcome::Agrees => self.explain_agreement(logs, who),
            Outcome::ControlDiffers(entry) => logs.explain_control(entry, device, who),
            Outcome::ValueDiffers(entry) => self.explain_value(witness, entry, who),
        }
    }

    /// Every logged value is right. That points to a store only if the log could have shown any wrong value.
    fn explain_agreement(&self, logs: &Logs, who: &str) -> Diagnostic {
        let device = &self.run.device;
        if let Some(span) = logs.instrumented.points.omitted {
            return self
                .not_found(&format!("no logged value of {who} departs, but some are too large to log"))
                .label(span, format!("this may have more than {MAX_SCALARS} scalars"))
                .note("so it lies in one of those values, or in a store");
        }
        if self.difference.ty.bits() < 32 {
            return self
                .not_found(&format!("no logged value of {who} departs, but narrow numbers are logged in 32 bits"))
                .note("a compiler may cancel that against the conversion before it, so it lies in such a conversion, or in a store");
        }
        if !self.is_mismatch {
            return Diagnostic::new(format!(
                "no value that {who} computes on {device} is seen to depart, so the difference comes of an undefined value, or of the order of stores"
            ));
        }
        let said = Diagnostic::new(format!(
            "no value that {who} computes on {device} is wrong, so it is a store that goes wrong"
        ));
        match &self.difference.writer {
            Some(writer) => said.label(writer.span, "this one, or another that lands on it"),
            None => said,
        }
    }

    fn explain_value(&self, witness: &Witness, entry: usize, who: &str) -> Diagnostic {
        let logs = &witness.logs;
        let tag = logs.instrumented.tag(&logs.reference, entry).expect("both logs have this entry");
        let point = logs.point(tag);
        let wanted = exactly(tag.ty, log::value(&logs.reference, entry, tag.ty));
        let found = exactly(tag.ty, log::value(&logs.device, entry, tag.ty));
        let part =
            if point.scalars.len() > 1 { format!(" for component {}", tag.scalar) } else { String::new() };
        let message = format!(
            "the first divergence: `{}` gives {found}{part} on {}, but {wanted} on the reference",
            point.op, self.run.device
        );
        let operands = point.operands.iter().filter_map(|operand| logs.operand(operand, witness.lane, entry));
        let operands = list_of(operands, "and");
        let label =
            if operands.is_empty() { format!("in {who}") } else { format!("in {who}, given {operands}") };
        let mut said = Diagnostic::new(message).label(point.span, label);
        let range = logs.range(tag, entry);
        if self.is_mismatch
            && let Range::Within(bounds) = range
        {
            said = said.note(format!("it may be {bounds}; any value that differs before it does so legally"));
        } else if let Some(doubt) = range.doubt() {
            said = said.note(format!("that is legal, since {}", doubt.freedom.reason()));
        }
        if self.is_mismatch && range.assumes() {
            said = said.note(assumption(logs.ranges.language));
        }
        said
    }
}

fn coordinates(index: u32, [width, height, _]: [u32; 3]) -> [u32; 3] {
    [index % width, index / width % height, index / width / height]
}

impl Logs {
    fn point(&self, tag: Tag) -> &Point {
        &self.instrumented.points.list[tag.point]
    }

    fn range(&self, tag: Tag, entry: usize) -> Range {
        let slot = log::slot(tag.ty);
        self.ranges.as_written(slot.ty, entry + slot.offset)
    }

    /// The logged invocation whose own computation departs, if there is one, and how it compares.
    fn most_telling(&self, must_be_illegal: bool) -> (u32, Outcome) {
        if !self.instrumented.is_consistent(&self.device) {
            return (0, Outcome::Inconsistent);
        }
        let rank = |outcome: Outcome| match outcome {
            Outcome::Agrees => 3,
            Outcome::Overflows => 2,
            _ => u8::from(self.may_come_from_elsewhere(outcome)),
        };
        let outcomes =
            (0..self.instrumented.plan.lanes()).map(|lane| (lane, self.compare(lane, must_be_illegal)));
        outcomes.min_by_key(|&(_, outcome)| rank(outcome)).expect("some lane is logged")
    }

    /// Finds the first entry that differs, or if it `must_be_illegal`, the first that is outside its range.
    fn compare(&self, lane: u32, must_be_illegal: bool) -> Outcome {
        for entry in self.instrumented.entries(lane) {
            let tag = self.instrumented.tag(&self.reference, entry);
            if tag != self.instrumented.tag(&self.device, entry) {
                return Outcome::ControlDiffers(entry);
            }
            let Some(tag) = tag else { return Outcome::Agrees };
            let [wanted, found] = [&self.reference, &self.device].map(|side| log::value(side, entry, tag.ty));
            if !tag.ty.same(found, wanted) && !self.is_excused(tag, entry, must_be_illegal) {
                return Outcome::ValueDiffers(entry);
            }
        }
        Outcome::Overflows
    }

    fn is_excused(&self, tag: Tag, entry: usize, must_be_illegal: bool) -> bool {
        let range = self.range(tag, entry);
        let slot = log::slot(tag.ty);
        let [wanted, found] =
            [&self.reference, &self.device].map(|side| side.get(slot.ty, entry + slot.offset));
        let is_undefined = range.doubt().is_some_and(|doubt| doubt.freedom == Freedom::Fault);
        is_undefined || must_be_illegal && range.allows(found, wanted)
    }

    /// Whether the cause may lie in another invocation.
    fn may_come_from_elsewhere(&self, outcome: Outcome) -> bool {
        match outcome {
            Outcome::ValueDiffers(entry) => {
                self.instrumented.tag(&self.reference, entry).is_some_and(|tag| self.point(tag).is_shared)
            }
            Outcome::ControlDiffers(_) | Outcome::Inconsistent => false,
            Outcome::Agrees | Outcome::Overflows => true,
        }
    }

    /// An operand as it was last logged before an entry.
    fn operand(&self, operand: &Operand, lane: u32, before: usize) -> Option<String> {
        let index = match operand {
            Operand::Text(text) => return Some(text.clone()),
            &Operand::Point(index) => index,
        };
        let point = &self.instrumented.points.list[index];
        if point.scalars.len() > MAX_SHOWN_SCALARS {
            return point.name.as_ref().map(|name| format!("`{name}`"));
        }
        let is_start = |entry| {
            self.instrumented
                .tag(&self.reference, entry)
                .is_some_and(|tag| tag.point == index && tag.scalar == 0)
        };
        let start = self.instrumented.entries(lane).rfind(|&entry| entry < before && is_start(entry))?;
        let [wanted, found] = [&self.reference, &self.device].map(|side| {
            let entries = self.instrumented.entries(lane).skip_while(|&entry| entry < start);
            let scalars = entries
                .zip(&point.scalars)
                .map(|(entry, &ty)| number::format(ty, log::value(side, entry, ty)));
            let text = Vec::from_iter(scalars).join(" ");
            if point.scalars.len() > 1 { format!("({text})") } else { text }
        });
        let name = point.name.as_ref().map(|name| format!("{name} = ")).unwrap_or_default();
        Some(if wanted == found {
            format!("{name}{wanted}")
        } else {
            format!("{name}{found} (on the reference {wanted})")
        })
    }

    fn explain_control(&self, entry: usize, device: &str, who: &str) -> Diagnostic {
        let mut said = Diagnostic::new(format!(
            "the first divergence: {who} goes another way on {device} than on the reference"
        ));
        for (log, side) in [(&self.reference, "the reference"), (&self.device, device)] {
            said = match self.instrumented.tag(log, entry).map(|tag| self.point(tag)) {
                Some(point) => said.label(point.span, format!("{side} goes on to this `{}`", point.op)),
                None => said.note(format!("{side} computes nothing more")),
            };
        }
        if let Some(doubt) = self.ranges.as_written(Scalar::U32, entry).doubt() {
            said = said.note(format!("that is legal, since {}", doubt.freedom.reason()));
        }
        said
    }
}
