//! The commands and their options.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use sxir_grammar::target::Environment;
use sxir_grammar::{FaultCode, Stage, Word, list_of};
use sxir_interp::{Allowed, Settings};

use crate::analysis::Analysis;
use crate::device::{Api, DeviceName};
use crate::import::{self, Language};
use crate::outside::Tool;
use crate::session::{Evidence, Show};
use crate::target::Description;

const EXIT_CODES: &str = "\
Exit codes:
  0  Everything held, a fault that the script expects included
  1  The program ran and is at fault: a failed expectation, a kernel fault, a mismatch, a fuzz finding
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
    /// Run scripts, or a shader with --data, on one device, and test their expectations
    Run {
        /// cpu (the reference), vulkan, cuda, vulkan:1 and so on
        #[arg(long, value_name = "DEVICE", default_value = "cpu")]
        on: DeviceName,
        /// Do not track races or undefined values; every other check stays
        #[arg(long)]
        fast: bool,
        #[command(flatten)]
        machine: Machine,
        #[command(flatten)]
        files: Files,
        #[command(flatten)]
        launch: Launch,
    },
    /// Run scripts on the reference, and judge every dispatch after the passes and on devices
    Check {
        /// The devices to judge [default: all that there are]
        #[arg(long, value_name = "DEVICE,...", value_delimiter = ',')]
        on: Vec<DeviceName>,
        /// Also judge a record (.json), a dump of a buffer ([NAME=]FILE, as .npy or raw), or another module or shader
        #[arg(long, value_name = "FILE", value_parser = |text: &str| Ok::<_, String>(Evidence::from(text)))]
        against: Vec<Evidence>,
        #[command(flatten)]
        machine: Machine,
        #[command(flatten)]
        files: Files,
        #[command(flatten)]
        launch: Launch,
    },
    /// Check a script on this machine's devices, and save what they gave, for `check --against` to judge anywhere
    Record {
        /// The devices to record [default: all that there are]
        #[arg(long, value_name = "DEVICE,...", value_delimiter = ',')]
        on: Vec<DeviceName>,
        /// Where to write the record, which ends in .json
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
        #[command(flatten)]
        machine: Machine,
        #[command(flatten)]
        files: Files,
        #[command(flatten)]
        launch: Launch,
    },
    /// With no GPU, say which differences between devices change the answer: subgroup size, order, fusing, flushing
    Sweep {
        #[command(flatten)]
        machine: Machine,
        #[command(flatten)]
        files: Files,
        #[command(flatten)]
        launch: Launch,
    },
    /// With no GPU, print what any Vulkan device, or --target, may legally give for each output
    Range {
        #[command(flatten)]
        part: Part,
        #[command(flatten)]
        machine: Machine,
        #[command(flatten)]
        files: Files,
        #[command(flatten)]
        launch: Launch,
    },
    /// Make random kernels, judge the passes, tools and devices on them, and save each failure reduced
    Fuzz(Fuzz),
    /// Shrink a script that faults, or that fails a check with these options
    Reduce(Reduce),
    /// Read and verify scripts and shaders without running them
    Verify {
        /// [default: one for each core]
        #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
        threads: Option<u16>,
        #[command(flatten)]
        files: Files,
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
    /// Print a script or a shader as canonical text
    Import(Text),
    /// The same, after passes (by default, O)
    Opt(Text),
    /// Print which values may differ between invocations, or a graph for Graphviz
    #[command(alias = "analyze")]
    Analyse {
        /// uniformity, cfg, dominators or calls
        #[arg(value_parser = word::<Analysis>)]
        analysis: Analysis,
        /// Only this function
        #[arg(long, value_name = "NAME")]
        func: Option<String>,
        #[command(flatten)]
        conversion: Conversion,
    },
    /// Test a function's derivatives against finite differences
    Gradient(Gradient),
    /// Test a file of rewrite rules, or print and test the built-in ones
    Rules {
        /// [default: the built-in rules]
        file: Option<PathBuf>,
    },
    /// Write a script to start from, for a shader or a module
    Starter {
        /// A file, or - for standard input
        file: PathBuf,
        /// Where to write, in place of standard output
        #[arg(short, long, value_name = "OUT")]
        output: Option<PathBuf>,
        #[command(flatten)]
        shaders: Shaders,
    },
    /// Write a module as SPIR-V or PTX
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
        #[arg(value_parser = word::<Api>)]
        api: Api,
        #[arg(long)]
        validate: bool,
    },
}

#[derive(Args)]
pub struct Files {
    /// Files, folders to search for scripts, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Print one object a line for each file
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub shaders: Shaders,
}

