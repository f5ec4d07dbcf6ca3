//! The threads that sxir starts, and the size of their stacks.
//!
//! Reading and optimising a module recurse deeply, so a thread that evaluates a script needs a very large stack. The threads
//! that share out a dispatch do not. An untouched stack costs no memory, but it counts against a limit on address space,
//! which clusters often set. Under such a limit, sxir starts only as many threads as fit.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::{io, thread};

use rayon::ThreadPoolBuilder;

use crate::STACK_BYTES;

/// The stack of a thread that runs kernels, or that works on the fuzzer's small modules.
pub(crate) const WORKER_STACK_BYTES: usize = 16 << 20;

/// Describes a pool of `wanted` threads, or of one for each core.
pub(crate) fn pool(wanted: Option<usize>, stack_bytes: usize) -> ThreadPoolBuilder {
    let cores = || thread::available_parallelism().map_or(1, usize::from);
    ThreadPoolBuilder::new()
        .num_threads(that_fit(wanted.unwrap_or_else(cores), stack_bytes))
        .stack_size(stack_bytes)
}

/// Calls `work` on each item in parallel, on threads that can evaluate scripts. Calls `report` with each result, in order.
pub(crate) fn for_each_in_order<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
    mut report: impl FnMut(&T, R),
) -> io::Result<()> {
    let threads = that_fit(rayon::current_num_threads().min(items.len()), STACK_BYTES);
    if threads == 1 {
        items.iter().for_each(|item| report(item, work(item)));
        return Ok(());
    }
    let next = AtomicUsize::new(0);
    let (sender, finished) = mpsc::channel();
    thread::scope(|scope| {
        for _ in 0..threads {
            let sender = sender.clone();
            let next = &next;
            let work = &work;
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
                loop {
                    let index = next.fetch_add(1, Relaxed);
                    let Some(item) = items.get(index) else { break };
                    let _ = sender.send((index, work(item)));
                }
            })?;
        }
        drop(sender);

        let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
        let mut reported = 0;
        for (index, result) in finished {
            results[index] = Some(result);
            while let Some(result) = results.get_mut(reported).and_then(Option::take) {
                report(&items[reported], result);
                reported += 1;
            }
        }
        Ok(())
    })
}

/// How many threads to start. Their stacks may take a quarter of the address space, which leaves room for data.
fn that_fit(wanted: usize, stack_bytes: usize) -> usize {
    let room = address_space_limit().map_or(u64::MAX, |limit| limit / 4 / stack_bytes as u64);
    (wanted as u64).min(room).max(1) as usize
}

#[cfg(unix)]
fn address_space_limit() -> Option<u64> {
    use rustix::process::{Resource, getrlimit};

    [Resource::As, Resource::Data].into_iter().filter_map(|resource| getrlimit(resource).current).min()
}

#[cfg(not(unix))]
fn address_space_limit() -> Option<u64> {
    None
}
