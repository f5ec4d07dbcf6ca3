//! The steps of a script, and those of them that are too small for a file of their own.

use sxir_grammar::read::{self, Syntax};
use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::target::{Environment, Format, Target};
use sxir_grammar::{Diagnostic, FaultCode, Op, Scalar, Word, closest};
use sxir_passes::rules::RULE;

use super::{Errors, Event, Mode, Session, help};
use crate::device;
use crate::inspect::beside::beside;

pub const STEPS: &[Syntax] = &[
    Syntax {
        usage: "(data NAME values...)",
        summary: "Fills a buffer, uniform or push constant, or one of its fields, with literals and series.",
    },
    Syntax {
        usage: "(memory NAME TYPE values... [:layout LAYOUT])",
        summary: "Makes a buffer that is the script's own, to bind or to take the address of.",
    },
    Syntax {
        usage: "(texels NAME values... [:size SIZE] [:format FORMAT] [:layers N] [:levels N])",
        summary: "Makes an image, for a global or the script's own: from a .png, from stored channels, or of zeros.",
    },
    Syntax {
        usage: "(sampling NAME [:filter FILTER] [:mag FILTER] [:min FILTER] [:mipmap FILTER] [:wrap WRAP] [:border BORDER] [:min-lod N] [:max-lod N] [:unnormalized] [:compare RELATION])",
        summary: "Sets a sampler, or a texture's own. It starts as nearest and repeating.",
    },
    Syntax {
        usage: "(bind NAME OTHER)",
        summary: "Gives the global NAME the very buffer that OTHER is or has, or a view of it.",
    },
    Syntax { usage: "(specialize NAME value)", summary: "Sets a specialization constant." },
    Syntax {
        usage: "(run [KERNEL] [:groups COUNT] [:subgroup-size N])",
        summary: "Dispatches a kernel over `16`, `(4 4)` or `(2 2 2)` workgroups; by default, one.",
    },
    Syntax {
        usage: "(expect SUBJECT values... [:at PATH] [:tolerance N] [:relative N] [:ulps N] [:rmse N] [:compare RELATION])",
        summary: "Tests a buffer or an expression: all of it, or from `:at` on; bit for bit, or within a tolerance.",
    },
    Syntax {
        usage: "(expect-fault CODE FORM)",
        summary: "Tests that a `run` or an expression faults, and undoes what it wrote.",
    },
    Syntax {
        usage: "(check [FORM] [DEVICE...])",
        summary: "Judges the last kernel that ran, or a `run` or an expression, after the passes, and on these devices or on all.",
    },
    Syntax {
        usage: "(sweep [FORM])",
        summary: "Runs the last kernel, or a `run` or an expression, in each way that devices differ, and says which change its answer.",
    },
    Syntax {
        usage: "(range [NAME] [:at PATH] [:count N])",
        summary: "Prints what the target may legally give for the last kernel's outputs.",
    },
    Syntax {
        usage: "(show [NAME] [:at PATH] [:count N] [:flat])",
        summary: "Prints a buffer by its type, or a function or the whole module as the IR has it.",
    },
    Syntax {
        usage: "(save [NAME] \"PATH\" [:replace])",
        summary: "Writes a buffer as .npy or raw .bin, an image as .png, or with no name the module and its steps as .sexp. `:replace` overwrites a script whose text the session does not hold.",
    },
    Syntax { usage: "(open \"PATH\")", summary: "Starts afresh from a script or a shader." },
    Syntax {
        usage: "(starter)",
        summary: "Prints steps to start from, for the module's kernel and all that it needs.",
    },
    Syntax {
        usage: "(opt [PASS...] [:apply] [:show counts|diff|module])",
        summary: "Prints the module after passes, `O` by default, or shows what each does; `:apply` keeps the result, and prints a diff.",
    },
    RULE,
    Syntax {
        usage: "(plant-bug NAME pattern replacement conditions...)",
        summary: "Defines a rule without testing it, to see whether a check or a fuzzer finds it out.",
    },
    Syntax {
        usage: "(through [\"COMMAND\"] [:text])",
        summary: "Pipes the module through a program after its passes from now on, or stops doing so. Only a person can type it.",
    },
    Syntax {
        usage: "(analyse uniformity|cfg|dominators|calls [FUNC])",
        summary: "Prints what may differ between invocations, or a graph for Graphviz.",
    },
    Syntax {
        usage: "(check-gradient FUNC [scalars...] [:trips N] [:against GRADIENT])",
        summary: "Tests a function's derivatives, or a gradient of your own, against finite differences: at a point, or at three seeded ones.",
    },
    Syntax {
        usage: "(emit spvasm|ptx [:beside])",
        summary: "Prints the module as SPIR-V assembly or PTX, or each instruction beside what it became.",
    },
    Syntax {
        usage: "(set [:device DEVICE] [:passes (PASS...)] [:target TARGET] [:capabilities (NAME...)] [:without (NAME...)] [:subgroup-size N] [:max-trips N] [:allow (CODE...)])",
        summary: "Changes how later dispatches run. The target `none` is the default.",
    },
    Syntax { usage: "(devices)", summary: "Lists this machine's devices." },
    Syntax { usage: "(help [NAME])", summary: "Explains a form, an operation or a pass." },
    Syntax { usage: "(quit)", summary: "Leaves the REPL, or ends a script." },
];

