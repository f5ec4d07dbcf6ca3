//! Pointers and accesses. A path becomes one access chain where it is first used, so no pointer to a block is ever made.

use rspirv::dr::{self, Operand};
use rspirv::spirv::{self as spv, Capability, MemoryAccess, Op as Core, StorageClass, Word as Id};
use sxir_grammar::target::Feature;
use sxir_grammar::{
    Dim, Extra, Floats, GlobalId, Handle, Imm, Inst, Layout, Op, Pointer, Scalar, Space, Ty, Usage, Value,
};

use super::control::Function;
use super::ids;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Chain {
    base: Id,
    indices: Vec<Id>,
    global: Option<GlobalId>,
    pub is_non_uniform: bool,
    is_volatile: bool,
}

impl Function<'_, '_> {
    pub(super) fn chain(&mut self, pointer: Value) -> Chain {
        match pointer {
            Value::Local(local) => self
                .chains
                .get(&local)
                .cloned()
                .unwrap_or_else(|| Chain { base: self.locals[local], ..Chain::default() }),
            Value::Global(id) => {
                let variable = self.e.globals[&id];
                let indices = Vec::from_iter(variable.member.map(|member| self.e.word(member)));
                Chain { base: variable.id, indices, global: Some(id), ..Chain::default() }
            }
            Value::Literal(_) | Value::Constant(_) => unreachable!("no constant is a pointer"),
        }
    }

    pub(super) fn pointer(&mut self, pointer: Value) -> Id {
        let (chain, ty) = (self.chain(pointer), self.e.ty(self.ty(pointer)));
        self.follow(chain, ty)
    }

    fn follow(&mut self, chain: Chain, ty: Id) -> Id {
        if chain.indices.is_empty() {
            return chain.base;
        }
        if let Some(&id) = self.followed.get(&chain) {
            return id;
        }
        let id = self.emit_as(Core::AccessChain, ty, ids([chain.base].iter().chain(&chain.indices).copied()));
        self.mark_non_uniform(id, chain.is_non_uniform);
        self.followed.insert(chain, id);
        id
    }

    pub(super) fn mark_non_uniform(&mut self, id: Id, is_non_uniform: bool) -> Id {
        if is_non_uniform {
            self.e.decorate(id, spv::Decoration::NonUniform, None);
        }
        id
    }

    /// SPIR-V takes every index as signed, which a narrow unsigned one is too short for.
    pub(super) fn index(&mut self, index: Value) -> Id {
        match (self.e.module.known_index(index), self.e.module.scalar_of(self.body, index)) {
            (Some(known), _) => self.e.word(known),
            (_, Scalar::U8 | Scalar::U16) => self.convert(index, Ty::U32, Floats::Strict),
            _ => self.value(index),
        }
    }

    /// Notes where the result of an `at`, a `pick`, a `deref` or a `texel` points.
    pub(super) fn lead(&mut self, inst: &Inst) {
        let (pointer, root) = (self.e.module.pointer_of(self.body, inst.result()), inst.operands[0]);
        let chain = match inst.imm {
            Imm::Deref(ty, is_volatile) => {
                self.e.need(Feature::DeviceAddress);
                let (block, member) =
                    self.e.blocks.get(&ty).copied().unwrap_or_else(|| self.e.block("pointee", pointer));
                self.e.blocks.insert(ty, (block, member));
                let (ty, address) =
                    (self.e.pointer_to(StorageClass::PhysicalStorageBuffer, block), self.value(root));
                let base = self.emit_as(Core::ConvertUToPtr, ty, ids([address]));
                Chain {
                    base,
                    indices: Vec::from_iter(member.map(|member| self.e.word(member))),
                    is_volatile,
                    ..Chain::default()
                }
            }
            Imm::Extras(_) => {
                let operands = [
                    self.pointer(root),
                    self.value(inst.operands[1]),
                    self.or_zero(inst.extra(Extra::Sample)),
                ];
                let (texel, is_non_uniform) = (
                    self.emit(Core::ImageTexelPointer, self.ty(inst.result()), ids(operands)),
                    self.chain(root).is_non_uniform,
                );
                Chain { base: self.mark_non_uniform(texel, is_non_uniform), ..Chain::default() }
            }
            _ => {
                let (mut chain, path) = (
                    self.chain(root),
                    Vec::from_iter(inst.operands[1..].iter().map(|&step| self.index(step))),
                );
                // The elements of a binding are outside its block.
                let end = if inst.op == Op::Pick { 0 } else { chain.indices.len() };
                chain.indices.splice(end..end, path);
                if inst.op == Op::Pick && inst.operands[1].local().is_some() {
                    chain.is_non_uniform = inst.imm != Imm::Uniform;
                    self.enable_indexing(pointer, chain.is_non_uniform);
                }
                chain
            }
        };
        self.chains.insert(inst.results[0], chain);
    }

