//! Moves each unnamed value with one use to just before that use, so that the printer can nest it there.
//!
//! Only what computes or loads is moved, and never past anything that may write to what it loads, or leave.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use sxir_grammar::{Effect, FuncId, Inst, Local, Module, Op, Region, Space, Value};

/// The printer nests no deeper, and `place` recurses this deep.
const HEIGHT: usize = 12;

pub(super) fn nest(module: &mut Module, func: FuncId) {
    let (body, mut kinds) = (&module.funcs[func].body, SecondaryMap::<Local, Kind>::new());
    let uses = body.use_counts();
    for (local, data) in body.locals.iter() {
        kinds[local] = Kind {
            is_temporary: uses[local] == 1 && data.name.is_none(),
            is_own_memory: module.pointer(data.ty).is_some_and(|pointer| pointer.space == Space::Local),
        };
    }
    region(&mut module.funcs[func].body.region, &kinds);
}

#[derive(Clone, Copy, Default)]
struct Kind {
    is_temporary: bool,
    /// Whether it points into a variable of the function.
    is_own_memory: bool,
}

fn region(own: &mut Region, kinds: &SecondaryMap<Local, Kind>) {
    let mut held = Held::default();
    for mut inst in std::mem::take(&mut own.insts) {
        inst.regions.iter_mut().for_each(|inner| region(inner, kinds));
        let heights = inst.local_operands().filter_map(|operand| Some(held.insts.get(&operand)?.1));
        let height = 1 + heights.max().unwrap_or(0);
        let is_quiet =
            matches!(inst.op.effect(), Effect::Pure | Effect::Partial | Effect::Position | Effect::Reads);
        match inst.results[..] {
            [result] if is_quiet && kinds[result].is_temporary && height < HEIGHT => {
                held.order.push(result);
                held.insts.insert(result, (inst, height));
            }
            _ if is_quiet || inst.op == Op::Var => held.place(inst, &mut own.insts),
            _ => {
                let mut last = Vec::new();
                held.place(inst, &mut last);
                // What is left was made earlier. Users come after what they use, so each finds its own here.
                let mut trees = Vec::new();
                while let Some(local) = held.order.pop() {
                    let Some((inst, _)) = held.insts.remove(&local) else { continue };
                    held.place(inst, trees.push_mut(Vec::new()));
                }
                own.insts.extend(trees.into_iter().rev().flatten().chain(last));
            }
        }
    }
    load_first(&mut own.insts, kinds);
}

/// In `sum += f(x)` compilers load `sum` after the call, which cannot change it. Loaded before, it lets the call nest.
fn load_first(insts: &mut [Inst], kinds: &SecondaryMap<Local, Kind>) {
    let is_own = |inst: &Inst| inst.local_operands().any(|operand| kinds[operand].is_own_memory);
    let is_nested = |inst: &Inst| matches!(inst.results[..], [result] if kinds[result].is_temporary);
    for index in 1..insts.len() {
        let (call, load) = (&insts[index - 1], &insts[index]);
        let has_effect = matches!(call.op.effect(), Effect::Calls | Effect::Atomic | Effect::Convergent);
        if !(has_effect
            && is_nested(call)
            && !is_own(call)
            && load.op == Op::Load
            && is_nested(load)
            && is_own(load))
        {
            continue;
        }
        let uses = |value: Value| {
            insts[index..].iter().take(4 * HEIGHT).position(|user| user.operands.contains(&value))
        };
        let is_left = |user: &Inst| user.operands[0] == load.result();
        let (Some(theirs), Some(ours)) = (uses(call.result()), uses(load.result())) else { continue };
        // The call's operands are just before it, and the load goes before them.
        let (mut start, mut wanted) = (index - 1, call.operands.clone());
        while let Some(before) = insts[..start].last().filter(|before| {
            before.regions.is_empty() && is_nested(before) && wanted.contains(&before.result())
        }) {
            wanted.extend(&before.operands);
            start -= 1;
        }
        let disturbs = |inst: &Inst| {
            inst.op == Op::Call && is_own(inst)
                || inst.results.iter().any(|&made| load.operands == [made.into()])
        };
        if theirs <= ours && is_left(&insts[index + ours]) && !insts[start..index].iter().any(disturbs) {
            insts[start..=index].rotate_right(1);
        }
    }
}

/// Instructions that wait for their use, each with the height of its tree.
#[derive(Default)]
struct Held {
    insts: FxHashMap<Local, (Inst, usize)>,
    order: Vec<Local>,
}

impl Held {
    /// Appends `inst` after the trees of its operands. A path comes last, though its indices come first.
    fn place(&mut self, inst: Inst, to: &mut Vec<Inst>) {
        let mut path = None;
        for operand in inst.local_operands() {
            let Some((inner, _)) = self.insts.remove(&operand) else { continue };
            let is_path = inner.op == Op::At && inst.op.accesses_memory();
            self.place(inner, to);
            path = path.or(to.pop_if(|_| is_path));
        }
        to.extend(path.into_iter().chain([inst]));
    }
}
