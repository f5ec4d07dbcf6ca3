//! Images and samplers. They are never values: an operation takes a pointer to the global that is one.

mod format;
pub(crate) mod typing;

pub use format::{Encoding, TexelFormat};

use crate::{Imm, Inst, Scalar, Ty, Value, words};

/// What a pointer in the `handle` space points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Handle {
    Image(Image),
    Sampler,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    pub usage: Usage,
    pub dim: Dim,
    /// What each component of a texel is read and written as: f32, i32 or u32.
    pub scalar: Scalar,
    /// The format that the bound image must have, if the module says.
    pub format: Option<TexelFormat>,
    pub arrayed: bool,
    pub multisampled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Usage {
    /// An `image`, which is read and written a texel at a time.
    Storage,
    /// A `texture`, which is fetched from, or sampled with some sampler.
    Texture,
    /// A texture that has a sampler of its own.
    Combined,
}

words! {
    #[derive(serde::Serialize, serde::Deserialize)]
    pub enum Dim {
        One = "1d",
        Two = "2d",
        Three = "3d",
        Cube = "cube",
        Buffer = "buffer",
        Subpass = "subpass",
    }
}

words! {
    /// An operand that an image operation may have after its keyword.
    pub enum Extra {
        Sampler = "sampler",
        Compare = "compare",
        Component = "component",
        Bias = "bias",
        Lod = "lod",
        Dx = "dx",
        Dy = "dy",
        Offset = "offset",
        Offsets = "offsets",
        Sample = "sample",
        MinLod = "min-lod",
    }
}

impl Image {
    /// The dimensions of one layer or face.
    pub fn axes(self) -> u8 {
        match self.dim {
            Dim::One | Dim::Buffer => 1,
            Dim::Two | Dim::Cube | Dim::Subpass => 2,
            Dim::Three => 3,
        }
    }

    /// The components of a texel's address. A cube's faces count as layers.
    pub fn address_length(self) -> u8 {
        self.axes() + u8::from(self.arrayed || self.dim == Dim::Cube)
    }

    /// The components of a place to sample, without its layer. A cube takes a direction.
    pub fn direction_length(self) -> u8 {
        self.axes() + u8::from(self.dim == Dim::Cube)
    }

    pub fn texel(self) -> Ty {
        Ty::Vector(4, self.scalar)
    }

    /// Why there can be no such image.
    pub fn problem(self) -> Option<&'static str> {
        Some(match self.dim {
            _ if !matches!(self.scalar, Scalar::F32 | Scalar::I32 | Scalar::U32) => {
                "a texel is read as f32, i32 or u32"
            }
            _ if self.format.is_some_and(|format| !format.is_declarable()) => {
                "a module cannot name this format; write `f32`, and give the format with the texels"
            }
            Dim::Three | Dim::Buffer | Dim::Subpass if self.arrayed => {
                "only 1d, 2d and cube images have layers"
            }
            Dim::One | Dim::Three | Dim::Cube | Dim::Buffer if self.multisampled => {
                "only a 2d image can be multisampled"
            }
            Dim::Subpass if self.usage != Usage::Storage => "a subpass input is an `image`",
            Dim::Buffer if self.usage == Usage::Combined => "a texel buffer has no sampler",
            _ => return None,
        })
    }
}

impl Inst {
    /// The keywords of an image operation, whose operands are its last ones.
    pub fn extras(&self) -> &[Extra] {
        if let Imm::Extras(extras) = &self.imm { extras } else { &[] }
    }

    pub fn extra(&self, wanted: Extra) -> Option<Value> {
        let position = self.extras().iter().position(|&extra| extra == wanted)?;
        Some(self.operands[self.operands.len() - self.extras().len() + position])
    }
}
