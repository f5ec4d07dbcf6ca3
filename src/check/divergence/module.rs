//! Has a module log its values.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sxir_grammar::{
    Body, Builder, Diagnostic, Effect, Func, FuncId, Global, GlobalId, Imm, Inst, Local, Module, Op, Pointer,
    Scalar, Space, Span, Ty, Value, number,
};

use super::{ENTRY_BYTES, Log, MOST_SCALARS, Operand, Point, declare, slot, tag};
use crate::check::Case;

pub(super) fn instrument(case: &Case, log: Log) -> Result<(Case, Vec<Point>), Diagnostic> {
    let mut module = Module::clone(&case.module);
    let ty = module.pointer_ty(Pointer::new(Space::Private, Ty::U32));
    let counter = module
        .globals
        .push(Global { zeroed: true, ..Global::new(module.unused_name("logged"), ty, Span::default()) });
    let mut logger = Logger {
        log,
        counter,
        funcs: BTreeMap::new(),
        points: Vec::new(),
        known: FxHashMap::default(),
        pointers: FxHashMap::default(),
    };
    for func in module.callees_first([case.kernel]) {
        (logger.known, logger.pointers) = Default::default();
        Builder::rebuild(&mut module, func, |b, insts| {
            b.body.region.params.clone().into_iter().for_each(|param| logger.value(b, param, None));
            logger.insts(b, insts);
        });
    }
    Ok((case.with_module(Arc::new(module), None)?, logger.points))
}

struct Logger {
    log: Log,
    counter: GlobalId,
    /// The function that logs each type.
    funcs: BTreeMap<Scalar, FuncId>,
    points: Vec<Point>,
    /// In this function: the point of each value, and the variable that each pointer leads into.
    known: FxHashMap<Local, usize>,
    pointers: FxHashMap<Value, String>,
}

impl Logger {
    fn insts(&mut self, b: &mut Builder, insts: Vec<Inst>) {
        for mut inst in insts {
            for region in &mut inst.regions {
                let (params, old) = (region.params.clone(), std::mem::take(&mut region.insts));
                *region = b.region(params.clone(), |b| {
                    b.span = inst.span;
                    params.into_iter().for_each(|param| self.value(b, param, None));
                    self.insts(b, old);
                });
            }
            if inst.op == Op::At {
                self.pointers.extend(
                    self.variable(b, inst.operands[0]).map(|name| (inst.result(), format!("{name}[…]"))),
                );
            }
            let head = Inst {
                results: inst.results.clone(),
                ..Inst::new(inst.op, Imm::None, inst.operands.clone(), inst.span)
            };
            b.span = inst.span;
            b.push(inst);
            head.results.iter().for_each(|&result| self.value(b, result, Some(&head)));
        }
    }

    fn variable(&self, b: &Builder, pointer: Value) -> Option<String> {
        self.pointers.get(&pointer).cloned().or_else(|| b.module.name_of(&b.body, pointer).map(str::to_owned))
    }

    /// Logs a result of `inst`, or a parameter.
    fn value(&mut self, b: &mut Builder, local: Local, inst: Option<&Inst>) {
        let whole = b.ty(local.into());
        let Some(ty) = whole.scalar().filter(|_| b.module.scalar_count(whole) <= MOST_SCALARS.into()) else {
            return;
        };
        let given = inst.iter().flat_map(|inst| &inst.operands);
        let operands = given.filter_map(|&operand| {
            match (operand.local().and_then(|own| self.known.get(&own)), b.module.current(operand)) {
                (Some(&point), _) => Some(Operand::Point(point)),
                (_, Some(literal)) => {
                    let texts = literal
                        .scalars
                        .as_ref()?
                        .iter()
                        .filter_map(|&bits| Some(number::format(literal.ty.scalar()?, bits)));
                    Some(Operand::Text(Vec::from_iter(texts).join(" ")))
                }
                _ => self.variable(b, operand).map(|name| Operand::Text(format!("`{name}`"))),
            }
        });
        let loaded = inst.filter(|inst| inst.op == Op::Load).map(|inst| inst.operands[0]);
        let point = Point {
            span: b.span,
            op: inst.map_or("a parameter".to_owned(), |inst| inst.op.to_string()),
            name: b.body.locals[local].name.clone().or_else(|| self.variable(b, loaded?)),
            ty,
            scalars: b.module.scalar_count(whole) as u32,
            operands: operands.collect(),
            listens: loaded.is_some_and(|pointer| !b.pointer(pointer).space.is_per_lane())
                || inst.is_some_and(|inst| {
                    matches!(inst.op.effect(), Effect::Atomic | Effect::Convergent)
                        || inst.op == Op::ImageRead
                }),
        };
        let logged = slot(ty).0;
        let func =
            *self.funcs.entry(logged).or_insert_with(|| add_func(b.module, self.log, self.counter, logged));
        for (scalar, index) in b.split(local.into()).into_iter().zip(0..) {
            let arguments = [b.number(Ty::U32, tag(self.points.len(), index)), b.convert(scalar, logged)];
            b.inst(Op::Call, Imm::Func(func), &arguments);
        }
        self.known.insert(local, self.points.len());
        self.points.push(point);
    }
}

/// A function that takes a tag and a value, and makes an entry of them if its invocation is one of those watched.
fn add_func(module: &mut Module, log: Log, counter: GlobalId, ty: Scalar) -> FuncId {
    let views = [(Scalar::U32, 0), slot(ty)].map(|(ty, offset)| {
        (declare(module, log.binding, ty.into()), ENTRY_BYTES as u32 / ty.bytes(), offset as u32 / ty.bytes())
    });
    let (name, params) = (module.unused_name("log"), vec![Ty::U32, ty.into()]);
    let mut b = Builder::new(module, Body::default());
    b.body.region.params = params.iter().map(|&ty| b.body.local(ty)).collect();
    let with = |b: &mut Builder, op: Op, value: Value, number: u32| {
        let number = b.number(Ty::U32, number);
        b.op(op, &[value, number])
    };
    let (mut is_watched, mut lane) = (b.boolean(true), b.number(Ty::U32, 0));
    for axis in (0..3).rev() {
        let id = b.inst(Op::GlobalId, Imm::Axis(axis as u8), &[])[0];
        let place = with(&mut b, Op::Sub, id, log.origin[axis]);
        let (is_inside, before) =
            (with(&mut b, Op::Lt, place, log.extent[axis]), with(&mut b, Op::Mul, lane, log.extent[axis]));
        (is_watched, lane) = (b.op(Op::BitAnd, &[is_watched, is_inside]), b.op(Op::Add, &[before, place]));
    }
    b.when(is_watched, |b| {
        let count = b.op(Op::Load, &[Value::Global(counter)]);
        let (next, first) = (with(b, Op::Add, count, 1), with(b, Op::Mul, lane, log.capacity));
        let (next, entry) = (with(b, Op::Min, next, log.capacity - 1), b.op(Op::Add, &[first, count]));
        b.store(Value::Global(counter), next);
        for ((view, stride, offset), param) in views.into_iter().zip(b.body.region.params.clone()) {
            let start = with(b, Op::Mul, entry, stride);
            let index = with(b, Op::Add, start, offset);
            let place = b.op(Op::At, &[Value::Global(view), index]);
            b.store(place, param.into());
        }
    });
    b.inst(Op::Return, Imm::None, &[]);
    let body = b.finish();
    module.funcs.push(Func { name, params, body, ..Func::default() })
}
