//! SPIR-V to a module.
//!
//! `binary` decodes the words, `tools` validates them and `document` indexes them. Types, constants and globals are translated as
//! they are first needed; `graph` and `control` turn each function's blocks into constructs. A pointer stays a
//! root and a path until something goes through it, so it never has to cross control flow. Last, the `tidy`
//! pass makes the result read like its source. If any of that fails, `blame` decides whose fault it is.

pub(crate) mod binary;
mod blame;
mod bulk;
mod coherence;
mod constants;
mod control;
mod document;
mod entry;
mod extended;
mod globals;
mod graph;
mod image;
mod operation;
mod places;
mod pointers;
mod support;
mod sync;
mod tools;
mod types;
mod variable_pointers;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use binary::words;
use binary::{Instruction, unsupported};
use document::Document;
pub use places::{Origin, lines};
use pointers::{Place, Root};
use rspirv::spirv::{self as spv, Word as Id};
use rustc_hash::{FxHashMap, FxHashSet};
pub use support::support;
use sxir_grammar::read::Namespace;
use sxir_grammar::target::Feature;
use sxir_grammar::{
    Body, Builder, Diagnostic, Floats, FuncId, GlobalId, Imm, Inst, Label, Module, Op, Scalar, Sources, Span,
    Value, Word, syntax,
};
pub use tools::valid_until;

use super::Shader;

/// The SPIR-V that a module was imported from, and what it takes to run that as it is.
#[derive(Debug)]
pub struct Original {
    pub words: Vec<u32>,
    /// A device must have one feature of each list.
    pub needs: Vec<Vec<Feature>>,
    /// Whether it leaves a compiler more freedom than the module can say.
    pub is_loose: bool,
    /// For each entry point, the globals that it names, even where that has no effect.
    pub named: BTreeMap<String, Vec<GlobalId>>,
    /// Where each result in its functions came from.
    pub spans: FxHashMap<Id, Span>,
}

#[derive(Clone, Copy, Default)]
pub struct Settings<'a> {
    pub name: &'a str,
    /// The only entry point that is wanted.
    pub entry: Option<&'a str>,
    /// Whether naga made it. A shift's count is then taken modulo its width, which naga does not spell out.
    pub is_wgsl: bool,
}

pub fn import(
    words: Vec<u32>,
    origin: &Origin,
    settings: Settings,
    sources: &mut Sources,
) -> Result<Shader, Vec<Diagnostic>> {
    let listing =
        if let Origin::Assembly(text) = origin { places::opcodes(sources, *text) } else { Vec::new() };
    let mut insts = binary::decode(&words, &listing)?;

    match origin {
        Origin::Source(..) => {
            places::locate(&mut insts, origin, sources);
            tools::validate(&words, &insts).map_err(|error| {
                error.note(
                    "the shader's compiler made this, so it has a bug or was asked for too old a version",
                )
            })?;
        }
        Origin::Binary(name) => {
            let (valid, listing) =
                rayon::join(|| tools::validate(&words, &insts), || tools::disassemble(&words, &insts));
            valid?;
            places::list(&mut insts, name, listing, sources);
            places::locate(&mut insts, origin, sources);
        }
        Origin::Emitted => {}
        Origin::Assembly(_) | Origin::Generated => {
            tools::validate(&words, &insts)?;
            places::locate(&mut insts, origin, sources);
        }
    }
    let doc = Document::new(&insts)?;
    if let Some(wanted) = settings.entry {
        entry::ensure_declared(&doc, wanted)?;
    }
    let Translation { module, named, is_loose } = match translate(&doc, settings) {
        Ok(translation) => translation,
        Err(errors) => return Err(blame::assign(errors, words)),
    };
    let needs = needs(&doc, &module);
    let spans = insts[doc.preamble.len()..].iter().map(|inst| (inst.id, inst.span)).collect();
    let original = Original { words, needs, is_loose, named, spans };
    Ok(Shader { module: Arc::new(module), original: Arc::new(original), compiler: None })
}

