//! What a device may legally leave in the buffers, with no device to ask: the step `range`, and what a dump is held against.
//!
//! An application gives each dispatch what the last one left, errors and all. So here ranges go on from one to the next.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use serde::Serialize;
use sxir_grammar::syntax::Args;
use sxir_grammar::target::{Environment, Format, Target};
use sxir_grammar::{Diagnostic, number};
use sxir_interp::{Author, Buffer, Latitude, Output, Range, Ranges};

use super::run::RESULT;
use super::show::locate;
use super::{Event, Session};
use crate::check::Case;

/// Scalars of each output that are shown, unless more are asked for.
const SHOWN: u32 = 16;

/// A dispatch that has run.
pub(super) struct Past {
    pub case: Case,
    /// The name of each buffer.
    pub names: Vec<String>,
    pub inputs: Arc<Vec<Buffer>>,
    pub outputs: Vec<Buffer>,
    /// Whether it is a `run`, and not an expression.
    pub is_kernel: bool,
}

/// An output as the last dispatch that had it left it.
pub(super) struct Outcome<'a> {
    pub output: Output,
    pub key: &'a str,
    pub reference: &'a Buffer,
}

/// One scalar's legal range.
#[derive(Clone, Debug, Serialize)]
pub struct Legal {
    pub name: String,
    pub reference: String,
    /// None if there is no bound.
    pub range: Option<[String; 2]>,
    pub or_zero: bool,
    pub freedom: Option<&'static str>,
    /// Where that comes from, or where the bound was lost.
    pub line: Option<usize>,
}

impl Outcome<'_> {
    pub fn is_named(&self, name: &str) -> bool {
        self.output.name == name || self.key == name
    }
}

impl Session {
    /// Keeps the last dispatch from now on, so that a later step can look into it.
    pub fn keep_inputs(&mut self) {
        self.keeps_inputs = true;
    }

    /// Keeps every dispatch from now on, rather than only the last.
    pub fn keep_history(&mut self) {
        (self.keeps_inputs, self.keeps_history) = (true, true);
    }

    /// What a device is taken to have run a dispatch as: the shader itself or what `sxir emit` writes, for the session's target
    /// or else for any Vulkan device.
    fn presumption(&self, case: &Case) -> (Target, Author) {
        let target = self.options.target.clone().unwrap_or(Target::spirv(Environment::default()));
        case.as_authored(&target).unwrap_or((target, Author::Sxir))
    }

