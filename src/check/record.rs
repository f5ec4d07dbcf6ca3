//! What devices made of a script's dispatches, as a file that can be judged on another machine.
//!
//! Users keep these files, so the format is spelt out here and borrows no other type's. `docs/verdicts.md` describes it.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sxir_grammar::print::{self, Style};
use sxir_grammar::target::{Environment, FloatModes, Format, Target};
use sxir_grammar::{Diagnostic, Severity};
use sxir_interp::{Author, Buffer, Settings};

use super::{Case, Run};

const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    #[serde(rename = "sxir-record")]
    version: u32,
    pub dispatches: Vec<Dispatched>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dispatched {
    kernel: String,
    groups: [u32; 3],
    /// The CRC-32 of the module's text, and of each buffer beforehand.
    module: u32,
    inputs: BTreeMap<String, u32>,
    runs: Vec<Recorded>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Recorded {
    device: String,
    description: String,
    code: Code,
    /// The widths of float that had each mode.
    nearest_even: Vec<u32>,
    keeps_denormals: Vec<u32>,
    keeps_specials: Vec<u32>,
    reconverges: bool,
    subgroup_size: u32,
    lanes_known: bool,
    /// Each buffer that changed, in base 64.
    outputs: BTreeMap<String, String>,
}

/// What the device was given.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Code {
    Spirv,
    OriginalSpirv,
    RelaxedOriginalSpirv,
    Ptx,
    RewrittenPtx,
}

const WIDTHS: [u32; 3] = [16, 32, 64];

impl Record {
    pub fn new(dispatches: Vec<Dispatched>) -> Self {
        Self { version: VERSION, dispatches }
    }

    pub fn text(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key is a string") + "\n"
    }

    pub fn read(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Head {
            #[serde(rename = "sxir-record")]
            version: u32,
        }
        let (text, damaged) = (text.trim_start_matches('\u{feff}'), |error| {
            format!("it is not a record, or is damaged: {error}")
        });
        match serde_json::from_str::<Head>(text).map_err(damaged)?.version {
            VERSION => serde_json::from_str(text).map_err(damaged),
            newer => Err(format!("it is a record of version {newer}, which needs a newer sxir")),
        }
    }
}

impl Dispatched {
    /// `names` has one for each of the `inputs`.
    pub fn new(case: &Case, names: &[String], inputs: &[Buffer], runs: &[Run]) -> Self {
        let recorded = runs.iter().map(|run| {
            let widths = |has: fn(FloatModes) -> bool| {
                WIDTHS
                    .into_iter()
                    .zip(run.target.float_modes)
                    .filter(|&(_, modes)| has(modes))
                    .map(|(width, _)| width)
                    .collect()
            };
            let changed =
                names.iter().zip(inputs).zip(&run.outputs).filter(|((_, input), output)| input != output);
            Recorded {
                device: run.device.clone(),
                description: run.description.clone(),
                code: match (run.author, run.target.format) {
                    (Author::Shader, _) => Code::OriginalSpirv,
                    (Author::LooseShader, _) => Code::RelaxedOriginalSpirv,
                    (Author::Tool, _) => Code::RewrittenPtx,
                    (Author::Sxir, Format::Ptx) => Code::Ptx,
                    (Author::Sxir, Format::Spirv(_)) => Code::Spirv,
                },
                nearest_even: widths(|modes| modes.nearest_even),
                keeps_denormals: widths(|modes| modes.keeps_denormals),
                keeps_specials: widths(|modes| modes.keeps_specials),
                reconverges: run.target.reconverges,
                subgroup_size: run.subgroup_size,
                lanes_known: run.lanes_known,
                outputs: changed
                    .map(|((name, _), output)| (name.clone(), BASE64_STANDARD.encode(output.bytes())))
                    .collect(),
            }
        });
        Self {
            kernel: case.module.funcs[case.kernel].name.clone(),
            groups: case.groups,
            module: crc32fast::hash(print::module(&case.module, Style::Flat).unwrap_or_default().as_bytes()),
            inputs: names
                .iter()
                .cloned()
                .zip(inputs.iter().map(|input| crc32fast::hash(input.bytes())))
                .collect(),
            runs: recorded.collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Its runs, if they were of this very dispatch, and a warning if the module may not have been the same. `label` heads
    /// each device's name.
    pub fn runs(
        &self,
        label: &str,
        case: &Case,
        names: &[String],
        inputs: &[Buffer],
    ) -> Result<(Vec<Run>, Option<Diagnostic>), String> {
        let now = Self::new(case, names, inputs, &[]);
        if (&now.kernel, now.groups) != (&self.kernel, self.groups) {
            return Err(format!(
                "it ran `{}` in {:?} workgroups, but this runs `{}` in {:?}",
                self.kernel, self.groups, now.kernel, now.groups
            ));
        }
        if let Some(name) = now
            .inputs
            .keys()
            .chain(self.inputs.keys())
            .find(|&name| now.inputs.get(name) != self.inputs.get(name))
        {
            return Err(format!("it was made with other data in `{name}`"));
        }
        let runs =
            self.runs.iter().map(|recorded| recorded.run(label, names, inputs)).collect::<Result<_, _>>()?;
        let warning = Diagnostic::at(case.span, format!("the module is not the one that `{label}` was recorded with"))
            .note("if it has been edited, record again, since a mismatch then means nothing; another version of sxir or of its compiler also does this");
        Ok((runs, (now.module != self.module).then(|| warning.severity(Severity::Warning))))
    }
}

impl Recorded {
    fn run(&self, label: &str, names: &[String], inputs: &[Buffer]) -> Result<Run, String> {
        let outputs = names.iter().zip(inputs).map(|(name, input)| {
            let Some(text) = self.outputs.get(name) else { return Ok(input.clone()) };
            let bytes = BASE64_STANDARD.decode(text).ok().filter(|bytes| bytes.len() == input.bytes().len());
            bytes
                .map(|bytes| Buffer::from(&bytes[..]))
                .ok_or_else(|| format!("what it has for `{name}` is damaged"))
        });
        if !Settings::is_subgroup_size(self.subgroup_size) {
            return Err(format!("no subgroup has {} lanes", self.subgroup_size));
        }
        let (spirv, ptx) = (Target::spirv(Environment::default()), Target::ptx());
        let (base, author) = match self.code {
            Code::Spirv => (spirv, Author::Sxir),
            Code::OriginalSpirv => (spirv, Author::Shader),
            Code::RelaxedOriginalSpirv => (spirv, Author::LooseShader),
            Code::Ptx => (ptx, Author::Sxir),
            Code::RewrittenPtx => (ptx, Author::Tool),
        };
        let float_modes = WIDTHS.map(|width| FloatModes {
            nearest_even: self.nearest_even.contains(&width),
            keeps_denormals: self.keeps_denormals.contains(&width),
            keeps_specials: self.keeps_specials.contains(&width),
        });
        Ok(Run {
            device: format!("{label}:{}", self.device),
            description: self.description.clone(),
            target: Target { float_modes, reconverges: self.reconverges, ..base },
            author,
            subgroup_size: self.subgroup_size,
            lanes_known: self.lanes_known,
            outputs: outputs.collect::<Result<_, _>>()?,
        })
    }
}
