//! Whether a module is well formed. The interpreter, the passes and the emitters assume that it is.
//!
//! - Memory: what each space may hold, sound layouts, and bindings and offsets that do not clash.
//! - Entry points: only the modes, operations and globals that their stage has.
//! - Bodies: one terminator at the end of each region, values and labels used only in scope, every
//!   instruction typed by its row of the table, and pointers that never flow through control.
//! - Calls: no recursion, and the limits on nesting and size once they are expanded.

mod definitions;
mod sizes;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

pub use sizes::verify_sizes;

use crate::storage::memory_problem;
use crate::typing::{self, ResultTy};
use crate::{
    Body, Diagnostic, Floats, Func, FuncId, Inst, Label, Layout, Local, Module, Op, Pointer, Region,
    Severity, Span, Ty, Value, count, limits, list_of, number, uniformity,
};

pub fn verify(module: &Module) -> Result<(), Vec<Diagnostic>> {
    let mut errors = Vec::new();
    definitions::check(module, &mut errors);
    for func in module.funcs.values() {
        Verifier::run(module, func, &mut errors);
    }
    if errors.is_empty() {
        errors.extend(verify_calls(module).err());
        errors.extend(module.entries().filter_map(|entry| definitions::entry(module, entry).err()));
    }
    at_most_so_many(errors)
}

/// What is legal in a verified module, but probably not meant.
pub fn warnings(module: &Module) -> Vec<Diagnostic> {
    let mut warnings: Vec<Diagnostic> =
        module.kernels().flat_map(|kernel| uniformity::divergent_barriers(module, kernel)).collect();
    let mut seen = FxHashSet::default();
    warnings.retain(|warning| seen.insert(warning.labels[0].0));
    warnings.truncate(limits::ERRORS);
    warnings.into_iter().map(|warning| warning.severity(Severity::Warning)).collect()
}

pub(crate) fn at_most_so_many(mut errors: Vec<Diagnostic>) -> Result<(), Vec<Diagnostic>> {
    errors.sort_by_key(|error| error.labels.first().map(|&(span, _)| span));
    if errors.len() > limits::ERRORS {
        errors.truncate(limits::ERRORS);
        errors.push(Diagnostic::new(format!("stopped after {} errors", limits::ERRORS)));
    }
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

pub(crate) fn too_deep(span: Span) -> Diagnostic {
    Diagnostic::at(span, format!("constructs and calls nest more than {} deep here", limits::NESTING))
}

/// Checks that `values` have the types that `what` has.
pub(crate) fn expect_types(
    module: &Module,
    body: &Body,
    values: &[Value],
    wanted: &[Ty],
    what: &str,
) -> Result<(), String> {
    if values.iter().map(|&value| module.ty(body, value)).eq(wanted.iter().copied()) {
        return Ok(());
    }
    let or_none = |list: String| if list.is_empty() { "no value".to_owned() } else { list };
    let found = or_none(list_of(values.iter().map(|&value| module.describe_value(body, value)), "and"));
    let wanted = or_none(list_of(wanted.iter().map(|&ty| module.describe(ty)), "and"));
    Err(format!("found {found}, wanted {wanted} for {what}"))
}

/// Checks that no function reaches itself, and the limits on what expanding its calls would give.
pub fn verify_calls(module: &Module) -> Result<(), Diagnostic> {
    /// A region's instructions and depth.
    fn measure(
        module: &Module,
        region: &Region,
        known: &SecondaryMap<FuncId, Option<(usize, usize)>>,
    ) -> Result<(usize, usize), Diagnostic> {
        let (mut size, mut depth) = (0, 0);
        for inst in &region.insts {
            let callee = inst.callee().map(|id| {
                let error = || {
                    Diagnostic::at(
                        inst.span,
                        format!("`{}` calls itself, by way of this call", module.funcs[id].name),
                    )
                };
                known[id].ok_or_else(|| error().note("GPUs have no recursion; use a `loop`"))
            });
            size += 1;
            for inner in inst.regions.iter().map(|inner| measure(module, inner, known)).chain(callee) {
                let (inner_size, inner_depth) = inner?;
                (size, depth) = (size + inner_size, depth.max(inner_depth + 1));
            }
            if depth > limits::NESTING {
                return Err(too_deep(inst.span));
            }
            if size > limits::EXPANDED_INSTS {
                let message = format!(
                    "with its calls expanded, this function passes {} instructions here",
                    limits::EXPANDED_INSTS
                );
                return Err(Diagnostic::at(inst.span, message));
            }
        }
        Ok((size, depth))
    }
    let mut known = SecondaryMap::new();
    for id in module.callees_first(module.funcs.keys()) {
        known[id] = Some(measure(module, &module.funcs[id].body.region, &known)?);
    }
    Ok(())
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Unborn,
    InScope,
    Gone,
}

struct Verifier<'a> {
    module: &'a Module,
    func: &'a Func,
    locals: SecondaryMap<Local, State>,
    /// Each construct seen so far, while it is open.
    labels: FxHashMap<Label, Option<&'a Inst>>,
    exited: SecondaryMap<Label, bool>,
    errors: &'a mut Vec<Diagnostic>,
}

