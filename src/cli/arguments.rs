//! The commands and their options.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use sxir_grammar::Word;
use sxir_grammar::target::Environment;
use sxir_interp::Settings;

use crate::device::{Api, DeviceName};

const EXIT_CODES: &str = "\
Exit codes:
  0  Everything held, a fault that the script expects included
  1  The program ran and is at fault: a failed expectation, a kernel fault, a mismatch
  2  Bad input or usage, including a module that does not verify
  3  Valid, but not possible here: a feature or a device is missing";

/// A GPU IR workbench. With no command it is a REPL.
#[derive(Parser)]
#[command(name = "sxir", version, after_help = EXIT_CODES, args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run scripts on one device, and test their expectations
    Run {
        #[command(flatten)]
        files: Files,
        /// cpu (the reference), vulkan, cuda, vulkan:1 and so on
        #[arg(long, value_name = "DEVICE", default_value = "cpu")]
        on: DeviceName,
        /// Do not track undefined values; every other check stays
        #[arg(long)]
        fast: bool,
        #[command(flatten)]
        machine: Machine,
    },
    /// Run scripts on the reference, and judge every dispatch after the passes and on devices
    Check {
        #[command(flatten)]
        files: Files,
        /// The devices to judge [default: all that there are]
        #[arg(long, value_name = "DEVICE,...", value_delimiter = ',')]
        on: Vec<DeviceName>,
        #[command(flatten)]
        machine: Machine,
    },
    /// Read and verify scripts without running them
    Verify {
        #[command(flatten)]
        files: Files,
        /// [default: one for each core]
        #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
        threads: Option<u16>,
    },
    /// Lay files out afresh, in place; comments and shorthand stay
    Fmt {
        /// Files, folders to search for .sexp files, or - for standard input
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Change nothing, and exit with 1 if anything would change
        #[arg(long)]
        check: bool,
    },
    /// Print a script with its module as canonical text
    Import(Text),
    /// The same, after passes (by default, O)
    Opt(Text),
    /// Write a script's module as SPIR-V or PTX
    Emit(Emit),
    /// List this machine's devices
    Devices {
        /// Print an object for each Vulkan or CUDA device, with all that it offers
        #[arg(long)]
        json: bool,
    },
    /// Run a driver for another sxir process
    #[command(hide = true)]
    Worker {
        #[arg(value_parser = |word: &str| Api::from_word(word).ok_or("no such API"))]
        api: Api,
        #[arg(long)]
        validate: bool,
    },
}

#[derive(Args)]
pub struct Files {
    /// Files, folders to search for .sexp files, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Print one object a line for each file
    #[arg(long)]
    pub json: bool,
}

/// How dispatches run.
#[derive(Args)]
pub struct Machine {
    /// Passes to run first, such as inline,fold; O is the standard pipeline
    #[arg(long, value_name = "PASS,...")]
    pub passes: Option<String>,
    /// Lanes in a subgroup on the reference: a power of two up to 128
    #[arg(long, value_name = "N", default_value_t = Settings::default().subgroup_size, value_parser = subgroup_size)]
    pub subgroup_size: u32,
    /// [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Loop trips after which the reference calls a kernel hung, counted for each 32 lanes of a batch
    #[arg(long, value_name = "N", default_value_t = Settings::default().max_trips)]
    pub max_trips: u64,
    /// How long a driver has for one dispatch
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    pub time_limit: Duration,
    /// Run Vulkan under the Khronos validation layer, and fail on whatever it says
    #[arg(long)]
    pub validate: bool,
}

#[derive(Args)]
pub struct Conversion {
    /// A file, or - for standard input
    pub file: PathBuf,
    /// Where to write, in place of standard output
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// Passes to run first, such as inline,fold; O is the standard pipeline
    #[arg(long, value_name = "PASS,...")]
    pub passes: Option<String>,
}

#[derive(Args)]
pub struct Text {
    #[command(flatten)]
    pub conversion: Conversion,
    /// Print flat SSA, one instruction a line
    #[arg(long)]
    pub flat: bool,
}

#[derive(Args)]
pub struct Emit {
    pub format: Output,
    #[command(flatten)]
    pub conversion: Conversion,
    /// spv1.0 to spv1.6, or vulkan1.0 to vulkan1.4
    #[arg(long, value_name = "ENV", default_value = "vulkan1.3")]
    pub target_env: Environment,
    /// Write the SPIR-V that this Vulkan device is sent, with its features and float modes
    #[arg(long, value_name = "DEVICE", conflicts_with = "target_env")]
    pub on: Option<DeviceName>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Output {
    Spirv,
    Spvasm,
    Ptx,
}

fn subgroup_size(text: &str) -> Result<u32, &'static str> {
    text.parse()
        .ok()
        .filter(|&size| Settings::is_subgroup_size(size))
        .ok_or("it must be 1, 2, 4, 8, 16, 32, 64 or 128")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .filter(|seconds| (0.001..=1e9).contains(seconds))
        .map(Duration::from_secs_f64)
        .ok_or("it must be a positive number")
}
