//! What a function may reach, through its calls.

use cranelift_entity::SecondaryMap;

use crate::{Body, FuncId, GlobalId, Imm, Inst, Module, Scope, Value};

impl Module {
    /// `roots` and all that they call, each function after its callees.
    pub fn callees_first(&self, roots: impl IntoIterator<Item = FuncId>) -> Vec<FuncId> {
        let mut seen = SecondaryMap::<FuncId, bool>::new();
        let mut order = Vec::new();
        let mut stack: Vec<(FuncId, bool)> = roots.into_iter().map(|id| (id, false)).collect();
        stack.reverse();
        while let Some((id, expanded)) = stack.pop() {
            if expanded {
                order.push(id);
            } else if !std::mem::replace(&mut seen[id], true) {
                stack.push((id, true));
                self.funcs[id]
                    .body
                    .region
                    .walk(&mut |inst| stack.extend(inst.callee().map(|id| (id, false))));
            }
        }
        order
    }

    /// Visits every instruction that `func` may run, in its own body or a callee's.
    pub fn walk_reachable<'a>(&'a self, func: FuncId, mut visit: impl FnMut(&'a Body, &'a Inst)) {
        for id in self.callees_first([func]) {
            let body = &self.funcs[id].body;
            body.region.walk(&mut |inst| visit(body, inst));
        }
    }

    /// Whether any instruction that `func` may run passes `test`.
    pub fn reaches(&self, func: FuncId, test: impl Fn(&Inst) -> bool) -> bool {
        self.callees_first([func]).into_iter().any(|id| self.funcs[id].body.region.any(&test))
    }

    pub fn uses_subgroups(&self, func: FuncId) -> bool {
        let involves = |inst: &Inst| {
            inst.op.involves_subgroups()
                || matches!(inst.imm, Imm::Sync(sync) if sync.scope == Scope::Subgroup)
        };
        self.reaches(func, involves)
    }

    /// The globals that `func` may use, in order of definition.
    pub fn globals_used(&self, func: FuncId) -> Vec<GlobalId> {
        let mut used = std::collections::BTreeSet::new();
        self.walk_reachable(func, |_, inst| {
            used.extend(inst.operands.iter().filter_map(|&operand| match operand {
                Value::Global(id) => Some(id),
                _ => None,
            }));
        });
        used.into_iter().collect()
    }
}
