//! A target, as data: what it can do, how exact its floats are, and how much it can hold.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Floats, FuncId, Group, Mode, Module, Op, Scalar, Space, Value, Word, words};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub format: Format,
    pub features: BTreeSet<Feature>,
    /// Operations that it does not have, though its format does. No real device lacks any.
    #[serde(skip)]
    pub lacks: BTreeSet<Op>,
    /// For f16, f32 and f64.
    pub float_modes: [FloatModes; 3],
    /// Whether lanes rejoin exactly where the IR says, even under divergent control.
    pub reconverges: bool,
    /// Whether it stands for any device, and so may have whichever float mode a module asks for.
    pub is_generic: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Spirv(Environment),
    Ptx,
}

/// A version of SPIR-V, and the version of Vulkan whose rules it is held to. Both are minor numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Environment {
    pub spirv: u8,
    pub vulkan: u8,
}

/// What a target will promise about one width of float.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FloatModes {
    pub nearest_even: bool,
    pub keeps_denormals: bool,
    /// Infinities, NaNs and the sign of zero.
    pub keeps_specials: bool,
}

words! {
    /// Something optional that a module may need, by the name that Vulkan gives it.
    #[derive(Serialize, Deserialize)]
    pub enum Feature {
        Int8 = "shaderInt8",
        Int16 = "shaderInt16",
        Int64 = "shaderInt64",
        Float16 = "shaderFloat16",
        Float64 = "shaderFloat64",
        Buffer8 = "storageBuffer8BitAccess",
        Uniform8 = "uniformAndStorageBuffer8BitAccess",
        PushConstant8 = "storagePushConstant8",
        Buffer16 = "storageBuffer16BitAccess",
        Uniform16 = "uniformAndStorageBuffer16BitAccess",
        PushConstant16 = "storagePushConstant16",
        UniformStd430 = "uniformBufferStandardLayout",
        ScalarLayout = "scalarBlockLayout",
        BufferInt64Atomics = "shaderBufferInt64Atomics",
        WorkgroupInt64Atomics = "shaderSharedInt64Atomics",
        BufferFloat32Atomics = "shaderBufferFloat32Atomics",
        BufferFloat32AtomicAdd = "shaderBufferFloat32AtomicAdd",
        BufferFloat32AtomicMinMax = "shaderBufferFloat32AtomicMinMax",
        BufferFloat64Atomics = "shaderBufferFloat64Atomics",
        BufferFloat64AtomicAdd = "shaderBufferFloat64AtomicAdd",
        BufferFloat64AtomicMinMax = "shaderBufferFloat64AtomicMinMax",
        WorkgroupFloat32Atomics = "shaderSharedFloat32Atomics",
        WorkgroupFloat32AtomicAdd = "shaderSharedFloat32AtomicAdd",
        WorkgroupFloat32AtomicMinMax = "shaderSharedFloat32AtomicMinMax",
        WorkgroupFloat64Atomics = "shaderSharedFloat64Atomics",
        WorkgroupFloat64AtomicAdd = "shaderSharedFloat64AtomicAdd",
        WorkgroupFloat64AtomicMinMax = "shaderSharedFloat64AtomicMinMax",
        /// No Vulkan device has this.
        FloatCompareExchange = "compare-exchange on floats",
        SubgroupBasic = "VK_SUBGROUP_FEATURE_BASIC_BIT",
        SubgroupVote = "VK_SUBGROUP_FEATURE_VOTE_BIT",
        SubgroupArithmetic = "VK_SUBGROUP_FEATURE_ARITHMETIC_BIT",
        SubgroupBallot = "VK_SUBGROUP_FEATURE_BALLOT_BIT",
        SubgroupShuffle = "VK_SUBGROUP_FEATURE_SHUFFLE_BIT",
        SubgroupShuffleRelative = "VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT",
        SubgroupClustered = "VK_SUBGROUP_FEATURE_CLUSTERED_BIT",
        SubgroupQuad = "VK_SUBGROUP_FEATURE_QUAD_BIT",
        SubgroupRotate = "shaderSubgroupRotate",
        SubgroupExtendedTypes =  "shaderSubgroupExtendedTypes",
        SpecWorkgroupSize = "maintenance4",
        UniformControlFlow = "shaderSubgroupUniformControlFlow",
        MaximalReconvergence = "shaderMaximalReconvergence",
        DeviceAddress = "bufferDeviceAddress",
        RuntimeDescriptors = "runtimeDescriptorArray",
        BufferNonUniform = "shaderStorageBufferArrayNonUniformIndexing",
        UniformNonUniform = "shaderUniformBufferArrayNonUniformIndexing",
        ImageNonUniform = "shaderStorageImageArrayNonUniformIndexing",
        TextureNonUniform = "shaderSampledImageArrayNonUniformIndexing",
        ImageBufferNonUniform = "shaderStorageTexelBufferArrayNonUniformIndexing",
        TextureBufferNonUniform = "shaderUniformTexelBufferArrayNonUniformIndexing",
        ImageBufferIndexing = "shaderStorageTexelBufferArrayDynamicIndexing",
        TextureBufferIndexing = "shaderUniformTexelBufferArrayDynamicIndexing",
        CubeArrays = "imageCubeArray",
        ExtendedFormats = "shaderStorageImageExtendedFormats",
        ReadWithoutFormat = "shaderStorageImageReadWithoutFormat",
        WriteWithoutFormat = "shaderStorageImageWriteWithoutFormat",
        MultisampledImages = "shaderStorageImageMultisample",
        GatherExtended = "shaderImageGatherExtended",
        MinLod = "shaderResourceMinLod",
        ImageFloat32Atomics = "shaderImageFloat32Atomics",
        ImageFloat32AtomicAdd = "shaderImageFloat32AtomicAdd",
        ImageFloat32AtomicMinMax = "shaderImageFloat32AtomicMinMax",
        IntegerDot = "shaderIntegerDotProduct",
        // The emitter needs none of the rest, but an author's own SPIR-V may.
        VariablePointers = "variablePointers",
        BufferVariablePointers = "variablePointersStorageBuffer",
        MemoryModel = "vulkanMemoryModel",
        MemoryModelDeviceScope = "vulkanMemoryModelDeviceScope",
        ZeroedWorkgroups = "shaderZeroInitializeWorkgroupMemory",
        ExpectAssume = "shaderExpectAssume",
        FloatControls2 = "shaderFloatControls2",
        TrinaryMinMax = "VK_AMD_shader_trinary_minmax",
    }
}

