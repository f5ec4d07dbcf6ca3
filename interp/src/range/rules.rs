//! What a target is free to do with one primitive, by Vulkan's appendix "SPIR-V Environment" and the PTX manual.
//!
//! sxir spells a strict instruction out as its recipe, so that only the primitives are left to differ. Any other reaches the
//! driver whole.

use sxir_grammar::target::{FloatModes, Format};
use sxir_grammar::{Floats, Group, Op, Scalar};

use super::accuracy::symmetric;
use super::formula::{Formula, Precision};
use super::interval::{Interval, epsilon, least_normal};
use super::primitive::Values;
use super::{Author, Doubt, Effect, Freedom, Latitude, Operand, Range};
use crate::program::Site;
use crate::scalar::{self, Function};

/// What a target may do with one step.
pub(crate) struct Rules<'a> {
    pub(super) latitude: Latitude<'a>,
    pub(super) site: &'a Site,
    pub(super) op: Op,
    pub(super) ty: Scalar,
    pub(super) function: Function,
    /// Whether the target is given the instruction itself, rather than the strict primitives of its recipe.
    pub(super) is_native: bool,
    /// Whether it is held to IEEE 754.
    pub(super) is_ieee: bool,
    /// Why it may be rewritten, if it may.
    pub(super) free: Option<Freedom>,
    /// Whether its f32 arithmetic may be done in 16 bits.
    pub(super) is_relaxed: bool,
    /// For its operands, and for its result.
    modes: [(FloatModes, Precision); 2],
    /// Whether a later instruction may be merged with it.
    pub feeds_free: bool,
    /// Whether its first two operands are one value.
    pub has_twins: bool,
}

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
        let modes = [(FloatModes::default(), Precision::default()); 2];
        let mut rules = Self {
            latitude,
            site,
            op,
            ty,
            function,
            is_native,
            is_ieee,
            free,
            is_relaxed: is_fast && site.floats == Floats::Relaxed,
            modes,
            feeds_free: false,
            has_twins: false,
        };
        rules.modes = [from, ty].map(|ty| {
            let modes = rules.find_modes(ty);
            (modes, Precision::new(rules.computed_as(ty), modes))
        });
        rules
    }

    /// The narrowest type in which the target may do this primitive's arithmetic on `ty`.
    #[inline]
    pub(super) fn computed_as(&self, ty: Scalar) -> Scalar {
        if self.is_relaxed && ty == Scalar::F32 { Scalar::F16 } else { ty }
    }

    /// Whether exact operands give an exact result, whatever they are.
    pub fn is_plain(latitude: Latitude, site: &Site, op: Op, [from, ty]: [Scalar; 2]) -> bool {
        latitude.of_site(site).is_none()
            && !from.is_float()
            && !ty.is_float()
            && (op, latitude.author) != (Op::Rem, Author::Shader)
    }

    /// What is open about an instruction that a driver is given whole.
    pub(super) fn exceptions(&self, values: &[Values]) -> Option<Freedom> {
        match (self.site.op, self.op) {
            _ if !self.is_native => None,
            (op, _) if op.group() == Group::Image && op.samples() => Some(Freedom::Texels),
            (op, Op::Pow) if op.group() == Group::Image => Some(Freedom::Texels),
            (Op::Determinant | Op::Inverse, _) => Some(Freedom::Domain),
            (Op::Smoothstep, Op::Div) => (values[1].0.low <= 0.0).then_some(Freedom::Domain),
            // GLSL.std.450 leaves the result open if the exponent alone is out of range. The recipe then scales by one of these.
            (Op::Ldexp, Op::Mul) => {
                let least = least_normal(self.ty);
                [2.0 / least, 2.0 * least / epsilon(self.ty)]
                    .contains(&values[1].0.low)
                    .then_some(Freedom::Domain)
            }
            (Op::Round, Op::Le) => values[0].0.meets(values[1].0).then_some(Freedom::Tie),
            (op, Op::RoundEven) if op.group() == Group::Conversion => {
                let Interval { low, high } = values[0].0;
                (low.fract().abs() == 0.5 || high.fract().abs() == 0.5).then_some(Freedom::Tie)
            }
            _ => None,
        }
    }

    #[inline]
    pub(super) fn modes(&self, ty: Scalar) -> FloatModes {
        self.modes[usize::from(ty == self.ty)].0
    }

    /// The modes that bind this primitive. Few reach the extended instructions.
    fn find_modes(&self, ty: Scalar) -> FloatModes {
        let every = FloatModes { nearest_even: true, keeps_denormals: true, keeps_specials: true };
        // No mode is specified for atomics or for a subgroup's sum or product, nor for reduced precision.
        if matches!(self.free, Some(Freedom::AtomicSum | Freedom::Reduction)) || self.computed_as(ty) != ty {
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
            || matches!(self.op, Op::Abs | Op::Min | Op::Max | Op::Fma | Op::Select)
            || self.is_native && site != self.op && site.group() != Group::Comparison;
        // AMD's own instruction keeps its result below 1, where `x - floor(x)` would round up to 1.
        let is_native_fract = self.is_native && site == Op::Fract;
        let may_flush = is_loose
            || is_function
            || is_native_fract
            || self.op == Op::Div
            || site.group() == Group::Subgroup;
        FloatModes {
            nearest_even: modes.nearest_even && !(is_loose || is_native_fract),
            keeps_denormals: modes.keeps_denormals && !may_flush,
            keeps_specials: modes.keeps_specials
                && !(is_loose || is_extended || self.free.is_some() || self.latitude.is_fast(self.site)),
        }
    }

    /// Whether it is a conversion that a compiler may leave out, since in real arithmetic it does nothing.
    pub(super) fn may_vanish(&self) -> bool {
        self.site.op == Op::Convert && self.latitude.is_fast(self.site)
    }

    /// The freedom that it has by its own inaccuracy.
    pub(super) fn freedom(&self, from: Scalar) -> Freedom {
        match self.op {
            _ if self.is_relaxed => Freedom::Relaxed,
            op if op.is_transcendental() => Freedom::Function,
            _ if self.is_ieee || !from.is_float() => Freedom::Rounding,
            Op::Div => Freedom::Division,
            Op::Sqrt => Freedom::Root,
            Op::Fma => Freedom::Unfused,
            _ => Freedom::Rounding,
        }
    }

    /// How an operand was computed, if a compiler could rewrite that together with this primitive.
    /// The error of a relaxed formula is known only at its own precision, so other instructions use its bounds.
    pub(super) fn formula_of(&self, arg: &Operand) -> Option<Formula> {
        arg.spread.formula.filter(|formula| formula.is_relaxed == self.is_relaxed)
    }

    /// What it may see of each operand.
    pub(super) fn operand_values(&self, args: &[Operand]) -> [Values; 3] {
        let mut values = [(Interval::ZERO, false); 3];
        for (values, arg) in values.iter_mut().zip(args) {
            *values = self.values(arg);
        }
        // Vulkan defines these as a product with a "correctly rounded" constant, which is either neighbouring float.
        let factor = match self.site.op {
            Op::Radians if self.is_native => Interval::point(1f64.to_radians()),
            Op::Degrees if self.is_native => Interval::point(1f64.to_degrees()),
            _ => return values,
        };
        values[1].0 = symmetric(factor, factor.outward(self.computed_as(self.ty)));
        values
    }

    /// What it may see of an operand: a number before it was rounded, or one that has been narrowed or flushed.
    pub(super) fn values(&self, arg: &Operand) -> Values {
        let (mut values, or_zero) = match (arg.spread.range, self.formula_of(arg)) {
            (Range::Within(bounds), Some(formula))
                if self.free.is_none() && self.latitude.is_fast(self.site) =>
            {
                (formula.values(self.precision(arg.ty)).0.hull(bounds.values), bounds.or_zero)
            }
            (Range::Within(bounds), _) => (bounds.values, bounds.or_zero),
            _ => (Interval::of(arg.ty, arg.bits), false),
        };
        if self.computed_as(arg.ty) != arg.ty && !values.low.is_nan() {
            values = values.outward(self.computed_as(arg.ty));
        }
        (values, or_zero || self.flushes(arg.ty, values))
    }

    #[inline]
    pub(super) fn flushes(&self, ty: Scalar, values: Interval) -> bool {
        !self.modes(ty).keeps_denormals && values.has_denormals(self.computed_as(ty))
    }

    pub(super) fn precision(&self, ty: Scalar) -> Precision {
        self.modes[usize::from(ty == self.ty)].1
    }
}

impl Latitude<'_> {
    /// Whether the target is free with an instruction. sxir's own PTX never is.
    pub(crate) fn is_fast(&self, site: &Site) -> bool {
        site.floats != Floats::Strict && (self.author == Author::Tool || self.target.format != Format::Ptx)
    }

    /// Why nothing that an instruction computes is bounded. A tool may spread relaxed precision to other instructions.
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