    /// Declares what a computed choice among these descriptors needs.
    fn enable_indexing(&mut self, pointer: Pointer, is_non_uniform: bool) {
        use Capability as C;
        use Feature::*;
        let (usage, dim) = match pointer.handle() {
            Some(Handle::Image(image)) => (Some(image.usage), image.dim),
            _ => (None, Dim::Two),
        };
        let (dynamic, non_uniform) = match (pointer.space, usage, dim) {
            (Space::Buffer, ..) => (C::StorageBufferArrayDynamicIndexing, BufferNonUniform),
            (Space::Uniform, ..) => (C::UniformBufferArrayDynamicIndexing, UniformNonUniform),
            (_, Some(Usage::Storage), Dim::Buffer) => {
                self.e.need(ImageBufferIndexing);
                (C::ImageBuffer, ImageBufferNonUniform)
            }
            (.., Dim::Buffer) => {
                self.e.need(TextureBufferIndexing);
                (C::SampledBuffer, TextureBufferNonUniform)
            }
            (.., Dim::Subpass) => {
                // The validator wants this even of a version that has it built in.
                self.e.extend("SPV_EXT_descriptor_indexing", u8::MAX);
                self.e
                    .capabilities
                    .extend(is_non_uniform.then_some(C::InputAttachmentArrayNonUniformIndexing));
                (C::InputAttachmentArrayDynamicIndexing, ImageNonUniform)
            }
            (_, Some(Usage::Storage), _) => (C::StorageImageArrayDynamicIndexing, ImageNonUniform),
            _ => (C::SampledImageArrayDynamicIndexing, TextureNonUniform),
        };
        self.e.enable(dynamic);
        if is_non_uniform {
            self.e.enable(C::ShaderNonUniform);
            self.e.need(non_uniform);
        }
    }

    /// A `var`, a `load` or a `store`.
    pub(super) fn access(&mut self, inst: &Inst) -> Option<Id> {
        if inst.op == Op::Var {
            let (ty, id) = (self.e.ty(self.ty(inst.result())), self.e.id());
            self.variables.push(dr::Instruction::new(
                Core::Variable,
                Some(ty),
                Some(id),
                vec![StorageClass::Function.into()],
            ));
            let initial = self.values(&inst.operands);
            initial.into_iter().for_each(|value| self.push(Core::Store, ids([id, value])));
            return Some(id);
        }
        let pointer = self.e.module.pointer_of(self.body, inst.operands[0]);
        let mut operands = ids(self.values(&inst.operands));
        if pointer.space == Space::Physical {
            // An address has no variable that could be coherent.
            let is_volatile = self.chain(inst.operands[0]).is_volatile || self.e.is_coherent;
            let access =
                if is_volatile { MemoryAccess::VOLATILE } else { MemoryAccess::NONE } | MemoryAccess::ALIGNED;
            operands.extend([
                access.into(),
                (self.e.module.alignment(pointer.pointee, Layout::Scalar) as u32).into(),
            ]);
        }
        if inst.op == Op::Load {
            return Some(self.emit(Core::Load, pointer.pointee, operands));
        }
        self.push(Core::Store, operands);
        None
    }

    /// A runtime array is the last member of its block.
    pub(super) fn array_length(&mut self, array: Value) -> Id {
        let mut chain = self.chain(array);
        let global = chain.global.expect("a runtime array is in a buffer");
        let (variable, whole) = (self.e.globals[&global], self.e.module.global_pointer(global).pointee);
        let member = variable.member.unwrap_or_else(|| self.e.module.member_count(whole).unwrap_or(1) - 1);
        chain.indices.pop();
        let ty = self.e.pointer_to(self.e.class(Space::Buffer), variable.block);
        let block = self.follow(chain, ty);
        self.emit(Core::ArrayLength, Ty::U32, vec![Operand::IdRef(block), member.into()])
    }
}
