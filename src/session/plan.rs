//! Finds what a dispatch's globals have been given.

use std::collections::BTreeSet;
use std::sync::Arc;

use sxir_grammar::{Diagnostic, GlobalId, Handle, Op};
use sxir_interp::{Addressed, Bound, Buffer, View};

use super::{Mode, Session};
use crate::check::Case;

/// A dispatch that is ready to run.
pub(super) struct Plan {
    pub case: Case,
    /// The name under which each of the case's buffers is kept. An expression's result comes after them.
    pub keys: Vec<String>,
    pub result: Option<Buffer>,
}

impl Session {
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
        let mut globals = BTreeSet::from_iter(module.globals_used(case.kernel));
        let named =
            case.original.iter().filter_map(|original| original.named.get(&module.funcs[case.kernel].name));
        globals.extend(named.flatten());
        globals.retain(|&id| {
            module.global_pointer(id).space.is_host() && result.as_ref().is_none_or(|&(own, _)| own != id)
        });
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
