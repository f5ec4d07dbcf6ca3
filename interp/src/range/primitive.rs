//! What one primitive may give, from the ranges of its operands.

use sxir_grammar::target::{FloatModes, Format};
use sxir_grammar::{Floats, Group, Op, Scalar, number};

use super::accuracy::{self, Vulkan};
use super::formula::{Formula, Precision};
use super::interval::Interval;
use super::{Author, Bounds, Doubt, Effect, Freedom, Latitude, Range, Spread};
use crate::program::Site;
use crate::scalar::{self, Function};

/// How far out sxir's own series may be, which are within 1 ulp of the correctly rounded result.
const SERIES_ULPS: f64 = 2.0;

#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub ty: Scalar,
    /// The reference's.
    pub bits: u64,
    pub spread: &'a Spread,
}

/// What a target may do with one step.
pub(crate) struct Rules<'a> {
    latitude: Latitude<'a>,
    site: &'a Site,
    op: Op,
    ty: Scalar,
    function: Function,
    /// Whether the target is given the instruction itself, rather than the strict primitives of its recipe.
    is_native: bool,
    /// Whether it is held to IEEE 754.
    is_ieee: bool,
    /// Why it may be rewritten, if it may.
    free: Option<Freedom>,
    /// Whether a later instruction may be merged with it.
    pub feeds_free: bool,
    /// Whether its first two operands are one value.
    pub has_twins: bool,
}

/// An interval, and whether zero is possible too.
type Values = (Interval, bool);

