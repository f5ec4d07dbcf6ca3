//! Recipes for the image operations, by the "Image Operations" chapter of Vulkan.
//!
//! They are written for one dispatch, when an image's size and format are known. A `load` in them is of one
//! stored scalar, from a texel's number and a byte within the texel.

use sxir_grammar::{Dim, Encoding, Extra, Image, Imm, Op, Scalar, TexelFormat};

use super::BreachKind::{Bounds, Value};
use super::term::{Term, reduce};
use super::{Recipe, sample};
use crate::{Sampler, Texels};

/// An image operation, with what it has been bound to.
pub(crate) struct Operation<'a> {
    pub op: Op,
    pub image: Image,
    pub texels: Texels,
    /// The first level that is seen.
    pub level: u32,
    pub sampler: Sampler,
    /// Whether any texel outside the image is a fault at once. Otherwise a read is an undefined value and a write is dropped.
    pub is_robust: bool,
    /// The scalar types of each operand that is a value, with its keyword if it has one.
    pub operands: &'a [(Option<Extra>, Vec<Scalar>)],
}

/// The same, while its recipe is written.
pub(super) struct Access<'a, 'r> {
    pub of: &'a Operation<'a>,
    operands: Vec<(Option<Extra>, &'a [Term<'r>])>,
    /// An i32 zero, for other constants to be made beside.
    pub zero: Term<'r>,
}

/// Where a texel is, all in i32: along each axis, in which layer, and at which of the levels seen.
#[derive(Clone)]
pub(super) struct Address<'r> {
    pub place: Vec<Term<'r>>,
    pub layer: Term<'r>,
    pub level: Term<'r>,
}

pub(super) type Texel<'r> = [Term<'r>; 4];

impl Operation<'_> {
    /// Its first input is a zero. For `texel` it gives the texel's number; for `image-write`, whether there
    /// is such a texel, its number, and the scalars to store.
    pub fn recipe(&self) -> Recipe {
        let inputs =
            [Scalar::I32].into_iter().chain(self.operands.iter().flat_map(|(_, types)| types.clone()));
        Recipe::cook(&Vec::from_iter(inputs), |inputs| {
            let mut rest = &inputs[1..];
            let operands = self.operands.iter().map(|(extra, types)| {
                (*extra, rest.split_off(..types.len()).expect("there is an input for each scalar"))
            });
            Access { of: self, operands: operands.collect(), zero: inputs[0] }.define()
        })
    }
}