impl<'a> Verifier<'a> {
    fn run(module: &'a Module, func: &'a Func, errors: &'a mut Vec<Diagnostic>) {
        let mut verifier = Self {
            module,
            func,
            locals: SecondaryMap::new(),
            labels: FxHashMap::default(),
            exited: SecondaryMap::new(),
            errors,
        };
        if let Err(problem) = verifier.signature() {
            verifier.errors.push(Diagnostic::at(func.span, format!("in `{}`: {problem}", func.name)));
        }
        verifier.region(&func.body.region, func.span);
    }

    fn signature(&self) -> Result<(), String> {
        let (module, func) = (self.module, self.func);
        self.expect(&values(&func.body.region.params), &func.params, "the parameters")?;
        if let Some(entry) = &func.entry {
            // `verify_sizes` checks a size that can still change.
            let can_vary = entry.workgroup.iter().any(|&length| module.can_vary(length));
            if !can_vary && let Some(problem) = sizes::workgroup_problem(module, entry.workgroup) {
                return Err(problem);
            }
            if !func.params.is_empty() || !func.results.is_empty() {
                return Err("an entry point has no parameters and no results".to_owned());
            }
        }
        no_pointers(&func.results, "a function's result")?;
        let problem = func.params.iter().chain(&func.results).find_map(|&ty| match module.pointer(ty) {
            Some(pointer) => memory_problem(module, Pointer { layout: Layout::Scalar, ..pointer }),
            None => module.value_problem(ty),
        });
        problem.map_or(Ok(()), Err)
    }

    fn region(&mut self, region: &'a Region, owner: Span) {
        self.define(&region.params, owner);
        for (index, inst) in region.insts.iter().enumerate() {
            let next = region.insts.get(index + 1);
            if let Err(problem) = self.inst(inst, next) {
                self.errors.push(Diagnostic::at(inst.span, problem));
            }
            self.define(&inst.results, inst.span);
        }
        if region.insts.is_empty() {
            self.errors.push(Diagnostic::at(owner, "a region is empty"));
        }
        for &local in region.params.iter().chain(region.insts.iter().flat_map(|inst| &inst.results)) {
            self.locals[local] = State::Gone;
        }
    }

    fn define(&mut self, locals: &[Local], span: Span) {
        for &local in locals {
            if std::mem::replace(&mut self.locals[local], State::InScope) != State::Unborn {
                self.errors.push(Diagnostic::at(span, format!("{} is defined twice", self.describe(local))));
            }
        }
    }

    fn describe(&self, local: Local) -> String {
        self.module.describe_value(&self.func.body, local.into())
    }

    fn types(&self, locals: &[Local]) -> Vec<Ty> {
        locals.iter().map(|&local| self.func.body.locals[local].ty).collect()
    }

    fn expect(&self, values: &[Value], wanted: &[Ty], what: &str) -> Result<(), String> {
        expect_types(self.module, &self.func.body, values, wanted, what)
    }

