//! A buffer or an image as a picture, and where two of them differ.

use anstyle::{RgbColor, Style};
use sxir_grammar::{Diagnostic, Encoding, Scalar, Shape, count, number};
use sxir_interp::{Buffer, Texels};

use super::Drawing;

/// Characters across, and pixels down, in a terminal.
const COLUMNS: usize = 96;
/// A PNG's pixels are repeated until it is about so wide.
const LEAST_PNG: usize = 512;

type Colour = [u8; 3];

/// The later ones must not be missed when several are drawn as one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Pixel {
    Plain(Colour),
    NotFinite,
    Different,
}

impl Pixel {
    fn colour(self) -> Colour {
        match self {
            Self::Plain(colour) => colour,
            Self::NotFinite => [255, 0, 255],
            Self::Different => [255, 40, 40],
        }
    }

    fn is_mark(&self) -> bool {
        !matches!(self, Self::Plain(_))
    }
}

pub struct Picture {
    width: usize,
    pixels: Vec<Pixel>,
    caption: String,
}

/// Some memory as a row of pixels, each with its channels.
pub struct Subject<'a> {
    pub name: &'a str,
    pub shape: &'a Shape,
    pub buffer: &'a Buffer,
    /// If it is an image. Its first level is drawn, with layers and slices one below another.
    pub texels: Option<Texels>,
}

impl Picture {
    /// An element that has three or four scalars is a colour, and any other a shade for its first.
    pub fn new(
        subject: &Subject,
        width: Option<usize>,
        other: Option<(&str, &Buffer)>,
    ) -> Result<Self, Diagnostic> {
        let Subject { name, shape, buffer, texels } = *subject;
        if let Some(texels) = texels.filter(|texels| texels.format.is_packed()) {
            return Err(Diagnostic::new(format!("texels of {} cannot be drawn", texels.format)).unsupported());
        }
        let (channels, row) = grid(shape);
        let length =
            texels.map_or(shape.scalar_count() / channels as u64, |texels| texels.before(1)) as usize;
        let square = Some(length.isqrt())
            .filter(|side| side * side == length)
            .unwrap_or(length.isqrt().next_power_of_two());
        let width = width
            .or(texels.map(|texels| texels.size[0] as usize))
            .or(row)
            .unwrap_or(square)
            .clamp(1, length.max(1));
        let (mut values, mut differing, mut full) = (Vec::new(), Vec::new(), 1.0);
        shape.each(|ty: Scalar, byte| {
            differing.extend(
                other
                    .filter(|(_, other)| !ty.same(buffer.get(ty, byte), other.get(ty, byte)))
                    .map(|_| values.len()),
            );
            values.push(number::to_f64(ty, buffer.get(ty, byte)));
            full = ty.mask() as f64;
        });
        let channel = |component| {
            if channels == 3 || channels == 4 {
                texels.map_or(component, |texels| texels.format.component(component))
            } else {
                0
            }
        };
        let colours = || {
            values
                .chunks_exact(channels)
                .take(length)
                .map(|pixel| [0, 1, 2].map(|component| pixel[channel(component)]))
        };
        let finite = || colours().flatten().filter(|value| value.is_finite());
        let [low, high] = match texels.map(|texels| texels.format.encoding()) {
            Some(Encoding::Unorm | Encoding::Srgb) => [0.0, full],
            _ => [f64::min, f64::max].map(|end| finite().reduce(end).unwrap_or(0.0)),
        };
        let brightest = if other.is_some() { 110.0 } else { 255.0 };
        let level =
            |value: f64| (brightest * (value / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0)).round() as u8;
        let mut pixels = Vec::from_iter(colours().map(|own| {
            if own.iter().all(|value| value.is_finite()) {
                Pixel::Plain(own.map(level))
            } else {
                Pixel::NotFinite
            }
        }));
        differing
            .iter()
            .filter(|&&scalar| scalar / channels < length)
            .for_each(|scalar| pixels[scalar / channels] = Pixel::Different);
        let meaning = match (other, differing.first()) {
            (None, _) => format!("from {} to {}", short(low), short(high)),
            (Some((other, _)), None) => format!("the same as {other}"),
            (Some((other, _)), Some(&first)) => format!(
                "unlike {other} in {} of {}, first at `{name}{}`",
                differing.len(),
                count(values.len(), "scalar"),
                shape.path(first as u64)
            ),
        };
        pixels.resize(length.max(1).next_multiple_of(width), Pixel::Plain([0; 3]));
        Ok(Self { caption: format!("`{name}`, {width}×{}, {meaning}", pixels.len() / width), width, pixels })
    }

