//! Where a target may legally differ from the reference, and the record of a run that followed that.
//!
//! The rules are those of Vulkan's "SPIR-V Environment" appendix and of the PTX manual, for the code that
//! sxir emits: there, strict composite operations have been expanded to their recipes, so only primitives
//! are left to differ.

use sxir_grammar::target::{Format, Target};
use sxir_grammar::{Floats, Group, Op, Scalar, Span};

use crate::program::{Geometry, Site};

#[derive(Clone, Copy)]
pub struct Latitude<'a> {
    pub target: &'a Target,
    /// Whether the device is known to fill its subgroups in order of `local-index`, as the reference does.
    pub lanes_known: bool,
    pub author: Author,
}

/// Who wrote the code that the target ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    Sxir,
    /// It is the SPIR-V that the module was imported from, and is held only to SPIR-V's own rules.
    Shader,
    /// The same, where that SPIR-V has a freedom that the module does not record, such as 16-bit integers for 32.
    LooseShader,
    /// Someone else's pass, whose result the interpreter ran. It has only the freedom that the module gave.
    Tool,
}

impl Latitude<'_> {
    pub(crate) const ATOMIC_ORDER: &'static str = "the order of atomics is not fixed";
    pub(crate) const FLOAT_ATOMIC: &'static str =
        "a float atomic may come in any order, and may flush denormals";
    pub(crate) const NAN_BITS: &'static str = "the bits of a NaN are not fixed";
    pub(crate) const CACHED: &'static str =
        "a uniform or texture need not show what the same dispatch writes";
    const FAST: &'static str = "`:floats fast` lets a compiler rewrite it";
    const LANES: &'static str = "which invocations share a subgroup on this device is not known";

    /// Why the target may not give `result` for a primitive of the instruction at `site`.
    pub(crate) fn of_primitive(
        &self,
        site: &Site,
        op: Op,
        args: [(Scalar, u64); 3],
        result: (Scalar, u64),
    ) -> Option<&'static str> {
        if site.op.involves_subgroups() && !self.lanes_known {
            return Some(Self::LANES);
        }
        if self.author == Author::LooseShader {
            return Some(
                "the shader's own SPIR-V leaves more open than the module says, such as its precision",
            );
        }
        let is_negative = |&(ty, bits): &(Scalar, u64)| ty.to_i128(bits) < 0;
        if self.author == Author::Shader && op == Op::Rem && args.iter().any(is_negative) {
            return Some("Vulkan leaves the remainder of a negative number open");
        }
        let floats = || args.into_iter().chain([result]).filter(|(ty, _)| ty.is_float());
        if op == Op::Select || floats().next().is_none() {
            return None;
        }
        if op == Op::Bitcast {
            return floats().any(|(ty, bits)| ty.is_nan(bits)).then_some(Self::NAN_BITS);
        }
        if op.is_transcendental() {
            return Some("its accuracy is the target's own");
        }
        if self.author == Author::Tool {
            return (site.floats != Floats::Strict).then_some(Self::FAST);
        }
        if self.target.format == Format::Ptx {
            return None;
        }
        let is_formula =
            op != site.op && !matches!(site.op.group(), Group::Comparison) && site.op != Op::Clamp;
        match (op, site.op) {
            _ if site.op.group() == Group::Image => {
                return Some("the precision of texels and filters is the device's own");
            }
            _ if site.floats != Floats::Strict => return Some(Self::FAST),
            _ if self.author == Author::Shader && is_formula => {
                return Some("SPIR-V lets a driver rewrite its formula");
            }
            (Op::Div | Op::Sqrt, _) => {
                return Some("Vulkan allows division and square roots an error of a few ulp");
            }
            (Op::Fma, _) => return Some("Vulkan does not promise that `fma` is fused"),
            (_, Op::PackHalf2x16 | Op::QuantizeF16) => return Some("Vulkan lets it round either way"),
            _ => {}
        }
        // No float mode reaches the extended instructions that these become.
        let is_rounding = matches!(op, Op::Floor | Op::Ceil | Op::Trunc | Op::RoundEven);
        let is_extended =
            is_rounding || matches!(op, Op::Abs | Op::Min | Op::Max) || site.op == Op::UnpackHalf2x16;
        let rounds = matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Convert) && result.0.is_float();
        if rounds && !self.target.modes(result.0).nearest_even {
            return Some("the device does not promise to round to nearest");
        }
        floats().find_map(|(ty, bits)| {
            let (modes, magnitude) = (self.target.modes(ty), bits & !ty.sign_bit());
            // The least normal number counts, since it may be a denormal rounded up.
            if (1..=1 << ty.fraction_bits()).contains(&magnitude)
                && (!modes.keeps_denormals || is_rounding || site.op == Op::UnpackHalf2x16)
            {
                Some("the device may flush denormals to zero")
            } else if (magnitude >= ty.infinity() || bits == ty.sign_bit())
                && (!modes.keeps_specials || is_extended)
            {
                Some("the device need not keep NaN, infinity or -0 here")
            } else {
                None
            }
        })
    }

    /// Why the target may not give the same result for a subgroup primitive.
    pub(crate) fn of_exchange(
        &self,
        reduces_floats: bool,
        is_whole_workgroup: bool,
        may_be_apart: bool,
    ) -> Option<&'static str> {
        if !self.lanes_known {
            Some(Self::LANES)
        } else if may_be_apart || !self.target.reconverges && !is_whole_workgroup {
            Some("the device does not promise which lanes are together here")
        } else {
            (reduces_floats && self.target.format != Format::Ptx)
                .then_some("Vulkan leaves the order and accuracy of a float reduction open")
        }
    }
}

