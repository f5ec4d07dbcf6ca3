//! Shrinks a specimen for as long as it still fails in the same way.
//!
//! An edit need not keep the kernel's meaning, or even be valid: it is kept only if the result is smaller, verifies, and passes the test.
//! That runs the reference first, so a kernel with undefined behaviour never does, unless that is the failure.

mod code;
mod data;
mod spirv;
mod text;

use std::sync::Arc;

use sxir_grammar::{Binding, Module, Op, Scalar, Ty, verify};
use sxir_interp::Settings;
use sxir_passes::Pipeline;

use super::Specimen;

struct Reducer<'a> {
    best: Specimen,
    size: Size,
    still_fails: &'a mut dyn FnMut(&Specimen) -> bool,
    is_over: &'a dyn Fn() -> bool,
    /// What clears up after an edit.
    cleanup: Pipeline,
}

/// Its code and passes, its invocations, and its data.
type Size = (usize, u64, usize);

/// Gives the smallest that it finds before it `is_over`.
pub fn reduce(
    specimen: Specimen,
    still_fails: &mut dyn FnMut(&Specimen) -> bool,
    is_over: &dyn Fn() -> bool,
) -> Specimen {
    let mut reducer =
        Reducer { size: size(&specimen), best: specimen, still_fails, is_over, cleanup: Pipeline::default() };
    if reducer.best.case.original.is_none() {
        reducer.cleanup = "dce".parse().expect("the pass exists");
        // The failure may need dead code.
        if !reducer
            .after(&Module::clone(&reducer.best.case.module))
            .is_some_and(|cleaned| (reducer.still_fails)(&cleaned))
        {
            reducer.cleanup = Pipeline::default();
        }
    }
    let mut before = None;
    while before.replace(reducer.size) != Some(reducer.size) {
        reducer.passes();
        reducer.dispatch();
        if reducer.best.case.original.is_some() {
            reducer.spirv();
        } else {
            reducer.code();
            reducer.text();
        }
        if before.is_some_and(|(code, ..)| code == reducer.size.0) {
            reducer.data();
        }
    }
    let tidied = reducer.best.tidied().filter(|tidied| !is_over() && (reducer.still_fails)(tidied));
    tidied.unwrap_or(reducer.best)
}

impl Reducer<'_> {
    fn attempt(&mut self, make: impl FnOnce(&Self) -> Option<Specimen>) -> bool {
        let made = if (self.is_over)() { None } else { make(self) };
        let Some((size, candidate)) = made.map(|candidate| (size(&candidate), candidate)) else {
            return false;
        };
        let is_better = size < self.size && (self.still_fails)(&candidate);
        if is_better {
            (self.best, self.size) = (candidate, size);
        }
        is_better
    }

    /// Offers ever shorter stretches of some things for removal. `count` is how many there are now.
    fn stretches(
        &mut self,
        count: impl Fn(&Specimen) -> usize,
        shortest: usize,
        without: impl Fn(&Self, std::ops::Range<usize>) -> Option<Specimen>,
    ) {
        let mut length = count(&self.best).next_power_of_two();
        while length >= shortest {
            let mut end = count(&self.best);
            while end > 0 && !(self.is_over)() {
                self.attempt(|reducer| without(reducer, end.saturating_sub(length)..end));
                end = end.saturating_sub(length).min(count(&self.best));
            }
            length /= 2;
        }
    }

    /// The best so far, with an edited module.
    fn after(&self, module: &Module) -> Option<Specimen> {
        self.best.with_module(module.clone(), &self.cleanup)
    }

    fn passes(&mut self) {
        self.stretches(
            |best| best.passes.steps().len(),
            1,
            |reducer, gone| {
                Some(Specimen { passes: reducer.best.passes.without(gone), ..reducer.best.clone() })
            },
        );
    }
}

impl Specimen {
    fn with_module(&self, mut module: Module, cleanup: &Pipeline) -> Option<Self> {
        verify(&module).ok()?;
        module.funcs.values_mut().for_each(|func| func.is_pinned = false);
        module.globals.values_mut().for_each(|global| global.is_pinned = false);
        // The passes may be what is at fault.
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| cleanup.run(&mut module))).ok()?.ok()?;
        Some(Self { case: self.case.with_module(Arc::new(module), None).ok()?, ..self.clone() })
    }

    /// With no gaps left in its bindings and its names.
    fn tidied(&self) -> Option<Self> {
        let (mut module, mut tidied) =
            (Module::clone(self.case.original.is_none().then_some(&self.case.module)?), self.clone());
        let bound = Vec::from_iter(module.globals.keys().filter(|&id| module.globals[id].binding.is_some()));
        for (id, index) in bound.into_iter().zip(0..) {
            let name = std::mem::take(&mut module.globals[id].name);
            let stem = name.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('.').unwrap_or(&name);
            (module.globals[id].name, module.globals[id].binding) =
                (module.unused_name(stem), Some(Binding { set: 0, index }));
        }
        // A run that stops at a fault never finds out that its kernel has lost its end.
        if let [.., before, end] = &mut module.funcs[self.case.kernel].body.region.insts[..]
            && end.op == Op::Unreachable
            && !before.op.is_construct()
        {
            end.op = Op::Return;
        }
        if !module.reaches(self.case.kernel, |inst| inst.op == Op::Loop) {
            tidied.case.settings.max_trips = Settings::default().max_trips;
        }
        tidied.case.module = module.into();
        Some(tidied)
    }

    fn invocations(&self) -> u64 {
        self.case
            .groups
            .into_iter()
            .chain(self.case.module.workgroup_size(self.case.kernel))
            .map(u64::from)
            .product()
    }
}

/// An instruction outweighs all that makes one harder to read.
fn size(specimen: &Specimen) -> Size {
    let module = &specimen.case.module;
    let oddness = |ty: Ty| match module.pointer(ty).map_or(ty, |pointer| module.innermost(pointer.pointee)) {
        Ty::Struct(_) => 12,
        Ty::Array(_) => 6,
        ty => ty.scalar().map_or(0, |scalar| {
            usize::from(scalar.bits() != 32 && scalar != Scalar::Bool)
                + module.scalar_count(ty).min(5) as usize
        }),
    };
    let mut code = 8 * (specimen.passes.steps().len() + module.globals.len())
        + module.structs.values().map(|own| 1 + own.fields.len()).sum::<usize>()
        + module.constants.len();
    for func in module.funcs.values() {
        func.body.region.walk(&mut |inst| {
            let types = inst.operands.iter().map(|&operand| {
                oddness(module.ty(&func.body, operand)) + usize::from(operand.local().is_some())
            });
            code +=
                32 + types.sum::<usize>() + inst.cases().concat().len() + usize::from(inst.op == Op::Loop);
        });
    }
    let views = specimen.case.bindings.iter().filter_map(|bound| Some(bound.view?.bytes(&specimen.inputs)));
    let data = views.flatten().map(|byte| 1 + byte.count_ones() as usize).sum();
    (
        specimen.case.original.as_ref().map_or(code, |original| original.words.len()),
        specimen.invocations(),
        data,
    )
}
