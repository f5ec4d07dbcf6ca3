//! Vulkan and CUDA devices.
//!
//! Both APIs are loaded at run time, and only in a worker process: a driver that crashes or hangs is a
//! result to report, and the session lives on.

mod address;
mod cuda;
mod driver;
mod job;
mod listing;
pub(crate) mod ptxas;
mod serve;
mod vulkan;
mod worker;

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(crate) use job::ensure_whole_words;
pub use job::{Argument, Code, Descriptor, Done, Job, Kind};
pub use listing::describe;
use serde::{Deserialize, Serialize};
pub use serve::serve;
use sxir_grammar::target::{Format, Target};
use sxir_grammar::{Diagnostic, Scalar, Word, count, words};
use sxir_interp::{Buffer, Dispatch, Monitor};
use worker::Workers;
pub use worker::time_waited;

use crate::import::spirv::Original;

/// Something that runs emitted code.
pub trait Device: Send + Sync {
    fn info(&self) -> &Info;
    fn execute(&self, job: Job) -> Result<Done, Diagnostic>;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Info {
    /// What `--on` calls it, such as `vulkan:0`.
    pub name: String,
    pub model: String,
    pub driver: String,
    pub subgroup_size: u32,
    pub target: Target,
}

impl dyn Device {
    /// Emits the dispatch's kernel for this device, and runs it there. After a failure the buffers are as they were.
    pub fn run(&self, dispatch: &Dispatch, buffers: &mut [Buffer]) -> Result<(), Diagnostic> {
        self.finish(Job::new(dispatch, buffers, &self.info().target), dispatch, buffers)
    }

    /// The same with the SPIR-V that the module was imported from.
    pub fn run_original(
        &self,
        original: &Original,
        dispatch: &Dispatch,
        buffers: &mut [Buffer],
    ) -> Result<(), Diagnostic> {
        self.finish(Job::original(dispatch, buffers, &self.info().target, original), dispatch, buffers)
    }

    fn finish(
        &self,
        job: Result<Job, Diagnostic>,
        dispatch: &Dispatch,
        buffers: &mut [Buffer],
    ) -> Result<(), Diagnostic> {
        let on_device = |error: Diagnostic| Diagnostic {
            message: format!("{}: {}", self.info().name, error.message),
            ..error
        };
        let mut done = job.and_then(|job| self.execute(job)).map_err(on_device)?;
        let mut wide = Vec::new();
        for output in dispatch.outputs(buffers).iter().filter(|_| !dispatch.addressed.is_empty()) {
            output.shape.each(|ty, byte| {
                wide.extend((ty == Scalar::U64).then_some((output.buffer, output.offset as usize + byte)))
            });
        }
        address::restore(dispatch.addressed, &done.addresses, &wide, buffers, &mut done.buffers);
        buffers.iter_mut().zip(done.buffers).for_each(|(buffer, result)| *buffer = result);
        Ok(())
    }
}

words! {
    #[derive(Serialize, Deserialize)]
    pub enum Api {
        Vulkan = "vulkan",
        Cuda = "cuda",
    }
}

impl Api {
    fn takes(self, format: Format) -> bool {
        match self {
            Self::Vulkan => matches!(format, Format::Spirv(_)),
            Self::Cuda => format == Format::Ptx,
        }
    }

    pub fn how_to_get_one(self) -> &'static str {
        match self {
            Self::Vulkan => {
                "install your GPU's Vulkan driver, or Mesa's lavapipe, which needs no GPU (`mesa-vulkan-drivers` on Debian)"
            }
            Self::Cuda => {
                "CUDA needs an NVIDIA GPU from Volta on, and its driver: https://www.nvidia.com/drivers"
            }
        }
    }
}

/// What `--on` names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceName {
    /// The reference interpreter.
    #[default]
    Cpu,
    Driver(Api, usize),
    /// It only assembles.
    Ptxas,
}

