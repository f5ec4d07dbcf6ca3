//! The inputs and outputs of the graphics stages, and the operations that only those stages have.

use rspirv::dr::Operand;
use rspirv::spirv::{Capability, Decoration, GlslStd450Op as Glsl, Op as Core, Word as Id};
use sxir_grammar::{Builtin, Connection, FuncId, GlobalId, Inst, Op, Qualifier, Stage, Ty, Value};

use super::control::Function;
use super::globals::{Variable, holds_bits};
use super::{Emitter, ids, spelling};

impl Emitter<'_> {
    /// The globals that an entry point uses. A module's only shader also has those inputs and outputs that it
    /// never touches, since the stages beside it may.
    pub(super) fn interface_of(&self, entry: FuncId) -> Vec<GlobalId> {
        let (module, mut globals) = (self.module, self.module.globals_used(entry));
        if module.entries().count() == 1 && module.entry(entry).stage != Stage::Compute {
            globals
                .extend(module.globals.keys().filter(|&id| module.global_pointer(id).space.is_interface()));
        }
        globals
    }

    pub(super) fn interface_variable(&mut self, id: GlobalId) -> Variable {
        let (global, pointer) = (&self.module.globals[id], self.module.global_pointer(id));
        if holds_bits(self.module, pointer.pointee, 16) {
            self.enable(Capability::StorageInputOutput16);
            self.extend("SPV_KHR_16bit_storage", 3);
        }
        let ty = match &global.interface.fields[..] {
            [] => self.ty(pointer.pointee),
            fields => self.interface_block(pointer.pointee, fields),
        };
        let id = self.variable(self.class(pointer.space), ty, None);
        decorations(&global.interface.whole)
            .for_each(|(decoration, value)| self.decorate(id, decoration, value));
        Variable::whole(id)
    }

    fn interface_block(&mut self, ty: Ty, fields: &[Connection]) -> Id {
        if let Ty::Array(array) = ty {
            let element = self.interface_block(self.module.array(array).element, fields);
            return self.array_of(element, self.module.array(array).length);
        }
        let block = self.struct_type(ty, None);
        self.decorate(block, Decoration::Block, None);
        for (field, index) in fields.iter().zip(0..) {
            decorations(field)
                .for_each(|(decoration, value)| self.decorate_member(block, index, decoration, value));
        }
        block
    }

    /// Declares what the built-ins and qualifiers of an entry point's inputs and outputs need.
    pub(super) fn connect(&mut self, entry: FuncId) {
        let (module, stage) = (self.module, self.module.entry(entry).stage);
        for id in self.interface_of(entry) {
            let interface = &module.globals[id].interface;
            // Every `gl_PerVertex` has the distances, but a device need not unless they are used.
            let is_needed = |field: usize| {
                let is_optional = matches!(
                    interface.fields[field].builtin,
                    Some(Builtin::ClipDistance | Builtin::CullDistance)
                );
                !is_optional || module.reaches(entry, |inst| self.may_touch(inst, id, field))
            };
            let fields = Vec::from_iter((0..interface.fields.len()).filter(|&field| is_needed(field)));
            for connection in
                fields.into_iter().map(|field| &interface.fields[field]).chain([&interface.whole])
            {
                connection.builtin.into_iter().for_each(|builtin| self.enable_builtin(builtin, stage));
                if connection.qualifiers.contains(&Qualifier::Sample) {
                    self.enable(Capability::SampleRateShading);
                }
            }
        }
    }

    fn may_touch(&self, inst: &Inst, block: GlobalId, field: usize) -> bool {
        let step = 1 + usize::from(matches!(self.module.global_pointer(block).pointee, Ty::Array(_)));
        let chosen = inst
            .operands
            .get(step)
            .filter(|_| inst.op == Op::At)
            .and_then(|&own| self.module.known_index(own));
        inst.operands.contains(&Value::Global(block)) && chosen.is_none_or(|chosen| chosen as usize == field)
    }

    fn enable_builtin(&mut self, builtin: Builtin, stage: Stage) {
        let capability = match builtin {
            Builtin::ClipDistance => Capability::ClipDistance,
            Builtin::CullDistance => Capability::CullDistance,
            Builtin::SampleId | Builtin::SamplePosition => Capability::SampleRateShading,
            Builtin::BaseVertex | Builtin::BaseInstance | Builtin::DrawIndex => {
                self.extend("SPV_KHR_shader_draw_parameters", 3);
                Capability::DrawParameters
            }
            Builtin::ViewIndex => {
                self.extend("SPV_KHR_multiview", 3);
                Capability::MultiView
            }
            Builtin::Layer | Builtin::ViewportIndex if stage < Stage::Geometry => {
                self.extend("SPV_EXT_shader_viewport_index_layer", u8::MAX);
                Capability::ShaderViewportIndexLayerEXT
            }
            Builtin::ViewportIndex => Capability::MultiViewport,
            Builtin::Layer | Builtin::PrimitiveId if stage == Stage::Fragment => Capability::Geometry,
            _ => return,
        };
        self.enable(capability);
    }
}

