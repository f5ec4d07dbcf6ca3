//! The subgroup primitives. Each works on any rows, so that marks go between lanes just as values do.

use std::ops::Range;

use sxir_grammar::Scan;

use super::mask::{MOST_CHUNKS, Mask, ones};
use super::rows::Rows;
use crate::Order;
use crate::program::{CHUNK, Geometry, Row};

/// The batch's lanes in runs of `size`. Each workgroup starts a new run, so its last may be short.
pub(super) fn runs(geometry: &Geometry, size: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let lanes = geometry.group_lanes();
    (0..geometry.groups_per_batch).flat_map(move |group| {
        (0..lanes)
            .step_by(size)
            .map(move |first| group * lanes + first..group * lanes + (first + size).min(lanes))
    })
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
    /// `scanner` is a [`Scanner`](crate::scalar::Scanner).
    pub fn reduce(
        &self,
        rows: &mut Rows,
        scan: Scan,
        turns: Order,
        identity: u64,
        scanner: &dyn Fn(u64, &mut [u64]),
    ) {
        let size = if let Scan::Cluster(size) = scan { size.into() } else { self.geometry.subgroup };
        let mut values = rows.active(self.from, self.width, self.mask, identity);
        for run in runs(self.geometry, size) {
            let values = &mut values[run];
            if turns != Order::Usual && matches!(scan, Scan::Reduce | Scan::Cluster(_)) {
                let terms =
                    Vec::from_iter(turns.arrange(0..values.len()).into_iter().map(|lane| values[lane]));
                values.copy_from_slice(&terms);
            }
            scanner(identity, values);
            match scan {
                Scan::Inclusive => {}
                Scan::Exclusive => {
                    values.rotate_right(1);
                    values[0] = identity;
                }
                Scan::Reduce | Scan::Cluster(_) => values.fill(values[values.len() - 1]),
            }
        }
        rows.set_all(self.out, self.width, &values);
    }

    /// Gives each active lane the value in its source, or else zero.
    pub fn gather(&self, rows: &mut Rows, sources: &Sources) {
        let (from, out) = (rows.view(self.from, self.width), rows.renew(self.out, self.width, true));
        for half in 0..self.width {
            let mut words = [0; MOST_CHUNKS * CHUNK + 1];
            for (chunk, words) in words.as_chunks_mut().0.iter_mut().enumerate().take(sources.0.len() / CHUNK)
            {
                *words = rows.chunks[from.half(half).at(chunk)].0;
            }
            for chunk in ones(self.mask.live()) {
                let (out, sources) =
                    (&mut rows.chunks[out.half(half).at(chunk)].0, &sources.0[chunk * CHUNK..][..CHUNK]);
                out.iter_mut()
                    .zip(sources)
                    .for_each(|(out, &source)| *out = words[(source as usize).min(words.len() - 1)]);
            }
        }
    }

    /// For each lane, the one that it names in `wanted`, if that is active; or the first, if none is named.
    pub fn sources(&self, rows: &Rows, wanted: Option<Row>) -> Sources {
        let mut sources = vec![NOWHERE; self.geometry.batch_lanes().next_multiple_of(CHUNK)];
        let runs = runs(self.geometry, self.geometry.subgroup);
        let Some(wanted) = wanted.map(|row| rows.view(row, 1)) else {
            runs.for_each(|run| sources[run.clone()].fill(self.mask.among(run).next().unwrap_or(0) as u32));
            return Sources(sources);
        };
        for (chunk, sources) in sources.as_chunks_mut().0.iter_mut().enumerate() {
            *sources = rows.chunks[wanted.at(chunk)].0;
        }
        for run in runs {
            let (start, length) = (run.start as u32, run.len() as u32);
            sources[run]
                .iter_mut()
                .for_each(|named| *named = if *named < length { start + *named } else { NOWHERE });
        }
        if self.mask.count() < self.geometry.batch_lanes() {
            let is_absent = |source: u32| {
                source as usize >= self.geometry.batch_lanes() || !self.mask.has(source as usize)
            };
            sources.iter_mut().for_each(|source| *source |= if is_absent(*source) { NOWHERE } else { 0 });
        }
        Sources(sources)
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