/// A verified module, with what translating it has found out for its [`Original`].
struct Translation {
    module: Module,
    named: BTreeMap<String, Vec<GlobalId>>,
    is_loose: bool,
}

fn translate(doc: &Document, settings: Settings) -> Result<Translation, Vec<Diagnostic>> {
    let mut module = Module::new(&syntax::symbol(settings.name), Floats::Strict);
    let mut importer = Importer::new(doc, &mut module, settings);
    let named = importer.everything().map_err(|error| error.or_at(importer.b.span))?;
    let is_loose = importer.is_loose || doc.decorated(spv::Decoration::RelaxedPrecision).next().is_some();
    sxir_passes::tidy(&mut module);
    let entries = Vec::from_iter(module.entries());
    sxir_passes::keep_only(&mut module, &entries);
    module.floats = commonest_freedom(&module);
    blame::verify_imported(&module)?;
    Ok(Translation { module, named, is_loose })
}

/// See [`Original::needs`].
fn needs(doc: &Document, module: &Module) -> Vec<Vec<Feature>> {
    let mut needs = Vec::from_iter(doc.capabilities.iter().map(|&capability| binary::features(capability)));
    needs.retain(|alternatives| !alternatives.is_empty());
    let is_zeroed = |id| module.globals[id].zeroed && !module.global_pointer(id).space.is_per_lane();
    if module.globals.keys().any(is_zeroed) {
        needs.push(vec![Feature::ZeroedWorkgroups]);
    }
    if doc.sets.values().any(|set| set == extended::TRINARY) {
        needs.push(vec![Feature::TrinaryMinMax]);
    }
    needs
}

fn commonest_freedom(module: &Module) -> Floats {
    let mut counts = [0; 3];
    for body in module.funcs.values().map(|func| &func.body) {
        body.region
            .walk(&mut |inst| counts[inst.floats as usize] += usize::from(module.has_freedom(body, inst)));
    }
    Floats::ALL.iter().copied().rev().max_by_key(|&floats| counts[floats as usize]).unwrap_or_default()
}

type Imported<T> = Result<T, Diagnostic>;

/// What an id has become.
#[derive(Clone)]
enum Meaning {
    Value(Value),
    /// A pointer, an image or a sampler.
    Place(Place),
    /// The results of an instruction that SPIR-V has give a struct.
    Parts(Vec<Value>),
    /// A value that is kept in a variable, for its bulk.
    Held(Place),
}

struct Importer<'a> {
    doc: &'a Document<'a>,
    settings: Settings<'a>,
    /// Its body is that of the function, or of the constant's formula, being translated.
    b: Builder<'a>,
    /// The instruction being translated.
    op: spv::Op,
    meanings: FxHashMap<Id, Meaning>,
    types: types::Types,
    funcs: FxHashMap<Id, FuncId>,
    /// The names given out, each with the next suffix to try.
    names: FxHashMap<(Namespace, String), u32>,
    /// Globals whose first value is no literal, and which each entry point stores to.
    initialized: Vec<(GlobalId, Id, Id)>,
    /// The declarations of the variables that hold the function's bulky values.
    holders: Vec<Inst>,
    /// For each phi of a bulky type, the variable that a branch leaves its next value in.
    phi_inputs: FxHashMap<Id, Place>,
    non_uniform: FxHashSet<Id>,
    targets: Option<variable_pointers::Targets>,
    /// For each block of the function: the construct that is exited to reach it, and the loop that it heads.
    labels: Vec<[Option<Label>; 2]>,
    depth: usize,
    /// The freedom of an instruction that says nothing of its own.
    floats: Floats,
    is_loose: bool,
    /// Whether an access that is not private goes through a pointer whose buffer is not known.
    shares_unknown: bool,
}

