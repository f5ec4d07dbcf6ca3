//! The subgroup primitives. Each works on any rows, so that marks go between lanes just as values do.

use std::ops::Range;

use sxir_grammar::Scan;

use super::chunk::Chunk;
use super::mask::{MOST_CHUNKS, Mask, ones};
use super::rows::Rows;
use crate::Order;
use crate::program::{CHUNK, Geometry, Kind, Row, Step};
use crate::scalar::Scanner;

/// The batch's lanes in runs of `size`. Each workgroup starts a new run, so its last may be short.
pub(super) fn runs(geometry: &Geometry, size: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let lanes = geometry.group_lanes();
    (0..geometry.groups_per_batch).flat_map(move |group| {
        (0..lanes)
            .step_by(size)
            .map(move |first| group * lanes + first..group * lanes + (first + size).min(lanes))
    })
}

/// For each lane: the first lane of its subgroup, and how many that has.
pub(super) struct Subgroups {
    geometry: Geometry,
    starts: Vec<u32>,
    sizes: Vec<u32>,
}

impl Subgroups {
    pub fn new(geometry: Geometry) -> Self {
        let mut starts = vec![0; geometry.batch_lanes().next_multiple_of(CHUNK)];
        let mut sizes = starts.clone();
        for run in runs(&geometry, geometry.subgroup) {
            starts[run.clone()].fill(run.start as u32);
            sizes[run.clone()].fill(run.len() as u32);
        }
        Self { geometry, starts, sizes }
    }

    /// For each lane, the one that a shuffle names, if that is active; or for any other step, the first that is active.
    pub fn sources(&self, step: &Step, rows: &Rows, mask: &Mask) -> Sources {
        let (mut sources, is_whole) = (self.starts.clone(), mask.count() == self.geometry.batch_lanes());
        if !matches!(step.kind, Kind::Shuffle) {
            if !is_whole {
                for run in runs(&self.geometry, self.geometry.subgroup) {
                    sources[run.clone()].fill(mask.among(run).next().unwrap_or(0) as u32);
                }
            }
            return Sources(sources);
        }
        let wanted = rows.view(step.args[1], 1);
        rows.isa.run(
            #[inline(always)]
            || {
                let chunks =
                    sources.as_chunks_mut::<CHUNK>().0.iter_mut().zip(self.sizes.as_chunks::<CHUNK>().0);
                for (chunk, (sources, sizes)) in chunks.enumerate() {
                    let (named, starts) = (rows.chunks[wanted.at(chunk)].0, *sources);
                    for lane in 0..CHUNK {
                        sources[lane] =
                            if named[lane] < sizes[lane] { starts[lane] + named[lane] } else { NOWHERE };
                    }
                }
            },
        );
        if !is_whole {
            for source in sources.iter_mut().filter(|source| **source != NOWHERE) {
                *source |= if mask.has(*source as usize) { 0 } else { NOWHERE };
            }
        }
        Sources(sources)
    }
}

pub(super) struct Exchange<'a> {
    pub geometry: &'a Geometry,
    pub mask: &'a Mask,
    pub out: Row,
    pub from: Row,
    pub width: usize,
}

/// The source of a lane that names one which is not active.
const NOWHERE: u32 = u32::MAX;

impl Exchange<'_> {
    pub fn reduce(&self, rows: &mut Rows, scan: Scan, turns: Order, identity: u64, scanner: &Scanner) {
        let size = if let Scan::Cluster(size) = scan { size.into() } else { self.geometry.subgroup };
        let mut values = rows.active(self.from, self.width, self.mask, identity);
        if turns != Order::Usual && matches!(scan, Scan::Reduce | Scan::Cluster(_)) {
            for run in runs(self.geometry, size) {
                let terms = Vec::from_iter(turns.arrange(run.clone()).into_iter().map(|lane| values[lane]));
                values[run].copy_from_slice(&terms);
            }
        }
        for group in values[..self.geometry.batch_lanes()].chunks_mut(self.geometry.group_lanes()) {
            scanner(scan, identity, size, group);
        }
        rows.set_all(self.out, self.width, &values);
    }

    /// Gives each active lane the value in its source, or else zero.
    pub fn gather(&self, rows: &mut Rows, sources: &Sources) {
        let (from, out) = (rows.view(self.from, self.width), rows.renew(self.out, self.width));
        let sources = sources.0.as_chunks::<CHUNK>().0;
        rows.isa.run(
            #[inline(always)]
            || {
                // With zeros at the end, where `NOWHERE` leads.
                let mut chunks = [Chunk::splat(0); 2 * MOST_CHUNKS];
                for half in 0..self.width {
                    for chunk in ones(self.mask.live()) {
                        chunks[chunk] = rows.chunks[from.half(half).at(chunk)];
                    }
                    let words: &[u32; 2 * MOST_CHUNKS * CHUNK] = zerocopy::transmute_ref!(&chunks);
                    for chunk in ones(self.mask.live()) {
                        let out = &mut rows.chunks[out.half(half).at(chunk)].0;
                        for lane in 0..CHUNK {
                            out[lane] = words[sources[chunk][lane] as usize % words.len()];
                        }
                    }
                }
            },
        );
    }
}

/// For each lane, the one that it reads from.
pub(super) struct Sources(Vec<u32>);

impl Sources {
    pub fn of(&self, lane: usize) -> Option<usize> {
        (self.0[lane] != NOWHERE).then_some(self.0[lane] as usize)
    }

    /// The lanes of `mask` that have none.
    pub fn lacking(&self, mask: &Mask) -> Mask {
        let mut lacking = Mask::default();
        for (chunk, sources) in
            self.0.as_chunks::<CHUNK>().0.iter().enumerate().filter(|(_, own)| own.contains(&NOWHERE))
        {
            let word = ones(mask.word(chunk)).filter(|&lane| sources[lane] == NOWHERE).map(|lane| 1 << lane);
            lacking.set_word(chunk, word.sum());
        }
        lacking
    }
}
