//! Measures how long each thread waits for devices.

use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

thread_local! {
    static TIME_WAITED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static QUEUE_TIME: Arc<Mutex<QueueTime>> = Arc::default();
}

/// The time that one thread has spent behind other threads' jobs.
#[derive(Default)]
struct QueueTime {
    finished: Duration,
    waiting_since: Option<Instant>,
}

impl QueueTime {
    fn total(&self) -> Duration {
        self.finished + self.waiting_since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

fn lock(time: &Mutex<QueueTime>) -> MutexGuard<'_, QueueTime> {
    time.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How long this thread has waited for drivers in all.
pub fn time_waited() -> Duration {
    TIME_WAITED.get()
}

/// Runs `wait`, and counts its time in [`time_waited`].
pub(super) fn for_driver<T>(wait: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = wait();
    TIME_WAITED.set(TIME_WAITED.get() + started.elapsed());
    result
}

/// Runs `wait`, with this thread's stopwatches paused.
pub(super) fn in_queue<T>(wait: impl FnOnce() -> T) -> T {
    let queue_time = QUEUE_TIME.with(Arc::clone);
    lock(&queue_time).waiting_since = Some(Instant::now());
    let result = wait();
    let mut time = lock(&queue_time);
    time.finished = time.total();
    time.waiting_since = None;
    result
}

/// Times the thread that started it, and pauses while that thread queues for a device. Any thread may read it.
pub struct Stopwatch {
    started: Instant,
    queue_time: Arc<Mutex<QueueTime>>,
    queued_before: Duration,
}

impl Stopwatch {
    pub fn start() -> Self {
        let queue_time = QUEUE_TIME.with(Arc::clone);
        let queued_before = lock(&queue_time).total();
        Self { started: Instant::now(), queue_time, queued_before }
    }

    pub fn elapsed(&self) -> Duration {
        let elapsed = self.started.elapsed();
        let queued = lock(&self.queue_time).total() - self.queued_before;
        elapsed.saturating_sub(queued)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stopwatch_pauses_in_a_queue() {
        let stopwatch = Stopwatch::start();
        let pause = Duration::from_millis(20);
        in_queue(|| std::thread::sleep(pause));
        std::thread::sleep(pause);
        let elapsed = stopwatch.elapsed();
        assert!(elapsed >= pause && elapsed + pause <= stopwatch.started.elapsed());
    }
}