impl Feature {
    /// The one for arithmetic on an 8- or 16-bit integer.
    pub fn for_narrow(scalar: Scalar) -> Option<Self> {
        [(8, Self::Int8), (16, Self::Int16)]
            .into_iter()
            .find(|&(bits, _)| scalar.is_integer() && scalar.bits() == bits)
            .map(|own| own.1)
    }

    /// The one for an 8- or 16-bit number in memory with a layout.
    pub fn for_storage(space: Space, scalar: Scalar) -> Option<Self> {
        let [byte, half] = match space {
            Space::Buffer | Space::Physical => [Self::Buffer8, Self::Buffer16],
            Space::Uniform => [Self::Uniform8, Self::Uniform16],
            _ => [Self::PushConstant8, Self::PushConstant16],
        };
        [(8, byte), (16, half)].into_iter().find(|&(bits, _)| scalar.bits() == bits).map(|own| own.1)
    }
}

/// The float types, in the order of [`Target::float_modes`].
pub const FLOAT_TYPES: [Scalar; 3] = [Scalar::F16, Scalar::F32, Scalar::F64];

impl FloatModes {
    /// The modes that an entry point itself asks for, at one width.
    pub fn requested(module: &Module, entry: FuncId, float: Scalar) -> Self {
        let requests = |mode| module.entry(entry).modes.contains(&(mode, Some(float.bits())));
        Self {
            nearest_even: requests(Mode::RoundingModeRte),
            keeps_denormals: requests(Mode::DenormPreserve),
            keeps_specials: requests(Mode::SignedZeroInfNanPreserve),
        }
    }

    fn union(self, other: Self) -> Self {
        Self {
            nearest_even: self.nearest_even || other.nearest_even,
            keeps_denormals: self.keeps_denormals || other.keeps_denormals,
            keeps_specials: self.keeps_specials || other.keeps_specials,
        }
    }

    /// The execution modes that ask for them.
    pub fn offered(self) -> impl Iterator<Item = Mode> {
        let modes = [Mode::RoundingModeRte, Mode::DenormPreserve, Mode::SignedZeroInfNanPreserve];
        let offers = [self.nearest_even, self.keeps_denormals, self.keeps_specials];
        modes.into_iter().zip(offers).filter(|&(_, is_offered)| is_offered).map(|(mode, _)| mode)
    }
}

