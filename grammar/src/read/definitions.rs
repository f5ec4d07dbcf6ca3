//! The definitions of a module: structs, constants, globals, and the headers of functions.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Failed, Namespace, Read, Scope, Syntax, body, defined_name, derivative, stage};
use crate::syntax::{Args, Form};
use crate::{
    Binding, Constant, Diagnostic, Direction, Func, FuncId, Global, Literal, LocalData, Module, Pointer,
    Scalar, Space, Struct, Ty, Value, Word, limits,
};

pub const DEFINITIONS: &[Syntax] = &[
    Syntax { usage: "(struct NAME (field TYPE)...)", summary: "A type with named fields." },
    Syntax {
        usage: "(constant NAME TYPE scalars...)",
        summary: "A name for a literal, or for integer arithmetic on other constants.",
    },
    Syntax {
        usage: "(spec-constant NAME TYPE default [:id N])",
        summary: "A scalar that can be changed before the module runs.",
    },
    Syntax {
        usage: "(buffer NAME TYPE [:read-only] [:aliased] [:coherent] [:unshared] [:volatile] [:count N] [:set N] [:binding N] [:layout LAYOUT])",
        summary: "A storage buffer, std430 unless it says otherwise. If it is `:unshared`, no barrier or atomic orders its loads and stores.",
    },
    Syntax {
        usage: "(uniform NAME TYPE [:aliased] [:count N] [:set N] [:binding N] [:layout LAYOUT])",
        summary: "A read-only uniform buffer, std140 unless it says otherwise.",
    },
    Syntax {
        usage: "(push-constant NAME TYPE [:offset N] [:layout LAYOUT])",
        summary: "A small read-only value sent with the dispatch.",
    },
    Syntax {
        usage: "(workgroup NAME TYPE [:zeroed] [:volatile])",
        summary: "Memory that a workgroup shares, undefined at first unless `:zeroed`.",
    },
    Syntax {
        usage: "(private NAME TYPE [scalars...] [:zeroed])",
        summary: "Memory that each invocation has to itself, seen by all functions.",
    },
    Syntax {
        usage: "(image NAME DIM FORMAT [:arrayed] [:multisampled] [:aliased] [:coherent] [:volatile] [:attachment N] [:count N] [:set N] [:binding N])",
        summary: "A storage image or texel buffer, or a subpass input. `f32`, `i32` or `u32` leaves its format open.",
    },
    Syntax {
        usage: "(texture NAME DIM SCALAR [:arrayed] [:multisampled] [:combined] [:aliased] [:count N] [:set N] [:binding N])",
        summary: "A read-only image or texel buffer, with a sampler of its own if `:combined`.",
    },
    Syntax {
        usage: "(sampler NAME [:aliased] [:count N] [:set N] [:binding N])",
        summary: "A way to filter textures.",
    },
    Syntax {
        usage: "(input NAME TYPE [:builtin NAME] [:location N] [:component N] [:flat] [:no-perspective] [:centroid] [:sample] [:patch] [:invariant] [:volatile] [:block FIELDS])",
        summary: "What a shader gets from the stage before. FIELDS is a list of `(field options...)`.",
    },
    Syntax {
        usage: "(output NAME TYPE [:builtin NAME] [:location N] [:component N] [:index N] [:flat] [:no-perspective] [:centroid] [:sample] [:patch] [:invariant] [:block FIELDS])",
        summary: "What a shader gives to the stage after.",
    },
    Syntax {
        usage: "(func NAME ((name TYPE)...) [TYPE] body...)",
        summary: "A function. For several results, its type is `(values TYPE...)`.",
    },
    Syntax {
        usage: "(tangent NAME FUNC [:wrt PARAMETERS])",
        summary: "A function that gives FUNC's results, and how they change for a given change in its parameters.",
    },
    Syntax {
        usage: "(gradient NAME FUNC [:wrt PARAMETERS] [:trips N])",
        summary: "A function that gives FUNC's results, and then its gradient by each parameter. N bounds its loops.",
    },
    Syntax {
        usage: "(kernel NAME :workgroup SIZE [:robust] [:modes MODES] [:export STRING] body...)",
        summary: "A compute entry point. Its size is `64`, `(8 8)` or `(4 4 4)`, and may name constants.",
    },
    Syntax {
        usage: "(shader NAME :stage STAGE [:robust] [:modes MODES] [:export STRING] body...)",
        summary: "An entry point of a graphics stage. `:export` is its name in SPIR-V, if that is another.",
    },
];

