//! The steps of the course.

use std::sync::Arc;

use sxir_grammar::Diagnostic;
use sxir_grammar::read::Syntax;
use sxir_grammar::syntax::{Args, Form};

use super::{Errors, Event, Session};
use crate::course::{Exam, Lesson};
use crate::files;
use crate::inspect::{Drawing, Ink};

pub(super) const LEARNING: &[Syntax] = &[
    Syntax {
        usage: "(lesson [N])",
        summary: "Lists the course, or starts afresh from one of its lessons or from the lesson in a file.",
    },
    Syntax {
        usage: "(submit [\"PATH\"])",
        summary: "Checks the session, or a file, as an answer to the lesson's exercise.",
    },
    Syntax { usage: "(hint)", summary: "Gives the exercise's next hint." },
    Syntax { usage: "(answer)", summary: "Prints the exercise's model answer." },
];

#[derive(Clone)]
pub(super) struct Progress {
    lesson: Arc<Lesson>,
    hints: usize,
}

impl Session {
    pub(super) fn learning_step(&mut self, form: &Form, mut args: Args) -> Result<(), Errors> {
        let (head, given) = (form.head().unwrap_or_default(), args.optional());
        args.end()?;
        // A lesson's own forms come this way too, and must not start it again.
        if !self.folders.is_empty() {
            return Err(Diagnostic::new(format!("`{head}` is only for the REPL")).into());
        }
        if head == "lesson" {
            return Ok(self.start_lesson(given)?);
        }
        let Some(Progress { lesson, hints }) = &mut self.lesson else {
            return Err(Diagnostic::new("no lesson has been started").note("`(lesson)` lists them").into());
        };
        let text = match head {
            "hint" => {
                *hints += 1;
                lesson.hints.get(*hints - 1).map_or(
                    "There are no more hints. `(answer)` prints the model answer.\n".to_owned(),
                    |hint| hint.text.clone(),
                )
            }
            "answer" => lesson.answer.text.clone(),
            _ => {
                let lesson = lesson.clone();
                return self.submit(&lesson, given);
            }
        };
        self.events.push(Event::Shown(text));
        Ok(())
    }

    fn start_lesson(&mut self, which: Option<&Form>) -> Result<(), Diagnostic> {
        let Some(which) = which else {
            let titles =
                Lesson::course().zip(1..).map(|(lesson, number)| format!("{number:3}  {}\n", lesson.title));
            self.events.push(Event::Shown(titles.chain(["Start with `(lesson 1)`.\n".to_owned()]).collect()));
            return Ok(());
        };
        let lesson = match which.as_string() {
            Some(path) => Lesson::open(&self.path(path))?,
            None => Lesson::numbered(which.u32()? as usize).map_err(|error| error.or_at(which.span))?,
        };
        let first_event = self.events.len();
        self.restart(&lesson.name, &lesson.start.text, lesson.start.line);
        self.events.extract_if(first_event.., |event| event.diagnostics().is_empty()).for_each(drop);
        self.events.push(Event::Drawn(lesson.page.clone()));
        self.events.push(Event::Shown(
            "\n`(submit)` checks your answer. There are also `(hint)` and `(answer)`.\n".to_owned(),
        ));
        self.mark_saved();
        self.lesson = Some(Progress { lesson: Arc::new(lesson), hints: 0 });
        Ok(())
    }

    fn submit(&mut self, lesson: &Lesson, file: Option<&Form>) -> Result<(), Errors> {
        let (name, text) = match file
            .map(|file| file.string("a path in double quotes"))
            .transpose()?
            .map(|path| self.path(path))
        {
            Some(path) => (files::name(&path), files::read_text(&path)?),
            None => ("<your answer>".to_owned(), self.text(&self.path(""))?),
        };
        let monitor = self.options.settings.monitor;
        Exam::new(lesson, 0, monitor, &mut self.sources)?.grade(&name, &text, monitor, &mut self.sources)?;
        let number = Lesson::course().position(|own| own.name == lesson.name).map(|index| index + 2);
        let next = number.and_then(|number| {
            Some(format!(" `(lesson {number})` is next: {}.", Lesson::numbered(number).ok()?.title))
        });
        let mut drawing = Drawing::default();
        drawing.add(Ink::GOOD, "That is right.").plain(next.unwrap_or_default()).plain('\n');
        self.events.push(Event::Drawn(drawing));
        Ok(())
    }
}
