//! Places a function's blocks in constructs, as [`graph`](super::graph) says. A join's phis are its construct's
//! results, and a loop header's are the loop's parameters.

use rspirv::spirv as spv;
use sxir_grammar::{Imm, Label, Local, Op, Region, Ty, Value, limits};

use super::binary::Instruction;
use super::graph::{self, Block};
use super::{Imported, Importer};

/// The block that goes next in the current region, with the values of its phis.
type Next = Option<(usize, Vec<Value>)>;

const EXIT: usize = 0;
const CONTINUE: usize = 1;

impl<'a> Importer<'a> {
    pub(super) fn blocks(&mut self, function: &'a [Instruction<'a>]) -> Imported<()> {
        let mut blocks = graph::blocks(self.doc, function)?;
        for block in &mut blocks {
            for phi in std::mem::take(&mut block.phis) {
                if self.is_bulky(phi.ty) {
                    self.declare_bulky_phi(phi)?;
                    block.bulky_phis.push(phi);
                } else {
                    block.phis.push(phi);
                }
            }
        }
        self.labels = vec![[None; 2]; blocks.len()];
        self.place_from(&blocks, Some((0, Vec::new())))
    }

    pub(super) fn region(
        &mut self,
        params: Vec<Local>,
        build: impl FnOnce(&mut Self) -> Imported<()>,
    ) -> Imported<Region> {
        if self.depth == limits::NESTING {
            return Err(self.cannot(format!("constructs nest more than {} deep", limits::NESTING)));
        }
        let (outer, span) = (std::mem::take(&mut self.b.insts), self.b.span);
        self.depth += 1;
        build(self)?;
        (self.depth, self.b.span) = (self.depth - 1, span);
        Ok(Region { params, insts: std::mem::replace(&mut self.b.insts, outer) })
    }

    /// Fills the rest of the current region.
    fn place_from(&mut self, blocks: &[Block<'a>], mut next: Next) -> Imported<()> {
        while let Some((index, incoming)) = next {
            let block = &blocks[index];
            if !block.is_loop {
                self.code(block, &incoming)?;
                next = self.branch(blocks, index, &block.joins)?;
                continue;
            }
            let merge = block.merge.filter(|merge| block.joins.first() == Some(merge));
            let label = self.open(merge);
            self.labels[index][CONTINUE] = Some(label);
            let params = Vec::from_iter(incoming.iter().map(|&value| self.b.body.local(self.b.ty(value))));
            let values = Vec::from_iter(params.iter().map(|&param| Value::from(param)));
            self.at(&block.insts[block.insts.len() - 1]);
            let region = self.region(params, |importer| {
                importer.code(block, &values)?;
                let next = importer.branch(blocks, index, &block.joins[merge.iter().len()..])?;
                importer.place_from(blocks, next)
            })?;
            next = self.close(blocks, merge, (Op::Loop, Imm::Label(label)), &incoming, vec![region])?;
        }
        Ok(())
    }

    fn code(&mut self, block: &Block<'a>, incoming: &[Value]) -> Imported<()> {
        block.phis.iter().zip(incoming).for_each(|(phi, &value)| self.define(phi, value));
        block.bulky_phis.iter().try_for_each(|phi| self.enter_bulky_phi(phi))?;
        block.insts[1..block.insts.len() - 1].iter().try_for_each(|inst| self.instruction(inst))?;
        self.at(&block.insts[block.insts.len() - 1]);
        Ok(())
    }

    /// A label for a new construct, which is exited to reach `join`.
    fn open(&mut self, join: Option<usize>) -> Label {
        let label = self.b.label();
        join.into_iter().for_each(|join| self.labels[join][EXIT] = Some(label));
        label
    }

    /// Appends a construct. Its join goes next, unless it has none and so is never left to.
    fn close(
        &mut self,
        blocks: &[Block],
        join: Option<usize>,
        (op, imm): (Op, Imm),
        operands: &[Value],
        regions: Vec<Region>,
    ) -> Imported<Next> {
        let phis = join.iter().flat_map(|&join| &blocks[join].phis);
        let types = phis.map(|phi| self.member_type(phi.ty)).collect::<Imported<Vec<Ty>>>()?;
        let results = self.b.construct(op, imm, operands, regions, &types);
        if join.is_none() {
            self.b.inst(Op::Unreachable, Imm::None, &[]);
        }
        Ok(join.map(|join| (join, results)))
    }

    /// A block's terminator, inside a construct for each of `joins`.
    fn branch(&mut self, blocks: &[Block<'a>], from: usize, joins: &[usize]) -> Imported<Next> {
        let block = &blocks[from];
        match *joins {
            [] => self.terminator(blocks, from, None),
            [only] if block.merge == Some(only) && block.successors.len() > 1 => {
                self.terminator(blocks, from, Some(only))
            }
            [latest, ref earlier @ ..] => {
                let label = self.open(Some(latest));
                let region = self.region(Vec::new(), |importer| {
                    let next = importer.branch(blocks, from, earlier)?;
                    importer.place_from(blocks, next)
                })?;
                self.close(blocks, Some(latest), (Op::Block, Imm::Label(label)), &[], vec![region])
            }
        }
    }

    fn terminator(&mut self, blocks: &[Block<'a>], from: usize, merge: Option<usize>) -> Imported<Next> {
        let (block, last) = (&blocks[from], &blocks[from].insts[blocks[from].insts.len() - 1]);
        let op = match (last.op, &block.successors[..]) {
            (_, &[only]) => return self.edge(blocks, from, only),
            (spv::Op::BranchConditional | spv::Op::Switch, _) => return self.selection(blocks, from, merge),
            (spv::Op::Return | spv::Op::ReturnValue, _) => Op::Return,
            (spv::Op::Kill, _) => Op::Discard,
            (spv::Op::TerminateInvocation, _) => Op::Terminate,
            (spv::Op::Unreachable, _) => Op::Unreachable,
            (other, _) => return Err(self.unsupported("instruction", format!("Op{other:?}"))),
        };
        let values = self.values(last.operands)?;
        self.inst(op, Imm::None, &values).map(|_| None)
    }

    fn selection(&mut self, blocks: &[Block<'a>], from: usize, merge: Option<usize>) -> Imported<Next> {
        let (block, last) = (&blocks[from], &blocks[from].insts[blocks[from].insts.len() - 1]);
        let (decider, label) = (self.value(last.operands[0])?, self.open(merge));
        // If one way only leaves some construct, the other can go on after this one rather than inside it.
        let leaves = |arm: usize| self.label_to(blocks, from, block.successors[arm]).is_some();
        let stays = match last.op == spv::Op::BranchConditional && merge.is_none() {
            true if leaves(1) => Some(0),
            true if leaves(0) => Some(1),
            _ => None,
        };
        let arms = block.successors.iter().enumerate().map(|(arm, &to)| {
            self.region(Vec::new(), |importer| match Some(arm) == stays {
                true => importer.inst(Op::Exit, Imm::Label(label), &[]).map(drop),
                false => importer.edge(blocks, from, to).and_then(|next| importer.place_from(blocks, next)),
            })
        });
        let arms = arms.collect::<Imported<Vec<_>>>()?;
        match stays {
            Some(arm) => {
                self.b.construct(Op::If, Imm::Label(label), &[decider], arms, &[]);
                self.edge(blocks, from, block.successors[arm])
            }
            None if last.op == spv::Op::Switch => self.close(
                blocks,
                merge,
                (Op::Switch, Imm::Cases(label, block.cases.clone())),
                &[decider],
                arms,
            ),
            None => self.close(blocks, merge, (Op::If, Imm::Label(label)), &[decider], arms),
        }
    }

    /// How one block reaches another, unless that is placed right there.
    fn label_to(&self, blocks: &[Block], from: usize, to: usize) -> Option<(Op, Label)> {
        let (op, which) =
            if blocks[to].rank <= blocks[from].rank { (Op::Continue, CONTINUE) } else { (Op::Exit, EXIT) };
        Some((op, self.labels[to][which]?))
    }

    fn edge(&mut self, blocks: &[Block], from: usize, to: usize) -> Imported<Next> {
        let mut incoming = Vec::new();
        for phi in &blocks[to].phis {
            let operand = self.phi_operand(phi, &blocks[from])?;
            incoming.push(self.value(operand)?);
        }
        for phi in &blocks[to].bulky_phis {
            let operand = self.phi_operand(phi, &blocks[from])?;
            self.pass_to_bulky_phi(phi, operand)?;
        }
        match self.label_to(blocks, from, to) {
            Some((op, label)) => self.inst(op, Imm::Label(label), &incoming).map(|_| None),
            None if blocks[to].rank <= blocks[from].rank => {
                Err(self.malformed("it branches back to a block that is not a loop header"))
            }
            None => Ok(Some((to, incoming))),
        }
    }

    fn phi_operand(&self, phi: &Instruction, predecessor: &Block) -> Imported<spv::Word> {
        let pair = phi.operands.chunks(2).find(|pair| pair[1] == predecessor.id);
        pair.map(|pair| pair[0]).ok_or_else(|| self.malformed("a phi has no value for this branch"))
    }
}
