//! A dispatch that can be run again, and with another module in the place of its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use sxir_grammar::target::{FLOAT_TYPES, FloatModes, Format, Target};
use sxir_grammar::{Diagnostic, FuncId, GlobalId, Group, Mode, Module, Severity, Sources, Span};
use sxir_interp::{Addressed, Author, Bound, Buffer, Dispatch, Settings, View};
use sxir_passes::{Fired, Pipeline};

use crate::device::ensure_whole_words;
use crate::import::spirv::{self, Origin, Original};
use crate::target::ensure_fit;

#[derive(Clone)]
pub struct Case {
    pub module: Arc<Module>,
    pub kernel: FuncId,
    pub groups: [u32; 3],
    pub bindings: Vec<Bound>,
    pub addressed: Vec<Addressed>,
    /// Which buffer holds all the push constants as one block, for a module that divides them otherwise.
    pub pushed: Option<usize>,
    /// The SPIR-V that the module was imported from, unless it has changed since.
    pub original: Option<Arc<Original>>,
    pub settings: Settings,
    /// The form that asked for it.
    pub span: Span,
}

impl Case {
    /// One workgroup, with nothing bound yet.
    pub fn new(module: Arc<Module>, kernel: FuncId, settings: Settings, span: Span) -> Self {
        let (bindings, addressed, pushed, original) = Default::default();
        Self { module, kernel, groups: [1; 3], bindings, addressed, pushed, original, settings, span }
    }

