//! Writes the outline of a program that is observed.

use sxir_grammar::{Inst, Local, Region};

use super::memory::{Home, Place};
use super::{Compiled, Compiler, Frame};
use crate::outline::{Held, Named, Point, Seat, Spot};
use crate::program::{Kind, Row};

impl Compiler<'_> {
    /// Comes before the steps of an instruction.
    pub(super) fn note(&mut self, frame: &Frame, inst: &Inst) {
        if self.outline.is_none() {
            return;
        }
        let operands = inst
            .operands
            .iter()
            .map(|&operand| {
                let value = self.value(frame, operand);
                self.held(value)
            })
            .collect();
        let regions =
            inst.regions.iter().map(|own| Region { params: own.params.clone(), insts: Vec::new() }).collect();
        let inst = Inst {
            regions,
            results: inst.results.clone(),
            floats: inst.floats,
            ..Inst::new(inst.op, inst.imm.clone(), inst.operands.clone(), inst.span)
        };
        let point = Point { func: frame.func, inst, operands, scope: frame.scope };
        self.outline.get_or_insert_default().points.insert(self.site, point);
        self.push(Kind::Note, Row::NONE, &[]);
    }

    /// Brings those that have names into scope.
    pub(super) fn declare(&mut self, frame: &mut Frame, locals: &[Local]) {
        for &local in locals.iter().filter(|&&local| frame.body.locals[local].name.is_some()) {
            let Some(held) = self.outline.as_ref().map(|_| self.held(frame.values[local].clone())) else {
                return;
            };
            let names = &mut self.outline.get_or_insert_default().names;
            names.push(Named { local, held, outer: frame.scope });
            frame.scope = Some(names.len() - 1);
        }
    }

    pub(super) fn outline_globals(&mut self) {
        if let Some(mut outline) = self.outline.take() {
            outline.globals = self.globals.iter().map(|(&id, place)| (id, self.spot(place))).collect();
            outline.positions = self.positions.clone();
            self.outline = Some(outline);
        }
    }

    fn held(&self, value: Compiled) -> Held {
        match value {
            Compiled::Rows(rows) => Held::Rows(rows),
            Compiled::Pointer(place) => Held::Pointer(self.spot(&place)),
        }
    }

    fn spot(&self, place: &Place) -> Spot {
        let seat = match &self.roots[place.root].home {
            Home::Rows { rows, .. } => Seat::Rows(rows[..].into()),
            &Home::Slots { memory, slot, spread, base, .. } => Seat::Slots { memory, slot, spread, base },
            Home::Host(host) => {
                self.only_view(host).map_or(Seat::Elsewhere, |(memory, bytes)| Seat::Buffer { memory, bytes })
            }
        };
        Spot {
            seat,
            ty: place.ty,
            layout: place.layout,
            offset: place.offset,
            indices: place.indices.iter().map(|&(row, stride)| (row, self.ty(row), stride)).collect(),
        }
    }
}
