//! The course, a teacher's own lesson, and the examples that are built in.

use std::fs;

use serde_json::Value;
use sxir::course::{EXAMPLES, Exam, Lesson};
use sxir::grammar::Sources;
use sxir::session::Status;

use crate::cli::{Folder, Ran};
use crate::harness::{Suite, Talk, render, tests};

pub fn add(suite: &mut Suite) {
    tests!(suite; a_folder_of_answers_is_graded, a_broken_lesson_is_named, an_answer_uses_no_files, an_answer_has_limits, forbid_covers_the_whole_module, require_counts_only_live_code, a_teacher_chooses_the_seed, every_example_is_built_in);
    for (lesson, number) in Lesson::course().zip(1..) {
        suite.test(format!("course::{}", lesson.name), move || take(&lesson, number));
    }
}

/// As a student would: reading, trying what it suggests, and answering wrongly first.
fn take(lesson: &Lesson, number: usize) {
    let mut talk = Talk::default();
    talk.expect(&format!("(lesson {number})"), &[&lesson.title, "Exercise"]);
    for trial in &lesson.trials {
        let events = talk.0.eval("trial", &trial.text);
        assert!(
            Status::of(&events) == Status::Held,
            "{}",
            render(events.iter().flat_map(|own| own.diagnostics()), talk.0.sources())
        );
    }
    talk.expect("(submit)", &["×"]);
    talk.expect("(hint)", &[&lesson.hints[0].text]);
    let mut sources = Sources::default();
    let exam = Exam::new(lesson, 0, None, &mut sources).expect("the model answer passes");
    assert!(!lesson.wrong.is_empty());
    for wrong in &lesson.wrong {
        let errors =
            exam.grade("wrong", &wrong.text, None, &mut sources).expect_err("a wrong answer is refused");
        assert_eq!(Status::from(&errors[0]), Status::Failed, "{}", render(&errors, &sources));
    }
    talk.ask(&lesson.answer.text);
    talk.expect("(submit)", &["That is right."]);
}

const LESSON: &str = "\u{feff}# Doubling\r\n\r\n```lisp answer\r\n(func f ((x i32)) i32 (+ x x))\r\n```\r\n```lisp check\r\n(forbid *)\r\n(trials 30 (same (call f (any -50 50))))\r\n```\r\n";

fn a_folder_of_answers_is_graded() {
    let folder = Folder::new();
    folder.write("doubling.md", LESSON);
    let answers = [
        ("(func f ((x i32)) i32 (shl x 1)) (save \"stolen.sexp\") (expect 1 2) (quit)", ""),
        ("(func f ((x i32)) i32 (* 2 x))", "without `*`"),
        ("(func f ((x i32)) i32 (+ (abs x) (abs x)))", "`(call f -"),
        (
            "(func f ((x i32)) i32 (loop again () (when (= x 99) (exit again 0)) (continue again)))",
            "fault::hang",
        ),
        ("(func f ((x i32)) i32", "never closed"),
    ];
    answers.iter().zip(0..).for_each(|((text, _), index)| folder.write(&format!("class/{index}.sexp"), text));
    let ran = folder.sxir("grade doubling.md class --json");
    assert_eq!((ran.exit, ran.out.lines().count()), (1, answers.len()), "{ran:?}");
    for (line, (_, problem)) in ran.out.lines().zip(answers) {
        let mark: Value = serde_json::from_str(line).expect("it is JSON");
        assert!(
            mark["passed"] == problem.is_empty() && mark["diagnostics"].to_string().contains(problem),
            "{mark}"
        );
    }
    assert!(!folder.path("stolen.sexp").exists() && !folder.path("class/stolen.sexp").exists());
    assert!(
        folder.piped("", "(lesson \"doubling.md\") (submit \"class/0.sexp\")").out.contains("That is right.")
    );
}

/// Grades one answer to a lesson.
fn grade(lesson: &str, answer: &str, options: &str) -> Ran {
    let folder = Folder::new();
    folder.write("lesson.md", lesson);
    folder.write("secret.bin", 1_234_567_u32.to_le_bytes());
    folder.write("answer.sexp", answer);
    folder.sxir(&format!("grade lesson.md answer.sexp {options}"))
}

fn lesson(answer: &str, check: &str) -> String {
    format!("```lisp answer\n{answer}\n```\n```lisp check\n{check}\n```\n")
}

const DOUBLE: &str = "(func f ((x i32)) i32 (+ x x))";

