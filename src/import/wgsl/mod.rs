//! WGSL to a module, by way of the SPIR-V that naga makes of it.
//!
//! Most of what WGSL promises beyond SPIR-V is spelt out as code: division and conversions are defined, and variables start as
//! zeros. Bounds are different, since WGSL keeps an access out of bounds safe but does not say what it does. So each shader is
//! compiled twice:
//!
//! - The module comes from a build with no bounds checks, so that the reference reports such an access. Its entry points are
//!   `:robust`, which has the emitters put the checks in.
//! - The shader's own SPIR-V, which goes to devices and tools, is a build with naga's checks.
//!
//! `names` keeps the names of `let`s in both, and `layout` makes workgroup memory valid for Vulkan.

mod layout;
mod names;

use std::sync::Arc;

use naga::back::{PipelineConstants, pipeline_constants, spv};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use rspirv::binary::Assemble;
use rspirv::dr;
use rspirv::spirv::Word as Id;
use sxir_grammar::{Diagnostic, SourceLanguage, Sources, Span};

use super::spirv::{self, Origin};
use super::{Errors, Options, Shader, Source};

/// From SPIR-V 1.5, Vulkan forbids the explicit layouts that naga gives to the types of local and private variables.
const MAX_MINOR_VERSION: u8 = 4;

const CHECKED: BoundsCheckPolicies = BoundsCheckPolicies {
    index: BoundsCheckPolicy::Restrict,
    buffer: BoundsCheckPolicy::Restrict,
    // naga 31 makes invalid code to restrict unsigned coordinates, and WGSL allows either policy.
    image_load: BoundsCheckPolicy::ReadZeroSkipWrite,
    binding_array: BoundsCheckPolicy::Unchecked,
};

pub(super) fn import(source: &Source, options: &Options, sources: &mut Sources) -> Result<Shader, Errors> {
    let text = sources.slice(source.text);
    let parsed = Parsed::new(source, text, options)?;
    let unchecked = parsed.to_spirv(BoundsCheckPolicies::default())?;
    let checked = parsed.to_spirv(CHECKED)?;

    let origin = Origin::Source(source.name.to_owned(), source.text);
    let settings = spirv::Settings { name: source.name, entry: options.entry.as_deref(), is_wgsl: true };
    let is_same = checked == unchecked;
    let mut shader = spirv::import(unchecked, &origin, settings, sources)?;
    if !is_same {
        shader.original = spirv::import(checked, &origin, settings, sources)?.original;
    }
    for entry in Arc::make_mut(&mut shader.module).funcs.values_mut().filter_map(|func| func.entry.as_mut()) {
        entry.is_robust = true;
        entry.language = SourceLanguage::Wgsl;
    }
    Ok(shader)
}

/// A valid shader whose `override`s have their values.
struct Parsed<'a> {
    source: &'a Source<'a>,
    text: &'a str,
    options: &'a Options,
    module: naga::Module,
    info: ModuleInfo,
}

impl<'a> Parsed<'a> {
    fn new(source: &'a Source<'a>, text: &'a str, options: &'a Options) -> Result<Self, Diagnostic> {
        let whole = source.text;
        let module = naga::front::wgsl::parse_str(text).map_err(|error| {
            let mut located = located(error.message(), error.labels(), whole);
            located.notes.extend(error.notes().map(str::to_owned));
            located
        })?;
        let info = validate(&module, whole)?;

        let values = override_values(&module, &options.defines)?;
        let entry = module.entry_points.iter().find(|entry| Some(&entry.name) == options.entry.as_ref());
        let entry = entry.map(|entry| (entry.stage, &*entry.name));
        let (module, info) =
            pipeline_constants::process_overrides(&module, &info, entry, &values).map_err(|error| {
                Diagnostic::at(whole, causes(&error))
                    .note("an `override` gets its value from `--define NAME=VALUE`")
            })?;

        let mut module = module.into_owned();
        names::add_markers(&mut module, &info);
        let info = validate(&module, whole).map_err(Diagnostic::internal)?;
        Ok(Self { source, text, options, module, info })
    }

