//! A valid module's instructions, indexed by what the importer asks of them.

use rspirv::spirv::{self as spv, Capability, Decoration, Op, StorageClass, Word as Id};
use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{Diagnostic, Span};

use super::binary::{Instruction, string, unsupported};

/// An id, or one member of a struct.
pub(super) type Target = (Id, Option<u32>);

/// The decorations that are understood.
pub(super) const DECORATIONS: &[Decoration] = {
    use Decoration::*;
    &[
        RelaxedPrecision,
        SpecId,
        Block,
        BufferBlock,
        RowMajor,
        ColMajor,
        ArrayStride,
        MatrixStride,
        BuiltIn,
        NoPerspective,
        Flat,
        Patch,
        Centroid,
        Sample,
        Invariant,
        Aliased,
        Volatile,
        Coherent,
        NonWritable,
        Location,
        Component,
        Index,
        Binding,
        DescriptorSet,
        Offset,
        FPRoundingMode,
        FPFastMathMode,
        NoContraction,
        InputAttachmentIndex,
        NonUniform,
    ]
};

/// Those that only make a promise, or speak to a tool, so that a module means the same without them.
pub(super) const HINTS: &[Decoration] = {
    use Decoration::*;
    &[
        Restrict,
        NonReadable,
        Uniform,
        UniformId,
        NoSignedWrap,
        NoUnsignedWrap,
        RestrictPointer,
        AliasedPointer,
        Alignment,
        AlignmentId,
        MaxByteOffset,
        MaxByteOffsetId,
        CounterBuffer,
        UserSemantic,
        UserTypeGOOGLE,
    ]
};

#[derive(Default)]
pub(super) struct Document<'a> {
    /// Everything before the first function.
    pub preamble: &'a [Instruction<'a>],
    pub functions: FxHashMap<Id, &'a [Instruction<'a>]>,
    pub capabilities: Vec<Capability>,
    pub sets: FxHashMap<Id, String>,
    definitions: FxHashMap<Id, &'a Instruction<'a>>,
    names: FxHashMap<Target, String>,
    decorations: FxHashMap<Target, Vec<(Decoration, &'a [u32])>>,
}

