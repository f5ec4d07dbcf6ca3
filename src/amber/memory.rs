//! AmberScript's buffers, images and samplers.

use sxir_grammar::syntax::{Doc, Form};
use sxir_grammar::{Diagnostic, Scalar, Span, limits, number};

use super::amberscript::{Reader, find, fresh};
use super::element::Element;
use super::tokens::{Token, Tokens, form, literal};
use super::{Memory, unsupported};
use crate::files;

impl Reader<'_> {
    pub(super) fn memory_named(&mut self) -> Result<usize, Diagnostic> {
        find(
            self.tokens.next("a buffer's name")?,
            "buffer",
            self.script.memories.iter().map(|memory| &*memory.name),
        )
    }

    pub(super) fn memory(&mut self, head: Token) -> Result<(), Diagnostic> {
        let name =
            fresh(self.tokens.next("a name")?, self.script.memories.iter().map(|memory| &*memory.name))?;
        let (mut ty, mut is_std140, mut size, mut levels, mut length) = (None, false, None, 1, None);
        let mut initializer = None;
        while initializer.is_none()
            && let Some(word) = self.tokens.optional()
        {
            match word.text {
                "DATA_TYPE" | "FORMAT" => ty = Some(self.tokens.next("a type")?),
                "STD140" | "STD430" => is_std140 = word.text == "STD140",
                "DIM_1D" | "DIM_2D" | "DIM_3D" => {}
                "WIDTH" => size.get_or_insert([1; 3])[0] = self.tokens.u32()?,
                "HEIGHT" => size.get_or_insert([1; 3])[1] = self.tokens.u32()?,
                "DEPTH" => size.get_or_insert([1; 3])[2] = self.tokens.u32()?,
                "SIZE" => length = Some(self.tokens.u32()?.into()),
                "MIP_LEVELS" => levels = self.tokens.u32()?,
                "SAMPLES" if self.tokens.u32()? == 1 => {}
                "SAMPLES" => {
                    return Err(unsupported(
                        word.span,
                        "`SAMPLES`, since a multisampled image cannot be run yet",
                    ));
                }
                "DATA" | "FILL" | "SERIES_FROM" | "FILE" => initializer = Some(word),
                _ => return Err(word.unwanted("an option, or `DATA`, `FILL`, `SERIES_FROM` or `FILE`")),
            }
        }
        let (span, ty) = (
            self.tokens.since(head.span),
            ty.ok_or_else(|| Diagnostic::at(head.span, "this has no `DATA_TYPE` or `FORMAT`"))?,
        );
        let unknown = || {
            if ty.text.contains('_') {
                unsupported(ty.span, &format!("format `{}`", ty.text))
            } else {
                ty.unwanted("a type")
            }
        };
        let element = Element::of_amberscript(ty.text, is_std140).ok_or_else(unknown)?;
        let length = length
            .or(size.map(|size| size.into_iter().map(u64::from).fold(1, u64::saturating_mul)))
            .unwrap_or(0);
        if length.saturating_mul(element.stride()) > limits::BUFFER_BYTES {
            return Err(Diagnostic::at(
                span,
                format!("a buffer holds at most {} MiB", limits::BUFFER_BYTES >> 20),
            ));
        }
        let mut memory = Memory {
            name,
            span,
            element,
            length,
            values: Vec::new(),
            image: size.map(|size| (size, levels)),
        };
        match initializer {
            Some(word) => self.initialize(&mut memory, word)?,
            None => memory.values.push(form(&format!("(zeros {})", length * element.scalars()), [], span)?),
        }
        self.script.memories.push(memory);
        Ok(())
    }

    fn initialize(&mut self, memory: &mut Memory, how: Token) -> Result<(), Diagnostic> {
        let (element, scalar) = (memory.element, memory.element.scalar());
        let count = memory.length * element.scalars();
        let values = match how.text {
            "FILL" => vec![form(
                &format!("(repeat {count})"),
                [self.tokens.next("a value")?.datum(scalar)?],
                how.span,
            )?],
            "SERIES_FROM" => {
                let from = self.tokens.next("a value")?;
                series(
                    scalar,
                    count,
                    from,
                    self.tokens.keyword("INC_BY").and_then(|()| self.tokens.next("a value"))?,
                )?
            }
            "DATA" => {
                let words = std::iter::from_fn(|| self.tokens.in_block(how).transpose());
                return listed(
                    memory,
                    words.map(|word| word?.datum(scalar)).collect::<Result<_, _>>()?,
                    how.span,
                );
            }
            _ => {
                let kind = self
                    .tokens
                    .next_if(|word| matches!(word, "TEXT" | "BINARY" | "PNG"))
                    .map_or("PNG", |word| word.text);
                let path = self.tokens.next("a path")?;
                if kind == "TEXT" {
                    return listed(memory, self.text_file(path, scalar)?, path.span);
                }
                if kind == "PNG" {
                    // Its size is the picture's, which only the step will read.
                    (memory.length, memory.image) = (1, Some(([0; 3], 1)));
                }
                let name = Doc::string(path.text.trim_matches('"')).one_line();
                let format = if kind == "PNG" { "png" } else { "raw" };
                vec![form(&format!("(file {name} :format {format})"), [], path.span)?]
            }
        };
        memory.values = values;
        Ok(())
    }

    fn text_file(&self, path: Token, scalar: Scalar) -> Result<Vec<Form>, Diagnostic> {
        let text = files::read_text(&self.folder.join(path.text.trim_matches('"')))
            .map_err(|error| error.or_at(path.span))?;
        let text = text.trim_start_matches('\u{feff}');
        let mut tokens = Tokens::new(text, Span { start: 0, end: text.len() as u32, ..path.span });
        std::iter::from_fn(|| tokens.anywhere())
            .map(|word| Token { span: path.span, ..word }.datum(scalar))
            .collect()
    }

    pub(super) fn sampler(&mut self) -> Result<(), Diagnostic> {
        let name = self.tokens.next("a name")?;
        fresh(name, self.samplers.keys().copied())?;
        let (mut options, mut wrap, mut max_lod, mut compare) =
            (String::new(), ["repeat"; 3], 1.0, (false, "never"));
        while let Some(word) = self.tokens.optional() {
            let mut choice = |theirs: &[&str], ours: &[&'static str]| {
                find(self.tokens.next("its value")?, "such setting", theirs.iter().copied())
                    .map(|index| ours[index])
            };
            match word.text {
                "MAG_FILTER" | "MIN_FILTER" => {
                    options += &format!(
                        " :{} {}",
                        word.text[..3].to_lowercase(),
                        choice(&["nearest", "linear"], &["nearest", "linear"])?
                    )
                }
                "ADDRESS_MODE_U" | "ADDRESS_MODE_V" | "ADDRESS_MODE_W" => {
                    wrap[usize::from(word.text.as_bytes()[13] - b'U')] = choice(
                        &[
                            "repeat",
                            "mirrored_repeat",
                            "clamp_to_edge",
                            "clamp_to_border",
                            "mirror_clamp_to_edge",
                            "mirrored_clamp_to_edge",
                        ],
                        &[
                            "repeat",
                            "mirrored-repeat",
                            "clamp-to-edge",
                            "clamp-to-border",
                            "mirror-clamp-to-edge",
                            "mirror-clamp-to-edge",
                        ],
                    )?
                }
                "BORDER_COLOR" => {
                    let colour = self
                        .tokens
                        .next("a colour")?
                        .text
                        .split_once('_')
                        .map_or("none", |(_, colour)| colour);
                    options +=
                        &format!(" :border {}", sxir_grammar::syntax::symbol(&colour.replace('_', "-")));
                }
                "MIN_LOD" => options += &format!(" :min-lod {:?}", self.tokens.next("a level")?.float()?),
                "MAX_LOD" => max_lod = self.tokens.next("a level")?.float()?,
                "NORMALIZED_COORDS" => {}
                "UNNORMALIZED_COORDS" => options += " :unnormalized",
                "COMPARE" => compare.0 = choice(&["on", "off"], &["on", "off"])? == "on",
                "COMPARE_OP" => {
                    compare.1 = choice(
                        &[
                            "never",
                            "less",
                            "equal",
                            "less_or_equal",
                            "greater",
                            "not_equal",
                            "greater_or_equal",
                            "always",
                        ],
                        &["never", "<", "=", "<=", ">", "!=", ">=", "always"],
                    )?
                }
                _ => return Err(word.unwanted("a sampler's option")),
            }
        }
        options += &format!(" :wrap ({}) :max-lod {max_lod:?}", wrap.join(" "));
        options.extend(compare.0.then(|| format!(" :compare {}", compare.1)));
        self.samplers.insert(name.text, options);
        Ok(())
    }
}

