//! Differential fuzzing.
//!
//! [`generate`] makes a [`Specimen`] of a seed. Each [`Suspect`] is held against the reference on it, and one that fails is
//! shrunk by [`reduce`] and saved as a finding. A [`Campaign`] does that for a range of seeds.

mod amber;
mod campaign;
mod culprit;
mod finding;
mod generate;
mod reduce;
mod specimen;
mod suspect;

pub use campaign::{Campaign, Summary};
pub use culprit::Culprit;
pub use finding::Finding;
pub(crate) use finding::{command, quoted_for_shell};
pub use generate::{generable, generate};
pub use reduce::reduce;
pub use specimen::Specimen;
use suspect::test_afresh;
pub use suspect::{Failure, Suspect, suspects, test};
