//! `grade` and `examples`.

use std::path::{Path, PathBuf};

use include_dir::{Dir, DirEntry, File};
use rayon::prelude::*;
use serde_json::json;
use sxir_grammar::{Diagnostic, Sources, count};

use super::{batch, terminal};
use crate::course::{EXAMPLES, Exam, Lesson};
use crate::files;
use crate::import::Language;
use crate::session::Status;

pub fn grade(lesson: &Path, paths: &[PathBuf], json: bool) -> Result<Status, Diagnostic> {
    super::start_threads(None)?;
    let lesson = lesson
        .to_str()
        .and_then(|number| number.parse().ok())
        .map_or_else(|| Lesson::open(lesson), Lesson::numbered)?;
    let mut sources = Sources::default();
    let exam = match Exam::new(&lesson, None, &mut sources) {
        Ok(exam) => exam,
        Err(errors) => {
            return Ok(errors
                .iter()
                .map(|error| terminal::report(error, &sources))
                .max()
                .unwrap_or_default());
        }
    };
    if paths.is_empty() {
        return test_lesson(&lesson, &exam, json);
    }
    let paths = batch::find(paths, (".sexp file", |language| language == Language::Sexp))?;
    paths.iter().filter(|path| !path.is_file()).try_for_each(|path| files::read_text(path).map(drop))?;
    let marks = Vec::from_par_iter(paths.par_iter().map(|path| {
        let (name, mut sources) = (files::name(path), Sources::default());
        let errors = files::read_text(path)
            .map_err(Vec::from)
            .and_then(|text| exam.grade(&name, &text, &mut sources))
            .err();
        (name, errors.unwrap_or_default(), sources)
    }));
    for (name, errors, sources) in &marks {
        if json {
            let problems =
                Vec::from_iter(errors.iter().map(|error| batch::describe(error, name, sources, false)));
            terminal::json(
                &json!({"path": name, "lesson": lesson.title, "passed": errors.is_empty(), "diagnostics": problems}),
            );
        } else {
            errors.iter().for_each(|error| {
                terminal::report(error, sources);
            });
            terminal::say(&format!("{name}: {}\n", if errors.is_empty() { "right" } else { "wrong" }));
        }
    }
    let right = marks.iter().filter(|(_, errors, _)| errors.is_empty()).count();
    if !json && marks.len() > 1 {
        terminal::say(&format!("\n{right} of {} right\n", count(marks.len(), "answer")));
    }
    Ok(if right == marks.len() { Status::Held } else { Status::Failed })
}

/// Its model answer has passed. No answer at all must not, and nor must those that it gives as wrong.
fn test_lesson(lesson: &Lesson, exam: &Exam, json: bool) -> Result<Status, Diagnostic> {
    let answers =
        lesson.wrong.iter().map(|block| (format!("the wrong answer on line {}", block.line), &*block.text));
    let mut status = Status::Held;
    for (name, text) in [("an empty answer".to_owned(), "")].into_iter().chain(answers) {
        let refusal =
            exam.grade(&name, text, &mut Sources::default()).err().map(|mut errors| errors.remove(0).message);
        status = status.max(if refusal.is_some() { Status::Held } else { Status::Failed });
        match json {
            true => terminal::json(&json!({"answer": name, "passed": refusal.is_none(), "message": refusal})),
            false => terminal::say(&format!(
                "{name} {}\n",
                refusal.map_or("PASSES, and should not".to_owned(), |why| format!("is refused: {why}"))
            )),
        }
    }
    if !json {
        terminal::say("the model answer passes\n");
    }
    Ok(status)
}

pub fn examples(name: Option<&str>, folder: Option<&Path>) -> Result<(), Diagnostic> {
    let mut all = inside(&EXAMPLES);
    all.sort_by_key(|file| (file.path().components().count(), file.path()));
    match (name, folder) {
        (Some(name), _) => {
            let found = all
                .iter()
                .find(|file| file.path() == name || file.path().with_extension("") == Path::new(name));
            let missing = || {
                Diagnostic::new(format!("no example is named `{name}`"))
                    .suggest(name, all.iter().filter_map(|file| file.path().file_stem()?.to_str()))
                    .note("`sxir examples` lists them")
            };
            terminal::write(found.ok_or_else(missing)?.contents())
        }
        (_, Some(folder)) => {
            let differs = |file: &&&File| {
                std::fs::read(folder.join(file.path())).is_ok_and(|held| held != file.contents())
            };
            if let Some(file) = all.iter().find(differs) {
                return Err(Diagnostic::new(format!(
                    "`{}` is there already, and differs",
                    folder.join(file.path()).display()
                ))
                .note("name another folder"));
            }
            std::fs::create_dir_all(folder).and_then(|()| EXAMPLES.extract(folder)).map_err(|error| {
                Diagnostic::new(format!("cannot write to `{}`: {}", folder.display(), error.kind()))
            })
        }
        (None, None) => {
            for file in all {
                let first = file
                    .contents_utf8()
                    .unwrap_or_default()
                    .lines()
                    .find(|line| !line.starts_with("#!") && !line.starts_with("#version"));
                let summary = first
                    .filter(|line| line.starts_with([';', '#', '/', '"']))
                    .unwrap_or_default()
                    .trim_matches([';', '#', '/', '"', ' ']);
                terminal::say(&format!(
                    "{:28} {}\n",
                    file.path().display(),
                    String::from_iter(summary.chars().take(90))
                ));
            }
            Ok(())
        }
    }
}

fn inside<'a>(folder: &'a Dir<'a>) -> Vec<&'a File<'a>> {
    folder
        .entries()
        .iter()
        .flat_map(|entry| match entry {
            DirEntry::Dir(inner) => inside(inner),
            DirEntry::File(file) => vec![file],
        })
        .collect()
}
