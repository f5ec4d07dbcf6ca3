//! Variables outside functions.

use rspirv::spirv::{self as spv, BuiltIn, Decoration, StorageClass, Word as Id};
use rustc_hash::FxHashMap;
use sxir_emit::spelling;
use sxir_grammar::read::Namespace;
use sxir_grammar::{Binding, Connection, Global, Interface, Op, Pointer, Qualifier, Space, Ty, Value, Word};

use super::binary::Instruction;
use super::document::{Named, Target};
use super::pointers::{Place, Root};
use super::{Imported, Importer, Meaning, types};

impl Importer<'_> {
    pub(super) fn globals(&mut self) -> Imported<()> {
        // Compilers list them as they are first used, and authors by binding or location.
        let doc = self.doc;
        let mut variables = Vec::from_iter(doc.preamble.iter().filter(|inst| inst.op == spv::Op::Variable));
        variables.sort_by_key(|inst| {
            use StorageClass::*;
            let class = doc.pointer(inst.ty).map(|(class, _)| class);
            let group =
                [PushConstant, Input, Output, Workgroup, Private].iter().position(|&own| Some(own) == class);
            let numbers = [Decoration::DescriptorSet, Decoration::Binding, Decoration::Location];
            (group, numbers.map(|decoration| doc.number((inst.id, None), decoration)))
        });
        for inst in variables {
            self.at(inst);
            let builtin = self.doc.number((inst.id, None), Decoration::BuiltIn).and_then(BuiltIn::from_u32);
            let root = match builtin
                .and_then(|builtin| spelling::word_for::<Op, _>(Some(builtin), spelling::position))
            {
                Some(op) => Root::Position(op),
                None => self.global(inst)?,
            };
            self.meanings.insert(inst.id, Meaning::Place(Place::at(root)));
        }
        let mut sharing = FxHashMap::<Binding, u32>::default();
        let globals = &mut self.b.module.globals;
        globals
            .values()
            .filter_map(|global| global.binding)
            .for_each(|binding| *sharing.entry(binding).or_default() += 1);
        globals
            .values_mut()
            .for_each(|global| global.aliased |= global.binding.is_some_and(|own| sharing[&own] > 1));
        Ok(())
    }

    fn global(&mut self, inst: &Instruction) -> Imported<Root> {
        let (doc, own) = (self.doc, (inst.id, None));
        let (class, mut pointee) =
            doc.pointer(inst.ty).ok_or_else(|| self.cannot("its type is no pointer"))?;
        let block = doc.innermost(pointee)?;
        let space = self.space(class, block.id)?;
        let mut count = None;
        if space.has_binding() && pointee != block.id {
            (count, pointee) = (Some(self.length(doc.def(pointee)?)?), doc.def(pointee)?.operands[0]);
        }
        let members = || {
            (0..block.operands.len() as u32)
                .map(|member| (block.id, Some(member)))
                .filter(|_| block.op == spv::Op::TypeStruct)
        };
        let somewhere =
            |decoration| doc.has(own, decoration) || members().any(|member| doc.has(member, decoration));

        // A block of one member is just that member.
        let only = (space.has_layout() && pointee == block.id && members().count() == 1)
            .then_some((block.id, Some(0)));
        let only = only.filter(|&member| doc.number(member, Decoration::Offset) == Some(0));
        let held = if only.is_some() { block.operands[0] } else { pointee };
        let ty = if space == Space::Handle { self.ty(held)? } else { self.member_type(held)? };
        let mut pointer = Pointer { count, ..Pointer::new(space, ty) };
        if space.has_layout() {
            let layout = self.layout(held, only)?;
            pointer.layout = types::simplest(self.b.module, ty, layout, space.default_layout());
            pointer.read_only |= doc.has(own, Decoration::NonWritable)
                || members().all(|member| doc.has(member, Decoration::NonWritable));
        }
        if (space == Space::Handle) != matches!(ty, Ty::Handle(_)) {
            return Err(
                self.cannot("only images and samplers, or one array of them, can be `UniformConstant`")
            );
        }

        let number = |decoration| doc.number(own, decoration);
        let binding = Binding {
            set: number(Decoration::DescriptorSet).unwrap_or(0),
            index: number(Decoration::Binding).unwrap_or(0),
        };
        let interface =
            if space.is_interface() { self.interface(inst.id, block)? } else { Interface::default() };
        let name = doc
            .name(own)
            .or(only.and_then(|member| doc.name(member)))
            .or(doc.name((block.id, None)).filter(|_| members().count() > 0));
        let name = name.map_or_else(|| unnamed(pointer, binding, &interface), str::to_owned);
        let may_change = space == Space::Buffer || space == Space::Handle && pointer.is_writable();
        let global = Global {
            binding: space.has_binding().then_some(binding),
            offset: (space == Space::PushConstant).then_some(0),
            aliased: space.has_binding() && doc.has(own, Decoration::Aliased),
            coherent: may_change && somewhere(Decoration::Coherent),
            has_incoherent_accesses: self.is_declared_incoherent(inst.id, block.id),
            volatile: (may_change || matches!(space, Space::Workgroup | Space::Input))
                && somewhere(Decoration::Volatile),
            attachment: number(Decoration::InputAttachmentIndex),
            interface,
            ..Global::new(self.unique(Namespace::Value, &name), self.b.module.pointer_ty(pointer), inst.span)
        };
        let id = self.b.module.globals.push(global);
        if let Some(&initial) = inst.operands.get(1) {
            let is_small = self.b.module.scalar_count(ty) <= 16 && self.b.module.value_problem(ty).is_none();
            match (doc.def(initial)?.op, space) {
                (spv::Op::Undef, _) => {}
                (spv::Op::ConstantNull, Space::Workgroup) => self.b.module.globals[id].zeroed = true,
                (spv::Op::ConstantNull, Space::Private) if !is_small => {
                    self.b.module.globals[id].zeroed = true
                }
                (_, Space::Private | Space::Output) if self.is_bulky(held) => {
                    self.initialized.push((id, inst.id, initial))
                }
                (_, Space::Private | Space::Output) => match (self.value(initial)?, space) {
                    (Value::Literal(literal), Space::Private) => {
                        self.b.module.globals[id].initial = Some(literal)
                    }
                    _ => self.initialized.push((id, inst.id, initial)),
                },
                _ => return Err(self.cannot(format!("{space} memory cannot have this initializer"))),
            }
        }
        Ok(Root::Global { id, variable: inst.id, is_unwrapped: only.is_some() })
    }

    pub(super) fn space(&self, class: StorageClass, block: Id) -> Imported<Space> {
        Ok(match class {
            StorageClass::Uniform if !self.doc.has((block, None), Decoration::BufferBlock) => Space::Uniform,
            StorageClass::Uniform | StorageClass::StorageBuffer => Space::Buffer,
            StorageClass::PushConstant => Space::PushConstant,
            StorageClass::Workgroup => Space::Workgroup,
            StorageClass::Private => Space::Private,
            StorageClass::Function => Space::Local,
            StorageClass::Input => Space::Input,
            StorageClass::Output => Space::Output,
            StorageClass::UniformConstant => Space::Handle,
            other => return Err(self.unsupported("storage class", other)),
        })
    }

    fn interface(&self, variable: Id, block: &Instruction) -> Imported<Interface> {
        let count = if block.op == spv::Op::TypeStruct { block.operands.len() as u32 } else { 0 };
        let fields = (0..count).map(|member| self.connection((block.id, Some(member))));
        let mut fields = fields.collect::<Imported<Vec<_>>>()?;
        if !self.doc.has((block.id, None), Decoration::Block)
            && fields.iter().all(|own| *own == Connection::default())
        {
            fields.clear();
        }
        Ok(Interface { whole: self.connection((variable, None))?, fields })
    }

    fn connection(&self, target: Target) -> Imported<Connection> {
        let number = |decoration| self.doc.number(target, decoration);
        let builtin = number(Decoration::BuiltIn).map(|number| {
            let named = Named(BuiltIn::from_u32(number), number);
            let word = named.0.and_then(|builtin| spelling::word_for(builtin, spelling::builtin));
            word.ok_or_else(|| self.unsupported("built-in", named))
        });
        let has = |&qualifier: &Qualifier| self.doc.has(target, spelling::qualifier(qualifier));
        Ok(Connection {
            builtin: builtin.transpose()?,
            location: number(Decoration::Location),
            component: number(Decoration::Component),
            index: number(Decoration::Index),
            qualifiers: Qualifier::ALL.iter().copied().filter(has).collect(),
        })
    }
}

/// A name for a global whose author's has been stripped.
fn unnamed(pointer: Pointer, Binding { set, index }: Binding, interface: &Interface) -> String {
    let kind = match pointer.handle() {
        Some(sxir_grammar::Handle::Sampler) => "sampler",
        Some(_) if pointer.is_writable() => "image",
        Some(_) => "texture",
        None => pointer.space.word(),
    };
    match (interface.whole.builtin, interface.whole.location) {
        (Some(builtin), _) => builtin.to_string(),
        (_, Some(location)) => format!("{kind}-{location}"),
        _ if !pointer.space.has_binding() => kind.to_owned(),
        _ if set == 0 => format!("{kind}-{index}"),
        _ => format!("{kind}-{set}-{index}"),
    }
}
