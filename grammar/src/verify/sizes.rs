//! Checks the sizes that depend on specialization constants.
//!
//! Vulkan needs such a size to be valid only once a pipeline has been specialized. Defaults often are not, and nor is the
//! state between setting one constant and the next. So [`verify`](crate::verify) leaves these sizes alone, and they are
//! checked when a kernel is dispatched.

use std::collections::BTreeSet;

use crate::storage::{lengths, oversized};
use crate::{ConstantId, Diagnostic, FuncId, Length, Module, Op, Span, Value, limits, list_of, number};

/// Checks the workgroup size of `entry`, and the size of all the memory that it uses, as the module is now specialized.
pub fn verify_sizes(module: &Module, entry: FuncId) -> Result<(), Diagnostic> {
    let func = &module.funcs[entry];
    let workgroup = module.entry(entry).workgroup;
    check_positive(module, &workgroup, func.span, &format!("a workgroup size of `{}`", func.name))?;
    if let Some(problem) = workgroup_problem(module, workgroup) {
        let error = Diagnostic::at(func.span, format!("in `{}`: {problem}", func.name));
        return Err(with_advice(error, module, &workgroup));
    }

    let mut memories = Vec::new();
    for id in module.globals_used(entry) {
        let global = &module.globals[id];
        memories.push((module.global_pointer(id), global.span, Some(&global.name)));
    }
    module.walk_reachable(entry, |body, inst| {
        if matches!(inst.op, Op::Var | Op::Deref) {
            let name = body.locals[inst.results[0]].name.as_ref();
            memories.push((module.pointer_of(body, inst.result()), inst.span, name));
        }
    });
    for (pointer, span, name) in memories {
        let lengths = lengths(module, pointer);
        let subject = name.map_or("an array's length".to_owned(), |name| format!("the length of `{name}`"));
        check_positive(module, &lengths, span, &subject)?;
        if let Some(problem) = oversized(module, pointer) {
            return Err(with_advice(Diagnostic::at(span, problem), module, &lengths));
        }
    }
    Ok(())
}

/// Why a kernel cannot have this workgroup size.
pub(super) fn workgroup_problem(module: &Module, workgroup: [Length; 3]) -> Option<String> {
    let size = workgroup.map(|length| u128::from(module.length(length).unwrap_or(0)));
    let invocations: u128 = size.iter().product();
    if (1..=limits::WORKGROUP_LANES.into()).contains(&invocations) {
        return None;
    }
    Some(format!("found a workgroup of {invocations} invocations, wanted 1 to {}", limits::WORKGROUP_LANES))
}

fn check_positive(module: &Module, lengths: &[Length], span: Span, subject: &str) -> Result<(), Diagnostic> {
    for &length in lengths {
        if let Length::Spec(id) = length
            && module.constant_as_length(id).is_none()
        {
            let message =
                format!("{subject} is {}, but must be from 1 to {}", value_of(module, id), i32::MAX);
            return Err(with_advice(Diagnostic::at(span, message), module, &[length]));
        }
    }
    Ok(())
}

/// Adds a note that names the specialization constants which decide `lengths`.
fn with_advice(error: Diagnostic, module: &Module, lengths: &[Length]) -> Diagnostic {
    let mut unvisited = Vec::new();
    for &length in lengths {
        if let Length::Spec(id) = length {
            unvisited.push(id);
        }
    }
    let mut found = BTreeSet::new();
    while let Some(id) = unvisited.pop() {
        if !found.insert(id) {
            continue;
        }
        let insts = module.constants[id].formula.iter().flat_map(|formula| &formula.region.insts);
        for &operand in insts.flat_map(|inst| &inst.operands) {
            if let Value::Constant(input) = operand {
                unvisited.push(input);
            }
        }
    }
    found.retain(|&id| module.constants[id].spec_id.is_some());

    let Some(&first) = found.first() else { return error };
    let settings =
        found.iter().map(|&id| format!("`{}` is {}", module.constants[id].name, value_of(module, id)));
    let name = &module.constants[first].name;
    error.note(format!(
        "that is because {}; set a specialization constant with `--specialize {name}=VALUE`, or `(specialize {name} VALUE)` in a script",
        list_of(settings, "and")
    ))
}

fn value_of(module: &Module, id: ConstantId) -> String {
    let literal = module.literal(module.constants[id].value);
    match (literal.ty.scalar(), &literal.scalars) {
        (Some(scalar), Some(bits)) => number::format(scalar, bits[0]),
        _ => "undefined".to_owned(),
    }
}
