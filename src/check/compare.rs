//! Gives each output scalar its verdict, and explains the first under each.

use std::collections::BTreeMap;

use sxir_grammar::{Diagnostic, Scalar, Severity, SourceLanguage, Span, count, number};
use sxir_interp::{Bounds, Buffer, Doubt, Freedom, Output, Range, Ranges, Writer};

use super::{Used, Verdict};

/// Mismatches that are listed for one dispatch.
const SHOWN: usize = 4;
/// A difference of more than this is no longer worth giving in ulp.
pub(crate) const MOST_ULPS: u64 = 1 << 20;

/// The note for a mismatch that rests on what a compiler is taken to do with arithmetic that is not strict.
pub(super) fn assumption(language: SourceLanguage) -> String {
    let assumed = "this assumes that arithmetic which is not strict is only fused, reordered, factored, distributed or given reciprocals";
    if language == SourceLanguage::Wgsl {
        assumed.to_owned()
    } else {
        format!("{assumed}; `precise` or `:floats strict` would settle it")
    }
}

/// One scalar on which a device and the reference differ.
#[derive(Clone)]
pub(super) struct Difference {
    name: String,
    pub buffer: usize,
    pub ty: Scalar,
    pub byte: usize,
    found: u64,
    pub wanted: u64,
    range: Range,
    pub writer: Option<Writer>,
}

/// What has been found in some outputs so far.
pub(crate) struct Findings<'a> {
    verdict: &'a mut Verdict,
    /// The greatest difference under each freedom.
    permitted: BTreeMap<Freedom, (Difference, Bounds)>,
    /// By the freedom that leaves them so, since each has its own remedy.
    undecided: BTreeMap<Freedom, Undecided>,
    mismatches: Vec<Difference>,
    /// The language that advice is given in.
    language: SourceLanguage,
}

/// The outputs that one freedom leaves undecided.
struct Undecided {
    first: Difference,
    doubt: Doubt,
    outputs: u64,
}

pub(crate) fn differ(output: &Output, theirs: &Buffer, ours: &Buffer) -> bool {
    let mut test =
        |ty: Scalar, byte| if ty.same(theirs.get(ty, byte), ours.get(ty, byte)) { Ok(()) } else { Err(()) };
    theirs != ours && output.shape.try_each(output.offset, &mut test).is_err()
}

impl<'a> Findings<'a> {
    pub fn new(verdict: &'a mut Verdict) -> Self {
        Self {
            verdict,
            permitted: BTreeMap::new(),
            undecided: BTreeMap::new(),
            mismatches: Vec::new(),
            language: SourceLanguage::Sexp,
        }
    }

    /// There must be ranges if they [`differ`].
    pub fn add(&mut self, output: &Output, theirs: &Buffer, ours: &Buffer, ranges: Option<&Ranges>) {
        let Some(ranges) = ranges.filter(|_| theirs != ours) else {
            return self.verdict.same += output.shape.scalar_count();
        };
        self.language = ranges.language;
        let mut ordinals = 0..;
        output.shape.each(|ty, offset| {
            let (byte, ordinal) = (output.offset as usize + offset, ordinals.next().unwrap_or_default());
            let (found, wanted) = (theirs.get(ty, byte), ours.get(ty, byte));
            if ty.same(found, wanted) {
                return self.verdict.same += 1;
            }
            let range = ranges.of(ty, byte);
            self.judge(range, found, wanted, || {
                let name = format!("{}{}", output.name, output.shape.path(ordinal));
                Difference {
                    name,
                    buffer: output.buffer,
                    ty,
                    byte,
                    found,
                    wanted,
                    range,
                    writer: ranges.writer(byte),
                }
            });
        });
    }

    fn judge(&mut self, range: Range, found: u64, wanted: u64, describe: impl Fn() -> Difference) {
        match range {
            Range::Within(bounds)
                if bounds.is_flushed(found) || bounds.holds(found) && bounds.are_useful() =>
            {
                let freedom = if bounds.is_flushed(found) { Freedom::Flush } else { bounds.doubt.freedom };
                let (used, ulps) = (
                    self.verdict.freedoms.entry(freedom.name()).or_default(),
                    number::distance(bounds.ty, found, wanted),
                );
                if used.outputs == 0 || ulps > used.ulps {
                    self.permitted.insert(freedom, (describe(), bounds));
                }
                used.add(&Used { outputs: 1, ulps });
                self.verdict.permitted += 1;
            }
            Range::Within(Bounds { doubt, .. }) | Range::Open(doubt) if range.allows(found, wanted) => {
                let first = || Undecided { first: describe(), doubt, outputs: 0 };
                self.undecided.entry(doubt.freedom).or_insert_with(first).outputs += 1;
                self.verdict.undecided += 1;
            }
            _ => {
                self.mismatches.extend((self.mismatches.len() < SHOWN).then(describe));
                self.verdict.mismatch += 1;
            }
        }
    }

