//! Runs outside programs: shader compilers, ptxas and the user's own passes.
//!
//! Every program has a time limit. It ends when sxir does, however sxir ends, and so does every process that it started.

use std::io::{self, Read, Write};
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use sxir_grammar::limits;
use wait_timeout::ChildExt;

/// How much of a program's standard error is kept.
const MAX_STDERR_BYTES: u64 = 1 << 20;

/// Why a program gave no result. A program that ends with a failing status does give one.
#[derive(Debug)]
pub(crate) enum ProcessError {
    /// No program has that name.
    NotFound,
    Io(io::Error),
    TimedOut(Duration),
    TooMuchOutput,
}

/// Writes the rest of a sentence that starts with the program's name.
impl fmt::Display for ProcessError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotFound => write!(f, "is not on the PATH"),
            Self::Io(error) => write!(f, "cannot be started: {error}"),
            Self::TimedOut(limit) => write!(f, "did not finish in {} s", limit.as_secs_f64()),
            Self::TooMuchOutput => write!(f, "wrote more than {} MiB", limits::SOURCE_BYTES >> 20),
        }
    }
}

impl From<io::Error> for ProcessError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound { Self::NotFound } else { Self::Io(error) }
    }
}

/// Runs a program with `input` on its standard input, and collects what it writes.
pub(crate) fn run(
    mut command: Command,
    input: Vec<u8>,
    time_limit: Duration,
) -> Result<Output, ProcessError> {
    let started = Instant::now();
    let time_left = || time_limit.saturating_sub(started.elapsed());

    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut running = Running::start(command)?;
    let child = &mut running.child;
    let mut stdin = child.stdin.take().expect("standard input is piped");
    // A program need not read all of its input, so a failed write is no error.
    thread::spawn(move || stdin.write_all(&input));
    let stdout = child.stdout.take().expect("standard output is piped");
    let stdout = collect(stdout, limits::SOURCE_BYTES as u64 + 1);
    let stderr = child.stderr.take().expect("standard error is piped");
    let stderr = collect(stderr, MAX_STDERR_BYTES);

    let stdout = stdout.recv_timeout(time_left()).map_err(|_| ProcessError::TimedOut(time_limit))?;
    if stdout.len() > limits::SOURCE_BYTES {
        return Err(ProcessError::TooMuchOutput);
    }
    let status = child.wait_timeout(time_left())?.ok_or(ProcessError::TimedOut(time_limit))?;
    // A process that the program left behind could hold standard error open.
    drop(running);
    let stderr = stderr.recv_timeout(time_left()).unwrap_or_default();
    Ok(Output { status, stdout, stderr })
}

/// The command that has the system's shell run `line`.
#[cfg(unix)]
pub(crate) fn shell(line: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(line);
    command
}

/// The command that has the system's shell run `line`.
#[cfg(windows)]
pub(crate) fn shell(line: &str) -> Command {
    use std::os::windows::process::CommandExt;

    // With `/S`, cmd removes the outer quotes and takes the rest as it is.
    let mut command = Command::new("cmd");
    command.args(["/D", "/S", "/C"]).raw_arg(format!("\"{line}\""));
    command
}

/// Reads the first `limit` bytes of a stream on another thread. The rest is discarded, so that its writer never blocks.
fn collect(mut stream: impl Read + Send + 'static, limit: u64) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = stream.by_ref().take(limit).read_to_end(&mut bytes);
        let _ = sender.send(bytes);
        io::copy(&mut stream, &mut io::sink())
    });
    receiver
}

/// A child process. It and its descendants are killed when this is dropped, or when sxir dies.
pub(crate) struct Running {
    pub child: Child,
    _group: Group,
}

impl Running {
    pub fn start(mut command: Command) -> Result<Self, ProcessError> {
        let group = Group::new().map_err(ProcessError::Io)?;
        let child = group.spawn(&mut command)?;
        Ok(Self { child, _group: group })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The leader of a process group. It waits for its standard input to close, and then kills the group. The kernel closes
/// that pipe when sxir dies, even of SIGKILL.
#[cfg(unix)]
struct Group(Child);

#[cfg(unix)]
impl Group {
    fn new() -> io::Result<Self> {
        use std::os::unix::process::CommandExt;

        let mut leader = shell("read _; kill -KILL 0");
        leader.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        leader.spawn().map(Self)
    }

    fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        use std::os::unix::process::CommandExt;

        command.process_group(self.0.id() as i32).spawn()
    }
}

#[cfg(unix)]
impl Drop for Group {
    fn drop(&mut self) {
        // `wait` closes the leader's standard input first.
        let _ = self.0.wait();
    }
}

/// A job object. Windows kills its processes when its last handle closes.
#[cfg(windows)]
struct Group(win32job::Job);

#[cfg(windows)]
impl Group {
    fn new() -> io::Result<Self> {
        let mut limits = win32job::ExtendedLimitInfo::new();
        limits.limit_kill_on_job_close();
        Ok(Self(win32job::Job::create_with_limit_info(&limits)?))
    }

    fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        use std::os::windows::io::AsRawHandle;

        let child = command.spawn()?;
        // This fails if the child has already ended, and then there is nothing to kill.
        let _ = self.0.assign_process(child.as_raw_handle() as isize);
        Ok(child)
    }
}
