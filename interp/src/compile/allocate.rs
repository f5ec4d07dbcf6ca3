//! Tidies a program and gives its rows their places, reusing them so that a batch stays in cache.

use super::RowData;
use crate::observe::Outline;
use crate::program::{CHUNK, Geometry, Kind, Others, Preset, Row, Step, Tracking};
use sxir_grammar::Scalar;

/// Gives the presets, and the chunks that all rows take. With an `outline`, every row keeps a place to itself, noted there.
pub(super) fn allocate(
    steps: &mut Vec<Step>,
    mut rows: Vec<RowData>,
    geometry: Geometry,
    tracking: Tracking,
    outline: Option<&mut Outline>,
) -> (Vec<(Row, Scalar, Preset)>, usize) {
    let dropped = if outline.is_some() { vec![false; steps.len()] } else { tidy(steps, &rows, tracking) };
    let mut lives = Lives::of(steps, &rows, &dropped);
    if outline.is_some() {
        lives.last.fill(Some(usize::MAX));
    }

    // A row is one chunk for when all lanes agree, then those for when they do not; twice that if wide.
    let per_row = 1 + geometry.batch_lanes().div_ceil(CHUNK);
    let is_wide = |row: &RowData| usize::from(row.ty.bits() == 64);
    let mut places = vec![Row::NONE; rows.len()];
    let mut presets = Vec::new();
    let mut chunks = 0;
    let mut take = |count: usize| {
        chunks += count;
        Row(u32::try_from(chunks - count).unwrap_or(u32::MAX))
    };
    let mut free: [Vec<Row>; 2] = Default::default();
    let mut dying = std::collections::BinaryHeap::<std::cmp::Reverse<(usize, usize)>>::new();
    let widths: Vec<usize> = rows.iter().map(is_wide).collect();
    for (index, row) in
        rows.iter_mut().enumerate().filter(|&(index, _)| index == 0 || lives.last[index].is_some())
    {
        if let Some(preset) = row.preset.take() {
            places[index] =
                take(if matches!(preset, Preset::Constant(_)) { 1 } else { per_row } << widths[index]);
            presets.push((places[index], row.ty, preset));
            continue;
        }
        // A primitive may overwrite an operand, since it goes chunk by chunk. Nothing else may.
        let overwrites = steps
            .get(row.born)
            .is_some_and(|step| matches!(step.kind, Kind::Compute(..)) && step.out.index() == index);
        let horizon = row.born + usize::from(overwrites);
        while let Some(&std::cmp::Reverse((_, dead))) = dying.peek().filter(|top| top.0.0 < horizon) {
            dying.pop();
            free[widths[dead]].push(places[dead]);
        }
        let reused = free[widths[index]].pop();
        places[index] = reused.unwrap_or_else(|| take(per_row << widths[index]));
        dying.extend(lives.last[index].map(|last| std::cmp::Reverse((last, index))));
    }

    let mut positions = vec![0];
    dropped
        .iter()
        .for_each(|&is_dropped| positions.push(positions[positions.len() - 1] + usize::from(!is_dropped)));
    let mut dropped = dropped.into_iter();
    steps.retain(|_| dropped.next() == Some(false));
    for step in steps {
        step.out = places[step.out.index()];
        step.args = step.args.map(|arg| places[arg.index()]);
        if let Some(target) = step.jump_mut() {
            *target = positions[*target];
        }
    }
    if let Some(outline) = outline {
        outline.places = places;
    }
    (presets, chunks)
}

/// Gives the steps that are no longer needed.
fn tidy(steps: &mut [Step], rows: &[RowData], tracking: Tracking) -> Vec<bool> {
    let mut dropped = unused(steps, rows.len());
    read_in_place(steps, rows, &mut dropped);
    // What a doubtful branch could have changed is found by looking for its moves.
    if tracking != Tracking::Ranges {
        write_in_place(steps, rows, &mut dropped);
    }
    dropped
}

/// Which steps only make a row that nothing reads. An atomic whose result is unread loses its row.
fn unused(steps: &mut [Step], rows: usize) -> Vec<bool> {
    let mut reads = vec![0u32; rows];
    steps.iter().flat_map(|step| step.args).for_each(|arg| reads[arg.index()] += 1);
    let mut dropped = vec![false; steps.len()];
    for (at, step) in steps.iter_mut().enumerate().rev().filter(|(_, step)| step.out != Row::NONE) {
        if reads[step.out.index()] > 0 {
            continue;
        }
        if let Kind::Atomic(..) = step.kind {
            step.out = Row::NONE;
        } else {
            dropped[at] = true;
            step.args.iter().for_each(|arg| reads[arg.index()] -= 1);
        }
    }
    dropped
}