    fn to_spirv(&self, bounds_check_policies: BoundsCheckPolicies) -> Result<Vec<u32>, Diagnostic> {
        let minor_version = self.options.environment.map_or(3, |environment| environment.spirv);
        let settings = spv::Options {
            lang_version: (1, minor_version.min(MAX_MINOR_VERSION)),
            flags: spv::WriterFlags::DEBUG
                | spv::WriterFlags::LABEL_VARYINGS
                | spv::WriterFlags::CLAMP_FRAG_DEPTH,
            bounds_check_policies,
            zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::Native,
            emit_int_div_checks: true,
            force_loop_bounding: false,
            debug_info: Some(spv::DebugInfo {
                source_code: self.text,
                file_name: self.source.name,
                // Validators from before 2023, such as Debian 12's, reject a module that names WGSL.
                language: spv::SourceLanguage::Unknown,
            }),
            ..Default::default()
        };
        let whole = self.source.text;
        let words = spv::write_vec(&self.module, &self.info, &settings, None).map_err(|error| {
            Diagnostic::at(whole, format!("naga cannot make SPIR-V of this: {}", causes(&error)))
                .unsupported()
        })?;
        let mut module = dr::load_words(&words).map_err(|error| {
            Diagnostic::at(whole, format!("sxir cannot read the SPIR-V that naga made of this: {error}"))
                .internal()
        })?;
        names::replace_markers(&mut module);
        layout::remove_from_workgroup_memory(&mut module);
        Ok(module.assemble())
    }
}

fn validate(module: &naga::Module, whole: Span) -> Result<ModuleInfo, Diagnostic> {
    Validator::new(ValidationFlags::all(), Capabilities::all()).validate(module).map_err(|error| {
        located(&causes(error.as_inner()), error.spans().map(|(span, label)| (*span, &**label)), whole)
    })
}

/// Each of `defines` is `NAME` or `NAME=VALUE`.
fn override_values(module: &naga::Module, defines: &[String]) -> Result<PipelineConstants, Diagnostic> {
    let overrides = Vec::from_iter(module.overrides.iter().map(|(_, declared)| declared));
    let mut values = PipelineConstants::default();
    for define in defines {
        let (name, value) = define.split_once('=').unwrap_or((define, "1"));
        let Some(declared) = overrides.iter().find(|declared| declared.name.as_deref() == Some(name)) else {
            let names = overrides.iter().filter_map(|declared| declared.name.as_deref());
            return Err(
                Diagnostic::new(format!("the shader has no `override` named `{name}`")).choices(name, names)
            );
        };
        let Some(number) = value.parse().ok().or(value.parse::<bool>().ok().map(f64::from)) else {
            return Err(Diagnostic::new(format!("found `{value}`, wanted a number for `{name}`")));
        };
        values.insert(declared.id.map_or(name.to_owned(), |id| id.to_string()), number);
    }
    Ok(values)
}

/// The id that an instruction has as one of its operands, if that operand is an id.
fn id_operand(inst: &dr::Instruction, index: usize) -> Option<Id> {
    inst.operands.get(index)?.id_ref_any()
}

fn causes(error: &dyn std::error::Error) -> String {
    Vec::from_iter(std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string))
        .join(": ")
}

fn located<'a>(
    message: &str,
    labels: impl Iterator<Item = (naga::Span, &'a str)>,
    whole: Span,
) -> Diagnostic {
    let labels = labels.filter_map(|(span, label)| Some((span.to_range()?, label)));
    let located = labels.fold(Diagnostic::new(message), |error, (range, label)| {
        error.label(
            Span { start: whole.start + range.start as u32, end: whole.start + range.end as u32, ..whole },
            label,
        )
    });
    located.or_at(whole)
}
