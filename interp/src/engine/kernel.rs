//! Makes a loop over rows from each primitive's closure.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sxir_grammar::{Op, Scalar};

use super::Isa;
use super::mask::{Mask, ones};
use super::rows::{Chunk, Rows, View, width};
use crate::program::{CHUNK, Kind, Row, Step};
use crate::scalar::{self, Function, Lane, Visitor};

/// Computes a step's result in at least the active lanes.
#[derive(Clone)]
pub(crate) struct Kernel(Arc<Loop>);

type Loop = dyn Fn(&mut Rows, &Step, &Mask) + Send + Sync;

impl Kernel {
    #[inline(always)]
    pub(super) fn run(&self, rows: &mut Rows, step: &Step, mask: &Mask) {
        (self.0)(rows, step, mask);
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

    pub fn link(&mut self, steps: &mut [Step]) {
        for step in steps {
            if let Kind::Compute(op, kernel) = &mut step.kind {
                let (op, ty, result) = (*op, step.arg_tys[0], step.ty);
                let made = self
                    .made
                    .entry((op, ty, result))
                    .or_insert_with(|| scalar::primitive(op, ty, result, self.isa));
                *kernel = Some(made.clone());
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
        Kernel(Arc::new(move |rows, step, mask| {
            self.run(
                #[inline(always)]
                || sweep(rows, step.out, step.args, mask, f),
            );
        }))
    }

    fn costly(self, f: Function) -> Kernel {
        Kernel(Arc::new(move |rows, step, mask| {
            let args = step.args.map(|arg| rows.view(arg, 1));
            let at = |rows: &Rows, lane| f(args.map(|arg| rows.get(arg, 1, lane)));
            if args.iter().all(|arg| arg.is_uniform()) {
                return rows.fill(step.out, 1, at(rows, 0));
            }
            let out = rows.renew(step.out, 1, true);
            mask.lanes().for_each(|lane| rows.set(out, 1, lane, at(rows, lane)));
        }))
    }
}

/// Applies `f` to every lane of the live chunks, or to one chunk if all the operands are uniform.
#[inline(always)]
pub(super) fn sweep<A: Lane, B: Lane, C: Lane, R: Lane>(
    rows: &mut Rows,
    out: Row,
    args: [Row; 3],
    mask: &Mask,
    f: impl Fn(A, B, C) -> R,
) {
    let (a, b, c) = (view::<A>(rows, args[0]), view::<B>(rows, args[1]), view::<C>(rows, args[2]));
    let varying = [a, b, c].iter().flatten().any(|view| !view.is_uniform());
    let out = rows.renew(out, width(R::BITS), varying);
    let chunks = &mut rows.chunks[..];
    for chunk in ones(if varying { mask.live() } else { 1 }) {
        let (a, b, c) =
            (reader::<A>(chunks, a, chunk), reader::<B>(chunks, b, chunk), reader::<C>(chunks, c, chunk));
        let (mut low, mut high) = (Chunk::splat(0), Chunk::splat(0));
        for lane in 0..CHUNK {
            let bits = f(a(lane), b(lane), c(lane)).to_lane();
            (low.0[lane], high.0[lane]) = (bits as u32, (bits >> 32) as u32);
        }
        drop((a, b, c));
        chunks[out.at(chunk)] = low;
        if R::BITS == 64 {
            chunks[out.half(1).at(chunk)] = high;
        }
    }
}

#[inline(always)]
fn view<T: Lane>(rows: &Rows, row: Row) -> Option<View> {
    (T::BITS > 0).then(|| rows.view(row, width(T::BITS)))
}

#[inline(always)]
fn reader<T: Lane>(chunks: &[Chunk], view: Option<View>, chunk: usize) -> impl Fn(usize) -> T {
    let low = view.map(|view| &chunks[view.at(chunk)]);
    let high = view.filter(|_| T::BITS == 64).map(|view| &chunks[view.half(1).at(chunk)]);
    #[inline(always)]
    move |lane| {
        let word = |half: Option<&Chunk>| half.map_or(0, |half| u64::from(half.0[lane]));
        T::from_lane(word(low) | word(high) << 32)
    }
}