/// When each row is read and written.
struct Lives {
    reads: Vec<Vec<usize>>,
    writes: Vec<Vec<usize>>,
    /// The last step at which it matters. A row from outside a loop matters until the loop's end.
    last: Vec<Option<usize>>,
    /// How many constructs are open at each step.
    depths: Vec<usize>,
}

impl Lives {
    fn of(steps: &[Step], rows: &[RowData], dropped: &[bool]) -> Self {
        let mut lives = Self {
            reads: vec![Vec::new(); rows.len()],
            writes: vec![Vec::new(); rows.len()],
            last: vec![None; rows.len()],
            depths: vec![0; steps.len()],
        };
        let mut loops: Vec<(usize, usize)> = Vec::new();
        let mut open = 0;
        for (at, step) in steps.iter().enumerate().rev().filter(|&(at, _)| !dropped[at]) {
            match step.kind {
                Kind::End { depth, .. } => open = depth + 1,
                Kind::Repeat { top, .. } => loops.push((top - 1, at)),
                Kind::If { depth, .. } | Kind::Enter { depth, is_loop: false } => open = depth,
                Kind::Enter { depth, is_loop: true } => {
                    open = depth;
                    loops.pop();
                }
                _ => {}
            }
            lives.depths[at] = open;
            let touched = step.args.iter().map(|&arg| (arg, false)).chain([(step.out, true)]);
            for (row, is_write) in touched.filter(|&(row, _)| row != Row::NONE) {
                let outermost = loops.partition_point(|&(start, _)| start < rows[row.index()].born);
                let until = loops.get(outermost).map_or(at, |&(_, end)| end);
                lives.last[row.index()] = lives.last[row.index()].max(Some(until));
                let times = if is_write { &mut lives.writes } else { &mut lives.reads };
                times[row.index()].push(at);
            }
        }
        lives.reads.iter_mut().chain(&mut lives.writes).for_each(|times| times.reverse());
        lives
    }
}

/// Whether any of the sorted `times` is after `from` and before `to`.
fn any_between(times: &[usize], from: usize, to: usize) -> bool {
    times.get(times.partition_point(|&time| time <= from)).is_some_and(|&time| time < to)
}

/// Drops a copy, such as the load of a variable, whose source does not change while the copy is needed.
fn read_in_place(steps: &mut [Step], rows: &[RowData], dropped: &mut [bool]) {
    let lives = Lives::of(steps, rows, dropped);
    let mut renamed: Vec<Row> = (0..rows.len() as u32).map(Row).collect();
    for (at, step) in steps.iter_mut().enumerate() {
        step.args = step.args.map(|arg| renamed[arg.index()]);
        let (copy, source) = (step.out.index(), step.args[0]);
        if matches!(step.kind, Kind::Move(Others::None))
            && lives.writes[copy] == [at]
            && !any_between(&lives.writes[source.index()], at, lives.last[copy].unwrap_or(at))
        {
            (renamed[copy], dropped[at]) = (source, true);
        }
    }
}

/// Has a primitive write straight to the variable or loop parameter that its result is then moved to.
fn write_in_place(steps: &mut [Step], rows: &[RowData], dropped: &mut [bool]) {
    let lives = Lives::of(steps, rows, dropped);
    for at in 0..steps.len() {
        let (target, source) = (steps[at].out, steps[at].args[0]);
        let (false, Kind::Move(Others::None), &[made]) =
            (dropped[at], &steps[at].kind, &lives.writes[source.index()][..])
        else {
            continue;
        };
        let is_untouched = |times: &[Vec<usize>]| !any_between(&times[target.index()], made, at);
        if matches!(steps[made].kind, Kind::Compute(..))
            && lives.reads[source.index()] == [at]
            && lives.depths[made] == lives.depths[at]
            && rows[target.index()].born <= made
            && is_untouched(&lives.reads)
            && is_untouched(&lives.writes)
        {
            (steps[made].out, dropped[at]) = (target, true);
        }
    }
}
