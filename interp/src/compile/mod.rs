//! Compiles a kernel, for one dispatch, to a [`Program`].
//!
//! Calls are expanded and every value is taken apart into scalars, so composites cost nothing, every
//! pointer has a known root, and a variable that is only indexed by literals is just rows.

mod allocate;
mod control;
mod fold;
mod image;
mod lives;
mod memory;
mod outline;
mod resource;
mod tidy;
mod together;
mod vary;

use allocate::{Allocation, allocate};
use cranelift_entity::SecondaryMap;
use memory::{Place, Root, Variables};
use resource::Resource;
use rustc_hash::FxHashMap;
use sxir_grammar::{
    Body, Diagnostic, Floats, FuncId, GlobalId, Group, Imm, Inst, LiteralId, Local, Module, Op, Scalar,
    Scope, Sync, Value, limits,
};

use crate::engine::link;
use crate::names::Name;
use crate::outline::Outline;
use crate::program::{Access, Geometry, Kind, Memory, Others, Preset, Program, Row, Site, Step, Tracking};
use crate::race::{Watch, find_deciders};
use crate::recipe::{BreachKind, Node, Recipe};
use crate::{Buffer, Dispatch, Order, Variation};

/// Steps that a program may have. Only composites of thousands of scalars come near it.
const MOST_STEPS: usize = 16 << 20;
/// Bytes of rows and scratch memory that one batch may need.
const MOST_BATCH_BYTES: usize = 1 << 30;

/// A program that `is_observed` has one workgroup to a batch, and keeps every value for as long as it is in scope.
pub(crate) fn compile(
    dispatch: &Dispatch,
    buffers: &[Buffer],
    tracking: Tracking,
    is_observed: bool,
) -> Result<Program, Diagnostic> {
    let may_pack =
        !is_observed && tracking != Tracking::Ranges && dispatch.settings.variation.groups() == Order::Usual;
    compile_packed(dispatch, buffers, tracking, is_observed, may_pack)
}

/// A plain program with every check, which has one workgroup to a batch as an observed one does.
pub(crate) fn compile_unpacked(dispatch: &Dispatch, buffers: &[Buffer]) -> Result<Program, Diagnostic> {
    compile_packed(dispatch, buffers, Tracking::Faults, false, false)
}

fn compile_packed(
    dispatch: &Dispatch,
    buffers: &[Buffer],
    tracking: Tracking,
    is_observed: bool,
    may_pack: bool,
) -> Result<Program, Diagnostic> {
    let alone = dispatch.geometry();
    // The first attempt finds which variables need memory, and what the kernel does with it.
    let mut variables = Variables::default();
    let mut attempt =
        |geometry| Compiler::run(dispatch, buffers, (tracking, is_observed), geometry, &mut variables);
    let most = if may_pack {
        (limits::WORKGROUP_LANES / alone.group_lanes() as u64).min(alone.group_count()).max(1) as usize
    } else {
        1
    };
    let (mut program, mut is_final) = attempt(Geometry { groups_per_batch: most, ..alone })?;
    let groups_per_batch = packing(&program);
    while !is_final || program.geometry.groups_per_batch != groups_per_batch {
        (program, is_final) = attempt(Geometry { groups_per_batch, ..alone })?;
    }
    if batch_bytes(&program) > MOST_BATCH_BYTES {
        let func = &dispatch.module.funcs[dispatch.kernel];
        let message = format!(
            "a workgroup of `{}` needs more than {} GiB for its values and variables",
            func.name,
            MOST_BATCH_BYTES >> 30
        );
        return Err(Diagnostic::at(func.span, message).unsupported());
    }
    if tracking == Tracking::Faults {
        program.watch = Watch::plan(&mut program);
    }
    link(&mut program.steps, dispatch.settings.isa, dispatch.settings.variation);
    Ok(program)
}

/// How many workgroups go in a batch. It depends on nothing but the dispatch, so neither does the first fault.
fn packing(fullest: &Program) -> usize {
    let most = fullest.geometry.groups_per_batch;
    if fullest.order_matters() { 1 } else { (most * (16 << 20) / batch_bytes(fullest).max(1)).clamp(1, most) }
}

