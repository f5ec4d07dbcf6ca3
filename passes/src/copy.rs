//! Copies of instructions, with values and labels of their own.

use rustc_hash::FxHashMap;
use sxir_grammar::{Body, Imm, Inst, Label, Local, Region, Value};

/// A value or a label that is not defined in what is copied stays as it is, unless it has been given another here.
#[derive(Default)]
pub(crate) struct Copier<'a> {
    /// The body that the instructions are from, if it is not the one that the copies are for.
    pub from: Option<&'a Body>,
    pub values: FxHashMap<Local, Value>,
    pub labels: FxHashMap<Label, Label>,
}

impl Copier<'_> {
    pub fn insts(&mut self, body: &mut Body, insts: &[Inst]) -> Vec<Inst> {
        insts.iter().map(|inst| self.inst(body, inst)).collect()
    }

    pub fn inst(&mut self, body: &mut Body, inst: &Inst) -> Inst {
        let mut imm = inst.imm.clone();
        if let Imm::Label(label) | Imm::Cases(label, _) = &mut imm {
            if inst.op.is_construct() {
                let name = self.from.unwrap_or(body).labels[*label].clone();
                self.labels.insert(*label, body.labels.push(name));
            }
            *label = *self.labels.get(label).unwrap_or(label);
        }
        let value =
            |operand: &Value| *operand.local().and_then(|local| self.values.get(&local)).unwrap_or(operand);
        let operands = inst.operands.iter().map(value).collect();
        let regions = inst.regions.iter().map(|region| Region {
            params: self.locals(body, &region.params),
            insts: self.insts(body, &region.insts),
        });
        Inst { imm, operands, regions: regions.collect(), results: self.locals(body, &inst.results), ..*inst }
    }

    pub fn locals(&mut self, body: &mut Body, locals: &[Local]) -> Vec<Local> {
        let copies = locals.iter().map(|&local| {
            let copy = body.locals.push(self.from.unwrap_or(body).locals[local].clone());
            self.values.insert(local, copy.into());
            copy
        });
        copies.collect()
    }
}
