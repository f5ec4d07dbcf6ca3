//! What most passes are built on: a walk that offers each instruction for replacement.
//!
//! A definition comes before its uses in any walk, so replacing a value is a table applied on the way.

use cranelift_entity::SecondaryMap;
use sxir_grammar::{Builder, FuncId, Inst, Local, Module, Op, Region, Value};

/// Gives `replace` each instruction, after those inside it. It appends whatever should stand there, which
/// may be the instruction itself, and gives the values for its results.
pub fn rewrite(module: &mut Module, mut replace: impl FnMut(&mut Builder, Inst) -> Vec<Value>) {
    for func in module.funcs.keys() {
        rewrite_func(module, func, &mut replace);
    }
}

pub(crate) fn rewrite_func(
    module: &mut Module,
    func: FuncId,
    replace: &mut impl FnMut(&mut Builder, Inst) -> Vec<Value>,
) {
    Builder::rebuild(module, func, |b, insts| walk(b, insts, &mut Replacements::default(), replace));
}

fn walk(
    b: &mut Builder,
    insts: Vec<Inst>,
    replaced: &mut Replacements,
    replace: &mut impl FnMut(&mut Builder, Inst) -> Vec<Value>,
) {
    for mut inst in insts {
        replaced.apply(&mut inst);
        for region in &mut inst.regions {
            let old = std::mem::take(&mut region.insts);
            region.insts = b.region(Vec::new(), |b| walk(b, old, replaced, replace)).insts;
        }
        (b.span, b.floats) = (inst.span, inst.floats);
        let results = inst.results.clone();
        for (result, value) in results.into_iter().zip(replace(b, inst)) {
            replaced.insert(b, result, value);
        }
        if has_left(b) {
            break;
        }
    }
}

/// Puts what `replacement` gives, if anything, in the place of each use of a local.
pub fn substitute(region: &mut Region, replacement: &mut impl FnMut(Local) -> Option<Value>) {
    region.walk_mut(&mut |inst| {
        for operand in &mut inst.operands {
            *operand = operand.local().and_then(&mut *replacement).unwrap_or(*operand);
        }
    });
}

/// Whether the current list has its terminator, so that whatever came next can never run.
pub(crate) fn has_left(b: &Builder) -> bool {
    b.insts.last().is_some_and(|last| last.op.is_terminator())
}

#[derive(Default)]
pub(crate) struct Replacements(SecondaryMap<Local, Option<Value>>);

impl Replacements {
    pub fn insert(&mut self, b: &mut Builder, old: Local, new: Value) {
        inherit_name(b, old, new);
        self.0[old] = Some(new);
    }

    pub fn apply(&self, inst: &mut Inst) {
        for operand in &mut inst.operands {
            *operand = operand.local().and_then(|local| self.0[local]).unwrap_or(*operand);
        }
    }
}

/// Keeps an author's name alive in the value that takes the place of theirs.
pub(crate) fn inherit_name(b: &mut Builder, old: Local, new: Value) {
    if let Some(new) = new.local().filter(|&new| b.body.locals[new].name.is_none()) {
        b.body.locals[new].name = b.body.locals[old].name.clone();
    }
}

/// Appends a `block`, or just its instructions if nothing leaves it early.
pub(crate) fn splice(b: &mut Builder, mut block: Inst) -> Vec<Value> {
    let label = block.label();
    let mut inner = block.regions[0].insts.iter().flat_map(|inst| &inst.regions);
    if inner.any(|region| region.any(&|inst| inst.exits(label))) {
        return b.push(block);
    }
    debug_assert_eq!(block.op, Op::Block);
    b.insts.append(&mut block.regions[0].insts);
    b.insts.pop_if(|last| last.exits(label)).map_or(Vec::new(), |exit| exit.operands)
}
