//! Gives each instruction a place in some text: its author's line if the module says, else its own assembly.

use rspirv::spirv::{Op, Word as Id};
use rustc_hash::FxHashMap;

use sxir_grammar::{Sources, Span};

use super::binary::{Instruction, string};

/// The instructions of `NonSemantic.Shader.DebugInfo.100` that give a file and a line.
const DEBUG_SOURCE: u32 = 35;
const DEBUG_LINE: u32 = 103;

/// Where a module's words came from.
#[derive(Clone, Debug, Default)]
pub enum Origin {
    /// Nowhere that a person has seen, so they have no place.
    #[default]
    Generated,
    /// The same, from the emitter, which has validated them.
    Emitted,
    /// A binary of this name.
    Binary(String),
    Assembly(Span),
    /// A compiler, which knew this text by a path that ends in this name.
    Source(String, Span),
}

/// Each line of a text, without the space around it.
pub fn lines(sources: &Sources, text: Span) -> Vec<Span> {
    let mut start = text.start;
    let lines = sources.slice(text).split_inclusive('\n').map(|line| {
        let first = start + (line.len() - line.trim_start().len()) as u32;
        let span = Span {
            start: first.min(start + line.trim_end().len() as u32),
            end: start + line.trim_end().len() as u32,
            ..text
        };
        start += line.len() as u32;
        span
    });
    lines.collect()
}

/// Where each instruction's opcode is in some assembly.
pub(super) fn opcodes(sources: &Sources, assembly: Span) -> Vec<Span> {
    let (text, mut spans) = (sources.slice(assembly), Vec::new());
    let mut bytes = text.bytes().enumerate().peekable();
    while let Some((start, byte)) = bytes.next() {
        let mut skip = |goes_on: fn(u8) -> bool| while bytes.next_if(|&(_, byte)| goes_on(byte)).is_some() {};
        match byte {
            b';' => skip(|byte| byte != b'\n'),
            b'"' => {
                while let Some((_, byte)) = bytes.next().filter(|&(_, byte)| byte != b'"') {
                    bytes.next_if(|_| byte == b'\\');
                }
            }
            _ if byte.is_ascii_whitespace() => {}
            _ => {
                skip(|byte| !byte.is_ascii_whitespace() && byte != b';');
                let end = bytes.peek().map_or(text.len(), |&(end, _)| end);
                if matches!(text.as_bytes()[start..end], [b'O', b'p', b'A'..=b'Z', ..]) {
                    spans.push(Span {
                        start: assembly.start + start as u32,
                        end: assembly.start + end as u32,
                        ..assembly
                    });
                }
            }
        }
    }
    spans
}

/// Places a binary's instructions in its disassembly.
pub(super) fn list(insts: &mut [Instruction], name: &str, listing: String, sources: &mut Sources) {
    let source = sources.add(format!("{name} (disassembled)"), listing);
    insts.iter_mut().zip(opcodes(sources, sources.whole(source))).for_each(|(inst, span)| inst.span = span);
}

/// Places the instructions of a module that is valid, or that a compiler made. Assembly has placed its own already.
pub(super) fn locate(insts: &mut [Instruction], origin: &Origin, sources: &mut Sources) {
    let mut files = embedded(insts, origin, sources);
    match origin {
        Origin::Generated | Origin::Emitted | Origin::Assembly(_) => return,
        Origin::Source(_, text) => declarations(insts, *text, sources),
        Origin::Binary(_) => {}
    }
    let (mut constants, mut current) = (FxHashMap::default(), None);
    for inst in insts {
        let line = |file: Id, line: u32| files.get(&file)?.get(line.checked_sub(1)? as usize).copied();
        match (inst.op, inst.operands) {
            (Op::Constant, &[value]) => drop(constants.insert(inst.id, value)),
            (Op::Line, &[file, number, _]) => current = line(file, number),
            (Op::ExtInst, &[_, DEBUG_LINE, file, number, _, _, _]) => {
                current = constants.get(&number).and_then(|&number| line(file, number))
            }
            (Op::ExtInst, &[_, DEBUG_SOURCE, file, ..]) if files.contains_key(&file) => {
                drop(files.insert(inst.id, files[&file].clone()))
            }
            (Op::FunctionEnd, _) => current = None,
            _ => {}
        }
        inst.span = current.unwrap_or(inst.span);
    }
}

