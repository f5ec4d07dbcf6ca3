//! Reads AmberScript: its shaders and its commands. `memory` has its buffers, and `pipeline` its pipelines.

use std::collections::HashMap;
use std::path::Path;

use sxir_grammar::{Diagnostic, Scalar, Span, number};

use super::tokens::{Token, Tokens, form, literal};
use super::{
    Code, Command, MOST_COMMANDS, Script, ShaderText, Values, comparison, graphics, require, unsupported,
};
use crate::import::Language;

pub(super) struct Reader<'t> {
    pub tokens: Tokens<'t>,
    pub script: Script,
    /// Each sampler, as the options of a `sampling` step.
    pub samplers: HashMap<&'t str, String>,
    pub folder: &'t Path,
}

pub(super) fn read<'t>(tokens: Tokens<'t>, folder: &'t Path) -> Result<Script, Diagnostic> {
    let mut reader = Reader { tokens, script: Script::default(), samplers: HashMap::new(), folder };
    while let Some(head) = reader.tokens.anywhere() {
        reader.statement(head)?;
        reader.tokens.end_line()?;
    }
    Ok(reader.script)
}

/// Which of some things a word names.
pub(super) fn find<'a>(
    word: Token,
    kind: &str,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Result<usize, Diagnostic> {
    let unknown = || {
        Diagnostic::at(word.span, format!("no {kind} is named `{}`", word.text))
            .choices(word.text, names.clone())
    };
    names.clone().position(|name| name == word.text).ok_or_else(unknown)
}

/// Checks that a name is not one of some that are taken.
pub(super) fn fresh<'a>(word: Token, mut names: impl Iterator<Item = &'a str>) -> Result<String, Diagnostic> {
    match names.any(|name| name == word.text) {
        true => Err(Diagnostic::at(word.span, format!("`{}` is defined twice", word.text))),
        false => Ok(word.text.to_owned()),
    }
}

