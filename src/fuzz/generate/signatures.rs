//! Every way to apply each operation that only computes, found by trying types against its row of the table.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use sxir_grammar::typing::{self, ResultTy, Takes};
use sxir_grammar::{Body, Group, Imm, Module, Op, Options, Scalar, Scan, Ty, Value, Word};

pub(super) struct Signature {
    pub imm: Imm,
    pub operands: Vec<Ty>,
    /// A bit for each [`Scalar`] in its operands and results.
    pub scalars: u16,
    pub has_vectors: bool,
    pub has_matrices: bool,
}

pub(super) static SIGNATURES: LazyLock<BTreeMap<Op, Vec<Signature>>> = LazyLock::new(|| {
    use Group::*;
    let computes = |op: &Op| {
        matches!(
            op.group(),
            Arithmetic | Comparison | Bits | Conversion | Maths | Geometry | Position | Subgroup
        )
    };
    let vectors = Scalar::ALL.iter().flat_map(|&scalar| (1..=4).map(move |length| Ty::of(scalar, length)));
    let floats = Scalar::ALL.iter().copied().filter(|scalar| scalar.is_float());
    let matrices = floats.flat_map(|float| {
        [(2, 2), (3, 3), (4, 4), (2, 3), (3, 2), (4, 2)]
            .map(|(columns, rows)| Ty::Matrix(columns, rows, float))
    });
    let types = Vec::from_iter(vectors.chain(matrices));
    Op::ALL.iter().copied().filter(computes).map(|op| (op, signatures(op, &types))).collect()
});

pub(super) fn bit(scalar: Scalar) -> u16 {
    1 << scalar as u16
}

fn signatures(op: Op, types: &[Ty]) -> Vec<Signature> {
    let imms = match op.info().options {
        Options::Type => types
            .iter()
            .filter(|ty| op != Op::Convert || matches!(ty, Ty::Scalar(_)))
            .map(|&ty| Imm::Type(ty))
            .collect(),
        Options::Axis => vec![Imm::None, Imm::Axis(0), Imm::Axis(1)],
        Options::Scan => [Scan::Reduce, Scan::Inclusive, Scan::Exclusive, Scan::Cluster(2), Scan::Cluster(4)]
            .map(Imm::Scan)
            .into(),
        _ => vec![op.default_imm()],
    };
    let (module, mut body, takes) = (Module::default(), Body::default(), op.info().takes);
    let values = Vec::from_iter(types.iter().map(|&ty| Value::from(body.local(ty))));
    let (mut found, anchors) = (Vec::new(), if op.anchor().is_some() { types } else { &types[..1] });
    for &anchor in anchors {
        let mut lists: Vec<Vec<usize>> = vec![Vec::new()];
        for &(_, takes) in takes {
            let fits = |&index: &usize| {
                takes.admits(&module, types[index], anchor) && (!takes.is_anchor() || types[index] == anchor)
            };
            // Counts of every width would crowd all else out.
            let is_usual = |&index: &usize| {
                takes != Takes::Counts
                    || [anchor.scalar(), Some(Scalar::U32)].contains(&types[index].scalar())
            };
            let choices = Vec::from_iter((0..types.len()).filter(fits).filter(is_usual));
            lists = lists
                .iter()
                .flat_map(|list| choices.iter().map(|&choice| [list, &[choice][..]].concat()))
                .collect();
        }
        for (list, imm) in lists.iter().flat_map(|list| imms.iter().map(move |imm| (list, imm))) {
            let Ok(results) = typing::check(
                &module,
                &body,
                op,
                imm,
                &Vec::from_iter(list.iter().map(|&index| values[index])),
            ) else {
                continue;
            };
            let operands = Vec::from_iter(list.iter().map(|&index| types[index]));
            let results = results
                .into_iter()
                .filter_map(|result| if let ResultTy::Value(ty) = result { Some(ty) } else { None });
            let all = Vec::from_iter(operands.iter().copied().chain(results));
            found.push(Signature {
                imm: imm.clone(),
                scalars: all.iter().filter_map(|ty| ty.scalar()).fold(0, |set, scalar| set | bit(scalar)),
                has_vectors: op.anchor().is_some() && all.iter().any(|ty| matches!(ty, Ty::Vector(..))),
                has_matrices: all.iter().any(|ty| matches!(ty, Ty::Matrix(..))),
                operands,
            });
        }
    }
    found
}
