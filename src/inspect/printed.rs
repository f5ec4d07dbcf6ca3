//! What a kernel's `print`s say. It is found in a run of its own, so that the engine's usual one has no text to carry.

use std::fmt::Write;
use std::ops::ControlFlow;

use sxir_grammar::{Diagnostic, FaultCode, Op, Severity};
use sxir_interp::{Buffer, Moment};

use super::lanes;
use crate::check::Case;

/// Bytes that one dispatch may print.
const MOST_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Printed {
    /// The lines in the order of workgroups, then of instructions, then of lanes, up to any fault.
    pub text: Option<String>,
    /// The fault, if the kernel has turned out to hang.
    pub hang: Option<Diagnostic>,
}

pub fn printed(case: &Case, inputs: &[Buffer]) -> Printed {
    if !case.module.reaches(case.kernel, |inst| inst.op == Op::Print) {
        return Printed::default();
    }
    let (mut text, dispatch, lanes) = (String::new(), case.dispatch(), case.lanes() as u64);
    let is_alone = lanes == 1 && case.groups == [1; 3];
    let mut observer = |moment: &Moment| {
        if moment.inst().op != Op::Print {
            return ControlFlow::Continue(());
        }
        for lane in moment.active() {
            if text.len() > MOST_BYTES {
                let _ = writeln!(text, "; printing stops here, after {} MiB", MOST_BYTES >> 20);
                return ControlFlow::Break(());
            }
            let _ = match is_alone {
                true => writeln!(text, "{}", line(moment, lane)),
                false => writeln!(
                    text,
                    "{}: {}",
                    dispatch.describe((moment.group() * lanes) as u32 + lane as u32),
                    line(moment, lane)
                ),
            };
        }
        ControlFlow::Continue(())
    };
    // The run that follows reports any other fault.
    let fault = dispatch.observe(&mut inputs.to_vec(), 0..u64::MAX, &mut observer).err();
    Printed {
        text: (!text.is_empty()).then_some(text),
        hang: fault.filter(|fault| fault.severity == Severity::Fault(FaultCode::Hang)),
    }
}

fn line(moment: &Moment, lane: usize) -> String {
    let values = (0..moment.inst().operands.len()).filter_map(|index| moment.operand(index, lane));
    let mut parts = moment.inst().text().split("{}");
    let first = parts.next().unwrap_or_default().to_owned();
    values.map(|(ty, seen)| lanes::text(moment.module(), ty, &seen)).fold(first, |line, value| {
        match parts.next() {
            Some(part) => line + &value + part,
            None if line.is_empty() => value,
            None => line + " " + &value,
        }
    })
}
