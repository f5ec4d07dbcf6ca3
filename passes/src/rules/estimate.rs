//! The value of one side of a rule in real arithmetic, with a running bound on its rounding error.
//!
//! Real values are double-doubles, so that `(x + 1e20) - 1e20` is `x`. The error of a sum or a product is taken from the
//! magnitudes of all its terms, which covers any reassociation or distribution of them.

use sxir_grammar::{Op, Scalar, number};
use sxir_interp::recipe::Node;

use super::double_double::DoubleDouble;
use super::read::Part;
use super::side::Table;

/// Error bounds are multiplied by this, since a rewritten expression may round more often than the original.
pub(super) const SLACK: f64 = 4.0;
/// Vulkan's bound on the error of a division, in units in the last place.
const DIVISION_ULPS: f64 = 2.5;

/// The estimates for one side in one case.
pub(super) struct Estimates {
    pub outputs: Vec<Estimate>,
    /// Whether any float on the way differs from its real value.
    pub has_rounded: bool,
    /// Whether any float on the way overflowed or underflowed.
    pub has_left_range: bool,
}

/// What is known of one scalar. An integer or a bool has an infinite error if it depends on a close comparison.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub real: DoubleDouble,
    /// The sum of the magnitudes of the terms that it is made of.
    magnitude: f64,
    pub error: Error,
    /// Whether it was computed from a NaN or an infinity. Fast arithmetic promises nothing about such a value.
    pub is_special: bool,
}

/// Two bounds on the distance from the true real value.
#[derive(Clone, Copy, Default)]
pub(super) struct Error {
    /// For the value that a device computes.
    pub legal: f64,
    /// For [`Estimate::real`] itself, which is finite in precision and starts from rounded literals.
    pub real: f64,
}

/// The gap between 1 and the next float.
pub(super) fn epsilon(ty: Scalar) -> f64 {
    0.5f64.powi(ty.fraction_bits() as i32)
}

fn least_normal(ty: Scalar) -> f64 {
    number::to_f64(ty, 1 << ty.fraction_bits())
}

/// Whether a literal is a small multiple of 1/16, and so was not rounded when it was read, as 0.1 is.
fn is_plain_literal(ty: Scalar, value: f64) -> bool {
    let sixteenths = value.abs() * 16.0;
    !ty.is_float() || sixteenths.fract() == 0.0 && sixteenths * epsilon(ty) < 1.0
}

impl Estimates {
    pub fn of(table: &Table, case: usize, part: Part) -> Self {
        let recipe = &table.side.recipe;
        let strict = |node: usize| number::to_f64(recipe.nodes[node].0, table.nodes[node].bits[case]);
        let mut estimates: Vec<Estimate> = Vec::with_capacity(recipe.nodes.len());
        let mut has_rounded = false;
        let mut has_left_range = false;
        for (index, &(ty, ref node)) in recipe.nodes.iter().enumerate() {
            let estimate = match *node {
                Node::Input(_) => {
                    Estimate { is_special: !strict(index).is_finite(), ..Estimate::exact(strict(index)) }
                }
                Node::Constant(_) => {
                    has_rounded |= !is_plain_literal(ty, strict(index));
                    Estimate::literal(ty, strict(index), part)
                }
                Node::Require { value, .. } => estimates[value],
                Node::Apply { op, ref args, .. } => {
                    let step = Step {
                        op,
                        origin: table.side.origins[index],
                        from: recipe.nodes[args[0]].0,
                        ty,
                        strict: strict(index),
                    };
                    has_left_range |= step.leaves_range(args.iter().map(|&arg| strict(arg)));
                    let operands = [0, 1, 2].map(|position| estimates[args[position.min(args.len() - 1)]]);
                    let estimate = step.estimate(operands);
                    has_rounded |= step.has_rounded(&operands[0], &estimate);
                    estimate
                }
            };
            estimates.push(estimate);
        }
        let outputs = recipe.outputs.iter().map(|&output| estimates[output]).collect();
        Self { outputs, has_rounded: has_rounded || has_left_range, has_left_range }
    }
}