pub(super) fn read_all<'f>(module: &mut Module, scope: &mut Scope<'f>, forms: &[&'f Form]) {
    let mut seen = FxHashMap::default();
    let mut named = Vec::new();
    for &form in forms {
        let name = name_of(form).and_then(|name| match seen.insert(name, form) {
            Some(first) => {
                let error = Diagnostic::at(form.tail()[0].span, format!("`{}` is defined twice", name.1));
                Err(error.label(first.tail()[0].span, "first here").into())
            }
            None => Ok(name),
        });
        named.extend(scope.recover(name).map(|name| (name, form)));
        if scope.has_had_enough() {
            return;
        }
    }

    let is_leaf = |form: &Form| matches!(form.head(), Some("struct" | "constant" | "spec-constant"));
    scope.pending.extend(named.iter().copied().filter(|(_, form)| is_leaf(form)));
    let (mut bodies, mut derivatives) = (Vec::new(), Vec::new());
    for &(name, form) in &named {
        let defined = match name.0 {
            _ if is_leaf(form) => scope.resolve(module, name, form),
            _ if form.head().and_then(Direction::from_word).is_some() => {
                derivatives.push((name, form));
                continue;
            }
            Namespace::Func => signature(module, scope, form).map(|body| bodies.push(body)),
            Namespace::Type | Namespace::Value => global(module, scope, form),
        };
        if scope.recover(defined).is_none() {
            scope.broken.insert(name);
        }
        if scope.has_had_enough() {
            return;
        }
    }
    for (name, form) in derivatives {
        let declared =
            args(form).map_err(Failed::from).and_then(|args| derivative::declare(module, scope, form, args));
        if scope.recover(declared).is_none() {
            scope.broken.insert(name);
        }
    }
    number_in_order(module, scope, forms);
    for (id, params, forms) in bodies {
        if scope.has_had_enough() {
            return;
        }
        body::read_func(module, scope, id, &params, &forms);
    }
}

fn name_of(form: &Form) -> Read<(Namespace, &str)> {
    let head = form.head().unwrap_or_default();
    if Syntax::find(DEFINITIONS, head).is_none() {
        let error = form.unwanted("a definition");
        return Err(match head {
            "shared" => error.note("shared memory is defined with `workgroup`"),
            "data" | "run" | "expect" => error.note("a script's steps come after the module's closing `)`"),
            _ => error.choices(head, DEFINITIONS.iter().map(Syntax::head)),
        }
        .into());
    }
    if super::body::own_name(args(form)?.symbol("a name")?).is_none() {
        let error = form.tail()[0].unwanted("a name");
        return Err(error.note("`%1`, `%2` and so on are kept for values that have none").into());
    }
    Ok(defined_name(form).ok_or_else(|| form.tail()[0].unwanted("a name"))?)
}

fn args(form: &Form) -> Result<Args<'_>, Diagnostic> {
    Args::new(
        form,
        Syntax::find(DEFINITIONS, form.head().unwrap_or_default()).expect("the form is a definition"),
    )
}