fn decorations(connection: &Connection) -> impl Iterator<Item = (Decoration, Option<Operand>)> {
    let Connection { builtin, location, component, index, qualifiers } = connection;
    let valued = [
        (Decoration::BuiltIn, builtin.map(|builtin| spelling::builtin(builtin).into())),
        (Decoration::Location, location.map(Operand::from)),
        (Decoration::Component, component.map(Operand::from)),
        (Decoration::Index, index.map(Operand::from)),
    ];
    let flags = qualifiers.iter().map(|&qualifier| (spelling::qualifier(qualifier), None));
    valued.into_iter().filter(|(_, value)| value.is_some()).chain(flags)
}

impl Function<'_, '_> {
    pub(super) fn stage_operation(&mut self, inst: &Inst, results: &[Ty]) -> Vec<Id> {
        let operands = ids(self.values(&inst.operands));
        let mut interpolate = |op| {
            self.e.enable(Capability::InterpolationFunction);
            self.extended(op, results, operands.clone())
        };
        let (op, capability) = match inst.op {
            Op::InterpolateAtCentroid => return interpolate(Glsl::InterpolateAtCentroid),
            Op::InterpolateAtSample => return interpolate(Glsl::InterpolateAtSample),
            Op::InterpolateAtOffset => return interpolate(Glsl::InterpolateAtOffset),
            Op::Ddx => (Core::DPdx, Capability::Shader),
            Op::Ddy => (Core::DPdy, Capability::Shader),
            Op::Fwidth => (Core::Fwidth, Capability::Shader),
            Op::DdxFine => (Core::DPdxFine, Capability::DerivativeControl),
            Op::DdyFine => (Core::DPdyFine, Capability::DerivativeControl),
            Op::FwidthFine => (Core::FwidthFine, Capability::DerivativeControl),
            Op::DdxCoarse => (Core::DPdxCoarse, Capability::DerivativeControl),
            Op::DdyCoarse => (Core::DPdyCoarse, Capability::DerivativeControl),
            Op::FwidthCoarse => (Core::FwidthCoarse, Capability::DerivativeControl),
            Op::Demote => (Core::DemoteToHelperInvocation, Capability::DemoteToHelperInvocation),
            Op::IsHelper => (Core::IsHelperInvocationEXT, Capability::DemoteToHelperInvocation),
            Op::EmitVertex => (Core::EmitVertex, Capability::Geometry),
            Op::EndPrimitive => (Core::EndPrimitive, Capability::Geometry),
            other => unreachable!("`{other}` is not an operation of the graphics stages"),
        };
        self.e.enable(capability);
        if capability == Capability::DemoteToHelperInvocation {
            self.e.extend(
                "SPV_EXT_demote_to_helper_invocation",
                if inst.op == Op::Demote { 6 } else { u8::MAX },
            );
        }
        if results.is_empty() {
            self.push(op, operands);
            return Vec::new();
        }
        self.emit_all(op, results, operands)
    }
}
