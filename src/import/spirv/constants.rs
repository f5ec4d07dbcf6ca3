//! Constants. One that is computed from specialization constants is computed again wherever it is used,
//! unless it has a name or must have one: then it is a constant with a formula.

use rspirv::spirv::{self as spv, BuiltIn, Decoration, Word as Id};
use rustc_hash::FxHashMap;
use sxir_grammar::read::Namespace;
use sxir_grammar::{AXES, Constant, Imm, Literal, Op, Ty, Value};

use super::binary::Instruction;
use super::{Imported, Importer, Meaning};

/// Operations after which a computed constant gets a name of its own, and after which it is refused.
const MOST_INLINE: usize = 12;
pub(super) const MOST_COMPUTED: usize = 1000;

impl<'a> Importer<'a> {
    /// Defines the constants that can be specialized, in order, so that each finds those that it needs.
    pub(super) fn constants(&mut self) -> Imported<()> {
        self.measure_types()?;
        let (doc, mut sizes) = (self.doc, FxHashMap::<Id, usize>::default());
        let axes = self.workgroup_size().map_or(&[][..], |size| size.operands);
        for inst in doc.preamble {
            self.at(inst);
            let name = doc.name((inst.id, None));
            if let Some(spec_id) = doc.number((inst.id, None), Decoration::SpecId) {
                let Value::Literal(value) = self.literal(inst)? else {
                    return Err(self.cannot("it has no value"));
                };
                let axis = axes
                    .iter()
                    .zip(AXES)
                    .find(|&(&id, _)| id == inst.id)
                    .map(|(_, axis)| format!("local-size-{axis}"));
                let name = name.map(str::to_owned).or(axis).unwrap_or_else(|| format!("spec-{spec_id}"));
                let name = self.unique(Namespace::Value, &name);
                let constant = Constant {
                    name,
                    value,
                    spec_id: Some(spec_id),
                    formula: None,
                    is_pinned: false,
                    span: inst.span,
                };
                self.meanings
                    .insert(inst.id, Meaning::Value(Value::Constant(self.b.module.constants.push(constant))));
            } else if matches!(inst.op, spv::Op::SpecConstantOp | spv::Op::SpecConstantComposite) {
                let size = 1 + inst.operands.iter().filter_map(|operand| sizes.get(operand)).sum::<usize>();
                if size > MOST_COMPUTED {
                    return Err(
                        self.cannot(format!("it takes more than {MOST_COMPUTED} operations on composites"))
                    );
                }
                let is_named =
                    (name.is_some() || size > MOST_INLINE) && self.formula(inst, "computed")?.is_some();
                sizes.extend((!is_named).then_some((inst.id, size)));
            }
        }
        Ok(())
    }

    /// The constant that sets the size of every kernel, if there is one.
    pub(super) fn workgroup_size(&self) -> Option<&'a Instruction<'a>> {
        let builtin = |inst: &&Instruction| self.doc.number((inst.id, None), Decoration::BuiltIn);
        self.doc
            .preamble
            .iter()
            .find(|inst| inst.op != spv::Op::Variable && builtin(inst) == Some(BuiltIn::WorkgroupSize as u32))
    }

    /// A constant as a value that needs no instruction. `name` is for one that has none.
    pub(super) fn named_constant(&mut self, id: Id, name: &str) -> Imported<Value> {
        let inst = self.doc.def(id)?;
        if self.meanings.contains_key(&id) || inst.op != spv::Op::SpecConstantOp {
            return self.value(id);
        }
        self.formula(inst, name)?
            .ok_or_else(|| self.cannot("a length or size is computed with vectors or floats"))
    }

