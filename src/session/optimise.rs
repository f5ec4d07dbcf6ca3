//! Passes on whole modules: `opt`, with what it shows along the way, and the steps `rule`, `through` and `analyse`.

use std::sync::Arc;
use std::time::Instant;

use sxir_grammar::print::{self, Style};
use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::{Diagnostic, Module, Severity, list_of, number, quoted, verify, words};
use sxir_passes::rules::Rule;
use sxir_passes::{Fired, Pipeline, instructions};

use super::define::{module_text, specialized};
use super::document::ModuleText;
use super::{Errors, Event, Session};
use crate::analysis;
use crate::inspect::Drawing;
use crate::outside::{Returned, Tool, faithful};
use crate::target::ensure_fit;

words! {
    /// What is shown after each pass.
    pub enum Show {
        Counts = "counts",
        Diff = "diff",
        Module = "module",
    }
}

impl Session {
    /// Some passes with the session's rules, and then the lowering for its target.
    pub fn pipeline(&self, passes: Pipeline) -> Pipeline {
        let passes = passes.with_rules(&[&self.state.rules[..], &self.options.rules].concat());
        self.options.target.iter().fold(passes, Pipeline::for_target)
    }

    /// Puts every module that has been evaluated through passes and then the outside tools, once some specialization
    /// constants have been given new defaults.
    pub fn transform(
        &mut self,
        defaults: &[(String, String)],
        passes: &Pipeline,
        show: Option<Show>,
    ) -> Vec<Event> {
        let passes = self.pipeline(passes.clone());
        if !defaults.is_empty() || !passes.is_empty() || !self.options.tools.is_empty() {
            let error = self.transform_all(defaults, &passes, show).err();
            self.events.extend(error.into_iter().flatten().map(Event::Said));
        }
        std::mem::take(&mut self.events)
    }

    fn transform_all(
        &mut self,
        defaults: &[(String, String)],
        passes: &Pipeline,
        show: Option<Show>,
    ) -> Result<(), Errors> {
        let document = &self.state.document;
        let mut modules = Vec::from_iter(
            document.modules().map(|text| (document.pinned(&text.module), text.imported.is_some())),
        );
        for (name, value) in defaults {
            let mut owners = modules
                .iter_mut()
                .filter_map(|(module, _)| Some((module.spec_constant_named(name)?, module)))
                .peekable();
            owners
                .peek()
                .ok_or_else(|| Diagnostic::new(format!("no specialization constant is named `{name}`")))?;
            for (id, module) in owners {
                let ty = module
                    .literal(module.constants[id].value)
                    .ty
                    .scalar()
                    .expect("a specialization constant is a scalar");
                let bits = number::parse(value, ty)
                    .map_err(|problem| Diagnostic::new(format!("for `{name}`: {problem}")))?;
                module.specialize(module.constants[id].spec_id.unwrap_or_default(), bits);
                verify(module)?;
            }
        }
        let changed =
            modules.into_iter().map(|(module, is_shader)| self.optimised(module, is_shader, passes, show));
        let changed = changed.collect::<Result<Vec<_>, _>>()?;
        self.state.document.modules_mut().zip(changed).for_each(|(text, module)| text.module = module);
        let Some(last) = self.state.document.current().map(|text| text.module.clone()) else { return Ok(()) };
        self.state.module = specialized(&last, &self.state.specialized)?;
        Ok(())
    }

    fn optimised(
        &mut self,
        mut module: Module,
        is_shader: bool,
        passes: &Pipeline,
        show: Option<Show>,
    ) -> Result<Arc<Module>, Diagnostic> {
        let mut trace = show.map(|show| Trace::new(show, &module)).transpose()?;
        let mut fired = Fired::default();
        let steps = if show.is_some() { passes.steps().collect() } else { vec![passes.clone()] };
        for step in steps {
            let start = Instant::now();
            let own = step.run(&mut module)?;
            self.events.extend(
                trace
                    .as_mut()
                    .map(|trace| trace.after(&step.to_string(), start, &module, &own))
                    .transpose()?,
            );
            fired.add(own);
        }
        self.note_fired(fired);
        passes.ends_at().map_or(Ok(()), |target| ensure_fit(&module, target))?;
        let target = faithful(&module, is_shader, self.options.target.as_ref());
        let mut module = Arc::new(module);
        for tool in self.options.tools.clone() {
            let start = Instant::now();
            module = self.run_tool(&tool, tool.input(&module, &target)?)?.module;
            self.events.extend(
                trace
                    .as_mut()
                    .map(|trace| trace.after(&tool.command, start, &module, &Fired::default()))
                    .transpose()?,
            );
        }
        Ok(module)
    }

    /// A script that dispatches one module many times starts the tool once.
    pub(super) fn run_tool(&mut self, tool: &Tool, input: Vec<u8>) -> Result<Returned, Diagnostic> {
        let key = (tool.command.clone(), input);
        let run = |(_, input): &(String, Vec<u8>)| tool.run(input.clone(), &mut self.sources);
        self.returned.entry(key).or_insert_with_key(run).clone()
    }

    /// Says what the user's own rules did, if they have any.
    pub(super) fn note_fired(&mut self, mut fired: Fired) {
        let own =
            Vec::from_iter(self.state.rules.iter().chain(&self.options.rules).map(|rule| rule.name.clone()));
        if !fired.stopped.is_empty() {
            let names = list_of(fired.stopped.iter().map(quoted), "and");
            let warning = Diagnostic::new(format!("{names} could have gone on rewriting, and was stopped"));
            self.events.push(Event::Said(
                warning.note("do some rules undo each other?").severity(Severity::Warning),
            ));
        }
        fired.counts.retain(|name, _| own.contains(name));
        self.events.extend((!fired.counts.is_empty()).then_some(Event::Fired(fired.counts)));
    }

