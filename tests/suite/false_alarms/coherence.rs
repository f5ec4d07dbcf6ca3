//! A buffer that lacks `coherent` may give stale values, which are the shader's fault and not the driver's.

use super::stand_in::assembly;
use crate::cli::{Folder, Ran};
use crate::harness::{Suite, tests};

pub fn add(suite: &mut Suite) {
    tests!(suite;
        a_stale_value_is_put_down_to_coherent,
        a_coherent_buffer_has_no_stale_values,
        memory_behind_an_address_may_be_stale_too,
        what_reads_no_other_invocations_store_is_still_judged,
    );
}

/// Each body has one invocation depend on another's store, with the result of a device that misses that store.
const STALE: [(&str, [u32; 2]); 3] = [
    ("(store p i 5) (barrier) (let seen (load p (- 1 i))) (barrier) (store p i (+ seen 1))", [1, 1]),
    ("(store p i 5) (barrier) (store p (- 1 i) 6)", [5, 6]),
    ("(store p i 5) (barrier) (atomic-add p (- 1 i) 1)", [1, 6]),
];

/// Judges a dump of `p` against a shader with this body.
fn check(body: &str, is_coherent: bool, dump: [u32; 2]) -> Ran {
    let text = assembly(&format!(
        "(buffer p (array u32 2)) (kernel main :workgroup 2 (let i (local-index)) {body})"
    ));
    assert!(text.contains("Coherent"), "{text}");
    let lines = text.lines().filter(|line| is_coherent || !line.contains("Coherent"));
    let folder = Folder::new();
    folder.write("kernel.spvasm", Vec::from_iter(lines).join("\n"));
    folder.write("p.bin", dump.map(u32::to_le_bytes).concat());
    folder.sxir("check kernel.spvasm --on cpu --against p.bin")
}

fn a_stale_value_is_put_down_to_coherent() {
    for (body, dump) in STALE {
        check(body, false, dump).says(0, &["undecided", "declare it `coherent`"]);
    }
}

fn a_coherent_buffer_has_no_stale_values() {
    for (body, dump) in STALE {
        check(body, true, dump).says(1, &["mismatch: `p[0]`"]);
    }
}

fn memory_behind_an_address_may_be_stale_too() {
    let text = assembly(
        "(buffer head u64 :read-only)
         (kernel main :workgroup 2
           (let p (deref (array u32 2) (load head)))
           (store p (local-index) 5)
           (barrier)
           (store p (- 1 (local-index)) 6))",
    );
    let folder = Folder::new();
    folder.write(
        "script.sexp",
        "(import \"kernel.spvasm\") (memory p (array u32) 0 0) (data head (address-of p)) (run)",
    );
    folder.write("p.bin", [5, 6].map(u32::to_le_bytes).concat());
    folder.write("kernel.spvasm", &text);
    folder.sxir("check script.sexp --on cpu --against p=p.bin").says(1, &["mismatch: `p[0]`"]);
    folder.write("kernel.spvasm", text.replace("Volatile|", ""));
    folder.sxir("check script.sexp --on cpu --against p=p.bin").says(0, &["declare it `coherent`"]);
}

fn what_reads_no_other_invocations_store_is_still_judged() {
    check("(store p i 5) (barrier) (store p i (+ (load p i) 1))", false, [1, 6])
        .says(1, &["mismatch: `p[0]`"]);
    check("(atomic-add p 0 1) (barrier) (atomic-add p 0 1)", false, [3, 0]).says(1, &["mismatch: `p[0]`"]);
    let one_depends = "(store p i 5) (barrier) (when (= i 0) (store p 0 (load p 1)))";
    check(one_depends, false, [0, 4]).says(1, &["undecided: `p[0]`", "mismatch: `p[1]`"]);
}
