//! Reads VkScript. Its one pipeline has a buffer at each binding that any command names, as large as any needs.
//!
//! Amber's manual gives the size in `ssbo 0 16` as bytes, but its runner counts elements of the type that the
//! buffer is first used as. Scripts rely on that, so the same is done here.

use std::collections::BTreeMap;

use sxir_grammar::target::Environment;
use sxir_grammar::{Binding, Diagnostic, Span, limits};

use super::element::Element;
use super::tokens::{Token, Tokens, form};
use super::{
    Bound, Code, Command, Descriptor, Memory, Pipeline, Script, ShaderText, Values, comparison, graphics,
    require,
};
use crate::import::Language;

struct Reader<'t> {
    tokens: Tokens<'t>,
    script: Script,
    /// The buffer at each binding, and the push constants: which of the memories it is, and the bytes written.
    buffers: BTreeMap<Option<Binding>, (usize, u64)>,
    entry: Option<String>,
    tolerance: Option<(f64, bool)>,
    environment: Option<Environment>,
}

pub(super) fn read(tokens: Tokens) -> Result<Script, Diagnostic> {
    let (script, buffers, entry, tolerance, environment) = Default::default();
    let (mut reader, mut section) =
        (Reader { tokens, script, buffers, entry, tolerance, environment }, String::new());
    while let Some(first) = reader.tokens.anywhere() {
        match &*section {
            _ if first.text.starts_with('[') => section = reader.section(first)?,
            "require" => reader.requirement(first)?,
            "test" => reader.command(first).and_then(|()| reader.tokens.end_line())?,
            _ => {
                return Err(first
                    .unwanted("a section, such as `[test]`")
                    .note("AmberScript starts with the line `#!amber`"));
            }
        }
    }
    reader.finish()
}

