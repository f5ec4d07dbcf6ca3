//! A stand-in libcuda. A call that breaks a rule of the driver API's manual aborts the process, and says why.
//!
//! It does not interpret PTX. Every kernel adds 1 to each word of the array that its first two parameters
//! give, which are an address and a size in bytes.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `STAND_IN_GPUS` | The compute capability of each GPU, such as `61,86` |
//! | `STAND_IN_COMPUTE_MODE` | A `CUcomputemode` |
//! | `STAND_IN_WATCHDOG` | If set, the GPU has a limit on a kernel's run time |
//! | `STAND_IN_KERNEL_THREADS` | The largest block that a kernel's registers leave room for |
//! | `STAND_IN_KERNEL_LOCAL_BYTES` | The local memory that each thread of a kernel needs |

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::{LazyLock, Mutex};

use crate::scenario::{self, is_set, setting};

type Status = c_int;
type Address = u64;

const SUCCESS: Status = 0;
const INVALID_VALUE: Status = 1;
const DEVICE_UNAVAILABLE: Status = 46;
const INVALID_PTX: Status = 218;
const NOT_FOUND: Status = 500;
const LAUNCH_OUT_OF_RESOURCES: Status = 701;
/// After one of these, every call gives the same error until the process ends.
const STICKY_ERRORS: [Status; 4] = [700, 702, 719, 999];

const COMPUTE_MODE_PROHIBITED: c_int = 2;
const COMPUTE_MODE_EXCLUSIVE_PROCESS: c_int = 3;
const JIT_ERROR_LOG_BUFFER: c_uint = 5;
const JIT_ERROR_LOG_BUFFER_SIZE_BYTES: c_uint = 6;

const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const MAX_PARAMETER_BYTES: usize = 4096;
const MAX_LOCAL_BYTES: c_int = 512 << 10;
/// The handle of the one module that may be loaded, and of its one kernel.
const HANDLE: usize = 0x5a5a;

#[derive(Default)]
struct State {
    is_initialized: bool,
    retained_context: Option<usize>,
    current_context: Option<usize>,
    sticky_error: Option<Status>,
    /// The text of the loaded module.
    module: Option<String>,
    allocations: BTreeMap<Address, Vec<u8>>,
}

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);

/// Runs the body of an API function that needs `cuInit`, unless it has to fail.
fn call(function: &str, body: impl FnOnce(&mut State) -> Status) -> Status {
    let failure = scenario::planned_failure(function);
    let mut state = STATE.lock().expect("no call has panicked");
    assert!(state.is_initialized || function == "cuInit", "{function} was called before cuInit");
    if failure.is_some_and(|code| STICKY_ERRORS.contains(&code)) {
        state.sticky_error = failure;
    }
    match state.sticky_error.or(failure) {
        Some(code) => code,
        None => body(&mut state),
    }
}

/// The same for a function that also needs a current context.
fn call_in_context(function: &str, body: impl FnOnce(&mut State) -> Status) -> Status {
    call(function, |state| {
        assert!(state.current_context.is_some(), "{function} was called with no current context");
        body(state)
    })
}

/// Writes a function's result through its output parameter.
unsafe fn answer<T>(output: *mut T, value: T) -> Status {
    assert!(!output.is_null(), "an output parameter is null");
    unsafe { output.write(value) };
    SUCCESS
}

/// Copies as much of `text` as fits, and a NUL.
unsafe fn write_text(text: &str, buffer: *mut u8, capacity: usize) {
    let length = text.len().min(capacity - 1);
    unsafe {
        buffer.copy_from(text.as_ptr(), length);
        buffer.add(length).write(0);
    }
}

impl State {
    fn memory(&mut self, address: Address, size: usize) -> &mut [u8] {
        let allocation = self.allocations.range_mut(..=address).next_back();
        let (start, bytes) = allocation.expect("the address is in an allocation");
        &mut bytes[(address - start) as usize..][..size]
    }
}

fn compute_capabilities() -> Vec<c_int> {
    let list: String = setting("GPUS").unwrap_or("86".to_owned());
    list.split(',').map(|number| number.parse().expect("a compute capability is a number")).collect()
}

fn kernel_threads() -> u32 {
    setting("KERNEL_THREADS").unwrap_or(1024)
}

fn kernel_local_bytes() -> c_int {
    setting("KERNEL_LOCAL_BYTES").unwrap_or(0)
}

