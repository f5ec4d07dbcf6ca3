//! A recipe for many cases at once, with what is undefined in each. This is how a rewrite rule is tested.

use sxir_grammar::Op;

use super::{BreachKind, Node, Recipe};
use crate::scalar;

/// One scalar in each of many cases.
#[derive(Clone, Debug, Default)]
pub struct Column {
    pub bits: Vec<u64>,
    /// The cases in which it is an undefined value. It is empty if there are none.
    pub undefined: Vec<bool>,
}

impl Column {
    pub fn is_undefined(&self, case: usize) -> bool {
        self.undefined.get(case) == Some(&true)
    }

    fn add_undefined(&mut self, test: impl Fn(usize) -> bool) {
        if (0..self.bits.len()).any(&test) {
            self.undefined = (0..self.bits.len()).map(|case| self.is_undefined(case) || test(case)).collect();
        }
    }
}

impl Recipe {
    /// Every node in each case. `faults` has a place for each, and gets those in which the recipe is a fault.
    /// The recipe must not depend on where it runs.
    pub fn tabulate(&self, inputs: &[&Column], faults: &mut [bool]) -> Vec<Column> {
        let mut columns: Vec<Column> = Vec::with_capacity(self.nodes.len());
        for (ty, node) in &self.nodes {
            columns.push(match node {
                Node::Input(input) => inputs[*input].clone(),
                Node::Constant(bits) => Column { bits: vec![*bits; faults.len()], undefined: Vec::new() },
                Node::Apply { op, args, .. } => {
                    let function = scalar::function(*op, self.nodes[args[0]].0, *ty);
                    let [a, b, c] = [0, 1, 2].map(|index| &columns[args[index.min(args.len() - 1)]]);
                    let bits =
                        a.bits.iter().zip(&b.bits).zip(&c.bits).map(|((&a, &b), &c)| function([a, b, c]));
                    let mut column = Column { bits: bits.collect(), undefined: Vec::new() };
                    if [a, b, c].iter().any(|arg| !arg.undefined.is_empty()) {
                        column.add_undefined(|case| match op {
                            Op::Select => {
                                a.is_undefined(case) || [c, b][a.bits[case] as usize].is_undefined(case)
                            }
                            _ => [a, b, c].iter().any(|arg| arg.is_undefined(case)),
                        });
                    }
                    column
                }
                Node::Require { value, holds, breach, .. } => {
                    let (mut column, holds) = (columns[*value].clone(), &columns[*holds]);
                    column.add_undefined(|case| holds.bits[case] == 0 || holds.is_undefined(case));
                    for (case, faulted) in faults.iter_mut().enumerate() {
                        *faulted |= match breach.kind {
                            BreachKind::Value => false,
                            BreachKind::Behaviour => holds.bits[case] == 0 && !holds.is_undefined(case),
                            BreachKind::Bounds | BreachKind::Divisor => column.is_undefined(case),
                        };
                    }
                    column
                }
            });
        }
        columns
    }
}
