//! The rules for constants, globals and entry points.

use rustc_hash::FxHashMap;

use crate::storage::memory_problem;
use crate::{
    Connection, Diagnostic, Dim, Extra, FuncId, Global, Handle, Inst, Module, Op, Pointer, Scope, Space,
    Stage, Ty, list_of,
};

pub(super) fn check(module: &Module, errors: &mut Vec<Diagnostic>) {
    for constant in module.constants.values().filter(|constant| constant.spec_id.is_some()) {
        if !matches!(module.literal(constant.value).ty, Ty::Scalar(_)) {
            errors.push(Diagnostic::at(constant.span, "a specialization constant must be a scalar"));
        }
    }
    let mut bindings = FxHashMap::default();
    for (id, global) in module.globals.iter() {
        if let Some(problem) = global_problem(module, global, module.global_pointer(id)) {
            errors.push(Diagnostic::at(global.span, format!("in `{}`: {problem}", global.name)));
        }
        if let Some(other) = global.binding.and_then(|binding| bindings.insert(binding, global))
            && !(global.aliased && other.aliased)
        {
            let message = format!("`{}` has the same binding as `{}`", global.name, other.name);
            let error = Diagnostic::at(global.span, message).label(other.span, "first here");
            errors.push(error.note("if that is meant, give both `:aliased`"));
        }
    }
}

fn global_problem(module: &Module, global: &Global, pointer: Pointer) -> Option<String> {
    if let Some(problem) = memory_problem(module, pointer) {
        return Some(problem);
    }
    let alignment = module.alignment(pointer.pointee, pointer.layout);
    if let Some(offset) = global.offset.filter(|&offset| u64::from(offset) % alignment != 0) {
        return Some(format!("found the offset {offset}, wanted a multiple of {alignment}"));
    }
    let is_subpass = matches!(pointer.handle(), Some(Handle::Image(image)) if image.dim == Dim::Subpass);
    let is_placed = |connection: &Connection| connection.builtin.is_some() || connection.location.is_some();
    let (whole, fields) = (&global.interface.whole, &global.interface.fields);
    let problem = if global.attachment.is_some() && !is_subpass {
        "only a subpass input takes `:attachment`"
    } else if pointer.space.is_interface() && !is_placed(whole) && !fields.iter().any(is_placed) {
        "an input or output needs `:location` or `:builtin`"
    } else if global.zeroed && global.initial.is_some() {
        "give it scalars or `:zeroed`, not both"
    } else {
        return None;
    };
    Some(problem.to_owned())
}

/// Checks that all that an entry point reaches belongs in its stage.
pub(super) fn entry(module: &Module, id: FuncId) -> Result<(), Diagnostic> {
    let (func, stage) = (&module.funcs[id], module.entry(id).stage);
    let misplaced = |span, what: String| {
        Diagnostic::at(span, format!("{what}, but `{}` is of the {stage} stage", func.name))
            .label(func.span, "this reaches it")
    };
    if let Some((mode, _)) = module.entry(id).modes.iter().find(|(mode, _)| !mode.suits(stage)) {
        return Err(Diagnostic::at(func.span, format!("the {stage} stage has no mode `{mode}`")));
    }
    let mut first = None;
    module.walk_reachable(id, |_, inst| {
        if let (None, Some((stages, what))) = (&first, stages(inst).filter(|(own, _)| !own.contains(&stage)))
        {
            let what = format!("`{}`{what} is for the {} stage", inst.op, list_of(stages, "or"));
            first = Some(misplaced(inst.span, what));
        }
    });
    first.map_or(Ok(()), Err)?;

    let mut pushed = Vec::new();
    for id in module.globals_used(id) {
        let (global, pointer) = (&module.globals[id], module.global_pointer(id));
        let is_compute = stage == Stage::Compute;
        if pointer.space.is_interface() && is_compute || pointer.space == Space::Workgroup && !is_compute {
            return Err(misplaced(global.span, format!("`{}` is {} memory", global.name, pointer.space)));
        }
        let size = module.size(pointer.pointee, pointer.layout);
        pushed.extend(global.offset.map(|offset| (u64::from(offset), u64::from(offset) + size, global.span)));
    }
    pushed.sort();
    match pushed.windows(2).find(|pair| pair[0].1 > pair[1].0) {
        Some(pair) => Err(Diagnostic::at(pair[1].2, "two push constants overlap")
            .label(pair[0].2, format!("this ends at byte {}", pair[0].1))),
        None => Ok(()),
    }
}

/// The only stages that have an instruction, and what about it, besides its operation, makes that so.
fn stages(inst: &Inst) -> Option<(&'static [Stage], &'static str)> {
    let has_level = || inst.extra(Extra::Lod).or(inst.extra(Extra::Dx)).is_some();
    match inst.op {
        Op::Sample | Op::SampleProjected if !has_level() => Some((&[Stage::Fragment], " without `:lod`")),
        Op::Barrier if inst.sync().scope == Scope::Workgroup => {
            Some((&[Stage::Compute, Stage::TessellationControl], ""))
        }
        op => Some((op.stages()?, "")),
    }
}
