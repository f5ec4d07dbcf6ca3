//! Asks a SAT solver for a counterexample to an integer rule.
//!
//! `(= (* ?x 12) 24)` differs from `(= ?x 2)` at three values out of four thousand million. No sampling finds those, but a
//! solver does at once. Proving a sound rule can take it far longer, so it has a limit and then gives up.

use batsat::Lit;
use sxir_grammar::{Op, Scalar};
use sxir_interp::recipe::{BreachKind, Node};

use super::cases::Batch;
use super::circuit::{Circuit, Word, complement, reversed};
use super::side::Side;
use super::trial::{Counterexample, Trial};

/// Conflicts that the solver may meet for one rule, over all its combinations of types.
const MAX_CONFLICTS: u32 = 8000;
/// Gates in the largest circuit that is built.
const MAX_GATES: usize = 100_000;

/// `searches` is the number of trials that share the rule's limit. The trial must have no floats.
pub(super) fn search(trial: &Trial, searches: usize) -> Result<(), Counterexample> {
    let mut circuit = Circuit::new(MAX_CONFLICTS / searches as u32);
    let inputs = Vec::from_iter(trial.inputs().map(|ty| circuit.input(width(ty))));
    let Some(fails) = failure(&mut circuit, trial, &inputs) else { return Ok(()) };
    match circuit.solve(fails, &inputs) {
        Some(case) => trial.confirm(&Batch::of_cases(inputs.len(), &[case])),
        None => Ok(()),
    }
}

/// Returns a bit that is set where the rule fails, or None if the circuit is too large.
fn failure(circuit: &mut Circuit, trial: &Trial, inputs: &[Word]) -> Option<Lit> {
    let pattern = encode(circuit, &trial.pattern, inputs)?;
    let replacement = encode(circuit, &trial.replacement, inputs)?;
    let mut ways_to_fail = vec![replacement.is_fault];
    for (old, new) in pattern.outputs.iter().zip(&replacement.outputs) {
        let differs = circuit.differ(&old.bits, &new.bits);
        let is_wrong = circuit.or(differs, new.is_undefined);
        ways_to_fail.push(circuit.and(is_wrong, !old.is_undefined));
    }
    let mut ways_to_be_irrelevant = vec![pattern.is_fault];
    for condition in &trial.conditions {
        let condition = encode(circuit, condition, inputs)?;
        ways_to_be_irrelevant.push(condition.is_fault);
        for truth in condition.outputs {
            ways_to_be_irrelevant.extend([!truth.bits[0], truth.is_undefined]);
        }
    }
    let is_wrong = circuit.any(ways_to_fail);
    let is_irrelevant = circuit.any(ways_to_be_irrelevant);
    Some(circuit.and(is_wrong, !is_irrelevant))
}

/// One scalar in a circuit.
#[derive(Clone)]
struct Signal {
    bits: Word,
    is_undefined: Lit,
}

struct Encoded {
    outputs: Vec<Signal>,
    is_fault: Lit,
}

