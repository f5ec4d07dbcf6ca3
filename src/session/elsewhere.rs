//! Follows what each device, tool and record leaves in the buffers, so that a check can test a script's expectations there.
//!
//! A verdict compares one dispatch, on the reference's inputs. An expectation is about the whole script, so a device must go
//! on from its own results. Wherever those differ from the reference's, the store keeps them beside the reference's, and the
//! device runs the next dispatch a second time on them.

use std::sync::Arc;

use sxir_grammar::Diagnostic;
use sxir_interp::{Buffer, Settings};
use sxir_passes::Pipeline;

use super::Session;
use super::store::{Data, Store};
use crate::check::Case;
use crate::device::Device;

/// Where a result other than the reference's came from.
#[derive(Clone)]
pub(super) struct Origin {
    /// The name of its row among the verdicts.
    pub device: String,
    pub cause: Cause,
}

/// Why a result differs from the reference's, from the least to the most important.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    /// No verdict has found fault with it.
    Legal,
    /// The reference gives another answer at the device's subgroup size.
    SubgroupSize {
        reference: u32,
        device: u32,
    },
    Mismatch,
}

/// What a device, a tool or a record gave for one dispatch.
pub(super) struct Candidate {
    pub origin: Origin,
    pub subgroup_size: u32,
    pub outputs: Vec<Buffer>,
    /// None if it cannot be given other inputs, as a record cannot.
    pub runner: Option<Runner>,
}

#[derive(Clone)]
pub(super) struct Runner {
    pub case: Case,
    pub passes: Pipeline,
    pub engine: Engine,
}

#[derive(Clone)]
pub(super) enum Engine {
    Interpreter,
    /// A device, on the code that sxir emits.
    Emitted(Arc<dyn Device>),
    /// A device, on the SPIR-V that the module was imported from.
    Original(Arc<dyn Device>),
}

impl Runner {
    fn run(&self, subgroup_size: u32, buffers: &mut [Buffer]) -> Result<(), Diagnostic> {
        let case = self.case.after(&self.passes, buffers)?.0;
        let reference = Case { settings: Settings { subgroup_size, ..case.settings }, ..case.clone() };
        let (Engine::Emitted(device) | Engine::Original(device)) = &self.engine else {
            return reference.dispatch().run(buffers).map(drop);
        };
        // A kernel that is at fault on these inputs is never sent to a device.
        reference.dispatch().run(&mut buffers.to_vec())?;
        match (&self.engine, &case.original) {
            (Engine::Original(_), Some(original)) => device.run_original(original, &case.dispatch(), buffers),
            _ => device.run(&case.dispatch(), buffers),
        }
    }
}

impl Origin {
    /// What to tell someone whose expectation fails here.
    pub fn explanation(&self) -> String {
        match self.cause {
            Cause::Legal => "it holds on the reference, and no verdict rules this result out, so the expectation asks for more \
                than the target promises; for floats, `:ulps` or `:tolerance` loosens it"
                .to_owned(),
            Cause::SubgroupSize { reference, device } => format!(
                "the answer depends on the subgroup size, which is {reference} on the reference and {device} on {}",
                self.device
            ),
            Cause::Mismatch => "it holds on the reference".to_owned(),
        }
    }
}

impl Data {
    /// The same buffer or image with other contents.
    pub fn with_contents(&self, buffer: Buffer) -> Self {
        Self { texels: self.texels, ..Self::new(buffer, self.shape.clone(), self.owner.as_deref()) }
    }

    fn on(&self, device: &str) -> Option<&(Origin, Arc<Data>)> {
        self.elsewhere.iter().find(|(origin, _)| origin.device == device)
    }
}

impl Store {
    /// Returns the store as it is on each device where anything differs from the reference.
    pub fn elsewhere(&self) -> Vec<(Origin, Store)> {
        let mut stores: Vec<(Origin, Store)> = Vec::new();
        for (key, data) in &self.buffers {
            for (origin, other) in &data.elsewhere {
                let index =
                    stores.iter().position(|(known, _)| known.device == origin.device).unwrap_or_else(|| {
                        stores.push((origin.clone(), self.clone()));
                        stores.len() - 1
                    });
                let (known, store) = &mut stores[index];
                known.cause = known.cause.max(origin.cause);
                store.buffers.insert(key.clone(), other.clone());
            }
        }
        stores.sort_by(|(one, _), (other, _)| one.device.cmp(&other.device));
        stores
    }

    /// Forgets what devices left in a buffer, because it has been written since.
    pub fn forget_elsewhere(&mut self, key: &str) {
        if let Some(data) = self.buffers.get_mut(key).filter(|data| !data.elsewhere.is_empty()) {
            Arc::make_mut(data).elsewhere.clear();
        }
    }
}

/// A dispatch that the reference has just run. `keys` names the first of its buffers, which the store keeps.
pub(super) struct Checked<'a> {
    pub case: &'a Case,
    pub keys: &'a [String],
    pub inputs: &'a [Buffer],
    pub outputs: &'a [Buffer],
}

impl Session {
    /// Brings the store's record of each candidate up to date. Returns the candidates with the outputs that they get from their
    /// own earlier results.
    pub(super) fn follow(&mut self, checked: &Checked, mut candidates: Vec<Candidate>) -> Vec<Candidate> {
        for candidate in &mut candidates {
            self.rerun_on_own_results(checked, candidate);
        }
        let store = &mut self.state.data;
        for output in checked.case.dispatch().outputs(checked.inputs) {
            let Some(key) = checked.keys.get(output.buffer) else { continue };
            store.forget_elsewhere(key);
            for candidate in &candidates {
                let buffer = &candidate.outputs[output.buffer];
                if *buffer != checked.outputs[output.buffer] {
                    let data =
                        Arc::make_mut(store.buffers.get_mut(key).expect("the buffer has been prepared"));
                    let other = Arc::new(data.with_contents(buffer.clone()));
                    data.elsewhere.push((candidate.origin.clone(), other));
                }
            }
        }
        candidates
    }

    fn rerun_on_own_results(&self, checked: &Checked, candidate: &mut Candidate) {
        let earlier = |key: &String| self.state.data.buffers[key].on(&candidate.origin.device);
        let Some(runner) = &candidate.runner else { return };
        let Some(cause) = checked.keys.iter().filter_map(earlier).map(|(origin, _)| origin.cause).max()
        else {
            return;
        };

        let mut buffers = checked.inputs.to_vec();
        for (key, buffer) in checked.keys.iter().zip(&mut buffers) {
            if let Some((_, data)) = earlier(key) {
                buffer.clone_from(&data.buffer);
            }
        }
        // If it cannot run on its own results, its outputs for the reference's inputs are the best that is known.
        if runner.run(candidate.subgroup_size, &mut buffers).is_ok() {
            candidate.outputs = buffers;
            candidate.origin.cause = candidate.origin.cause.max(cause);
        }
    }
}
