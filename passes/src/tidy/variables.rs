//! Puts variables back where they were declared, and makes values of those that never needed to be more.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{Body, Builder, FuncId, Inst, Local, Module, Op, Region, Scalar, Value};

use crate::optimise::mem2reg;

/// What is done with a variable. Time is an instruction's position in the walk, from 1.
#[derive(Clone, Default)]
struct Life {
    uses: Range<usize>,
    /// Uses that may write to it.
    writes: u32,
    /// If its first use is a store to all of it, when that store's region ends.
    set_until: usize,
}

fn lives(body: &Body) -> SecondaryMap<Local, Life> {
    fn walk(
        region: &Region,
        now: &mut usize,
        roots: &mut FxHashMap<Local, Local>,
        lives: &mut SecondaryMap<Local, Life>,
    ) {
        let mut set = Vec::new();
        for inst in &region.insts {
            *now += 1;
            roots.extend((inst.op == Op::Var).then(|| (inst.results[0], inst.results[0])));
            for pointer in inst.local_operands() {
                let Some(&variable) = roots.get(&pointer) else { continue };
                let life = &mut lives[variable];
                set.extend((life.uses.is_empty() && inst.op == Op::Store).then_some(variable));
                life.uses = if life.uses.is_empty() { *now } else { life.uses.start }..*now + 1;
                life.writes += u32::from(!matches!(inst.op, Op::Load | Op::At));
                roots.extend((inst.op == Op::At).then(|| (inst.results[0], variable)));
            }
            inst.regions.iter().for_each(|inner| walk(inner, now, roots, lives));
        }
        set.into_iter().for_each(|variable| lives[variable].set_until = *now + 1);
    }
    let mut lives = SecondaryMap::new();
    walk(&body.region, &mut 0, &mut FxHashMap::default(), &mut lives);
    lives
}

/// A variable that is first stored to, and only used in the rest of that region, is declared by that store.
/// Any other is declared just before the statement that first uses it.
pub(super) fn sink(body: &mut Body) {
    fn walk(
        region: &mut Region,
        now: &mut usize,
        lives: &SecondaryMap<Local, Life>,
        merged: &mut FxHashMap<usize, Inst>,
    ) {
        let mut waiting = std::collections::BTreeMap::new();
        for mut inst in std::mem::take(&mut region.insts) {
            *now += 1;
            if inst.op == Op::Var {
                let life = &lives[inst.results[0]];
                if life.uses.end <= life.set_until {
                    merged.insert(life.uses.start, inst);
                } else {
                    waiting.insert((life.uses.start, *now), inst);
                }
                continue;
            }
            if let Some(variable) = merged.remove(now) {
                inst = Inst { operands: vec![inst.operands[1]], span: inst.span, ..variable };
            }
            inst.regions.iter_mut().for_each(|inner| walk(inner, now, lives, merged));
            while let Some(first) = waiting.first_entry().filter(|first| first.key().0 <= *now) {
                let variable = first.remove();
                // One that a compiler declared at the top has no place of its own in the source.
                let span = if variable.span == Default::default() { inst.span } else { variable.span };
                region.insts.push(Inst { span, ..variable });
            }
            region.insts.push(inst);
        }
    }
    let lives = lives(body);
    walk(&mut body.region, &mut 0, &lives, &mut FxHashMap::default());
}

/// GLSL's `in` parameters are pointers, each to a variable that the caller makes for that one call.
pub(super) fn pass_by_value(module: &mut Module) {
    let mut by_value = FxHashMap::<(FuncId, usize), bool>::default();
    for func in module.funcs.values() {
        survey_calls(&func.body.region, &func.body.use_counts(), &mut by_value);
    }
    by_value.retain(|&(func, _), is| *is && !module.funcs[func].is_pinned);
    for func in module.funcs.keys() {
        Builder::rebuild(module, func, |b, insts| {
            for index in
                (0..b.body.region.params.len()).filter(|&index| by_value.contains_key(&(func, index)))
            {
                let variable = b.body.region.params[index];
                let ty = b.pointer(variable.into()).pointee;
                let param =
                    b.body.locals.push(sxir_grammar::LocalData { ty, ..b.body.locals[variable].clone() });
                (b.body.region.params[index], b.module.funcs[func].params[index]) = (param, ty);
                let declaration = Inst::new(Op::Var, sxir_grammar::Imm::Type(ty), vec![param.into()], b.span);
                b.push(Inst { results: vec![variable], ..declaration });
            }
            let mut region = Region { params: Vec::new(), insts };
            pass_values(&mut region, &|callee, index| by_value.contains_key(&(callee, index)));
            b.insts.append(&mut region.insts);
        });
    }
}

