//! Every way to give a rule's slots types, so that its pattern is well typed.

use sxir_grammar::typing::{self, ResultTy};
use sxir_grammar::{Body, Module, Scalar, Ty, Value};

use super::build::imm;
use super::{Rule, Term};

pub(super) const MOST_TYPINGS: usize = 20_000;

/// Each slot's type, if it has one yet.
type Partial = Vec<Option<Ty>>;

/// The commonest types come first, so that a counterexample is of one if it can be. There are none if there are too many.
pub(super) fn all(rule: &Rule) -> Option<Vec<Vec<Ty>>> {
    use Scalar::*;
    let scalars = [F32, I32, U32, Bool, I8, U8, I16, U16, F16, I64, U64, F64];
    let vectors = (1..=4).flat_map(|length| scalars.map(|scalar| Ty::of(scalar, length)));
    let shapes = (2..=4).flat_map(|columns| (2..=4).map(move |rows| (columns, rows)));
    let matrices =
        shapes.flat_map(|(columns, rows)| [F32, F16, F64].map(|float| Ty::Matrix(columns, rows, float)));
    let mut search = Search { rule, types: vectors.chain(matrices).collect(), module: Module::default() };
    let found = search.term(&rule.pattern, vec![None; rule.slots.len()])?;
    found.into_iter().map(|(slots, _)| slots.into_iter().collect()).collect()
}

struct Search<'a> {
    rule: &'a Rule,
    types: Vec<Ty>,
    module: Module,
}

impl Search<'_> {
    /// Each way to type a term, given some slots' types, with the type that it then has.
    fn term(&mut self, term: &Term, given: Partial) -> Option<Vec<(Partial, Ty)>> {
        let (op, named, terms) = match term {
            &Term::Slot(slot) => {
                let types = self
                    .types
                    .iter()
                    .filter(|&&ty| given[slot].map_or(self.rule.slots[slot].admits(ty), |own| own == ty));
                let with = |&ty: &Ty| {
                    (
                        given
                            .iter()
                            .enumerate()
                            .map(|(index, &own)| if index == slot { Some(ty) } else { own })
                            .collect(),
                        ty,
                    )
                };
                return Some(types.map(with).collect());
            }
            Term::Apply(op, named, terms) => (*op, *named, terms),
            Term::Number(_) | Term::Width(_) => unreachable!("a pattern's literals are slots"),
        };
        // The anchor comes first, since the other operands' rules are about it.
        let mut order = Vec::from_iter(0..terms.len());
        order.sort_by_key(|&index| Some(index) != op.anchor());
        let mut ways = vec![(given, vec![Ty::BOOL; terms.len()])];
        for index in order {
            for (given, types) in std::mem::take(&mut ways) {
                for (given, ty) in self.term(&terms[index], given)? {
                    let mut types = types.clone();
                    types[index] = ty;
                    let fits =
                        op.info().takes[index].1.admits(&self.module, ty, types[op.anchor().unwrap_or(0)]);
                    ways.extend(fits.then_some((given, types)));
                }
                if ways.len() > MOST_TYPINGS {
                    return None;
                }
            }
        }
        let typed = ways.into_iter().filter_map(|(given, types)| {
            let operands: Vec<Value> = types.iter().map(|&ty| self.module.undefined(ty)).collect();
            match typing::check(&self.module, &Body::default(), op, &imm(op, named, types[0]), &operands)
                .ok()?[..]
            {
                [ResultTy::Value(ty)] => Some((given, ty)),
                _ => None,
            }
        });
        Some(typed.collect())
    }
}
