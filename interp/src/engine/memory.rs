//! Loads, stores and atomics.
//!
//! Memory is words. A buffer that the kernel writes is shared between threads as relaxed atomics, which is
//! sound even if the kernel races. Neighbouring lanes mostly touch neighbouring words, or the same one,
//! so each run of 16 is tested for that before it is taken lane by lane.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u32x16};
use sxir_grammar::{Op, Scalar};

use super::chunk::{Chunk, RUN};
use super::cost;
use super::mask::{Mask, ones};
use super::rows::{Rows, View, width};
use crate::Order;
use crate::program::{Access, CHUNK, Row, Step};
use crate::scalar::{self, Function};

const WHOLE_RUN: u32 = (1 << RUN) - 1;

/// A buffer as the threads of a dispatch see it.
#[derive(Clone, Copy)]
pub(crate) enum Shared<'a> {
    ReadOnly(&'a [u32]),
    /// The lock is for 64-bit atomics, which take two words.
    Writable(&'a [AtomicU32], &'a Mutex<()>),
}

pub(super) enum Words<'a> {
    Shared(Shared<'a>),
    Own(Vec<Cell<u32>>),
}

/// Runs `$body` with `$words` as the slice, whichever kind of word it holds.
macro_rules! with_words {
    ($memory:expr, $words:ident => $body:expr) => {
        match $memory {
            &Words::Shared(Shared::ReadOnly($words)) => $body,
            &Words::Shared(Shared::Writable($words, _)) => $body,
            Words::Own($words) => $body,
        }
    };
}

pub(super) trait Word {
    fn get(&self) -> u32;
    fn set(&self, word: u32);

    /// Changes the word in one step, and gives what it was.
    #[inline(always)]
    fn update(&self, change: impl Fn(u32) -> u32) -> u32 {
        let old = self.get();
        self.set(change(old));
        old
    }
}

impl Word for u32 {
    #[inline(always)]
    fn get(&self) -> u32 {
        *self
    }

    fn set(&self, _: u32) {
        unreachable!("memory is read-only only if no step writes it")
    }
}

impl Word for Cell<u32> {
    #[inline(always)]
    fn get(&self) -> u32 {
        Cell::get(self)
    }

    #[inline(always)]
    fn set(&self, word: u32) {
        Cell::set(self, word);
    }
}

impl Word for AtomicU32 {
    #[inline(always)]
    fn get(&self) -> u32 {
        self.load(Relaxed)
    }

    #[inline(always)]
    fn set(&self, word: u32) {
        self.store(word, Relaxed);
    }

    #[inline(always)]
    fn update(&self, change: impl Fn(u32) -> u32) -> u32 {
        self.fetch_update(Relaxed, Relaxed, |old| Some(change(old))).unwrap_or_else(|old| old)
    }
}

impl Words<'_> {
    pub fn get(&self, ty: Scalar, byte: usize) -> u64 {
        with_words!(self, words => scalar_at(words, ty, byte))
    }

    #[inline(always)]
    pub fn load(&self, rows: &mut Rows, step: &Step, access: Access, mask: &Mask) {
        with_words!(self, words => load(words, rows, (step.out, step.ty), step.args[0], access, mask));
    }

    #[inline(always)]
    pub fn store(&self, rows: &Rows, step: &Step, access: Access, mask: &Mask) {
        let (index, value) = (rows.view(step.args[0], 1), rows.view(step.args[1], width(step.ty.bits())));
        with_words!(self, words => {
            if step.ty.bytes() < 4 {
                return store_narrow(words, rows, (index, value), step.ty, access, mask);
            }
            for half in 0..width(step.ty.bits()) {
                let access = Access { offset: access.offset + 4 * half as u32, ..access };
                scatter(words, (rows, index), (rows, value.half(half)), access, mask);
            }
        });
    }

    /// Lanes take their turns from the lowest, unless there are other `turns`.
    #[inline(always)]
    pub fn atomic(&self, rows: &mut Rows, step: &Step, op: Op, access: Access, mask: &Mask, turns: Order) {
        let lane_cost = match self {
            Self::Shared(_) => cost::BUFFER_ATOMIC_LANE,
            Self::Own(_) => cost::SCRATCH_ATOMIC_LANE,
        };
        rows.meter.charge_lanes(mask, lane_cost);
        if op == Op::AtomicAdd && step.ty.is_integer() && step.ty.bits() == 32 && step.out == Row::NONE {
            return with_words!(self, words => accumulate(words, rows, step, access, mask));
        }
        rows.meter.work += cost::ATOMIC_SETUP;
        let _wide = match self {
            Self::Shared(Shared::Writable(_, lock)) if step.ty.bits() == 64 => Some(lock.lock()),
            _ => None,
        };
        with_words!(self, words => atomic(words, rows, step, op, access, &turns.arrange(mask.lanes())));
    }
}