    pub fn dispatch(&self) -> Dispatch<'_> {
        let Self { module, kernel, groups, bindings, addressed, settings, .. } = self;
        Dispatch { module, kernel: *kernel, groups: *groups, bindings, addressed, settings: *settings }
    }

    /// Invocations in each workgroup.
    pub fn lanes(&self) -> usize {
        self.module.workgroup_size(self.kernel).iter().product::<u32>() as usize
    }

    pub fn group_count(&self) -> u64 {
        self.groups.iter().map(|&count| u64::from(count)).product()
    }

    /// What a device promises the SPIR-V that the module was imported from, which is only what that asks for itself.
    pub fn as_authored(&self, device: &Target) -> Option<(Target, Author)> {
        if device.format == Format::Ptx {
            return None;
        }
        let original = self.original.as_ref()?;
        let entry = self.module.entry(self.kernel);
        let float_modes = FLOAT_TYPES.map(|float| FloatModes::requested(&self.module, self.kernel, float));
        let target =
            Target { float_modes, reconverges: entry.has(Mode::MaximallyReconverges), ..device.clone() };
        Some((target, if original.is_loose { Author::LooseShader } else { Author::Shader }))
    }

    /// The same dispatch of the module that `passes` leave.
    pub fn after(&self, passes: &Pipeline, buffers: &[Buffer]) -> Result<(Self, Fired), Diagnostic> {
        if passes.is_empty() {
            return Ok((self.clone(), Fired::default()));
        }
        ensure_whole_words(&self.dispatch(), buffers, passes)?;
        let mut module = Module::clone(&self.module);
        // Another kernel might need what the target lacks, or what cannot be hardened.
        let kept = module.funcs.iter().filter(|&(id, func)| id == self.kernel || func.entry.is_none());
        let kept = Vec::from_iter(kept.map(|(id, _)| id));
        sxir_passes::keep_only(&mut module, &kept);
        let fired = passes.run(&mut module)?;
        passes.ends_at().map_or(Ok(()), |target| ensure_fit(&module, target))?;
        let (case, size) = (self.with_module(Arc::new(module), None)?, self.settings.subgroup_size);
        if size > 32 && case.uses_warps() && !self.uses_warps() {
            let message =
                format!("these passes lower subgroups to warps of at most 32 lanes, and this one has {size}");
            return Err(Diagnostic::at(self.span, message).unsupported());
        }
        Ok((case, fired))
    }

    fn uses_warps(&self) -> bool {
        self.module.reaches(self.kernel, |inst| inst.op.group() == Group::Warp)
    }

    /// The same dispatch of other SPIR-V, specialised alike.
    pub fn with_spirv(&self, words: Vec<u32>) -> Result<Self, Diagnostic> {
        let shader = spirv::import(words, &Origin::Generated, Default::default(), &mut Sources::default());
        let mut shader = shader.map_err(|mut errors| errors.remove(0))?;
        for constant in self.module.constants.values() {
            let set = constant.spec_id.zip(self.module.literal(constant.value).scalars.as_ref());
            set.inspect(|(id, bits)| Arc::make_mut(&mut shader.module).specialize(*id, bits[0]));
        }
        self.with_module(shader.module, Some(shader.original))
    }

    /// The same dispatch of another module's kernel, whose globals get what is at their bindings.
    pub fn with_module(
        &self,
        module: Arc<Module>,
        original: Option<Arc<Original>>,
    ) -> Result<Self, Diagnostic> {
        let failure = |message: String| Diagnostic::new(message).severity(Severity::Failure);
        let (name, kernels) = (self.module.export(self.kernel), Vec::from_iter(module.kernels()));
        let namesake =
            kernels.iter().find(|&&id| module.funcs[id].name == self.module.funcs[self.kernel].name);
        let namesake = namesake.or(kernels.iter().find(|&&id| module.export(id) == name));
        let kernel = *namesake
            .or(kernels.first().filter(|_| kernels.len() == 1))
            .ok_or_else(|| failure(format!("it has no kernel `{name}`")))?;
        let (used, mut case) = (
            module.globals_used(kernel),
            Self { module, kernel, original, bindings: Vec::new(), ..self.clone() },
        );
        for global in case.supplied() {
            match self.bindings_for(&case.module, global) {
                Some(bindings) => {
                    case.bindings.extend(bindings.into_iter().map(|bound| Bound { global, ..bound }))
                }
                None if !used.contains(&global) => case.original = None,
                None => {
                    let global = &case.module.globals[global];
                    return Err(failure(format!(
                        "it uses `{}`, and nothing of that kind is bound there",
                        global.name
                    ))
                    .or_at(global.span));
                }
            }
        }
        case.note_aliases();
        Ok(case)
    }

    /// Nothing but a binding and a kind says which global is which.
    fn bindings_for(&self, module: &Module, global: GlobalId) -> Option<Vec<Bound>> {
        let place = |module: &Module, id: GlobalId| {
            let (global, pointer) = (&module.globals[id], module.global_pointer(id));
            let pushed = global.offset.map(|offset| (offset, module.size(pointer.pointee, pointer.layout)));
            (
                global.binding,
                pushed,
                pointer.space,
                pointer.handle(),
                pointer.count.map(|count| module.length(count)),
            )
        };
        let mut own = self.bindings.chunk_by(|one, next| one.global == next.global);
        let found = own
            .find(|all| place(&self.module, all[0].global) == place(module, global))
            .map(<[Bound]>::to_vec);
        found.or_else(|| Some(vec![self.in_pushed_block(global, module.globals[global].offset?)?]))
    }

    pub(crate) fn in_pushed_block(&self, global: GlobalId, offset: u32) -> Option<Bound> {
        let view = View { buffer: self.pushed?, offset: offset.into(), ..View::default() };
        Some(Bound { global, view: Some(view), sampler: None })
    }

    /// The globals that need data.
    pub(crate) fn supplied(&self) -> BTreeSet<GlobalId> {
        supplied(&self.module, self.kernel, self.original.as_deref())
    }

    /// A driver takes each global to have its memory to itself, so it must be told of those that do not.
    pub(crate) fn note_aliases(&mut self) {
        let viewed = self.bindings.iter().filter_map(|bound| Some(bound.view?.buffer));
        let reached = Vec::from_iter(viewed.chain(self.addressed.iter().map(|own| own.buffer)));
        for Bound { global, view, .. } in &self.bindings {
            let is_shared =
                view.is_some_and(|view| reached.iter().filter(|&&buffer| buffer == view.buffer).count() > 1);
            if is_shared
                && !self.module.globals[*global].aliased
                && self.module.globals[*global].binding.is_some()
            {
                Arc::make_mut(&mut self.module).globals[*global].aliased = true;
            }
        }
    }
}

/// The globals that a kernel needs data for. A driver wants all that the original names, even where that has no effect.
pub(crate) fn supplied(module: &Module, kernel: FuncId, original: Option<&Original>) -> BTreeSet<GlobalId> {
    let named = original.and_then(|original| original.named.get(&module.funcs[kernel].name));
    let all = module.globals_used(kernel).into_iter().chain(named.into_iter().flatten().copied());
    all.filter(|&id| module.global_pointer(id).space.is_host()).collect()
}
