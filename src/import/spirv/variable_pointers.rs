//! Pointers that are chosen, stored or compared as a kernel runs.
//!
//! No pointer here can do that, so such a one is a vector of numbers: which of the module's *targets* it points
//! to, and the indices on the way. A target is a path into a global with its array indices left open. Going
//! through the pointer is then a `switch` over the targets of its type. Zero is the null pointer.

use rspirv::spirv::{self as spv, Decoration, StorageClass, Word as Id};
use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{Imm, Op, Scalar, Ty, Value};

use super::binary::Instruction;
use super::pointers::{Place, Root};
use super::{Imported, Importer};

pub(super) const MOST_INDICES: usize = 3;
pub(super) const ENCODED: Ty = Ty::Vector(1 + MOST_INDICES as u8, Scalar::I32);

/// A variable, and the field at each step into it, or none where there is an index.
type Path = (Id, Vec<Option<u32>>);

#[derive(Default)]
pub(super) struct Targets {
    numbers: FxHashMap<Path, u64>,
    by_type: FxHashMap<(StorageClass, Id), Vec<Path>>,
}

impl Importer<'_> {
    fn targets(&mut self) -> Imported<&Targets> {
        if self.targets.is_none() {
            let (escaping, mut targets) = (self.escaping(), Targets::default());
            for variable in self.doc.preamble.iter().filter(|inst| escaping.contains(&inst.id)) {
                let Some((class, pointee)) = self.doc.pointer(variable.ty) else { continue };
                let mut unseen = vec![(pointee, Vec::new())];
                while let Some((ty, steps)) = unseen.pop() {
                    let inst = self.doc.def(ty)?;
                    let further = |step| [&steps[..], &[step]].concat();
                    match inst.op {
                        spv::Op::TypeStruct => unseen.extend(
                            inst.operands.iter().zip(0..).map(|(&ty, field)| (ty, further(Some(field)))),
                        ),
                        spv::Op::TypeArray
                        | spv::Op::TypeRuntimeArray
                        | spv::Op::TypeMatrix
                        | spv::Op::TypeVector
                            if steps.iter().filter(|step| step.is_none()).count() < MOST_INDICES =>
                        {
                            unseen.push((inst.operands[0], further(None)))
                        }
                        _ => {}
                    }
                    targets.numbers.insert((variable.id, steps.clone()), targets.numbers.len() as u64 + 1);
                    targets.by_type.entry((class, ty)).or_default().push((variable.id, steps));
                }
            }
            self.targets = Some(targets);
        }
        Ok(self.targets.get_or_insert_default())
    }

    /// The variables into which some pointer becomes a value.
    fn escaping(&self) -> FxHashSet<Id> {
        use spv::Op::*;
        let insts = self.doc.functions.values().copied().flatten().chain(self.doc.preamble);
        let escaping = insts.flat_map(|inst| match inst.op {
            Phi | Select | FunctionCall | ReturnValue | CompositeConstruct | PtrEqual | PtrNotEqual
            | PtrDiff | PtrAccessChain | CompositeInsert => inst.pointers(),
            Store | Variable => inst.operands.get(1..2).unwrap_or_default(),
            _ => &[],
        });
        let is_derived = |inst: &&Instruction| {
            matches!(inst.op, AccessChain | InBoundsAccessChain | PtrAccessChain | CopyObject)
        };
        let base = |&id: &Id| Some(self.doc.def(id).ok().filter(is_derived)?.operands[0]);
        let roots = escaping.filter_map(|&id| std::iter::successors(Some(id), base).take(1 << 12).last());
        roots.filter(|&id| self.doc.def(id).is_ok_and(|inst| inst.op == Variable)).collect()
    }

    /// The steps of a place in a global, each with the type that it is a step into.
    fn steps(&self, variable: Id, path: &[Value]) -> Imported<Vec<(Option<u32>, Id)>> {
        let mut ty = self.doc.pointer(self.doc.def(variable)?.ty).map_or(0, |(_, pointee)| pointee);
        let steps = path.iter().map(|&index| {
            let outer = self.doc.def(ty)?;
            let field = self.b.module.known_index(index).filter(|_| outer.op == spv::Op::TypeStruct);
            ty = outer.operands[field.unwrap_or(0) as usize];
            Ok((field, outer.id))
        });
        steps.collect()
    }

    pub(super) fn encode(&mut self, place: &Place) -> Imported<Value> {
        if let (&Root::Encoded(value, _), []) = (&place.root, &place.path[..]) {
            return Ok(value);
        }
        let encoded = self.through(place, &[ENCODED], false, |importer, place| {
            let Root::Global { variable, .. } = place.root else {
                return Err(
                    importer.cannot("only a pointer into a buffer or workgroup memory can be a value")
                );
            };
            let steps =
                Vec::from_iter(importer.steps(variable, &place.path)?.into_iter().map(|(field, _)| field));
            let number = importer.targets()?.numbers.get(&(variable, steps.clone())).copied();
            let number = number.ok_or_else(|| {
                importer.cannot(format!("its pointer is more than {MOST_INDICES} indices deep"))
            })?;
            let mut parts = vec![importer.b.module.splat(Ty::I32, number)];
            for (_, &index) in steps.iter().zip(&place.path).filter(|(field, _)| field.is_none()) {
                parts.push(importer.convert(index, Scalar::I32)?);
            }
            parts.resize(1 + MOST_INDICES, importer.b.index(0));
            importer.compose(ENCODED, &parts).map(|value| vec![value])
        })?;
        Ok(encoded[0])
    }

    /// Has `access` give `results` for the one thing that `place` is, in each case that it may be.
    pub(super) fn through(
        &mut self,
        place: &Place,
        results: &[Ty],
        writes: bool,
        mut access: impl FnMut(&mut Self, &Place) -> Imported<Vec<Value>>,
    ) -> Imported<Vec<Value>> {
        let Root::Encoded(value, ty) = place.root else { return access(self, place) };
        let key = self.doc.pointer(ty).unwrap_or((StorageClass::Function, 0));
        let targets = self.targets()?;
        let paths = Vec::from_iter(
            targets.by_type.get(&key).into_iter().flatten().map(|path| (targets.numbers[path], path.clone())),
        );
        let component = |importer: &mut Self, index| {
            let index = importer.b.index(index);
            importer.apply(Op::Extract, &[value, index])
        };
        let (selector, label, mut cases, mut regions) =
            (component(self, 0)?, self.b.label(), Vec::new(), Vec::new());
        for (number, (variable, steps)) in paths {
            let mut target = Place { is_non_uniform: true, ..self.place(variable)? };
            if writes
                && matches!(target.root, Root::Global { id, .. } if self.b.module.global_pointer(id).read_only)
            {
                continue;
            }
            cases.push(vec![number]);
            regions.push(self.region(Vec::new(), |importer| {
                let mut indices = 1..;
                for step in steps {
                    let index = step.map(|field| Ok(importer.b.index(field)));
                    target
                        .path
                        .push(index.unwrap_or_else(|| component(importer, indices.next().unwrap_or(0)))?);
                }
                target.path.extend(&place.path);
                let values = access(importer, &target)?;
                importer.inst(Op::Exit, Imm::Label(label), &values).map(drop)
            })?);
        }
        regions.push(
            self.region(Vec::new(), |importer| importer.inst(Op::Unreachable, Imm::None, &[]).map(drop))?,
        );
        Ok(self.b.construct(Op::Switch, Imm::Cases(label, cases), &[selector], regions, results))
    }

    /// A pointer of type `ty`, so many elements on.
    pub(super) fn advance_logically(
        &mut self,
        place: &Place,
        ty: Id,
        count: Value,
        stride: Option<u32>,
    ) -> Imported<Place> {
        let count = self.with_sign(count, true)?;
        let count = self.convert(count, Scalar::I32)?;
        let advance = |importer: &mut Self, place: &Place| {
            let Root::Global { variable, .. } = place.root else {
                return Err(importer.cannot("its base is not in a global"));
            };
            let mut moved = place.clone();
            match (importer.steps(variable, &place.path)?.last(), moved.path.last_mut()) {
                (Some(&(None, array)), Some(last))
                    if importer
                        .doc
                        .number((array, None), Decoration::ArrayStride)
                        .is_none_or(|own| Some(own) == stride) =>
                {
                    let index = importer.convert(*last, Scalar::I32)?;
                    *last = importer.apply(Op::Add, &[index, count])?;
                }
                // There is no other element that it could lead to.
                _ => {
                    let zero = importer.b.index(0);
                    let strays = importer.apply(Op::Ne, &[count, zero])?;
                    importer.b.guard(strays, |b| drop(b.inst(Op::Unreachable, Imm::None, &[])));
                }
            }
            Ok(moved)
        };
        if !matches!(place.root, Root::Encoded(..)) {
            return advance(self, place);
        }
        let moved = self.through(place, &[ENCODED], false, |importer, place| {
            advance(importer, place).and_then(|moved| importer.encode(&moved)).map(|value| vec![value])
        })?;
        Ok(Place::at(Root::Encoded(moved[0], ty)))
    }

    /// `OpPtrEqual`, `OpPtrNotEqual` and `OpPtrDiff`.
    pub(super) fn compare_pointers(&mut self, inst: &Instruction) -> Imported<Value> {
        let pair = self.values(inst.operands)?;
        if inst.op != spv::Op::PtrDiff {
            let (test, combine) =
                if inst.op == spv::Op::PtrEqual { (Op::Eq, Op::All) } else { (Op::Ne, Op::Any) };
            let tested = self.apply(test, &pair)?;
            return if self.b.ty(tested) == Ty::BOOL { Ok(tested) } else { self.apply(combine, &[tested]) };
        }
        if self.b.ty(pair[0]) != ENCODED {
            return Err(self.cannot("its pointers are physical"));
        }
        // Both are in one array, so only one index differs.
        let apart = self.apply(Op::Sub, &pair)?;
        let indices = self.b.split(apart).split_off(1);
        let distance =
            indices.into_iter().reduce(|sum, next| self.b.op(Op::Add, &[sum, next])).unwrap_or(apart);
        let scalar = self.scalar_type(inst.ty)?;
        self.convert(distance, scalar)
    }
}
