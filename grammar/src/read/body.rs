//! A function's body: statements, names and literals.
//!
//! Types flow both ways. An expression's type comes from its operands, but each form is also told what
//! its context expects, which is how a literal gets its type. That is only ever a hint: whoever gave it
//! checks what comes back.

use rustc_hash::FxHashMap;

use super::control::Open;
use super::{Failed, Namespace, Read, Scope};
use crate::syntax::{Form, Kind};
use crate::{Body, Builder, Diagnostic, FuncId, Imm, Inst, Module, Op, Span, Ty, Value, Word, count, number};

/// What a form's context does with its values.
#[derive(Clone, Debug)]
pub(super) enum Want {
    /// Drops them.
    Nothing,
    /// Uses them, expecting these types if it expects any.
    Values(Vec<Ty>),
    /// Gives them to the open construct at this depth, whose results may be settled by then.
    ResultsOf(usize),
}

impl Want {
    pub fn one(hint: Option<Ty>) -> Self {
        Self::Values(Vec::from_iter(hint))
    }

    pub fn hints(&self) -> &[Ty] {
        if let Self::Values(hints) = self { hints } else { &[] }
    }

    pub fn hint(&self) -> Option<Ty> {
        self.hints().first().copied()
    }
}

/// What comes of a form.
pub(super) enum Flow {
    Values(Vec<Value>),
    /// Control never reaches the next form.
    Leaves,
}

pub(super) struct Reader<'a, 'f> {
    pub b: Builder<'a>,
    pub scope: &'a mut Scope<'f>,
    /// What each name means, innermost last; none where its definition failed.
    locals: FxHashMap<&'f str, Vec<Option<Value>>>,
    /// The names bound, in order, so that a region can unbind its own.
    bound: Vec<&'f str>,
    pub open: Vec<Open<'f>>,
    /// The function's results, unless it is an expression on its own.
    pub returns: Option<Vec<Ty>>,
    /// Whether a statement has failed, after which nothing is known of where control goes.
    pub damaged: bool,
}

pub(super) fn read_func<'f>(
    module: &mut Module,
    scope: &mut Scope<'f>,
    id: FuncId,
    names: &[&'f str],
    forms: &[&'f Form],
) {
    let func = &module.funcs[id];
    let (params, results, span) = (func.params.clone(), func.results.clone(), func.span);
    let mut reader = Reader::new(module, scope, Some(results.clone()));
    names.iter().zip(params).for_each(|(&name, ty)| reader.parameter(name, ty));
    let want = if results.is_empty() { Want::Nothing } else { Want::Values(results.clone()) };
    let end = reader.sequence(forms, &want).and_then(|flow| {
        let Flow::Values(values) = flow else { return Ok(()) };
        let values = if results.is_empty() { Vec::new() } else { values };
        reader.b.span = forms.last().map_or(span, |last| last.span);
        reader.expect_types(&values, &results, "the function's result")?;
        reader.b.inst(Op::Return, Imm::None, &values);
        Ok(())
    });
    reader.scope.recover(end);
    module.funcs[id].body = reader.b.finish();
}

pub(super) fn read_expression<'f>(
    module: &mut Module,
    scope: &mut Scope<'f>,
    id: FuncId,
    params: &[(&'f str, Ty)],
    form: &'f Form,
) {
    let mut reader = Reader::new(module, scope, None);
    params.iter().for_each(|&(name, ty)| reader.parameter(name, ty));
    let mut results = Vec::new();
    let flow = reader.sequence(&[form], &Want::one(None));
    if let Some(Flow::Values(values)) = reader.scope.recover(flow) {
        results = values.iter().map(|&value| reader.b.ty(value)).collect();
        reader.b.span = form.span;
        reader.b.inst(Op::Return, Imm::None, &values);
    }
    module.funcs[id].body = reader.b.finish();
    module.funcs[id].results = results;
    module.funcs[id].params = params.iter().map(|&(_, ty)| ty).collect();
}

/// The body of a constant that is computed from others.
pub(super) fn read_formula<'f>(
    module: &mut Module,
    scope: &mut Scope<'f>,
    ty: Ty,
    form: &'f Form,
) -> Read<Body> {
    let mut unseen = vec![form];
    while let Some(form) = unseen.pop() {
        form.as_symbol().map(|name| scope.resolve(module, (Namespace::Value, name), form)).transpose()?;
        unseen.extend(form.tail().iter().rev());
    }
    let mut reader = Reader::new(module, scope, None);
    let value = reader.value(form, Some(ty))?;
    reader.b.span = form.span;
    reader.expect_types(&[value], &[ty], "the constant")?;
    reader.b.inst(Op::Return, Imm::None, &[value]);
    match reader.b.unsuited_to_formula() {
        Some(inst) => Err(Diagnostic::at(inst.span, "a constant cannot be computed this way")
            .note(
                "it may use arithmetic, comparisons, `select` and conversions, on scalar integers and bools",
            )
            .into()),
        None => Ok(reader.b.finish()),
    }
}

/// `%1`, `%2` and so on stand for values and labels that have no name.
pub(super) fn own_name(name: &str) -> Option<String> {
    let is_number =
        name.strip_prefix('%').is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_digit()));
    (!is_number).then(|| name.to_owned())
}

