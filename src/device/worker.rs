//! Starts worker processes and talks to them. Messages are postcard, each after its length, over the worker's
//! standard input and output. A worker is kept for the next job unless it has failed.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sxir_grammar::{Diagnostic, Severity};
use sxir_interp::Monitor;

use super::driver::Refusal;
use super::{Api, Device, Done, Found, Info, Job, WorkerOptions};

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    List,
    Run(usize, Box<Job>),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Devices(Vec<Info>),
    Done(Done),
}

pub(super) fn send(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    stream.write_all(&(bytes.len() as u64).to_le_bytes())?;
    stream.write_all(&bytes)?;
    stream.flush()
}

pub(super) fn receive<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    let (mut length, mut bytes) = ([0; 8], Vec::new());
    stream.read_exact(&mut length)?;
    stream.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

struct Worker {
    child: Child,
    requests: ChildStdin,
    replies: Receiver<Result<Reply, Refusal>>,
    /// The first lines of its standard error since it was last asked, and the thread that reads them.
    said: Arc<Mutex<Vec<String>>>,
    listener: Option<JoinHandle<()>>,
}

impl Worker {
    fn start(api: Api, options: &WorkerOptions) -> io::Result<Self> {
        let mut command = Command::new(&options.program);
        command.args(["worker", &api.to_string()]).args(options.validate.then_some("--validate"));
        command.envs(options.environment.iter().cloned());
        // Ctrl-C is for sxir, and a worker that died of it would look like a crash. It ends when its input does.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let streams = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((requests, mut output), errors) = streams.expect("the streams are piped");
        let (sender, replies) = mpsc::channel();
        thread::spawn(move || while receive(&mut output).is_ok_and(|reply| sender.send(reply).is_ok()) {});
        let said = Arc::new(Mutex::new(Vec::new()));
        let heard = said.clone();
        let listener = thread::spawn(move || {
            for line in BufReader::new(errors).split(b'\n').map_while(Result::ok) {
                if let Ok(mut lines) = heard.lock()
                    && lines.len() < 6
                {
                    lines.push(String::from_utf8_lossy(&line).chars().take(200).collect());
                }
            }
        });
        Ok(Self { child, requests, replies, said, listener: Some(listener) })
    }

    fn take_said(&self) -> String {
        self.said.lock().map(|mut lines| std::mem::take(&mut *lines).join("\n")).unwrap_or_default()
    }

    fn ask(
        &mut self,
        request: &Request,
        time_limit: Duration,
        monitor: Option<&Monitor>,
    ) -> Result<Reply, Refusal> {
        self.take_said();
        // If it has died the write fails, and then so does the read, which can say more.
        let _ = send(&mut self.requests, request);
        let (start, is_stopped) = (Instant::now(), || monitor.is_some_and(Monitor::is_stopped));
        let received = loop {
            match self
                .replies
                .recv_timeout(time_limit.saturating_sub(start.elapsed()).min(Duration::from_millis(50)))
            {
                Err(RecvTimeoutError::Timeout) if start.elapsed() < time_limit && !is_stopped() => {}
                received => break received,
            }
        };
        match received {
            Ok(reply) => reply,
            Err(_) if is_stopped() => Err(Refusal::Failed(Monitor::interruption().message, String::new())),
            Err(RecvTimeoutError::Timeout) => {
                let what =
                    format!("the driver gave no answer in {} s, and was stopped", time_limit.as_secs_f64());
                Err(Refusal::Failed(what, "if it only needs longer, raise `--time-limit`".to_owned()))
            }
            Err(RecvTimeoutError::Disconnected) => {
                let _ = self.child.kill();
                let status =
                    self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
                self.listener.take().map(JoinHandle::join);
                Err(Refusal::Failed(format!("the driver crashed ({status})"), self.take_said()))
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

thread_local!(static WAITED: std::cell::Cell<Duration> = const { std::cell::Cell::new(Duration::ZERO) });

/// How long this thread has waited for drivers in all.
pub fn time_waited() -> Duration {
    WAITED.get()
}

/// The idle workers of one API. There are as many as have been busy at once.
pub(super) struct Workers {
    api: Api,
    options: WorkerOptions,
    idle: Mutex<Vec<Worker>>,
}

impl Workers {
    pub fn discover(api: Api, options: WorkerOptions) -> Found {
        // A short limit is meant for kernels, and loading a driver may well take longer.
        let time_limit = options.time_limit.max(WorkerOptions::default().time_limit);
        let workers = Arc::new(Self { api, options, idle: Mutex::default() });
        match workers.ask(&Request::List, time_limit) {
            Ok(Reply::Devices(infos)) if !infos.is_empty() => Ok(infos
                .into_iter()
                .enumerate()
                .map(|(index, info)| Arc::new(Remote { workers: workers.clone(), index, info }) as _)
                .collect()),
            Ok(_) => Err("the driver has no device".to_owned()),
            Err(Refusal::Unable(why) | Refusal::Failed(why, _)) => Err(why),
        }
    }

    fn ask(&self, request: &Request, time_limit: Duration) -> Result<Reply, Refusal> {
        let idle = || self.idle.lock().expect("nothing panics while holding the lock");
        let warm = idle().pop();
        let started = warm.map_or_else(|| Worker::start(self.api, &self.options), Ok);
        let mut worker = started.map_err(|error| {
            Refusal::Unable(format!("cannot start `{}`: {error}", self.options.program.display()))
        })?;
        let (start, reply) = (
            Instant::now(),
            worker.ask(
                request,
                time_limit,
                self.options.monitor.filter(|_| matches!(request, Request::Run(..))),
            ),
        );
        WAITED.set(WAITED.get() + start.elapsed());
        // After a failure a driver's state is anyone's guess.
        if !matches!(reply, Err(Refusal::Failed(..))) {
            idle().push(worker);
        }
        reply
    }
}

struct Remote {
    workers: Arc<Workers>,
    index: usize,
    info: Info,
}

impl Device for Remote {
    fn info(&self) -> &Info {
        &self.info
    }

    fn execute(&self, job: Job) -> Result<Done, Diagnostic> {
        match self.workers.ask(&Request::Run(self.index, Box::new(job)), self.workers.options.time_limit) {
            Ok(Reply::Done(done)) => Ok(done),
            Ok(Reply::Devices(_)) => unreachable!("a job is answered with its result"),
            Err(Refusal::Unable(why)) => Err(Diagnostic::new(why).unsupported()),
            Err(Refusal::Failed(what, said)) => {
                let notes = Vec::from_iter(
                    Some(said.trim().chars().take(2000).collect::<String>()).filter(|said| !said.is_empty()),
                );
                Err(Diagnostic { notes, ..Diagnostic::new(what).severity(Severity::Failure) })
            }
        }
    }
}
