//! Runs PTX through the CUDA driver, by way of cudarc.
//!
//! cudarc's safe way to load a module needs NVRTC and loses the JIT's log, so this uses its lower layers.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::sync::Arc;
use std::time::Instant;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUjit_option as Jit};
use cudarc::driver::{CudaContext, DriverError, result};
use sxir_grammar::target::Target;

use super::driver::{Driver, Refusal};
use super::{Argument, Code, Done, Info, Job};

pub(super) struct Cuda {
    /// Each device's ordinal, and its context once it has been used.
    devices: Vec<(Info, usize, Option<Arc<CudaContext>>)>,
}

fn words(error: DriverError) -> String {
    error.error_string().map_or_else(|_| format!("{:?}", error.0), |text| text.to_string_lossy().into_owned())
}

impl From<DriverError> for Refusal {
    fn from(error: DriverError) -> Self {
        match error.0 {
            sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY | sys::CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES => {
                Self::Unable(words(error))
            }
            _ => Self::Failed(words(error), String::new()),
        }
    }
}

impl Cuda {
    pub fn load() -> Result<Self, String> {
        // SAFETY: this only tries to load the driver's library. Without it, every other call would panic.
        if !unsafe { sys::is_culib_present() } {
            return Err("the NVIDIA driver's libcuda is not installed".to_owned());
        }
        Self::find_devices().map_err(words)
    }

    fn find_devices() -> Result<Self, DriverError> {
        result::init()?;
        let mut version = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { sys::cuDriverGetVersion(&raw mut version) }.result()?;
        let mut devices = Vec::new();
        for ordinal in 0..result::device::get_count()? {
            let device = result::device::get(ordinal)?;
            // SAFETY: `device` has just come from the driver.
            let attribute = |which| unsafe { result::device::get_attribute(device, which) };
            let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
            let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            let info = Info {
                name: format!("cuda:{}", devices.len()),
                model: format!("{} (sm_{major}{minor})", result::device::get_name(device)?),
                driver: format!("CUDA {}.{}", version / 1000, version % 1000 / 10),
                subgroup_size: 32,
                target: Target::ptx(),
            };
            devices.extend((major >= 7).then_some((info, ordinal as usize, None)));
        }
        Ok(Self { devices })
    }
}

impl Driver for Cuda {
    fn devices(&self) -> Vec<Info> {
        self.devices.iter().map(|(info, ..)| info.clone()).collect()
    }

    fn run(&mut self, device: usize, mut job: Job) -> Result<Done, Refusal> {
        let Code::Ptx { text, arguments } = &job.code.clone() else { unreachable!("a CUDA job is PTX") };
        if let Some(size) = job.subgroup_size.filter(|&size| size != 32) {
            return Err(Refusal::Unable(format!("this needs subgroups of {size}; a warp has 32")));
        }
        for (groups, limit) in job.groups.into_iter().zip([i32::MAX as u32, 65535, 65535]) {
            Refusal::unless_within("workgroups along one axis", groups, limit)?;
        }
        let (_, ordinal, context) = &mut self.devices[device];
        let context = context.insert(context.clone().map_or_else(|| CudaContext::new(*ordinal), Ok)?);
        context.bind_to_thread()?;

        let mut held = Held { module: compile(text)?, memory: Vec::new() };
        let entry = CString::new(job.entry.as_str()).expect("an entry's name is letters and digits");
        // SAFETY: the module is loaded until `held` is dropped.
        let function = unsafe { result::module::get_function(held.module, entry) }?;
        for buffer in &job.buffers {
            // SAFETY: the allocation is filled below, before anything reads it.
            held.memory.push(unsafe { result::malloc_sync(buffer.bytes().len().max(1)) }?);
        }
        job.relocate(&held.memory);
        for (buffer, &memory) in job.buffers.iter().zip(&held.memory) {
            // SAFETY: the allocation is as large as the buffer.
            unsafe { result::memcpy_htod_sync(memory, buffer.bytes()) }?;
        }

        // The driver reads as many bytes of each as its parameter has, which are the low ones.
        let values = arguments.iter().map(|&argument| match argument {
            Argument::AddressOf(buffer, byte) => held.memory[buffer] + byte,
            Argument::Word(word) => word.into(),
        });
        let mut values: Vec<u64> = values.collect();
        let mut pointers: Vec<*mut c_void> =
            values.iter_mut().map(|value| std::ptr::from_mut(value).cast()).collect();
        let mut times = Vec::new();
        for _ in (0..job.repeats).filter(|_| !job.groups.contains(&0)) {
            let start = Instant::now();
            // SAFETY: there is one live value for each of the entry's parameters. The kernel may do anything
            // to the device's memory, which is why this is a worker.
            unsafe {
                result::launch_kernel(
                    function,
                    job.groups.into(),
                    job.workgroup.into(),
                    0,
                    result::stream::null(),
                    &mut pointers,
                )
            }?;
            result::ctx::synchronize()?;
            times.push(start.elapsed());
        }
        for (buffer, &memory) in job.buffers.iter_mut().zip(&held.memory) {
            // SAFETY: the allocation is as large as the buffer.
            unsafe { result::memcpy_dtoh_sync(buffer.bytes_mut(), memory) }?;
        }
        Ok(Done { buffers: job.buffers, addresses: held.memory.clone(), times })
    }
}

fn compile(text: &str) -> Result<sys::CUmodule, Refusal> {
    let text = CString::new(text).expect("PTX has no NUL");
    let mut log = vec![0u8; 16 << 10];
    let mut options = [Jit::CU_JIT_ERROR_LOG_BUFFER, Jit::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    // The size goes in the pointer itself.
    let mut values: [*mut c_void; 2] =
        [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut(log.len() - 1)];
    let mut module = std::ptr::null_mut();
    // SAFETY: the text ends in a NUL, each option has its value, and the log is longer than it is said to be.
    let loaded = unsafe {
        sys::cuModuleLoadDataEx(
            &raw mut module,
            text.as_ptr().cast(),
            2,
            options.as_mut_ptr(),
            values.as_mut_ptr(),
        )
    };
    loaded.result().map(|()| module).map_err(|error| {
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().into_owned();
        Refusal::Failed(format!("the JIT refused the PTX: {}", words(error)), log)
    })
}

/// What a job has on the device.
struct Held {
    module: sys::CUmodule,
    memory: Vec<sys::CUdeviceptr>,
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
