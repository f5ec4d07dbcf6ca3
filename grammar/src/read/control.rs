//! Constructs and terminators, and the shorthand that expands to them.

use super::body::{Flow, Reader, Want, own_name};
use super::counting::Range;
use super::operation::{SHORTHAND, loose_type};
use super::{Failed, Read, Syntax};
use crate::syntax::{Args, Form};
use crate::{
    Diagnostic, Imm, Inst, Label, Local, Op, Region, Scalar, Span, Ty, Value, limits, list_of, quoted,
};

/// A construct whose regions are being read.
pub(super) struct Open<'f> {
    op: Op,
    label: Label,
    name: Option<&'f str>,
    span: Span,
    /// What the context does with its results.
    want: Want,
    /// Its results' types, and the exit that settled them.
    results: Option<(Vec<Ty>, Span)>,
    params: Vec<Ty>,
    /// For a `for`: its counter and step, so that a bare `continue` counts on.
    counter: Option<(Value, Value)>,
}

/// One way through an `if`.
#[derive(Clone, Copy)]
enum Arm<'f> {
    Forms(&'f [Form]),
    Truth(bool),
    /// The remaining clauses of a `cond`.
    Clauses(&'f Form, &'f [Form]),
    /// The remaining operands of an `and` or an `or`.
    Operands(&'f Form, &'f [Form]),
}

