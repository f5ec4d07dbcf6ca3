//! Variables outside functions: blocks for what the host supplies, and the built-ins.

use std::collections::BTreeSet;

use rspirv::dr::Operand;
use rspirv::spirv::{self as spv, BuiltIn, Decoration, StorageClass, Word as Id};
use sxir_grammar::target::Feature;
use sxir_grammar::{
    Diagnostic, Explicit, FuncId, GlobalId, Layout, Length, Member, Module, Pointer, Scalar, Space, Stage,
    Ty, Value,
};

use super::{Emitter, ids};

#[derive(Clone, Copy)]
pub(super) struct Variable {
    pub id: Id,
    /// Which member of the variable's block the global is, unless it is the whole.
    pub member: Option<u32>,
    /// For a buffer, that block's type.
    pub block: Id,
}

impl Variable {
    pub fn whole(id: Id) -> Self {
        Self { id, member: None, block: 0 }
    }
}

impl Emitter<'_> {
    pub(super) fn globals(&mut self) -> Result<(), Diagnostic> {
        let module = self.module;
        let used: BTreeSet<GlobalId> = module.entries().flat_map(|entry| self.interface_of(entry)).collect();
        let space = |id: &GlobalId| module.global_pointer(*id).space;
        let buffers = || {
            used.iter().filter(|id| space(id) == Space::Buffer).map(|&id| module.global_pointer(id).pointee)
        };
        self.has_old_buffers = self.version < 3 && !buffers().any(|ty| holds_bits(module, ty, 8));
        if self.version < 3 && !self.has_old_buffers {
            self.extensions.insert("SPV_KHR_storage_buffer_storage_class");
        }
        let (mut pushed, others): (Vec<GlobalId>, Vec<GlobalId>) =
            used.iter().partition(|id| space(id) == Space::PushConstant);
        for id in others {
            self.span = module.globals[id].span;
            let variable = match space(&id) {
                Space::Buffer | Space::Uniform => self.bound_block(id),
                Space::Handle => self.handle_variable(id),
                Space::Input | Space::Output => self.interface_variable(id),
                _ => self.plain_variable(id),
            };
            self.name(variable.id, &module.globals[id].name);
            if module.globals[id].volatile {
                self.decorate(variable.id, Decoration::Volatile, None);
            }
            self.globals.insert(id, variable);
        }
        pushed.sort_by_key(|&id| module.globals[id].offset);
        self.group_push_constants(&pushed)
    }

    /// An entry point may use only one block of push constants. All share one if they can.
    fn group_push_constants(&mut self, pushed: &[GlobalId]) -> Result<(), Diagnostic> {
        let module = self.module;
        let overlap = |pair: &[GlobalId]| {
            let (pointer, [first, next]) = (
                module.global_pointer(pair[0]),
                [0, 1].map(|own| module.globals[pair[own]].offset.unwrap_or(0)),
            );
            u64::from(first) + module.size(pointer.pointee, pointer.layout) > next.into()
        };
        if !pushed.windows(2).any(overlap) {
            pushed.first().inspect(|_| self.push_constants(pushed));
            return Ok(());
        }
        for entry in module.entries() {
            let own = Vec::from_iter(
                module.globals_used(entry).into_iter().filter(|global| pushed.contains(global)),
            );
            if let [_, second, ..] = own[..] {
                let message =
                    "where entry points' push constants overlap, each can use only one; make it a struct";
                return Err(Diagnostic::at(module.globals[second].span, message).unsupported());
            }
        }
        pushed.chunks(1).for_each(|alone| self.push_constants(alone));
        Ok(())
    }

    pub(super) fn variable(&mut self, class: StorageClass, pointee: Id, initial: Option<Id>) -> Id {
        let ty = self.pointer_to(class, pointee);
        self.declare(spv::Op::Variable, Some(ty), [class.into()].into_iter().chain(ids(initial)).collect())
    }

    fn plain_variable(&mut self, id: GlobalId) -> Variable {
        let pointer = self.module.global_pointer(id);
        let ty = self.ty(pointer.pointee);
        let initial = self.module.globals[id].initial.map(|literal| self.constant(Value::Literal(literal)));
        Variable::whole(self.variable(self.class(pointer.space), ty, initial))
    }

    /// What a pointer leads to as a member of a block, with what its type and layout need.
    fn as_member(&mut self, pointer: Pointer, offset: Option<u32>) -> Member {
        let module = self.module;
        let narrow = [Scalar::U8, Scalar::U16]
            .into_iter()
            .filter(|own| holds_bits(module, pointer.pointee, own.bits()));
        narrow
            .filter_map(|own| Feature::for_storage(pointer.space, own))
            .for_each(|feature| self.need(feature));
        let member =
            Member { ty: pointer.pointee, layout: pointer.layout, offset: offset.unwrap_or(0).into() };
        if !obeys(module, member, Layout::Std430) {
            self.need(Feature::ScalarLayout);
        } else if pointer.space == Space::Uniform && !obeys(module, member, Layout::Std140) {
            self.need(Feature::UniformStd430);
        }
        member
    }

    /// A new block for what a pointer leads to, and which member of the block that is unless it is the whole.
    pub(super) fn block(&mut self, name: &str, pointer: Pointer) -> (Id, Option<u32>) {
        let whole = self.as_member(pointer, None);
        let (block, member) = match whole.ty {
            Ty::Struct(_) => (self.struct_type(whole.ty, Some(whole.layout)), None),
            _ => (self.fields_type(&format!("{name}_block"), &[(name, whole)], true), Some(0)),
        };
        let is_old = pointer.space == Space::Buffer && self.has_old_buffers;
        self.decorate(block, if is_old { Decoration::BufferBlock } else { Decoration::Block }, None);
        (block, member)
    }

    fn bound_block(&mut self, id: GlobalId) -> Variable {
        let (global, pointer) = (&self.module.globals[id], self.module.global_pointer(id));
        let (block, member) = self.block(&global.name, pointer);
        let variable = self.bound_variable(id, block);
        if pointer.space == Space::Buffer && pointer.read_only {
            self.decorate(variable, Decoration::NonWritable, None);
        }
        Variable { id: variable, member, block }
    }

    /// The variable for a global with a binding, which holds one `each`, or its count of them.
    pub(super) fn bound_variable(&mut self, id: GlobalId, each: Id) -> Id {
        let (global, pointer) = (&self.module.globals[id], self.module.global_pointer(id));
        if pointer.count == Some(Length::Runtime) {
            self.need(Feature::RuntimeDescriptors);
        }
        let whole = pointer.count.map_or(each, |count| self.array_of(each, count));
        let id = self.variable(self.class(pointer.space), whole, None);
        let binding = global.binding.expect("the global has a binding");
        self.decorate(id, Decoration::DescriptorSet, Some(binding.set.into()));
        self.decorate(id, Decoration::Binding, Some(binding.index.into()));
        let may_change = pointer.is_writable() || pointer.space == Space::Buffer && global.aliased;
        for (applies, decoration) in [
            (global.coherent || self.is_coherent && may_change, Decoration::Coherent),
            (global.aliased && may_change, Decoration::Aliased),
        ] {
            if applies {
                self.decorate(id, decoration, None);
            }
        }
        id
    }

    fn push_constants(&mut self, pushed: &[GlobalId]) {
        let module = self.module;
        let fields: Vec<(&str, Member)> = pushed
            .iter()
            .map(|&id| {
                self.span = module.globals[id].span;
                (
                    &*module.globals[id].name,
                    self.as_member(module.global_pointer(id), module.globals[id].offset),
                )
            })
            .collect();
        if fields
            .windows(2)
            .any(|pair| pair[1].1.offset < pair[0].1.offset + padded_size(module, pair[0].1, Layout::Std430))
        {
            self.need(Feature::ScalarLayout);
        }
        let block = self.fields_type("PushConstants", &fields, true);
        self.decorate(block, Decoration::Block, None);
        let id = self.variable(StorageClass::PushConstant, block, None);
        self.name(id, "pushed");
        self.globals.extend(
            pushed
                .iter()
                .zip(0..)
                .map(|(&global, member)| (global, Variable { id, member: Some(member), block })),
        );
    }

    pub(super) fn builtin(&mut self, reader: FuncId, builtin: BuiltIn, ty: Ty) -> Id {
        let id = self.builtins.get(&builtin).copied().unwrap_or_else(|| {
            let ty = self.ty(ty);
            let id = self.variable(StorageClass::Input, ty, None);
            self.decorate(id, Decoration::BuiltIn, Some(Operand::BuiltIn(builtin)));
            // No integer can be interpolated.
            if self.module.entries().any(|entry| self.module.entry(entry).stage == Stage::Fragment) {
                self.decorate(id, Decoration::Flat, None);
            }
            id
        });
        self.builtins.insert(builtin, id);
        self.builtins_read.insert((reader, id));
        id
    }
}

