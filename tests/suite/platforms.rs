//! Real GPUs and other systems, played by stand-in drivers.

use crate::harness::Suite;

pub fn add(_suite: &mut Suite) {}
