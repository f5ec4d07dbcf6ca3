//! Passes that give a meaning to what is undefined. They leave alone what a correct kernel computes, unless one of its
//! loops passes its bound.

pub mod arithmetic;
pub mod bounds;
mod images;
pub mod loops;
pub mod memory;
pub mod shuffles;
