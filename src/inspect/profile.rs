//! What each line of a kernel costs, by a model of a GPU that is simple enough to state.
//!
//! A subgroup runs an instruction if any of its lanes does. It reaches buffers in sectors of 32 bytes, and workgroup memory
//! through 32 banks that are a word wide. There are no caches, and nothing has been optimised.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use rustc_hash::FxHashMap;
use serde::Serialize;
use sxir_grammar::{Diagnostic, Label, Memory, Op, Sources, Span, Value, count};
use sxir_interp::{Buffer, Moment, Observer, Touch};

use super::lines::{Line, Lines};
use super::{Drawing, Ink};
use crate::check::Case;

const SECTOR_BYTES: u64 = 32;
const BANKS: u64 = 32;
/// Lines with no code that are still shown, between two that have some.
const MOST_BETWEEN: usize = 3;

/// One line of source.
#[derive(Clone, Debug, Serialize)]
pub struct Cost {
    pub path: String,
    pub line: usize,
    /// How many times an invocation ran its commonest instruction.
    pub executions: u64,
    /// The share of their subgroups' lanes that those were.
    pub occupancy: f64,
    /// The sectors that would have held the bytes that its worst access wanted, over the sectors that it touched.
    pub coalescing: Option<f64>,
    /// The turns that its worst access to workgroup memory took, over the least that it could.
    pub bank_conflicts: Option<f64>,
}

pub struct Profile {
    pub costs: Vec<Cost>,
    pub drawing: Drawing,
    /// What ended the run, if it was at fault.
    pub fault: Option<Diagnostic>,
}

/// For one instruction. Each pair is what was needed and what was spent.
#[derive(Clone, Copy, Default)]
struct Counts {
    lanes: [u64; 2],
    sectors: [u64; 2],
    turns: [u64; 2],
}

struct Counter {
    subgroup: usize,
    counts: FxHashMap<Key, Counts>,
    current: Key,
    /// What the current instruction has touched, as its subgroup, its buffer, its byte and its size.
    touched: Vec<(usize, Option<usize>, u64, u64)>,
}

/// An instruction, as well as its span, operation, first result and label tell it from others.
type Key = (Span, Op, Option<Value>, Option<Label>);

impl Observer for Counter {
    fn before(&mut self, moment: &Moment) -> ControlFlow<()> {
        self.settle();
        let inst = moment.inst();
        self.current = (
            inst.span,
            inst.op,
            inst.results.first().map(|&own| own.into()).or(inst.operands.first().copied()),
            inst.op.is_construct().then(|| inst.label()),
        );
        let (counts, mut last) = (self.counts.entry(self.current).or_default(), None);
        for subgroup in moment.active().map(|lane| lane / self.subgroup).filter(|_| !inst.op.is_terminator())
        {
            counts.lanes[0] += 1;
            counts.lanes[1] +=
                if last.replace(subgroup) == Some(subgroup) { 0 } else { self.subgroup as u64 };
        }
        ControlFlow::Continue(())
    }

    fn touch(&mut self, _: &Moment, touch: &Touch) {
        let bytes = touch.bytes.iter().filter(|_| touch.kind != Memory::Image);
        self.touched.extend(
            bytes.map(|&(lane, byte)| (lane / self.subgroup, touch.buffer, byte, touch.ty.bytes().into())),
        );
    }
}

impl Counter {
    fn settle(&mut self) {
        self.touched.sort_unstable();
        self.touched.dedup();
        for places in self.touched.chunk_by(|one, next| (one.0, one.1) == (next.0, next.1)) {
            let counts = self.counts.entry(self.current).or_default();
            if places[0].1.is_some() {
                counts.sectors[0] +=
                    places.iter().map(|&(.., size)| size).sum::<u64>().div_ceil(SECTOR_BYTES);
                counts.sectors[1] +=
                    places.chunk_by(|one, next| one.2 / SECTOR_BYTES == next.2 / SECTOR_BYTES).count() as u64;
            } else {
                let mut banks = [0; BANKS as usize];
                places
                    .iter()
                    .flat_map(|&(_, _, byte, size)| byte / 4..(byte + size).div_ceil(4))
                    .for_each(|word| banks[(word % BANKS) as usize] += 1);
                counts.turns[0] += banks.iter().sum::<u64>().div_ceil(BANKS);
                counts.turns[1] += banks.into_iter().max().unwrap_or(0);
            }
        }
        self.touched.clear();
    }
}

