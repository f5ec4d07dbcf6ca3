//! Finds the conversions whose operand must be written with typed literals.
//!
//! The reader computes `(u64 (* 100000 100000))` in 64 bits. A conversion of a 32-bit product is therefore written
//! `(u64 (* (i32 100000) (i32 100000)))`.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::read::literals::{may_widen, passes_type};
use crate::{Body, Inst, Local, Module, Op, Region, Value};

/// Returns the results of those conversions. `is_temporary` says whether a value may be written inside its use.
pub(super) fn widening_conversions(
    module: &Module,
    body: &Body,
    is_temporary: &dyn Fn(Local) -> bool,
) -> FxHashSet<Local> {
    let mut finder =
        Finder { module, body, is_temporary, untyped: FxHashMap::default(), found: FxHashSet::default() };
    finder.region(&body.region);
    finder.found
}

/// A kind of expression whose type is decided by literals alone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Untyped {
    /// It only chooses among literals, so it cannot overflow.
    Choice,
    Arithmetic,
}

struct Finder<'a> {
    module: &'a Module,
    body: &'a Body,
    is_temporary: &'a dyn Fn(Local) -> bool,
    untyped: FxHashMap<Local, Untyped>,
    found: FxHashSet<Local>,
}

impl Finder<'_> {
    fn region(&mut self, region: &Region) {
        for inst in &region.insts {
            inst.regions.iter().for_each(|inner| self.region(inner));
            let &[result] = &inst.results[..] else { continue };
            if inst.op == Op::Convert && self.would_widen(inst) {
                self.found.insert(result);
            } else if (self.is_temporary)(result)
                && let Some(kind) = self.classify(inst)
            {
                self.untyped.insert(result, kind);
            }
        }
    }

    fn would_widen(&self, conversion: &Inst) -> bool {
        let operand = conversion.operands[0];
        let Some(&kind) = operand.local().and_then(|local| self.untyped.get(&local)) else { return false };
        let from = self.module.scalar_of(self.body, operand);
        let to = self.module.scalar_of(self.body, conversion.result());
        may_widen(from, to) && (from.is_float() || kind == Untyped::Arithmetic)
    }

    fn classify(&self, inst: &Inst) -> Option<Untyped> {
        let mut deciding = Vec::new();
        if inst.op == Op::If {
            let exits = inst.regions.iter().map(Region::terminator).filter(|last| last.exits(inst.label()));
            deciding.extend(exits.map(|exit| exit.operands[0]));
        } else {
            let operands = inst.operands.iter().enumerate();
            deciding
                .extend(operands.filter(|&(index, _)| passes_type(inst.op, index)).map(|(_, &value)| value));
        }
        if deciding.is_empty() {
            return None;
        }
        let mut kind = match inst.op {
            Op::If | Op::Select | Op::Vector => Untyped::Choice,
            _ => Untyped::Arithmetic,
        };
        for value in deciding {
            match value {
                Value::Literal(_) => {}
                Value::Local(local) => kind = kind.max(*self.untyped.get(&local)?),
                Value::Constant(_) | Value::Global(_) => return None,
            }
        }
        Some(kind)
    }
}
