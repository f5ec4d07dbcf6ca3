//! Operations: their operands, paths and options.

use super::body::{Flow, Reader, Want};
use super::control::last_item;
use super::{Failed, Namespace, Read, Syntax, literals, types};
use crate::syntax::{Args, Form};
use crate::typing::{Gives, Takes, TypeError};
use crate::{
    AXES, Diagnostic, Imm, Memories, Op, Options, Scalar, Scan, Span, Sync, Ty, Value, Word, number,
};

/// The forms of a body that are not operations.
pub const SHORTHAND: &[Syntax] = &[
    Syntax {
        usage: "(let name value)",
        summary: "Names a value for the rest of its region; `(let (a b) ...)` names several.",
    },
    Syntax { usage: "(values a b...)", summary: "Several results at once." },
    Syntax {
        usage: "(do body...)",
        summary: "Statements in a scope of their own, giving the last one's value.",
    },
    Syntax {
        usage: "(when [:label LABEL] condition body...)",
        summary: "An `if` with no else and no result.",
    },
    Syntax { usage: "(unless [:label LABEL] condition body...)", summary: "An `if` with only an else." },
    Syntax { usage: "(cond (condition body...)... (else body...))", summary: "A chain of `if`s." },
    Syntax { usage: "(and a b...)", summary: "Whether all are true, stopping at the first that is not." },
    Syntax { usage: "(or a b...)", summary: "Whether any is true, stopping at the first that is." },
    Syntax {
        usage: "(while [:label LABEL] condition body...)",
        summary: "A `loop` that tests before each trip.",
    },
    Syntax {
        usage: "(for [:label LABEL] (name start end [step]) body...)",
        summary: "A `loop` that counts up to `end`, or down if the step is negative, and stops short of it.",
    },
    Syntax {
        usage: "(const TYPE scalars...)",
        summary: "A literal of any type. A lone scalar stands for them all.",
    },
    Syntax { usage: "(undef TYPE)", summary: "An undefined value." },
];

/// Operands, each with its place.
type Operands = Vec<(Value, Span)>;

/// If `form` has no type until its context gives it one, the type that it would have by default.
pub(super) fn loose_type(form: &Form) -> Option<Scalar> {
    if let Some(text) = form.as_literal() {
        return Some(number::default_type(text));
    }
    let items = form.tail();
    let deciding: Vec<&Form> = match form.head()? {
        "if" => items.get(items.len().checked_sub(2)?..)?.iter().collect(),
        "cond" => items.iter().map(last_item).collect::<Option<_>>()?,
        "vector" => items.iter().collect(),
        head => {
            let op = Op::from_word(head).filter(|op| op.info().gives == Gives::Same)?;
            let rule = |index: usize| op.info().takes.get(index).map_or(Takes::Same, |&(_, takes)| takes);
            let operands = items.iter().take_while(|item| item.as_keyword().is_none()).enumerate();
            operands
                .filter(|&(index, _)| rule(index).is_anchor() || rule(index) == Takes::Same)
                .map(|(_, item)| item)
                .collect()
        }
    };
    // A float is later in `Scalar` than an integer, so `(+ 1 0.5)` is a float.
    deciding.into_iter().try_fold(None, |widest, item| Some(widest.max(Some(loose_type(item)?))))?
}

/// Whether `form` is a literal, or a `vector` of literals.
fn is_literal_or_vector(form: &Form) -> bool {
    match form.head() {
        Some("vector") => form.tail().iter().all(|part| part.as_literal().is_some()),
        _ => form.as_literal().is_some(),
    }
}

