//! Types and constants. An array or struct with a layout is another type than the same without.

use rspirv::dr::Operand;
use rspirv::spirv::{self as spv, Decoration, StorageClass, Word as Id};
use sxir_grammar::target::Feature;
use sxir_grammar::{ConstantId, Explicit, Layout, Length, Member, Pointer, Scalar, Space, Ty, Value};

use super::{Emitter, ids, statement};

pub(super) type Key = (Ty, Option<Layout>);

impl Emitter<'_> {
    /// A declaration that is made only once.
    pub(super) fn intern(&mut self, op: spv::Op, ty: Option<Id>, operands: Vec<Operand>) -> Id {
        let words = operands.iter().map(|operand| match *operand {
            Operand::IdRef(word) | Operand::LiteralBit32(word) => word.into(),
            Operand::LiteralBit64(bits) => bits,
            Operand::StorageClass(class) => class as u64,
            _ => unreachable!("no other operand is interned"),
        });
        let key = (op, ty, words.collect());
        if let Some(&id) = self.interned.get(&key) {
            return id;
        }
        let id = self.declare(op, ty, operands);
        self.interned.insert(key, id);
        id
    }

    pub(super) fn ty(&mut self, ty: Ty) -> Id {
        self.laid_out(ty, None)
    }

    pub(super) fn laid_out(&mut self, ty: Ty, layout: Option<Layout>) -> Id {
        let key = (ty, layout.filter(|_| matches!(ty, Ty::Array(_) | Ty::Struct(_))));
        if let Some(&id) = self.types.get(&key) {
            return id;
        }
        let module = self.module;
        let id = match ty {
            Ty::Scalar(scalar) => self.scalar_type(scalar),
            Ty::Vector(length, _) | Ty::Matrix(length, ..) => {
                let member = self.ty(module.member_ty(ty, 0).expect("the type has members"));
                let op = if let Ty::Vector(..) = ty { spv::Op::TypeVector } else { spv::Op::TypeMatrix };
                self.declare(op, None, vec![Operand::IdRef(member), u32::from(length).into()])
            }
            Ty::Array(array) => {
                let array = module.array(array);
                let element =
                    self.laid_out(array.element, layout.map(|layout| module.member(ty, layout, 0).layout));
                let id = self.array_of(element, array.length);
                if let Some(layout) = layout {
                    self.decorate(
                        id,
                        Decoration::ArrayStride,
                        Some((module.stride(ty, layout) as u32).into()),
                    );
                }
                id
            }
            Ty::Struct(_) => self.struct_type(ty, layout),
            Ty::Handle(handle) => self.handle_type(handle),
            Ty::Pointer(_) => self.pointer_type(module.pointer(ty).expect("the type is a pointer")),
        };
        self.types.insert(key, id);
        id
    }

    /// A new type each time.
    pub(super) fn array_of(&mut self, element: Id, length: Length) -> Id {
        let (op, length) = match length {
            Length::Fixed(length) => (spv::Op::TypeArray, Some(self.word(length))),
            Length::Spec(id) => (spv::Op::TypeArray, Some(self.constant(Value::Constant(id)))),
            Length::Runtime => (spv::Op::TypeRuntimeArray, None),
        };
        self.declare(op, None, ids([element].into_iter().chain(length)))
    }

    fn scalar_type(&mut self, scalar: Scalar) -> Id {
        let feature = match (scalar.bits(), scalar.is_float()) {
            (8, _) => Some(Feature::Int8),
            (16, is_float) => Some(if is_float { Feature::Float16 } else { Feature::Int16 }),
            (64, is_float) => Some(if is_float { Feature::Float64 } else { Feature::Int64 }),
            _ => None,
        };
        feature.into_iter().for_each(|feature| self.need(feature));
        match scalar {
            Scalar::Bool => self.declare(spv::Op::TypeBool, None, Vec::new()),
            _ if scalar.is_float() => self.declare(spv::Op::TypeFloat, None, vec![scalar.bits().into()]),
            _ => self.declare(
                spv::Op::TypeInt,
                None,
                vec![scalar.bits().into(), u32::from(scalar.is_signed()).into()],
            ),
        }
    }

    /// A new type each time, so that the caller may decorate it further.
    pub(super) fn struct_type(&mut self, ty: Ty, layout: Option<Layout>) -> Id {
        let Ty::Struct(definition) = ty else { unreachable!("the type is a struct") };
        let (module, definition) = (self.module, &self.module.structs[definition]);
        let names = definition.fields.iter().map(|(name, _)| &**name);
        let fields: Vec<(&str, Member)> =
            names.zip(module.fields(ty, layout.unwrap_or(Layout::Scalar))).collect();
        self.fields_type(&definition.name, &fields, layout.is_some())
    }

    pub(super) fn fields_type(&mut self, name: &str, fields: &[(&str, Member)], has_layout: bool) -> Id {
        let members: Vec<Id> = fields
            .iter()
            .map(|(_, field)| self.laid_out(field.ty, has_layout.then_some(field.layout)))
            .collect();
        let id = self.declare(spv::Op::TypeStruct, None, ids(members));
        self.name(id, name);
        for (&(name, field), index) in fields.iter().zip(0u32..) {
            self.out
                .debug_names
                .push(statement(spv::Op::MemberName, vec![Operand::IdRef(id), index.into(), name.into()]));
            for (decoration, value) in self.placement(field).into_iter().filter(|_| has_layout) {
                self.decorate_member(id, index, decoration, value.map(|n| (n as u32).into()));
            }
        }
        id
    }

    /// A matrix's layout goes on the field that holds it, even through arrays.
    fn placement(&self, field: Member) -> Vec<(Decoration, Option<u64>)> {
        let module = self.module;
        let mut inner = field;
        while let Ty::Array(_) = inner.ty {
            inner = module.member(inner.ty, inner.layout, 0);
        }
        let mut decorations = vec![(Decoration::Offset, Some(field.offset))];
        if let Ty::Matrix(..) = inner.ty {
            let column = module.member(inner.ty, inner.layout, 1);
            let (major, stride) = match module.explicit(column.layout) {
                Some(&Explicit::Stride(rows_apart, _)) => (Decoration::RowMajor, rows_apart.into()),
                _ => (Decoration::ColMajor, column.offset),
            };
            decorations.extend([(major, None), (Decoration::MatrixStride, Some(stride))]);
        }
        decorations
    }

    pub(super) fn class(&self, space: Space) -> StorageClass {
        match space {
            Space::Buffer if !self.has_old_buffers => StorageClass::StorageBuffer,
            Space::Buffer | Space::Uniform => StorageClass::Uniform,
            Space::PushConstant => StorageClass::PushConstant,
            Space::Workgroup => StorageClass::Workgroup,
            Space::Private => StorageClass::Private,
            Space::Local => StorageClass::Function,
            Space::Input => StorageClass::Input,
            Space::Output => StorageClass::Output,
            Space::Physical => StorageClass::PhysicalStorageBuffer,
            Space::Handle => StorageClass::UniformConstant,
            Space::Texel => StorageClass::Image,
        }
    }

    fn pointer_type(&mut self, pointer: Pointer) -> Id {
        let pointee = self.laid_out(pointer.pointee, pointer.space.has_layout().then_some(pointer.layout));
        self.pointer_to(self.class(pointer.space), pointee)
    }

    pub(super) fn pointer_to(&mut self, class: StorageClass, pointee: Id) -> Id {
        self.intern(spv::Op::TypePointer, None, vec![class.into(), Operand::IdRef(pointee)])
    }

    /// What a function or an instruction with these results gives: nothing, one value, or a struct.
    pub(super) fn results_type(&mut self, results: &[Ty]) -> Id {
        let types: Vec<Id> = results.iter().map(|&ty| self.ty(ty)).collect();
        match types[..] {
            [] => self.intern(spv::Op::TypeVoid, None, Vec::new()),
            [only] => only,
            _ => self.intern(spv::Op::TypeStruct, None, ids(types)),
        }
    }

    pub(super) fn word(&mut self, word: u32) -> Id {
        self.splat(Ty::U32, word.into())
    }

    pub(super) fn splat(&mut self, ty: Ty, bits: u64) -> Id {
        self.literal(ty, &mut std::iter::repeat(bits))
    }

    pub(super) fn undefined(&mut self, ty: Ty) -> Id {
        let ty = self.ty(ty);
        self.intern(spv::Op::Undef, Some(ty), Vec::new())
    }

    fn literal(&mut self, ty: Ty, scalars: &mut impl Iterator<Item = u64>) -> Id {
        let (module, id) = (self.module, self.ty(ty));
        let (op, operands) = match ty {
            Ty::Scalar(scalar) => {
                scalar_constant(scalar, scalars.next().expect("there are enough scalars"), false)
            }
            _ if module.scalar_count(ty) == 0 => (spv::Op::ConstantNull, Vec::new()),
            _ => (
                spv::Op::ConstantComposite,
                ids(module.member_tys(ty).map(|member| self.literal(member, scalars))),
            ),
        };
        self.intern(op, Some(id), operands)
    }

    /// A literal, or a constant of either kind.
    pub(super) fn constant(&mut self, value: Value) -> Id {
        if let Some(&id) = self.values.get(&value) {
            return id;
        }
        let literal = self.module.current(value).expect("the value is a constant");
        let spec = if let Value::Constant(id) = value { Some(&self.module.constants[id]) } else { None };
        if let Some((formula, name)) =
            spec.and_then(|constant| Some((constant.formula.as_ref()?, &constant.name)))
        {
            let id = self.formula(formula);
            self.name(id, name);
            self.values.insert(value, id);
            return id;
        }
        let id = match (&literal.scalars, spec.and_then(|constant| Some((constant.spec_id?, &constant.name))))
        {
            (None, _) => self.undefined(literal.ty),
            (Some(scalars), None) => self.literal(literal.ty, &mut scalars.iter().copied()),
            (Some(scalars), Some((spec_id, name))) => {
                let (op, operands) =
                    scalar_constant(literal.ty.scalar().expect("it is a scalar"), scalars[0], true);
                let ty = self.ty(literal.ty);
                let id = self.declare(op, Some(ty), operands);
                self.name(id, name);
                self.decorate(id, Decoration::SpecId, Some(spec_id.into()));
                id
            }
        };
        self.values.insert(value, id);
        id
    }

    /// A length, which may be an i32, as the u32 that a workgroup's size must be.
    pub(super) fn spec_as_u32(&mut self, constant: ConstantId) -> Id {
        let (id, literal) = (self.constant(Value::Constant(constant)), self.module.constants[constant].value);
        self.spec_convert(
            id,
            self.module.literal(literal).ty.scalar().expect("a length is a scalar"),
            Scalar::U32,
        )
    }
}

fn scalar_constant(ty: Scalar, bits: u64, is_spec: bool) -> (spv::Op, Vec<Operand>) {
    use spv::Op::*;
    let (plain, spec, operand) = match (ty, bits) {
        (Scalar::Bool, 0) => (ConstantFalse, SpecConstantFalse, None),
        (Scalar::Bool, _) => (ConstantTrue, SpecConstantTrue, None),
        _ => (Constant, SpecConstant, Some(number(ty, bits))),
    };
    (if is_spec { spec } else { plain }, Vec::from_iter(operand))
}

/// A narrow signed integer fills its word with its sign.
pub(super) fn number(ty: Scalar, bits: u64) -> Operand {
    if ty.bits() == 64 { Operand::LiteralBit64(bits) } else { Operand::LiteralBit32(ty.to_i128(bits) as u32) }
}
