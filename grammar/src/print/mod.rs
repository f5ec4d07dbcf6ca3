//! Modules to text. Reading what is printed gives the same module, and printing that gives the same text.

mod body;
mod names;

use crate::syntax::Doc;
use crate::{
    Diagnostic, Explicit, Floats, FuncId, GlobalId, Layout, Length, Literal, Module, Pointer, Space, Ty,
    limits, number,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    /// Expressions nest, and shorthand is used where it fits.
    #[default]
    Nested,
    /// One instruction a line.
    Flat,
}

/// The module's text, unless it would nest too deeply to be read back.
pub fn module(module: &Module, style: Style) -> Result<String, Diagnostic> {
    Ok(Doc::render(&[module_doc(module, style)?]))
}

pub fn module_doc(module: &Module, style: Style) -> Result<Doc, Diagnostic> {
    let mut items = vec![Doc::word("module"), Doc::word(&module.name)];
    if module.floats != Floats::Strict {
        items.extend([Doc::word(":floats"), Doc::word(module.floats)]);
    }
    let header = items.len();
    items.extend(data_definitions(module));
    for id in module.funcs.keys() {
        items.extend((items.len() > header).then_some(Doc::BlankLine));
        let doc = func_doc(module, id, style);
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
    Doc::render(&[func_doc(module, id, style)])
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
        items.extend(scalar_docs(module, literal));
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
    let mut items = vec![Doc::word(&global.name), type_doc(module, pointer.pointee)];
    items.extend(global.initial.into_iter().flat_map(|initial| scalar_docs(module, module.literal(initial))));
    items.extend(pointer_options(module, pointer));
    items.extend(global.aliased.then(|| Doc::word(":aliased")));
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
    Doc::form(pointer.space, items)
}

fn func_doc(module: &Module, id: FuncId, style: Style) -> Doc {
    let func = &module.funcs[id];
    let mut printer = body::Printer::new(module, &func.body, style);
    let mut items = vec![Doc::word(&func.name)];
    if let Some(size) = func.workgroup {
        let axes = size.iter().rposition(|&length| length != Length::Fixed(1)).map_or(1, |last| last + 1);
        let lengths: Vec<Doc> =
            size[..axes].iter().filter_map(|&length| length_doc(module, length)).collect();
        items.extend([
            Doc::word(":workgroup"),
            if axes == 1 { lengths[0].clone() } else { Doc::list(lengths) },
        ]);
    } else {
        let params = func.body.region.params.iter().zip(&func.params);
        items.push(Doc::list(
            params.map(|(&param, &ty)| Doc::list(vec![printer.name(param), type_doc(module, ty)])).collect(),
        ));
        let results = func.results.iter().map(|&ty| type_doc(module, ty));
        if func.results.len() > 1 { items.push(Doc::form("values", results)) } else { items.extend(results) }
    }
    items.extend(printer.statements());
    Doc::form(if func.workgroup.is_some() { "kernel" } else { "func" }, items)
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
        Ty::Pointer(_) => {
            let pointer = module.pointer(ty).expect("the type is a pointer");
            let items = [Doc::word(pointer.space), type_doc(module, pointer.pointee)];
            Doc::form("ptr", items.into_iter().chain(pointer_options(module, pointer)))
        }
    }
}

fn pointer_options(module: &Module, pointer: Pointer) -> Vec<Doc> {
    let mut items = Vec::from_iter(
        (pointer.read_only && pointer.space == Space::Buffer).then(|| Doc::word(":read-only")),
    );
    if pointer.layout != pointer.space.default_layout() {
        items.extend([Doc::word(":layout"), layout_doc(module, pointer.pointee, pointer.layout)]);
    }
    items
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
