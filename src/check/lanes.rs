//! Asks a device how it groups a workgroup's invocations into subgroups, since no API promises a way.
//!
//! A small probe answers first. But a compiler may choose for each shader: Intel's lays lanes out in columns of four
//! if the shader has an image. So before a mismatch is declared, the kernel itself is asked.

use std::collections::BTreeSet;

use sxir_grammar::{Diagnostic, Scalar, SourceId, read};
use sxir_interp::{Author, Bound, Buffer, Dispatch, Settings};

use super::log::{self, Instrumented, Plan, Subject};
use super::{Case, Execute};
use crate::device::Device;

/// How a device divides a workgroup into subgroups.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Layout {
    pub subgroup_size: u32,
    /// Whether subgroups are filled in order of `local-index`, as on the reference. How many subgroups there are
    /// follows from that, so a device that gives another count is wrong.
    pub is_linear: bool,
}

/// What one invocation says of itself.
struct Place {
    subgroup_size: u32,
    subgroup: u32,
    lane: u32,
}

/// The layout that a device gives a small kernel with this workgroup size.
pub(super) fn probe(
    device: &(dyn Device + 'static),
    [x, y, z]: [u32; 3],
    settings: Settings,
) -> Result<Layout, Diagnostic> {
    let text = format!(
        "(module probe
           (buffer places (array (vec 3 u32)))
           (kernel probe :workgroup ({x} {y} {z})
             (store places (local-index) (vector (subgroup-size) (subgroup-id) (lane-id)))))"
    );
    let module = read::text(&text, SourceId::default())
        .expect("the probe is valid at any size that a kernel may have");
    let bindings = [Bound::whole(module.global_named("places").expect("the probe has a buffer"), 0)];
    let kernel = module.func_named("probe").expect("the probe has a kernel");
    let dispatch =
        Dispatch { module: &module, kernel, groups: [1; 3], bindings: &bindings, addressed: &[], settings };

    let lanes = (x * y * z) as usize;
    let mut buffers = [Buffer::zeroed(16 * lanes).expect("the buffer is small")];
    device.run(&dispatch, &mut buffers).map_err(|error| Diagnostic { labels: Vec::new(), ..error })?;
    let places = Vec::from_iter((0..lanes).map(|index| {
        let [subgroup_size, subgroup, lane] =
            [0, 4, 8].map(|byte| buffers[0].get(Scalar::U32, 16 * index + byte) as u32);
        Place { subgroup_size, subgroup, lane }
    }));
    let layout = Layout::of(&places);
    if !Settings::is_subgroup_size(layout.subgroup_size) {
        let name = &device.info().name;
        let message =
            format!("{name}: its subgroups have {} lanes, which the reference cannot", layout.subgroup_size);
        return Err(Diagnostic::new(message).unsupported());
    }
    Ok(layout)
}

/// The layout that the kernel itself gets, in its first workgroup. Returns None if the kernel cannot be asked, or if
/// no correct device could give its answer.
pub(super) fn ask_kernel(case: &Case, inputs: &[Buffer], author: Author, execute: Execute) -> Option<Layout> {
    // The start marker, the three answers, and the entry that is never read.
    const CAPACITY: u32 = 5;
    let extent = case.module.workgroup_size(case.kernel);
    let plan = Plan { subject: Subject::Lanes, origin: [0; 3], extent, capacity: CAPACITY };
    let instrumented = Instrumented::new(case, inputs, author, plan).ok()?;
    let mut buffers = instrumented.buffers(inputs);
    execute(&instrumented.case, &mut buffers).ok()?;
    let answers = &buffers[inputs.len()];
    if !instrumented.is_consistent(answers) {
        return None;
    }
    let places = Vec::from_iter((0..plan.lanes()).map(|lane| {
        let words = Vec::from_iter(
            instrumented.entries(lane).map(|entry| log::value(answers, entry, Scalar::U32) as u32),
        );
        Place { subgroup_size: words[1], subgroup: words[2], lane: words[3] }
    }));
    let layout = Layout::of(&places);
    let is_other_size_required =
        case.settings.requires_subgroup_size && layout.subgroup_size != case.settings.subgroup_size;
    (are_possible(&places) && !is_other_size_required).then_some(layout)
}

impl Layout {
    /// `places` has one for each invocation of a workgroup, in order of `local-index`.
    fn of(places: &[Place]) -> Self {
        let size = places[0].subgroup_size;
        let is_linear = places.iter().zip(0u32..).all(|(place, index)| {
            place.subgroup_size == size
                && Some(place.subgroup) == index.checked_div(size)
                && place.lane == index % size
        });
        Self { subgroup_size: size, is_linear }
    }
}

/// Whether the invocations agree on a subgroup size, and each has a lane to itself.
fn are_possible(places: &[Place]) -> bool {
    let size = places[0].subgroup_size;
    let distinct = BTreeSet::from_iter(places.iter().map(|place| (place.subgroup, place.lane)));
    Settings::is_subgroup_size(size)
        && distinct.len() == places.len()
        && places.iter().all(|place| place.subgroup_size == size && place.lane < size)
}
