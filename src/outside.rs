//! Someone else's pass: a command that takes a module on its standard input and gives one on its standard output.

use std::io::{self, Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use sxir_grammar::print::{self, Style};
use sxir_grammar::target::{Environment, Format, Target};
use sxir_grammar::{Diagnostic, Mode, Module, Severity, Sources, limits, read};

use crate::files;
use crate::import::spirv::Original;
use crate::import::{self, Options};

/// Bytes of what a command says that are shown.
const MOST_SAID: u64 = 2000;

#[derive(Clone, Debug)]
pub struct Tool {
    /// For `sh -c`.
    pub command: String,
    /// Whether the module goes as s-expressions, rather than as binary SPIR-V.
    pub is_text: bool,
    pub time_limit: Duration,
}

/// A module that came from outside, with its SPIR-V if it came as that.
#[derive(Clone)]
pub struct Returned {
    pub module: Arc<Module>,
    pub original: Option<Arc<Original>>,
}

/// A target that has a module's SPIR-V ask for just what the module promises, unless a device's has been `chosen`. A shader
/// promises float modes, and that lanes reconverge, only if it says so.
pub fn faithful(module: &Module, is_shader: bool, chosen: Option<&Target>) -> Target {
    let reconverges =
        !is_shader || module.entries().any(|entry| module.entry(entry).has(Mode::MaximallyReconverges));
    let float_modes = if is_shader { Default::default() } else { Target::ptx().float_modes };
    let usual = Target::spirv(Environment::default());
    let base = chosen.filter(|chosen| chosen.format != Format::Ptx).unwrap_or(&usual);
    if base.is_generic { Target { reconverges, float_modes, ..base.clone() } } else { base.clone() }
}

impl Tool {
    /// What the command is given.
    pub fn input(&self, module: &Module, target: &Target) -> Result<Vec<u8>, Diagnostic> {
        Ok(if self.is_text {
            print::module(module, Style::Flat)?.into_bytes()
        } else {
            sxir_emit::spirv(module, target)?.bytes()
        })
    }

    /// If it gives nothing that can be read, that is its failure and not the user's.
    pub fn run(&self, input: Vec<u8>, sources: &mut Sources) -> Result<Returned, Diagnostic> {
        let (output, name) = (self.execute(input)?, "<returned>".to_owned());
        let read = if self.is_text {
            read_text(name, output, sources)
        } else {
            let shader = import::binary("returned", name, &output, &Options::default(), sources);
            shader.map(|shader| Returned { module: shader.module, original: Some(shader.original) })
        };
        read.map_err(|mut errors| {
            let error = errors.remove(0);
            let severity =
                if error.severity == Severity::Unsupported { error.severity } else { Severity::Failure };
            Diagnostic {
                message: format!("in what `{}` gave back: {}", self.command, error.message),
                severity,
                ..error
            }
        })
    }

    pub(crate) fn execute(&self, input: Vec<u8>) -> Result<Vec<u8>, Diagnostic> {
        let failure =
            |what: String| Diagnostic::new(format!("`{}` {what}", self.command)).severity(Severity::Failure);
        let (mut child, mut group) = start(&self.command)
            .map_err(|error| failure(format!("cannot be started: {error}")).unsupported())?;
        let ended = converse(&mut child, &mut group, input, Instant::now() + self.time_limit);
        group.end();
        let _ = (child.kill(), child.wait());
        let Some((status, output, said)) = ended else {
            return Err(failure(format!("did not finish in {} s", self.time_limit.as_secs_f64()))
                .note("`--time-limit` gives it longer"));
        };
        let mut error = match status.and_then(|status| status.code()) {
            _ if status.is_none() => failure(format!("wrote more than {} MiB", limits::SOURCE_BYTES >> 20)),
            Some(0) if !output.is_empty() => return Ok(output),
            Some(0) => failure("wrote nothing to its standard output".to_owned()),
            // These are the shell's own.
            Some(126 | 127) => failure("cannot be started".to_owned()).unsupported(),
            _ => failure(format!("failed ({})", status.unwrap_or_default())),
        };
        error
            .notes
            .extend(Some(String::from_utf8_lossy(&said).trim().to_owned()).filter(|said| !said.is_empty()));
        Err(error)
    }
}

fn read_text(name: String, bytes: Vec<u8>, sources: &mut Sources) -> Result<Returned, Vec<Diagnostic>> {
    let source = sources.add(name.clone(), files::text(name.as_ref(), bytes)?);
    let mut module = read::text(sources.text(source), source)?;
    sxir_passes::derive(&mut module)?;
    Ok(Returned { module: Arc::new(module), original: None })
}

/// The leader of a command's process group. When its input closes, as it does however sxir ends, it ends them all.
struct Group(Child);

impl Group {
    fn end(&mut self) {
        let _ = self.0.wait();
    }
}

fn start(line: &str) -> io::Result<(Child, Group)> {
    let shell = |line: &str, _group: u32| {
        let mut command = Command::new("sh");
        command.arg("-c").arg(line).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, _group as i32);
        command.spawn()
    };
    let leader = shell(if cfg!(unix) { "read _; kill -KILL 0" } else { "read _" }, 0)?;
    Ok((shell(line, leader.id())?, Group(leader)))
}

/// How it ended, unless it wrote too much, with its output and the start of what it said; or nothing if time ran out.
fn converse(
    child: &mut Child,
    group: &mut Group,
    input: Vec<u8>,
    deadline: Instant,
) -> Option<(Option<ExitStatus>, Vec<u8>, Vec<u8>)> {
    let (mut stdin, stdout, stderr) = (child.stdin.take()?, child.stdout.take()?, child.stderr.take()?);
    // A command need not read all that it is given.
    thread::spawn(move || stdin.write_all(&input));
    let (output, said) = (collect(stdout, limits::SOURCE_BYTES as u64 + 1), collect(stderr, MOST_SAID));
    let left = || deadline.saturating_duration_since(Instant::now());
    let output = output.recv_timeout(left()).ok()?;
    if output.len() > limits::SOURCE_BYTES {
        return Some((None, Vec::new(), Vec::new()));
    }
    let status = wait_timeout::ChildExt::wait_timeout(child, left()).ok()??;
    group.end();
    Some((Some(status), output, said.recv_timeout(left()).unwrap_or_default()))
}

/// The first bytes of a stream. The rest is read and dropped, so that its writer never waits.
fn collect(mut stream: impl Read + Send + 'static, most: u64) -> mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = (stream.by_ref().take(most).read_to_end(&mut bytes), sender.send(bytes));
        io::copy(&mut stream, &mut io::sink())
    });
    receiver
}
