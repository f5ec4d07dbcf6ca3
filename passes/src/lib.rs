//! Passes: functions from a verified module to another.
//!
//! - `optimise` and [`rules`] leave one that means the same, and is smaller or faster.
//! - `lower` takes away what a target lacks, so that the emitters can be one-to-one and the hard parts can be tested on
//!   the interpreter.
//! - `harden` gives a meaning to what is undefined, and `autodiff` adds derivatives.
//! - `tidy` makes an imported module read well.
//!
//! `catalogue` lists them all, and a [`Pipeline`] runs them.

mod analysis;
mod autodiff;
mod catalogue;
mod copy;
mod harden;
mod lower;
mod optimise;
mod pipeline;
mod retype;
mod rewrite;
pub mod rules;
mod tidy;

pub use analysis::instructions;
pub use autodiff::derive;
pub use catalogue::{PASSES, PIPELINES, Pass, Purpose};
pub use harden::bounds::make_robust;
pub use lower::atomics::update_atomically;
pub use optimise::unused::keep_only;
pub use pipeline::{Fired, Pipeline};
pub use rewrite::{rewrite, substitute};
pub use tidy::tidy;
