//! A function's blocks, and where each is to be placed.
//!
//! A block that is reached in only one way is placed there. Any other is a *join*: it goes after a construct
//! that is opened in its immediate dominator, and that each way to it exits. Dominance counts the edges from a
//! header to its merge and its continue target, so lanes rejoin just where the module says that they do.

use rspirv::spirv::{Op, Word as Id};
use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::Diagnostic;

use super::Imported;
use super::binary::Instruction;
use super::document::Document;

#[derive(Default)]
pub(super) struct Block<'a> {
    pub id: Id,
    pub phis: Vec<&'a Instruction<'a>>,
    /// The phis whose values are held in variables. The importer moves them here from `phis`.
    pub bulky_phis: Vec<&'a Instruction<'a>>,
    /// From its label to its terminator.
    pub insts: &'a [Instruction<'a>],
    pub merge: Option<usize>,
    continue_target: Option<usize>,
    /// The blocks that it may branch to, each once. Those of a switch are its cases, and then its default.
    pub successors: Vec<usize>,
    /// For each case of a switch but the default, its selectors.
    pub cases: Vec<Vec<u64>>,
    /// Its position in reverse postorder.
    pub rank: usize,
    /// Whether anything branches back to it.
    pub is_loop: bool,
    /// The joins that it dominates immediately, the latest first.
    pub joins: Vec<usize>,
}

pub(super) fn blocks<'a>(doc: &Document, function: &'a [Instruction<'a>]) -> Imported<Vec<Block<'a>>> {
    let parts = Vec::from_iter(
        function
            .chunk_by(|_, next| !matches!(next.op, Op::Label | Op::FunctionEnd))
            .filter(|part| part[0].op == Op::Label),
    );
    let indices = FxHashMap::from_iter(parts.iter().zip(0..).map(|(part, index)| (part[0].id, index)));
    let mut blocks =
        parts.into_iter().map(|part| block(doc, part, &indices)).collect::<Imported<Vec<_>>>()?;
    if blocks.is_empty() {
        return Err(Diagnostic::at(function[0].span, "invalid SPIR-V: this function has no body"));
    }
    let order = reverse_postorder(&blocks);
    order.iter().enumerate().for_each(|(rank, &block)| blocks[block].rank = rank);
    find_joins(&mut blocks, &order);
    Ok(blocks)
}

fn block<'a>(
    doc: &Document,
    insts: &'a [Instruction<'a>],
    indices: &FxHashMap<Id, usize>,
) -> Imported<Block<'a>> {
    // Lines may be noted between one block and the next.
    let insts =
        &insts[..=insts.iter().rposition(|inst| !matches!(inst.op, Op::Line | Op::NoLine)).unwrap_or(0)];
    let last = &insts[insts.len() - 1];
    let index = |id: &Id| {
        indices
            .get(id)
            .copied()
            .ok_or_else(|| Diagnostic::at(last.span, "invalid SPIR-V: this leads out of its function"))
    };
    let merging = insts.iter().rfind(|inst| matches!(inst.op, Op::SelectionMerge | Op::LoopMerge));
    let mut block = Block {
        id: insts[0].id,
        phis: insts.iter().filter(|inst| inst.op == Op::Phi).collect(),
        insts,
        merge: merging.map(|inst| index(&inst.operands[0])).transpose()?,
        continue_target: merging
            .filter(|inst| inst.op == Op::LoopMerge)
            .map(|inst| index(&inst.operands[1]))
            .transpose()?,
        ..Block::default()
    };
    let targets = match (last.op, last.operands) {
        (Op::Branch, &[target]) => vec![target],
        // This is how `while (true)` and `do ... while (false)` are compiled.
        (Op::BranchConditional, &[condition, then, otherwise, ..]) => {
            match (doc.def(condition)?.op, merging.map(|inst| inst.op)) {
                (Op::ConstantTrue, None | Some(Op::LoopMerge)) => vec![then],
                (Op::ConstantFalse, None | Some(Op::LoopMerge)) => vec![otherwise],
                _ if then == otherwise => vec![then],
                _ => vec![then, otherwise],
            }
        }
        (Op::Switch, &[selector, default, ref cases @ ..]) => {
            let bits = doc.def(doc.def(selector)?.ty)?.operands[0];
            let mut grouped = FxHashMap::<Id, usize>::default();
            let (mut targets, mut seen) = (Vec::new(), FxHashSet::default());
            for (&target, words) in
                cases.chunks(bits.div_ceil(32) as usize + 1).filter_map(<[u32]>::split_last)
            {
                let selector = words.iter().rev().fold(0, |bits, &word| bits << 32 | u64::from(word))
                    & u64::MAX >> (64 - bits);
                if seen.insert(selector) && target != default {
                    let case = *grouped.entry(target).or_insert_with(|| {
                        targets.push(target);
                        targets.len() - 1
                    });
                    block.cases.resize(targets.len(), Vec::new());
                    block.cases[case].push(selector);
                }
            }
            [targets, vec![default]].concat()
        }
        _ => Vec::new(),
    };
    block.successors = targets.iter().map(index).collect::<Imported<_>>()?;
    Ok(block)
}

/// Merges are visited first, so that each comes after all of its construct.
fn reverse_postorder(blocks: &[Block]) -> Vec<usize> {
    let (mut seen, mut order, mut stack) = (vec![false; blocks.len()], Vec::new(), vec![(0, false)]);
    while let Some((index, is_expanded)) = stack.pop() {
        if is_expanded {
            order.push(index);
        } else if !std::mem::replace(&mut seen[index], true) {
            let Block { successors, continue_target, merge, .. } = &blocks[index];
            stack.push((index, true));
            stack.extend(successors.iter().chain(continue_target).chain(merge).map(|&next| (next, false)));
        }
    }
    order.reverse();
    order
}

fn find_joins(blocks: &mut [Block], order: &[usize]) {
    #[derive(Clone, Copy, Default)]
    struct Ways {
        /// The forward branches to it from blocks that can be reached.
        count: usize,
        dominator: usize,
        is_declared: bool,
    }
    let mut ways = vec![Ways::default(); blocks.len()];
    for &index in order {
        let own = ways[index];
        if own.count == 0 && index != 0 {
            continue;
        }
        if own.is_declared || own.count > 1 {
            blocks[own.dominator].joins.insert(0, index);
        }
        for declared in [blocks[index].merge, blocks[index].continue_target].into_iter().flatten() {
            if declared != index && !ways[declared].is_declared {
                ways[declared] = Ways { dominator: index, is_declared: true, ..ways[declared] };
            }
        }
        for next in blocks[index].successors.clone() {
            if blocks[next].rank <= blocks[index].rank {
                blocks[next].is_loop = true;
                continue;
            }
            let (mut ours, mut theirs) =
                (index, if ways[next].count == 0 { index } else { ways[next].dominator });
            while !ways[next].is_declared && ours != theirs {
                let later = if blocks[ours].rank > blocks[theirs].rank { &mut ours } else { &mut theirs };
                *later = ways[*later].dominator;
            }
            ways[next].count += 1;
            if !ways[next].is_declared {
                ways[next].dominator = ours;
            }
        }
    }
}
