//! What a worker asks of Vulkan and of CUDA.

use serde::{Deserialize, Serialize};

use super::error::JobError;
use super::{Done, Info, Job};

/// How many workers may have one GPU open. Each context takes up to hundreds of megabytes of its memory, and drivers
/// limit their number. A few are enough to compile one job while another runs.
pub(super) const MAX_WORKERS_PER_GPU: usize = 4;

pub(super) trait Driver {
    /// Lists the devices, with those that sxir cannot use last.
    fn devices(&self) -> Vec<Listed>;
    fn run(&mut self, device: usize, job: Job) -> Result<Done, JobError>;
}

/// A device, as its driver lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Listed {
    pub info: Info,
    /// How many workers may have it open at once.
    pub max_workers: usize,
    /// Why sxir cannot use it at all.
    pub problem: Option<String>,
}
