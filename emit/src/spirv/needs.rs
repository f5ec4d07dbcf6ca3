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
const INDEXING: Extension = ("SPV_EXT_descriptor_indexing", 5);
const FLOAT_ADD: Extension = ("SPV_EXT_shader_atomic_float_add", u8::MAX);
const FLOAT_MIN_MAX: Extension = ("SPV_EXT_shader_atomic_float_min_max", u8::MAX);

/// The capability that a module with this feature declares.
pub fn capability(feature: Feature) -> Option<C> {
    declaration(feature).0
}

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
        BufferFloat32AtomicAdd | WorkgroupFloat32AtomicAdd | ImageFloat32AtomicAdd => {
            (C::AtomicFloat32AddEXT, Some(FLOAT_ADD))
        }
        BufferFloat64AtomicAdd | WorkgroupFloat64AtomicAdd => (C::AtomicFloat64AddEXT, Some(FLOAT_ADD)),
        BufferFloat32AtomicMinMax | WorkgroupFloat32AtomicMinMax | ImageFloat32AtomicMinMax => {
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
        SubgroupQuad => (C::GroupNonUniformQuad, None),
        SubgroupRotate => (C::GroupNonUniformRotateKHR, None),
        DeviceAddress => (C::PhysicalStorageBufferAddresses, Some(("SPV_KHR_physical_storage_buffer", 5))),
        RuntimeDescriptors => (C::RuntimeDescriptorArray, Some(INDEXING)),
        BufferNonUniform => (C::StorageBufferArrayNonUniformIndexing, Some(INDEXING)),
        UniformNonUniform => (C::UniformBufferArrayNonUniformIndexing, Some(INDEXING)),
        ImageNonUniform => (C::StorageImageArrayNonUniformIndexing, Some(INDEXING)),
        TextureNonUniform => (C::SampledImageArrayNonUniformIndexing, Some(INDEXING)),
        ImageBufferNonUniform => (C::StorageTexelBufferArrayNonUniformIndexing, Some(INDEXING)),
        TextureBufferNonUniform => (C::UniformTexelBufferArrayNonUniformIndexing, Some(INDEXING)),
        ImageBufferIndexing => (C::StorageTexelBufferArrayDynamicIndexing, Some(INDEXING)),
        TextureBufferIndexing => (C::UniformTexelBufferArrayDynamicIndexing, Some(INDEXING)),
        ExtendedFormats => (C::StorageImageExtendedFormats, None),
        ReadWithoutFormat => (C::StorageImageReadWithoutFormat, None),
        WriteWithoutFormat => (C::StorageImageWriteWithoutFormat, None),
        MultisampledImages => (C::StorageImageMultisample, None),
        GatherExtended => (C::ImageGatherExtended, None),
        MinLod => (C::MinLod, None),
        VariablePointers => (C::VariablePointers, None),
        BufferVariablePointers => (C::VariablePointersStorageBuffer, None),
        MemoryModel => (C::VulkanMemoryModel, None),
        MemoryModelDeviceScope => (C::VulkanMemoryModelDeviceScope, None),
        IntegerDot => (C::DotProduct, Some(("SPV_KHR_integer_dot_product", 6))),
        ExpectAssume => (C::ExpectAssumeKHR, None),
        FloatControls2 => (C::FloatControls2, None),
        UniformControlFlow => return (None, Some(("SPV_KHR_subgroup_uniform_control_flow", u8::MAX))),
        MaximalReconvergence => return (None, Some(("SPV_KHR_maximal_reconvergence", u8::MAX))),
        TrinaryMinMax
        | CubeArrays
        | ImageFloat32Atomics
        | ZeroedWorkgroups
        | UniformStd430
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

    /// Declares a capability that every device has, or that only graphics needs.
    pub(super) fn enable(&mut self, capability: C) {
        self.capabilities.insert(capability);
    }

    /// Declares an extension, unless SPIR-V has had it since 1.`core`.
    pub(super) fn extend(&mut self, extension: &'static str, core: u8) {
        self.extensions.extend((self.version < core).then_some(extension));
    }

    /// Declares all that has been needed, unless the target lacks some of it.
    pub(super) fn declare_needs(&mut self) -> Result<BTreeSet<Feature>, Diagnostic> {
        for (&feature, &span) in &self.features {
            if (SubgroupBasic..=SubgroupQuad).contains(&feature) && self.version < 3 {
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
        let addressing = match self.features.contains_key(&DeviceAddress) {
            true => spv::AddressingModel::PhysicalStorageBuffer64,
            false => spv::AddressingModel::Logical,
        };
        self.out.memory_model =
            Some(statement(spv::Op::MemoryModel, vec![addressing.into(), spv::MemoryModel::GLSL450.into()]));
        Ok(self.features.keys().copied().collect())
    }
}
