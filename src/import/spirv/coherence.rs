//! Which memory a shader makes coherent.
//!
//! SPIR-V can say so of one member or one access, and a module only of a whole global or `deref`. The module is made
//! coherent wherever the shader is in part, and records that it then says more than the shader's own SPIR-V promises.

use rspirv::spirv::{self as spv, Decoration, ImageOperands, MemoryAccess, StorageClass, Word as Id};
use sxir_grammar::{GlobalId, Space};

use super::Importer;
use super::pointers::{Place, Root};

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Read,
    Write,
}

/// What the operands of one access say about other invocations.
#[derive(Clone, Copy)]
pub(super) struct Sharing {
    is_non_private: bool,
    /// Whether it is a write that is made available, or a read to which writes are made visible.
    is_coherent: bool,
    is_volatile: bool,
}

impl Sharing {
    pub fn of_pointer(operands: MemoryAccess, direction: Direction) -> Self {
        Self {
            is_non_private: operands.contains(MemoryAccess::NON_PRIVATE_POINTER),
            is_coherent: operands.contains(match direction {
                Direction::Read => MemoryAccess::MAKE_POINTER_VISIBLE,
                Direction::Write => MemoryAccess::MAKE_POINTER_AVAILABLE,
            }),
            is_volatile: operands.contains(MemoryAccess::VOLATILE),
        }
    }

    pub fn of_texel(operands: ImageOperands) -> Self {
        Self {
            is_non_private: operands.contains(ImageOperands::NON_PRIVATE_TEXEL),
            is_coherent: operands
                .intersects(ImageOperands::MAKE_TEXEL_AVAILABLE | ImageOperands::MAKE_TEXEL_VISIBLE),
            is_volatile: operands.contains(ImageOperands::VOLATILE_TEXEL),
        }
    }
}

/// The memory operands for the source of an `OpCopyMemory`: its second set, or else its only one.
pub(super) fn source_operands(operands: &[u32]) -> &[u32] {
    let Some(&mask) = operands.first() else { return operands };
    let with_argument =
        MemoryAccess::ALIGNED | MemoryAccess::MAKE_POINTER_AVAILABLE | MemoryAccess::MAKE_POINTER_VISIBLE;
    let first_length = 1 + (mask & with_argument.bits()).count_ones() as usize;
    if operands.len() > first_length { &operands[first_length..] } else { operands }
}

impl Importer<'_> {
    fn has_vulkan_model(&self) -> bool {
        self.doc.capabilities.contains(&spv::Capability::VulkanMemoryModel)
    }

    /// Whether decorations make all of a variable or a type coherent, as they can under GLSL's memory model.
    fn is_wholly_coherent(&self, id: Id) -> bool {
        let is_decorated =
            |target| self.doc.has(target, Decoration::Coherent) || self.doc.has(target, Decoration::Volatile);
        match self.doc.def(id) {
            Ok(block) if block.op == spv::Op::TypeStruct => {
                (0..block.operands.len() as u32).all(|member| is_decorated((id, Some(member))))
            }
            _ => is_decorated((id, None)),
        }
    }

    /// Whether the decorations of a variable and its block leave any of it incoherent.
    pub(super) fn is_declared_incoherent(&self, variable: Id, block: Id) -> bool {
        !self.has_vulkan_model() && !self.is_wholly_coherent(variable) && !self.is_wholly_coherent(block)
    }

    /// Under the Vulkan memory model each access says for itself what a variable says under GLSL's.
    pub(super) fn share(&mut self, place: &mut Place, sharing: Sharing) {
        let is_incoherent = self.has_vulkan_model() && !sharing.is_coherent;
        match &mut place.root {
            Root::Address { is_volatile, pointee, .. } => {
                *is_volatile |= sharing.is_non_private || sharing.is_volatile;
                let is_coherent = if self.has_vulkan_model() {
                    sharing.is_coherent
                } else {
                    sharing.is_volatile || self.is_wholly_coherent(*pointee)
                };
                self.b.module.has_incoherent_volatile_derefs |= *is_volatile && !is_coherent;
            }
            &mut Root::Global { id, .. } => {
                let space = self.b.module.global_pointer(id).space;
                let may_change = self.may_change(id);
                let global = &mut self.b.module.globals[id];
                global.coherent |= sharing.is_non_private && may_change;
                global.volatile |=
                    sharing.is_volatile && (may_change || matches!(space, Space::Workgroup | Space::Input));
                global.has_incoherent_accesses |= is_incoherent;
            }
            Root::Pointer(_) | Root::Encoded(..) => {
                self.shares_unknown |= sharing.is_non_private;
                if is_incoherent && let Some(space) = self.shared_space(&place.root) {
                    self.mark_incoherent(space);
                }
            }
            Root::Position(_) | Root::Texel(..) => {}
        }
    }

    fn may_change(&self, id: GlobalId) -> bool {
        let pointer = self.b.module.global_pointer(id);
        pointer.space == Space::Buffer || pointer.space == Space::Handle && pointer.is_writable()
    }

    /// The space of a parameter or a variable pointer, if it leads to a buffer or an image.
    fn shared_space(&self, root: &Root) -> Option<Space> {
        match *root {
            Root::Pointer(pointer) => {
                let space = self.b.pointer(pointer).space;
                matches!(space, Space::Buffer | Space::Handle).then_some(space)
            }
            Root::Encoded(_, ty) => {
                let (class, _) = self.doc.pointer(ty)?;
                (class == StorageClass::StorageBuffer).then_some(Space::Buffer)
            }
            _ => None,
        }
    }

    /// Records an incoherent access that may reach any global of this space.
    fn mark_incoherent(&mut self, space: Space) {
        for id in self.b.module.globals.keys() {
            if self.b.module.global_pointer(id).space == space {
                self.b.module.globals[id].has_incoherent_accesses = true;
            }
        }
    }

    /// Under the Vulkan memory model, accesses that say nothing are private to their invocation.
    pub(super) fn mark_unshared(&mut self) {
        if self.shares_unknown || !self.has_vulkan_model() {
            return;
        }
        for id in self.b.module.globals.keys() {
            let pointer = self.b.module.global_pointer(id);
            let global = &mut self.b.module.globals[id];
            global.unshared = pointer.space == Space::Buffer
                && pointer.is_writable()
                && !global.coherent
                && !global.volatile;
        }
    }
}
