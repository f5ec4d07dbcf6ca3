//! Who ran a kernel, and the freedoms that they may have had.

use sxir_grammar::SourceLanguage;
use sxir_grammar::target::Target;

#[derive(Clone, Copy)]
pub struct Latitude<'a> {
    pub target: &'a Target,
    /// Whether the device is known to fill its subgroups in order of `local-index`, as the reference does.
    pub lanes_known: bool,
    pub author: Author,
}

/// Who wrote the code that the target ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    Sxir,
    /// It is the SPIR-V that the module was imported from, and is held only to SPIR-V's own rules.
    Shader,
    /// The same, where that SPIR-V has a freedom that the module does not record, such as 16-bit integers for 32.
    LooseShader,
    /// Someone else's pass, whose result the interpreter ran. It has only the freedom that the module gave.
    Tool,
}

impl Author {
    /// Whether the code is the SPIR-V that the module was imported from.
    pub fn is_shader(self) -> bool {
        matches!(self, Self::Shader | Self::LooseShader)
    }
}

impl Freedom {
    /// The [remedy](Self::remedy) for an author who writes `language`. WGSL has no `precise`, float modes or `coherent`.
    pub fn remedy_in(self, language: SourceLanguage) -> &'static str {
        if language != SourceLanguage::Wgsl {
            return self.remedy();
        }
        match self {
            Self::Rewrites | Self::Formula | Self::Unfused | Self::Rounding | Self::Function => {
                "compute in integers or compare with a tolerance, since WGSL cannot forbid this"
            }
            Self::Flush => "scale the data clear of the denormals",
            Self::ZeroSign => "compare zeros as numbers",
            Self::Specials => "keep the numbers finite",
            Self::Incoherent => {
                "pass the values through `var<workgroup>` memory or atomics, or read them in a later dispatch"
            }
            Self::Lanes => "index by the built-in values `subgroup_id` and `subgroup_invocation_id`",
            _ => self.remedy(),
        }
    }
}

macro_rules! freedoms {
    ($($freedom:ident $name:literal, $reason:literal, $remedy:literal;)*) => {
        /// A way in which a device may legally differ from the reference.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Freedom { $(#[doc = $reason] $freedom),* }

        impl Freedom {
            /// A few words for it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$freedom => $name),* }
            }

            /// A clause.
            pub fn reason(self) -> &'static str {
                match self { $(Self::$freedom => $reason),* }
            }

            /// How to be rid of it.
            pub fn remedy(self) -> &'static str {
                match self { $(Self::$freedom => $remedy),* }
            }
        }
    };
}

freedoms! {
    Rewrites "arithmetic fused or rewritten",
        "a compiler may fuse, reorder and factor arithmetic that is not strict",
        "make the result `precise` in GLSL or HLSL, or the instructions `:floats strict`";
    Formula "a built-in's formula rewritten",
        "a driver may work out a built-in's formula in any order",
        "spell the formula out in `precise` arithmetic, as sxir does for `:floats strict`";
    Unfused "fma not fused",
        "Vulkan does not promise that `fma` is fused",
        "write a product and a sum, `precise` or `:floats strict`, which every device rounds twice";
    Division "inexact division",
        "Vulkan lets a quotient be out by 2.5 ulp",
        "multiply by a reciprocal that the host has worked out, since Vulkan has no exact division";
    Root "inexact square root",
        "Vulkan lets a square root be out by about 5 ulp",
        "work with the squares, since Vulkan has no exact square root";
    Function "an inexact function",
        "no device rounds this function correctly",
        "put a series in strict arithmetic in its place, as `sxir emit --passes lower-maths` does";
    Rounding "rounding either way",
        "the device does not promise to round to nearest",
        "ask for the mode `RoundingModeRTE`, where the device has it; it does not reach packing or texels";
    Flush "denormals flushed",
        "the device may flush denormals to zero",
        "scale the data clear of the denormals, or ask for the mode `DenormPreserve` where the device has it";
    ZeroSign "the sign of zero",
        "the device need not keep the sign of a zero",
        "compare zeros as numbers, or use strict arithmetic with the mode `SignedZeroInfNanPreserve`";
    Specials "NaN or infinity",
        "the device need not keep a NaN or an infinity, and one may arise",
        "keep the numbers finite, or use strict arithmetic with the mode `SignedZeroInfNanPreserve`, which does not reach built-ins";
    Domain "operands with no promised accuracy",
        "the target leaves the result undefined for these operands, or promises no accuracy",
        "bring them into range first: an angle within ±π, a positive root, logarithm or base, an ordinary divisor";
    Tie "a tie rounded either way",
        "a driver may round a tie either way",
        "use `roundEven`";
    Reduction "the order of a reduction",
        "a subgroup may add or multiply its floats in any order",
        "reduce with shuffles or workgroup memory in a fixed order, or in integers";
    AtomicSum "the order of float atomics",
        "float atomics may come in any order, and may flush denormals",
        "add integers in fixed point, or sum in a fixed order in a second dispatch";
    AtomicOrder "the order of atomics",
        "the order of atomics is not fixed",
        "take places from a prefix sum, or sort the results before comparing them";
    NanBits "the bits of a NaN",
        "the bits of a NaN are not fixed",
        "test for a NaN first, and put bits of your own in its place";
    Texels "the precision of texels",
        "the precision of filters and of sRGB is the device's own",
        "fetch the texels, and filter them in the shader";
    Cached "a stale uniform or texture",
        "a uniform or texture need not show what the same dispatch writes",
        "read it through a storage binding";
    Incoherent "a buffer that is not coherent",
        "a buffer need not show another invocation's writes, even after a barrier, unless it is `coherent`",
        "declare it `coherent`, or `globallycoherent` in HLSL";
    Lanes "which lanes share a subgroup",
        "it is not known which invocations share a subgroup on this device",
        "index by `gl_SubgroupID` and `gl_SubgroupInvocationID`, and require a subgroup size";
    Together "reconvergence",
        "the device does not promise which lanes are together",
        "use it where the whole workgroup is together, or ask for maximal reconvergence and keep it out of shared switch arms";
    Remainder "the remainder of a negative",
        "Vulkan leaves the remainder of a negative number open",
        "write `a - b * (a / b)`";
    Relaxed "relaxed precision",
        "a device may compute a relaxed instruction in 16 bits",
        "use `highp`, or `:floats fast` in place of `:floats relaxed`";
    Loose "relaxed precision",
        "the shader's own SPIR-V leaves more open than the module says, such as its precision",
        "use `highp`";
    Fault "a fault that was allowed",
        "the kernel has a race or an undefined value, which has been allowed",
        "fix the fault";
}
