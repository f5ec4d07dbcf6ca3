//! What a module needs of its target, as capabilities and extensions.

use std::collections::BTreeSet;

use rspirv::spirv::{self as spv, Capability as C};
use sxir_grammar::Diagnostic;
use sxir_grammar::target::Feature::{self, *};

use super::{Emitter, statement};

/// An extension, and the minor version of SPIR-V that no longer needs it.
type Extension = (&'static str, u8);

const STORAGE_8: Extension = ("SPV_KHR_8bit_storage", 5);
const STORAGE_16: Extension = ("SPV_KHR_16bit_storage", 3);
const FLOAT_ADD: Extension = ("SPV_EXT_shader_atomic_float_add", u8::MAX);
const FLOAT_MIN_MAX: Extension = ("SPV_EXT_shader_atomic_float_min_max", u8::MAX);

fn declaration(feature: Feature) -> (Option<C>, Option<Extension>) {
    let (capability, extension) = match feature {
        Int8 => (C::Int8, None),
        Int16 => (C::Int16, None),
        Int64 => (C::Int64, None),
        Float16 => (C::Float16, None),
        Float64 => (C::Float64, None),
        Buffer8 => (C::StorageBuffer8BitAccess, Some(STORAGE_8)),
        Uniform8 => (C::UniformAndStorageBuffer8BitAccess, Some(STORAGE_8)),
        PushConstant8 => (C::StoragePushConstant8, Some(STORAGE_8)),
        Buffer16 => (C::StorageBuffer16BitAccess, Some(STORAGE_16)),
        Uniform16 => (C::UniformAndStorageBuffer16BitAccess, Some(STORAGE_16)),
        PushConstant16 => (C::StoragePushConstant16, Some(STORAGE_16)),
        BufferInt64Atomics | WorkgroupInt64Atomics => (C::Int64Atomics, None),
        BufferFloat32AtomicAdd | WorkgroupFloat32AtomicAdd => (C::AtomicFloat32AddEXT, Some(FLOAT_ADD)),
        BufferFloat64AtomicAdd | WorkgroupFloat64AtomicAdd => (C::AtomicFloat64AddEXT, Some(FLOAT_ADD)),
        BufferFloat32AtomicMinMax | WorkgroupFloat32AtomicMinMax => {
            (C::AtomicFloat32MinMaxEXT, Some(FLOAT_MIN_MAX))
        }
        BufferFloat64AtomicMinMax | WorkgroupFloat64AtomicMinMax => {
            (C::AtomicFloat64MinMaxEXT, Some(FLOAT_MIN_MAX))
        }
        SubgroupBasic => (C::GroupNonUniform, None),
        SubgroupVote => (C::GroupNonUniformVote, None),
        SubgroupArithmetic => (C::GroupNonUniformArithmetic, None),
        SubgroupBallot => (C::GroupNonUniformBallot, None),
        SubgroupShuffle => (C::GroupNonUniformShuffle, None),
        SubgroupShuffleRelative => (C::GroupNonUniformShuffleRelative, None),
        SubgroupClustered => (C::GroupNonUniformClustered, None),
        UniformStd430
        | ScalarLayout
        | BufferFloat32Atomics
        | BufferFloat64Atomics
        | WorkgroupFloat32Atomics
        | WorkgroupFloat64Atomics
        | SubgroupExtendedTypes
        | SpecWorkgroupSize
        | FloatCompareExchange => return (None, None),
    };
    (Some(capability), extension)
}

impl Emitter<'_> {
    pub(super) fn need(&mut self, feature: Feature) {
        self.features.entry(feature).or_insert(self.span);
    }

    /// Declares all that has been needed, unless the target lacks some of it.
    pub(super) fn declare_needs(&mut self) -> Result<BTreeSet<Feature>, Diagnostic> {
        for (&feature, &span) in &self.features {
            if (SubgroupBasic..=SubgroupClustered).contains(&feature) && self.version < 3 {
                let error = Diagnostic::at(
                    span,
                    format!("subgroups need SPIR-V 1.3, but the target has {}", self.target.format),
                );
                return Err(error.unsupported());
            }
            if !self.target.features.contains(&feature) {
                return Err(Diagnostic::at(span, format!("this needs `{feature}`, which the target lacks"))
                    .unsupported());
            }
            let (capability, extension) = declaration(feature);
            self.capabilities.extend(capability);
            self.extensions.extend(extension.filter(|&(_, core)| self.version < core).map(|(name, _)| name));
        }
        self.out.capabilities = self
            .capabilities
            .iter()
            .map(|&needed| statement(spv::Op::Capability, vec![needed.into()]))
            .collect();
        self.out.extensions =
            self.extensions.iter().map(|&name| statement(spv::Op::Extension, vec![name.into()])).collect();
        Ok(self.features.keys().copied().collect())
    }
}
