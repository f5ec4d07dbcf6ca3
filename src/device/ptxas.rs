//! NVIDIA's assembler, which needs no GPU. It runs nothing, so all that it can show is that it takes the PTX.

use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use sxir_grammar::Diagnostic;

use crate::outside::checked_output;
use crate::process;

const VERSION_TIME_LIMIT: Duration = Duration::from_secs(30);

pub(crate) fn version() -> Result<String, Diagnostic> {
    static VERSION: OnceLock<Result<String, Diagnostic>> = OnceLock::new();
    VERSION.get_or_init(ask_for_version).clone()
}

fn ask_for_version() -> Result<String, Diagnostic> {
    let mut command = Command::new("ptxas");
    command.arg("--version");
    let output = process::run(command, Vec::new(), VERSION_TIME_LIMIT).map_err(|error| {
        let message = match error {
            process::ProcessError::NotFound => "there is no `ptxas` on the PATH".to_owned(),
            other => format!("`ptxas` {other}"),
        };
        Diagnostic::new(message)
            .note("it is part of the CUDA toolkit, and of conda-forge's `cuda-nvcc-tools`")
            .unsupported()
    })?;
    let text = String::from_utf8_lossy(&output.stdout);
    let number = text.split_whitespace().rfind(|word| word.starts_with('V'));
    Ok(format!("ptxas {}", number.unwrap_or_default()))
}

pub(crate) fn assemble(ptx: String, time_limit: Duration) -> Result<(), Diagnostic> {
    let folder = tempfile::tempdir().map_err(|error| {
        Diagnostic::new(format!("cannot make a temporary folder for `ptxas`: {error}")).unsupported()
    })?;
    let mut command = Command::new("ptxas");
    command.args(["-arch", "sm_75", "-", "-o"]).arg(folder.path().join("kernel.cubin"));
    checked_output("ptxas", command, ptx.into_bytes(), time_limit).map(drop)
}
