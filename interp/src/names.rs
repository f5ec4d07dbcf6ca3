//! What the author calls each piece of memory.

use sxir_grammar::{Memory, Shape};

use crate::Texels;

/// A variable, or a buffer or an image as one binding sees it.
pub(crate) struct Name {
    pub text: String,
    /// None if each invocation has its own.
    pub kind: Option<Memory>,
    pub is_unshared: bool,
    pub layout: Lay,
}

pub(crate) enum Lay {
    /// From this byte of its buffer.
    Bytes(u64, Shape),
    /// One scalar to so many bytes, and one copy after another.
    Slots(u32, Shape),
    Texels(Texels),
}

impl Name {
    /// The scalar or the texel at a byte of the memory, such as "`bodies[3].mass`".
    pub fn element(&self, byte: u64) -> String {
        let (text, path) = (
            &self.text,
            match &self.layout {
                Lay::Bytes(start, shape) => shape.ordinal_at(byte - start).map(|ordinal| shape.path(ordinal)),
                Lay::Slots(slot, shape) => Some(shape.path(byte / u64::from(*slot) % shape.scalar_count())),
                Lay::Texels(texels) => return format!("{} of `{}`", texel(texels, byte), self.text),
            },
        );
        path.map_or_else(|| format!("byte {byte} of `{text}`"), |path| format!("`{text}{path}`"))
    }
}

fn texel(texels: &Texels, byte: u64) -> String {
    let number = byte / u64::from(texels.format.bytes());
    let level = (0..texels.levels).rfind(|&level| texels.before(level) <= number).unwrap_or(0);
    let (number, [width, height, depth]) =
        (number - texels.before(level), texels.size_at(level).map(u64::from));
    let mut place = vec![number % width, number / width % height, number / (width * height) % depth];
    place.truncate(texels.size.iter().rposition(|&length| length > 1).map_or(1, |last| last + 1));
    place.extend((texels.layers > 1).then(|| number / (width * height * depth)));
    let place = Vec::from_iter(place.iter().map(u64::to_string)).join(" ");
    if level == 0 { format!("texel ({place})") } else { format!("texel ({place}) in level {level}") }
}
