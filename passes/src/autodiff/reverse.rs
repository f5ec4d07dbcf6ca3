//! Reverse mode: the function runs and keeps a tape, and then its steps are retraced from last to first.
//!
//! The way back mirrors the function's own regions. An `if` takes the arm that it took, a loop counts its trips down, and
//! what comes after a construct that a jump may leave past is skipped unless the region got that far. So exits of any
//! kind need no rewriting. Each active value's adjoint is a variable of the region that mirrors its own, which mem2reg
//! later removes.

use rustc_hash::FxHashMap;
use sxir_grammar::{Builder, Diagnostic, FuncId, Imm, Inst, Label, Local, Module, Op, Region, Ty, Value};

use super::activity::Activity;
use super::change::{Change, Shadow};
use super::partials::chain;
use super::tape::{Bound, Record, Tape};
use crate::analysis::constants::trips;
use crate::lower::zeroed::clear;

/// Scalars that one invocation may record.
const MOST_RECORDED: u32 = 1 << 20;

/// Adds a parameter for each result that is a float, and a result for each of `wrt`.
pub(super) fn transform(
    module: &mut Module,
    func: FuncId,
    activity: &Activity,
    wrt: &[Local],
    declared: Option<u32>,
) -> Result<(), Diagnostic> {
    let results = module.funcs[func].results.clone();
    let floats = Vec::from_iter(results.iter().copied().filter(|ty| ty.is_float()));
    let mut outcome = Ok(());
    Builder::rebuild(module, func, |b, insts| {
        let (region, span) = (Region { params: b.body.region.params.clone(), insts }, b.span);
        let seeds = Vec::from_iter(floats.iter().map(|&ty| b.body.local(ty)));
        b.body.region.params.extend(&seeds);
        let (adjoints, receivers, error) = Default::default();
        let mut reverse = Reverse {
            activity,
            tape: Tape::new(&region),
            declared,
            seeds,
            adjoints,
            receivers,
            home: None,
            error,
        };
        let back = b.region(Vec::new(), |b| reverse.gradients(b, &region, wrt));
        let Reverse { mut tape, error, .. } = reverse;
        let too_long = (tape.scalars > MOST_RECORDED.into()).then(|| too_long(span));
        outcome = error.or(too_long).map_or(Ok(()), Err);

        let forth = b.region(Vec::new(), |b| tape.record(b, region, None));
        b.insts.append(&mut tape.declarations);
        let values = b.divert(forth, &results, &|jump| jump.op == Op::Return);
        b.insts.extend(back.insts);
        b.insts.last_mut().expect("it ends by returning").operands.splice(..0, values);
    });
    let func = &mut module.funcs[func];
    func.params.extend(floats);
    func.results.extend(wrt.iter().map(|&param| func.body.locals[param].ty));
    outcome
}

fn too_long(span: sxir_grammar::Span) -> Diagnostic {
    let error = Diagnostic::at(
        span,
        format!("retracing this would take a record of more than {MOST_RECORDED} scalars"),
    );
    error.note("lower `:trips`, or use `tangent`, which records nothing").unsupported()
}

struct Reverse<'a> {
    activity: &'a Activity,
    tape: Tape,
    /// The bound of loops whose trips are not known.
    declared: Option<u32>,
    seeds: Vec<Local>,
    /// Each active value's variable, and each active variable's shadow.
    adjoints: FxHashMap<Value, Shadow>,
    /// For each kind of jump, the variable with the adjoint of what each operand goes to.
    receivers: FxHashMap<(Op, Label), Vec<Option<Shadow>>>,
    /// The innermost loop that is being retraced.
    home: Option<Label>,
    error: Option<Diagnostic>,
}