    pub(super) fn opt(&mut self, mut args: Args) -> Result<(), Errors> {
        let passes = self.pipeline(passes(&args.rest())?.unwrap_or_else(Pipeline::standard));
        let current =
            self.state.document.current().ok_or_else(|| Diagnostic::new("there is no module yet"))?;
        let (frame, is_shader, mut specialized) =
            (current.frame.clone(), current.imported.is_some(), current.specialized.clone());
        // Earlier steps would notice these, so the result is written after them.
        let is_revision = passes.has("specialize")
            || !passes.split_at_meaning().0.is_empty()
            || !self.options.tools.is_empty();
        let mut module =
            self.state.document.pinned(if is_revision { &self.state.module } else { &current.module });
        if is_revision {
            module.constants.values_mut().for_each(|constant| constant.is_pinned = false);
            specialized.clear();
        }
        let (show, before) = (args.word("show")?, print::module(&module, Style::Nested));
        let printed = print::module(&*self.optimised(module, is_shader, &passes, show)?, Style::Nested)?;
        if args.flag("apply") {
            let (form, chunk) = self.generate("<opt>", printed.clone())?;
            let text = self.keeping_comments(
                ModuleText { frame, specialized, ..module_text(form, chunk)? },
                before.as_deref().unwrap_or_default(),
            );
            self.adopt(&text.module, &self.state.specialized.clone())?;
            let document = &mut self.state.document;
            if is_revision && document.is_relied_on() {
                document.push_module(text)
            } else {
                document.replace_current(text)
            }
        }
        self.events.extend(show.is_none().then(|| match before.ok().filter(|_| args.flag("apply")) {
            Some(before) if before == printed => Event::Shown("; nothing has changed\n".to_owned()),
            Some(before) => Event::Drawn(Drawing::diff(&before, &printed)),
            None => Event::Shown(printed),
        }));
        Ok(())
    }

    pub(super) fn rule(&mut self, form: &Form) -> Result<(), Diagnostic> {
        let rule = if form.head() == Some("plant-bug") {
            Rule::untested(form)?
        } else {
            let (rule, tested) = Rule::define(form)?;
            self.events.push(Event::Tested(rule.name.clone(), tested));
            rule
        };
        match self.state.rules.iter_mut().find(|known| known.name == rule.name) {
            Some(known) => *known = rule,
            None => self.state.rules.push(rule),
        }
        Ok(())
    }

    /// The rules that have been defined, as they were written.
    pub fn rules_text(&self) -> String {
        self.state.rules.iter().map(|rule| format!("{}\n", self.sources.slice(rule.span))).collect()
    }

    /// A file may come from anyone, so only a person may name a command.
    pub(super) fn set_tool(&mut self, args: &mut Args) -> Result<(), Diagnostic> {
        if !self.options.is_attended || !self.folders.is_empty() {
            let error = Diagnostic::new("a script cannot start a program");
            return Err(
                error.note("type `through` at the REPL yourself, or give `--through` on the command line")
            );
        }
        let command =
            args.optional().map(|command| command.string("a command in double quotes")).transpose()?;
        let (is_text, time_limit) = (args.flag("text"), self.options.devices.time_limit());
        args.end()?;
        self.options.tools =
            Vec::from_iter(command.map(|command| Tool { command: command.to_owned(), is_text, time_limit }));
        Ok(())
    }

    pub(super) fn analyse(&mut self, args: &mut Args) -> Result<(), Diagnostic> {
        let analysis = args.next("an analysis")?.word("an analysis")?;
        let only = args.optional().map(|name| name.symbol("a function's name")).transpose()?;
        self.events.push(Event::Shown(analysis::describe(self.module(), analysis, only)?));
        Ok(())
    }
}

/// The passes that some forms name, if they name any.
pub(super) fn passes(names: &[&Form]) -> Result<Option<Pipeline>, Diagnostic> {
    let words = names.iter().map(|name| {
        let word = name.symbol("a pass")?;
        word.parse::<Pipeline>().map(|_| word).map_err(|error| error.or_at(name.span))
    });
    let words = words.collect::<Result<Vec<_>, _>>()?;
    (!words.is_empty()).then(|| words.join(",").parse()).transpose()
}

/// The module as the last pass left it.
struct Trace {
    show: Show,
    count: usize,
    text: String,
}

impl Trace {
    fn new(show: Show, module: &Module) -> Result<Self, Diagnostic> {
        let text = if show == Show::Counts { String::new() } else { print::module(module, Style::Nested)? };
        Ok(Self { show, count: instructions(module), text })
    }

    fn after(
        &mut self,
        name: &str,
        start: Instant,
        module: &Module,
        fired: &Fired,
    ) -> Result<Event, Diagnostic> {
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        let before = std::mem::replace(self, Self::new(self.show, module)?);
        let mut text =
            format!(";; {name:18} {:6} -> {:6} instructions {milliseconds:8.2} ms", before.count, self.count);
        text.extend(
            fired
                .counts
                .iter()
                .filter(|(_, times)| **times > 0)
                .map(|(rule, times)| format!("; {rule} ×{times}")),
        );
        text.push('\n');
        let mut drawing = Drawing::from(text);
        match self.show {
            _ if before.text == self.text => &mut drawing,
            Show::Module => drawing.plain(&self.text),
            _ => drawing.append(Drawing::diff(&before.text, &self.text)),
        };
        Ok(Event::Traced(drawing))
    }
}
