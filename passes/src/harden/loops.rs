//! Has a loop leave, with zeros for its results, once it has continued so many times since it was entered.
//!
//! Each loop has its own count, which is the same in all lanes that are still in it. So lanes that would have reached a
//! barrier together still do. A loop that has once been given up is not started again, or else two endless loops, one in
//! the other, would multiply their bounds.
//!
//! The results are then not what the author meant, so the way out has a `warn`, which the reference reports.

use sxir_grammar::{Diagnostic, Global, Imm, Module, Op, Pointer, Space, Ty, Value, count};

use crate::analysis::constants::trips;
use crate::pipeline::Context;
use crate::rewrite::rewrite;

const USUAL_TRIPS: u32 = 1 << 20;
/// Trips that are counted in advance, to spare a short loop its counter.
const MOST_COUNTED: u32 = 1024;

pub(crate) fn bound_loops(module: &mut Module, context: &mut Context) -> Result<(), Diagnostic> {
    let most = context.number(USUAL_TRIPS)?.min(u32::MAX - 1);
    let is_taken = |prefix: &String| module.globals.values().any(|own| own.name.starts_with(prefix));
    let prefix = (1..)
        .map(|dashes| format!("given{}up", "-".repeat(dashes)))
        .find(|prefix| !is_taken(prefix))
        .expect("some name is free");
    let warning = format!(
        "hardening cut this loop short at its bound of {}; the pass `bound-loops=N` sets the bound",
        count(most, "iteration")
    );
    rewrite(module, |b, mut inst| {
        if inst.op != Op::Loop || trips(b.module, &b.body, &inst, most.min(MOST_COUNTED)).is_some() {
            return b.push(inst);
        }
        let (label, most) = (inst.label(), b.number(Ty::U32, most));
        let zeros = Vec::from_iter(inst.results.iter().map(|&result| b.module.splat(b.ty(result.into()), 0)));
        let (name, ty) = (
            format!("{prefix}.{}", b.module.globals.len()),
            b.module.pointer_ty(Pointer::new(Space::Private, Ty::BOOL)),
        );
        let flag =
            Value::Global(b.module.globals.push(Global { zeroed: true, ..Global::new(name, ty, inst.span) }));
        let was_given_up = b.op(Op::Load, &[flag]);
        b.count_trips(&mut inst, |b, trip, insts| {
            let is_spent = b.op(Op::Gt, &[trip, most]);
            let (is_over, truth) = (b.op(Op::BitOr, &[is_spent, was_given_up]), b.boolean(true));
            b.guard(is_over, |b| {
                b.inst(Op::Warn, Imm::Text(warning.clone()), &[]);
                b.store(flag, truth);
                b.jump(Op::Exit, label, &zeros)
            });
            b.insts.extend(insts);
        });
        b.push(inst)
    });
    Ok(())
}
