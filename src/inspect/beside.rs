//! The IR beside the code that each of its instructions became.
//!
//! Instructions keep their spans through lowering, so a copy of the module is emitted in which each span is a number.

use sxir_grammar::print::Listing;
use sxir_grammar::target::{Format, Target};
use sxir_grammar::{Diagnostic, Module, Span};

use super::{Drawing, Ink};

/// The widest that the IR's column gets. A longer instruction has a line to itself.
const COLUMN: usize = 48;

pub fn beside(module: &Module, target: &Target) -> Result<Drawing, Diagnostic> {
    let emit = |module: &Module| match target.format {
        Format::Ptx => sxir_emit::ptx_for(module, target).map(|ptx| ptx.code),
        Format::Spirv(_) => sxir_emit::spirv(module, target).map(|spirv| spirv.code()),
    };
    let (mut numbered, mut texts) = (module.clone(), vec![String::new()]);
    for (id, func) in &module.funcs {
        let (mut listing, mut numbers) = (
            Listing::new(module, id),
            (texts.len() as u32..).map(|start| Span { start, end: start, ..Span::default() }),
        );
        texts.push(format!("({} {} ...)", if func.entry.is_some() { "kernel" } else { "func" }, func.name));
        func.body.region.walk(&mut |inst| texts.push(format!("  {}", listing.inst(inst))));
        numbered.funcs[id].span = numbers.next().unwrap_or_default();
        numbered.funcs[id].body.region.walk_mut(&mut |inst| inst.span = numbers.next().unwrap_or_default());
    }
    // An error must point into the real text.
    let code = emit(&numbered).or_else(|_| emit(module))?;
    let text = |span: Span| {
        if span.source == Span::default().source { &texts[span.start as usize] } else { &texts[0] }
    };
    let (mut drawing, width) = (
        Drawing::default(),
        texts.iter().map(String::len).filter(|&length| length <= COLUMN).max().unwrap_or(0),
    );
    for run in code.chunk_by(|one, next| one.0 == next.0) {
        let mut left = text(run[0].0).as_str();
        if left.len() > width {
            drawing.add(Ink::CODE, std::mem::take(&mut left)).plain('\n');
        }
        for (_, line) in run {
            drawing
                .add(Ink::CODE, format!("{:width$}", std::mem::take(&mut left)))
                .add(Ink::FAINT, " │ ")
                .plain(line)
                .plain('\n');
        }
    }
    Ok(drawing)
}
