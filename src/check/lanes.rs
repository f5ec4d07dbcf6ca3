//! Asks a device how it groups a workgroup's invocations into subgroups, since no API promises a way.

use sxir_grammar::{Diagnostic, Scalar, SourceId, read};
use sxir_interp::{Bound, Buffer, Dispatch, Settings};

use crate::device::Device;

/// The device's subgroup size, and whether its lanes lie as the reference's do at that size. How many subgroups
/// there are follows from that, so a device that gives another count is wrong.
pub(super) fn probe(
    device: &(dyn Device + 'static),
    [x, y, z]: [u32; 3],
    settings: Settings,
) -> Result<(u32, bool), Diagnostic> {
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
    let mut dispatch =
        Dispatch { module: &module, kernel, groups: [1; 3], bindings: &bindings, addressed: &[], settings };

    let mut theirs = [Buffer::zeroed(16 * (x * y * z) as usize).expect("the buffer is small")];
    let mut ours = theirs.clone();
    device.run(&dispatch, &mut theirs).map_err(|error| Diagnostic { labels: Vec::new(), ..error })?;
    let size = theirs[0].get(Scalar::U32, 0) as u32;
    if !Settings::is_subgroup_size(size) {
        return Err(Diagnostic::new(format!(
            "{}: its subgroups have {size} lanes, which the reference cannot",
            device.info().name
        ))
        .unsupported());
    }
    dispatch.settings.subgroup_size = size;
    dispatch.run(&mut ours)?;
    Ok((size, ours == theirs))
}
