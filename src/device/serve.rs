//! The worker process itself, which is the only one that loads a driver.

use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc;
use std::thread;

use super::cuda::Cuda;
use super::driver::Driver;
use super::error::JobError;
use super::protocol::{GREETING, Reply, Request, receive, send};
use super::vulkan::Vulkan;
use super::{Api, Job};

/// Answers requests until standard input closes.
pub fn serve(api: Api, validate: bool) -> io::Result<()> {
    let mut replies = take_standard_output()?;
    replies.write_all(GREETING)?;

    // Another thread reads the requests, so that sxir never blocks on a write to a driver that hangs.
    let (sender, requests) = mpsc::channel::<Request>();
    thread::spawn(move || {
        while let Ok(request) = receive(&mut io::stdin().lock()) {
            let _ = sender.send(request);
        }
    });

    let mut driver: Result<Box<dyn Driver>, String> = match api {
        Api::Vulkan => Vulkan::load(validate).map(|driver| Box::new(driver) as _),
        Api::Cuda => Cuda::load().map(|driver| Box::new(driver) as _),
    };
    for request in requests {
        let reply = match (&mut driver, request) {
            (Err(problem), Request::List) => Reply::Error(JobError::Unsupported(problem.clone())),
            // The driver did load when its devices were listed.
            (Err(problem), Request::Run { .. }) => Reply::Error(JobError::Busy(problem.clone())),
            (Ok(driver), Request::List) => Reply::Devices(driver.devices()),
            (Ok(driver), Request::Run { device, job }) => run(&mut **driver, device, *job),
        };
        send(&mut replies, &reply)?;
    }
    Ok(())
}

fn run(driver: &mut dyn Driver, device: usize, job: Job) -> Reply {
    // Each worker lists the devices afresh, and a GPU that is being reset can be missing.
    if driver.devices().get(device).is_none_or(|listed| listed.problem.is_some()) {
        return Reply::Error(JobError::Busy("its driver no longer lists it".to_owned()));
    }
    driver.run(device, job).map_or_else(Reply::Error, Reply::Done)
}

/// Returns a private copy of standard output. Whatever a driver or a layer then prints goes to standard error.
#[cfg(unix)]
fn take_standard_output() -> io::Result<File> {
    use std::os::fd::AsFd;

    let copy = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok(File::from(copy))
}

/// Returns a private copy of standard output. Whatever a driver or a layer then prints goes to standard error.
#[cfg(windows)]
#[allow(unsafe_code)]
fn take_standard_output() -> io::Result<File> {
    use std::ffi::c_int;
    use std::os::windows::io::{AsHandle, AsRawHandle, RawHandle};

    const STD_OUTPUT_HANDLE: u32 = -11_i32 as u32;
    unsafe extern "system" {
        fn SetStdHandle(which: u32, handle: RawHandle) -> c_int;
    }
    unsafe extern "C" {
        fn _dup2(from: c_int, to: c_int) -> c_int;
    }

    let copy = io::stdout().as_handle().try_clone_to_owned()?;
    // The shared C runtime has already read the process's handle, and keeps it as descriptor 1. A driver that has
    // a C runtime of its own reads the handle when it is loaded. So both must change.
    // SAFETY: descriptors 1 and 2 are open, and the handle of standard error stays open for the life of the process.
    let is_redirected =
        unsafe { _dup2(2, 1) == 0 && SetStdHandle(STD_OUTPUT_HANDLE, io::stderr().as_raw_handle()) != 0 };
    if is_redirected { Ok(File::from(copy)) } else { Err(io::Error::last_os_error()) }
}