impl Estimate {
    fn exact(value: f64) -> Self {
        Self { real: value.into(), magnitude: value.abs(), error: Error::default(), is_special: false }
    }

    /// A literal may have been rounded when it was read, or folded from others. A pattern's whole numbers are taken as they
    /// are, so that a huge one cannot hide a difference. An f16 is too coarse for that: 1000.2 becomes a whole number.
    fn literal(ty: Scalar, value: f64, part: Part) -> Self {
        let may_be_rounded = part == Part::Replacement || ty == Scalar::F16 || value.fract() != 0.0;
        let real = if ty.is_float() && value.is_finite() && may_be_rounded {
            epsilon(ty) * value.abs()
        } else {
            0.0
        };
        Self { error: Error { legal: 0.0, real }, ..Self::exact(value) }
    }

    /// Whether a device may compute this number for it.
    pub fn allows(&self, number: f64) -> bool {
        !self.error.legal.is_finite() || (number - self.value()).abs() <= SLACK * self.error.legal
    }

    fn value(&self) -> f64 {
        self.real.high
    }

    fn is_exact(&self) -> bool {
        self.error.legal == 0.0
    }

    /// Whether rounding could change which of the two is greater.
    fn is_close_to(&self, other: &Self) -> bool {
        let reach = SLACK * (self.error.legal + other.error.legal);
        reach != 0.0 && (!reach.is_finite() || (self.value() - other.value()).abs() <= reach)
    }

    fn negated(self) -> Self {
        Self { real: -self.real, ..self }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            real: self.real + other.real,
            magnitude: self.magnitude + other.magnitude,
            error: self.error.zip(other.error, |a, b| a + b),
            is_special: false,
        }
    }

    fn times(self, other: Self) -> Self {
        let spread = |a: f64, b: f64| a * other.value().abs() + b * self.value().abs() + a * b;
        Self {
            real: self.real * other.real,
            magnitude: self.magnitude * other.magnitude,
            error: self.error.zip(other.error, spread),
            is_special: false,
        }
    }

    fn over(self, other: Self) -> Self {
        let divisor = other.value().abs();
        let spread = |a: f64, b: f64| {
            if SLACK * b < divisor {
                (a + b * self.value().abs() / divisor) / (divisor - b)
            } else {
                f64::INFINITY
            }
        };
        Self {
            real: self.real / other.real,
            magnitude: self.magnitude / divisor,
            error: self.error.zip(other.error, spread),
            is_special: false,
        }
    }

    /// Adds the error of one operation, given relative to the magnitude. A tiny result may also be flushed to zero.
    fn rounded(self, ty: Scalar, relative: Error) -> Self {
        let flushed = Error { legal: least_normal(ty), real: f64::MIN_POSITIVE };
        let rounding = relative.zip(flushed, |relative, flushed| relative * self.magnitude + flushed);
        Self { error: self.error.zip(rounding, |a, b| a + b), ..self }
    }

    /// Widens the errors to reach `other`, which a device may choose instead.
    fn or(self, other: Self) -> Self {
        let distance = if other.is_special { f64::INFINITY } else { (self.value() - other.value()).abs() };
        let error = self.error.zip(other.error, |a, b| a.max(b + distance));
        Self { error, magnitude: self.magnitude.max(other.magnitude), ..self }
    }
}

impl Error {
    const UNBOUNDED: Self = Self { legal: f64::INFINITY, real: f64::INFINITY };

    fn zip(self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self { legal: combine(self.legal, other.legal), real: combine(self.real, other.real) }
    }
}

/// One primitive in one case.
struct Step {
    op: Op,
    /// The rule's operation that it is part of.
    origin: Option<Op>,
    /// The type of its first operand, and that of its result.
    from: Scalar,
    ty: Scalar,
    /// The result of strict evaluation.
    strict: f64,
}

