//! Marks an answer. A lesson's check is first run on its model answer, which turns it into probes with the values to expect.

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use sxir_grammar::read::{DEFINITIONS, Syntax};
use sxir_grammar::syntax::{self, Args, Doc, Form};
use sxir_grammar::{Diagnostic, Op, Scalar, Severity, Sources, number};
use sxir_interp::{Monitor, Settings, Work};

use super::Lesson;
use super::lesson::Block;
use super::operations::{Limit, Operation, Required};
use super::probe::{Probe, held};
use crate::session::{FileAccess, Options, Session};

pub const CHECKS: &[Syntax] = &[
    Syntax {
        usage: "(same SUBJECT [:tolerance N] [:relative N] [:ulps N])",
        summary: "A buffer or an expression must be as it is with the model answer.",
    },
    Syntax {
        usage: "(trials N checks...)",
        summary: "Does these so many times, each with a seed of its own for every `random` and `any`.",
    },
    Syntax {
        usage: "(any FROM TO)",
        summary: "A literal from FROM up to but not TO: a float if FROM is one, and otherwise an integer.",
    },
    Syntax { usage: "(forbid OPERATION...)", summary: "The module must have none of these." },
    Syntax {
        usage: "(require OPERATION...)",
        summary: "Each of these must be live: some trial executes it, and its result is used.",
    },
    Syntax {
        usage: "(at-most N [OPERATION])",
        summary: "The module must have no more instructions, or no more of this operation.",
    },
    Syntax {
        usage: "(steady [:ulps N])",
        summary: "No way in which devices differ may change the last dispatch's answer, or its floats by more than this.",
    },
    Syntax {
        usage: "(fails FORM)",
        summary: "This step must end in a fault, a mismatch or a failed expectation.",
    },
];

const MAX_TRIALS: u32 = 1000;

/// An answer's budget of work is a multiple of the model answer's, or of this if that is more. A right answer may be much
/// slower than a model answer that takes no time at all.
const MIN_MODEL_MILLISECONDS: u64 = 5;

/// The steps in an answer that are evaluated, besides its definitions. It may come from anyone, and its own runs prove nothing.
const HEEDED: [&str; 7] = ["module", "let", "rule", "opt", "data", "memory", "specialize"];

/// All that is needed to mark answers to one lesson. It can be sent to another process.
#[derive(Serialize, Deserialize)]
pub struct Exam {
    lesson_name: String,
    start: Block,
    questions: Vec<Question>,
    /// The most work that the model answer took in any dispatch.
    model_work: u64,
}

#[derive(Serialize, Deserialize)]
struct Question {
    probe: Probe,
    /// The steps before it in its trial, which a counterexample needs.
    after: Vec<String>,
}

type Errors = Vec<Diagnostic>;

impl Exam {
    /// `seed` decides the values of every `random` and `any`. Fails if the model answer does not pass.
    pub fn new(
        lesson: &Lesson,
        seed: u64,
        monitor: Option<&'static Monitor>,
        sources: &mut Sources,
    ) -> Result<Self, Errors> {
        let source = sources.add_part(&lesson.name, &lesson.check.text, lesson.check.line);
        let checks = syntax::parse(sources.text(source), source)?.forms;
        let mut exam = Self {
            lesson_name: lesson.name.clone(),
            start: lesson.start.clone(),
            questions: Vec::new(),
            model_work: 0,
        };

        let settings = Settings { monitor, ..Settings::default() };
        let mut session =
            Session::with_sources(Options { settings, ..Options::default() }, std::mem::take(sources));
        let mut setter = Setter {
            model: &mut session,
            random: Rng::with_seed(seed),
            questions: Vec::new(),
            work: Work(0),
        };
        let mut made = exam
            .load(setter.model, FileAccess::ReadOnly, &lesson.name, &lesson.answer)
            .and_then(|()| setter.set_all(&checks));
        exam.model_work = setter.work.0;
        exam.questions = setter.questions;
        *sources = session.into_sources();

        // Whether a required operation is live is only known once every question has been asked.
        let has_requirement = exam.questions.iter().any(|question| question.probe.required().is_some());
        if made.is_ok() && has_requirement {
            made = exam.mark(FileAccess::ReadOnly, &lesson.name, &lesson.answer, monitor, sources);
        }
        let blame = |error: Diagnostic| {
            error.note("this is with the lesson's own model answer").severity(Severity::Error)
        };
        made.map(|()| exam).map_err(|errors| errors.into_iter().map(blame).collect())
    }

