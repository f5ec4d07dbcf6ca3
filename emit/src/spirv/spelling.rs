//! SPIR-V's names for the language's words. The emitter looks them up, and the importer searches them.

use std::fmt::Debug;
use std::str::FromStr;

use rspirv::spirv as spv;
use sxir_grammar::{Builtin, Dim, Extra, Mode, Qualifier, Stage, TexelFormat, Word};

pub use super::needs::capability;

/// The word that `spell` gives this name to.
pub fn word_for<W: Word, S: PartialEq>(name: S, spell: impl Fn(W) -> S) -> Option<W> {
    W::ALL.iter().copied().find(|&word| spell(word) == name)
}

/// Most variants are named as SPIR-V's are.
fn namesake<S: FromStr>(word: impl Debug) -> S {
    format!("{word:?}").parse().unwrap_or_else(|_| panic!("SPIR-V has no `{word:?}`"))
}

pub fn stage(stage: Stage) -> spv::ExecutionModel {
    if stage == Stage::Compute { spv::ExecutionModel::GLCompute } else { namesake(stage) }
}

pub fn mode(mode: Mode) -> spv::ExecutionMode {
    match mode {
        Mode::RoundingModeRte => spv::ExecutionMode::RoundingModeRTE,
        Mode::SubgroupUniformControlFlow => spv::ExecutionMode::SubgroupUniformControlFlowKHR,
        Mode::MaximallyReconverges => spv::ExecutionMode::MaximallyReconvergesKHR,
        _ => namesake(mode),
    }
}

pub fn builtin(builtin: Builtin) -> spv::BuiltIn {
    namesake(builtin)
}

pub fn qualifier(qualifier: Qualifier) -> spv::Decoration {
    namesake(qualifier)
}

pub fn dim(dim: Dim) -> spv::Dim {
    match dim {
        Dim::One => spv::Dim::Dim1D,
        Dim::Two => spv::Dim::Dim2D,
        Dim::Three => spv::Dim::Dim3D,
        Dim::Cube => spv::Dim::DimCube,
        Dim::Buffer => spv::Dim::DimBuffer,
        Dim::Subpass => spv::Dim::DimSubpassData,
    }
}

pub fn format(format: TexelFormat) -> spv::ImageFormat {
    match format {
        TexelFormat::Rgb10A2ui => spv::ImageFormat::Rgb10a2ui,
        _ if format.is_declarable() => namesake(format),
        _ => spv::ImageFormat::Unknown,
    }
}

/// The keywords that are image operands, in the order of their bits. An offset has two spellings, by whether
/// it is a constant, and `:dy` follows `:dx` under one bit.
pub const IMAGE_OPERANDS: [(spv::ImageOperands, &[Extra]); 8] = [
    (spv::ImageOperands::BIAS, &[Extra::Bias]),
    (spv::ImageOperands::LOD, &[Extra::Lod]),
    (spv::ImageOperands::GRAD, &[Extra::Dx, Extra::Dy]),
    (spv::ImageOperands::CONST_OFFSET, &[Extra::Offset]),
    (spv::ImageOperands::OFFSET, &[Extra::Offset]),
    (spv::ImageOperands::CONST_OFFSETS, &[Extra::Offsets]),
    (spv::ImageOperands::SAMPLE, &[Extra::Sample]),
    (spv::ImageOperands::MIN_LOD, &[Extra::MinLod]),
];

/// The operations that read a built-in.
pub fn position(op: sxir_grammar::Op) -> Option<spv::BuiltIn> {
    use sxir_grammar::Op;
    Some(match op {
        Op::GlobalId => spv::BuiltIn::GlobalInvocationId,
        Op::LocalId => spv::BuiltIn::LocalInvocationId,
        Op::LocalIndex => spv::BuiltIn::LocalInvocationIndex,
        Op::WorkgroupId => spv::BuiltIn::WorkgroupId,
        Op::WorkgroupCount => spv::BuiltIn::NumWorkgroups,
        Op::LaneId => spv::BuiltIn::SubgroupLocalInvocationId,
        Op::SubgroupId => spv::BuiltIn::SubgroupId,
        Op::SubgroupCount => spv::BuiltIn::NumSubgroups,
        Op::SubgroupSize => spv::BuiltIn::SubgroupSize,
        Op::MaskEq => spv::BuiltIn::SubgroupEqMask,
        Op::MaskLt => spv::BuiltIn::SubgroupLtMask,
        Op::MaskLe => spv::BuiltIn::SubgroupLeMask,
        Op::MaskGt => spv::BuiltIn::SubgroupGtMask,
        Op::MaskGe => spv::BuiltIn::SubgroupGeMask,
        _ => return None,
    })
}