#[derive(Args)]
pub struct Fuzz {
    /// The first seed. Each program has the next
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Stop after so many programs [default: at Ctrl-C]
    #[arg(long, value_name = "N")]
    pub count: Option<u64>,
    /// Start no program after so long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub time: Option<Duration>,
    /// The devices to judge: cpu for none, or ptxas to assemble the PTX [default: all that there are]
    #[arg(long, value_name = "DEVICE,...", value_delimiter = ',')]
    pub on: Vec<DeviceName>,
    /// Where findings go. It is made only if there are any
    #[arg(long, value_name = "DIR", default_value = "findings")]
    pub out: PathBuf,
    /// How long one finding may be reduced for
    #[arg(long, value_name = "SECONDS", default_value = "20", value_parser = seconds)]
    pub reduce_time: Duration,
    /// Print the summary as one object
    #[arg(long)]
    pub json: bool,
    /// Only print the script for --seed
    #[arg(long)]
    pub print: bool,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Args)]
pub struct Reduce {
    /// A script or a shader, or - for standard input
    pub file: PathBuf,
    /// Where to write, in place of standard output: a .sexp or an .amber file
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// The devices to look for a failure on [default: all that there are]
    #[arg(long, value_name = "DEVICE,...", value_delimiter = ',')]
    pub on: Vec<DeviceName>,
    /// Give the best so far after so long
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    pub time: Duration,
    #[command(flatten)]
    pub machine: Machine,
    #[command(flatten)]
    pub shaders: Shaders,
    #[command(flatten)]
    pub launch: Launch,
}

/// Some of the outputs.
#[derive(Args)]
pub struct Part {
    /// Only this buffer
    #[arg(long, value_name = "NAME")]
    pub of: Option<String>,
    /// From this element on: 100, or '(3 :position)'
    #[arg(long, value_name = "PATH")]
    pub at: Option<String>,
    /// Scalars of each buffer to list [default: 16]
    #[arg(long, value_name = "N")]
    pub count: Option<u32>,
}

/// How shaders are compiled.
#[derive(Args)]
#[command(next_help_heading = "Shaders")]
pub struct Shaders {
    /// The entry point [default: main for GLSL and HLSL, and otherwise all]
    #[arg(short, long, value_name = "NAME")]
    entry: Option<String>,
    /// A macro for GLSL or HLSL, or the value of a WGSL override
    #[arg(short = 'D', long = "define", value_name = "NAME[=VALUE]", value_parser = define)]
    defines: Vec<String>,
    /// A folder to search for includes, after the shader's own
    #[arg(short = 'I', long = "include", value_name = "FOLDER")]
    includes: Vec<PathBuf>,
    /// sexp, amber, spirv, spvasm, glsl, hlsl or wgsl [default: by the file's ending]
    #[arg(long, value_parser = word::<Language>)]
    language: Option<Language>,
    /// For GLSL and HLSL [default: by the file's ending, or else compute]
    #[arg(long, value_parser = word::<Stage>)]
    stage: Option<Stage>,
    /// spv1.0 to spv1.6, or vulkan1.0 to vulkan1.4: what to compile shaders for, and for `emit` what to write
    #[arg(long, value_name = "ENV")]
    pub target_env: Option<Environment>,
}

impl Shaders {
    pub fn options(&self) -> import::Options {
        let Self { entry, defines, includes, language, stage, target_env } = self;
        let (entry, defines, includes) = (entry.clone(), defines.clone(), includes.clone());
        import::Options {
            language: *language,
            stage: *stage,
            entry,
            defines,
            includes,
            environment: *target_env,
        }
    }
}

/// A dispatch that the command line gives.
#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "A shader with no script")]
pub struct Launch {
    /// Fill a buffer, a field or an image: n=1000, 'x=(iota 1000)', x=x.npy, photo=in.png
    #[arg(long, value_name = "NAME=VALUES", value_parser = assignment)]
    pub data: Vec<(String, String)>,
    /// Set a specialization constant
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub specialize: Vec<(String, String)>,
    /// How many workgroups to dispatch [default: 1]
    #[arg(long, value_name = "X[,Y[,Z]]", value_delimiter = ',')]
    pub groups: Vec<u32>,
    /// Write a buffer as .npy or .bin, or an image as .png [default: print what the kernel can write]
    #[arg(long, value_name = "NAME=FILE", value_parser = assignment)]
    pub save: Vec<(String, String)>,
}

