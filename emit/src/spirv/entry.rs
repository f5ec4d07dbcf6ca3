//! Entry points and their execution modes.

use std::collections::BTreeSet;

use rspirv::dr::Operand;
use rspirv::spirv::{self as spv, Capability, ExecutionMode, Word as Id};
use sxir_grammar::target::{FLOAT_TYPES, Feature};
use sxir_grammar::{Diagnostic, FuncId, Length, Mode, Scalar, Stage, Ty};

use super::{Emitter, ids, spelling, statement};

impl Emitter<'_> {
    pub(super) fn entry_point(&mut self, id: FuncId) -> Result<(), Diagnostic> {
        let (module, stage) = (self.module, self.module.entry(id).stage);
        self.span = module.funcs[id].span;
        let reached = BTreeSet::from_iter(module.callees_first([id]));
        let mut interface: BTreeSet<Id> =
            self.builtins_read.iter().filter(|(func, _)| reached.contains(func)).map(|&(_, id)| id).collect();
        let is_listed = |&global: &_| self.version >= 4 || module.global_pointer(global).space.is_interface();
        interface.extend(
            self.interface_of(id).into_iter().filter(is_listed).map(|global| self.globals[&global].id),
        );
        let header =
            [spelling::stage(stage).into(), Operand::IdRef(self.funcs[&id]), module.export(id).into()];
        self.out
            .entry_points
            .push(statement(spv::Op::EntryPoint, header.into_iter().chain(ids(interface)).collect()));
        match stage {
            Stage::Compute => self.workgroup_size(id)?,
            Stage::Vertex => {}
            Stage::Fragment => self.mode(id, ExecutionMode::OriginUpperLeft, &[]),
            Stage::Geometry => self.enable(Capability::Geometry),
            Stage::TessellationControl | Stage::TessellationEvaluation => {
                self.enable(Capability::Tessellation)
            }
        }
        self.connect(id);
        self.modes_of(id).into_iter().try_for_each(|(mode, number)| self.ask_for(id, mode, number))
    }

    /// The entry point's own modes, and those that the target offers to keep it to the language's promises.
    fn modes_of(&self, id: FuncId) -> BTreeSet<(Mode, Option<u32>)> {
        let module = self.module;
        let mut modes = BTreeSet::from_iter(module.entry(id).modes.iter().copied());
        for (float, declared) in FLOAT_TYPES.into_iter().zip(self.target.declared_modes(module, id)) {
            modes.extend(declared.offered().map(|mode| (mode, Some(float.bits()))));
        }
        if self.target.reconverges {
            // This one promises all that the other does.
            let is_wanted =
                modes.remove(&(Mode::SubgroupUniformControlFlow, None)) || module.uses_subgroups(id);
            modes.extend(is_wanted.then_some((Mode::MaximallyReconverges, None)));
        }
        modes
    }

    fn ask_for(&mut self, id: FuncId, mode: Mode, number: Option<u32>) -> Result<(), Diagnostic> {
        self.mode(id, spelling::mode(mode), number.as_slice());
        let capability = match mode {
            Mode::RoundingModeRte => Capability::RoundingModeRTE,
            Mode::DenormPreserve => Capability::DenormPreserve,
            Mode::SignedZeroInfNanPreserve => Capability::SignedZeroInfNanPreserve,
            Mode::SubgroupUniformControlFlow => {
                self.need(Feature::UniformControlFlow);
                return Ok(());
            }
            Mode::MaximallyReconverges => {
                self.need(Feature::MaximalReconvergence);
                return Ok(());
            }
            _ => return Ok(()),
        };
        let float = FLOAT_TYPES.into_iter().find(|float| Some(float.bits()) == number);
        if !float.is_some_and(|float| {
            self.target.is_generic || self.target.modes(float).offered().any(|own| own == mode)
        }) {
            let message = format!(
                "this asks for `{capability:?}` at {} bits, which the target lacks",
                number.unwrap_or(0)
            );
            return Err(Diagnostic::at(self.span, message).unsupported());
        }
        self.enable(capability);
        self.extend("SPV_KHR_float_controls", 4);
        Ok(())
    }

    fn mode(&mut self, entry: FuncId, mode: ExecutionMode, literals: &[u32]) {
        let operands = [Operand::IdRef(self.funcs[&entry]), mode.into()]
            .into_iter()
            .chain(literals.iter().map(|&n| n.into()));
        self.out.execution_modes.push(statement(spv::Op::ExecutionMode, operands.collect()));
    }

    /// The ids of a kernel's size, each a u32.
    pub(super) fn size_ids(&mut self, kernel: FuncId) -> [Id; 3] {
        self.module.entry(kernel).workgroup.map(|length| match length {
            Length::Spec(id) => self.spec_as_u32(id),
            _ => self.word(self.module.length(length).unwrap_or(0)),
        })
    }

    fn workgroup_size(&mut self, kernel: FuncId) -> Result<(), Diagnostic> {
        let is_fixed =
            self.module.entry(kernel).workgroup.iter().all(|length| matches!(length, Length::Fixed(_)));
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
            return Err(Diagnostic::at(self.span, message).unsupported());
        }
        Ok(())
    }
}
