//! Takes out of a program the work that a front end leaves in: copies of variables, and what a loop would repeat.

use super::RowData;
use super::lives::Lives;
use super::together::together;
use crate::program::{Geometry, Kind, Others, Row, Step, Tracking};

/// Gives the steps that are no longer needed.
pub(super) fn tidy(
    steps: &mut Vec<Step>,
    rows: &mut [RowData],
    geometry: Geometry,
    tracking: Tracking,
) -> Vec<bool> {
    let mut dropped = unused(steps, rows.len());
    read_in_place(steps, rows, &mut dropped);
    // What a doubtful branch could have changed is found by looking for its moves.
    if tracking != Tracking::Ranges {
        hoist(steps, rows, &mut dropped);
        let together = together(steps, rows, geometry);
        write_in_place(steps, rows, &together, &mut dropped);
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

/// Has a primitive write straight to the variable or loop parameter that its result is then moved to, unless other lanes
/// may still need what is there.
fn write_in_place(steps: &mut [Step], rows: &[RowData], together: &[bool], dropped: &mut [bool]) {
    let lives = Lives::of(steps, rows, dropped);
    let jumps = Vec::from_iter(
        (0..steps.len()).filter(|&at| matches!(steps[at].kind, Kind::Exit { .. } | Kind::Continue { .. })),
    );
    for at in 0..steps.len() {
        let (target, source) = (steps[at].out, steps[at].args[0]);
        if together[at] {
            steps[at].kind = Kind::Move(Others::None);
        }
        let (false, Kind::Move(Others::None), &[made]) =
            (dropped[at], &steps[at].kind, &lives.writes[source.index()][..])
        else {
            continue;
        };
        // A variable from outside the construct must still have its old value after a jump out.
        if together[at] && any_between(&jumps, made, at) {
            continue;
        }
        let is_untouched = |times: &[Vec<usize>]| !any_between(&times[target.index()], made, at);
        if matches!(steps[made].kind, Kind::Compute(_))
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

/// Moves a primitive to just before the loops around it in which its operands do not change. It cannot fault, and the lanes
/// that enter a loop are all that might want it.
fn hoist(steps: &mut Vec<Step>, rows: &mut [RowData], dropped: &mut Vec<bool>) {
    let mut lives = Lives::of(steps, rows, dropped);
    let mut ends = vec![0; steps.len()];
    for (at, step) in steps.iter().enumerate() {
        if let Kind::Repeat { top, .. } = step.kind {
            ends[top - 1] = at;
        }
    }
    // Each step goes before the one that its key names, in the order that it had.
    let (mut keys, mut open) = (Vec::new(), Vec::new());
    for (at, step) in steps.iter().enumerate() {
        let mut key = (at, usize::MAX);
        match step.kind {
            Kind::Enter { .. } | Kind::If { .. } => open.push(at),
            Kind::End { .. } => drop(open.pop()),
            Kind::Compute(_)
                if !dropped[at]
                    && lives.writes[step.out.index()] == [at]
                    && rows[step.out.index()].born == at =>
            {
                let is_steady = |&&start: &&usize| {
                    ends[start] > at
                        && step
                            .args
                            .iter()
                            .all(|arg| !any_between(&lives.writes[arg.index()], start, ends[start]))
                };
                if let Some(&start) = open.iter().rev().take_while(is_steady).last() {
                    (key, lives.writes[step.out.index()]) = ((start, at), vec![start]);
                }
            }
            _ => {}
        }
        keys.push(key);
    }
    let mut sorted =
        Vec::from_iter(std::mem::take(steps).into_iter().zip(std::mem::take(dropped)).enumerate());
    sorted.sort_by_key(|&(at, _)| keys[at]);
    // For each old position: where that step now is, and where the first one from there on is that has stayed.
    let (mut moved, mut stayed) = (vec![0; keys.len()], vec![keys.len(); keys.len() + 1]);
    sorted.iter().enumerate().for_each(|(new, &(old, _))| moved[old] = new);
    (0..keys.len())
        .rev()
        .for_each(|at| stayed[at] = if keys[at].0 == at { moved[at] } else { stayed[at + 1] });
    rows.iter_mut().for_each(|row| row.born = stayed[row.born]);
    for (old, (mut step, is_dropped)) in sorted {
        match &mut step.kind {
            Kind::Repeat { top, .. } => *top = moved[*top - 1] + 1,
            _ if keys[old].0 != old => rows[step.out.index()].born = moved[old],
            _ => step.jump_mut().into_iter().for_each(|target| *target = stayed[*target]),
        }
        steps.push(step);
        dropped.push(is_dropped);
    }
}
