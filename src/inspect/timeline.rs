//! One workgroup's lanes against time: where they part, where they meet again, and where they wait at a barrier.

use std::fmt::Write;
use std::ops::ControlFlow;

use sxir_grammar::{Diagnostic, Op, Sources, count, printable};
use sxir_interp::{Buffer, Moment};

use super::lines::{Line, Lines};
use super::{Drawing, Ink, lanes};
use crate::check::Case;

/// Characters across that the lanes take, at most.
const MARKS: usize = 64;

pub struct Timeline {
    title: String,
    subgroup: usize,
    rows: Vec<Row>,
    /// Whether the workgroup went on after them.
    is_cut: bool,
    /// What ended the run, if it was at fault.
    pub fault: Option<Diagnostic>,
}

/// Instructions in a row that are on one line and have one mask.
struct Row {
    line: Line,
    active: Vec<bool>,
    is_barrier: bool,
    number: usize,
    text: String,
}

impl Timeline {
    /// The first `most` rows of a workgroup.
    pub fn new(case: &Case, inputs: &[Buffer], group: u64, most: usize, sources: &Sources) -> Self {
        let (mut lines, mut rows, mut is_cut) = (Lines::new(sources), Vec::<Row>::new(), false);
        let mut is_new_trip = false;
        let mut observer = |moment: &Moment| {
            let (inst, active) = (moment.inst(), lanes::flags(moment.active(), case.lanes()));
            let (line, is_barrier) = (lines.of(inst.span), inst.op == Op::Barrier);
            let is_like = |last: &Row| {
                last.active == active
                    && (inst.op.is_terminator() || last.line == line && !last.is_barrier && !is_barrier)
            };
            if std::mem::replace(&mut is_new_trip, inst.op == Op::Continue)
                || !rows.last().is_some_and(is_like)
            {
                is_cut = rows.len() == most;
                if is_cut {
                    return ControlFlow::Break(());
                }
                let text = Some(lines.text(line))
                    .filter(|text| !text.is_empty())
                    .unwrap_or_else(|| inst.op.to_string());
                rows.push(Row { line, active, is_barrier, number: lines.number(line), text });
            }
            ControlFlow::Continue(())
        };
        let fault = case.dispatch().observe(&mut inputs.to_vec(), group..group + 1, &mut observer).err();
        let (name, subgroup) = (&case.module.funcs[case.kernel].name, case.settings.subgroup_size as usize);
        let title = format!(
            "workgroup {group} of `{name}`: {} across, in subgroups of {subgroup}; time runs down",
            count(case.lanes(), "lane")
        );
        Self { title, subgroup, rows, is_cut, fault }
    }

    fn ending(&self) -> Option<String> {
        let cut = self.is_cut.then(|| format!("it goes on after these {}", count(self.rows.len(), "row")));
        self.fault.as_ref().map(|fault| format!("it ends in a fault: {}", fault.message)).or(cut)
    }

    pub fn draw(&self) -> Drawing {
        let per_mark =
            self.rows.first().map_or(1, |row| row.active.len().div_ceil(MARKS).next_power_of_two());
        let mut drawing = Drawing::from(format!(
            "; {}{}\n",
            self.title,
            if per_mark > 1 { format!(", and a mark is {per_mark} lanes") } else { String::new() }
        ));
        for Row { active, is_barrier, number, text, .. } in &self.rows {
            let strip = lanes::strip(active, per_mark, self.subgroup);
            match is_barrier {
                true => drawing.add(Ink::CODE, strip.to_string().replace(['█', '▒'], "═")),
                false => drawing.append(strip),
            };
            drawing.add(Ink::FAINT, format!(" {number:4} │")).plain(format!(" {text}\n"));
        }
        drawing.plain(self.ending().map(|ending| format!("; {ending}\n")).unwrap_or_default());
        drawing
    }

    pub fn svg(&self) -> String {
        const ROW: usize = 16;
        const MARGIN: usize = 12;
        const CHARACTER: usize = 8;
        let lanes = self.rows.first().map_or(1, |row| row.active.len());
        let (lane, ending) = ((512 / lanes).clamp(1, 12), self.ending());
        let left = |index: usize| MARGIN + index * lane + index / self.subgroup * (lane / 2);
        let (labels, longest) = (
            left(lanes - 1) + lane + MARGIN,
            self.rows.iter().map(|row| row.text.chars().count() + 6).max().unwrap_or(0),
        );
        let widest = [&self.title].into_iter().chain(&ending).map(String::len).max().unwrap_or(0);
        let (width, height) =
            ((labels + longest * CHARACTER).max(widest * CHARACTER) + MARGIN, (self.rows.len() + 4) * ROW);
        let mut svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" font-family=\"monospace\" font-size=\"13\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n"
        );
        let text = |x: usize, y: usize, text: &str| {
            format!(
                "<text x=\"{x}\" y=\"{y}\" xml:space=\"preserve\">{}</text>\n",
                html_escape::encode_text(&printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
            )
        };
        svg += &text(MARGIN, ROW + 2, &self.title);
        for (row, y) in self.rows.iter().zip((2 * ROW..).step_by(ROW)) {
            let ink = if row.is_barrier {
                "#222222"
            } else if row.active.contains(&false) {
                "#e69f00"
            } else {
                "#0072b2"
            };
            let numbered = Vec::from_iter(row.active.iter().enumerate());
            for run in numbered.chunk_by(|one, next| one.1 == next.1 && next.0 % self.subgroup != 0) {
                let (&(first, &is_active), length) = (&run[0], run.len() * lane);
                let (fill, inset) =
                    if is_active { (ink, if row.is_barrier { 5 } else { 1 }) } else { ("#e8e8e8", 1) };
                let _ = writeln!(
                    svg,
                    "<rect x=\"{}\" y=\"{}\" width=\"{length}\" height=\"{}\" fill=\"{fill}\"/>",
                    left(first),
                    y + inset,
                    ROW - 2 * inset
                );
            }
            svg += &text(labels, y + ROW - 4, &format!("{:4} {}", row.number, row.text));
        }
        svg.extend(ending.map(|ending| text(MARGIN, height - ROW + 2, &ending)));
        svg + "</svg>\n"
    }
}
