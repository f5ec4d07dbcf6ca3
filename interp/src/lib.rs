//! What a module means.
//!
//! - `scalar` has the few primitive operations, each written once as a Rust closure.
//! - [`recipe`] defines every other operation in terms of those.
//! - `compile` turns a kernel into a flat list of steps on scalars, with its calls expanded.
//! - `engine` takes a batch of whole workgroups through each step, with a row for each value and a mask
//!   for control. Undefined values, races and ranges are layers on it, and its `hang` finds the loops that do not end.
//! - `race` finds data races, and `range` works out what a target may legally compute.
//! - `observe` shows a run to an [`Observer`], an instruction at a time.
//! - `vary` has other ways to run a kernel that are just as legal.
//! - [`Dispatch`] shares the batches out among threads.
//!
//! The interpreter never runs a pass: it is what the passes are checked against.

mod binding;
mod buffer;
mod compile;
mod dispatch;
mod engine;
mod monitor;
mod names;
mod observe;
mod outline;
mod program;
mod race;
mod range;
pub mod recipe;
mod scalar;
mod vary;

pub use binding::{Addressed, Border, Bound, Compare, Filter, Output, Sampler, Texels, View, Wrap};
pub use buffer::Buffer;
pub use dispatch::{Allowed, Budget, Dispatch, Measured, Settings, Work};
pub use engine::Isa;
pub use monitor::Monitor;
pub use observe::{Moment, Observer, Seen, Touch};
pub use range::{Author, Bounds, Doubt, Effect, Freedom, Latitude, Range, Ranges, Writer};
pub use scalar::identity;
pub use vary::{Order, Variation};