impl<'a> Importer<'a> {
    fn new(doc: &'a Document<'a>, module: &'a mut Module, settings: Settings<'a>) -> Self {
        Self {
            doc,
            settings,
            b: Builder::new(module, Body::default()),
            op: spv::Op::Nop,
            meanings: FxHashMap::default(),
            types: types::Types::default(),
            funcs: FxHashMap::default(),
            names: FxHashMap::default(),
            initialized: Vec::new(),
            holders: Vec::new(),
            phi_inputs: FxHashMap::default(),
            non_uniform: pointers::non_uniform(doc),
            targets: None,
            labels: Vec::new(),
            depth: 0,
            floats: Floats::Fast,
            is_loose: false,
            shares_unknown: false,
        }
    }

    fn everything(&mut self) -> Imported<BTreeMap<String, Vec<GlobalId>>> {
        self.constants()?;
        self.globals()?;
        let named = self.entry_points()?;
        self.mark_unshared();
        Ok(named)
    }

    fn at(&mut self, inst: &Instruction) {
        (self.op, self.b.span) = (inst.op, inst.span);
    }

    fn unsupported(&self, kind: &str, name: impl std::fmt::Debug) -> Diagnostic {
        unsupported(self.b.span, kind, name)
    }

    /// Refuses the current instruction, which is supported but not as it is used here.
    fn cannot(&self, why: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::at(self.b.span, format!("sxir cannot import this `Op{:?}`: {why}", self.op)).unsupported()
    }

    /// An error that no valid module should cause.
    fn malformed(&self, why: &str) -> Diagnostic {
        Diagnostic::at(self.b.span, format!("in this `Op{:?}`: {why}", self.op))
    }

    /// A name for a definition, as near to `wanted` as is free.
    fn unique(&mut self, namespace: Namespace, wanted: &str) -> String {
        let wanted = syntax::symbol(wanted);
        let is_reserved = namespace == Namespace::Type && Scalar::from_word(&wanted).is_some();
        let mut name = if is_reserved { format!("{wanted}_") } else { wanted.clone() };
        while self.names.contains_key(&(namespace, name.clone())) {
            let suffix = self.names.entry((namespace, wanted.clone())).or_insert(0);
            *suffix += 1;
            name = format!("{wanted}.{suffix}");
        }
        self.names.insert((namespace, name.clone()), 0);
        name
    }

    fn inst(&mut self, op: Op, imm: Imm, operands: &[Value]) -> Imported<Vec<Value>> {
        self.b
            .try_inst(op, imm, operands)
            .map_err(|error| self.cannot(error.message(self.b.module, &self.b.body, op, operands)))
    }

    /// An instruction with one result and no options.
    fn apply(&mut self, op: Op, operands: &[Value]) -> Imported<Value> {
        Ok(self.inst(op, op.default_imm(), operands)?[0])
    }

    fn value(&mut self, id: Id) -> Imported<Value> {
        match self.meanings.get(&id).cloned() {
            Some(Meaning::Value(value)) => Ok(value),
            Some(Meaning::Place(place)) => self.pointer_as_value(&place),
            Some(Meaning::Parts(parts)) => {
                let ty = self.ty(self.doc.def(id)?.ty)?;
                self.compose(ty, &parts)
            }
            Some(Meaning::Held(_)) => {
                Err(self.cannot("its operand has no fixed length, or is too big for a value"))
            }
            None => self.constant(id),
        }
    }

    fn values(&mut self, ids: &[Id]) -> Imported<Vec<Value>> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    /// Gives an instruction's id its meaning, and the value the id's name.
    fn define(&mut self, inst: &Instruction, value: Value) {
        if let Some(local) = value.local().filter(|&local| self.b.body.locals[local].name.is_none()) {
            self.b.body.locals[local].name = self.doc.name((inst.id, None)).map(syntax::symbol);
        }
        let meaning = match self.doc.pointer(inst.ty) {
            _ if self.b.ty(value).is_pointer() => Meaning::Place(Place::at(Root::Pointer(value))),
            Some(_) => Meaning::Place(self.pointer_from_value(inst.ty, value)),
            None => Meaning::Value(value),
        };
        self.meanings.insert(inst.id, meaning);
    }
}
