//! What a dispatch gives to each of its kernel's globals.

use std::cmp::Ordering;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use sxir_grammar::{
    Diagnostic, Dim, GlobalId, Handle, Image, Layout, Module, Scalar, Shape, TexelFormat, Usage, count, words,
};

use crate::Buffer;

/// What one global has. A global with a `:count` has one of these for each of its elements, in order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bound {
    pub global: GlobalId,
    /// Only a sampler has none.
    pub view: Option<View>,
    pub sampler: Option<Sampler>,
}

/// Some of one of the dispatch's buffers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    pub buffer: usize,
    pub offset: u64,
    /// By default, up to the buffer's end.
    pub size: Option<u64>,
    /// If the buffer is an image, how its texels lie.
    pub texels: Option<Texels>,
    /// The first of those levels that is seen.
    pub level: u32,
}

/// A buffer that a kernel may reach by its address.
#[derive(Clone, Debug)]
pub struct Addressed {
    /// Which of [`Addressed::address`] it has.
    pub number: u16,
    pub buffer: usize,
    pub name: String,
    pub shape: Shape,
}

/// Some of a buffer that a dispatch may write, with its name and its type.
#[derive(Clone, Debug)]
pub struct Output {
    pub name: String,
    pub buffer: usize,
    pub offset: u64,
    pub shape: Shape,
}

/// The texels of an image, packed tight: level by level, then layer by layer, with x running fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Texels {
    pub format: TexelFormat,
    pub size: [u32; 3],
    /// A cube has six.
    pub layers: u32,
    pub levels: u32,
}

/// The default is Vulkan's sampler of all zeros, but that it may use every level.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampler {
    pub mag: Filter,
    pub min: Filter,
    pub mipmap: Filter,
    pub wrap: [Wrap; 3],
    pub border: Border,
    pub lods: [f32; 2],
    /// Whether places are in texels, rather than from 0 to 1.
    pub unnormalized: bool,
    pub compare: Option<Compare>,
}

impl Default for Sampler {
    fn default() -> Self {
        let (mag, min, mipmap, wrap, border, unnormalized, compare) = Default::default();
        Self { mag, min, mipmap, wrap, border, lods: [0.0, 1000.0], unnormalized, compare }
    }
}

// These four are in Vulkan's order.
words! {
    #[derive(Default, Serialize, Deserialize)]
    pub enum Filter {
        #[default]
        Nearest = "nearest",
        Linear = "linear",
    }
}

words! {
    #[derive(Default, Serialize, Deserialize)]
    pub enum Wrap {
        #[default]
        Repeat = "repeat",
        MirroredRepeat = "mirrored-repeat",
        ClampToEdge = "clamp-to-edge",
        ClampToBorder = "clamp-to-border",
        MirrorClampToEdge = "mirror-clamp-to-edge",
    }
}

words! {
    #[derive(Default, Serialize, Deserialize)]
    pub enum Border {
        #[default]
        TransparentBlack = "transparent-black",
        OpaqueBlack = "opaque-black",
        OpaqueWhite = "opaque-white",
    }
}

words! {
    #[derive(Serialize, Deserialize)]
    pub enum Compare {
        Never = "never",
        Less = "<",
        Equal = "=",
        LessOrEqual = "<=",
        Greater = ">",
        NotEqual = "!=",
        GreaterOrEqual = ">=",
        Always = "always",
    }
}

impl Compare {
    /// Whether two values in this order pass. A NaN is in none.
    pub fn holds(self, order: Option<Ordering>) -> bool {
        match self {
            Self::Never | Self::Always => self == Self::Always,
            Self::Less => order.is_some_and(Ordering::is_lt),
            Self::Equal => order.is_some_and(Ordering::is_eq),
            Self::LessOrEqual => order.is_some_and(Ordering::is_le),
            Self::Greater => order.is_some_and(Ordering::is_gt),
            Self::NotEqual => order.is_none_or(Ordering::is_ne),
            Self::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
        }
    }
}

impl View {
    pub fn range(&self, buffers: &[Buffer]) -> Range<u64> {
        self.offset
            ..self
                .size
                .map_or(buffers[self.buffer].bytes().len() as u64, |size| self.offset.saturating_add(size))
    }

    pub fn bytes<'a>(&self, buffers: &'a [Buffer]) -> &'a [u8] {
        let range = self.range(buffers);
        &buffers[self.buffer].bytes()[range.start as usize..range.end as usize]
    }
}

impl Addressed {
    /// The top of every address. No data is likely to look like it, so a device's can be put in its place.
    const TAG: u64 = 0x5a17_c0de << 32;

