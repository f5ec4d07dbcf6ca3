//! Modules to text. Reading what is printed gives the same module, and printing that gives the same text.

mod body;
mod literals;
mod loops;
mod names;
mod stage;

use crate::syntax::Doc;
use crate::{
    Diagnostic, Explicit, Floats, FuncId, GlobalId, Handle, Inst, Layout, Length, Literal, Local, Module,
    Pointer, Space, Span, Stage, Ty, Usage, Word, limits, number,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    /// Expressions nest, and shorthand is used where it fits.
    #[default]
    Nested,
    /// One instruction a line.
    Flat,
}

/// Gives a statement's comment from its span, if it should have one.
pub type Annotate<'a> = &'a dyn Fn(Span) -> Option<String>;

/// The module's text, unless it would nest too deeply to be read back.
pub fn module(module: &Module, style: Style) -> Result<String, Diagnostic> {
    Ok(Doc::render(&[module_doc(module, style, &|_| None)?]))
}

pub fn module_doc(module: &Module, style: Style, annotate: Annotate) -> Result<Doc, Diagnostic> {
    let mut items = vec![Doc::word("module"), Doc::word(&module.name)];
    if module.floats != Floats::Strict {
        items.extend([Doc::word(":floats"), Doc::word(module.floats)]);
    }
    let header = items.len();
    items.extend(data_definitions(module));
    for id in module.funcs.keys() {
        items.extend((items.len() > header).then_some(Doc::BlankLine));
        let doc = func_doc(module, id, style, annotate);
        if doc.depth() >= limits::TEXT_DEPTH {
            let func = &module.funcs[id];
            let message = format!(
                "`{}` nests too deeply to be written as text, which allows {} lists",
                func.name,
                limits::TEXT_DEPTH
            );
            return Err(Diagnostic::at(func.span, message).unsupported());
        }
        items.push(doc);
    }
    Ok(Doc::list(items))
}

pub fn func(module: &Module, id: FuncId, style: Style) -> String {
    Doc::render(&[func_doc(module, id, style, &|_| None)])
}

/// A function's instructions one at a time, for showing an analysis beside them.
pub struct Listing<'a>(body::Printer<'a>);

impl<'a> Listing<'a> {
    pub fn new(module: &'a Module, id: FuncId) -> Self {
        Self(body::Printer::new(module, &module.funcs[id].body, Style::Flat, &|_| None))
    }

    /// A construct's regions are left out.
    pub fn inst(&mut self, inst: &'a Inst) -> String {
        self.0.alone(inst).one_line()
    }

    pub fn local(&mut self, local: Local) -> String {
        self.0.name(local).one_line()
    }
}

pub fn type_text(module: &Module, ty: Ty) -> String {
    type_doc(module, ty).one_line()
}

fn option(name: &str, value: impl ToString) -> [Doc; 2] {
    [Doc::word(format!(":{name}")), Doc::word(value)]
}

fn data_definitions(module: &Module) -> Vec<Doc> {
    let mut docs = Vec::new();
    let ids_in_order =
        module.constants.values().filter_map(|constant| constant.spec_id).eq(0..module.spec_count());
    for constant in module.constants.values() {
        let literal = module.literal(constant.value);
        let mut items = vec![Doc::word(&constant.name), type_doc(module, literal.ty)];
        items.extend(match &constant.formula {
            Some(formula) => {
                vec![body::group(body::Printer::new(module, formula, Style::Nested, &|_| None).statements())]
            }
            None => scalar_docs(module, literal),
        });
        items.extend(constant.spec_id.filter(|_| !ids_in_order).into_iter().flat_map(|id| option("id", id)));
        docs.push(Doc::form(if constant.spec_id.is_some() { "spec-constant" } else { "constant" }, items));
    }
    for definition in module.structs.values() {
        let fields = definition.fields.iter().map(|(name, ty)| Doc::form(name, [type_doc(module, *ty)]));
        docs.push(Doc::form("struct", [Doc::word(&definition.name)].into_iter().chain(fields)));
    }
    let bindings = module.globals.values().filter_map(|global| global.binding);
    let bound_in_order = bindings.zip(0..).all(|(binding, index)| binding.set == 0 && binding.index == index);
    let mut pushed = 0;
    docs.extend(module.globals.keys().map(|id| global_doc(module, id, bound_in_order, &mut pushed)));
    docs
}

