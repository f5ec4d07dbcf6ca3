//! The values of a batch: a row for each, in chunks of 32 lanes.
//!
//! Whether a row is *uniform*, the same in every lane that matters, is found out as the kernel runs. A
//! uniform row is one scalar, and one chunk of that for where it meets a row that varies, so arithmetic on loop counters and
//! the like costs next to nothing. A scalar is held in the low bits of a word; a 64-bit one has a chunk for each half.

use std::cell::Cell;

use fearless_simd::{Simd, dispatch};
use zerocopy::FromZeros;

use super::Isa;
use super::chunk::Chunk;
use super::cost::{self, Meter};
use super::mask::{MOST_CHUNKS, Mask, ones};
use crate::program::{Band, CHUNK, Row};

/// Where a row's chunks are. A uniform row's are all in one place.
#[derive(Clone, Copy, Default)]
pub(super) struct View {
    first: usize,
    stride: usize,
}

impl View {
    #[inline(always)]
    pub fn at(self, chunk: usize) -> usize {
        self.first + chunk * self.stride
    }

    #[inline(always)]
    pub fn is_uniform(self) -> bool {
        self.stride == 0
    }

    /// The upper halves, if `half` is 1.
    #[inline(always)]
    pub fn half(self, half: usize) -> Self {
        Self { first: self.first + half, ..self }
    }

    #[inline(always)]
    pub fn window(self, chunks: &[Cell<Chunk>]) -> Window<'_> {
        Window {
            chunks: self.fixed_window(chunks),
            varies: if self.is_uniform() { 0 } else { MOST_CHUNKS - 1 },
        }
    }

    #[inline(always)]
    fn fixed_window<T>(self, chunks: &[T]) -> &[T; 2 * MOST_CHUNKS] {
        let window = chunks.get(self.first..self.first + 2 * MOST_CHUNKS).and_then(<[T]>::as_array);
        window.expect("the last row is followed by a window's room")
    }
}

/// A view that is as long as the longest row can be, so that a loop over it needs no bounds checks.
#[derive(Clone, Copy)]
pub(super) struct Window<'a> {
    chunks: &'a [Cell<Chunk>; 2 * MOST_CHUNKS],
    varies: usize,
}

impl<'a> Window<'a> {
    #[inline(always)]
    pub fn at(self, chunk: usize, width: usize, half: usize) -> &'a Cell<Chunk> {
        &self.chunks[(chunk & self.varies) % MOST_CHUNKS * width + half]
    }
}

#[derive(Clone, Copy)]
struct Place {
    /// The row's first chunk, which changes when two rows are swapped.
    first: u32,
    varies: bool,
    /// Its value, unless it varies.
    bits: u64,
}

#[derive(Clone)]
pub(super) struct Rows {
    pub chunks: Vec<Chunk>,
    places: Vec<Place>,
    /// Chunks of lanes in the batch.
    length: usize,
    pub isa: Isa,
    /// It is kept here so that a primitive's loop can add to it.
    pub meter: Meter,
}

/// The words in a scalar of `bits` bits.
#[inline(always)]
pub(super) fn width(bits: u32) -> usize {
    1 + usize::from(bits == 64)
}

impl Rows {
    pub fn new(chunks: usize, lanes: usize, isa: Isa) -> Self {
        let zeroed = Chunk::new_vec_zeroed(chunks + 2 * MOST_CHUNKS).expect("the size of a batch is limited");
        Self {
            chunks: zeroed,
            places: (0..chunks as u32).map(|first| Place { first, varies: false, bits: 0 }).collect(),
            length: lanes.div_ceil(CHUNK),
            isa,
            meter: Meter::default(),
        }
    }

    #[inline(always)]
    pub fn view(&self, row: Row, width: usize) -> View {
        let Place { first, varies, .. } = self.places[row.index()];
        let stride = width * usize::from(varies);
        View { first: first as usize + stride, stride }
    }

    /// The value of a row that is uniform.
    #[inline(always)]
    pub fn uniform(&self, row: Row) -> Option<u64> {
        let Place { varies, bits, .. } = self.places[row.index()];
        (!varies).then_some(bits)
    }

    /// Where to write a row afresh, lane by lane.
    #[inline(always)]
    pub fn renew(&mut self, row: Row, width: usize) -> View {
        self.places[row.index()].varies = true;
        self.view(row, width)
    }

    #[inline(always)]
    pub fn fill(&mut self, row: Row, width: usize, bits: u64) {
        let place = &mut self.places[row.index()];
        (place.varies, place.bits) = (false, bits);
        self.chunks[place.first as usize] = Chunk::splat(bits as u32);
        if width == 2 {
            self.chunks[place.first as usize + 1] = Chunk::splat((bits >> 32) as u32);
        }
    }

    #[inline(always)]
    pub fn get(&self, view: View, width: usize, lane: usize) -> u64 {
        let word = |half| u64::from(self.chunks[view.half(half).at(lane / CHUNK)].0[lane % CHUNK]);
        if width == 2 { word(0) | word(1) << 32 } else { word(0) }
    }

    #[inline(always)]
    pub fn set(&mut self, view: View, width: usize, lane: usize, bits: u64) {
        (0..width).for_each(|half| {
            self.chunks[view.half(half).at(lane / CHUNK)].0[lane % CHUNK] = (bits >> (32 * half)) as u32
        });
    }