/// The lines of each file that the module names, by the id of its name.
fn embedded(insts: &[Instruction], origin: &Origin, sources: &mut Sources) -> FxHashMap<Id, Vec<Span>> {
    let strings =
        insts.iter().filter(|inst| inst.op == Op::String).map(|inst| (inst.id, string(inst.operands).0));
    let (strings, mut texts) = (FxHashMap::from_iter(strings), Vec::<(Id, String)>::new());
    let mut last_lines = std::collections::BTreeMap::<Id, u32>::new();
    for inst in insts {
        match (inst.op, inst.operands) {
            (Op::Source, &[_, _, file, ref text @ ..]) if !text.is_empty() => {
                texts.push((file, string(text).0))
            }
            (Op::SourceContinued, more) => {
                texts.last_mut().into_iter().for_each(|(_, text)| *text += &string(more).0)
            }
            (Op::ExtInst, &[_, DEBUG_SOURCE, file, text]) => {
                texts.extend(strings.get(&text).map(|text| (file, text.clone())))
            }
            (Op::Line, &[file, line, _]) => {
                *last_lines.entry(file).or_default() = line.max(last_lines.get(&file).copied().unwrap_or(0))
            }
            _ => {}
        }
    }
    // Without its text a file still has its name and its line numbers, as far as is plausible.
    let room = (1 << 22) / last_lines.len().max(1);
    texts.extend(last_lines.into_iter().map(|(file, last)| (file, "\n".repeat(room.min(last as usize)))));
    let mut files = FxHashMap::default();
    for (file, text) in texts {
        let Some(name) = strings.get(&file) else { continue };
        if files.contains_key(&file) {
            continue;
        }
        let whole = match origin {
            Origin::Source(known, span) if name.ends_with(known) => *span,
            _ => {
                let source = sources.add(name.trim_start_matches("./"), included_text(name, text, origin));
                sources.whole(source)
            }
        };
        files.insert(file, lines(sources, whole));
    }
    files
}

/// The text of a file that a module names, given what the module has of it.
fn included_text(name: &str, embedded: String, origin: &Origin) -> String {
    // A compiler has only just read the file, and not every compiler embeds it.
    if let Origin::Source(..) = origin
        && embedded.trim().is_empty()
        && let Ok(text) = crate::files::read_text(name.as_ref())
    {
        return text;
    }
    // For SPIR-V 1.0, glslang puts notes of its own before the text.
    match embedded.split_once("#line 1\n") {
        Some((notes, text)) if notes.starts_with("// OpModuleProcessed") => text.to_owned(),
        _ => embedded,
    }
}

/// A compiler gives a global no line, so it is put where its name first stands.
fn declarations(insts: &mut [Instruction], text: Span, sources: &Sources) {
    let (whole, mut first) = (sources.text(text.source), FxHashMap::default());
    let code = lines(sources, text).into_iter().filter_map(|line| whole[line.range()].split("//").next());
    for word in code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_')) {
        let start = (word.as_ptr().addr() - whole.as_ptr().addr()) as u32;
        first.entry(word).or_insert(Span { start, end: start + word.len() as u32, ..text });
    }
    let names = insts.iter().filter(|inst| inst.op == Op::Name);
    let mut named = FxHashMap::from_iter(names.filter_map(|inst| {
        let name = string(&inst.operands[1..]).0;
        Some((inst.operands[0], *first.get(name.split('(').next().filter(|name| !name.is_empty())?)?))
    }));
    let top = lines(sources, text).first().copied().unwrap_or(text);
    for inst in insts {
        // A block without a name of its own is found by its type's.
        let by_type = if inst.op == Op::TypePointer {
            inst.operands.last()
        } else {
            (inst.op == Op::Variable).then_some(&inst.ty)
        };
        let span = named.get(&inst.id).or(by_type.and_then(|ty| named.get(ty))).copied();
        named.extend(span.map(|span| (inst.id, span)));
        inst.span = span.unwrap_or(top);
    }
}
