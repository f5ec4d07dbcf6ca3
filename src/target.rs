//! A target as a user describes one: a version or a device, and what it has or is without.

use sxir_emit::spelling;
use sxir_grammar::target::{Environment, Feature, Format, Target};
use sxir_grammar::{Diagnostic, Module, Op, Word, list_of};

use crate::device::{DeviceName, Devices};

#[derive(Clone, Debug, Default)]
pub struct Description {
    /// An environment such as `vulkan1.1`, or `ptx`, or a device.
    pub base: Option<String>,
    /// The only optional features that it has, if not all that its base does.
    pub capabilities: Option<Vec<String>>,
    /// Features, operations, `maths` and `matrices`.
    pub without: Vec<String>,
}

impl Description {
    /// There is none if nothing is described. `usual` is the base if none is named.
    pub fn target(&self, usual: Environment, devices: &Devices) -> Result<Option<Target>, Diagnostic> {
        let mut target = match self.base.as_deref() {
            None if self.capabilities.is_none() && self.without.is_empty() => return Ok(None),
            None => Target::spirv(usual),
            Some(name) => base(name, devices)?,
        };
        let all = target.features.clone();
        if let Some(names) = &self.capabilities {
            let kept = names
                .iter()
                .filter(|name| !name.is_empty())
                .map(|name| features(name).ok_or_else(|| unknown(name, [].into_iter())));
            let kept = kept.collect::<Result<Vec<_>, _>>()?.concat();
            target.features.retain(|feature| kept.contains(feature));
        }
        let operations = Op::ALL.iter().copied().filter(|op| op.only_computes());
        for name in &self.without {
            match (&**name, features(name), operations.clone().find(|op| op.word() == name)) {
                ("maths" | "math", ..) => {
                    target.lacks.extend(operations.clone().filter(|op| op.is_transcendental()))
                }
                ("matrices", ..) => target.lacks.extend(Op::OF_MATRICES),
                (_, _, Some(Op::PackedDot)) => drop(target.features.remove(&Feature::IntegerDot)),
                (_, _, Some(op)) => drop(target.lacks.insert(op)),
                (_, Some(lacking), _) => target.features.retain(|feature| !lacking.contains(feature)),
                (_, None, None) => {
                    let error = unknown(name, operations.map(Op::word).chain(["maths", "matrices"]));
                    return Err(error.note(
                        "a target may also be without `maths`, `matrices`, or an operation such as `sin`",
                    ));
                }
            }
        }
        if target.format == Format::Ptx && target.features != all {
            return Err(Diagnostic::new("PTX has no optional features; it can only be without operations"));
        }
        Ok(Some(target))
    }
}

fn base(name: &str, devices: &Devices) -> Result<Target, Diagnostic> {
    match (name.parse::<Environment>(), name.parse::<DeviceName>()) {
        _ if name == "ptx" => Ok(Target::ptx()),
        (Ok(environment), _) => Ok(Target::spirv(environment)),
        (_, Ok(device @ DeviceName::Driver(..))) => {
            Ok(devices.get(device)?.expect("a driver has a device").info().target.clone())
        }
        (Err(environments), _) => Err(Diagnostic::new(format!("no target is named `{name}`"))
            .note(format!("{environments}; or name `ptx`, or a device such as `vulkan:0`"))),
    }
}

/// A feature by Vulkan's name, or all that stand for one of SPIR-V's capabilities.
fn features(name: &str) -> Option<Vec<Feature>> {
    let is_named = |&feature: &Feature| {
        feature.word() == name || spelling::capability(feature).is_some_and(|own| name.parse() == Ok(own))
    };
    Some(Vec::from_iter(Feature::ALL.iter().copied().filter(is_named))).filter(|named| !named.is_empty())
}

fn unknown<'a>(name: &str, others: impl Iterator<Item = &'a str>) -> Diagnostic {
    let error = Diagnostic::new(format!("no feature is named `{name}`"))
        .suggest(name, others.chain(Feature::words().map(|word| -> &str { word })));
    error
        .note(format!("by Vulkan's names or SPIR-V's, the features are {}", list_of(Feature::words(), "and")))
}

/// Refuses a module that still needs something which the target lacks, and names that.
pub fn ensure_fit(module: &Module, target: &Target) -> Result<(), Diagnostic> {
    match target.format {
        _ if module.entries().next().is_none() => Ok(()),
        Format::Ptx => sxir_emit::ptx_for(module, target).map(drop),
        Format::Spirv(_) => sxir_emit::spirv(module, target).map(drop),
    }
}