/// Builds the circuit for a side. Faults and undefined values spread as they do in `Recipe::tabulate`.
fn encode(circuit: &mut Circuit, side: &Side, inputs: &[Word]) -> Option<Encoded> {
    let never = circuit.bit(false);
    let mut signals: Vec<Signal> = Vec::new();
    let mut faults = Vec::new();
    for (ty, node) in &side.recipe.nodes {
        let signal = match node {
            Node::Input(input) => Signal { bits: inputs[*input].clone(), is_undefined: never },
            Node::Constant(bits) => Signal { bits: circuit.constant(*bits, width(*ty)), is_undefined: never },
            Node::Apply { op: Op::Select, args, .. } => {
                let [condition, then, otherwise] = [0, 1, 2].map(|index| &signals[args[index]]);
                let chosen_is_undefined =
                    circuit.choose(condition.bits[0], then.is_undefined, otherwise.is_undefined);
                Signal {
                    bits: circuit.select(condition.bits[0], &then.bits, &otherwise.bits),
                    is_undefined: circuit.or(condition.is_undefined, chosen_is_undefined),
                }
            }
            Node::Apply { op, args, .. } => {
                let operands = Vec::from_iter(args.iter().map(|&arg| &signals[arg].bits[..]));
                Signal {
                    bits: primitive(circuit, *op, side.recipe.nodes[args[0]].0, *ty, &operands),
                    is_undefined: circuit.any(args.iter().map(|&arg| signals[arg].is_undefined)),
                }
            }
            Node::Require { value, holds, breach, .. } => {
                let value = &signals[*value];
                let holds = &signals[*holds];
                let is_undefined = circuit.any([value.is_undefined, holds.is_undefined, !holds.bits[0]]);
                faults.push(match breach.kind {
                    BreachKind::Value => never,
                    BreachKind::Behaviour => circuit.and(!holds.bits[0], !holds.is_undefined),
                    BreachKind::Bounds | BreachKind::Divisor => is_undefined,
                });
                Signal { bits: value.bits.clone(), is_undefined }
            }
        };
        signals.push(signal);
        if circuit.gate_count() > MAX_GATES {
            return None;
        }
    }
    let outputs = side.recipe.outputs.iter().map(|&output| signals[output].clone()).collect();
    Some(Encoded { outputs, is_fault: circuit.any(faults) })
}

/// Builds a primitive whose operands are of type `from` and whose result is of type `to`.
fn primitive(circuit: &mut Circuit, op: Op, from: Scalar, to: Scalar, operands: &[&[Lit]]) -> Word {
    let x = operands[0];
    let y = operands[operands.len() - 1];
    let is_signed = from.is_signed();
    match op {
        Op::Add => circuit.add(x, y),
        Op::Sub => circuit.subtract(x, y),
        Op::Mul => circuit.multiply(x, y),
        Op::Div => circuit.divide(x, y, is_signed).0,
        Op::Rem => circuit.divide(x, y, is_signed).1,
        Op::Neg => circuit.negate_if(circuit.bit(true), x),
        Op::Abs => circuit.negate_if(circuit.sign(x, is_signed), x),
        Op::Min | Op::Max => {
            let is_less = circuit.less(x, y, is_signed);
            circuit.select(if op == Op::Min { is_less } else { !is_less }, x, y)
        }
        Op::MulHigh => {
            let [wide_x, wide_y] = [x, y].map(|word| circuit.resize(word, 2 * word.len(), is_signed));
            circuit.multiply(&wide_x, &wide_y).split_off(x.len())
        }
        Op::Eq => vec![!circuit.differ(x, y)],
        Op::Ne => vec![circuit.differ(x, y)],
        Op::Lt => vec![circuit.less(x, y, is_signed)],
        Op::Le => vec![!circuit.less(y, x, is_signed)],
        Op::Not | Op::BitNot => complement(x),
        Op::BitAnd => circuit.bitwise(Circuit::and, x, y),
        Op::BitOr => circuit.bitwise(Circuit::or, x, y),
        Op::BitXor => circuit.bitwise(Circuit::xor, x, y),
        Op::Shl => circuit.shift_left(x, y),
        Op::Shr => circuit.shift_right(x, y, circuit.sign(x, is_signed)),
        Op::BitCount => circuit.count_ones(x),
        Op::BitReverse => reversed(x),
        Op::FindLsb => circuit.find_one(x, (0..x.len()).rev()),
        Op::FindMsb => circuit.find_one(x, 0..x.len()),
        Op::Convert if to == Scalar::Bool => vec![circuit.any(x.iter().copied())],
        Op::Convert | Op::Bitcast => circuit.resize(x, width(to), is_signed),
        _ => unreachable!("`{op}` is not a primitive on integers"),
    }
}

fn width(ty: Scalar) -> usize {
    if ty == Scalar::Bool { 1 } else { ty.bits() as usize }
}
