//! One dispatch, in the terms of a driver.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sxir_emit::{Parameter, Spirv};
use sxir_grammar::target::{Feature, Format, Target};
use sxir_grammar::{
    Binding, Diagnostic, Dim, GlobalId, Handle, Layout, Mode, Module, Scalar, Space, Usage, list_of, quoted,
};
use sxir_interp::{Buffer, Dispatch, Sampler, View};
use sxir_passes::{Pipeline, keep_only};

use super::address::{self, Relocation};
use super::error::JobError;
use super::image_uses::{self, ImageUse};
use crate::import::spirv::Original;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub code: Code,
    pub entry: String,
    pub groups: [u32; 3],
    pub workgroup: [u32; 3],
    pub workgroup_bytes: u64,
    pub uses_subgroups: bool,
    /// The size that subgroups must have, if the device's own will not do.
    pub subgroup_size: Option<u32>,
    /// The dispatch's own, and then any that the code needs besides.
    pub buffers: Vec<Buffer>,
    pub relocations: Vec<Relocation>,
    /// How many times to dispatch it. Only a benchmark wants more than one.
    pub repeats: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Code {
    Spirv {
        words: Vec<u32>,
        descriptors: BTreeMap<Binding, Descriptor>,
        image_uses: BTreeSet<ImageUse>,
        /// Which of the buffers they are.
        push_constants: Option<usize>,
        /// Each specialization constant's bytes, by its id.
        constants: BTreeMap<u32, Vec<u8>>,
    },
    Ptx {
        text: String,
        arguments: Vec<Argument>,
    },
}

