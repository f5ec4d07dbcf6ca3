//! What dead-code removal does across functions: it removes the functions, parameters, results and globals that no entry
//! point needs. A module with no entry point is a library, and keeps them all.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{FuncId, GlobalId, Imm, Module, Op, Value};

/// Removes the functions that `roots` do not reach. Those that stay are numbered afresh, in order.
pub fn keep_only(module: &mut Module, roots: &[FuncId]) {
    let reached = FxHashSet::from_iter(module.callees_first(roots.iter().copied()));
    let mut kept = PrimaryMap::new();
    let renumbered: FxHashMap<FuncId, FuncId> = std::mem::take(&mut module.funcs)
        .into_iter()
        .filter(|(id, _)| reached.contains(id))
        .map(|(id, func)| (id, kept.push(func)))
        .collect();
    for func in kept.values_mut() {
        func.body.region.walk_mut(&mut |inst| {
            if let Imm::Func(callee) = &mut inst.imm {
                *callee = renumbered[callee];
            }
        });
    }
    module.funcs = kept;
}

pub(super) fn remove_funcs(module: &mut Module) {
    let pinned = module.funcs.iter().filter(|(_, func)| func.is_pinned).map(|(id, _)| id);
    keep_only(module, &Vec::from_iter(module.entries().chain(pinned)));
}

/// Removes each parameter that its function does not use, and each result that no caller does. Says if there were any.
pub(super) fn trim_signatures(module: &mut Module) -> bool {
    if module.funcs.values().all(|func| func.entry.is_some()) {
        return false;
    }
    let (mut params, mut results) =
        (SecondaryMap::<FuncId, Vec<bool>>::new(), SecondaryMap::<FuncId, Vec<bool>>::new());
    module.funcs.iter().for_each(|(id, func)| results[id] = vec![func.is_pinned; func.results.len()]);
    for (id, func) in module.funcs.iter() {
        let uses = func.body.use_counts();
        params[id] = func.body.region.params.iter().map(|&param| func.is_pinned || uses[param] > 0).collect();
        func.body.region.walk(&mut |inst| {
            let wanted = inst.callee().map(|callee| &mut results[callee]).into_iter().flatten();
            wanted.zip(&inst.results).for_each(|(wanted, &result)| *wanted |= uses[result] > 0);
        });
    }
    for (id, func) in module.funcs.iter_mut() {
        keep(&mut func.params, &params[id]);
        keep(&mut func.body.region.params, &params[id]);
        keep(&mut func.results, &results[id]);
        func.body.region.walk_mut(&mut |inst| {
            if let Some(callee) = inst.callee() {
                keep(&mut inst.operands, &params[callee]);
                keep(&mut inst.results, &results[callee]);
            } else if inst.op == Op::Return {
                keep(&mut inst.operands, &results[id]);
            }
        });
    }
    params.values().chain(results.values()).flatten().any(|&is_wanted| !is_wanted)
}

fn keep<T>(items: &mut Vec<T>, wanted: &[bool]) {
    let mut wanted = wanted.iter();
    items.retain(|_| wanted.next() == Some(&true));
}

/// Inputs and outputs stay, since the stages beside this one must match them.
pub(super) fn remove_globals(module: &mut Module) {
    let mut used = FxHashSet::<Value>::default();
    for func in module.funcs.values() {
        func.body.region.walk(&mut |inst| {
            used.extend(inst.operands.iter().filter(|own| matches!(own, Value::Global(_))))
        });
    }
    let is_kept = |id: GlobalId| {
        used.contains(&Value::Global(id))
            || module.globals[id].is_pinned
            || module.global_pointer(id).space.is_interface()
    };
    let mut kept = PrimaryMap::new();
    let renumbered: FxHashMap<GlobalId, GlobalId> = module
        .globals
        .keys()
        .filter(|&id| is_kept(id))
        .map(|id| (id, kept.push(module.globals[id].clone())))
        .collect();
    module.globals = kept;
    for func in module.funcs.values_mut() {
        func.body.region.walk_mut(&mut |inst| {
            for operand in &mut inst.operands {
                if let Value::Global(id) = operand {
                    *id = renumbered[id];
                }
            }
        });
    }
}
