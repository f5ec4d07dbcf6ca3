//! What the interpreter settles before it runs, held against the same sums in Rust.

use sxir::session::Options;

use crate::harness::{Suite, hold, tests};

pub fn add(suite: &mut Suite) {
    tests!(suite; a_branch_compares_with_any_constant, a_ballot_has_every_lane_of_any_subgroup);
}

fn listed(numbers: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(numbers.into_iter().map(|number| number.to_string())).join(" ")
}

fn a_branch_compares_with_any_constant() {
    type Comparison = fn(&i64, &i64) -> bool;
    let comparisons: [(&str, Comparison); 6] =
        [("=", i64::eq), ("!=", i64::ne), ("<", i64::lt), ("<=", i64::le), (">", i64::gt), (">=", i64::ge)];
    for (ty, least) in [("u32", 0), ("i32", i64::from(i32::MIN))] {
        let edges = [0, 1, (1 << 31) - 1, 1 << 31, (1 << 32) - 2, (1 << 32) - 1].map(|above| least + above);
        let (mut stores, mut expected) = (String::new(), Vec::new());
        for ((op, holds), constant) in comparisons.iter().flat_map(|own| edges.map(|edge| (own, edge))) {
            for (condition, results) in [
                (format!("({op} x {constant})"), edges.map(|x| holds(&x, &constant))),
                (format!("({op} {constant} x)"), edges.map(|x| holds(&constant, &x))),
                (format!("(not ({op} x {constant}))"), edges.map(|x| !holds(&x, &constant))),
            ] {
                let row = expected.len() / edges.len();
                stores += &format!(
                    "(when {condition} (store out {row} i 1)) (store out {} i (if {condition} 1 0))",
                    row + 1
                );
                expected.extend(results.repeat(2).into_iter().map(u32::from));
            }
        }
        // An atomic that is read back keeps workgroups out of each other's batches, and then `x` is uniform.
        for (size, groups, apart) in [(6, 1, ""), (1, 6, "(store count (+ i 1) (atomic-add count 0 1))")] {
            let text = format!(
                "(buffer xs (array {ty})) (buffer out (array (array u32 6))) (buffer count (array u32 7))
                 (kernel main :workgroup {size} (let i (global-id :x)) (let x (load xs i)) {apart} {stores})
                 (data xs {}) (data out (zeros {})) (run :groups {groups}) (expect out {})",
                listed(edges),
                expected.len(),
                listed(&expected),
            );
            hold(&text, Options::default());
        }
    }
}

/// The last subgroup is short.
fn a_ballot_has_every_lane_of_any_subgroup() {
    const LANES: u32 = 200;
    for size in [1, 8, 32, 64, 128] {
        let expected = (0..LANES).flat_map(|i| {
            let first = i / size * size;
            let voters = (first..LANES.min(first + size)).filter(|other| other % 3 == 0);
            let ballot: u128 = voters.clone().map(|voter| 1 << (voter - first)).sum();
            let words = [0, 32, 64, 96].map(|shift| (ballot >> shift) as u32);
            words.into_iter().chain([ballot.count_ones(), voters.filter(|&voter| voter < i).count() as u32])
        });
        let text = format!(
            "(buffer out (array (array u32 6) {LANES}))
             (kernel main :workgroup {LANES}
               (let i (local-index))
               (let votes (ballot (= (rem i 3) 0)))
               (for (word (u32 0) 4) (store out i word (extract votes word)))
               (store out i 4 (ballot-count votes))
               (store out i 5 (ballot-count votes :scan exclusive)))
             (run :subgroup-size {size}) (expect out {})",
            listed(expected),
        );
        hold(&text, Options::default());
    }
}
