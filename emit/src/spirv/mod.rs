//! SPIR-V 1.0 to 1.6, for Vulkan.
//!
//! Instructions are rspirv's, but ids and types are kept here: its builder merges types that differ only
//! in their decorations, and searches the whole module to do so.

mod control;
mod entry;
mod formula;
mod globals;
mod image;
mod interface;
mod memory;
mod needs;
mod operation;
pub mod spelling;
mod sync;
mod types;

use std::collections::{BTreeMap, BTreeSet};

use rspirv::binary::Assemble;
use rspirv::dr::{self, Operand};
use rspirv::spirv::{self as spv, Capability, Word as Id};
use rustc_hash::FxHashMap;
use spirv_tools::TargetEnv;
use spirv_tools::assembler::{Assembler, DisassembleOptions};
use spirv_tools::val::{Validator, ValidatorOptions};
use sxir_grammar::target::{Environment, Feature, Format, Target};
use sxir_grammar::{Diagnostic, FuncId, GlobalId, Imm, Inst, Module, Op, Order, Span, Ty, Value};

/// A module that has passed validation.
#[derive(Clone, Debug)]
pub struct Spirv {
    pub words: Vec<u32>,
    /// What a device must have to run it.
    pub features: BTreeSet<Feature>,
    environment: Environment,
    /// Where each instruction of the functions came from.
    origins: Vec<Span>,
}

pub fn spirv(module: &Module, target: &Target) -> Result<Spirv, Diagnostic> {
    let Format::Spirv(environment) = target.format else { panic!("the target is not one for SPIR-V") };
    let module = crate::lowered(module, target)?;
    let mut emitter = Emitter::new(&module, target, environment.spirv);
    emitter.globals()?;
    module.funcs.keys().for_each(|func| emitter.function(func));
    module.entries().try_for_each(|entry| emitter.entry_point(entry))?;
    let features = emitter.declare_needs()?;
    let mut header = dr::ModuleHeader::new(emitter.bound);
    header.set_version(1, environment.spirv);
    emitter.out.header = Some(header);
    let spirv = Spirv { words: emitter.out.assemble(), features, environment, origins: emitter.origins };
    spirv.validate().map_err(|said| {
        Diagnostic::new("the validator refuses the SPIR-V for this module").note(said).internal()
    })?;
    Ok(spirv)
}

impl Spirv {
    /// Someone else's words, if they are valid for the target's version of Vulkan.
    pub fn foreign(words: Vec<u32>, target: &Target) -> Result<Self, Diagnostic> {
        let Format::Spirv(environment) = target.format else { panic!("the target is not one for SPIR-V") };
        let spirv = Self { words, features: target.features.clone(), environment, origins: Vec::new() };
        let refused = |said| {
            Diagnostic::new(format!("this SPIR-V is not valid for Vulkan 1.{}", environment.vulkan))
                .note(said)
                .unsupported()
        };
        spirv.validate().map(|()| spirv).map_err(refused)
    }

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

    /// Each line of the functions' assembly, with the span of the instruction that it came from.
    pub fn code(&self) -> Vec<(Span, String)> {
        let text = self.disassemble();
        let lines = text.lines().skip(text.lines().count() - self.origins.len());
        self.origins.iter().copied().zip(lines.map(|line| line.trim_start().to_owned())).collect()
    }

    fn tools_environment(&self) -> TargetEnv {
        use TargetEnv::*;
        // Vulkan 1.1 takes SPIR-V 1.4 through `VK_KHR_spirv_1_4`.
        if self.environment == (Environment { spirv: 4, vulkan: 1 }) {
            return Vulkan_1_1_Spirv_1_4;
        }
        [Vulkan_1_0, Vulkan_1_1, Vulkan_1_2, Vulkan_1_3, Vulkan_1_4]
            [usize::from(self.environment.vulkan.min(4))]
    }

    fn validate(&self) -> Result<(), String> {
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
                said.trim().chars().take(600).collect()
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
    origins: Vec<Span>,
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
    /// Under GLSL's memory model, a write is seen across a barrier or a fence only in coherent memory. So if
    /// the module orders any, all is.
    is_coherent: bool,
    /// The block that each type at an address is seen through, and which member of it the type is.
    blocks: FxHashMap<Ty, (Id, Option<u32>)>,
}

fn ids(ids: impl IntoIterator<Item = Id>) -> Vec<Operand> {
    ids.into_iter().map(Operand::IdRef).collect()
}

fn statement(op: spv::Op, operands: Vec<Operand>) -> dr::Instruction {
    dr::Instruction::new(op, None, None, operands)
}

impl<'a> Emitter<'a> {
    fn new(module: &'a Module, target: &'a Target, version: u8) -> Self {
        let orders = |inst: &Inst| {
            matches!(inst.imm, Imm::Sync(sync) if sync.order != Order::Relaxed) || inst.op == Op::WarpBarrier
        };
        Self {
            module,
            target,
            version,
            out: dr::Module::new(),
            bound: module.funcs.len() as Id + 1,
            span: Span::default(),
            origins: Vec::new(),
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
            is_coherent: module.funcs.values().any(|func| func.body.region.any(&orders)),
            blocks: FxHashMap::default(),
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

    fn decorate_member(&mut self, id: Id, member: u32, decoration: spv::Decoration, value: Option<Operand>) {
        let operands = [Operand::IdRef(id), member.into(), decoration.into()].into_iter().chain(value);
        self.out.annotations.push(statement(spv::Op::MemberDecorate, operands.collect()));
    }
}