impl Profile {
    pub fn new(case: &Case, inputs: &[Buffer], sources: &Sources) -> Self {
        let subgroup = case.settings.subgroup_size as usize;
        let mut counter = Counter {
            subgroup,
            counts: FxHashMap::default(),
            current: (Span::default(), Op::Return, None, None),
            touched: Vec::new(),
        };
        let fault = case.dispatch().observe(&mut inputs.to_vec(), 0..u64::MAX, &mut counter).err();
        counter.settle();
        let (mut lines, mut by_line) = (Lines::new(sources), BTreeMap::<Line, Vec<Counts>>::new());
        case.module.walk_reachable(case.kernel, |_, inst| {
            by_line.extend((!inst.op.is_terminator()).then(|| (lines.of(inst.span), Vec::new())))
        });
        for ((span, ..), counts) in counter.counts {
            by_line.entry(lines.of(span)).and_modify(|all| all.push(counts));
        }
        let costs = Vec::from_iter(
            by_line.iter().map(|(&line, all)| cost(sources.name(line.source), lines.number(line), all)),
        );
        let name = &case.module.funcs[case.kernel].name;
        let mut drawing = Drawing::from(format!(
            "; `{name}` in {} of {}, with subgroups of {subgroup}\n",
            count(case.group_count(), "workgroup"),
            case.lanes()
        ));
        draw(&mut drawing, by_line.into_keys().zip(&costs), &mut lines);
        Self { costs, drawing, fault }
    }
}

fn cost(path: &str, line: usize, all: &[Counts]) -> Cost {
    let share = |[needed, spent]: [u64; 2]| (spent > 0).then(|| needed as f64 / spent as f64);
    let worst = |pair: fn(&Counts) -> [u64; 2]| all.iter().map(pair).filter_map(share).reduce(f64::min);
    let lanes = [0, 1].map(|index| all.iter().map(|own| own.lanes[index]).sum());
    Cost {
        path: path.to_owned(),
        line,
        executions: all.iter().map(|own| own.lanes[0]).max().unwrap_or(0),
        occupancy: share(lanes).unwrap_or(0.0),
        coalescing: worst(|own| own.sectors),
        bank_conflicts: worst(|own| own.turns).map(f64::recip),
    }
}

fn draw<'a>(drawing: &mut Drawing, costs: impl Iterator<Item = (Line, &'a Cost)>, lines: &mut Lines) {
    let ink = |share: f64| {
        if share >= 0.9 {
            Ink::GOOD
        } else if share >= 0.45 {
            Ink::POOR
        } else {
            Ink::BAD
        }
    };
    let mut last: Option<Line> = None;
    for (line, cost) in costs {
        let between = match last.replace(line).filter(|last| last.source == line.source) {
            Some(last) if line.index - last.index > MOST_BETWEEN + 1 => {
                drawing.add(Ink::FAINT, format!("{:42}⋮\n", ""));
                line.index
            }
            Some(last) => last.index + 1,
            None => {
                drawing
                    .add(Ink::STRONG, format!("executions  lanes  coalesced   banks        {}", cost.path))
                    .plain('\n');
                line.index
            }
        };
        for index in between..=line.index {
            let ran = Some(cost).filter(|cost| index == line.index && cost.executions > 0);
            drawing.plain(format!(
                "{:>10}",
                if index == line.index { cost.executions.to_string() } else { String::new() }
            ));
            for (share, width) in
                [(ran.map(|cost| cost.occupancy), 7), (ran.and_then(|cost| cost.coalescing), 11)]
            {
                drawing.add(
                    ink(share.unwrap_or(1.0)),
                    format!(
                        "{:>width$}",
                        share.map(|share| format!("{:.0}%", 100.0 * share)).unwrap_or_default()
                    ),
                );
            }
            let ways = ran.and_then(|cost| cost.bank_conflicts);
            drawing.add(
                ink(ways.map_or(1.0, f64::recip)),
                format!(
                    "{:>8}",
                    ways.map(|ways| format!("{}-way", (10.0 * ways).round() / 10.0)).unwrap_or_default()
                ),
            );
            let own = Line { index, ..line };
            drawing
                .add(Ink::FAINT, format!(" {:4} │", lines.number(own)))
                .plain(format!(" {}", lines.text(own)).trim_end())
                .plain('\n');
        }
    }
}