    /// Makes a constant of an `OpSpecConstantOp`, if a formula can say it.
    fn formula(&mut self, inst: &Instruction, name: &str) -> Imported<Option<Value>> {
        let outer = (std::mem::take(&mut self.b.body), std::mem::take(&mut self.b.insts));
        let value = self.constant(inst.id)?;
        let ty = self.b.ty(value);
        self.b.inst(Op::Return, Imm::None, &[value]);
        let suits = self.b.unsuited_to_formula().is_none();
        let mut formula = std::mem::replace(&mut self.b.body, outer.0);
        formula.region.insts = std::mem::replace(&mut self.b.insts, outer.1);
        let value = match value {
            Value::Local(_) if !suits => return Ok(None),
            Value::Local(_) => {
                let name = self.unique(Namespace::Value, self.doc.name((inst.id, None)).unwrap_or(name));
                let value = self.b.module.intern(Literal { ty, scalars: None });
                let id = self.b.module.constants.push(Constant {
                    is_pinned: false,
                    name,
                    value,
                    spec_id: None,
                    formula: Some(formula),
                    span: inst.span,
                });
                self.b.module.recompute(id);
                Value::Constant(id)
            }
            _ => value,
        };
        self.meanings.insert(inst.id, Meaning::Value(value));
        Ok(Some(value))
    }

    /// The value of an id that has no meaning yet, and so must be a constant.
    pub(super) fn constant(&mut self, id: Id) -> Imported<Value> {
        let inst = self.doc.def(id)?;
        let value = match (inst.op, inst.operands) {
            (spv::Op::ConstantComposite | spv::Op::SpecConstantComposite, members) => {
                let (ty, members) = (self.member_type(inst.ty)?, self.values(members)?);
                self.compose(ty, &members)?
            }
            (spv::Op::SpecConstantOp, &[op, ref operands @ ..]) => {
                let op = spv::Op::from_u32(op).ok_or_else(|| self.unsupported("instruction", op))?;
                let inner = self.compute(&inst.rewritten(op, operands))?;
                inner.ok_or_else(|| {
                    self.unsupported("specialization constant operation", format!("Op{op:?}"))
                })?
            }
            _ => self.literal(inst)?,
        };
        if value.local().is_none() && self.doc.pointer(inst.ty).is_none() {
            self.meanings.insert(id, Meaning::Value(value));
        }
        Ok(value)
    }

    fn literal(&mut self, inst: &Instruction) -> Imported<Value> {
        use spv::Op::*;
        let bits = match (inst.op, inst.operands) {
            (ConstantTrue | SpecConstantTrue, _) => Some(1),
            (ConstantFalse | SpecConstantFalse | ConstantNull, _) => Some(0),
            (Constant | SpecConstant, words) => {
                Some(words.iter().rev().fold(0, |bits, &word| bits << 32 | u64::from(word)))
            }
            (Undef, _) => None,
            (other, _) => {
                return Err(self.malformed(&format!("it uses the result of an `Op{other:?}` as a value")));
            }
        };
        let ty = self.member_type(inst.ty)?;
        self.b.module.value_problem(ty).map_or(Ok(()), |problem| Err(self.cannot(problem)))?;
        Ok(match bits {
            Some(bits) => self.b.module.splat(ty, bits & ty.scalar().map_or(0, |scalar| scalar.mask())),
            None => self.b.module.undefined(ty),
        })
    }

    /// A composite of these members, which is a literal if they all are.
    pub(super) fn compose(&mut self, ty: Ty, members: &[Value]) -> Imported<Value> {
        let known = members.iter().map(|&member| self.b.module.known(member)).collect::<Option<Vec<_>>>();
        match (known.map(|scalars| scalars.concat()), ty, members) {
            (Some(scalars), ..) if self.b.module.value_problem(ty).is_none() => {
                Ok(self.b.module.composite(ty, scalars))
            }
            (_, Ty::Vector(..), &[whole]) => Ok(whole),
            (_, Ty::Vector(..), _) => self.apply(Op::Vector, members),
            _ => Ok(self.inst(Op::Make, Imm::Type(ty), members)?[0]),
        }
    }

    /// A constant that SPIR-V requires to be a plain number, such as a scope.
    pub(super) fn number(&mut self, id: Id) -> Imported<u32> {
        let value = self.value(id)?;
        self.b
            .module
            .known_index(value)
            .ok_or_else(|| self.cannot("an operand that must be constant can be specialized"))
    }
}
