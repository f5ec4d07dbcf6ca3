//! Gives each output scalar its verdict, and explains the first that differ.

use sxir_grammar::{Diagnostic, Scalar, Severity, count, number};
use sxir_interp::{Buffer, Doubt, Latitude, Output, Trace, Writer};

use super::{Case, Verdict};

/// Mismatches that are listed for one dispatch.
const SHOWN: usize = 4;

pub(super) struct Comparison<'a> {
    pub case: &'a Case,
    pub inputs: &'a [Buffer],
    pub reference: &'a [Buffer],
    pub outputs: &'a [Buffer],
    pub latitude: Latitude<'a>,
}

/// The first differences, each in words.
#[derive(Default)]
struct Findings {
    trace: Option<Trace>,
    undecided: Option<(String, Doubt)>,
    mismatches: Vec<(String, Option<Writer>)>,
}

impl Comparison<'_> {
    pub fn run(&self, verdict: &mut Verdict) -> Result<Vec<Diagnostic>, Diagnostic> {
        let mut findings = Findings::default();
        for output in self.case.dispatch().outputs(self.outputs) {
            self.output(&output, verdict, &mut findings)?;
        }
        Ok(self.explain(verdict, findings))
    }

    fn output(
        &self,
        output: &Output,
        verdict: &mut Verdict,
        findings: &mut Findings,
    ) -> Result<(), Diagnostic> {
        let Output { name, buffer, offset: start, shape } = output;
        let (theirs, ours) = (&self.outputs[*buffer], &self.reference[*buffer]);
        if theirs == ours {
            verdict.same += shape.scalar_count();
            return Ok(());
        }
        let mut seen = 0;
        shape.try_each(*start, &mut |ty, offset| {
            let (found, wanted) = (theirs.get(ty, offset), ours.get(ty, offset));
            seen += 1;
            if ty.same(found, wanted) {
                verdict.same += 1;
                return Ok(());
            }
            let trace = match &mut findings.trace {
                Some(trace) => trace,
                empty => empty.insert(self.case.dispatch().trace(&mut self.inputs.to_vec(), self.latitude)?),
            };
            let difference = || {
                let place = format!("{name}{}", shape.path(seen - 1));
                let (found, wanted) = (exactly(ty, found), exactly(ty, wanted));
                format!("`{place}` is {found} on {}, but {wanted} on the reference", verdict.device)
            };
            if let Some(doubt) = trace.doubt(*buffer, ty, offset) {
                findings.undecided.get_or_insert_with(|| (difference(), doubt));
                verdict.undecided += 1;
            } else {
                let has_room = findings.mismatches.len() < SHOWN;
                findings.mismatches.extend(has_room.then(|| (difference(), trace.writer(*buffer, offset))));
                verdict.mismatch += 1;
            }
            Ok(())
        })
    }

    fn explain(&self, verdict: &Verdict, findings: Findings) -> Vec<Diagnostic> {
        let undecided = findings.undecided.map(|(difference, doubt)| {
            Diagnostic::new(format!("undecided: {difference}"))
                .severity(Severity::Warning)
                .label(doubt.span, format!("it depends on this `{}`: {}", doubt.op, doubt.reason))
                .note(format!(
                    "that leaves {} of this dispatch undecided",
                    count(verdict.undecided, "output")
                ))
        });
        let mismatch = findings.mismatches.split_first().map(|((difference, writer), others)| {
            let (span, label) = match writer {
                Some(writer) => (writer.span, format!("stored here by {}", writer.invocation)),
                None => (self.case.span, "on the reference, nothing in this dispatch writes it".to_owned()),
            };
            let mut failure = Diagnostic::new(format!("mismatch: {difference}")).severity(Severity::Failure).label(span, label);
            failure.notes.extend(others.iter().map(|(difference, _)| difference.clone()));
            let outputs = count(verdict.mismatch, "output");
            failure.note(format!("{outputs} in all: a miscompile, unless the kernel has a data race, which sxir does not detect"))
        });
        undecided.into_iter().chain(mismatch).collect()
    }
}

/// A float with its bits, since two that differ may look alike.
fn exactly(ty: Scalar, bits: u64) -> String {
    let (text, width) = (number::format(ty, bits), 2 + 2 * ty.bytes() as usize);
    if ty.is_float() { format!("{text} ({bits:#0width$x})") } else { text }
}