type Take = fn(&mut Session, &Form, Args) -> Result<(), Errors>;

/// The steps that are more for a person than for a script, each table with what evaluates its forms.
pub(super) const WORKBENCH: [(&str, &[Syntax], Take); 5] = [
    ("Editing", super::edit::EDITING, Session::editing_step),
    ("Debugging", super::debug::DEBUGGING, Session::debugging_step),
    ("Seeing", super::see::SEEING, Session::seeing_step),
    ("Fuzzing", super::fuzzing::FUZZING, Session::fuzzing_step),
    ("Lessons", super::learn::LEARNING, Session::learning_step),
];

/// The usage of a form that is one of those, and what evaluates it. With two operands, `step` is the operation.
pub(super) fn workbench_step(form: &Form) -> Option<(&'static str, Take)> {
    let head = form.head().filter(|&head| head != "step" || form.tail().len() < 2)?;
    WORKBENCH.iter().find_map(|&(_, table, take)| Some((Syntax::find(table, head)?, take)))
}

/// Whether a step typed at the REPL belongs in the script that `save` writes.
pub(super) fn is_worth_saving(form: &Form) -> bool {
    prepares(form) || matches!(form.head(), Some("run" | "expect" | "expect-fault" | "check-gradient"))
}

/// Whether a step may put another session in the place of this one.
pub(super) fn starts_afresh(form: &Form) -> bool {
    matches!(form.head(), Some("open" | "lesson" | "fuzz" | "reduce"))
}

/// Whether a step only gets ready for others.
pub(super) fn prepares(form: &Form) -> bool {
    matches!(
        form.head(),
        Some(
            "data" | "memory" | "texels" | "sampling" | "bind" | "specialize" | "set" | "rule" | "plant-bug"
        )
    )
}

impl Session {
    pub(super) fn step(&mut self, form: &Form) -> Result<(), Errors> {
        let head = form.head().unwrap_or_default();
        let names_no_form = form.tail().first().is_none_or(|first| first.as_list().is_none());
        if matches!(head, "check" | "sweep" | "range" | "timeline" | "profile" | "writer" | "debug")
            && names_no_form
        {
            self.note_if_stale();
        }
        if let Some((usage, take)) = workbench_step(form) {
            let args = Args::new(form, usage)?;
            return if self.options.mode == Mode::Verify { Ok(()) } else { take(self, form, args) };
        }
        let Some(usage) = Syntax::find(STEPS, head) else { return self.other(form) };
        // Among values, a keyword names the field that comes next.
        let is_value =
            |word: &str| head == "data" || matches!(head, "expect" | "memory") && self.is_field(word);
        let mut args = Args::among(form, form.tail(), usage, is_value)?;
        match head {
            "bind" => return self.bind(args),
            "memory" => return self.memory(form, args),
            "texels" => return self.texels(form, args),
            "sampling" => return self.sampling(args),
            "specialize" => return self.specialize(args),
            "run" => return self.run(form, args),
            "expect" => return self.as_paused(|session| session.expect(form)),
            "expect-fault" => return self.expect_fault(args),
            "data" => return self.data(form, args.next("a buffer's name")?, args.rest()),
            "open" => return self.open(args),
            "rule" | "plant-bug" => return Ok(self.rule(form)?),
            "check-gradient" => return self.check_gradient(form, args),
            "through" => self.set_tool(&mut args)?,
            "set" => self.set(&args)?,
            "quit" => self.events.push(Event::Quit),
            _ if self.options.mode == Mode::Verify => return Ok(()),
            "check" => return self.check_last(args),
            "sweep" => return self.sweep_last(args),
            "range" => self.range(&mut args)?,
            "show" => self.as_paused(|session| session.show(&mut args))?,
            "save" => self.save(&mut args)?,
            "starter" => self.events.push(Event::Shown(self.starter_steps()?)),
            "opt" => return self.opt(args),
            "analyse" => self.analyse(&mut args)?,
            "emit" => self.emit(args.next("a format")?, args.flag("beside"))?,
            "devices" => self.events.push(Event::Shown(device::describe(&self.options.devices))),
            "help" => self.events.push(Event::Shown(help::about(args.optional())?)),
            _ => unreachable!("every step is evaluated"),
        }
        Ok(args.end()?)
    }

