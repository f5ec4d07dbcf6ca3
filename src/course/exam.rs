//! Marks an answer. A lesson's check is first run on its model answer, which turns it into plain steps with the values to expect.

use fastrand::Rng;
use sxir_grammar::read::{DEFINITIONS, Syntax};
use sxir_grammar::syntax::{self, Args, Doc, Form};
use sxir_grammar::{Diagnostic, Op, Scalar, Severity, Sources, count, number};
use sxir_interp::{Monitor, Settings};
use sxir_passes::instructions;

use super::Lesson;
use crate::session::{Event, FileAccess, Options, Session, Status};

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
    Syntax {
        usage: "(forbid OPERATION...)",
        summary: "The kernel `main` and all that it calls, or else the whole module, must have none of these.",
    },
    Syntax { usage: "(require OPERATION...)", summary: "The same must have each of these." },
    Syntax {
        usage: "(at-most N [OPERATION])",
        summary: "The module must have no more instructions, or `main` no more of this operation.",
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

/// So that an endless loop in an answer is found at once.
const TRIPS: u64 = 2_000_000;
const MOST_TRIALS: u32 = 1000;

/// The steps in an answer that are evaluated, besides its definitions. It may come from anyone, and its own runs prove nothing.
const HEEDED: [&str; 7] = ["module", "let", "rule", "opt", "data", "memory", "specialize"];

pub struct Exam<'a> {
    lesson: &'a Lesson,
    options: Options,
    /// Each with the steps that have come before it in its trial.
    probes: Vec<(Probe, Vec<String>)>,
}

enum Probe {
    Step(String),
    /// A subject, and the `expect` of it.
    Same(String, String),
    Forbid(Op),
    Require(Op),
    AtMost(usize, Option<Op>),
    Steady(u32),
    Fails(String),
}

type Errors = Vec<Diagnostic>;

impl<'a> Exam<'a> {
    /// Fails if the model answer does not pass.
    pub fn new(
        lesson: &'a Lesson,
        monitor: Option<&'static Monitor>,
        sources: &mut Sources,
    ) -> Result<Self, Errors> {
        let options = Options {
            settings: Settings { max_trips: TRIPS, monitor, ..Settings::default() },
            ..Options::default()
        };
        let source = sources.add_part(&lesson.name, &lesson.check.text, lesson.check.line);
        let (checks, mut exam) = (
            syntax::parse(sources.text(source), source)?.forms,
            Self { lesson, options, probes: Vec::new() },
        );
        let mut probes = Vec::new();
        let made =
            exam.with_answer((&lesson.name, &lesson.answer.text, lesson.answer.line), sources, |model| {
                let (mut random, mut before) = (Rng::with_seed(0), Vec::new());
                checks
                    .iter()
                    .try_for_each(|check| prepare(check, model, &mut random, &mut before, &mut probes))
            });
        exam.probes = probes;
        let blame = |error: Diagnostic| {
            error.note("this is with the lesson's own model answer").severity(Severity::Error)
        };
        made.map(|()| exam).map_err(|errors| errors.into_iter().map(blame).collect())
    }

    /// Gives what is wrong with an answer, with a counterexample where there is one.
    pub fn grade(&self, name: &str, text: &str, sources: &mut Sources) -> Result<(), Errors> {
        self.with_answer((name, text, 1), sources, |session| {
            self.probes.iter().try_for_each(|(probe, before)| {
                let explain = |error: Diagnostic| {
                    if before.is_empty() {
                        error
                    } else {
                        error.note(format!("this is after {}", before.join(" ")))
                    }
                };
                probe.apply(session).map_err(|errors| errors.into_iter().map(explain).collect())
            })
        })
    }

    fn with_answer(
        &self,
        (name, text, line): (&str, &str, usize),
        sources: &mut Sources,
        work: impl FnOnce(&mut Session) -> Result<(), Errors>,
    ) -> Result<(), Errors> {
        let (mut session, start) =
            (Session::with_sources(self.options.clone(), std::mem::take(sources)), &self.lesson.start);
        let done = held(session.eval_with(
            FileAccess::ReadOnly,
            &self.lesson.name,
            &heeded(&start.text),
            start.line,
        ))
        .and_then(|()| held(session.eval_with(FileAccess::None, name, &heeded(text), line)))
        .and_then(|()| work(&mut session));
        *sources = session.into_sources();
        done
    }
}

/// A text with spaces in the place of the forms that are not to be evaluated.
fn heeded(text: &str) -> String {
    let forms = syntax::parse(text, Default::default()).map(|parsed| parsed.forms).unwrap_or_default();
    let is_heeded = |form: &&Form| {
        form.head().is_some_and(|head| HEEDED.contains(&head) || Syntax::find(DEFINITIONS, head).is_some())
    };
    let mut kept = text.to_owned();
    for form in forms.iter().filter(|form| !is_heeded(form)) {
        let blank = text[form.span.range()].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' });
        kept.replace_range(form.span.range(), &String::from_iter(blank));
    }
    kept
}

