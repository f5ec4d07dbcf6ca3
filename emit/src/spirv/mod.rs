//! SPIR-V 1.0 to 1.6, for Vulkan.
//!
//! Instructions are rspirv's, but ids and types are kept here: its builder merges types that differ only
//! in their decorations, and searches the whole module to do so.

mod control;
mod globals;
mod needs;
mod operation;
mod sync;
mod types;

use std::collections::{BTreeMap, BTreeSet};

use rspirv::binary::Assemble;
use rspirv::dr::{self, Operand};
use rspirv::spirv::{self as spv, Capability, ExecutionMode, Word as Id};
use rustc_hash::FxHashMap;
use spirv_tools::TargetEnv;
use spirv_tools::assembler::{Assembler, DisassembleOptions};
use spirv_tools::val::{Validator, ValidatorOptions};
use sxir_grammar::target::{Environment, Feature, Format, Target};
use sxir_grammar::{Diagnostic, Floats, FuncId, GlobalId, Length, Module, Scalar, Severity, Span, Ty, Value};

/// A module that has passed validation.
#[derive(Clone, Debug)]
pub struct Spirv {
    pub words: Vec<u32>,
    /// What a device must have to run it.
    pub features: BTreeSet<Feature>,
    environment: Environment,
}

pub fn spirv(module: &Module, target: &Target) -> Result<Spirv, Diagnostic> {
    let Format::Spirv(environment) = target.format else { panic!("the target is not one for SPIR-V") };
    let module = crate::lowered(module, target.format)?;
    let mut emitter = Emitter::new(&module, target, environment.spirv);
    emitter.globals();
    module.funcs.keys().for_each(|func| emitter.function(func));
    module.kernels().try_for_each(|kernel| emitter.entry_point(kernel))?;
    let features = emitter.declare_needs()?;
    let mut header = dr::ModuleHeader::new(emitter.bound);
    header.set_version(1, environment.spirv);
    emitter.out.header = Some(header);
    let spirv = Spirv { words: emitter.out.assemble(), features, environment };
    spirv.validate()?;
    Ok(spirv)
}

impl Spirv {
    pub fn bytes(&self) -> Vec<u8> {
        self.words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    pub fn disassemble(&self) -> String {
        let options = DisassembleOptions { color: false, comment: false, ..DisassembleOptions::default() };
        let text =
            spirv_tools::assembler::create(Some(self.tools_environment())).disassemble(&self.words, options);
        let text = text.ok().flatten().expect("a valid module can be disassembled");
        format!("{}\n", text.trim_end_matches(['\0', '\n']))
    }

    fn tools_environment(&self) -> TargetEnv {
        use TargetEnv::*;
        [Vulkan_1_0, Vulkan_1_1, Vulkan_1_2, Vulkan_1_3, Vulkan_1_4]
            [usize::from(self.environment.vulkan.min(4))]
    }

    fn validate(&self) -> Result<(), Diagnostic> {
        let options = ValidatorOptions {
            scalar_block_layout: self.features.contains(&Feature::ScalarLayout),
            uniform_buffer_standard_layout: self.features.contains(&Feature::UniformStd430),
            ..ValidatorOptions::default()
        };
        spirv_tools::val::create(Some(self.tools_environment())).validate(&self.words, Some(options)).map_err(
            |error| {
                let said = error
                    .diagnostic
                    .map_or(error.inner.to_string(), |found| format!("{}\n{}", found.message, found.notes));
                let said: String = said.trim().chars().take(600).collect();
                let failure = Diagnostic::new("the validator refuses the SPIR-V for this module").note(said);
                failure
                    .note("unless that is one of SPIR-V's own limits, it is a bug in sxir")
                    .severity(Severity::Unsupported)
            },
        )
    }
}

struct Emitter<'a> {
    module: &'a Module,
    target: &'a Target,
    /// The minor version of SPIR-V.
    version: u8,
    out: dr::Module,
    /// The next id.
    bound: Id,
    /// The instruction being emitted.
    span: Span,
    /// Each feature needed, with the first place that needs it.
    features: BTreeMap<Feature, Span>,
    capabilities: BTreeSet<Capability>,
    extensions: BTreeSet<&'static str>,
    /// Types and constants that are the same if their instructions are.
    interned: FxHashMap<(spv::Op, Option<Id>, Vec<u64>), Id>,
    types: FxHashMap<types::Key, Id>,
    values: FxHashMap<Value, Id>,
    globals: FxHashMap<GlobalId, globals::Variable>,
    builtins: FxHashMap<spv::BuiltIn, Id>,
    /// The built-ins that each function reads.
    builtins_read: BTreeSet<(FuncId, Id)>,
    funcs: FxHashMap<FuncId, Id>,
    glsl: Option<Id>,
    /// Whether buffers are `Uniform` and `BufferBlock`, as they were before 1.3.
    has_old_buffers: bool,
}

