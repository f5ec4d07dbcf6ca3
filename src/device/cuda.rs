//! Runs PTX through the CUDA driver, by way of cudarc.
//!
//! cudarc's safe way to load a module needs NVRTC and loses the JIT's log, so this uses its lower layers.
//! A device's primary context is retained on first use, and lasts as long as the worker does.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::time::{Duration, Instant};

use cudarc::driver::sys::{
    self, CUcomputemode as ComputeMode, CUdevice_attribute as Attribute,
    CUfunction_attribute as FunctionAttribute, CUjit_option as Jit, CUresult as Status,
};
use cudarc::driver::{DriverError, result};
use sxir_grammar::target::Target;

use super::driver::{Driver, Listed, MAX_WORKERS_PER_GPU};
use super::error::JobError;
use super::{Argument, Code, Done, Info, Job};

const WARP_SIZE: u32 = 32;
/// sxir's PTX is for sm_70.
const MIN_MAJOR_CAPABILITY: u32 = 7;
/// The limit on a kernel's parameters before PTX 8.1.
const MAX_PARAMETER_BYTES: u64 = 4096;
/// The limit on one thread's local memory, which is the same for every compute capability.
const MAX_LOCAL_BYTES: u64 = 512 << 10;
const JIT_LOG_BYTES: usize = 16 << 10;

pub(super) struct Cuda {
    gpus: Vec<Gpu>,
}

struct Gpu {
    listed: Listed,
    handle: sys::CUdevice,
    context: Option<sys::CUcontext>,
    max_grid: [u32; 3],
    max_block: [u32; 3],
    max_threads: u32,
    has_watchdog: bool,
}

fn describe(error: DriverError) -> String {
    match error.error_string() {
        Ok(text) => text.to_string_lossy().into_owned(),
        Err(_) => format!("CUDA error {}", error.0 as u32),
    }
}

impl From<DriverError> for JobError {
    fn from(error: DriverError) -> Self {
        let cause = describe(error);
        let advice = match error.0 {
            Status::CUDA_ERROR_OUT_OF_MEMORY => return Self::OutOfMemory(cause),
            Status::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES => return Self::Unsupported(cause),
            // This timeout may be left over from an earlier reset. `Gpu::launch` recognises the job's own.
            Status::CUDA_ERROR_LAUNCH_TIMEOUT
            | Status::CUDA_ERROR_DEVICE_UNAVAILABLE
            | Status::CUDA_ERROR_CONTEXT_ALREADY_IN_USE
            | Status::CUDA_ERROR_MPS_CONNECTION_FAILED
            | Status::CUDA_ERROR_MPS_RPC_FAILURE
            | Status::CUDA_ERROR_MPS_SERVER_NOT_READY
            | Status::CUDA_ERROR_MPS_MAX_CLIENTS_REACHED
            | Status::CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED
            | Status::CUDA_ERROR_MPS_CLIENT_TERMINATED => return Self::Busy(cause),
            Status::CUDA_ERROR_LAUNCH_FAILED | Status::CUDA_ERROR_UNKNOWN => return Self::DeviceLost(cause),
            Status::CUDA_ERROR_JIT_COMPILER_NOT_FOUND => {
                "install the driver's libnvidia-ptxjitcompiler; a container needs the `compute` driver capability"
            }
            Status::CUDA_ERROR_JIT_COMPILATION_DISABLED => "unset CUDA_DISABLE_PTX_JIT",
            Status::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => "update the NVIDIA driver",
            Status::CUDA_ERROR_ECC_UNCORRECTABLE | Status::CUDA_ERROR_NVLINK_UNCORRECTABLE => {
                "this is a hardware fault; `nvidia-smi -q` shows the GPU's error counts"
            }
            Status::CUDA_ERROR_DEVICE_NOT_LICENSED => "this virtual GPU needs a licence",
            _ => return Self::failed(cause),
        };
        Self::Unusable { cause, advice: advice.to_owned() }
    }
}

impl Cuda {
    pub fn load() -> Result<Self, String> {
        // SAFETY: this only tries to load the driver's library. Without it, every other call would panic.
        if !unsafe { sys::is_culib_present() } {
            return Err("the NVIDIA driver's libcuda is not installed".to_owned());
        }
        Self::find_gpus().map_err(|error| match error.0 {
            // The stub cannot describe its own error.
            Status::CUDA_ERROR_STUB_LIBRARY => {
                "the libcuda on the library path is the toolkit's stub, and not the driver's".to_owned()
            }
            _ => describe(error),
        })
    }

