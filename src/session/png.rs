//! Images as PNG. Layers and slices go one below another. Values are only rescaled, never colour-managed.

use std::io::Cursor;
use std::path::Path;

use png::{BitDepth, ColorType, Transformations};
use sxir_grammar::{Diagnostic, Encoding, Scalar, TexelFormat, limits, number};
use sxir_interp::{Buffer, Texels};

use super::store::{allocate, ensure_room};
use crate::files;

pub(super) fn has_extension(path: &str) -> bool {
    Path::new(path).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png"))
}

pub(super) struct Picture {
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
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let failed = |error| Diagnostic::new(format!("cannot read `{}` as a PNG: {error}", path.display()));
        let mut decoder = png::Decoder::new(Cursor::new(files::read(path, limits::BUFFER_BYTES)?));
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

    pub fn into_texels(self, format: TexelFormat) -> Result<Buffer, Diagnostic> {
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
pub(super) fn write(texels: Texels, level: u32, buffer: &Buffer) -> Result<Vec<u8>, Diagnostic> {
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
    files::png([width, height * slices * texels.layers], colour, depth, &samples)
}