    pub fn address(number: u16) -> u64 {
        Self::TAG + (u64::from(number) << 32)
    }
}

impl Texels {
    pub fn size_at(&self, level: u32) -> [u32; 3] {
        self.size.map(|length| (length >> level).max(1))
    }

    /// The texels of the levels before this one.
    pub fn before(&self, level: u32) -> u64 {
        let each = |level| {
            self.size_at(level)
                .into_iter()
                .fold(self.layers.into(), |n: u64, length| n.saturating_mul(length.into()))
        };
        (0..level).map(each).fold(0, u64::saturating_add)
    }

    pub fn shape(&self) -> Shape {
        Shape::of_texels(self.format, self.before(self.levels))
    }

    /// Why a module cannot see them as this image.
    fn problem(&self, image: Image) -> Option<String> {
        let is_cube = image.dim == Dim::Cube;
        let wanted = match image.format {
            Some(format) if format != self.format => format!("the format {format}"),
            None if image.scalar != self.format.scalar() => format!("a format of {}", image.scalar),
            _ if self.size[image.axes().into()..].iter().any(|&length| length != 1) => {
                count(image.axes(), "dimension")
            }
            _ if is_cube && (self.size[0] != self.size[1] || !self.layers.is_multiple_of(6)) => {
                "square faces, in six layers for each cube".to_owned()
            }
            _ if !image.arrayed && self.layers != if is_cube { 6 } else { 1 } => "no more layers".to_owned(),
            _ if image.dim == Dim::Buffer && self.levels != 1 => "no levels".to_owned(),
            _ => return None,
        };
        let [x, y, z] = self.size;
        Some(format!(
            "found {x}×{y}×{z} texels of {} in {}, wanted {wanted}",
            self.format,
            count(self.layers, "layer")
        ))
    }
}

impl Sampler {
    /// Why Vulkan has no such sampler.
    pub fn problem(&self) -> Option<&'static str> {
        let clamps =
            self.wrap[..2].iter().all(|wrap| matches!(wrap, Wrap::ClampToEdge | Wrap::ClampToBorder));
        let is_plain =
            clamps && self.min == self.mag && self.mipmap == Filter::Nearest && self.compare.is_none();
        if self.unnormalized && !is_plain {
            return Some(
                "an unnormalized sampler must clamp, have one filter, and neither mix levels nor compare",
            );
        }
        self.lods[0]
            .partial_cmp(&self.lods[1])
            .is_none_or(|order| order.is_gt())
            .then_some("`:min-lod` is above `:max-lod`")
    }
}

impl Bound {
    /// All of a buffer.
    pub fn whole(global: GlobalId, buffer: usize) -> Self {
        Self { global, view: Some(View { buffer, ..View::default() }), sampler: None }
    }

    /// Checks that it is what its global needs.
    pub(crate) fn check(&self, module: &Module, buffers: &[Buffer]) -> Result<(), Diagnostic> {
        let (global, pointer) = (&module.globals[self.global], module.global_pointer(self.global));
        let wrong =
            |problem: &str| Err(Diagnostic::at(global.span, format!("for `{}`: {problem}", global.name)));
        let (image, view) = match (pointer.handle(), self.view) {
            (Some(Handle::Sampler), _) if self.sampler.is_some() => return Ok(()),
            (Some(Handle::Image(image)), Some(view)) => (Some(image), view),
            (None, Some(view)) => (None, view),
            _ => return wrong("it has been given nothing"),
        };
        let (range, size) = (view.range(buffers), buffers[view.buffer].bytes().len() as u64);
        if range.is_empty() || range.end > size {
            return wrong(&format!(
                "its buffer has {}, so not {} to {}",
                count(size, "byte"),
                range.start,
                range.end
            ));
        }
        let (Some(image), texels) = (image, view.texels) else {
            let alignment = module.alignment(pointer.pointee, Layout::Scalar).max(Scalar::U32.bytes().into());
            return match view.offset % alignment {
                0 => Ok(()),
                _ => wrong(&format!("found the offset {}, wanted a multiple of {alignment}", view.offset)),
            };
        };
        match texels {
            _ if image.multisampled => {
                wrong("a multisampled image cannot be run yet").map_err(Diagnostic::unsupported)
            }
            None => wrong("it needs an image, which `texels` makes"),
            _ if range != (0..size) => wrong("an image is bound whole"),
            Some(texels) if view.level >= texels.levels => wrong(&format!("it has no level {}", view.level)),
            _ if image.usage == Usage::Combined && self.sampler.is_none() => wrong("it has no sampler"),
            Some(texels) => texels.problem(image).map_or(Ok(()), |problem| wrong(&problem)),
        }
    }
}
