//! What a target may legally compute, followed through a whole kernel.
//!
//! Beside each value that the reference computes goes a [`Range`]: it is exact, or within bounds, or open.
//!
//! - `latitude` lists the freedoms, and `rules` says which of them a target has with one primitive.
//! - `primitive` gives its range: by `evaluate` and Vulkan's table in `accuracy`, or by `formula` and `affine` if it may be rewritten.
//!   `blame` then says where the width comes from.
//! - `record` keeps ranges in memory, and `contention` finds where the order of atomics matters.
//!
//! The engine's layer `ranges` moves them as values move, and `what_if` explores branches that could go either way.

mod accuracy;
mod affine;
mod blame;
mod contention;
mod evaluate;
mod formula;
mod interval;
mod latitude;
mod primitive;
mod record;
mod rules;
mod run;

pub(crate) use contention::Contention;
use formula::Formula;
use interval::Interval;
pub use latitude::{Author, Freedom, Latitude};
pub(crate) use primitive::Operand;
pub use record::{Ranges, Writer};
pub(crate) use record::{Record, Store};
pub(crate) use rules::Rules;
use sxir_grammar::{Op, Scalar, Span, number};

/// The values that a device may have for one scalar.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Range {
    /// Only the reference's, or any NaN for a NaN.
    #[default]
    Exact,
    Within(Bounds),
    /// No bound is known.
    Open(Doubt),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    /// What the bits are bounded as, which a bitcast does not change.
    pub ty: Scalar,
    values: Interval,
    /// Whether it may also have been flushed.
    pub or_zero: bool,
    /// Whether it rests on our assumption of what a compiler does with arithmetic that it may rewrite.
    pub assumes: bool,
    /// The size of the numbers that it was made from. Bounds that are not far narrower are of no use.
    scale: f64,
    /// Where most of its width comes from.
    pub doubt: Doubt,
}

/// An instruction where a device may legally part from the reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Doubt {
    pub span: Span,
    pub op: Op,
    pub freedom: Freedom,
    pub effect: Effect,
}

/// What an instruction has to do with a freedom.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// It has it.
    Own,
    /// It could go either way, from an earlier instruction's.
    Tipped,
    /// It makes an earlier one's error too great to be of use.
    Grown,
    /// It works on the bits of a number that is only bounded.
    Unpicked,
}

/// A range, with what a compiler that may rewrite arithmetic could know of how the value was made.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spread {
    pub range: Range,
    formula: Option<Formula>,
}

impl Range {
    /// A zero that is exact but for its sign, which the store at `doubt` need not keep.
    pub(crate) fn stored_zero(ty: Scalar, doubt: Doubt) -> Self {
        Self::Within(Bounds { ty, values: Interval::ZERO, or_zero: false, assumes: false, scale: 0.0, doubt })
    }

    /// What a later load sees. The sign of a [stored zero](Self::stored_zero) is excused in the output alone.
    /// Otherwise one zero among keys that are sorted by their bits would leave the whole sort undecided.
    fn reloaded(self) -> Self {
        match self {
            Self::Within(Bounds { doubt, .. })
                if doubt.freedom == Freedom::ZeroSign && matches!(doubt.op, Op::Store | Op::ImageWrite) =>
            {
                Self::Exact
            }
            other => other,
        }
    }

    /// Whether nothing rules out these bits, where the reference has others.
    pub fn allows(&self, bits: u64, reference: u64) -> bool {
        match self {
            Self::Exact => bits == reference,
            Self::Within(bounds) => bounds.holds(bits),
            Self::Open(_) => true,
        }
    }

    pub fn assumes(&self) -> bool {
        matches!(self, Self::Within(bounds) if bounds.assumes)
    }

    pub fn doubt(&self) -> Option<Doubt> {
        match *self {
            Self::Exact => None,
            Self::Within(Bounds { doubt, .. }) | Self::Open(doubt) => Some(doubt),
        }
    }
}

impl Bounds {
    /// The least and the greatest value, as bits.
    pub fn ends(&self) -> [u64; 2] {
        [self.values.low, self.values.high].map(|end| number::from_f64(self.ty, end))
    }

    pub fn holds(&self, bits: u64) -> bool {
        self.values.holds(number::to_f64(self.ty, bits)) || self.is_flushed(bits)
    }

    /// Whether only flushing accounts for these bits.
    pub fn is_flushed(&self, bits: u64) -> bool {
        self.or_zero && number::to_f64(self.ty, bits) == 0.0 && !self.values.holds(0.0)
    }

    /// Whether a value's being inside them says anything for it.
    pub fn are_useful(&self) -> bool {
        let slight = if self.ty.is_float() { 2.0 * interval::least_normal(self.ty) } else { 0.0 };
        self.values.low == self.values.high || self.values.width() <= (self.scale / 8.0).max(slight)
    }

    fn looseness(&self) -> f64 {
        self.values.width() / self.scale.max(f64::MIN_POSITIVE)
    }
}

impl std::fmt::Display for Bounds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [low, high] = self.ends().map(|end| number::format(self.ty, end));
        match self.values {
            Interval::ZERO if self.ty.is_float() => f.write_str("either zero"),
            values if values.is_point() => f.write_str(&low),
            _ => write!(f, "{low} to {high}"),
        }?;
        if self.is_flushed(0) { f.write_str(", or zero") } else { Ok(()) }
    }
}

impl Doubt {
    /// What there is to say at the instruction.
    pub fn explain(&self) -> String {
        let (op, reason) = (self.op, self.freedom.reason());
        match self.effect {
            Effect::Own => format!("at this `{op}`, {reason}"),
            Effect::Tipped => format!("this `{op}` could go either way, since {reason}"),
            Effect::Grown => {
                format!("at this `{op}` the bound grows wide; it began where {reason}")
            }
            Effect::Unpicked => format!("this `{op}` works on bits that are not fixed, since {reason}"),
        }
    }
}

impl Spread {
    pub const EXACT: Self = Self { range: Range::Exact, formula: None };

    pub fn with_range(self, range: Range) -> Self {
        Self { range, ..self }
    }

    pub fn is_plain(&self) -> bool {
        matches!(self, Self { range: Range::Exact, formula: None })
    }
}

impl From<Range> for Spread {
    fn from(range: Range) -> Self {
        Self { range, formula: None }
    }
}

impl From<Doubt> for Spread {
    fn from(doubt: Doubt) -> Self {
        Range::Open(doubt).into()
    }
}
