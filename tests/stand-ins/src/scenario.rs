//! What both stand-ins read from the environment, and the log that they write.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `STAND_IN_FOLDER` | A folder that all of a test's workers share. The log is its file `log` |
//! | `STAND_IN_FAIL_AT` | The name of the API function that fails |
//! | `STAND_IN_FAIL_WITH` | An error code, or `abort`, `kill` or `hang` |
//! | `STAND_IN_FAIL_AFTER_MS` | How long the function runs before it fails |
//! | `STAND_IN_FAIL_ONCE` | If set, only the first call in any worker fails |
//! | `STAND_IN_CHATTER` | If set, the driver prints to standard output |

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::str::FromStr;
use std::time::Duration;

/// The value of the variable `STAND_IN_<name>`.
pub fn setting<T: FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(format!("STAND_IN_{name}")).ok()?;
    let value = text.parse().unwrap_or_else(|_| panic!("STAND_IN_{name} cannot be `{text}`"));
    Some(value)
}

pub fn is_set(name: &str) -> bool {
    setting::<String>(name).is_some()
}

fn shared_file(name: &str) -> PathBuf {
    setting::<PathBuf>("FOLDER").expect("STAND_IN_FOLDER is set").join(name)
}

/// Adds a line to the log.
pub fn log(line: &str) {
    let file = OpenOptions::new().create(true).append(true).open(shared_file("log"));
    let written = file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
    written.expect("the log can be written");
}

/// Takes a lock that other workers see, and holds it until this process ends. Returns false if another has it.
pub fn try_lock(name: &str) -> bool {
    let file = File::create(shared_file(name)).expect("the lock file can be created");
    let is_locked = file.try_lock().is_ok();
    std::mem::forget(file);
    is_locked
}

/// Logs how many workers have the device open, this one included.
pub fn log_open_context() {
    let mut count = 1;
    while !try_lock(&format!("context-{count}")) {
        count += 1;
    }
    log(&format!("contexts open: {count}"));
}

/// Starts an API function. Returns the error code that it must fail with, if the scenario has one for it.
pub fn planned_failure(function: &str) -> Option<i32> {
    if is_set("CHATTER") {
        println!("stand-in driver: {function} was called");
    }
    if setting::<String>("FAIL_AT")? != function {
        return None;
    }
    if is_set("FAIL_ONCE") && File::create_new(shared_file("has-failed")).is_err() {
        return None;
    }
    log(&format!("failing in process {}", std::process::id()));
    std::thread::sleep(Duration::from_millis(setting("FAIL_AFTER_MS").unwrap_or(0)));
    match setting::<String>("FAIL_WITH")?.as_str() {
        "abort" => std::process::abort(),
        "kill" => kill_this_process(),
        "hang" => hang(),
        code => Some(code.parse().expect("STAND_IN_FAIL_WITH is a number")),
    }
}

/// Does what Linux's out-of-memory killer does.
fn kill_this_process() -> ! {
    Command::new("sh").args(["-c", "kill -KILL $PPID"]).status().expect("sh can be started");
    unreachable!("the process has been killed")
}

/// Never returns, and blocks `exit` too, as a driver does whose exit handler waits for a stuck GPU.
fn hang() -> ! {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> i32;
    }
    extern "C" fn block() {
        std::thread::sleep(Duration::from_secs(120));
    }
    atexit(block);
    log("hanging");
    block();
    std::process::abort()
}
