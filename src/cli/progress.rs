//! The line that a long run keeps on a terminal.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use sxir_grammar::count;
use sxir_interp::Monitor;

use super::terminal;

pub static MONITOR: Monitor = Monitor::new();

/// A run that is shorter shows nothing.
const PATIENCE: Duration = Duration::from_secs(1);

/// Follows every dispatch from now on.
pub fn start() {
    if !io::stderr().is_terminal() {
        return;
    }
    std::thread::spawn(|| {
        let mut idle = Instant::now();
        loop {
            std::thread::sleep(Duration::from_millis(100));
            let ((done, wanted), elapsed) = (MONITOR.progress(), idle.elapsed());
            if wanted == 0 {
                terminal::clear_progress();
                idle = Instant::now();
            } else if elapsed > PATIENCE {
                let (share, all) = (100 * done / wanted, count(wanted, "workgroup"));
                terminal::show_progress(&format!("running: {share}% of {all}, {} s", elapsed.as_secs()));
            }
        }
    });
}
