//! Turns variables into values. A construct gets a result, and a loop a parameter too, for each variable
//! from outside that is stored inside; every exit then passes on what the variable holds there.
//!
//! A variable qualifies if its pointer is only loaded and stored, directly or through literal paths.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{Body, Builder, FuncId, Inst, Label, Local, Module, Op, Region, Value};

use crate::optimise::dce::sweep;
use crate::rewrite::{Replacements, inherit_name};

/// Scalars in the largest variable that is worth rebuilding at each store to a part of it.
const MOST_SCALARS: u64 = 64;

pub(crate) fn mem2reg(module: &mut Module) {
    for func in module.funcs.keys() {
        promote(module, func, &|_| true);
    }
}

/// Promotes those of `func`'s variables that qualify and are `chosen`.
pub(crate) fn promote(module: &mut Module, func: FuncId, chosen: &dyn Fn(Local) -> bool) {
    let places = promotable(module, &module.funcs[func].body, chosen);
    if places.is_empty() {
        return;
    }
    let mut promoter = Promoter { places, ..Promoter::default() };
    promoter.find_stores(&module.funcs[func].body.region);
    Builder::rebuild(module, func, |b, insts| promoter.insts(b, insts));
    sweep(&mut module.funcs[func].body, &|_| false);
}

/// A variable, and a path into it.
type Place = (Local, Vec<Value>);

/// The place behind each pointer into a variable that qualifies.
fn promotable(module: &Module, body: &Body, chosen: &dyn Fn(Local) -> bool) -> FxHashMap<Local, Place> {
    let mut places: FxHashMap<Local, Place> = FxHashMap::default();
    let mut escaped = FxHashSet::default();
    body.region.walk(&mut |inst| {
        if inst.op == Op::Var
            && chosen(inst.results[0])
            && module.value_problem(module.pointer_of(body, inst.result()).pointee).is_none()
        {
            places.insert(inst.results[0], (inst.results[0], Vec::new()));
        }
        for pointer in inst.local_operands() {
            let Some((variable, path)) = places.get(&pointer).cloned() else { continue };
            let is_small =
                || module.scalar_count(module.pointer_of(body, variable.into()).pointee) <= MOST_SCALARS;
            match inst.op {
                Op::Load | Op::Store => {}
                Op::At
                    if is_small()
                        && module
                            .known_path(module.pointer_of(body, pointer.into()).pointee, &inst.operands[1..])
                            .is_some() =>
                {
                    places.insert(inst.results[0], (variable, [&path, &inst.operands[1..]].concat()));
                }
                _ => drop(escaped.insert(variable)),
            }
        }
    });
    places.retain(|_, (variable, _)| !escaped.contains(variable));
    places
}

#[derive(Default)]
struct Promoter {
    places: FxHashMap<Local, Place>,
    /// For each construct, the variables from outside that are stored inside.
    carried: SecondaryMap<Label, Vec<Local>>,
    /// For each construct and carried variable, the value that all exits so far agree on, if they do.
    agreed: FxHashMap<(Label, Local), Option<Value>>,
    current: FxHashMap<Local, Value>,
    replaced: Replacements,
}

impl Promoter {
    fn place(&self, inst: &Inst) -> Option<&Place> {
        self.places.get(&inst.operands.first()?.local()?)
    }

    /// The variables from outside `region` that it stores to.
    fn find_stores(&mut self, region: &Region) -> Vec<Local> {
        let mut stored = Vec::new();
        for inst in &region.insts {
            stored.extend(self.place(inst).filter(|_| inst.op == Op::Store).map(|&(variable, _)| variable));
            if inst.op.is_construct() {
                let mut inside: Vec<Local> =
                    inst.regions.iter().flat_map(|inner| self.find_stores(inner)).collect();
                inside.sort();
                inside.dedup();
                stored.extend(&inside);
                self.carried[inst.label()] = inside;
            }
        }
        let own: FxHashSet<Local> =
            region.insts.iter().filter(|inst| inst.op == Op::Var).map(|inst| inst.results[0]).collect();
        stored.retain(|variable| !own.contains(variable));
        stored
    }

    fn set(&mut self, b: &mut Builder, variable: Local, value: Value) {
        inherit_name(b, variable, value);
        self.current.insert(variable, value);
    }

    fn insts(&mut self, b: &mut Builder, insts: Vec<Inst>) {
        for mut inst in insts {
            self.replaced.apply(&mut inst);
            b.span = inst.span;
            match (inst.op, self.place(&inst).cloned()) {
                (Op::Var, _) if self.places.contains_key(&inst.results[0]) => {
                    let ty = b.pointer(inst.result()).pointee;
                    let initial = inst.operands.first().copied().unwrap_or_else(|| b.module.undefined(ty));
                    self.set(b, inst.results[0], initial);
                }
                (Op::At, Some(_)) => {}
                (Op::Load, Some((variable, path))) => {
                    let whole = self.current[&variable];
                    let value = if path.is_empty() {
                        whole
                    } else {
                        b.op(Op::Extract, &[&[whole], &path[..]].concat())
                    };
                    self.replaced.insert(b, inst.results[0], value);
                }
                (Op::Store, Some((variable, path))) => {
                    let (whole, new) = (self.current[&variable], inst.operands[1]);
                    let value = if path.is_empty() {
                        new
                    } else {
                        b.op(Op::Insert, &[&[whole], &path[..], &[new]].concat())
                    };
                    self.set(b, variable, value);
                }
                (Op::Exit | Op::Continue, _) => {
                    for &variable in &self.carried[inst.label()] {
                        let value = self.current[&variable];
                        inst.operands.push(value);
                        if inst.op == Op::Exit {
                            self.agreed
                                .entry((inst.label(), variable))
                                .or_insert(Some(value))
                                .take_if(|agreed| *agreed != value);
                        }
                    }
                    b.push(inst);
                }
                _ if inst.op.is_construct() => self.construct(b, inst),
                _ => drop(b.push(inst)),
            }
        }
    }

    fn construct(&mut self, b: &mut Builder, mut inst: Inst) {
        let carried = self.carried[inst.label()].clone();
        let before: Vec<Value> = carried.iter().map(|variable| self.current[variable]).collect();
        for region in &mut inst.regions {
            for (&variable, &value) in carried.iter().zip(&before) {
                self.current.insert(variable, value);
                if inst.op == Op::Loop {
                    let param = b.body.local(b.ty(value));
                    inst.operands.push(value);
                    region.params.push(param);
                    self.set(b, variable, param.into());
                }
            }
            let old = std::mem::take(&mut region.insts);
            region.insts = b.region(Vec::new(), |b| self.insts(b, old)).insts;
        }
        for (&variable, &value) in carried.iter().zip(&before) {
            let result = b.body.local(b.ty(value));
            inst.results.push(result);
            // If it is stored only on ways that leave past this construct, the result is not needed.
            let is_unchanged =
                self.agreed.get(&(inst.label(), variable)).is_none_or(|&agreed| agreed == Some(value));
            self.set(b, variable, if is_unchanged { value } else { result.into() });
        }
        b.push(inst);
    }
}