impl<'a, 'f> Reader<'a, 'f> {
    fn new(module: &'a mut Module, scope: &'a mut Scope<'f>, returns: Option<Vec<Ty>>) -> Self {
        let b = Builder { floats: module.floats, ..Builder::new(module, Body::default()) };
        Self {
            b,
            scope,
            locals: FxHashMap::default(),
            bound: Vec::new(),
            open: Vec::new(),
            returns,
            damaged: false,
        }
    }

    fn parameter(&mut self, name: &'f str, ty: Ty) {
        let param = self.b.body.local(ty);
        self.b.body.region.params.push(param);
        self.bind(name, Some(param.into()));
    }

    pub fn bind(&mut self, name: &'f str, value: Option<Value>) {
        if let Some(Value::Local(local)) = value {
            let data = &mut self.b.body.locals[local];
            data.name = data.name.take().or_else(|| own_name(name));
        }
        self.locals.entry(name).or_default().push(value);
        self.bound.push(name);
    }

    /// Runs `read`, and then forgets the names that it bound.
    pub fn scoped<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.bound.len();
        let result = read(self);
        for name in self.bound.split_off(outer) {
            self.locals.entry(name).or_default().pop();
        }
        result
    }

    /// Runs `read`, and keeps the instructions that it makes out of the current list.
    pub fn aside<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<(T, Vec<Inst>)> {
        let outer = std::mem::take(&mut self.b.insts);
        let result = read(self);
        let insts = std::mem::replace(&mut self.b.insts, outer);
        Ok((result?, insts))
    }

    /// Statements in a scope of their own. The last one gives the result.
    pub fn sequence(&mut self, forms: &[&'f Form], want: &Want) -> Read<Flow> {
        self.scoped(|reader| {
            let Some((last, leading)) = forms.split_last() else { return Ok(Flow::Values(Vec::new())) };
            for (index, form) in leading.iter().enumerate() {
                let flow = reader.statement(form, &Want::Nothing);
                match reader.scope.recover(flow) {
                    Some(Flow::Leaves) if !reader.damaged => {
                        let error = Diagnostic::at(forms[index + 1].span, "this never runs");
                        return Err(error.label(form.span, "control does not come back from here").into());
                    }
                    Some(_) => {}
                    None => reader.damaged = true,
                }
                if reader.scope.has_had_enough() {
                    return Err(Failed(None));
                }
            }
            let want = reader.settle(want);
            reader.statement(last, &want)
        })
    }

    fn statement(&mut self, form: &'f Form, want: &Want) -> Read<Flow> {
        let (names, values) = match (form.head(), form.tail()) {
            (Some("let"), [names, value]) => {
                let names = names.items();
                let names = names.iter().map(|name| name.symbol("a name")).collect::<Result<Vec<_>, _>>();
                let names = names.map_err(|error| error.note(LET))?;
                let values = self.values(value, Vec::new(), names.len());
                (names, values)
            }
            (Some("let"), _) => {
                return Err(Diagnostic::at(form.span, "a `let` has one name and one value").note(LET).into());
            }
            (Some("var"), [name, rest @ ..]) => (vec![name.symbol("a name")?], self.variable(form, rest)),
            _ => return self.expression_statement(form, want),
        };
        for (index, name) in names.into_iter().enumerate() {
            self.bind(name, values.as_ref().ok().map(|values| values[index]));
        }
        values.map(|_| Flow::Values(Vec::new()))
    }

    fn expression_statement(&mut self, form: &'f Form, want: &Want) -> Read<Flow> {
        let first = self.b.insts.len();
        let flow = self.eval(form, want)?;
        if let (Want::Nothing, Flow::Values(values)) = (want, &flow)
            && !values.is_empty()
        {
            self.drop_values(form, first);
        }
        Ok(flow)
    }

    fn variable(&mut self, form: &'f Form, rest: &'f [Form]) -> Read<Vec<Value>> {
        let (ty, initial) = match rest {
            [ty] if self.scope.is_type(ty) => (self.scope.ty(self.b.module, ty)?, None),
            [initial] => {
                self.value(initial, None).map(|value| (self.b.ty(value), Some((value, initial.span))))?
            }
            [ty, initial] => {
                let ty = self.scope.ty(self.b.module, ty)?;
                (ty, Some((self.value(initial, Some(ty))?, initial.span)))
            }
            _ => return Err(Diagnostic::at(form.span, format!("write `{}`", Op::Var.usage())).into()),
        };
        self.emit(form, Op::Var, Imm::Type(ty), &Vec::from_iter(initial))
    }

    pub fn eval(&mut self, form: &'f Form, want: &Want) -> Read<Flow> {
        let value = match &form.kind {
            Kind::Symbol(name) => self.lookup(name, form.span)?,
            Kind::Literal(text) => {
                self.literal(form, want.hint().unwrap_or(number::default_type(text).into()))?
            }
            Kind::List(_) => return self.list(form, want),
            Kind::Keyword(_) | Kind::String(_) => return Err(form.unwanted("a value").into()),
        };
        Ok(Flow::Values(vec![value]))
    }

    /// Exactly `wanted` values.
    fn values(&mut self, form: &'f Form, hints: Vec<Ty>, wanted: usize) -> Read<Vec<Value>> {
        let found = match self.eval(form, &Want::Values(hints))? {
            Flow::Values(values) if values.len() == wanted => return Ok(values),
            Flow::Leaves if self.damaged => return Err(Failed(None)),
            Flow::Leaves => "control never comes back from this, so it gives no value".to_owned(),
            Flow::Values(values) => format!("this gives {}", count(values.len(), "value")),
        };
        Err(Diagnostic::at(form.span, format!("{found}; wanted {wanted}")).into())
    }

    pub fn value(&mut self, form: &'f Form, hint: Option<Ty>) -> Read<Value> {
        Ok(self.values(form, Vec::from_iter(hint), 1)?[0])
    }

    /// One value from each form, in order, with its place.
    pub fn operands(&mut self, forms: &'f [Form], hints: &[Ty]) -> Read<Vec<(Value, Span)>> {
        let read = forms.iter().enumerate();
        read.map(|(index, form)| Ok((self.value(form, hints.get(index).copied())?, form.span))).collect()
    }

    /// A literal as a scalar, or in every component of a vector.
    pub fn literal(&mut self, form: &Form, ty: Ty) -> Read<Value> {
        let Some((scalar, _)) = ty.components() else {
            return Err(form.unwanted(&self.b.module.describe(ty)).into());
        };
        Ok(self.b.module.splat(ty, form.scalar(scalar)?))
    }

    pub fn is_visible(&self, name: &str) -> bool {
        self.locals.get(name).is_some_and(|meanings| !meanings.is_empty())
            || self.scope.values.contains_key(name)
    }

    fn lookup(&self, name: &'f str, span: Span) -> Read<Value> {
        if let Some(&meaning) = self.locals.get(name).and_then(|meanings| meanings.last()) {
            return meaning.ok_or(Failed(None));
        }
        if let Some(&value) = self.scope.values.get(name) {
            return Ok(value);
        }
        if self.scope.broken.contains(&(Namespace::Value, name)) {
            return Err(Failed(None));
        }
        let error = Diagnostic::at(span, format!("no value is named `{name}` here"));
        Err(if self.locals.contains_key(name) {
            error.note("a name ends with its region; to take a value out, make it the construct's result")
        } else if Op::from_word(name).is_some() {
            error.note(format!("`{name}` is an operation: write it first in a list, as in `({name} ...)`"))
        } else {
            error
                .suggest(name, self.bound.iter().copied().chain(self.scope.values.keys().map(|name| &**name)))
        }
        .into())
    }

    /// Checks that `values`, which come from the builder's current place, are `what` should be.
    pub fn expect_types(&self, values: &[Value], wanted: &[Ty], what: &str) -> Result<(), Diagnostic> {
        crate::verify::expect_types(self.b.module, &self.b.body, values, wanted, what)
            .map_err(|message| Diagnostic::at(self.b.span, message))
    }
}

const LET: &str = "write `(let name value)` or `(let (a b) value)`: the name lasts to the end of the region";
