//! Pointers and accesses. A pointer is never a value at run time: it is a root, a fixed offset and some
//! scaled indices, which become an address at each access.

use rustc_hash::FxHashSet;
use sxir_grammar::{GlobalId, Imm, Inst, Layout, Op, Pointer, Scalar, Shape, Space, Ty, Value};

use super::resource::Host;
use super::{Compiled, Compiler, Frame};
use crate::names::{Lay, Name};
use crate::program::{Access, Kind, Memory, Others, Row, Site};
use crate::{Buffer, Dispatch};

/// Scalars in the largest variable that may live in rows.
const MOST_IN_ROWS: u64 = 256;

/// The row that indexes a memory, and the access to each scalar there.
pub(super) type Accesses = (Row, Vec<(Scalar, Access)>);

/// A variable, in a way that stays the same from one attempt at compiling to the next.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Variable {
    Global(GlobalId),
    /// By its site.
    Local(u32),
}

/// What earlier attempts have learnt about variables.
#[derive(Default)]
pub(super) struct Variables {
    indexed: FxHashSet<Variable>,
    written: FxHashSet<Variable>,
}

pub(super) struct Root {
    pub name: String,
    variable: Variable,
    pub home: Home,
}

pub(super) enum Home {
    /// A row for each scalar, declared with this many constructs open.
    Rows { rows: Vec<Row>, depth: usize },
    /// Offsets are bytes, by the pointer's layout.
    Host(Host),
    /// Offsets count scalars. Scalar `n` is in slot `n`·`spread` + `base`, and a slot has `slot` bytes.
    Slots { memory: usize, name: u32, slot: u32, spread: u32, base: Row },
}

#[derive(Clone)]
pub(super) struct Place {
    pub root: usize,
    pub ty: Ty,
    pub layout: Layout,
    pub offset: u64,
    pub indices: Vec<(Row, u64)>,
    /// An index into a runtime array, with the array's offset and stride. It is an error only once it is used.
    pub unchecked: Option<(Row, u64, u64)>,
    /// Whether it is not the root itself.
    is_part: bool,
}

impl<'a> Compiler<'a> {
    pub(super) fn place_globals(&mut self, dispatch: &Dispatch, buffers: &[Buffer]) {
        for id in self.module.globals_used(dispatch.kernel) {
            let (global, pointer) = (&self.module.globals[id], self.module.global_pointer(id));
            self.site = self.sites.len() as u32;
            self.sites.push(Site {
                op: Op::Var,
                floats: Default::default(),
                sync: None,
                span: global.span,
                caller: None,
            });
            let place = if pointer.space.is_host() {
                let host = self.bind(dispatch, id, buffers);
                self.root(&global.name, Variable::Global(id), Home::Host(host), pointer)
            } else {
                let initial = global.initial.map(|literal| self.scalars_of(literal));
                let initial = initial.as_deref().or(global.zeroed.then_some(&[]));
                self.variable(&global.name, Variable::Global(id), pointer, initial)
            };
            self.globals.insert(id, place);
        }
    }

    pub(super) fn root(&mut self, name: &str, variable: Variable, home: Home, pointer: Pointer) -> Place {
        self.roots.push(Root { name: name.to_owned(), variable, home });
        let root = self.roots.len() - 1;
        Place {
            root,
            ty: pointer.pointee,
            layout: pointer.layout,
            offset: 0,
            indices: Vec::new(),
            unchecked: None,
            is_part: false,
        }
    }

    /// Finds a home for a workgroup, private or local variable, and gives it its first value if it has one.
    /// A value of no rows stands for zeros.
    fn variable(
        &mut self,
        name: &str,
        variable: Variable,
        pointer: Pointer,
        initial: Option<&[Row]>,
    ) -> Place {
        let (module, ty) = (self.module, pointer.pointee);
        let (undefined, initial) = (initial.is_none().then(|| Box::from(name)), initial.unwrap_or_default());
        let scalars = module.scalar_count(ty);
        let table: Option<Vec<u64>> = initial.iter().map(|&row| self.known(row)).collect();
        let slot = if module.contains(ty, &|ty| ty.scalar().is_some_and(|scalar| scalar.bits() == 64)) {
            2
        } else {
            1
        };
        let memory = self.memories.len();
        let home = if pointer.space.is_per_lane()
            && scalars <= MOST_IN_ROWS
            && !self.variables.indexed.contains(&variable)
        {
            let rows = module.scalars(ty).into_iter().map(|ty| match (&undefined, initial) {
                (Some(_), _) => self.step(Kind::Undefine(undefined.clone()), ty, &[]),
                (None, []) => self.step(Kind::Move(Others::None), ty, &[Row::NONE]),
                _ => self.row(ty),
            });
            Home::Rows { rows: rows.collect(), depth: self.open.len() }
        } else if let Some(table) =
            table.filter(|table| !table.is_empty() && !self.variables.written.contains(&variable))
        {
            self.memories.push(Memory::Table(
                table
                    .iter()
                    .flat_map(|&bits| [bits as u32, (bits >> 32) as u32].into_iter().take(slot))
                    .collect(),
            ));
            let home = Home::Slots {
                memory,
                name: self.name_slots(name, pointer, slot),
                slot: 4 * slot as u32,
                spread: 1,
                base: self.constant(Scalar::U32, 0),
            };
            return self.root(name, variable, home, pointer);
        } else {
            // Lanes are interleaved, so that they touch neighbouring words when they use the same index.
            let (lanes, group) = (self.geometry.batch_lanes(), self.geometry.group_lanes());
            let (copies, spread, base) = match pointer.space {
                Space::Workgroup => (lanes / group, 1, self.per_lane(|lane| lane / group * scalars as usize)),
                _ => (lanes, lanes as u32, self.per_lane(|lane| lane)),
            };
            self.memories.push(Memory::Scratch { words: copies * scalars as usize * slot });
            if initial.is_empty() {
                self.push(Kind::Forget(memory, undefined), Row::NONE, &[]);
            }
            Home::Slots {
                memory,
                name: self.name_slots(name, pointer, slot),
                slot: 4 * slot as u32,
                spread,
                base,
            }
        };
        let place = self.root(name, variable, home, pointer);
        self.store(&place, initial);
        place
    }

