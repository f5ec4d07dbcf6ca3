//! Legal results that a check must not call miscompiles.

use crate::harness::Suite;

pub fn add(_suite: &mut Suite) {}