impl Step {
    fn estimate(&self, operands: [Estimate; 3]) -> Estimate {
        let [x, y, z] = operands;
        if self.op == Op::Select {
            let (chosen, other) = if x.value() == 0.0 { (z, y) } else { (y, z) };
            let result = if x.is_exact() { chosen } else { chosen.or(other) };
            return Estimate { is_special: x.is_special || chosen.is_special, ..result };
        }
        let result = if self.ty.is_float() { self.float(x, y, z) } else { self.discrete(x, y) };
        let is_finite = self.strict.is_finite() && result.value().is_finite();
        Estimate { is_special: !is_finite || operands.iter().any(|operand| operand.is_special), ..result }
    }

    fn float(&self, x: Estimate, y: Estimate, z: Estimate) -> Estimate {
        let rounding = Error { legal: epsilon(self.ty), real: DoubleDouble::EPSILON };
        match self.op {
            Op::Add => x.plus(y).rounded(self.ty, rounding),
            Op::Sub => x.plus(y.negated()).rounded(self.ty, rounding),
            Op::Mul => x.times(y).rounded(self.ty, rounding),
            Op::Fma => x.times(y).rounded(self.ty, rounding).plus(z).rounded(self.ty, rounding),
            Op::Div => {
                x.over(y).rounded(self.ty, Error { legal: DIVISION_ULPS * rounding.legal, ..rounding })
            }
            Op::Neg => x.negated(),
            Op::Abs if x.value() < 0.0 => x.negated(),
            Op::Abs => x,
            Op::Min | Op::Max => {
                let is_first = (x.value() <= y.value()) == (self.op == Op::Min);
                let (chosen, other) = if is_first { (x, y) } else { (y, x) };
                let error =
                    if x.is_close_to(&y) { chosen.error.zip(other.error, f64::max) } else { chosen.error };
                Estimate { error, ..chosen }
            }
            Op::Floor | Op::Ceil | Op::Trunc | Op::RoundEven => self.whole_number(x),
            // In real arithmetic a conversion does nothing. The rounding in `quantize-f16` or a packing is its purpose.
            Op::Convert if self.origin == Some(Op::Convert) || !x.is_exact() => x.rounded(self.ty, rounding),
            Op::Convert | Op::Bitcast => self.discrete(x, x),
            _ => self.function(x, y),
        }
    }

    /// A result that jumps from one value to the next. It is either exact or unknown.
    fn discrete(&self, x: Estimate, y: Estimate) -> Estimate {
        let is_exact = match self.op {
            Op::Eq | Op::Ne | Op::Lt | Op::Le => !x.is_close_to(&y),
            Op::Convert if self.ty == Scalar::Bool => !x.is_close_to(&Estimate::exact(0.0)),
            Op::Convert if self.from.is_float() && self.ty.is_integer() => self.whole_number(x).is_exact(),
            _ => x.is_exact() && y.is_exact(),
        };
        let error = if is_exact { Error::default() } else { Error::UNBOUNDED };
        Estimate { error, ..Estimate::exact(self.strict) }
    }

    /// Rounding to a whole number, which is exact unless the operand is near a step.
    fn whole_number(&self, x: Estimate) -> Estimate {
        let round = match self.op {
            Op::Floor => f64::floor,
            Op::Ceil => f64::ceil,
            Op::RoundEven => f64::round_ties_even,
            _ => f64::trunc,
        };
        let reach = SLACK * x.error.legal;
        let jump = round((x.value() + reach).next_up()) - round((x.value() - reach).next_down());
        let error = if x.is_exact() { Error::default() } else { Error { legal: jump, real: jump } };
        Estimate { error, ..Estimate::exact(self.strict) }
    }