    fn find_gpus() -> Result<Self, DriverError> {
        result::init()?;
        let mut version = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { sys::cuDriverGetVersion(&raw mut version) }.result()?;
        let driver = format!("CUDA {}.{}", version / 1000, version % 1000 / 10);

        let mut gpus = Vec::new();
        for ordinal in 0..result::device::get_count()? {
            gpus.push(Gpu::new(ordinal, &driver)?);
        }
        gpus.sort_by_key(|gpu| gpu.listed.problem.is_some());
        for (index, gpu) in gpus.iter_mut().enumerate() {
            gpu.listed.info.name = format!("cuda:{index}");
        }
        Ok(Self { gpus })
    }
}

impl Driver for Cuda {
    fn devices(&self) -> Vec<Listed> {
        self.gpus.iter().map(|gpu| gpu.listed.clone()).collect()
    }

    fn run(&mut self, device: usize, mut job: Job) -> Result<Done, JobError> {
        let Code::Ptx { text, arguments } = &job.code.clone() else { unreachable!("a CUDA job is PTX") };
        let gpu = &mut self.gpus[device];
        gpu.check_limits(&job, arguments)?;
        gpu.make_current()?;

        let mut held = Held { module: compile(text)?, memory: Vec::new() };
        let entry = CString::new(job.entry.as_str()).expect("an entry's name is letters and digits");
        // SAFETY: the module is loaded until `held` is dropped.
        let function = unsafe { result::module::get_function(held.module, entry) }?;
        check_kernel(function, &job)?;
        held.upload(&mut job)?;

        // The driver reads as many bytes of each value as its parameter has, which are the low ones.
        let values = arguments.iter().map(|&argument| match argument {
            Argument::AddressOf(buffer, byte) => held.memory[buffer] + byte,
            Argument::Word(word) => word.into(),
        });
        let mut values: Vec<u64> = values.collect();
        let mut times = Vec::new();
        // CUDA refuses an empty grid.
        if !job.groups.contains(&0) {
            for _ in 0..job.repeats {
                // SAFETY: the job has one argument for each of its entry's parameters.
                times.push(unsafe { gpu.launch(function, &job, &mut values) }?);
            }
        }

        for (buffer, &memory) in job.buffers.iter_mut().zip(&held.memory) {
            // SAFETY: the allocation is as large as the buffer.
            unsafe { result::memcpy_dtoh_sync(buffer.bytes_mut(), memory) }?;
        }
        Ok(Done { buffers: job.buffers, addresses: held.memory.clone(), times })
    }
}

impl Gpu {
    fn new(ordinal: i32, driver: &str) -> Result<Self, DriverError> {
        let handle = result::device::get(ordinal)?;
        // SAFETY: `handle` has just come from the driver.
        let attribute =
            |which| unsafe { result::device::get_attribute(handle, which) }.map(|value| value as u32);
        let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let mode = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)?;

        let problem = if major < MIN_MAJOR_CAPABILITY {
            Some("sxir's PTX needs Volta (sm_70) or later. Vulkan can still use this GPU".to_owned())
        } else if mode == ComputeMode::CU_COMPUTEMODE_PROHIBITED as u32 {
            Some("its compute mode is `Prohibited`, which `nvidia-smi --compute-mode` changes".to_owned())
        } else {
            None
        };
        let is_exclusive = mode == ComputeMode::CU_COMPUTEMODE_EXCLUSIVE_PROCESS as u32;
        let info = Info {
            name: String::new(),
            model: format!("{} (sm_{major}{minor})", result::device::get_name(handle)?),
            driver: driver.to_owned(),
            subgroup_size: WARP_SIZE,
            target: Target::ptx(),
        };
        Ok(Self {
            listed: Listed { info, max_workers: if is_exclusive { 1 } else { MAX_WORKERS_PER_GPU }, problem },
            handle,
            context: None,
            max_grid: [
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
            ],
            max_block: [
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
            ],
            max_threads: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            has_watchdog: attribute(Attribute::CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)? != 0,
        })
    }

    /// Refuses by name what the driver would only call invalid.
    fn check_limits(&self, job: &Job, arguments: &[Argument]) -> Result<(), JobError> {
        if let Some(size) = job.subgroup_size
            && job.uses_subgroups
            && size != WARP_SIZE
        {
            return Err(JobError::Unsupported(format!(
                "this needs subgroups of {size}; a warp has {WARP_SIZE}"
            )));
        }
        job.check_size(self.max_grid, self.max_block, self.max_threads)?;

        let mut parameter_bytes: u64 = 0;
        for argument in arguments {
            let size = if matches!(argument, Argument::Word(_)) { 4 } else { 8 };
            parameter_bytes = parameter_bytes.next_multiple_of(size) + size;
        }
        JobError::check_limit("bytes of kernel parameters", parameter_bytes, MAX_PARAMETER_BYTES)
    }

    fn make_current(&mut self) -> Result<(), JobError> {
        let context = match self.context {
            Some(context) => context,
            None => self.retain_context()?,
        };
        self.context = Some(context);
        // SAFETY: the context is never released.
        Ok(unsafe { result::ctx::set_current(context) }?)
    }

    fn retain_context(&self) -> Result<sys::CUcontext, JobError> {
        // SAFETY: the handle came from the driver.
        let context = unsafe { result::primary_ctx::retain(self.handle) };
        context.map_err(|error| match error.into() {
            // No job has reached the driver yet. Drivers differ in the code that they give for a busy GPU.
            JobError::Failed { .. } | JobError::DeviceLost(_) => JobError::Busy(describe(error)),
            other => other,
        })
    }

    /// Runs the kernel once, and returns how long it took.
    ///
    /// # Safety
    ///
    /// `function` is loaded, and `arguments` has a value for each of its parameters.
    unsafe fn launch(
        &self,
        function: sys::CUfunction,
        job: &Job,
        arguments: &mut [u64],
    ) -> Result<Duration, JobError> {
        let mut pointers: Vec<*mut c_void> =
            arguments.iter_mut().map(|value| std::ptr::from_mut(value).cast()).collect();
        let stream = result::stream::null();
        let started = Instant::now();
        // SAFETY: the caller gives the arguments. The kernel may do anything to the device's memory, which is why
        // this is a worker.
        let launched = unsafe {
            result::launch_kernel(function, job.groups.into(), job.workgroup.into(), 0, stream, &mut pointers)
        };
        let finished = launched.and_then(|()| result::ctx::synchronize());
        let elapsed = started.elapsed();
        match finished {
            Ok(()) => Ok(elapsed),
            Err(DriverError(Status::CUDA_ERROR_LAUNCH_TIMEOUT)) => Err(JobError::Watchdog(elapsed)),
            // A reset does not always give the timeout's own code.
            Err(error) if self.has_watchdog => Err(JobError::from(error).after_running_for(elapsed)),
            Err(error) => Err(error.into()),
        }
    }
}

