//! A tangent or an adjoint, with a flag that tells two kinds of zero apart.
//!
//! A value that was computed and then not chosen has no influence on the result. Its change is zero, and must stay zero
//! even if it is multiplied by an infinite slope. But the change of `(cos u)` at `u = 0` is zero only as a number, and
//! zero times an infinite slope could then be anything. The flag is false for the first kind, and true for the second.

use sxir_grammar::{Builder, Op, Scalar, Ty, Value};

#[derive(Clone, Copy)]
pub(super) struct Change {
    pub amount: Value,
    /// A bool: whether any path of the chain rule leads here. If none does, `amount` is zero.
    pub is_live: Value,
}

impl Change {
    /// The change of a value that no path leads to.
    pub fn none(b: &mut Builder, ty: Ty) -> Self {
        Self { amount: b.number(ty, 0), is_live: b.boolean(false) }
    }

    /// A change or a weight that the caller gives. A zero means that the caller is not asking about that value.
    pub fn seed(b: &mut Builder, amount: Value) -> Self {
        let zero = b.number(b.ty(amount), 0);
        Self { amount, is_live: b.op(Op::Ne, &[amount, zero]) }
    }

    pub fn plus(self, b: &mut Builder, other: Self) -> Self {
        Self {
            amount: b.op(Op::Add, &[self.amount, other.amount]),
            is_live: b.op(Op::BitOr, &[self.is_live, other.is_live]),
        }
    }

    pub fn negated(self, b: &mut Builder) -> Self {
        Self { amount: b.op(Op::Neg, &[self.amount]), ..self }
    }

    pub fn converted(self, b: &mut Builder, to: Scalar) -> Self {
        Self { amount: b.convert(self.amount, to), ..self }
    }

    /// The same change where `condition` holds, and none elsewhere.
    pub fn only_if(self, b: &mut Builder, condition: Value) -> Self {
        let zero = b.number(b.ty(self.amount), 0);
        Self {
            amount: b.op(Op::Select, &[condition, self.amount, zero]),
            is_live: b.op(Op::BitAnd, &[self.is_live, condition]),
        }
    }
}

/// Pointers to where a change is kept. The shadow of a variable keeps its flags as 0.0 or 1.0, in that variable's type.
#[derive(Clone, Copy)]
pub(super) struct Shadow {
    pub amount: Value,
    pub is_live: Value,
}

impl Shadow {
    /// Appends the variables for a sum of changes. It starts from -0.0, which is the zero that `simplify` can drop.
    pub fn new_sum(b: &mut Builder, ty: Ty) -> Self {
        let zero = b.number(ty, -0.0);
        let is_live = b.boolean(false);
        Self { amount: b.typed(Op::Var, ty, &[zero]), is_live: b.typed(Op::Var, Ty::BOOL, &[is_live]) }
    }

    /// Appends the shadow of a variable of type `ty`. It is uninitialised.
    pub fn of_variable(b: &mut Builder, ty: Ty) -> Self {
        Self { amount: b.typed(Op::Var, ty, &[]), is_live: b.typed(Op::Var, ty, &[]) }
    }

    /// The member at `path`.
    pub fn at(self, b: &mut Builder, path: &[Value]) -> Self {
        if path.is_empty() {
            return self;
        }
        Self {
            amount: b.op(Op::At, &[&[self.amount], path].concat()),
            is_live: b.op(Op::At, &[&[self.is_live], path].concat()),
        }
    }

    pub fn load(self, b: &mut Builder) -> Change {
        let amount = b.op(Op::Load, &[self.amount]);
        let flag = b.op(Op::Load, &[self.is_live]);
        Change { amount, is_live: b.convert(flag, Scalar::Bool) }
    }

    pub fn store(self, b: &mut Builder, change: Change) {
        let flag_ty = b.pointer(self.is_live).pointee.scalar().expect("a change is kept in scalars");
        let flag = b.convert(change.is_live, flag_ty);
        b.store(self.amount, change.amount);
        b.store(self.is_live, flag);
    }

    pub fn add(self, b: &mut Builder, change: Change) {
        let so_far = self.load(b);
        let change = change.converted(b, b.scalar(so_far.amount));
        let total = so_far.plus(b, change);
        self.store(b, total);
    }
}