fn held(events: Vec<Event>) -> Result<(), Errors> {
    let errors =
        Vec::from_iter(events.iter().flat_map(Event::diagnostics).filter(|said| !said.is_warning()).cloned());
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

fn failure(message: String) -> Diagnostic {
    Diagnostic::new(message).severity(Severity::Failure)
}

/// Adds the probes for one form of a check, and applies them to the model answer.
fn prepare(
    check: &Form,
    model: &mut Session,
    random: &mut Rng,
    before: &mut Vec<String>,
    probes: &mut Vec<(Probe, Vec<String>)>,
) -> Result<(), Errors> {
    let head = check.head().unwrap_or_default();
    let args = Syntax::find(CHECKS, head).map(|usage| Args::new(check, usage)).transpose()?;
    let made = match (head, args) {
        ("trials", Some(mut args)) => {
            let (times, checks) = (args.next("a count")?, args.rest());
            let times = times
                .u32()
                .ok()
                .filter(|&times| times <= MOST_TRIALS)
                .ok_or_else(|| times.unwanted(&format!("at most {MOST_TRIALS}")))?;
            let nested = checks.iter().find(|inner| inner.head() == Some("trials"));
            nested.map_or(Ok(()), |inner| Err(inner.unwanted("a check that is not itself `trials`")))?;
            return (0..times).try_for_each(|_| {
                let mut before = before.clone();
                checks.iter().try_for_each(|check| prepare(check, model, random, &mut before, probes))
            });
        }
        ("same", Some(mut args)) => {
            let subject = seeded(args.next("a buffer or an expression")?, random)?.one_line();
            let options = String::from_iter(
                check.tail()[1..].iter().map(|option| format!(" {}", Doc::from(option).one_line())),
            );
            let expect = format!("(expect {subject} {}{options})", model.scalars_of(&subject)?.join(" "));
            vec![Probe::Same(subject, expect)]
        }
        ("forbid" | "require", Some(mut args)) => {
            let ops = args.rest().into_iter().map(|op| {
                op.word("an operation").map(if head == "forbid" { Probe::Forbid } else { Probe::Require })
            });
            ops.collect::<Result<_, _>>()?
        }
        ("at-most", Some(mut args)) => vec![Probe::AtMost(
            args.next("a count")?.u32()? as usize,
            args.optional().map(|op| op.word("an operation")).transpose()?,
        )],
        ("steady", Some(args)) => vec![Probe::Steady(args.u32("ulps")?.unwrap_or(0))],
        ("fails", Some(mut args)) => vec![Probe::Fails(seeded(args.next("a step")?, random)?.one_line())],
        _ => vec![Probe::Step(seeded(check, random)?.one_line())],
    };
    for probe in made {
        probe.apply(model)?;
        let is_run = !matches!(probe, Probe::Forbid(_) | Probe::Require(_) | Probe::AtMost(..));
        let (probe, _) = probes.push_mut((probe, if is_run { before.clone() } else { Vec::new() }));
        before.extend(if let Probe::Step(text) = probe {
            Some(text.clone()).filter(|_| Syntax::find(DEFINITIONS, head).is_none() && head != "expect")
        } else {
            None
        });
    }
    Ok(())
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

impl Probe {
    fn apply(&self, session: &mut Session) -> Result<(), Errors> {
        let find = |session: &Session, op: Op| {
            let (module, mut found) = (session.module(), Vec::new());
            for id in module
                .func_named("main")
                .map_or_else(|| module.funcs.keys().collect(), |main| module.callees_first([main]))
            {
                module.funcs[id]
                    .body
                    .region
                    .walk(&mut |inst| found.extend((inst.op == op).then_some(inst.span)));
            }
            found
        };
        let problem = match self {
            Self::Step(text) => return held(session.eval("<check>", text)),
            Self::Same(subject, expect) => {
                let reword = |error: Diagnostic| match error.severity {
                    Severity::Failure => Diagnostic {
                        message: error.message.replacen("`value", &format!("`{subject}"), 1),
                        notes: error
                            .notes
                            .iter()
                            .map(|note| note.replacen("`value", &format!("`{subject}"), 1))
                            .collect(),
                        labels: Vec::new(),
                        ..error
                    },
                    Severity::Fault(_) => error.note(format!("this is in {subject}")),
                    _ => error,
                };
                return held(session.eval("<check>", expect))
                    .map_err(|errors| errors.into_iter().map(reword).collect());
            }
            &Self::Forbid(op) => find(session, op)
                .first()
                .map(|&span| failure(format!("this exercise is to be done without `{op}`")).or_at(span)),
            &Self::Require(op) => find(session, op)
                .is_empty()
                .then(|| failure(format!("this exercise is to be done with `{op}`"))),
            &Self::AtMost(most, Some(op)) => find(session, op).get(most).map(|&span| {
                failure(format!("this exercise is to be done with at most {most} of `{op}`")).or_at(span)
            }),
            &Self::AtMost(most, None) => {
                Some(instructions(session.module())).filter(|&found| found > most).map(|found| {
                    failure(format!(
                        "the module has {}, and may have at most {most}",
                        count(found, "instruction")
                    ))
                })
            }
            Self::Fails(text) => match session.eval("<check>", text) {
                events if Status::of(&events) == Status::Failed => None,
                events => {
                    held(events).map(|()| Some(failure(format!("`{text}` should fail, and does not"))))?
                }
            },
            &Self::Steady(ulps) => {
                let events = session.eval("<check>", "(sweep)");
                let rows = events
                    .iter()
                    .flat_map(|event| if let Event::Swept(rows, _) = event { &rows[..] } else { &[] });
                let change = rows
                    .filter(|row| row.fault.is_some() || !(1..=ulps.into()).contains(&row.ulps))
                    .find_map(|row| {
                        Some(failure(format!(
                            "the answer changes with the device ({}): {}",
                            row.variation,
                            row.fault.as_ref().or(row.first.as_ref())?
                        )))
                    });
                if change.is_none() {
                    held(events)?;
                }
                change
            }
        };
        problem.map_or(Ok(()), |problem| Err(problem.into()))
    }
}
