//! What a module means.
//!
//! - `scalar` has the few primitive operations, each written once as a Rust closure.
//! - [`recipe`] defines every other operation in terms of those.
//! - `compile` turns a kernel into a flat list of steps on scalars, with its calls expanded.
//! - `engine` takes a batch of whole workgroups through each step, with a row for each value and a mask
//!   for control. Tracking undefined values, and a target's latitude, are layers on it.
//! - [`Dispatch`] shares the batches out among threads.
//!
//! The interpreter never runs a pass: it is what the passes are checked against.

mod binding;
mod buffer;
mod compile;
mod dispatch;
mod engine;
mod latitude;
mod names;
mod program;
mod race;
pub mod recipe;
mod scalar;

pub use binding::{Addressed, Border, Bound, Compare, Filter, Output, Sampler, Texels, View, Wrap};
pub use buffer::Buffer;
pub use dispatch::{Allowed, Dispatch, Settings};
pub use engine::Isa;
pub use latitude::{Author, Doubt, Latitude, Trace, Writer};
pub use scalar::identity;