    pub(super) fn presumed(&self) -> &'static str {
        match self.state.history.last().map(|last| self.presumption(&last.case)) {
            Some((_, Author::Shader | Author::LooseShader)) => {
                "for the shader's own SPIR-V on any Vulkan device"
            }
            Some((Target { format: Format::Ptx, .. }, _)) => "for sxir's PTX",
            Some((Target { is_generic: false, .. }, _)) => "for sxir's SPIR-V on that device",
            _ => "for sxir's SPIR-V on any Vulkan device",
        }
    }

    pub(super) fn outcomes(&self) -> Vec<Outcome<'_>> {
        let mut outcomes: Vec<Outcome> = Vec::new();
        for Past { case, names, outputs, .. } in &self.state.history {
            let written = case.dispatch().outputs(outputs);
            outcomes.retain(|earlier| written.iter().all(|output| names[output.buffer] != earlier.key));
            outcomes.extend(written.into_iter().map(|output| Outcome {
                key: &names[output.buffer],
                reference: &outputs[output.buffer],
                output,
            }));
        }
        // A look at a value is no output of the script.
        if self.state.history.iter().any(|past| past.is_kernel) {
            outcomes.retain(|outcome| outcome.key != RESULT);
        }
        outcomes
    }

    /// For each buffer by its name.
    pub(super) fn final_ranges(&self) -> Result<HashMap<&str, Ranges>, Diagnostic> {
        let mut known: HashMap<&str, (Ranges, &Buffer)> = HashMap::new();
        for Past { case, names, inputs, outputs, .. } in &self.state.history {
            let earlier = names.iter().zip(inputs.iter()).map(|(name, input)| {
                let (mut ranges, left) =
                    known.remove(&**name).filter(|(_, left)| left.bytes().len() == input.bytes().len())?;
                ranges.overwrite(left.bytes(), input.bytes());
                Some(ranges)
            });
            let (earlier, (target, author)) = (earlier.collect(), self.presumption(case));
            let latitude = Latitude {
                target: &target,
                author,
                lanes_known: target.format == Format::Ptx && case.settings.subgroup_size == 32,
            };
            let ranges = case.dispatch().ranges(&mut inputs.to_vec(), latitude, earlier, None)?;
            known.extend(names.iter().map(|name| &**name).zip(ranges.into_iter().zip(outputs)));
        }
        Ok(known.into_iter().map(|(name, (ranges, _))| (name, ranges)).collect())
    }

    pub(super) fn range(&mut self, args: &mut Args) -> Result<(), Diagnostic> {
        let (name, mut outcomes) = (args.optional(), self.outcomes());
        if outcomes.is_empty() {
            return Err(Diagnostic::new(
                "no dispatch has written anything yet, so there is no range to give",
            ));
        }
        if let Some(name) = name {
            let (word, names) = (
                name.symbol("a buffer's name")?,
                Vec::from_iter(outcomes.iter().map(|own| own.output.name.clone())),
            );
            outcomes.retain(|own| own.is_named(word));
            let error = Diagnostic::at(name.span, format!("`{word}` is not among the outputs"));
            outcomes.first().ok_or_else(|| error.choices(word, names.iter().map(|name| &**name)))?;
        }
        let (ranges, most) =
            (self.final_ranges()?, args.option("count").map_or(Ok(SHOWN), |count| count.u32())?);
        let (mut text, mut listed) = (format!("; {}\n", self.presumed()), Vec::new());
        for Outcome { output, key, reference } in outcomes {
            let first = args
                .option("at")
                .map(|path| locate(&output.shape, path))
                .transpose()?
                .map_or(0, |located| located.first);
            let (mut counts, mut rows, mut ordinal) = ([0u64; 3], Vec::new(), 0);
            output.shape.each(|ty, offset| {
                let byte = output.offset as usize + offset;
                let (range, bits) = (ranges[key].of(ty, byte), reference.get(ty, byte));
                counts[match range {
                    Range::Exact => 0,
                    Range::Within(bounds) if bounds.are_useful() => 1,
                    _ => 2,
                }] += 1;
                if (first..first + u64::from(most)).contains(&ordinal) {
                    rows.push((
                        self.legal(
                            format!("{}{}", output.name, output.shape.path(ordinal)),
                            number::format(ty, bits),
                            range,
                        ),
                        describe(range, bits),
                    ));
                }
                ordinal += 1;
            });
            let widths = [|own: &Legal| own.name.len(), |own: &Legal| own.reference.len()]
                .map(|width| rows.iter().map(|(own, _)| width(own)).max().unwrap_or(0));
            let _ = writeln!(
                text,
                "; `{}`: {} exact, {} bounded, {} with no useful bound",
                output.name, counts[0], counts[1], counts[2]
            );
            for (legal, range) in rows {
                let why = legal.freedom.map(|freedom| {
                    format!(
                        "  ({freedom}{})",
                        legal.line.map(|line| format!(", line {line}")).unwrap_or_default()
                    )
                });
                let _ = writeln!(
                    text,
                    "; {:2$}  {:>3$}  {range}{why}",
                    legal.name,
                    legal.reference,
                    widths[0],
                    widths[1],
                    why = why.unwrap_or_default()
                );
                listed.push(legal);
            }
        }
        self.events.extend([Event::Shown(text), Event::Ranged(listed)]);
        Ok(())
    }

    fn legal(&self, name: String, reference: String, range: Range) -> Legal {
        let (ends, or_zero) = match range {
            Range::Exact => (Some([reference.clone(), reference.clone()]), false),
            Range::Within(bounds) => {
                (Some(bounds.ends().map(|end| number::format(bounds.ty, end))), bounds.is_flushed(0))
            }
            Range::Open(_) => (None, false),
        };
        let line = range.doubt().and_then(|doubt| self.sources.position(doubt.span)).map(|(line, _)| line);
        Legal {
            name,
            reference,
            range: ends,
            or_zero,
            freedom: range.doubt().map(|doubt| doubt.freedom.name()),
            line,
        }
    }
}

fn describe(range: Range, reference: u64) -> String {
    match range {
        Range::Exact => "exact".to_owned(),
        Range::Within(bounds) => match bounds.ends().map(|end| number::distance(bounds.ty, end, reference)) {
            [below, above] if below + above > 0 && bounds.ty.is_float() => {
                format!("{bounds}: -{below} to +{above} ulp")
            }
            _ => bounds.to_string(),
        },
        Range::Open(_) => "any value".to_owned(),
    }
}
