//! Lets a recipe be written as the formula that it is.

use std::cell::RefCell;
use std::ops;

use sxir_grammar::{Imm, Op, Scalar, number};

use super::{Breach, BreachKind, Node, Recipe};

/// A recipe being written.
#[derive(Clone, Copy)]
pub(super) struct Cook<'r>(pub &'r RefCell<Recipe>);

/// One of its nodes. Arithmetic on terms adds more.
#[derive(Clone, Copy)]
pub(super) struct Term<'r> {
    pub cook: Cook<'r>,
    pub node: usize,
    pub ty: Scalar,
}

/// A term, or a number that takes the type of the term beside it.
pub(super) trait Beside<'r>: Copy {
    fn beside(self, other: Term<'r>) -> Term<'r>;
}

impl<'r> Beside<'r> for Term<'r> {
    fn beside(self, _: Term<'r>) -> Term<'r> {
        self
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl<'r> Beside<'r> for $number {
            fn beside(self, other: Term<'r>) -> Term<'r> {
                other.bits(number::from_f64(other.ty, self.into()))
            }
        }
    )*};
}
numbers!(i32, u32, f64);

impl<'r> Cook<'r> {
    pub fn node(self, ty: Scalar, node: Node) -> Term<'r> {
        let nodes = &mut self.0.borrow_mut().nodes;
        nodes.push((ty, node));
        Term { cook: self, node: nodes.len() - 1, ty }
    }

    pub fn apply(self, op: Op, imm: Imm, ty: Scalar, args: &[Term]) -> Term<'r> {
        self.node(ty, Node::Apply { op, imm, args: args.iter().map(|arg| arg.node).collect() })
    }
}

macro_rules! methods {
    ($($method:ident $op:ident $result:expr;)*) => {$(
        pub fn $method(self, other: impl Beside<'r>) -> Self {
            self.cook.apply(Op::$op, Imm::None, $result.unwrap_or(self.ty), &[self, other.beside(self)])
        }
    )*};
}

impl<'r> Term<'r> {
    methods! {
        min Min None;
        max Max None;
        eq Eq Some(Scalar::Bool);
        ne Ne Some(Scalar::Bool);
        lt Lt Some(Scalar::Bool);
        le Le Some(Scalar::Bool);
    }

    pub fn gt(self, other: impl Beside<'r>) -> Self {
        other.beside(self).lt(self)
    }

    pub fn ge(self, other: impl Beside<'r>) -> Self {
        other.beside(self).le(self)
    }

    /// A primitive whose result has this term's type, with this term as its first operand.
    pub fn apply(self, op: Op, others: &[Self]) -> Self {
        self.cook.apply(op, op.default_imm(), self.ty, &[&[self], others].concat())
    }

    pub fn unary(self, op: Op) -> Self {
        self.apply(op, &[])
    }

    /// A constant of this term's type.
    pub fn bits(self, bits: u64) -> Self {
        self.cook.node(self.ty, Node::Constant(bits & self.ty.mask()))
    }

    pub fn number(self, number: impl Beside<'r>) -> Self {
        number.beside(self)
    }

    pub fn to(self, ty: Scalar) -> Self {
        if ty == self.ty { self } else { self.cook.apply(Op::Convert, Imm::Type(ty.into()), ty, &[self]) }
    }

    pub fn bitcast(self, ty: Scalar) -> Self {
        if ty == self.ty { self } else { self.cook.apply(Op::Bitcast, Imm::Type(ty.into()), ty, &[self]) }
    }

    /// The same bits as an unsigned integer.
    pub fn unsigned(self) -> Self {
        self.bitcast(self.ty.unsigned())
    }

    pub fn select(self, then: Self, otherwise: impl Beside<'r>) -> Self {
        self.cook.apply(Op::Select, Imm::None, then.ty, &[self, then, otherwise.beside(then)])
    }

    /// This term, provided that `holds`.
    pub fn provided(self, holds: Self, kind: BreachKind, text: &'static str, shown: [Self; 2]) -> Self {
        let (shown, breach) = (shown.map(|term| term.node), Breach { kind, text });
        self.cook.node(self.ty, Node::Require { value: self.node, holds: holds.node, shown, breach })
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident;)*) => {$(
        impl<'r, T: Beside<'r>> ops::$trait<T> for Term<'r> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.apply(Op::$op, &[other.beside(self)])
            }
        }
    )*};
}

operators! {
    Add add Add;
    Sub sub Sub;
    Mul mul Mul;
    Div div Div;
    BitAnd bitand BitAnd;
    BitOr bitor BitOr;
    BitXor bitxor BitXor;
    Shl shl Shl;
    Shr shr Shr;
}

impl ops::Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Op::Neg)
    }
}

impl ops::Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(if self.ty == Scalar::Bool { Op::Not } else { Op::BitNot })
    }
}

/// Combines terms from the left.
pub(super) fn reduce<'r>(terms: impl IntoIterator<Item = Term<'r>>, op: Op) -> Term<'r> {
    terms.into_iter().reduce(|so_far, term| so_far.apply(op, &[term])).expect("there is at least one term")
}
