//! Notices that the default of one workgroup reaches only part of the data.
//!
//! No rule says how many workgroups a kernel needs: an invocation may take one element, or four, or stride over them all. So
//! the kernel is asked. It runs again with a second workgroup, and if that changes a result then one was too few.

use sxir_grammar::{Diagnostic, FaultCode, Op, Severity, Shape, count};
use sxir_interp::{Buffer, Settings};

use super::Session;
use super::ranges::Past;
use crate::check::Case;

impl Session {
    /// Tests the last dispatch, whose one workgroup the user did not choose. `option` is how they would choose.
    pub(crate) fn warn_of_too_few_groups(&self, option: &str) -> Option<Diagnostic> {
        let Past { case, inputs, .. } = self.state.history.last()?;
        if !case.module.reaches(case.kernel, |inst| matches!(inst.op, Op::GlobalId | Op::WorkgroupId)) {
            return None;
        }
        let dispatch = case.dispatch();
        let buffers = dispatch.outputs(inputs).into_iter().chain(dispatch.views(inputs));
        let (elements, name) = buffers.map(|buffer| (longest_array(&buffer.shape), buffer.name)).max()?;
        let lanes = case.lanes() as u64;
        if elements <= lanes {
            return None;
        }

        let with_one = outputs_with(case, inputs, [1, 1, 1]).ok()?;
        let does_more = |groups| match outputs_with(case, inputs, groups) {
            Ok(with_two) => with_two != with_one,
            // A kernel that never tests its index overruns data that fills only part of the second workgroup.
            Err(fault) => fault.severity == Severity::Fault(FaultCode::Bounds) && elements < 2 * lanes,
        };
        let is_two_dimensional = case.module.workgroup_size(case.kernel)[1] > 1;
        let is_short = does_more([2, 1, 1]) || is_two_dimensional && does_more([1, 2, 1]);
        if !is_short {
            return None;
        }
        let message = format!(
            "only one workgroup of {} ran, but `{name}` has {elements} elements",
            count(lanes, "invocation")
        );
        let note = format!(
            "set `{option}`; one invocation for each element takes {} workgroups in all",
            elements.div_ceil(lanes)
        );
        Some(Diagnostic::new(message).note(note).severity(Severity::Warning))
    }
}

fn outputs_with(case: &Case, inputs: &[Buffer], groups: [u32; 3]) -> Result<Vec<Buffer>, Diagnostic> {
    let case = Case { groups, settings: Settings { fast: false, ..case.settings }, ..case.clone() };
    let mut buffers = inputs.to_vec();
    case.dispatch().run(&mut buffers)?;
    Ok(buffers)
}

fn longest_array(shape: &Shape) -> u64 {
    match shape {
        Shape::Repeat { count, is_vector: false, .. } => *count,
        Shape::Struct(fields) => fields.iter().map(|(.., field)| longest_array(field)).max().unwrap_or(0),
        Shape::Scalar(_) | Shape::Repeat { .. } => 1,
    }
}