fn batch_bytes(program: &Program) -> usize {
    let scratch =
        program.memories.iter().map(|memory| if let Memory::Scratch { words } = memory { *words } else { 0 });
    4 * (scratch.sum::<usize>() + program.chunks * crate::program::CHUNK)
}

/// What an IR value has become.
#[derive(Clone)]
enum Compiled {
    Rows(Vec<Row>),
    Pointer(Place),
}

impl Default for Compiled {
    fn default() -> Self {
        Self::Rows(Vec::new())
    }
}

/// One expansion of a function.
struct Frame<'a> {
    func: FuncId,
    body: &'a Body,
    values: SecondaryMap<Local, Compiled>,
    /// The depth of the block that stands for the call.
    depth: usize,
    call: Option<u32>,
    /// The last name to have come into scope, in the outline.
    scope: Option<usize>,
}

struct RowData {
    ty: Scalar,
    /// The first step at which it may hold something.
    born: usize,
    preset: Option<Preset>,
}

struct Compiler<'a> {
    module: &'a Module,
    tracking: Tracking,
    variation: Variation,
    /// Whether any texel outside its image is a fault at once.
    is_robust: bool,
    /// For a variation: how each row was made that may be rewritten.
    made: FxHashMap<Row, (Op, [Row; 2])>,
    geometry: Geometry,
    steps: Vec<Step>,
    sites: Vec<Site>,
    site: u32,
    rows: Vec<RowData>,
    constants: FxHashMap<(Scalar, u64), Row>,
    positions: FxHashMap<(Op, u8), Row>,
    memories: Vec<Memory>,
    names: Vec<Name>,
    roots: Vec<Root>,
    /// Those that have an address come first.
    resources: Vec<Resource>,
    addressed: usize,
    /// Why the kernel cannot run with what it has been given.
    problem: Option<Diagnostic>,
    globals: FxHashMap<GlobalId, Place>,
    variables: &'a mut Variables,
    /// Cleared when a variable turns out to need another kind of home than it was given.
    is_final: bool,
    outline: Option<Outline>,
    open: Vec<control::Open>,
    depth: usize,
}

impl<'a> Compiler<'a> {
    fn run(
        dispatch: &Dispatch<'a>,
        buffers: &[Buffer],
        (tracking, is_observed): (Tracking, bool),
        geometry: Geometry,
        variables: &'a mut Variables,
    ) -> Result<(Program, bool), Diagnostic> {
        let func = &dispatch.module.funcs[dispatch.kernel];
        let entry = dispatch.module.entry(dispatch.kernel);
        let mut compiler = Self {
            is_robust: entry.is_robust,
            module: dispatch.module,
            variation: dispatch.settings.variation,
            made: FxHashMap::default(),
            tracking,
            geometry,
            steps: Vec::new(),
            sites: vec![Site {
                op: Op::Call,
                floats: Floats::Strict,
                sync: None,
                span: func.span,
                caller: None,
            }],
            site: 0,
            rows: Vec::new(),
            constants: FxHashMap::default(),
            positions: FxHashMap::default(),
            memories: (0..buffers.len()).map(Memory::Buffer).collect(),
            roots: Vec::new(),
            names: Vec::new(),
            resources: Vec::new(),
            addressed: dispatch.addressed.len(),
            problem: None,
            globals: FxHashMap::default(),
            variables,
            is_final: true,
            outline: is_observed.then(Outline::default),
            open: Vec::new(),
            depth: 0,
        };
        compiler.constant(Scalar::U64, 0);
        compiler.find_positions();
        dispatch.addressed.iter().for_each(|own| compiler.address(own, buffers));
        compiler.place_globals(dispatch, buffers);
        compiler.outline_globals();
        compiler.call(dispatch.kernel, Vec::new(), None);
        compiler.problem.take().map_or(Ok(()), Err)?;
        if compiler.steps.len() > MOST_STEPS {
            return Err(Diagnostic::at(
                func.span,
                format!("`{}` is more than {MOST_STEPS} operations on scalars", func.name),
            )
            .unsupported());
        }
        let Self { mut steps, sites, rows, memories, names, is_final, depth, mut outline, .. } = compiler;
        if tracking == Tracking::Faults {
            find_deciders(&mut steps, rows.len(), memories.len());
        }
        let Allocation { presets, chunks, dataflow } =
            allocate(&mut steps, rows, geometry, tracking, outline.as_mut());
        Ok((
            Program {
                steps,
                dataflow,
                sites,
                language: entry.language,
                presets,
                memories,
                names,
                watch: Watch::default(),
                outline: outline.unwrap_or_default(),
                chunks,
                depth,
                geometry,
            },
            is_final,
        ))
    }

