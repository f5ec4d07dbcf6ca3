//! WGSL shaders: their names, their faults and their safety on devices.

use crate::harness::Suite;

pub fn add(_suite: &mut Suite) {}
