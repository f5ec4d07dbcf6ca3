//! The passes by name, and running a list of them.

use std::str::FromStr;

use sxir_grammar::target::Format;
use sxir_grammar::{Diagnostic, Module, Severity, verify};

use crate::{dce, fold, inline, lower, mem2reg, tidy};

#[derive(Debug)]
pub struct Pass {
    pub name: &'static str,
    pub summary: &'static str,
    pub run: fn(&mut Module),
}

macro_rules! passes {
    ($(#[doc = $summary:literal] $name:literal => $run:path,)*) => {
        pub const PASSES: &[Pass] = &[$(Pass { name: $name, summary: $summary.trim_ascii(), run: $run }),*];
    };
}

passes! {
    /// Replaces every call in an entry point with its callee's body.
    "inline" => inline::inline,
    /// Turns variables that are only loaded and stored into values.
    "mem2reg" => mem2reg::mem2reg,
    /// Computes what depends only on literals, and takes branches that are decided.
    "fold" => fold::fold,
    /// Removes instructions, results, loop parameters and functions that nothing needs.
    "dce" => dce::dce,
    /// Makes a module easier to read, as importing does: `let` for what is stored once, `for` and `while`, no needless blocks.
    "tidy" => tidy::tidy,
    /// Has each entry point clear the `:zeroed` memory that it uses.
    "lower-zeroed" => lower::zeroed::lower_zeroed,
    /// Inlines the calls that SPIR-V cannot make, such as with a pointer into a buffer.
    "lower-calls" => lower::pointers::inline_for_spirv,
    /// Copies arrays and structs to and from buffers a member at a time.
    "split-copies" => lower::pointers::split_copies,
    /// Spells out the operations that SPIR-V lacks, or has only with looser accuracy.
    "expand" => lower::expand::expand_for_spirv,
    /// Computes signed remainders by division, since SPIR-V leaves negative operands undefined.
    "lower-remainder" => lower::expand::lower_remainder,
    /// Takes exits that SPIR-V cannot express through one construct at a time.
    "lower-exits" => lower::exits::lower_for_spirv,
    /// Inlines every call, and makes each private a variable of the kernels that use it.
    "lower-privates" => lower::pointers::lower_privates,
    /// Carries the active lanes in a value, and builds subgroup operations from `warp-` ones.
    "lower-subgroups" => lower::subgroups::lower_subgroups,
    /// Builds float `atomic-min` and `atomic-max` from compare-exchange.
    "lower-atomics" => lower::atomics::lower_atomics,
    /// Builds the transcendental functions from f64 arithmetic.
    "lower-maths" => lower::maths::lower_maths,
    /// Takes every composite apart, leaving primitives on scalars.
    "scalarize" => lower::scalarize::scalarize,
    /// Does 8- and 16-bit arithmetic in 32 bits.
    "widen" => lower::widen::widen,
}

/// Names for lists of passes.
pub const PIPELINES: &[(&str, &str)] = &[
    ("O", "inline,mem2reg,fold,dce"),
    ("for-spirv", "lower-zeroed,lower-calls,split-copies,expand,lower-remainder,lower-exits"),
    ("for-ptx", "lower-privates,mem2reg,lower-atomics,lower-subgroups,lower-maths,scalarize,widen,fold,dce"),
];

#[derive(Clone, Debug, Default)]
pub struct Pipeline(Vec<&'static Pass>);

impl Pipeline {
    pub fn standard() -> Self {
        "O".parse().expect("the pipeline exists")
    }

    /// What a module goes through on its way to an emitter.
    pub fn lowering(format: Format) -> Self {
        if format == Format::Ptx { "for-ptx" } else { "for-spirv" }.parse().expect("the pipeline exists")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Runs each pass, and verifies what it leaves.
    pub fn run(&self, module: &mut Module) -> Result<(), Diagnostic> {
        for pass in &self.0 {
            (pass.run)(module);
            if let Err(mut errors) = verify(module) {
                let error = errors.remove(0).severity(Severity::Unsupported);
                return Err(Diagnostic {
                    message: format!("after the pass `{}`: {}", pass.name, error.message),
                    ..error
                });
            }
        }
        Ok(())
    }
}

impl FromStr for Pipeline {
    type Err = Diagnostic;

    /// Names of passes and pipelines, with commas between.
    fn from_str(names: &str) -> Result<Self, Diagnostic> {
        let mut passes = Vec::new();
        for name in names.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            if let Some((_, members)) = PIPELINES.iter().find(|&&(pipeline, _)| pipeline == name) {
                passes.extend(members.parse::<Self>()?.0);
                continue;
            }
            let known = || PIPELINES.iter().map(|&(name, _)| name).chain(PASSES.iter().map(|pass| pass.name));
            passes.push(PASSES.iter().find(|pass| pass.name == name).ok_or_else(|| {
                let error = Diagnostic::new(format!("no pass is named `{name}`")).suggest(name, known());
                error.note(format!("the passes are {}", Vec::from_iter(known()).join(", ")))
            })?);
        }
        Ok(Self(passes))
    }
}