impl<'a> Rules<'a> {
    pub fn new(latitude: Latitude<'a>, site: &'a Site, op: Op, [from, ty]: [Scalar; 2]) -> Self {
        let is_fast = latitude.is_fast(site);
        let is_native = is_fast || latitude.author == Author::Shader || site.op.group() == Group::Image;
        let is_formula = site.op.group() == Group::Geometry
            || matches!(
                site.op,
                Op::Rem | Op::Mod | Op::Mix | Op::Smoothstep | Op::InverseSqrt | Op::Radians | Op::Degrees
            );
        let is_ieee = !is_fast && (latitude.target.format == Format::Ptx || latitude.author == Author::Tool);
        let free = match site.op {
            _ if !matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Neg | Op::Fma)
                || !ty.is_float() =>
            {
                None
            }
            Op::AtomicAdd => Some(Freedom::AtomicSum),
            Op::SubgroupAdd | Op::SubgroupMul => {
                (latitude.target.format != Format::Ptx).then_some(Freedom::Reduction)
            }
            _ if is_fast && (is_formula || site.op == op) => Some(Freedom::Rewrites),
            _ => (is_native && is_formula).then_some(Freedom::Formula),
        };
        let function = scalar::function(op, from, ty);
        Self {
            latitude,
            site,
            op,
            ty,
            function,
            is_native,
            is_ieee,
            free,
            feeds_free: false,
            has_twins: false,
        }
    }

    /// Whether exact operands give an exact result, whatever they are.
    pub fn is_plain(latitude: Latitude, site: &Site, op: Op, [from, ty]: [Scalar; 2]) -> bool {
        latitude.of_site(site).is_none()
            && (op == Op::Select
                || !from.is_float() && !ty.is_float() && (op, latitude.author) != (Op::Rem, Author::Shader))
    }

    /// The reference's result.
    pub fn nominal(&self, args: &[Operand]) -> u64 {
        (self.function)(std::array::from_fn(|index| args.get(index).map_or(0, |arg| arg.bits)))
    }

    pub fn apply(&self, args: &[Operand]) -> Spread {
        self.latitude
            .of_site(self.site)
            .map_or_else(|| self.result(args), |freedom| Err(self.site.doubt(freedom)))
            .unwrap_or_else(Spread::from)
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
        let mut values = [(Interval::ZERO, false); 3];
        values.iter_mut().zip(args).for_each(|(values, arg)| *values = self.values(arg));
        let (values, nominal) = (&values[..args.len()], self.nominal(args));
        self.exceptions(values).map_or(Ok(()), |freedom| Err(self.site.doubt(freedom)))?;

        let is_special = |ty: Scalar, bits: u64| ty.is_float() && bits & !ty.sign_bit() >= ty.infinity();
        if is_special(self.ty, nominal)
            || args.iter().any(|arg| is_special(arg.ty, arg.bits))
            || values.iter().any(|own| own.0.magnitude() == f64::INFINITY)
        {
            let is_ordered = matches!(self.op, Op::Add | Op::Sub | Op::Min | Op::Max | Op::Neg | Op::Abs)
                || self.ty == Scalar::Bool;
            let has_nan = self.ty.is_nan(nominal) || args.iter().any(|arg| arg.ty.is_nan(arg.bits));
            let is_sure = self.modes(self.ty).nearest_even || is_ordered && has_nan;
            match () {
                () if !self.modes(x.ty).keeps_specials || !self.modes(self.ty).keeps_specials => {
                    return own(Freedom::Specials);
                }
                () if are_exact
                    && is_sure
                    && values.iter().all(|own| !own.1)
                    && self.freedom(x.ty) == Freedom::Rounding =>
                {
                    return Ok(Spread::EXACT);
                }
                () if are_exact && self.is_ieee && is_special(self.ty, nominal) && self.free.is_none() => {
                    return Ok(Spread::EXACT);
                }
                () if has_nan || !is_ordered || self.free.is_some() => return own(Freedom::Specials),
                () => {}
            }
        }
        match self.free {
            Some(freedom) => self.rewritten(args, values, nominal, freedom),
            None => self.as_written(args, values, nominal),
        }
    }

    /// What is open about an instruction that a driver is given whole.
    fn exceptions(&self, values: &[Values]) -> Option<Freedom> {
        match (self.site.op, self.op) {
            _ if !self.is_native => None,
            (op, _) if op.samples() => Some(Freedom::Texels),
            (op, Op::Pow) if op.group() == Group::Image => Some(Freedom::Texels),
            (Op::Determinant | Op::Inverse, _) => Some(Freedom::Domain),
            (Op::Smoothstep, Op::Div) => (values[1].0.low <= 0.0).then_some(Freedom::Domain),
            (Op::Round, Op::Le) => (values[0] == values[1]).then_some(Freedom::Tie),
            (op, Op::RoundEven) if op.group() == Group::Conversion => {
                (values[0].0.low.fract().abs() == 0.5).then_some(Freedom::Tie)
            }
            _ => None,
        }
    }

    /// The modes that bind this primitive. Few reach the extended instructions.
    fn modes(&self, ty: Scalar) -> FloatModes {
        let every = FloatModes { nearest_even: true, keeps_denormals: true, keeps_specials: true };
        if self.free == Some(Freedom::AtomicSum) {
            return FloatModes::default();
        }
        if !ty.is_float() || self.is_ieee && self.free.is_none() {
            return every;
        }
        let (modes, site) = (self.latitude.target.modes(ty), self.site.op);
        let is_loose = site.group() == Group::Image
            || matches!(site, Op::PackHalf2x16 | Op::QuantizeF16 | Op::UnpackHalf2x16);
        let is_function = self.op.is_transcendental()
            || matches!(self.op, Op::Floor | Op::Ceil | Op::Trunc | Op::RoundEven | Op::Sqrt);
        let is_extended = is_function
            || matches!(self.op, Op::Abs | Op::Min | Op::Max | Op::Fma)
            || self.is_native && site != self.op && site.group() != Group::Comparison;
        FloatModes {
            nearest_even: modes.nearest_even && !is_loose,
            keeps_denormals: modes.keeps_denormals && !(is_loose || is_function || self.op == Op::Div),
            keeps_specials: modes.keeps_specials
                && !(is_loose || is_extended || self.free.is_some() || self.latitude.is_fast(self.site)),
        }
    }

    /// The freedom that it has by its own inaccuracy.
    fn freedom(&self, from: Scalar) -> Freedom {
        match self.op {
            op if op.is_transcendental() => Freedom::Function,
            _ if self.is_ieee || !from.is_float() => Freedom::Rounding,
            Op::Div => Freedom::Division,
            Op::Sqrt => Freedom::Root,
            Op::Fma => Freedom::Unfused,
            _ => Freedom::Rounding,
        }
    }

    fn passed_on(&self, doubt: Doubt, effect: Effect) -> Doubt {
        if doubt.effect == Effect::Own { Doubt { effect, ..self.site.doubt(doubt.freedom) } } else { doubt }
    }

    /// What it may see of an operand: a number before it was rounded, or one that has been flushed.
    fn values(&self, arg: &Operand) -> Values {
        let (values, or_zero) = match (arg.spread.range, arg.spread.formula) {
            (Range::Within(bounds), Some(formula)) if self.latitude.is_fast(self.site) => {
                (formula.values(self.precision(arg.ty)).0.hull(bounds.values), bounds.or_zero)
            }
            (Range::Within(bounds), _) => (bounds.values, bounds.or_zero),
            _ => (Interval::of(arg.ty, arg.bits), false),
        };
        (values, or_zero || self.flushes(arg.ty, values))
    }

    fn flushes(&self, ty: Scalar, values: Interval) -> bool {
        ty.is_float() && values.has_denormals(ty) && !self.modes(ty).keeps_denormals
    }

    fn precision(&self, ty: Scalar) -> Precision {
        Precision::new(ty, self.modes(ty))
    }

    fn select(&self, condition: Operand, arms: [Operand; 2]) -> Result<Spread, Doubt> {
        let Some(doubt) = condition.spread.range.doubt() else {
            return Ok(*arms[usize::from(condition.bits == 0)].spread);
        };
        let are_alike =
            arms.iter().all(|arm| arm.spread.range == Range::Exact) && arms[0].bits == arms[1].bits;
        if are_alike { Ok(Spread::EXACT) } else { Err(doubt) }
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
            let known = args[index].spread.formula.filter(|_| self.free.is_some() && !values[index].1);
            known.unwrap_or_else(|| Formula::leaf(values[index].0, values[index].1))
        };
        let product = || {
            let product = operand(0).times(operand(1), 0.0, precision);
            if self.has_twins { product.not_negative() } else { product }
        };
        Some(match self.op {
            Op::Add => operand(0).plus(operand(1)),
            Op::Sub => operand(0).plus(operand(1).negated()),
            Op::Neg => operand(0).negated(),
            Op::Mul => product(),
            Op::Fma => product().plus(operand(2)),
            Op::Div => {
                // A divisor that is a product may be divided by a factor at a time.
                let (vulkan, divisor) = (Vulkan::of(self.ty), operand(1));
                let error = vulkan.division_error() * if divisor.is_leaf() { 1.0 } else { 2.0 };
                let reciprocal = vulkan.reciprocal(divisor.values(precision).0).filter(|_| !values[1].1)?;
                operand(0).times(Formula::leaf(reciprocal, false), error, precision)
            }
            _ => return None,
        })
    }

    fn as_written(&self, args: &[Operand], values: &[Values], nominal: u64) -> Result<Spread, Doubt> {
        let (from, mut own) = (args[0].ty, self.freedom(args[0].ty));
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
        let is_rounded = own == Freedom::Rounding || !self.ty.is_float();
        let floats = if !self.ty.is_float() {
            real
        } else if is_rounded {
            real.outward(self.ty)
        } else {
            real.inward(self.ty)
        };
        or_zero |= self.flushes(self.ty, real);
        let range = self.bound(args, (floats, or_zero), nominal, own, floats.is_point())?;
        let has_formula =
            self.feeds_free && from == self.ty && values.iter().all(|own| own.0.magnitude().is_finite());
        let leaf = || (real != floats && real.magnitude().is_finite()).then(|| Formula::leaf(real, or_zero));
        let formula = if has_formula {
            self.formula(args, values).filter(|_| own == Freedom::Rounding).or_else(leaf)
        } else {
            None
        };
        Ok(Spread { range, formula })
    }

    /// Its results for operands in these intervals, or None if there is no bound.
    fn evaluate(&self, args: &[Operand], [mut x, mut y, z]: [Interval; 3], nominal: u64) -> Option<Interval> {
        let (from, ty, vulkan) = (args[0].ty, self.ty, Vulkan::of(self.ty));
        let truth =
            |always: bool, never: bool| Some(Interval { low: f64::from(always), high: f64::from(!never) });
        if self.op == Op::Mul && self.has_twins && x == y {
            (x, y) = (x.abs(), x.abs());
        }
        // Rounding to nearest is monotonic, so the ends of the operands give the ends of the result.
        let nearest = |function: &Function, operands: &[Interval]| {
            let mut corners = (0..1 << operands.len()).filter(|corner| {
                operands.iter().enumerate().all(|(index, own)| corner >> index & 1 == 0 || !own.is_point())
            });
            corners.try_fold(None, |hull: Option<Interval>, corner| {
                let end = |index: usize| {
                    operands.get(index).map_or(0, |own| {
                        number::from_f64(from, if corner >> index & 1 == 0 { own.low } else { own.high })
                    })
                };
                let result = Interval::of(ty, function([0, 1, 2].map(end)));
                (!result.low.is_nan()).then(|| Some(hull.map_or(result, |hull| hull.hull(result))))
            })?
        };
        let rounds_to_nearest = self.modes(ty).nearest_even;
        let as_ieee = || nearest(&self.function, &[x, y, z][..args.len()]);
        let result = match self.op {
            Op::Eq | Op::Ne | Op::Lt | Op::Le if self.has_twins && !from.is_nan(args[0].bits) => {
                return Some(Interval::point(nominal as f64));
            }
            Op::Eq => return truth(x.is_point() && x == y, !x.meets(y)),
            Op::Ne => return truth(!x.meets(y), x.is_point() && x == y),
            Op::Lt => return truth(x.high < y.low, x.low >= y.high),
            Op::Le => return truth(x.high <= y.low, x.low > y.high),
            Op::Convert if ty == Scalar::Bool => return truth(!x.holds(0.0), x == Interval::ZERO),
            Op::Convert if ty.is_integer() => {
                let (whole, (least, greatest)) = (x.map(f64::trunc), ty.range());
                return (whole.low >= least as f64 && whole.high < (greatest + 1) as f64).then_some(whole);
            }
            Op::Convert if rounds_to_nearest && !from.is_float() && args[0].spread.range == Range::Exact => {
                Interval::of(ty, nominal)
            }
            Op::Convert if rounds_to_nearest => x.map(|end| number::to_f64(ty, number::from_f64(ty, end))),
            Op::Convert => x,
            Op::Neg => -x,
            Op::Abs => x.abs(),
            Op::Min => Interval { low: x.low.min(y.low), high: x.high.min(y.high) },
            Op::Max => Interval { low: x.low.max(y.low), high: x.high.max(y.high) },
            Op::Floor => x.map(f64::floor),
            Op::Ceil => x.map(f64::ceil),
            Op::Trunc => x.map(f64::trunc),
            Op::RoundEven if self.site.op.group() == Group::Image => {
                Interval { low: x.low.floor(), high: x.high.ceil() }
            }
            Op::RoundEven => x.map(f64::round_ties_even),
            Op::Add | Op::Sub | Op::Mul if rounds_to_nearest => as_ieee()?,
            Op::Add => x + y,
            Op::Sub => x - y,
            Op::Mul => x * y,
            Op::Div if self.is_ieee => as_ieee().filter(|_| !y.holds(0.0))?,
            Op::Sqrt | Op::Fma if self.is_ieee => as_ieee()?,
            Op::Div => vulkan.divide(x, y)?,
            Op::Sqrt => vulkan.root(x)?,
            Op::Fma => {
                let product = (x * y).outward(ty);
                let product = if self.flushes(ty, product) { product.hull(Interval::ZERO) } else { product };
                Some(accuracy::symmetric(x * y + z, (product + z).outward(ty)))
                    .filter(|_| product.magnitude().is_finite())?
            }
            op if self.is_ieee && self.latitude.target.format == Format::Ptx => {
                accuracy::real(op, x, y)?.widen_ulps(ty, SERIES_ULPS)
            }
            op => vulkan.function(op, x, y)?,
        };
        (result.low <= result.high).then_some(result)
    }

    /// Makes a range of a result's values, and says where its width comes from.
    fn bound(
        &self,
        args: &[Operand],
        (values, or_zero): Values,
        nominal: u64,
        own: Freedom,
        is_fixed: bool,
    ) -> Result<Range, Doubt> {
        let (ty, modes) = (self.ty, self.modes(self.ty));
        let inexact = || {
            args.iter().filter_map(|arg| {
                if let Range::Within(bounds) = &arg.spread.range { Some(bounds) } else { None }
            })
        };
        if values.magnitude() == f64::INFINITY && !modes.keeps_specials {
            return Err(self.site.doubt(Freedom::Specials));
        }
        let has_minus_zero = args.iter().any(|arg| arg.ty.is_float() && arg.bits == arg.ty.sign_bit());
        let is_unsure = inexact().next().is_some() || !modes.nearest_even && self.op != Op::Convert;
        let keeps_sign = !ty.is_float()
            || values.low != 0.0
            || modes.keeps_specials && !is_unsure
            || !args[0].ty.is_float()
            || !self.is_native && !is_unsure && nominal == 0 && !has_minus_zero;
        if is_fixed && !or_zero && keeps_sign {
            return Ok(Range::Exact);
        }
        let loosest = inexact().max_by(|one, other| one.looseness().total_cmp(&other.looseness()));
        let own = self.site.doubt(if is_fixed && or_zero {
            Freedom::Flush
        } else if is_fixed {
            Freedom::ZeroSign
        } else {
            own
        });
        if ty == Scalar::Bool || !ty.is_float() && values.magnitude() > 1e15 {
            return Err(self.passed_on(loosest.map_or(own, |bounds| bounds.doubt), Effect::Tipped));
        }
        let assumes = inexact().any(|bounds| bounds.assumes);
        let mut bounds =
            Bounds { ty, values, or_zero, assumes, scale: self.scale(args, nominal), doubt: own };
        match loosest {
            Some(earlier) if !bounds.are_useful() => {
                let steps =
                    !ty.is_float() || matches!(self.op, Op::Floor | Op::Ceil | Op::Trunc | Op::RoundEven);
                let effect = if steps { Effect::Tipped } else { Effect::Grown };
                bounds.doubt = if earlier.are_useful() {
                    Doubt { effect, ..self.site.doubt(earlier.doubt.freedom) }
                } else {
                    earlier.doubt
                };
            }
            Some(earlier)
                if own.freedom == Freedom::Rounding || bounds.looseness() <= 2.0 * earlier.looseness() =>
            {
                bounds.doubt = earlier.doubt
            }
            _ => {}
        }
        Ok(Range::Within(bounds))
    }

    /// A sum that cancels keeps the scale of its terms, and a product keeps that in proportion.
    fn scale(&self, args: &[Operand], nominal: u64) -> f64 {
        let size = |arg: &Operand| number::to_f64(arg.ty, arg.bits).abs();
        let scale = |arg: &Operand| {
            if let Range::Within(bounds) = arg.spread.range { bounds.scale } else { size(arg) }
        };
        let widest = args.iter().map(scale).filter(|scale| scale.is_finite()).fold(0.0, f64::max);
        let product = || (scale(&args[0]) * size(&args[1])).max(size(&args[0]) * scale(&args[1])).min(widest);
        let inherited = match self.op {
            Op::Add | Op::Sub | Op::Neg | Op::Abs | Op::Convert => widest,
            Op::Min | Op::Max => {
                args.iter().filter(|arg| arg.spread.range != Range::Exact).map(scale).fold(0.0, f64::max)
            }
            Op::Mul => product(),
            Op::Fma => product().max(size(&args[0]) * size(&args[1])).max(scale(&args[2])),
            Op::Div => (scale(&args[0]) / size(&args[1])).min(widest),
            Op::RoundEven if self.site.op.group() == Group::Image => 255.0,
            Op::Sqrt | Op::Exp | Op::Exp2 | Op::Pow | Op::Floor | Op::Ceil | Op::Trunc | Op::RoundEven => 0.0,
            // The other functions' bounds are absolute near their zeros.
            _ => 1.0,
        };
        inherited.max(number::to_f64(self.ty, nominal).abs()).min(f64::MAX)
    }
}

impl Latitude<'_> {
    /// Whether the target is free with an instruction. sxir's own PTX never is.
    pub(crate) fn is_fast(&self, site: &Site) -> bool {
        site.floats != Floats::Strict && (self.author == Author::Tool || self.target.format != Format::Ptx)
    }

    /// Why nothing that an instruction computes is bounded.
    pub(crate) fn of_site(&self, site: &Site) -> Option<Freedom> {
        let is_relaxed = site.floats == Floats::Relaxed && self.author == Author::Tool;
        let lanes = (site.op.involves_subgroups() && !self.lanes_known).then_some(Freedom::Lanes);
        lanes.or((self.author == Author::LooseShader || is_relaxed).then_some(Freedom::Loose))
    }
}

impl Site {
    pub fn doubt(&self, freedom: Freedom) -> Doubt {
        Doubt { span: self.span, op: self.op, freedom, effect: Effect::Own }
    }
}
