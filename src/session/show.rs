//! Values as text, by their types, in the form that `data` and `expect` read.

use std::fmt::Write;

use sxir_grammar::print::{self, Style};
use sxir_grammar::syntax::{self, Args, Doc, Form};
use sxir_grammar::{AXES, Diagnostic, Scalar, Shape, Span, count, number};
use sxir_interp::{Buffer, Texels};

use super::document::Chunk;
use super::expression::{Evaluated, together};
use super::series::scalars;
use super::subject::Kind;
use super::{Errors, Event, Mode, Session};

/// Scalars that are shown of something large, unless more are asked for.
const MOST_SHOWN: u64 = 128;

/// A part of a shape.
pub(super) struct Located<'a> {
    /// Its first scalar's position in the whole.
    pub first: u64,
    /// Itself, or for an element of an array, all of that array from there on.
    shape: std::borrow::Cow<'a, Shape>,
    pub offset: u64,
}

/// Follows an index, a field or a list of those.
pub(super) fn locate<'a>(mut shape: &'a Shape, path: &Form) -> Result<Located<'a>, Diagnostic> {
    let (mut first, mut offset, mut rest) = (0, 0, None);
    for step in path.items() {
        rest = None;
        shape = match shape {
            Shape::Scalar(_) => return Err(step.unwanted("the path to end, at a scalar")),
            Shape::Struct(fields) => {
                let keywords = Vec::from_iter(fields.iter().map(|(name, ..)| format!(":{name}")));
                let unknown = || {
                    step.unwanted("a field").choices(
                        step.as_keyword().unwrap_or_default(),
                        keywords.iter().map(|keyword| &**keyword),
                    )
                };
                let index = fields
                    .iter()
                    .position(|(name, ..)| step.as_keyword() == Some(name))
                    .ok_or_else(unknown)?;
                first += fields[..index].iter().map(|(.., field)| field.scalar_count()).sum::<u64>();
                offset += fields[index].1;
                &fields[index].2
            }
            &Shape::Repeat { count, stride, ref element, is_vector } => {
                let axis = AXES.iter().position(|&axis| is_vector && step.as_keyword() == Some(axis));
                let index = axis.map_or_else(|| step.u32().map(u64::from), |axis| Ok(axis as u64))?;
                if index >= count {
                    return Err(step.unwanted(&format!("an index below {count}")));
                }
                (first, offset) = (first + index * element.scalar_count(), offset + index * stride);
                rest = (!is_vector).then(|| Shape::Repeat {
                    count: count - index,
                    stride,
                    element: element.clone(),
                    is_vector,
                });
                element
            }
        };
    }
    Ok(Located {
        first,
        shape: rest.map_or(std::borrow::Cow::Borrowed(shape), std::borrow::Cow::Owned),
        offset,
    })
}

/// As much of a value as `budget` scalars allow.
fn doc(shape: &Shape, buffer: &Buffer, offset: u64, budget: &mut u64) -> Doc {
    let mut items = Vec::new();
    match shape {
        &Shape::Scalar(ty) => {
            *budget = budget.saturating_sub(1);
            return Doc::Atom(number::format(ty, buffer.get(ty, offset as usize)));
        }
        Shape::Struct(fields) => {
            for (name, start, field) in fields {
                items.extend([Doc::word(format!(":{name}")), doc(field, buffer, offset + start, budget)]);
            }
        }
        &Shape::Repeat { count, stride, ref element, is_vector } => {
            for index in 0..count {
                if *budget == 0 && !is_vector {
                    items
                        .push(Doc::Comment { text: format!("; and {} more", count - index), trailing: true });
                    break;
                }
                items.push(doc(element, buffer, offset + index * stride, budget));
            }
        }
    }
    Doc::list(items)
}

impl Session {
    pub(super) fn show(&mut self, args: &mut Args) -> Result<(), Diagnostic> {
        let (module, style) = (self.module(), if args.flag("flat") { Style::Flat } else { Style::Nested });
        let text = match args.optional() {
            None if self.state.document.current().is_none() => {
                return Err(Diagnostic::new("there is no module yet"));
            }
            None => print::module(module, style)?,
            Some(name)
                if self.debugger.is_some()
                    && !self.is_buffer(name)
                    && name.as_symbol().is_none_or(|name| module.func_named(name).is_none()) =>
            {
                return self.show_across(name);
            }
            Some(name) => match name
                .as_symbol()
                .and_then(|name| module.func_named(name))
                .filter(|_| !self.is_buffer(name))
            {
                Some(func) => print::func(module, func, style),
                None => return self.show_buffer(name, args.option("at"), args.u32("count")?),
            },
        };
        self.events.push(Event::Shown(text));
        Ok(())
    }