impl<'f> Reader<'_, 'f> {
    pub(super) fn list(&mut self, form: &'f Form, want: &Want) -> Read<Flow> {
        let Some(head) = form.head() else {
            return Err(form.unwanted("a value, or a list that starts with an operation").into());
        };
        if let Some(flow) = self.control(head, form, want) {
            return flow;
        }
        let values = match (head, form.tail()) {
            ("values", items) => {
                self.operands(items, want.hints())?.into_iter().map(|(value, _)| value).collect()
            }
            ("let" | "var", _) => {
                let error = Diagnostic::at(form.span, format!("a `{head}` is a statement, and needs a name"));
                return Err(error
                    .note("to name something inside an expression, wrap it in `(do ...)`")
                    .into());
            }
            ("const", [ty, items @ ..]) => {
                let ty = self.scope.ty(self.b.module, ty)?;
                vec![Value::Literal(types::literal(self.b.module, ty, &Vec::from_iter(items), form)?)]
            }
            ("undef", [ty]) => {
                let ty = self.scope.ty(self.b.module, ty)?;
                types::value_type(self.b.module, ty, form)?;
                vec![self.b.module.undefined(ty)]
            }
            ("const" | "undef", _) => {
                return Err(Diagnostic::at(
                    form.span,
                    format!("write `{}`", Syntax::find(SHORTHAND, head).unwrap_or(head)),
                )
                .into());
            }
            _ => match (Op::from_word(head), Scalar::from_word(head)) {
                (Some(op), _) if op.is_terminator() => {
                    return self.operation(op, form, None).map(|_| Flow::Leaves);
                }
                (Some(Op::Deref), _) => self.deref(form)?,
                (Some(op), _) if op.info().options == Options::Extras => self.image_operation(op, form)?,
                (Some(op), _) => self.operation(op, form, want.hint())?,
                (_, Some(scalar)) => self.cast(scalar, form)?,
                _ => return Err(self.unknown_operation(head, form).into()),
            },
        };
        Ok(Flow::Values(values))
    }

    fn unknown_operation(&self, head: &str, form: &Form) -> Diagnostic {
        let error = Diagnostic::at(form.head_span(), format!("no operation is named `{head}`"));
        let elsewhere =
            [("%", "rem"), ("==", "="), ("<<", "shl"), (">>", "shr"), ("&", "bit-and"), ("^", "bit-xor")];
        let elsewhere =
            elsewhere.iter().chain(&[("&&", "and"), ("set!", "store"), ("break", "exit"), ("vec", "vector")]);
        if self.scope.funcs.contains_key(head) {
            error.note(format!("to call the function, write `(call {head} ...)`"))
        } else if self.is_visible(head) {
            error.note(format!("`{head}` is a value; to read from a pointer, write `(load {head} ...)`"))
        } else if let Some((_, ours)) = elsewhere.into_iter().find(|&&(theirs, _)| theirs == head) {
            error.note(format!("did you mean `{ours}`?"))
        } else {
            error.suggest(head, Op::words().chain(SHORTHAND.iter().map(Syntax::head)).chain(Scalar::words()))
        }
    }

    /// `(f32 x)`: it types a literal, or a `vector` of them, and converts anything else.
    fn cast(&mut self, to: Scalar, form: &'f Form) -> Read<Vec<Value>> {
        let [operand] = form.tail() else {
            return Err(Diagnostic::at(form.span, format!("write `({to} value)`")).into());
        };
        let suits = |loose: Scalar| {
            (loose == Scalar::Bool) == (to == Scalar::Bool) && (to.is_float() || !loose.is_float())
        };
        if is_literal_or_vector(operand) && loose_type(operand).is_some_and(suits) {
            return Ok(vec![self.value(operand, Some(to.into()))?]);
        }
        let value = self.converted_operand(operand, to)?;
        self.emit(form, Op::Convert, Imm::Type(to.into()), &[(value, operand.span)])
    }

    /// Reads the operand of a conversion. Arithmetic on literals is done at a type that is wide enough for `to`.
    fn converted_operand(&mut self, operand: &'f Form, to: Scalar) -> Read<Value> {
        let widening = literals::widen(self.b.module, operand, to);
        self.scope.warnings.extend(widening.warning);
        self.value(operand, widening.ty.map(Ty::from))
    }

    /// Appends an instruction, or says which operand is wrong.
    pub(super) fn emit(
        &mut self,
        form: &Form,
        op: Op,
        imm: Imm,
        operands: &[(Value, Span)],
    ) -> Read<Vec<Value>> {
        let values: Vec<Value> = operands.iter().map(|&(value, _)| value).collect();
        self.b.span = form.span;
        self.b.try_inst(op, imm, &values).map_err(|error| {
            let message = error.message(self.b.module, &self.b.body, op, &values);
            let TypeError::Operand { index, .. } = error else {
                return Diagnostic::at(form.span, message).into();
            };
            let mut diagnostic = Diagnostic::at(operands[index].1, message);
            let rule = op.info().takes.get(index).map(|&(_, takes)| takes);
            let anchor = op.anchor().filter(|&anchor| anchor != index).map(|anchor| operands[anchor]);
            if let (Some(Takes::Same), Some((value, span))) = (rule, anchor) {
                diagnostic =
                    diagnostic.label(span, format!("this is {}", self.b.module.describe(self.b.ty(value))));
            }
            let wanted =
                rule.and_then(|rule| rule.hint(self.b.module, anchor.map(|(value, _)| self.b.ty(value))));
            match (self.b.ty(values[index]), wanted) {
                (ty, _) if self.b.module.pointer(ty).is_some_and(|to| to.count.is_some()) => {
                    diagnostic.note("`pick` chooses one of them")
                }
                (ty, _) if self.b.module.pointer(ty).is_some_and(|to| to.handle().is_some()) => diagnostic,
                (Ty::Pointer(_), _) if op.anchor() != Some(index) || !op.accesses_memory() => {
                    diagnostic.note("to use the value behind a pointer, `load` it")
                }
                (ty, _)
                    if self.b.module.pointer(ty).is_some_and(|to| to.read_only) && op != Op::ArrayLength =>
                {
                    diagnostic.note("this memory is read-only")
                }
                (Ty::Scalar(_), Some(Ty::Scalar(wanted))) => {
                    diagnostic.note(format!("nothing converts silently; `({wanted} ...)` converts"))
                }
                (Ty::Scalar(_), Some(Ty::Vector(..))) if op == Op::Mul => {
                    diagnostic.note("`scale` multiplies a vector by a scalar")
                }
                (Ty::Matrix(..), _) if op == Op::Mul => diagnostic.note("`mat-mul` multiplies matrices"),
                _ => diagnostic,
            }
            .into()
        })
    }

    fn operation(&mut self, op: Op, form: &'f Form, hint: Option<Ty>) -> Read<Vec<Value>> {
        let mut items = form.tail();
        let mut imm = op.default_imm();
        if op.info().options == Options::Type || op == Op::Call {
            let Some((first, rest)) = items.split_first() else {
                return Err(Diagnostic::at(form.span, format!("write `{}`", op.usage())).into());
            };
            imm = if op == Op::Call {
                self.callee(first)?
            } else {
                Imm::Type(self.scope.ty(self.b.module, first)?)
            };
            items = rest;
        }
        if op.info().options == Options::Text {
            let parts = if op == Op::Print { items.split_first() } else { items.split_last() };
            if let Some((text, rest)) = parts.and_then(|(text, rest)| Some((text.as_string()?, rest))) {
                (imm, items) = (Imm::Text(text.to_owned()), rest);
            }
        }
        if op.accesses_memory() {
            return self.access(op, form);
        }
        if matches!(op, Op::At | Op::Extract | Op::Insert) {
            return self.with_path(op, form, hint);
        }
        let (items, options) =
            items.split_at(items.iter().take_while(|item| item.as_keyword().is_none()).count());
        let op = if op == Op::Sub && items.len() == 1 { Op::Neg } else { op };
        let operands = match imm {
            Imm::Func(id) => self.operands(items, &self.b.module.funcs[id].params.clone())?,
            Imm::Type(ty) if op == Op::Make => {
                types::value_type(self.b.module, ty, form)?;
                self.operands(items, &Vec::from_iter(self.b.module.member_tys(ty)))?
            }
            Imm::Type(Ty::Scalar(to))
                if op == Op::Convert && items.len() == 1 && !is_literal_or_vector(&items[0]) =>
            {
                vec![(self.converted_operand(&items[0], to)?, items[0].span)]
            }
            _ if op == Op::Print => self.operands(items, &[])?,
            _ => self.by_the_table(op, items, hint)?,
        };
        let default = self.b.floats;
        let results = self.options(op, form, options, &mut imm).and_then(|()| {
            if !op.chains() || operands.len() <= 2 {
                return self.emit(form, op, imm, &operands);
            }
            let (first, span) = operands[0];
            operands[1..]
                .iter()
                .try_fold(vec![first], |sum, &next| self.emit(form, op, Imm::None, &[(sum[0], span), next]))
        });
        self.b.floats = default;
        results
    }

    fn callee(&self, form: &'f Form) -> Read<Imm> {
        let name = form.symbol("a function's name")?;
        match self.scope.funcs.get(name) {
            Some(&id) => Ok(Imm::Func(id)),
            None if self.scope.broken.contains(&(Namespace::Func, name)) => Err(Failed(None)),
            None => {
                let error = Diagnostic::at(form.span, format!("no function is named `{name}`"));
                Err(error.suggest(name, self.scope.funcs.keys().map(|name| &**name)).into())
            }
        }
    }

    /// Values that should have one type. Whichever has a type of its own gives it to the literals.
    pub(super) fn alike(&mut self, forms: &'f [Form], hint: Option<Ty>) -> Read<Vec<Value>> {
        let read = self.led(forms, |_| Takes::Same, hint, |ty| ty)?;
        Ok(read.into_iter().map(|(value, _)| value).collect())
    }

    fn by_the_table(&mut self, op: Op, forms: &'f [Form], hint: Option<Ty>) -> Read<Operands> {
        let info = op.info();
        if op == Op::Vector {
            let component = |ty: Ty| ty.scalar().map_or(ty, Ty::from);
            return self.led(forms, |_| Takes::Same, hint.map(component), component);
        }
        let rule = |index: usize| match info.takes.get(index) {
            Some(&(_, takes)) if !takes.is_anchor() => takes,
            _ => Takes::Same,
        };
        // `(sqrt 2)` and `(add-carry 1 2)` mean the only thing that they can.
        let only = op.anchor().and_then(|anchor| {
            let admitted = |ty: &Ty| info.takes[anchor].1.admits(self.b.module, *ty, *ty);
            [Ty::I32, Ty::F32, Ty::U32, Ty::Vector(3, Scalar::F32)]
                .into_iter()
                .find(admitted)
                .filter(|&ty| ty != Ty::I32)
        });
        let result_follows_operands = matches!(info.gives, Gives::Same | Gives::Both | Gives::Element);
        let from_result = if result_follows_operands { hint } else { None };
        self.led(forms, rule, from_result.or(only.map(|ty| ty.scalar().map_or(ty, Ty::from))), |ty| ty)
    }

    /// Reads first the operand that can best speak for those whose `rule` is `Same`, and hints the others
    /// from its type. The instructions still come out in the order written.
    fn led(
        &mut self,
        forms: &'f [Form],
        rule: impl Fn(usize) -> Takes,
        hint: Option<Ty>,
        anchor: impl Fn(Ty) -> Ty,
    ) -> Read<Operands> {
        let same = || (0..forms.len()).filter(|&index| rule(index) == Takes::Same);
        let loose: Vec<Option<Scalar>> = forms.iter().map(loose_type).collect();
        let leader =
            same().min_by_key(|&index| (loose[index].is_some(), forms[index].as_literal().is_some()));
        let mut led = None;
        if let Some(leader) = leader {
            let widest = same().filter_map(|index| loose[index]).max().map(Ty::from);
            let hint = if loose[leader].is_some() { hint.or(widest) } else { hint };
            led = Some(self.aside(|reader| reader.value(&forms[leader], hint))?);
        }
        // A pointer here is the mistake, and the literals beside it should not be blamed.
        let anchor = led.as_ref().map(|&(value, _)| anchor(self.b.ty(value))).filter(|ty| !ty.is_pointer());
        let mut operands = Vec::new();
        for (index, form) in forms.iter().enumerate() {
            let value = if let Some((value, insts)) = led.take_if(|_| Some(index) == leader) {
                self.b.insts.extend(insts);
                value
            } else {
                // A count may be of any integer type, so only a plain literal is given one.
                let is_free = rule(index) == Takes::Counts && form.as_literal().is_none();
                self.value(form, rule(index).hint(self.b.module, anchor).filter(|_| !is_free))?
            };
            operands.push((value, form.span));
        }
        Ok(operands)
    }

    /// Reads indices and fields from `ty` into `operands`, and gives the type reached and the forms left.
    fn path(&mut self, mut ty: Ty, forms: &'f [Form], operands: &mut Operands) -> Read<(Ty, &'f [Form])> {
        for (taken, form) in forms.iter().enumerate() {
            let names: Vec<&str> = match ty {
                Ty::Scalar(_) | Ty::Pointer(_) | Ty::Handle(_) => return Ok((ty, &forms[taken..])),
                Ty::Vector(length, _) => AXES[..length.into()].to_vec(),
                Ty::Struct(id) => self.b.module.structs[id].fields.iter().map(|(name, _)| &**name).collect(),
                Ty::Matrix(..) | Ty::Array(_) => Vec::new(),
            };
            let (index, position) = match form.as_keyword() {
                None if !matches!(ty, Ty::Struct(_)) => (self.value(form, None)?, 0),
                keyword => {
                    let Some(position) = names.iter().position(|&name| Some(name) == keyword) else {
                        let wanted = if names.is_empty() { "an index into" } else { "a member of" };
                        let keywords: Vec<String> = names.iter().map(|name| format!(":{name}")).collect();
                        let error = form.unwanted(&format!("{wanted} {}", self.b.module.describe(ty)));
                        let written = keyword.or(form.as_symbol()).unwrap_or_default();
                        return Err(error.choices(written, keywords.iter().map(|keyword| &**keyword)).into());
                    };
                    (self.b.index(position as u32), position as u32)
                }
            };
            operands.push((index, form.span));
            ty = self.b.module.member_ty(ty, position).expect("the member exists");
        }
        Ok((ty, &[]))
    }

    /// The first operand, and the path after it. `reserved` forms at the end are not part of the path.
    fn rooted(
        &mut self,
        op: Op,
        form: &'f Form,
        hint: Option<Ty>,
        reserved: usize,
    ) -> Read<(Operands, Ty, &'f [Form])> {
        let Some((root, rest)) = form.tail().split_first() else {
            return Err(Diagnostic::at(form.span, format!("write `{}`", op.usage())).into());
        };
        let mut operands = vec![(self.value(root, hint)?, root.span)];
        let ty = self.b.ty(operands[0].0);
        let pointee = self.b.module.pointer(ty).map(|pointer| pointer.pointee);
        if pointee.is_some() == matches!(op, Op::Extract | Op::Insert) {
            let found = self.b.module.describe_value(&self.b.body, operands[0].0);
            let (wanted, note) = match pointee {
                Some(_) => ("a composite value", "`load` and `store` take a path into memory"),
                None => {
                    ("a pointer", "a `let` never changes and `extract` takes it apart; a `var` is a pointer")
                }
            };
            return Err(Diagnostic::at(root.span, format!("in `{op}`: found {found}, wanted {wanted}"))
                .note(note)
                .into());
        }
        let steps = &rest[..rest.len().saturating_sub(reserved)];
        let (ty, unused) = self.path(pointee.unwrap_or(ty), steps, &mut operands)?;
        if let Some(extra) = unused.first().filter(|_| op.info().options != Options::Sync) {
            return Err(extra
                .unwanted(&format!("the path to end, as {} has no members", self.b.module.describe(ty)))
                .into());
        }
        Ok((operands, ty, &rest[steps.len() - unused.len()..]))
    }

    fn with_path(&mut self, op: Op, form: &'f Form, hint: Option<Ty>) -> Read<Vec<Value>> {
        let inserts = op == Op::Insert;
        let (mut operands, ty, rest) = self.rooted(op, form, hint.filter(|_| inserts), inserts.into())?;
        operands.extend(self.operands(rest, &[ty])?);
        self.emit(form, op, Imm::None, &operands)
    }

    /// A load, store or atomic. A path after its pointer becomes an `at`, just before the access.
    fn access(&mut self, op: Op, form: &'f Form) -> Read<Vec<Value>> {
        // An atomic's path ends at a scalar; any other is told from the value only by counting.
        let (path, ty, rest) = self.rooted(op, form, None, (op == Op::Store).into())?;
        let (items, options) =
            rest.split_at(rest.iter().take_while(|item| item.as_keyword().is_none()).count());
        let mut operands = self.operands(items, &[ty, ty])?;
        let mut imm = op.default_imm();
        self.options(op, form, options, &mut imm)?;
        let pointer = if path.len() > 1 { self.emit(form, Op::At, Imm::None, &path)?[0] } else { path[0].0 };
        operands.insert(0, (pointer, path[0].1));
        self.emit(form, op, imm, &operands)
    }

    fn options(&mut self, op: Op, form: &'f Form, options: &'f [Form], imm: &mut Imm) -> Read<()> {
        let Some(first) = options.first() else {
            if op == Op::Swizzle {
                *imm = Imm::Components(Vec::new());
            }
            return Ok(());
        };
        let axis = |form: &Form| {
            let position = AXES.iter().position(|&axis| Some(axis) == form.as_keyword());
            position.map(|axis| axis as u8).ok_or_else(|| form.unwanted("`:x`, `:y`, `:z` or `:w`"))
        };
        let args = |usage| Args::within(form, options, usage).and_then(|mut args| args.end().map(|()| args));
        match (op.info().options, &*imm) {
            (Options::Axis, _) if options.len() == 1 => *imm = Imm::Axis(axis(first)?),
            (Options::Components, _) => {
                *imm = Imm::Components(options.iter().map(axis).collect::<Result<_, _>>()?)
            }
            (Options::Sync, &Imm::Sync(default)) => {
                let args = args("[:scope SCOPE] [:order ORDER] [:memory MEMORY]")?;
                *imm = Imm::Sync(Sync {
                    scope: args.word("scope")?.unwrap_or(default.scope),
                    order: args.word("order")?.unwrap_or(default.order),
                    memory: args.option("memory").map_or(Ok(default.memory), memories)?,
                });
            }
            (Options::Uniform, _) => *imm = args("[:uniform]").map(|_| Imm::Uniform)?,
            (Options::Scan, _) => {
                let args = args("[:scan inclusive|exclusive] [:cluster SIZE]")?;
                *imm = Imm::Scan(match (args.option("scan"), args.option("cluster")) {
                    (Some(scan), None) if scan.as_symbol() == Some("inclusive") => Scan::Inclusive,
                    (Some(scan), None) if scan.as_symbol() == Some("exclusive") => Scan::Exclusive,
                    (Some(scan), None) => return Err(scan.unwanted("`inclusive` or `exclusive`").into()),
                    (None, Some(size)) => Scan::Cluster(size.scalar(Scalar::U8)? as u8),
                    _ => return Err(Diagnostic::at(first.span, "a scan has no clusters").into()),
                });
            }
            _ if op.takes_freedom() => {
                self.b.floats =
                    args("[:floats strict|fast|relaxed]")?.word("floats")?.unwrap_or(self.b.floats)
            }
            _ => {
                return Err(options[options.len() - 1]
                    .unwanted("nothing more")
                    .note(format!("write `{}`", op.usage()))
                    .into());
            }
        }
        Ok(())
    }
}

/// `all`, one kind of memory, or a list of them.
fn memories(form: &Form) -> Result<Memories, Diagnostic> {
    match (form.as_symbol(), form.items()) {
        (Some("all"), _) => Ok(Memories::ALL),
        (_, []) => Err(form.unwanted("a kind of memory")),
        (_, kinds) => kinds.iter().map(|kind| kind.word("`all` or a kind of memory")).collect(),
    }
}