    /// The difference that most needs explaining.
    pub(super) fn worst(&self) -> Option<Difference> {
        let lesser = self
            .undecided
            .values()
            .map(|undecided| &undecided.first)
            .chain(self.permitted.values().map(|(greatest, _)| greatest));
        self.mismatches.iter().chain(lesser).next().cloned()
    }

    /// `otherwise` is the place for an output that nothing writes.
    pub fn explain(&self, otherwise: Span) -> Vec<Diagnostic> {
        let (device, warning) =
            (&self.verdict.device, |message: String| Diagnostic::new(message).severity(Severity::Warning));
        let permitted = self.permitted.iter().map(|(freedom, (greatest, bounds))| {
            let Used { outputs, ulps } = self.verdict.freedoms[freedom.name()];
            let [found, wanted] =
                [greatest.found, greatest.wanted].map(|bits| number::to_f64(bounds.ty, bits));
            let size = match ulps {
                _ if matches!(freedom, Freedom::Flush | Freedom::ZeroSign) => String::new(),
                _ if !bounds.ty.is_float() => format!(", by up to {ulps}"),
                ..MOST_ULPS => format!(", up to {ulps} ulp"),
                _ => format!(", by as much as {:?}", (found - wanted).abs() as f32),
            };
            warning(format!(
                "permitted: {}{size}, in {} on {device}",
                freedom.name(),
                count(outputs, "output")
            ))
            .label(bounds.doubt.span, Doubt { freedom: *freedom, ..bounds.doubt }.explain())
            .note(greatest.describe(device))
            .note(format!("to be rid of it, {}", freedom.remedy_in(self.language)))
        });
        let undecided = self.undecided.values().map(|Undecided { first, doubt, outputs }| {
            warning(format!("undecided: {}", first.describe(device)))
                .label(doubt.span, doubt.explain())
                .note(format!("that leaves {} undecided", count(*outputs, "output")))
                .note(format!("to settle it, {}", doubt.freedom.remedy_in(self.language)))
        });
        let mismatch = self.mismatches.split_first().map(|(first, others)| {
            let (span, label) = match &first.writer {
                Some(writer) => (writer.span, format!("stored here by {}", writer.description)),
                None => (otherwise, "on the reference, nothing in this dispatch writes it".to_owned()),
            };
            let mut failure = Diagnostic::new(format!("mismatch: {}", first.describe(device)))
                .severity(Severity::Failure)
                .label(span, label);
            failure.notes.extend(others.iter().map(|other| other.describe(device)));
            let assumes = |own: &Difference| {
                own.range.assumes() || own.writer.as_ref().is_some_and(|writer| writer.assumes)
            };
            failure = failure.note(format!(
                "that makes {} outside what the target allows, which is a miscompile",
                count(self.verdict.mismatch, "output")
            ));
            if self.mismatches.iter().all(assumes) {
                failure.notes.push(assumption(self.language));
            }
            failure
        });
        permitted.chain(undecided).chain(mismatch).collect()
    }
}

impl Difference {
    fn describe(&self, device: &str) -> String {
        let (found, wanted) = (exactly(self.ty, self.found), exactly(self.ty, self.wanted));
        let legal = if let Range::Within(bounds) = self.range {
            format!("; it may be {bounds}")
        } else {
            String::new()
        };
        format!("`{}` is {found} on {device}, but {wanted} on the reference{legal}", self.name)
    }
}

/// A float with its bits, since two that differ may look alike.
pub(super) fn exactly(ty: Scalar, bits: u64) -> String {
    let (text, width) = (number::format(ty, bits), 2 + 2 * ty.bytes() as usize);
    if ty.is_float() && !ty.is_nan(bits) { format!("{text} ({bits:#0width$x})") } else { text }
}