impl FromStr for DeviceName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let (api, index) = name.split_once(':').unwrap_or((name, "0"));
        match (name, Api::from_word(api), index.parse()) {
            ("cpu", ..) => Ok(Self::Cpu),
            ("ptxas", ..) => Ok(Self::Ptxas),
            (_, Some(api), Ok(index)) => Ok(Self::Driver(api, index)),
            _ => {
                let names =
                    ["cpu"].into_iter().chain(Api::words()).chain(["ptxas"]).map(sxir_grammar::quoted);
                Err(format!(
                    "a device is {}, or numbered as in `vulkan:1`",
                    sxir_grammar::list_of(names, "or")
                ))
            }
        }
    }
}

impl fmt::Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Ptxas => f.write_str("ptxas"),
            Self::Driver(api, index) => write!(f, "{api}:{index}"),
        }
    }
}

/// How workers are started.
#[derive(Clone, Debug)]
pub struct WorkerOptions {
    /// The `sxir` binary.
    pub program: PathBuf,
    /// How long a driver has to compile and run one dispatch.
    pub time_limit: Duration,
    /// Whether to run Vulkan under the Khronos validation layer, and fail on whatever it says.
    pub validate: bool,
    /// When it is stopped, so is any driver that is being waited for.
    pub monitor: Option<&'static Monitor>,
    /// Environment variables for the workers, such as `VK_DRIVER_FILES` to choose a driver.
    pub environment: Vec<(String, String)>,
}

impl Default for WorkerOptions {
    fn default() -> Self {
        Self {
            program: "sxir".into(),
            time_limit: Duration::from_secs(30),
            validate: false,
            monitor: None,
            environment: Vec::new(),
        }
    }
}

/// An API's devices, or why it has none.
type Found = Result<Vec<Arc<dyn Device>>, String>;

type Absent = Vec<(Api, String)>;

/// This machine's devices. An API is not loaded until it is asked about.
#[derive(Default)]
pub struct Devices {
    options: WorkerOptions,
    found: [OnceLock<Found>; Api::ALL.len()],
}

impl Devices {
    pub fn new(options: WorkerOptions) -> Self {
        Self { options, found: Default::default() }
    }

    /// Just these, in place of the machine's own.
    pub fn of(devices: &[Arc<dyn Device>]) -> Self {
        let found = std::array::from_fn(|index| {
            let own = devices.iter().filter(|device| Api::ALL[index].takes(device.info().target.format));
            OnceLock::from(
                Some(own.cloned().collect())
                    .filter(|own: &Vec<_>| !own.is_empty())
                    .ok_or("none was given".to_owned()),
            )
        });
        Self { options: WorkerOptions::default(), found }
    }

    pub fn time_limit(&self) -> Duration {
        self.options.time_limit
    }

    pub fn of_api(&self, api: Api) -> Result<&[Arc<dyn Device>], &str> {
        let found = self.found[api as usize].get_or_init(|| Workers::discover(api, self.options.clone()));
        found.as_deref().map_err(String::as_str)
    }

    /// Those that are named, or else all that there are, and why each API has none that does.
    pub fn among(&self, named: Option<&[DeviceName]>) -> Result<(Vec<Arc<dyn Device>>, Absent), Diagnostic> {
        let (mut devices, mut absent) = (Vec::new(), Vec::new());
        for &name in named.into_iter().flatten() {
            devices.extend(self.get(name)?);
        }
        for &api in Api::ALL.iter().filter(|_| named.is_none()) {
            match self.of_api(api) {
                Ok(found) => devices.extend(found.iter().cloned()),
                Err(why) => absent.push((api, why.to_owned())),
            }
        }
        Ok((devices, absent))
    }

    /// The device with this name; none for the interpreter, or for an assembler.
    pub fn get(&self, name: DeviceName) -> Result<Option<Arc<dyn Device>>, Diagnostic> {
        let (api, index) = match name {
            DeviceName::Cpu => return Ok(None),
            DeviceName::Ptxas => return ptxas::version().map(|_| None),
            DeviceName::Driver(api, index) => (api, index),
        };
        let missing =
            |why: &str| Diagnostic::new(format!("there is no device `{name}`: {why}")).unsupported();
        let devices = self.of_api(api).map_err(|why| missing(why).note(api.how_to_get_one()))?;
        let found = devices.get(index).cloned().map(Some);
        found.ok_or_else(|| {
            missing(&format!("{api} has {}", count(devices.len(), "device")))
                .note("`sxir devices` lists them")
        })
    }
}
