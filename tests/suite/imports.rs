//! What imports must accept and refuse: optimised SPIR-V, each shader compiler, and specialization constants.

#[cfg(unix)]
mod compilers;
mod control_flow;
#[cfg(unix)]
mod hlsl;
mod optimised;
mod specialization;

use crate::harness::Suite;

pub fn add(suite: &mut Suite) {
    #[cfg(unix)]
    compilers::add(suite);
    #[cfg(unix)]
    hlsl::add(suite);
    optimised::add(suite);
    specialization::add(suite);
}
