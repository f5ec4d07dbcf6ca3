//! What a worker asks of Vulkan and of CUDA.

use serde::{Deserialize, Serialize};

use super::{Done, Info, Job};

/// Why a driver did not do what was asked.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Refusal {
    /// The job is beyond this device.
    Unable(String),
    /// The driver should have managed, and this is what it said.
    Failed(String, String),
}

impl Refusal {
    /// Refuses if `found` is more than the device's limit.
    pub fn unless_within(what: &str, found: impl Into<u64>, limit: impl Into<u64>) -> Result<(), Self> {
        let (found, limit) = (found.into(), limit.into());
        if found > limit {
            Err(Self::Unable(format!("this needs {found} {what}; the device allows {limit}")))
        } else {
            Ok(())
        }
    }
}

pub(super) trait Driver {
    fn devices(&self) -> Vec<Info>;
    fn run(&mut self, device: usize, job: Job) -> Result<Done, Refusal>;
}
