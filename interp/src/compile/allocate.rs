//! Gives a program's rows their places, reusing them so that a batch stays in cache.

use super::RowData;
use super::lives::Lives;
use super::tidy::tidy;
use crate::engine::Dataflow;
use crate::outline::Outline;
use crate::program::{CHUNK, Geometry, Kind, Preset, Row, Step, Tracking};
use sxir_grammar::Scalar;

pub(super) struct Allocation {
    pub presets: Vec<(Row, Scalar, Preset)>,
    /// The chunks that all rows take.
    pub chunks: usize,
    /// For each step, if any is in a loop.
    pub dataflow: Vec<Dataflow>,
}

/// With an `outline`, every row keeps a place to itself, noted there.
pub(super) fn allocate(
    steps: &mut Vec<Step>,
    mut rows: Vec<RowData>,
    geometry: Geometry,
    tracking: Tracking,
    outline: Option<&mut Outline>,
) -> Allocation {
    let dropped =
        if outline.is_some() { vec![false; steps.len()] } else { tidy(steps, &mut rows, geometry, tracking) };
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
    for (at, step) in steps.iter_mut().enumerate().filter(|_| tracking != Tracking::Ranges) {
        step.is_last_use =
            lives.last[step.args[0].index()] == Some(at) && rows[step.args[0].index()].preset.is_none();
    }
    let mut needed = Vec::from_iter(
        rows.iter_mut().enumerate().filter(|&(index, _)| index == 0 || lives.last[index].is_some()),
    );
    needed.sort_by_key(|(_, row)| row.born);
    for (index, row) in needed {
        if let Some(preset) = row.preset.take() {
            places[index] =
                take(if matches!(preset, Preset::Constant(_)) { 1 } else { per_row } << widths[index]);
            presets.push((places[index], row.ty, preset));
            continue;
        }
        // A primitive may overwrite an operand, since it goes chunk by chunk. Nothing else may.
        let overwrites = steps
            .get(row.born)
            .is_some_and(|step| matches!(step.kind, Kind::Compute(_)) && step.out.index() == index);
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
    let mut dataflow = Vec::new();
    if steps.iter().any(|step| matches!(step.kind, Kind::Repeat { .. })) {
        dataflow.extend(steps.iter().map(|step| Dataflow {
            out: step.out,
            args: step.args,
            out_born: positions[rows[step.out.index()].born] as u32,
        }));
    }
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
    Allocation { presets, chunks, dataflow }
}
