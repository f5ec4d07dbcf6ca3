//! Lessons, and the marking of their exercises. The course is the Markdown files in `examples/lessons`.

mod exam;
mod lesson;
mod operations;
mod probe;

pub use exam::{CHECKS, Exam};
pub use lesson::{Block, Lesson};

/// The folder `examples`, so that an installed binary has it at hand.
pub static EXAMPLES: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/examples");
