//! Variables outside functions: blocks for what the host supplies, and the built-ins.

use std::collections::BTreeSet;

use rspirv::dr::Operand;
use rspirv::spirv::{self as spv, BuiltIn, Decoration, StorageClass, Word as Id};
use sxir_grammar::target::Feature;
use sxir_grammar::{Explicit, FuncId, GlobalId, Imm, Layout, Member, Module, Order, Space, Ty, Value};

use super::{Emitter, ids};

#[derive(Clone, Copy)]
pub(super) struct Variable {
    pub id: Id,
    /// Which member of the variable's block the global is, unless it is the whole.
    pub member: Option<u32>,
}

impl Emitter<'_> {
    pub(super) fn globals(&mut self) {
        let module = self.module;
        let used: BTreeSet<GlobalId> =
            module.kernels().flat_map(|kernel| module.globals_used(kernel)).collect();
        let space = |id: &GlobalId| module.global_pointer(*id).space;
        let buffers = || {
            used.iter().filter(|id| space(id) == Space::Buffer).map(|&id| module.global_pointer(id).pointee)
        };
        self.has_old_buffers = self.version < 3 && !buffers().any(|ty| holds_bits(module, ty, 8));
        if self.version < 3 && !self.has_old_buffers {
            self.extensions.insert("SPV_KHR_storage_buffer_storage_class");
        }
        // Under this memory model, a write is seen across a barrier or a fence only in a coherent buffer.
        let orders = |inst: &sxir_grammar::Inst| {
            matches!(inst.imm, Imm::Sync(sync) if sync.order != Order::Relaxed)
                || inst.op == sxir_grammar::Op::WarpBarrier
        };
        let is_coherent = module.funcs.values().any(|func| func.body.region.any(&orders));

        let (mut pushed, others): (Vec<GlobalId>, Vec<GlobalId>) =
            used.iter().partition(|id| space(id) == Space::PushConstant);
        for id in others {
            self.span = module.globals[id].span;
            let variable = if space(&id).is_host() {
                self.bound_block(id, is_coherent)
            } else {
                self.plain_variable(id)
            };
            self.name(variable.id, &module.globals[id].name);
            self.globals.insert(id, variable);
        }
        pushed.sort_by_key(|&id| module.globals[id].offset);
        if !pushed.is_empty() {
            self.push_constants(&pushed);
        }
    }

    fn variable(&mut self, class: StorageClass, pointee: Id, initial: Option<Id>) -> Id {
        let ty = self.pointer_to(class, pointee);
        self.declare(spv::Op::Variable, Some(ty), [class.into()].into_iter().chain(ids(initial)).collect())
    }

    fn plain_variable(&mut self, id: GlobalId) -> Variable {
        let pointer = self.module.global_pointer(id);
        let ty = self.ty(pointer.pointee);
        let initial = self.module.globals[id].initial.map(|literal| self.constant(Value::Literal(literal)));
        Variable { id: self.variable(self.class(pointer.space), ty, initial), member: None }
    }

    /// A global as a member of a block, with what its type and layout need.
    fn as_member(&mut self, id: GlobalId) -> Member {
        let (module, pointer) = (self.module, self.module.global_pointer(id));
        self.span = module.globals[id].span;
        let narrow = match pointer.space {
            Space::Buffer => [Feature::Buffer8, Feature::Buffer16],
            Space::Uniform => [Feature::Uniform8, Feature::Uniform16],
            _ => [Feature::PushConstant8, Feature::PushConstant16],
        };
        [8, 16]
            .into_iter()
            .zip(narrow)
            .filter(|&(bits, _)| holds_bits(module, pointer.pointee, bits))
            .for_each(|(_, feature)| self.need(feature));
        let member = Member {
            ty: pointer.pointee,
            layout: pointer.layout,
            offset: module.globals[id].offset.unwrap_or(0).into(),
        };
        if !obeys(module, member, Layout::Std430) {
            self.need(Feature::ScalarLayout);
        } else if pointer.space == Space::Uniform && !obeys(module, member, Layout::Std140) {
            self.need(Feature::UniformStd430);
        }
        member
    }

    fn bound_block(&mut self, id: GlobalId, is_coherent: bool) -> Variable {
        let (global, pointer) = (&self.module.globals[id], self.module.global_pointer(id));
        let whole = self.as_member(id);
        let (block, member) = match whole.ty {
            Ty::Struct(_) => (self.struct_type(whole.ty, Some(whole.layout)), None),
            _ => {
                (self.fields_type(&format!("{}_block", global.name), &[(&global.name, whole)], true), Some(0))
            }
        };
        let is_buffer = pointer.space == Space::Buffer;
        self.decorate(
            block,
            if is_buffer && self.has_old_buffers { Decoration::BufferBlock } else { Decoration::Block },
            None,
        );
        let id = self.variable(self.class(pointer.space), block, None);
        let binding = global.binding.expect("a buffer or uniform has a binding");
        self.decorate(id, Decoration::DescriptorSet, Some(binding.set.into()));
        self.decorate(id, Decoration::Binding, Some(binding.index.into()));
        for (applies, decoration) in [
            (pointer.read_only, Decoration::NonWritable),
            (is_coherent && (!pointer.read_only || global.aliased), Decoration::Coherent),
            (global.aliased, Decoration::Aliased),
        ] {
            if applies && is_buffer {
                self.decorate(id, decoration, None);
            }
        }
        Variable { id, member }
    }

    /// An entry point may use only one block of push constants, so they all share it.
    fn push_constants(&mut self, pushed: &[GlobalId]) {
        let module = self.module;
        let fields: Vec<(&str, Member)> =
            pushed.iter().map(|&id| (&*module.globals[id].name, self.as_member(id))).collect();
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
            pushed.iter().zip(0..).map(|(&global, member)| (global, Variable { id, member: Some(member) })),
        );
    }

    pub(super) fn builtin(&mut self, reader: FuncId, builtin: BuiltIn, ty: Ty) -> Id {
        let id = self.builtins.get(&builtin).copied().unwrap_or_else(|| {
            let ty = self.ty(ty);
            let id = self.variable(StorageClass::Input, ty, None);
            self.decorate(id, Decoration::BuiltIn, Some(Operand::BuiltIn(builtin)));
            id
        });
        self.builtins.insert(builtin, id);
        self.builtins_read.insert((reader, id));
        id
    }
}

fn holds_bits(module: &Module, ty: Ty, bits: u32) -> bool {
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
            Ty::Scalar(_) | Ty::Vector(..) | Ty::Pointer(_) => true,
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
