//! Moves each outermost loop and named block into a function, or each construct of a given name. Those that are alike
//! share one.
//!
//! A jump out of the construct becomes a `return` that says which it was, and the caller makes it at once, so the same
//! lanes meet in the same places.

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{
    Body, Builder, Diagnostic, Floats, Func, FuncId, Imm, Inst, Local, Module, Op, Region, Space, Ty, Value,
};

use crate::copy::Copier;
use crate::pipeline::Context;
use crate::rewrite::Replacements;

pub(crate) fn outline(module: &mut Module, context: &mut Context) -> Result<(), Diagnostic> {
    let mut outliner =
        Outliner { wanted: context.argument, made: FxHashMap::default(), caller: String::new() };
    for func in module.funcs.keys() {
        outliner.caller = module.funcs[func].name.clone();
        Builder::rebuild(module, func, |b, insts| outliner.insts(b, insts, &mut Replacements::default()));
    }
    match context.argument.filter(|_| outliner.made.is_empty()) {
        Some(name) => Err(Diagnostic::new(format!("no construct that can be outlined is named `{name}`"))),
        None => Ok(()),
    }
}

/// All of a function but its names: its types, and its instructions in order.
type Likeness = (Vec<Ty>, Vec<(Op, Imm, Floats, Vec<Value>, Vec<Local>)>);

struct Outliner<'a> {
    wanted: Option<&'a str>,
    made: FxHashMap<Likeness, FuncId>,
    caller: String,
}

/// What crosses a construct's edge.
#[derive(Default)]
struct Edge {
    inputs: IndexSet<Local>,
    /// Each kind of jump past it, with the types that it passes.
    escapes: Vec<(Op, Imm, Vec<Ty>)>,
}

impl Edge {
    fn of(b: &Builder, construct: &Inst) -> Self {
        let (mut edge, mut defined, mut labels) =
            (Self::default(), FxHashSet::default(), FxHashSet::default());
        let mut visit = |inst: &Inst| {
            edge.inputs.extend(inst.local_operands().filter(|local| !defined.contains(local)));
            defined
                .extend(inst.regions.iter().flat_map(|region| &region.params).chain(&inst.results).copied());
            labels.extend(inst.op.is_construct().then(|| inst.label()));
            let escapes = inst.op == Op::Return
                || matches!(inst.op, Op::Exit | Op::Continue) && !labels.contains(&inst.label());
            if escapes && edge.escape(inst).is_none() {
                edge.escapes.push((
                    inst.op,
                    inst.imm.clone(),
                    inst.operands.iter().map(|&value| b.ty(value)).collect(),
                ));
            }
        };
        visit(construct);
        construct.regions.iter().for_each(|region| region.walk(&mut visit));
        edge
    }

    fn escape(&self, jump: &Inst) -> Option<usize> {
        self.escapes.iter().position(|(op, imm, _)| (*op, imm) == (jump.op, &jump.imm))
    }
}

impl Outliner<'_> {
    fn insts(&mut self, b: &mut Builder, insts: Vec<Inst>, replaced: &mut Replacements) {
        for mut inst in insts {
            replaced.apply(&mut inst);
            b.span = inst.span;
            if self.is_chosen(b, &inst) {
                inst.regions
                    .iter_mut()
                    .for_each(|region| region.walk_mut(&mut |inner| replaced.apply(inner)));
                let edge = Edge::of(b, &inst);
                // No parameter can point to a texel.
                let is_texel = |&input: &Local| {
                    b.module.pointer(b.ty(input.into())).is_some_and(|to| to.space == Space::Texel)
                };
                if !edge.inputs.iter().any(is_texel) {
                    let results = self.call(b, &inst, &edge);
                    inst.results.iter().zip(results).for_each(|(&old, new)| replaced.insert(b, old, new));
                    continue;
                }
            }
            for region in &mut inst.regions {
                let old = std::mem::take(&mut region.insts);
                region.insts = b.region(Vec::new(), |b| self.insts(b, old, replaced)).insts;
            }
            b.push(inst);
        }
    }

    fn is_chosen(&self, b: &Builder, inst: &Inst) -> bool {
        let name = || b.body.labels[inst.label()].as_deref();
        match self.wanted {
            Some(_) => inst.op.is_construct() && name() == self.wanted,
            None => inst.op == Op::Loop || inst.op == Op::Block && name().is_some(),
        }
    }

    /// Appends a call in the place of a construct, and gives the construct's results.
    fn call(&mut self, b: &mut Builder, construct: &Inst, edge: &Edge) -> Vec<Value> {
        let func = function(b, construct, edge);
        let mut likeness: Likeness = (func.body.locals.values().map(|local| local.ty).collect(), Vec::new());
        func.body.region.walk(&mut |inst| {
            likeness.1.push((
                inst.op,
                inst.imm.clone(),
                inst.floats,
                inst.operands.clone(),
                inst.results.clone(),
            ))
        });
        let callee = *self.made.entry(likeness).or_insert_with(|| {
            let label = b.body.labels[construct.label()].clone().unwrap_or(construct.op.to_string());
            b.module
                .funcs
                .push(Func { name: b.module.unused_name(&format!("{}.{label}", self.caller)), ..func })
        });
        let arguments = Vec::from_iter(edge.inputs.iter().map(|&input| Value::from(input)));
        let mut returned = b.inst(Op::Call, Imm::Func(callee), &arguments).into_iter();
        let results = returned.by_ref().take(construct.results.len()).collect();
        for (op, imm, types) in &edge.escapes {
            let taken = returned.next().expect("each escape has a flag");
            let passed = Vec::from_iter(returned.by_ref().take(types.len()));
            b.guard(taken, |b| drop(b.inst(*op, imm.clone(), &passed)));
        }
        results
    }
}

/// A function that gives the construct's results, and then for each escape whether it was taken and what it passes.
fn function(caller: &mut Builder, construct: &Inst, edge: &Edge) -> Func {
    let own = Vec::from_iter(construct.results.iter().map(|&result| caller.ty(result.into())));
    let mut b = Builder { span: construct.span, ..Builder::new(caller.module, Body::default()) };
    let returned = |b: &mut Builder, way: Option<usize>, values: &[Value]| {
        let pass = |b: &mut Builder, is_taken: bool, types: &[Ty]| {
            if is_taken { values.to_vec() } else { types.iter().map(|&ty| b.module.undefined(ty)).collect() }
        };
        let mut all = pass(b, way.is_none(), &own);
        for (index, (.., types)) in edge.escapes.iter().enumerate() {
            all.push(b.boolean(way == Some(index)));
            all.extend(pass(b, way == Some(index), types));
        }
        Inst::new(Op::Return, Imm::None, all, b.span)
    };
    let mut region = Region { params: edge.inputs.iter().copied().collect(), insts: vec![construct.clone()] };
    region.walk_mut(&mut |jump| {
        if let Some(way) = edge.escape(jump) {
            *jump = returned(&mut b, Some(way), &jump.operands);
        }
    });
    let end = returned(&mut b, None, &Vec::from_iter(construct.results.iter().map(|&result| result.into())));
    region.insts.push(end);
    let mut copier = Copier { from: Some(&caller.body), ..Copier::default() };
    b.body.region.params = copier.locals(&mut b.body, &region.params);
    b.insts = copier.insts(&mut b.body, &region.insts);
    let params = b.body.region.params.iter().map(|&param| b.ty(param.into())).collect();
    let results = b.insts[1].operands.iter().map(|&value| b.ty(value)).collect();
    Func { params, results, span: construct.span, body: b.finish(), ..Func::default() }
}