/// What is at one binding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Descriptor {
    pub kind: Kind,
    pub elements: Vec<(Option<View>, Option<Sampler>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Buffer,
    Uniform,
    Image { usage: Usage, dim: Dim, arrayed: bool },
    Sampler,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Argument {
    /// A buffer, and a byte in it.
    AddressOf(usize, u64),
    Word(u32),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Done {
    pub buffers: Vec<Buffer>,
    /// Where each buffer was on the device, if the job had relocations.
    pub addresses: Vec<u64>,
    /// How long each dispatch took, without compiling or copying.
    pub times: Vec<Duration>,
}

impl Job {
    /// A job for the code that sxir emits.
    pub fn new(dispatch: &Dispatch, buffers: &[Buffer], target: &Target) -> Result<Self, Diagnostic> {
        dispatch.check(buffers)?;
        // Another kernel might need what this device lacks.
        let mut module = dispatch.module.clone();
        keep_only(&mut module, &[dispatch.kernel]);
        if target.format == Format::Ptx {
            return Self::for_ptx(dispatch, buffers, &module);
        }
        ensure_whole_words(dispatch, buffers, &Pipeline::lowering(target))
            .map_err(|error| error.note(missing_narrow_features(target)))?;
        Self::for_spirv(dispatch, buffers, sxir_emit::spirv(&module, target)?)
    }

    /// A job for the SPIR-V that the dispatch's module was imported from.
    pub fn original(
        dispatch: &Dispatch,
        buffers: &[Buffer],
        target: &Target,
        original: &Original,
    ) -> Result<Self, Diagnostic> {
        let (entry, modes) = (
            dispatch.module.entry(dispatch.kernel),
            [Mode::SubgroupUniformControlFlow, Mode::MaximallyReconverges],
        );
        let asked = modes.into_iter().zip([Feature::UniformControlFlow, Feature::MaximalReconvergence]);
        let asked = asked.filter(|&(mode, _)| entry.has(mode)).map(|(_, feature)| vec![feature]);
        let mut needs = original.needs.iter().cloned().chain(asked);
        if let Some(lacking) = needs.find(|any| !any.iter().any(|feature| target.features.contains(feature)))
        {
            return Err(Diagnostic::new(format!(
                "the shader needs `{}`, which the device lacks",
                lacking[0]
            ))
            .unsupported());
        }
        // This refuses a float mode that the device lacks.
        Self::new(dispatch, buffers, target)?;
        Self::for_spirv(dispatch, buffers, Spirv::foreign(original.words.clone(), target)?)
    }

    fn with(dispatch: &Dispatch, buffers: Vec<Buffer>, code: Code, entry: String) -> Self {
        let (module, settings) = (dispatch.module, dispatch.settings);
        let used = module.globals_used(dispatch.kernel).into_iter().map(|id| module.global_pointer(id));
        let shared = used.filter(|pointer| pointer.space == Space::Workgroup);
        Self {
            code,
            entry,
            groups: dispatch.groups,
            workgroup: module.workgroup_size(dispatch.kernel),
            workgroup_bytes: shared.map(|pointer| module.size(pointer.pointee, Layout::Std430)).sum(),
            uses_subgroups: module.uses_subgroups(dispatch.kernel),
            subgroup_size: settings.requires_subgroup_size.then_some(settings.subgroup_size),
            relocations: address::find(dispatch.addressed, &buffers),
            buffers,
            repeats: 1,
        }
    }

    fn for_spirv(dispatch: &Dispatch, buffers: &[Buffer], spirv: Spirv) -> Result<Self, Diagnostic> {
        let (module, pushed) = (dispatch.module, dispatch.push_constants(buffers));
        let constants = module.constants.values().filter_map(|constant| {
            let literal = module.literal(constant.value);
            Some((
                constant.spec_id?,
                literal.scalars.as_ref()?[0].to_le_bytes()[..literal.ty.scalar()?.bytes() as usize].to_vec(),
            ))
        });
        // Two with one id but different defaults have not been specialized, and each keeps its own.
        let constants = Vec::from_iter(constants);
        let mut agreed = BTreeMap::from_iter(constants.iter().cloned());
        constants.iter().for_each(|(id, bytes)| agreed.retain(|own, kept| own != id || kept == bytes));
        let code = Code::Spirv {
            words: spirv.words,
            descriptors: descriptors(dispatch)?,
            image_uses: image_uses::find(dispatch),
            push_constants: pushed.as_ref().map(|_| buffers.len()),
            constants: agreed,
        };
        let buffers = buffers.iter().cloned().chain(pushed).collect();
        Ok(Self::with(dispatch, buffers, code, module.export(dispatch.kernel).to_owned()))
    }

    fn for_ptx(dispatch: &Dispatch, buffers: &[Buffer], module: &Module) -> Result<Self, Diagnostic> {
        let mut ptx = sxir_emit::ptx(module)?;
        let (kernel, mut all, mut tables) = (ptx.kernels.remove(0), buffers.to_vec(), Vec::new());
        let views = |global: GlobalId| dispatch.bound(global).filter_map(|bound| bound.view);
        let only = |global| views(global).next().expect("the dispatch has been checked");
        let arguments = kernel.parameters.iter().map(|&parameter| match parameter {
            Parameter::Address(global) => Argument::AddressOf(only(global).buffer, only(global).offset),
            Parameter::Size(global) => Argument::Word(only(global).bytes(buffers).len() as u32),
            Parameter::Table(global) => {
                let mut table = Buffer::from(&vec![0; 16 * views(global).count()][..]);
                for (view, byte) in views(global).zip((0..).step_by(16)) {
                    tables.push(Relocation {
                        holder: all.len(),
                        byte,
                        target: view.buffer,
                        offset: view.offset,
                    });
                    table.set(Scalar::U64, byte + 8, view.bytes(buffers).len() as u64);
                }
                all.push(table);
                Argument::AddressOf(all.len() - 1, 0)
            }
        });
        let code = Code::Ptx { text: ptx.text, arguments: arguments.collect() };
        let mut job = Self::with(dispatch, all, code, kernel.entry);
        job.relocations.append(&mut tables);
        Ok(job)
    }

    pub(super) fn workgroup_invocations(&self) -> u32 {
        self.workgroup.iter().product()
    }

    /// Refuses a dispatch or a workgroup that is larger than a device allows.
    pub(super) fn check_size(
        &self,
        max_groups: [u32; 3],
        max_workgroup: [u32; 3],
        max_invocations: u32,
    ) -> Result<(), JobError> {
        for axis in 0..3 {
            JobError::check_limit("workgroups along one axis", self.groups[axis], max_groups[axis])?;
            let what = "invocations along one axis of a workgroup";
            JobError::check_limit(what, self.workgroup[axis], max_workgroup[axis])?;
        }
        JobError::check_limit("invocations in a workgroup", self.workgroup_invocations(), max_invocations)
    }

    /// Puts the device's own addresses in the buffers, given where each buffer is.
    pub fn relocate(&mut self, addresses: &[u64]) {
        for &Relocation { holder, byte, target, offset } in &self.relocations {
            self.buffers[holder].set(Scalar::U64, byte, addresses[target] + offset);
        }
    }
}

fn missing_narrow_features(target: &Target) -> String {
    use Feature::{Buffer8, Buffer16, Int8, Int16, Uniform8, Uniform16};

    let narrow = [Int8, Int16, Buffer8, Buffer16, Uniform8, Uniform16];
    let missing = narrow.into_iter().filter(|feature| !target.features.contains(feature));
    format!("the device lacks {}", list_of(missing.map(quoted), "and"))
}

/// Refuses a buffer whose last bytes would be lost to passes that see it as words.
pub(crate) fn ensure_whole_words(
    dispatch: &Dispatch,
    buffers: &[Buffer],
    passes: &Pipeline,
) -> Result<(), Diagnostic> {
    for id in passes.seen_as_words(dispatch.module) {
        let (global, mut sizes) = (
            &dispatch.module.globals[id],
            dispatch.bound(id).filter_map(|own| Some(own.view?.bytes(buffers).len())),
        );
        if let Some(size) = sizes.find(|size| size % 4 != 0).filter(|_| global.binding.is_some()) {
            let message = format!(
                "`{}` has {size} bytes, but the target can reach its narrow numbers only by whole words",
                global.name
            );
            return Err(Diagnostic::at(global.span, message)
                .note("make it a multiple of 4 bytes")
                .unsupported());
        }
    }
    Ok(())
}

fn descriptors(dispatch: &Dispatch) -> Result<BTreeMap<Binding, Descriptor>, Diagnostic> {
    let (module, mut descriptors) = (dispatch.module, BTreeMap::new());
    for elements in dispatch.bindings.chunk_by(|one, next| one.global == next.global) {
        let (global, pointer) =
            (&module.globals[elements[0].global], module.global_pointer(elements[0].global));
        let kind = match pointer.handle() {
            Some(Handle::Image(image)) => {
                Kind::Image { usage: image.usage, dim: image.dim, arrayed: image.arrayed }
            }
            Some(Handle::Sampler) => Kind::Sampler,
            None if pointer.space == Space::Uniform => Kind::Uniform,
            None => Kind::Buffer,
        };
        let new =
            Descriptor { kind, elements: elements.iter().map(|bound| (bound.view, bound.sampler)).collect() };
        match global.binding.map(|binding| descriptors.entry(binding)) {
            Some(Entry::Vacant(entry)) => drop(entry.insert(new)),
            Some(Entry::Occupied(mut entry)) => entry.get_mut().merge(new).ok_or_else(|| {
                Diagnostic::at(
                    global.span,
                    format!("`{}` shares its binding with another kind of thing", global.name),
                )
            })?,
            None => {}
        }
    }
    Ok(descriptors)
}

impl Descriptor {
    /// Takes in another global at the same binding. A texture and a sampler are then one, as HLSL often has them.
    fn merge(&mut self, other: Self) -> Option<()> {
        self.kind = match (self.kind, other.kind) {
            (one, other) if one == other => one,
            (Kind::Sampler, Kind::Image { usage, dim, arrayed })
            | (Kind::Image { usage, dim, arrayed }, Kind::Sampler)
                if usage != Usage::Storage && dim != Dim::Buffer =>
            {
                Kind::Image { usage: Usage::Combined, dim, arrayed }
            }
            _ => return None,
        };
        let mut others = other.elements.into_iter();
        for (own, (view, sampler)) in self.elements.iter_mut().zip(&mut others) {
            *own = (own.0.or(view), own.1.or(sampler));
        }
        self.elements.extend(others);
        Some(())
    }
}