/// The size of a kernel's parameters, each at its natural alignment.
fn parameter_bytes(ptx: &str) -> usize {
    let mut end: usize = 0;
    for declaration in ptx.split(".param .u").skip(1) {
        let size = if declaration.starts_with("64") { 8 } else { 4 };
        end = end.next_multiple_of(size) + size;
    }
    end
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: c_uint) -> Status {
    assert_eq!(flags, 0, "cuInit's flags must be 0");
    call("cuInit", |state| {
        state.is_initialized = true;
        SUCCESS
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetErrorString(error: Status, text: *mut *const c_char) -> Status {
    let description = match error {
        2 => c"out of memory",
        46 => c"CUDA-capable device(s) is/are busy or unavailable",
        218 => c"a PTX JIT compilation failed",
        221 => c"PTX JIT compiler library not found",
        700 => c"an illegal memory access was encountered",
        719 => c"unspecified launch failure",
        _ => return INVALID_VALUE,
    };
    unsafe { answer(text, description.as_ptr()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDriverGetVersion(version: *mut c_int) -> Status {
    unsafe { answer(version, 12040) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetCount(count: *mut c_int) -> Status {
    call("cuDeviceGetCount", |_| unsafe { answer(count, compute_capabilities().len() as c_int) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGet(device: *mut c_int, ordinal: c_int) -> Status {
    assert!((ordinal as usize) < compute_capabilities().len(), "there is no GPU {ordinal}");
    call("cuDeviceGet", |_| unsafe { answer(device, ordinal) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(name: *mut u8, capacity: c_int, device: c_int) -> Status {
    call("cuDeviceGetName", |_| {
        unsafe { write_text(&format!("Stand-in GPU {device}"), name, capacity as usize) };
        SUCCESS
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetAttribute(output: *mut c_int, attribute: c_uint, device: c_int) -> Status {
    let capability = compute_capabilities()[device as usize];
    let value = match attribute {
        1 => 1024, // MAX_THREADS_PER_BLOCK
        axis @ 2..=4 => MAX_BLOCK[axis as usize - 2] as c_int,
        axis @ 5..=7 => MAX_GRID[axis as usize - 5] as c_int,
        17 => is_set("WATCHDOG").into(),            // KERNEL_EXEC_TIMEOUT
        20 => setting("COMPUTE_MODE").unwrap_or(0), // COMPUTE_MODE
        75 => capability / 10,                      // COMPUTE_CAPABILITY_MAJOR
        76 => capability % 10,                      // COMPUTE_CAPABILITY_MINOR
        // A driver answers so for an attribute that is newer than it is.
        _ => return INVALID_VALUE,
    };
    call("cuDeviceGetAttribute", |_| unsafe { answer(output, value) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDevicePrimaryCtxRetain(context: *mut usize, device: c_int) -> Status {
    call("cuDevicePrimaryCtxRetain", |state| {
        let is_available = match setting("COMPUTE_MODE") {
            Some(COMPUTE_MODE_PROHIBITED) => false,
            Some(COMPUTE_MODE_EXCLUSIVE_PROCESS) => scenario::try_lock("exclusive"),
            _ => true,
        };
        if !is_available {
            scenario::log("refused a context");
            return DEVICE_UNAVAILABLE;
        }
        scenario::log_open_context();
        let handle = device as usize + 1;
        state.retained_context = Some(handle);
        unsafe { answer(context, handle) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(context: usize) -> Status {
    call("cuCtxSetCurrent", |state| {
        assert_eq!(state.retained_context, Some(context), "the context has not been retained");
        state.current_context = Some(context);
        SUCCESS
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> Status {
    call_in_context("cuCtxSynchronize", |_| SUCCESS)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadDataEx(
    module: *mut usize,
    image: *const c_char,
    option_count: c_uint,
    options: *const c_uint,
    values: *const *mut c_void,
) -> Status {
    let ptx = unsafe { CStr::from_ptr(image) }.to_str().expect("PTX is ASCII");
    let options = unsafe { std::slice::from_raw_parts(options, option_count as usize) };
    let values = unsafe { std::slice::from_raw_parts(values, option_count as usize) };
    let option = |wanted| {
        let index = options.iter().position(|&option| option == wanted);
        values[index.expect("the error log and its size are both given")]
    };
    let status = call_in_context("cuModuleLoadDataEx", |state| {
        assert!(state.module.is_none(), "the last job's module was never unloaded");
        assert!(state.allocations.is_empty(), "the last job's memory was never freed");
        let device = state.current_context.expect("there is a context") - 1;
        if compute_capabilities()[device] < 70 || parameter_bytes(ptx) > MAX_PARAMETER_BYTES {
            return INVALID_PTX;
        }
        state.module = Some(ptx.to_owned());
        unsafe { answer(module, HANDLE) }
    });
    if status == INVALID_PTX {
        // The size is the option's value itself, and not something that it points to.
        let capacity = option(JIT_ERROR_LOG_BUFFER_SIZE_BYTES).addr();
        unsafe {
            write_text("ptxas fatal: the stand-in's log", option(JIT_ERROR_LOG_BUFFER).cast(), capacity)
        };
    }
    status
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: usize) -> Status {
    call_in_context("cuModuleUnload", |state| {
        assert!(module == HANDLE && state.module.take().is_some(), "that module is not loaded");
        SUCCESS
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(function: *mut usize, module: usize, name: *const c_char) -> Status {
    assert_eq!(module, HANDLE, "that is not a module");
    let declaration = format!(".entry {}(", unsafe { CStr::from_ptr(name) }.to_string_lossy());
    call_in_context("cuModuleGetFunction", |state| {
        let ptx = state.module.as_ref().expect("the module is loaded");
        if ptx.contains(&declaration) { unsafe { answer(function, HANDLE) } } else { NOT_FOUND }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuFuncGetAttribute(output: *mut c_int, attribute: c_uint, function: usize) -> Status {
    assert_eq!(function, HANDLE, "that is not a function");
    let value = match attribute {
        0 => kernel_threads() as c_int, // MAX_THREADS_PER_BLOCK
        3 => kernel_local_bytes(),      // LOCAL_SIZE_BYTES
        _ => return INVALID_VALUE,
    };
    call_in_context("cuFuncGetAttribute", |_| unsafe { answer(output, value) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemAlloc_v2(output: *mut Address, size: usize) -> Status {
    assert!(size > 0, "an allocation cannot be empty");
    call_in_context("cuMemAlloc", |state| {
        // These addresses need all 64 bits, and the memory starts as garbage.
        let address = (state.allocations.len() as Address + 1) << 40;
        state.allocations.insert(address, vec![0xcd; size]);
        unsafe { answer(output, address) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: Address) -> Status {
    call_in_context("cuMemFree", |state| {
        state.allocations.remove(&address).expect("the address is that of an allocation");
        SUCCESS
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoD_v2(device: Address, host: *const u8, size: usize) -> Status {
    call_in_context("cuMemcpyHtoD", |state| {
        unsafe { host.copy_to(state.memory(device, size).as_mut_ptr(), size) };
        SUCCESS
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoH_v2(host: *mut u8, device: Address, size: usize) -> Status {
    call_in_context("cuMemcpyDtoH", |state| {
        unsafe { host.copy_from(state.memory(device, size).as_ptr(), size) };
        SUCCESS
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    function: usize,
    grid_x: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    block_x: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    _dynamic_shared_bytes: c_uint,
    _stream: *mut c_void,
    parameters: *const *const c_void,
    extra: *const c_void,
) -> Status {
    assert_eq!(function, HANDLE, "that is not a function");
    assert!(extra.is_null(), "parameters cannot be given in both ways");
    let fits = |size: [u32; 3], limit: [u32; 3]| (0..3).all(|axis| (1..=limit[axis]).contains(&size[axis]));
    call_in_context("cuLaunchKernel", |state| {
        let ptx = state.module.as_ref().expect("the module is loaded");
        let is_valid = fits([grid_x, grid_y, grid_z], MAX_GRID)
            && fits([block_x, block_y, block_z], MAX_BLOCK)
            && ptx.contains(&format!(".reqntid {block_x}, {block_y}, {block_z}\n"))
            && kernel_local_bytes() <= MAX_LOCAL_BYTES;
        if !is_valid {
            return INVALID_VALUE;
        }
        if block_x * block_y * block_z > kernel_threads() {
            return LAUNCH_OUT_OF_RESOURCES;
        }
        let address = unsafe { parameters.read().cast::<Address>().read() };
        let size = unsafe { parameters.add(1).read().cast::<u32>().read() };
        for word in state.memory(address, size as usize).as_chunks_mut().0 {
            *word = (u32::from_le_bytes(*word) + 1).to_le_bytes();
        }
        SUCCESS
    })
}
