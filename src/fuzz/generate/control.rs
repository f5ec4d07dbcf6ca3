//! Constructs, jumps and calls.
//!
//! A construct is either uniform, with a condition that is the same in the whole workgroup, or divergent. In a kernel with barriers
//! nothing jumps out of a divergent one, so the workgroup is together again after it.

use sxir_grammar::{Imm, Label, Op, Region, Scalar, Ty, Value};

use super::Generator;
use super::mix::Draw;

/// Somewhere to jump to.
#[derive(Clone)]
pub(super) struct Target {
    op: Op,
    imm: Imm,
    /// For a `continue`, the counter's next value. Any values of `types` follow it.
    first: Option<Value>,
    types: Vec<Ty>,
}

impl Target {
    pub fn function(results: Vec<Ty>) -> Self {
        Self { op: Op::Return, imm: Imm::None, first: None, types: results }
    }
}

/// A construct that is being made.
struct Open {
    label: Label,
    results: Vec<Ty>,
    is_uniform: bool,
}

impl Generator<'_> {
    fn open(&mut self) -> Open {
        let is_uniform =
            self.scope.is_uniform && self.random.percent(if self.mix.has_barriers { 50 } else { 15 });
        Open { label: self.b.label(), results: self.few_types(), is_uniform }
    }

    fn few_types(&mut self) -> Vec<Ty> {
        (0..self.random.among(&[0, 0, 1, 1, 2]))
            .map(|_| if self.random.percent(8) { Ty::BOOL } else { self.any_type() })
            .collect()
    }

    fn enter(&mut self, open: &Open) {
        if self.scope.is_uniform && !open.is_uniform && self.mix.has_barriers {
            self.scope.targets.clear();
        }
        self.scope.is_uniform = open.is_uniform;
        self.scope.targets.push(Target {
            op: Op::Exit,
            imm: Imm::Label(open.label),
            first: None,
            types: open.results.clone(),
        });
    }

    fn close(&mut self, op: Op, imm: Imm, operands: &[Value], regions: Vec<Region>, open: &Open) {
        self.b
            .construct(op, imm, operands, regions, &open.results)
            .into_iter()
            .for_each(|result| self.offer(result));
        // Without barriers, lanes may have left for good.
        self.scope.is_uniform &= self.mix.has_barriers || open.is_uniform;
    }

    fn arm(&mut self, open: &Open, may_escape: bool, is_shared: bool) -> Region {
        self.region(Vec::new(), |g| {
            g.enter(open);
            g.scope.is_loose |= is_shared && !open.is_uniform;
            let own = g.scope.targets.last().cloned().expect("it has been entered");
            if g.random.percent(75) {
                g.statements(false);
            }
            if may_escape && g.random.percent(30) { g.jump() } else { g.jump_to(&own) }
        })
    }

    fn condition(&mut self, is_uniform: bool) -> Value {
        if !is_uniform {
            return self.value(Ty::BOOL);
        }
        let operands = [self.small(Scalar::U32, 3, true), self.b.number(Ty::U32, 2)];
        self.b.op(Op::Lt, &operands)
    }

    pub(super) fn branch(&mut self) {
        let open = self.open();
        let (condition, escaping) = (self.condition(open.is_uniform), self.random.bool());
        let arms = vec![self.arm(&open, escaping, false), self.arm(&open, !escaping, false)];
        self.close(Op::If, Imm::Label(open.label), &[condition], arms, &open);
    }

    pub(super) fn block(&mut self) {
        let open = self.open();
        let region = self.arm(&open, false, false);
        self.close(Op::Block, Imm::Label(open.label), &[], vec![region], &open);
    }

    pub(super) fn switch(&mut self) {
        let (open, ty) = (self.open(), self.mix.integer(&mut self.random));
        let mut selector = if open.is_uniform || self.random.percent(75) {
            self.small(ty, 3, open.is_uniform)
        } else {
            self.value(ty.into())
        };
        let first = if self.random.percent(35) {
            self.mix.bits(&mut self.random, ty).wrapping_sub(1) & ty.mask()
        } else {
            0
        };
        if first != 0 {
            let operands = [selector, self.b.module.splat(ty, first)];
            selector = self.b.op(Op::Add, &operands);
        }
        let mut cases: Vec<Vec<u64>> = vec![Vec::new(); self.random.among(&[1, 2, 2, 3])];
        for place in (0..cases.len()).chain(self.random.bool().then_some(0)) {
            let bits = if self.random.percent(75) {
                first.wrapping_add(self.random.u64(..4)) & ty.mask()
            } else {
                self.mix.bits(&mut self.random, ty)
            };
            let is_new = !cases.iter().flatten().any(|&known| known == bits);
            cases[place].extend(is_new.then_some(bits));
        }
        cases.retain(|case| !case.is_empty());
        let mut arms = Vec::from_iter(cases.iter().map(|case| self.arm(&open, true, case.len() > 1)));
        arms.push(self.arm(&open, false, true));
        self.close(Op::Switch, Imm::Cases(open.label, cases), &[selector], arms, &open);
    }

    /// A loop counts up to a limit, which it tests at the top, and so may make no trips, or at the bottom.
    pub(super) fn repetition(&mut self) {
        let (open, ty, carried) = (self.open(), self.mix.integer(&mut self.random), self.few_types());
        let [start, step, trips] =
            [&[0, 0, 0, 1, -2 * i32::from(ty.is_signed())][..], &[1, 1, 1, 2], &[0, 1, 2, 3, 4]].map(
                |choices| {
                    let number = self.random.among(choices);
                    self.b.number(ty, number)
                },
            );
        let limit = if self.random.percent(35) { trips } else { self.small(ty, 3, open.is_uniform) };
        let (initial, tests_first) = ([vec![start], self.values(&carried)].concat(), self.random.percent(70));
        let params = Vec::from_iter(
            initial.iter().map(|&value| self.b.body.local(self.b.module.ty(&self.b.body, value))),
        );
        let (counter, inner) = (Value::from(params[0]), self.scope.values.len());
        let region = self.region(params, |g| {
            g.enter(&open);
            (g.scope.repeats, g.scope.values[inner].is_used) = (true, true);
            let (exit, next) = (
                g.scope.targets.last().cloned().expect("it has been entered"),
                g.b.op(Op::Add, &[counter, step]),
            );
            let again = Target {
                op: Op::Continue,
                imm: Imm::Label(open.label),
                first: Some(next),
                types: carried.clone(),
            };
            if tests_first {
                g.exit_if(Op::Ge, [counter, limit], &exit);
                g.scope.targets.push(again.clone());
            }
            g.statements(true);
            if !tests_first {
                g.exit_if(Op::Ge, [next, limit], &exit);
            }
            g.jump_to(&again);
        });
        self.close(Op::Loop, Imm::Label(open.label), &initial, vec![region], &open);
    }

    /// What the exit carries is chosen first, so that it is often what the loop has just made.
    fn exit_if(&mut self, op: Op, operands: [Value; 2], exit: &Target) {
        let (condition, before) = (self.b.op(op, &operands), self.scope.values.clone());
        let values = self.values(&exit.types);
        self.scope.values.iter_mut().zip(before).for_each(|(known, before)| known.is_used = before.is_used);
        self.b.guard(condition, |b| drop(b.inst(exit.op, exit.imm.clone(), &values)));
    }

    pub(super) fn guarded_jump(&mut self) {
        let condition = self.condition(self.scope.is_uniform && self.mix.has_barriers);
        let region = self.region(Vec::new(), |g| {
            g.scope.is_uniform = false;
            if g.random.percent(30) {
                g.store();
            }
            g.jump();
        });
        self.b.guard(condition, |b| b.insts.extend(region.insts));
        self.scope.is_uniform &= self.mix.has_barriers;
    }

    fn jump(&mut self) {
        let target =
            self.random.one_of(self.scope.targets.iter()).cloned().expect("there is somewhere to go");
        self.jump_to(&target);
    }

    fn jump_to(&mut self, target: &Target) {
        let values = Vec::from_iter(target.first.into_iter().chain(self.values(&target.types)));
        self.leave(target.op, target.imm.clone(), &values);
    }

    /// Two pointers may well be to the same variable.
    pub(super) fn call(&mut self) {
        let callee = self.random.among(&self.funcs);
        let arguments = Vec::from_iter(self.b.module.funcs[callee].params.clone().into_iter().map(|ty| {
            let Some(pointer) = self.b.module.pointer(ty) else { return self.value(ty) };
            let fitting =
                Vec::from_iter(self.scope.variables.iter().copied().filter(|&own| self.b.ty(own) == ty));
            self.random
                .one_of(fitting.into_iter())
                .filter(|_| self.random.percent(70))
                .unwrap_or_else(|| self.variable_of(pointer.pointee))
        }));
        self.b
            .inst(Op::Call, Imm::Func(callee), &arguments)
            .into_iter()
            .for_each(|result| self.offer(result));
    }
}
