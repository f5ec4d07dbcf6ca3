//! A device whose jobs run in worker processes. A worker is kept for the next job unless it has failed.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, RwLock};

use sxir_grammar::Diagnostic;
use sxir_interp::Monitor;

use super::driver::Listed;
use super::error::JobError;
use super::protocol::{Reply, Request};
use super::worker::Worker;
use super::{Api, Device, Done, Found, Info, Job, Unusable, WorkerOptions, waiting};

/// Asks a worker for an API's devices. That worker then serves the first of them.
pub(super) fn discover(api: Api, options: &WorkerOptions) -> Found {
    let (worker, listed) = match list_devices(api, options) {
        Ok(answer) => answer,
        Err(error) => return Found::none(Diagnostic::from(error).message),
    };
    let mut spare_worker = Some(worker);
    let mut usable: Vec<Arc<dyn Device>> = Vec::new();
    let mut unusable = Vec::new();
    for (index, Listed { info, max_workers, problem }) in listed.into_iter().enumerate() {
        if let Some(problem) = problem {
            unusable.push(Unusable { info, problem });
            continue;
        }
        let state = State { idle: Vec::from_iter(spare_worker.take()), free_slots: max_workers };
        usable.push(Arc::new(Pool {
            api,
            options: options.clone(),
            index,
            info,
            state: Mutex::new(state),
            slot_freed: Condvar::new(),
            access: RwLock::new(()),
        }));
    }
    Found::new(usable, unusable)
}

fn list_devices(api: Api, options: &WorkerOptions) -> Result<(Worker, Vec<Listed>), JobError> {
    // A short limit is meant for kernels, and loading a driver may well take longer.
    let time_limit = options.time_limit.max(WorkerOptions::default().time_limit);
    let mut worker = Worker::start(api, options)?;
    let Reply::Devices(listed) = worker.ask(&Request::List, time_limit, None)? else {
        unreachable!("a request for the devices is answered with a list")
    };
    Ok((worker, listed))
}

struct Pool {
    api: Api,
    options: WorkerOptions,
    /// The device's position in its driver's list.
    index: usize,
    info: Info,
    state: Mutex<State>,
    slot_freed: Condvar,
    /// Jobs share this lock. A job that has to run alone takes it exclusively.
    access: RwLock<()>,
}

struct State {
    idle: Vec<Worker>,
    /// How many more jobs may start. A job starts a worker only if none is idle, so this limits the workers too.
    free_slots: usize,
}

/// The right to run one job.
struct Slot<'a>(&'a Pool);

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.0.state().free_slots += 1;
        self.0.slot_freed.notify_one();
    }
}

impl Device for Pool {
    fn info(&self) -> &Info {
        &self.info
    }

    fn execute(&self, job: Job) -> Result<Done, Diagnostic> {
        let request = Request::Run { device: self.index, job: Box::new(job) };
        let result = waiting::for_driver(|| {
            let _slot = waiting::in_queue(|| self.take_slot());
            match self.run_with_others(&request) {
                Err(error) if error.may_be_interference() => self.run_alone(&request),
                result => result,
            }
        });
        Ok(result?)
    }
}

impl Pool {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_slot(&self) -> Slot<'_> {
        let state = self.slot_freed.wait_while(self.state(), |state| state.free_slots == 0);
        state.unwrap_or_else(PoisonError::into_inner).free_slots -= 1;
        Slot(self)
    }

    fn run_with_others(&self, request: &Request) -> Result<Done, JobError> {
        let _shared = waiting::in_queue(|| self.access.read());
        self.run(request)
    }

    /// Runs a job in a new worker, with no other open. A reset loses every context on the GPU, and not only the
    /// one that caused it. Other contexts also take memory.
    fn run_alone(&self, request: &Request) -> Result<Done, JobError> {
        let _exclusive = waiting::in_queue(|| self.access.write());
        self.state().idle.clear();
        self.run(request)
    }

    fn run(&self, request: &Request) -> Result<Done, JobError> {
        let WorkerOptions { time_limit, monitor, .. } = self.options;
        if monitor.is_some_and(Monitor::is_stopped) {
            return Err(JobError::Interrupted);
        }
        let idle_worker = self.state().idle.pop();
        let mut worker = match idle_worker {
            Some(worker) => worker,
            None => Worker::start(self.api, &self.options)?,
        };
        let reply = worker.ask(request, time_limit, monitor);
        if reply.as_ref().err().is_none_or(JobError::leaves_worker_usable) {
            self.state().idle.push(worker);
        }
        let Reply::Done(done) = reply? else { unreachable!("a job is answered with its result") };
        Ok(done)
    }
}
