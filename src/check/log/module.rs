//! Adds logging to a module.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sxir_grammar::{
    Binding, Body, Builder, Diagnostic, Effect, Func, FuncId, Global, GlobalId, Imm, Inst, Local, Module, Op,
    Pointer, Scalar, Space, Span, Ty, Value, number,
};

use super::{
    ENTRY_BYTES, Instrumented, MAX_SCALARS, Operand, Plan, Point, Points, START_MARKER, Slot, Subject,
    declare, slot,
};
use crate::check::Case;

pub(super) fn instrument(case: &Case, binding: Binding, plan: Plan) -> Result<Instrumented, Diagnostic> {
    let mut module = Module::clone(&case.module);
    let ty = module.pointer_ty(Pointer::new(Space::Private, Ty::U32));
    let counter = Global::new(module.unused_name("logged"), ty, Span::default());
    let mut logger = Logger {
        binding,
        plan,
        counter: module.globals.push(Global { zeroed: true, ..counter }),
        writers: BTreeMap::new(),
        points: Points::default(),
        known: FxHashMap::default(),
        pointers: FxHashMap::default(),
    };
    for func in module.callees_first([case.kernel]) {
        Builder::rebuild(&mut module, func, |b, insts| logger.function(b, insts, func == case.kernel));
    }
    Ok(Instrumented { case: case.with_module(Arc::new(module), None)?, plan, points: logger.points })
}

struct Logger {
    binding: Binding,
    plan: Plan,
    /// How many entries an invocation has written.
    counter: GlobalId,
    /// The function that writes an entry of each type.
    writers: BTreeMap<Scalar, FuncId>,
    points: Points,
    /// The point of each value in the current function.
    known: FxHashMap<Local, usize>,
    /// The variable that each pointer in the current function leads into.
    pointers: FxHashMap<Value, String>,
}

impl Logger {
    fn function(&mut self, b: &mut Builder, insts: Vec<Inst>, is_kernel: bool) {
        self.known.clear();
        self.pointers.clear();
        self.points.end_straight_line();
        if is_kernel {
            self.start(b);
        }
        match self.plan.subject {
            Subject::Lanes => b.insts.extend(insts),
            Subject::Values => {
                let params = b.body.region.params.clone();
                self.region(b, &params, insts);
            }
        }
    }

    fn start(&mut self, b: &mut Builder) {
        let tag = self.points.add_start_marker(b.span);
        let marker = b.number(Ty::U32, START_MARKER);
        self.write(b, tag, marker);
        if self.plan.subject == Subject::Lanes {
            for op in [Op::SubgroupSize, Op::SubgroupId, Op::LaneId] {
                let tag = self.points.add_word(b.span, &op.to_string());
                let position = b.op(op, &[]);
                self.write(b, tag, position);
            }
        }
    }

    fn region(&mut self, b: &mut Builder, params: &[Local], insts: Vec<Inst>) {
        for &param in params {
            self.value(b, param, None);
        }
        for inst in insts {
            self.inst(b, inst);
        }
    }

    fn inst(&mut self, b: &mut Builder, mut inst: Inst) {
        for region in &mut inst.regions {
            self.points.end_straight_line();
            let params = region.params.clone();
            let insts = std::mem::take(&mut region.insts);
            *region = b.region(params.clone(), |b| {
                b.span = inst.span;
                self.region(b, &params, insts);
            });
        }
        if !inst.regions.is_empty() || inst.op == Op::Call {
            self.points.end_straight_line();
        }
        if inst.op == Op::At
            && let Some(name) = self.variable(b, inst.operands[0])
        {
            self.pointers.insert(inst.result(), format!("{name}[…]"));
        }
        let without_regions = Inst::new(inst.op, Imm::None, inst.operands.clone(), inst.span);
        let results = inst.results.clone();
        b.span = inst.span;
        b.push(inst);
        for result in results {
            self.value(b, result, Some(&without_regions));
        }
    }

    fn variable(&self, b: &Builder, pointer: Value) -> Option<String> {
        self.pointers.get(&pointer).cloned().or_else(|| b.module.name_of(&b.body, pointer).map(str::to_owned))
    }

