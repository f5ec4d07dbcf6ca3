//! The options that several commands have, and how their values are read.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, value_parser};
use sxir_grammar::target::Environment;
use sxir_grammar::{FaultCode, Stage, Word, list_of};
use sxir_interp::{Allowed, Settings};

use crate::import::{self, Language};
use crate::outside::Tool;
use crate::target::Description;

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
    /// sexp, amber, spirv, spvasm, glsl, hlsl, slang or wgsl [default: by the file's ending]
    #[arg(long, value_parser = word::<Language>)]
    language: Option<Language>,
    /// For GLSL and HLSL [default: by the file's ending, or else compute]
    #[arg(long, value_parser = word::<Stage>)]
    stage: Option<Stage>,
    /// Make HLSL's `half` and `min16` types 16 bits wide
    #[arg(long = "enable-16bit-types")]
    has_16bit_types: bool,
    /// spv1.0 to spv1.6, or vulkan1.0 to vulkan1.4: what to compile shaders for, and for `emit` what to write
    #[arg(long, value_name = "ENV")]
    pub target_env: Option<Environment>,
}

impl Shaders {
    pub fn options(&self) -> import::Options {
        let Self { entry, defines, includes, language, stage, has_16bit_types, target_env } = self;
        let (entry, defines, includes) = (entry.clone(), defines.clone(), includes.clone());
        import::Options {
            language: *language,
            stage: *stage,
            entry,
            defines,
            includes,
            environment: *target_env,
            has_16bit_types: *has_16bit_types,
            ..import::Options::default()
        }
    }
}

/// A dispatch that the command line gives.
#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "A shader with no script")]
pub struct Launch {
    /// Fill a buffer, a field or an image: n=1000, 'x=(iota 1000)', x=x.npy, x=x.csv, photo=in.png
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
    /// Call a kernel hung after N loop iterations, counted for each 32 lanes of a batch [default: a budget of work]
    #[arg(long, value_name = "N")]
    pub max_trips: Option<u64>,
    /// Make these faults only warnings: race, uninit, undefined for an undefined value, or bounds, where a read then gives zero and a write is skipped
    #[arg(long, value_name = "CODE,...", value_delimiter = ',', value_parser = Allowed::code)]
    pub allow: Vec<FaultCode>,
    /// Let scripts write below this folder, as well as below their own
    #[arg(long, value_name = "FOLDER")]
    pub allow_write: Vec<PathBuf>,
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
    #[command(flatten)]
    pub limit: TimeLimit,
}

#[derive(Args)]
pub struct TimeLimit {
    /// How long a shader compiler or an outside pass may take, and a driver for one dispatch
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
        let is_text = self.through.is_empty();
        let time_limit = self.limit.time_limit;
        let commands = self.through.iter().chain(&self.through_text);
        commands.map(|command| Tool { command: command.clone(), is_text, time_limit }).collect()
    }
}

pub(super) fn word<W: Word>(text: &str) -> Result<W, String> {
    W::from_word(text).ok_or_else(|| format!("it must be {}", list_of(W::words(), "or")))
}

fn define(text: &str) -> Result<String, &'static str> {
    Some(text.to_owned())
        .filter(|text| !text.is_empty() && !text.contains(char::is_control))
        .ok_or("it must be NAME or NAME=VALUE, on one line")
}

pub(super) fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("it must have an `=`")
}

fn subgroup_size(text: &str) -> Result<u32, &'static str> {
    text.parse()
        .ok()
        .filter(|&size| Settings::is_subgroup_size(size))
        .ok_or("it must be 1, 2, 4, 8, 16, 32, 64 or 128")
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .filter(|seconds| (0.001..=1e9).contains(seconds))
        .map(Duration::from_secs_f64)
        .ok_or("it must be a positive number")
}
