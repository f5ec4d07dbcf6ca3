//! Rewrite rules: `(rule double (* ?x 2) (shl ?x 1))`.
//!
//! `read` makes a rule of its form, and `apply` is the pass. The built-in rules are in `builtin.sexp`.
//!
//! The rest is the `tester`. `typings` finds every type at which both sides of a rule make sense. A `trial` is the rule at
//! one of those, with each `side` as a recipe, and is run on `cases`. `legal` and `estimate` judge the floats of a fast rule.
//! `narrow` and `solve`, with `circuit`, search for the counterexamples to an integer rule that sampling misses.

mod apply;
mod build;
mod cases;
mod circuit;
mod double_double;
mod estimate;
mod legal;
mod narrow;
mod read;
mod side;
mod solve;
mod tester;
mod trial;
mod typings;

use std::sync::LazyLock;

pub(crate) use apply::{own_rules, simplify};
pub use read::RULE;
use rustc_hash::FxHashSet;
use sxir_grammar::syntax::{self, Form};
use sxir_grammar::{Diagnostic, Op, Scalar, SourceId, Span, Ty, Word, words};
pub use tester::Tested;

/// The text of the built-in rules. The project's tests put each through the same trial as a user's.
pub const BUILTIN: &str = include_str!("builtin.sexp");

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    pub span: Span,
    /// Whether it is only for floats that a compiler may rewrite, and so may change their bits.
    pub is_fast: bool,
    pattern: Term,
    replacement: Term,
    /// Each is a bool, or several that must all be true, and depends only on constants.
    conditions: Vec<Term>,
    slots: Vec<Slot>,
    /// The slots' types where no case met the conditions. It is not applied there.
    untested: FxHashSet<Vec<Ty>>,
}

#[derive(Clone, Debug)]
enum Term {
    Slot(usize),
    /// Outside the pattern, where it takes its type from its context.
    Number(Number),
    /// The bits in each of a slot's scalars.
    Width(usize),
    /// With the type that a conversion names.
    Apply(Op, Option<Scalar>, Vec<Term>),
}

/// A literal's bits in each type that can hold it.
#[derive(Clone, Debug)]
struct Number(Box<[Option<u64>]>);

/// A variable or a literal in the pattern, which stands for a value of some type.
#[derive(Clone, Debug, Default)]
struct Slot {
    name: String,
    number: Option<Number>,
    is_constant: bool,
    /// Its type must be of some kind in each list.
    kinds: Vec<Vec<Kind>>,
}

words! {
    enum Family {
        Integer = "integer",
        Signed = "signed",
        Unsigned = "unsigned",
        Float = "float",
        Scalar = "scalar",
        Vector = "vector",
        Matrix = "matrix",
    }
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Of(Scalar),
    In(Family),
}

impl Rule {
    /// Reads a rule and tests it.
    pub fn define(form: &Form) -> Result<(Self, Tested), Diagnostic> {
        let mut rule = read::rule(form)?;
        let tested = tester::test(&mut rule)?;
        Ok((rule, tested))
    }

    /// Reads a rule that need not be sound, to plant a bug with.
    pub fn untested(form: &Form) -> Result<Self, Diagnostic> {
        let rule = read::rule(form)?;
        tester::trials(&rule).map(drop)?;
        Ok(rule)
    }
}

fn builtin() -> &'static [Rule] {
    static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
        let parsed = syntax::parse(BUILTIN, SourceId::default()).expect("the built-in rules are well formed");
        parsed.forms.iter().map(|form| read::rule(form).expect("a built-in rule can be read")).collect()
    });
    &RULES
}

impl Number {
    fn parse(text: &str) -> Self {
        Self(Scalar::ALL.iter().map(|&ty| sxir_grammar::number::parse(text, ty).ok()).collect())
    }

    fn bits(&self, ty: Ty) -> Option<u64> {
        self.0[ty.scalar()? as usize]
    }
}

impl Slot {
    fn admits(&self, ty: Ty) -> bool {
        let Some(scalar) = ty.scalar() else { return false };
        let is = |&kind: &Kind| match kind {
            Kind::Of(own) => own == scalar,
            Kind::In(Family::Integer) => scalar.is_integer(),
            Kind::In(Family::Signed) => scalar.is_signed(),
            Kind::In(Family::Unsigned) => scalar.is_integer() && !scalar.is_signed(),
            Kind::In(Family::Float) => scalar.is_float(),
            Kind::In(Family::Scalar) => matches!(ty, Ty::Scalar(_)),
            Kind::In(Family::Vector) => matches!(ty, Ty::Vector(..)),
            Kind::In(Family::Matrix) => matches!(ty, Ty::Matrix(..)),
        };
        self.kinds.iter().all(|any| any.iter().any(is))
            && self.number.as_ref().is_none_or(|own| own.bits(ty).is_some())
    }
}
