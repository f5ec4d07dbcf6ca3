//! What imports must accept and refuse: optimised SPIR-V, and each shader compiler.

use crate::harness::Suite;

pub fn add(_suite: &mut Suite) {}
