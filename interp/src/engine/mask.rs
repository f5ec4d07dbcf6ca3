//! Sets of lanes.

use std::ops::Range;

use crate::program::CHUNK;

/// Chunks in the largest batch, which is the largest workgroup.
pub(super) const MOST_CHUNKS: usize = sxir_grammar::limits::WORKGROUP_LANES as usize / CHUNK;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(64))]
pub(super) struct Mask {
    words: [u32; MOST_CHUNKS],
    /// Which words are not zero, so that the chunks with no active lane can be skipped.
    live: u32,
}

/// The positions of a word's set bits, lowest first.
#[inline(always)]
pub(super) fn ones(mut word: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (word != 0).then_some(word.trailing_zeros() as usize % CHUNK);
        word &= word.wrapping_sub(1);
        position
    })
}

impl Mask {
    /// The first `count` lanes.
    pub fn first(count: usize) -> Self {
        let mut mask = Self::default();
        for chunk in 0..count.div_ceil(CHUNK) {
            mask.set_word(chunk, u32::MAX >> (CHUNK - (count - chunk * CHUNK).min(CHUNK)));
        }
        mask
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.live == 0
    }

    #[inline(always)]
    pub fn live(&self) -> u32 {
        self.live
    }

    #[inline(always)]
    pub fn word(&self, chunk: usize) -> u32 {
        self.words[chunk]
    }

    #[inline(always)]
    pub fn set_word(&mut self, chunk: usize, word: u32) {
        self.words[chunk] = word;
        self.live = self.live & !(1 << chunk) | u32::from(word != 0) << chunk;
    }

    /// How many chunks have an active lane.
    #[inline(always)]
    pub fn chunk_count(&self) -> u64 {
        self.live.count_ones().into()
    }

    pub fn count(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn insert(&mut self, lane: usize) {
        self.set_word(lane / CHUNK, self.words[lane / CHUNK] | 1 << (lane % CHUNK));
    }

    #[inline(always)]
    pub fn add(&mut self, other: &Self) {
        for chunk in 0..MOST_CHUNKS {
            self.words[chunk] |= other.words[chunk];
        }
        self.live |= other.live;
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        (self.words, self.live) = ([0; MOST_CHUNKS], 0);
    }

    /// Moves lanes to `other`: in each live chunk, those of the word that `chosen` gives for it.
    #[inline(always)]
    pub fn give(&mut self, other: &mut Self, chosen: impl Fn(usize) -> u32) {
        let (mut kept, mut given) = (0, other.live);
        for chunk in ones(self.live) {
            let word = self.words[chunk] & chosen(chunk);
            (self.words[chunk], other.words[chunk]) = (self.words[chunk] & !word, other.words[chunk] | word);
            (kept, given) =
                (kept | u32::from(self.words[chunk] != 0) << chunk, given | u32::from(word != 0) << chunk);
        }
        (self.live, other.live) = (kept, given);
    }

    /// Equality without a call to `memcmp`.
    #[inline(always)]
    pub fn same(&self, other: &Self) -> bool {
        self.words.iter().zip(&other.words).fold(0, |differ, (a, b)| differ | (a ^ b)) == 0
    }

    #[inline(always)]
    pub fn has(&self, lane: usize) -> bool {
        self.words[lane / CHUNK] >> (lane % CHUNK) & 1 != 0
    }

    #[inline(always)]
    pub fn lanes(self) -> impl Iterator<Item = usize> {
        ones(self.live).flat_map(move |chunk| ones(self.words[chunk]).map(move |lane| chunk * CHUNK + lane))
    }

    pub fn among(&self, lanes: Range<usize>) -> impl Iterator<Item = usize> + Clone {
        lanes.filter(|&lane| self.has(lane))
    }
}

impl FromIterator<usize> for Mask {
    fn from_iter<I: IntoIterator<Item = usize>>(lanes: I) -> Self {
        let mut mask = Self::default();
        lanes.into_iter().for_each(|lane| mask.insert(lane));
        mask
    }
}