    /// Returns what is wrong with an answer, with a counterexample where there is one.
    pub fn grade(
        &self,
        name: &str,
        text: &str,
        monitor: Option<&'static Monitor>,
        sources: &mut Sources,
    ) -> Result<(), Errors> {
        self.mark(FileAccess::None, name, &Block { text: text.to_owned(), line: 1 }, monitor, sources)
    }

    fn mark(
        &self,
        access: FileAccess,
        name: &str,
        answer: &Block,
        monitor: Option<&'static Monitor>,
        sources: &mut Sources,
    ) -> Result<(), Errors> {
        let budget = Work(self.model_work).max(Work::from_millis(MIN_MODEL_MILLISECONDS)).budget().strict();
        let settings = Settings { monitor, budget: Some(budget), ..Settings::default() };
        let mut session =
            Session::with_sources(Options { settings, ..Options::default() }, std::mem::take(sources));
        let marked = self.load(&mut session, access, name, answer).and_then(|()| self.ask_all(&mut session));
        *sources = session.into_sources();
        marked
    }

    /// Evaluates the lesson's starting text, and then an answer.
    fn load(
        &self,
        session: &mut Session,
        access: FileAccess,
        name: &str,
        answer: &Block,
    ) -> Result<(), Errors> {
        let start = heeded(&self.start.text, FileAccess::ReadOnly);
        held(session.eval_with(FileAccess::ReadOnly, &self.lesson_name, &start, self.start.line))?;
        held(session.eval_with(access, name, &heeded(&answer.text, access), answer.line))
    }

    fn ask_all(&self, session: &mut Session) -> Result<(), Errors> {
        let mut required =
            Required::of(self.questions.iter().filter_map(|question| question.probe.required()));
        for Question { probe, after } in &self.questions {
            if let Err(mut errors) = probe.apply(session) {
                if !after.is_empty() {
                    errors
                        .iter_mut()
                        .for_each(|error| error.notes.push(format!("this is after {}", after.join(" "))));
                }
                return Err(errors);
            }
            required.look_at_last_run(session);
        }
        Ok(required.finish()?)
    }
}

/// A text with spaces in the place of the forms that are not to be evaluated.
///
/// A saved session may hold data that its author loaded from files of their own. That data is left out like their runs, so
/// that it does not make a right answer wrong.
fn heeded(text: &str, access: FileAccess) -> String {
    let forms = syntax::parse(text, Default::default()).map(|parsed| parsed.forms).unwrap_or_default();
    let is_heeded = |form: &Form| match form.head() {
        Some("data" | "memory") => access > FileAccess::None || !names_a_file(form),
        Some(head) => HEEDED.contains(&head) || Syntax::find(DEFINITIONS, head).is_some(),
        None => false,
    };
    let mut kept = text.to_owned();
    for form in forms.iter().filter(|form| !is_heeded(form)) {
        let blank = text[form.span.range()].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' });
        kept.replace_range(form.span.range(), &String::from_iter(blank));
    }
    kept
}

fn names_a_file(form: &Form) -> bool {
    form.head() == Some("file") || form.as_list().unwrap_or_default().iter().any(names_a_file)
}

/// Turns a lesson's checks into questions, and puts each one to the model answer.
struct Setter<'a> {
    model: &'a mut Session,
    random: Rng,
    questions: Vec<Question>,
    work: Work,
}

