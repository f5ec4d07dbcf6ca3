//! Prints the main suite's note on the tests that it skipped.
//!
//! Cargo runs packages in the order of their names, and the main suite comes first. This package comes last, so that the note
//! is the last thing on the screen.

use std::fs;
use std::path::Path;

fn main() {
    let note = Path::new(env!("CARGO_TARGET_TMPDIR")).join("skipped.txt");
    if let Ok(text) = fs::read_to_string(&note) {
        print!("{text}");
        let _ = fs::remove_file(note);
    }
}