impl Reverse<'_> {
    /// Appends the whole way back. Passing a loop's bound is a fault, but a device detects no faults: there, nothing
    /// is retraced and every gradient is NaN.
    fn gradients(&mut self, b: &mut Builder, region: &Region, wrt: &[Local]) {
        let has_overrun = self.tape.read(b, Record::Overrun, Ty::BOOL, None);
        let is_whole = b.op(Op::Not, &[has_overrun]);
        let mut nans = Vec::new();
        for &param in wrt {
            // A literal NaN would have the derivative 0. This product's is NaN as well.
            let nan = b.number(b.ty(param.into()), f64::NAN);
            nans.push(b.op(Op::Mul, &[param.into(), nan]));
        }
        let retrace = |b: &mut Builder| {
            self.region(b, region);
            let mut totals = Vec::new();
            for &param in wrt {
                let total = self.adjoints[&param.into()].load(b).amount;
                let zero = b.number(b.ty(total), 0);
                totals.push(b.op(Op::Add, &[total, zero]));
            }
            totals
        };
        let gradients = b.choose(is_whole, retrace, &nans);
        b.inst(Op::Return, Imm::None, &gradients);
    }

    fn primal(&mut self, b: &mut Builder, value: Value) -> Value {
        value.local().map_or(value, |local| {
            self.tape.read(b, Record::Value(local), b.ty(value), self.tape.homes[local])
        })
    }

    /// Adds what each of some variables holds to the adjoint of the value beside it.
    fn pass_back(&self, b: &mut Builder, values: &[Value], variables: &[Option<Shadow>]) {
        for (value, variable) in values.iter().zip(variables) {
            if let (Some(&sum), &Some(variable)) = (self.adjoints.get(value), variable) {
                let change = variable.load(b);
                sum.add(b, change);
            }
        }
    }

    fn region(&mut self, b: &mut Builder, region: &Region) {
        let defined = region.params.iter().chain(region.insts.iter().flat_map(|inst| &inst.results));
        for value in defined.map(|&local| Value::from(local)).filter(|&value| self.activity.has(value)) {
            let adjoint = match b.module.pointer(b.ty(value)) {
                Some(pointer) => {
                    let shadow = Shadow::of_variable(b, pointer.pointee);
                    clear(b, shadow.amount, false);
                    clear(b, shadow.is_live, false);
                    shadow
                }
                None => Shadow::new_sum(b, b.ty(value)),
            };
            self.adjoints.insert(value, adjoint);
        }
        let progress = self.tape.progress(&region.insts);
        let stretches = Vec::from_iter(region.insts.split_inclusive(|inst| self.tape.is_escapable(inst)));
        for (passed, stretch) in stretches.into_iter().enumerate().rev() {
            let back =
                b.region(Vec::new(), |b| stretch.iter().rev().for_each(|inst| self.inst(b, inst))).insts;
            let Some(progress) = progress.filter(|_| passed > 0 && !back.is_empty()) else {
                b.insts.extend(back);
                continue;
            };
            let counts = [self.tape.read(b, progress, Ty::U32, self.home), b.number(Ty::U32, passed as u32)];
            let has_run = b.op(Op::Ge, &counts);
            b.when(has_run, |b| b.insts.extend(back));
        }
    }

    fn inst(&mut self, b: &mut Builder, inst: &Inst) {
        let concerns = |inst: &Inst| self.activity.concerns(inst);
        if !concerns(inst) && !inst.regions.iter().any(|region| region.any(&concerns)) {
            return;
        }
        b.span = inst.span;
        match inst.op {
            Op::Exit | Op::Continue => {
                self.pass_back(b, &inst.operands, &self.receivers[&(inst.op, inst.label())])
            }
            Op::Return => {
                let floats =
                    Vec::from_iter(inst.operands.iter().filter(|&&operand| b.ty(operand).is_float()));
                for (operand, &seed) in floats.into_iter().zip(&self.seeds) {
                    if let Some(&sum) = self.adjoints.get(operand) {
                        let seed = Change::seed(b, seed.into());
                        sum.add(b, seed);
                    }
                }
            }
            _ if inst.op.is_construct() => self.construct(b, inst),
            Op::Store if self.activity.holds(inst.operands[0]) && b.ty(inst.operands[1]).is_float() => {
                let shadow = self.shadow(b, inst.operands[0]);
                self.pass_back(b, &inst.operands[1..], &[Some(shadow)]);
                let none = Change::none(b, b.ty(inst.operands[1]));
                shadow.store(b, none);
            }
            _ => self.operation(b, inst),
        }
    }

    /// Passes the adjoint of an instruction's result, if it has one, back to its operands.
    fn operation(&mut self, b: &mut Builder, inst: &Inst) {
        let Some(adjoint) = inst.results.first().and_then(|&result| self.adjoints.get(&result.into())) else {
            return;
        };
        let change = adjoint.load(b);
        if inst.op == Op::Load {
            return self.shadow(b, inst.operands[0]).add(b, change);
        }
        for (index, operand) in inst.operands.iter().enumerate() {
            if let Some(&sum) = self.adjoints.get(operand) {
                let term =
                    chain(b, self.activity, inst, index, change, &mut |b, value| self.primal(b, value));
                sum.add(b, term);
            }
        }
    }

    /// The place in a variable's shadow that a pointer had in the variable.
    fn shadow(&mut self, b: &mut Builder, pointer: Value) -> Shadow {
        let place = self.activity.places.get(pointer).expect("it is a pointer");
        let path = Vec::from_iter(place.path.iter().map(|&index| self.primal(b, index)));
        self.adjoints[&place.base].at(b, &path)
    }

    fn construct(&mut self, b: &mut Builder, inst: &Inst) {
        let results = inst.results.iter().map(|&result| self.adjoints.get(&result.into()).copied());
        self.receivers.insert((Op::Exit, inst.label()), results.collect());
        match inst.op {
            Op::Loop => self.repetition(b, inst),
            Op::Block => self.region(b, &inst.regions[0]),
            _ => {
                let (label, decider) = (b.label(), self.primal(b, inst.operands[0]));
                let arms = inst.regions.iter().map(|arm| {
                    b.region(Vec::new(), |b| {
                        self.region(b, arm);
                        b.jump(Op::Exit, label, &[]);
                    })
                });
                let arms = arms.collect();
                let imm = if inst.op == Op::If {
                    Imm::Label(label)
                } else {
                    Imm::Cases(label, inst.cases().to_vec())
                };
                b.construct(inst.op, imm, &[decider], arms, &[]);
            }
        }
    }

    fn bound(&self, b: &Builder, repeat: &Inst) -> Result<Bound, Diagnostic> {
        let outer = self.home.map_or(1, |home| self.tape.bounds[&home].places);
        let counted = trips(b.module, &b.body, repeat, MOST_RECORDED / outer);
        let trips = counted.or(self.declared).ok_or_else(|| {
            let error =
                Diagnostic::at(repeat.span, "reverse mode must know the most trips that this loop makes");
            error.note("declare a bound with `:trips N`; it is a fault for a loop to pass it")
        })?;
        let places = trips
            .checked_add(1)
            .and_then(|each| each.checked_mul(outer))
            .filter(|&places| places <= MOST_RECORDED);
        Ok(Bound {
            trips,
            is_declared: counted.is_none(),
            places: places.ok_or_else(|| too_long(repeat.span))?,
        })
    }

    /// The parameters' adjoints are carried from each trip to the `continue` that began it.
    fn repetition(&mut self, b: &mut Builder, inst: &Inst) {
        let (label, region, outer) = (inst.label(), &inst.regions[0], self.home);
        match self.bound(b, inst) {
            Ok(bound) => self.tape.bounds.insert(label, bound),
            Err(error) => return self.error = Some(error),
        };
        let carried = region
            .params
            .iter()
            .map(|&param| self.activity.has(param).then(|| Shadow::new_sum(b, b.ty(param.into()))));
        let carried = Vec::from_iter(carried);
        self.receivers.insert((Op::Continue, label), carried.clone());
        let (last, back, trip) =
            (self.tape.read(b, Record::Trips(label), Ty::U32, outer), b.label(), b.body.local(Ty::U32));
        self.home = Some(label);
        let body = b.region(vec![trip], |b| {
            self.tape.enter(b, label, trip.into(), outer);
            self.region(b, region);
            for (&param, &variable) in
                region.params.iter().zip(&carried).filter_map(|(param, own)| Some((param, own.as_ref()?)))
            {
                let adjoint = self.adjoints[&param.into()].load(b);
                variable.store(b, adjoint);
            }
            let [zero, one] = [0, 1].map(|number| b.number(Ty::U32, number));
            let is_first = b.op(Op::Eq, &[trip.into(), zero]);
            b.guard(is_first, |b| b.jump(Op::Exit, back, &[]));
            let earlier = b.op(Op::Sub, &[trip.into(), one]);
            b.jump(Op::Continue, back, &[earlier]);
        });
        self.home = outer;
        b.construct(Op::Loop, Imm::Label(back), &[last], vec![body], &[]);
        self.pass_back(b, &inst.operands, &carried);
    }
}
