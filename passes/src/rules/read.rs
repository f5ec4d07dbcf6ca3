//! A rule's form.

use sxir_grammar::read::Syntax;
use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::typing::{Gives, Takes};
use sxir_grammar::{Diagnostic, Floats, Op, Options, Scalar, Word, count};

use super::{Family, Kind, Number, Rule, Slot, Term};

pub const RULE: Syntax = Syntax {
    usage: "(rule NAME pattern replacement conditions... [:floats fast])",
    summary: "Defines a rewrite rule for `simplify` and `rules`, if it passes its tests.",
};

pub(super) const MOST_SLOTS: usize = 8;
/// In a whole rule.
const MOST_OPERATIONS: usize = 32;
/// Each doubles the work of matching.
const MOST_COMMUTING: usize = 8;

pub(super) fn rule(form: &Form) -> Result<Rule, Diagnostic> {
    let mut args = Args::new(form, RULE.usage)?;
    let (name, pattern) = (args.symbol("a name")?, args.next("a pattern")?);
    let (replacement, mut reader) = (args.next("a replacement")?, Reader::default());
    let matched = reader.term(pattern, Part::Pattern)?;
    if !matches!(matched, Term::Apply(..)) {
        return Err(pattern.unwanted("a pattern that starts with an operation"));
    }
    let replacement = reader.term(replacement, Part::Replacement)?;
    let conditions = args.rest().into_iter().filter_map(|condition| reader.condition(condition).transpose());
    Ok(Rule {
        name: name.to_owned(),
        span: form.span,
        pattern: matched,
        replacement,
        conditions: conditions.collect::<Result<_, _>>()?,
        is_fast: args.word("floats")?.is_some_and(|floats: Floats| floats != Floats::Strict),
        slots: reader.slots,
        untested: Default::default(),
    })
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Pattern,
    Replacement,
    Condition,
}

#[derive(Default)]
struct Reader {
    slots: Vec<Slot>,
    operations: usize,
    commuting: usize,
}

impl Reader {
    /// One about a type, or `(constant ?c)`, is noted in its slot.
    fn condition(&mut self, form: &Form) -> Result<Option<Term>, Diagnostic> {
        match (form.head(), form.tail()) {
            (Some("constant"), [_, ..]) => {
                form.tail().iter().try_for_each(|own| self.variable(own, Part::Condition).map(drop))?
            }
            (Some("is"), [variable, kinds @ ..]) if !kinds.is_empty() => {
                let slot = self.variable(variable, Part::Replacement)?;
                self.slots[slot].kinds.push(kinds.iter().map(kind).collect::<Result<_, _>>()?);
            }
            (None | Some("constant" | "is"), _) => {
                return Err(form
                    .unwanted("a condition")
                    .note("write `(is ?x KIND...)`, `(constant ?c)`, or a test such as `(< ?c 32)`"));
            }
            _ => return self.term(form, Part::Condition).map(Some),
        }
        Ok(None)
    }

    fn add(&mut self, form: &Form, slot: Slot) -> Result<usize, Diagnostic> {
        if self.slots.len() == MOST_SLOTS {
            return Err(Diagnostic::at(
                form.span,
                format!("a pattern has at most {MOST_SLOTS} variables and literals"),
            ));
        }
        self.slots.push(slot);
        Ok(self.slots.len() - 1)
    }

    fn variable(&mut self, form: &Form, part: Part) -> Result<usize, Diagnostic> {
        let name = form.as_symbol().filter(|name| name.starts_with('?'));
        let name = name.ok_or_else(|| form.unwanted("a variable such as `?x`, a literal or an operation"))?;
        let slot = match self.slots.iter().position(|slot| slot.name == name) {
            Some(slot) => slot,
            None if part == Part::Pattern => {
                self.add(form, Slot { name: name.to_owned(), ..Slot::default() })?
            }
            None => return Err(Diagnostic::at(form.span, format!("`{name}` is not in the pattern"))),
        };
        self.slots[slot].is_constant |= part == Part::Condition;
        Ok(slot)
    }

