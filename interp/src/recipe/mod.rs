//! Every operation that only computes, as a recipe: a list of primitives on scalars.
//!
//! The recipe *is* the operation's meaning, including what it leaves undefined. The engine compiles it,
//! the folder evaluates it, and a target that lacks the operation is given it as instructions.
//!
//! The primitives are those of `scalar`, the positions in the dispatch, `shuffle`, `broadcast-first`
//! and the subgroup reductions. Their operands have one type, but for a `select`'s condition and a
//! `shuffle`'s lane.

mod arithmetic;
mod columns;
mod composite;
mod geometry;
pub(crate) mod image;
pub(crate) mod reach;
mod sample;
mod subgroup;
mod term;

use std::cell::RefCell;

pub use columns::Column;
use sxir_grammar::{Body, Effect, Group, Imm, Inst, Module, Op, Scalar, Ty};
use term::{Cook, Term};

use crate::scalar;

#[derive(Debug, Default)]
pub struct Recipe {
    /// Each with its type. A node refers to earlier ones by position.
    pub nodes: Vec<(Scalar, Node)>,
    /// The scalars of the results, in order.
    pub outputs: Vec<usize>,
}

#[derive(Debug)]
pub enum Node {
    /// One of the operands' scalars, counted through them all.
    Input(usize),
    Constant(u64),
    Apply {
        op: Op,
        imm: Imm,
        args: Vec<usize>,
    },
    /// The same as `value`, provided that `holds` is true.
    Require {
        value: usize,
        holds: usize,
        shown: [usize; 2],
        breach: Breach,
    },
}

/// What it means for a requirement not to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Breach {
    pub kind: BreachKind,
    /// What went wrong, with `{0}` and `{1}` for the values shown.
    pub text: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BreachKind {
    /// A fault at once.
    Behaviour,
    /// The same, for an index or a divisor. These are also at fault if they are undefined values.
    Bounds,
    Divisor,
    /// An undefined value, which is a fault only if it comes to matter.
    Value,
}

impl Recipe {
    /// The recipe for `inst`, unless it is control flow or touches memory.
    pub fn of(module: &Module, body: &Body, inst: &Inst) -> Option<Self> {
        let computes = matches!(
            inst.op.effect(),
            Effect::Pure | Effect::Partial | Effect::Position | Effect::Convergent
        );
        if matches!(inst.op.group(), Group::Memory | Group::Image | Group::Stage)
            || !computes && inst.op != Op::WarpBarrier
        {
            return None;
        }
        if let Some(recipe) = composite::known_extract(module, body, inst) {
            return Some(recipe);
        }
        let recipe = RefCell::default();
        let cook = Cook(&recipe);
        let mut inputs = 0..;
        let operands = inst.operands.iter().map(|&operand| {
            let ty = module.ty(body, operand);
            let scalars = module
                .scalars(ty)
                .into_iter()
                .zip(&mut inputs)
                .map(|(ty, input)| cook.node(ty, Node::Input(input)));
            Operand { ty, scalars: scalars.collect() }
        });
        let operands: Vec<Operand> = operands.collect();
        let result = inst.results.first().map_or(Ty::BOOL, |&local| body.locals[local].ty);
        let outputs = match inst.op.group() {
            Group::Composite => composite::rearrange(module, inst, &operands),
            Group::Geometry => geometry::define(inst.op, &operands),
            Group::Position | Group::Subgroup | Group::Warp => subgroup::define(cook, inst, &operands),
            Group::Arithmetic | Group::Comparison | Group::Bits | Group::Conversion | Group::Maths => {
                arithmetic::define(inst.op, &operands, result)
            }
            Group::Control | Group::Memory | Group::Atomic | Group::Image | Group::Stage | Group::Debug => {
                unreachable!("`{}` does more than compute", inst.op)
            }
        };
        let outputs = outputs.iter().map(|term| term.node).collect();
        Some(Self { outputs, ..recipe.take() })
    }

    /// A recipe for something that depends on the dispatch, and so is the engine's alone.
    fn cook(inputs: &[Scalar], define: impl for<'r> FnOnce(&[Term<'r>]) -> Vec<Term<'r>>) -> Self {
        let recipe = RefCell::default();
        let inputs = inputs.iter().enumerate().map(|(input, &ty)| Cook(&recipe).node(ty, Node::Input(input)));
        let outputs = define(&Vec::from_iter(inputs)).iter().map(|term| term.node).collect();
        Self { outputs, ..recipe.take() }
    }

    /// The results for these operands, unless they are undefined or depend on where the instruction runs.
    pub fn evaluate(&self, inputs: &[u64]) -> Option<Vec<u64>> {
        let mut values: Vec<u64> = Vec::with_capacity(self.nodes.len());
        for (ty, node) in &self.nodes {
            values.push(match node {
                Node::Input(input) => inputs[*input],
                Node::Constant(bits) => *bits,
                Node::Apply { op, .. } if op.effect() == Effect::Position || op.involves_subgroups() => {
                    return None;
                }
                Node::Apply { op, args, .. } => {
                    let bits = std::array::from_fn(|index| args.get(index).map_or(0, |&arg| values[arg]));
                    scalar::function(*op, self.nodes[args[0]].0, *ty)(bits)
                }
                Node::Require { value, holds, .. } => (values[*holds] != 0).then_some(values[*value])?,
            });
        }
        Some(self.outputs.iter().map(|&output| values[output]).collect())
    }
}

struct Operand<'r> {
    ty: Ty,
    scalars: Vec<Term<'r>>,
}

/// Applies `define` to each component in turn. A scalar operand goes with every component.
fn componentwise<'r, T>(operands: &[Operand<'r>], mut define: impl FnMut(&[Term<'r>]) -> T) -> Vec<T> {
    let length = operands.iter().map(|operand| operand.scalars.len()).max().unwrap_or(0);
    let component =
        |index: usize| operands.iter().map(move |operand| operand.scalars[index % operand.scalars.len()]);
    (0..length).map(|index| define(&Vec::from_iter(component(index)))).collect()
}