    fn inst(&mut self, inst: &'a Inst, next: Option<&Inst>) -> Result<(), String> {
        let (module, body) = (self.module, &self.func.body);
        if let Some(local) = inst.local_operands().find(|&local| self.locals[local] != State::InScope) {
            return Err(format!("{} is used outside its scope", self.describe(local)));
        }
        if inst.op.is_terminator() != next.is_none() {
            return Err(format!("in `{}`: a region has one terminator, at its end", inst.op));
        }
        if inst.floats != Floats::Strict && !module.has_freedom(body, inst) {
            return Err(format!("in `{}`: only float arithmetic has freedom", inst.op));
        }
        let wanted = typing::check(module, body, inst.op, &inst.imm, &inst.operands)
            .map_err(|error| error.message(module, body, inst.op, &inst.operands))?;
        let regions = match inst.op {
            Op::Block | Op::Loop => 1,
            Op::If => 2,
            Op::Switch => inst.cases().len() + 1,
            _ => 0,
        };
        if inst.regions.len() != regions {
            return Err(format!(
                "in `{}`: found {}, wanted {regions}",
                inst.op,
                count(inst.regions.len(), "region")
            ));
        }
        if inst.op.is_construct() {
            return self.construct(inst, next);
        }
        let found = self
            .types(&inst.results)
            .into_iter()
            .map(|ty| module.pointer(ty).map_or(ResultTy::Value(ty), ResultTy::Pointer));
        if !found.eq(wanted.into_iter().map(|ty| normal(module, ty))) {
            return Err(format!("in `{}`: the results have the wrong types", inst.op));
        }
        match inst.op {
            Op::Return => self.expect(&inst.operands, &self.func.results, "the function's result"),
            Op::Exit | Op::Continue => self.jump(inst),
            _ => Ok(()),
        }
    }

    fn construct(&mut self, inst: &'a Inst, next: Option<&Inst>) -> Result<(), String> {
        let label = inst.label();
        if self.labels.insert(label, Some(inst)).is_some() {
            return Err("two constructs have the same label".to_owned());
        }
        inst.regions.iter().for_each(|region| self.region(region, inst.span));
        self.labels.insert(label, None);

        let initial = if inst.op == Op::Loop { &inst.operands[..] } else { &[] };
        for region in &inst.regions {
            self.expect(initial, &self.types(&region.params), "the region's parameters")?;
            no_pointers(&self.types(&region.params), "a loop's parameter")?;
        }
        no_pointers(&self.types(&inst.results), "a construct's result")?;
        if !self.exited[label]
            && (!inst.results.is_empty() || next.is_some_and(|next| next.op != Op::Unreachable))
        {
            return Err(format!("nothing exits this `{}`, so only `unreachable` may follow it", inst.op));
        }
        if inst.cases().iter().any(Vec::is_empty) {
            return Err("a case of this switch has no number".to_owned());
        }
        let mut seen = FxHashSet::default();
        match inst.cases().iter().flatten().find(|&case| !seen.insert(case)) {
            Some(&case) => {
                let ty = self.module.scalar_of(&self.func.body, inst.operands[0]);
                Err(format!("this switch has the case {} twice", number::format(ty, case)))
            }
            None => Ok(()),
        }
    }

    fn jump(&mut self, inst: &Inst) -> Result<(), String> {
        let Some(&Some(target)) = self.labels.get(&inst.label()) else {
            return Err(format!("this `{}` is not inside the construct that it names", inst.op));
        };
        if inst.op == Op::Exit {
            self.exited[inst.label()] = true;
            self.expect(&inst.operands, &self.types(&target.results), "the construct's result")
        } else if target.op == Op::Loop {
            self.expect(&inst.operands, &self.types(&target.regions[0].params), "the loop's parameters")
        } else {
            Err(format!("a `{}` cannot be continued", target.op))
        }
    }
}

/// A function's result may be a pointer type here only to be refused elsewhere.
fn normal(module: &Module, ty: ResultTy) -> ResultTy {
    match ty {
        ResultTy::Value(value) => module.pointer(value).map_or(ty, ResultTy::Pointer),
        ResultTy::Pointer(_) => ty,
    }
}

fn values(locals: &[Local]) -> Vec<Value> {
    locals.iter().map(|&local| local.into()).collect()
}

fn no_pointers(types: &[Ty], what: &str) -> Result<(), String> {
    if types.iter().any(|ty| ty.is_pointer()) {
        return Err(format!("{what} cannot be a pointer; pass an index instead"));
    }
    Ok(())
}
