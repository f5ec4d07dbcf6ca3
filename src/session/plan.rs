//! Finds what a dispatch's globals have been given.

use std::collections::BTreeSet;
use std::sync::Arc;

use sxir_grammar::{Diagnostic, FuncId, GlobalId, Handle, Module, Op};
use sxir_interp::{Addressed, Bound, Buffer, View};

use super::{Mode, Session};
use crate::check::Case;
use crate::import::spirv::Original;

/// A dispatch that is ready to run.
pub(super) struct Plan {
    pub case: Case,
    /// The name under which each of the case's buffers is kept. An expression's result comes after them.
    pub keys: Vec<String>,
    pub result: Option<Buffer>,
}

impl Session {
    /// The SPIR-V that the module was imported from, unless it has been edited since.
    pub(super) fn original(&self) -> Option<Arc<Original>> {
        Some(self.state.document.current()?.imported.as_ref()?.original.clone())
    }

    /// When only verifying there is nothing to plan.
    pub(super) fn plan(
        &mut self,
        mut case: Case,
        result: Option<(GlobalId, Buffer)>,
    ) -> Result<Option<Plan>, Diagnostic> {
        if self.options.mode == Mode::Verify {
            return Ok(None);
        }
        let (module, store, mut keys) = (&case.module, &mut self.state.data, Vec::<String>::new());
        let mut index = |key: &str| {
            keys.iter().position(|known| known == key).unwrap_or_else(|| {
                keys.push(key.to_owned());
                keys.len() - 1
            })
        };
        let mut globals = supplied(module, case.kernel, case.original.as_deref());
        globals.retain(|&id| result.as_ref().is_none_or(|&(own, _)| own != id));
        for slot in Vec::from_iter(globals.into_iter().flat_map(|global| store.slots(module, global))) {
            let (handle, window) = (module.global_pointer(slot.global).handle(), store.window(module, slot));
            let sampler = module
                .global_pointer(slot.global)
                .has_sampler()
                .then(|| store.samplers.get(&slot.key(module)).copied().unwrap_or_default());
            let data = (handle != Some(Handle::Sampler)).then(|| store.prepare(module, slot)).transpose()?;
            let view = data.map(|data| View {
                buffer: index(&window.key),
                offset: window.offset,
                size: window.size,
                texels: data.texels,
                level: window.level,
            });
            case.bindings.push(Bound { global: slot.global, view, sampler });
        }
        if module.reaches(case.kernel, |inst| inst.op == Op::Deref) {
            for (key, number) in store.addressed.iter().zip(0..) {
                let data = store
                    .buffers
                    .get(key)
                    .ok_or_else(|| Diagnostic::new(format!("`{key}` has an address, but no data")))?;
                case.addressed.push(Addressed {
                    number,
                    buffer: index(key),
                    name: key.clone(),
                    shape: data.shape.clone(),
                });
            }
        }
        case.bindings.extend(result.iter().map(|&(global, _)| Bound::whole(global, keys.len())));
        note_aliases(&mut case);
        Ok(Some(Plan { case, keys, result: result.map(|(_, buffer)| buffer) }))
    }
}

/// The globals that need data. A driver wants all that the original names, even where that has no effect.
pub(super) fn supplied(module: &Module, kernel: FuncId, original: Option<&Original>) -> BTreeSet<GlobalId> {
    let named = original.and_then(|original| original.named.get(&module.funcs[kernel].name));
    let all = module.globals_used(kernel).into_iter().chain(named.into_iter().flatten().copied());
    all.filter(|&id| module.global_pointer(id).space.is_host()).collect()
}

/// A driver takes each global to have its memory to itself, so it must be told of those that do not.
fn note_aliases(case: &mut Case) {
    let reached = case
        .bindings
        .iter()
        .filter_map(|bound| Some(bound.view?.buffer))
        .chain(case.addressed.iter().map(|own| own.buffer));
    let reached = Vec::from_iter(reached);
    for Bound { global, view, .. } in &case.bindings {
        let is_shared =
            view.is_some_and(|view| reached.iter().filter(|&&buffer| buffer == view.buffer).count() > 1);
        if is_shared
            && !case.module.globals[*global].aliased
            && case.module.globals[*global].binding.is_some()
        {
            Arc::make_mut(&mut case.module).globals[*global].aliased = true;
        }
    }
}
