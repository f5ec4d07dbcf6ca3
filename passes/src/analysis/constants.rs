//! Runs a body on what is known of its values, taking only the branches that may be taken.
//!
//! It starts from the hope that a loop's parameters keep their first values, and gives that up only when it sees
//! otherwise. The same walk, a trip at a time, counts a loop's trips.

use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{Body, Inst, Label, Local, Module, Op, Region, Value};
use sxir_interp::recipe::Recipe;

use super::size;

/// Scalars in the largest value that is followed.
const MOST_SCALARS: usize = 16;
/// Walks of one loop, after which its parameters are all taken to vary.
const MOST_ROUNDS: usize = 8;
/// Instructions that are walked to count one loop's trips.
const MOST_COUNTED: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
enum Fact {
    /// It may be taken for any value.
    Undefined,
    Known(Vec<u64>),
    Varying,
}

impl Fact {
    fn meet(&mut self, other: Self) {
        if *self == Self::Undefined {
            *self = other;
        } else if other != Self::Undefined && other != *self {
            *self = Self::Varying;
        }
    }
}

pub(crate) struct Constants<'a> {
    module: &'a Module,
    body: &'a Body,
    /// What is not here varies.
    facts: FxHashMap<Local, Fact>,
    /// What the exits from a construct pass, and what its continues do.
    arrivals: FxHashMap<(Op, Label), Vec<Fact>>,
    /// The branches that have been decided.
    decided: Vec<Label>,
}

/// The scalars of each value of a body that always has the same.
pub(crate) fn known(module: &Module, body: &Body) -> FxHashMap<Local, Vec<u64>> {
    let mut constants = Constants::new(module, body);
    constants.region(&body.region);
    let known = constants.facts.into_iter();
    known
        .filter_map(|(local, fact)| if let Fact::Known(bits) = fact { Some((local, bits)) } else { None })
        .collect()
}

/// The most times that a loop can continue, if literals decide that and it is no more than `most`.
pub(crate) fn trips(module: &Module, body: &Body, repeat: &Inst, most: u32) -> Option<u32> {
    let mut params = Constants::new(module, body).of_operands(repeat);
    let mut gates = FxHashSet::default();
    find_gates(&repeat.regions[0], &mut Vec::new(), &mut gates);
    for trip in 0..=most.min((MOST_COUNTED / size(&repeat.regions[0])) as u32) {
        let mut constants = Constants::new(module, body);
        let known =
            params.iter().map(|fact| if *fact == Fact::Undefined { Fact::Varying } else { fact.clone() });
        constants.facts.extend(repeat.regions[0].params.iter().copied().zip(known));
        constants.region(&repeat.regions[0]);
        let Some(next) = constants.arrivals.remove(&(Op::Continue, repeat.label())) else {
            return Some(trip);
        };
        if next == params || !constants.decided.iter().any(|branch| gates.contains(branch)) {
            return None;
        }
        params = next;
    }
    None
}

/// The constructs in a loop's region that have a way out of the loop, or back to its top.
fn find_gates(region: &Region, open: &mut Vec<Label>, gates: &mut FxHashSet<Label>) {
    for inst in &region.insts {
        if inst.op.is_construct() {
            open.push(inst.label());
            inst.regions.iter().for_each(|inner| find_gates(inner, open, gates));
            open.pop();
        } else if inst.op == Op::Return
            || matches!(inst.op, Op::Exit | Op::Continue) && !open.contains(&inst.label())
        {
            gates.extend(&*open);
        }
    }
}

impl<'a> Constants<'a> {
    fn new(module: &'a Module, body: &'a Body) -> Self {
        Self {
            module,
            body,
            facts: FxHashMap::default(),
            arrivals: FxHashMap::default(),
            decided: Vec::new(),
        }
    }

    fn fact(&self, value: Value) -> Fact {
        match (value, self.module.known(value)) {
            (Value::Local(local), _) => self.facts.get(&local).cloned().unwrap_or(Fact::Varying),
            (_, Some(bits)) if bits.len() <= MOST_SCALARS => Fact::Known(bits.to_vec()),
            (Value::Literal(_), None) => Fact::Undefined,
            _ => Fact::Varying,
        }
    }

    fn of_operands(&self, inst: &Inst) -> Vec<Fact> {
        inst.operands.iter().map(|&operand| self.fact(operand)).collect()
    }

    fn define(&mut self, locals: &[Local], facts: Vec<Fact>) {
        for (&local, fact) in locals.iter().zip(facts) {
            if fact == Fact::Varying {
                self.facts.remove(&local)
            } else {
                self.facts.insert(local, fact)
            };
        }
    }

    fn arrive(&mut self, op: Op, inst: &Inst) {
        let facts = self.of_operands(inst);
        let so_far = self.arrivals.entry((op, inst.label())).or_insert_with(|| facts.clone());
        so_far.iter_mut().zip(facts).for_each(|(so_far, fact)| so_far.meet(fact));
    }

    fn region(&mut self, region: &Region) {
        for inst in &region.insts {
            let facts = match inst.op {
                Op::Exit | Op::Continue => return self.arrive(inst.op, inst),
                _ if inst.op.is_construct() => {
                    self.construct(inst);
                    let Some(results) = self.arrivals.get(&(Op::Exit, inst.label())) else { return };
                    results.clone()
                }
                _ => self.compute(inst).unwrap_or_else(|| vec![Fact::Varying; inst.results.len()]),
            };
            self.define(&inst.results, facts);
        }
    }

    fn construct(&mut self, inst: &Inst) {
        if inst.op == Op::Loop {
            return self.repetition(inst);
        }
        match inst.operands.first().map(|&decider| self.fact(decider)) {
            Some(Fact::Known(bits)) => {
                self.decided.push(inst.label());
                self.region(&inst.regions[inst.region_taken(bits[0])]);
            }
            _ => inst.regions.iter().for_each(|region| self.region(region)),
        }
    }

    fn repetition(&mut self, inst: &Inst) {
        let key = (Op::Continue, inst.label());
        self.arrive(Op::Continue, inst);
        for round in 1.. {
            if round == MOST_ROUNDS {
                self.arrivals.insert(key, vec![Fact::Varying; inst.operands.len()]);
            }
            let params = self.arrivals[&key].clone();
            self.define(&inst.regions[0].params, params.clone());
            self.region(&inst.regions[0]);
            if self.arrivals[&key] == params {
                return;
            }
        }
    }

    fn compute(&self, inst: &Inst) -> Option<Vec<Fact>> {
        if inst.local_operands().next().is_some_and(|first| !self.facts.contains_key(&first)) {
            return None;
        }
        let mut inputs = Vec::new();
        for &operand in &inst.operands {
            match self.fact(operand) {
                Fact::Known(bits) if inst.op == Op::Select && inputs.is_empty() && bits.len() == 1 => {
                    return Some(vec![self.fact(inst.operands[2 - bits[0] as usize])]);
                }
                Fact::Known(bits) => inputs.extend(bits),
                Fact::Undefined | Fact::Varying => return None,
            }
        }
        let mut outputs = Recipe::of(self.module, self.body, inst)?.evaluate(&inputs)?.into_iter();
        let counts = inst.results.iter().map(|&result| self.module.scalar_count(self.body.locals[result].ty));
        Some(counts.map(|count| Fact::Known(outputs.by_ref().take(count as usize).collect())).collect())
    }
}
