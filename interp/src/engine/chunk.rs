//! Thirty-two lanes of one word each. The compiler vectorises arithmetic on them by itself, but not the
//! way between lanes and the bits of a mask, so that is spelt out here.

use fearless_simd::prelude::*;
use fearless_simd::{mask32x16, u32x16};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::program::{Band, CHUNK};

/// Lanes in one vector.
pub(super) const RUN: usize = 16;

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C, align(64))]
pub(super) struct Chunk(pub [u32; CHUNK]);

impl Chunk {
    #[inline(always)]
    pub fn splat(word: u32) -> Self {
        Self([word; CHUNK])
    }

    #[inline(always)]
    pub fn run<S: Simd>(&self, simd: S, run: usize) -> u32x16<S> {
        u32x16::from_slice(simd, &self.0[run * RUN..][..RUN])
    }

    #[inline(always)]
    pub fn run_mut(&mut self, run: usize) -> &mut [u32; RUN] {
        &mut self.0.as_chunks_mut().0[run]
    }

    /// A mask word of the lanes that are within `band`.
    #[inline(always)]
    pub fn within<S: Simd>(&self, simd: S, band: Band) -> u32 {
        let mut word = 0;
        for run in 0..CHUNK / RUN {
            let inside = (self.run(simd, run) - band.first).simd_le(band.more);
            word |= (inside.to_bitmask() as u32) << (run * RUN);
        }
        word
    }

    /// Takes the lanes of `word` from `new`.
    #[inline(always)]
    pub fn blend<S: Simd>(&mut self, simd: S, new: &Self, word: u32) {
        for run in 0..CHUNK / RUN {
            let taken = mask32x16::from_bitmask(simd, (word >> (run * RUN)).into());
            taken.select(new.run(simd, run), self.run(simd, run)).store_array(self.run_mut(run));
        }
    }
}