    /// Logs a result of `inst`, or a parameter.
    fn value(&mut self, b: &mut Builder, local: Local, inst: Option<&Inst>) {
        let ty = b.ty(local.into());
        if b.module.contains(ty, &|part| matches!(part, Ty::Pointer(_) | Ty::Handle(_))) {
            return;
        }
        if b.module.scalar_count(ty) > MAX_SCALARS as u64 {
            self.points.omitted.get_or_insert(b.span);
            return;
        }
        let mut point = Point {
            span: b.span,
            op: "a parameter".to_owned(),
            name: b.body.locals[local].name.clone(),
            scalars: b.module.scalars(ty),
            ..Point::default()
        };
        if let Some(inst) = inst {
            point.op = inst.op.to_string();
            point.operands = inst.operands.iter().filter_map(|&operand| self.operand(b, operand)).collect();
            if inst.op == Op::Load {
                point.name = point.name.or_else(|| self.variable(b, inst.operands[0]));
                point.is_shared = !b.pointer(inst.operands[0]).space.is_per_lane();
            } else {
                point.is_shared = matches!(inst.op.effect(), Effect::Atomic | Effect::Convergent)
                    || inst.op == Op::ImageRead;
            }
        }
        self.known.insert(local, self.points.list.len());
        let first_tag = self.points.add(point);
        for (scalar, tag) in b.split(local.into()).into_iter().zip(first_tag..) {
            self.write(b, tag, scalar);
        }
    }

    fn operand(&self, b: &Builder, operand: Value) -> Option<Operand> {
        if let Some(&point) = operand.local().and_then(|local| self.known.get(&local)) {
            return Some(Operand::Point(point));
        }
        let Some(literal) = b.module.current(operand) else {
            return self.variable(b, operand).map(|name| Operand::Text(format!("`{name}`")));
        };
        let ty = literal.ty.scalar()?;
        let texts = literal.scalars.as_ref()?.iter().map(|&bits| number::format(ty, bits));
        Some(Operand::Text(Vec::from_iter(texts).join(" ")))
    }

    fn write(&mut self, b: &mut Builder, tag: u32, scalar: Value) {
        let ty = slot(b.scalar(scalar)).ty;
        if !self.writers.contains_key(&ty) {
            let writer = self.add_writer(b.module, ty);
            self.writers.insert(ty, writer);
        }
        let arguments = [b.number(Ty::U32, tag), b.convert(scalar, ty)];
        b.inst(Op::Call, Imm::Func(self.writers[&ty]), &arguments);
    }

    /// Adds a function that takes a tag and a value, and writes an entry if its invocation is one of those watched.
    fn add_writer(&self, module: &mut Module, ty: Scalar) -> FuncId {
        let slots = [Slot { ty: Scalar::U32, offset: 0 }, slot(ty)];
        let views = slots.map(|slot| declare(module, self.binding, slot.ty.into()));
        let name = module.unused_name("log");
        let params = vec![Ty::U32, ty.into()];
        let mut b = Builder::new(module, Body::default());
        b.body.region.params = params.iter().map(|&ty| b.body.local(ty)).collect();

        let mut is_watched = b.boolean(true);
        let mut lane = b.number(Ty::U32, 0);
        for axis in (0..3).rev() {
            let id = b.inst(Op::GlobalId, Imm::Axis(axis as u8), &[])[0];
            let place = with_number(&mut b, Op::Sub, id, self.plan.origin[axis]);
            let is_inside = with_number(&mut b, Op::Lt, place, self.plan.extent[axis]);
            let before = with_number(&mut b, Op::Mul, lane, self.plan.extent[axis]);
            is_watched = b.op(Op::BitAnd, &[is_watched, is_inside]);
            lane = b.op(Op::Add, &[before, place]);
        }
        b.when(is_watched, |b| {
            // The counter stops at the last entry. SwiftShader miscompiles a `min` here.
            let count = b.op(Op::Load, &[Value::Global(self.counter)]);
            let has_room = with_number(b, Op::Lt, count, self.plan.capacity - 1);
            let increment = b.convert(has_room, Scalar::U32);
            let next = b.op(Op::Add, &[count, increment]);
            b.store(Value::Global(self.counter), next);

            let first = with_number(b, Op::Mul, lane, self.plan.capacity);
            let entry = b.op(Op::Add, &[first, count]);
            for (index, slot) in slots.into_iter().enumerate() {
                let start = with_number(b, Op::Mul, entry, ENTRY_BYTES as u32 / slot.ty.bytes());
                let element = with_number(b, Op::Add, start, slot.offset as u32 / slot.ty.bytes());
                let place = b.op(Op::At, &[Value::Global(views[index]), element]);
                b.store(place, b.body.region.params[index].into());
            }
        });
        b.inst(Op::Return, Imm::None, &[]);
        let body = b.finish();
        module.funcs.push(Func { name, params, body, ..Func::default() })
    }
}

fn with_number(b: &mut Builder, op: Op, value: Value, number: u32) -> Value {
    let number = b.number(Ty::U32, number);
    b.op(op, &[value, number])
}
