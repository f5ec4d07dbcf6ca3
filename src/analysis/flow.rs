//! A function as basic blocks, which the IR itself does without.

use std::collections::HashMap;
use std::fmt::Write;

use sxir_grammar::print::Listing;
use sxir_grammar::{Body, FuncId, Inst, Label, Module, Op, Region, number};

use super::{Analysis, quoted};

/// Lines that are shown of one block.
const MOST_LINES: usize = 40;

/// A function's control flow or its dominator tree, as a Graphviz subgraph.
pub(super) fn cluster(module: &Module, id: FuncId, analysis: Analysis) -> String {
    let (func, listing, (blocks, exits, headers)) =
        (&module.funcs[id], Listing::new(module, id), Default::default());
    let mut flow = Flow { module, body: &func.body, listing, blocks, exits, headers };
    flow.region(&func.body.region, Vec::new());
    let mut text = format!("  subgraph cluster_{id} {{\n    label={};\n", quoted(&func.name));
    for (index, block) in flow.blocks.iter().enumerate() {
        let mut lines = block.lines.clone();
        if lines.len() > MOST_LINES {
            lines.splice(
                MOST_LINES - 2..lines.len() - 1,
                [format!("; {} more", lines.len() + 1 - MOST_LINES)],
            );
        }
        let _ = writeln!(
            text,
            "    {id}_{index} [label={}];",
            quoted(&format!("{index}:\n{}\n", lines.join("\n")))
        );
        if analysis == Analysis::Dominators {
            text.extend(block.dominator.map(|from| format!("    {id}_{from} -> {id}_{index};\n")));
            continue;
        }
        for (from, name) in &block.entries {
            let style = if *from >= index { ", style=dashed" } else { "" };
            let _ = writeln!(text, "    {id}_{from} -> {id}_{index} [label={}{style}];", quoted(name));
        }
    }
    text + "  }\n"
}

pub(super) fn arm_name(module: &Module, body: &Body, construct: &Inst, arm: usize) -> String {
    let numbers = |case: &Vec<u64>| {
        let ty = module.scalar_of(body, construct.operands[0]);
        format!("case {}", Vec::from_iter(case.iter().map(|&bits| number::format(ty, bits))).join(" "))
    };
    match construct.op {
        Op::If if arm == 0 => "then".to_owned(),
        Op::If | Op::Switch => construct.cases().get(arm).map_or("else".to_owned(), numbers),
        _ => String::new(),
    }
}

/// The block that an edge is from, and its name.
type Edge = (usize, String);

struct Block {
    lines: Vec<String>,
    entries: Vec<Edge>,
    dominator: Option<usize>,
}

/// Blocks are made in an order in which only a `continue` goes back. That edge decides no dominator, so each block's is
/// known as soon as it is made.
struct Flow<'a> {
    module: &'a Module,
    body: &'a Body,
    listing: Listing<'a>,
    blocks: Vec<Block>,
    exits: HashMap<Label, Vec<Edge>>,
    headers: HashMap<Label, usize>,
}

impl<'a> Flow<'a> {
    fn begin(&mut self, entries: Vec<Edge>) -> usize {
        let dominator = entries.iter().map(|&(from, _)| from).reduce(|mut one, mut other| {
            while one != other {
                (one, other) = (
                    one.min(other),
                    self.blocks[one.max(other)].dominator.expect("only the first block has none"),
                );
            }
            one
        });
        self.blocks.push(Block { lines: Vec::new(), entries, dominator });
        self.blocks.len() - 1
    }

    fn region(&mut self, region: &'a Region, entries: Vec<Edge>) {
        let mut current = self.begin(entries);
        for inst in &region.insts {
            self.blocks[current].lines.push(self.listing.inst(inst));
            match inst.op {
                Op::Exit => self.exits.entry(inst.label()).or_default().push((current, String::new())),
                Op::Continue => {
                    self.blocks[self.headers[&inst.label()]].entries.push((current, String::new()))
                }
                _ if inst.op.is_construct() => {
                    self.headers.insert(inst.label(), self.blocks.len());
                    for (arm, inner) in inst.regions.iter().enumerate() {
                        self.region(inner, vec![(current, arm_name(self.module, self.body, inst, arm))]);
                    }
                    let Some(exits) = self.exits.remove(&inst.label()) else { return };
                    current = self.begin(exits);
                }
                _ => {}
            }
        }
    }
}
