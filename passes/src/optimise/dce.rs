//! Removes what nothing needs: instructions, whole constructs, results and loop parameters; and, by way of `unused`,
//! functions and globals.
//!
//! Need spreads back from effects, so a value that only feeds itself round a loop goes too. A loop stays unless it
//! surely ends.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{Body, Inst, Label, Local, Module, Op, Region};

use super::unused;
use crate::analysis::finite_loops;
use crate::analysis::places::Places;

/// Times that removing parameters and results may lay more bare.
const MOST_ROUNDS: usize = 4;

pub(crate) fn dce(module: &mut Module) {
    let is_library = module.entries().next().is_none();
    for round in 1.. {
        for func in module.funcs.keys() {
            let body = &module.funcs[func].body;
            let (places, finite) = (Places::of(module, body), finite_loops(module, body));
            sweep(&mut module.funcs[func].body, &|inst| match inst.op {
                Op::Loop => finite.contains(&inst.label()),
                Op::Load | Op::ImageRead => !places.accessed(inst).is_some_and(|place| place.is_volatile),
                op => op.is_removable() || op.is_construct(),
            });
        }
        if is_library {
            return;
        }
        unused::remove_funcs(module);
        if round == MOST_ROUNDS || !unused::trim_signatures(module) {
            break;
        }
    }
    unused::remove_globals(module);
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    Value(Local),
    Construct(Label),
}

/// Removes results and parameters that nothing needs, and such instructions as `may_go`.
pub(crate) fn sweep(body: &mut Body, may_go: &impl Fn(&Inst) -> bool) {
    let mut graph = Needs::default();
    graph.region(&body.region, may_go);
    let mut needed = FxHashSet::default();
    while let Some(node) = graph.roots.pop() {
        if needed.insert(node) {
            graph.roots.extend(graph.edges.remove(&node).unwrap_or_default());
        }
    }
    let receivers = graph.receivers;
    remove(&mut body.region, &|node| needed.contains(&node), &receivers, may_go);
}

#[derive(Default)]
struct Needs {
    roots: Vec<Node>,
    /// What each node needs, if it is needed itself.
    edges: FxHashMap<Node, Vec<Node>>,
    /// Each construct's results, and its parameters.
    receivers: SecondaryMap<Label, [Vec<Local>; 2]>,
    open: Vec<Label>,
}

impl Needs {
    fn edge(&mut self, from: Node, to: impl IntoIterator<Item = Node>) {
        self.edges.entry(from).or_default().extend(to);
    }

    /// Each receiver needs the operand that goes to it.
    fn pass(&mut self, inst: &Inst, receivers: &[Local]) {
        for (&receiver, operand) in receivers.iter().zip(&inst.operands) {
            self.edge(Node::Value(receiver), operand.local().map(Node::Value));
        }
    }

    fn region(&mut self, region: &Region, may_go: &impl Fn(&Inst) -> bool) {
        for inst in &region.insts {
            let operands = inst.local_operands().map(Node::Value);
            let around = self.open.last().copied().map(Node::Construct);
            if inst.op.is_construct() {
                let own = Node::Construct(inst.label());
                self.receivers[inst.label()] = [inst.results.clone(), inst.regions[0].params.clone()];
                inst.results.iter().for_each(|&result| self.edge(Node::Value(result), [own]));
                self.edge(own, around.into_iter().chain(operands.filter(|_| inst.op != Op::Loop)));
                self.pass(inst, &inst.regions[0].params);
                self.roots.extend((!may_go(inst)).then_some(own));
                self.open.push(inst.label());
                inst.regions.iter().for_each(|inner| self.region(inner, may_go));
                self.open.pop();
            } else if matches!(inst.op, Op::Exit | Op::Continue) {
                // If the target is needed, so is whatever decides to jump to it.
                self.edge(Node::Construct(inst.label()), around);
                self.pass(inst, &self.receivers[inst.label()][usize::from(inst.op == Op::Continue)].clone());
            } else if may_go(inst) {
                inst.results.iter().for_each(|&result| {
                    self.edge(Node::Value(result), inst.local_operands().map(Node::Value))
                });
            } else {
                self.roots.extend(operands.chain(around));
            }
        }
    }
}

fn remove(
    region: &mut Region,
    is_needed: &impl Fn(Node) -> bool,
    receivers: &SecondaryMap<Label, [Vec<Local>; 2]>,
    may_go: &impl Fn(&Inst) -> bool,
) {
    let is_used = |local: &Local| is_needed(Node::Value(*local));
    region.insts.retain_mut(|inst| {
        if inst.op.is_construct() || matches!(inst.op, Op::Exit | Op::Continue) {
            let mut receivers = receivers[inst.label()][usize::from(inst.op != Op::Exit)].iter();
            inst.operands.retain(|_| receivers.next().is_none_or(is_used));
        }
        if !inst.op.is_construct() {
            return !may_go(inst) || inst.results.iter().any(is_used);
        }
        inst.results.retain(is_used);
        for inner in &mut inst.regions {
            inner.params.retain(is_used);
            remove(inner, is_needed, receivers, may_go);
        }
        is_needed(Node::Construct(inst.label()))
    });
}
