//! One dispatch, in the terms of a driver.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sxir_emit::Parameter;
use sxir_grammar::target::{Format, Target};
use sxir_grammar::{Binding, Diagnostic, GlobalId, Space};
use sxir_interp::{Buffer, Dispatch};
use sxir_passes::keep_only;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub code: Code,
    pub entry: String,
    pub groups: [u32; 3],
    pub workgroup: [u32; 3],
    pub workgroup_bytes: u64,
    pub uses_subgroups: bool,
    pub buffers: Vec<Buffer>,
    /// How many times to dispatch it. Only a benchmark wants more than one.
    pub repeats: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Code {
    Spirv {
        words: Vec<u32>,
        /// Each binding, whether it is a uniform, and its buffer.
        bindings: BTreeSet<(Binding, bool, usize)>,
        push_constants: Vec<u8>,
    },
    Ptx {
        text: String,
        arguments: Vec<Argument>,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Argument {
    AddressOf(usize),
    Word(u32),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Done {
    pub buffers: Vec<Buffer>,
    /// How long each dispatch took, without compiling or copying.
    pub times: Vec<Duration>,
}

impl Job {
    pub fn new(dispatch: &Dispatch, buffers: &[Buffer], target: &Target) -> Result<Self, Diagnostic> {
        dispatch.check(buffers)?;
        // Another kernel might need what this device lacks.
        let mut module = dispatch.module.clone();
        keep_only(&mut module, &[dispatch.kernel]);
        let buffer_of = |global: GlobalId| dispatch.buffer_of(global).expect("the dispatch has been checked");
        let used = dispatch.module.globals_used(dispatch.kernel);
        let (code, entry) = if target.format == Format::Ptx {
            let mut ptx = sxir_emit::ptx(&module)?;
            let kernel = ptx.kernels.remove(0);
            let arguments = kernel.parameters.iter().map(|&parameter| match parameter {
                Parameter::Address(global) => Argument::AddressOf(buffer_of(global)),
                Parameter::Size(global) => Argument::Word(buffers[buffer_of(global)].bytes().len() as u32),
            });
            (Code::Ptx { text: ptx.text, arguments: arguments.collect() }, kernel.entry)
        } else {
            let (mut bindings, mut push_constants) = (BTreeSet::new(), Vec::new());
            for &id in &used {
                let (global, pointer) = (&module.globals[id], module.global_pointer(id));
                bindings.extend(
                    global.binding.map(|binding| (binding, pointer.space == Space::Uniform, buffer_of(id))),
                );
                if let Some(offset) = global.offset.map(|offset| offset as usize) {
                    let (bytes, size) = (
                        buffers[buffer_of(id)].bytes(),
                        module.size(pointer.pointee, pointer.layout) as usize,
                    );
                    push_constants.resize(push_constants.len().max((offset + size).next_multiple_of(4)), 0);
                    push_constants[offset..offset + size]
                        .iter_mut()
                        .zip(bytes)
                        .for_each(|(pushed, &byte)| *pushed = byte);
                }
            }
            let words = sxir_emit::spirv(&module, target)?.words;
            (
                Code::Spirv { words, bindings, push_constants },
                dispatch.module.funcs[dispatch.kernel].name.clone(),
            )
        };
        let shared = used
            .iter()
            .map(|&id| module.global_pointer(id))
            .filter(|pointer| pointer.space == Space::Workgroup);
        Ok(Self {
            code,
            entry,
            groups: dispatch.groups,
            workgroup: dispatch.module.workgroup_size(dispatch.kernel),
            workgroup_bytes: shared
                .map(|pointer| module.size(pointer.pointee, sxir_grammar::Layout::Std430))
                .sum(),
            buffers: buffers.to_vec(),
            uses_subgroups: dispatch.module.uses_subgroups(dispatch.kernel),
            repeats: 1,
        })
    }
}
