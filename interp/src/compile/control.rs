//! Constructs, calls and terminators, as steps that move lanes between masks.

use cranelift_entity::SecondaryMap;
use sxir_grammar::{FuncId, Inst, Label, Op, Region, Scalar};

use super::{Compiled, Compiler, Frame};
use crate::Order;
use crate::program::{Kind, Others, Row};

/// A construct or call that is being compiled.
pub(super) struct Open {
    label: Option<Label>,
    results: Vec<Row>,
    params: Vec<Row>,
    /// Whether any `continue` to it has been compiled yet.
    is_continued: bool,
    /// Steps that jump to the end of the current region, which is not yet known.
    to_end: Vec<usize>,
}

impl<'a> Compiler<'a> {
    fn control(&mut self, kind: Kind, args: &[Row]) {
        self.push(kind, Row::NONE, args);
    }

    /// A control step that goes to the end of the current region if it leaves no lanes.
    fn skipping(&mut self, kind: Kind, args: &[Row]) {
        let at = self.steps.len();
        self.control(kind, args);
        self.land_later(at);
    }

    fn land_later(&mut self, step: usize) {
        match self.open.last_mut() {
            Some(open) => open.to_end.push(step),
            None => *self.steps[step].jump_mut().expect("the step jumps") = step + 1,
        }
    }

    fn enter(&mut self, label: Option<Label>, results: Vec<Row>, params: Vec<Row>) -> usize {
        self.open.push(Open { label, results, params, is_continued: false, to_end: Vec::new() });
        self.depth = self.depth.max(self.open.len());
        self.open.len() - 1
    }

    fn leave(&mut self) -> Vec<Row> {
        let open = self.open.pop().expect("a construct is open");
        self.skipping(Kind::End { depth: self.open.len(), skip: 0 }, &[]);
        open.results
    }

    fn region(&mut self, frame: &mut Frame<'a>, region: &'a Region) {
        let outer = (self.site, frame.scope);
        self.declare(frame, &region.params);
        region.insts.iter().for_each(|inst| self.inst(frame, inst));
        (self.site, frame.scope) = outer;
        self.land();
    }

    /// Ends a region, so that the steps which skip to its end know where that is.
    fn land(&mut self) {
        let end = self.steps.len();
        for step in std::mem::take(&mut self.open.last_mut().expect("a construct is open").to_end) {
            *self.steps[step].jump_mut().expect("the step jumps") = end;
        }
    }

    pub(super) fn call(&mut self, callee: FuncId, arguments: Vec<Compiled>, call: Option<u32>) -> Vec<Row> {
        let func = &self.module.funcs[callee];
        let mut frame = Frame {
            func: callee,
            body: &func.body,
            values: SecondaryMap::new(),
            depth: self.open.len(),
            call,
            scope: None,
        };
        func.body
            .region
            .params
            .iter()
            .zip(arguments)
            .for_each(|(&param, argument)| frame.values[param] = argument);

        // A function that returns only at its end needs no block of its own.
        let (last, leading) = func.body.region.insts.split_last().expect("a region ends in a terminator");
        let returns = |inst: &Inst| inst.op == Op::Return;
        if call.is_some()
            && self.outline.is_none()
            && returns(last)
            && !leading.iter().flat_map(|inst| &inst.regions).any(|region| region.any(&returns))
        {
            leading.iter().for_each(|inst| self.inst(&mut frame, inst));
            return self.scalars(&frame, &last.operands);
        }
        let module = self.module;
        let results = func.results.iter().flat_map(|&ty| module.scalars(ty)).map(|ty| self.row(ty)).collect();
        let depth = self.enter(None, results, Vec::new());
        self.control(Kind::Enter { depth, is_loop: false }, &[]);
        self.region(&mut frame, &func.body.region);
        self.leave()
    }

