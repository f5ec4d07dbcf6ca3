//! The typing rules that the operation table names, and the checking of an instruction against them.
//!
//! Most operations are generic in one operand, the *anchor*: it may be any type of a class, and the
//! other operands and the results follow from it.

use crate::number::a;
use crate::{
    Body, Imm, Length, Module, Op, Options, Order, Pointer, Scalar, Scan, Scope, Space, Ty, Value, count,
    limits,
};

/// What an operand must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    // Classes, which make the operand the anchor.
    Anything,
    Basic,
    Number,
    Signed,
    Integer,
    Unsigned,
    Bits,
    Logical,
    BoolVector,
    Float,
    Short,
    Single,
    FloatVector,
    FloatTriple,
    FloatComposite,
    Matrix,
    Square,
    Pointer,
    Readable,
    Writable,
    RuntimeArray,
    Atomic,
    AtomicInteger,
    Several,
    Image,
    Interpolant,
    // Relations to the anchor.
    Same,
    Element,
    Pointee,
    Counts,
    Exponents,
    Condition,
    Factor,
    /// What the kind of image calls for.
    OfImage,
    // The others.
    Is(Ty),
    Index,
    /// Any number of operands, which the operation's own rule checks.
    Rest,
}

/// What an operation's results are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gives {
    Nothing,
    Same,
    /// Two of the anchor's type.
    Both,
    /// The anchor's type, and an i32 for each component.
    WithExponent,
    Element,
    Bools,
    Pointee,
    Is(Ty),
    /// A u32 if an axis is chosen, else all three.
    Axes,
    /// The operation's own rule decides.
    Custom,
}

/// Why an instruction is ill-typed.
#[derive(Debug)]
pub enum TypeError {
    Operand { index: usize, wanted: String },
    Other(String),
}

impl Takes {
    pub fn is_anchor(self) -> bool {
        use Takes::*;
        !matches!(
            self,
            Same | Element
                | Pointee
                | Counts
                | Exponents
                | Condition
                | Factor
                | OfImage
                | Is(_)
                | Index
                | Rest
        )
    }

    /// The type that a literal takes in this place.
    pub fn hint(self, module: &Module, anchor: Option<Ty>) -> Option<Ty> {
        match self {
            Self::Is(ty) => Some(ty),
            Self::Same | Self::Counts => anchor,
            Self::Element => anchor?.scalar().map(Ty::from),
            Self::Pointee => Some(module.pointer(anchor?)?.pointee),
            Self::Exponents => Some(anchor?.with_scalar(Scalar::I32)),
            _ => None,
        }
    }

    /// Whether `ty` may stand in this place. An anchor is its own `anchor`.
    pub fn admits(self, module: &Module, ty: Ty, anchor: Ty) -> bool {
        let basic = |test: fn(Scalar) -> bool| ty.components().is_some_and(|(scalar, _)| test(scalar));
        let pointer = |test: &dyn Fn(Pointer) -> bool| {
            module.pointer(ty).is_some_and(|to| to.count.is_none() && to.space != Space::Handle && test(to))
        };
        let atomic = |test: fn(Scalar) -> bool| {
            pointer(&|to| {
                matches!(to.pointee, Ty::Scalar(scalar) if scalar.bits() >= 32 && test(scalar))
                    && matches!(to.space, Space::Buffer | Space::Physical | Space::Workgroup | Space::Texel)
                    && !to.read_only
            })
        };
        match self {
            Self::Anything => !ty.is_pointer(),
            Self::Basic => basic(|_| true),
            Self::Number => basic(|scalar| scalar != Scalar::Bool),
            Self::Signed => basic(|scalar| scalar.is_signed() || scalar.is_float()),
            Self::Integer => basic(Scalar::is_integer),
            Self::Unsigned => basic(|scalar| scalar.is_integer() && !scalar.is_signed()),
            Self::Bits => basic(|scalar| !scalar.is_float()),
            Self::Logical => basic(|scalar| scalar == Scalar::Bool),
            Self::BoolVector => matches!(ty, Ty::Vector(_, Scalar::Bool)),
            Self::Float => basic(Scalar::is_float),
            Self::Short => basic(|scalar| matches!(scalar, Scalar::F16 | Scalar::F32)),
            Self::Single => basic(|scalar| scalar == Scalar::F32),
            Self::FloatVector => matches!(ty, Ty::Vector(..)) && ty.is_float(),
            Self::FloatTriple => matches!(ty, Ty::Vector(3, _)) && ty.is_float(),
            Self::FloatComposite => !matches!(ty, Ty::Scalar(_)) && ty.is_float(),
            Self::Matrix => matches!(ty, Ty::Matrix(..)),
            Self::Square => matches!(ty, Ty::Matrix(columns, rows, _) if columns == rows),
            Self::Pointer | Self::Readable => pointer(&|to| to.space != Space::Texel),
            Self::Writable => pointer(&|to| !to.read_only && to.space != Space::Texel),
            Self::RuntimeArray => {
                pointer(&|to| module.is_runtime_array(to.pointee) && to.space == Space::Buffer)
            }
            Self::Several => module.pointer(ty).is_some_and(|to| to.count.is_some()),
            Self::Image => module.image(ty).is_some(),
            Self::Interpolant => {
                pointer(&|to| to.space == Space::Input && Self::Single.admits(module, to.pointee, anchor))
            }
            Self::Atomic => atomic(|_| true),
            Self::AtomicInteger => atomic(Scalar::is_integer),
            Self::Same | Self::Element | Self::Pointee | Self::Exponents | Self::Is(_) => {
                self.hint(module, Some(anchor)) == Some(ty)
            }
            Self::Counts => {
                basic(Scalar::is_integer) && ty.with_scalar(Scalar::U32) == anchor.with_scalar(Scalar::U32)
            }
            Self::Condition => ty == Ty::BOOL || ty == anchor.with_scalar(Scalar::Bool),
            Self::Factor => !matches!(ty, Ty::Scalar(_)) && ty.scalar() == anchor.scalar(),
            Self::Index => matches!(ty, Ty::Scalar(scalar) if scalar.is_integer()),
            Self::OfImage | Self::Rest => true,
        }
    }

