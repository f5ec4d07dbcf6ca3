//! The subgroup primitives. Each works on any rows, so that marks go between lanes just as values do.

use std::ops::Range;

use sxir_grammar::Scan;

use super::mask::Mask;
use super::rows::Rows;
use crate::Order;
use crate::program::{Geometry, Row};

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

impl Exchange<'_> {
    pub fn reduce(
        &self,
        rows: &mut Rows,
        scan: Scan,
        turns: Order,
        identity: u64,
        combine: impl Fn(u64, u64) -> u64,
    ) {
        let size = if let Scan::Cluster(size) = scan { size.into() } else { self.geometry.subgroup };
        let from = rows.view(self.from, self.width);
        let out = rows.renew(self.out, self.width, true);
        for run in runs(self.geometry, size) {
            let mut so_far = identity;
            for lane in self.mask.among(run.clone()) {
                let before = so_far;
                so_far = combine(before, rows.get(from, self.width, lane));
                rows.set(out, self.width, lane, if scan == Scan::Exclusive { before } else { so_far });
            }
            if matches!(scan, Scan::Reduce | Scan::Cluster(_)) {
                if turns != Order::Usual {
                    let terms = turns
                        .arrange(self.mask.among(run.clone()))
                        .into_iter()
                        .map(|lane| rows.get(from, self.width, lane));
                    so_far = terms.fold(identity, &combine);
                }
                self.mask.among(run).for_each(|lane| rows.set(out, self.width, lane, so_far));
            }
        }
    }

    /// Gives each active lane the value in the lane that `sources` pairs it with, or else zero.
    pub fn gather(&self, rows: &mut Rows, sources: &[(usize, Option<usize>)]) {
        let from = rows.view(self.from, self.width);
        let out = rows.renew(self.out, self.width, true);
        for &(lane, source) in sources {
            rows.set(out, self.width, lane, source.map_or(0, |source| rows.get(from, self.width, source)));
        }
    }

    /// For each active lane, the one that it names in `wanted`, if that is active; or the first, if none is named.
    pub fn sources(&self, rows: &Rows, wanted: Option<Row>) -> Vec<(usize, Option<usize>)> {
        let wanted = wanted.map(|row| rows.view(row, 1));
        let mut sources = Vec::with_capacity(self.geometry.batch_lanes());
        for run in runs(self.geometry, self.geometry.subgroup) {
            let first = self.mask.among(run.clone()).next();
            sources.extend(self.mask.among(run.clone()).map(|lane| {
                let source =
                    wanted.map_or(first, |wanted| Some(run.start + rows.get(wanted, 1, lane) as usize));
                (lane, source.filter(|source| run.contains(source) && self.mask.has(*source)))
            }));
        }
        sources
    }
}
