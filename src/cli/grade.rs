//! `grade`. An answer may come from anyone, so each is marked in a process of its own, with limits on time and memory.

use std::io::{self, Read};
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;
use sxir_grammar::{Diagnostic, Severity, Sources, count};

use super::arguments::Grade;
use super::{batch, terminal};
use crate::course::{Exam, Lesson};
use crate::import::Language;
use crate::process::{self, ProcessError};
use crate::session::Status;
use crate::{files, threads};

/// An answer has this long, or `TIME_FACTOR` times as long as the model answer took if that is more.
const MIN_TIME_LIMIT: Duration = Duration::from_secs(10);
const TIME_FACTOR: u32 = 20;

/// An answer may use this much memory beyond what the model answer needed.
const EXTRA_MEMORY_BYTES: u64 = 1 << 30;
const MEMORY_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// What a marking process is given, besides the exam.
#[derive(Serialize, Deserialize)]
struct Job {
    name: String,
    text: String,
    memory_limit: u64,
    has_colour: bool,
}

/// What is wrong with an answer, as text and as `--json` has it. A right answer has no problems.
#[derive(Default, Serialize, Deserialize)]
struct Mark {
    reports: Vec<String>,
    problems: Vec<serde_json::Value>,
}

impl Mark {
    fn of(errors: &[Diagnostic], name: &str, sources: &Sources, has_colour: bool) -> Self {
        Self {
            reports: errors.iter().map(|error| terminal::render(error, sources, has_colour)).collect(),
            problems: errors.iter().map(|error| batch::describe(error, name, sources, false)).collect(),
        }
    }

    fn failure(message: String, has_colour: bool) -> Self {
        Self::of(&[Diagnostic::new(message).severity(Severity::Failure)], "", &Sources::default(), has_colour)
    }
}

pub fn grade(arguments: &Grade) -> Result<Status, Diagnostic> {
    super::start_threads(None)?;
    let lesson = match arguments.lesson.to_str().and_then(|number| number.parse().ok()) {
        Some(number) => Lesson::numbered(number)?,
        None => Lesson::open(&arguments.lesson)?,
    };
    let started = Instant::now();
    let mut sources = Sources::default();
    let exam = match Exam::new(&lesson, arguments.seed, None, &mut sources) {
        Ok(exam) => exam,
        Err(errors) => {
            return Ok(errors
                .iter()
                .map(|error| terminal::report(error, &sources))
                .max()
                .unwrap_or_default());
        }
    };
    if arguments.paths.is_empty() {
        return Ok(test_lesson(&lesson, &exam, arguments.json));
    }
    let marker = Marker {
        exam: &exam,
        time_limit: arguments.time_limit.unwrap_or(MIN_TIME_LIMIT.max(TIME_FACTOR * started.elapsed())),
        memory_limit: resident_bytes(&mut sysinfo::System::new()) + EXTRA_MEMORY_BYTES,
    };

    let paths = batch::find(&arguments.paths, (".sexp file", |language| language == Language::Sexp))?;
    // A path that is mistyped is the teacher's error, and no student's.
    for path in paths.iter().filter(|path| !path.exists() && *path != files::STANDARD_INPUT) {
        files::read_text(path)?;
    }
    let mut right = 0;
    let mut status = Status::Held;
    let print = |path: &_, mark: Result<Mark, Diagnostic>| match mark {
        Ok(mark) => {
            print_mark(&files::name(Path::new(path)), &lesson, &mark, arguments.json);
            right += usize::from(mark.problems.is_empty());
        }
        Err(error) => status = status.max(terminal::report(&error, &sources)),
    };
    threads::for_each_in_order(&paths, |path| marker.mark(path), print).map_err(super::no_threads)?;
    if !arguments.json && paths.len() > 1 {
        terminal::say(&format!("\n{right} of {} right\n", count(paths.len(), "answer")));
    }
    Ok(if right == paths.len() { status } else { status.max(Status::Failed) })
}

fn print_mark(name: &str, lesson: &Lesson, mark: &Mark, json: bool) {
    let passed = mark.problems.is_empty();
    if json {
        terminal::json(
            &json!({"path": name, "lesson": lesson.title, "passed": passed, "diagnostics": mark.problems}),
        );
    } else {
        mark.reports.iter().for_each(|report| terminal::report_rendered(report));
        terminal::say(&format!("{name}: {}\n", if passed { "right" } else { "wrong" }));
    }
}

struct Marker<'a> {
    exam: &'a Exam,
    time_limit: Duration,
    memory_limit: u64,
}

