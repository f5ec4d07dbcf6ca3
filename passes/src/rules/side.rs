//! One side of a rule (its pattern, its replacement or a condition) as a single recipe over scalar primitives.
//!
//! The sampler, the solver and the legal ranges all work on this form, so they agree on what a rule means.

use rustc_hash::FxHashMap;
use sxir_grammar::{Builder, Op, Ty, Value};
use sxir_interp::recipe::{Column, Node, Recipe};

use super::Term;
use super::build::build;

pub(super) struct Side {
    /// Its inputs are the scalars of the rule's variables, in order.
    pub recipe: Recipe,
    /// For each node, the operation whose recipe it is part of. Inputs and the rule's literals have none.
    pub origins: Vec<Option<Op>>,
    pub ty: Ty,
}

/// A side's values in each case of a batch.
pub(super) struct Table<'a> {
    pub side: &'a Side,
    /// A column for each node.
    pub nodes: Vec<Column>,
    pub faults: Vec<bool>,
}

impl Side {
    /// Returns None if the term is ill-typed. `slots` has a local for each variable and a literal for each literal.
    pub fn new(b: &mut Builder, term: &Term, slots: &[Value], hint: Option<Ty>) -> Option<Self> {
        let result = build(b, term, slots, hint)?;
        let mut side = Self { recipe: Recipe::default(), origins: Vec::new(), ty: b.ty(result) };
        let mut nodes_of = FxHashMap::<Value, Vec<usize>>::default();
        for &variable in slots.iter().filter(|slot| slot.local().is_some()) {
            for ty in b.module.scalars(b.ty(variable)) {
                let input = side.recipe.nodes.len();
                side.recipe.nodes.push((ty, Node::Input(input)));
                side.origins.push(None);
                nodes_of.entry(variable).or_default().push(input);
            }
        }
        for inst in std::mem::take(&mut b.insts) {
            let mut operands = Vec::new();
            for &operand in &inst.operands {
                operands.extend(side.nodes(b, &nodes_of, operand)?);
            }
            let recipe = Recipe::of(b.module, &b.body, &inst)?;
            nodes_of.insert(inst.result(), side.append(recipe, &operands, inst.op));
        }
        side.recipe.outputs = side.nodes(b, &nodes_of, result)?;
        Some(side)
    }

    /// Returns the node for each scalar of a value. It adds those of a literal.
    fn nodes(
        &mut self,
        b: &Builder,
        known: &FxHashMap<Value, Vec<usize>>,
        value: Value,
    ) -> Option<Vec<usize>> {
        if let Some(nodes) = known.get(&value) {
            return Some(nodes.clone());
        }
        let first = self.recipe.nodes.len();
        for &bits in b.module.known(value)? {
            self.recipe.nodes.push((b.scalar(value), Node::Constant(bits)));
            self.origins.push(None);
        }
        Some(Vec::from_iter(first..self.recipe.nodes.len()))
    }

    /// Appends the recipe of the operation `op`, with `operands` as its inputs. Returns the nodes of its results.
    fn append(&mut self, recipe: Recipe, operands: &[usize], op: Op) -> Vec<usize> {
        let mut moved: Vec<usize> = Vec::new();
        for (ty, mut node) in recipe.nodes {
            let uses: Vec<&mut usize> = match &mut node {
                Node::Input(input) => {
                    moved.push(operands[*input]);
                    continue;
                }
                Node::Constant(_) => Vec::new(),
                Node::Apply { args, .. } => args.iter_mut().collect(),
                Node::Require { value, holds, shown: [first, second], .. } => {
                    vec![value, holds, first, second]
                }
            };
            for used in uses {
                *used = moved[*used];
            }
            moved.push(self.recipe.nodes.len());
            self.recipe.nodes.push((ty, node));
            self.origins.push(Some(op));
        }
        recipe.outputs.iter().map(|&output| moved[output]).collect()
    }

    pub fn has_floats(&self) -> bool {
        self.recipe.nodes.iter().any(|(ty, _)| ty.is_float())
    }

    /// Evaluates it in `length` cases, given a column for each input.
    pub fn tabulate(&self, inputs: &[Column], length: usize) -> Table<'_> {
        let mut faults = vec![false; length];
        let nodes = self.recipe.tabulate(&Vec::from_iter(inputs), &mut faults);
        Table { side: self, nodes, faults }
    }
}

impl Table<'_> {
    /// A column for each scalar of the result.
    pub fn outputs(&self) -> impl Iterator<Item = &Column> {
        self.side.recipe.outputs.iter().map(|&output| &self.nodes[output])
    }

    /// Whether a condition is true, in every component, in this case.
    pub fn is_true(&self, case: usize) -> bool {
        !self.faults[case]
            && self.outputs().all(|column| column.bits[case] == 1 && !column.is_undefined(case))
    }
}
