//! What `sxir devices` prints.

use sxir_grammar::Word;
use sxir_interp::Settings;

use super::{Api, Devices, Info, Unusable};

/// Gives a line for each device. For an API that has none, it says why, and how to get one.
pub fn describe(devices: &Devices) -> String {
    let max_lanes = Settings::MOST_SUBGROUP_LANES;
    let mut text = row("cpu", &format!("the reference interpreter; subgroups of any size up to {max_lanes}"));
    for &api in Api::ALL {
        let found = devices.found(api);
        for device in found.usable.iter().flatten() {
            let Info { name, model, driver, subgroup_size, target } = device.info();
            text += &row(
                name,
                &format!("{model}; {driver}; subgroups of {subgroup_size}; takes {}", target.format),
            );
        }
        for Unusable { info, problem } in &found.unusable {
            text += &row(&info.name, &format!("{}; {}; cannot be used: {problem}", info.model, info.driver));
        }
        if let Err(reason) = &found.usable
            && found.unusable.is_empty()
        {
            text += &row(&api.to_string(), &format!("not here: {reason}"));
            text += &row("", api.how_to_get_one());
        }
    }
    text
}

fn row(name: &str, description: &str) -> String {
    format!("{name:10} {description}\n")
}
