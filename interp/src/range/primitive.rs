//! What one primitive may give, from the ranges of its operands.

use sxir_grammar::{Op, Scalar, number};

use super::accuracy::Vulkan;
use super::formula::Formula;
use super::interval::Interval;
use super::{Author, Doubt, Effect, Freedom, Range, Rules, Spread};
use crate::scalar;

#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub ty: Scalar,
    /// The reference's.
    pub bits: u64,
    pub spread: &'a Spread,
}

/// An interval, and whether zero is possible too.
pub(super) type Values = (Interval, bool);

impl Rules<'_> {
    /// The reference's result.
    pub fn nominal(&self, args: &[Operand]) -> u64 {
        (self.function)(std::array::from_fn(|index| args.get(index).map_or(0, |arg| arg.bits)))
    }

    pub fn apply(&self, args: &[Operand]) -> Spread {
        self.latitude
            .of_site(self.site)
            .map_or_else(|| self.result(args), |freedom| Err(self.site.doubt(freedom)))
            .unwrap_or_else(|doubt| self.root_of(doubt, args).into())
    }

    /// Operands seem out of the ordinary once their bounds are of no use, and it is those that are to blame.
    fn root_of(&self, doubt: Doubt, args: &[Operand]) -> Doubt {
        let useless = args.iter().find_map(|arg| match arg.spread.range {
            Range::Within(bounds) if !bounds.are_useful() => Some(bounds.doubt),
            _ => None,
        });
        let is_own =
            [Freedom::Domain, Freedom::Specials].map(|freedom| self.site.doubt(freedom)).contains(&doubt);
        useless.filter(|_| is_own).unwrap_or(doubt)
    }

    fn result(&self, args: &[Operand]) -> Result<Spread, Doubt> {
        let (x, own) = (args[0], |freedom| Err(self.site.doubt(freedom)));
        if self.op == Op::Select {
            return self.select(x, [args[1], args[2]]);
        }
        if self.op == Op::Bitcast {
            let is_nan = x.spread.range == Range::Exact && (x.ty.is_nan(x.bits) || self.ty.is_nan(x.bits));
            return if is_nan { own(Freedom::NanBits) } else { Ok(*x.spread) };
        }
        let settles =
            |arg: &Operand| arg.spread.range == Range::Exact && scalar::absorbs(self.op, self.ty, arg.bits);
        if self.site.op == self.op && args.iter().any(settles) {
            return Ok(Spread::EXACT);
        }
        let has_floats = x.ty.is_float() || self.ty.is_float();
        for arg in args {
            match arg.spread.range {
                Range::Open(doubt) => return Err(doubt),
                Range::Within(bounds) if bounds.ty != arg.ty || !has_floats && self.op != Op::Convert => {
                    return Err(self.passed_on(
                        bounds.doubt,
                        if bounds.ty.is_float() { Effect::Unpicked } else { Effect::Tipped },
                    ));
                }
                _ => {}
            }
        }
        let are_exact = args.iter().all(|arg| arg.spread.range == Range::Exact);
        if !has_floats && are_exact {
            let is_open = (self.op, self.latitude.author) == (Op::Rem, Author::Shader)
                && args.iter().any(|arg| arg.ty.to_i128(arg.bits) < 0);
            return if is_open { own(Freedom::Remainder) } else { Ok(Spread::EXACT) };
        }
        let values = self.operand_values(args);
        let (values, nominal) = (&values[..args.len()], self.nominal(args));
        self.exceptions(values).map_or(Ok(()), |freedom| Err(self.site.doubt(freedom)))?;

        if self.is_settled_by_specials(args, values, nominal)? {
            return Ok(Spread::EXACT);
        }
        let mut result = match self.free {
            Some(freedom) => self.rewritten(args, values, nominal, freedom)?,
            None => self.as_written(args, values, nominal)?,
        };
        if self.ty == Scalar::Bool && self.may_rearrange_comparison(args, values) {
            return Err(self.passed_on(self.site.doubt(Freedom::Rewrites), Effect::Tipped));
        }
        if x.ty == Scalar::Bool && self.latitude.is_fast(self.site) {
            result.formula = Some(Formula::indicator(number::to_f64(self.ty, nominal)));
        }
        result.formula = result.formula.map(|formula| formula.with_relaxed(self.is_relaxed));
        Ok(result)
    }

    /// Whether moving a term to the other side of a comparison could change its result. A compiler may turn
    /// `x - 1 < 1e-8` into `x < 1 + 1e-8`, which rounds where the original does not.
    fn may_rearrange_comparison(&self, args: &[Operand], values: &[Values]) -> bool {
        let [left, right] = args else { return false };
        if !self.latitude.is_fast(self.site) || self.has_twins {
            return false;
        }
        let formulas = [left, right].map(|side| self.formula_of(side));
        let is_compound = formulas.iter().flatten().any(|formula| !formula.is_leaf());
        if !is_compound || values.iter().any(|side| !side.0.magnitude().is_finite()) {
            return false;
        }
        let precision = self.precision(left.ty);
        let side = |index: usize| formulas[index].unwrap_or_else(|| Formula::leaf(values[index].0));
        let (difference, _) = side(0).plus(side(1).negated(), precision).values(precision);
        difference.low < 0.0 && difference.high > 0.0
    }

    /// Deals with NaN and infinity. Intervals can go on from an infinity only where it is merely the greatest number.
    fn is_settled_by_specials(
        &self,
        args: &[Operand],
        values: &[Values],
        nominal: u64,
    ) -> Result<bool, Doubt> {
        let numbers = || args.iter().map(|arg| (arg.ty, arg.bits)).chain([(self.ty, nominal)]);
        let has_nan = numbers().any(|(ty, bits)| ty.is_nan(bits));
        let is_infinite = |ty: Scalar, bits: u64| number::to_f64(ty, bits).is_infinite();
        if !has_nan
            && !is_infinite(self.ty, nominal)
            && values.iter().all(|own| own.0.magnitude().is_finite())
        {
            return Ok(false);
        }
        let is_kept = numbers().all(|(ty, _)| self.modes(ty).keeps_specials);
        let is_ordered = matches!(self.op, Op::Add | Op::Sub | Op::Min | Op::Max | Op::Neg | Op::Abs)
            || self.ty == Scalar::Bool;
        let are_exact = args.iter().zip(values).all(|(arg, own)| arg.spread.range == Range::Exact && !own.1);
        let rounds_alike =
            self.freedom(args[0].ty) == Freedom::Rounding && (self.modes(self.ty).nearest_even || has_nan);
        let is_sure =
            rounds_alike || self.is_ieee && (self.ty.is_nan(nominal) || is_infinite(self.ty, nominal));
        match is_kept {
            true if are_exact && is_sure => Ok(true),
            true if is_ordered && !has_nan => Ok(false),
            _ => Err(self.site.doubt(Freedom::Specials)),
        }
    }

    pub(super) fn passed_on(&self, doubt: Doubt, effect: Effect) -> Doubt {
        if doubt.effect == Effect::Own { Doubt { effect, ..self.site.doubt(doubt.freedom) } } else { doubt }
    }

    /// A choice between floats may become a `min` or the like, where arithmetic may be rewritten.
    fn select(&self, condition: Operand, arms: [Operand; 2]) -> Result<Spread, Doubt> {
        let chosen = arms[usize::from(condition.bits == 0)];
        let are_alike =
            arms.iter().all(|arm| arm.spread.range == Range::Exact) && arms[0].bits == arms[1].bits;
        condition.spread.range.doubt().filter(|_| !are_alike).map_or(Ok(()), Err)?;
        if !self.ty.is_float() {
            return Ok(*chosen.spread);
        }
        let is_exact = chosen.spread.range == Range::Exact;
        let is_tiny = is_exact && chosen.bits & self.ty.infinity() == 0;
        let may_be_narrowed = self.is_relaxed
            && (is_exact || matches!(chosen.spread.range, Range::Within(bounds) if bounds.ty == self.ty));
        let mut result = *chosen.spread;
        if may_be_narrowed && self.ty.is_nan(chosen.bits) {
            return Err(self.site.doubt(Freedom::Specials));
        } else if may_be_narrowed {
            let values = self.values(&chosen);
            result =
                self.bound(&[chosen], values, chosen.bits, Freedom::Relaxed, values.0.is_point())?.into();
        } else if is_tiny && (self.feeds_free || self.is_native) {
            result = self.bound(&[chosen], self.values(&chosen), chosen.bits, Freedom::Flush, true)?.into();
        }
        if self.feeds_free && is_indicator(arms) {
            let indicator = Formula::indicator(number::to_f64(self.ty, chosen.bits));
            let is_step = self.is_native && self.site.op == Op::Step;
            let formula = if is_step { indicator.as_complement() } else { indicator };
            result.formula = Some(formula.with_relaxed(self.is_relaxed));
        }
        Ok(result)
    }

    fn rewritten(
        &self,
        args: &[Operand],
        values: &[Values],
        nominal: u64,
        freedom: Freedom,
    ) -> Result<Spread, Doubt> {
        let precision = self.precision(self.ty);
        let formula = self.formula(args, values).ok_or(self.site.doubt(Freedom::Domain))?;
        let (real, or_zero) = formula.values(precision);
        if formula.may_overflow(precision) {
            return Err(self.site.doubt(Freedom::Specials));
        }
        if real.magnitude() == f64::INFINITY {
            return Err(Doubt { effect: Effect::Grown, ..self.site.doubt(freedom) });
        }
        let own = match Some(self.freedom(self.ty)).filter(|&own| own != Freedom::Rounding) {
            _ if values.iter().any(|own| own.1 && !own.0.holds(0.0)) => Freedom::Flush,
            own => own.unwrap_or(freedom),
        };
        let result = (real.inward(self.ty), or_zero || self.flushes(self.ty, real));
        let mut range = self.bound(args, result, nominal, own, real.is_point())?;
        if let Range::Within(bounds) = &mut range {
            bounds.assumes |= freedom == Freedom::Rewrites;
        }
        Ok(Spread { range, formula: Some(formula) })
    }

    /// None if it divides by what may be too near zero or infinity. Only a free primitive looks inside its operands.
    fn formula(&self, args: &[Operand], values: &[Values]) -> Option<Formula> {
        let precision = self.precision(self.ty);
        let operand = |index: usize| {
            let (values, is_flushable) = values[index];
            let known = if self.free.is_some() { self.formula_of(&args[index]) } else { None };
            known
                .unwrap_or_else(|| Formula::leaf(values))
                .or_zero(is_flushable && !values.holds(0.0), precision)
        };
        let product = || {
            let product = operand(0).times(operand(1), 0.0, precision);
            if self.has_twins { product.not_negative() } else { product }
        };
        Some(match self.op {
            Op::Add => operand(0).plus(operand(1), precision),
            Op::Sub => operand(0).plus(operand(1).negated(), precision),
            Op::Neg => operand(0).negated(),
            Op::Mul => product(),
            Op::Fma => product().plus(operand(2), precision),
            Op::Div => {
                // A divisor that is a product may be divided by a factor at a time.
                let vulkan = Vulkan::of(self.computed_as(self.ty));
                let divisor = operand(1);
                let error = vulkan.division_error() * if divisor.is_leaf() { 1.0 } else { 2.0 };
                let reciprocal = vulkan.reciprocal(divisor.values(precision).0).filter(|_| !values[1].1)?;
                operand(0).times(Formula::leaf(reciprocal), error, precision)
            }
            _ => return None,
        })
    }

    fn as_written(&self, args: &[Operand], values: &[Values], nominal: u64) -> Result<Spread, Doubt> {
        let (from, is_rounded) = (args[0].ty, self.freedom(args[0].ty) == Freedom::Rounding);
        let mut own = if is_rounded && self.may_vanish() { Freedom::Rewrites } else { self.freedom(from) };
        let evaluate = |flushed: usize| {
            let piece = |index: usize| {
                values.get(index).filter(|_| flushed >> index & 1 == 0).map_or(Interval::ZERO, |own| own.0)
            };
            self.evaluate(args, [0, 1, 2].map(piece), nominal).ok_or(self.site.doubt(Freedom::Domain))
        };
        let (mut real, mut or_zero) = (evaluate(0)?, false);
        let flushable =
            values.iter().rev().fold(0, |set, own| set << 1 | usize::from(own.1 && !own.0.holds(0.0)));
        for flushed in (1..8).filter(|flushed| flushed & !flushable == 0) {
            match evaluate(flushed)? {
                other if other == Interval::ZERO && self.ty.is_float() => or_zero = true,
                other if real.hull(other) != real => (real, own) = (real.hull(other), Freedom::Flush),
                _ => {}
            }
        }

        // Bounds are rounded outward, as in the conformance tests that drivers are held to.
        let floats = if self.ty.is_float() { real.outward(self.computed_as(self.ty)) } else { real };
        or_zero |= self.flushes(self.ty, real);
        let range = self.bound(args, (floats, or_zero), nominal, own, floats.is_point())?;
        let is_finite = values.iter().all(|own| own.0.magnitude().is_finite())
            && real.hull(floats).magnitude().is_finite();
        let unrounded = || {
            (real != floats)
                .then(|| Formula::leaf(real.hull(floats)).or_zero(or_zero, self.precision(self.ty)))
        };
        let formula = match self.feeds_free && self.ty.is_float() && is_finite {
            true => self.formula(args, values).filter(|_| is_rounded).or_else(unrounded),
            false => None,
        };
        Ok(Spread { range, formula })
    }
}

/// Whether a choice is between 0 and 1 or -1, so that a compiler may treat it as a converted bool.
fn is_indicator(arms: [Operand; 2]) -> bool {
    let magnitudes = arms.map(|arm| number::to_f64(arm.ty, arm.bits).abs());
    arms.iter().all(|arm| arm.spread.range == Range::Exact) && matches!(magnitudes, [0.0, 1.0] | [1.0, 0.0])
}
