//! Runs a dispatch on the interpreter in each way that devices differ, and says which of those change its answer.

use rayon::prelude::*;
use serde::Serialize;
use sxir_grammar::target::{Environment, FloatModes, Target};
use sxir_grammar::{Diagnostic, FaultCode, Severity, count, number};
use sxir_interp::{Author, Buffer, Freedom, Latitude, Order, Range, Settings, Variation};

use super::Case;

/// What one way of running a dispatch did to its outputs.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Swept {
    pub variation: String,
    pub outputs: u64,
    pub changed: u64,
    /// The greatest change in a float.
    pub ulps: u64,
    /// The first change in words, or the code of a fault.
    pub first: Option<String>,
    pub fault: Option<String>,
}

/// Gives a row for each variation, and each fault that only a variation has.
pub fn sweep(
    case: &Case,
    inputs: &[Buffer],
    reference: &[Buffer],
) -> Result<(Vec<Swept>, Vec<Diagnostic>), Diagnostic> {
    // A compiler fuses across variables and calls, so they must go first.
    let merged = case.after(&"inline,sroa,mem2reg".parse()?, inputs)?.0;
    let checked = Case { settings: Settings { fast: false, ..case.settings }, ..case.clone() };
    let plain = checked.dispatch().run_measured(&mut inputs.to_vec());
    let variations = variations(case, checked.settings.with_budget_from(plain.work));
    let outcomes = Vec::from_par_iter(variations.into_par_iter().map(|(name, settings)| {
        let is_merged = matches!(settings.variation, Variation::Fused | Variation::Hostile { .. });
        let (varied, mut outputs) =
            (Case { settings, ..if is_merged { &merged } else { case }.clone() }, inputs.to_vec());
        let row = Swept { variation: name, ..Swept::default() };
        match varied.dispatch().run(&mut outputs) {
            Ok(_) => (compare(row, case, &outputs, reference), None),
            Err(fault) => {
                (Swept { fault: fault.code(), ..row.clone() }, Some(explain(fault, &row.variation, settings)))
            }
        }
    }));
    let (rows, faults): (_, Vec<_>) = outcomes.into_iter().unzip();
    let mut faults = Vec::from_iter(faults.into_iter().flatten());
    faults.dedup_by_key(|fault| (fault.severity, fault.labels.first().map(|label| label.0)));
    faults.extend(unbounded(case, inputs)?);
    Ok((rows, faults))
}

/// Where Vulkan sets no bound, as on `pow` of a negative, no variation can stand for every device.
fn unbounded(case: &Case, inputs: &[Buffer]) -> Result<Option<Diagnostic>, Diagnostic> {
    let any = Target::spirv(Environment::default());
    let (target, author) = case.as_authored(&any).unwrap_or((any, Author::Sxir));
    let ranges = case.dispatch().ranges(
        &mut inputs.to_vec(),
        Latitude { target: &target, author, lanes_known: true },
        Vec::new(),
        None,
    )?;
    let (mut first, mut outputs) = (None, 0);
    for output in case.dispatch().outputs(inputs) {
        output.shape.each(|ty, offset| {
            // The other orders have been tried.
            if let Range::Open(doubt) = ranges[output.buffer].of(ty, output.offset as usize + offset)
                && doubt.freedom != Freedom::AtomicOrder
            {
                (first, outputs) = (first.or(Some(doubt)), outputs + 1);
            }
        });
    }
    let language = case.module.entry(case.kernel).language;
    Ok(first.map(|doubt| {
        Diagnostic::new(format!(
            "Vulkan sets no bound on {}, so a device may differ where no row here does",
            count(outputs, "output")
        ))
        .severity(Severity::Warning)
        .label(doubt.span, doubt.explain())
        .note(format!("to settle it, {}", doubt.freedom.remedy_in(language)))
    }))
}

fn variations(case: &Case, settings: Settings) -> Vec<(String, Settings)> {
    let has_subgroups = case.module.uses_subgroups(case.kernel);
    let sizes = (0..=Settings::MOST_SUBGROUP_LANES.ilog2()).map(|power| 1 << power);
    let sizes = sizes
        .filter(|&size| has_subgroups && !settings.requires_subgroup_size && size != settings.subgroup_size);
    let sizes =
        sizes.map(|size| (format!("subgroups of {size}"), Settings { subgroup_size: size, ..settings }));
    let modes = [FloatModes { nearest_even: true, ..FloatModes::default() }; 3];
    let others = [
        ("lanes dealt to subgroups in reverse", Variation::Places(Order::Reversed)),
        ("lanes dealt to subgroups at random", Variation::Places(Order::Shuffled(1))),
        ("workgroups in reverse", Variation::Groups(Order::Reversed)),
        ("workgroups in random order", Variation::Groups(Order::Shuffled(1))),
        ("lanes in reverse", Variation::Turns(Order::Reversed)),
        ("lanes in random order", Variation::Turns(Order::Shuffled(1))),
        ("all fused that may be", Variation::Fused),
        ("nothing fused", Variation::Unfused),
        ("denormals flushed", Variation::Flushed),
        ("the worst that Vulkan allows", Variation::Hostile { seed: 1, modes }),
    ];
    let others = others
        .into_iter()
        .filter(|(_, variation)| has_subgroups || !matches!(variation, Variation::Places(_)));
    sizes
        .chain(others.map(|(name, variation)| (name.to_owned(), Settings { variation, ..settings })))
        .collect()
}

/// Any device may run workgroups and lanes in any order. The other variations may be ones that the kernel was never meant for.
fn explain(fault: Diagnostic, name: &str, settings: Settings) -> Diagnostic {
    let is_order = matches!(settings.variation, Variation::Groups(_) | Variation::Turns(_));
    let severity = match fault.severity {
        Severity::Fault(code) if !is_order || code == FaultCode::Hang => Severity::Tolerated(code),
        other => other,
    };
    fault.severity(severity).note(format!("this is with {name}"))
}

fn compare(mut row: Swept, case: &Case, outputs: &[Buffer], reference: &[Buffer]) -> Swept {
    for output in case.dispatch().outputs(reference) {
        let (theirs, ours, before) = (&outputs[output.buffer], &reference[output.buffer], row.outputs);
        output.shape.each(|ty, offset| {
            let [found, wanted] =
                [theirs, ours].map(|buffer| buffer.get(ty, output.offset as usize + offset));
            if !ty.same(found, wanted) {
                row.changed += 1;
                let is_number = ty.is_float() && !ty.is_nan(found) && !ty.is_nan(wanted);
                row.ulps = row.ulps.max(if is_number { number::distance(ty, found, wanted) } else { 0 });
                let (found, wanted) = (|| number::format(ty, found), || number::format(ty, wanted));
                row.first.get_or_insert_with(|| {
                    format!(
                        "`{}{}` is {}, not {}",
                        output.name,
                        output.shape.path(row.outputs - before),
                        found(),
                        wanted()
                    )
                });
            }
            row.outputs += 1;
        });
    }
    row
}