/// An inactive lane's index may be anything, so addresses are clamped and never trusted.
#[inline(always)]
fn scalar_at(words: &[impl Word], ty: Scalar, byte: usize) -> u64 {
    let word = |half: usize| u64::from(words[(byte / 4 + half).min(words.len() - 1)].get());
    (word(0) >> (byte % 4 * 8) | if ty.bits() == 64 { word(1) << 32 } else { 0 }) & ty.mask()
}

#[inline(always)]
fn load(
    words: &[impl Word],
    rows: &mut Rows,
    (out, ty): (Row, Scalar),
    index: Row,
    access: Access,
    mask: &Mask,
) {
    let width = width(ty.bits());
    if let Some(index) = rows.uniform(index) {
        return rows.fill(out, width, scalar_at(words, ty, access.byte(index as u32)));
    }
    rows.meter.charge_chunks(mask, cost::LOAD_CHUNK * width as u64);
    let (index, out) = (rows.view(index, 1), rows.renew(out, width));
    let (isa, (indices, out)) = (rows.isa, rows.pair(index, out));
    dispatch!(isa.0, simd => for half in 0..width {
        let access = Access { offset: access.offset + 4 * half as u32, ..access };
        for chunk in ones(mask.live()) {
            gather(simd, words, (&indices[chunk], mask.word(chunk)), access, &mut out[chunk * width + half]);
        }
        for chunk in ones(if ty.bytes() < 4 { mask.live() } else { 0 }) {
            for (word, &index) in out[chunk].0.iter_mut().zip(&indices[chunk].0) {
                *word = *word >> (access.byte(index) as u32 % 4 * 8) & ty.mask() as u32;
            }
        }
    });
}

/// The words that a run of lanes addresses, if they lie one after another.
#[inline(always)]
fn contiguous<S: Simd, W>(words: &[W], indices: u32x16<S>, first: u32, access: Access) -> Option<&[W; RUN]> {
    let lanes = u32x16::from_fn(indices.simd, |lane| lane as u32);
    let is_contiguous = access.scale == 4 && (indices - lanes).simd_eq(first).all_true();
    if is_contiguous { words.get(access.byte(first) / 4..)?.first_chunk() } else { None }
}

#[inline(always)]
pub(super) fn gather<S: Simd>(
    simd: S,
    words: &[impl Word],
    (indices, active): (&Chunk, u32),
    access: Access,
    out: &mut Chunk,
) {
    let last = words.len().checked_sub(1).expect("an index into empty memory is out of bounds");
    for run in 0..CHUNK / RUN {
        let (all, first, out) = (indices.run(simd, run), indices.0[run * RUN], out.run_mut(run));
        if active & WHOLE_RUN << (run * RUN) == 0 {
            continue;
        } else if let Some(words) = contiguous(words, all, first, access) {
            *out = std::array::from_fn(|lane| words[lane].get());
        } else if all.simd_eq(first).all_true() {
            *out = [words[(access.byte(first) / 4).min(last)].get(); RUN];
        } else {
            ((all * access.scale + access.offset) >> 2).min(last as u32).store_array(out);
            look_up(words, out);
        }
    }
}

/// Apart, so that the places go by way of memory, which is quicker than taking a vector to pieces.
#[inline(never)]
fn look_up(words: &[impl Word], places: &mut [u32; RUN]) {
    places.iter_mut().for_each(|place| *place = words[*place as usize].get());
}

