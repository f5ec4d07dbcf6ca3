//! Pointers, as a root and a path, and the loads and stores through them.

use rspirv::spirv::{self as spv, Decoration, MemoryAccess, StorageClass, Word as Id};
use rustc_hash::FxHashSet;
use sxir_grammar::{Extra, GlobalId, Imm, Op, Options, Pointer, Scalar, Space, Ty, Value};

use super::binary::Instruction;
use super::coherence::{Direction, Sharing, source_operands};
use super::document::Document;
use super::{Imported, Importer, Meaning, types};

#[derive(Clone)]
pub(super) struct Place {
    pub root: Root,
    /// As SPIR-V has it: from the element of a binding, and through a block that has been unwrapped.
    pub path: Vec<Value>,
    /// Whether invocations may have chosen different elements of a binding.
    pub is_non_uniform: bool,
    /// For an image, the sampler that it has been joined with.
    pub sampler: Option<Box<Place>>,
}

#[derive(Clone)]
pub(super) enum Root {
    /// A variable of the function, or a parameter.
    Pointer(Value),
    Global {
        id: GlobalId,
        variable: Id,
        is_unwrapped: bool,
    },
    /// A built-in that is an operation here.
    Position(Op),
    /// What is of the type `pointee` at an address.
    Address {
        address: Value,
        pointee: Id,
        is_volatile: bool,
    },
    /// A variable pointer of this type.
    Encoded(Value, Id),
    /// The texel of an image at an address, and perhaps one sample of it.
    Texel(Box<Place>, Value, Option<Value>),
}

impl Place {
    pub fn at(root: Root) -> Self {
        Self { root, path: Vec::new(), is_non_uniform: false, sampler: None }
    }

    pub fn then(&self, step: Value) -> Self {
        Self { path: [&self.path[..], &[step]].concat(), ..self.clone() }
    }
}

/// The ids that are `NonUniform`, and those that they are made from. Compilers differ in which they decorate.
pub(super) fn non_uniform(doc: &Document) -> FxHashSet<Id> {
    use spv::Op::*;
    let mut unseen = Vec::from_iter(doc.decorated(Decoration::NonUniform).map(|(id, _)| id));
    let mut found = FxHashSet::default();
    while let Some(id) = unseen.pop() {
        let Some(inst) = doc.def(id).ok().filter(|_| found.insert(id)) else { continue };
        match inst.op {
            SampledImage => unseen.extend(inst.operands),
            Load | Image | CopyObject | AccessChain | InBoundsAccessChain | ImageTexelPointer => {
                unseen.push(inst.operands[0])
            }
            _ => {}
        }
    }
    found
}