impl Setter<'_> {
    fn set_all(&mut self, checks: &[Form]) -> Result<(), Errors> {
        let mut steps = Vec::new();
        checks.iter().try_for_each(|check| self.set(check, &mut steps))
    }

    /// `steps` holds the steps so far in this trial.
    fn set(&mut self, check: &Form, steps: &mut Vec<String>) -> Result<(), Errors> {
        let head = check.head().unwrap_or_default();
        let probes = match Syntax::find(CHECKS, head) {
            Some(usage) if head == "trials" => return self.set_trials(Args::new(check, usage)?, steps),
            Some(usage) => self.probes(check, Args::new(check, usage)?)?,
            None => vec![Probe::Step(seeded(check, &mut self.random)?.one_line())],
        };
        for probe in probes {
            probe.apply(self.model)?;
            if probe.runs_code()
                && let Some((case, inputs)) = self.model.last_attempt()
            {
                self.work = self.work.max(case.dispatch().run_measured(&mut inputs.to_vec()).work);
            }
            let after = if probe.runs_code() { steps.clone() } else { Vec::new() };
            if let Probe::Step(text) = &probe
                && head != "expect"
                && Syntax::find(DEFINITIONS, head).is_none()
            {
                steps.push(text.clone());
            }
            self.questions.push(Question { probe, after });
        }
        Ok(())
    }

    fn set_trials(&mut self, mut args: Args, steps: &[String]) -> Result<(), Errors> {
        let count = args.next("a count")?;
        let checks = args.rest();
        let trials = count.u32().ok().filter(|&trials| trials <= MAX_TRIALS);
        let trials = trials.ok_or_else(|| count.unwanted(&format!("at most {MAX_TRIALS}")))?;
        if let Some(nested) = checks.iter().find(|check| check.head() == Some("trials")) {
            return Err(nested.unwanted("a check that is not itself `trials`").into());
        }
        for _ in 0..trials {
            let mut steps = steps.to_vec();
            checks.iter().try_for_each(|check| self.set(check, &mut steps))?;
        }
        Ok(())
    }

    fn probes(&mut self, check: &Form, mut args: Args) -> Result<Vec<Probe>, Errors> {
        let module = self.model.module();
        let operation = |form: &Form| form.word::<Op>("an operation");
        let mut probes = Vec::new();
        match check.head().unwrap_or_default() {
            "same" => {
                let subject = seeded(args.next("a buffer or an expression")?, &mut self.random)?.one_line();
                let mut words = self.model.scalars_of(&subject)?;
                words.extend(check.tail()[1..].iter().map(|option| Doc::from(option).one_line()));
                probes
                    .push(Probe::Same { expect: format!("(expect {subject} {})", words.join(" ")), subject });
            }
            "forbid" => {
                for form in args.rest() {
                    probes.push(Probe::Limit(Limit::new(operation(form)?, 0, module)));
                }
            }
            "require" => {
                for form in args.rest() {
                    probes.push(Probe::Require(Operation(operation(form)?)));
                }
            }
            "at-most" => {
                let most = args.next("a count")?.u32()? as usize;
                probes.push(match args.optional() {
                    Some(form) => Probe::Limit(Limit::new(operation(form)?, most, module)),
                    None => Probe::MaxInstructions(most),
                });
            }
            "steady" => probes.push(Probe::Steady { ulps: args.u32("ulps")?.unwrap_or(0) }),
            "fails" => probes.push(Probe::Fails(seeded(args.next("a step")?, &mut self.random)?.one_line())),
            other => unreachable!("`{other}` is not among the checks"),
        }
        Ok(probes)
    }
}

/// A form with a literal for each `any`, and a seed for each `random` that has none.
fn seeded(form: &Form, random: &mut Rng) -> Result<Doc, Diagnostic> {
    let Some(items) = form.as_list() else { return Ok(form.into()) };
    if let (Some("any"), [from, to]) = (form.head(), form.tail()) {
        let [low, high] = [from, to].map(|end| end.scalar(Scalar::F64).map(f64::from_bits));
        let (low, high) = (low?, high?);
        let value = low + random.f64() * (high - low);
        let is_float = from.as_literal().is_some_and(|text| number::default_type(text).is_float());
        return Ok(Doc::word(if is_float {
            format!("{:?}", value as f32)
        } else {
            (value.floor() as i128).to_string()
        }));
    }
    let mut docs = items.iter().map(|item| seeded(item, random)).collect::<Result<Vec<_>, _>>()?;
    if form.head() == Some("random") && items.iter().all(|item| item.as_keyword() != Some("seed")) {
        docs.extend([Doc::word(":seed"), Doc::word(random.u16(..))]);
    }
    Ok(Doc::list(docs))
}
