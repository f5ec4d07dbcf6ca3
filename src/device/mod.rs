//! Vulkan and CUDA devices.
//!
//! Both APIs are loaded at run time, and only in a worker process: a driver that crashes or hangs is a
//! result to report, and the session lives on.

mod address;
mod cuda;
mod driver;
mod error;
mod image_uses;
mod job;
mod listing;
mod pool;
mod protocol;
pub(crate) mod ptxas;
mod serve;
mod vulkan;
mod waiting;
mod worker;

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use image_uses::{ImageAccess, ImageUse, Slot};
pub(crate) use job::ensure_whole_words;
pub use job::{Argument, Code, Descriptor, Done, Job, Kind};
pub use listing::describe;
use serde::{Deserialize, Serialize};
pub use serve::serve;
use sxir_grammar::target::{Format, Target};
use sxir_grammar::{Diagnostic, Scalar, Word, count, words};
use sxir_interp::{Buffer, Dispatch, Monitor};
pub use waiting::{Stopwatch, time_waited};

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
        self.run_for(&self.info().target, dispatch, buffers)
    }

    /// The same as [`run`](Self::run), but emits the kernel for `target`, which must promise no more than this device offers.
    pub fn run_for(
        &self,
        target: &Target,
        dispatch: &Dispatch,
        buffers: &mut [Buffer],
    ) -> Result<(), Diagnostic> {
        self.finish(Job::new(dispatch, buffers, target), dispatch, buffers)
    }

    /// Runs the SPIR-V that the dispatch's module was imported from.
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
            Self::Vulkan if cfg!(target_os = "macos") => {
                "install MoltenVK, with `brew install molten-vk vulkan-loader` or as part of LunarG's Vulkan SDK"
            }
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

/// What one API has on this machine.
struct Found {
    /// The devices that sxir can use, or why there is none.
    usable: Result<Vec<Arc<dyn Device>>, String>,
    /// These are numbered after the usable ones.
    unusable: Vec<Unusable>,
}

/// A device that is there, but can run none of sxir's code.
struct Unusable {
    info: Info,
    problem: String,
}

impl fmt::Display for Unusable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`, the {}, cannot be used: {}", self.info.name, self.info.model, self.problem)
    }
}

impl Found {
    fn new(usable: Vec<Arc<dyn Device>>, unusable: Vec<Unusable>) -> Self {
        let usable = match unusable.first() {
            _ if !usable.is_empty() => Ok(usable),
            Some(device) => Err(device.to_string()),
            None => Err("the driver has no device".to_owned()),
        };
        Self { usable, unusable }
    }

    fn none(reason: String) -> Self {
        Self { usable: Err(reason), unusable: Vec::new() }
    }
}

/// Each API that has no usable device, with the reason.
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

    /// Has just these devices, in place of the machine's own.
    pub fn of(devices: &[Arc<dyn Device>]) -> Self {
        let found = std::array::from_fn(|index| {
            let mut of_api = devices.to_vec();
            of_api.retain(|device| Api::ALL[index].takes(device.info().target.format));
            if of_api.is_empty() {
                OnceLock::from(Found::none("none was given".to_owned()))
            } else {
                OnceLock::from(Found::new(of_api, Vec::new()))
            }
        });
        Self { options: WorkerOptions::default(), found }
    }

    pub fn time_limit(&self) -> Duration {
        self.options.time_limit
    }

    fn found(&self, api: Api) -> &Found {
        self.found[api as usize].get_or_init(|| pool::discover(api, &self.options))
    }

    /// Returns an API's usable devices, or the reason why it has none.
    pub fn of_api(&self, api: Api) -> Result<&[Arc<dyn Device>], &str> {
        self.found(api).usable.as_deref().map_err(String::as_str)
    }

    /// Returns the named devices. If none is named, returns all of them, and the reason for each API that has none.
    pub fn among(&self, named: Option<&[DeviceName]>) -> Result<(Vec<Arc<dyn Device>>, Absent), Diagnostic> {
        let mut devices = Vec::new();
        let mut absent = Vec::new();
        if let Some(names) = named {
            for &name in names {
                devices.extend(self.get(name)?);
            }
        } else {
            for &api in Api::ALL {
                match self.of_api(api) {
                    Ok(found) => devices.extend(found.iter().cloned()),
                    Err(reason) => absent.push((api, reason.to_owned())),
                }
            }
        }
        Ok((devices, absent))
    }

    /// Returns the device with this name. The interpreter and the assembler are not devices of that kind.
    pub fn get(&self, name: DeviceName) -> Result<Option<Arc<dyn Device>>, Diagnostic> {
        let (api, index) = match name {
            DeviceName::Cpu => return Ok(None),
            DeviceName::Ptxas => return ptxas::version().map(|_| None),
            DeviceName::Driver(api, index) => (api, index),
        };
        let found = self.found(api);
        let usable = found.usable.as_deref().unwrap_or_default();
        if let Some(device) = usable.get(index) {
            return Ok(Some(device.clone()));
        }
        if let Some(device) = found.unusable.get(index - usable.len()) {
            return Err(Diagnostic::new(device.to_string()).unsupported());
        }
        let missing =
            |reason: &str| Diagnostic::new(format!("there is no device `{name}`: {reason}")).unsupported();
        match &found.usable {
            Err(reason) if found.unusable.is_empty() => Err(missing(reason).note(api.how_to_get_one())),
            _ => {
                let total = count(usable.len() + found.unusable.len(), "device");
                Err(missing(&format!("{api} has {total}")).note("`sxir devices` lists them"))
            }
        }
    }
}
