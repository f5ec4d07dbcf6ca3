//! The checks on which operations an answer uses: `forbid`, `at-most` and `require`.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use sxir_grammar::{Diagnostic, FuncId, Module, Op, Span, Word};
use sxir_interp::{Buffer, Moment};

use super::probe::failure;
use crate::check::Case;
use crate::session::Session;

/// An operation that is serialised as its name.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(super) struct Operation(pub Op);

impl From<Operation> for String {
    fn from(Operation(op): Operation) -> Self {
        op.to_string()
    }
}

impl TryFrom<String> for Operation {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Op::from_word(&name).map(Self).ok_or(name)
    }
}

/// How many times an operation may appear in the whole module.
#[derive(Serialize, Deserialize)]
pub(super) struct Limit {
    operation: Operation,
    most: usize,
    /// Functions that the model answer leaves behind with the operation in them, and that its kernel does not call. Inlining
    /// leaves such functions, for example. In an answer they count only if a kernel calls them.
    leftovers: Vec<String>,
}

impl Limit {
    pub fn new(op: Op, most: usize, model: &Module) -> Self {
        let called = model.callees_first(model.kernels());
        let is_leftover =
            |id: &FuncId| !called.is_empty() && !called.contains(id) && !uses_in(model, *id, op).is_empty();
        let leftovers =
            model.funcs.keys().filter(is_leftover).map(|id| model.funcs[id].name.clone()).collect();
        Self { operation: Operation(op), most, leftovers }
    }

    pub fn check(&self, module: &Module) -> Result<(), Diagnostic> {
        let Operation(op) = self.operation;
        let roots = module.funcs.keys().filter(|&id| !self.leftovers.contains(&module.funcs[id].name));
        let mut uses = module.callees_first(roots).into_iter().flat_map(|id| uses_in(module, id, op));
        let Some(one_too_many) = uses.nth(self.most) else { return Ok(()) };
        let message = match self.most {
            0 => format!("this exercise is to be done without `{op}`"),
            most => format!("this exercise is to be done with at most {most} of `{op}`"),
        };
        Err(failure(message).or_at(one_too_many))
    }
}

fn uses_in(module: &Module, func: FuncId, op: Op) -> Vec<Span> {
    let mut spans = Vec::new();
    module.funcs[func].body.region.walk(&mut |inst| {
        if inst.op == op {
            spans.push(inst.span);
        }
    });
    spans
}

/// The first half of `require`, which needs nothing to have run.
pub(super) fn check_is_present(module: &Module, op: Op) -> Result<(), Diagnostic> {
    if module.funcs.keys().all(|id| uses_in(module, id, op).is_empty()) {
        return Err(failure(format!("this exercise is to be done with `{op}`")));
    }
    Ok(())
}

/// The second half of `require`. An operation counts only if it is live: some trial executes it, and its result is used.
pub(super) struct Required {
    not_seen: Vec<Op>,
    has_run: bool,
}

impl Required {
    pub fn of(ops: impl Iterator<Item = Op>) -> Self {
        Self { not_seen: ops.collect(), has_run: false }
    }

    pub fn look_at_last_run(&mut self, session: &Session) {
        if let Some((case, inputs)) = session.last_attempt() {
            self.has_run = true;
            self.not_seen.retain(|&op| !is_live(op, case, inputs));
        }
    }

    /// A check that runs nothing can only ask that the operation be present.
    pub fn finish(self) -> Result<(), Diagnostic> {
        match self.not_seen.first() {
            Some(op) if self.has_run => Err(failure(format!("this exercise is to be done with `{op}`"))
                .note("the answer has one, but no trial executes it, or nothing uses its result")),
            _ => Ok(()),
        }
    }
}

fn is_live(op: Op, case: &Case, inputs: &[Buffer]) -> bool {
    // These passes find a result that only passes through calls and variables. They also remove those very operations.
    let is_plumbing = matches!(
        op,
        Op::Call | Op::Return | Op::Var | Op::Load | Op::Store | Op::At | Op::Make | Op::Extract | Op::Insert
    );
    let passes = if is_plumbing { "dce" } else { "inline,sroa,mem2reg,dce" };
    let Ok((pruned, _)) = case.after(&passes.parse().expect("the passes exist"), inputs) else {
        return false;
    };

    let mut is_executed = false;
    let mut observer = |moment: &Moment| {
        is_executed = moment.inst().op == op && moment.active().next().is_some();
        if is_executed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    // A fault has been reported by the run itself.
    let _ = pruned.dispatch().observe(&mut inputs.to_vec(), 0..u64::MAX, &mut observer);
    is_executed
}
