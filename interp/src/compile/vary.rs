//! The rewrites of float arithmetic that a [`Variation`] asks for.

use sxir_grammar::{Floats, Op, Scalar, number};

use super::Compiler;
use crate::Variation;
use crate::program::Row;
use crate::vary::mix;

impl Compiler<'_> {
    /// A primitive, or whatever the variation makes of it.
    pub(super) fn varied(&mut self, op: Op, ty: Scalar, args: &[Row]) -> Row {
        let is_free = self.sites[self.site as usize].floats != Floats::Strict && ty.is_float();
        let (fuses, splits, rewrites) = match self.variation {
            Variation::Fused => (is_free, false, false),
            Variation::Unfused => (false, true, false),
            Variation::Hostile { seed, .. } => {
                let random = mix(seed, self.site.into());
                (is_free && random & 3 == 0, random & 4 == 0, is_free && random & 24 != 0)
            }
            _ => return self.compute(op, ty, args),
        };
        let (x, y) = (args[0], args[args.len().min(2) - 1]);
        let made = |row: Row| self.made.get(&row).copied();
        let row = match (op, made(x), made(y)) {
            (Op::Fma, ..) if splits => {
                let product = self.compute(Op::Mul, ty, &[x, y]);
                self.compute(Op::Add, ty, &[product, args[2]])
            }
            (Op::Add | Op::Sub, Some((Op::Mul, [a, b])), _) if fuses => {
                let addend = self.signed_as(op, y);
                self.compute(Op::Fma, ty, &[a, b, addend])
            }
            (Op::Add | Op::Sub, _, Some((Op::Mul, [a, b]))) if fuses => {
                let factor = self.signed_as(op, a);
                self.compute(Op::Fma, ty, &[factor, b, x])
            }
            _ if !rewrites => self.compute(op, ty, args),
            (Op::Add | Op::Sub, Some((Op::Mul, [a, b])), Some((Op::Mul, [c, d]))) if a == c => {
                self.nest(Op::Mul, a, op, [b, d])
            }
            (Op::Add | Op::Sub, Some((Op::Add, [a, b])), _) => self.nest(Op::Add, a, op, [b, y]),
            (Op::Mul, Some((Op::Mul, [a, b])), _) => self.nest(Op::Mul, a, op, [b, y]),
            (Op::Mul | Op::Div, Some((sum @ (Op::Add | Op::Sub), terms)), _) => {
                let terms = terms.map(|term| self.compute(op, ty, &[term, y]));
                self.compute(sum, ty, &terms)
            }
            (Op::Div, ..) => {
                let one = self.constant(ty, number::from_f64(ty, 1.0));
                self.nest(Op::Mul, x, op, [one, y])
            }
            _ => self.compute(op, ty, args),
        };
        if is_free && args.len() == 2 && self.known(row).is_none() {
            self.made.insert(row, (op, [x, y]));
        }
        row
    }

    fn signed_as(&mut self, op: Op, row: Row) -> Row {
        if op == Op::Sub { self.compute(Op::Neg, self.ty(row), &[row]) } else { row }
    }

    fn nest(&mut self, outer: Op, first: Row, inner: Op, rest: [Row; 2]) -> Row {
        let rest = self.compute(inner, self.ty(first), &rest);
        self.compute(outer, self.ty(first), &[first, rest])
    }
}
