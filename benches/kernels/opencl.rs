//! The peers that take OpenCL C. Each runs in a process of its own, which is this program again.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR};
use opencl3::platform::get_platforms;
use opencl3::program::Program;

use crate::kernel::Prepared;

const SERVE: &str = "--opencl";

#[derive(Clone, Copy, Debug)]
pub enum Peer {
    Pocl,
    Oclgrind,
}

impl Peer {
    /// No times if it is not installed.
    pub fn time(self, prepared: &Prepared, dispatches: u32) -> Vec<Duration> {
        // Oclgrind 21.10 crashes on nbody if it also looks for uninitialised values.
        let checks: &[&[&str]] = match self {
            _ if prepared.kernel.groups_for_oclgrind == 0 => &[],
            Self::Pocl => &[&[]],
            Self::Oclgrind => &[&["--data-races", "--uninitialized"], &["--data-races"]],
        };
        checks.iter().find_map(|checks| self.attempt(prepared, checks, dispatches)).unwrap_or_default()
    }

    fn attempt(self, prepared: &Prepared, checks: &[&str], dispatches: u32) -> Option<Vec<Duration>> {
        let (folder, own) = (tempfile::tempdir().ok()?, env::current_exe().ok()?);
        for (name, buffer) in ["src", "dst"].into_iter().zip(&prepared.inputs) {
            fs::write(folder.path().join(name), buffer.bytes()).ok()?;
        }
        let (mut command, library, platform) = match self {
            Self::Pocl => (Command::new(&own), "libOpenCL.so.1", "Portable"),
            Self::Oclgrind => (Command::new("oclgrind"), "liboclgrind-rt.so", "Oclgrind"),
        };
        let (case, is_wrapped) = (&prepared.case, !checks.is_empty());
        let numbers = [case.groups[0], case.module.workgroup_size(case.kernel)[0], dispatches];
        command.args(checks).args(is_wrapped.then_some(&own)).args([SERVE, platform]);
        command.arg(prepared.kernel.path("cl")).args(numbers.map(|number| number.to_string()));
        let output = command.env("OPENCL_DYLIB_PATH", library).current_dir(&folder).output().ok()?;
        let theirs = fs::read(folder.path().join("dst")).ok().filter(|_| output.status.success())?;
        prepared.assert_agrees(&format!("{self:?}"), &theirs[..].into());
        let said = String::from_utf8_lossy(&output.stdout);
        said.lines().map(|line| line.parse().ok().map(Duration::from_secs_f64)).collect()
    }
}

/// If this process is a peer's: runs once and leaves `dst`, and then prints the seconds of each further dispatch.
#[expect(unsafe_code, reason = "these are calls to a driver")]
pub fn serve() -> bool {
    let arguments = Vec::from_iter(env::args().skip_while(|argument| argument != SERVE));
    let [_, platform, source, groups, size, dispatches] = &arguments[..] else { return false };
    let [groups, size, dispatches] =
        [groups, size, dispatches].map(|own| own.parse().expect("it is a number"));
    let run = || -> Result<(), Box<dyn std::error::Error>> {
        let found =
            get_platforms()?.into_iter().find(|own| own.name().is_ok_and(|name| name.contains(platform)));
        let device = Device::new(found.ok_or("it is not installed")?.get_devices(CL_DEVICE_TYPE_ALL)?[0]);
        let context = Context::from_device(&device)?;
        let queue = CommandQueue::create_default(&context, 0)?;
        let program = Program::create_and_build_from_source(&context, &fs::read_to_string(source)?, "")?;
        let (kernel, mut src, mut dst) =
            (Kernel::create(&program, "run")?, fs::read("src")?, fs::read("dst")?);
        // SAFETY: the bytes are copied during the call, and there are as many as it is told.
        let copy = |bytes: &mut [u8]| unsafe {
            Buffer::<u8>::create(&context, CL_MEM_COPY_HOST_PTR, bytes.len(), bytes.as_mut_ptr().cast())
        };
        let buffers = [copy(&mut src)?, copy(&mut dst)?];
        for number in 0..=dispatches {
            let (start, mut launch) = (Instant::now(), ExecuteKernel::new(&kernel));
            launch.set_global_work_size(groups * size).set_local_work_size(size);
            // SAFETY: every kernel takes these two buffers, and the reference has found it to stay inside them.
            unsafe { launch.set_arg(&buffers[0]).set_arg(&buffers[1]).enqueue_nd_range(&queue)? };
            queue.finish()?;
            if number > 0 {
                println!("{}", start.elapsed().as_secs_f64());
                continue;
            }
            // SAFETY: the read blocks, and `dst` is the size of its buffer.
            unsafe { queue.enqueue_read_buffer(&buffers[1], 1, 0, &mut dst, &[])? };
        }
        Ok(fs::write("dst", dst)?)
    };
    run().expect("the peer runs the kernel");
    true
}
