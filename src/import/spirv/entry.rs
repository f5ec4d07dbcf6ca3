//! Entry points, and the functions that they reach.

use std::collections::{BTreeMap, BTreeSet};

use rspirv::spirv::{
    self as spv, Capability, ExecutionMode, ExecutionModel, FPFastMathMode, StorageClass, Word as Id,
};
use sxir_emit::spelling;
use sxir_grammar::read::Namespace;
use sxir_grammar::{
    AXES, Diagnostic, Entry, Floats, Func, FuncId, GlobalId, Length, Mode, Pointer, SourceLanguage, Space,
    Stage, Ty,
};

use super::binary::{Instruction, string};
use super::document::{Document, Named};
use super::pointers::{Place, Root};
use super::{Imported, Importer, Meaning};

/// Each `OpEntryPoint`, with the name that it exports.
fn declared<'a>(doc: &Document<'a>) -> Vec<(&'a Instruction<'a>, String)> {
    let entries = doc.preamble.iter().filter(|inst| inst.op == spv::Op::EntryPoint);
    entries.map(|inst| (inst, string(&inst.operands[2..]).0)).collect()
}

pub(super) fn ensure_declared(doc: &Document, wanted: &str) -> Result<(), Diagnostic> {
    let declared = declared(doc);
    let names = declared.iter().map(|(_, name)| name.as_str());
    if names.clone().any(|name| name == wanted) {
        return Ok(());
    }
    let top = doc.preamble.first().map(|inst| inst.span).unwrap_or_default();
    Err(Diagnostic::at(top, format!("no entry point is named `{wanted}`")).choices(wanted, names))
}

