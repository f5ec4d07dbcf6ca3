//! Values that cannot be values here: arrays whose length can be specialized, and very large ones.
//!
//! Each is *held* in a variable of its own, which only the instruction that defines it writes, and is copied a member at a
//! time. The variable is declared at the top of the function, since the value may be used outside its construct.

use rspirv::spirv::{self as spv, Word as Id};
use sxir_grammar::{Imm, Length, Op, Ty, Value};

use super::binary::Instruction;
use super::coherence::Direction;
use super::pointers::{Place, Root};
use super::{Imported, Importer, Meaning};

/// A place, and the type of what is in it.
type Typed<'p> = (&'p Place, Id);

impl Importer<'_> {
    pub(super) fn is_bulky(&mut self, ty: Id) -> bool {
        let is_aggregate = |inst: &Instruction| matches!(inst.op, spv::Op::TypeArray | spv::Op::TypeStruct);
        self.doc.def(ty).is_ok_and(is_aggregate)
            && self.ty(ty).is_ok_and(|ty| self.b.module.value_problem(ty).is_some())
    }

    /// Translates an instruction that makes a bulky value or takes one apart, and says whether it was one.
    pub(super) fn bulk(&mut self, inst: &Instruction) -> Imported<bool> {
        if let (spv::Op::CompositeExtract, &[whole, ref path @ ..]) = (inst.op, inst.operands)
            && self.is_bulky(self.doc.def(whole)?.ty)
        {
            let part = self.held(whole).map(|whole| self.along(whole, path))?;
            match self.is_bulky(inst.ty) {
                true => drop(self.meanings.insert(inst.id, Meaning::Held(part))),
                false => self.load(&part, inst.ty).map(|value| self.define(inst, value))?,
            }
            return Ok(true);
        }
        if !self.is_bulky(inst.ty) {
            return Ok(false);
        }
        let place = self.made(inst)?;
        self.meanings.insert(inst.id, Meaning::Held(place));
        Ok(true)
    }

    pub(super) fn held(&mut self, id: Id) -> Imported<Place> {
        match self.meanings.get(&id) {
            Some(Meaning::Held(place)) => Ok(place.clone()),
            _ => self.made(self.doc.def(id)?),
        }
    }

    /// A new variable with the result of `inst` in it.
    fn made(&mut self, inst: &Instruction) -> Imported<Place> {
        let place = self.holder(inst.ty)?;
        self.evaluate(&place, inst)?;
        Ok(place)
    }

    fn holder(&mut self, ty: Id) -> Imported<Place> {
        let ty = self.member_type(ty)?;
        let variable = self.inst(Op::Var, Imm::Type(ty), &[])?[0];
        self.holders.extend(self.b.insts.pop());
        Ok(Place::at(Root::Pointer(variable)))
    }

    /// Gives a bulky phi two variables. A branch writes only the input, because another phi may still need the old value.
    pub(super) fn declare_bulky_phi(&mut self, phi: &Instruction) -> Imported<()> {
        self.at(phi);
        let input = self.holder(phi.ty)?;
        self.phi_inputs.insert(phi.id, input);
        let value = self.holder(phi.ty)?;
        self.meanings.insert(phi.id, Meaning::Held(value));
        Ok(())
    }

    /// Passes `value` to a bulky phi, on a branch to its block.
    pub(super) fn pass_to_bulky_phi(&mut self, phi: &Instruction, value: Id) -> Imported<()> {
        let input = self.phi_inputs[&phi.id].clone();
        self.assign(&input, value)
    }

    /// Takes the value that was passed to a bulky phi, at the start of its block.
    pub(super) fn enter_bulky_phi(&mut self, phi: &Instruction) -> Imported<()> {
        let input = self.phi_inputs[&phi.id].clone();
        let value = self.held(phi.id)?;
        self.copy((&value, phi.ty), Some((&input, phi.ty)))
    }

    /// Stores the value of an id, whether or not it is bulky.
    pub(super) fn assign(&mut self, to: &Place, id: Id) -> Imported<()> {
        let inst = self.doc.def(id)?;
        match self.meanings.get(&id).cloned() {
            Some(Meaning::Held(from)) => self.copy((to, inst.ty), Some((&from, inst.ty))),
            _ if self.is_bulky(inst.ty) => self.evaluate(to, inst),
            _ => self.value(id).and_then(|value| self.store(to, value)),
        }
    }

    fn evaluate(&mut self, to: &Place, inst: &Instruction) -> Imported<()> {
        use spv::Op::*;
        match (inst.op, inst.operands) {
            (Undef, _) => Ok(()),
            (ConstantNull, _) => self.copy((to, inst.ty), None),
            (Load, &[pointer, ref access @ ..]) => {
                let from = self.accessed(pointer, access, Direction::Read)?;
                self.copy((to, inst.ty), Some((&from, inst.ty)))
            }
            (CopyObject | CopyLogical, &[value]) => {
                let from = self.held(value)?;
                self.copy((to, inst.ty), Some((&from, self.doc.def(value)?.ty)))
            }
            (ConstantComposite | SpecConstantComposite | CompositeConstruct, members) => {
                members.iter().zip(0..).try_for_each(|(&member, index)| {
                    let part = self.along(to.clone(), &[index]);
                    self.assign(&part, member)
                })
            }
            (CompositeInsert, &[member, whole, ref path @ ..]) => {
                let part = self.along(to.clone(), path);
                self.assign(to, whole).and_then(|()| self.assign(&part, member))
            }
            (Select, &[condition, if_true, if_false]) => self.select(to, condition, [if_true, if_false]),
            _ => Err(self.cannot("its result has no fixed length, or is too big for a value")),
        }
    }

    fn select(&mut self, to: &Place, condition: Id, choices: [Id; 2]) -> Imported<()> {
        let condition = self.value(condition)?;
        let label = self.b.label();
        let mut arms = Vec::new();
        for choice in choices {
            arms.push(self.region(Vec::new(), |importer| {
                importer.assign(to, choice)?;
                importer.inst(Op::Exit, Imm::Label(label), &[]).map(drop)
            })?);
        }
        self.b.construct(Op::If, Imm::Label(label), &[condition], arms, &[]);
        Ok(())
    }

    fn along(&mut self, place: Place, path: &[u32]) -> Place {
        path.iter().fold(place, |place, &index| place.then(self.b.index(index)))
    }

    /// Copies between places of the same shape. With nothing to copy from, it stores zeros.
    pub(super) fn copy(&mut self, (to, ty): Typed, from: Option<Typed>) -> Imported<()> {
        if !self.is_bulky(ty) {
            let ty = self.member_type(ty)?;
            let value = match from {
                Some((from, own)) => self.load(from, own).and_then(|value| self.rebuild(value, ty))?,
                None => self.b.module.splat(ty, 0),
            };
            return self.store(to, value);
        }
        let (whole, source) = (self.doc.def(ty)?, self.doc.def(from.map_or(ty, |(_, own)| own))?);
        let copy_member = |importer: &mut Self, member: usize, step: Value| {
            let from = from.map(|(from, _)| from.then(step));
            let from = from.as_ref().map(|from| (from, source.operands[member]));
            importer.copy((&to.then(step), whole.operands[member]), from)
        };
        if whole.op == spv::Op::TypeStruct {
            return (0..whole.operands.len()).try_for_each(|field| {
                let step = self.b.index(field as u32);
                copy_member(self, field, step)
            });
        }
        let end = match self.length(whole)? {
            Length::Spec(constant) => Value::Constant(constant),
            length => self.b.index(self.b.module.length(length).unwrap_or(0)),
        };
        self.count_to(end, |importer, index| copy_member(importer, 0, index))
    }

    fn count_to(&mut self, end: Value, body: impl FnOnce(&mut Self, Value) -> Imported<()>) -> Imported<()> {
        let ty: Ty = self.b.ty(end);
        let (label, index) = (self.b.label(), self.b.body.local(ty));
        let [zero, one] = [0, 1].map(|number| self.b.number(ty, number));
        let region = self.region(vec![index], |importer| {
            let is_done = importer.apply(Op::Ge, &[index.into(), end])?;
            importer.b.guard(is_done, |b| b.jump(Op::Exit, label, &[]));
            body(importer, index.into())?;
            let next = importer.apply(Op::Add, &[index.into(), one])?;
            importer.inst(Op::Continue, Imm::Label(label), &[next]).map(drop)
        })?;
        self.b.construct(Op::Loop, Imm::Label(label), &[zero], vec![region], &[]);
        Ok(())
    }
}
