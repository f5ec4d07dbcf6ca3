//! Makes a kernel and its inputs from a seed.
//!
//! A kernel is correct by construction. Each invocation has its own element of every buffer, and reaches another's only between
//! barriers or by atomics that commute. Barriers are only where control is uniform. Loops count up to a small limit. Whatever else
//! could be undefined is given a meaning by the hardening passes. And a value that nothing has used by the end of its region is stored,
//! so that all the work reaches the output.

mod control;
mod memory;
mod mix;
mod operations;
mod signatures;
mod values;

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use mix::{Draw, Mix, Statement};
use sxir_grammar::{
    Body, Builder, Effect, Entry, Func, FuncId, Group, Imm, Length, Local, Module, Op, Pointer, Region,
    Space, Span, Stage, Ty, Value, Word,
};
use sxir_interp::Settings;
use sxir_passes::Pipeline;

use super::Specimen;
use crate::check::Case;

const HARDENING: &str = "define-division,define-shifts,define-conversions,define-shuffles";
/// Far more than any of these kernels makes, and few enough that one which a compiler has made endless is soon found out.
const MOST_TRIPS: u64 = 200_000;

struct Generator<'m> {
    b: Builder<'m>,
    random: Rng,
    mix: Mix,
    size: [u32; 3],
    memory: memory::Globals,
    funcs: Vec<FuncId>,
    /// Statements that may yet be made.
    budget: u32,
    /// Which element of each buffer is this invocation's, in the function being made.
    index: Option<Value>,
    scope: Scope,
}

/// What holds at one place in a function.
#[derive(Clone, Default)]
struct Scope {
    values: Vec<Known>,
    /// Pointers to memory that only this invocation uses.
    variables: Vec<Value>,
    /// Where a jump from here may go.
    targets: Vec<control::Target>,
    depth: u32,
    /// Whether the whole workgroup is here together.
    is_uniform: bool,
    /// Whether one invocation may come here more than once.
    repeats: bool,
    /// Whether no device promises which lanes are together.
    is_loose: bool,
}

#[derive(Clone, Copy)]
struct Known {
    value: Value,
    ty: Ty,
    is_used: bool,
}

pub fn generate(seed: u64) -> Specimen {
    let (mut random, mut module) =
        (Rng::with_seed(seed), Module::new(&format!("seed-{seed}"), Default::default()));
    let mix = Mix::new(&mut random);
    let size = match random.among(&[1, 2, 3, 4, 7, 8, 8, 16, 16, 32, 33, 64]) {
        lanes if lanes % 2 == 0 && random.percent(15) => [lanes / 2, 2, 1],
        lanes => [lanes, 1, 1],
    };
    let groups = [random.among(&[1, 2, 2, 3]).max(8 / (size[0] * size[1])), 1, 1];
    module.floats = mix.floats;
    let b = Builder { floats: mix.floats, ..Builder::new(&mut module, Body::default()) };
    let (memory, funcs, scope) = Default::default();
    let mut generator = Generator { b, random, mix, size, memory, funcs, budget: 0, index: None, scope };
    let helpers =
        if generator.mix.statements.contains(&Statement::Call) { generator.random.u8(1..=2) } else { 0 };
    (0..helpers).for_each(|_| generator.helper());
    let kernel = generator.kernel();
    let (bindings, inputs, pushed) = generator.inputs(size[0] * size[1] * groups[0]);

    let hardened = HARDENING.parse().and_then(|passes: Pipeline| passes.run(&mut module));
    hardened.unwrap_or_else(|error| panic!("seed {seed} is not valid: {}", error.message));
    let settings = Settings { max_trips: MOST_TRIPS, ..Settings::default() };
    let case =
        Case { groups, bindings, pushed, ..Case::new(Arc::new(module), kernel, settings, Span::default()) };
    Specimen { case, inputs, passes: Pipeline::default() }
}

/// The operations that a kernel may be made with.
pub fn generable() -> BTreeSet<Op> {
    use Op::*;
    let is_left_out = |op: Op| {
        matches!(op.group(), Group::Image | Group::Stage | Group::Warp | Group::Debug)
            || matches!(op, Unreachable | Discard | Terminate | Pick | Deref)
    };
    Op::ALL.iter().copied().filter(|&op| !is_left_out(op)).collect()
}

