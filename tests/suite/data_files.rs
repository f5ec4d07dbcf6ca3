//! Data in text, NumPy and PNG files.

use crate::harness::Suite;

pub fn add(_suite: &mut Suite) {}