impl Reader<'_> {
    fn section(&mut self, first: Token) -> Result<String, Diagnostic> {
        let words =
            Vec::from_iter([first].into_iter().chain(self.tokens.rest_of_line()).map(|word| word.text));
        let (name, span) =
            (words.join(" ").trim_matches(['[', ']', ' ']).to_owned(), self.tokens.since(first.span));
        let language = match &*name {
            "require" | "test" => return Ok(name),
            "comment" => None,
            "compute shader" => Some(Language::Glsl),
            "compute shader spirv" => Some(Language::Assembly),
            "compute shader spirv hex" => Some(Language::Spirv),
            _ if name.contains("shader") || name == "vertex data" || name == "indices" => {
                return Err(graphics(span, &format!("[{name}]")));
            }
            _ => return Err(Diagnostic::at(span, format!("VkScript has no section `[{name}]`"))),
        };
        // An attribute in a shader may start a line with a bracket too.
        let is_header = |line: &str| {
            line.starts_with('[')
                && line.ends_with(']')
                && !line.contains(['(', '_'])
                && !line.starts_with("[[")
        };
        let code = Code::Inline(self.tokens.raw_lines(is_header));
        self.script.shaders.extend(language.map(|language| ShaderText {
            name: "shader".to_owned(),
            span,
            language,
            environment: None,
            code,
        }));
        Ok(name)
    }

    fn requirement(&mut self, first: Token) -> Result<(), Diagnostic> {
        self.tokens.rest_of_line();
        self.environment = self
            .environment
            .or((first.text == "VK_KHR_spirv_1_4").then_some(Environment { spirv: 4, vulkan: 2 }));
        require(first)
    }

    fn command(&mut self, head: Token) -> Result<(), Diagnostic> {
        let command = match head.text {
            "compute" if self.tokens.skip("entrypoint") => {
                return self.tokens.next("a name").map(|name| self.entry = Some(name.text.to_owned()));
            }
            "compute" => {
                let shader = self
                    .script
                    .shaders
                    .len()
                    .checked_sub(1)
                    .ok_or_else(|| Diagnostic::at(head.span, "there is no compute shader"))?;
                if self.script.pipelines.last().is_none_or(|last| last.entry != self.entry) {
                    self.script.pipelines.push(Pipeline {
                        shader: Some(shader),
                        entry: self.entry.clone(),
                        ..Pipeline::default()
                    });
                }
                Command::Run {
                    pipeline: self.script.pipelines.len() - 1,
                    groups: [self.tokens.u32()?, self.tokens.u32()?, self.tokens.u32()?],
                }
            }
            "ssbo" => {
                let binding = Some(self.binding()?);
                if !self.tokens.skip("subdata") {
                    let (length, memory) = (self.tokens.u32()?, self.reserve(binding, None, 0, head.span));
                    self.script.memories[memory].length = length.into();
                    return Ok(());
                }
                let element = self.element(false)?;
                Command::Write(self.values(binding, element, |_| Ok(true))?)
            }
            "uniform" => {
                let binding = self.tokens.skip("ubo").then(|| self.binding()).transpose()?;
                let element = self.element(binding.is_some())?;
                Command::Write(self.values(binding, element, |_| Ok(true))?)
            }
            "tolerance" => {
                let (amount, is_percent) = self.tokens.next("a tolerance")?.tolerance()?;
                self.tolerance = Some((amount, is_percent || self.tokens.skip("%")));
                self.tokens.rest_of_line();
                return Ok(());
            }
            "probe" if self.tokens.skip("ssbo") => self.probe()?,
            "probe" | "relative" | "draw" | "clear" | "patch" => return Err(graphics(head.span, head.text)),
            _ => return Err(head.unwanted("a command for a compute shader")),
        };
        self.script.commands.push((command, self.tokens.since(head.span)));
        Ok(())
    }

    fn binding(&mut self) -> Result<Binding, Diagnostic> {
        let word = self.tokens.next("a binding")?;
        let (set, index) = word.text.split_once(':').unwrap_or(("0", word.text));
        Ok(Binding { set: Token { text: set, ..word }.u32()?, index: Token { text: index, ..word }.u32()? })
    }

    fn element(&mut self, is_std140: bool) -> Result<Element, Diagnostic> {
        let name = self.tokens.next("a type")?;
        Element::of_vkscript(name.text, is_std140).ok_or_else(|| name.unwanted("a type"))
    }

    fn probe(&mut self) -> Result<Command, Diagnostic> {
        let (element, binding, mut relation) = (self.element(false)?, self.binding()?, String::new());
        let values = self.values(Some(binding), element, |tokens| {
            let word = tokens.next("a comparison")?;
            relation = word.text.to_owned();
            if matches!(word.text, "==" | "~=" | "!=" | "<" | "<=" | ">" | ">=") {
                Ok(false)
            } else {
                Err(word.unwanted("a comparison"))
            }
        })?;
        let options = match &*relation {
            "==" => comparison(element.scalar(), "=", None),
            "~=" => comparison(element.scalar(), "=", self.tolerance),
            other => comparison(element.scalar(), other, None),
        };
        Ok(Command::Expect(values, options))
    }

    /// An offset, whatever `between` reads, and values. That says whether they are data, which the buffer grows to hold.
    fn values(
        &mut self,
        binding: Option<Binding>,
        element: Element,
        between: impl FnOnce(&mut Tokens) -> Result<bool, Diagnostic>,
    ) -> Result<Values, Diagnostic> {
        let (offset, is_data) = (u64::from(self.tokens.u32()?), between(&mut self.tokens)?);
        let words = [vec![self.tokens.next("a value")?], self.tokens.rest_of_line()].concat();
        let forms = words.iter().map(|word| word.literal(element.scalar())).collect::<Result<Vec<_>, _>>()?;
        let end = if is_data {
            offset + (forms.len() as u64).div_ceil(element.scalars()) * element.stride()
        } else {
            0
        };
        if !is_data && !self.buffers.contains_key(&binding) {
            return Err(Diagnostic::at(words[0].span, "no buffer has been made at this binding"));
        }
        let memory = self.reserve(binding, Some(element), end, words[0].span);
        Ok(Values { memory, offset, element, scalars: forms.len() as u64, forms })
    }

    /// Makes room in the buffer at a binding. It has the first type that it is used as.
    fn reserve(
        &mut self,
        binding: Option<Binding>,
        element: Option<Element>,
        bytes: u64,
        span: Span,
    ) -> usize {
        let memories = &mut self.script.memories;
        let (memory, size) = self.buffers.entry(binding).or_insert_with(|| {
            let name = binding
                .map_or("pushed".to_owned(), |binding| format!("memory-{}-{}", binding.set, binding.index));
            memories.push(Memory {
                name,
                span,
                element: Element::BYTE,
                length: 0,
                values: Vec::new(),
                image: None,
            });
            (memories.len() - 1, 0)
        });
        *size = bytes.max(*size);
        memories[*memory].element = element
            .filter(|_| memories[*memory].element == Element::BYTE)
            .unwrap_or(memories[*memory].element);
        *memory
    }

    fn finish(mut self) -> Result<Script, Diagnostic> {
        let mut descriptors = Vec::new();
        for (binding, (index, bytes)) in self.buffers {
            let memory = &mut self.script.memories[index];
            let bytes = bytes.max(memory.length * memory.element.stride());
            if bytes > limits::BUFFER_BYTES {
                return Err(Diagnostic::at(
                    memory.span,
                    format!("a buffer holds at most {} MiB", limits::BUFFER_BYTES >> 20),
                ));
            }
            memory.element = Some(memory.element)
                .filter(|element| bytes.is_multiple_of(element.stride()))
                .unwrap_or(Element::BYTE);
            memory.length = bytes / memory.element.stride();
            memory.values.push(form(
                &format!("(zeros {})", memory.length * memory.element.scalars()),
                [],
                memory.span,
            )?);
            let elements = vec![Bound { memory: Some(index), ..Bound::default() }];
            descriptors.push(Descriptor { binding, is_image: false, elements, span: memory.span });
        }
        self.script.pipelines.iter_mut().for_each(|pipeline| pipeline.descriptors = descriptors.clone());
        self.script.shaders.iter_mut().for_each(|shader| shader.environment = self.environment);
        Ok(self.script)
    }
}