fn survey_calls(
    region: &Region,
    uses: &SecondaryMap<Local, u32>,
    by_value: &mut FxHashMap<(FuncId, usize), bool>,
) {
    let mut fresh = FxHashSet::default();
    for inst in &region.insts {
        fresh.extend(
            (inst.op == Op::Var && !inst.operands.is_empty() && uses[inst.results[0]] == 1)
                .then(|| inst.result()),
        );
        for (callee, (index, argument)) in
            inst.callee().into_iter().cycle().zip(inst.operands.iter().enumerate())
        {
            *by_value.entry((callee, index)).or_insert(true) &= fresh.contains(argument);
        }
        inst.regions.iter().for_each(|inner| survey_calls(inner, uses, by_value));
    }
}

fn pass_values(region: &mut Region, by_value: &dyn Fn(FuncId, usize) -> bool) {
    let (mut initial, mut gone) = (FxHashMap::default(), FxHashSet::default());
    for inst in &mut region.insts {
        initial.extend(
            inst.operands.first().filter(|_| inst.op == Op::Var).map(|&value| (inst.result(), value)),
        );
        let callee = inst.callee();
        for (index, argument) in inst.operands.iter_mut().enumerate() {
            if callee.is_some_and(|callee| by_value(callee, index)) {
                gone.insert(std::mem::replace(argument, initial[&*argument]));
            }
        }
        inst.regions.iter_mut().for_each(|inner| pass_values(inner, by_value));
    }
    region.insts.retain(|inst| inst.op != Op::Var || !gone.contains(&inst.result()));
}

/// Makes values of the variables that have no name, are never written again, or count a loop's trips.
pub(super) fn promote(module: &mut Module, func: FuncId) {
    let body = &module.funcs[func].body;
    let (lives, mut chosen) = (lives(body), FxHashSet::default());
    body.region.walk(&mut |inst| {
        // A literal has no name, so a variable that only holds one stays, to keep the author's.
        if let (Op::Var, &[variable]) = (inst.op, &inst.results[..])
            && (body.locals[variable].name.is_none()
                || lives[variable].writes == 0 && matches!(inst.operands[..], [Value::Local(_)]))
        {
            chosen.insert(variable);
        }
    });
    let mut counters = FxHashSet::default();
    find_counters(&body.region, &mut 0, &lives, &mut counters);
    let is_whole = |&counter: &Local| {
        module.pointer_of(body, counter.into()).pointee.scalar().is_some_and(Scalar::is_integer)
    };
    chosen.extend(counters.into_iter().filter(is_whole));
    mem2reg::promote(module, func, &|variable| chosen.contains(&variable));
    unname_passed(&mut module.funcs[func].body);
}

/// A counter is used only inside a loop that follows it, and written only at the end of each trip.
fn find_counters(
    region: &Region,
    now: &mut usize,
    lives: &SecondaryMap<Local, Life>,
    found: &mut FxHashSet<Local>,
) {
    let mut declared = FxHashSet::default();
    for inst in &region.insts {
        *now += 1;
        let start = *now;
        declared.extend((inst.op == Op::Var && !inst.operands.is_empty()).then(|| inst.results[0]));
        inst.regions.iter().for_each(|inner| find_counters(inner, now, lives, found));
        let body = inst.regions.iter().filter(|body| body.terminator().continues(inst.label()));
        let tail = body.flat_map(|body| body.insts.iter().rev().take_while(|inst| inst.regions.is_empty()));
        let stored = tail.filter(|inst| inst.op == Op::Store).filter_map(|store| store.operands[0].local());
        found.extend(stored.filter(|&variable| {
            let Life { uses, writes, .. } = &lives[variable];
            declared.contains(&variable) && *writes == 1 && start < uses.start && uses.end <= *now + 1
        }));
    }
}

/// mem2reg names every value of a variable. One that only goes straight to a namesake is better without.
fn unname_passed(body: &mut Body) {
    let (uses, Body { locals, region, .. }) = (body.use_counts(), body);
    let mut params = SecondaryMap::<_, Vec<Local>>::new();
    region.walk(&mut |inst| {
        if inst.op == Op::Loop {
            params[inst.label()] = inst.regions[0].params.clone();
        }
        if matches!(inst.op, Op::Loop | Op::Continue) {
            for (&param, passed) in params[inst.label()].iter().zip(&inst.operands) {
                let is_namesake = |&passed: &Local| {
                    passed != param && uses[passed] == 1 && locals[passed].name == locals[param].name
                };
                passed.local().filter(is_namesake).into_iter().for_each(|passed| locals[passed].name = None);
            }
        }
    });
}
