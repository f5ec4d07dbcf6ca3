//! Endless loops, and long ones that end.

use crate::harness::Suite;

pub fn add(_suite: &mut Suite) {}