impl Marker<'_> {
    /// An error is this machine's, and says nothing about the answer.
    fn mark(&self, path: &Path) -> Result<Mark, Diagnostic> {
        let name = files::name(path);
        let has_colour = terminal::reports_have_colour();
        // A student's archive can hold links, and an error would quote the file that one leads to.
        if path.is_symlink()
            && path.extension().is_some_and(|ending| ending == "sexp")
            && !leads_to_sibling(path)
        {
            return Ok(Mark::failure(
                "this is a link to a file in another folder, so it was not read".to_owned(),
                has_colour,
            ));
        }
        let text = match files::read_text(path) {
            Ok(text) => text,
            Err(error) => return Ok(Mark::of(&[error], &name, &Sources::default(), has_colour)),
        };
        let job = Job { name, text, memory_limit: self.memory_limit, has_colour };
        let input = postcard::to_stdvec(&(self.exam, &job)).expect("a job can be serialised");

        let cannot_mark =
            |problem: String| Diagnostic::new(format!("cannot mark `{}`: {problem}", job.name)).unsupported();
        let mut command =
            Command::new(std::env::current_exe().map_err(|error| cannot_mark(error.to_string()))?);
        command.arg("marker");
        let problem = match process::run(command, input, self.time_limit) {
            Ok(output) => match serde_json::from_slice(&output.stdout) {
                Ok(mark) => return Ok(mark),
                Err(_) => format!("marking this answer crashed ({})", output.status),
            },
            Err(ProcessError::TimedOut(limit)) => {
                format!("this answer was stopped at its time limit of {:.1} s", limit.as_secs_f64())
            }
            Err(error @ ProcessError::TooMuchOutput) => format!("marking this answer {error}"),
            Err(error @ (ProcessError::NotFound | ProcessError::Io(_))) => {
                return Err(cannot_mark(format!("sxir {error}")));
            }
        };
        Ok(Mark::failure(problem, has_colour))
    }
}

/// Whether a link leads to a file in or below its own folder.
fn leads_to_sibling(link: &Path) -> bool {
    let folder = Path::new(".").join(link.parent().unwrap_or(Path::new("")));
    matches!((files::resolve(link), files::resolve(&folder)), (Ok(file), Ok(folder)) if file.starts_with(&folder))
}

/// The marking process. It reads an exam and a [`Job`] from standard input, and prints a [`Mark`].
pub fn serve() -> Result<Status, Diagnostic> {
    super::start_threads(Some(1))?;
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input).map_err(|error| Diagnostic::new(error.to_string()))?;
    let (exam, job): (Exam, Job) =
        postcard::from_bytes(&input).map_err(|error| Diagnostic::new(error.to_string()))?;
    let Job { name, text, memory_limit, has_colour } = job;
    thread::spawn(move || exit_at_memory_limit(memory_limit, has_colour));

    let mut sources = Sources::default();
    let errors = exam.grade(&name, &text, None, &mut sources).err().unwrap_or_default();
    terminal::json(&Mark::of(&errors, &name, &sources, has_colour));
    Ok(Status::Held)
}

/// A limit on address space would also count stacks and what the allocator has only reserved, so resident memory is polled.
fn exit_at_memory_limit(limit: u64, has_colour: bool) {
    let mut system = sysinfo::System::new();
    while resident_bytes(&mut system) <= limit {
        thread::sleep(MEMORY_POLL_INTERVAL);
    }
    terminal::json(&Mark::failure(
        format!("this answer was stopped at its memory limit of {} MiB", limit >> 20),
        has_colour,
    ));
    std::process::exit(0);
}

fn resident_bytes(system: &mut sysinfo::System) -> u64 {
    let pid = sysinfo::Pid::from_u32(std::process::id());
    let wanted = sysinfo::ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(sysinfo::ProcessesToUpdate::Some(&[pid]), false, wanted);
    system.process(pid).map_or(0, sysinfo::Process::memory)
}

/// The model answer has been set. It must pass, and an empty answer and those that the lesson gives as wrong must not.
fn test_lesson(lesson: &Lesson, exam: &Exam, json: bool) -> Status {
    let wrong =
        lesson.wrong.iter().map(|block| (format!("the wrong answer on line {}", block.line), &*block.text));
    let mut status = Status::Held;
    for (name, text) in [("an empty answer".to_owned(), "")].into_iter().chain(wrong) {
        let refusal = exam
            .grade(&name, text, None, &mut Sources::default())
            .err()
            .map(|mut errors| errors.remove(0).message);
        if refusal.is_none() {
            status = Status::Failed;
        }
        match refusal {
            _ if json => {
                terminal::json(&json!({"answer": name, "passed": refusal.is_none(), "message": refusal}))
            }
            Some(why) => terminal::say(&format!("{name} is refused: {why}\n")),
            None => terminal::say(&format!("{name} PASSES, and should not\n")),
        }
    }
    if !json {
        terminal::say("the model answer passes\n");
    }
    status
}