impl<'r> Access<'_, 'r> {
    fn define(&self) -> Vec<Term<'r>> {
        let image = self.of.image;
        match self.of.op {
            Op::ImageLevels => vec![self.zero.number(self.levels())],
            Op::ImageSize => {
                let (level, layers) = (self.address_level(), self.of.texels.layers);
                let layers = image
                    .arrayed
                    .then(|| level.number(if image.dim == Dim::Cube { layers / 6 } else { layers }));
                let exists = level.unsigned().lt(self.levels());
                let lengths = self.size(level).into_iter().chain(layers);
                lengths
                    .map(|length| length.provided(exists, Value, "the texture has no level {0}", [level; 2]))
                    .collect()
            }
            op if op.samples() => sample::define(self),
            op => {
                let address = self.address();
                let (inside, number) = self.locate(&address);
                let shown = [address.place[0], address.place.get(1).copied().unwrap_or(self.zero)];
                let outside = "the texel at x = {0}, y = {1} is outside the image";
                if op == Op::Texel || image.dim == Dim::Buffer || self.of.is_robust {
                    number.provided(inside, Bounds, outside, shown);
                }
                match op {
                    Op::Texel => vec![number],
                    Op::ImageWrite => {
                        [vec![inside, number], encode(self.of.texels.format, self.operands[1].1)].concat()
                    }
                    _ => Vec::from(
                        self.read(number)
                            .map(|x| inside.select(x, 0).provided(inside, Value, outside, shown)),
                    ),
                }
            }
        }
    }

    pub fn place(&self) -> &[Term<'r>] {
        self.operands[0].1
    }

    pub fn extra(&self, wanted: Extra) -> Option<&[Term<'r>]> {
        self.operands.iter().find(|(extra, _)| *extra == Some(wanted)).map(|&(_, scalars)| scalars)
    }

    pub fn levels(&self) -> u32 {
        self.of.texels.levels - self.of.level
    }

    fn address_level(&self) -> Term<'r> {
        self.extra(Extra::Lod).map_or(self.zero, |lod| lod[0])
    }

    fn address(&self) -> Address<'r> {
        let (place, layer) = self.place().split_at(self.of.image.axes().into());
        let moved =
            |(axis, &x): (usize, &Term<'r>)| self.extra(Extra::Offset).map_or(x, |offset| x + offset[axis]);
        let layer = layer.first().copied().unwrap_or(self.zero);
        Address { place: place.iter().enumerate().map(moved).collect(), layer, level: self.address_level() }
    }

    /// The length of each axis at a level.
    pub fn size(&self, level: Term<'r>) -> Vec<Term<'r>> {
        let lengths = self.of.texels.size_at(self.of.level).into_iter().take(self.of.image.axes().into());
        lengths.map(|length| (level.number(length) >> (level & 31)).max(1)).collect()
    }

    /// Whether there is a texel at an address, and its number if so, or else zero.
    pub fn locate(&self, address: &Address<'r>) -> (Term<'r>, Term<'r>) {
        let (texels, level) = (self.of.texels, address.level.unsigned());
        let lengths = self.size(address.level).into_iter().chain([self.zero.number(texels.layers)]);
        let axes = address.place.iter().chain([&address.layer]).zip(lengths);
        let axes = Vec::from_iter(axes.map(|(x, length)| (x.unsigned(), length.unsigned())));
        let inside =
            reduce(axes.iter().map(|&(x, length)| x.lt(length)).chain([level.lt(self.levels())]), Op::BitAnd);
        let start = |seen: u32| level.bits(texels.before(self.of.level + seen));
        let start =
            (1..self.levels()).fold(start(0), |so_far, seen| level.eq(seen).select(start(seen), so_far));
        let number =
            start + axes.iter().rev().fold(level.number(0), |outer, &(x, length)| outer * length + x);
        // This never fails, but it makes an undefined address a fault, as an undefined index is.
        let number = inside.select(number, 0);
        (inside, number.provided(number.eq(number), Bounds, "", [number; 2]))
    }

    /// The components of the texel with this number. Those that the format lacks are 0, 0, 0 and 1.
    pub fn read(&self, number: Term<'r>) -> Texel<'r> {
        let format = self.of.texels.format;
        let stored = format.stored().scalar().expect("a texel is made of scalars");
        let load = |byte: u32| number.cook.apply(Op::Load, Imm::None, stored, &[number, number.number(byte)]);
        let blank = self.zero.to(format.scalar());
        let (mut texel, mut low) = ([0, 0, 0, 1].map(|component| blank.number(component)), 0);
        for (channel, &bits) in format.channels().iter().enumerate() {
            let raw =
                if format.is_packed() { (load(0) >> low) & ((1u32 << bits) - 1) } else { load(low / 8) };
            texel[format.component(channel)] = decode(encoding(format, channel), raw, bits);
            low += bits;
        }
        texel
    }
}

fn encoding(format: TexelFormat, channel: usize) -> Encoding {
    if format.encoding() == Encoding::Srgb && channel == 3 { Encoding::Unorm } else { format.encoding() }
}

/// The greatest number that so many bits hold.
fn greatest(bits: u32) -> f64 {
    2f64.powi(bits as i32) - 1.0
}

fn decode(encoding: Encoding, raw: Term, bits: u32) -> Term {
    match encoding {
        Encoding::Unorm => raw.to(Scalar::F32) / greatest(bits),
        Encoding::Snorm => (raw.to(Scalar::F32) / greatest(bits - 1)).max(-1),
        Encoding::Srgb => {
            let x = decode(Encoding::Unorm, raw, bits);
            x.le(0.04045).select(x / 12.92, ((x + 0.055) / 1.055).apply(Op::Pow, &[x.number(2.4)]))
        }
        // These are an f16 without its sign and its lowest bits.
        Encoding::Float if bits < 16 => {
            (raw << (15 - bits)).to(Scalar::U16).bitcast(Scalar::F16).to(Scalar::F32)
        }
        Encoding::Float => raw.to(Scalar::F32),
        Encoding::Signed => raw.to(Scalar::I32),
        Encoding::Unsigned => raw.to(Scalar::U32),
    }
}

/// The scalars that a texel is stored as.
fn encode<'r>(format: TexelFormat, texel: &[Term<'r>]) -> Vec<Term<'r>> {
    let stored = format.stored().scalar().expect("a texel is made of scalars");
    let channels = format.channels().iter().enumerate().map(|(channel, &bits)| {
        encode_channel(encoding(format, channel), texel[format.component(channel)], bits).to(stored)
    });
    if !format.is_packed() {
        return channels.collect();
    }
    let lows = (0..).map(|channel| format.channels()[..channel].iter().sum::<u32>());
    vec![reduce(channels.zip(lows).map(|(raw, low)| raw << low), Op::BitOr)]
}

fn encode_channel(encoding: Encoding, x: Term, bits: u32) -> Term {
    match encoding {
        Encoding::Unorm => (x.max(0).min(1) * greatest(bits)).unary(Op::RoundEven),
        Encoding::Snorm => (x.eq(x).select(x, 0).max(-1).min(1) * greatest(bits - 1)).unary(Op::RoundEven),
        Encoding::Srgb => {
            let curved = x.apply(Op::Pow, &[x.number(1.0 / 2.4)]) * 1.055 - 0.055;
            encode_channel(Encoding::Unorm, x.le(0.003_130_8).select(x * 12.92, curved), bits)
        }
        Encoding::Float if bits < 16 => {
            let held = x.lt(f64::INFINITY).select(x.max(0).min(65504), x);
            (held.to(Scalar::F16).unsigned().to(Scalar::U32) & 0x7fff) >> (15 - bits)
        }
        Encoding::Float => x,
        Encoding::Signed | Encoding::Unsigned if bits == 32 => x,
        Encoding::Signed | Encoding::Unsigned => {
            let held = (x << (32 - bits)) >> (32 - bits);
            held.provided(held.eq(x), Value, "{0} does not fit in a channel of {1} bits", [x, x.number(bits)])
        }
    }
}
