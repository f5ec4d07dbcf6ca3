//! Splits a variable that is a struct or an array into one for each member, if every path into it starts with a
//! literal. A load of a struct or an array that is only taken apart becomes loads of its members.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use sxir_grammar::{Builder, FuncId, Inst, Local, Module, Op, Ty, Value};

use crate::analysis::places::Places;
use crate::analysis::{fixed_members, is_inside};
use crate::rewrite::rewrite_func;

/// Members in the largest composite that is split.
const MOST_MEMBERS: u32 = 128;
/// Variables that one function may be given.
const MOST_VARIABLES: u64 = 16_384;

pub(crate) fn sroa(module: &mut Module) {
    for func in module.funcs.keys() {
        let mut room = MOST_VARIABLES;
        while split_once(module, func, &mut room) {}
    }
}

/// How an aggregate, or a variable that holds one, is used.
#[derive(Clone, Copy, Default)]
struct Uses {
    in_part: bool,
    otherwise: bool,
}

/// Splits by one level, and says whether there was anything to split.
fn split_once(module: &mut Module, func: FuncId, room: &mut u64) -> bool {
    let (body, mut uses) = (&module.funcs[func].body, SecondaryMap::<Local, Uses>::new());
    let held =
        |local: Local| module.pointer(body.locals[local].ty).map_or(body.locals[local].ty, |to| to.pointee);
    let members = |local| {
        let is_aggregate = matches!(held(local), Ty::Array(_) | Ty::Struct(_));
        fixed_members(module, held(local)).filter(|&count| is_aggregate && count <= MOST_MEMBERS)
    };
    let mut candidates = Vec::new();
    body.region.walk(&mut |inst| {
        if matches!(inst.op, Op::Var | Op::Load) {
            candidates.extend(members(inst.results[0]).map(|count| (inst, count)));
        }
        for local in inst.local_operands() {
            let is_first = inst.operands[0] == local.into();
            match inst.op {
                Op::At | Op::Extract if is_first && is_inside(module, held(local), &inst.operands[1..2]) => {
                    uses[local].in_part = true
                }
                Op::Load | Op::Store if is_first => {}
                _ => uses[local].otherwise = true,
            }
        }
    });
    candidates.retain(|&(inst, _)| uses[inst.results[0]].in_part && !uses[inst.results[0]].otherwise);
    if candidates.is_empty() {
        return false;
    }
    let places = Places::of(module, body);
    let chosen = candidates.into_iter().filter(|&(inst, count)| {
        let is_volatile = places.accessed(inst).is_some_and(|place| place.is_volatile);
        !is_volatile && room.checked_sub(count.into()).map(|left| *room = left).is_some()
    });
    let mut splitter = Splitter(chosen.map(|(inst, _)| (inst.result(), Vec::new())).collect());
    rewrite_func(module, func, &mut |b, inst| splitter.replace(b, inst));
    !splitter.0.is_empty()
}

/// For each variable that is split, its members' variables; and for each such load, its members' values.
struct Splitter(FxHashMap<Value, Vec<Value>>);

impl Splitter {
    fn replace(&mut self, b: &mut Builder, inst: Inst) -> Vec<Value> {
        let is_split = inst.results.first().is_some_and(|&result| self.0.contains_key(&result.into()));
        let members = match (inst.op, inst.operands.first().and_then(|first| self.0.get(first))) {
            (Op::Var, _) if is_split => variables(b, &inst),
            (Op::Load, Some(variables)) => variables.iter().map(|&own| b.op(Op::Load, &[own])).collect(),
            (Op::Load, None) if is_split => {
                let pointers = parts(b, Op::At, inst.operands[0], b.ty(inst.result()));
                pointers.into_iter().map(|pointer| b.op(Op::Load, &[pointer])).collect()
            }
            (Op::Store, Some(variables)) => {
                let values = parts(b, Op::Extract, inst.operands[1], b.ty(inst.operands[1]));
                variables.iter().zip(values).for_each(|(&variable, value)| b.store(variable, value));
                return Vec::new();
            }
            (Op::At | Op::Extract, Some(members)) => {
                let index = b.module.known_index(inst.operands[1]).expect("the path starts with a literal");
                let (member, rest) = (members[index as usize], &inst.operands[2..]);
                return vec![if rest.is_empty() {
                    member
                } else {
                    b.op(inst.op, &[&[member], rest].concat())
                }];
            }
            _ => return b.push(inst),
        };
        if !is_split {
            return vec![b.compose(b.ty(inst.result()), &members)];
        }
        self.0.insert(inst.result(), members);
        Vec::new()
    }
}

/// An `at` or an `extract` for each member of a `ty`.
fn parts(b: &mut Builder, op: Op, whole: Value, ty: Ty) -> Vec<Value> {
    let indices = Vec::from_iter((0..b.module.member_count(ty).unwrap_or(0)).map(|index| b.index(index)));
    indices.into_iter().map(|index| b.op(op, &[whole, index])).collect()
}

fn variables(b: &mut Builder, variable: &Inst) -> Vec<Value> {
    let ty = b.pointer(variable.result()).pointee;
    let initial = variable.operands.first().map(|&whole| parts(b, Op::Extract, whole, ty));
    let members = Vec::from_iter(b.module.member_tys(ty)).into_iter().enumerate().map(|(index, member)| {
        let own = b.typed(Op::Var, member, initial.as_ref().map_or(&[], |all| &all[index..=index]));
        let suffix = if let Ty::Struct(id) = ty {
            b.module.structs[id].fields[index].0.clone()
        } else {
            index.to_string()
        };
        let name = b.body.locals[variable.results[0]].name.as_ref().map(|name| format!("{name}.{suffix}"));
        b.name(own, name);
        own
    });
    members.collect()
}