impl Importer<'_> {
    pub(super) fn place(&mut self, id: Id) -> Imported<Place> {
        let ty = self.doc.def(id)?.ty;
        match self.meanings.get(&id) {
            Some(Meaning::Place(place)) => Ok(place.clone()),
            // A null or undefined pointer.
            None if self.doc.pointer(ty).is_some() => {
                self.constant(id).map(|value| self.pointer_from_value(ty, value))
            }
            _ => Err(self.cannot("its pointer, image or sampler is chosen as it runs")),
        }
    }

    /// Translates an instruction that makes or uses a pointer, and says whether it was one.
    pub(super) fn memory(&mut self, inst: &Instruction) -> Imported<bool> {
        use spv::Op::*;
        let is_place = |importer: &Self, id| matches!(importer.meanings.get(&id), Some(Meaning::Place(_)));
        let place = match (inst.op, inst.operands) {
            (Variable, &[_, ref initial @ ..]) => {
                let pointee = self.doc.pointer(inst.ty).map_or(0, |(_, pointee)| pointee);
                let (direct, copied) =
                    if self.is_bulky(pointee) { (&[][..], initial) } else { (initial, &[][..]) };
                let (ty, initial) = (self.member_type(pointee)?, self.values(direct)?);
                let variable = self.inst(Op::Var, Imm::Type(ty), &initial)?[0];
                // It is declared at the top, wherever its author wrote it.
                self.b
                    .insts
                    .last_mut()
                    .into_iter()
                    .for_each(|declaration| declaration.span = Default::default());
                self.define(inst, variable);
                let place = Place::at(Root::Pointer(variable));
                return copied.iter().try_for_each(|&initial| self.assign(&place, initial)).map(|()| true);
            }
            (AccessChain | InBoundsAccessChain, &[base, ref indices @ ..]) => {
                let base = self.place(base)?;
                self.extend(base, inst.id, indices)?
            }
            (PtrAccessChain | InBoundsPtrAccessChain, &[base, element, ref indices @ ..]) => {
                let moved = self.advance(base, element)?;
                self.extend(moved, inst.id, indices)?
            }
            (CopyObject, &[pointer]) if is_place(self, pointer) => self.place(pointer)?,
            (CompositeExtract, &[handles, index]) if is_place(self, handles) => {
                self.place(handles)?.then(self.b.index(index))
            }
            (Load, &[pointer, ..])
                if self
                    .doc
                    .pointer(self.doc.def(pointer)?.ty)
                    .is_some_and(|to| to.0 == StorageClass::UniformConstant) =>
            {
                self.place(pointer)?
            }
            (Load, &[pointer, ref access @ ..]) => {
                let place = self.accessed(pointer, access, Direction::Read)?;
                let value = self.load(&place, inst.ty)?;
                // In WGSL and HLSL, a built-in has a name of its author's.
                let own = self
                    .doc
                    .name((pointer, None))
                    .filter(|name| matches!(place.root, Root::Position(_)) && !name.starts_with("gl_"));
                if let Some((local, name)) = value.local().zip(own) {
                    self.b.body.locals[local].name = Some(sxir_grammar::syntax::symbol(name));
                }
                self.define(inst, value);
                return Ok(true);
            }
            (Store, &[pointer, value, ref access @ ..]) => {
                let place = self.accessed(pointer, access, Direction::Write)?;
                return self.assign(&place, value).map(|()| true);
            }
            (CopyMemory, &[to, from, ref access @ ..]) => {
                let target = self.accessed(to, access, Direction::Write)?;
                let source = self.accessed(from, source_operands(access), Direction::Read)?;
                let ty = self.doc.pointer(self.doc.def(from)?.ty).map_or(0, |(_, pointee)| pointee);
                return self.copy((&target, ty), Some((&source, ty))).map(|()| true);
            }
            (ArrayLength, &[block, member]) => {
                let array = self.place(block)?.then(self.b.index(member));
                let length = self.through(&array, &[Ty::U32], false, |importer, array| {
                    let pointer = importer.pointer(array)?;
                    importer.inst(Op::ArrayLength, Imm::None, &[pointer])
                })?;
                self.define(inst, length[0]);
                return Ok(true);
            }
            _ => return Ok(false),
        };
        self.meanings.insert(inst.id, Meaning::Place(place));
        Ok(true)
    }

    fn extend(&mut self, mut place: Place, chain: Id, indices: &[Id]) -> Imported<Place> {
        if place.path.is_empty() {
            place.is_non_uniform =
                [chain].iter().chain(indices.first()).any(|id| self.non_uniform.contains(id));
        }
        for &index in indices {
            let index = self.value(index)?;
            // As an i32, a constant needs no type in the text, and a component has its letter.
            let known = self.b.module.known_index(index).filter(|&known| known <= i32::MAX as u32);
            place.path.push(known.map_or(index, |known| self.b.index(known)));
        }
        Ok(place)
    }

    /// The place that a load or a store with these memory operands goes to.
    pub(super) fn accessed(
        &mut self,
        pointer: Id,
        operands: &[u32],
        direction: Direction,
    ) -> Imported<Place> {
        let mut place = self.place(pointer)?;
        let mask = MemoryAccess::from_bits_retain(operands.first().copied().unwrap_or(0));
        self.share(&mut place, Sharing::of_pointer(mask, direction));
        Ok(place)
    }

    /// Whether a place is a whole block whose one member has taken its place.
    fn is_wrapper(&self, place: &Place) -> bool {
        matches!(place.root, Root::Global { id, is_unwrapped: true, .. }
            if place.path.len() == self.b.module.global_pointer(id).count.iter().len())
    }

    pub(super) fn load(&mut self, place: &Place, ty: Id) -> Imported<Value> {
        let ty = self.member_type(ty)?;
        let loaded = self.through(place, &[ty], false, |importer, place| {
            if let Root::Position(op) = place.root {
                return importer
                    .position(op, &place.path)
                    .and_then(|value| importer.cast(value, ty))
                    .map(|value| vec![value]);
            }
            let is_wrapper = importer.is_wrapper(place);
            let inner = if is_wrapper { &place.then(importer.b.index(0)) } else { place };
            let pointer = importer.pointer(inner)?;
            let loaded = importer.inst(Op::Load, Imm::None, &[pointer])?;
            if is_wrapper { importer.inst(Op::Make, Imm::Type(ty), &loaded) } else { Ok(loaded) }
        })?;
        Ok(loaded[0])
    }

    fn position(&mut self, op: Op, path: &[Value]) -> Imported<Value> {
        match path.first().and_then(|&axis| self.b.module.known_index(axis)) {
            Some(axis @ 0..3) if op.info().options == Options::Axis => {
                Ok(self.inst(op, Imm::Axis(axis as u8), &[])?[0])
            }
            _ if path.is_empty() => self.apply(op, &[]),
            _ => self.apply(op, &[]).and_then(|whole| self.apply(Op::Extract, &[&[whole], path].concat())),
        }
    }

    pub(super) fn store(&mut self, place: &Place, value: Value) -> Imported<()> {
        let stored = self.through(place, &[], true, |importer, place| {
            let first = importer.b.index(0);
            let (place, value) = match importer.is_wrapper(place) {
                true => (&place.then(first), importer.apply(Op::Extract, &[value, first])?),
                false => (place, value),
            };
            let pointer = importer.pointer(place)?;
            importer.inst(Op::Store, Imm::None, &[pointer, value])
        });
        stored.map(drop)
    }

    /// Makes the pointer itself, here where it is used.
    pub(super) fn pointer(&mut self, place: &Place) -> Imported<Value> {
        let mut path = &place.path[..];
        let mut root = match place.root {
            Root::Pointer(pointer) => pointer,
            Root::Global { id, .. } => Value::Global(id),
            Root::Address { address, pointee, is_volatile } => {
                let pointer = self.addressed(pointee)?;
                let imm = Imm::Deref(self.b.module.pointer_ty(pointer), is_volatile);
                self.inst(Op::Deref, imm, &[address])?[0]
            }
            Root::Texel(ref image, address, sample) => {
                let operands = [self.pointer(image)?, address].into_iter().chain(sample);
                let extras = Vec::from_iter(sample.map(|_| Extra::Sample));
                self.inst(Op::Texel, Imm::Extras(extras), &Vec::from_iter(operands))?[0]
            }
            Root::Position(_) | Root::Encoded(..) => {
                return Err(self.cannot("it passes on a built-in or a variable pointer"));
            }
        };
        if let Some(&element) = self.b.pointer(root).count.and_then(|_| path.split_off_first()) {
            let is_promised = element.local().is_some() && !place.is_non_uniform;
            root =
                self.inst(Op::Pick, if is_promised { Imm::Uniform } else { Imm::None }, &[root, element])?[0];
        }
        if let Root::Global { is_unwrapped: true, .. } = place.root {
            path.split_off_first();
        }
        if path.is_empty() { Ok(root) } else { self.apply(Op::At, &[&[root], path].concat()) }
    }

    fn addressed(&mut self, pointee: Id) -> Imported<Pointer> {
        let (ty, layout) = (self.member_type(pointee)?, self.layout(pointee, None)?);
        let pointer = Pointer::new(Space::Physical, ty);
        Ok(Pointer { layout: types::simplest(self.b.module, ty, layout, pointer.layout), ..pointer })
    }

    pub(super) fn pointer_from_value(&self, ty: Id, value: Value) -> Place {
        let Some((StorageClass::PhysicalStorageBuffer, pointee)) = self.doc.pointer(ty) else {
            return Place::at(Root::Encoded(value, ty));
        };
        let members = self.doc.def(pointee).map_or(0, |inst| inst.operands.len() as u32);
        let has = |decoration| (0..members).any(|member| self.doc.has((pointee, Some(member)), decoration));
        Place::at(Root::Address {
            address: value,
            pointee,
            is_volatile: has(Decoration::Coherent) || has(Decoration::Volatile),
        })
    }

    pub(super) fn pointer_as_value(&mut self, place: &Place) -> Imported<Value> {
        let Root::Address { mut address, pointee, .. } = place.root else { return self.encode(place) };
        let mut pointer = self.addressed(pointee)?;
        for &step in &place.path {
            let module = &*self.b.module;
            let field =
                matches!(pointer.pointee, Ty::Struct(_)).then(|| module.path_index(pointer.pointee, step));
            let member = module.member(pointer.pointee, pointer.layout, field.unwrap_or(1));
            (pointer.pointee, pointer.layout) = (member.ty, member.layout);
            let count = if field.is_some() { self.b.index(1) } else { step };
            address = self.offset(address, count, member.offset)?;
        }
        // Whoever follows the address will know only the type, and a matrix's layout is not part of that.
        let inner = self.b.module.innermost(pointer.pointee);
        if matches!(pointer.pointee, Ty::Vector(..)) && self.b.module.explicit(pointer.layout).is_some()
            || matches!(inner, Ty::Matrix(..))
                && !types::agree(self.b.module, pointer.pointee, pointer.layout, sxir_grammar::Layout::Scalar)
        {
            return Err(self.cannot("it takes the address of a matrix with a layout of its own"));
        }
        Ok(address)
    }

    /// An address so many strides on. The count is signed, whatever its type.
    fn offset(&mut self, address: Value, count: Value, stride: u64) -> Imported<Value> {
        let count = self.with_sign(count, true)?;
        let count = self.convert(count, Scalar::U64)?;
        let distance = match self.b.module.known(count) {
            Some(&[count]) if count.wrapping_mul(stride) == 0 => return Ok(address),
            Some(&[count]) => self.b.module.splat(Ty::U64, count.wrapping_mul(stride)),
            _ => {
                let stride = self.b.module.splat(Ty::U64, stride);
                self.apply(Op::Mul, &[count, stride])?
            }
        };
        self.apply(Op::Add, &[address, distance])
    }

    /// The first step of an `OpPtrAccessChain`, to another element of the array that a pointer is in.
    fn advance(&mut self, base: Id, element: Id) -> Imported<Place> {
        let (ty, place, count) = (self.doc.def(base)?.ty, self.place(base)?, self.value(element)?);
        let stride = self.doc.number((ty, None), Decoration::ArrayStride);
        let moved = match place.root {
            _ if self.b.module.known(count) == Some(&[0]) => return Ok(place),
            Root::Address { .. } => {
                let (address, stride) = (
                    self.pointer_as_value(&place)?,
                    stride.ok_or_else(|| self.cannot("its base has no `ArrayStride`"))?,
                );
                self.offset(address, count, stride.into())?
            }
            _ => return self.advance_logically(&place, ty, count, stride),
        };
        Ok(self.pointer_from_value(ty, moved))
    }
}