fn compile(text: &str) -> Result<sys::CUmodule, JobError> {
    let text = CString::new(text).expect("PTX has no NUL");
    let mut log = vec![0u8; JIT_LOG_BYTES];
    let mut options = [Jit::CU_JIT_ERROR_LOG_BUFFER, Jit::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    // The size goes in the pointer itself.
    let mut values: [*mut c_void; 2] =
        [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut(log.len() - 1)];
    let mut module = std::ptr::null_mut();
    // SAFETY: the text ends in a NUL, each option has its value, and the log is longer than it is said to be.
    let status = unsafe {
        sys::cuModuleLoadDataEx(
            &raw mut module,
            text.as_ptr().cast(),
            options.len() as u32,
            options.as_mut_ptr(),
            values.as_mut_ptr(),
        )
    };
    match status.result().map_err(JobError::from) {
        Ok(()) => Ok(module),
        Err(JobError::Failed { message, .. }) => Err(JobError::Failed {
            message: format!("the JIT refused the PTX: {message}"),
            detail: CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().into_owned(),
        }),
        Err(other) => Err(other),
    }
}

/// Checks the limits that depend on what the JIT made of the kernel.
fn check_kernel(function: sys::CUfunction, job: &Job) -> Result<(), JobError> {
    // SAFETY: the function's module is loaded.
    let attribute = |which| unsafe { result::function::get_function_attribute(function, which) };
    let max_threads = attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)? as u32;
    let what = "invocations in a workgroup, at this kernel's number of registers";
    JobError::check_limit(what, job.workgroup_invocations(), max_threads)?;
    let local_bytes = attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)? as u32;
    JobError::check_limit("bytes of local memory for each invocation", local_bytes, MAX_LOCAL_BYTES)
}

/// What a job has on the device.
struct Held {
    module: sys::CUmodule,
    memory: Vec<sys::CUdeviceptr>,
}

impl Held {
    fn upload(&mut self, job: &mut Job) -> Result<(), DriverError> {
        for buffer in &job.buffers {
            // SAFETY: the allocation is filled below, before anything reads it.
            self.memory.push(unsafe { result::malloc_sync(buffer.bytes().len().max(1)) }?);
        }
        job.relocate(&self.memory);
        for (buffer, &memory) in job.buffers.iter().zip(&self.memory) {
            // SAFETY: the allocation is as large as the buffer.
            unsafe { result::memcpy_htod_sync(memory, buffer.bytes()) }?;
        }
        // A copy from pageable memory can return before it reaches the device, and would be timed with the kernel.
        result::ctx::synchronize()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: each was made by this job and is released once, after its launches have ended.
        unsafe {
            for &memory in &self.memory {
                let _ = result::free_sync(memory);
            }
            let _ = result::module::unload(self.module);
        }
    }
}