impl Generator<'_> {
    fn kernel(&mut self) -> FuncId {
        self.budget = self.random.among(&[5, 9, 13, 18]);
        let targets =
            if self.mix.has_barriers { Vec::new() } else { vec![control::Target::function(Vec::new())] };
        let body = self.function(Scope { is_uniform: true, targets, ..Scope::default() }, &[], &[]);
        let entry = Entry { workgroup: self.size.map(Length::Fixed), ..Entry::new(Stage::Compute) };
        self.b.module.funcs.push(Func {
            name: "main".to_owned(),
            entry: Some(entry),
            body,
            ..Func::default()
        })
    }

    fn helper(&mut self) {
        self.budget = self.random.among(&[3, 6]);
        let [mut params, results] =
            [0, 1].map(|least| Vec::from_iter((0..self.random.u8(least..3)).map(|_| self.any_type())));
        let pointee = self.any_type();
        params.extend(vec![
            self.b.module.pointer_ty(Pointer::new(Space::Local, pointee));
            self.random.among(&[0, 0, 1, 2])
        ]);
        let scope = Scope {
            repeats: true,
            targets: vec![control::Target::function(results.clone())],
            ..Scope::default()
        };
        let (name, body) = (format!("f{}", self.funcs.len()), self.function(scope, &params, &results));
        self.funcs.push(self.b.module.funcs.push(Func { name, params, results, body, ..Func::default() }));
    }

    fn function(&mut self, scope: Scope, params: &[Ty], results: &[Ty]) -> Body {
        self.scope = Scope { variables: self.memory.privates.clone(), ..scope };
        let params = Vec::from_iter(params.iter().map(|&ty| self.b.body.local(ty)));
        let region = self.region(params, |g| {
            g.index = Some(g.own_index());
            while g.budget > 0 {
                let statement = g.random.among(&g.mix.statements);
                g.statement(statement);
            }
            let values = g.values(results);
            g.leave(Op::Return, Imm::None, &values);
        });
        let mut body = Body { region, ..std::mem::take(&mut self.b.body) };
        body.prune_unreachable();
        body
    }

    fn own_index(&mut self) -> Value {
        if self.size[1] == 1 {
            return self.b.inst(Op::GlobalId, Imm::Axis(0), &[])[0];
        }
        let factors =
            [self.b.inst(Op::WorkgroupId, Imm::Axis(0), &[])[0], self.b.number(Ty::U32, self.lanes())];
        let terms = [self.b.op(Op::Mul, &factors), self.b.op(Op::LocalIndex, &[])];
        self.b.op(Op::Add, &terms)
    }

    fn lanes(&self) -> u32 {
        self.size.iter().product()
    }

    /// What `build` makes, which must end by leaving. Its values and variables go out of scope after it.
    fn region(&mut self, params: Vec<Local>, build: impl FnOnce(&mut Self)) -> Region {
        let (outer, insts) = (self.scope.clone(), std::mem::take(&mut self.b.insts));
        self.scope.depth += 1;
        self.scope.values.iter_mut().for_each(|known| known.is_used = true);
        params.iter().for_each(|&param| self.offer(param.into()));
        build(self);
        self.scope = outer;
        Region { params, insts: std::mem::replace(&mut self.b.insts, insts) }
    }

    /// Ends a region, once all that it has made and not used is stored.
    fn leave(&mut self, op: Op, imm: Imm, values: &[Value]) {
        let variables = self.scope.variables.clone().into_iter();
        let own = variables.filter(|variable| {
            self.b.insts.iter().any(|inst| inst.op == Op::Var && inst.result() == *variable)
        });
        for variable in Vec::from_iter(own) {
            let value = self.b.op(Op::Load, &[variable]);
            self.offer(value);
        }
        let unused =
            Vec::from_iter(self.scope.values.iter().filter(|known| !known.is_used).map(|known| known.value));
        unused.into_iter().for_each(|value| self.output(value));
        self.b.inst(op, imm, values);
    }

    /// Inside a loop, control is most often wrong about more control.
    fn statements(&mut self, invites_control: bool) {
        use Statement::*;
        for _ in 0..self.random.u8(1..4) {
            let choices = if invites_control && self.random.percent(25) {
                &[Jump, Switch, Branch, Loop][..]
            } else {
                &self.mix.statements
            };
            let statement = self.random.among(choices);
            self.statement(statement);
        }
    }

    fn statement(&mut self, statement: Statement) {
        self.budget = self.budget.saturating_sub(1);
        let may_nest = self.scope.depth < 5 && self.budget > 0;
        match statement {
            Statement::Composite => self.composite(),
            Statement::Branch if may_nest => self.branch(),
            Statement::Switch if may_nest => self.switch(),
            Statement::Loop if may_nest => self.repetition(),
            Statement::Block if may_nest => self.block(),
            Statement::Jump if !self.scope.targets.is_empty() => self.guarded_jump(),
            Statement::Call if !self.funcs.is_empty() => self.call(),
            Statement::Variable => drop(self.variable()),
            Statement::Load => self.load(),
            Statement::Store => self.store(),
            Statement::Exchange if self.scope.is_uniform => self.exchange(),
            Statement::Atomic => self.atomic(),
            Statement::Subgroup => self.operations(true),
            _ => self.operations(false),
        }
    }

    /// Puts a value or a pointer in scope.
    fn offer(&mut self, value: Value) {
        match self.b.ty(value) {
            Ty::Pointer(_) => self.scope.variables.push(value),
            ty => self.scope.values.push(Known { value, ty, is_used: false }),
        }
    }

    fn may_communicate(&self, op: Op) -> bool {
        op.effect() != Effect::Convergent
            || !self.scope.is_loose && (self.scope.is_uniform || self.mix.subgroups_diverge)
    }
}
