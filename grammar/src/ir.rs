//! The IR: structured SSA.
//!
//! Control flow is a tree. A construct (`block`, `if`, `switch`, `loop`) is an instruction that owns
//! regions and has results; every region ends in a terminator, and `exit` and `continue` name the
//! construct that they mean. So there are no phis, scope is lexical, and a definition comes before its
//! uses in any walk. Lanes that enter a construct together and leave to it go on together.
//!
//! Instructions are owned by their region, which lets a pass take a list apart and build the next.
//! Whatever is shared (values, labels, types, functions) is a typed handle into an arena.

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};
use indexmap::IndexSet;

use crate::{
    Array, Derivative, Diagnostic, Entry, Explicit, Extra, Interface, Op, Pointer, Scalar, Span, Stage,
    Struct, StructId, Ty, Word, words,
};

/// The names of a vector's components, and of a dispatch's dimensions.
pub const AXES: [&str; 4] = ["x", "y", "z", "w"];

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);
        entity_impl!($name, $prefix);
    )*};
}

handles! {
    FuncId "func";
    GlobalId "global";
    ConstantId "constant";
    LiteralId "literal";
    /// A parameter, or an instruction's result.
    Local "local";
    /// A construct, as the target of an `exit` or `continue`.
    Label "label";
}

#[derive(Clone, Debug, Default)]
pub struct Module {
    pub name: String,
    /// The freedom of instructions whose text names none.
    pub floats: Floats,
    pub structs: PrimaryMap<StructId, Struct>,
    pub constants: PrimaryMap<ConstantId, Constant>,
    pub globals: PrimaryMap<GlobalId, Global>,
    pub funcs: PrimaryMap<FuncId, Func>,
    /// What the reader found suspect in the module's text. A module that was not read from text has none.
    pub reader_warnings: Vec<Diagnostic>,
    /// Whether a volatile `deref` stands for an access that is not coherent in the SPIR-V that it was imported from.
    pub has_incoherent_volatile_derefs: bool,
    pub(crate) arrays: IndexSet<Array>,
    pub(crate) pointers: IndexSet<Pointer>,
    pub(crate) layouts: IndexSet<Explicit>,
    literals: IndexSet<Literal>,
}

/// An operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    Local(Local),
    Literal(LiteralId),
    Constant(ConstantId),
    /// A pointer to the global.
    Global(GlobalId),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Literal {
    pub ty: Ty,
    /// The bits of each scalar, or none for an undefined value.
    pub scalars: Option<Vec<u64>>,
}

/// A named literal. One with a `spec_id` is a specialization constant, and its value only a default.
#[derive(Clone, Debug)]
pub struct Constant {
    pub name: String,
    pub value: LiteralId,
    pub spec_id: Option<u32>,
    /// How its value is computed from earlier constants, if it is: a body that returns one scalar.
    pub formula: Option<Body>,
    /// Whether something outside the module sets it, so that no pass may fix its value.
    pub is_pinned: bool,
    pub span: Span,
}

impl Constant {
    /// Whether specialising the module may change it.
    pub fn varies(&self) -> bool {
        self.spec_id.is_some() || self.formula.is_some()
    }
}

#[derive(Clone, Debug)]
pub struct Global {
    pub name: String,
    /// A pointer type, which gives the space, the layout and the access.
    pub ty: Ty,
    /// For a buffer, a uniform, an image or a sampler.
    pub binding: Option<Binding>,
    /// For a push constant: where it lies among the others.
    pub offset: Option<u32>,
    /// Whether its memory may also be reached through another global.
    pub aliased: bool,
    /// For a private.
    pub initial: Option<LiteralId>,
    /// For a private or workgroup memory, which may be too large for a literal: whether it starts as zeros.
    pub zeroed: bool,
    /// Whether writes to it are meant to be seen by other invocations of the same dispatch.
    pub coherent: bool,
    /// Whether some of its members or accesses are not coherent in the SPIR-V that it was imported from.
    pub has_incoherent_accesses: bool,
    /// Whether no barrier or atomic orders its loads and stores, so that each element is for one invocation alone.
    pub unshared: bool,
    /// Whether every access must really be made.
    pub volatile: bool,
    /// For an input or an output.
    pub interface: Interface,
    /// For a subpass input: which of the subpass's attachments it is.
    pub attachment: Option<u32>,
    /// Whether something outside the module names it, so that no pass may remove it.
    pub is_pinned: bool,
    pub span: Span,
}