    fn name_slots(&mut self, name: &str, pointer: Pointer, words: usize) -> u32 {
        self.names.push(Name {
            text: name.to_owned(),
            kind: (pointer.space == Space::Workgroup).then_some(sxir_grammar::Memory::Workgroup),
            is_unshared: false,
            layout: Lay::Slots(4 * words as u32, Shape::of(self.module, pointer.pointee, Layout::Scalar, 0)),
        });
        self.names.len() as u32 - 1
    }

    pub(super) fn place(&mut self, frame: &Frame, value: Value) -> Place {
        match self.value(frame, value) {
            Compiled::Pointer(place) => place,
            Compiled::Rows(_) => unreachable!("the value is a pointer"),
        }
    }

    /// The result of a `var` or an `at`.
    pub(super) fn pointer(&mut self, frame: &Frame, inst: &Inst) -> Place {
        if let Imm::Type(ty) = inst.imm {
            let name = frame.body.locals[inst.results[0]].name.as_deref().unwrap_or("a variable");
            let initial = self.scalars(frame, &inst.operands);
            let initial = inst.operands.first().map(|_| &initial[..]);
            return self.variable(name, Variable::Local(self.site), Pointer::new(Space::Local, ty), initial);
        }
        let mut place = self.place(frame, inst.operands[0]);
        for &index in &inst.operands[1..] {
            let field = self.module.path_index(place.ty, index);
            let index = self.scalars(frame, &[index])[0];
            place = self.member(place, field, index);
        }
        place
    }

    fn member(&mut self, mut place: Place, field: u32, index: Row) -> Place {
        let module = self.module;
        let is_struct = matches!(place.ty, Ty::Struct(_));
        let position = if is_struct { field } else { 1 };
        let member = module.member(place.ty, place.layout, position);
        let distance = match self.roots[place.root].home {
            Home::Host(_) => member.offset,
            Home::Rows { .. } | Home::Slots { .. } => module.scalars_before(place.ty, position),
        };
        let length = module.member_count(place.ty);
        let known = self.known(index).map(|bits| self.ty(index).to_i128(bits));
        if is_struct {
            place.offset += distance;
        } else if let Some(known) = known.filter(|known| (0..length.unwrap_or(0).into()).contains(known)) {
            place.offset += distance * known as u64;
        } else {
            match length {
                None => place.unchecked = Some((index, place.offset, distance)),
                Some(length) => self.check_bounds(&place, index, length),
            }
            place.indices.push((index, distance));
            let root = &self.roots[place.root];
            if matches!(root.home, Home::Rows { .. }) {
                self.variables.indexed.insert(root.variable);
                self.is_final = false;
            }
        }
        Place { ty: member.ty, layout: member.layout, is_part: true, ..place }
    }

    fn check_bounds(&mut self, place: &Place, index: Row, length: u32) {
        let name = &self.roots[place.root].name;
        let what = match place.ty {
            _ if !place.is_part => format!("`{name}`"),
            Ty::Vector(..) => format!("a vector in `{name}`"),
            Ty::Matrix(..) => format!("a matrix in `{name}`"),
            _ => format!("an array in `{name}`"),
        };
        self.bounds(index, length, &what);
    }

    pub(super) fn bounds(&mut self, index: Row, length: u32, what: &str) {
        if self.known(index).is_none_or(|bits| !(0..length.into()).contains(&self.ty(index).to_i128(bits))) {
            self.push(Kind::Bounds(length, what.into()), Row::NONE, &[index]);
        }
    }

