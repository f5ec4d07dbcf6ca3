//! Values of a wanted type, and composites.

use sxir_grammar::{Constant, Imm, Length, Op, Scalar, Span, Struct, Ty, Value};

use super::Generator;
use super::mix::Draw;

impl Generator<'_> {
    pub(super) fn values(&mut self, types: &[Ty]) -> Vec<Value> {
        types.iter().map(|&ty| self.value(ty)).collect()
    }

    pub(super) fn value(&mut self, ty: Ty) -> Value {
        let of_type = |is_used: bool| {
            self.scope
                .values
                .iter()
                .enumerate()
                .filter(move |(_, known)| known.ty == ty && known.is_used == is_used)
        };
        let [fresh, old] =
            [false, true].map(|is_used| Vec::from_iter(of_type(is_used).map(|(index, _)| index)));
        let literals = if ty == Ty::BOOL { 3 } else { self.mix.literals };
        let (fresh, old) = (self.random.one_of(fresh.into_iter()), self.random.one_of(old.into_iter()));
        if self.random.percent(literals) {
            return self.literal(ty);
        }
        if let Some(index) =
            fresh.filter(|_| self.random.percent(85)).or(old.filter(|_| self.random.percent(70)))
        {
            self.scope.values[index].is_used = true;
            return self.scope.values[index].value;
        }
        let value = self.new_value(ty);
        self.scope.values.push(super::Known { value, ty, is_used: true });
        value
    }

    fn new_value(&mut self, ty: Ty) -> Value {
        match ty.components() {
            Some((Scalar::Bool, _)) => {
                let waiting = self.scope.values.iter().rfind(|known| {
                    !known.is_used
                        && known.ty.components().is_some_and(|(own, length)| {
                            own != Scalar::Bool && Ty::of(Scalar::Bool, length) == ty
                        })
                });
                let compared =
                    waiting.map_or(ty.with_scalar(self.random.among(&self.mix.scalars)), |known| known.ty);
                let (op, first) = (
                    self.random.among(&[Op::Lt, Op::Lt, Op::Le, Op::Gt, Op::Ge, Op::Eq, Op::Ne]),
                    self.value(compared),
                );
                let second = self.operand(op, &[first], compared);
                self.b.op(op, &[first, second])
            }
            None if ty.scalar().is_none() && self.random.bool() => {
                let members = self.values(&Vec::from_iter(self.b.module.member_tys(ty)));
                self.b.compose(ty, &members)
            }
            _ if self.random.percent(15) => self.uniform(ty),
            _ => self.input(ty),
        }
    }

    pub(super) fn literal(&mut self, ty: Ty) -> Value {
        let (scalars, is_splat) = (self.b.module.scalars(ty), ty.scalar().is_some() && self.random.bool());
        let mut bits =
            Vec::from_iter(scalars.into_iter().map(|scalar| self.mix.bits(&mut self.random, scalar)));
        if let Some(scalar) = ty.scalar().filter(|_| self.random.percent(25)) {
            let number = self.random.among(&[
                0.0,
                0.0,
                1.0,
                2.0,
                if scalar.is_signed() || scalar.is_float() { -1.0 } else { 1.0 },
            ]);
            return self.b.number(ty, if scalar == Scalar::Bool { 0.0 } else { number });
        }
        if is_splat {
            bits = vec![bits[0]; bits.len()];
        }
        self.b.module.composite(ty, bits)
    }

    /// A value that is the same in the whole dispatch, but that a compiler does not see at once.
    pub(super) fn uniform(&mut self, ty: Ty) -> Value {
        if !matches!(ty, Ty::Scalar(scalar) if scalar.bits() == 32) || self.random.percent(75) {
            return self.parameter(ty);
        }
        let (Value::Literal(value), id) = (self.literal(ty), self.b.module.constants.len()) else {
            unreachable!("it is a literal")
        };
        let constant = Constant {
            name: format!("spec{id}"),
            value,
            spec_id: Some(id as u32),
            formula: None,
            is_pinned: false,
            span: Span::default(),
        };
        Value::Constant(self.b.module.constants.push(constant))
    }

    /// An integer from 0 to `mask`.
    pub(super) fn small(&mut self, ty: Scalar, mask: u32, is_uniform: bool) -> Value {
        let operands = [
            if is_uniform { self.uniform(ty.into()) } else { self.value(ty.into()) },
            self.b.number(ty, mask),
        ];
        self.b.op(Op::BitAnd, &operands)
    }

    /// An index below `count`.
    pub(super) fn index_below(&mut self, count: u32) -> Value {
        if self.random.percent(40) {
            let index = self.random.u32(..count);
            return self.b.index(index);
        }
        let operands = [self.value(Ty::U32), self.b.number(Ty::U32, count)];
        self.b.op(Op::Rem, &operands)
    }

    /// A type of numbers, or now and then an array or a struct of them.
    pub(super) fn any_type(&mut self) -> Ty {
        let known = self.random.one_of(
            self.scope.values.iter().map(|known| known.ty).filter(|ty| ty.scalar() != Some(Scalar::Bool)),
        );
        let ty = self.mix.ty(&mut self.random);
        match self.random.u8(..20) {
            0 | 1 => self.b.module.array_ty(ty, Length::Fixed(self.random.u32(1..=4))),
            2 => {
                let array = self.b.module.array_ty(ty, Length::Fixed(2));
                let types = [
                    self.mix.ty(&mut self.random),
                    self.random.among(&[ty, array]),
                    self.mix.ty(&mut self.random),
                ];
                let fields = ["a", "b", "c"].map(str::to_owned).into_iter().zip(types).collect();
                let name = format!("S{}", self.b.module.structs.len());
                Ty::Struct(self.b.module.structs.push(Struct { name, fields, span: Span::default() }))
            }
            3..12 => known.unwrap_or(ty),
            _ => ty,
        }
    }

    /// Takes a composite apart, changes it, or puts one together.
    pub(super) fn composite(&mut self) {
        let ty = match self.any_type() {
            Ty::Scalar(scalar) => Ty::Vector(self.random.u8(2..=4), scalar),
            other => other,
        };
        let (whole, count) = (self.value(ty), self.b.module.member_count(ty).expect("it has members"));
        let field = self.random.u32(..count);
        let member = self.b.module.member_ty(ty, field).expect("it has that member");
        let index = if let Ty::Vector(..) = ty { self.index_below(count) } else { self.b.index(field) };
        let result = match (self.random.u8(..4), ty) {
            (0, _) => self.b.op(Op::Extract, &[whole, index]),
            (1, Ty::Vector(length, _)) => {
                let components = (0..self.random.u8(2..=4)).map(|_| self.random.u8(..length)).collect();
                self.b.inst(Op::Swizzle, Imm::Components(components), &[whole])[0]
            }
            (2, _) => {
                let mut members = self.values(&Vec::from_iter(self.b.module.member_tys(ty)));
                members[field as usize] = self.b.op(Op::Extract, &[whole, index]);
                self.b.compose(ty, &members)
            }
            _ => {
                let new = self.value(member);
                self.b.op(Op::Insert, &[whole, index, new])
            }
        };
        self.offer(result);
    }
}