    /// The rule in words.
    pub fn describe(self) -> String {
        let words = match self {
            Self::Is(ty) => return Module::default().describe(ty),
            Self::Anything => "any value but a pointer",
            Self::Basic => "a scalar or vector",
            Self::Number => "a number or a vector of numbers",
            Self::Signed => "a signed integer or float, or a vector of them",
            Self::Integer => "an integer or a vector of integers",
            Self::Unsigned => "an unsigned integer or a vector of them",
            Self::Bits => "an integer or bool, or a vector of them",
            Self::Logical => "a bool or a vector of bools",
            Self::BoolVector => "a vector of bools",
            Self::Float => "a float or a vector of floats",
            Self::Short => "an f16 or f32, or a vector of them",
            Self::Single => "an f32 or a vector of f32",
            Self::FloatVector => "a vector of floats",
            Self::FloatTriple => "a vector of three floats",
            Self::FloatComposite => "a matrix or a vector of floats",
            Self::Matrix => "a matrix",
            Self::Square => "a square matrix",
            Self::Pointer | Self::Readable => "a pointer to memory",
            Self::Several => "a global with a `:count`",
            Self::Image => "an image or texture",
            Self::Interpolant => "a pointer to an input of one or more f32",
            Self::OfImage => "as the kind of image has it",
            Self::Writable => "a pointer to writable memory",
            Self::RuntimeArray => "a pointer to a runtime array in a buffer",
            Self::Atomic => {
                "a pointer to a 32- or 64-bit number in a writable buffer, workgroup memory or an image"
            }
            Self::AtomicInteger => {
                "a pointer to a 32- or 64-bit integer in a writable buffer, workgroup memory or an image"
            }
            Self::Same => "the same type",
            Self::Element => "one component's type",
            Self::Pointee => "the type pointed to",
            Self::Counts => "an integer of any type for each component",
            Self::Exponents => "an i32 for each component",
            Self::Condition => "a bool, or one for each component",
            Self::Factor => "a vector or matrix of the same floats",
            Self::Index => "an integer",
            Self::Rest => "any number of values",
        };
        words.to_owned()
    }
}

impl Op {
    /// Which operand is its anchor.
    pub fn anchor(self) -> Option<usize> {
        self.info().takes.iter().position(|(_, takes)| takes.is_anchor())
    }
}

impl Module {
    /// A type for use in a sentence: "a u32", "a `(vec 3 f32)`".
    pub fn describe(&self, ty: Ty) -> String {
        match ty {
            Ty::Scalar(scalar) => a(scalar),
            _ => {
                let text = crate::print::type_text(self, ty);
                format!(
                    "{} `{text}`",
                    if text.starts_with("(array") || text.starts_with("(image") { "an" } else { "a" }
                )
            }
        }
    }

