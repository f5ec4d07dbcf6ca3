//! Builds a function's body, one instruction after another.

use crate::typing::{self, ResultTy, TypeError};
use crate::{
    Body, Floats, FuncId, Imm, Inst, Label, Length, Literal, Local, Module, Op, Pointer, Region, Scalar,
    Span, Ty, Value, number,
};

/// Appends instructions to a current list, which [`Builder::region`] swaps for the length of a closure.
///
/// Methods that take operands panic if they are ill-typed, except [`Builder::try_inst`].
pub struct Builder<'m> {
    pub module: &'m mut Module,
    pub body: Body,
    pub insts: Vec<Inst>,
    /// Given to each new instruction.
    pub span: Span,
    /// Given to each new instruction that works on floats.
    pub floats: Floats,
}

impl<'m> Builder<'m> {
    pub fn new(module: &'m mut Module, body: Body) -> Self {
        Self { module, body, insts: Vec::new(), span: Span::default(), floats: Floats::Strict }
    }

    /// Lends `func`'s body to `edit`, which is given the old instructions and builds the new ones.
    pub fn rebuild(module: &mut Module, func: FuncId, edit: impl FnOnce(&mut Builder, Vec<Inst>)) {
        let mut body = std::mem::take(&mut module.funcs[func].body);
        let old = std::mem::take(&mut body.region.insts);
        let span = module.funcs[func].span;
        let mut builder = Builder { span, ..Builder::new(module, body) };
        edit(&mut builder, old);
        module.funcs[func].body = builder.finish();
    }

    /// The body, whose top region is the instructions built.
    pub fn finish(mut self) -> Body {
        self.body.region.insts = self.insts;
        self.body.prune_unreachable();
        self.body
    }

    pub fn ty(&self, value: Value) -> Ty {
        self.module.ty(&self.body, value)
    }

    pub fn scalar(&self, value: Value) -> Scalar {
        self.module.scalar_of(&self.body, value)
    }

    pub fn pointer(&self, value: Value) -> Pointer {
        self.module.pointer_of(&self.body, value)
    }

    /// A literal scalar, or a vector with `number` in every component.
    pub fn number(&mut self, ty: impl Into<Ty>, number: impl Into<f64>) -> Value {
        let ty = ty.into();
        self.module.splat(ty, number::from_f64(ty.scalar().expect("a numeric type"), number.into()))
    }

    pub fn boolean(&mut self, truth: bool) -> Value {
        self.module.splat(Ty::BOOL, truth.into())
    }

    /// A step of a path.
    pub fn index(&mut self, index: u32) -> Value {
        self.module.splat(Ty::I32, index.into())
    }

    pub fn try_inst(&mut self, op: Op, imm: Imm, operands: &[Value]) -> Result<Vec<Value>, TypeError> {
        let types = typing::check(self.module, &self.body, op, &imm, operands)?;
        let mut inst = Inst::new(op, imm, operands.to_vec(), self.span);
        for ty in types {
            let ty = match ty {
                ResultTy::Value(ty) => ty,
                ResultTy::Pointer(pointer) => self.module.pointer_ty(pointer),
            };
            inst.results.push(self.body.local(ty));
        }
        if self.module.has_freedom(&self.body, &inst) {
            inst.floats = self.floats;
        }
        Ok(self.push(inst))
    }

    pub fn inst(&mut self, op: Op, imm: Imm, operands: &[Value]) -> Vec<Value> {
        self.try_inst(op, imm, operands)
            .unwrap_or_else(|error| panic!("{}", error.message(self.module, &self.body, op, operands)))
    }

    /// An instruction with one result and no options.
    pub fn op(&mut self, op: Op, operands: &[Value]) -> Value {
        self.inst(op, op.default_imm(), operands)[0]
    }

    /// An instruction with one result that names a type: `convert`, `bitcast`, `make` or `var`.
    pub fn typed(&mut self, op: Op, ty: impl Into<Ty>, operands: &[Value]) -> Value {
        self.inst(op, Imm::Type(ty.into()), operands)[0]
    }

    pub fn store(&mut self, pointer: Value, value: Value) {
        self.inst(Op::Store, Imm::None, &[pointer, value]);
    }

    /// An `exit` or a `continue`.
    pub fn jump(&mut self, op: Op, label: Label, values: &[Value]) {
        self.inst(op, Imm::Label(label), values);
    }

    /// Appends an instruction as it is, and gives its results.
    pub fn push(&mut self, inst: Inst) -> Vec<Value> {
        let results = inst.results.iter().map(|&local| local.into()).collect();
        self.insts.push(inst);
        results
    }

    pub fn label(&mut self) -> Label {
        self.body.labels.push(None)
    }

    /// The instructions that `build` makes, kept out of the current list.
    pub fn region(&mut self, params: Vec<Local>, build: impl FnOnce(&mut Self)) -> Region {
        let outer = std::mem::take(&mut self.insts);
        build(self);
        Region { params, insts: std::mem::replace(&mut self.insts, outer) }
    }

    pub fn construct(
        &mut self,
        op: Op,
        imm: Imm,
        operands: &[Value],
        regions: Vec<Region>,
        results: &[Ty],
    ) -> Vec<Value> {
        let results = results.iter().map(|&ty| self.body.local(ty)).collect();
        self.push(Inst { results, regions, ..Inst::new(op, imm, operands.to_vec(), self.span) })
    }

