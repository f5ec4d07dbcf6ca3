//! Writes out each trip of a loop whose trips literals decide, innermost loops first.
//!
//! The loop becomes a `block`, so its exits stay as they are. Each trip is a block of its own, at whose end the lanes
//! that continued rejoin, as they did at the top of the loop.

use sxir_grammar::{Builder, Diagnostic, Imm, Inst, Module, Op, Region, Value, limits};

use super::fold::fold;
use crate::analysis::constants::trips;
use crate::analysis::{instructions, size};
use crate::copy::Copier;
use crate::pipeline::Context;
use crate::rewrite::{rewrite, splice};

/// Instructions that one loop may grow to, unless the pass is given another number.
const USUAL_SIZE: u32 = 2000;

pub(crate) fn unroll(module: &mut Module, context: &mut Context) -> Result<(), Diagnostic> {
    let most = context.number(USUAL_SIZE)? as usize;
    let (mut room, mut has_unrolled) =
        ((limits::EXPANDED_INSTS / 4).saturating_sub(instructions(module)), false);
    rewrite(module, |b, inst| {
        if inst.op != Op::Loop {
            return b.push(inst);
        }
        let each = size(&inst.regions[0]);
        let Some(trips) = trips(b.module, &b.body, &inst, (most.min(room) / each) as u32) else {
            return b.push(inst);
        };
        (room, has_unrolled) = (room - trips as usize * each, true);
        let region = b.region(Vec::new(), |b| write_out(b, &inst, trips));
        splice(b, Inst { op: Op::Block, operands: Vec::new(), regions: vec![region], ..inst })
    });
    if has_unrolled {
        fold(module);
    }
    Ok(())
}

fn write_out(b: &mut Builder, repeat: &Inst, trips: u32) {
    let (region, mut values) = (&repeat.regions[0], repeat.operands.clone());
    let types = Vec::from_iter(values.iter().map(|&value: &Value| b.ty(value)));
    for _ in 0..=trips {
        let mut copier =
            Copier { values: region.params.iter().copied().zip(values).collect(), ..Copier::default() };
        let trip = Region { params: Vec::new(), insts: copier.insts(&mut b.body, &region.insts) };
        values = b.divert(trip, &types, &|jump| jump.continues(repeat.label()));
    }
    b.inst(Op::Unreachable, Imm::None, &[]);
}
