//! Buffers, variables, workgroup memory and atomics. A global is made when it is first wanted, and so is each of its fields.

use sxir_grammar::{
    Binding, Effect, Explicit, Global, GlobalId, Imm, Layout, Length, Memories, Memory, Op, Order, Pointer,
    Scalar, Scope, Shape, Space, Span, Struct, StructId, Sync, Ty, Value, Word,
};
use sxir_interp::{Bound, Buffer};

use super::Generator;
use super::mix::Draw;

/// Fields that the push constants may have, each of at most 32 bytes.
const MOST_PUSHED: usize = 4;
/// Few enough for any real device.
const MOST_BUFFERS: usize = 7;

#[derive(Default)]
pub(super) struct Globals {
    /// Each a struct, or an array with one for each invocation.
    records: Vec<(&'static str, GlobalId, StructId)>,
    pub privates: Vec<Value>,
}

impl Generator<'_> {
    fn global(&mut self, name: &str, pointer: Pointer) -> GlobalId {
        let (module, layout) = (
            &mut *self.b.module,
            self.random.among(&[Layout::Std430, Layout::Std430, Layout::Std140, Layout::Scalar]),
        );
        let is_free = pointer.space == Space::Buffer && pointer.layout == Layout::Std430;
        let ty =
            module.pointer_ty(Pointer { layout: if is_free { layout } else { pointer.layout }, ..pointer });
        let index = module.globals.values().filter(|global| global.binding.is_some()).count() as u32;
        let (binding, offset) = (
            pointer.space.has_binding().then_some(Binding { set: 0, index }),
            (pointer.space == Space::PushConstant).then_some(0),
        );
        module.globals.push(Global {
            binding,
            offset,
            ..Global::new(module.unused_name(name), ty, Span::default())
        })
    }

    fn has_room(&self) -> bool {
        self.b.module.globals.values().filter(|global| global.binding.is_some()).count() < MOST_BUFFERS
    }

    fn record(&mut self, name: &'static str, space: Space) -> (GlobalId, StructId) {
        if let Some(&(_, global, id)) = self.memory.records.iter().find(|(own, ..)| *own == name) {
            return (global, id);
        }
        let id = self.b.module.structs.push(Struct {
            name: name[..1].to_uppercase() + &name[1..],
            fields: Vec::new(),
            span: Span::default(),
        });
        let pointee = if space == Space::Buffer {
            self.b.module.array_ty(Ty::Struct(id), Length::Runtime)
        } else {
            Ty::Struct(id)
        };
        let usual = Pointer::new(space, pointee);
        let global = self.global(name, Pointer { read_only: usual.read_only || name == "in", ..usual });
        self.memory.records.push((name, global, id));
        (global, id)
    }

    /// A pointer to a new field of a record; in a buffer, of the element at `index`.
    fn field(&mut self, (global, id): (GlobalId, StructId), index: Option<Value>, ty: Ty) -> Value {
        let fields = &mut self.b.module.structs[id].fields;
        let field = fields.len() as u32;
        fields.push((format!("m{field}"), ty));
        let path =
            Vec::from_iter([Value::Global(global)].into_iter().chain(index).chain([self.b.index(field)]));
        self.b.op(Op::At, &path)
    }

    pub(super) fn input(&mut self, ty: Ty) -> Value {
        let record = self.record("in", Space::Buffer);
        let place = self.field(record, self.index, ty);
        if ty == Ty::U32 && self.random.percent(2) {
            self.b.op(Op::ArrayLength, &[Value::Global(record.0)])
        } else {
            self.b.op(Op::Load, &[place])
        }
    }

    pub(super) fn parameter(&mut self, ty: Ty) -> Value {
        let pushed = self
            .memory
            .records
            .iter()
            .find(|(name, ..)| *name == "pushed")
            .map_or(0, |&(.., id)| self.b.module.structs[id].fields.len());
        let place = match ty {
            Ty::Matrix(_, _, scalar) if self.has_room() => {
                let across = self
                    .b
                    .module
                    .explicit_layout(Explicit::Stride(4 * scalar.bytes().max(4), Layout::Scalar));
                let layout = self.b.module.explicit_layout(Explicit::Stride(scalar.bytes(), across));
                Value::Global(self.global(
                    "row-major",
                    Pointer { layout, read_only: true, ..Pointer::new(Space::Buffer, ty) },
                ))
            }
            _ if ty.components().is_some() && pushed < MOST_PUSHED && self.random.bool() => {
                let record = self.record("pushed", Space::PushConstant);
                self.field(record, None, ty)
            }
            _ => {
                let record = self.record("uniforms", Space::Uniform);
                self.field(record, None, ty)
            }
        };
        self.b.op(Op::Load, &[place])
    }

