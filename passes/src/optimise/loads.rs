//! Gives a load the value that was last stored to its place, or loaded from it, if nothing since may have changed that.
//! A store of what is there already goes too.
//!
//! Only a barrier, a fence or an atomic lets one invocation see what another wrote, so those make it forget shared
//! memory. `:coherent` and `:volatile` memory is left alone.

use cranelift_entity::SecondaryMap;
use sxir_grammar::{Builder, Inst, Label, Module, Op, Region, Value};

use crate::analysis::is_inside;
use crate::analysis::places::{Place, Places, Reach};
use crate::rewrite::Replacements;

/// Places that are remembered at once, which keeps the work linear.
const MOST_KNOWN: usize = 64;

pub(crate) fn forward_loads(module: &mut Module) {
    for func in module.funcs.keys() {
        let places = Places::of(module, &module.funcs[func].body);
        let mut forwarder =
            Forwarder { places: &places, reaches: SecondaryMap::new(), replaced: Default::default() };
        forwarder.survey(&module.funcs[func].body.region);
        Builder::rebuild(module, func, |b, insts| forwarder.insts(b, insts, Vec::new()));
    }
}

struct Forwarder<'a> {
    places: &'a Places,
    /// What is changed inside each construct.
    reaches: SecondaryMap<Label, Reach>,
    replaced: Replacements,
}

/// Places with what they hold, oldest first.
type Known<'a> = Vec<(&'a Place, Value)>;

impl<'a> Forwarder<'a> {
    fn survey(&mut self, region: &Region) -> Reach {
        let mut whole = Reach::default();
        for inst in &region.insts {
            let mut own = Reach::of(inst, self.places);
            inst.regions.iter().for_each(|inner| own.add(&self.survey(inner)));
            whole.add(&own);
            if inst.op.is_construct() {
                self.reaches[inst.label()] = own;
            }
        }
        whole
    }

    fn insts(&mut self, b: &mut Builder, insts: Vec<Inst>, mut known: Known<'a>) {
        for mut inst in insts {
            self.replaced.apply(&mut inst);
            b.span = inst.span;
            match (inst.op, self.places.accessed(&inst).filter(|place| !place.is_volatile)) {
                (Op::Load, Some(place)) => match recall(b, &known, place) {
                    Some(value) => {
                        self.replaced.insert(b, inst.results[0], value);
                        continue;
                    }
                    None => known.push((place, inst.result())),
                },
                (Op::Store, Some(place)) => {
                    let value = inst.operands[1];
                    let is_there =
                        |&(own, held): &(&Place, Value)| held == value && own.way_to(place) == Some(&[]);
                    // An output that is not stored to is undefined, whatever it seemed to hold.
                    if known.iter().any(is_there) && !place.space.is_interface() {
                        continue;
                    }
                    known.retain(|(own, _)| !own.overlaps(place, b.module));
                    known.push((place, value));
                }
                (Op::Var, _) => {
                    known.extend(self.places.get(inst.result()).zip(inst.operands.first().copied()))
                }
                _ if inst.op.is_construct() => self.construct(b, &mut inst, &mut known),
                _ => forget(&mut known, &Reach::of(&inst, self.places)),
            }
            known.drain(..known.len().saturating_sub(MOST_KNOWN));
            b.push(inst);
        }
    }

    fn construct(&mut self, b: &mut Builder, inst: &mut Inst, known: &mut Known<'a>) {
        let before = known.clone();
        forget(known, &self.reaches[inst.label()]);
        for region in &mut inst.regions {
            let (old, at_start) =
                (std::mem::take(&mut region.insts), if inst.op == Op::Loop { &*known } else { &before });
            region.insts = b.region(Vec::new(), |b| self.insts(b, old, at_start.clone())).insts;
        }
    }
}

fn forget(known: &mut Known, reach: &Reach) {
    known.retain(|(place, _)| !reach.includes(place));
}

/// What a place holds, which may be a part of something that is known.
fn recall(b: &mut Builder, known: &Known, place: &Place) -> Option<Value> {
    let (whole, way) = known.iter().rev().find_map(|&(own, value)| {
        Some((value, own.way_to(place).filter(|way| is_inside(b.module, b.ty(value), way))?))
    })?;
    Some(if way.is_empty() { whole } else { b.op(Op::Extract, &[&[whole], way].concat()) })
}
