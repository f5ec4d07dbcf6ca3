//! NVIDIA's assembler, which needs no GPU. It runs nothing, so all that it can show is that it takes the PTX.

use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use sxir_grammar::Diagnostic;

use crate::outside::checked_output;

pub(crate) fn version() -> Result<String, Diagnostic> {
    static VERSION: OnceLock<Option<String>> = OnceLock::new();
    let found = VERSION.get_or_init(|| {
        let said = Command::new("ptxas").arg("--version").output().ok()?.stdout;
        Some(format!(
            "ptxas {}",
            String::from_utf8_lossy(&said)
                .split_whitespace()
                .rfind(|word| word.starts_with('V'))
                .unwrap_or_default()
        ))
    });
    let missing = Diagnostic::new("there is no `ptxas` on the PATH")
        .note("it is part of the CUDA toolkit, and of conda-forge's `cuda-nvcc-tools`");
    found.clone().ok_or(missing.unsupported())
}

pub(crate) fn assemble(ptx: String, time_limit: Duration) -> Result<(), Diagnostic> {
    let mut command = Command::new("ptxas");
    command.args(["-arch", "sm_75", "-o", if cfg!(windows) { "NUL" } else { "/dev/null" }, "-"]);
    checked_output("ptxas", command, ptx.into_bytes(), time_limit).map(drop)
}