fn ids(ids: impl IntoIterator<Item = Id>) -> Vec<Operand> {
    ids.into_iter().map(Operand::IdRef).collect()
}

fn statement(op: spv::Op, operands: Vec<Operand>) -> dr::Instruction {
    dr::Instruction::new(op, None, None, operands)
}

impl<'a> Emitter<'a> {
    fn new(module: &'a Module, target: &'a Target, version: u8) -> Self {
        let model = vec![spv::AddressingModel::Logical.into(), spv::MemoryModel::GLSL450.into()];
        Self {
            module,
            target,
            version,
            out: dr::Module {
                memory_model: Some(statement(spv::Op::MemoryModel, model)),
                ..dr::Module::new()
            },
            bound: module.funcs.len() as Id + 1,
            span: Span::default(),
            features: BTreeMap::new(),
            capabilities: BTreeSet::from([Capability::Shader]),
            extensions: BTreeSet::new(),
            interned: FxHashMap::default(),
            types: FxHashMap::default(),
            values: FxHashMap::default(),
            globals: FxHashMap::default(),
            builtins: FxHashMap::default(),
            builtins_read: BTreeSet::new(),
            funcs: module.funcs.keys().zip(1..).collect(),
            glsl: None,
            has_old_buffers: false,
        }
    }

    fn id(&mut self) -> Id {
        self.bound += 1;
        self.bound - 1
    }

    /// A type, constant or variable outside any function.
    fn declare(&mut self, op: spv::Op, ty: Option<Id>, operands: Vec<Operand>) -> Id {
        let id = self.id();
        self.out.types_global_values.push(dr::Instruction::new(op, ty, Some(id), operands));
        id
    }

    fn name(&mut self, id: Id, name: &str) {
        self.out.debug_names.push(statement(spv::Op::Name, vec![Operand::IdRef(id), name.into()]));
    }

    fn decorate(&mut self, id: Id, decoration: spv::Decoration, value: Option<Operand>) {
        let operands = [Operand::IdRef(id), decoration.into()].into_iter().chain(value);
        self.out.annotations.push(statement(spv::Op::Decorate, operands.collect()));
    }

    fn entry_point(&mut self, kernel: FuncId) -> Result<(), Diagnostic> {
        let (module, func) = (self.module, &self.module.funcs[kernel]);
        self.span = func.span;
        let reached = module.callees_first([kernel]);
        let mut interface: BTreeSet<Id> =
            self.builtins_read.iter().filter(|(func, _)| reached.contains(func)).map(|&(_, id)| id).collect();
        if self.version >= 4 {
            interface.extend(module.globals_used(kernel).iter().map(|global| self.globals[global].id));
        }
        let header = [
            spv::ExecutionModel::GLCompute.into(),
            Operand::IdRef(self.funcs[&kernel]),
            func.name.as_str().into(),
        ];
        self.out
            .entry_points
            .push(statement(spv::Op::EntryPoint, header.into_iter().chain(ids(interface)).collect()));
        self.workgroup_size(kernel)?;

        // A mode is asked for if the target has it, unless the author gave all such arithmetic its freedom.
        let mut floats = BTreeSet::new();
        module.walk_reachable(kernel, |body, inst| {
            let values = inst.operands.iter().copied().chain(inst.results.iter().map(|&local| local.into()));
            let scalars =
                values.filter_map(|value| module.ty(body, value).scalar()).filter(|scalar| scalar.is_float());
            floats.extend(scalars.filter(|_| inst.op.takes_freedom() && inst.floats == Floats::Strict));
        });
        floats.into_iter().for_each(|float| self.float_modes(kernel, float));
        if module.uses_subgroups(kernel) && self.target.reconverges {
            self.extensions.insert("SPV_KHR_maximal_reconvergence");
            self.mode(kernel, ExecutionMode::MaximallyReconvergesKHR, &[]);
        }
        Ok(())
    }

