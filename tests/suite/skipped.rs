//! The note that ends a run of the tests: which were skipped, and how to get what they need.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use sxir::grammar::count;

/// How many tests were skipped for want of each thing.
#[derive(Default)]
pub struct Skipped(BTreeMap<&'static str, usize>);

impl Skipped {
    pub fn add(&mut self, need: &'static str) {
        *self.0.entry(need).or_default() += 1;
    }

    /// Leaves the note for the package in `tests/summary`, which prints it after every other test.
    pub fn leave_note(&self) {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("skipped.txt");
        std::fs::write(path, self.note()).expect("the note can be written");
    }

    fn note(&self) -> String {
        if self.0.is_empty() {
            return "\nNo test was skipped.\n".to_owned();
        }
        let total: usize = self.0.values().sum();
        let mut note = format!("\nSkipped {}, because this machine lacks something:\n", count(total, "test"));
        for (need, tests) in &self.0 {
            let _ = writeln!(note, "{tests:6} need {need}: {}", how_to_get(need));
        }
        note + "On Debian with micromamba, `eval \"$(.ci/install-tools)\"` provides all the software.\n"
    }
}

fn how_to_get(need: &str) -> &'static str {
    match need {
        "cuda" => "use a machine with an NVIDIA GPU and its driver",
        "AVX2 without AVX-512" => "use such a processor, since these driver bugs show on no other",
        "vulkan" => "install a Vulkan driver; Debian's `mesa-vulkan-drivers` needs no GPU",
        "glslang" => "install Debian's `glslang-tools`, or the Vulkan SDK",
        "spirv-opt" => "install Debian's `spirv-tools`, or the Vulkan SDK",
        "slangc" => "install Slang, or the Vulkan SDK",
        "ptxas" => "install the CUDA toolkit, or conda-forge's `cuda-nvcc-tools`",
        _ if need.contains("validation") => "install Debian's `vulkan-validationlayers`, or the Vulkan SDK",
        _ => "`.ci/install-tools` installs it",
    }
}
