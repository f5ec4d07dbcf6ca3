//! One shader's compilation: its files in a temporary folder, and the running of a compiler on them.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use sxir_grammar::target::Environment;
use sxir_grammar::{Diagnostic, Severity, Sources, Span, Stage, limits};
use tempfile::TempDir;

use super::Failure;
use crate::files;
use crate::import::spirv::{self, Origin, Settings};
use crate::import::{Errors, Language, Options, Shader, Source};
use crate::process::{self, ProcessError};

/// The name of the shader's copy. Compilers spell its folder in different ways, so it is recognised by this name alone.
const INPUT_NAME: &str = "shader-to-import";

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(30);

/// How much of a compiler's output is shown, when no error can be picked out of it.
const MAX_OUTPUT_CHARS: usize = 2000;

pub(super) struct Job<'a> {
    pub source: &'a Source<'a>,
    pub language: Language,
    pub options: &'a Options,
    folder: TempDir,
}

/// One error in a compiler's output.
pub(super) struct Message<'a> {
    pub file: &'a str,
    pub line: usize,
    pub text: &'a str,
}

/// What a compiler wrote, and whether it succeeded.
pub(super) struct Finished {
    pub status: std::process::ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl<'a> Job<'a> {
    pub fn new(
        source: &'a Source<'a>,
        language: Language,
        options: &'a Options,
        sources: &Sources,
    ) -> Result<Self, Diagnostic> {
        let job = Self { source, language, options, folder: tempfile::tempdir().map_err(cannot_write)? };
        for (path, text) in source.virtual_files {
            let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
            if !Path::new(path).components().all(is_plain) {
                return Err(Diagnostic::at(
                    *text,
                    "a virtual file's path must be relative, and have no `..`",
                ));
            }
            job.write(path, sources.slice(*text))?;
        }
        job.write_input(sources.slice(source.text))?;
        Ok(job)
    }

    pub fn input(&self) -> PathBuf {
        self.folder.path().join(INPUT_NAME)
    }

    pub fn output(&self) -> PathBuf {
        self.folder.path().join("imported.spv")
    }

    pub fn write_input(&self, text: &str) -> Result<PathBuf, Diagnostic> {
        self.write(INPUT_NAME, text)
    }

    /// Writes a file in the temporary folder, and returns its path.
    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf, Diagnostic> {
        let path = self.folder.path().join(name);
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent).map_err(cannot_write)?;
        }
        fs::write(&path, text).map_err(cannot_write)?;
        Ok(path)
    }

    pub fn entry(&self) -> &str {
        self.options.entry.as_deref().unwrap_or("main")
    }

    pub fn stage(&self) -> Stage {
        self.options.stage.unwrap_or(Stage::Compute)
    }

    /// A command with the macros and include folders, which every compiler takes in the same way.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.args(self.options.defines.iter().map(|define| format!("-D{define}")));
        for folder in self.include_folders() {
            let mut option = OsString::from("-I");
            option.push(Path::new(".").join(folder));
            command.arg(option);
        }
        command
    }

    /// The folders that are searched for includes, in order.
    pub fn include_folders(&self) -> impl Iterator<Item = &Path> {
        [self.source.folder].into_iter().chain(self.options.includes.iter().map(PathBuf::as_path))
    }

    pub fn run(&self, command: Command) -> Result<Finished, Failure> {
        let program = command.get_program().display().to_string();
        let time_limit = self.options.time_limit.unwrap_or(DEFAULT_TIME_LIMIT);
        let output = process::run(command, Vec::new(), time_limit).map_err(|error| {
            let diagnostic = Diagnostic::new(format!("`{program}` {error}")).unsupported();
            match error {
                ProcessError::NotFound => Failure::NotInstalled,
                ProcessError::TimedOut(_) => diagnostic.note("`--time-limit` gives it longer").into(),
                ProcessError::Io(_) | ProcessError::TooMuchOutput => diagnostic.into(),
            }
        })?;
        Ok(Finished {
            status: output.status,
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        })
    }

    /// The SPIR-V that the compiler has written.
    pub fn words(&self) -> Result<Vec<u32>, Diagnostic> {
        spirv::words(&files::read(&self.output(), limits::SOURCE_BYTES as u64)?)
    }

    /// Calls `attempt` for the environment that was asked for. By default that is Vulkan 1.1, whose SPIR-V the most devices
    /// take, and then Vulkan 1.2 if the shader needs more.
    pub fn in_oldest_environment(
        &self,
        mut attempt: impl FnMut(Environment) -> Result<Shader, Failure>,
    ) -> Result<Shader, Failure> {
        if let Some(environment) = self.options.environment {
            return attempt(environment);
        }
        match attempt(Environment::vulkan(1)) {
            Err(Failure::Rejected(_)) => attempt(Environment::vulkan(2)),
            result => result,
        }
    }

    /// Imports what a compiler made of the shader.
    pub fn import(&self, words: Vec<u32>, sources: &mut Sources) -> Result<Shader, Failure> {
        let origin = Origin::Source(INPUT_NAME.to_owned(), self.source.text);
        let settings = Settings { name: self.source.name, ..Settings::default() };
        spirv::import(words, &origin, settings, sources).map_err(|errors| {
            if errors.iter().any(|error| error.severity == Severity::Error) {
                Failure::Rejected(errors)
            } else {
                Failure::Fatal(errors)
            }
        })
    }

    /// Returns `finished` if the compiler succeeded, and otherwise its errors, which `parse` finds in its output.
    pub fn succeeded(
        &self,
        finished: Finished,
        parse: fn(&str) -> Vec<Message<'_>>,
        sources: &mut Sources,
    ) -> Result<Finished, Failure> {
        if finished.status.success() {
            return Ok(finished);
        }
        let output = format!("{}\n{}", finished.stdout, finished.stderr);
        let mut errors = Errors::new();
        for message in parse(&output).into_iter().take(limits::ERRORS) {
            if let Some(line) = self.line(message.file, message.line, sources) {
                errors.push(Diagnostic::at(line, message.text));
            }
        }
        if errors.is_empty() {
            let shader_name = sources.name(self.source.text.source);
            let output = output.replace(&*self.input().to_string_lossy(), shader_name);
            let excerpt = String::from_iter(output.trim().chars().take(MAX_OUTPUT_CHARS));
            let error =
                Diagnostic::at(self.source.text, format!("the shader compiler failed ({})", finished.status));
            // A compiler that was killed by a signal has crashed, which is no error of the author's.
            let error = if finished.status.code().is_none() { error.unsupported() } else { error };
            errors.push(if excerpt.is_empty() { error } else { error.note(excerpt) });
        }
        Err(Failure::Rejected(errors))
    }

    /// A line, counted from 1, of the file that a compiler calls `file`.
    pub fn line(&self, file: &str, number: usize, sources: &mut Sources) -> Option<Span> {
        let whole = if file.ends_with(INPUT_NAME) {
            self.source.text
        } else {
            let text = files::read_text(Path::new(file)).ok()?;
            let source = sources.add(file.trim_start_matches("./"), text);
            sources.whole(source)
        };
        let lines = spirv::lines(sources, whole);
        lines.get(number.checked_sub(1)?).or(lines.last()).copied()
    }
}

fn cannot_write(error: io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot write the shader compiler's temporary files: {error}")).unsupported()
}
