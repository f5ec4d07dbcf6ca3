//! Derivatives of functions, as ordinary functions.
//!
//! A copy of the function is inlined and taken apart into primitives on scalars, so that one short table, `partials`,
//! covers vectors, matrices and every operation that has a recipe. `activity` finds the values that depend on the
//! parameters in question, and `forward` or `reverse` adds the code for them.

mod activity;
mod change;
mod forward;
mod partials;
mod reverse;
mod tape;

use activity::Activity;
use cranelift_entity::PrimaryMap;
use sxir_grammar::{
    Body, Builder, Derivative, Diagnostic, Direction, Func, FuncId, Imm, Module, Op, Ty, Value, verify,
};

use crate::lower::scalarize::scalarize;
use crate::optimise::inline::inline_where;
use crate::optimise::unused::keep_only;
use crate::pipeline::{Context, Pipeline};

/// Gives a body to each function that is only declared to be a derivative.
pub fn derive(module: &mut Module) -> Result<(), Diagnostic> {
    if module.funcs.values().all(|func| func.derivative.is_none()) {
        return Ok(());
    }
    for id in module.callees_first(module.funcs.keys()) {
        let Some(derivative) = module.funcs[id].derivative.take() else { continue };
        let needed = module.callees_first([derivative.of]);
        let (declared, mut copies) =
            (module.funcs[id].clone(), PrimaryMap::from_iter(module.funcs.keys().map(|_| Func::default())));
        needed.into_iter().for_each(|id| copies[id] = module.funcs[id].clone());
        let all = std::mem::replace(&mut module.funcs, copies);
        let made = body(module, &declared, &derivative);
        module.funcs = all;
        let blame = |error: Diagnostic| {
            error.label(declared.span, format!("`{}` needs its derivative", declared.name))
        };
        module.funcs[id].body = made.map_err(blame)?;
    }
    verify(module).map_err(|mut errors| errors.remove(0))
}

pub(crate) fn tangent(module: &mut Module, context: &mut Context) -> Result<(), Diagnostic> {
    add(module, context.argument, Direction::Forward)
}

pub(crate) fn gradient(module: &mut Module, context: &mut Context) -> Result<(), Diagnostic> {
    add(module, context.argument, Direction::Reverse)
}

/// `argument` is `FUNC` or `FUNC:TRIPS`.
fn add(module: &mut Module, argument: Option<&str>, direction: Direction) -> Result<(), Diagnostic> {
    let argument = argument.unwrap_or_default();
    let bounded = argument.rsplit_once(':').and_then(|(name, trips)| Some((name, Some(trips.parse().ok()?))));
    let (name, trips) = bounded.unwrap_or((argument, None));
    let names = module.funcs.values().filter(|func| func.entry.is_none()).map(|func| &*func.name);
    let missing = || {
        Diagnostic::new(format!("`{direction}=FUNC` needs a function, and none is named `{name}`"))
            .choices(name, names)
    };
    let of = module.func_named(name).ok_or_else(missing)?;
    let derivative = Derivative { of, direction, wrt: Derivative::all_parameters(module, of), trips };
    let name = module.unused_name(&format!("{name}.{direction}"));
    let declared = derivative.declare(module, name, module.funcs[of].span);
    module.funcs.push(Func { is_pinned: true, ..declared.map_err(Diagnostic::new)? });
    derive(module)
}

/// It works on the module's functions, which are copies of those that it needs.
fn body(module: &mut Module, declared: &Func, derivative: &Derivative) -> Result<Body, Diagnostic> {
    let original = module.funcs[derivative.of].clone();
    let func = flatten(module, derivative.of);
    let run = |module: &mut Module, passes: &str| passes.parse::<Pipeline>()?.run(module).map(drop);
    // A variable that is set on only some paths would otherwise reach a slope on the others.
    run(module, "zero-variables,sroa,mem2reg")?;
    scalarize(module);
    run(module, "sccp,simplify-control,gvn,dce")?;

    let is_wanted = original.params.iter().enumerate().flat_map(|(index, &ty)| {
        scalars(module, ty).into_iter().map(move |ty| ty.is_float() && derivative.wrt.contains(&index))
    });
    let params = module.funcs[func].body.region.params.iter().zip(is_wanted);
    let wrt = Vec::from_iter(params.filter(|(_, is_wanted)| *is_wanted).map(|(&param, _)| param));
    let activity = Activity::of(module, &module.funcs[func].body, &wrt)?;
    match derivative.direction {
        Direction::Forward => forward::transform(module, func, &activity, &wrt),
        Direction::Reverse => reverse::transform(module, func, &activity, &wrt, derivative.trips)?,
    }
    let wrapper = wrap(module, func, declared, &original);
    let func = flatten(module, wrapper);
    run(module, "mem2reg,sccp,simplify,sccp,simplify,simplify-control,gvn,dead-stores,dce,fold-paths,dce")?;
    Ok(std::mem::take(&mut module.funcs[func].body))
}

/// Leaves the module only `func`, with its calls expanded.
fn flatten(module: &mut Module, func: FuncId) -> FuncId {
    inline_where(module, &[func], &|_| true);
    keep_only(module, &[func]);
    module.funcs.keys().next().expect("the function is kept")
}

fn scalars(module: &Module, ty: Ty) -> Vec<Ty> {
    if ty.is_pointer() { vec![ty] } else { module.scalars(ty).into_iter().map(Ty::from).collect() }
}

/// A function with the declared signature, which calls `inner`. That takes and gives the original's scalars, and then
/// only the floats of what the derivative adds.
fn wrap(module: &mut Module, inner: FuncId, declared: &Func, original: &Func) -> FuncId {
    let wanted = module.funcs[inner].params.len();
    let mut b = Builder { span: declared.span, ..Builder::new(module, declared.body.clone()) };
    let mut arguments = Vec::new();
    for (index, param) in b.body.region.params.clone().into_iter().enumerate() {
        let parts = b.split(param.into());
        arguments
            .extend(parts.into_iter().filter(|&part| index < original.params.len() || b.ty(part).is_float()));
    }
    // A lone result has no seed of its own.
    if arguments.len() < wanted {
        arguments.push(b.number(original.results[0], 1));
    }
    let mut returned = b.inst(Op::Call, Imm::Func(inner), &arguments).into_iter();
    let results = declared.results.iter().enumerate().map(|(index, &ty)| {
        let parts = scalars(b.module, ty).into_iter().map(|part| {
            match index < original.results.len() || part.is_float() {
                true => returned.next().expect("it gives each scalar"),
                false => b.module.splat(part, 0),
            }
        });
        let parts: Vec<Value> = parts.collect();
        b.join(ty, &mut parts.into_iter())
    });
    let results: Vec<Value> = results.collect();
    b.inst(Op::Return, Imm::None, &results);
    let body = b.finish();
    module.funcs.push(Func { body, ..declared.clone() })
}