    /// A buffer's name, or else an expression.
    fn other(&mut self, form: &Form) -> Result<(), Errors> {
        let head = form.head().unwrap_or_default();
        let is_known = self.is_buffer(form)
            || Op::from_word(head).is_some()
            || Scalar::from_word(head).is_some()
            || Syntax::find(read::SHORTHAND, head).is_some();
        let outer = STEPS
            .iter()
            .chain(WORKBENCH.iter().flat_map(|(_, table, _)| *table))
            .chain(read::DEFINITIONS)
            .map(Syntax::head)
            .chain(["module", "import"]);
        let meant = match head {
            "print" if form.tail().first().is_some_and(|first| self.is_buffer(first)) => {
                return Err(Diagnostic::new("`print` takes values; `show` prints a buffer").into());
            }
            "shared" => Some("workgroup"),
            "exit" if form.tail().is_empty() => {
                return Err(
                    Diagnostic::new("`exit` leaves a construct; to leave sxir, write `(quit)`").into()
                );
            }
            _ => closest(head, outer),
        };
        if let Some(meant) = meant.filter(|_| !is_known && self.module().func_named(head).is_none()) {
            return Err(Diagnostic::at(form.head_span(), format!("no form is named `{head}`"))
                .note(format!("did you mean `{meant}`?"))
                .into());
        }
        match (head, form.as_symbol()) {
            ("var", _) => {
                Err(Diagnostic::new("a `var` lives only inside a function; out here, use `let` or a buffer")
                    .into())
            }
            _ if self.is_buffer(form) && self.options.mode != Mode::Verify => {
                Ok(self.as_paused(|session| session.show_buffer(form, None, None))?)
            }
            _ if self.is_buffer(form) => Ok(()),
            (_, Some(word @ ("help" | "quit" | "exit")))
                if self.module().constants.values().all(|constant| constant.name != word) =>
            {
                Err(Diagnostic::new(format!(
                    "forms go in parentheses: write `({})`",
                    word.replace("exit", "quit")
                ))
                .into())
            }
            _ if self.debugger.is_some() => Ok(self.show_across(form)?),
            _ => self.show_value(form),
        }
    }

    fn expect_fault(&mut self, mut args: Args) -> Result<(), Errors> {
        let (code, form) = (args.next("a fault's code")?, args.next("a form")?);
        args.end()?;
        let code: FaultCode = code.word("a fault's code")?;
        let Some(plan) = self.plan_form(form)? else { return Ok(()) };
        match self.rehearse(plan).map(drop) {
            Err(fault) if fault.severity == sxir_grammar::Severity::Fault(code) => {
                self.events.push(Event::Expected(fault));
                self.expectation(None)
            }
            Err(other) => Err(other.note(format!("the script expected `fault::{code}`")).into()),
            Ok(()) => self.expectation(Some(Diagnostic::at(
                form.span,
                format!("this ran without a fault, but `fault::{code}` was expected"),
            ))),
        }
    }

    fn emit(&mut self, format: &Form, is_beside: bool) -> Result<(), Diagnostic> {
        let (module, named) = (self.module(), self.options.target.clone());
        let target = match format.as_symbol() {
            Some("ptx") => named.filter(|own| own.format == Format::Ptx).unwrap_or_else(Target::ptx),
            Some("spvasm" | "spirv") => {
                named.filter(|own| own.format != Format::Ptx).unwrap_or(Target::spirv(Environment::default()))
            }
            _ => return Err(format.unwanted("`spvasm` or `ptx`")),
        };
        self.events.push(match target.format {
            _ if is_beside => Event::Drawn(beside(module, &target)?),
            Format::Ptx => Event::Shown(sxir_emit::ptx_for(module, &target)?.text),
            Format::Spirv(_) => Event::Shown(sxir_emit::spirv(module, &target)?.disassemble()),
        });
        Ok(())
    }
}