fn an_answer_uses_no_files() {
    let peek = "(buffer b (array u32)) (data b (file \"secret.bin\"))";
    let ran = grade(LESSON, &format!("{DOUBLE} {peek} (let z (load b (load b 0)))"), "");
    assert!(ran.exit == 1 && !ran.err.contains("1234567"), "{ran:?}");
    grade(LESSON, &format!("{DOUBLE} {peek}"), "").says(0, &["right"]);
    // The lesson itself may read.
    grade(&lesson(DOUBLE, &format!("{peek} (same (call f (i32 (load b 0))))")), DOUBLE, "")
        .says(0, &["right"]);
}

fn an_answer_has_limits() {
    let hoard: String = (0..6).map(|n| format!("(memory m{n} (array u64) (iota 32_000_000))")).collect();
    grade(LESSON, &format!("{DOUBLE} {hoard}"), "--time-limit 600").says(1, &["memory limit"]);
    let busy = "(let z (do (var n 0) (for (i 0 100000) (store n (+ (load n) i))) (load n)))".repeat(3000);
    grade(LESSON, &format!("{DOUBLE} {busy}"), "--time-limit 0.3").says(1, &["time limit"]);
}

fn forbid_covers_the_whole_module() {
    let product = "(func f ((x i32)) i32 (* 2 x))";
    for extra in ["(kernel main :workgroup 1)", "(func main () i32 0)"] {
        grade(LESSON, &format!("{product} {extra}"), "").says(1, &["without `*`"]);
    }
    grade(LESSON, &format!("{DOUBLE} (func unused () i32 (* 2 (call f 1)))"), "").says(1, &["without `*`"]);
    let limited = lesson(DOUBLE, "(at-most 1 +) (same (call f 3))");
    grade(&limited, "(kernel main :workgroup 1) (func f ((x i32)) i32 (+ (+ x 0) x))", "")
        .says(1, &["at most 1 of `+`"]);
}

fn require_counts_only_live_code() {
    let shift = "(func f ((x i32)) i32 (shl x 1))";
    let lesson = lesson(shift, "(require shl) (trials 5 (same (call f (any -50 50))))");
    for (answer, exit) in [
        (shift.to_owned(), 0),
        ("(func g ((x i32)) i32 (shl x 1)) (func f ((x i32)) i32 (var y (call g x)) (load y))".to_owned(), 0),
        (format!("{DOUBLE} (func unused ((x i32)) i32 (shl x 1))"), 1),
        ("(func f ((x i32)) i32 (let dead (shl x 1)) (+ x x))".to_owned(), 1),
        ("(func f ((x i32)) i32 (var dead (shl x 1)) (+ x x))".to_owned(), 1),
        ("(func f ((x i32)) i32 (if (> x 1000) (shl x 1) (+ x x)))".to_owned(), 1),
    ] {
        grade(&lesson, &answer, "").says(exit, &[if exit == 0 { "right" } else { "with `shl`" }]);
    }
}

fn a_teacher_chooses_the_seed() {
    let counterexample = |options| grade(LESSON, "(func f ((x i32)) i32 999)", options).err;
    assert_eq!(counterexample(""), counterexample("--seed 0"));
    assert_ne!(counterexample(""), counterexample("--seed 1"));
}

fn a_broken_lesson_is_named() {
    let folder = Folder::new();
    for (text, exit, said) in [
        (LESSON.replace("lisp check", "lisp"), 2, "has no `check` block"),
        (format!("{LESSON}```lisp answer\n1\n```"), 2, "own.md:10: a lesson has only one `answer` block"),
        (format!("{LESSON}```lisp wrong\n"), 2, "own.md:10: this block is never closed"),
        (LESSON.replace("(+ x x)", "(* 2 x)"), 2, "the lesson's own model answer"),
        (LESSON.replace("forbid *", "forbid times"), 2, "own.md:7"),
        (
            format!("{LESSON}```lisp wrong\n(func f ((x i32)) i32 (shl x 1))\n```"),
            1,
            "PASSES, and should not",
        ),
    ] {
        folder.write("own.md", text);
        let ran = folder.sxir("grade own.md");
        assert!(ran.exit == exit && (ran.out.clone() + &ran.err).contains(said), "{ran:?}");
    }
}

fn every_example_is_built_in() {
    for entry in
        walkdir::WalkDir::new("examples").into_iter().flatten().filter(|entry| entry.file_type().is_file())
    {
        let name = entry.path().strip_prefix("examples").expect("it is there");
        assert!(
            EXAMPLES.get_file(name).map(|file| file.contents()) == fs::read(entry.path()).ok().as_deref(),
            "{} is new: touch src/course/mod.rs",
            name.display()
        );
    }
    let folder = Folder::new();
    folder.write("saxpy.sexp", "mine");
    assert_eq!(folder.sxir("examples -o .").exit, 2);
    assert!(
        !folder.path("lessons").exists()
            && fs::read(folder.path("saxpy.sexp")).is_ok_and(|kept| kept == b"mine")
    );
}
