//! Real GPUs and other systems, played by the stand-in drivers of `tests/stand-ins`.
//!
//! The real worker loads them as it would load any driver. They are built only for Linux.

#[cfg(target_os = "linux")]
mod cuda;
#[cfg(target_os = "linux")]
mod stand_in;
#[cfg(target_os = "linux")]
mod vulkan;

use crate::harness::Suite;

#[cfg(target_os = "linux")]
pub fn add(suite: &mut Suite) {
    cuda::add(suite);
    vulkan::add(suite);
}

#[cfg(not(target_os = "linux"))]
pub fn add(_suite: &mut Suite) {}