    fn row(&mut self, ty: Scalar) -> Row {
        self.rows.push(RowData { ty, born: self.steps.len(), preset: None });
        Row(self.rows.len() as u32 - 1)
    }

    fn preset(&mut self, ty: Scalar, preset: Preset) -> Row {
        let row = self.row(ty);
        self.rows[row.index()].preset = Some(preset);
        row
    }

    fn constant(&mut self, ty: Scalar, bits: u64) -> Row {
        if let Some(&row) = self.constants.get(&(ty, bits)) {
            return row;
        }
        let row = self.preset(ty, Preset::Constant(bits));
        self.constants.insert((ty, bits), row);
        row
    }

    /// A row that holds `value` of each lane's position in the batch.
    fn per_lane(&mut self, value: impl Fn(usize) -> usize) -> Row {
        let values: Vec<u32> = (0..self.geometry.batch_lanes()).map(|lane| value(lane) as u32).collect();
        if values.iter().all(|&other| other == values[0]) {
            return self.constant(Scalar::U32, values[0].into());
        }
        self.preset(Scalar::U32, Preset::PerLane(values))
    }

    fn known(&self, row: Row) -> Option<u64> {
        if let Some(Preset::Constant(bits)) = self.rows[row.index()].preset { Some(bits) } else { None }
    }

    fn ty(&self, row: Row) -> Scalar {
        self.rows[row.index()].ty
    }

    fn push(&mut self, kind: Kind, out: Row, args: &[Row]) {
        let args: [Row; 3] = std::array::from_fn(|index| args.get(index).copied().unwrap_or(Row::NONE));
        let ty = if matches!(kind, Kind::Store(_)) { self.ty(args[1]) } else { self.ty(out) };
        self.steps.push(Step {
            kind,
            kernel: None,
            chunk_cost: 0,
            out,
            args,
            ty,
            arg_tys: args.map(|arg| self.ty(arg)),
            is_last_use: false,
            site: self.site,
        });
    }

    /// A step with a new row for its result.
    fn step(&mut self, kind: Kind, ty: Scalar, args: &[Row]) -> Row {
        let out = self.row(ty);
        self.push(kind, out, args);
        out
    }

    fn copy(&mut self, row: Row) -> Row {
        self.step(Kind::Move(Others::None), self.ty(row), &[row])
    }

    /// Works out every position at the start. Those that nothing uses are dropped later.
    fn find_positions(&mut self) {
        let geometry = self.geometry;
        let (lanes, subgroup) = (geometry.group_lanes(), geometry.subgroup);
        for axis in 0..3 {
            let size = self.constant(Scalar::U32, geometry.size[axis].into());
            let count = self.constant(Scalar::U32, geometry.groups[axis].into());
            let local = self.per_lane(|lane| geometry.local_id(lane)[axis] as usize);
            let group = self.step(Kind::WorkgroupId(axis), Scalar::U32, &[]);
            let first = self.compute(Op::Mul, Scalar::U32, &[group, size]);
            let global = self.compute(Op::Add, Scalar::U32, &[first, local]);
            let ops = [Op::WorkgroupSize, Op::WorkgroupCount, Op::LocalId, Op::WorkgroupId, Op::GlobalId];
            self.positions
                .extend(ops.map(|op| (op, axis as u8)).into_iter().zip([size, count, local, group, global]));
        }
        let rows = [
            (Op::LocalIndex, self.per_lane(|lane| geometry.local_index(lane))),
            (Op::LaneId, self.per_lane(|lane| lane % lanes % subgroup)),
            (Op::SubgroupId, self.per_lane(|lane| lane % lanes / subgroup)),
            (Op::SubgroupCount, self.per_lane(|_| lanes.div_ceil(subgroup))),
            (Op::SubgroupSize, self.per_lane(|_| subgroup)),
        ];
        self.positions.extend(rows.map(|(op, row)| ((op, 0), row)));
    }

