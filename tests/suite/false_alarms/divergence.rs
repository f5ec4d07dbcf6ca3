//! The first divergence must name the right instruction, or else say that it cannot.

use std::sync::Arc;

use sxir::device::Device;
use sxir::grammar::{Op, Scalar};
use sxir::interp::Buffer;

use super::stand_in::{Compiled, Report, StandIn, assembly};
use crate::harness::{Suite, tests};

pub fn add(suite: &mut Suite) {
    tests!(suite;
        a_composite_is_logged,
        a_value_too_large_to_log_is_not_blamed_on_a_store,
        an_inconsistent_log_is_not_believed,
        a_wrong_branch_is_still_found,
        any_valid_spirv_is_logged,
    );
    let drivers = (!suite.drivers.is_empty()).then(|| suite.drivers.clone());
    suite.with(("vulkan", drivers), "false_alarms::divergence::every_driver_writes_a_true_log", |drivers| {
        drivers.into_iter().for_each(writes_a_true_log)
    });
}

/// Swaps the members of arrays and structs that have two.
fn swap_members(compiled: &mut Compiled) {
    compiled.edit_instructions(|inst| {
        if inst.op == Op::Make && inst.operands.len() == 2 {
            inst.operands.reverse();
        }
    });
}

fn xor_becomes_or(compiled: &mut Compiled) {
    compiled.edit_instructions(|inst| {
        if inst.op == Op::BitXor {
            inst.op = Op::BitOr;
        }
    });
}

const XOR: &str = "(buffer x u32) (kernel main :workgroup 1 (store x (bit-xor (load x) 3)))";

fn a_composite_is_logged() {
    for (ty, value, component) in [
        ("(array u32 2)", "(make (array u32 2) n 7)", 0),
        ("Pair", "(make Pair (vector 1.0 2.0) (vector 1.0 (f32 n)))", 1),
    ] {
        let kernel = format!(
            "(struct Pair (left (vec 2 f32)) (right (vec 2 f32))) (buffer x u32 :read-only) (buffer out {ty})
             (kernel main :workgroup 1 (let n (load x)) (store out {value}))"
        );
        let report =
            Report::of_shader(&assembly(&kernel), "(data x 5) (run)", Arc::new(StandIn::new(swap_members)));
        report.expect(&["mismatch"; 2], &[]);
        for (row, op) in report.rows.iter().zip(["`make`", "`OpCompositeConstruct`"]) {
            let found = row.divergence.as_deref().unwrap_or_default();
            assert!(
                found.contains(op) && found.contains(&format!("for component {component}")),
                "{}",
                report.said
            );
        }
    }
}

fn a_value_too_large_to_log_is_not_blamed_on_a_store() {
    let script = "
        (buffer source (array u32 300) :read-only) (buffer out (array u32 300))
        (kernel main :workgroup 1 (store out (load source)))
        (data source (iota 300)) (run)";
    let mut device = StandIn::new(|_| {});
    device.damage = |buffers| buffers[1].set(Scalar::U32, 8, 99);
    let report = Report::of(script, None, Arc::new(device));
    report.expect(&["mismatch"], &[]);
    assert!(
        report.rows[0].divergence.as_ref().is_some_and(|found| found.contains("too large to log")),
        "{}",
        report.said
    );
}

fn an_inconsistent_log_is_not_believed() {
    /// Changes the tag of one entry in the log, if this run has a log.
    fn set_tag(buffers: &mut [Buffer], entry: usize, tag: u64) {
        if let Some(log) = buffers.get_mut(1) {
            log.set(Scalar::U32, 24 * entry, tag);
        }
    }
    let damages: [fn(&mut [Buffer]); 4] = [
        |buffers| set_tag(buffers, 0, 3),
        |buffers| set_tag(buffers, 1, 3),
        |buffers| set_tag(buffers, 2, 0),
        |buffers| set_tag(buffers, 3, 1000),
    ];
    for damage in damages {
        let mut device = StandIn::new(xor_becomes_or);
        device.damage = damage;
        let report = Report::of(&format!("{XOR} (data x 1) (run)"), None, Arc::new(device));
        report.expect(&["mismatch"], &[]);
        let found = report.rows[0].divergence.as_deref().unwrap_or_default();
        assert!(found.contains("contradicts itself"), "{}", report.said);
    }
}

fn a_wrong_branch_is_still_found() {
    let kernel = "(buffer x u32) (kernel main :workgroup 1 (switch (load x) (case (1) (store x (+ (load x) 5))) (else (store x (* (load x) 9)))))";
    let swap_arms = |compiled: &mut Compiled| {
        compiled.edit_instructions(|inst| {
            if inst.op == Op::Switch {
                inst.regions.reverse();
            }
        })
    };
    let report = Report::of_shader(&assembly(kernel), "(data x 1) (run)", Arc::new(StandIn::new(swap_arms)));
    report.expect(&["mismatch"; 2], &[]);
    for row in &report.rows {
        assert!(
            row.divergence.as_ref().is_some_and(|found| found.contains("goes another way")),
            "{}",
            report.said
        );
    }
}

/// Debug information puts extended instructions outside any function, which rspirv's parser rejects.
fn any_valid_spirv_is_logged() {
    let mut lines = Vec::new();
    for line in assembly(XOR).lines() {
        if line.contains("OpMemoryModel") {
            lines.push("OpExtension \"SPV_KHR_non_semantic_info\"".to_owned());
            lines.push("%notes = OpExtInstImport \"NonSemantic.Notes\"".to_owned());
        } else if line.contains("OpFunction ") {
            lines.push("%note = OpExtInst %void %notes 1".to_owned());
        }
        lines.push(line.to_owned());
    }
    let report =
        Report::of_shader(&lines.join("\n"), "(data x 1) (run)", Arc::new(StandIn::new(xor_becomes_or)));
    report.expect(&["mismatch"; 2], &["`OpBitwiseXor` gives 3"]);
}

/// No driver rounds all of these correctly. SwiftShader miscompiles a `min` in a branch, which a log's counter must avoid.
fn writes_a_true_log(device: Arc<dyn Device>) {
    let script = "
        (buffer x (array f32 64))
        (kernel main :workgroup 64 (store x (local-index) (atan (* (f32 (local-index)) 0.37))))
        (run)";
    let report = Report::of(script, None, device);
    report.expect(&["permitted"], &["the first divergence: `atan` gives"]);
}
