//! Masks and values, lane by lane.

use sxir_grammar::{Layout, Module, Shape, Ty, count, number, print};
use sxir_interp::Seen;

use super::{Drawing, Ink};

/// Characters that a row of lanes may take.
const WIDTH: usize = 88;

/// A character for each `per_mark` lanes, with a gap after each subgroup.
pub(super) fn strip(active: &[bool], per_mark: usize, subgroup: usize) -> Drawing {
    let (mut drawing, is_whole) = (Drawing::default(), active.iter().all(|&own| own));
    for (index, lanes) in active.chunks(per_mark).enumerate() {
        drawing.plain(
            if index > 0 && subgroup >= 4 * per_mark && (index * per_mark).is_multiple_of(subgroup) {
                " "
            } else {
                ""
            },
        );
        match lanes.iter().filter(|&&own| own).count() {
            0 => drawing.add(Ink::FAINT, '·'),
            some => drawing.add(
                if is_whole { Ink::GOOD } else { Ink::POOR },
                if some == lanes.len() { '█' } else { '▒' },
            ),
        };
    }
    drawing
}

pub(super) fn flags(active: impl Iterator<Item = usize>, lanes: usize) -> Vec<bool> {
    let mut flags = vec![false; lanes];
    active.for_each(|lane| flags[lane] = true);
    flags
}

pub(super) fn mask(active: &[bool], subgroup: usize) -> Drawing {
    let (mut drawing, some) = (Drawing::default(), active.iter().filter(|&&own| own).count());
    drawing.plain(format!("; {some} of {} active\n", count(active.len(), "lane")));
    for (row, lanes) in active.chunks(64).enumerate().filter(|_| some < active.len() || some <= 128) {
        drawing.add(Ink::FAINT, format!("{:5} │ ", row * 64)).append(strip(lanes, 1, subgroup)).plain('\n');
    }
    drawing
}

/// A value as `show` has it, with `?` for a scalar that is undefined.
pub(super) fn text(module: &Module, ty: Ty, seen: &Seen) -> String {
    fn part(shape: &Shape, scalars: &mut std::slice::Iter<Option<u64>>) -> String {
        let members = match shape {
            &Shape::Scalar(ty) => {
                return scalars
                    .next()
                    .copied()
                    .flatten()
                    .map_or("?".to_owned(), |bits| number::format(ty, bits));
            }
            Shape::Repeat { count, element, .. } => {
                Vec::from_iter((0..*count).map(|_| part(element, scalars)))
            }
            Shape::Struct(fields) => {
                fields.iter().map(|(name, _, field)| format!(":{name} {}", part(field, scalars))).collect()
            }
        };
        format!("({})", members.join(" "))
    }
    part(&Shape::of(module, ty, Layout::Scalar, 0), &mut seen.iter())
}

/// One value in all of a workgroup's lanes.
pub struct Across {
    pub ty: String,
    /// None in a lane that is not active.
    pub texts: Vec<Option<String>>,
}

impl Across {
    pub(super) fn new(module: &Module, ty: Ty, lanes: usize) -> Self {
        Self { ty: print::type_text(module, ty), texts: vec![None; lanes] }
    }

    fn uniform(&self) -> Option<&str> {
        let mut texts = self.texts.iter().flatten();
        texts.next().filter(|&first| texts.all(|other| other == first)).map(String::as_str)
    }

    /// As much as fits on one line.
    pub fn brief(&self) -> String {
        let all = self.uniform().map_or_else(
            || Vec::from_iter(self.texts.iter().flatten().map(String::as_str)).join(" "),
            |text| format!("{text} in each"),
        );
        if all.len() > WIDTH - 24 { format!("{}…", &all[..WIDTH - 24]) } else { all }
    }

    pub fn draw(&self) -> Drawing {
        if let Some(text) = self.uniform() {
            return format!("{text} ; {}, in every active lane\n", self.ty).into();
        }
        let widest = self.texts.iter().flatten().map(String::len).max().unwrap_or(1);
        let (mut drawing, columns) = (
            Drawing::from(format!("; {}, by lane\n", self.ty)),
            1 << (WIDTH / (widest + 1)).clamp(1, 16).ilog2(),
        );
        for (row, texts) in
            self.texts.chunks(columns).enumerate().filter(|(_, texts)| texts.iter().any(Option::is_some))
        {
            drawing.add(Ink::FAINT, format!("{:5} │", row * columns));
            for text in texts {
                let style = match text {
                    None => Ink::FAINT,
                    Some(text) if text.contains(['?', '!']) => Ink::BAD,
                    Some(_) => Ink::PLAIN,
                };
                drawing.add(style, format!(" {:>1$}", text.as_deref().unwrap_or("·"), widest.min(WIDTH)));
            }
            drawing.plain('\n');
        }
        drawing
    }
}