pub(super) fn scatter(
    words: &[impl Word],
    indices: (&Rows, View),
    values: (&Rows, View),
    access: Access,
    mask: &Mask,
) {
    dispatch!(indices.0.isa.0, simd => for chunk in ones(mask.live()) {
        let (indices, values) = (&indices.0.chunks[indices.1.at(chunk)], &values.0.chunks[values.1.at(chunk)]);
        for run in 0..CHUNK / RUN {
            let active = mask.word(chunk) & WHOLE_RUN << (run * RUN);
            match contiguous(words, indices.run(simd, run), indices.0[run * RUN], access) {
                Some(target) if active.count_ones() as usize == RUN => {
                    let values = values.run(simd, run).to_array();
                    (0..RUN).for_each(|lane| target[lane].set(values[lane]));
                }
                _ => ones(active).for_each(|lane| words[access.byte(indices.0[lane]) / 4].set(values.0[lane])),
            }
        }
    });
}

/// Another thread may be writing the rest of a word, unless neighbouring lanes fill it between them.
fn store_narrow(
    words: &[impl Word],
    rows: &Rows,
    (index, value): (View, View),
    ty: Scalar,
    access: Access,
    mask: &Mask,
) {
    let flush = |(place, covered, bits): (usize, u32, u32)| match covered {
        0 => {}
        u32::MAX => words[place].set(bits),
        _ => drop(words[place].update(|word| word & !covered | bits)),
    };
    let mut pending = (0, 0, 0);
    for chunk in ones(mask.live()) {
        let (indices, values) = (&rows.chunks[index.at(chunk)].0, &rows.chunks[value.at(chunk)].0);
        for lane in ones(mask.word(chunk)) {
            let byte = access.byte(indices[lane]);
            if byte / 4 != pending.0 {
                flush(std::mem::replace(&mut pending, (byte / 4, 0, 0)));
            }
            let (own, bits) = ((ty.mask() as u32) << (byte % 4 * 8), values[lane] << (byte % 4 * 8));
            (pending.1, pending.2) = (pending.1 | own, pending.2 & !own | bits);
        }
    }
    flush(pending);
}

/// The commonest atomic by far: a 32-bit add whose result is not wanted.
#[inline(always)]
fn accumulate(words: &[impl Word], rows: &Rows, step: &Step, access: Access, mask: &Mask) {
    let (indices, values) = (rows.view(step.args[0], 1), rows.view(step.args[1], 1));
    for chunk in ones(mask.live()) {
        let (indices, values) = (&rows.chunks[indices.at(chunk)].0, &rows.chunks[values.at(chunk)].0);
        for lane in ones(mask.word(chunk)) {
            words[access.byte(indices[lane]) / 4].update(|old| old.wrapping_add(values[lane]));
        }
    }
}

fn atomic(words: &[impl Word], rows: &mut Rows, step: &Step, op: Op, access: Access, lanes: &[usize]) {
    let change: Function = match op {
        Op::AtomicLoad => Box::new(|[old, ..]| old),
        Op::AtomicStore | Op::AtomicExchange => Box::new(|[_, new, _]| new),
        Op::AtomicCompareExchange => Box::new(|[old, new, expected]| if old == expected { new } else { old }),
        _ => scalar::function(op.combiner().expect("every other atomic combines"), step.ty, step.ty),
    };
    let width = width(step.ty.bits());
    let (index, value, expected) =
        (rows.view(step.args[0], 1), rows.view(step.args[1], width), rows.view(step.args[2], width));
    let out = (step.out != Row::NONE).then(|| rows.renew(step.out, width));
    for &lane in lanes {
        let cell = &words[access.byte(rows.get(index, 1, lane) as u32) / 4..][..width];
        let (value, expected) = (rows.get(value, width, lane), rows.get(expected, width, lane));
        let mut old = cell.iter().rev().fold(0, |bits, word| bits << 32 | u64::from(word.get()));
        match cell {
            _ if op == Op::AtomicLoad => {}
            [word] => old = word.update(|old| change([old.into(), value, expected]) as u32).into(),
            _ => {
                let new = change([old, value, expected]);
                cell.iter().zip([new, new >> 32]).for_each(|(word, half)| word.set(half as u32));
            }
        }
        if let Some(out) = out {
            rows.set(out, width, lane, old);
        }
    }
}
