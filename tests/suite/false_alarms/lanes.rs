//! Devices that choose the layout of subgroups for each shader, so that a small probe does not speak for the kernel.

use std::sync::Arc;

use sxir::grammar::Op;
use sxir::interp::{Order, Variation};

use super::stand_in::{Compiled, Report, StandIn, assembly};
use crate::harness::{Suite, tests};

pub fn add(suite: &mut Suite) {
    tests!(suite;
        a_kernel_may_have_its_own_layout,
        a_kernel_may_have_its_own_subgroup_size,
        a_wrong_reduction_is_a_mismatch_in_the_usual_layout,
        what_needs_no_subgroup_is_judged_in_any_layout,
        an_impossible_layout_excuses_nothing,
    );
}

const KERNEL: &str = "
    (buffer sums (array u32 16)) (buffer marks (array u32 16))
    (kernel main :workgroup (4 4)
      (store sums (local-index) (subgroup-add (local-index)))
      (store marks (local-index) (bit-xor (local-index) 5)))";

fn check(quirk: fn(&mut Compiled)) -> Report {
    Report::of_shader(&assembly(KERNEL), "(run)", Arc::new(StandIn::new(quirk)))
}

fn is_probe(compiled: &Compiled) -> bool {
    compiled.module.global_named("sums").is_none()
}

fn shuffle_lanes(compiled: &mut Compiled) {
    if !is_probe(compiled) {
        compiled.settings.variation = Variation::Places(Order::Shuffled(1));
    }
}

fn replace(compiled: &mut Compiled, from: Op, to: Op) {
    compiled.edit_instructions(|inst| {
        if inst.op == from {
            inst.op = to;
        }
    });
}

fn a_kernel_may_have_its_own_layout() {
    check(shuffle_lanes).expect(&["undecided"; 2], &["share a subgroup"]);
}

fn a_kernel_may_have_its_own_subgroup_size() {
    let report = check(|compiled| {
        if !is_probe(compiled) {
            compiled.settings.subgroup_size = 16;
        }
    });
    report.expect(&["same"; 2], &[]);
    assert_eq!(report.rows[1].subgroup_size, Some(16));
}

fn a_wrong_reduction_is_a_mismatch_in_the_usual_layout() {
    check(|compiled| replace(compiled, Op::SubgroupAdd, Op::SubgroupMax))
        .expect(&["mismatch"; 2], &["`sums[0]`"]);
}

fn what_needs_no_subgroup_is_judged_in_any_layout() {
    let report = check(|compiled| {
        shuffle_lanes(compiled);
        replace(compiled, Op::BitXor, Op::BitOr);
    });
    report.expect(&["mismatch"; 2], &["mismatch: `marks[1]`"]);
}

fn an_impossible_layout_excuses_nothing() {
    let report = check(|compiled| {
        if !is_probe(compiled) {
            replace(compiled, Op::LaneId, Op::SubgroupId);
            replace(compiled, Op::SubgroupAdd, Op::SubgroupMax);
        }
    });
    report.expect(&["mismatch"; 2], &[]);
}
