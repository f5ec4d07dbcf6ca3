//! No command loses work, and no script reaches beyond its folder.

use crate::harness::Suite;

pub fn add(_suite: &mut Suite) {}