impl Reader<'_> {
    fn statement(&mut self, head: Token) -> Result<(), Diagnostic> {
        match head.text {
            "SHADER" => self.shader(head),
            "BUFFER" | "IMAGE" => self.memory(head),
            "SAMPLER" => self.sampler(),
            "PIPELINE" | "DERIVE_PIPELINE" => self.pipeline(head),
            "VIRTUAL_FILE" => {
                let path = self.tokens.next("a path")?.text.trim_matches('"').to_owned();
                self.block(head).map(|text| self.script.virtual_files.push((path, text)))
            }
            "DEVICE_FEATURE" => self.tokens.next("a feature").and_then(require),
            "DEVICE_EXTENSION" | "INSTANCE_EXTENSION" | "DEVICE_PROPERTY" => {
                self.tokens.next("a name").map(drop)
            }
            // All that can be set is how long to wait for the device, and `--time-limit` says that.
            "SET" => self.tokens.keyword("ENGINE_DATA").map(|()| drop(self.tokens.rest_of_line())),
            "REPEAT" => self.repeat(head),
            "ACCELERATION_STRUCTURE" | "STRUCT" | "DEBUG" => {
                Err(unsupported(head.span, &format!("`{}`", head.text)))
            }
            _ => self.command(head),
        }
    }

    /// The lines after this one, up to their `END`.
    fn block(&mut self, opener: Token) -> Result<Span, Diagnostic> {
        self.tokens.end_line()?;
        let text = self.tokens.raw_lines(|line| line.split([' ', '\t', '#']).next() == Some("END"));
        self.tokens.in_block(opener).map(|_| text)
    }

    fn shader(&mut self, head: Token) -> Result<(), Diagnostic> {
        let stage = self.tokens.next("a stage")?;
        match stage.text {
            "compute" | "multi" => {}
            "vertex" | "fragment" | "geometry" | "tessellation_control" | "tessellation_evaluation" => {
                return Err(graphics(stage.span, stage.text));
            }
            other => return Err(unsupported(stage.span, &format!("`{other}` shaders"))),
        }
        let name =
            fresh(self.tokens.next("a name")?, self.script.shaders.iter().map(|shader| &*shader.name))?;
        let format = self.tokens.next("a language")?;
        let language = match format.text {
            "GLSL" => Language::Glsl,
            "HLSL" => Language::Hlsl,
            "SPIRV-ASM" => Language::Assembly,
            "SPIRV-HEX" | "SPIRV-BIN" => Language::Spirv,
            "OPENCL-C" => return Err(unsupported(format.span, "`OPENCL-C`")),
            _ => return Err(format.unwanted("`GLSL`, `HLSL`, `SPIRV-ASM`, `SPIRV-HEX` or `SPIRV-BIN`")),
        };
        let environment =
            self.tokens.skip("TARGET_ENV").then(|| self.tokens.next("an environment")).transpose()?;
        let environment = environment
            .map(|name| name.text.parse().map_err(|problem: String| Diagnostic::at(name.span, problem)))
            .transpose()?;
        let span = self.tokens.since(head.span);
        let code = if self.tokens.skip("FILE") {
            Code::File(self.tokens.next("a path")?.text.trim_matches('"').to_owned())
        } else if self.tokens.skip("VIRTUAL_FILE") {
            let (path, files) = (self.tokens.next("a path")?, &self.script.virtual_files);
            let path = Token { text: path.text.trim_matches('"'), ..path };
            Code::Inline(files[find(path, "virtual file", files.iter().map(|(path, _)| &**path))?].1)
        } else {
            Code::Inline(self.block(head)?)
        };
        self.script.shaders.push(ShaderText { name, span, language, environment, code });
        Ok(())
    }

    fn repeat(&mut self, head: Token) -> Result<(), Diagnostic> {
        let (count, first) = (self.tokens.u32()? as usize, self.script.commands.len());
        while let Some(command) = self.tokens.in_block(head)? {
            self.command(command).and_then(|()| self.tokens.end_line())?;
        }
        let once = self.script.commands.split_off(first);
        if first + once.len() * count > MOST_COMMANDS {
            return Err(Diagnostic::at(head.span, format!("this makes more than {MOST_COMMANDS} commands"))
                .unsupported());
        }
        self.script.commands.extend(once.iter().cycle().take(once.len() * count).cloned());
        Ok(())
    }

    fn command(&mut self, head: Token) -> Result<(), Diagnostic> {
        let commands = match head.text {
            "RUN" => {
                self.tokens.skip("TIMED_EXECUTION");
                let pipeline = self.pipeline_named()?;
                vec![Command::Run {
                    pipeline,
                    groups: [self.tokens.u32()?, self.tokens.u32()?, self.tokens.u32()?],
                }]
            }
            "COPY" => vec![Command::Copy {
                from: self.memory_named()?,
                to: self.tokens.keyword("TO").and_then(|()| self.memory_named())?,
            }],
            "EXPECT" => self.expect()?,
            "CLEAR" | "CLEAR_COLOR" | "CLEAR_DEPTH" | "CLEAR_STENCIL" => {
                return Err(graphics(head.span, head.text));
            }
            _ => {
                return Err(head.unwanted("a command").suggest(
                    head.text,
                    ["SHADER", "BUFFER", "IMAGE", "PIPELINE", "RUN", "EXPECT", "COPY", "REPEAT"],
                ));
            }
        };
        let span = self.tokens.since(head.span);
        self.script.commands.extend(commands.into_iter().map(|command| (command, span)));
        Ok(())
    }

    fn expect(&mut self) -> Result<Vec<Command>, Diagnostic> {
        let (memory, how) = (self.memory_named()?, self.tokens.next("`IDX` or a comparison")?);
        let element = self.script.memories[memory].element;
        match how.text {
            "IDX" => {}
            "EQ_BUFFER" => {
                return Ok(vec![Command::ExpectAlike {
                    memory,
                    other: self.memory_named()?,
                    options: String::new(),
                }]);
            }
            "RMSE_BUFFER" => {
                let other = self.memory_named()?;
                let (most, _) = self
                    .tokens
                    .keyword("TOLERANCE")
                    .and_then(|()| self.tokens.next("a tolerance")?.tolerance())?;
                return Ok(vec![Command::ExpectAlike { memory, other, options: format!(":rmse {most:?}") }]);
            }
            "EQ_HISTOGRAM_EMD_BUFFER" => return Err(unsupported(how.span, "`EQ_HISTOGRAM_EMD_BUFFER`")),
            _ => return Err(how.unwanted("`IDX`, `EQ_BUFFER` or `RMSE_BUFFER`")),
        }
        let offset = self.tokens.u32()?;
        if let Some(y) = self.tokens.next_if(|word| word.starts_with(|c: char| c.is_ascii_digit())) {
            return self.expect_rectangle(memory, [offset, y.u32()?]);
        }
        let (tolerance, relation) = (self.tolerance()?, self.tokens.next("a comparison")?);
        let relations = [("EQ", "="), ("NE", "!="), ("LT", "<"), ("LE", "<="), ("GT", ">"), ("GE", ">=")];
        let relation = relations[find(relation, "comparison", relations.iter().map(|(word, _)| *word))?].1;
        let values = [vec![self.tokens.next("a value")?], self.tokens.rest_of_line()].concat();
        let forms =
            values.iter().map(|value| value.literal(element.scalar())).collect::<Result<Vec<_>, _>>()?;
        let values = Values { memory, offset: offset.into(), element, scalars: forms.len() as u64, forms };
        Ok(vec![Command::Expect(values, comparison(element.scalar(), relation, tolerance))])
    }

    /// Amber takes up to four, but applies the first to every component of a buffer.
    fn tolerance(&mut self) -> Result<Option<(f64, bool)>, Diagnostic> {
        if !self.tokens.skip("TOLERANCE") {
            return Ok(None);
        }
        let (amount, is_percent) = self.tokens.next("a tolerance")?.tolerance()?;
        let is_percent = self.tokens.skip("%") || is_percent;
        while self.tokens.next_if(|word| !word.starts_with(char::is_alphabetic)).is_some() {}
        Ok(Some((amount, is_percent)))
    }

    /// One expectation for each row of a rectangle of one colour, which is given in 255ths.
    fn expect_rectangle(&mut self, memory: usize, [x, y]: [u32; 2]) -> Result<Vec<Command>, Diagnostic> {
        let (width, height, how) =
            (self.tokens.u32_after("SIZE")?, self.tokens.u32()?, self.tokens.next("`EQ_RGB` or `EQ_RGBA`")?);
        let given = 3 + find(how, "comparison", ["EQ_RGB", "EQ_RGBA"].into_iter())?;
        let colour =
            (0..given).map(|_| self.tokens.next("a component")?.float()).collect::<Result<Vec<_>, _>>()?;
        let (tolerance, image) = (self.tolerance()?, &self.script.memories[memory]);
        let (element, scalar) = (image.element, image.element.scalar());
        let [columns, rows, _] =
            image.image.map_or([image.length as u32, 1, 1], |(size, _)| size).map(u64::from);
        if u64::from(x) + u64::from(width) > columns
            || u64::from(y) + u64::from(height) > rows
            || height as usize > MOST_COMMANDS
        {
            return Err(Diagnostic::at(
                how.span,
                format!("this rectangle is not inside `{}`, which is {columns}×{rows}", image.name),
            ));
        }
        let format = element
            .format
            .filter(|format| !format.is_packed() && (scalar.is_float() || scalar == Scalar::U8));
        let format = format.ok_or_else(|| unsupported(how.span, "comparison of colours in this format"))?;
        let (unit, usual) = if scalar.is_float() { (255.0, Some((0.002, false))) } else { (1.0, None) };
        let texel = (0..format.channels().len()).map(|channel| match colour.get(format.component(channel)) {
            Some(component) => Ok(literal(scalar, number::from_f64(scalar, component / unit), how.span)),
            None => form("_", [], how.span),
        });
        let row = form(&format!("(repeat {width})"), texel.collect::<Result<Vec<_>, _>>()?, how.span)?;
        let tolerance = tolerance
            .map(|(amount, is_percent)| (if is_percent { amount } else { amount / unit }, is_percent));
        let rows = (y..y + height).map(|y| {
            let offset = (u64::from(y) * columns + u64::from(x)) * element.stride();
            let values = Values {
                memory,
                offset,
                element,
                scalars: u64::from(width) * element.scalars(),
                forms: vec![row.clone()],
            };
            Command::Expect(values, comparison(scalar, "=", tolerance.or(usual)))
        });
        Ok(rows.collect())
    }
}