    fn value(&mut self, frame: &Frame, value: Value) -> Compiled {
        match value {
            Value::Local(local) => frame.values[local].clone(),
            Value::Global(id) => Compiled::Pointer(self.globals[&id].clone()),
            Value::Literal(id) => Compiled::Rows(self.scalars_of(id)),
            Value::Constant(id) => Compiled::Rows(self.scalars_of(self.module.constants[id].value)),
        }
    }

    fn scalars_of(&mut self, literal: LiteralId) -> Vec<Row> {
        let literal = self.module.literal(literal);
        let types = self.module.scalars(literal.ty).into_iter();
        match &literal.scalars {
            Some(scalars) => types.zip(scalars).map(|(ty, &bits)| self.constant(ty, bits)).collect(),
            None => types.map(|ty| self.step(Kind::Undefine(None), ty, &[])).collect(),
        }
    }

    /// The scalars of some values that are not pointers.
    fn scalars(&mut self, frame: &Frame, values: &[Value]) -> Vec<Row> {
        let rows = values.iter().flat_map(|&value| match self.value(frame, value) {
            Compiled::Rows(rows) => rows,
            Compiled::Pointer(_) => unreachable!("a pointer has no scalars"),
        });
        rows.collect()
    }

    /// New rows for the scalars of `locals`.
    fn rows_for(&mut self, body: &Body, locals: &[Local]) -> Vec<Row> {
        let module = self.module;
        locals
            .iter()
            .flat_map(|&local| module.scalars(body.locals[local].ty))
            .map(|ty| self.row(ty))
            .collect()
    }

    /// Shares `rows` out among `locals`.
    fn define(&self, frame: &mut Frame, locals: &[Local], rows: &[Row]) {
        let mut rows = rows.iter().copied();
        for &local in locals {
            let count = self.module.scalar_count(frame.body.locals[local].ty) as usize;
            frame.values[local] = Compiled::Rows(rows.by_ref().take(count).collect());
        }
    }

    fn inst(&mut self, frame: &mut Frame<'a>, inst: &'a Inst) {
        if self.steps.len() > MOST_STEPS {
            return;
        }
        self.site = self.sites.len() as u32;
        let sync = match inst.imm {
            Imm::Sync(sync) => Some(sync),
            _ => (inst.op == Op::WarpBarrier).then_some(Sync::WARP),
        };
        self.sites.push(Site { op: inst.op, floats: inst.floats, sync, span: inst.span, caller: frame.call });
        self.note(frame, inst);
        self.translate(frame, inst);
        self.declare(frame, &inst.results);
    }

