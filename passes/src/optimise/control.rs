//! Simplifies constructs: a result or a parameter that is always one value becomes that value, a loop that never
//! continues becomes a block, a small `if` becomes `select`s, and needless blocks and cases go.
//!
//! Each change leaves the same lanes together at every instruction that can tell.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{Body, Builder, Group, Imm, Inst, Label, Local, Module, Op, Region, Value};

use super::dce::sweep;
use crate::analysis::is_speculatable;
use crate::rewrite::{rewrite_func, splice, substitute};
use crate::tidy::straighten;

/// Instructions that an `if` may have in its arms and still become `select`s, which run them all.
const MOST_SPECULATED: usize = 4;

pub(crate) fn simplify_control(module: &mut Module) {
    for func in module.funcs.keys() {
        let continued = forward_agreed(&mut module.funcs[func].body);
        rewrite_func(module, func, &mut |b, inst| match inst.op {
            Op::Block => splice(b, inst),
            Op::Loop if !continued.contains(&inst.label()) => {
                splice(b, Inst { op: Op::Block, operands: Vec::new(), ..inst })
            }
            Op::If if is_small(b, &inst) => select(b, inst),
            Op::Switch => drop_cases(b, inst),
            _ => b.push(inst),
        });
        straighten(module, func);
    }
}

/// Replaces each result and parameter that only one value from outside can reach. Gives the loops that continue.
fn forward_agreed(body: &mut Body) -> FxHashSet<Label> {
    let mut survey = Survey::default();
    survey.region(&body.region);
    let same = FxHashMap::from_iter(survey.same.keys().map(|&local| (local, survey.resolve(local.into()))));
    let continued = survey.continued;
    if !same.is_empty() {
        substitute(&mut body.region, &mut |local| same.get(&local).copied());
        sweep(body, &|_| false);
    }
    continued
}

#[derive(Default)]
struct Survey<'a> {
    jumps: FxHashMap<(Op, Label), Vec<&'a [Value]>>,
    continued: FxHashSet<Label>,
    /// When each value is defined, counting instructions in order.
    times: SecondaryMap<Local, u32>,
    now: u32,
    same: FxHashMap<Local, Value>,
}

impl<'a> Survey<'a> {
    fn resolve(&self, value: Value) -> Value {
        std::iter::successors(Some(value), |value| self.same.get(&value.local()?).copied())
            .last()
            .unwrap_or(value)
    }

    fn region(&mut self, region: &'a Region) {
        region.params.iter().for_each(|&param| self.times[param] = self.now);
        for inst in &region.insts {
            self.now += 1;
            if matches!(inst.op, Op::Exit | Op::Continue) {
                self.jumps.entry((inst.op, inst.label())).or_default().push(&inst.operands);
            } else if inst.op.is_construct() {
                let start = self.now;
                inst.regions.iter().for_each(|inner| self.region(inner));
                let mut ways = self.jumps.remove(&(Op::Continue, inst.label())).unwrap_or_default();
                self.continued.extend(ways.first().map(|_| inst.label()));
                ways.push(&inst.operands);
                self.agree(&inst.regions[0].params, &ways, start);
                let ways = self.jumps.remove(&(Op::Exit, inst.label())).unwrap_or_default();
                self.agree(&inst.results, &ways, start);
            }
            inst.results.iter().for_each(|&result| self.times[result] = self.now);
        }
    }

    fn agree(&mut self, receivers: &[Local], ways: &[&[Value]], start: u32) {
        for (index, &receiver) in receivers.iter().enumerate() {
            let mut values =
                ways.iter().map(|way| self.resolve(way[index])).filter(|&own| own != receiver.into());
            let first =
                values.next().filter(|first| first.local().is_none_or(|local| self.times[local] < start));
            let only = first.filter(|&first| values.all(|other| other == first));
            self.same.extend(only.map(|only| (receiver, only)));
        }
    }
}

/// Whether an `if` only chooses among values that are cheap and safe to compute.
fn is_small(b: &Builder, inst: &Inst) -> bool {
    let mut inside = inst.regions.iter().flat_map(|arm| &arm.insts[..arm.insts.len() - 1]);
    let is_cheap = |inner: &Inst| {
        !matches!(inner.op.group(), Group::Maths | Group::Geometry)
            && is_speculatable(b.module, &b.body, inner)
    };
    inside.clone().nth(MOST_SPECULATED).is_none()
        && inside.all(is_cheap)
        && inst.regions.iter().all(|arm| arm.terminator().exits(inst.label()))
        && inst.results.iter().all(|&result| b.ty(result.into()).components().is_some())
}

fn select(b: &mut Builder, inst: Inst) -> Vec<Value> {
    let arms = Vec::from_iter(inst.regions.into_iter().map(|mut arm| {
        let exit = arm.insts.pop().expect("a region ends in a terminator");
        b.insts.append(&mut arm.insts);
        exit.operands
    }));
    arms[0]
        .iter()
        .zip(&arms[1])
        .map(|(&then, &otherwise)| b.op(Op::Select, &[inst.operands[0], then, otherwise]))
        .collect()
}

/// Drops the cases that only make the jump that the default makes.
fn drop_cases(b: &mut Builder, mut inst: Inst) -> Vec<Value> {
    let default = inst.regions.pop().expect("a switch has a default");
    let is_alike = |arm: &Region| match (&arm.insts[..], &default.insts[..]) {
        ([own], [other]) => (own.op, &own.imm, &own.operands) == (other.op, &other.imm, &other.operands),
        _ => false,
    };
    let arms = inst.cases().to_vec().into_iter().zip(std::mem::take(&mut inst.regions));
    let (cases, mut regions): (Vec<_>, Vec<_>) = arms.filter(|(_, arm)| !is_alike(arm)).unzip();
    regions.push(default);
    if cases.is_empty() {
        return splice(
            b,
            Inst { op: Op::Block, imm: Imm::Label(inst.label()), operands: Vec::new(), regions, ..inst },
        );
    }
    b.push(Inst { imm: Imm::Cases(inst.label(), cases), regions, ..inst })
}