    pub(super) fn construct(&mut self, frame: &mut Frame<'a>, inst: &'a Inst) -> Vec<Row> {
        let operands = self.scalars(frame, &inst.operands);
        let params: Vec<Row> =
            operands.iter().filter(|_| inst.op == Op::Loop).map(|&initial| self.copy(initial)).collect();
        self.define(frame, &inst.regions[0].params, &params);
        let results = self.rows_for(frame.body, &inst.results);
        let depth = self.enter(Some(inst.label()), results, params);
        if inst.op == Op::If {
            let is_empty = |arm: usize| matches!(&inst.regions[arm].insts[..], [exit] if exit.exits(inst.label()) && exit.operands.is_empty());
            let has_else = !is_empty(0) && !is_empty(1);
            let taken = if has_else { self.variation.turns() == Order::Usual } else { !is_empty(0) };
            let (tested, band) = self.test_for(operands[0]);
            self.skipping(
                Kind::If { depth, taken: if taken { band } else { band.outside() }, has_else, skip: 0 },
                &[tested],
            );
            self.region(frame, &inst.regions[usize::from(!taken)]);
            if has_else {
                self.skipping(Kind::Else { depth, skip: 0 }, &[]);
                self.region(frame, &inst.regions[usize::from(taken)]);
            }
            return self.leave();
        }
        self.control(Kind::Enter { depth, is_loop: inst.op == Op::Loop }, &[]);
        let top = self.steps.len();
        for (index, region) in inst.regions.iter().enumerate() {
            match inst.cases().get(index) {
                Some(values) => {
                    self.skipping(Kind::Case { depth, values: values[..].into(), skip: 0 }, &operands)
                }
                None if index > 0 => self.skipping(Kind::Else { depth, skip: 0 }, &[]),
                None => {}
            }
            self.region(frame, region);
        }
        if inst.op == Op::Loop {
            self.control(Kind::Repeat { depth, top }, &[]);
        }
        self.leave()
    }

    /// A switch that no instruction spells out: `arm` gives `results` for the lanes whose `selector` is each of
    /// `keys`. Any other lane must not need them.
    pub(super) fn choose(
        &mut self,
        selector: Row,
        keys: &[u64],
        results: &[Scalar],
        mut arm: impl FnMut(&mut Self, usize) -> Vec<Row>,
    ) -> Vec<Row> {
        if let Some(index) = keys.iter().position(|&key| self.known(selector) == Some(key)) {
            return arm(self, index);
        }
        let results: Vec<Row> = results.iter().map(|&ty| self.row(ty)).collect();
        let depth = self.enter(None, results.clone(), Vec::new());
        self.control(Kind::Enter { depth, is_loop: false }, &[]);
        for (index, &key) in keys.iter().enumerate() {
            self.skipping(Kind::Case { depth, values: [key].into(), skip: 0 }, &[selector]);
            for (&result, source) in results.iter().zip(arm(self, index)) {
                self.push(Kind::Move(Others::Arrived(depth)), result, &[source]);
            }
            self.control(Kind::Exit { depth }, &[]);
            self.land();
        }
        self.skipping(Kind::Else { depth, skip: 0 }, &[]);
        results
            .iter()
            .for_each(|&result| self.push(Kind::Move(Others::Arrived(depth)), result, &[Row::NONE]));
        self.control(Kind::Exit { depth }, &[]);
        self.land();
        self.leave()
    }

    pub(super) fn jump(&mut self, frame: &Frame, inst: &Inst) {
        let depth = match inst.op {
            Op::Return => frame.depth,
            _ => self
                .open
                .iter()
                .rposition(|open| open.label == Some(inst.label()))
                .expect("the target is open"),
        };
        let mut sources = self.scalars(frame, &inst.operands);
        let (targets, others, kind) = if inst.op == Op::Continue {
            let nested = depth + 1 < self.open.len();
            let is_shared = std::mem::replace(&mut self.open[depth].is_continued, true) || nested;
            let params = self.open[depth].params.clone();
            // The parameters change all at once, so one that is another's source is saved first.
            let overwritten: rustc_hash::FxHashSet<Row> = params.iter().copied().collect();
            for (source, param) in sources.iter_mut().zip(&params) {
                if source != param && overwritten.contains(source) {
                    *source = self.copy(*source);
                }
            }
            (
                params,
                if is_shared { Others::Continued { depth, nested } } else { Others::None },
                Kind::Continue { depth },
            )
        } else {
            (self.open[depth].results.clone(), Others::Arrived(depth), Kind::Exit { depth })
        };
        for (target, source) in targets.into_iter().zip(sources).filter(|(target, source)| target != source) {
            self.push(Kind::Move(others), target, &[source]);
        }
        self.control(kind, &[]);
    }
}
