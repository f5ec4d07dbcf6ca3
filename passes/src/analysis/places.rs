//! Where each pointer points, and what may change the memory there.
//!
//! A script or an application may bind any two buffers to the same memory, so all that the host supplies is one class.

use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{Body, Effect, Group, Imm, Inst, Local, Module, Op, Space, Value};

/// Memory of one class never overlaps that of another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Class {
    Variable(Local),
    Global(Value),
    /// All of a space that one of the function's parameters points into.
    Behind(Space),
    Host,
}

#[derive(Clone)]
pub(crate) struct Place {
    /// A global, a variable, a parameter, or the result of a `pick`, a `deref` or a `texel`.
    pub base: Value,
    pub path: Vec<Value>,
    pub space: Space,
    pub class: Class,
    /// Whether each access must be made, since it may be how invocations speak to each other.
    pub is_volatile: bool,
    /// Whether it holds the same for as long as the invocation runs.
    pub is_steady: bool,
}

impl Place {
    pub fn overlaps(&self, other: &Self, module: &Module) -> bool {
        let differ = |(&a, &b)| module.known_index(a).zip(module.known_index(b)).is_some_and(|(a, b)| a != b);
        self.class == other.class
            && (self.base != other.base || !self.path.iter().zip(&other.path).any(differ))
    }

    /// The rest of the way to `part`, if that is surely inside this.
    pub fn way_to<'a>(&self, part: &'a Self) -> Option<&'a [Value]> {
        part.path.strip_prefix(&self.path[..]).filter(|_| self.base == part.base)
    }
}

pub(crate) struct Places(FxHashMap<Value, Place>);

impl Places {
    pub fn of(module: &Module, body: &Body) -> Self {
        let passed = body.region.params.iter().filter_map(|&param| module.pointer(body.locals[param].ty));
        let passed = Vec::from_iter(passed.map(|pointer| pointer.space));
        let mut has_aliases = None;
        let mut place = |base: Value, is_volatile: bool| {
            let space = module.pointer_of(body, base).space;
            let class = match space {
                _ if space.has_binding() || matches!(space, Space::Physical | Space::Texel) => Class::Host,
                _ if passed.contains(&space) => Class::Behind(space),
                _ => Class::Global(base),
            };
            let is_fixed = match space {
                Space::Uniform => {
                    !*has_aliases.get_or_insert_with(|| module.globals.values().any(|own| own.aliased))
                }
                _ => matches!(space, Space::PushConstant | Space::Input),
            };
            Place { base, path: Vec::new(), space, class, is_volatile, is_steady: is_fixed && !is_volatile }
        };
        let mut places = FxHashMap::default();
        for &param in &body.region.params {
            if let Some(pointer) = module.pointer(body.locals[param].ty) {
                places.insert(param.into(), place(param.into(), !pointer.space.is_per_lane()));
            }
        }
        body.region.walk(&mut |inst| {
            for &operand in &inst.operands {
                if let Value::Global(id) = operand {
                    let global = &module.globals[id];
                    places
                        .entry(operand)
                        .or_insert_with(|| place(operand, global.volatile || global.coherent));
                }
            }
            let made = match (inst.op, &inst.imm) {
                (Op::Var, _) => {
                    Place { class: Class::Variable(inst.results[0]), ..place(inst.result(), false) }
                }
                (Op::At, _) => {
                    let whole: &Place = &places[&inst.operands[0]];
                    Place { path: [&whole.path, &inst.operands[1..]].concat(), ..whole.clone() }
                }
                (Op::Pick | Op::Texel, _) => place(inst.result(), places[&inst.operands[0]].is_volatile),
                (_, &Imm::Deref(_, is_volatile)) => place(inst.result(), is_volatile),
                _ => return,
            };
            places.insert(inst.result(), made);
        });
        Self(places)
    }

    pub fn get(&self, pointer: Value) -> Option<&Place> {
        self.0.get(&pointer)
    }

    /// The place that an instruction's first operand points to.
    pub fn accessed(&self, inst: &Inst) -> Option<&Place> {
        self.get(*inst.operands.first()?)
    }

    pub fn is_steady_load(&self, inst: &Inst) -> bool {
        inst.op == Op::Load && self.accessed(inst).is_some_and(|place| place.is_steady)
    }
}

/// The memory that some instructions may change, or show to others.
#[derive(Clone, Default)]
pub(crate) struct Reach {
    classes: FxHashSet<Class>,
    /// All that other invocations can get at.
    shared: bool,
    /// All but the function's own variables.
    outside: bool,
}

impl Reach {
    /// That of one instruction, without what is inside it.
    pub fn of(inst: &Inst, places: &Places) -> Self {
        let (shared, outside) = match inst.op.effect() {
            Effect::Calls => (true, true),
            Effect::Atomic | Effect::Synchronises => (true, false),
            Effect::Writes => (inst.op.group() == Group::Stage, false),
            // Lanes that go in step often rely on that, though nothing promises it.
            Effect::Convergent => return Self { shared: inst.op.involves_subgroups(), ..Self::default() },
            _ => return Self::default(),
        };
        let pointers = inst.operands.iter().filter_map(|&operand| places.get(operand));
        Self { classes: pointers.map(|place| place.class).collect(), shared, outside }
    }

    pub fn add(&mut self, other: &Self) {
        self.classes.extend(&other.classes);
        self.shared |= other.shared;
        self.outside |= other.outside;
    }

    pub fn includes(&self, place: &Place) -> bool {
        self.classes.contains(&place.class)
            || self.shared && !place.space.is_per_lane()
            || self.outside && !matches!(place.class, Class::Variable(_))
    }
}
