//! Judges what passes and outside tools leave, on the interpreter, and names the first that changed a result.

use sxir_grammar::target::Target;
use sxir_grammar::{Diagnostic, Module, Severity, Span};
use sxir_interp::{Author, Settings};
use sxir_passes::{Pipeline, keep_only};

use super::{Case, Judge, Run, Verdict, round_trip};
use crate::outside::{Returned, Tool, faithful, with_current_constants};

/// A module that has been through something other than sxir's own passes, or is simply another.
pub struct Outside {
    /// How it came about, to follow "the interpreter": "after `spirv-opt`".
    pub when: String,
    /// What to call whatever made it.
    pub maker: String,
    pub case: Result<Case, Diagnostic>,
    /// What the module that it was made from promised, and who wrote that.
    pub target: Target,
    pub author: Author,
    /// Whether it is another kernel, which may need any amount of work, and not the reference's own after a tool.
    pub is_rival: bool,
}

/// Starts a tool on its input.
type Start<'a> = &'a mut dyn FnMut(&Tool, Vec<u8>) -> Result<Returned, Diagnostic>;

/// Returns what each tool makes of the result of the one before it, up to the first that fails. The first is given the code
/// that sxir emits. `is_shader` and `chosen` are as for [`faithful`].
pub fn through(
    case: &Case,
    tools: &[Tool],
    (is_shader, chosen): (bool, Option<&Target>),
    start: Start,
) -> Vec<Outside> {
    let target = faithful(&case.module, is_shader, chosen);
    let input = |tool: &Tool, given: &Case| {
        let mut module = Module::clone(&given.module);
        keep_only(&mut module, &[given.kernel]);
        tool.input(&module, &target)
    };
    chain(case, tools, &target, Author::Tool, input, start)
}

impl Case {
    /// The same as [`through`], where the first tool is given the shader's own SPIR-V. A tool's bug often needs the shape of
    /// code that a front end writes, which importing does not keep. Returns nothing unless there is such SPIR-V, and tools that
    /// take it.
    pub fn original_through(&self, tools: &[Tool], chosen: Option<&Target>, start: Start) -> Vec<Outside> {
        let Some((target, author)) = self.as_authored(&faithful(&self.module, true, chosen)) else {
            return Vec::new();
        };
        if tools.iter().any(|tool| tool.is_text) {
            return Vec::new();
        }
        let input = |tool: &Tool, given: &Case| match &given.original {
            Some(original) => with_current_constants(original, &given.module),
            None => tool.input(&given.module, &target),
        };
        let mut made = chain(self, tools, &target, author, input, start);
        for outside in &mut made {
            outside.when = format!("{} on the shader's own SPIR-V", outside.when);
        }
        made
    }
}

fn chain(
    case: &Case,
    tools: &[Tool],
    target: &Target,
    author: Author,
    input: impl Fn(&Tool, &Case) -> Result<Vec<u8>, Diagnostic>,
    start: Start,
) -> Vec<Outside> {
    let mut made: Vec<Outside> = Vec::new();
    for tool in tools {
        let Ok(given) = made.last().map_or(Ok(case), |last| last.case.as_ref()) else { break };
        let maker = format!("`{}`", tool.command);
        let blame = |error: Diagnostic| Diagnostic {
            message: format!("in what {maker} gave back: {}", error.message),
            ..error
        };
        let returned = input(tool, given).and_then(|input| start(tool, input));
        let case = returned
            .and_then(|returned| given.with_module(returned.module, returned.original).map_err(blame));
        made.push(Outside {
            when: format!("after {maker}"),
            maker,
            case,
            target: target.clone(),
            author,
            is_rival: false,
        });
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
            // The search repeats runs that have been reported already.
            let reported = self.diagnostics.len();
            let runs = self.runs.take();
            verdict.blamed = self.culprit(passes, outside, verdict.mismatch > 0);
            self.runs = runs;
            self.diagnostics.truncate(reported);
            if let (Some(culprit), Some(last)) = (&verdict.blamed, self.diagnostics[first..].last_mut()) {
                last.notes.push(format!("the first to change a result is {culprit}"));
            }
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
        self.interpreted(row, case, self.rerun_settings(), &Target::ptx(), author)
    }

    fn outside(&mut self, Outside { when, case, target, author, is_rival, .. }: &Outside) -> Verdict {
        let row = if *author == Author::Tool { "cpu" } else { "cpu/original" };
        let settings = if *is_rival { self.case.settings } else { self.rerun_settings() };
        self.interpreted((row, when), case.clone(), settings, target, *author)
    }

    /// A fault that the reference does not have leaves every output without a meaning, so all are a mismatch.
    fn interpreted(
        &mut self,
        (device, when): (&str, &str),
        case: Result<Case, Diagnostic>,
        settings: Settings,
        target: &Target,
        author: Author,
    ) -> Verdict {
        let verdict = Verdict {
            device: device.to_owned(),
            description: format!("the interpreter, {when}"),
            ..Verdict::default()
        };
        self.conclude(verdict, |judge, verdict| {
            let mut outputs = judge.inputs.to_vec();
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
                    judge.compare(verdict, &run)?;
                    if let Some(runs) = &mut judge.runs {
                        runs.push(run);
                    }
                    Ok(())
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
