//! What `sxir devices` prints.

use std::fmt::Write;

use sxir_grammar::Word;
use sxir_interp::Settings;

use super::{Api, Devices};

/// A line for each device, and for each API that has none, why not and what to do.
pub fn describe(devices: &Devices) -> String {
    let mut text = format!(
        "{:10} the reference interpreter; subgroups of any size up to {}\n",
        "cpu",
        Settings::MOST_SUBGROUP_LANES
    );
    for &api in Api::ALL {
        let _ = match devices.of_api(api) {
            Ok(found) => found.iter().map(|device| device.info()).try_for_each(|info| {
                writeln!(
                    text,
                    "{:10} {}; {}; subgroups of {}; takes {}",
                    info.name, info.model, info.driver, info.subgroup_size, info.target.format
                )
            }),
            Err(why) => writeln!(text, "{api:10} not here: {why}\n{:10} {}", "", api.how_to_get_one()),
        };
    }
    text
}
