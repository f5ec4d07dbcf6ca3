//! Makes a loop over rows from each primitive's closure.

use std::cell::Cell;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sxir_grammar::{Op, Scalar};

use super::Isa;
use super::chunk::Chunk;
use super::mask::{Mask, ones};
use super::rows::{Rows, View, Window, width};
use crate::program::{CHUNK, Kind, Row, Step};
use crate::scalar::{self, Float, Function, Lane, Visitor};
use crate::vary::{Errors, Variation};

/// Computes a step's result in at least the active lanes.
#[derive(Clone)]
pub(crate) struct Kernel {
    each: Arc<Loop>,
    pub(super) is_costly: bool,
}

type Loop = dyn Fn(&mut Rows, &Step, &Mask) + Send + Sync;

impl Kernel {
    #[inline(always)]
    pub(super) fn run(&self, rows: &mut Rows, step: &Step, mask: &Mask) {
        (self.each)(rows, step, mask);
    }
}

pub(crate) struct Kernels {
    isa: Isa,
    made: FxHashMap<(Op, Scalar, Scalar), Kernel>,
}

impl Kernels {
    pub fn new(isa: Isa) -> Self {
        Self { isa, made: FxHashMap::default() }
    }

    pub fn link(&mut self, steps: &mut [Step], variation: Variation) {
        for (at, step) in steps.iter_mut().enumerate() {
            if let Kind::Compute(op, kernel) = &mut step.kind {
                let (op, ty, result) = (*op, step.arg_tys[0], step.ty);
                let made = self
                    .made
                    .entry((op, ty, result))
                    .or_insert_with(|| scalar::primitive(op, ty, result, self.isa));
                *kernel = Some(
                    Errors::function(variation, at, op, ty, result)
                        .map_or_else(|| made.clone(), |varied| self.isa.costly(varied)),
                );
            }
        }
    }
}

impl Visitor for Isa {
    type Output = Kernel;

    fn ternary<A: Lane, B: Lane, C: Lane, R: Lane>(
        self,
        f: impl Fn(A, B, C) -> R + Copy + Send + Sync + 'static,
    ) -> Kernel {
        let each: Arc<Loop> = Arc::new(move |rows, step, mask| {
            self.run(
                #[inline(always)]
                || sweep(rows, step.out, step.args, mask, f, |_, _, _| {}),
            );
        });
        Kernel { each, is_costly: false }
    }

    fn hedged<T: Float>(
        self,
        quick: impl Fn(T, T) -> T + Copy + Send + Sync + 'static,
        sure: impl Fn(T, T) -> T + Copy + Send + Sync + 'static,
    ) -> Kernel {
        let each: Arc<Loop> = Arc::new(move |rows, step, mask| {
            self.run(
                #[inline(always)]
                || {
                    sweep(
                        rows,
                        step.out,
                        step.args,
                        mask,
                        #[inline(always)]
                        move |a, b, ()| quick(a, b),
                        #[inline(always)]
                        move |active, [a, b], result| {
                            let is_unsure = |bits: u32| T::from_lane(bits.into()).is_nan();
                            if result.0.iter().fold(false, |any, &bits| any | is_unsure(bits)) {
                                for lane in ones(active) {
                                    if is_unsure(result.0[lane]) {
                                        result.0[lane] =
                                            sure(lane_of(a, lane), lane_of(b, lane)).to_lane() as u32;
                                    }
                                }
                            }
                        },
                    )
                },
            );
        });
        Kernel { each, is_costly: true }
    }
}

impl Isa {
    /// Goes lane by lane.
    fn costly(self, f: Function) -> Kernel {
        let each: Arc<Loop> = Arc::new(move |rows, step, mask| {
            let (widths, words) = (step.arg_tys.map(|ty| width(ty.bits())), width(step.ty.bits()));
            let args = [0, 1, 2].map(|index| rows.view(step.args[index], widths[index]));
            let at = |rows: &Rows, lane| f([0, 1, 2].map(|index| rows.get(args[index], widths[index], lane)));
            if args.iter().all(|arg| arg.is_uniform()) {
                return rows.fill(step.out, words, at(rows, 0));
            }
            let out = rows.renew(step.out, words, true);
            mask.lanes().for_each(|lane| rows.set(out, words, lane, at(rows, lane)));
        });
        Kernel { each, is_costly: true }
    }
}

/// Applies `f` to every lane of the live chunks, or just once if all the operands are uniform. Each chunk of results
/// is then shown to `amend`, with the lanes that matter and the first two operands.
#[inline(always)]
pub(super) fn sweep<A: Lane, B: Lane, C: Lane, R: Lane>(
    rows: &mut Rows,
    out: Row,
    args: [Row; 3],
    mask: &Mask,
    f: impl Fn(A, B, C) -> R,
    amend: impl Fn(u32, [&[Chunk; 2]; 2], &mut Chunk),
) {
    let (a, b, c) = (view::<A>(rows, args[0]), view::<B>(rows, args[1]), view::<C>(rows, args[2]));
    let varying = !(a.is_uniform() & b.is_uniform() & c.is_uniform());
    if !varying {
        let (a, b, c) = (first::<A>(rows, a), first::<B>(rows, b), first::<C>(rows, c));
        let bits = f(lane_of(&a, 0), lane_of(&b, 0), lane_of(&c, 0)).to_lane();
        let mut low = Chunk::splat(bits as u32);
        amend(1, [&a, &b], &mut low);
        return rows.fill(out, width(R::BITS), bits >> 32 << 32 | u64::from(low.0[0]));
    }
    let out = rows.renew(out, width(R::BITS), true);
    // Cells, since the result may take the place of an operand.
    let chunks = Cell::from_mut(&mut rows.chunks[..]).as_slice_of_cells();
    let (a, b, c, out) = (a.window(chunks), b.window(chunks), c.window(chunks), out.window(chunks));
    for chunk in ones(mask.live()) {
        let (a, b, c) = (read::<A>(a, chunk), read::<B>(b, chunk), read::<C>(c, chunk));
        let mut result = [Chunk::splat(0); 2];
        for lane in 0..CHUNK {
            let bits = f(lane_of(&a, lane), lane_of(&b, lane), lane_of(&c, lane)).to_lane();
            (result[0].0[lane], result[1].0[lane]) = (bits as u32, (bits >> 32) as u32);
        }
        amend(mask.word(chunk), [&a, &b], &mut result[0]);
        (0..width(R::BITS)).for_each(|half| out.at(chunk, width(R::BITS), half).set(result[half]));
    }
}

#[inline(always)]
fn view<T: Lane>(rows: &Rows, row: Row) -> View {
    if T::BITS == 0 { View::default() } else { rows.view(row, width(T::BITS)) }
}

#[inline(always)]
fn first<T: Lane>(rows: &Rows, view: View) -> [Chunk; 2] {
    let bits = if T::BITS == 0 { 0 } else { rows.get(view, width(T::BITS), 0) };
    [Chunk::splat(bits as u32), Chunk::splat((bits >> 32) as u32)]
}

#[inline(always)]
fn read<T: Lane>(window: Window, chunk: usize) -> [Chunk; 2] {
    let half = |half: usize| window.at(chunk, width(T::BITS), half).get();
    [half(0), if T::BITS == 64 { half(1) } else { Chunk::splat(0) }]
}

#[inline(always)]
fn lane_of<T: Lane>(halves: &[Chunk; 2], lane: usize) -> T {
    T::from_lane(
        u64::from(halves[0].0[lane]) | if T::BITS == 64 { u64::from(halves[1].0[lane]) << 32 } else { 0 },
    )
}
