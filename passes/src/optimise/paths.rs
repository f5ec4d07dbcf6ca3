//! Joins a path to the path that it starts from, and looks through composites that are built only to be taken apart.
//! Conversions that change nothing go too.

use rustc_hash::FxHashMap;
use sxir_grammar::{Builder, Group, Imm, Inst, Module, Op, Ty, Value};

use crate::rewrite::rewrite_func;

/// Definitions that are looked through for one instruction, which keeps the work linear.
const MOST_STEPS: usize = 64;

pub(crate) fn fold_paths(module: &mut Module) {
    for func in module.funcs.keys() {
        let mut folder = Folder::default();
        rewrite_func(module, func, &mut |b, inst| {
            let is_wanted =
                inst.op.group() == Group::Composite || matches!(inst.op, Op::At | Op::Bitcast | Op::Convert);
            if is_wanted { vec![folder.fold(b, inst)] } else { b.push(inst) }
        });
    }
}

#[derive(Default)]
struct Folder {
    made: FxHashMap<Value, Inst>,
}

/// A composite, and a literal path into it. With no path, it is the value itself.
type Part = (Value, Vec<u32>);

impl Folder {
    fn fold(&mut self, b: &mut Builder, mut inst: Inst) -> Value {
        let (Some(&first), ty) = (inst.operands.first(), b.ty(inst.result())) else { return b.push(inst)[0] };
        let simpler = match inst.op {
            Op::At | Op::Bitcast => {
                if let Some(inner) = self.made.get(&first).filter(|inner| inner.op == inst.op) {
                    inst.operands.splice(..1, inner.operands.iter().copied());
                }
                for index in &mut inst.operands[1..] {
                    *index = b
                        .module
                        .known_index(*index)
                        .filter(|&known| known < 1 << 31)
                        .map_or(*index, |known| b.index(known));
                }
                Some(inst.operands[0]).filter(|&whole| b.ty(whole) == ty)
            }
            Op::Convert => Some(first).filter(|_| b.ty(first) == ty),
            Op::Extract => path(b, &inst).and_then(|path| {
                let source = self.source(b, (first, path));
                (source.0 != first).then(|| self.extract(b, source))
            }),
            _ => self.rebuild(b, &inst),
        };
        simpler.unwrap_or_else(|| self.keep(b, inst))
    }

    fn keep(&mut self, b: &mut Builder, inst: Inst) -> Value {
        self.made.insert(inst.result(), inst.clone());
        b.push(inst)[0]
    }

    fn make(&mut self, b: &mut Builder, op: Op, imm: Imm, operands: &[Value]) -> Value {
        b.inst(op, imm, operands);
        let inst = b.insts.pop().expect("it has just been made");
        self.keep(b, inst)
    }

    fn extract(&mut self, b: &mut Builder, (whole, path): Part) -> Value {
        let operands = Vec::from_iter([whole].into_iter().chain(path.iter().map(|&index| b.index(index))));
        if path.is_empty() { whole } else { self.make(b, Op::Extract, Imm::None, &operands) }
    }

    /// The earliest value that a part can be had from.
    fn source(&self, b: &Builder, part: Part) -> Part {
        let earlier =
            std::iter::successors(Some(part), |(whole, path)| self.earlier(b, self.made.get(whole)?, path));
        earlier.take(MOST_STEPS).last().expect("there is the part itself")
    }

    /// Where the part at `way` in an instruction's result came from.
    fn earlier(&self, b: &Builder, inst: &Inst, way: &[u32]) -> Option<Part> {
        let first = inst.operands[0];
        match (inst.op, &inst.imm, way) {
            (Op::Extract, ..) => Some((first, [&path(b, inst)?, way].concat())),
            (Op::Insert, ..) => {
                let changed = path(b, inst)?;
                match way.strip_prefix(&changed[..]) {
                    Some(rest) => Some((*inst.operands.last()?, rest.to_vec())),
                    None => (!changed.starts_with(way)).then(|| (first, way.to_vec())),
                }
            }
            (Op::Make, _, [index, rest @ ..]) => Some((inst.operands[*index as usize], rest.to_vec())),
            (Op::Swizzle, Imm::Components(chosen), &[index]) => {
                Some((first, vec![chosen[index as usize].into()]))
            }
            (Op::Vector, _, &[index]) => {
                let components = |&part: &Value| match b.ty(part) {
                    Ty::Vector(length, _) => (0..length.into()).map(|index| (part, vec![index])).collect(),
                    _ => vec![(part, Vec::new())],
                };
                inst.operands.iter().flat_map(components).nth(index as usize)
            }
            _ => None,
        }
    }

    /// A simpler way to a composite, from where its members come from.
    fn rebuild(&mut self, b: &mut Builder, inst: &Inst) -> Option<Value> {
        let ty = b.ty(inst.result());
        let members = 0..b.module.member_count(ty).filter(|&count| count as usize <= MOST_STEPS / 4)?;
        let members = members.map(|index| Some(self.source(b, self.earlier(b, inst, &[index])?)));
        let members: Vec<Part> = members.collect::<Option<_>>()?;
        if inst.op == Op::Insert && members.iter().all(|(_, path)| path.is_empty()) {
            let (op, imm) =
                if let Ty::Vector(..) = ty { (Op::Vector, Imm::None) } else { (Op::Make, Imm::Type(ty)) };
            return Some(self.make(b, op, imm, &Vec::from_iter(members.iter().map(|&(member, _)| member))));
        }
        let (whole, (_, prefix)) = (members[0].0, members[0].1.split_last()?);
        let chosen = members.iter().map(|(own, path)| match path.strip_prefix(prefix)? {
            &[index] if *own == whole => Some(index),
            _ => None,
        });
        let chosen: Vec<u32> = chosen.collect::<Option<_>>()?;
        let from = prefix.iter().try_fold(b.ty(whole), |ty, &index| b.module.member_ty(ty, index))?;
        if from == ty && chosen.iter().copied().eq(0..chosen.len() as u32) {
            return Some(self.extract(b, (whole, prefix.to_vec())));
        }
        let is_new = inst.op != Op::Swizzle || whole != inst.operands[0];
        (matches!((from, ty), (Ty::Vector(..), Ty::Vector(..))) && prefix.is_empty() && is_new).then(|| {
            self.make(
                b,
                Op::Swizzle,
                Imm::Components(chosen.iter().map(|&index| index as u8).collect()),
                &[whole],
            )
        })
    }
}

/// The path of an `extract` or an `insert`, if it is all literals.
fn path(b: &Builder, inst: &Inst) -> Option<Vec<u32>> {
    let end = inst.operands.len() - usize::from(inst.op == Op::Insert);
    b.module.known_path(b.ty(inst.operands[0]), &inst.operands[1..end])
}
