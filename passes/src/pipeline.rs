//! A list of passes, and running it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use sxir_grammar::target::{Feature, Format, Target};
use sxir_grammar::{Diagnostic, GlobalId, Module, Op, Scalar, Space, verify};

use crate::catalogue::{PASSES, PIPELINES, Pass, Purpose, Run};
use crate::lower::words::seen_as_words;
use crate::rules::Rule;

#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    steps: Vec<Step>,
    target: Option<Arc<Target>>,
    rules: Arc<[Rule]>,
    /// Whether it stops short of the end of the target's lowering.
    is_part: bool,
}

#[derive(Clone, Debug)]
struct Step {
    pass: &'static Pass,
    argument: Option<String>,
}

/// What a pass may be given besides the module.
pub(crate) struct Context<'a> {
    pass: &'a Pass,
    /// What follows its name and `=`.
    pub argument: Option<&'a str>,
    pub target: Option<&'a Target>,
    /// The user's own.
    pub rules: &'a [Rule],
    pub fired: &'a mut Fired,
}

/// What rewrite rules did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fired {
    /// Each of the user's rules that was tried is here, even if it never fired.
    pub counts: BTreeMap<String, u64>,
    /// Those that could have gone on, where an instruction had had its share of rewrites.
    pub stopped: BTreeSet<String>,
}

impl Fired {
    pub fn add(&mut self, other: Self) {
        other.counts.into_iter().for_each(|(rule, times)| *self.counts.entry(rule).or_default() += times);
        self.stopped.extend(other.stopped);
    }
}

impl Context<'_> {
    /// The argument, for a pass that takes a number.
    pub fn number(&self, usual: u32) -> Result<u32, Diagnostic> {
        let Some(text) = self.argument else { return Ok(usual) };
        text.parse().map_err(|_| {
            Diagnostic::new(format!("found `{text}`, wanted a whole number: `{}`", self.pass.usage))
        })
    }
}

impl Pipeline {
    pub fn standard() -> Self {
        "O".parse().expect("the pipeline exists")
    }

    /// What a module goes through on its way to a target.
    pub fn lowering(target: &Target) -> Self {
        let lacks = |feature| !target.features.contains(&feature);
        let lacks_op = |test: fn(Op) -> bool| target.lacks.iter().copied().any(test);
        let narrow = [Scalar::U8, Scalar::U16];
        let lacks_narrow = narrow.into_iter().filter_map(Feature::for_narrow).any(lacks);
        let spaces = [Space::Buffer, Space::Uniform, Space::PushConstant].into_iter();
        let mut storage =
            spaces.flat_map(|space| narrow.map(|scalar| Feature::for_storage(space, scalar))).flatten();
        let chosen = [
            ("lower-maths", lacks_op(Op::is_transcendental)),
            ("lower-matrices", Op::OF_MATRICES.iter().all(|op| target.lacks.contains(op))),
            ("lower-packed-dot", lacks(Feature::IntegerDot)),
            ("lower-operations", lacks_op(|op| !op.is_transcendental())),
            ("lower-words", lacks_narrow || storage.any(lacks)),
            (if target.format == Format::Ptx { "for-ptx" } else { "for-spirv" }, true),
            ("lower-narrow", lacks_narrow),
        ];
        let names =
            Vec::from_iter(chosen.into_iter().filter(|&(_, is_needed)| is_needed).map(|(name, _)| name));
        Self { target: Some(Arc::new(target.clone())), ..names.join(",").parse().expect("the passes exist") }
    }

    /// These passes, and then the target's lowering.
    pub fn for_target(mut self, target: &Target) -> Self {
        let lowering = Self::lowering(target);
        self.steps.extend(lowering.steps);
        Self { target: lowering.target, ..self }
    }