impl Module {
    fn spec_count(&self) -> u32 {
        self.constants.values().filter(|constant| constant.spec_id.is_some()).count() as u32
    }
}

/// `pushed` is where the push constants so far end.
fn global_doc(module: &Module, id: GlobalId, bound_in_order: bool, pushed: &mut u64) -> Doc {
    let (global, pointer) = (&module.globals[id], module.global_pointer(id));
    let (head, kind) = kind_docs(module, pointer);
    let mut items = [vec![Doc::word(&global.name)], kind].concat();
    items.extend(global.initial.into_iter().flat_map(|initial| scalar_docs(module, module.literal(initial))));
    items.extend(flags([
        ("zeroed", global.zeroed),
        ("aliased", global.aliased),
        ("coherent", global.coherent),
        ("unshared", global.unshared),
        ("volatile", global.volatile),
    ]));
    items.extend(global.attachment.into_iter().flat_map(|index| option("attachment", index)));
    items.extend(stage::interface(module, pointer.pointee, &global.interface));
    if let Some(binding) = global.binding.filter(|_| !bound_in_order) {
        items.extend((binding.set != 0).then(|| option("set", binding.set)).into_iter().flatten());
        items.extend(option("binding", binding.index));
    }
    if let Some(offset) = global.offset.map(u64::from) {
        if offset != pushed.next_multiple_of(module.alignment(pointer.pointee, pointer.layout)) {
            items.extend(option("offset", offset));
        }
        *pushed = offset + module.size(pointer.pointee, pointer.layout);
    }
    Doc::form(head, items)
}

fn func_doc(module: &Module, id: FuncId, style: Style, annotate: Annotate) -> Doc {
    let func = &module.funcs[id];
    let mut printer = body::Printer::new(module, &func.body, style, annotate);
    let mut items = vec![Doc::word(&func.name)];
    if let Some(entry) = &func.entry {
        items.extend(stage::entry(module, entry));
    } else {
        let params = func.body.region.params.iter().zip(&func.params);
        items.push(Doc::list(
            params.map(|(&param, &ty)| Doc::list(vec![printer.name(param), type_doc(module, ty)])).collect(),
        ));
        let results = func.results.iter().map(|&ty| type_doc(module, ty));
        if func.results.len() > 1 { items.push(Doc::form("values", results)) } else { items.extend(results) }
    }
    items.extend(printer.statements());
    let head =
        func.entry.as_ref().map(|entry| if entry.stage == Stage::Compute { "kernel" } else { "shader" });
    Doc::form(head.unwrap_or("func"), items)
}

fn length_doc(module: &Module, length: Length) -> Option<Doc> {
    match length {
        Length::Fixed(length) => Some(Doc::word(length)),
        Length::Spec(id) => Some(Doc::word(&module.constants[id].name)),
        Length::Runtime => None,
    }
}

fn type_doc(module: &Module, ty: Ty) -> Doc {
    match ty {
        Ty::Scalar(scalar) => Doc::word(scalar),
        Ty::Vector(length, scalar) => Doc::form("vec", [Doc::word(length), Doc::word(scalar)]),
        Ty::Matrix(columns, rows, scalar) => {
            Doc::form("mat", [Doc::word(columns), Doc::word(rows), Doc::word(scalar)])
        }
        Ty::Array(id) => {
            let array = module.array(id);
            Doc::form(
                "array",
                [type_doc(module, array.element)].into_iter().chain(length_doc(module, array.length)),
            )
        }
        Ty::Struct(id) => Doc::word(&module.structs[id].name),
        Ty::Handle(handle) => pointer_doc(module, Pointer::to_handle(handle)),
        Ty::Pointer(_) => pointer_doc(module, module.pointer(ty).expect("the type is a pointer")),
    }
}