    /// `(when condition ...)`, where `then` ends with a terminator of its own.
    pub fn guard(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        let label = self.label();
        let regions = vec![self.region(vec![], then), self.region(vec![], |b| b.jump(Op::Exit, label, &[]))];
        self.construct(Op::If, Imm::Label(label), &[condition], regions, &[]);
    }

    /// `(when condition ...)`.
    pub fn when(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        let then = |b: &mut Self| {
            then(b);
            Vec::new()
        };
        self.choose(condition, then, &[]);
    }

    /// An `if` whose results are what `then` gives, or else `otherwise`.
    pub fn choose(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Vec<Value>,
        otherwise: &[Value],
    ) -> Vec<Value> {
        let label = self.label();
        let then = self.region(Vec::new(), |b| {
            let values = then(b);
            b.jump(Op::Exit, label, &values);
        });
        let regions = vec![then, self.region(Vec::new(), |b| b.jump(Op::Exit, label, otherwise))];
        let types = Vec::from_iter(otherwise.iter().map(|&value| self.ty(value)));
        self.construct(Op::If, Imm::Label(label), &[condition], regions, &types)
    }

    /// Appends a region as a block, which the jumps that are `diverted` now exit.
    pub fn divert(
        &mut self,
        mut region: Region,
        results: &[Ty],
        diverted: &dyn Fn(&Inst) -> bool,
    ) -> Vec<Value> {
        let label = self.label();
        region.walk_mut(&mut |jump| {
            if diverted(jump) {
                (jump.op, jump.imm) = (Op::Exit, Imm::Label(label));
            }
        });
        self.construct(Op::Block, Imm::Label(label), &[], vec![region], results)
    }

    /// Gives a loop a u32 parameter that counts its trips from 0. `rebuild` gets that, and the loop's instructions to append.
    pub fn count_trips(&mut self, repeat: &mut Inst, rebuild: impl FnOnce(&mut Self, Value, Vec<Inst>)) {
        let (label, trip, mut region) = (repeat.label(), self.body.local(Ty::U32), repeat.regions.remove(0));
        self.name(trip.into(), Some("trip".to_owned()));
        let ([zero, one], params) =
            ([0, 1].map(|number| self.number(Ty::U32, number)), [&region.params[..], &[trip]].concat());
        repeat.operands.push(zero);
        repeat.regions.push(self.region(params, |b| {
            let next = b.op(Op::Add, &[trip.into(), one]);
            region.walk_mut(&mut |jump| jump.operands.extend(jump.continues(label).then_some(next)));
            rebuild(b, trip.into(), region.insts);
        }));
    }

    /// Names a value that has just been made.
    pub fn name(&mut self, value: Value, name: Option<String>) {
        let name = name.filter(|name| name.len() <= crate::limits::ATOM_BYTES / 2);
        self.body.locals[value.local().expect("an instruction's result is a local")].name = name;
    }

    /// The same number in another scalar type, which takes no instruction if it is of that type already.
    pub fn convert(&mut self, value: Value, to: Scalar) -> Value {
        if self.scalar(value) == to { value } else { self.typed(Op::Convert, to, &[value]) }
    }

    /// A length that is not a runtime array's, as a u32.
    pub fn length(&mut self, length: Length) -> Value {
        match length {
            Length::Spec(constant) => self.convert(Value::Constant(constant), Scalar::U32),
            _ => self.number(Ty::U32, self.module.length(length).expect("the length is in the type")),
        }
    }

    /// A composite of type `ty` from its members.
    pub fn compose(&mut self, ty: Ty, members: &[Value]) -> Value {
        match ty {
            Ty::Vector(..) => self.op(Op::Vector, members),
            _ => self.typed(Op::Make, ty, members),
        }
    }

    /// A value's scalars, in order.
    pub fn split(&mut self, value: Value) -> Vec<Value> {
        let Some(members) = self.module.member_count(self.ty(value)) else { return vec![value] };
        if let Some(literal) = self.module.current(value).cloned() {
            let types = self.module.scalars(literal.ty).into_iter().enumerate();
            let scalars = types.map(|(index, ty)| Literal {
                ty: ty.into(),
                scalars: literal.scalars.as_ref().map(|all| vec![all[index]]),
            });
            return scalars.map(|scalar| Value::Literal(self.module.intern(scalar))).collect();
        }
        let mut scalars = Vec::new();
        for index in 0..members {
            let index = self.index(index);
            let member = self.op(Op::Extract, &[value, index]);
            scalars.extend(self.split(member));
        }
        scalars
    }

    /// A value of type `ty` from as many of `scalars` as it takes.
    pub fn join(&mut self, ty: Ty, scalars: &mut impl Iterator<Item = Value>) -> Value {
        if let Ty::Scalar(_) = ty {
            return scalars.next().expect("there are enough scalars");
        }
        let members: Vec<Ty> = self.module.member_tys(ty).collect();
        let members: Vec<Value> = members.into_iter().map(|member| self.join(member, scalars)).collect();
        self.compose(ty, &members)
    }
}

impl Module {
    /// Whether [`Inst::floats`] means anything for this instruction. If not, it is always strict.
    pub fn has_freedom(&self, body: &Body, inst: &Inst) -> bool {
        let mut values = inst.operands.iter().copied().chain(inst.results.iter().map(|&local| local.into()));
        inst.op.takes_freedom() && values.any(|value| self.ty(body, value).is_float())
    }
}