    fn translate(&mut self, frame: &mut Frame<'a>, inst: &'a Inst) {
        if inst.op == Op::WarpBarrier {
            self.push(Kind::Fence, Row::NONE, &[]);
        }
        let results = if let Some(recipe) = Recipe::of(self.module, frame.body, inst) {
            let inputs = self.scalars(frame, &inst.operands);
            self.follow(&recipe, &inputs)
        } else {
            match inst.op {
                Op::Block | Op::If | Op::Switch | Op::Loop => self.construct(frame, inst),
                Op::Exit | Op::Continue | Op::Return => return self.jump(frame, inst),
                Op::Unreachable => return self.push(Kind::Unreachable, Row::NONE, &[]),
                Op::Call => {
                    let arguments = inst.operands.iter().map(|&operand| self.value(frame, operand)).collect();
                    self.call(inst.callee().expect("a call has a callee"), arguments, Some(self.site))
                }
                Op::Barrier if inst.sync().scope == Scope::Workgroup => {
                    return self.push(Kind::Barrier, Row::NONE, &[]);
                }
                Op::Barrier | Op::Fence => return self.push(Kind::Fence, Row::NONE, &[]),
                // An observer is shown these, and does the printing.
                Op::Print => return,
                Op::Assert | Op::Warn if self.tracking == Tracking::Ranges => return,
                Op::Warn => return self.push(Kind::Warn(inst.text().into()), Row::NONE, &[]),
                Op::Assert => {
                    let condition = self.scalars(frame, &inst.operands);
                    return self.push(Kind::Assert(inst.text().into()), Row::NONE, &condition);
                }
                Op::Var | Op::At => {
                    return frame.values[inst.results[0]] = Compiled::Pointer(self.pointer(frame, inst));
                }
                Op::Pick | Op::Deref | Op::Texel => {
                    return frame.values[inst.results[0]] = Compiled::Pointer(self.route(frame, inst));
                }
                op if op.group() == Group::Image => self.image_operation(frame, inst),
                _ => self.access(frame, inst),
            }
        };
        self.define(frame, &inst.results, &results);
    }

    fn follow(&mut self, recipe: &Recipe, inputs: &[Row]) -> Vec<Row> {
        self.follow_in(None, recipe, inputs)
    }

    /// The same, for a recipe that may load from an image.
    fn follow_in(&mut self, image: Option<Access>, recipe: &Recipe, inputs: &[Row]) -> Vec<Row> {
        let mut rows: Vec<Row> = Vec::with_capacity(recipe.nodes.len());
        for &(ty, ref node) in &recipe.nodes {
            rows.push(match node {
                Node::Input(input) => inputs[*input],
                Node::Constant(bits) => self.constant(ty, *bits),
                Node::Apply { op: Op::Load, args, .. } => {
                    let (image, byte) =
                        image.zip(self.known(rows[args[1]])).expect("only an image is loaded from");
                    self.step(Kind::Load(Access { offset: byte as u32, ..image }), ty, &[rows[args[0]]])
                }
                Node::Apply { op, imm, args } => {
                    self.primitive(*op, imm, ty, &Vec::from_iter(args.iter().map(|&arg| rows[arg])))
                }
                Node::Require { value, holds, shown, breach } => {
                    let (value, args) = (rows[*value], [*holds, shown[0], shown[1]].map(|node| rows[node]));
                    if self.known(args[0]) == Some(1) {
                        value
                    } else if breach.kind != BreachKind::Value {
                        self.push(Kind::Require(*breach), Row::NONE, &args);
                        value
                    } else if self.tracking != Tracking::Nothing {
                        let marked = self.copy(value);
                        self.push(Kind::Require(*breach), marked, &args);
                        marked
                    } else {
                        value
                    }
                }
            });
        }
        recipe.outputs.iter().map(|&output| rows[output]).collect()
    }

    fn primitive(&mut self, op: Op, imm: &Imm, ty: Scalar, args: &[Row]) -> Row {
        match (op, imm) {
            (Op::Shuffle, _) => self.step(Kind::Shuffle, ty, args),
            (Op::BroadcastFirst, _) => self.step(Kind::BroadcastFirst, ty, args),
            (_, &Imm::Scan(scan)) => self.reduce(op.combiner().expect("a reduction combines"), scan, args[0]),
            (_, &Imm::Axis(axis)) => self.positions[&(op, axis)],
            // Where a device's lanes lie may not be known, and only a step can be marked as in doubt.
            _ if args.is_empty() && self.tracking == Tracking::Ranges => {
                self.step(Kind::Compute(Op::Bitcast), ty, &[self.positions[&(op, 0)]])
            }
            _ if args.is_empty() => self.positions[&(op, 0)],
            _ => self.varied(op, ty, args),
        }
    }
}
