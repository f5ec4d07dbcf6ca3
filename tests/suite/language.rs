//! Mistakes that the language must not pass in silence.

use crate::harness::Suite;

pub fn add(_suite: &mut Suite) {}