/// An instruction where a device may legally part from the reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Doubt {
    pub span: Span,
    pub op: Op,
    pub reason: &'static str,
}

/// The store that last wrote a scalar.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Writer {
    pub span: Span,
    pub invocation: String,
}

/// For each scalar of a dispatch's buffers: who wrote it, and whether a device may differ on it.
pub struct Trace {
    pub(crate) records: Vec<Record>,
    pub(crate) doubts: Vec<Doubt>,
    pub(crate) spans: Vec<Span>,
    pub(crate) geometry: Geometry,
}

impl Trace {
    pub fn doubt(&self, buffer: usize, ty: Scalar, offset: usize) -> Option<Doubt> {
        let mark = self.records[buffer].mark(offset, ty.bytes() as usize);
        Some(self.doubts[(mark as usize).checked_sub(1)?])
    }

    pub fn writer(&self, buffer: usize, offset: usize) -> Option<Writer> {
        let record = &self.records[buffer];
        let written = record.cells.get(offset / record.granule).filter(|written| written.site != 0)?;

        let invocation = self.geometry.describe(written.lane as u32);
        Some(Writer { span: self.spans[written.site as usize], invocation })
    }
}

/// What is known of one memory. Only a buffer that the kernel writes has cells.
pub(crate) struct Record {
    /// Bytes to a cell: the narrowest access, or a word.
    granule: usize,
    cells: Vec<Written>,
    /// A mark on all of it.
    pub stuck: u32,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Written {
    pub mark: u32,
    pub site: u32,
    /// Counted through the whole dispatch.
    pub lane: u64,
}

impl Default for Record {
    fn default() -> Self {
        Self { granule: 4, cells: Vec::new(), stuck: 0 }
    }
}

impl Record {
    pub fn narrow_to(&mut self, bytes: usize) {
        self.granule = self.granule.min(bytes);
    }

    pub fn cover(&mut self, bytes: usize) {
        self.cells.resize(bytes.div_ceil(self.granule), Written::default());
    }

    pub fn is_written(&self) -> bool {
        !self.cells.is_empty()
    }

    fn range(&self, offset: usize, bytes: usize) -> std::ops::Range<usize> {
        offset / self.granule..(offset + bytes).div_ceil(self.granule)
    }

    pub fn mark(&self, offset: usize, bytes: usize) -> u32 {
        let own =
            self.cells.get(self.range(offset, bytes)).into_iter().flatten().map(|written| written.mark).max();
        own.filter(|&mark| mark != 0).unwrap_or(self.stuck)
    }

    pub fn write(&mut self, offset: usize, bytes: usize, written: Written) {
        let range = self.range(offset, bytes);
        self.cells[range].fill(written);
    }
}
