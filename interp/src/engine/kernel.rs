//! Makes a loop over rows from each primitive's closure.

use std::cell::Cell;

use super::Isa;
use super::chunk::Chunk;
use super::cost;
use super::mask::{Mask, ones};
use super::rows::{Rows, View, Window, width};
use crate::program::{CHUNK, Kind, Row, Step};
use crate::scalar::{self, Float, Function, Lane, Visitor};
use crate::vary::{Errors, Variation};

/// Computes a step's result in at least the active lanes.
pub(crate) struct Kernel {
    pub(super) run: Box<Loop>,
}

pub(super) type Loop = dyn Fn(&mut Rows, &Step, &Mask) + Send + Sync;

/// Gives each primitive its loop.
pub(crate) fn link(steps: &mut [Step], isa: Isa, variation: Variation) {
    for (at, step) in steps.iter_mut().enumerate() {
        if let Kind::Compute(op) = step.kind {
            let (ty, result) = (step.arg_tys[0], step.ty);
            step.chunk_cost = cost::of_primitive(op, ty, result);
            let varied = Errors::function(variation, at, op, ty, result);
            step.kernel = Some(varied.map_or_else(|| scalar::primitive(op, ty, result, isa), lane_by_lane));
        }
    }
}

impl Visitor for Isa {
    type Output = Kernel;

    fn ternary<A: Lane, B: Lane, C: Lane, R: Lane>(
        self,
        f: impl Fn(A, B, C) -> R + Copy + Send + Sync + 'static,
    ) -> Kernel {
        let run = self.compiled(
            #[inline(always)]
            move |rows, step, mask| apply(rows, step, step.args, mask, f),
        );
        Kernel { run }
    }

    fn hedged<T: Float>(
        self,
        quick: impl Fn(T, T) -> T + Copy + Send + Sync + 'static,
        sure: impl Fn(T, T) -> T + Copy + Send + Sync + 'static,
    ) -> Kernel {
        let run = self.compiled(
            #[inline(always)]
            move |rows, step, mask| {
                rows.meter.count_slow_step(mask);
                if once(rows, step.out, step.args, |a, b, ()| scalar::hedge(quick, sure, a, b)) {
                    rows.meter.work += cost::UNIFORM_FUNCTION;
                    return;
                }
                let exact_lanes = &Cell::new(0);
                sweep(
                    rows,
                    step,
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
                                    exact_lanes.set(exact_lanes.get() + 1);
                                    result.0[lane] =
                                        sure(lane_of(a, lane), lane_of(b, lane)).to_lane() as u32;
                                }
                            }
                        }
                    },
                );
                rows.meter.work += cost::EXACT_FUNCTION_LANE * exact_lanes.get();
            },
        );
        Kernel { run }
    }
}

fn lane_by_lane(f: Function) -> Kernel {
    let run: Box<Loop> = Box::new(move |rows, step, mask| {
        let (widths, words) = (step.arg_tys.map(|ty| width(ty.bits())), width(step.ty.bits()));
        let args = [0, 1, 2].map(|index| rows.view(step.args[index], widths[index]));
        let at = |rows: &Rows, lane| f([0, 1, 2].map(|index| rows.get(args[index], widths[index], lane)));
        if args.iter().all(|arg| arg.is_uniform()) {
            return rows.fill(step.out, words, at(rows, 0));
        }
        rows.meter.charge_chunks(mask, step.chunk_cost.into());
        let out = rows.renew(step.out, words);
        mask.lanes().for_each(|lane| rows.set(out, words, lane, at(rows, lane)));
    });
    Kernel { run }
}

/// Applies `f` to the active lanes of `args`, and maybe to others, and puts the results in the step's row.
#[inline(always)]
pub(super) fn apply<A: Lane, B: Lane, C: Lane, R: Lane>(
    rows: &mut Rows,
    step: &Step,
    args: [Row; 3],
    mask: &Mask,
    f: impl Fn(A, B, C) -> R + Copy,
) {
    if !once(rows, step.out, args, f) {
        sweep(rows, step, args, mask, f, |_, _, _| {});
    }
}

/// Applies `f` just once if all the operands are uniform, and says whether they were.
#[inline(always)]
fn once<A: Lane, B: Lane, C: Lane, R: Lane>(
    rows: &mut Rows,
    out: Row,
    args: [Row; 3],
    f: impl Fn(A, B, C) -> R,
) -> bool {
    let (Some(a), Some(b), Some(c)) =
        (uniform(rows, args[0]), uniform(rows, args[1]), uniform(rows, args[2]))
    else {
        return false;
    };
    rows.fill(out, width(R::BITS), f(a, b, c).to_lane());
    true
}

/// Applies `f` to every lane of the live chunks. Each chunk of results is then shown to `amend`, with the lanes that matter
/// and the first two operands.
#[inline(always)]
fn sweep<A: Lane, B: Lane, C: Lane, R: Lane>(
    rows: &mut Rows,
    step: &Step,
    args: [Row; 3],
    mask: &Mask,
    f: impl Fn(A, B, C) -> R,
    amend: impl Fn(u32, [&[Chunk; 2]; 2], &mut Chunk),
) {
    let (a, b, c) = (view::<A>(rows, args[0]), view::<B>(rows, args[1]), view::<C>(rows, args[2]));
    let out = rows.renew(step.out, width(R::BITS));
    rows.meter.charge_chunks(mask, step.chunk_cost.into());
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
fn uniform<T: Lane>(rows: &Rows, row: Row) -> Option<T> {
    if T::BITS == 0 { Some(0) } else { rows.uniform(row) }.map(T::from_lane)
}

#[inline(always)]
fn view<T: Lane>(rows: &Rows, row: Row) -> View {
    if T::BITS == 0 { View::default() } else { rows.view(row, width(T::BITS)) }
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
