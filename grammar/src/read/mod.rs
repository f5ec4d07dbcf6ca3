//! Forms to modules. The reader resolves names, expands shorthand and gives each literal its type.
//!
//! It goes on after an error, a definition or a statement at a time. A name whose definition failed is
//! remembered, so that its uses fail silently and one slip is one message.

mod body;
mod control;
pub(crate) mod counting;
mod definitions;
mod derivative;
pub(crate) mod dropped;
pub(crate) mod literals;
mod operation;
mod resource;
mod stage;
mod types;

pub use definitions::DEFINITIONS;
pub use operation::SHORTHAND;
pub use types::TYPES;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::syntax::{self, Args, Form};
use crate::{
    Diagnostic, Floats, Func, FuncId, Module, Pointer, SourceId, Space, StructId, Ty, Value, limits, verify,
};

pub const MODULE: Syntax = Syntax {
    usage: "(module NAME [:floats strict|fast|relaxed] definitions...)",
    summary: "Starts a new module. Later definitions are added to it.",
};

/// Reads and verifies a `(module ...)` form.
pub fn module(form: &Form) -> Result<Module, Vec<Diagnostic>> {
    let (module, definitions) = header(form)?;
    define(module, &definitions)
}

/// The empty module that a `(module ...)` form starts, and the definitions that follow.
pub fn header(form: &Form) -> Result<(Module, Vec<&Form>), Diagnostic> {
    let mut args = Args::new(form, MODULE.usage)?;
    let name = args.symbol("a name")?;
    Ok((Module::new(name, args.word::<Floats>("floats")?.unwrap_or_default()), args.rest()))
}

/// Adds definitions, which may come in any order, and verifies the result.
pub fn define(mut module: Module, definitions: &[&Form]) -> Result<Module, Vec<Diagnostic>> {
    add(&mut module, definitions)?;
    verify(&module)?;
    Ok(module)
}

/// Adds the functions of a text that is part of sxir itself, such as a pass's library.
pub fn add_library(module: &mut Module, text: &str) {
    let parsed = syntax::parse(text, SourceId::default()).expect("a library is well formed");
    let floats = std::mem::take(&mut module.floats);
    add(module, &Vec::from_iter(&parsed.forms)).expect("a library is well typed");
    module.floats = floats;
}

/// Reads and verifies a text that holds one module and nothing else of interest.
pub fn text(text: &str, source: SourceId) -> Result<Module, Vec<Diagnostic>> {
    let parsed = syntax::parse(text, source)?;
    let form = parsed.forms.iter().find(|form| form.head() == Some("module"));
    module(form.ok_or_else(|| Diagnostic::new("the text holds no `(module ...)`"))?)
}

/// Adds a function with these parameters, whose results are those of the expression `form`.
pub fn expression(
    module: &mut Module,
    params: &[(&str, Ty)],
    form: &Form,
) -> Result<FuncId, Vec<Diagnostic>> {
    let mut scope = Scope::of(module);
    let id = module.funcs.push(Func { span: form.span, ..Func::default() });
    body::read_expression(module, &mut scope, id, params, form);
    scope.finish(module)?;
    Ok(id)
}

/// A type for memory outside the module, with the layout that it is given or else std430.
pub fn memory_type(
    module: &mut Module,
    ty: &Form,
    layout: Option<&Form>,
) -> Result<Pointer, Vec<Diagnostic>> {
    let mut scope = Scope::of(module);
    let read = scope.ty(module, ty).and_then(|pointee| {
        let mut pointer = Pointer::new(Space::Buffer, pointee);
        pointer.layout = layout.map_or(Ok(pointer.layout), |form| types::layout(module, pointee, form))?;
        let problem = crate::storage::memory_problem(module, pointer);
        problem.map_or(Ok(pointer), |problem| Err(Diagnostic::at(ty.span, problem).into()))
    });
    scope.recover(read).ok_or(scope.errors)
}

/// The name that a definition gives, and whether it is a type's, a function's or a value's.
pub fn defined_name(form: &Form) -> Option<(Namespace, &str)> {
    let namespace = match form.head()? {
        "struct" => Namespace::Type,
        "func" | "kernel" | "shader" | "tangent" | "gradient" => Namespace::Func,
        head if DEFINITIONS.iter().any(|definition| definition.head() == head) => Namespace::Value,
        _ => return None,
    };
    Some((namespace, form.tail().first()?.as_symbol()?))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Namespace {
    Type,
    Func,
    Value,
}

/// How a form that is not an operation is written, and what it is for.
#[derive(Clone, Copy, Debug)]
pub struct Syntax {
    pub usage: &'static str,
    pub summary: &'static str,
}

impl Syntax {
    pub fn head(&self) -> &'static str {
        self.usage[1..].split([' ', ')']).next().expect("a usage starts with its head")
    }

    /// The usage of the form in `table` that starts with `head`.
    pub fn find(table: &[Self], head: &str) -> Option<&'static str> {
        table.iter().find(|syntax| syntax.head() == head).map(|syntax| syntax.usage)
    }
}

fn add(module: &mut Module, definitions: &[&Form]) -> Result<(), Vec<Diagnostic>> {
    let mut scope = Scope::of(module);
    definitions::read_all(module, &mut scope, definitions);
    scope.finish(module)
}

/// A failure to read, with its message unless one has been given already.
struct Failed(Option<Diagnostic>);

impl From<Diagnostic> for Failed {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(Some(diagnostic))
    }
}

type Read<T> = Result<T, Failed>;

/// The module's names, and the errors and warnings so far.
#[derive(Default)]
struct Scope<'f> {
    structs: FxHashMap<String, StructId>,
    funcs: FxHashMap<String, FuncId>,
    values: FxHashMap<String, Value>,
    /// Structs and constants not yet read, which are read when something needs them.
    pending: FxHashMap<(Namespace, &'f str), &'f Form>,
    /// Those being read, outermost first.
    reading: Vec<(Namespace, &'f str)>,
    broken: FxHashSet<(Namespace, &'f str)>,
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
    dropped: Vec<dropped::Dropped>,
}

impl Scope<'_> {
    fn of(module: &Module) -> Self {
        let globals = module.globals.iter().map(|(id, global)| (global.name.clone(), Value::Global(id)));
        let constants =
            module.constants.iter().map(|(id, constant)| (constant.name.clone(), Value::Constant(id)));
        Self {
            structs: module.structs.iter().map(|(id, definition)| (definition.name.clone(), id)).collect(),
            funcs: module.funcs.iter().map(|(id, func)| (func.name.clone(), id)).collect(),
            values: globals.chain(constants).collect(),
            ..Self::default()
        }
    }

    /// Notes a failure and goes on.
    fn recover<T>(&mut self, result: Read<T>) -> Option<T> {
        result.map_err(|Failed(diagnostic)| self.errors.extend(diagnostic)).ok()
    }

    fn has_had_enough(&self) -> bool {
        self.errors.len() > limits::ERRORS
    }

    /// Returns the errors. If there are none, it adds the warnings to the module.
    fn finish(mut self, module: &mut Module) -> Result<(), Vec<Diagnostic>> {
        verify::at_most_so_many(std::mem::take(&mut self.errors))?;
        let mut warnings = self.dropped_value_warnings(module);
        warnings.append(&mut self.warnings);
        warnings.sort_by_key(|warning| warning.labels[0].0);
        warnings.truncate(limits::ERRORS);
        module.reader_warnings.append(&mut warnings);
        Ok(())
    }
}
