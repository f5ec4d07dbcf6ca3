//! Analyses as text for a person: uniformity as a listing, and control flow, dominators and calls as Graphviz.

mod flow;

use std::collections::BTreeMap;
use std::fmt::Write;

use sxir_grammar::print::Listing;
use sxir_grammar::{Body, Diagnostic, FuncId, Inst, Local, Module, Op, Region, Uniformity, list_of, words};

words! {
    pub enum Analysis {
        Uniformity = "uniformity",
        Flow = "cfg",
        Dominators = "dominators",
        Calls = "calls",
    }
}

/// Of one function, or of all. For calls, it is what that function reaches.
pub fn describe(module: &Module, analysis: Analysis, only: Option<&str>) -> Result<String, Diagnostic> {
    let names = || module.funcs.values().map(|func| &*func.name);
    let missing = |name| Diagnostic::new(format!("no function is named `{name}`")).choices(name, names());
    let funcs = match only {
        Some(name) => vec![module.func_named(name).ok_or_else(|| missing(name))?],
        None => module.funcs.keys().collect(),
    };
    let statements = match analysis {
        Analysis::Uniformity => return uniformity(module, &funcs),
        Analysis::Calls => calls(module, &funcs),
        Analysis::Flow | Analysis::Dominators => {
            funcs.iter().map(|&func| flow::cluster(module, func, analysis)).collect()
        }
    };
    Ok(format!(
        "digraph {} {{\n  node [shape=box, fontname=monospace];\n{statements}}}\n",
        quoted(&module.name)
    ))
}

/// Text as a Graphviz string, with its lines set to the left.
fn quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\l")
    )
}

fn calls(module: &Module, roots: &[FuncId]) -> String {
    let mut text = String::new();
    for id in module.callees_first(roots.iter().copied()).into_iter().rev() {
        let (func, mut callees) = (&module.funcs[id], BTreeMap::<FuncId, usize>::new());
        let style = if func.entry.is_some() { ", style=bold" } else { "" };
        let _ = writeln!(text, "  {id} [label={}{style}];", quoted(&func.name));
        func.body.region.walk(&mut |inst| {
            inst.callee().into_iter().for_each(|callee| *callees.entry(callee).or_default() += 1)
        });
        for (callee, times) in callees {
            let label = if times > 1 { format!(" [label=\"{times} calls\"]") } else { String::new() };
            let _ = writeln!(text, "  {id} -> {callee}{label};");
        }
    }
    text
}

fn uniformity(module: &Module, funcs: &[FuncId]) -> Result<String, Diagnostic> {
    let (uniformity, reached) = (Uniformity::of(module), module.callees_first(module.entries()));
    let mut text = String::new();
    for &id in funcs.iter().filter(|id| reached.contains(id)) {
        let (func, listing) = (&module.funcs[id], Listing::new(module, id));
        let mut lister =
            Lister { module, uniformity: &uniformity, body: &func.body, listing, text: &mut text };
        let note = lister.differing(&func.body.region.params);
        let _ = writeln!(lister.text, "\n{}{note}", func.name);
        lister.region(&func.body.region, 1);
    }
    if text.is_empty() {
        return Err(Diagnostic::new(
            "uniformity is among the invocations of an entry point, and none reaches this",
        ));
    }
    Ok(format!(
        "some: only some invocations may get here together. varies: the result may differ between them.\n{text}"
    ))
}

struct Lister<'a> {
    module: &'a Module,
    uniformity: &'a Uniformity<'a>,
    body: &'a Body,
    listing: Listing<'a>,
    text: &'a mut String,
}

impl<'a> Lister<'a> {
    fn differing(&mut self, params: &[Local]) -> String {
        let differing = params.iter().filter(|&&param| self.uniformity.differs(self.body, param));
        let names = list_of(differing.map(|&param| self.listing.local(param)), "and");
        if names.is_empty() { names } else { format!(" ; {names} may vary") }
    }

    fn region(&mut self, region: &'a Region, depth: usize) {
        region.insts.iter().for_each(|inst| self.inst(inst, depth));
    }

    fn inst(&mut self, inst: &'a Inst, depth: usize) {
        let control = if self.uniformity.is_partial(inst) { "some" } else { "all" };
        let value = match inst.results.iter().any(|&result| self.uniformity.differs(self.body, result)) {
            _ if inst.results.is_empty() => "",
            true => "varies",
            false => "uniform",
        };
        let (line, indent) = (self.listing.inst(inst), "  ".repeat(depth));
        let note = inst.regions.first().map_or(String::new(), |region| self.differing(&region.params));
        let _ = writeln!(self.text, "  {control:4} {value:7}{indent}{line}{note}");
        for (index, region) in inst.regions.iter().enumerate() {
            if matches!(inst.op, Op::If | Op::Switch) {
                let _ = writeln!(
                    self.text,
                    "{:14}{indent} {}:",
                    "",
                    flow::arm_name(self.module, self.body, inst, index)
                );
            }
            self.region(region, depth + 1);
        }
    }
}
