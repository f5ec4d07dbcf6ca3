//! The buffers that a script has filled. They belong to names, so they outlive a change to the module.

use std::collections::HashMap;
use std::sync::Arc;

use sxir_grammar::{Diagnostic, GlobalId, Module, Shape, list_of, quoted};
use sxir_interp::{Buffer, Sampler, Texels};

use super::elsewhere::Origin;
use crate::memory::allocate;

/// A copy shares its buffers until they are changed.
#[derive(Clone, Default)]
pub(super) struct Store {
    pub buffers: HashMap<String, Arc<Data>>,
    /// The slots that have been bound to a buffer of another name.
    pub bound: HashMap<String, Window>,
    pub samplers: HashMap<String, Sampler>,
    /// The buffers whose addresses have been taken. Each one's position is its number.
    pub addressed: Vec<String>,
}

#[derive(Clone)]
pub(super) struct Data {
    pub buffer: Buffer,
    pub shape: Shape,
    /// The global whose type gave it that shape, unless it is the script's own memory.
    pub owner: Option<String>,
    pub texels: Option<Texels>,
    /// If it is being filled a field at a time, those still to come.
    pub unset: Vec<String>,
    /// In a check, what it holds on each device where that differs from the reference.
    pub elsewhere: Vec<(Origin, Arc<Data>)>,
}

/// Some of the buffer that is kept under `key`.
#[derive(Clone, Default)]
pub(super) struct Window {
    pub key: String,
    pub offset: u64,
    pub size: Option<u64>,
    pub level: u32,
}

/// A global, or one element of a global with a count.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub global: GlobalId,
    pub element: Option<u32>,
}

impl Window {
    pub fn whole(key: impl Into<String>) -> Self {
        Self { key: key.into(), ..Self::default() }
    }

    pub fn is_whole(&self) -> bool {
        self.offset == 0 && self.size.is_none()
    }
}

impl Slot {
    /// The name that it is kept under. Globals of one kind at one binding have one name.
    pub fn key(self, module: &Module) -> String {
        let name = &module.globals[self.first_alike(module)].name;
        self.element.map_or_else(|| name.clone(), |element| format!("{name}[{element}]"))
    }

    fn first_alike(self, module: &Module) -> GlobalId {
        let kind = |id| {
            let pointer = module.global_pointer(id);
            (
                module.globals[id].binding,
                pointer.space,
                pointer.handle().map(|own| std::mem::discriminant(&own)),
                pointer.count.is_some(),
            )
        };
        let first = module
            .globals
            .keys()
            .find(|&other| module.globals[other].binding.is_some() && kind(other) == kind(self.global));
        first.unwrap_or(self.global)
    }

    /// As a script writes it.
    pub fn written(self, module: &Module) -> String {
        let name = &module.globals[self.global].name;
        self.element.map_or_else(|| name.clone(), |element| format!("(pick {name} {element})"))
    }
}

impl Data {
    pub fn new(buffer: Buffer, shape: Shape, owner: Option<&str>) -> Self {
        Self {
            buffer,
            shape,
            owner: owner.map(str::to_owned),
            texels: None,
            unset: Vec::new(),
            elsewhere: Vec::new(),
        }
    }
}

impl Store {
    pub fn window(&self, module: &Module, slot: Slot) -> Window {
        let key = slot.key(module);
        self.bound.get(&key).cloned().unwrap_or_else(|| Window::whole(key))
    }

    pub fn is_own(&self, name: &str) -> bool {
        self.buffers.get(name).is_some_and(|data| data.owner.is_none())
    }

    /// The slots of a global. Where its count is open, it has as many as have been given something.
    pub fn slots(&self, module: &Module, global: GlobalId) -> Vec<Slot> {
        let slot = |element| Slot { global, element };
        let is_given = |element: &u32| {
            let key = slot(Some(*element)).key(module);
            self.bound.contains_key(&key)
                || self.buffers.contains_key(&key)
                || self.samplers.contains_key(&key)
        };
        let count = module.global_pointer(global).count.map(|count| module.length(count));
        match count.map(|count| count.unwrap_or_else(|| (0..).take_while(is_given).count().max(1) as u32)) {
            Some(count) => (0..count).map(Some).map(slot).collect(),
            None => vec![slot(None)],
        }
    }

    /// What a slot has, if that is still of the type that it was made for.
    pub fn get(&self, module: &Module, slot: Slot) -> Result<&Data, Diagnostic> {
        let name = slot.written(module);
        let Some(data) = self.buffers.get(&self.window(module, slot).key) else {
            let example = match module.global_pointer(slot.global).handle() {
                Some(_) => format!("(texels {name} :size (64 64))"),
                None if is_sized(module, slot.global) => format!("(data {name} 1 2 3)"),
                None => format!("(data {name} (zeros 1000))"),
            };
            return Err(Diagnostic::new(format!("`{name}` has no data"))
                .note(format!("give it some first, as in `{example}`")));
        };
        let owner = data.owner.as_deref().filter(|_| data.texels.is_none());
        let has_changed = |id| {
            module.global_pointer(id).handle().is_some()
                || Shape::of_buffer(module, id, data.buffer.bytes().len() as u64) != data.shape
        };
        match owner.filter(|owner| module.global_named(owner).is_some_and(has_changed)) {
            Some(owner) => {
                Err(Diagnostic::new(format!("the type of `{owner}` has changed since it was given its data"))
                    .note(format!("fill it again with `(data {owner} ...)`")))
            }
            None => Ok(data),
        }
    }

    /// The same, for a kernel to use. A buffer that can be written, and has a fixed size, starts as zeros.
    pub fn prepare(&mut self, module: &Module, slot: Slot) -> Result<&Data, Diagnostic> {
        let (pointer, key) = (module.global_pointer(slot.global), self.window(module, slot).key);
        let model = [slot.global, slot.first_alike(module)].into_iter().find(|&id| is_sized(module, id));
        if let Some(model) = model
            .filter(|_| !self.buffers.contains_key(&key) && pointer.handle().is_none() && !pointer.read_only)
        {
            let shape = Shape::of_buffer(module, model, 0);
            self.buffers.insert(
                key,
                Data::new(allocate(shape.size().max(1))?, shape, Some(&module.globals[model].name)).into(),
            );
        }
        match self.get(module, slot)? {
            data if data.unset.is_empty() => Ok(data),
            data => Err(Diagnostic::new(format!(
                "`{}` has no data for {}",
                slot.written(module),
                list_of(data.unset.iter().map(quoted), "or")
            ))),
        }
    }

    pub fn get_mut(&mut self, key: &str) -> &mut Buffer {
        &mut Arc::make_mut(self.buffers.get_mut(key).expect("the buffer has been prepared")).buffer
    }
}

pub(super) fn is_sized(module: &Module, global: GlobalId) -> bool {
    !module.contains(module.global_pointer(global).pointee, &|ty| module.is_runtime_array(ty))
}