/// How dispatches run.
#[derive(Args)]
pub struct Machine {
    /// Lanes in a subgroup on the reference: a power of two up to 128
    #[arg(long, value_name = "N", default_value_t = Settings::default().subgroup_size, value_parser = subgroup_size)]
    pub subgroup_size: u32,
    /// [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Loop trips after which the reference calls a kernel hung, counted for each 32 lanes of a batch
    #[arg(long, value_name = "N", default_value_t = Settings::default().max_trips)]
    pub max_trips: u64,
    /// Make these faults only warnings: race, uninit, or undefined for an undefined value
    #[arg(long, value_name = "CODE,...", value_delimiter = ',', value_parser = Allowed::code)]
    pub allow: Vec<FaultCode>,
    /// Run Vulkan under the Khronos validation layer, and fail on whatever it says
    #[arg(long)]
    pub validate: bool,
    #[command(flatten)]
    pub changes: Changes,
}

/// What a module goes through.
#[derive(Args)]
#[command(next_help_heading = "Passes")]
pub struct Changes {
    /// Passes to run first, such as inline,gvn; O optimises, and harden defines what is undefined
    #[arg(long, value_name = "PASS,...")]
    pub passes: Option<String>,
    /// A file of rewrite rules, for the passes `simplify` and `rules`
    #[arg(long, value_name = "FILE")]
    pub rules: Vec<PathBuf>,
    /// Then lower for this: vulkan1.0 to vulkan1.4, spv1.0 to spv1.6, ptx, or a device such as vulkan:0
    #[arg(long, value_name = "TARGET")]
    target: Option<String>,
    /// The only optional features that the target has, such as shaderInt16 or Float64
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    capabilities: Option<Vec<String>>,
    /// What the target lacks: features, maths, matrices, or operations such as packed-dot
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    without: Vec<String>,
    /// Then pipe the module through a shell command, as binary SPIR-V
    #[arg(long, value_name = "COMMAND")]
    through: Vec<String>,
    /// The same, as s-expressions
    #[arg(long, value_name = "COMMAND", conflicts_with = "through")]
    through_text: Vec<String>,
    /// How long that command has, and a driver for one dispatch
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    pub time_limit: Duration,
}

impl Changes {
    pub fn target(&self) -> Description {
        Description {
            base: self.target.clone(),
            capabilities: self.capabilities.clone(),
            without: self.without.clone(),
        }
    }

    pub fn tools(&self) -> Vec<Tool> {
        let (is_text, time_limit) = (self.through.is_empty(), self.time_limit);
        let commands = self.through.iter().chain(&self.through_text);
        commands.map(|command| Tool { command: command.clone(), is_text, time_limit }).collect()
    }
}

#[derive(Args)]
pub struct Gradient {
    /// A script, which is run first, or a shader
    pub file: PathBuf,
    pub func: String,
    /// The scalars of its parameters [default: three seeded points]
    #[arg(long, value_name = "X,...", value_delimiter = ',', allow_hyphen_values = true)]
    pub at: Vec<String>,
    /// The most trips of a loop whose trips are not known [default: 64]
    #[arg(long, value_name = "N")]
    pub trips: Option<u32>,
    /// Test this function of your own in the place of reverse mode's
    #[arg(long, value_name = "GRADIENT")]
    pub against: Option<String>,
    #[command(flatten)]
    pub shaders: Shaders,
}

#[derive(Args)]
pub struct Conversion {
    /// A file, or - for standard input
    pub file: PathBuf,
    /// Where to write, in place of standard output
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// Give a specialization constant a new default, which the pass `specialize` fixes
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub specialize: Vec<(String, String)>,
    /// After each pass, print to standard error its counts and time, and also a diff or the module
    #[arg(long, value_name = "counts|diff|module", value_parser = word::<Show>)]
    pub show: Option<Show>,
    #[command(flatten)]
    pub changes: Changes,
    #[command(flatten)]
    pub shaders: Shaders,
}

#[derive(Args)]
pub struct Text {
    /// Print flat SSA, one instruction a line
    #[arg(long)]
    pub flat: bool,
    /// Head each statement with the line of source that it came from
    #[arg(long)]
    pub lines: bool,
    #[command(flatten)]
    pub conversion: Conversion,
}

#[derive(Args)]
pub struct Emit {
    pub format: Output,
    #[command(flatten)]
    pub conversion: Conversion,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Output {
    Spirv,
    Spvasm,
    Ptx,
}

fn word<W: Word>(text: &str) -> Result<W, String> {
    W::from_word(text).ok_or_else(|| format!("it must be {}", list_of(W::words(), "or")))
}

fn define(text: &str) -> Result<String, &'static str> {
    Some(text.to_owned())
        .filter(|text| !text.is_empty() && !text.contains(char::is_control))
        .ok_or("it must be NAME or NAME=VALUE, on one line")
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("it must have an `=`")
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