impl<'a> Document<'a> {
    pub fn new(insts: &'a [Instruction<'a>]) -> Result<Self, Diagnostic> {
        let mut parts = insts.chunk_by(|_, next| next.op != Op::Function);
        let mut doc = Self {
            preamble: parts.next().unwrap_or_default(),
            functions: parts.map(|function| (function[0].id, function)).collect(),
            definitions: insts.iter().filter(|inst| inst.id != 0).map(|inst| (inst.id, inst)).collect(),
            ..Self::default()
        };
        for inst in doc.preamble {
            match (inst.op, inst.operands) {
                (Op::Capability, &[number]) => doc.capabilities.extend(Capability::from_u32(number)),
                (Op::ExtInstImport, name) => drop(doc.sets.insert(inst.id, string(name).0)),
                (Op::Name, &[id, ref name @ ..]) => drop(doc.names.insert((id, None), string(name).0)),
                (Op::MemberName, &[id, member, ref name @ ..]) => {
                    drop(doc.names.insert((id, Some(member)), string(name).0))
                }
                (Op::Decorate | Op::DecorateId | Op::DecorateString, &[id, ref rest @ ..]) => {
                    doc.decorate((id, None), rest, inst.span)?
                }
                (Op::MemberDecorate | Op::MemberDecorateString, &[id, member, ref rest @ ..]) => {
                    doc.decorate((id, Some(member)), rest, inst.span)?
                }
                (Op::GroupDecorate | Op::GroupMemberDecorate, &[group, ref targets @ ..]) => {
                    let shared = doc.decorations.get(&(group, None)).cloned().unwrap_or_default();
                    for target in targets.chunks(if inst.op == Op::GroupDecorate { 1 } else { 2 }) {
                        doc.decorations
                            .entry((target[0], target.get(1).copied()))
                            .or_default()
                            .extend(&shared);
                    }
                }
                _ => {}
            }
        }
        doc.names.retain(|_, name| !name.is_empty());
        Ok(doc)
    }

    fn decorate(&mut self, target: Target, words: &'a [u32], span: Span) -> Result<(), Diagnostic> {
        match (Decoration::from_u32(words[0]), &words[1..]) {
            (Some(Decoration::FPRoundingMode), &[mode]) if mode != spv::FPRoundingMode::RTE as u32 => {
                return Err(unsupported(
                    span,
                    "rounding mode",
                    Named(spv::FPRoundingMode::from_u32(mode), mode),
                ));
            }
            (Some(known), rest) if DECORATIONS.contains(&known) => {
                self.decorations.entry(target).or_default().push((known, rest))
            }
            (Some(hint), _) if HINTS.contains(&hint) => {}
            (other, _) => return Err(unsupported(span, "decoration", Named(other, words[0]))),
        }
        Ok(())
    }

    pub fn def(&self, id: Id) -> Result<&'a Instruction<'a>, Diagnostic> {
        self.definitions
            .get(&id)
            .copied()
            .ok_or_else(|| Diagnostic::new(format!("invalid SPIR-V: nothing defines %{id}")))
    }

    pub fn name(&self, target: Target) -> Option<&str> {
        self.names.get(&target).map(String::as_str)
    }

    pub fn has(&self, target: Target, decoration: Decoration) -> bool {
        self.decorations.get(&target).is_some_and(|own| own.iter().any(|&(found, _)| found == decoration))
    }

    pub fn number(&self, target: Target, decoration: Decoration) -> Option<u32> {
        self.decorations.get(&target)?.iter().find(|&&(found, _)| found == decoration)?.1.first().copied()
    }

    pub fn decorated(&self, decoration: Decoration) -> impl Iterator<Item = Target> {
        self.decorations.keys().copied().filter(move |&target| self.has(target, decoration))
    }

    /// The class and the pointee of a pointer type.
    pub fn pointer(&self, ty: Id) -> Option<(StorageClass, Id)> {
        let inst = self.def(ty).ok().filter(|inst| inst.op == Op::TypePointer)?;
        Some((StorageClass::from_u32(inst.operands[0])?, inst.operands[1]))
    }

    /// The type inside however many arrays `ty` is.
    pub fn innermost(&self, ty: Id) -> Result<&'a Instruction<'a>, Diagnostic> {
        let mut inst = self.def(ty)?;
        while matches!(inst.op, Op::TypeArray | Op::TypeRuntimeArray) {
            inst = self.def(inst.operands[0])?;
        }
        Ok(inst)
    }

    /// `root` and all that it calls, each function after its callees.
    pub fn callees_first(&self, root: Id) -> Vec<Id> {
        let (mut seen, mut order, mut stack) = (FxHashSet::default(), Vec::new(), vec![(root, false)]);
        while let Some((id, is_expanded)) = stack.pop() {
            if is_expanded {
                order.push(id);
            } else if seen.insert(id) {
                let calls = self
                    .functions
                    .get(&id)
                    .into_iter()
                    .copied()
                    .flatten()
                    .filter(|inst| inst.op == Op::FunctionCall);
                stack.extend(
                    [(id, true)].into_iter().chain(calls.rev().map(|call| (call.operands[0], false))),
                );
            }
        }
        order
    }
}

/// An enumerant by its name, or by its number if it has none here.
pub(super) struct Named<T>(pub Option<T>, pub u32);

impl<T: std::fmt::Debug> std::fmt::Debug for Named<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.0 {
            Some(name) => name.fmt(f),
            None => self.1.fmt(f),
        }
    }
}

impl Instruction<'_> {
    /// The same result, from another operation.
    pub fn rewritten<'o>(&self, op: Op, operands: &'o [u32]) -> Instruction<'o> {
        Instruction { op, ty: self.ty, id: self.id, operands, span: self.span, word: self.word }
    }

    /// The operands that may be pointers.
    pub fn pointers(&self) -> &[Id] {
        let count = match self.op {
            Op::Store | Op::CopyMemory | Op::PtrEqual | Op::PtrNotEqual | Op::PtrDiff => 2,
            Op::FunctionCall | Op::Select | Op::Phi | Op::CompositeConstruct => self.operands.len(),
            Op::Line | Op::Variable | Op::Function => 0,
            _ => 1,
        };
        &self.operands[..count.min(self.operands.len())]
    }
}
