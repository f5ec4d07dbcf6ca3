//! Judges what passes and outside tools leave, on the interpreter, and names the first that changed a result.

use sxir_grammar::target::Target;
use sxir_grammar::{Diagnostic, Module, Severity, Span};
use sxir_interp::Author;
use sxir_passes::{Pipeline, keep_only};

use super::{Case, Judge, Run, Verdict, round_trip};
use crate::outside::{Returned, Tool, faithful};

/// A module that has been through something other than sxir's own passes, or is simply another.
pub struct Outside {
    /// How it came about, to follow "the interpreter": "after `spirv-opt`".
    pub when: String,
    /// What to call whatever made it.
    pub maker: String,
    pub case: Result<Case, Diagnostic>,
    /// What the module that it was made from promised.
    pub target: Target,
}

/// Starts a tool on its input.
type Start<'a> = &'a mut dyn FnMut(&Tool, Vec<u8>) -> Result<Returned, Diagnostic>;

/// What each tool makes of what the one before it did, up to the first that fails. The pair is what [`faithful`] takes.
pub fn through(
    case: &Case,
    tools: &[Tool],
    (is_shader, chosen): (bool, Option<&Target>),
    start: Start,
) -> Vec<Outside> {
    let (target, mut made) = (faithful(&case.module, is_shader, chosen), Vec::<Outside>::new());
    for tool in tools {
        let Ok(given) = made.last().map_or(Ok(case), |last| last.case.as_ref()) else { break };
        let mut module = Module::clone(&given.module);
        keep_only(&mut module, &[given.kernel]);
        let maker = format!("`{}`", tool.command);
        let blame = |error: Diagnostic| Diagnostic {
            message: format!("in what {maker} gave back: {}", error.message),
            ..error
        };
        let returned = tool.input(&module, &target).and_then(|input| start(tool, input));
        let case = returned
            .and_then(|returned| given.with_module(returned.module, returned.original).map_err(blame));
        made.push(Outside { when: format!("after {maker}"), maker, case, target: target.clone() });
    }
    made
}

impl Judge<'_> {
    /// Judges the interpreter's run of the module that `passes` leave, or of the last of those that `outside` made of that.
    pub fn passes(&mut self, passes: &Pipeline, outside: &[Outside]) -> Verdict {
        let (first, when) =
            (self.diagnostics.len(), outside.last().map_or("after the passes", |last| &last.when));
        let mut verdict = match outside.last() {
            Some(last) => self.outside(last),
            None => {
                let case = self.after(passes);
                self.own(passes, ("cpu", when), case)
            }
        };
        if verdict.mismatch + verdict.undecided + verdict.permitted > 0 {
            let said = self.diagnostics.len();
            verdict.blamed = self.culprit(passes, outside, verdict.mismatch > 0);
            self.diagnostics.truncate(said);
            let note =
                verdict.blamed.as_ref().map(|culprit| format!("the first to change a result is {culprit}"));
            self.diagnostics[first..].last_mut().into_iter().for_each(|last| last.notes.extend(note.clone()));
        }
        verdict
    }

    /// Judges the interpreter's run of the module that `passes` leave, once it has been written and read again, as text and as SPIR-V.
    pub fn round_trip(&mut self, passes: &Pipeline) -> Verdict {
        let (first, case) =
            (self.diagnostics.len(), self.after(passes).and_then(|case| round_trip::of(&case)));
        let verdict = self.own(passes, ("round-trip", "after a round trip through text and SPIR-V"), case);
        // Nobody asked for it, so it is no error if SPIR-V cannot say what the module does.
        for unable in
            self.diagnostics[first..].iter_mut().filter(|said| said.severity == Severity::Unsupported)
        {
            unable.severity = Severity::Warning;
        }
        verdict
    }

    /// Where some outputs are a mismatch, one that only changes outputs legally is not to blame.
    fn culprit(&mut self, passes: &Pipeline, outside: &[Outside], is_mismatch: bool) -> Option<String> {
        let is_guilty = |verdict: Verdict| {
            verdict.mismatch > 0 || !is_mismatch && verdict.undecided + verdict.permitted > 0
        };
        let (mut case, count) = (self.case.clone(), passes.steps().len());
        for (index, step) in passes.steps().enumerate() {
            case = case.after(&step, self.inputs).ok()?.0;
            if is_guilty(self.own(passes, ("", ""), Ok(case.clone()))) {
                return Some(format!("the pass `{step}`, number {} of {count}", index + 1));
            }
        }
        outside.iter().find(|own| is_guilty(self.outside(own))).map(|own| own.maker.clone())
    }

    /// sxir's own passes are held to IEEE, but may replace a transcendental function, as a lowering does.
    fn own(&mut self, passes: &Pipeline, row: (&str, &str), case: Result<Case, Diagnostic>) -> Verdict {
        let author = if passes.takes_freedom() { Author::Tool } else { Author::Sxir };
        self.interpreted(row, case, &Target::ptx(), author)
    }

    fn outside(&mut self, Outside { when, case, target, .. }: &Outside) -> Verdict {
        self.interpreted(("cpu", when), case.clone(), target, Author::Tool)
    }

    /// A fault that the reference does not have leaves every output without a meaning, so all are a mismatch.
    fn interpreted(
        &mut self,
        (device, when): (&str, &str),
        case: Result<Case, Diagnostic>,
        target: &Target,
        author: Author,
    ) -> Verdict {
        let verdict = Verdict {
            device: device.to_owned(),
            description: format!("the interpreter, {when}"),
            ..Verdict::default()
        };
        self.conclude(verdict, |judge, verdict| {
            let (mut outputs, settings) = (judge.inputs.to_vec(), judge.case.settings);
            match (Case { settings, ..case? }).dispatch().run(&mut outputs) {
                Ok(_) => {
                    let (device, description, subgroup_size) =
                        (verdict.device.clone(), verdict.description.clone(), settings.subgroup_size);
                    let run = Run {
                        device,
                        description,
                        target: target.clone(),
                        author,
                        subgroup_size,
                        lanes_known: true,
                        outputs,
                    };
                    judge.compare(verdict, &run).map(drop)
                }
                Err(mut fault) if fault.code().is_some() => {
                    let scalars = judge
                        .case
                        .dispatch()
                        .outputs(judge.inputs)
                        .into_iter()
                        .map(|output| output.shape.scalar_count());
                    verdict.mismatch = scalars.sum::<u64>().max(1);
                    fault.labels.retain(|&(span, _)| span != Span::default());
                    let message = format!("mismatch: only {when}, {}", fault.message);
                    judge.diagnostics.push(
                        Diagnostic { message, severity: Severity::Failure, ..fault }.or_at(judge.case.span),
                    );
                    Ok(())
                }
                Err(other) => Err(other),
            }
        })
    }
}
