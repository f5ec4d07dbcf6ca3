//! AmberScript's pipelines.

use sxir_grammar::{Binding, Diagnostic, Scalar};

use super::amberscript::{Reader, find, fresh};
use super::element::Element;
use super::tokens::Token;
use super::{Bound, Descriptor, Pipeline, graphics, unsupported};

impl Reader<'_> {
    pub(super) fn pipeline_named(&mut self) -> Result<usize, Diagnostic> {
        find(
            self.tokens.next("a pipeline's name")?,
            "pipeline",
            self.script.pipelines.iter().map(|pipeline| &*pipeline.name),
        )
    }

    fn shader_named(&mut self) -> Result<usize, Diagnostic> {
        find(
            self.tokens.next("a shader's name")?,
            "shader",
            self.script.shaders.iter().map(|shader| &*shader.name),
        )
    }

    pub(super) fn pipeline(&mut self, head: Token) -> Result<(), Diagnostic> {
        let kind = (head.text == "PIPELINE").then(|| self.tokens.next("`compute`")).transpose()?;
        match kind {
            Some(kind) if kind.text == "graphics" => return Err(graphics(kind.span, "PIPELINE graphics")),
            Some(kind) if kind.text != "compute" => {
                return Err(unsupported(kind.span, &format!("`{}` pipelines", kind.text)));
            }
            _ => {}
        }
        let name =
            fresh(self.tokens.next("a name")?, self.script.pipelines.iter().map(|pipeline| &*pipeline.name))?;
        let parent = kind
            .is_none()
            .then(|| self.tokens.keyword("FROM").and_then(|()| self.pipeline_named()))
            .transpose()?;
        let mut pipeline = Pipeline {
            name,
            ..parent.map(|parent| self.script.pipelines[parent].clone()).unwrap_or_default()
        };
        while let Some(word) = self.tokens.in_block(head)? {
            match word.text {
                "ATTACH" => self.attach(&mut pipeline)?,
                "BIND" => {
                    let descriptor = self.descriptor(word)?;
                    pipeline.descriptors.retain(|earlier| earlier.binding != descriptor.binding);
                    pipeline.descriptors.push(descriptor);
                }
                "SUBGROUP" => self.subgroup(word, &mut pipeline)?,
                "FRAMEBUFFER_SIZE" => drop(self.tokens.rest_of_line()),
                "SHADER_OPTIMIZATION" | "COMPILE_OPTIONS" | "SET" => {
                    return Err(unsupported(word.span, &format!("`{}` in a pipeline", word.text)));
                }
                _ => return Err(word.unwanted("`ATTACH`, `BIND`, `SUBGROUP` or `END`")),
            }
            self.tokens.end_line()?;
        }
        if pipeline.shader.is_none() {
            return Err(Diagnostic::at(head.span, format!("`{}` has no shader attached", pipeline.name)));
        }
        self.script.pipelines.push(pipeline);
        Ok(())
    }

    fn attach(&mut self, pipeline: &mut Pipeline) -> Result<(), Diagnostic> {
        (pipeline.shader, pipeline.entry, pipeline.constants) =
            (Some(self.shader_named()?), None, Vec::new());
        while let Some(word) = self.tokens.optional() {
            match word.text {
                "TYPE" => self.tokens.keyword("compute")?,
                "ENTRY_POINT" => pipeline.entry = Some(self.tokens.next("a name")?.text.to_owned()),
                "SPECIALIZE" => {
                    let (id, ty) = (
                        self.tokens.u32()?,
                        self.tokens.keyword("AS").and_then(|()| self.tokens.next("a type"))?,
                    );
                    let scalar =
                        Element::of_amberscript(ty.text, false).filter(|element| element.scalars() == 1);
                    let (scalar, value): (Scalar, _) = (
                        scalar.ok_or_else(|| ty.unwanted("a scalar type"))?.scalar(),
                        self.tokens.next("a value")?,
                    );
                    pipeline.constants.push((id, value.bits(scalar)?, value.span));
                }
                _ => return Err(word.unwanted("`ENTRY_POINT` or `SPECIALIZE`")),
            }
        }
        Ok(())
    }

    /// Subgroups are always full where they can be, and a script that allows any size passes at the device's own.
    fn subgroup(&mut self, head: Token, pipeline: &mut Pipeline) -> Result<(), Diagnostic> {
        self.shader_named()?;
        while let Some(word) = self.tokens.in_block(head)? {
            match (word.text, self.tokens.next("its value")?) {
                ("FULLY_POPULATED" | "VARYING_SIZE", _)
                | ("REQUIRED_SIZE", Token { text: "MIN" | "MAX", .. }) => {}
                ("REQUIRED_SIZE", size) => pipeline.subgroup_size = Some(size.u32()?),
                _ => return Err(word.unwanted("`FULLY_POPULATED`, `VARYING_SIZE` or `REQUIRED_SIZE`")),
            }
        }
        Ok(())
    }

    fn sampler_named(&mut self) -> Result<String, Diagnostic> {
        let name = self.tokens.next("a sampler's name")?;
        self.samplers
            .get(name.text)
            .cloned()
            .ok_or_else(|| Diagnostic::at(name.span, format!("no sampler is named `{}`", name.text)))
    }

    fn descriptor(&mut self, head: Token) -> Result<Descriptor, Diagnostic> {
        let (what, mut elements) = (self.tokens.next("`BUFFER` or `SAMPLER`")?, Vec::new());
        let is_sampler = match what.text.trim_end_matches("_ARRAY") {
            "BUFFER" => false,
            "SAMPLER" => true,
            other => return Err(unsupported(what.span, &format!("`BIND {other}`"))),
        };
        while elements.is_empty()
            || self
                .tokens
                .clone()
                .next_if(|word| !matches!(word, "AS" | "DESCRIPTOR_SET" | "KERNEL"))
                .is_some()
        {
            elements.push(match is_sampler {
                true => Bound { sampler: Some(self.sampler_named()?), ..Bound::default() },
                false => Bound { memory: Some(self.memory_named()?), ..Bound::default() },
            });
        }
        let kind = (!is_sampler)
            .then(|| self.tokens.keyword("AS").and_then(|()| self.tokens.next("a kind of descriptor")))
            .transpose()?;
        let is_image = match kind.map(|kind| (kind.text, kind)) {
            None
            | Some(("storage" | "uniform" | "storage_dynamic" | "uniform_dynamic" | "push_constant", _)) => {
                false
            }
            Some((
                "storage_image"
                | "sampled_image"
                | "combined_image_sampler"
                | "storage_texel_buffer"
                | "uniform_texel_buffer",
                _,
            )) => true,
            Some(("color" | "depth_stencil" | "resolve", kind)) => {
                return Err(graphics(kind.span, kind.text));
            }
            Some((_, kind)) => return Err(kind.unwanted("a kind of descriptor")),
        };
        if self.tokens.skip("SAMPLER") {
            let sampler = self.sampler_named()?;
            elements.iter_mut().for_each(|element| element.sampler = Some(sampler.clone()));
        }
        let binding = match kind.is_some_and(|kind| kind.text == "push_constant") {
            true => None,
            false => Some(Binding {
                set: self.tokens.u32_after("DESCRIPTOR_SET")?,
                index: self.tokens.u32_after("BINDING")?,
            }),
        };
        while let Some(option) = self.tokens.optional() {
            let level = (option.text == "BASE_MIP_LEVEL").then(|| self.tokens.u32()).transpose()?;
            for element in &mut elements {
                match (option.text, level) {
                    (_, Some(level)) => element.level = level,
                    ("OFFSET" | "DESCRIPTOR_OFFSET", _) => element.offset += u64::from(self.tokens.u32()?),
                    ("DESCRIPTOR_RANGE", _) if self.tokens.skip("-1") => {}
                    ("DESCRIPTOR_RANGE", _) => element.size = Some(self.tokens.u32()?.into()),
                    _ => return Err(option.unwanted("the end of the line")),
                }
            }
        }
        Ok(Descriptor { binding, is_image, elements, span: self.tokens.since(head.span) })
    }
}
