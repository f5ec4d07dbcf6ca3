//! Words to instructions. A capability that sxir does not support is refused by name.
//!
//! Operands stay words, and rspirv lends its grammar and its names: its own parser rejects some valid modules.

use rspirv::grammar::{INSTRUCTION_TABLE, OperandKind};
use rspirv::spirv::{self as spv, Capability, Op, Word as Id};
use rustc_hash::FxHashMap;
use sxir_emit::spelling;
use sxir_grammar::target::Feature;
use sxir_grammar::{Diagnostic, Span, Word};

use super::document::Named;

pub(crate) const HEADER: usize = 5;

#[derive(Clone, Copy)]
pub(crate) struct Instruction<'a> {
    pub op: Op,
    /// Its result's type and id, or zero for what it lacks.
    pub ty: Id,
    pub id: Id,
    pub operands: &'a [u32],
    pub span: Span,
    /// Where it starts in the module.
    pub word: usize,
}

/// The capabilities that are supported besides those that stand for a [`Feature`].
pub(super) const CAPABILITIES: &[Capability] = {
    use Capability::*;
    &[
        Matrix,
        Shader,
        Geometry,
        Tessellation,
        GeometryPointSize,
        TessellationPointSize,
        ClipDistance,
        CullDistance,
        SampleRateShading,
        InputAttachment,
        Sampled1D,
        Image1D,
        SampledCubeArray,
        ImageCubeArray,
        SampledBuffer,
        ImageBuffer,
        ImageMSArray,
        ImageQuery,
        DerivativeControl,
        InterpolationFunction,
        MultiViewport,
        MultiView,
        DrawParameters,
        ShaderLayer,
        ShaderViewportIndex,
        ShaderViewportIndexLayerEXT,
        StorageInputOutput16,
        DemoteToHelperInvocation,
        DenormPreserve,
        SignedZeroInfNanPreserve,
        RoundingModeRTE,
        ShaderNonUniform,
        UniformBufferArrayDynamicIndexing,
        SampledImageArrayDynamicIndexing,
        StorageBufferArrayDynamicIndexing,
        StorageImageArrayDynamicIndexing,
        InputAttachmentArrayDynamicIndexing,
        InputAttachmentArrayNonUniformIndexing,
        DotProductInputAll,
        DotProductInput4x8Bit,
        DotProductInput4x8BitPacked,
    ]
};

/// The features of which a device needs one to have a capability.
pub(super) fn features(capability: Capability) -> Vec<Feature> {
    Feature::ALL
        .iter()
        .copied()
        .filter(|&feature| spelling::capability(feature) == Some(capability))
        .collect()
}

/// A file's bytes as words, whichever end of them comes first.
pub fn words(bytes: &[u8]) -> Result<Vec<u32>, Diagnostic> {
    let (words, rest) = bytes.as_chunks();
    let is_swapped = words.first() == Some(&spv::MAGIC_NUMBER.to_be_bytes());
    match rest {
        [] => Ok(words
            .iter()
            .copied()
            .map(if is_swapped { u32::from_be_bytes } else { u32::from_le_bytes })
            .collect()),
        _ => Err(invalid(words.len(), "the file ends inside a word")),
    }
}

pub(super) fn invalid(word: usize, problem: &str) -> Diagnostic {
    Diagnostic::new(format!("invalid SPIR-V at byte {}: {problem}", 4 * word))
}

pub(super) fn unsupported(span: Span, kind: &str, name: impl std::fmt::Debug) -> Diagnostic {
    let name = format!("{name:?}");
    Diagnostic::at(span, format!("sxir does not support the SPIR-V {kind} `{}`", name.trim_matches('"')))
        .unsupported()
}

/// `spans` has a place for each instruction, or is empty.
pub(crate) fn decode<'a>(words: &'a [u32], spans: &[Span]) -> Result<Vec<Instruction<'a>>, Diagnostic> {
    match *words {
        [spv::MAGIC_NUMBER, version @ 0x1_0700..0x2_0000, _, _, _, ..] if version & 0xff == 0 => {
            return Err(unsupported(Span::default(), "version", format!("1.{}", version >> 8 & 0xff))
                .note("it is given at byte 4"));
        }
        [spv::MAGIC_NUMBER, _, _, _, _, ..] => {}
        [spv::MAGIC_NUMBER, ..] | [] => return Err(invalid(words.len(), "the file ends inside its header")),
        _ => return Err(invalid(0, "this is not SPIR-V's magic number")),
    }
    let (mut insts, mut word, mut results) = (Vec::new(), HEADER, FxHashMap::default());
    while let Some(&first) = words.get(word) {
        let whole = words.get(word + 1..word + (first >> 16) as usize);
        let mut operands =
            whole.ok_or_else(|| invalid(word, "this instruction is empty, or runs past the end"))?;
        let op = Op::from_u32(first & 0xffff)
            .ok_or_else(|| invalid(word, &format!("no opcode is {}", first & 0xffff)))?;
        let has = *results.entry(op).or_insert_with(|| {
            let kinds = INSTRUCTION_TABLE.get(op).operands;
            [OperandKind::IdResultType, OperandKind::IdResult]
                .map(|kind| kinds.iter().any(|own| own.kind == kind))
        });
        let [ty, id] = has.map(|has| has.then(|| operands.split_off_first()).flatten().copied().unwrap_or(0));
        let inst = Instruction {
            op,
            ty,
            id,
            operands,
            span: spans.get(insts.len()).copied().unwrap_or_default(),
            word,
        };
        // The validator may be too old to know a capability, and would call the module invalid.
        if let (Op::Capability, &[number]) = (op, operands) {
            let named = Named(Capability::from_u32(number), number);
            if !named.0.is_some_and(|known| CAPABILITIES.contains(&known) || !features(known).is_empty()) {
                let refusal = unsupported(inst.span, "capability", named);
                return Err(if spans.is_empty() {
                    refusal.note(format!("it is declared at byte {}", 4 * word))
                } else {
                    refusal
                });
            }
        }
        insts.push(inst);
        word += (first >> 16) as usize;
    }
    Ok(insts)
}

/// The text at the start of some operands, and those after it.
pub(crate) fn string(operands: &[u32]) -> (String, &[u32]) {
    let bytes =
        Vec::from_iter(operands.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0));
    (String::from_utf8_lossy(&bytes).into_owned(), operands.get(bytes.len() / 4 + 1..).unwrap_or_default())
}