impl<'f> Reader<'_, 'f> {
    pub(super) fn control(&mut self, head: &str, form: &'f Form, want: &Want) -> Option<Read<Flow>> {
        Some(match head {
            "do" => self.sequence(&Vec::from_iter(form.tail()), want),
            "block" => self.block(form, want),
            "if" | "when" | "unless" => self.conditional(head, form, want),
            "cond" => self.clauses(form, form.tail(), want),
            "and" | "or" => self.short_circuit(form, form.tail()),
            "switch" => self.switch(form, want),
            "loop" => self.named_loop(form, want),
            "while" => self.while_loop(form),
            "for" => self.for_loop(form),
            "exit" | "continue" => self.jump(form).map(|()| Flow::Leaves),
            "return" => self.leave_function(form).map(|()| Flow::Leaves),
            _ => return None,
        })
    }

    /// `want` as it stands now.
    pub(super) fn settle(&self, want: &Want) -> Want {
        let &Want::ResultsOf(depth) = want else { return want.clone() };
        match &self.open[depth].results {
            Some((types, _)) if types.is_empty() => Want::Nothing,
            Some((types, _)) => Want::Values(types.clone()),
            None => self.open[depth].want.clone(),
        }
    }

    /// Opens a construct, has `regions` read its regions and cases, and appends it.
    fn construct(
        &mut self,
        (op, name, span): (Op, Option<&'f str>, Span),
        operands: &[Value],
        want: &Want,
        regions: impl FnOnce(&mut Self) -> Read<(Vec<Region>, Vec<Vec<u64>>)>,
    ) -> Read<Flow> {
        if self.open.len() == limits::NESTING {
            return Err(crate::verify::too_deep(span).into());
        }
        let label = self.b.body.labels.push(name.and_then(own_name));
        let params = operands.iter().map(|&operand| self.b.ty(operand)).collect();
        self.open.push(Open {
            op,
            label,
            name,
            span,
            want: want.clone(),
            results: None,
            params,
            counter: None,
        });
        let read = regions(self);
        let open = self.open.pop().expect("the construct was opened above");
        let (regions, cases) = read?;
        let imm = if op == Op::Switch { Imm::Cases(label, cases) } else { Imm::Label(label) };
        self.b.span = span;
        let types = open.results.as_ref().map_or(&[][..], |(types, _)| types);
        let values = self.b.construct(op, imm, operands, regions, types);
        Ok(if open.results.is_some() { Flow::Values(values) } else { Flow::Leaves })
    }

    /// A region of the innermost construct. Reaching its end is an exit to that construct.
    fn region(
        &mut self,
        params: Vec<Local>,
        end: Span,
        read: impl FnOnce(&mut Self, &Want) -> Read<Flow>,
    ) -> Read<Region> {
        let depth = self.open.len() - 1;
        let want = Want::ResultsOf(depth);
        let ((), insts) = self.aside(|reader| {
            let Flow::Values(values) = reader.scoped(|reader| read(reader, &want))? else { return Ok(()) };
            let drops = matches!(reader.settle(&want), Want::Nothing) && reader.drops_results(depth);
            reader.exit(depth, if drops { &[] } else { &values }, end)
        })?;
        Ok(Region { params, insts })
    }

    /// Whether an arm's last value may be ignored: not if the context wants one, and another arm has none.
    fn drops_results(&self, depth: usize) -> bool {
        let open = &self.open[depth];
        matches!(open.want, Want::Nothing) || open.op == Op::Loop || open.op == Op::Block
    }

    fn body(&mut self, params: Vec<Local>, forms: &'f [Form]) -> Read<Region> {
        let end = forms.last().map_or(self.innermost().span, |last| last.span);
        self.region(params, end, |reader, want| reader.sequence(&Vec::from_iter(forms), want))
    }

    fn innermost(&mut self) -> &mut Open<'f> {
        self.open.last_mut().expect("a construct is open")
    }

    /// Reads arms with `read`, those that are more than literals first, so that they type the others.
    fn arms<A: Copy>(
        &mut self,
        arms: &[A],
        is_loose: impl Fn(A) -> bool,
        read: impl Fn(&mut Self, A) -> Read<Region>,
    ) -> Read<Vec<Region>> {
        let mut order: Vec<usize> = (0..arms.len()).collect();
        order.sort_by_cached_key(|&index| is_loose(arms[index]));
        let mut regions = vec![None; arms.len()];
        for index in order {
            let region = read(self, arms[index]);
            regions[index] = self.scope.recover(region);
            self.damaged |= regions[index].is_none();
            if self.scope.has_had_enough() {
                break;
            }
        }
        regions.into_iter().collect::<Option<_>>().ok_or(Failed(None))
    }

    fn exit(&mut self, depth: usize, values: &[Value], span: Span) -> Read<()> {
        self.b.span = span;
        match &self.open[depth].results {
            Some((types, first)) => self
                .expect_types(values, types, "the construct's result")
                .map_err(|error| error.label(*first, "as this way out has it"))?,
            None => {
                self.open[depth].results =
                    Some((values.iter().map(|&value| self.b.ty(value)).collect(), span))
            }
        }
        self.b.jump(Op::Exit, self.open[depth].label, values);
        Ok(())
    }

    fn condition(&mut self, form: &'f Form) -> Read<Value> {
        let value = self.value(form, None)?;
        self.b.span = form.span;
        self.expect_types(&[value], &[Ty::BOOL], "a condition")?;
        Ok(value)
    }

    fn block(&mut self, form: &'f Form, want: &Want) -> Read<Flow> {
        let [label, body @ ..] = form.tail() else { return Err(misused(form)) };
        let header = (Op::Block, Some(label.symbol("a label")?), form.span);
        self.construct(header, &[], want, |reader| Ok((vec![reader.body(vec![], body)?], vec![])))
    }

    fn conditional(&mut self, head: &str, form: &'f Form, want: &Want) -> Read<Flow> {
        let (name, [condition, rest @ ..]) = labelled(form)? else { return Err(misused(form)) };
        let (arms, want) = match (head, rest) {
            ("if", [_, _]) => ([&rest[..1], &rest[1..]], want),
            ("when", _) | ("if", [_]) => ([rest, &[]], &Want::Nothing),
            ("unless", _) => ([&[], rest], &Want::Nothing),
            _ => return Err(misused(form)),
        };
        self.branch((name, form.span), condition, arms.map(Arm::Forms), want)
    }

    fn branch(
        &mut self,
        (name, span): (Option<&'f str>, Span),
        condition: &'f Form,
        arms: [Arm<'f>; 2],
        want: &Want,
    ) -> Read<Flow> {
        let condition = self.condition(condition);
        // The arms may have errors of their own to report.
        let condition = self.scope.recover(condition).unwrap_or_else(|| self.b.boolean(true));
        let is_loose = |arm| match arm {
            Arm::Forms(forms) => forms.last().is_some_and(|last| loose_type(last).is_some()),
            Arm::Clauses(_, clauses) => {
                clauses.iter().all(|clause| last_item(clause).is_some_and(|last| loose_type(last).is_some()))
            }
            Arm::Truth(_) | Arm::Operands(..) => false,
        };
        self.construct((Op::If, name, span), &[condition], want, |reader| {
            Ok((reader.arms(&arms, is_loose, Self::arm)?, vec![]))
        })
    }

    fn arm(&mut self, arm: Arm<'f>) -> Read<Region> {
        let span = self.innermost().span;
        match arm {
            Arm::Forms(forms) => self.body(vec![], forms),
            Arm::Truth(truth) => {
                self.region(vec![], span, |reader, _| Ok(Flow::Values(vec![reader.b.boolean(truth)])))
            }
            Arm::Clauses(form, rest) => {
                self.region(vec![], span, |reader, want| reader.clauses(form, rest, &reader.settle(want)))
            }
            Arm::Operands(form, rest) => {
                self.region(vec![], span, |reader, _| reader.short_circuit(form, rest))
            }
        }
    }

    fn clauses(&mut self, form: &'f Form, clauses: &'f [Form], want: &Want) -> Read<Flow> {
        let Some((clause, rest)) = clauses.split_first() else { return Ok(Flow::Values(Vec::new())) };
        let [test, body @ ..] = clause.list("`(condition body...)`")? else { return Err(misused(form)) };
        if test.as_symbol() == Some("else") {
            let unreached = rest.first().map(|next| next.unwanted("nothing after `else`"));
            return unreached
                .map_or_else(|| self.sequence(&Vec::from_iter(body), want), |error| Err(error.into()));
        }
        let want =
            if form.tail().last().and_then(Form::head) == Some("else") { want } else { &Want::Nothing };
        self.branch((None, clause.span), test, [Arm::Forms(body), Arm::Clauses(form, rest)], want)
    }

    fn short_circuit(&mut self, form: &'f Form, operands: &'f [Form]) -> Read<Flow> {
        let Some((first, rest)) = operands.split_first() else { return Err(misused(form)) };
        if rest.is_empty() {
            return Ok(Flow::Values(vec![self.condition(first)?]));
        }
        let arms = match form.head() {
            Some("and") => [Arm::Operands(form, rest), Arm::Truth(false)],
            _ => [Arm::Truth(true), Arm::Operands(form, rest)],
        };
        self.branch((None, form.span), first, arms, &Want::one(Some(Ty::BOOL)))
    }

    fn switch(&mut self, form: &'f Form, want: &Want) -> Read<Flow> {
        let (name, [selector_form, clauses @ ..]) = labelled(form)? else { return Err(misused(form)) };
        let selector = self.value(selector_form, None)?;
        let ty = self.integer(selector, selector_form)?;
        let mut cases = Vec::new();
        let mut bodies = Vec::new();
        for (index, clause) in clauses.iter().enumerate() {
            match (clause.head(), clause.tail()) {
                (Some("case"), [values, body @ ..]) => {
                    let values = values.items();
                    cases.push(values.iter().map(|value| value.scalar(ty)).collect::<Result<_, _>>()?);
                    bodies.push(body);
                }
                (Some("else"), body) if index + 1 == clauses.len() => bodies.push(body),
                _ => {
                    return Err(clause
                        .unwanted("`(case (N...) body...)`, or `(else body...)` at the end")
                        .into());
                }
            }
        }
        let want = if bodies.len() > cases.len() { want } else { &Want::Nothing };
        bodies.resize(cases.len() + 1, &[]);
        let is_loose = |body: &[Form]| body.last().is_some_and(|last| loose_type(last).is_some());
        self.construct((Op::Switch, name, form.span), &[selector], want, |reader| {
            Ok((reader.arms(&bodies, is_loose, |reader, body| reader.body(vec![], body))?, cases))
        })
    }

    fn integer(&self, value: Value, form: &Form) -> Read<Scalar> {
        match self.b.ty(value) {
            Ty::Scalar(scalar) if scalar.is_integer() => Ok(scalar),
            _ => {
                let found = self.b.module.describe_value(&self.b.body, value);
                Err(Diagnostic::at(form.span, format!("found {found}, wanted an integer")).into())
            }
        }
    }

    /// A loop whose parameters are `names`, and whose region `read` fills in.
    fn looping(
        &mut self,
        (name, span): (Option<&'f str>, Span),
        params: &[(&'f str, Value)],
        want: &Want,
        read: impl FnOnce(&mut Self, &[Local], &Want) -> Read<Flow>,
    ) -> Read<Flow> {
        let initial: Vec<Value> = params.iter().map(|&(_, value)| value).collect();
        let locals: Vec<Local> = initial.iter().map(|&value| self.b.body.local(self.b.ty(value))).collect();
        self.construct((Op::Loop, name, span), &initial, want, |reader| {
            let region = reader.region(locals.clone(), span, |reader, want| {
                params
                    .iter()
                    .zip(&locals)
                    .for_each(|(&(name, _), &local)| reader.bind(name, Some(local.into())));
                read(reader, &locals, want)
            });
            Ok((vec![region?], vec![]))
        })
    }

    fn named_loop(&mut self, form: &'f Form, want: &Want) -> Read<Flow> {
        let [label, params, body @ ..] = form.tail() else { return Err(misused(form)) };
        let name =
            label.symbol("a label").map_err(|error| error.note(format!("write `{}`", Op::Loop.usage())))?;
        let params = params.list("a list of `(name value)`")?.iter().map(|param| match param.as_list() {
            Some([name, value]) => Ok((name.symbol("a name")?, self.value(value, None)?)),
            _ => Err(param.unwanted("`(name value)`").into()),
        });
        let params = params.collect::<Read<Vec<_>>>()?;
        self.looping((Some(name), form.span), &params, want, |reader, _, want| {
            reader.sequence(&Vec::from_iter(body), want)
        })
    }

    /// The inside of a `while` or a `for`: leave if `done`, else run `body` and go round.
    fn trip(&mut self, done: Value, body: &'f [Form]) -> Read<Flow> {
        let depth = self.open.len() - 1;
        let (label, span) = (self.open[depth].label, self.open[depth].span);
        self.open[depth].results = Some((Vec::new(), span));
        self.b.guard(done, |b| b.jump(Op::Exit, label, &[]));
        if let Flow::Values(_) = self.sequence(&Vec::from_iter(body), &Want::Nothing)? {
            self.go_round(depth, Vec::new(), span)?;
        }
        Ok(Flow::Leaves)
    }

    fn while_loop(&mut self, form: &'f Form) -> Read<Flow> {
        let (name, [test, body @ ..]) = labelled(form)? else { return Err(misused(form)) };
        self.looping((name, form.span), &[], &Want::Nothing, |reader, _, _| {
            let goes_on = reader.condition(test)?;
            let done = reader.b.op(Op::Not, &[goes_on]);
            reader.trip(done, body)
        })
    }

    fn for_loop(&mut self, form: &'f Form) -> Read<Flow> {
        let (name, [range, body @ ..]) = labelled(form)? else { return Err(misused(form)) };
        let Some([counter, bounds @ ..]) = range.as_list().filter(|items| (3..=4).contains(&items.len()))
        else {
            return Err(misused(form));
        };
        let values = self.alike(bounds, None)?;
        let ty = self.integer(values[0], &bounds[0])?;
        for (&value, bound) in values.iter().zip(bounds) {
            self.b.span = bound.span;
            self.expect_types(&[value], &[ty.into()], "the counter")?;
        }
        let step = values.get(2).copied().unwrap_or_else(|| self.b.number(ty, 1));
        let counted = Range { ty, start: values[0], end: values[1], step };
        counted.check_step(&self.b, bounds[bounds.len() - 1].span)?;
        let params = [(counter.symbol("a name")?, counted.start)];
        let flow = self.looping((name, form.span), &params, &Want::Nothing, |reader, locals, _| {
            reader.innermost().counter = Some((locals[0].into(), step));
            reader.b.span = range.span;
            let done = counted.is_done(&mut reader.b, locals[0].into());
            reader.trip(done, body)
        })?;
        if let Some(warning) = counted.wrap_warning(self.b.module, range.span)
            && self.b.insts.last().is_some_and(ends_only_by_its_test)
        {
            self.scope.warnings.push(warning);
        }
        Ok(flow)
    }

    fn go_round(&mut self, depth: usize, mut values: Vec<Value>, span: Span) -> Read<()> {
        self.b.span = span;
        if let (Some((counter, step)), []) = (self.open[depth].counter, &values[..]) {
            values.push(self.b.op(Op::Add, &[counter, step]));
        }
        self.expect_types(&values, &self.open[depth].params, "the loop's parameters")
            .map_err(|error| error.label(self.open[depth].span, "for this loop"))?;
        self.b.jump(Op::Continue, self.open[depth].label, &values);
        Ok(())
    }

    fn jump(&mut self, form: &'f Form) -> Read<()> {
        let [label, operands @ ..] = form.tail() else { return Err(misused(form)) };
        let name = label.symbol("a label")?;
        let Some(depth) = self.open.iter().rposition(|open| open.name == Some(name)) else {
            let labels = self.open.iter().rev().filter_map(|open| open.name);
            let error = Diagnostic::at(label.span, format!("no enclosing construct is named `{name}`"))
                .suggest(name, labels.clone());
            return Err(match list_of(labels.map(quoted), "or") {
                none if none.is_empty() => {
                    error.note("name a `for`, `while`, `if` or `switch` with `:label NAME`")
                }
                labels => error.note(format!("from here you can leave {labels}")),
            }
            .into());
        };
        let exits = form.head() == Some("exit");
        if !exits && self.open[depth].op != Op::Loop {
            let error =
                Diagnostic::at(label.span, format!("`{name}` is not a loop, so it cannot be continued"));
            return Err(error.label(self.open[depth].span, "it is this").into());
        }
        let hints = if exits {
            self.settle(&Want::ResultsOf(depth)).hints().to_vec()
        } else {
            self.open[depth].params.clone()
        };
        let values: Vec<Value> =
            self.operands(operands, &hints)?.into_iter().map(|(value, _)| value).collect();
        if exits { self.exit(depth, &values, form.span) } else { self.go_round(depth, values, form.span) }
    }

    fn leave_function(&mut self, form: &'f Form) -> Read<()> {
        let results = self
            .returns
            .clone()
            .ok_or_else(|| Diagnostic::at(form.span, "there is no function to return from"))?;
        let values: Vec<Value> =
            self.operands(form.tail(), &results)?.into_iter().map(|(value, _)| value).collect();
        self.b.span = form.span;
        self.expect_types(&values, &results, "the function's result")?;
        self.b.inst(Op::Return, Imm::None, &values);
        Ok(())
    }
}

/// Whether the test at the top of a `for` is the only way out of it. Labels are numbered from the outside in.
fn ends_only_by_its_test(repeat: &Inst) -> bool {
    let mut ways_out = 0;
    repeat.regions[0].walk(&mut |inst| {
        let leaves = match inst.op {
            Op::Exit => inst.label() <= repeat.label(),
            Op::Continue => inst.label() < repeat.label(),
            op => op.is_terminator(),
        };
        ways_out += usize::from(leaves);
    });
    ways_out == 1
}

pub(super) fn last_item(form: &Form) -> Option<&Form> {
    form.tail().last()
}

/// A form's `:label`, which comes first, and its other items.
fn labelled(form: &Form) -> Read<(Option<&str>, &[Form])> {
    let items = form.tail();
    let options =
        if items.first().is_some_and(|first| first.as_keyword().is_some()) { items.len().min(2) } else { 0 };
    let label = Args::within(form, &items[..options], "[:label LABEL]")?.option("label");
    Ok((label.map(|label| label.symbol("a label")).transpose()?, &items[options..]))
}

fn misused(form: &Form) -> Failed {
    let head = form.head().unwrap_or_default();
    let usage = <Op as crate::Word>::from_word(head)
        .map(Op::usage)
        .or(Syntax::find(SHORTHAND, head).map(str::to_owned));
    let error = Diagnostic::at(form.span, format!("this `{head}` has the wrong shape"));
    let error = error.note(format!("write `{}`", usage.expect("every control form has a usage")));
    if head == "if" { error.note("`(do ...)` groups the statements of an arm") } else { error }.into()
}
