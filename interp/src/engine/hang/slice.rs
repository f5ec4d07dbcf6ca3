//! The backward slice of a loop's exits: the steps that can change whether a lane leaves it.
//!
//! A counter that no exit depends on is outside the slice, so it does not hide that the loop is stuck.

use std::ops::Range;

use rustc_hash::FxHashMap;
use sxir_grammar::{Op, Scalar};

use crate::program::{Kind, Memory, Program, Row, Step};

/// A step's rows as they were before allocation, when each value still had a row to itself.
pub(crate) struct Dataflow {
    pub out: Row,
    pub args: [Row; 3],
    /// The first step at which `out` may hold something.
    pub out_born: u32,
}

#[derive(Default)]
pub(super) struct ExitSlice {
    /// Whether any step leaves the loop, or ends the run on purpose.
    pub has_exit: bool,
    /// The rows that one iteration hands to the next.
    pub carried: Vec<(Row, Scalar)>,
    /// The scratch memories and the buffers that the slice reads, and that the loop writes.
    pub scratch: Vec<usize>,
    pub buffers: Vec<usize>,
    /// Whether the slice reads a buffer that another workgroup may write.
    pub reads_shared_buffer: bool,
    /// Its comparisons of numbers, in order.
    pub tests: Vec<usize>,
    /// Its first atomic that is read back, which is where a spin-wait waits.
    pub poll: Option<usize>,
}

/// What the slice can hold, besides steps.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Row(Row),
    Memory(usize),
    /// Which lanes are active in the construct that starts at this step.
    Construct(usize),
}

impl ExitSlice {
    /// `body` is the loop's steps, and ends just before its `Repeat`.
    pub fn of(program: &Program, body: Range<usize>) -> Self {
        let mut graph = Graph::of(program, body.clone());
        let mut slice = Self { has_exit: !graph.exits.is_empty(), ..Self::default() };
        let members = graph.take_slice(program);
        for at in body.clone().filter(|at| members[at - body.start]) {
            slice.add(program, &body, at);
        }
        slice.carried.sort_by_key(|(row, _)| row.index());
        slice.carried.dedup();
        for memories in [&mut slice.scratch, &mut slice.buffers] {
            memories.sort_unstable();
            memories.dedup();
        }
        // A variable that is declared in the loop starts afresh in each iteration.
        for step in &program.steps[body] {
            if let Kind::Forget(memory, _) = step.kind {
                slice.scratch.retain(|&scratch| scratch != memory);
            }
        }
        slice
    }

    fn add(&mut self, program: &Program, body: &Range<usize>, at: usize) {
        let step = &program.steps[at];
        let is_buffer = |memory: usize| matches!(program.memories[memory], Memory::Buffer(_));
        if step.out != Row::NONE && (program.dataflow[at].out_born as usize) < body.start {
            self.carried.push((step.out, step.ty));
        }
        match step.writes() {
            Some(memory) if is_buffer(memory) => self.buffers.push(memory),
            Some(memory) => self.scratch.push(memory),
            None => {}
        }
        if let Some(access) = step.access()
            && is_buffer(access.memory)
            && !self.reads_shared_buffer
        {
            self.reads_shared_buffer = program.may_write(access.memory);
        }
        if is_test(step) {
            self.tests.push(at);
        }
        if step.is_read_back() {
            self.poll.get_or_insert(at);
        }
    }
}

fn is_test(step: &Step) -> bool {
    let compares = matches!(step.kind, Kind::If { .. } | Kind::Compute(Op::Eq | Op::Ne | Op::Lt | Op::Le));
    compares && step.arg_tys[0] != Scalar::Bool
}

/// The data and control dependences within one loop.
struct Graph {
    body: Range<usize>,
    /// The steps that leave the loop, or end the run on purpose.
    exits: Vec<usize>,
    /// The steps that set each source.
    setters: FxHashMap<Source, Vec<usize>>,
    /// For each step, the start of the innermost construct around it.
    parents: Vec<usize>,
}

impl Graph {
    fn of(program: &Program, body: Range<usize>) -> Self {
        let Kind::Repeat { depth: loop_depth, .. } = program.steps[body.end].kind else {
            unreachable!("a loop's body ends at its `Repeat`")
        };
        let mut graph = Self {
            body: body.clone(),
            exits: Vec::new(),
            setters: FxHashMap::default(),
            parents: Vec::new(),
        };
        // The starts of the open constructs, from the loop itself inwards.
        let mut open = vec![body.start - 1];
        for at in body {
            let step = &program.steps[at];
            graph.parents.push(*open.last().expect("the loop is open"));
            match step.kind {
                Kind::Enter { .. } | Kind::If { .. } => {
                    open.push(at);
                    graph.add_setter(Source::Construct(at), at);
                }
                Kind::End { .. } => drop(open.pop()),
                Kind::Exit { depth } if depth <= loop_depth => graph.exits.push(at),
                Kind::Continue { depth } if depth < loop_depth => graph.exits.push(at),
                Kind::Assert(_) | Kind::Unreachable => graph.exits.push(at),
                Kind::Case { depth, .. } | Kind::Exit { depth } | Kind::Continue { depth } => {
                    graph.add_setter(Source::Construct(open[depth - loop_depth]), at);
                }
                _ => {}
            }
            if let Some(memory) = step.writes() {
                graph.add_setter(Source::Memory(memory), at);
            }
            if step.out != Row::NONE {
                graph.add_setter(Source::Row(program.dataflow[at].out), at);
            }
        }
        graph
    }

    fn add_setter(&mut self, source: Source, step: usize) {
        self.setters.entry(source).or_default().push(step);
    }

    /// For each step of the body, whether an exit depends on it. This uses the graph up.
    fn take_slice(&mut self, program: &Program) -> Vec<bool> {
        let mut members = vec![false; self.body.len()];
        let mut wanted = std::mem::take(&mut self.exits);
        while let Some(at) = wanted.pop() {
            if std::mem::replace(&mut members[at - self.body.start], true) {
                continue;
            }
            let rows = program.dataflow[at].args.map(Source::Row);
            let memory = program.steps[at].access().map(|access| Source::Memory(access.memory));
            let construct = Source::Construct(self.parents[at - self.body.start]);
            for source in rows.into_iter().chain(memory).chain([construct]) {
                wanted.extend(self.setters.remove(&source).unwrap_or_default());
            }
        }
        members
    }
}
