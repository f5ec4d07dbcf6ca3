//! Every pass, and the pipelines that have names.

use sxir_grammar::{Diagnostic, Module, words};

use crate::pipeline::Context;
use crate::{autodiff, harden, lower, optimise, rules, tidy};

#[derive(Debug)]
pub struct Pass {
    /// Its name, and what may follow that: `unroll[=SIZE]`.
    pub usage: &'static str,
    pub summary: &'static str,
    pub purpose: Purpose,
    pub(crate) run: Run,
}

words! {
    pub enum Purpose {
        Optimise = "Optimisers",
        /// What these leave is the reference for what follows them.
        Harden = "Hardening",
        Differentiate = "Derivatives",
        Lower = "Lowerings",
    }
}

#[derive(Debug)]
pub(crate) enum Run {
    Plain(fn(&mut Module)),
    /// One that is given something besides the module, or may refuse it.
    Given(fn(&mut Module, &mut Context) -> Result<(), Diagnostic>),
}

impl Pass {
    pub fn name(&self) -> &'static str {
        self.usage.split(['[', '=']).next().unwrap_or(self.usage)
    }
}

macro_rules! passes {
    ($($purpose:ident {$(#[doc = $summary:literal] $usage:literal => $kind:ident($run:path),)*})*) => {
        pub const PASSES: &[Pass] = &[$($(
            Pass { usage: $usage, summary: $summary.trim_ascii(), purpose: Purpose::$purpose, run: Run::$kind($run) },
        )*)*];
    };
}

passes! {
    Optimise {
        /// Replaces every call in an entry point with its callee's body.
        "inline" => Plain(optimise::inline::inline),
        /// Makes a private a variable of each entry point that uses it only in its own body.
        "localize" => Plain(optimise::localize::localize),
        /// Splits a struct or an array, in a variable or just loaded, into its members.
        "sroa" => Plain(optimise::sroa::sroa),
        /// Turns variables that are only loaded and stored into values.
        "mem2reg" => Plain(optimise::mem2reg::mem2reg),
        /// Computes what depends only on literals, and takes branches that are decided.
        "fold" => Plain(optimise::fold::fold),
        /// Does what `fold` does, and follows constants through results and round loops.
        "sccp" => Plain(optimise::sccp::sccp),
        /// Applies your own rewrite rules, and then the built-in algebraic ones.
        "simplify" => Given(rules::simplify),
        /// Applies only your own rewrite rules.
        "rules" => Given(rules::own_rules),
        /// Joins access chains, and looks through composites that are built only to be taken apart.
        "fold-paths" => Plain(optimise::paths::fold_paths),
        /// Uses an earlier result in the place of an instruction that computes the same.
        "gvn" => Plain(optimise::gvn::gvn),
        /// Moves work that is the same in every trip out of its loop.
        "licm" => Plain(optimise::licm::licm),
        /// Gives a load the value that was last stored to its place, or loaded from it.
        "forward-loads" => Plain(optimise::loads::forward_loads),
        /// Removes stores that nothing can see.
        "dead-stores" => Plain(optimise::stores::dead_stores),
        /// Removes needless results, blocks, loops and cases, and makes `select`s of a small `if`.
        "simplify-control" => Plain(optimise::control::simplify_control),
        /// Writes out the trips of each loop that literals decide, if that takes at most SIZE instructions: by default 2,000.
        "unroll[=SIZE]" => Given(optimise::unroll::unroll),
        /// Removes the instructions, results, parameters, functions and globals that nothing needs.
        "dce" => Plain(optimise::dce::dce),
        /// Moves each outermost loop and named block, or each construct named LABEL, into a function.
        "outline[=LABEL]" => Given(optimise::outline::outline),
        /// Makes every specialization constant, or the one named, a plain constant with its current value.
        "specialize[=NAME]" => Given(optimise::specialize::specialize),
        /// Makes a module easier to read, as importing does: `let` for what is stored once, `for` and `while`, no needless blocks.
        "tidy" => Plain(tidy::tidy),
    }
    Harden {
        /// Outside an array, a vector, a binding or an image, a read gives zero and a write is skipped.
        "bounds-zero" => Given(harden::bounds::read_zero),
        /// An index outside an array, a vector, a binding or an image stands for the last one inside.
        "bounds-restrict" => Given(harden::bounds::restrict),
        /// A loop leaves, with zeros for its results, once it has continued more than TRIPS times: by default 1,048,576. After that it never starts again.
        "bound-loops[=TRIPS]" => Given(harden::loops::bound_loops),
        /// Workgroup memory starts as zeros.
        "zero-workgroup" => Plain(harden::memory::zero_workgroup),
        /// Variables and privates start as zeros, and `undef` is zero.
        "zero-variables" => Plain(harden::memory::zero_variables),
        /// Where an integer division would fault, its quotient is the dividend and its remainder zero.
        "define-division" => Plain(harden::arithmetic::define_division),
        /// A shift's count is taken modulo the width, and a field of bits is cut short at the top.
        "define-shifts" => Plain(harden::arithmetic::define_shifts),
        /// A float is converted to the nearest integer that the type holds, and a NaN to zero.
        "define-conversions" => Plain(harden::arithmetic::define_conversions),
        /// A `clamp` whose bounds are crossed gives the high one.
        "define-clamps" => Plain(harden::arithmetic::define_clamps),
        /// A shuffle from a lane that is not active gives zero, as does asking a ballot for a lane that it lacks. A `broadcast` may name any lanes, and a `rotate` with no such cluster goes round the subgroup.
        "define-shuffles" => Plain(harden::shuffles::define_shuffles),
    }
    Differentiate {
        /// Adds `FUNC.tangent`, as the definition `tangent` would.
        "tangent=FUNC" => Given(autodiff::tangent),
        /// Adds `FUNC.gradient`, as the definition `gradient` would.
        "gradient=FUNC[:TRIPS]" => Given(autodiff::gradient),
    }
    Lower {
        /// Drops `print` and `assert`.
        "drop-debug" => Plain(lower::debug::drop_debug),
        /// Builds the transcendental functions that the target lacks from f64 arithmetic, or from f32 if it lacks that too.
        "lower-maths" => Given(lower::maths::lower_maths),
        /// Spells out arithmetic on matrices.
        "lower-matrices" => Plain(lower::expand::lower_matrices),
        /// Spells out `packed-dot`.
        "lower-packed-dot" => Plain(lower::expand::lower_packed_dot),
        /// Spells out any other operation that the target lacks and that is made of simpler ones.
        "lower-operations" => Given(lower::expand::lower_operations),
        /// Reaches 8- and 16-bit numbers in buffers, uniforms and push constants by whole words.
        "lower-words" => Given(lower::words::lower_words),
        /// Keeps 8- and 16-bit integers in 32 bits, after `lower-words`.
        "lower-narrow" => Given(lower::narrow::lower_narrow),
        /// Has each entry point clear the `:zeroed` memory that it uses.
        "lower-zeroed" => Plain(lower::zeroed::lower_zeroed),
        /// Inlines the calls that SPIR-V cannot make, such as with a pointer into a buffer.
        "lower-calls" => Plain(lower::pointers::inline_for_spirv),
        /// Copies arrays and structs to and from buffers a member at a time.
        "split-copies" => Plain(lower::pointers::split_copies),
        /// Spells out the operations that SPIR-V lacks, or has only with looser accuracy.
        "expand" => Plain(lower::expand::expand_for_spirv),
        /// Computes signed remainders by division, since SPIR-V leaves negative operands undefined.
        "lower-remainder" => Plain(lower::expand::lower_remainder),
        /// Takes exits that SPIR-V cannot express through one construct at a time.
        "lower-exits" => Plain(lower::exits::lower_for_spirv),
        /// Inlines every call, and makes each private a variable of the kernels that use it.
        "lower-privates" => Plain(lower::pointers::lower_privates),
        /// Carries the active lanes in a value, and builds subgroup operations from `warp-` ones.
        "lower-subgroups" => Plain(lower::subgroups::lower_subgroups),
        /// Builds float `atomic-min` and `atomic-max` from compare-exchange.
        "lower-atomics" => Plain(lower::atomics::lower_atomics),
        /// Takes every composite apart, leaving primitives on scalars.
        "scalarize" => Plain(lower::scalarize::scalarize),
        /// Does 8- and 16-bit arithmetic in 32 bits.
        "widen" => Plain(lower::widen::widen),
    }
}

/// Names for lists of passes.
pub const PIPELINES: &[(&str, &str)] = &[
    (
        "O",
        "mem2reg,inline,dce,localize,sroa,mem2reg,sccp,unroll=48,fold-paths,sroa,mem2reg,simplify,gvn,forward-loads,dead-stores,\
         simplify-control,fold-paths,sccp,simplify,licm,gvn,dce",
    ),
    (
        "harden",
        "zero-workgroup,zero-variables,define-division,define-shifts,define-conversions,define-clamps,define-shuffles,\
         bounds-zero,bound-loops",
    ),
    ("for-spirv", "drop-debug,lower-zeroed,lower-calls,split-copies,expand,lower-remainder,lower-exits"),
    (
        "for-ptx",
        "drop-debug,lower-privates,mem2reg,lower-atomics,lower-subgroups,lower-maths,scalarize,widen,fold,dce",
    ),
];
