//! Finds what a kernel does with each bound image. Vulkan allows some operations only on some formats.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use sxir_grammar::{Binding, Extra, FuncId, GlobalId, Inst, Local, Op, Value};
use sxir_interp::Dispatch;

/// One element of one descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot {
    pub binding: Binding,
    pub element: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ImageUse {
    pub image: Slot,
    pub access: ImageAccess,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ImageAccess {
    /// A read of an image whose format the kernel does not declare.
    ReadWithoutFormat,
    WriteWithoutFormat,
    Atomic,
    /// A combined texture's sampler has the same slot as the texture.
    Sample {
        sampler: Slot,
    },
}

/// Returns every use that the kernel may make. Where an index is computed, each element of the array counts.
pub(super) fn find(dispatch: &Dispatch) -> BTreeSet<ImageUse> {
    let module = dispatch.module;
    let mut finder = Finder { dispatch, slots: FxHashMap::default(), uses: BTreeSet::new() };
    // Callers come first, so that a function's arguments are known before its body is visited.
    for func in module.callees_first([dispatch.kernel]).into_iter().rev() {
        module.funcs[func].body.region.walk(&mut |inst| finder.visit(func, inst));
    }
    finder.uses
}

struct Finder<'a> {
    dispatch: &'a Dispatch<'a>,
    /// The slots that each local image or sampler may stand for.
    slots: FxHashMap<(FuncId, Local), BTreeSet<Slot>>,
    uses: BTreeSet<ImageUse>,
}

impl Finder<'_> {
    fn visit(&mut self, func: FuncId, inst: &Inst) {
        let module = self.dispatch.module;
        if let Some(callee) = inst.callee() {
            for (&parameter, &argument) in module.funcs[callee].body.region.params.iter().zip(&inst.operands)
            {
                let slots = self.slots_of(func, argument);
                self.slots.entry((callee, parameter)).or_default().extend(slots);
            }
            return;
        }
        if inst.op == Op::Pick {
            let mut slots = self.slots_of(func, inst.operands[0]);
            if let Some(index) = module.known_index(inst.operands[1]) {
                slots.retain(|slot| slot.element == index as usize);
            }
            self.slots.insert((func, inst.results[0]), slots);
            return;
        }

        let Some(&operand) = inst.operands.first() else { return };
        let Some(image_type) = module.image(module.ty(&module.funcs[func].body, operand)) else { return };
        let is_formatless = image_type.format.is_none();
        for image in self.slots_of(func, operand) {
            let accesses = match inst.op {
                Op::ImageRead if is_formatless => vec![ImageAccess::ReadWithoutFormat],
                Op::ImageWrite if is_formatless => vec![ImageAccess::WriteWithoutFormat],
                Op::Texel => vec![ImageAccess::Atomic],
                op if op.samples() => {
                    let samplers = match inst.extra(Extra::Sampler) {
                        Some(sampler) => self.slots_of(func, sampler),
                        None => BTreeSet::from([image]),
                    };
                    samplers.into_iter().map(|sampler| ImageAccess::Sample { sampler }).collect()
                }
                _ => Vec::new(),
            };
            self.uses.extend(accesses.into_iter().map(|access| ImageUse { image, access }));
        }
    }

    /// Returns nothing for a value that is not an image or a sampler.
    fn slots_of(&self, func: FuncId, value: Value) -> BTreeSet<Slot> {
        match value {
            Value::Global(global) => self.slots_of_global(global),
            Value::Local(local) => self.slots.get(&(func, local)).cloned().unwrap_or_default(),
            _ => BTreeSet::new(),
        }
    }

    fn slots_of_global(&self, global: GlobalId) -> BTreeSet<Slot> {
        let module = self.dispatch.module;
        let (Some(binding), Some(_)) =
            (module.globals[global].binding, module.global_pointer(global).handle())
        else {
            return BTreeSet::new();
        };
        (0..self.dispatch.bound(global).count()).map(|element| Slot { binding, element }).collect()
    }
}