    fn mode(&mut self, kernel: FuncId, mode: ExecutionMode, literals: &[u32]) {
        let operands = [Operand::IdRef(self.funcs[&kernel]), mode.into()]
            .into_iter()
            .chain(literals.iter().map(|&n| n.into()));
        self.out.execution_modes.push(statement(spv::Op::ExecutionMode, operands.collect()));
    }

    fn float_modes(&mut self, kernel: FuncId, float: Scalar) {
        let offered = self.target.modes(float);
        for (is_offered, capability, mode) in [
            (offered.nearest_even, Capability::RoundingModeRTE, ExecutionMode::RoundingModeRTE),
            (offered.keeps_denormals, Capability::DenormPreserve, ExecutionMode::DenormPreserve),
            (
                offered.keeps_specials,
                Capability::SignedZeroInfNanPreserve,
                ExecutionMode::SignedZeroInfNanPreserve,
            ),
        ] {
            if is_offered {
                self.capabilities.insert(capability);
                self.extensions.extend((self.version < 4).then_some("SPV_KHR_float_controls"));
                self.mode(kernel, mode, &[float.bits()]);
            }
        }
    }

    /// The ids of a kernel's size, each a u32.
    fn size_ids(&mut self, kernel: FuncId) -> [Id; 3] {
        self.module.funcs[kernel].workgroup.expect("the function is a kernel").map(|length| match length {
            Length::Spec(id) => self.spec_as_u32(id),
            _ => self.word(self.module.length(length).unwrap_or(0)),
        })
    }

    fn workgroup_size(&mut self, kernel: FuncId) -> Result<(), Diagnostic> {
        let func = &self.module.funcs[kernel];
        let is_fixed = func.workgroup.iter().flatten().all(|length| matches!(length, Length::Fixed(_)));
        let by_id = self.target.features.contains(&Feature::SpecWorkgroupSize) && self.version >= 2;
        if is_fixed || !by_id {
            self.mode(kernel, ExecutionMode::LocalSize, &self.module.workgroup_size(kernel));
        }
        if is_fixed {
            return Ok(());
        }
        let size = ids(self.size_ids(kernel));
        if by_id {
            self.need(Feature::SpecWorkgroupSize);
            let operands = [Operand::IdRef(self.funcs[&kernel]), ExecutionMode::LocalSizeId.into()]
                .into_iter()
                .chain(size);
            self.out.execution_modes.push(statement(spv::Op::ExecutionModeId, operands.collect()));
        } else if self.module.kernels().count() == 1 {
            // The older way, which sets the size of every entry point at once.
            let ty = self.ty(Ty::Vector(3, Scalar::U32));
            let id = self.declare(spv::Op::SpecConstantComposite, Some(ty), size);
            self.decorate(id, spv::Decoration::BuiltIn, Some(spv::BuiltIn::WorkgroupSize.into()));
        } else {
            let message =
                "with several kernels, a specialized workgroup size needs `maintenance4`, from Vulkan 1.3";
            return Err(Diagnostic::at(func.span, message).unsupported());
        }
        Ok(())
    }
}
