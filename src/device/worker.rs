//! One worker process, as sxir sees it.

use std::io::{BufRead, BufReader};
use std::process::{ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use sxir_interp::Monitor;
use wait_timeout::ChildExt;

use super::error::JobError;
use super::protocol::{self, Reply, Request};
use super::{Api, WorkerOptions};
use crate::process::Running;

/// How often a wait for a reply looks for an interruption.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a worker that has stopped replying gets to end, so that its exit status can be shown.
const EXIT_TIME: Duration = Duration::from_secs(5);
/// How many of the lines that a crashed worker printed are shown, and how much of each.
const MAX_LINES: usize = 6;
const MAX_LINE_CHARS: usize = 200;

/// The process is killed when this is dropped, or when sxir dies.
pub(super) struct Worker {
    process: Running,
    requests: ChildStdin,
    replies: Receiver<Reply>,
    /// The first lines of its standard error since the last request.
    printed: Receiver<String>,
}

impl Worker {
    pub fn start(api: Api, options: &WorkerOptions) -> Result<Self, JobError> {
        let mut command = Command::new(&options.program);
        command.arg("worker").arg(api.to_string());
        if options.validate {
            command.arg("--validate");
        }
        command.envs(options.environment.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Ctrl-C is for sxir, and a worker that died of it would look like a crash. On Unix, `Running` already
        // starts it in another process group.
        #[cfg(windows)]
        {
            const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
            std::os::windows::process::CommandExt::creation_flags(&mut command, CREATE_NEW_PROCESS_GROUP);
        }
        let mut process = Running::start(command)
            .map_err(|error| JobError::Unsupported(format!("`{}` {error}", options.program.display())))?;

        let requests = process.child.stdin.take().expect("standard input is piped");
        let stdout = process.child.stdout.take().expect("standard output is piped");
        let (reply_sender, replies) = mpsc::channel();
        thread::spawn(move || forward_replies(stdout, &reply_sender));
        let stderr = process.child.stderr.take().expect("standard error is piped");
        let (line_sender, printed) = mpsc::sync_channel(MAX_LINES);
        thread::spawn(move || forward_lines(stderr, &line_sender));
        Ok(Self { process, requests, replies, printed })
    }

    /// Sends a request and waits for the reply, unless time runs out or `monitor` is stopped.
    pub fn ask(
        &mut self,
        request: &Request,
        time_limit: Duration,
        monitor: Option<&Monitor>,
    ) -> Result<Reply, JobError> {
        // Lines from earlier jobs say nothing about this one.
        self.printed.try_iter().take(MAX_LINES).for_each(drop);
        // If the worker has died, this write fails. The read below then fails too, and can say more.
        let _ = protocol::send(&mut self.requests, request);

        let started = Instant::now();
        loop {
            let time_left = time_limit.saturating_sub(started.elapsed());
            match self.replies.recv_timeout(time_left.min(POLL_INTERVAL)) {
                Ok(Reply::Error(error)) => return Err(error),
                Ok(reply) => return Ok(reply),
                Err(_) if monitor.is_some_and(Monitor::is_stopped) => return Err(JobError::Interrupted),
                Err(RecvTimeoutError::Disconnected) => return Err(self.cause_of_death()),
                Err(RecvTimeoutError::Timeout) if time_left.is_zero() => return Err(timed_out(time_limit)),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    fn cause_of_death(&mut self) -> JobError {
        let Ok(Some(status)) = self.process.child.wait_timeout(EXIT_TIME) else {
            return JobError::failed("the driver stopped replying");
        };
        if was_killed(status) {
            return JobError::Killed;
        }
        let mut lines = Vec::new();
        while lines.len() < MAX_LINES
            && let Ok(line) = self.printed.recv_timeout(EXIT_TIME)
        {
            lines.push(line);
        }
        JobError::Failed { message: format!("the driver crashed ({status})"), detail: lines.join("\n") }
    }
}

fn timed_out(time_limit: Duration) -> JobError {
    JobError::Failed {
        message: format!("the driver gave no answer in {} s, and was stopped", time_limit.as_secs_f64()),
        detail: "if it only needs longer, raise `--time-limit`".to_owned(),
    }
}

/// Whether a process ended by SIGKILL, which no crash raises.
#[cfg(unix)]
fn was_killed(status: ExitStatus) -> bool {
    use std::os::unix::process::ExitStatusExt;

    status.signal() == Some(rustix::process::Signal::KILL.as_raw())
}

#[cfg(not(unix))]
fn was_killed(_: ExitStatus) -> bool {
    false
}

fn forward_replies(stdout: ChildStdout, sender: &Sender<Reply>) {
    let mut stdout = BufReader::new(stdout);
    if protocol::skip_greeting(&mut stdout).is_err() {
        return;
    }
    while let Ok(reply) = protocol::receive(&mut stdout) {
        let _ = sender.send(reply);
    }
}

/// Lines that do not fit in the channel are discarded, so that the worker never blocks on printing.
fn forward_lines(stderr: ChildStderr, sender: &SyncSender<String>) {
    for line in BufReader::new(stderr).split(b'\n').map_while(Result::ok) {
        let _ = sender.try_send(String::from_utf8_lossy(&line).chars().take(MAX_LINE_CHARS).collect());
    }
}