impl<'f> Scope<'f> {
    /// Reads the struct or constant `name` now, if it is still pending. `user` is what needs it.
    pub(super) fn resolve(
        &mut self,
        module: &mut Module,
        name: (Namespace, &'f str),
        user: &Form,
    ) -> Read<()> {
        if self.reading.contains(&name) {
            return Err(
                Diagnostic::at(user.span, format!("`{}` is defined in terms of itself", name.1)).into()
            );
        }
        if self.reading.len() > limits::TYPE_DEPTH {
            return Err(super::types::too_deep(user).into());
        }
        if let Some(form) = self.pending.remove(&name) {
            self.reading.push(name);
            let read = if name.0 == Namespace::Type {
                structure(module, self, form)
            } else {
                constant(module, self, form)
            };
            self.reading.pop();
            if self.recover(read).is_none() {
                self.broken.insert(name);
            }
        }
        if self.broken.contains(&name) { Err(Failed(None)) } else { Ok(()) }
    }

    /// A list of `(name TYPE)`, for fields and parameters.
    fn typed_names(&mut self, module: &mut Module, forms: &[&'f Form]) -> Read<Vec<(&'f str, Ty)>> {
        let mut seen = FxHashSet::default();
        let pairs = forms.iter().map(|form| {
            let [name, ty] = form.list("`(name TYPE)`")? else {
                return Err(form.unwanted("`(name TYPE)`").into());
            };
            let word = name.symbol("a name")?;
            if !seen.insert(word) {
                return Err(Diagnostic::at(name.span, format!("`{word}` is named twice")).into());
            }
            Ok((word, self.ty(module, ty)?))
        });
        pairs.collect()
    }
}

fn structure<'f>(module: &mut Module, scope: &mut Scope<'f>, form: &'f Form) -> Read<()> {
    let mut args = args(form)?;
    let name = args.symbol("a name")?;
    if Scalar::from_word(name).is_some() {
        return Err(Diagnostic::at(form.tail()[0].span, format!("`{name}` is a type already")).into());
    }
    let forms = args.rest();
    let fields = scope.typed_names(module, &forms)?;
    if let Some(odd) =
        fields.iter().position(|(name, _)| !name.starts_with(|c: char| c.is_alphabetic() || c == '_'))
    {
        return Err(
            Diagnostic::at(forms[odd].head_span(), "a field's name starts with a letter or `_`").into()
        );
    }
    let fields = fields.into_iter().map(|(name, ty)| (name.to_owned(), ty)).collect();
    let id = module.structs.push(Struct { name: name.to_owned(), fields, span: form.span });
    super::types::within_limits(module, Ty::Struct(id), form)?;
    scope.structs.insert(name.to_owned(), id);
    Ok(())
}

fn constant<'f>(module: &mut Module, scope: &mut Scope<'f>, form: &'f Form) -> Read<()> {
    let mut args = args(form)?;
    let name = args.symbol("a name")?;
    let ty = scope.ty(module, args.next("a type")?)?;
    let spec_id = (form.head() == Some("spec-constant")).then_some(args.u32("id")?.unwrap_or(0));
    let (value, formula) = match args.rest()[..] {
        [only] if spec_id.is_none() && (only.head().is_some() || only.as_symbol().is_some()) => {
            (module.intern(Literal { ty, scalars: None }), Some(body::read_formula(module, scope, ty, only)?))
        }
        ref scalars => (super::types::literal(module, ty, scalars, form)?, None),
    };
    let id = module.constants.push(Constant {
        name: name.to_owned(),
        value,
        spec_id,
        formula,
        is_pinned: false,
        span: form.span,
    });
    module.recompute(id);
    scope.values.insert(name.to_owned(), Value::Constant(id));
    Ok(())
}

fn global<'f>(module: &mut Module, scope: &mut Scope<'f>, form: &'f Form) -> Read<()> {
    let mut args = args(form)?;
    let name = args.symbol("a name")?;
    let mut pointer = match form.head().and_then(Space::from_word) {
        Some(space) => Pointer::new(space, scope.ty(module, args.next("a type")?)?),
        None => Pointer::to_handle(super::types::handle(form, &mut args)?),
    };
    scope.pointer_options(module, &mut pointer, &args)?;
    let space = pointer.space;
    let initial = match args.peek() {
        Some(_) if space == Space::Private => {
            Some(super::types::literal(module, pointer.pointee, &args.rest(), form)?)
        }
        _ => None,
    };
    args.end()?;
    let binding = Binding { set: args.u32("set")?.unwrap_or(0), index: args.u32("binding")?.unwrap_or(0) };
    let global = Global {
        name: name.to_owned(),
        ty: module.pointer_ty(pointer),
        binding: space.has_binding().then_some(binding),
        offset: (space == Space::PushConstant).then_some(args.u32("offset")?.unwrap_or(0)),
        aliased: args.flag("aliased"),
        initial,
        zeroed: args.flag("zeroed"),
        coherent: args.flag("coherent"),
        has_incoherent_accesses: false,
        unshared: args.flag("unshared"),
        volatile: args.flag("volatile"),
        interface: stage::interface(module, pointer.pointee, &args)?,
        attachment: args.u32("attachment")?,
        is_pinned: false,
        span: form.span,
    };
    scope.values.insert(name.to_owned(), Value::Global(module.globals.push(global)));
    Ok(())
}