    /// Why a value cannot have this type, which memory might.
    pub fn value_problem(&self, ty: Ty) -> Option<String> {
        let open = |ty| matches!(ty, Ty::Array(id) if !matches!(self.array(id).length, Length::Fixed(_)));
        if self.contains(ty, &open) {
            Some(format!(
                "{} has no fixed length, so it can only be used through a pointer",
                self.describe(ty)
            ))
        } else if self.scalar_count(ty) > limits::VALUE_SCALARS {
            Some(format!(
                "{} is too big for a value, which holds at most {} scalars",
                self.describe(ty),
                limits::VALUE_SCALARS
            ))
        } else {
            None
        }
    }

    /// Follows `path` from a pointer.
    pub fn follow(&self, mut pointer: Pointer, path: &[Value]) -> Pointer {
        for &index in path {
            let member =
                self.member(pointer.pointee, pointer.layout, self.path_index(pointer.pointee, index));
            (pointer.pointee, pointer.layout) = (member.ty, member.layout);
        }
        pointer
    }

    /// The indices of a path from `ty`, if all are known and in range.
    pub fn known_path(&self, mut ty: Ty, path: &[Value]) -> Option<Vec<u32>> {
        let indices = path.iter().map(|&index| {
            let index = self.known_index(index).filter(|&index| Some(index) < self.member_count(ty))?;
            ty = self.member_ty(ty, index)?;
            Some(index)
        });
        indices.collect()
    }

    /// The field that `index` names in a struct. Elsewhere all members are alike, and it is 0.
    pub fn path_index(&self, ty: Ty, index: Value) -> u32 {
        if matches!(ty, Ty::Struct(_)) { self.known_index(index).expect("a field is a literal") } else { 0 }
    }
}

/// A result type that may not be in the module's tables yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultTy {
    Value(Ty),
    Pointer(Pointer),
}

/// The results of an instruction, unless it is ill-typed. What a construct gives, and what a terminator
/// takes, depend on the code around them and are not checked here.
pub fn check(
    module: &Module,
    body: &Body,
    op: Op,
    imm: &Imm,
    operands: &[Value],
) -> Result<Vec<ResultTy>, TypeError> {
    let checker =
        Checker { module, op, imm, operands, types: operands.iter().map(|&v| module.ty(body, v)).collect() };
    let anchor = checker.operands_fit()?;
    checker.options_fit().map_err(|problem| TypeError::Other(problem.to_owned()))?;
    let results = match op.info().gives {
        Gives::Custom => return checker.custom(),
        Gives::Nothing => vec![],
        Gives::Same => vec![anchor],
        Gives::Both => vec![anchor; 2],
        Gives::WithExponent => vec![anchor, anchor.with_scalar(Scalar::I32)],
        Gives::Element => Vec::from_iter(anchor.scalar().map(Ty::from)),
        Gives::Bools => vec![anchor.with_scalar(Scalar::Bool)],
        Gives::Pointee => {
            vec![checker.value(module.pointer(anchor).expect("the anchor is a pointer").pointee)?]
        }
        Gives::Is(ty) => vec![ty],
        Gives::Axes => vec![Ty::of(Scalar::U32, if *imm == Imm::None { 3 } else { 1 })],
    };
    Ok(results.into_iter().map(ResultTy::Value).collect())
}

struct Checker<'a> {
    module: &'a Module,
    op: Op,
    imm: &'a Imm,
    operands: &'a [Value],
    types: Vec<Ty>,
}

pub(crate) fn wrong<T>(index: usize, wanted: impl Into<String>) -> Result<T, TypeError> {
    Err(TypeError::Operand { index, wanted: wanted.into() })
}

