//! WGSL to SPIR-V, by naga. What WGSL promises beyond SPIR-V is spelt out in the result: accesses stay in bounds,
//! division and conversions are defined, and variables start as zeros.

use naga::back::{PipelineConstants, pipeline_constants, spv};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use sxir_grammar::{Diagnostic, Sources, Span};

use super::spirv::Origin;
use super::{Options, Source};

pub(super) fn compile(
    source: &Source,
    options: &Options,
    sources: &Sources,
) -> Result<(Vec<u32>, Origin), Diagnostic> {
    let (whole, text) = (source.text, sources.slice(source.text));
    let module = naga::front::wgsl::parse_str(text).map_err(|error| {
        let mut located = located(error.message(), error.labels(), whole);
        located.notes.extend(error.notes().map(str::to_owned));
        located
    })?;
    let info =
        Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).map_err(|error| {
            located(&causes(error.as_inner()), error.spans().map(|(span, label)| (*span, &**label)), whole)
        })?;

    let mut values = PipelineConstants::default();
    for define in &options.defines {
        let (name, value) = define.split_once('=').unwrap_or((define, "1"));
        let names = module.overrides.iter().filter_map(|(_, own)| own.name.as_deref());
        let found = module.overrides.iter().find(|(_, own)| own.name.as_deref() == Some(name));
        let missing = || {
            Diagnostic::new(format!("the shader has no `override` named `{name}`"))
                .choices(name, Vec::from_iter(names).into_iter())
        };
        let key = found.ok_or_else(missing)?.1.id.map_or(name.to_owned(), |id| id.to_string());
        let number = value.parse().ok().or(value.parse::<bool>().ok().map(f64::from));
        values.insert(
            key,
            number
                .ok_or_else(|| Diagnostic::new(format!("found `{value}`, wanted a number for `{name}`")))?,
        );
    }
    let entry = module.entry_points.iter().find(|entry| Some(&entry.name) == options.entry.as_ref());
    let (module, info) = pipeline_constants::process_overrides(
        &module,
        &info,
        entry.map(|entry| (entry.stage, &*entry.name)),
        &values,
    )
    .map_err(|error| {
        Diagnostic::at(whole, causes(&error)).note("an `override` gets its value from `--define NAME=VALUE`")
    })?;

    let policy = BoundsCheckPolicy::Restrict;
    let settings = spv::Options {
        lang_version: (1, options.environment.map_or(3, |environment| environment.spirv)),
        flags: spv::WriterFlags::DEBUG
            | spv::WriterFlags::LABEL_VARYINGS
            | spv::WriterFlags::CLAMP_FRAG_DEPTH,
        bounds_check_policies: BoundsCheckPolicies {
            index: policy,
            buffer: policy,
            // naga 31 makes invalid code to restrict unsigned coordinates, and WGSL allows either.
            image_load: BoundsCheckPolicy::ReadZeroSkipWrite,
            ..Default::default()
        },
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::Native,
        emit_int_div_checks: true,
        force_loop_bounding: false,
        debug_info: Some(spv::DebugInfo {
            source_code: text,
            file_name: source.name,
            language: spv::SourceLanguage::WGSL,
        }),
        ..Default::default()
    };
    let words = spv::write_vec(&module, &info, &settings, None).map_err(|error| {
        Diagnostic::at(whole, format!("naga cannot make SPIR-V of this: {}", causes(&error))).unsupported()
    })?;
    Ok((words, Origin::Source(source.name.to_owned(), whole)))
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
