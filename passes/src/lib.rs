//! Passes: functions from a verified module to another that means the same.
//!
//! Some optimise. The others, in `lower`, take away what a target lacks, so that the emitters can be
//! one-to-one and the hard parts can be tested on the interpreter.

mod dce;
mod fold;
mod inline;
mod lower;
mod mem2reg;
mod pipeline;
mod rewrite;
mod tidy;

pub use dce::keep_only;
pub use lower::atomics::update_atomically;
pub use pipeline::{PASSES, PIPELINES, Pass, Pipeline};
pub use tidy::tidy;
