//! Where the debugger stops of its own accord.

use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::syntax::{Doc, Form};
use sxir_grammar::{Diagnostic, Effect, Inst, Module, Op, Sources, Span, Value, Word};
use sxir_interp::Moment;

use super::lines::Lines;
use super::watch::Watch;

#[derive(Clone)]
pub struct Breakpoint {
    /// A line's number, or the name of a function, a value, some memory or an operation.
    pub place: Option<Form>,
    pub condition: Option<Form>,
}

/// A breakpoint during one run.
pub(super) struct Trap<'b> {
    place: Option<Place>,
    condition: Option<Watch<'b>>,
    held: bool,
}

enum Place {
    Line(usize),
    Insts(FxHashSet<(Span, Op)>),
}

impl Breakpoint {
    /// Fails if the module has no such place.
    pub fn check(&self, module: &Module, sources: &Sources) -> Result<(), Diagnostic> {
        let Some(form) = &self.place else { return Ok(()) };
        let (mut lines, mut numbers) = (Lines::new(sources), FxHashSet::default());
        module.funcs.values().for_each(|func| {
            func.body.region.walk(&mut |inst| {
                let line = lines.of(inst.span);
                numbers.insert(lines.number(line));
            })
        });
        match place(form, module)? {
            Place::Line(number) if !numbers.contains(&number) => {
                let error = Diagnostic::at(form.span, format!("no instruction starts on line {number}"));
                Err(numbers
                    .into_iter()
                    .filter(|&own| own > number)
                    .min()
                    .into_iter()
                    .fold(error, |error, next| error.note(format!("the next is on line {next}"))))
            }
            Place::Insts(insts) if insts.is_empty() => Err(Diagnostic::at(
                form.span,
                format!("no instruction is, defines or writes `{}`", Doc::from(form).one_line()),
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn trap(&self, module: &Module) -> Trap<'_> {
        Trap {
            place: self.place.as_ref().and_then(|form| place(form, module).ok()),
            condition: self.condition.as_ref().map(Watch::new),
            held: false,
        }
    }
}

impl std::fmt::Display for Breakpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let condition = self.condition.iter().flat_map(|form| [Doc::word(":when"), Doc::from(form)]);
        f.write_str(&Doc::form("break", self.place.iter().map(Doc::from).chain(condition)).one_line())
    }
}

impl Trap<'_> {
    /// It must be shown every moment. `entered` is the line's number, if the moment is its first. A condition with no
    /// place stops the run when it becomes true.
    pub fn springs(&mut self, moment: &Moment, entered: Option<usize>) -> bool {
        let is_here = match &self.place {
            None => true,
            Some(Place::Line(number)) => entered == Some(*number),
            Some(Place::Insts(insts)) => insts.contains(&(moment.inst().span, moment.inst().op)),
        };
        let holds = is_here && self.condition.as_mut().is_none_or(|condition| condition.holds(moment));
        let held = std::mem::replace(&mut self.held, holds);
        holds && (self.place.is_some() || !held)
    }

    pub fn problem(&self) -> Option<Diagnostic> {
        self.condition.as_ref()?.problem()
    }
}

fn place(form: &Form, module: &Module) -> Result<Place, Diagnostic> {
    if form.as_literal().is_some() {
        return Ok(Place::Line(form.u32()? as usize));
    }
    let (name, mut insts) = (form.symbol("a line's number or a name")?, FxHashSet::default());
    for func in module.funcs.values() {
        let (body, mut roots) = (&func.body, FxHashMap::<Value, Value>::default());
        let is_named = |value: Value| module.name_of(body, value) == Some(name);
        insts.extend(
            body.region.insts.first().filter(|_| func.name == name).map(|first| (first.span, first.op)),
        );
        body.region.walk(&mut |inst: &Inst| {
            let root = inst.operands.first().map(|first| *roots.get(first).unwrap_or(first));
            roots.extend(
                root.filter(|_| matches!(inst.op, Op::At | Op::Pick | Op::Texel))
                    .map(|root| (inst.result(), root)),
            );
            let writes = matches!(inst.op.effect(), Effect::Writes | Effect::Atomic)
                && root.is_some_and(|root| is_named(root) && module.ty(body, root).is_pointer());
            let defines = inst.results.iter().any(|&local| is_named(local.into()));
            let starts_trip = inst
                .regions
                .first()
                .filter(|region| region.params.iter().any(|&param| is_named(param.into())));
            let found = starts_trip
                .map(|region| &region.insts[0])
                .or((writes || defines || inst.op.word() == name).then_some(inst));
            insts.extend(found.map(|inst| (inst.span, inst.op)));
        });
    }
    Ok(Place::Insts(insts))
}
