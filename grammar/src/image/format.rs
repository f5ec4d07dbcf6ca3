//! How a texel lies in memory. The names are GLSL's.

use crate::{Scalar, Ty, words};

/// What a channel's bits stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// 0 to 1, in even steps.
    Unorm,
    /// -1 to 1.
    Snorm,
    /// 0 to 1, along the sRGB curve for all but alpha.
    Srgb,
    Float,
    Signed,
    Unsigned,
}

macro_rules! formats {
    ($($format:ident = $word:literal: $encoding:ident $bits:expr;)*) => {
        words! {
            #[derive(serde::Serialize, serde::Deserialize)]
            pub enum TexelFormat { $($format = $word,)* }
        }

        impl TexelFormat {
            pub fn encoding(self) -> Encoding {
                match self { $(Self::$format => Encoding::$encoding,)* }
            }

            /// The width of each channel, from the lowest bits up.
            pub fn channels(self) -> &'static [u32] {
                match self { $(Self::$format => &$bits,)* }
            }
        }
    };
}

formats! {
    R8 = "r8": Unorm [8];
    Rg8 = "rg8": Unorm [8, 8];
    Rgba8 = "rgba8": Unorm [8, 8, 8, 8];
    R16 = "r16": Unorm [16];
    Rg16 = "rg16": Unorm [16, 16];
    Rgba16 = "rgba16": Unorm [16, 16, 16, 16];
    R8Snorm = "r8-snorm": Snorm [8];
    Rg8Snorm = "rg8-snorm": Snorm [8, 8];
    Rgba8Snorm = "rgba8-snorm": Snorm [8, 8, 8, 8];
    R16Snorm = "r16-snorm": Snorm [16];
    Rg16Snorm = "rg16-snorm": Snorm [16, 16];
    Rgba16Snorm = "rgba16-snorm": Snorm [16, 16, 16, 16];
    R16f = "r16f": Float [16];
    Rg16f = "rg16f": Float [16, 16];
    Rgba16f = "rgba16f": Float [16, 16, 16, 16];
    R32f = "r32f": Float [32];
    Rg32f = "rg32f": Float [32, 32];
    Rgba32f = "rgba32f": Float [32, 32, 32, 32];
    R8i = "r8i": Signed [8];
    Rg8i = "rg8i": Signed [8, 8];
    Rgba8i = "rgba8i": Signed [8, 8, 8, 8];
    R16i = "r16i": Signed [16];
    Rg16i = "rg16i": Signed [16, 16];
    Rgba16i = "rgba16i": Signed [16, 16, 16, 16];
    R32i = "r32i": Signed [32];
    Rg32i = "rg32i": Signed [32, 32];
    Rgba32i = "rgba32i": Signed [32, 32, 32, 32];
    R8ui = "r8ui": Unsigned [8];
    Rg8ui = "rg8ui": Unsigned [8, 8];
    Rgba8ui = "rgba8ui": Unsigned [8, 8, 8, 8];
    R16ui = "r16ui": Unsigned [16];
    Rg16ui = "rg16ui": Unsigned [16, 16];
    Rgba16ui = "rgba16ui": Unsigned [16, 16, 16, 16];
    R32ui = "r32ui": Unsigned [32];
    Rg32ui = "rg32ui": Unsigned [32, 32];
    Rgba32ui = "rgba32ui": Unsigned [32, 32, 32, 32];
    Rgb10A2 = "rgb10-a2": Unorm [10, 10, 10, 2];
    Rgb10A2ui = "rgb10-a2ui": Unsigned [10, 10, 10, 2];
    R11fG11fB10f = "r11f-g11f-b10f": Float [11, 11, 10];
    Bgra8 = "bgra8": Unorm [8, 8, 8, 8];
    Rgba8Srgb = "rgba8-srgb": Srgb [8, 8, 8, 8];
    Depth16 = "depth16": Unorm [16];
    Depth32f = "depth32f": Float [32];
}

impl TexelFormat {
    /// Whether a module can name it. The others can only be bound where the module names none.
    pub fn is_declarable(self) -> bool {
        self < Self::Bgra8
    }

    pub fn bytes(self) -> u32 {
        self.channels().iter().sum::<u32>() / 8
    }

    /// Whether its channels share one word, rather than being a scalar each.
    pub fn is_packed(self) -> bool {
        !self.channels()[0].is_multiple_of(8)
    }

    /// What a module reads its components as.
    pub fn scalar(self) -> Scalar {
        match self.encoding() {
            Encoding::Signed => Scalar::I32,
            Encoding::Unsigned => Scalar::U32,
            Encoding::Unorm | Encoding::Snorm | Encoding::Srgb | Encoding::Float => Scalar::F32,
        }
    }

    /// A texel as it is stored, which is how a script gives it and sees it.
    pub fn stored(self) -> Ty {
        let scalar = match (self.encoding(), self.channels()[0]) {
            _ if self.is_packed() => return Ty::U32,
            (Encoding::Float, 16) => Scalar::F16,
            (Encoding::Float, _) => Scalar::F32,
            (encoding, bits) => Scalar::integer(bits, matches!(encoding, Encoding::Snorm | Encoding::Signed)),
        };
        Ty::of(scalar, self.channels().len() as u8)
    }

    /// Which of red, green, blue and alpha a channel is.
    pub fn component(self, channel: usize) -> usize {
        if self == Self::Bgra8 && channel < 3 { 2 - channel } else { channel }
    }
}