impl Checker<'_> {
    /// Checks the operands that the table describes, and gives the anchor's type.
    fn operands_fit(&self) -> Result<Ty, TypeError> {
        let takes = self.op.info().takes;
        let fixed = takes.iter().filter(|(_, takes)| *takes != Takes::Rest).count();
        let wanted = fixed + if let Imm::Extras(extras) = self.imm { extras.len() } else { 0 };
        if self.types.len() < wanted || self.types.len() > wanted && fixed == takes.len() {
            return Err(self.miscounted(wanted));
        }
        let anchor = self.op.anchor().map_or(Ty::BOOL, |index| self.types[index]);
        for index in self.op.anchor().into_iter().chain(0..fixed) {
            let rule = takes[index].1;
            if !rule.admits(self.module, self.types[index], anchor) {
                let exact = rule.hint(self.module, Some(anchor)).filter(|_| rule != Takes::Counts);
                return wrong(index, exact.map_or_else(|| rule.describe(), |ty| self.module.describe(ty)));
            }
        }
        Ok(anchor)
    }

    fn miscounted(&self, wanted: usize) -> TypeError {
        let (usage, found) = (self.op.usage(), self.types.len());
        TypeError::Other(format!("found {}, wanted {wanted}: `{usage}`", count(found, "operand")))
    }

    fn options_fit(&self) -> Result<(), &'static str> {
        let require = |holds, problem| if holds { Ok(()) } else { Err(problem) };
        match (self.op.info().options, self.imm) {
            (Options::Sync, Imm::Sync(sync)) if sync.scope == Scope::Invocation => require(
                sync.order == Order::Relaxed && self.op.accesses_memory(),
                "only a relaxed atomic can have the scope `invocation`",
            ),
            (Options::Sync, Imm::Sync(sync)) => match self.op {
                Op::AtomicLoad => {
                    require(matches!(sync.order, Order::Relaxed | Order::Acquire), "a load cannot release")
                }
                Op::AtomicStore => {
                    require(matches!(sync.order, Order::Relaxed | Order::Release), "a store cannot acquire")
                }
                Op::Fence => require(sync.order != Order::Relaxed, "a relaxed fence would do nothing"),
                Op::Barrier => {
                    require(sync.scope != Scope::Device, "workgroups cannot wait for each other at a barrier")
                }
                _ => Ok(()),
            },
            (Options::Scan, Imm::Scan(Scan::Cluster(size))) => {
                require(self.op != Op::BallotCount, "`ballot-count` has no clusters")?;
                require(size.is_power_of_two(), "a cluster's size is a power of two")
            }
            (Options::Axis, Imm::Axis(axis)) => require(*axis < 3, "the axes are `:x`, `:y` and `:z`"),
            (Options::None | Options::Axis | Options::Uniform, Imm::None)
            | (Options::Uniform, Imm::Uniform)
            | (Options::Extras, Imm::Extras(_))
            | (Options::Text, Imm::Text(_))
            | (Options::Scan, Imm::Scan(_))
            | (Options::Type, Imm::Type(_))
            | (Options::Components, Imm::Components(_)) => Ok(()),
            (Options::Special, imm) => require(
                match self.op {
                    Op::Call => matches!(imm, Imm::Func(_)),
                    Op::Var => matches!(imm, Imm::Type(_)),
                    Op::Deref => matches!(imm, Imm::Deref(..)),
                    Op::Switch => matches!(imm, Imm::Cases(..)),
                    _ => matches!(imm, Imm::Label(_)),
                },
                "the immediate is of the wrong kind",
            ),
            _ => Err("the immediate is of the wrong kind"),
        }
    }

    fn value(&self, ty: Ty) -> Result<Ty, TypeError> {
        self.module.value_problem(ty).map_or(Ok(ty), |problem| Err(TypeError::Other(problem)))
    }

    /// Checks that the operands are exactly `wanted`.
    fn exactly(&self, wanted: &[Ty], what: &str) -> Result<(), TypeError> {
        if wanted.len() != self.types.len() {
            let found = count(self.types.len(), what);
            return Err(TypeError::Other(format!("found {found}, wanted {}", wanted.len())));
        }
        match wanted.iter().zip(&self.types).position(|(wanted, found)| wanted != found) {
            Some(index) => wrong(index, self.module.describe(wanted[index])),
            None => Ok(()),
        }
    }

    fn custom(&self) -> Result<Vec<ResultTy>, TypeError> {
        let module = self.module;
        let ty = match (self.op, self.imm, &self.types[..]) {
            (Op::Block | Op::If | Op::Switch | Op::Loop, ..) => return Ok(Vec::new()),
            (Op::Call, &Imm::Func(id), _) => {
                let callee = &module.funcs[id];
                if callee.entry.is_some() {
                    return Err(TypeError::Other(format!(
                        "`{}` is an entry point, which cannot be called",
                        callee.name
                    )));
                }
                self.exactly(&callee.params, "argument")?;
                return Ok(callee.results.iter().copied().map(ResultTy::Value).collect());
            }
            (Op::Var, &Imm::Type(ty), initial) => {
                if !initial.is_empty() {
                    self.exactly(&[ty], "value")?;
                }
                if let Some(problem) = crate::storage::memory_problem(module, Pointer::new(Space::Local, ty))
                {
                    return Err(TypeError::Other(problem));
                }
                return Ok(vec![ResultTy::Pointer(Pointer::new(Space::Local, ty))]);
            }
            (op, Imm::Extras(extras), types) => {
                return crate::image::typing::check(module, op, extras, self.operands, types);
            }
            (Op::Print, Imm::Text(text), types) => {
                return match (types.iter().position(|ty| ty.is_pointer()), text.matches("{}").count()) {
                    (Some(index), _) => wrong(index, "a value"),
                    (None, wanted) if wanted > types.len() => Err(TypeError::Other(format!(
                        "found {}, wanted one for each of the {wanted} `{{}}`",
                        count(types.len(), "value")
                    ))),
                    _ => Ok(Vec::new()),
                };
            }
            (Op::Pick, _, &[several, _]) => {
                let several = module.pointer(several).expect("the anchor is a pointer");
                return Ok(vec![ResultTy::Pointer(Pointer { count: None, ..several })]);
            }
            (Op::Deref, &Imm::Deref(ty, _), _) => {
                let pointer =
                    module.pointer(ty).filter(|to| to.space == Space::Physical && to.count.is_none());
                let pointer =
                    pointer.ok_or_else(|| TypeError::Other("it gives a physical pointer".into()))?;
                return crate::storage::memory_problem(module, pointer)
                    .map_or(Ok(vec![ResultTy::Pointer(pointer)]), |problem| Err(TypeError::Other(problem)));
            }
            (Op::PackedDot, _, types) => match types.iter().position(|&ty| ty != Ty::I32 && ty != Ty::U32) {
                Some(index) => return wrong(index, "an i32 or a u32"),
                None if types.contains(&Ty::I32) => Ty::I32,
                None => Ty::U32,
            },
            (Op::At, _, &[base, ..]) => {
                let base = module.pointer(base).expect("the anchor is a pointer");
                self.path(base.pointee, self.types.len())?;
                return Ok(vec![ResultTy::Pointer(module.follow(base, &self.operands[1..]))]);
            }
            (Op::Extract, _, &[composite, ..]) => self.path(composite, self.types.len())?,
            (Op::Insert, _, &[composite, .., member]) => {
                let last = self.types.len() - 1;
                let wanted = self.path(composite, last)?;
                if member == wanted { composite } else { return wrong(last, module.describe(wanted)) }
            }
            (Op::Insert, ..) => return Err(self.miscounted(3)),
            (Op::Make, &Imm::Type(ty @ (Ty::Matrix(..) | Ty::Array(_) | Ty::Struct(_))), _) => {
                self.exactly(&Vec::from_iter(module.member_tys(self.value(ty)?)), "member")?;
                ty
            }
            (Op::Make, ..) => {
                return Err(TypeError::Other(
                    "`make` builds a matrix, array or struct; for a vector, use `vector`".into(),
                ));
            }
            (Op::Vector, ..) => self.vector()?,
            (Op::Swizzle, Imm::Components(chosen), &[ty]) => match ty {
                _ if !(2..=4).contains(&chosen.len()) => {
                    return Err(TypeError::Other(
                        "a swizzle names 2 to 4 components; for one, use `extract`".into(),
                    ));
                }
                Ty::Vector(length, scalar) if chosen.iter().all(|&component| component < length) => {
                    Ty::Vector(chosen.len() as u8, scalar)
                }
                _ => return wrong(0, "a vector that has those components"),
            },
            (Op::Convert, &Imm::Type(Ty::Scalar(to)), &[from]) => from.with_scalar(to),
            (Op::Convert, ..) => {
                return Err(TypeError::Other(
                    "name a scalar type: a vector is converted component by component".into(),
                ));
            }
            (Op::Bitcast, &Imm::Type(to), &[from]) => {
                if !Takes::Number.admits(module, to, to) {
                    return Err(TypeError::Other(format!(
                        "found {}, wanted {}",
                        module.describe(to),
                        Takes::Number.describe()
                    )));
                }
                let bits =
                    |ty: Ty| ty.components().map_or(0, |(scalar, length)| scalar.bits() * u32::from(length));
                if bits(from) == bits(to) { to } else { return wrong(0, format!("{} bits", bits(to))) }
            }
            (Op::MatMul, _, &[left, right]) => match (left, right) {
                (Ty::Matrix(inner, rows, scalar), Ty::Matrix(columns, n, _)) if n == inner => {
                    Ty::Matrix(columns, rows, scalar)
                }
                (Ty::Matrix(inner, rows, scalar), Ty::Vector(n, _)) if n == inner => Ty::Vector(rows, scalar),
                (Ty::Vector(inner, scalar), Ty::Matrix(columns, n, _)) if n == inner => {
                    Ty::Vector(columns, scalar)
                }
                (Ty::Matrix(inner, ..), _) => {
                    return wrong(1, format!("a vector or matrix with {inner} rows"));
                }
                _ => return wrong(1, format!("a matrix with {} rows", module.scalar_count(left))),
            },
            (Op::Outer, _, &[Ty::Vector(rows, scalar), Ty::Vector(columns, _)]) => {
                Ty::Matrix(columns, rows, scalar)
            }
            (Op::Outer, ..) => return wrong(1, "a vector"),
            (Op::Transpose, _, &[Ty::Matrix(columns, rows, scalar)]) => Ty::Matrix(rows, columns, scalar),
            _ => unreachable!("`{}` has no typing rule of its own", self.op),
        };
        Ok(vec![ResultTy::Value(ty)])
    }

    fn vector(&self) -> Result<Ty, TypeError> {
        let scalar = self.types.first().and_then(|ty| ty.scalar()).unwrap_or(Scalar::F32);
        let mut length = 0;
        for (index, ty) in self.types.iter().enumerate() {
            match ty.components() {
                Some((found, components)) if found == scalar => length += usize::from(components),
                _ => return wrong(index, format!("{} or a vector of {scalar}", a(scalar))),
            }
        }
        match length {
            2..=4 if self.types.len() > 1 => Ok(Ty::Vector(length as u8, scalar)),
            _ => Err(TypeError::Other(format!(
                "found {} in {}, wanted 2 to 4 in at least 2",
                count(length, "component"),
                count(self.types.len(), "operand")
            ))),
        }
    }

    /// The type that operands `1..end` lead to from `ty`.
    fn path(&self, mut ty: Ty, end: usize) -> Result<Ty, TypeError> {
        let module = self.module;
        if end < 2 {
            return Err(TypeError::Other(format!("the path is empty: `{}`", self.op.usage())));
        }
        for index in 1..end {
            if !Takes::Index.admits(module, self.types[index], ty) {
                return wrong(index, "an integer index");
            }
            let may_vary = match ty {
                Ty::Scalar(_) | Ty::Pointer(_) | Ty::Handle(_) => {
                    return wrong(
                        index,
                        format!("the path to end, as {} has no members", module.describe(ty)),
                    );
                }
                Ty::Vector(..) => true,
                Ty::Matrix(..) | Ty::Array(_) => self.op == Op::At,
                Ty::Struct(_) => false,
            };
            let members = module.member_count(ty).unwrap_or(0);
            if !may_vary && module.known_index(self.operands[index]).is_none_or(|known| known >= members) {
                return match ty {
                    Ty::Struct(_) => {
                        wrong(index, format!("a field of {}, as a keyword", module.describe(ty)))
                    }
                    _ => {
                        wrong(index, format!("a literal below {members}; only memory takes a computed index"))
                    }
                };
            }
            ty =
                module.member_ty(ty, module.path_index(ty, self.operands[index])).expect("the member exists");
        }
        Ok(ty)
    }
}

impl TypeError {
    /// The message, naming the operand as its author did.
    pub fn message(&self, module: &Module, body: &Body, op: Op, operands: &[Value]) -> String {
        match self {
            Self::Other(problem) => format!("in `{op}`: {problem}"),
            Self::Operand { index, wanted } => {
                let found = module.describe_value(body, operands[*index]);
                format!("in `{op}`: found {found}, wanted {wanted}")
            }
        }
    }
}

impl Module {
    /// A value for use in a sentence: "`n`, a u32,".
    pub fn describe_value(&self, body: &Body, value: Value) -> String {
        let ty = self.describe(self.ty(body, value));
        self.name_of(body, value).map_or(ty.clone(), |name| format!("`{name}` ({ty})"))
    }
}
