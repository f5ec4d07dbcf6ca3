//! Stand-ins for the drivers that a test machine does not have. One shared library plays both parts.
//!
//! - `cuda` is a libcuda. It checks each call against the rules of the CUDA driver API.
//! - `vulkan` is a Vulkan driver. It forwards to a real one, and disguises it as another device.
//! - `scenario` reads the environment variables that steer them.
//!
//! The exported functions have the safety contracts of the APIs that they implement.

#![cfg(target_os = "linux")]

mod cuda;
mod scenario;
mod vulkan;
