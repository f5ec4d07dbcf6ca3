//! Which values may differ between the invocations of a workgroup, and so which barriers not all of
//! them may reach together.
//!
//! One walk over the kernel, with its calls expanded, builds a graph of what depends on what: a node for
//! each value, each state of a variable and each point of control. Whatever can be reached from a
//! source of divergence, such as `local-id`, is divergent, and the shortest way there is the explanation.

use std::collections::VecDeque;
use std::ptr;

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Body, Diagnostic, Dim, Effect, FuncId, Group, Imm, Inst, Label, Local, Module, Op, Region, Scope, Span,
    Stage, Value,
};

/// What may differ between the invocations of a workgroup or a draw. In a function, that is by any of its calls.
pub struct Uniformity<'m> {
    values: FxHashSet<(*const Body, Local)>,
    control: FxHashSet<*const Inst>,
    module: std::marker::PhantomData<&'m Module>,
}

impl<'m> Uniformity<'m> {
    pub fn of(module: &'m Module) -> Self {
        let (mut values, mut control) = (FxHashSet::default(), FxHashSet::default());
        for entry in module.entries() {
            let mut graph = Graph::new(module, entry);
            graph.call(entry, &[]);
            let causes = graph.causes();
            values.extend(
                graph
                    .values
                    .iter()
                    .filter(|own| causes[own.0].is_some())
                    .map(|&(_, body, local)| (ptr::from_ref(body), local)),
            );
            control.extend(
                graph
                    .points
                    .iter()
                    .filter(|own| causes[own.0].is_some())
                    .map(|&(_, inst)| ptr::from_ref(inst)),
            );
        }
        Self { values, control, module: std::marker::PhantomData }
    }

    pub fn differs(&self, body: &'m Body, local: Local) -> bool {
        self.values.contains(&(body, local))
    }

    /// Whether only some invocations may run an instruction together.
    pub fn is_partial(&self, inst: &'m Inst) -> bool {
        self.control.contains(&ptr::from_ref(inst))
    }
}

pub(crate) fn divergent_barriers(module: &Module, kernel: FuncId) -> Vec<Diagnostic> {
    let mut has_barrier = false;
    module.walk_reachable(kernel, |_, inst| has_barrier |= is_workgroup_barrier(inst));
    if !has_barrier {
        return Vec::new();
    }
    let mut graph = Graph::new(module, kernel);
    graph.call(kernel, &[]);
    let causes = graph.causes();
    let divergent = graph
        .points
        .iter()
        .filter(|&&(control, inst)| is_workgroup_barrier(inst) && causes[control].is_some());
    divergent
        .take(crate::limits::ERRORS)
        .map(|&(control, inst)| graph.explain(control, inst.span, &causes))
        .collect()
}

