//! Facts that several passes need. Each is worked out afresh when it is wanted.

pub mod constants;
pub mod places;

use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{Body, Effect, Group, Inst, Label, Length, Local, Module, Op, Region, Ty, Value};

/// Whether an instruction may run where it would not have: it has no effect, and no operands make it a fault.
pub(crate) fn is_speculatable(module: &Module, body: &Body, inst: &Inst) -> bool {
    let ty = |index: usize| module.ty(body, inst.operands[index]);
    match (inst.op.effect(), inst.op) {
        (Effect::Pure, Op::ArrayLength) => true,
        // An address or a level that is only valid under some condition may make a driver read where it should not.
        (Effect::Pure, op) => !matches!(op.group(), Group::Memory | Group::Image),
        (Effect::Position, _) => true,
        (_, Op::Div | Op::Rem | Op::Mod) => {
            let scalar = module.scalar_of(body, inst.operands[1]);
            let is_safe = |&bits: &u64| !matches!(scalar.to_i128(bits), 0 | -1);
            scalar.is_float() || module.known(inst.operands[1]).is_some_and(|all| all.iter().all(is_safe))
        }
        (_, Op::Convert) => !ty(0).is_float() || !module.scalar_of(body, inst.result()).is_integer(),
        (_, Op::Extract) => is_inside(module, ty(0), &inst.operands[1..]),
        (_, Op::Insert) => is_inside(module, ty(0), &inst.operands[1..inst.operands.len() - 1]),
        (_, Op::At) => {
            is_inside(module, module.pointer_of(body, inst.operands[0]).pointee, &inst.operands[1..])
        }
        _ => false,
    }
}

/// Whether a path from `ty` is in bounds, however the module is specialised.
pub(crate) fn is_inside(module: &Module, mut ty: Ty, path: &[Value]) -> bool {
    path.iter().all(|&index| {
        let index = module.known_index(index).filter(|&index| Some(index) < fixed_members(module, ty));
        index.and_then(|index| module.member_ty(ty, index)).map(|member| ty = member).is_some()
    })
}

/// How many members `ty` has, if that depends on no constant and no buffer.
pub(crate) fn fixed_members(module: &Module, ty: Ty) -> Option<u32> {
    let varies = matches!(ty, Ty::Array(id) if !matches!(module.array(id).length, Length::Fixed(_)));
    module.member_count(ty).filter(|_| !varies)
}

/// The loops that count up by one to an end that does not change, as a `for` does.
pub(crate) fn finite_loops(module: &Module, body: &Body) -> FxHashSet<Label> {
    let (mut sums, mut continues, mut loops) =
        (FxHashMap::default(), FxHashMap::<Label, Vec<&Inst>>::default(), Vec::new());
    body.region.walk(&mut |inst| match (inst.op, &inst.operands[..]) {
        (Op::Add, &[counter, step]) if module.known(step) == Some(&[1]) => {
            sums.insert(inst.result(), counter);
        }
        (Op::Continue, _) => continues.entry(inst.label()).or_default().push(inst),
        (Op::Loop, _) => loops.push(inst),
        _ => {}
    });
    let is_finite = |repeat: &&Inst| {
        let Region { params, insts } = &repeat.regions[0];
        let [test, guard, ..] = &insts[..] else { return false };
        let (Op::Lt | Op::Ge, &[counter, end]) = (test.op, &test.operands[..]) else { return false };
        let leaves = guard.op == Op::If
            && guard.operands == [test.result()]
            && matches!(&guard.regions[usize::from(test.op == Op::Lt)].insts[..], [exit] if exit.exits(repeat.label()));
        let is_own = |value: Value| params.iter().position(|&param: &Local| value == param.into());
        let counts = |index: usize| {
            continues
                .get(&repeat.label())
                .into_iter()
                .flatten()
                .all(|jump| sums.get(&jump.operands[index]) == Some(&counter))
        };
        leaves
            && module.scalar_of(body, counter).is_integer()
            && is_own(end).is_none()
            && is_own(counter).is_some_and(counts)
    };
    loops.into_iter().filter(is_finite).map(Inst::label).collect()
}

/// The instructions in a region and in those inside it.
pub(crate) fn size(region: &Region) -> usize {
    let mut count = 0;
    region.walk(&mut |_| count += 1);
    count
}

/// The instructions in all of a module's functions.
pub fn instructions(module: &Module) -> usize {
    module.funcs.values().map(|func| size(&func.body.region)).sum()
}
