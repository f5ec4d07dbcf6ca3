//! The step `set`, and the values that other steps share with it.

use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::target::Environment;
use sxir_grammar::{Diagnostic, Scalar};
use sxir_interp::{Allowed, Settings};

use super::optimise::passes;
use super::{Mode, Session};
use crate::device::DeviceName;
use crate::target::Description;

impl Session {
    pub(super) fn set(&mut self, args: &Args) -> Result<(), Diagnostic> {
        let mut options = self.options.clone();
        if let Some(size) = args.option("subgroup-size") {
            options.settings.subgroup_size = subgroup_size(size)?;
        }
        if let Some(trips) = args.option("max-trips") {
            options.settings.max_trips = trips.scalar(Scalar::U64)?;
        }
        if let Some(codes) = args.option("allow") {
            let code = |form: &Form| {
                Allowed::code(form.symbol("a fault's code")?)
                    .map_err(|problem| Diagnostic::at(form.span, problem))
            };
            options.settings.allowed = codes.items().iter().map(code).collect::<Result<_, _>>()?;
        }
        if let Some(names) = args.option("passes") {
            options.passes = passes(&Vec::from_iter(names.items()))?;
        }
        let names = |option| {
            args.option(option)
                .map(|list| {
                    list.items().iter().map(|name| name.symbol("a name").map(str::to_owned)).collect()
                })
                .transpose()
        };
        let base =
            args.option("target").map(|name| name.symbol("a target").map(str::to_owned)).transpose()?;
        let described = Description {
            base,
            capabilities: names("capabilities")?,
            without: names("without")?.unwrap_or_default(),
        };
        options.target = match described.base.as_deref() {
            Some("none") => None,
            _ => described.target(Environment::default(), &options.devices)?.or(options.target),
        };
        if let Some(device) = args.option("device") {
            options.on = device_name(device)?;
            if options.mode == Mode::Run {
                options.devices.get(options.on)?;
            }
        }
        self.options = options;
        Ok(())
    }
}

pub(super) fn subgroup_size(form: &Form) -> Result<u32, Diagnostic> {
    form.u32()
        .ok()
        .filter(|&size| Settings::is_subgroup_size(size))
        .ok_or_else(|| form.unwanted("a power of two from 1 to 128"))
}

pub(super) fn device_name(form: &Form) -> Result<DeviceName, Diagnostic> {
    match form.symbol("a device")?.parse() {
        Ok(DeviceName::Ptxas) => Err("only the command line can start `ptxas`".to_owned()),
        other => other,
    }
    .map_err(|problem| Diagnostic::at(form.span, problem))
}
