//! Finds what a dispatch's globals have been given.

use std::collections::BTreeSet;
use std::sync::Arc;

use sxir_grammar::{Diagnostic, GlobalId, Handle, Module, Op};
use sxir_interp::{Addressed, Bound, Buffer, View};

use super::store::{Slot, Store};
use super::{Mode, Session};
use crate::check::{Case, supplied};
use crate::import::spirv::Original;

/// A dispatch that is ready to run.
pub(super) struct Plan {
    pub case: Case,
    /// The name under which each of the case's first buffers is kept.
    pub keys: Vec<String>,
    /// The rest: an expression's result, and then the block of push constants.
    pub others: Vec<Buffer>,
    /// The same dispatch of the module that it is to be judged against.
    pub rival: Option<Result<Case, Diagnostic>>,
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
        sxir_grammar::verify_sizes(&case.module, case.kernel)?;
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
        let block = pushed_block(module, store, &globals);
        let overlays = Vec::from_iter(globals.extract_if(.., |&id| is_overlay(module, store, id)));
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
        case.pushed = block.as_ref().map(|_| keys.len() + usize::from(result.is_some()));
        for global in overlays {
            case.bindings.extend(
                case.module.globals[global].offset.and_then(|offset| case.in_pushed_block(global, offset)),
            );
        }
        case.note_aliases();
        let others =
            result.map(|(_, buffer)| buffer).into_iter().chain(block.map(|block| Buffer::from(&block[..])));
        self.allow_bounds(Plan { case, keys, others: others.collect(), rival: None }).map(Some)
    }
}

/// The push constants that have data, as the one block that Vulkan takes.
fn pushed_block(module: &Module, store: &Store, used: &BTreeSet<GlobalId>) -> Option<Vec<u8>> {
    let mut pushed =
        Vec::from_iter(module.globals.iter().filter_map(|(id, global)| Some((id, global.offset? as usize))));
    // Those of different kernels may overlap.
    pushed.sort_by_key(|(id, _)| used.contains(id));
    let mut block = Vec::new();
    for (global, start) in pushed {
        let slot = Slot { global, element: None };
        let Some(data) = store.get(module, slot).ok().filter(|data| data.unset.is_empty()) else { continue };
        let (pointer, offset) = (module.global_pointer(global), store.window(module, slot).offset as usize);
        let bytes = data
            .buffer
            .bytes()
            .iter()
            .skip(offset)
            .take(module.size(pointer.pointee, pointer.layout) as usize);
        block.resize(block.len().max((start + bytes.len()).next_multiple_of(4)), 0);
        block[start..].iter_mut().zip(bytes).for_each(|(pushed, &byte)| *pushed = byte);
    }
    Some(block).filter(|block| !block.is_empty())
}

/// Whether a push constant has no data of its own, but lies over others, as the view that `lower-words` adds does.
fn is_overlay(module: &Module, store: &Store, global: GlobalId) -> bool {
    let range = |id: GlobalId| {
        let (start, pointer) = (u64::from(module.globals[id].offset?), module.global_pointer(id));
        Some(start..start + module.size(pointer.pointee, pointer.layout))
    };
    let has_data = |global| store.get(module, Slot { global, element: None }).is_ok();
    let is_unused = |id| module.entries().all(|entry| !module.globals_used(entry).contains(&id));
    let Some(own) = range(global).filter(|_| !has_data(global)) else { return false };
    let under = module
        .globals
        .keys()
        .filter(|&id| id != global && range(id).is_some_and(|other| own.contains(&other.start)));
    let under = Vec::from_iter(under);
    under.iter().any(|&id| has_data(id)) && under.into_iter().all(is_unused)
}