impl Global {
    pub fn new(name: impl Into<String>, ty: Ty, span: Span) -> Self {
        let (binding, offset, aliased, initial, zeroed, coherent, unshared, volatile, interface, attachment) =
            Default::default();
        Self {
            name: name.into(),
            ty,
            binding,
            offset,
            aliased,
            initial,
            zeroed,
            coherent,
            has_incoherent_accesses: false,
            unshared,
            volatile,
            interface,
            attachment,
            is_pinned: false,
            span,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Binding {
    pub set: u32,
    pub index: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Func {
    pub name: String,
    pub params: Vec<Ty>,
    pub results: Vec<Ty>,
    pub entry: Option<Entry>,
    /// Whether something outside the module calls it, so that no pass may remove it.
    pub is_pinned: bool,
    /// If it is declared to be a derivative, and a pass has yet to give it its real body.
    pub derivative: Option<Derivative>,
    pub body: Body,
    pub span: Span,
}

#[derive(Clone, Debug, Default)]
pub struct Body {
    pub locals: PrimaryMap<Local, LocalData>,
    pub labels: PrimaryMap<Label, Option<String>>,
    /// Its parameters are the function's.
    pub region: Region,
}

#[derive(Clone, Debug)]
pub struct LocalData {
    pub ty: Ty,
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Region {
    /// Only a function and a loop have any.
    pub params: Vec<Local>,
    /// The last one, and no other, is a terminator.
    pub insts: Vec<Inst>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Inst {
    pub op: Op,
    pub imm: Imm,
    pub floats: Floats,
    pub operands: Vec<Value>,
    pub results: Vec<Local>,
    pub regions: Vec<Region>,
    pub span: Span,
}

/// What an instruction knows before it runs. Its operation decides which kind it has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Imm {
    #[default]
    None,
    /// A construct's own label, or the one that a terminator names.
    Label(Label),
    /// A switch's label, and the selectors for each region but the last, which is the default.
    Cases(Label, Vec<Vec<u64>>),
    Func(FuncId),
    Type(Ty),
    Axis(u8),
    Components(Vec<u8>),
    Sync(Sync),
    Scan(Scan),
    /// The keywords of an image operation's last operands, in order.
    Extras(Vec<Extra>),
    /// That a `pick`'s index is the same in the whole workgroup or draw.
    Uniform,
    /// The pointer type that a `deref` gives, and whether every access through it must really be made.
    Deref(Ty, bool),
    /// What a `print`, an `assert` or a `warn` says.
    Text(String),
}

words! {
    /// How much freedom a compiler has with an instruction's floats.
    #[derive(Default)]
    pub enum Floats {
        /// IEEE 754, to nearest even, each operation on its own.
        #[default]
        Strict = "strict",
        /// Vulkan's default: any rewrite of real arithmetic, and no care for NaN, infinity or -0.
        Fast = "fast",
        /// The same, and as little precision as an f16 has: GLSL's `mediump`.
        Relaxed = "relaxed",
    }
}

/// Whom and what an atomic, a barrier or a fence synchronises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sync {
    pub scope: Scope,
    pub order: Order,
    pub memory: Memories,
}

impl Sync {
    /// What a `warp-barrier` does.
    pub const WARP: Self =
        Self { scope: Scope::Subgroup, order: Order::AcquireRelease, memory: Memories::ALL };
}

words! {
    pub enum Scope {
        Invocation = "invocation",
        Subgroup = "subgroup",
        Workgroup = "workgroup",
        Device = "device",
    }
}

words! {
    pub enum Order {
        Relaxed = "relaxed",
        Acquire = "acquire",
        Release = "release",
        AcquireRelease = "acquire-release",
    }
}

impl Order {
    pub fn acquires(self) -> bool {
        matches!(self, Self::Acquire | Self::AcquireRelease)
    }

    pub fn releases(self) -> bool {
        matches!(self, Self::Release | Self::AcquireRelease)
    }
}

words! {
    pub enum Memory {
        Buffer = "buffer",
        Workgroup = "workgroup",
        Image = "image",
    }
}

/// The accesses that an [`Order`] applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Memories(u8);

impl Memories {
    pub const ALL: Self = Self(0b111);

    pub fn has(self, memory: Memory) -> bool {
        self.0 >> memory as u8 & 1 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Memory> {
        Memory::ALL.iter().copied().filter(move |&memory| self.has(memory))
    }
}

impl FromIterator<Memory> for Memories {
    fn from_iter<I: IntoIterator<Item = Memory>>(memories: I) -> Self {
        Self(memories.into_iter().fold(0, |set, memory| set | 1 << memory as u8))
    }
}

/// Which lanes of its subgroup each lane combines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Scan {
    #[default]
    Reduce,
    Inclusive,
    Exclusive,
    Cluster(u8),
}

impl Module {
    pub fn new(name: &str, floats: Floats) -> Self {
        Self { name: name.to_owned(), floats, ..Self::default() }
    }

    /// A copy with everything but its functions.
    pub fn declarations(&self) -> Self {
        Self {
            name: self.name.clone(),
            floats: self.floats,
            structs: self.structs.clone(),
            constants: self.constants.clone(),
            globals: self.globals.clone(),
            funcs: PrimaryMap::new(),
            reader_warnings: Vec::new(),
            has_incoherent_volatile_derefs: self.has_incoherent_volatile_derefs,
            arrays: self.arrays.clone(),
            pointers: self.pointers.clone(),
            layouts: self.layouts.clone(),
            literals: self.literals.clone(),
        }
    }

    pub fn intern(&mut self, literal: Literal) -> LiteralId {
        LiteralId::new(self.literals.insert_full(literal).0)
    }

    pub fn literal(&self, id: LiteralId) -> &Literal {
        &self.literals[id.index()]
    }

    pub fn composite(&mut self, ty: Ty, scalars: Vec<u64>) -> Value {
        Value::Literal(self.intern(Literal { ty, scalars: Some(scalars) }))
    }

    /// A literal with the same `bits` in every scalar.
    pub fn splat(&mut self, ty: impl Into<Ty>, bits: u64) -> Value {
        let ty = ty.into();
        self.composite(ty, vec![bits; self.scalar_count(ty) as usize])
    }

    pub fn undefined(&mut self, ty: Ty) -> Value {
        Value::Literal(self.intern(Literal { ty, scalars: None }))
    }

    /// The literal behind `value` as the module is now specialised.
    pub fn current(&self, value: Value) -> Option<&Literal> {
        match value {
            Value::Literal(id) => Some(self.literal(id)),
            Value::Constant(id) => Some(self.literal(self.constants[id].value)),
            Value::Local(_) | Value::Global(_) => None,
        }
    }

    /// The scalars of `value` if they are the same however the module is specialised.
    pub fn known(&self, value: Value) -> Option<&[u64]> {
        let is_spec = matches!(value, Value::Constant(id) if self.constants[id].varies());
        self.current(value).filter(|_| !is_spec)?.scalars.as_deref()
    }

    /// A known integer as an index. One that no type could hold comes out as `u32::MAX`.
    pub fn known_index(&self, value: Value) -> Option<u32> {
        let scalar = self.current(value)?.ty.scalar()?;
        Some(u32::try_from(scalar.to_i128(self.known(value)?[0])).unwrap_or(u32::MAX))
    }

    pub fn ty(&self, body: &Body, value: Value) -> Ty {
        match value {
            Value::Local(local) => body.locals[local].ty,
            Value::Literal(id) => self.literal(id).ty,
            Value::Constant(id) => self.literal(self.constants[id].value).ty,
            Value::Global(id) => self.globals[id].ty,
        }
    }

    /// The type of a value that is known to be a scalar, or to be made of one kind of scalar.
    pub fn scalar_of(&self, body: &Body, value: Value) -> Scalar {
        self.ty(body, value).scalar().expect("the value is a scalar, vector or matrix")
    }

    /// The type of a value that is known to be a pointer.
    pub fn pointer_of(&self, body: &Body, value: Value) -> Pointer {
        self.pointer(self.ty(body, value)).expect("the value is a pointer")
    }

    pub fn global_pointer(&self, id: GlobalId) -> Pointer {
        self.pointer(self.globals[id].ty).expect("a global's type is a pointer")
    }

    pub fn name_of<'a>(&'a self, body: &'a Body, value: Value) -> Option<&'a str> {
        match value {
            Value::Local(local) => body.locals[local].name.as_deref(),
            Value::Literal(_) => None,
            Value::Constant(id) => Some(&self.constants[id].name),
            Value::Global(id) => Some(&self.globals[id].name),
        }
    }

    pub fn func_named(&self, name: &str) -> Option<FuncId> {
        self.funcs.iter().find(|(_, func)| func.name == name).map(|(id, _)| id)
    }

    pub fn spec_constant_named(&self, name: &str) -> Option<ConstantId> {
        self.constants
            .iter()
            .find(|(_, constant)| constant.name == name && constant.spec_id.is_some())
            .map(|(id, _)| id)
    }

    pub fn global_named(&self, name: &str) -> Option<GlobalId> {
        self.globals.iter().find(|(_, global)| global.name == name).map(|(id, _)| id)
    }

    /// A name for a new definition of any kind, as near to `wanted` as is free.
    pub fn unused_name(&self, wanted: &str) -> String {
        let wanted = crate::syntax::symbol(wanted);
        let names =
            self.funcs.values().map(|own| &own.name).chain(self.globals.values().map(|own| &own.name));
        let names = names
            .chain(self.constants.values().map(|own| &own.name))
            .chain(self.structs.values().map(|own| &own.name));
        let taken = rustc_hash::FxHashSet::from_iter(names.filter(|name| name.starts_with(&wanted)));
        let mut choices =
            (0..).map(|suffix| if suffix == 0 { wanted.clone() } else { format!("{wanted}.{suffix}") });
        choices.find(|name| !taken.contains(name)).expect("some name is free")
    }

    /// The entry points of every stage.
    pub fn entries(&self) -> impl Iterator<Item = FuncId> {
        self.funcs.keys().filter(|&id| self.funcs[id].entry.is_some())
    }

    pub fn entry(&self, func: FuncId) -> &Entry {
        self.funcs[func].entry.as_ref().expect("the function is an entry point")
    }

    pub fn kernels(&self) -> impl Iterator<Item = FuncId> {
        self.entries().filter(|&id| self.entry(id).stage == Stage::Compute)
    }

    pub fn workgroup_size(&self, kernel: FuncId) -> [u32; 3] {
        self.entry(kernel).workgroup.map(|length| self.length(length).unwrap_or(0))
    }

    /// The name that an application knows an entry point by.
    pub fn export(&self, entry: FuncId) -> &str {
        self.entry(entry).export.as_ref().unwrap_or(&self.funcs[entry].name)
    }
}

impl Body {
    pub fn local(&mut self, ty: Ty) -> Local {
        self.locals.push(LocalData { ty, name: None })
    }

    pub fn use_counts(&self) -> SecondaryMap<Local, u32> {
        let mut uses = SecondaryMap::new();
        self.region.walk(&mut |inst| inst.local_operands().for_each(|local| uses[local] += 1));
        uses
    }

    /// Drops whatever follows a construct that nothing exits, as the verifier requires.
    pub fn prune_unreachable(&mut self) {
        fn prune(region: &mut Region, exited: &mut SecondaryMap<Label, bool>) {
            for index in 0..region.insts.len() {
                let inst = &mut region.insts[index];
                inst.regions.iter_mut().for_each(|inner| prune(inner, exited));
                if inst.op == Op::Exit {
                    exited[inst.label()] = true;
                } else if inst.op.is_construct() && !exited[inst.label()] {
                    inst.results.clear();
                    let end = Inst::new(Op::Unreachable, Imm::None, Vec::new(), inst.span);
                    region.insts.truncate(index + 1);
                    return region.insts.push(end);
                } else if inst.op.is_terminator() {
                    return region.insts.truncate(index + 1);
                }
            }
        }
        prune(&mut self.region, &mut SecondaryMap::new());
    }
}

impl Region {
    /// Visits every instruction, a construct before those inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Inst)) {
        for inst in &self.insts {
            visit(inst);
            inst.regions.iter().for_each(|region| region.walk(visit));
        }
    }

    pub fn walk_mut(&mut self, visit: &mut impl FnMut(&mut Inst)) {
        for inst in &mut self.insts {
            visit(inst);
            inst.regions.iter_mut().for_each(|region| region.walk_mut(visit));
        }
    }

    pub fn any(&self, test: &impl Fn(&Inst) -> bool) -> bool {
        self.insts.iter().any(|inst| test(inst) || inst.regions.iter().any(|region| region.any(test)))
    }

    pub fn terminator(&self) -> &Inst {
        self.insts.last().expect("a region ends in a terminator")
    }
}

impl Inst {
    pub fn new(op: Op, imm: Imm, operands: Vec<Value>, span: Span) -> Self {
        Self { op, imm, floats: Floats::Strict, operands, results: Vec::new(), regions: Vec::new(), span }
    }

    /// The label of a construct, an `exit` or a `continue`.
    pub fn label(&self) -> Label {
        match self.imm {
            Imm::Label(label) | Imm::Cases(label, _) => label,
            _ => panic!("`{}` has no label", self.op),
        }
    }

    pub fn exits(&self, label: Label) -> bool {
        self.op == Op::Exit && self.label() == label
    }

    pub fn continues(&self, label: Label) -> bool {
        self.op == Op::Continue && self.label() == label
    }

    /// If this is `(when condition (exit ...))`, or the same with another terminator, that terminator.
    pub fn guarded(&self) -> Option<&Inst> {
        let (Op::If, [then, otherwise]) = (self.op, &self.regions[..]) else { return None };
        let ([jump], [rejoin]) = (&then.insts[..], &otherwise.insts[..]) else { return None };
        (self.results.is_empty() && rejoin.exits(self.label()) && !jump.exits(self.label())).then_some(jump)
    }

    /// Which region an `if` or a `switch` runs when its operand has these bits.
    pub fn region_taken(&self, bits: u64) -> usize {
        match self.op {
            Op::If => usize::from(bits == 0),
            _ => self.cases().iter().position(|case| case.contains(&bits)).unwrap_or(self.cases().len()),
        }
    }

    /// The one region of a construct that exits to it, if there is just one.
    pub fn only_arm_that_rejoins(&self) -> Option<usize> {
        let rejoins =
            |arm: &Region| arm.terminator().exits(self.label()) || arm.any(&|jump| jump.exits(self.label()));
        let mut arms = self.regions.iter().enumerate().filter(|(_, arm)| rejoins(arm));
        arms.next().filter(|_| arms.next().is_none()).map(|(index, _)| index)
    }

    pub fn callee(&self) -> Option<FuncId> {
        if let Imm::Func(id) = self.imm { Some(id) } else { None }
    }

    pub fn sync(&self) -> Sync {
        if let Imm::Sync(sync) = self.imm { sync } else { panic!("`{}` does not synchronise", self.op) }
    }

    pub fn scan(&self) -> Scan {
        if let Imm::Scan(scan) = self.imm { scan } else { Scan::Reduce }
    }

    pub fn text(&self) -> &str {
        if let Imm::Text(text) = &self.imm { text } else { "" }
    }

    pub fn cases(&self) -> &[Vec<u64>] {
        if let Imm::Cases(_, cases) = &self.imm { cases } else { &[] }
    }

    pub fn result(&self) -> Value {
        Value::Local(self.results[0])
    }

    pub fn local_operands(&self) -> impl Iterator<Item = Local> {
        self.operands.iter().filter_map(|operand| operand.local())
    }
}

impl Value {
    pub fn local(self) -> Option<Local> {
        if let Self::Local(local) = self { Some(local) } else { None }
    }
}

impl From<Local> for Value {
    fn from(local: Local) -> Self {
        Self::Local(local)
    }
}