    fn height(&self) -> usize {
        self.pixels.len() / self.width
    }

    /// The mean of a square, unless something in it must not be missed.
    fn mean(&self, x: usize, y: usize, side: usize) -> Option<Pixel> {
        let rows = self.pixels.chunks(self.width).skip(y * side).take(side);
        let square = Vec::from_iter(rows.flat_map(|row| row.iter().skip(x * side).take(side)));
        let mean = |channel: usize| {
            (square.iter().map(|own| usize::from(own.colour()[channel])).sum::<usize>() / square.len()) as u8
        };
        square
            .iter()
            .max()
            .map(|&&most| if most.is_mark() { most } else { Pixel::Plain([0, 1, 2].map(mean)) })
    }

    /// With colour each character is two pixels, one above the other. Without, it is one, from a row of shades.
    pub fn draw(&self, has_colour: bool) -> Drawing {
        let side = self.width.max(self.height()).div_ceil(COLUMNS);
        let (columns, rows) = (self.width.div_ceil(side), self.height().div_ceil(side));
        let (mut drawing, rgb) = (Drawing::from(format!("; {}\n", self.caption)), |pixel: Pixel| {
            RgbColor::from(<(u8, u8, u8)>::from(pixel.colour())).into()
        });
        for y in (0..rows).step_by(if has_colour || rows > 32 { 2 } else { 1 }) {
            for x in 0..columns {
                let [upper, lower] = [y, y + 1].map(|y| self.mean(x, y, side));
                match upper
                    .max(lower.filter(|lower| rows > 32 && lower.is_mark()))
                    .unwrap_or(Pixel::Plain([0; 3]))
                {
                    _ if has_colour => {
                        drawing.add(Style::new().fg_color(upper.map(rgb)).bg_color(lower.map(rgb)), '▀')
                    }
                    Pixel::Different => drawing.plain('X'),
                    Pixel::NotFinite => drawing.plain('?'),
                    Pixel::Plain(colour) => drawing.plain(char::from(
                        b".,:-=+*#%@"[colour.map(usize::from).iter().sum::<usize>() * 10 / 768],
                    )),
                };
            }
            drawing.plain('\n');
        }
        drawing
    }

    pub fn png(&self) -> Result<Vec<u8>, Diagnostic> {
        let scale = (LEAST_PNG / self.width.max(self.height())).max(1);
        let rows = self.pixels.chunks(self.width).flat_map(|row| std::iter::repeat_n(row, scale));
        let samples = Vec::from_iter(
            rows.flatten().flat_map(|&pixel| std::iter::repeat_n(pixel.colour(), scale)).flatten(),
        );
        let size = [self.width, self.height()].map(|length| (length * scale) as u32);
        crate::formats::png::encode(size, png::ColorType::Rgb, png::BitDepth::Eight, &samples)
    }
}

fn short(number: f64) -> String {
    let text = if f64::from(number as f32) == number {
        format!("{:?}", number as f32)
    } else {
        format!("{number:?}")
    };
    text.trim_end_matches(".0").to_owned()
}

/// The scalars in each pixel, and the pixels in a row if the shape is an array of arrays.
fn grid(shape: &Shape) -> (usize, Option<usize>) {
    match shape {
        Shape::Struct(fields) if fields.len() == 1 => grid(&fields[0].2),
        Shape::Repeat { element, is_vector: false, .. } => match &**element {
            Shape::Repeat { count, element, is_vector: false, .. } => {
                (element.scalar_count().max(1) as usize, Some(*count as usize))
            }
            element => (element.scalar_count().max(1) as usize, None),
        },
        _ => (1, None),
    }
}