/// Gives memory its values one by one. They decide its length, unless that is given and greater.
fn listed(memory: &mut Memory, mut values: Vec<Form>, span: Span) -> Result<(), Diagnostic> {
    let (each, given) = (memory.element.scalars(), values.len() as u64);
    memory.length = memory.length.max(given.div_ceil(each));
    let missing = memory.length * each - given;
    values.extend((missing > 0).then(|| form(&format!("(zeros {missing})"), [], span)).transpose()?);
    memory.values = values;
    Ok(())
}

/// An `iota`, or every value where integers wrap on the way.
fn series(ty: Scalar, count: u64, from: Token, step: Token) -> Result<Vec<Form>, Diagnostic> {
    if ty.is_float() {
        return Ok(vec![form(
            &format!("(iota {count} :from {:?} :step {:?})", from.float()?, step.float()?),
            [],
            from.span,
        )?]);
    }
    let (first, by) = (from.bits(ty)?, Scalar::integer(ty.bits(), true).to_i128(step.bits(ty)?));
    let (least, greatest) = ty.range();
    if (least..=greatest).contains(&(ty.to_i128(first) + by * i128::from(count.max(1) - 1))) {
        return Ok(vec![form(
            &format!("(iota {count} :from {} :step {by})", number::format(ty, first)),
            [],
            from.span,
        )?]);
    }
    Ok((0..count)
        .map(|index| literal(ty, first.wrapping_add(index.wrapping_mul(by as u64)) & ty.mask(), from.span))
        .collect())
}
