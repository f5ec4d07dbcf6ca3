//! Carries each value that is used outside its construct there as a result.
//!
//! It goes by way of a variable, which mem2reg then takes away again.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{Builder, FuncId, Inst, Local, Module, Op, Region, Value};

use crate::optimise::mem2reg::promote;

pub(super) fn close(module: &mut Module, func: FuncId) {
    let mut finder = Finder::default();
    finder.region(&module.funcs[func].body.region);
    if finder.carried.is_empty() {
        return;
    }
    let mut mender = Mender::default();
    let mut carried = Vec::from_iter(finder.carried);
    carried.sort();
    carried.into_iter().for_each(|(local, region)| mender.declared.entry(region).or_default().push(local));
    Builder::rebuild(module, func, |b, insts| mender.insts(b, &[], insts));
    let temporaries: FxHashSet<Local> =
        mender.variables.values().filter_map(|variable| variable.local()).collect();
    promote(module, func, &|variable| temporaries.contains(&variable));
}

/// Regions are numbered in the order in which they begin.
#[derive(Default)]
struct Finder {
    homes: SecondaryMap<Local, usize>,
    open: Vec<usize>,
    regions: usize,
    /// For each value that leaves its home, the innermost region that holds that and all its uses.
    carried: FxHashMap<Local, usize>,
}

impl Finder {
    fn region(&mut self, region: &Region) {
        let own = self.regions;
        self.regions += 1;
        self.open.push(own);
        region.params.iter().for_each(|&param| self.homes[param] = own);
        for inst in &region.insts {
            for local in inst.local_operands() {
                if let Err(after) = self.open.binary_search(&self.homes[local]) {
                    let around = self.carried.entry(local).or_insert(usize::MAX);
                    *around = self.open[after - 1].min(*around);
                }
            }
            inst.regions.iter().for_each(|inner| self.region(inner));
            inst.results.iter().for_each(|&result| self.homes[result] = own);
        }
        self.open.pop();
    }
}

#[derive(Default)]
struct Mender {
    declared: FxHashMap<usize, Vec<Local>>,
    regions: usize,
    variables: FxHashMap<Local, Value>,
    is_gone: SecondaryMap<Local, bool>,
}

impl Mender {
    fn insts(&mut self, b: &mut Builder, params: &[Local], insts: Vec<Inst>) {
        for local in self.declared.remove(&self.regions).unwrap_or_default() {
            let variable = b.typed(Op::Var, b.ty(local.into()), &[]);
            b.body.locals[variable.local().expect("a variable is a local")].name =
                b.body.locals[local].name.clone();
            self.variables.insert(local, variable);
        }
        self.regions += 1;
        let mut defined = params.to_vec();
        self.save(b, params);
        for mut inst in insts {
            b.span = inst.span;
            for operand in &mut inst.operands {
                if let Some(local) = operand.local().filter(|&local| self.is_gone[local]) {
                    *operand = b.op(Op::Load, &[self.variables[&local]]);
                }
            }
            for region in &mut inst.regions {
                let old = std::mem::take(&mut region.insts);
                region.insts = b.region(Vec::new(), |b| self.insts(b, &region.params, old)).insts;
            }
            let first = defined.len();
            defined.extend(&inst.results);
            b.push(inst);
            self.save(b, &defined[first..]);
        }
        defined.into_iter().for_each(|local| self.is_gone[local] = true);
    }

    fn save(&self, b: &mut Builder, locals: &[Local]) {
        for &local in locals {
            self.variables.get(&local).into_iter().for_each(|&variable| b.store(variable, local.into()));
        }
    }
}
