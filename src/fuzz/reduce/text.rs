//! Edits that are easiest on a module's text: simpler types, and fewer structs and constants.

use std::collections::HashMap;
use std::ops::Range;

use sxir_grammar::print::{self, Style};
use sxir_grammar::syntax::Form;
use sxir_grammar::{Scalar, Shape, SourceId, Word, number, read, syntax};
use sxir_interp::Buffer;

use super::{Reducer, Specimen};

/// Scalars of a buffer that are followed by their paths.
const MOST_BY_PATH: usize = 1 << 14;

impl Reducer<'_> {
    pub(super) fn text(&mut self) {
        for &scalar in Scalar::ALL {
            let plain = if scalar.is_float() { Scalar::F32 } else { Scalar::integer(32, scalar.is_signed()) };
            let shorter = [4, 3, 2].into_iter().flat_map(|length| {
                [scalar.to_string(), format!("(vec 2 {scalar})")]
                    .map(|to| (format!("(vec {length} {scalar})"), to))
            });
            for (from, to) in shorter
                .chain((scalar != Scalar::Bool).then(|| (scalar.to_string(), plain.to_string())))
                .filter(|(from, to)| from != to)
            {
                self.attempt(|reducer| {
                    reducer.reread(|text| text.contains(&from).then(|| text.replace(&from, &to)))
                });
            }
        }
        for name in Vec::from_iter(self.best.case.module.structs.values().map(|own| own.name.clone())) {
            let fields = |best: &Specimen| {
                best.case
                    .module
                    .structs
                    .values()
                    .find(|own| own.name == name)
                    .map_or(0, |own| own.fields.len())
            };
            self.stretches(fields, 1, |reducer, gone| {
                reducer.reread(|text| {
                    without(text, &name, |form| {
                        let [first, last] = [gone.start, gone.end - 1]
                            .map(|field| Some(form.tail().get(1 + field)?.span.range()));
                        Some(first?.start..last?.end)
                    })
                })
            });
        }
        let module = &self.best.case.module;
        let names = module
            .structs
            .values()
            .map(|own| own.name.clone())
            .chain(module.constants.values().map(|own| own.name.clone()));
        for name in Vec::from_iter(names).into_iter().rev() {
            self.attempt(|reducer| {
                reducer.reread(|text| without(text, &name, |form| Some(form.span.range())))
            });
        }
    }

    /// A buffer whose type has changed keeps each number whose path is still there, and else as many of each element's as it now takes.
    fn reread(&self, edit: impl FnOnce(&str) -> Option<String>) -> Option<Specimen> {
        let old = &self.best.case.module;
        let module =
            read::text(&edit(&print::module(old, Style::Nested).ok()?)?, SourceId::default()).ok()?;
        let mut specimen = self.after(&module)?;
        for bound in &specimen.case.bindings {
            let Some(view) = bound.view.filter(|view| view.texels.is_none()) else { continue };
            let (new, input) = (&specimen.case.module, &self.best.inputs[view.buffer]);
            let before = Shape::of_buffer(
                old,
                old.global_named(&new.globals[bound.global].name)?,
                input.bytes().len() as u64,
            );
            let (count, pointer) = (
                if let Shape::Repeat { count, is_vector: false, .. } = before { count } else { 1 },
                new.global_pointer(bound.global),
            );
            let after = Shape::of(new, pointer.pointee, pointer.layout, count);
            if after != before && Shape::of_buffer(new, bound.global, input.bytes().len() as u64) != before {
                specimen.inputs[view.buffer] =
                    converted(input, &before.within(input.bytes().len() as u64), &after, count)?;
            }
        }
        Some(specimen)
    }
}

/// The text less some part of one definition.
fn without(text: &str, name: &str, part: impl FnOnce(&Form) -> Option<Range<usize>>) -> Option<String> {
    let module = syntax::parse(text, SourceId::default()).ok()?.forms.pop()?;
    let gone = part(
        module.tail().iter().find(|form| read::defined_name(form).is_some_and(|(_, own)| own == name))?,
    )?;
    Some([&text[..gone.start], &text[gone.end..]].concat())
}

fn converted(input: &Buffer, before: &Shape, after: &Shape, elements: u64) -> Option<Buffer> {
    let (mut numbers, mut output, mut ordinals) =
        (Vec::new(), Buffer::zeroed(after.size().next_multiple_of(4) as usize)?, 0..);
    before.each(|ty, byte| numbers.push((ty, input.get(ty, byte))));
    let [old, new] = [before, after].map(|shape| (shape.scalar_count() / elements.max(1)).max(1) as usize);
    let by_path = HashMap::<_, _>::from_iter(
        (0..numbers.len().min(MOST_BY_PATH)).map(|ordinal| (before.path(ordinal as u64), ordinal)),
    );
    let source = |ordinal: usize| {
        by_path.get(&after.path(ordinal as u64)).copied().unwrap_or(ordinal / new * old + ordinal % new)
    };
    after.each(|ty, byte| {
        let Some(&(from, bits)) = ordinals.next().and_then(|ordinal| numbers.get(source(ordinal))) else {
            return;
        };
        output.set(
            ty,
            byte,
            if ty.is_float() {
                number::from_f64(ty, number::to_f64(from, bits))
            } else {
                from.to_i128(bits) as u64 & ty.mask()
            },
        );
    });
    Some(output)
}