    pub(super) fn show_buffer(
        &mut self,
        name: &Form,
        path: Option<&Form>,
        elements: Option<u32>,
    ) -> Result<(), Diagnostic> {
        let (whole, buffer) = self.buffer(name)?;
        let located = path.map(|path| locate(&whole, path)).transpose()?;
        let (mut shape, offset) =
            located.map_or((whole.clone(), 0), |located| (located.shape.into_owned(), located.offset));
        let mut budget = MOST_SHOWN;
        if let (Shape::Repeat { count, .. }, Some(elements)) = (&mut shape, elements) {
            (*count, budget) = ((*count).min(elements.into()), u64::MAX);
        }
        let module = self.module();
        let subject = self.subject(name)?;
        let ty = match (&subject.kind, self.data_of(&subject)?.texels) {
            (Kind::Typed(module, pointer), _) => format!(": {}", print::type_text(module, pointer.pointee)),
            (_, Some(Texels { format, size: [x, y, z], .. })) => format!(": {x}×{y}×{z} of {format}"),
            (Kind::Global(slot), _) => {
                format!(": {}", print::type_text(module, module.global_pointer(slot.global).pointee))
            }
            _ => String::new(),
        };
        let mut text = format!("; {}{ty}", subject.name);
        if let Shape::Repeat { count: length, is_vector: false, .. } = whole {
            let _ = write!(text, ", {}", count(length, "element"));
        }
        text += &format!("\n{}", Doc::render(&[doc(&shape, &buffer, offset, &mut budget)]));
        self.events.push(Event::Shown(text));
        Ok(())
    }

    pub(super) fn show_value(&mut self, form: &Form) -> Result<(), Errors> {
        let values = self.evaluate(form)?;
        let lines = values.iter().flat_map(|Evaluated { ty, shape, buffer }| {
            [
                doc(shape, buffer, 0, &mut { MOST_SHOWN }),
                Doc::Comment { text: format!("; {ty}"), trailing: true },
            ]
        });
        self.events.extend(
            (self.options.mode != Mode::Verify).then(|| Event::Shown(Doc::render(&Vec::from_iter(lines)))),
        );
        Ok(())
    }

    /// The scalars of a buffer or an expression, as an `expect` of it would give them.
    pub(crate) fn scalars_of(&mut self, text: &str) -> Result<Vec<String>, Errors> {
        let form = &self.generate("<check>", text.to_owned())?.0;
        let (shape, buffer) = match self.is_buffer(form) {
            true => self.buffer(form).map(|(shape, buffer)| (shape, buffer.into_owned()))?,
            false => together(self.evaluate(form)?),
        };
        Ok(scalars(&shape, &buffer).into_iter().map(|(ty, bits)| number::format(ty, bits)).collect())
    }

    /// The scalars of a buffer or a field.
    pub fn contents(&self, name: &str) -> Result<Vec<(Scalar, u64)>, Diagnostic> {
        let form = Form { kind: syntax::Kind::Symbol(name.into()), span: Span::default() };
        self.buffer(&form).map(|(shape, buffer)| scalars(&shape, &buffer))
    }

    /// A `let` outside any function computes its value now, and stands for the definition of a constant.
    pub(super) fn constant_for(&mut self, name: &Form, value: &Form) -> Result<(Form, Chunk), Errors> {
        let (name, values) = (name.symbol("a name")?, self.evaluate(value)?);
        let [Evaluated { ty, shape, buffer }] = &values[..] else {
            return Err(Diagnostic::at(
                value.span,
                format!("this gives {}; wanted 1", count(values.len(), "value")),
            )
            .into());
        };
        let mut text = format!("(constant {name} {ty}");
        shape.each(|ty, offset| text += &format!(" {}", number::format(ty, buffer.get(ty, offset))));
        Ok(self.generate("<let>", text + ")")?)
    }
}