    /// A row lane by lane, with `otherwise` outside `mask`.
    pub fn active(&self, row: Row, width: usize, mask: &Mask, otherwise: u64) -> Vec<u64> {
        let (view, mut values) = (self.view(row, width), vec![otherwise; self.length * CHUNK]);
        self.isa.run(
            #[inline(always)]
            || {
                for chunk in ones(mask.live()) {
                    let [low, high] = [0, width - 1].map(|half| &self.chunks[view.half(half).at(chunk)].0);
                    for (lane, value) in values[chunk * CHUNK..][..CHUNK].iter_mut().enumerate() {
                        let bits =
                            u64::from(low[lane]) | if width == 2 { u64::from(high[lane]) << 32 } else { 0 };
                        *value = if mask.word(chunk) >> lane & 1 != 0 { bits } else { otherwise };
                    }
                }
            },
        );
        values
    }

    pub fn set_all(&mut self, row: Row, width: usize, values: &[u64]) {
        let view = self.renew(row, width);
        self.isa.run(
            #[inline(always)]
            || {
                for (chunk, values) in values.as_chunks::<CHUNK>().0.iter().enumerate() {
                    for half in 0..width {
                        let words = &mut self.chunks[view.half(half).at(chunk)].0;
                        words
                            .iter_mut()
                            .zip(values)
                            .for_each(|(word, bits)| *word = (bits >> (32 * half)) as u32);
                    }
                }
            },
        );
    }

    /// The chunks of two rows that vary: one to read, and another to write.
    #[inline(always)]
    pub fn pair(&mut self, from: View, to: View) -> (&[Chunk], &mut [Chunk]) {
        let [from, to] = self
            .chunks
            .get_disjoint_mut([from, to].map(|view| view.first..view.at(self.length)))
            .expect("the rows are not the same");
        (from, to)
    }

    /// A varying one-word row, lane by lane.
    #[inline(always)]
    pub fn words_mut(&mut self, view: View) -> &mut [u32] {
        zerocopy::transmute_mut!(&mut self.chunks[view.at(0)..][..self.length])
    }

    /// A copy that costs nothing, from a row that is as wide and is not needed again.
    #[inline(always)]
    pub fn swap(&mut self, to: Row, from: Row) {
        // Field by field, as they have just been written: a wider load would have to wait for those stores.
        let (Place { first, varies, bits }, old) = (self.places[from.index()], self.places[to.index()].first);
        let place = &mut self.places[to.index()];
        (place.first, place.varies, place.bits) = (first, varies, bits);
        self.places[from.index()].first = old;
    }

    /// Copies the lanes of `mask` from one row to another, and keeps the other lanes if `keep`.
    #[inline(always)]
    pub fn copy(&mut self, simd: impl Simd, to: Row, from: Row, width: usize, mask: &Mask, keep: bool) {
        if let (false, Some(bits)) = (keep, self.uniform(from)) {
            return self.fill(to, width, bits);
        }
        self.meter.charge_chunks(mask, cost::MOVE_CHUNK);
        let source = self.view(from, width);
        let target = if keep { self.spread(to, width) } else { self.renew(to, width) };
        let chunks = Cell::from_mut(&mut self.chunks[..]).as_slice_of_cells();
        let (source, target) = (source.window(chunks), target.window(chunks));
        let others = if keep { 0 } else { u32::MAX };
        for chunk in ones(mask.live()) {
            for half in 0..width.min(2) {
                let (source, target) =
                    (source.at(chunk, width.min(2), half), target.at(chunk, width.min(2), half));
                let mut held = target.get();
                held.blend(simd, &source.get(), mask.word(chunk) | others);
                target.set(held);
            }
        }
    }

    /// Gives every lane its own copy of a row, so that some can be changed.
    #[inline(always)]
    pub fn spread(&mut self, row: Row, width: usize) -> View {
        let old = self.view(row, width);
        let new = self.renew(row, width);
        for half in (0..width).filter(|_| old.is_uniform()) {
            let all = self.chunks[old.half(half).at(0)];
            (0..self.length).for_each(|chunk| self.chunks[new.half(half).at(chunk)] = all);
        }
        new
    }

    /// Moves the lanes in which the words of `view` are within `band` from one mask to another.
    #[inline(always)]
    pub fn divert(&self, simd: impl Simd, view: View, band: Band, from: &mut Mask, to: &mut Mask) {
        if !view.is_uniform() {
            let chunks = view.fixed_window(&self.chunks);
            from.give(
                to,
                #[inline(always)]
                |chunk| chunks[chunk * view.stride % chunks.len()].within(simd, band),
            );
        } else if band.has(self.chunks[view.at(0)].0[0]) {
            to.add(&std::mem::take(from));
        }
    }

    /// Whether a one-word row is within `band` in any lane of `mask`.
    #[inline(always)]
    pub fn any(&self, row: Row, mask: &Mask, band: Band) -> bool {
        if let Some(bits) = self.uniform(row) {
            return band.has(bits as u32);
        }
        let view = self.view(row, 1);
        dispatch!(self.isa.0, simd => {
            let (mut found, chunks) = (0, view.fixed_window(&self.chunks));
            for chunk in ones(mask.live()) {
                found |= chunks[chunk].within(simd, band) & mask.word(chunk);
            }
            found != 0
        })
    }

    /// The lanes of `mask` in which a one-word row is within `band`.
    pub fn lanes_within(&self, row: Row, mask: &Mask, band: Band) -> Mask {
        let mut inside = Mask::default();
        dispatch!(self.isa.0, simd => self.divert(simd, self.view(row, 1), band, &mut { *mask }, &mut inside));
        inside
    }
}
