//! Has a loop leave, with zeros for its results, once it has continued so many times since it was entered.
//!
//! Each loop has its own count, which is the same in all lanes that are still in it. So lanes that would have reached a
//! barrier together still do.

use sxir_grammar::{Diagnostic, Module, Op, Ty};

use crate::analysis::constants::trips;
use crate::pipeline::Context;
use crate::rewrite::rewrite;

const USUAL_TRIPS: u32 = 1 << 20;
/// Trips that are counted in advance, to spare a short loop its counter.
const MOST_COUNTED: u32 = 1024;

pub(crate) fn bound_loops(module: &mut Module, context: &mut Context) -> Result<(), Diagnostic> {
    let most = context.number(USUAL_TRIPS)?.min(u32::MAX - 1);
    rewrite(module, |b, mut inst| {
        if inst.op != Op::Loop || trips(b.module, &b.body, &inst, most.min(MOST_COUNTED)).is_some() {
            return b.push(inst);
        }
        let (label, most) = (inst.label(), b.number(Ty::U32, most));
        let zeros = Vec::from_iter(inst.results.iter().map(|&result| b.module.splat(b.ty(result.into()), 0)));
        b.count_trips(&mut inst, |b, trip, insts| {
            let is_spent = b.op(Op::Gt, &[trip, most]);
            b.guard(is_spent, |b| b.jump(Op::Exit, label, &zeros));
            b.insts.extend(insts);
        });
        b.push(inst)
    });
    Ok(())
}
