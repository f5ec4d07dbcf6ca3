//! Takes every composite value apart. What is left is primitives on scalars, and accesses to scalars;
//! composites remain only in memory, and around the operations of images and graphics stages.

use cranelift_entity::SecondaryMap;
use sxir_grammar::{Builder, Group, Inst, Local, Module, Op, Ty, Value};
use sxir_interp::recipe::Recipe;

use super::expand::instantiate;
use super::pointers::scalar_pointers;
use crate::rewrite::inherit_name;

pub(crate) fn scalarize(module: &mut Module) {
    for func in module.funcs.keys() {
        let flatten = |types: &[Ty]| types.iter().flat_map(|&ty| scalar_types(module, ty)).collect();
        let signature = (flatten(&module.funcs[func].params), flatten(&module.funcs[func].results));
        (module.funcs[func].params, module.funcs[func].results) = signature;
        Builder::rebuild(module, func, |b, insts| {
            let mut scalarizer = Scalarizer::default();
            b.body.region.params = scalarizer.split_locals(b, &b.body.region.params.clone());
            scalarizer.insts(b, insts);
        });
    }
}

fn scalar_types(module: &Module, ty: Ty) -> Vec<Ty> {
    if ty.is_pointer() { vec![ty] } else { module.scalars(ty).into_iter().map(Ty::from).collect() }
}

#[derive(Default)]
struct Scalarizer {
    scalars: SecondaryMap<Local, Vec<Value>>,
}

impl Scalarizer {
    /// New locals for the scalars of these.
    fn split_locals(&mut self, b: &mut Builder, locals: &[Local]) -> Vec<Local> {
        let types: Vec<Ty> =
            locals.iter().flat_map(|&local| scalar_types(b.module, b.body.locals[local].ty)).collect();
        let split: Vec<Local> = types.into_iter().map(|ty| b.body.local(ty)).collect();
        self.define(b, locals, split.iter().map(|&local| local.into()).collect());
        split
    }

    fn define(&mut self, b: &mut Builder, locals: &[Local], scalars: Vec<Value>) {
        let mut scalars = scalars.into_iter();
        for &local in locals {
            let count = b.module.scalar_count(b.body.locals[local].ty) as usize;
            self.scalars[local] = scalars.by_ref().take(count).collect();
            self.scalars[local].iter().for_each(|&scalar| inherit_name(b, local, scalar));
        }
    }

    fn keep_whole(&mut self, b: &mut Builder, inst: Inst) {
        let whole = inst.operands.iter().map(|&operand| match operand {
            Value::Local(local) if b.ty(operand).is_pointer() => self.scalars[local][0],
            Value::Local(local) => b.join(b.ty(operand), &mut self.scalars[local].iter().copied()),
            _ => operand,
        });
        let operands: Vec<Value> = whole.collect();
        let scalars =
            b.inst(inst.op, inst.imm, &operands).into_iter().flat_map(|result| b.split(result)).collect();
        self.define(b, &inst.results, scalars);
    }

    fn insts(&mut self, b: &mut Builder, insts: Vec<Inst>) {
        for mut inst in insts {
            (b.span, b.floats) = (inst.span, inst.floats);
            if matches!(inst.op.group(), Group::Image | Group::Stage | Group::Debug) {
                self.keep_whole(b, inst);
                continue;
            }
            let split = inst.operands.iter().flat_map(|&operand| match operand {
                Value::Local(local) => self.scalars[local].clone(),
                _ => b.split(operand),
            });
            let operands: Vec<Value> = split.collect();
            // Operations with masks are what a target has, so they are not taken back to their recipes.
            if let Some(recipe) =
                Recipe::of(b.module, &b.body, &inst).filter(|_| inst.op.group() != Group::Warp)
            {
                let outputs = instantiate(b, &recipe, &operands);
                self.define(b, &inst.results, outputs);
                continue;
            }
            let store = |b: &mut Builder, pointer, values: &[Value]| {
                scalar_pointers(b, pointer)
                    .into_iter()
                    .zip(values)
                    .for_each(|(part, &value)| b.store(part, value));
            };
            match inst.op {
                Op::Load => {
                    let loaded = scalar_pointers(b, operands[0])
                        .into_iter()
                        .map(|part| b.op(Op::Load, &[part]))
                        .collect();
                    self.define(b, &inst.results, loaded);
                }
                Op::Store => store(b, operands[0], &operands[1..]),
                Op::Var => {
                    let variable = b.inst(Op::Var, inst.imm, &[]);
                    if !operands.is_empty() {
                        store(b, variable[0], &operands);
                    }
                    self.define(b, &inst.results, variable);
                }
                _ => {
                    for region in &mut inst.regions {
                        let (params, old) =
                            (self.split_locals(b, &region.params), std::mem::take(&mut region.insts));
                        *region = b.region(params, |b| self.insts(b, old));
                    }
                    let results = self.split_locals(b, &inst.results);
                    b.push(Inst { operands, results, ..inst });
                }
            }
        }
    }
}