    /// The row that indexes scratch memory for `place`, and the access to each of its scalars.
    fn slots(&mut self, place: &Place) -> Accesses {
        let Home::Slots { memory, name, slot, spread, base } = self.roots[place.root].home else {
            unreachable!("the place is in slots")
        };
        let bytes = u64::from(slot) * u64::from(spread);
        let offsets = self.module.scalars(place.ty).into_iter().zip((place.offset..).map(|n| n * bytes));
        let mut indices =
            Vec::from_iter(place.indices.iter().map(|&(index, stride)| (index, stride * bytes)));
        indices.extend((self.known(base) != Some(0)).then_some((base, slot.into())));
        self.accesses(Access { memory, name, is_coherent: true, ..Access::default() }, &indices, offsets)
    }

    /// Makes one index of several, each with its stride in bytes, for the scalars at these offsets.
    pub(super) fn accesses(
        &mut self,
        way: Access,
        indices: &[(Row, u64)],
        offsets: impl IntoIterator<Item = (Scalar, u64)>,
    ) -> Accesses {
        let (known, indices): (Vec<_>, Vec<_>) =
            indices.iter().partition(|&&(index, _)| self.known(index).is_some());
        let known =
            known.iter().filter_map(|&&(index, stride)| Some(self.known(index)?.saturating_mul(stride)));
        let start = known.fold(0, u64::saturating_add);
        let scale = indices.iter().fold(0, |divisor, &&(_, stride)| gcd(divisor, stride));
        let mut sum = self.constant(Scalar::U32, 0);
        for &(index, stride) in indices.into_iter().filter(|&&(_, stride)| stride != 0) {
            let index = if self.ty(index).bits() == 32 {
                index
            } else {
                self.compute(Op::Convert, Scalar::U32, &[index])
            };
            let factor = self.constant(Scalar::U32, (stride / scale) & Scalar::U32.mask());
            let term = self.compute(Op::Mul, Scalar::U32, &[index, factor]);
            sum = self.compute(Op::Add, Scalar::U32, &[term, sum]);
        }
        let access = |offset: u64| {
            let offset = u32::try_from(start.saturating_add(offset)).unwrap_or(u32::MAX);
            Access { scale: scale as u32, offset, ..way }
        };
        (sum, offsets.into_iter().map(|(ty, offset)| (ty, access(offset))).collect())
    }

    /// Has `touch` make the steps for a place in memory, and gives what it gives, which is `results`.
    fn touch(
        &mut self,
        place: &Place,
        results: &[Scalar],
        touch: impl Fn(&mut Self, Accesses) -> Vec<Row>,
    ) -> Vec<Row> {
        if let Home::Host(host) = &self.roots[place.root].home {
            return self.touch_host(&host.clone(), place, results, touch);
        }
        let accesses = self.slots(place);
        touch(self, accesses)
    }

    /// The rows of a place that lives in rows, and how many constructs were open at its declaration.
    fn rows_at(&self, place: &Place) -> Option<(Vec<Row>, usize)> {
        let Home::Rows { rows, depth } = &self.roots[place.root].home else { return None };
        Some((rows[place.offset as usize..][..self.module.scalar_count(place.ty) as usize].to_vec(), *depth))
    }

    fn store(&mut self, place: &Place, values: &[Row]) {
        if values.is_empty() {
            return;
        }
        if let Some((rows, depth)) = self.rows_at(place) {
            let others = if depth == self.open.len() { Others::None } else { Others::Entered(depth) };
            return rows
                .into_iter()
                .zip(values)
                .for_each(|(row, &value)| self.push(Kind::Move(others), row, &[value]));
        }
        self.touch(place, &[], |compiler, (index, accesses)| {
            for ((_, access), &value) in accesses.into_iter().zip(values) {
                compiler.push(Kind::Store(access), Row::NONE, &[index, value]);
            }
            Vec::new()
        });
    }

    /// A load, a store, an atomic or an `array-length`.
    pub(super) fn access(&mut self, frame: &Frame, inst: &Inst) -> Vec<Row> {
        let place = self.place(frame, inst.operands[0]);
        let values = self.scalars(frame, &inst.operands[1..]);
        match inst.op {
            Op::ArrayLength => self.array_length(&place),
            Op::Store => {
                let root = &self.roots[place.root];
                let is_table = matches!(root.home, Home::Slots { memory, .. } if matches!(self.memories[memory], Memory::Table(_)));
                self.variables.written.insert(root.variable);
                self.is_final &= !is_table;
                self.store(&place, &values);
                Vec::new()
            }
            Op::Load => match self.rows_at(&place) {
                Some((rows, _)) => rows.into_iter().map(|row| self.copy(row)).collect(),
                None => self.touch(&place, &self.module.scalars(place.ty), |compiler, (index, accesses)| {
                    accesses
                        .into_iter()
                        .map(|(ty, access)| compiler.step(Kind::Load(access), ty, &[index]))
                        .collect()
                }),
            },
            op => self.touch(&place, &self.module.scalars(place.ty), |compiler, (index, accesses)| {
                let args: Vec<Row> = [index].into_iter().chain(values.iter().rev().copied()).collect();
                vec![compiler.step(Kind::Atomic(op, accesses[0].1), accesses[0].0, &args)]
            }),
        }
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