    fn literal(
        &mut self,
        form: &Form,
        text: &str,
        ty: Option<Scalar>,
        part: Part,
    ) -> Result<Term, Diagnostic> {
        let mut number = Number::parse(text);
        if let Some(ty) = ty {
            form.scalar(ty)?;
            number
                .0
                .iter_mut()
                .zip(Scalar::ALL)
                .filter(|(_, own)| **own != ty)
                .for_each(|(bits, _)| *bits = None);
        } else if number.0.iter().all(Option::is_none) {
            form.scalar(sxir_grammar::number::default_type(text))?;
        }
        match part {
            Part::Pattern => self
                .add(form, Slot { name: text.to_owned(), number: Some(number), ..Slot::default() })
                .map(Term::Slot),
            _ => Ok(Term::Number(number)),
        }
    }

    fn term(&mut self, form: &Form, part: Part) -> Result<Term, Diagnostic> {
        let Some(head) = form.head() else {
            return match form.as_literal() {
                Some(text) => self.literal(form, text, None, part),
                None => self.variable(form, part).map(Term::Slot),
            };
        };
        let (op, ty, operands) = match (head, Scalar::from_word(head), form.tail()) {
            ("width", _, [variable]) if part != Part::Pattern => {
                return self.variable(variable, Part::Replacement).map(Term::Width);
            }
            (_, Some(ty), operands) => match operands.first().and_then(Form::as_literal) {
                Some(text) if operands.len() == 1 => return self.literal(&operands[0], text, Some(ty), part),
                _ => (Op::Convert, Some(ty), operands),
            },
            ("convert" | "bitcast", _, [ty, operands @ ..]) => {
                (operation(form, part)?, Some(ty.word("a scalar type")?), operands)
            }
            ("-", _, operands @ [_]) => (Op::Neg, None, operands),
            (.., operands) => (operation(form, part)?, None, operands),
        };
        let wanted = op.info().takes.len();
        if operands.len() != wanted && !(op.chains() && operands.len() > wanted) {
            let message =
                format!("found {}, wanted {wanted}: `{}`", count(operands.len(), "operand"), op.usage());
            return Err(Diagnostic::at(form.span, message));
        }
        let applications = operands.len() - wanted + 1;
        self.operations += applications;
        self.commuting += if part == Part::Pattern && op.commutes() { applications } else { 0 };
        if self.operations > MOST_OPERATIONS || self.commuting > MOST_COMMUTING {
            let limits = format!(
                "{MOST_OPERATIONS} operations, and its pattern {MOST_COMMUTING} whose operands may swap"
            );
            return Err(Diagnostic::at(form.span, format!("a rule has at most {limits}")));
        }
        let mut terms =
            operands.iter().map(|operand| self.term(operand, part)).collect::<Result<Vec<_>, _>>()?;
        let more = terms.split_off(wanted).into_iter();
        Ok(more.fold(Term::Apply(op, ty, terms), |so_far, next| Term::Apply(op, ty, vec![so_far, next])))
    }
}

fn operation(form: &Form, part: Part) -> Result<Op, Diagnostic> {
    let (head, span) = (form.head().unwrap_or_default(), form.head_span());
    let op = match head {
        "and" | "or" if part != Part::Condition => {
            return Err(Diagnostic::at(span, format!("`{head}` is a branch; the operation is `bit-{head}`")));
        }
        "and" => Op::BitAnd,
        "or" => Op::BitOr,
        _ => Op::from_word(head).ok_or_else(|| {
            Diagnostic::at(span, format!("no operation is named `{head}`")).suggest(head, Op::words())
        })?,
    };
    let info = op.info();
    let only_computes = op.only_computes();
    let is_plain = matches!(info.options, Options::None | Options::Type)
        && info.takes.iter().all(|(_, own)| *own != Takes::Rest);
    if !only_computes || !is_plain || matches!(info.gives, Gives::Both | Gives::WithExponent) {
        let error = Diagnostic::at(span, format!("a rule cannot use `{op}`"));
        return Err(error.note(
            "it may use arithmetic, comparisons, bits, conversions, maths and geometry, with one result each",
        ));
    }
    Ok(op)
}

fn kind(form: &Form) -> Result<Kind, Diagnostic> {
    let word = form.as_symbol().unwrap_or_default();
    let kind = Scalar::from_word(word).map(Kind::Of).or(Family::from_word(word).map(Kind::In));
    kind.ok_or_else(|| form.unwanted("a kind of type").choices(word, Family::words().chain(Scalar::words())))
}