    /// A square root or a transcendental function. Its operands are taken to be rounded once more, which makes the error
    /// grow with the operand as it does in Vulkan's bounds for `exp` and `pow`.
    fn function(&self, x: Estimate, y: Estimate) -> Estimate {
        let precision = Error { legal: epsilon(self.ty), real: f64::EPSILON };
        let value = real_function(self.op, x.value(), y.value());
        let x_error = x.rounded(self.ty, precision).error;
        let y_error = y.rounded(self.ty, precision).error;
        let spread = x_error.zip(y_error, |dx, dy| self.spread([x.value(), y.value()], [dx, dy]));
        // Vulkan bounds these by an absolute error, or by a formula that cancels near zero.
        let absolute = match self.op {
            Op::Sqrt | Op::Exp | Op::Exp2 | Op::Pow | Op::Cosh | Op::Atan | Op::Atan2 => 0.0,
            Op::Asinh if x.value() < 0.0 && precision.legal * x.value().powi(2) > 1.0 / SLACK => {
                f64::INFINITY
            }
            Op::Asinh if x.value() < 0.0 => precision.legal * (1.0 + x.value().powi(2)),
            _ => precision.legal,
        };
        let error = Error { legal: spread.legal + absolute, ..spread };
        Estimate { error, ..Estimate::exact(value) }.rounded(self.ty, precision).rounded(self.ty, precision)
    }

    /// How far the function moves when its operands move by up to these distances.
    fn spread(&self, [x, y]: [f64; 2], [dx, dy]: [f64; 2]) -> f64 {
        let value = real_function(self.op, x, y);
        let is_near_pole = self.op == Op::Tan && SLACK * dx >= x.cos().abs();
        if is_near_pole || !dx.is_finite() || !dy.is_finite() {
            return f64::INFINITY;
        }
        if matches!(self.op, Op::Sin | Op::Cos) {
            return dx.min(2.0);
        }
        let mut spread = 0.0f64;
        for x in [x - dx, x, x + dx] {
            for y in [y - dy, y, y + dy] {
                // `max` passes over the NaN of a point that is outside the domain.
                spread = spread.max((real_function(self.op, x, y) - value).abs());
            }
        }
        spread
    }

    /// Whether the strict result is a float that differs from the real one.
    fn has_rounded(&self, operand: &Estimate, result: &Estimate) -> bool {
        let strict = DoubleDouble::from(self.strict);
        match self.op {
            // The real root is itself only an f64.
            Op::Sqrt => strict * strict != operand.real,
            _ => self.ty.is_float() && strict != result.real,
        }
    }

    /// Whether the strict result overflows or underflows, given the strict operands.
    fn leaves_range(&self, mut operands: impl Iterator<Item = f64>) -> bool {
        let can_underflow = matches!(self.op, Op::Mul | Op::Div | Op::Exp | Op::Exp2 | Op::Pow | Op::Convert);
        let can_overflow =
            can_underflow || matches!(self.op, Op::Add | Op::Sub | Op::Fma | Op::Sinh | Op::Cosh);
        self.ty.is_float()
            && (can_overflow && self.strict.is_infinite()
                || can_underflow && self.strict.abs() < least_normal(self.ty))
            && operands.all(|operand| operand.is_finite() && operand != 0.0)
    }
}

/// `y` is only for the functions that have two operands.
fn real_function(op: Op, x: f64, y: f64) -> f64 {
    match op {
        Op::Sqrt => x.sqrt(),
        Op::Sin => x.sin(),
        Op::Cos => x.cos(),
        Op::Tan => x.tan(),
        Op::Asin => x.asin(),
        Op::Acos => x.acos(),
        Op::Atan => x.atan(),
        Op::Atan2 => x.atan2(y),
        Op::Sinh => x.sinh(),
        Op::Cosh => x.cosh(),
        Op::Tanh => x.tanh(),
        Op::Asinh => x.asinh(),
        Op::Acosh => x.acosh(),
        Op::Atanh => x.atanh(),
        Op::Exp => x.exp(),
        Op::Exp2 => x.exp2(),
        Op::Log => x.ln(),
        Op::Log2 => x.log2(),
        Op::Pow => x.powf(y),
        _ => unreachable!("`{op}` is not a primitive on floats"),
    }
}
