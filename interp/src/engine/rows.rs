//! The values of a batch: a row for each, in chunks of 32 lanes.
//!
//! Whether a row is *uniform*, the same in every lane that matters, is found out as the kernel runs. A
//! uniform row uses only its first chunk, so arithmetic on loop counters and the like costs next to
//! nothing. A scalar is held in the low bits of a word; a 64-bit one has a chunk for each half.

use zerocopy::{FromBytes, FromZeros, IntoBytes};

use super::mask::{Mask, ones};
use crate::program::{CHUNK, Row};

#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C, align(64))]
pub(super) struct Chunk(pub [u32; CHUNK]);

/// Each lane's own bit of a mask word.
const BITS: [u32; CHUNK] = {
    let (mut bits, mut lane) = ([0; CHUNK], 0);
    while lane < CHUNK {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

impl Chunk {
    #[inline(always)]
    pub fn splat(word: u32) -> Self {
        Self([word; CHUNK])
    }

    /// A mask word of the lanes that pass `test`.
    #[inline(always)]
    pub fn which(&self, test: impl Fn(u32) -> bool) -> u32 {
        let mut word = 0;
        for (&value, bit) in self.0.iter().zip(BITS) {
            word |= bit & u32::from(test(value)).wrapping_neg();
        }
        word
    }

    /// Takes the lanes of `word` from `new`.
    #[inline(always)]
    fn blend(&mut self, new: &Self, word: u32) {
        for ((old, new), bit) in self.0.iter_mut().zip(new.0).zip(BITS) {
            *old = if word & bit != 0 { new } else { *old };
        }
    }
}

/// Where a row's chunks are. A uniform row's are all in one place.
#[derive(Clone, Copy)]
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
}

pub(super) struct Rows {
    pub chunks: Vec<Chunk>,
    varying: Vec<bool>,
    /// Chunks of lanes in the batch.
    length: usize,
}

/// The words in a scalar of `bits` bits.
#[inline(always)]
pub(super) fn width(bits: u32) -> usize {
    1 + usize::from(bits == 64)
}

impl Rows {
    pub fn new(chunks: usize, lanes: usize) -> Self {
        let zeroed = Chunk::new_vec_zeroed(chunks).expect("the size of a batch is limited");
        Self { chunks: zeroed, varying: vec![false; chunks], length: lanes.div_ceil(CHUNK) }
    }

    #[inline(always)]
    pub fn view(&self, row: Row, width: usize) -> View {
        let stride = width * usize::from(self.varying[row.index()]);
        View { first: row.index() + stride, stride }
    }

    /// Where to write a row afresh.
    #[inline(always)]
    pub fn renew(&mut self, row: Row, width: usize, varying: bool) -> View {
        self.varying[row.index()] = varying;
        self.view(row, width)
    }

    #[inline(always)]
    pub fn fill(&mut self, row: Row, width: usize, bits: u64) {
        let view = self.renew(row, width, false);
        (0..width)
            .for_each(|half| self.chunks[view.half(half).at(0)] = Chunk::splat((bits >> (32 * half)) as u32));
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

    /// A varying one-word row, lane by lane.
    #[inline(always)]
    pub fn words_mut(&mut self, view: View) -> &mut [u32] {
        zerocopy::transmute_mut!(&mut self.chunks[view.at(0)..][..self.length])
    }

    /// Copies the lanes of `mask` from one row to another, and keeps the other lanes if `keep`.
    #[inline(always)]
    pub fn copy(&mut self, to: Row, from: Row, width: usize, mask: &Mask, keep: bool) {
        let source = self.view(from, width);
        let target = if keep { self.spread(to, width) } else { self.renew(to, width, !source.is_uniform()) };
        for half in 0..width {
            for chunk in ones(if target.is_uniform() { 1 } else { mask.live() }) {
                let (new, word) = (self.chunks[source.half(half).at(chunk)], mask.word(chunk));
                let old = &mut self.chunks[target.half(half).at(chunk)];
                if keep && word != u32::MAX { old.blend(&new, word) } else { *old = new }
            }
        }
    }

    /// Gives every lane its own copy of a row, so that some can be changed.
    #[inline(always)]
    pub fn spread(&mut self, row: Row, width: usize) -> View {
        let old = self.view(row, width);
        let new = self.renew(row, width, true);
        for half in (0..width).filter(|_| old.is_uniform()) {
            let all = self.chunks[old.half(half).at(0)];
            (0..self.length).for_each(|chunk| self.chunks[new.half(half).at(chunk)] = all);
        }
        new
    }

    /// The lanes of `mask` in which a one-word row passes `test`, and the others.
    #[inline(always)]
    pub fn split(&self, row: Row, mask: &Mask, test: impl Fn(u32) -> bool + Copy) -> (Mask, Mask) {
        let view = self.view(row, 1);
        if view.is_uniform() {
            return if test(self.chunks[view.at(0)].0[0]) {
                (*mask, Mask::default())
            } else {
                (Mask::default(), *mask)
            };
        }
        let (mut passed, mut failed) = (Mask::default(), Mask::default());
        for chunk in ones(mask.live()) {
            let word = self.chunks[view.at(chunk)].which(test);
            passed.set_word(chunk, mask.word(chunk) & word);
            failed.set_word(chunk, mask.word(chunk) & !word);
        }
        (passed, failed)
    }

    /// Whether a one-word row passes `test` in any lane of `mask`.
    #[inline(always)]
    pub fn any(&self, row: Row, mask: &Mask, test: impl Fn(u32) -> bool + Copy) -> bool {
        let view = self.view(row, 1);
        if view.is_uniform() {
            return test(self.chunks[view.at(0)].0[0]);
        }
        let mut found = 0;
        for chunk in ones(mask.live()) {
            found |= self.chunks[view.at(chunk)].which(test) & mask.word(chunk);
        }
        found != 0
    }
}