/// Gives each binding, specialization id and push-constant offset that the text left out the next free one.
fn number_in_order(module: &mut Module, scope: &Scope, forms: &[&Form]) {
    let mut taken = FxHashSet::default();
    let mut unnumbered = Vec::new();
    let mut end_of_push_constants: u64 = 0;
    for form in forms {
        let Some((Namespace::Value, name)) = defined_name(form) else { continue };
        let (Some(&value), Ok(args)) = (scope.values.get(name), args(form)) else { continue };
        if let Some((series, number)) = numbered(module, value) {
            match args.flag("id") || args.flag("binding") {
                true => drop(taken.insert((series, *number))),
                false => unnumbered.push(value),
            }
        } else if let Value::Global(id) = value
            && let Some(given) = module.globals[id].offset
        {
            let pointer = module.global_pointer(id);
            let next =
                end_of_push_constants.next_multiple_of(module.alignment(pointer.pointee, pointer.layout));
            let offset = if args.flag("offset") { given } else { u32::try_from(next).unwrap_or(u32::MAX) };
            end_of_push_constants =
                u64::from(offset) + module.size(pointer.pointee, pointer.layout).min(u32::MAX.into());
            module.globals[id].offset = Some(offset);
        }
    }
    let mut next = FxHashMap::default();
    for value in unnumbered {
        let (series, number) = numbered(module, value).expect("only numbered values are listed");
        let from = next.entry(series).or_insert(0);
        *number = (*from..).find(|&free| !taken.contains(&(series, free))).expect("some number is free");
        *from = *number + 1;
    }
}

/// A binding's index within its set, or a specialization id, which is in no set.
fn numbered(module: &mut Module, value: Value) -> Option<(Option<u32>, &mut u32)> {
    match value {
        Value::Global(id) => {
            module.globals[id].binding.as_mut().map(|binding| (Some(binding.set), &mut binding.index))
        }
        Value::Constant(id) => module.constants[id].spec_id.as_mut().map(|id| (None, id)),
        Value::Local(_) | Value::Literal(_) => None,
    }
}

/// Declares a function, and gives its parameters' names and its body to be read once all are declared.
fn signature<'f>(
    module: &mut Module,
    scope: &mut Scope<'f>,
    form: &'f Form,
) -> Read<(FuncId, Vec<&'f str>, Vec<&'f Form>)> {
    let mut args = args(form)?;
    let mut func = Func { name: args.symbol("a name")?.to_owned(), span: form.span, ..Func::default() };
    let mut names = Vec::new();
    if form.head() != Some("func") {
        func.entry = Some(stage::entry(module, scope, form, &args)?);
    } else {
        let params = args.next("its parameters")?.list("a list of parameters")?;
        (names, func.params) = scope.typed_names(module, &Vec::from_iter(params))?.into_iter().unzip();
        // A lone word before more forms could only be a type, so a misspelt one is reported as a type.
        let is_last = |first: &Form| form.tail().last().is_some_and(|last| std::ptr::eq(last, first));
        let is_type = |first: &&Form| {
            scope.is_type(first)
                || first.head() == Some("values")
                || first.as_symbol().is_some() && !is_last(first)
        };
        if let Some(results) = args.peek().filter(is_type) {
            args.optional();
            let results =
                if results.head() == Some("values") { results.tail() } else { std::slice::from_ref(results) };
            func.results = results.iter().map(|ty| scope.ty(module, ty)).collect::<Read<_>>()?;
        }
    }
    // A derivative may want the parameters' names before the body is read.
    let params =
        names.iter().zip(&func.params).map(|(&name, &ty)| LocalData { ty, name: body::own_name(name) });
    func.body.region.params = params.map(|param| func.body.locals.push(param)).collect();
    let id = module.funcs.next_key();
    scope.funcs.insert(func.name.clone(), id);
    module.funcs.push(func);
    Ok((id, names, args.rest()))
}
