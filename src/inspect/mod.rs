//! Ways to look at a dispatch. Most of them are observers of the reference interpreter; none changes a buffer.
//!
//! What they make is a [`Drawing`], which has colours but no terminal's codes.

pub mod beside;
pub mod breakpoint;
pub mod debugger;
mod drawing;
pub mod lanes;
mod lines;
pub mod picture;
pub mod printed;
pub mod profile;
pub mod timeline;
mod watch;

pub use drawing::{Drawing, Ink};