fn is_workgroup_barrier(inst: &Inst) -> bool {
    inst.op == Op::Barrier && inst.sync().scope == Scope::Workgroup
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node(u32);
entity_impl!(Node);

/// The node that nothing reaches.
const UNIFORM: Node = Node(0);

/// What a node is, for the few that are worth a mention.
#[derive(Clone, Copy)]
enum Step<'m> {
    Silent,
    Source(&'m Inst),
    Named(&'m str, Span),
    Stored(Span),
    Branch(Span),
    Leaves(Span),
}

/// A value. For a pointer into a lane's own memory, also which variable, and whether all of it.
#[derive(Clone, Copy)]
struct Known {
    node: Node,
    variable: Option<(Variable, bool)>,
}

impl Default for Known {
    fn default() -> Self {
        Self { node: UNIFORM, variable: None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Variable {
    Private(crate::GlobalId),
    Local(Node),
}

/// A construct or a call that the walk is inside.
struct Open {
    /// None for a call.
    label: Option<Label>,
    results: Vec<Node>,
    params: Vec<Node>,
    /// For a loop, the control at the top of each trip.
    trip: Option<Node>,
    /// Divergent if some lanes may leave past it while others do not.
    escaped: Node,
    /// For each variable, all that is stored to it inside.
    stored: FxHashMap<Variable, Node>,
    /// The variables' states as the current region has set them.
    states: FxHashMap<Variable, Node>,
}

struct Graph<'m> {
    module: &'m Module,
    size: [u32; 3],
    nodes: PrimaryMap<Node, (Step<'m>, Vec<Node>)>,
    open: Vec<Open>,
    control: Node,
    /// The control of each instruction, and the node of each value, once for each call.
    points: Vec<(Node, &'m Inst)>,
    values: Vec<(Node, &'m Body, Local)>,
    /// The same constant, or the same computation on the same values, is the same node.
    constants: FxHashMap<Value, Node>,
    computed: FxHashMap<(Op, &'m Imm, Vec<Node>), Node>,
    /// For each result and loop parameter: the first value passed to it, and the control of all that pass one.
    arrivals: FxHashMap<Node, (Node, Node)>,
}

impl<'m> Graph<'m> {
    fn new(module: &'m Module, kernel: FuncId) -> Self {
        let nodes = PrimaryMap::from_iter([(Step::Silent, Vec::new())]);
        Self {
            module,
            size: if module.entry(kernel).stage == Stage::Compute {
                module.workgroup_size(kernel)
            } else {
                [u32::MAX; 3]
            },
            nodes,
            open: Vec::new(),
            control: UNIFORM,
            points: Vec::new(),
            values: Vec::new(),
            constants: FxHashMap::default(),
            computed: FxHashMap::default(),
            arrivals: FxHashMap::default(),
        }
    }

    fn node(&mut self, step: Step<'m>, inputs: impl IntoIterator<Item = Node>) -> Node {
        let node = self.nodes.push((step, Vec::new()));
        inputs.into_iter().for_each(|input| self.edge(input, node));
        node
    }

    fn edge(&mut self, from: Node, to: Node) {
        if from != UNIFORM {
            self.nodes[from].1.push(to);
        }
    }

    /// Walks `inside` with a construct or call open, and gives its results.
    fn within(&mut self, label: Option<Label>, results: usize, inside: impl FnOnce(&mut Self)) -> Vec<Node> {
        let before = self.control;
        let results = (0..results).map(|_| self.node(Step::Silent, [])).collect();
        let escaped = self.node(Step::Silent, [before]);
        let (stored, states) = Default::default();
        self.open.push(Open { label, results, params: Vec::new(), trip: None, escaped, stored, states });
        inside(self);
        let open = self.open.pop().expect("it was opened above");
        self.control = escaped;
        let mut stored = Vec::from_iter(open.stored);
        stored.retain(|_| !self.open.is_empty());
        stored.sort_by_key(|&(_, node)| node.0);
        for (variable, inside) in stored {
            let before = self.state(variable);
            let after = self.node(Step::Silent, [before, inside]);
            self.set_state(variable, after);
        }
        open.results
    }

    fn call(&mut self, callee: FuncId, arguments: &[Known]) -> Vec<Node> {
        let func = &self.module.funcs[callee];
        let mut values = SecondaryMap::new();
        func.body
            .region
            .params
            .iter()
            .zip(arguments)
            .for_each(|(&param, &argument)| values[param] = argument);
        self.within(None, func.results.len(), |graph| {
            graph.region(&func.body, &func.body.region, &mut values)
        })
    }

    /// What a load from `variable` sees: its last state, and whatever earlier trips of loops since stored.
    fn state(&mut self, variable: Variable) -> Node {
        let mut seen = Vec::new();
        for depth in (0..self.open.len()).rev() {
            if let Some(&state) = self.open[depth].states.get(&variable) {
                seen.push(state);
                break;
            }
            if self.open[depth].trip.is_some() {
                seen.push(self.stored(depth, variable));
            }
        }
        self.node(Step::Silent, seen)
    }

    fn stored(&mut self, depth: usize, variable: Variable) -> Node {
        *self.open[depth]
            .stored
            .entry(variable)
            .or_insert_with(|| self.nodes.push((Step::Silent, Vec::new())))
    }

    fn set_state(&mut self, variable: Variable, state: Node) {
        let depth = self.open.len() - 1;
        let stored = self.stored(depth, variable);
        self.edge(state, stored);
        self.open[depth].states.insert(variable, state);
    }

    fn region(&mut self, body: &'m Body, region: &'m Region, values: &mut SecondaryMap<Local, Known>) {
        self.values.extend(region.params.iter().map(|&param| (values[param].node, body, param)));
        for inst in &region.insts {
            self.points.push((self.control, inst));
            let operands: Vec<Known> =
                inst.operands.iter().map(|&operand| self.known(operand, values)).collect();
            let results = self.inst(body, inst, &operands, values);
            for (&local, mut result) in inst.results.iter().zip(results) {
                if let Some(name) = body.locals[local].name.as_deref() {
                    result.node = self.node(Step::Named(name, inst.span), [result.node]);
                }
                values[local] = result;
                self.values.push((result.node, body, local));
            }
        }
    }

    fn known(&mut self, value: Value, values: &SecondaryMap<Local, Known>) -> Known {
        match value {
            Value::Local(local) => values[local],
            Value::Global(id) if self.module.global_pointer(id).space.is_per_lane() => {
                Known { node: UNIFORM, variable: Some((Variable::Private(id), true)) }
            }
            Value::Global(_) => Known::default(),
            Value::Literal(_) | Value::Constant(_) => {
                let node = self
                    .constants
                    .entry(value)
                    .or_insert_with(|| self.nodes.push((Step::Silent, Vec::new())));
                Known { node: *node, variable: None }
            }
        }
    }

    fn inst(
        &mut self,
        body: &'m Body,
        inst: &'m Inst,
        operands: &[Known],
        values: &mut SecondaryMap<Local, Known>,
    ) -> Vec<Known> {
        let inputs = operands.iter().map(|operand| operand.node);
        let variable = operands.first().and_then(|operand| operand.variable);
        let nodes = match (inst.op, variable) {
            _ if inst.op.is_construct() => self.within(Some(inst.label()), inst.results.len(), |graph| {
                graph.construct(body, inst, operands, values)
            }),
            (Op::Exit | Op::Continue | Op::Return, _) => {
                self.jump(inst, operands);
                Vec::new()
            }
            (Op::Call, _) => self.call(inst.callee().expect("a call has a callee"), operands),
            (Op::Var, _) => {
                let state = self.node(Step::Silent, inputs);
                self.set_state(Variable::Local(state), state);
                return vec![Known { node: UNIFORM, variable: Some((Variable::Local(state), true)) }];
            }
            (Op::At, _) => {
                return vec![Known {
                    node: self.node(Step::Silent, inputs),
                    variable: variable.map(|(variable, _)| (variable, false)),
                }];
            }
            (Op::Load, Some((variable, _))) => {
                let state = self.state(variable);
                vec![self.node(Step::Silent, inputs.chain([state]))]
            }
            (Op::Store, Some((variable, whole))) => {
                let kept = if whole { UNIFORM } else { self.state(variable) };
                let state = self.node(Step::Stored(inst.span), inputs.chain([kept, self.control]));
                self.set_state(variable, state);
                Vec::new()
            }
            _ if inst.op.effect() == Effect::Pure
                && inst.results.len() == 1
                && !inst.op.accesses_memory() =>
            {
                let key = (inst.op, &inst.imm, Vec::from_iter(inputs.clone()));
                let node =
                    self.computed.get(&key).copied().unwrap_or_else(|| self.node(Step::Silent, inputs));
                self.computed.insert(key, node);
                vec![node]
            }
            _ => {
                let step = if self.is_source(body, inst) { Step::Source(inst) } else { Step::Silent };
                inst.results.iter().map(|_| self.node(step, inputs.clone())).collect()
            }
        };
        nodes.into_iter().map(|node| Known { node, variable: None }).collect()
    }

    fn is_source(&self, body: &Body, inst: &Inst) -> bool {
        let alone = self.size == [1; 3];
        match (inst.op, &inst.imm) {
            (Op::GlobalId | Op::LocalId, &Imm::Axis(axis)) => self.size[usize::from(axis)] > 1,
            (
                Op::WorkgroupId
                | Op::WorkgroupSize
                | Op::WorkgroupCount
                | Op::SubgroupSize
                | Op::SubgroupCount,
                _,
            ) => false,
            (op, _)
                if op.effect() == Effect::Position && inst.operands.is_empty()
                    || op.group() == Group::Stage =>
            {
                !alone
            }
            (Op::Load, _) => self.module.pointer_of(body, inst.operands[0]).space.is_interface(),
            (Op::ImageRead, _) => self
                .module
                .image(self.module.ty(body, inst.operands[0]))
                .is_some_and(|image| image.dim == Dim::Subpass),
            (Op::BallotCount, _) => !alone && inst.scan() != crate::Scan::Reduce,
            // These give the same in every lane that gives them the same.
            (
                Op::VoteAll
                | Op::VoteAny
                | Op::VoteEqual
                | Op::Broadcast
                | Op::BroadcastFirst
                | Op::AtomicLoad,
                _,
            ) => false,
            (op, _) => !alone && matches!(op.effect(), Effect::Atomic | Effect::Convergent),
        }
    }

    fn construct(
        &mut self,
        body: &'m Body,
        inst: &'m Inst,
        operands: &[Known],
        values: &mut SecondaryMap<Local, Known>,
    ) {
        let depth = self.open.len() - 1;
        let entry = match inst.op {
            Op::If | Op::Switch => {
                let branch = self.node(Step::Branch(inst.span), [operands[0].node]);
                self.node(Step::Silent, [self.control, branch])
            }
            _ => self.node(Step::Silent, [self.control]),
        };
        if inst.op == Op::Loop {
            self.open[depth].trip = Some(entry);
            for (&param, initial) in inst.regions[0].params.iter().zip(operands) {
                let step = body.locals[param]
                    .name
                    .as_deref()
                    .map_or(Step::Silent, |name| Step::Named(name, inst.span));
                values[param] = Known { node: self.node(step, [initial.node]), variable: None };
                self.open[depth].params.push(values[param].node);
            }
        }
        for region in &inst.regions {
            self.control = entry;
            self.open[depth].states.clear();
            self.region(body, region, values);
        }
    }

    fn jump(&mut self, inst: &'m Inst, operands: &[Known]) {
        let label = (inst.op != Op::Return).then(|| inst.label());
        let target = self.open.iter().rposition(|open| open.label == label).expect("the target is open");
        let leaves = self.node(Step::Leaves(inst.span), [self.control]);
        let open = &self.open[target];
        let receivers = if inst.op == Op::Continue { open.params.clone() } else { open.results.clone() };
        // The way that a lane came matters if the ways pass different values, or pass them on different trips.
        let left = &self.open[target + usize::from(inst.op == Op::Continue)..];
        let leaves_loop = left.iter().any(|open| open.trip.is_some());
        for (receiver, operand) in receivers.into_iter().zip(operands) {
            let new = || (operand.node, self.nodes.push((Step::Silent, Vec::new())));
            let (first, ways) = *self.arrivals.entry(receiver).or_insert_with(new);
            self.edge(operand.node, receiver);
            self.edge(self.control, ways);
            if leaves_loop || operand.node != first {
                self.edge(ways, receiver);
            }
        }
        // Lanes that leave a loop are missing from its later trips, and from whatever follows a construct
        // that they cross.
        for depth in target..self.open.len() {
            let Open { trip, escaped, .. } = self.open[depth];
            let missing = trip.filter(|_| depth > target || inst.op == Op::Exit).into_iter();
            missing.chain((depth > target).then_some(escaped)).for_each(|node| self.edge(leaves, node));
        }
    }

    /// For each divergent node, the one that made it so. A source is its own cause.
    fn causes(&self) -> SecondaryMap<Node, Option<Node>> {
        let mut causes = SecondaryMap::new();
        let mut queue: VecDeque<Node> =
            self.nodes.keys().filter(|&node| matches!(self.nodes[node].0, Step::Source(_))).collect();
        queue.iter().for_each(|&source| causes[source] = Some(source));
        while let Some(node) = queue.pop_front() {
            for &user in &self.nodes[node].1 {
                if causes[user].is_none() {
                    causes[user] = Some(node);
                    queue.push_back(user);
                }
            }
        }
        causes
    }

    fn explain(&self, control: Node, barrier: Span, causes: &SecondaryMap<Node, Option<Node>>) -> Diagnostic {
        const SHOWN: usize = 8;
        let chain = std::iter::successors(Some(control), |&node| causes[node].filter(|&cause| cause != node));
        let mut steps: Vec<(Span, String)> = Vec::new();
        for node in Vec::from_iter(chain).into_iter().rev() {
            let (span, text) = match self.nodes[node].0 {
                Step::Silent => continue,
                Step::Source(inst) => (inst.span, format!("`{}` differs between invocations", inst.op)),
                Step::Named(name, span) => (span, format!("so `{name}` does")),
                Step::Stored(span) => (span, "so what is stored here does".to_owned()),
                Step::Branch(span) => (span, "so they may part ways here".to_owned()),
                Step::Leaves(span) => (span, "and some leave here".to_owned()),
            };
            match steps.last_mut() {
                Some((last, earlier)) if *last == span => *earlier = format!("{earlier}, {text}"),
                _ => steps.push((span, format!("{}. {text}", steps.len() + 1))),
            }
        }
        if steps.len() > SHOWN {
            steps.drain(SHOWN / 2..steps.len() - SHOWN / 2);
        }
        let mut warning =
            Diagnostic::at(barrier, "not all of a workgroup's invocations may reach this barrier together");
        warning.labels.extend(steps);
        warning.note("it is a fault if they do not; move the barrier to where they have all rejoined")
    }
}