impl Target {
    /// Any device of an environment. A module may need any feature, but it is given only the float modes that
    /// every such device has, since a module that declares a mode runs only where that mode is offered.
    pub fn spirv(environment: Environment) -> Self {
        let mut features: BTreeSet<Feature> = Feature::ALL.iter().copied().collect();
        features.remove(&Feature::FloatCompareExchange);
        if environment.vulkan < 3 {
            features.remove(&Feature::SpecWorkgroupSize);
            features.remove(&Feature::IntegerDot);
        }
        // Vulkan 1.4 requires `shaderSignedZeroInfNanPreserveFloat16` and `...Float32`.
        let required = FloatModes { keeps_specials: environment.vulkan >= 4, ..FloatModes::default() };
        Self {
            format: Format::Spirv(environment),
            features,
            lacks: BTreeSet::new(),
            float_modes: [required, required, FloatModes::default()],
            reconverges: false,
            is_generic: true,
        }
    }

    pub fn ptx() -> Self {
        Self {
            format: Format::Ptx,
            features: Feature::ALL.iter().copied().collect(),
            lacks: BTreeSet::new(),
            float_modes: [FloatModes { nearest_even: true, keeps_denormals: true, keeps_specials: true }; 3],
            reconverges: true,
            is_generic: false,
        }
    }

    #[inline]
    pub fn modes(&self, float: Scalar) -> FloatModes {
        self.float_modes[float.bits().ilog2() as usize - 4]
    }

    /// The float modes that hold in sxir's code for an entry point. The emitter declares these, and the judge
    /// relies on no others: a mode that a device offers binds it only if the SPIR-V declares that mode.
    pub fn declared_modes(&self, module: &Module, entry: FuncId) -> [FloatModes; 3] {
        if self.format == Format::Ptx {
            return self.float_modes;
        }
        let strict_types = strict_float_types(module, entry);
        FLOAT_TYPES.map(|float| {
            let requested = FloatModes::requested(module, entry, float);
            if strict_types.contains(&float) { requested.union(self.modes(float)) } else { requested }
        })
    }
}

/// The float types in which an entry point computes strictly.
fn strict_float_types(module: &Module, entry: FuncId) -> BTreeSet<Scalar> {
    let mut types = BTreeSet::new();
    module.walk_reachable(entry, |body, inst| {
        let is_strict = if inst.op.takes_freedom() {
            inst.floats == Floats::Strict
        } else {
            // These have no `:floats` of their own, so they follow the module.
            module.floats == Floats::Strict && (inst.op == Op::Select || inst.op.group() == Group::Subgroup)
        };
        if is_strict {
            let results = inst.results.iter().map(|&local| Value::from(local));
            let values = inst.operands.iter().copied().chain(results);
            let scalars = values.filter_map(|value| module.ty(body, value).scalar());
            types.extend(scalars.filter(|scalar| scalar.is_float()));
        }
    });
    types
}

impl Environment {
    /// The newest SPIR-V that Vulkan 1.`minor` takes.
    pub fn vulkan(minor: u8) -> Self {
        Self { spirv: [0, 3, 5].get(usize::from(minor)).copied().unwrap_or(6), vulkan: minor }
    }
}

impl Default for Environment {
    fn default() -> Self {
        Self::vulkan(3)
    }
}

impl FromStr for Environment {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        // glslang and Amber's tools have this name for it.
        let name = if name == "vulkan1.1spv1.4" { "spv1.4" } else { name };
        let minor = |prefix| name.strip_prefix(prefix).and_then(|minor| minor.parse::<u8>().ok());
        match (minor("spv1."), minor("vulkan1.")) {
            (Some(spirv @ 0..=6), _) => Ok(Self { spirv, vulkan: [0, 1, 1, 1, 2, 2, 3][usize::from(spirv)] }),
            (_, Some(vulkan @ 0..=4)) => Ok(Self::vulkan(vulkan)),
            _ => Err("the environments are spv1.0 to spv1.6 and vulkan1.0 to vulkan1.4".to_owned()),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Spirv(environment) => write!(f, "SPIR-V 1.{}", environment.spirv),
            Self::Ptx => f.write_str("PTX"),
        }
    }
}
