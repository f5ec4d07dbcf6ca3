//! Changes a scalar type or an array's length everywhere in a module.

use rustc_hash::FxHashMap;
use sxir_grammar::{GlobalId, Imm, Length, Literal, LiteralId, Module, Pointer, Scalar, Struct, Ty, Value};

pub(crate) struct Change<'a> {
    /// It may only widen an integer, and keeps its sign.
    pub scalar: &'a dyn Fn(Scalar) -> Scalar,
    pub length: &'a dyn Fn(Length) -> Length,
    /// Globals that keep their types. No function may use one that would have changed.
    pub spared: &'a [GlobalId],
}

pub(crate) fn retype(module: &mut Module, change: Change) {
    let mut funcs = std::mem::take(&mut module.funcs);
    let (before, spared) = (module.declarations(), change.spared);
    let mut retyper = Retyper { module, before: &before, change, done: FxHashMap::default() };
    for func in funcs.values_mut() {
        let locals = func.body.locals.values_mut().map(|local| &mut local.ty);
        func.params.iter_mut().chain(&mut func.results).chain(locals).for_each(|ty| *ty = retyper.ty(*ty));
        func.entry.iter_mut().for_each(|entry| entry.workgroup = entry.workgroup.map(retyper.change.length));
        func.body.region.walk_mut(&mut |inst| {
            if let Imm::Type(ty) | Imm::Deref(ty, _) = &mut inst.imm {
                *ty = retyper.ty(*ty);
            }
            for operand in &mut inst.operands {
                if let Value::Literal(id) = operand {
                    *id = retyper.literal(*id);
                }
            }
        });
    }
    for id in before.globals.keys().filter(|id| !spared.contains(id)) {
        retyper.module.globals[id].ty = retyper.ty(retyper.module.globals[id].ty);
        retyper.module.globals[id].initial =
            retyper.module.globals[id].initial.map(|own| retyper.literal(own));
    }
    for id in retyper.module.constants.keys() {
        retyper.module.constants[id].value = retyper.literal(retyper.module.constants[id].value);
    }
    for ty in before.structs.keys().map(Ty::Struct) {
        if !retyper.is_spared(ty) {
            retyper.ty(ty);
        }
    }
    module.funcs = funcs;
}

struct Retyper<'a> {
    module: &'a mut Module,
    before: &'a Module,
    change: Change<'a>,
    done: FxHashMap<Ty, Ty>,
}

impl Retyper<'_> {
    fn ty(&mut self, old: Ty) -> Ty {
        if let Some(&new) = self.done.get(&old) {
            return new;
        }
        let new = match old {
            Ty::Scalar(scalar) | Ty::Vector(_, scalar) => {
                return old.with_scalar((self.change.scalar)(scalar));
            }
            Ty::Matrix(..) | Ty::Handle(_) => return old,
            Ty::Array(id) => {
                let array = self.module.array(id);
                let element = self.ty(array.element);
                self.module.array_ty(element, (self.change.length)(array.length))
            }
            Ty::Pointer(_) => {
                let pointer = self.module.pointer(old).expect("it is a pointer");
                let (pointee, count) = (self.ty(pointer.pointee), pointer.count.map(self.change.length));
                self.module.pointer_ty(Pointer { pointee, count, ..pointer })
            }
            Ty::Struct(id) => {
                let mut new = self.module.structs[id].clone();
                new.fields.iter_mut().for_each(|(_, ty)| *ty = self.ty(*ty));
                if new != self.module.structs[id] && self.is_spared(old) {
                    let name = self.module.unused_name(&format!("{}.wide", new.name));
                    Ty::Struct(self.module.structs.push(Struct { name, ..new }))
                } else {
                    self.module.structs[id] = new;
                    old
                }
            }
        };
        self.done.insert(old, new);
        new
    }

    fn is_spared(&self, ty: Ty) -> bool {
        let holds =
            |&global| self.before.contains(self.before.global_pointer(global).pointee, &|inner| inner == ty);
        self.change.spared.iter().any(holds)
    }

    fn literal(&mut self, id: LiteralId) -> LiteralId {
        let Literal { ty, mut scalars } = self.module.literal(id).clone();
        for (bits, old) in scalars.iter_mut().flatten().zip(self.before.scalars(ty)) {
            *bits = old.to_i128(*bits) as u64 & (self.change.scalar)(old).mask();
        }
        let ty = self.ty(ty);
        self.module.intern(Literal { ty, scalars })
    }
}
