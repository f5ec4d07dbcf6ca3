//! Removes stores that nothing can see: those that are overwritten before anything could read them, and those to a
//! variable, a private or workgroup memory that is never read again.

use rustc_hash::FxHashSet;
use sxir_grammar::{Effect, Inst, Local, Module, Op, Region, Space, Value};

use crate::analysis::places::{Class, Place, Places, Reach};

/// Later stores that are remembered at once, which keeps the work linear.
const MOST_LATER: usize = 64;

pub(crate) fn dead_stores(module: &mut Module) {
    let all = Vec::from_iter(module.funcs.values().map(|func| Places::of(module, &func.body)));
    let mut read = FxHashSet::default();
    for (func, places) in module.funcs.values().zip(&all) {
        func.body.region.walk(&mut |inst| read.extend(reads(inst, places).map(|place| place.base)));
    }
    // What a library's functions leave in memory is for their callers.
    let is_whole = module.entries().next().is_some();
    for (func, places) in module.funcs.keys().zip(&all) {
        let mut region = std::mem::take(&mut module.funcs[func].body.region);
        let is_unread = |place: &Place| {
            let is_own =
                matches!((place.base, place.space), (Value::Global(_), Space::Private | Space::Workgroup));
            is_whole && is_own && !read.contains(&place.base)
        };
        Sweeper { module, places, is_unread: &is_unread, wanted: FxHashSet::default(), loops: 0 }
            .region(&mut region);
        module.funcs[func].body.region = region;
    }
}

/// The places that an instruction may read.
fn reads<'a>(inst: &Inst, places: &'a Places) -> impl Iterator<Item = &'a Place> {
    let pointers = if matches!(inst.op, Op::Store | Op::At) { &[] } else { &inst.operands[..] };
    pointers.iter().filter_map(|&pointer| places.get(pointer))
}

/// Walks backwards.
struct Sweeper<'a> {
    module: &'a Module,
    places: &'a Places,
    is_unread: &'a dyn Fn(&Place) -> bool,
    /// The variables that may yet be read.
    wanted: FxHashSet<Local>,
    loops: usize,
}

impl<'a> Sweeper<'a> {
    fn want(&mut self, inst: &Inst) {
        for place in reads(inst, self.places) {
            if let Class::Variable(variable) = place.class {
                self.wanted.insert(variable);
            }
        }
    }

    fn region(&mut self, region: &mut Region) {
        let mut later = Vec::new();
        region.insts.reverse();
        region.insts.retain_mut(|inst| self.keeps(inst, &mut later));
        region.insts.reverse();
    }

    /// `later` is the places that are sure to be stored to before they are read.
    fn keeps(&mut self, inst: &mut Inst, later: &mut Vec<&'a Place>) -> bool {
        if let (Op::Store, Some(place)) =
            (inst.op, self.places.accessed(inst).filter(|place| !place.is_volatile))
        {
            let is_dead = later.iter().any(|own| own.way_to(place).is_some())
                || matches!(place.class, Class::Variable(variable) if !self.wanted.contains(&variable))
                || (self.is_unread)(place);
            later.drain(..later.len().saturating_sub(MOST_LATER));
            later.push(place);
            return !is_dead;
        }
        self.want(inst);
        if inst.op.effect() == Effect::Construct {
            later.clear();
            self.construct(inst);
        } else if !matches!(inst.op.effect(), Effect::Pure | Effect::Partial) {
            let reach = Reach::of(inst, self.places);
            let is_read =
                |own: &Place| reads(inst, self.places).any(|place| place.overlaps(own, self.module));
            later.retain(|own| !reach.includes(own) && !is_read(own));
        }
        true
    }

    fn construct(&mut self, inst: &mut Inst) {
        let is_loop = usize::from(inst.op == Op::Loop);
        // What one trip stores, the next may read at any point.
        if is_loop > self.loops {
            inst.regions[0].walk(&mut |inner| self.want(inner));
        }
        self.loops += is_loop;
        inst.regions.iter_mut().rev().for_each(|region| self.region(region));
        self.loops -= is_loop;
    }
}
