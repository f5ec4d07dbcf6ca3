//! Allocates large buffers, after checking that the machine has room for them.

use sxir_grammar::{Diagnostic, limits};
use sxir_interp::Buffer;

/// Smaller requests are not worth asking the system about.
const ALWAYS_AVAILABLE_BYTES: u64 = 64 << 20;

/// Refuses memory that the system would promise and then not have.
pub(crate) fn ensure_room(bytes: u64) -> Result<(), Diagnostic> {
    if bytes <= ALWAYS_AVAILABLE_BYTES {
        return Ok(());
    }
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // Zero is what a system reports when it does not know.
    if system.available_memory() == 0 {
        return Ok(());
    }
    let mut free = system.available_memory();
    if let Some(cgroup) = system.cgroup_limits() {
        free = free.min(cgroup.total_memory.saturating_sub(cgroup.rss));
    }
    if bytes > free {
        let message =
            format!("this needs {} MiB of memory, but only {} MiB are free", bytes >> 20, free >> 20);
        return Err(Diagnostic::new(message).unsupported());
    }
    Ok(())
}

/// Returns a buffer of zeros.
pub(crate) fn allocate(bytes: u64) -> Result<Buffer, Diagnostic> {
    if bytes > limits::BUFFER_BYTES {
        return Err(Diagnostic::new(format!(
            "this would take {} MiB; a buffer holds at most {} MiB",
            bytes >> 20,
            limits::BUFFER_BYTES >> 20
        )));
    }
    ensure_room(bytes)?;
    Buffer::zeroed(bytes as usize)
        .ok_or_else(|| Diagnostic::new(format!("there is no room for {} MiB", bytes >> 20)).unsupported())
}