impl Importer<'_> {
    /// Translates the wanted entry points, and returns the globals that each names.
    pub(super) fn entry_points(&mut self) -> Imported<BTreeMap<String, Vec<GlobalId>>> {
        let mut declared = declared(self.doc);
        if let Some(wanted) = self.settings.entry {
            declared.retain(|(_, name)| name == wanted);
        }
        // An entry point keeps its name, whatever the other functions are called.
        let names = Vec::from_iter(declared.iter().map(|(_, export)| self.unique(Namespace::Func, export)));
        let mut named = BTreeMap::new();
        for ((inst, export), name) in declared.into_iter().zip(names) {
            self.at(inst);
            let (root, export) =
                (inst.operands[1], (export != name).then(|| export.replace(char::is_control, "_")));
            let (entry, reached) = (Entry { export, ..self.entry(inst)? }, self.doc.callees_first(root));
            for &callee in &reached[..reached.len() - 1] {
                if !self.funcs.contains_key(&callee) {
                    // glslang spells a function's parameters into its name.
                    let own = self
                        .doc
                        .name((callee, None))
                        .and_then(|name| name.split('(').next())
                        .unwrap_or("function");
                    let own = self.unique(Namespace::Func, own);
                    let id = self.function(callee, own, None)?;
                    self.funcs.insert(callee, id);
                }
            }
            named.insert(name.clone(), self.globals_named(&reached));
            self.function(root, name, Some(entry))?;
        }
        Ok(named)
    }

    fn globals_named(&self, functions: &[Id]) -> Vec<GlobalId> {
        let insts = functions.iter().filter_map(|id| self.doc.functions.get(id)).copied().flatten();
        let globals = insts.flat_map(Instruction::pointers).filter_map(|id| match self.meanings.get(id)? {
            Meaning::Place(Place { root: Root::Global { id, .. }, .. }) => Some(*id),
            _ => None,
        });
        BTreeSet::from_iter(globals).into_iter().collect()
    }

    /// The language that the module says it was compiled from.
    fn source_language(&self) -> SourceLanguage {
        let source = self.doc.preamble.iter().find(|inst| inst.op == spv::Op::Source);
        match source.and_then(|source| spv::SourceLanguage::from_u32(source.operands[0])) {
            Some(spv::SourceLanguage::GLSL | spv::SourceLanguage::ESSL) => SourceLanguage::Glsl,
            Some(spv::SourceLanguage::HLSL) => SourceLanguage::Hlsl,
            Some(spv::SourceLanguage::Slang) => SourceLanguage::Slang,
            Some(spv::SourceLanguage::WGSL) => SourceLanguage::Wgsl,
            _ => SourceLanguage::Spirv,
        }
    }

    fn entry(&mut self, inst: &Instruction) -> Imported<Entry> {
        let named = Named(ExecutionModel::from_u32(inst.operands[0]), inst.operands[0]);
        let stage = named.0.and_then(|model| spelling::word_for(model, spelling::stage));
        let mut entry = Entry::new(stage.ok_or_else(|| self.unsupported("execution model", named))?);
        entry.language = self.source_language();
        let is_mode =
            |mode: &&Instruction| matches!(mode.op, spv::Op::ExecutionMode | spv::Op::ExecutionModeId);
        let mut size = self.workgroup_size().map(|size| size.operands);
        self.floats = Floats::Fast;
        for mode in
            self.doc.preamble.iter().filter(is_mode).filter(|mode| mode.operands[0] == inst.operands[1])
        {
            self.at(mode);
            let named = Named(ExecutionMode::from_u32(mode.operands[1]), mode.operands[1]);
            match (named.0, &mode.operands[2..]) {
                (Some(ExecutionMode::LocalSize), &[x, y, z]) => {
                    entry.workgroup = [x, y, z].map(Length::Fixed)
                }
                (Some(ExecutionMode::LocalSizeId), ids) => size = size.or(Some(ids)),
                // Every fragment shader has this in Vulkan.
                (Some(ExecutionMode::OriginUpperLeft), _) => {}
                (Some(ExecutionMode::FPFastMathDefault), &[_, flags]) => {
                    let flags = self.number(flags)?;
                    self.floats = self.freedom(flags).min(self.floats);
                    self.is_loose |= flags != 0;
                }
                (mode, numbers) => {
                    let word: Option<Mode> = mode.and_then(|mode| spelling::word_for(mode, spelling::mode));
                    let word = word.ok_or_else(|| self.unsupported("execution mode", named))?;
                    entry.modes.push((word, numbers.first().copied()));
                }
            }
        }
        for (axis, &id) in
            size.filter(|_| entry.stage == Stage::Compute).into_iter().flatten().enumerate().take(3)
        {
            entry.workgroup[axis] = self.constant_length(id, &format!("local-size-{}", AXES[axis]))?;
        }
        Ok(entry)
    }

    /// Some of the fast-math flags are less freedom than `fast`, so they are taken as none.
    pub(super) fn freedom(&mut self, flags: u32) -> Floats {
        let all = FPFastMathMode::all().difference(FPFastMathMode::FAST);
        let is_free = FPFastMathMode::from_bits_retain(flags).contains(all);
        self.is_loose |= !is_free && flags != 0;
        if is_free { Floats::Fast } else { Floats::Strict }
    }

    fn function(&mut self, id: Id, name: String, entry: Option<Entry>) -> Imported<FuncId> {
        let insts = *self.doc.functions.get(&id).ok_or_else(|| self.cannot("it names no function"))?;
        self.at(&insts[0]);
        (self.b.body, self.b.insts) = Default::default();
        let mut func = Func { name, span: insts[0].span, ..Func::default() };
        if self.doc.def(insts[0].ty)?.op != spv::Op::TypeVoid {
            let ty = self.member_type(insts[0].ty)?;
            self.b.module.value_problem(ty).map_or(Ok(()), |problem| Err(self.cannot(problem)))?;
            func.results.push(ty);
        }
        for param in insts.iter().filter(|inst| inst.op == spv::Op::FunctionParameter) {
            let ty = self.parameter_type(param.ty)?;
            let local = self.b.body.local(ty);
            self.define(param, local.into());
            if self.is_bulky(param.ty) {
                self.meanings.insert(param.id, Meaning::Held(Place::at(Root::Pointer(local.into()))));
            }
            self.b.body.region.params.push(local);
            func.params.push(ty);
        }
        let named =
            entry.as_ref().map(|_| self.globals_named(&self.doc.callees_first(id))).unwrap_or_default();
        for (global, variable, initial) in self.initialized.clone() {
            let is_output = self.b.module.global_pointer(global).space == Space::Output;
            if named.contains(&global)
                || is_output && entry.as_ref().is_some_and(|entry| entry.stage != Stage::Compute)
            {
                self.place(variable).and_then(|place| self.assign(&place, initial))?;
            }
        }
        self.blocks(insts)?;
        func.body = std::mem::take(&mut self.b.body);
        func.body.region.insts = std::mem::take(&mut self.holders);
        func.body.region.insts.append(&mut self.b.insts);
        func.body.prune_unreachable();
        Ok(self.b.module.funcs.push(Func { entry, ..func }))
    }

    /// A parameter is a pointer if it will always be one particular thing, and otherwise a value.
    fn parameter_type(&mut self, ty: Id) -> Imported<Ty> {
        let has_variable_pointers = self.doc.capabilities.contains(&Capability::VariablePointers);
        let (class, mut pointee) = match self.doc.pointer(ty) {
            None if self.is_bulky(ty) => (StorageClass::Function, ty),
            Some((StorageClass::Workgroup, _)) if has_variable_pointers => return self.ty(ty),
            Some(found @ (class, _)) if self.space(class, 0).is_ok_and(|space| !space.has_layout()) => found,
            None if matches!(self.ty(self.doc.innermost(ty)?.id)?, Ty::Handle(_)) => {
                (StorageClass::UniformConstant, ty)
            }
            _ => return self.ty(ty),
        };
        let (space, whole, mut count) = (self.space(class, 0)?, self.doc.def(pointee)?, None);
        if space == Space::Handle && matches!(whole.op, spv::Op::TypeArray | spv::Op::TypeRuntimeArray) {
            (count, pointee) = (Some(self.length(whole)?), whole.operands[0]);
        }
        let pointee = if space == Space::Handle { self.ty(pointee)? } else { self.member_type(pointee)? };
        Ok(self.b.module.pointer_ty(Pointer { count, ..Pointer::new(space, pointee) }))
    }
}
