//! Gives HLSL one meaning, whichever compiler reads it: the meaning that it has under dxc and Direct3D.
//!
//! - `bindings` keeps `t0`, `u0`, `b0` and `s0` apart, for every compiler.
//! - `source` rewrites what glslang would misread, before glslang sees it. `slang_source` adds overloads for slangc.
//! - The other modules correct the SPIR-V that glslang or slangc makes, through `editor`.

mod arguments;
mod bindings;
mod byte_buffers;
mod editor;
mod instructions;
mod layout;
mod matrix_products;
mod short_circuit;
mod slang_source;
mod source;
mod thin_matrices;

pub(super) use bindings::{REGISTER_CLASSES, REGISTER_SHIFT, separate_registers, separate_shifted_registers};
use editor::Editor;
pub(super) use slang_source::{cast_to_struct, ends_in_compound_assignment, overloads_for_slangc};
pub(super) use source::{FloatConstants, INTRINSICS_FILE, rewrite_for_glslang};
use spirv_tools::TargetEnv;
use spirv_tools::opt::Optimizer;
use spirv_tools::val::ValidatorOptions;
use sxir_grammar::Diagnostic;

use super::Compiler;
use super::tokens::Token;

/// The macro that dxc defines when it has 16-bit types, as an option for the other compilers.
pub(super) const DEFINE_16BIT_TYPES: &str = "-D__HLSL_ENABLE_16_BIT=1";

/// What an HLSL shader's host takes its bindings, layouts and types to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Conventions {
    /// Each class of register is separate, and buffers have Direct3D's layouts.
    #[default]
    Direct3d,
    /// As Amber's runner calls dxc: a register's number is its binding, buffers have Vulkan's layouts, and there are
    /// 16-bit types.
    Amber,
}

pub(super) enum RepairError {
    /// The compiler's output cannot be read.
    Unreadable(Diagnostic),
    /// The shader uses something that the compiler gets wrong, and that cannot be corrected.
    Miscompiled { what: &'static str, place: Option<Place> },
}

/// A line of a file, as the compiler names it.
pub(super) struct Place {
    pub file: String,
    pub line: usize,
}

/// Corrects the known mistakes in what `compiler` made of the shader with these preprocessed tokens.
pub(super) fn repair(
    words: &[u32],
    compiler: Compiler,
    conventions: Conventions,
    tokens: &[Token],
) -> Result<Vec<u32>, RepairError> {
    let mut editor = Editor::new(words).map_err(RepairError::Unreadable)?;
    if compiler == Compiler::Glslang {
        instructions::refuse_narrowed_doubles(&editor)?;
        byte_buffers::refuse_partial_stores(&editor)?;
        short_circuit::restore(&mut editor)?;
        if conventions == Conventions::Direct3d {
            layout::use_direct3d_layouts(&mut editor, tokens);
        }
        thin_matrices::remove(&mut editor)?;
        matrix_products::correct(&mut editor);
        instructions::fold_floats(&mut editor);
    } else {
        arguments::copy_aliased(&mut editor);
    }
    byte_buffers::make_atomics_signed(&mut editor, tokens);
    instructions::correct(&mut editor, compiler);
    instructions::zero_statics(&mut editor);
    Ok(editor.finish())
}

/// Runs SPIRV-Tools' legalisation, which takes resources out of variables, structs and parameters. Returns nothing if the
/// module is invalid for some other reason.
pub(super) fn legalise(words: &[u32]) -> Option<Vec<u32>> {
    let validator_options = ValidatorOptions {
        before_legalization: true,
        skip_block_layout: true,
        ..ValidatorOptions::default()
    };
    let options = spirv_tools::opt::Options {
        validator_options: Some(validator_options),
        preserve_bindings: true,
        preserve_spec_constants: true,
        max_id_bound: None,
    };
    let mut optimiser = spirv_tools::opt::create(Some(TargetEnv::Universal_1_6));
    optimiser.register_hlsl_legalization_passes();
    let legal = optimiser.optimize(words, &mut |_| {}, Some(options)).ok()?;
    Some(legal.as_words().to_vec())
}

/// Whether a shader names a type that exists only when 16-bit types are enabled, and so asks for them.
pub(super) fn names_16bit_type(tokens: &[Token]) -> bool {
    let is_16bit =
        |name| ["float16_t", "int16_t", "uint16_t"].iter().any(|scalar| shape_after(scalar, name).is_some());
    tokens.iter().any(|token| is_16bit(token.text))
}

/// If `name` is the type `scalar`, or a vector or matrix of it, returns the rest of the name: nothing, `4` or `3x4`, say.
pub(super) fn shape_after<'a>(scalar: &str, name: &'a str) -> Option<&'a str> {
    let shape = name.strip_prefix(scalar)?;
    matches!(shape.as_bytes(), [] | [b'1'..=b'4'] | [b'1'..=b'4', b'x', b'1'..=b'4']).then_some(shape)
}
