//! Someone else's pass: a command that takes a module on its standard input and gives one on its standard output.

use std::collections::HashMap;
use std::process::{Command, Output};
use std::sync::Arc;
use std::time::Duration;

use rspirv::spirv::{Decoration, Op};
use sxir_grammar::print::{self, Style};
use sxir_grammar::target::{Environment, Format, Target};
use sxir_grammar::{Diagnostic, Mode, Module, Scalar, Severity, Sources, read};

use crate::files;
use crate::import::spirv::{Original, binary};
use crate::import::{self, Options};
use crate::process::{self, ProcessError};

/// How much of a failing command's standard error is shown.
const MAX_STDERR_CHARS: usize = 2000;

#[derive(Clone, Debug)]
pub struct Tool {
    /// A line for the system's shell.
    pub command: String,
    /// Whether the module goes as s-expressions, rather than as binary SPIR-V.
    pub is_text: bool,
    pub time_limit: Duration,
}

/// A module that came from outside, with its SPIR-V if it came as that.
#[derive(Clone)]
pub struct Returned {
    pub module: Arc<Module>,
    pub original: Option<Arc<Original>>,
}

/// A target that has a module's SPIR-V ask for just what the module promises, unless a device's has been `chosen`. A shader
/// promises float modes, and that lanes reconverge, only if it says so.
pub fn faithful(module: &Module, is_shader: bool, chosen: Option<&Target>) -> Target {
    let reconverges =
        !is_shader || module.entries().any(|entry| module.entry(entry).has(Mode::MaximallyReconverges));
    let float_modes = if is_shader { Default::default() } else { Target::ptx().float_modes };
    let usual = Target::spirv(Environment::default());
    let base = chosen.filter(|chosen| chosen.format != Format::Ptx).unwrap_or(&usual);
    if base.is_generic { Target { reconverges, float_modes, ..base.clone() } } else { base.clone() }
}

/// A shader's own SPIR-V as bytes, with the values that `module` now has as the defaults of its specialization constants.
/// A tool is told nothing else of them.
pub(crate) fn with_current_constants(original: &Original, module: &Module) -> Result<Vec<u8>, Diagnostic> {
    let instructions = binary::decode(&original.words, &[])?;
    let mut spec_ids = HashMap::new();
    let mut words = original.words.clone();
    for inst in &instructions {
        if let (Op::Decorate, &[target, decoration, spec_id]) = (inst.op, inst.operands)
            && decoration == Decoration::SpecId as u32
        {
            spec_ids.insert(target, spec_id);
        }
        let Some((ty, bits)) = spec_ids.get(&inst.id).and_then(|&spec_id| current_value(module, spec_id))
        else {
            continue;
        };
        if inst.op == Op::SpecConstant {
            // A narrow signed literal is sign-extended to its word.
            let extended = if ty.is_float() { bits } else { ty.to_i128(bits) as u64 };
            let literal = &mut words[inst.word + 3..][..inst.operands.len()];
            literal.copy_from_slice(&[extended as u32, (extended >> 32) as u32][..inst.operands.len()]);
        } else {
            let op = if bits == 0 { Op::SpecConstantFalse } else { Op::SpecConstantTrue };
            words[inst.word] = words[inst.word] & !0xffff | op as u32;
        }
    }
    Ok(words.iter().flat_map(|word| word.to_le_bytes()).collect())
}

/// None if constants with this id have different values. They have then not been specialized, and each keeps its default.
fn current_value(module: &Module, spec_id: u32) -> Option<(Scalar, u64)> {
    let mut constants = module.constants.values().filter(|constant| constant.spec_id == Some(spec_id));
    let literal = module.literal(constants.next()?.value);
    if constants.any(|other| module.literal(other.value).scalars != literal.scalars) {
        return None;
    }
    Some((literal.ty.scalar()?, literal.scalars.as_ref()?[0]))
}

impl Tool {
    /// What the command is given.
    pub fn input(&self, module: &Module, target: &Target) -> Result<Vec<u8>, Diagnostic> {
        Ok(if self.is_text {
            print::module(module, Style::Flat)?.into_bytes()
        } else {
            sxir_emit::spirv(module, target)?.bytes()
        })
    }

    /// Invalid output is the tool's failure. Valid output that sxir cannot import is not.
    pub fn run(&self, input: Vec<u8>, sources: &mut Sources) -> Result<Returned, Diagnostic> {
        let (output, name) = (self.execute(input)?, "<returned>".to_owned());
        let read = if self.is_text {
            read_text(name, output, sources)
        } else {
            let shader = import::binary("returned", name, &output, &Options::default(), sources);
            shader.map(|shader| Returned { module: shader.module, original: Some(shader.original) })
        };
        read.map_err(|mut errors| {
            let error = errors.remove(0);
            let severity = match error.severity {
                Severity::Unsupported | Severity::Internal => error.severity,
                _ => Severity::Failure,
            };
            Diagnostic {
                message: format!("in what `{}` gave back: {}", self.command, error.message),
                severity,
                ..error
            }
        })
    }

    fn execute(&self, input: Vec<u8>) -> Result<Vec<u8>, Diagnostic> {
        let output = checked_output(&self.command, process::shell(&self.command), input, self.time_limit)?;
        if output.stdout.is_empty() {
            return Err(failure(&self.command, "wrote nothing to its standard output", &output.stderr));
        }
        Ok(output.stdout)
    }
}

/// Runs a tool that is under test. Anything but a successful exit is the tool's failure, unless it could not be started.
pub(crate) fn checked_output(
    name: &str,
    command: Command,
    input: Vec<u8>,
    time_limit: Duration,
) -> Result<Output, Diagnostic> {
    let output = process::run(command, input, time_limit).map_err(|error| {
        let diagnostic = failure(name, &error.to_string(), &[]);
        match error {
            ProcessError::NotFound | ProcessError::Io(_) => diagnostic.unsupported(),
            ProcessError::TimedOut(_) => diagnostic.note("`--time-limit` gives it longer"),
            ProcessError::TooMuchOutput => diagnostic,
        }
    })?;
    match output.status.code() {
        Some(0) => Ok(output),
        // These are the codes that sh and cmd give for a program that they cannot find or run.
        Some(126 | 127 | 9009) => Err(failure(name, "cannot be started", &output.stderr).unsupported()),
        _ => Err(failure(name, &format!("failed ({})", output.status), &output.stderr)),
    }
}

fn failure(name: &str, what: &str, stderr: &[u8]) -> Diagnostic {
    let diagnostic = Diagnostic::new(format!("`{name}` {what}")).severity(Severity::Failure);
    let excerpt: String = String::from_utf8_lossy(stderr).trim().chars().take(MAX_STDERR_CHARS).collect();
    if excerpt.is_empty() { diagnostic } else { diagnostic.note(excerpt) }
}

fn read_text(name: String, bytes: Vec<u8>, sources: &mut Sources) -> Result<Returned, Vec<Diagnostic>> {
    let source = sources.add(name.clone(), files::text(name.as_ref(), bytes)?);
    let mut module = read::text(sources.text(source), source)?;
    sxir_passes::derive(&mut module)?;
    Ok(Returned { module: Arc::new(module), original: None })
}