    /// Where it may be stored again and again, each integer is mixed in with those before.
    pub(super) fn output(&mut self, value: Value) {
        let mut value = if self.b.ty(value).scalar() == Some(Scalar::Bool) {
            self.b.convert(value, Scalar::U32)
        } else {
            value
        };
        let (record, ty) = (self.record("out", Space::Buffer), self.b.ty(value));
        let place = self.field(record, self.index, ty);
        if self.scope.repeats && ty.scalar().is_some_and(Scalar::is_integer) {
            let old = self.b.op(Op::Load, &[place]);
            value = self.b.op(Op::Sub, &[value, old]);
        }
        self.b.store(place, value);
    }

    pub(super) fn variable_of(&mut self, ty: Ty) -> Value {
        let initial = self.value(ty);
        let variable = self.b.typed(Op::Var, ty, &[initial]);
        self.offer(variable);
        variable
    }

    pub(super) fn variable(&mut self) -> Value {
        let ty = self.any_type();
        let variable = match self.random.u8(..5) {
            0 => {
                let (id, Value::Literal(initial)) =
                    (self.global("own", Pointer::new(Space::Private, ty)), self.literal(ty))
                else {
                    unreachable!("it is a literal")
                };
                self.b.module.globals[id].initial = Some(initial);
                self.memory.privates.push(Value::Global(id));
                Value::Global(id)
            }
            1 | 2 => {
                let record = self.record("out", Space::Buffer);
                self.field(record, self.index, ty)
            }
            _ => return self.variable_of(ty),
        };
        self.offer(variable);
        variable
    }

    /// A variable, or some part of one.
    fn place(&mut self) -> Value {
        let whole =
            self.random.one_of(self.scope.variables.iter().copied()).unwrap_or_else(|| self.variable());
        let (mut ty, mut path) = (self.b.pointer(whole).pointee, vec![whole]);
        while let Some(count) = self.b.module.member_count(ty).filter(|_| self.random.percent(70)) {
            let field = self.random.u32(..count);
            path.push(if let Ty::Struct(_) = ty { self.b.index(field) } else { self.index_below(count) });
            ty = self.b.module.member_ty(ty, field).expect("it has that member");
        }
        if path.len() == 1 { whole } else { self.b.op(Op::At, &path) }
    }

    pub(super) fn load(&mut self) {
        let place = self.place();
        let value = self.b.op(Op::Load, &[place]);
        self.offer(value);
    }

    /// It is often between two loads that it may or may not come between.
    pub(super) fn store(&mut self) {
        let (place, watched) = (self.place(), self.random.percent(40).then(|| self.place()));
        let value = self.value(self.b.pointer(place).pointee);
        let before = watched.map(|watched| self.b.op(Op::Load, &[watched]));
        self.b.store(place, value);
        let after = watched.map(|watched| self.b.op(Op::Load, &[watched]));
        before.into_iter().chain(after).for_each(|value| self.offer(value));
    }

    fn barrier(&mut self, memory: Memory) {
        let sync = Sync { scope: Scope::Workgroup, order: Order::AcquireRelease, memory: Memories::ALL };
        if self.random.percent(20) {
            self.b.inst(Op::Fence, Imm::Sync(sync), &[]);
        }
        let memory = if self.random.bool() { Memories::ALL } else { [memory].into_iter().collect() };
        self.b.inst(Op::Barrier, Imm::Sync(Sync { memory, ..sync }), &[]);
    }

    /// Each invocation stores a value, and takes another's: through workgroup memory, perhaps with atomics on it, or through a buffer.
    pub(super) fn exchange(&mut self) {
        let (is_atomic, lanes, local) =
            (self.random.percent(25), self.lanes(), self.b.op(Op::LocalIndex, &[]));
        let ty = if is_atomic { self.atomic_type().into() } else { self.mix.ty(&mut self.random) };
        let (value, distance, count) =
            (self.value(ty), self.index_below(lanes), self.b.number(Ty::U32, lanes));
        let distance = self.b.convert(distance, Scalar::U32);
        let onward = self.b.op(Op::Add, &[local, distance]);
        let other = self.b.op(Op::Rem, &[onward, count]);
        let (memory, [own, other]) = if is_atomic || !self.has_room() || self.random.percent(70) {
            let array = self.b.module.array_ty(ty, Length::Fixed(lanes));
            let shared = Value::Global(self.global("shared", Pointer::new(Space::Workgroup, array)));
            (Memory::Workgroup, [local, other].map(|index| self.b.op(Op::At, &[shared, index])))
        } else {
            let (array, index) =
                (self.b.module.array_ty(ty, Length::Runtime), self.index.expect("a function is being made"));
            let (passed, first) = (
                Value::Global(self.global("passed", Pointer::new(Space::Buffer, array))),
                self.b.op(Op::Sub, &[index, local]),
            );
            (
                Memory::Buffer,
                [index, self.b.op(Op::Add, &[first, other])].map(|index| self.b.op(Op::At, &[passed, index])),
            )
        };
        self.b.store(own, value);
        self.barrier(memory);
        if is_atomic {
            self.apply_atomic(other, true);
            self.barrier(memory);
        }
        let taken = self.b.op(Op::Load, &[other]);
        self.barrier(memory);
        self.offer(taken);
    }