fn pointer_doc(module: &Module, pointer: Pointer) -> Doc {
    match kind_docs(module, pointer) {
        (head, items) if pointer.space == Space::Handle => Doc::form(head, items),
        (space, items) => Doc::form("ptr", [Doc::word(space)].into_iter().chain(items)),
    }
}

/// What a pointer's type and a global's definition have in common: a word, and then a type with options.
fn kind_docs(module: &Module, pointer: Pointer) -> (&'static str, Vec<Doc>) {
    let (head, mut items) = match pointer.handle() {
        None => (pointer.space.word(), vec![type_doc(module, pointer.pointee)]),
        Some(Handle::Sampler) => ("sampler", Vec::new()),
        Some(Handle::Image(image)) => {
            let texel = image.format.map_or(image.scalar.word(), Word::word);
            let is_combined = image.usage == Usage::Combined;
            let flags = flags([
                ("arrayed", image.arrayed),
                ("multisampled", image.multisampled),
                ("combined", is_combined),
            ]);
            let items = [image.dim.word(), texel].map(Doc::word).into_iter().chain(flags);
            (if image.usage == Usage::Storage { "image" } else { "texture" }, items.collect())
        }
    };
    items.extend(flags([(
        "read-only",
        pointer.read_only != Pointer::new(pointer.space, pointer.pointee).read_only,
    )]));
    if let Some(count) = pointer.count {
        items.extend([Doc::word(":count"), length_doc(module, count).unwrap_or(Doc::word("*"))]);
    }
    items.extend(layout_option(module, pointer));
    (head, items)
}

fn flags<const N: usize>(flags: [(&str, bool); N]) -> impl Iterator<Item = Doc> {
    flags.into_iter().filter(|&(_, is_set)| is_set).map(|(name, _)| Doc::word(format!(":{name}")))
}

fn layout_option(module: &Module, pointer: Pointer) -> Vec<Doc> {
    match pointer.layout == pointer.space.default_layout() {
        true => Vec::new(),
        false => vec![Doc::word(":layout"), layout_doc(module, pointer.pointee, pointer.layout)],
    }
}

fn layout_doc(module: &Module, ty: Ty, layout: Layout) -> Doc {
    let inner = |ty: Ty, layout: Layout| (layout != Layout::Scalar).then(|| layout_doc(module, ty, layout));
    match module.explicit(layout) {
        None => Doc::word(
            Layout::RULES
                .iter()
                .find(|&&(_, rule)| rule == layout)
                .expect("a layout is a rule or explicit")
                .0,
        ),
        Some(Explicit::Offsets(offsets)) => {
            let fields =
                offsets.iter().zip(module.member_tys(ty)).map(|(&(offset, layout), ty)| {
                    match inner(ty, layout) {
                        Some(inner) => Doc::form(offset, [inner]),
                        None => Doc::word(offset),
                    }
                });
            Doc::form("offsets", fields)
        }
        Some(&Explicit::Stride(stride, layout)) => match (ty, module.explicit(layout)) {
            (Ty::Matrix(..), Some(Explicit::Stride(rows_apart, _))) => {
                Doc::form("row-major", [Doc::word(rows_apart)])
            }
            _ => {
                let inner = module.member_ty(ty, 0).and_then(|member| inner(member, layout));
                Doc::form("stride", [Doc::word(stride)].into_iter().chain(inner))
            }
        },
    }
}

/// A literal's scalars, or just one where it can stand for all.
fn scalar_docs(module: &Module, literal: &Literal) -> Vec<Doc> {
    let bits = literal.scalars.as_deref().unwrap_or_default();
    let mut words: Vec<String> = module
        .scalars(literal.ty)
        .into_iter()
        .zip(bits)
        .map(|(ty, &bits)| number::format(ty, bits))
        .collect();
    if words.iter().all(|word| *word == words[0]) {
        words.truncate(1);
    }
    words.into_iter().map(Doc::Atom).collect()
}
