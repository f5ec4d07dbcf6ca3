//! Legal results that a check must not call miscompiles, and the wrong results beside them that it must still catch.

mod coherence;
mod divergence;
mod floats;
mod lanes;
mod stand_in;

use crate::harness::Suite;

pub fn add(suite: &mut Suite) {
    coherence::add(suite);
    divergence::add(suite);
    floats::add(suite);
    lanes::add(suite);
}