    fn atomic_type(&mut self) -> Scalar {
        let scalar = self.random.among(&self.mix.scalars);
        if scalar.bits() < 32 || scalar == Scalar::F64 { Scalar::U32 } else { scalar }
    }

    /// An atomic on the invocation's own element, or on a total that all of them have.
    pub(super) fn atomic(&mut self) {
        let (ty, is_shared) = (self.atomic_type().into(), self.has_room() && self.random.bool());
        let place = if is_shared {
            let array = self.b.module.array_ty(ty, Length::Fixed(2));
            let path = [
                Value::Global(self.global("totals", Pointer::new(Space::Buffer, array))),
                self.index_below(2),
            ];
            self.b.op(Op::At, &path)
        } else {
            let record = self.record("out", Space::Buffer);
            self.field(record, self.index, ty)
        };
        (0..if is_shared { 1 } else { self.random.u8(1..3) })
            .for_each(|_| self.apply_atomic(place, is_shared));
    }

    /// If it `is_shared` it must commute, and what it gives is left alone.
    fn apply_atomic(&mut self, place: Value, is_shared: bool) {
        let ty = self.b.pointer(place).pointee;
        let suits = |op: &Op| {
            let is_allowed = !ty.is_float()
                || matches!(op, Op::AtomicAdd | Op::AtomicLoad | Op::AtomicStore | Op::AtomicExchange);
            op.effect() == Effect::Atomic && is_allowed && (!is_shared || op.combiner().is_some())
        };
        let op = self.random.one_of(Op::ALL.iter().copied().filter(suits)).expect("some atomic suits");
        let mut operands = [vec![place], self.values(&vec![ty; op.info().takes.len() - 1])].concat();
        if op == Op::AtomicCompareExchange && self.random.bool() {
            operands[1] = self.b.op(Op::AtomicLoad, &[place]);
        }
        let results = self.b.inst(op, op.default_imm(), &operands);
        results.into_iter().filter(|_| !is_shared).for_each(|old| self.offer(old));
    }

    /// The bindings and their buffers, and which of those holds the push constants.
    pub(super) fn inputs(&mut self, invocations: u32) -> (Vec<Bound>, Vec<Buffer>, Option<usize>) {
        self.spread_out();
        let (module, mut bindings, mut buffers, mut pushed) = (&*self.b.module, Vec::new(), Vec::new(), None);
        for id in module.globals.keys().filter(|&id| module.global_pointer(id).space.is_host()) {
            let pointer = module.global_pointer(id);
            let shape = Shape::of(module, pointer.pointee, pointer.layout, invocations.into());
            let mut buffer = Buffer::from(
                &vec![
                    0;
                    shape.size().next_multiple_of(if pointer.space == Space::Buffer { 1 } else { 4 })
                        as usize
                ][..],
            );
            shape.each(|ty, byte| buffer.set(ty, byte, self.mix.bits(&mut self.random, ty)));
            pushed = pushed.or((pointer.space == Space::PushConstant).then_some(buffers.len()));
            bindings.push(Bound::whole(id, buffers.len()));
            buffers.push(buffer);
        }
        (bindings, buffers, pushed)
    }

    /// Sometimes gives the inputs offsets of their own, with gaps between.
    fn spread_out(&mut self) {
        let Some(&(_, global, id)) = self.memory.records.iter().find(|(name, ..)| *name == "in") else {
            return;
        };
        let (module, mut end) = (&mut *self.b.module, 0);
        let pointer = module.global_pointer(global);
        if self.random.percent(80) {
            return;
        }
        let offsets = Vec::from_iter(module.structs[id].fields.iter().map(|&(_, ty)| {
            let start = end + 32 * self.random.u64(..2);
            end = (start + module.size(ty, pointer.layout)).next_multiple_of(32);
            (start as u32, pointer.layout)
        }));
        let fields = module.explicit_layout(Explicit::Offsets(offsets));
        let layout = module.explicit_layout(Explicit::Stride(end as u32, fields));
        module.globals[global].ty = module.pointer_ty(Pointer { layout, ..pointer });
    }
}
