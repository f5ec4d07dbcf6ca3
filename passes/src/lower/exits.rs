//! Takes a jump that a target cannot make in one go through one construct at a time.
//!
//! The jump sets a flag, saves its values and exits the construct in its way; `(when flag ...)` directly
//! after that construct jumps on. Nothing runs in between, so the same lanes meet in the same places.
//! Flags and values are variables at first, and mem2reg then makes them results.

use rustc_hash::FxHashSet;
use sxir_grammar::{Builder, FuncId, Imm, Inst, Label, Local, Module, Op, Region, Ty, Value};

use crate::optimise::mem2reg::promote;
use crate::rewrite::rewrite_func;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rules {
    /// An exit to an `if` crosses nothing, one to a block or switch only `if`s, and no jump crosses a loop.
    Spirv,
    /// A jump crosses nothing but the `when` that it is all of, and a loop continues only at its end.
    OneLevel,
}

pub(crate) fn lower_for_spirv(module: &mut Module) {
    for func in module.funcs.keys() {
        rewrite_func(module, func, &mut |b, inst| {
            let mut nested = inst.regions.iter().flat_map(|arm| &arm.insts).flat_map(|inner| &inner.regions);
            if inst.op != Op::If || !nested.any(|region| region.any(&|jump| jump.exits(inst.label()))) {
                return b.push(inst);
            }
            // A block takes over the label, and so all the exits.
            let (label, own) = (inst.label(), b.label());
            let region = b.region(Vec::new(), |b| {
                b.construct(Op::If, Imm::Label(own), &inst.operands, inst.regions, &[]);
                b.inst(Op::Unreachable, Imm::None, &[]);
            });
            b.push(Inst {
                results: inst.results,
                regions: vec![region],
                ..Inst::new(Op::Block, Imm::Label(label), Vec::new(), inst.span)
            })
        });
        lower(module, func, Rules::Spirv);
    }
}

/// Leaves `kernel` so that all lanes that enter a construct come out at its end, but for those that take
/// a `(when condition (exit ...))`.
pub(super) fn lower_to_one_level(module: &mut Module, kernel: FuncId) {
    Builder::rebuild(module, kernel, |b, insts| {
        b.divert(Region { params: Vec::new(), insts }, &[], &|jump| jump.op == Op::Return);
        b.inst(Op::Return, Imm::None, &[]);
    });
    rewrite_func(module, kernel, &mut |b, mut inst| {
        let mut nested = inst.regions.iter().flat_map(|body| &body.insts).flat_map(|inner| &inner.regions);
        if inst.op == Op::Loop && nested.any(|region| region.any(&|jump| jump.continues(inst.label()))) {
            let (label, Region { params, insts }) = (inst.label(), inst.regions.remove(0));
            let types: Vec<Ty> = params.iter().map(|&param| b.body.locals[param].ty).collect();
            inst.regions.push(b.region(params, |b| {
                let next =
                    b.divert(Region { params: Vec::new(), insts }, &types, &|jump| jump.continues(label));
                b.jump(Op::Continue, label, &next);
            }));
        }
        b.push(inst)
    });
    lower(module, kernel, Rules::OneLevel);
}

fn lower(module: &mut Module, func: FuncId, rules: Rules) {
    let mut lowerer = Lowerer { rules, open: Vec::new(), temporaries: FxHashSet::default() };
    Builder::rebuild(module, func, |b, insts| lowerer.insts(b, insts));
    promote(module, func, &|variable| lowerer.temporaries.contains(&variable));
}

struct Open {
    op: Op,
    label: Label,
    is_guard: bool,
    results: Vec<Ty>,
    escapes: Vec<Escape>,
    /// The escapes' variables, which go just before the construct.
    declarations: Vec<Inst>,
}

/// Jumps to one target that have been stopped at one construct.
#[derive(Clone)]
struct Escape {
    op: Op,
    target: Label,
    flag: Value,
    saved: Vec<Value>,
}

struct Lowerer {
    rules: Rules,
    open: Vec<Open>,
    temporaries: FxHashSet<Local>,
}

impl Lowerer {
    fn insts(&mut self, b: &mut Builder, insts: Vec<Inst>) {
        for inst in insts {
            b.span = inst.span;
            match inst.op {
                Op::Exit | Op::Continue => self.jump(b, inst.op, inst.label(), &inst.operands),
                _ if inst.op.is_construct() => self.construct(b, inst),
                _ => drop(b.push(inst)),
            }
        }
    }

    fn construct(&mut self, b: &mut Builder, mut inst: Inst) {
        let results = inst.results.iter().map(|&result| b.body.locals[result].ty).collect();
        let is_guard = inst.guarded().is_some();
        self.open.push(Open {
            op: inst.op,
            label: inst.label(),
            is_guard,
            results,
            escapes: Vec::new(),
            declarations: Vec::new(),
        });
        for region in &mut inst.regions {
            let old = std::mem::take(&mut region.insts);
            region.insts = b.region(Vec::new(), |b| self.insts(b, old)).insts;
        }
        let open = self.open.pop().expect("it was opened above");
        b.insts.extend(open.declarations);
        b.span = inst.span;
        b.push(inst);
        for escape in open.escapes {
            let flag = b.op(Op::Load, &[escape.flag]);
            let values: Vec<Value> = escape.saved.iter().map(|&saved| b.op(Op::Load, &[saved])).collect();
            let onward =
                b.region(Vec::new(), |b| b.guard(flag, |b| b.jump(escape.op, escape.target, &values)));
            self.insts(b, onward.insts);
        }
    }

    fn jump(&mut self, b: &mut Builder, op: Op, target: Label, values: &[Value]) {
        let depth = self.open.iter().rposition(|open| open.label == target).expect("the target is open");
        let blocks = |crossed: usize| match (self.rules, self.open[crossed].op) {
            (Rules::OneLevel, _) => !self.open[crossed].is_guard,
            (Rules::Spirv, Op::If) => false,
            (Rules::Spirv, crossed) => crossed == Op::Loop || self.open[depth].op != Op::Loop,
        };
        let Some(obstacle) = (depth + 1..self.open.len()).rfind(|&crossed| blocks(crossed)) else {
            return b.jump(op, target, values);
        };
        let escape = self.escape(b, obstacle, (op, target), values);
        let truth = b.boolean(true);
        b.store(escape.flag, truth);
        escape.saved.iter().zip(values).for_each(|(&saved, &value)| b.store(saved, value));
        let unused: Vec<Value> =
            self.open[obstacle].results.iter().map(|&ty| b.module.undefined(ty)).collect();
        b.jump(Op::Exit, self.open[obstacle].label, &unused);
    }

    fn escape(
        &mut self,
        b: &mut Builder,
        obstacle: usize,
        (op, target): (Op, Label),
        values: &[Value],
    ) -> Escape {
        let open = &mut self.open[obstacle];
        if let Some(known) = open.escapes.iter().find(|escape| (escape.op, escape.target) == (op, target)) {
            return known.clone();
        }
        let declared = b.region(Vec::new(), |b| {
            let falsehood = b.boolean(false);
            let flag = b.typed(Op::Var, Ty::BOOL, &[falsehood]);
            let saved = values.iter().map(|&value| b.typed(Op::Var, b.ty(value), &[])).collect();
            open.escapes.push(Escape { op, target, flag, saved });
        });
        self.temporaries.extend(declared.insts.iter().map(|variable| variable.results[0]));
        open.declarations.extend(declared.insts);
        open.escapes[open.escapes.len() - 1].clone()
    }
}
