//! The worker process itself, which is the only one that loads a driver.

use std::io::{self, Write};
use std::sync::mpsc;
use std::thread;

use super::Api;
use super::cuda::Cuda;
use super::driver::{Driver, Refusal};
use super::vulkan::Vulkan;
use super::worker::{Reply, Request, receive, send};

/// Is a worker until standard input closes.
pub fn serve(api: Api, validate: bool) -> io::Result<()> {
    let mut replies = take_standard_output()?;
    let (sender, requests) = mpsc::channel::<Request>();
    thread::spawn(move || {
        while let Ok(request) = receive(&mut io::stdin().lock()) {
            let _ = sender.send(request);
        }
        // The main thread may be stuck in a driver, and must not outlive whoever started it.
        std::process::exit(0);
    });
    let mut driver: Result<Box<dyn Driver>, String> = match api {
        Api::Vulkan => Vulkan::load(validate).map(|driver| Box::new(driver) as _),
        Api::Cuda => Cuda::load().map(|driver| Box::new(driver) as _),
    };
    requests.into_iter().try_for_each(|request| {
        let reply = match (&mut driver, request) {
            (Err(why), _) => Err(Refusal::Unable(why.clone())),
            (Ok(driver), Request::List) => Ok(Reply::Devices(driver.devices())),
            (Ok(driver), Request::Run(device, job)) => driver.run(device, *job).map(Reply::Done),
        };
        send(&mut replies, &reply)
    })
}

/// Drivers and layers print, so whatever else goes to standard output is sent to standard error instead.
#[cfg(unix)]
fn take_standard_output() -> io::Result<impl Write> {
    let own = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok(std::fs::File::from(own))
}

#[cfg(not(unix))]
fn take_standard_output() -> io::Result<impl Write> {
    Ok(io::stdout())
}
