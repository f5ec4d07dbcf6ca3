//! Passes that take away what a target lacks.

pub mod atomics;
pub mod debug;
pub mod exits;
pub mod expand;
pub mod maths;
pub mod narrow;
pub mod pointers;
pub mod scalarize;
pub mod subgroups;
pub mod widen;
pub mod words;
pub mod zeroed;
