//! The commands and their options.

mod groups;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum, value_parser};
pub use groups::{Changes, Files, Launch, Machine, Shaders, TimeLimit};
use groups::{assignment, seconds, word};

use crate::analysis::Analysis;
use crate::device::{Api, DeviceName};
use crate::session::{Evidence, Show};

/// Each command's help ends with its own. They work in order, in the folder that the first one makes.
const EXAMPLES: &str = "\
sxir examples -o .
sxir examples saxpy
sxir run saxpy.sexp
sxir run shaders/collatz.wgsl --data 'numbers=(iota 64 :from 1)'
sxir check softmax.sexp --on cpu --passes O
sxir record latitude.sexp -o mine.json
sxir sweep latitude.sexp
sxir range saxpy.sexp --of y --count 4
sxir debug shaders/race.wgsl
sxir timeline reduce.sexp -o reduce.svg
sxir profile transpose.sexp
sxir picture blur.sexp --of blurred -o blurred.png
sxir fuzz --on cpu --count 20
sxir reduce shaders/race.wgsl --on cpu -o small.sexp
sxir verify saxpy.sexp shaders/collatz.wgsl
sxir fmt --check saxpy.sexp
sxir import shaders/matvec.comp
sxir opt shaders/matvec.comp --show diff
sxir analyse uniformity reduce.sexp
sxir gradient gradient-descent.sexp loss
sxir rules rules.sexp
sxir starter shaders/matvec.comp -o mine.sexp
sxir emit spirv saxpy.sexp -o saxpy.spv
sxir emit ptx saxpy.sexp --beside
sxir grade lessons/02-kernel.md
sxir devices
sxir completions bash";

pub fn command() -> clap::Command {
    Arguments::command().mut_subcommands(|command| {
        let own = EXAMPLES.lines().filter(|line| line.split(' ').nth(1) == Some(command.get_name()));
        let text = String::from_iter(own.map(|line| format!("\n  {line}")));
        command.after_help(format!("Examples, where `sxir examples -o .` has been run:{text}"))
    })
}

const EXIT_CODES: &str = "\
Exit codes:
  0  Everything held, a fault that the script expects included
  1  The program ran and is at fault: a failed expectation, a kernel fault, a mismatch, a fuzz finding
  2  Bad input or usage, including a module that does not verify; or a bug in sxir itself
  3  Valid, but not possible here: a feature or a device is missing";

/// A GPU IR workbench. With no command it is a REPL, where `(lesson)` starts a course.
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
        /// Also judge a record (.json), a dump of a buffer ([NAME=]FILE, as .npy, .npz, text or raw), or another module or shader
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
    Sweep(Script),
    /// With no GPU, print what any Vulkan device, or --target, may legally give for each output
    Range {
        #[command(flatten)]
        part: Part,
        #[command(flatten)]
        script: Script,
    },
    /// Start the REPL with a script's last dispatch paused: at its fault, if it has one
    Debug {
        /// A script or a shader
        file: PathBuf,
        #[command(flatten)]
        machine: Machine,
        #[command(flatten)]
        shaders: Shaders,
        #[command(flatten)]
        launch: Launch,
    },
    /// Draw one workgroup of a script's last dispatch, lanes against time
    Timeline {
        /// Which workgroup, with x running fastest
        #[arg(long, value_name = "N", default_value_t = 0)]
        group: u32,
        /// The most rows to draw [default: 60, or 1000 in a file]
        #[arg(long, value_name = "N")]
        rows: Option<u32>,
        /// An .svg file to write, in place of standard output
        #[arg(short, long, value_name = "OUT")]
        output: Option<PathBuf>,
        #[command(flatten)]
        script: Script,
    },
    /// Print each line of a script's last dispatch with its executions, busy lanes, coalescing and bank conflicts
    Profile(Script),
    /// Draw a buffer or an image once a script has run, or where it differs from another
    Picture {
        /// The buffer or the image
        #[arg(long, value_name = "NAME")]
        of: String,
        /// Elements in a row [default: the image's own, or about as many as rows]
        #[arg(long, value_name = "N")]
        width: Option<u32>,
        /// Another buffer, a device, or an .npy or .png file
        #[arg(long, value_name = "OTHER")]
        against: Option<String>,
        /// A .png file to write, in place of standard output
        #[arg(short, long, value_name = "OUT")]
        output: Option<PathBuf>,
        #[command(flatten)]
        script: Script,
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
        limit: TimeLimit,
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
    Starter(Starter),
    /// Write a module as SPIR-V or PTX
    Emit(Emit),
    /// Mark answers to a lesson's exercise; or with none, test the lesson on its own answers
    Grade(Grade),
    /// List the examples and lessons that are built in, print one, or write them all to a folder
    Examples {
        /// One to print
        #[arg(conflicts_with = "output")]
        name: Option<String>,
        /// A folder to write them to. No file is replaced
        #[arg(short, long, value_name = "FOLDER")]
        output: Option<PathBuf>,
    },
    /// Print a script that teaches a shell to complete sxir's commands
    Completions { shell: clap_complete::Shell },
    /// List this machine's devices
    Devices {
        /// Print an object for each Vulkan or CUDA device, with all that it offers
        #[arg(long)]
        json: bool,
    },
    /// Mark one answer for another sxir process
    #[command(hide = true)]
    Marker,
    /// Run a driver for another sxir process
    #[command(hide = true)]
    Worker {
        #[arg(value_parser = word::<Api>)]
        api: Api,
        #[arg(long)]
        validate: bool,
    },
}

/// What is run on the reference, for a command to look into.
#[derive(Args)]
pub struct Script {
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    pub machine: Machine,
    #[command(flatten)]
    pub launch: Launch,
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
    pub limit: TimeLimit,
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
pub struct Grade {
    /// A lesson's file, or its number in the course
    pub lesson: PathBuf,
    /// Answers, or folders to search for .sexp files
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Chooses the random inputs of the trials. `(submit)` uses 0, so students can know those
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// How long each answer has [default: 10, or 20 times what the model answer takes]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub time_limit: Option<Duration>,
    /// Print one object a line for each answer
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Starter {
    /// A file, or - for standard input
    pub file: PathBuf,
    /// Where to write, in place of standard output
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// Overwrite a script that is there already
    #[arg(long)]
    pub replace: bool,
    #[command(flatten)]
    pub limit: TimeLimit,
    #[command(flatten)]
    pub shaders: Shaders,
}

#[derive(Args)]
pub struct Emit {
    pub format: Output,
    /// Print each instruction beside what it became
    #[arg(long)]
    pub beside: bool,
    #[command(flatten)]
    pub conversion: Conversion,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Output {
    Spirv,
    Spvasm,
    Ptx,
}