    pub fn with_rules(self, rules: &[Rule]) -> Self {
        Self { rules: rules.into(), ..self }
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// The target that the module should fit once these passes have run.
    pub fn ends_at(&self) -> Option<&Target> {
        self.target.as_deref().filter(|_| !self.is_part)
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn has(&self, name: &str) -> bool {
        self.steps.iter().any(|step| step.pass.name() == name)
    }

    /// Whether it has a rule that may change the bits of `:floats fast` arithmetic.
    pub fn takes_freedom(&self) -> bool {
        self.rules.iter().any(|rule| rule.is_fast)
    }

    /// The globals whose buffers it will reach by whole words.
    pub fn seen_as_words(&self, module: &Module) -> Vec<GlobalId> {
        if self.has("lower-words") { seen_as_words(module, self.target.as_deref()) } else { Vec::new() }
    }

    /// Each of its passes as a pipeline of its own.
    pub fn steps(&self) -> impl ExactSizeIterator<Item = Self> {
        (0..self.steps.len()).map(|index| self.part(index..index + 1))
    }

    /// The passes up to the last that gives the module a new meaning, and those after.
    pub fn split_at_meaning(&self) -> (Self, Self) {
        let end = self
            .steps
            .iter()
            .rposition(|step| step.pass.purpose == Purpose::Harden)
            .map_or(0, |last| last + 1);
        (self.part(0..end), self.part(end..self.steps.len()))
    }

    /// Those up to the last that does not give the module a new meaning.
    pub fn before_hardening(&self) -> Self {
        let last = self.steps.iter().rposition(|step| step.pass.purpose != Purpose::Harden);
        self.part(0..last.map_or(0, |last| last + 1))
    }

    /// The same but for some of its passes.
    pub fn without(&self, gone: std::ops::Range<usize>) -> Self {
        let mut rest = Self { is_part: true, ..self.clone() };
        rest.steps.drain(gone);
        rest
    }

    fn part(&self, range: std::ops::Range<usize>) -> Self {
        let (is_part, steps) = (self.is_part || range.end < self.steps.len(), self.steps[range].to_vec());
        Self { steps, target: self.target.clone(), rules: self.rules.clone(), is_part }
    }

    /// Runs each pass, and verifies what is left. Where debug assertions are on, it verifies after every one.
    pub fn run(&self, module: &mut Module) -> Result<Fired, Diagnostic> {
        let mut fired = Fired::default();
        for (step, number) in self.steps.iter().zip(1..) {
            let (pass, argument, target) = (step.pass, step.argument.as_deref(), self.target.as_deref());
            match pass.run {
                Run::Plain(run) => run(module),
                Run::Given(run) => run(
                    module,
                    &mut Context { pass, argument, target, rules: &self.rules, fired: &mut fired },
                )?,
            }
            if (cfg!(debug_assertions) || number == self.steps.len())
                && let Err(mut errors) = verify(module)
            {
                let error = errors.remove(0).internal();
                return Err(Diagnostic {
                    message: format!("after the pass `{step}`: {}", error.message),
                    ..error
                });
            }
        }
        Ok(fired)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.pass.name())?;
        self.argument.iter().try_for_each(|argument| write!(f, "={argument}"))
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Vec::from_iter(self.steps.iter().map(Step::to_string)).join(","))
    }
}

impl FromStr for Pipeline {
    type Err = Diagnostic;

    /// Names of passes and pipelines, with commas between.
    fn from_str(names: &str) -> Result<Self, Diagnostic> {
        let mut steps = Vec::new();
        for written in names.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            match PIPELINES.iter().find(|&&(pipeline, _)| pipeline == written) {
                Some((_, members)) => steps.extend(members.parse::<Self>()?.steps),
                None => steps.push(step(written)?),
            }
        }
        Ok(Self { steps, ..Self::default() })
    }
}

fn step(written: &str) -> Result<Step, Diagnostic> {
    let (name, argument) =
        written.split_once('=').map_or((written, None), |(name, own)| (name, Some(own.to_owned())));
    let known = || PIPELINES.iter().map(|&(name, _)| name).chain(PASSES.iter().map(Pass::name));
    let pass = PASSES.iter().find(|pass| pass.name() == name).ok_or_else(|| {
        let error = Diagnostic::new(format!("no pass is named `{written}`")).suggest(name, known());
        error.note(format!("the passes are {}", Vec::from_iter(known()).join(", ")))
    })?;
    match (pass.usage[name.len()..].chars().next(), &argument) {
        (None, Some(_)) | (Some('='), None) => {
            Err(Diagnostic::new(format!("found `{written}`, wanted `{}`", pass.usage)))
        }
        _ => Ok(Step { pass, argument }),
    }
}
