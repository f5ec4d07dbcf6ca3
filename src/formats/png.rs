//! Images as PNG. Layers and slices go one below another. Values are only rescaled, never colour-managed.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use png::{BitDepth, ColorType, Transformations};
use sxir_grammar::{Diagnostic, Encoding, Scalar, TexelFormat, count, limits, number};
use sxir_interp::{Buffer, Texels};

use super::problem;
use crate::memory::{allocate, ensure_room};

pub(crate) struct Picture {
    path: PathBuf,
    pub width: u32,
    pub height: u32,
    /// 1 to 4: grey or colour, each with alpha or without.
    channels: usize,
    /// Bytes to a sample, the most significant first.
    depth: usize,
    samples: Vec<u8>,
}

/// The stored scalar of a format that PNG can hold, and the number in it that stands for full brightness.
/// Plain integers have none: they are the very samples.
fn scale(format: TexelFormat) -> Result<(Scalar, Option<f64>), Diagnostic> {
    let scalar = format.stored().scalar().expect("a texel is made of scalars");
    match format.encoding() {
        Encoding::Float if !format.is_packed() => Ok((scalar, Some(1.0))),
        Encoding::Unorm | Encoding::Srgb if !format.is_packed() => Ok((scalar, Some(scalar.mask() as f64))),
        Encoding::Unsigned if scalar.bits() <= 16 => Ok((scalar, None)),
        _ => {
            Err(Diagnostic::new(format!("a PNG cannot hold texels of {format}"))
                .note("use .npy, or raw bytes"))
        }
    }
}

impl Picture {
    pub(super) fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let failed = |error| Diagnostic::new(format!("cannot read `{}` as a PNG: {error}", path.display()));
        let mut decoder = png::Decoder::new(Cursor::new(bytes));
        decoder.set_transformations(Transformations::EXPAND);
        let mut reader = decoder.read_info().map_err(failed)?;
        let size = reader.output_buffer_size().filter(|&size| size as u64 <= limits::BUFFER_BYTES);
        let size = size.ok_or_else(|| {
            Diagnostic::new(format!("`{}` has too many pixels for a buffer", path.display()))
        })?;
        ensure_room(size as u64)?;
        let mut samples = vec![0; size];
        let frame = reader.next_frame(&mut samples).map_err(failed)?;
        samples.truncate(frame.buffer_size());
        Ok(Self {
            path: path.to_owned(),
            width: frame.width,
            height: frame.height,
            channels: frame.color_type.samples(),
            depth: frame.bit_depth as usize / 8,
            samples,
        })
    }

    pub fn texels(&self) -> u64 {
        u64::from(self.width) * u64::from(self.height)
    }

    /// A format with fewer than three channels can only take a picture that loses no colour in it.
    fn check_colour_fits(&self, format: TexelFormat) -> Result<(), Diagnostic> {
        let kept = format.channels().len();
        if self.channels < 3 || kept >= 3 {
            return Ok(());
        }
        let pixels = || self.samples.chunks(self.channels * self.depth);
        let is_grey = pixels().all(|pixel| pixel[..2 * self.depth] == pixel[self.depth..3 * self.depth]);
        let has_no_blue =
            pixels().all(|pixel| pixel[2 * self.depth..3 * self.depth].iter().all(|&byte| byte == 0));
        if is_grey || kept == 2 && has_no_blue {
            return Ok(());
        }
        let message =
            format!("this is a colour picture, but a texel of {format} has only {}", count(kept, "channel"));
        Err(problem(&self.path, message)
            .note("convert the picture to greyscale, or use a format with four channels"))
    }

    pub fn into_texels(self, format: TexelFormat) -> Result<Buffer, Diagnostic> {
        self.check_colour_fits(format)?;
        let ((scalar, full), white) = (scale(format)?, f64::from((1u32 << (8 * self.depth)) - 1));
        if full.is_none() && white > scalar.mask() as f64 {
            return Err(Diagnostic::new(format!("samples of 16 bits do not fit in texels of {format}")));
        }
        let (mut buffer, mut offsets) =
            (allocate(self.texels() * u64::from(format.bytes()))?, (0..).step_by(scalar.bytes() as usize));
        for pixel in self.samples.chunks(self.channels * self.depth) {
            let sample = |index: usize| {
                pixel[index * self.depth..][..self.depth]
                    .iter()
                    .fold(0.0, |high, &low| high * 256.0 + f64::from(low))
            };
            for (channel, offset) in (0..format.channels().len()).zip(&mut offsets) {
                let sample = match format.component(channel) {
                    3 if self.channels % 2 == 1 => white,
                    3 => sample(self.channels - 1),
                    component => sample(if self.channels < 3 { 0 } else { component }),
                };
                let value = full.map_or(sample, |full| sample / white * full);
                buffer.set(
                    scalar,
                    offset,
                    number::from_f64(scalar, if scalar.is_float() { value } else { value.round() }),
                );
            }
        }
        Ok(buffer)
    }
}

/// One level of an image. Floats are clamped to [0, 1], and take 16 bits.
pub(crate) fn of_image(texels: Texels, level: u32, buffer: &Buffer) -> Result<Vec<u8>, Diagnostic> {
    let ((scalar, full), format) = (scale(texels.format)?, texels.format);
    let (depth, bytes) = if scalar.bits() == 8 { (BitDepth::Eight, 1) } else { (BitDepth::Sixteen, 2) };
    let colour =
        [ColorType::Grayscale, ColorType::Rgb, ColorType::Rgb, ColorType::Rgba][format.channels().len() - 1];
    let (white, mut samples) = (f64::from((1u32 << (8 * bytes)) - 1), Vec::new());
    for texel in texels.before(level)..texels.before(level + 1) {
        for channel in (0..colour.samples()).map(|component| format.component(component)) {
            let offset = (texel * u64::from(format.bytes())) as usize + channel * scalar.bytes() as usize;
            let value = if channel < format.channels().len() {
                number::to_f64(scalar, buffer.get(scalar, offset))
            } else {
                0.0
            };
            let sample = full.map_or(value, |full| value / full * white).round() as u16;
            samples.extend(&sample.to_be_bytes()[2 - bytes..]);
        }
    }
    let [width, height, slices] = texels.size_at(level);
    encode([width, height * slices * texels.layers], colour, depth, &samples)
}

pub(crate) fn encode(
    [width, height]: [u32; 2],
    colour: ColorType,
    depth: BitDepth,
    samples: &[u8],
) -> Result<Vec<u8>, Diagnostic> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    let written = encoder
        .write_header()
        .and_then(|mut writer| writer.write_image_data(samples).and_then(|()| writer.finish()));
    written.map(|()| file).map_err(|error| Diagnostic::new(format!("cannot make a PNG of this: {error}")))
}