pub(super) fn holds_bits(module: &Module, ty: Ty, bits: u32) -> bool {
    module.contains(ty, &|ty| ty.scalar().is_some_and(|scalar| scalar.bits() == bits))
}

/// The bytes that `rule` keeps for a member: nothing may lie in the padding after a matrix, array or struct.
fn padded_size(module: &Module, member: Member, rule: Layout) -> u64 {
    let size = module.size(member.ty, member.layout);
    if member.ty.components().is_some() {
        size
    } else {
        size.next_multiple_of(alignment(module, member, rule))
    }
}

/// A row-major matrix is aligned as its transpose.
fn alignment(module: &Module, member: Member, rule: Layout) -> u64 {
    let inner = |member| alignment(module, member, rule).max(if rule == Layout::Std140 { 16 } else { 1 });
    match member.ty {
        Ty::Matrix(columns, rows, scalar) if rows_apart(module, member).is_some() => {
            module.alignment(Ty::Matrix(rows, columns, scalar), rule)
        }
        Ty::Array(_) => inner(module.member(member.ty, member.layout, 0)),
        Ty::Struct(_) => module.fields(member.ty, member.layout).map(inner).max().unwrap_or(1),
        ty => module.alignment(ty, rule),
    }
}

fn rows_apart(module: &Module, matrix: Member) -> Option<u64> {
    match module.explicit(module.member(matrix.ty, matrix.layout, 0).layout)? {
        &Explicit::Stride(stride, _) => Some(stride.into()),
        Explicit::Offsets(_) => None,
    }
}

/// Whether a member's offset, and the offsets and strides inside it, are all as aligned as `rule` has them.
fn obeys(module: &Module, member: Member, rule: Layout) -> bool {
    let Member { ty, layout, offset } = member;
    let is_aligned = |distance: u64| distance.is_multiple_of(alignment(module, member, rule));
    is_aligned(offset)
        && match ty {
            Ty::Scalar(_) | Ty::Vector(..) | Ty::Pointer(_) | Ty::Handle(_) => true,
            Ty::Matrix(..) => is_aligned(rows_apart(module, member).unwrap_or(module.stride(ty, layout))),
            Ty::Array(_) => {
                is_aligned(module.stride(ty, layout)) && obeys(module, module.member(ty, layout, 0), rule)
            }
            Ty::Struct(_) => {
                let mut fields: Vec<Member> = module.fields(ty, layout).collect();
                fields.sort_by_key(|field| field.offset);
                fields
                    .windows(2)
                    .all(|pair| pair[0].offset + padded_size(module, pair[0], rule) <= pair[1].offset)
                    && fields.into_iter().all(|field| obeys(module, field, rule))
            }
        }
}
