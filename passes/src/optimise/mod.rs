//! Passes that make a module smaller or faster. None changes a bit of a defined result.
//!
//! None moves or merges an operation whose result depends on which lanes run it, and none runs an operation that can
//! fault where it would not have run. They may remove a fault, or give an undefined value a definition.

pub mod control;
pub mod dce;
pub mod fold;
pub mod gvn;
pub mod inline;
pub mod licm;
pub mod loads;
pub mod localize;
pub mod mem2reg;
pub mod outline;
pub mod paths;
pub mod sccp;
pub mod specialize;
pub mod sroa;
pub mod stores;
pub mod unroll;
pub mod unused;
