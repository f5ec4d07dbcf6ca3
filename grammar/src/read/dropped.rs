//! Warns of a statement that only computes a value, where nothing uses that value.
//!
//! `(when (= x 0) 99)` is legal, but its author almost certainly meant `(return 99)`.

use super::Scope;
use super::body::Reader;
use crate::syntax::Form;
use crate::{Body, Diagnostic, Effect, FuncId, Imm, Inst, Module, Op, Severity, Space, Span};

/// A statement whose value is dropped. It has no effect, unless one of the functions that it calls has one.
pub(super) struct Dropped {
    span: Span,
    callees: Vec<FuncId>,
}

impl Reader<'_, '_> {
    /// Records that the values of `form` are dropped. Its instructions start at position `first` of the current list.
    pub(super) fn drop_values(&mut self, form: &Form, first: usize) {
        // These pass on the value of their last statement, which has been recorded already.
        if matches!(form.head(), Some("do" | "cond")) {
            return;
        }
        let mut insts = Vec::new();
        if let Some(last) = self.b.insts[first..].last() {
            insts.push(last);
            for region in &last.regions {
                region.walk(&mut |inner| insts.push(inner));
            }
            if insts.iter().any(|inst| has_effect(self.b.module, &self.b.body, inst) || leaves(inst, last)) {
                return;
            }
        }
        let callees = insts.iter().filter_map(|inst| inst.callee()).collect();
        self.scope.dropped.push(Dropped { span: form.span, callees });
    }
}

impl Scope<'_> {
    /// Returns a warning for each dropped value that has no effect. Every function's body must have been read.
    pub(super) fn dropped_value_warnings(&self, module: &Module) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for dropped in &self.dropped {
            if dropped.callees.iter().all(|&callee| is_pure_func(module, callee)) {
                let warning = Diagnostic::at(dropped.span, "this value is computed and then dropped").note(
                    "to make it a result, use `return` or `exit`; to drop it on purpose, name it with `let`",
                );
                warnings.push(warning.severity(Severity::Warning));
            }
        }
        warnings
    }
}

/// Whether an instruction with no regions does nothing but give its results.
pub(crate) fn is_pure(module: &Module, body: &Body, inst: &Inst) -> bool {
    !has_effect(module, body, inst) && inst.callee().is_none_or(|callee| is_pure_func(module, callee))
}

/// Whether a function changes nothing but its own variables, provided that it is given no pointer.
fn is_pure_func(module: &Module, func: FuncId) -> bool {
    let mut is_pure = true;
    module.walk_reachable(func, |body, inst| {
        let stores_to_variable =
            inst.op == Op::Store && module.pointer_of(body, inst.operands[0]).space == Space::Local;
        if has_effect(module, body, inst) && !stores_to_variable {
            is_pure = false;
        }
    });
    is_pure
}

/// Whether an instruction itself may have an effect. Its regions and its callee's body are not examined.
fn has_effect(module: &Module, body: &Body, inst: &Inst) -> bool {
    match inst.op.effect() {
        Effect::Pure | Effect::Partial | Effect::Position | Effect::Allocates => false,
        Effect::Convergent | Effect::Construct => false,
        Effect::Writes | Effect::Atomic | Effect::Synchronises => true,
        Effect::Reads => may_be_volatile(module, body, inst),
        Effect::Calls => inst.operands.iter().any(|&argument| module.ty(body, argument).is_pointer()),
        Effect::Terminator => matches!(inst.op, Op::Discard | Op::Terminate),
    }
}

/// A volatile read is made for its own sake. A pointer's type does not say whether it is volatile.
fn may_be_volatile(module: &Module, body: &Body, read: &Inst) -> bool {
    let Some(pointer) = read.operands.first().and_then(|&operand| module.pointer(module.ty(body, operand)))
    else {
        return false;
    };
    let is_in_space = |id| module.global_pointer(id).space == pointer.space;
    pointer.space == Space::Physical
        || module.globals.iter().any(|(id, global)| global.volatile && is_in_space(id))
}

/// Whether `inst` jumps out of `construct`, which contains it. The reader numbers labels from the outside in.
fn leaves(inst: &Inst, construct: &Inst) -> bool {
    match inst.imm {
        Imm::Label(target) if inst.op.is_terminator() => target < construct.label(),
        _ => matches!(inst.op, Op::Return | Op::Unreachable),
    }
}
