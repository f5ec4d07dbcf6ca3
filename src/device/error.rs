//! Why a job gave no result, and whose fault that is.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sxir_grammar::{Diagnostic, Severity};
use sxir_interp::Monitor;

/// No system's watchdog fires sooner than this. Windows waits for 2 s, and some Linux drivers for only half a second.
const MIN_WATCHDOG_TIME: Duration = Duration::from_millis(500);

/// How much of a driver's own output is shown.
const MAX_DETAIL_CHARS: usize = 2000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum JobError {
    /// The device lacks a feature, or the job exceeds one of its limits.
    Unsupported(String),
    /// The machine is set up or broken in a way that stops any job.
    Unusable {
        cause: String,
        advice: String,
    },
    /// The device cannot be opened now. This holds the driver's name for the error, as the next two do.
    Busy(String),
    OutOfMemory(String),
    /// The device was reset too soon for a watchdog to explain it.
    DeviceLost(String),
    /// The system reset the device after a dispatch had run for this long.
    Watchdog(Duration),
    /// Something outside sxir killed the worker.
    Killed,
    Interrupted,
    /// The driver crashed, hung, or refused a valid job.
    Failed {
        message: String,
        detail: String,
    },
}

impl JobError {
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed { message: message.into(), detail: String::new() }
    }

    /// Refuses a job that needs more of something than the device's limit.
    pub fn check_limit(what: &str, needed: impl Into<u64>, limit: impl Into<u64>) -> Result<(), Self> {
        let needed = needed.into();
        let limit = limit.into();
        if needed > limit {
            return Err(Self::Unsupported(format!("this needs {needed} {what}; the device allows {limit}")));
        }
        Ok(())
    }

    /// Tells a watchdog's reset from a crash by how long the device had been working. Drivers give one code for both.
    pub fn after_running_for(self, elapsed: Duration) -> Self {
        match self {
            Self::DeviceLost(_) if elapsed >= MIN_WATCHDOG_TIME => Self::Watchdog(elapsed),
            other => other,
        }
    }

    /// Whether another worker's job on the same device could have caused this.
    pub fn may_be_interference(&self) -> bool {
        matches!(self, Self::Busy(_) | Self::OutOfMemory(_) | Self::DeviceLost(_))
    }

    /// Whether the worker can be trusted with another job.
    pub fn leaves_worker_usable(&self) -> bool {
        matches!(self, Self::Unsupported(_))
    }
}

impl From<JobError> for Diagnostic {
    fn from(error: JobError) -> Self {
        let unsupported = |message: String| Diagnostic::new(message).unsupported();
        match error {
            JobError::Unsupported(message) => unsupported(message),
            JobError::Unusable { cause, advice } => unsupported(cause).note(advice),
            JobError::Busy(cause) => unsupported(format!("the device is busy or unavailable ({cause})"))
                .note(
                    "another program may have it in exclusive mode; close that program, or try again later",
                ),
            JobError::OutOfMemory(cause) => unsupported(format!("the device is out of memory ({cause})"))
                .note("use smaller buffers, or close other programs that use the device"),
            JobError::Watchdog(elapsed) => unsupported(format!(
                "the system's watchdog reset the GPU after {:.1} s",
                elapsed.as_secs_f64()
            ))
            .note(
                "the system limits how long one dispatch may run, to 2 s by default on Windows. Use fewer \
                         workgroups or iterations, or raise that limit (`TdrDelay` on Windows)",
            )
            .note("if the dispatch should be short, the driver may have compiled it into an endless loop"),
            JobError::Killed => unsupported("the driver's process was killed from outside sxir".to_owned())
                .note(
                    "the system does that when it is out of memory; use smaller buffers or fewer `--threads`",
                ),
            JobError::Interrupted => Monitor::interruption().severity(Severity::Failure),
            JobError::DeviceLost(cause) => Diagnostic::new(format!("the device crashed ({cause})"))
                .severity(Severity::Failure)
                .note("it crashed again when the job ran alone, and too soon for a watchdog to be the cause"),
            JobError::Failed { message, detail } => {
                let diagnostic = Diagnostic::new(message).severity(Severity::Failure);
                let detail: String = detail.trim().chars().take(MAX_DETAIL_CHARS).collect();
                if detail.is_empty() { diagnostic } else { diagnostic.note(detail) }
            }
        }
    }
}
