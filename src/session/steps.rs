//! The steps of a script, and those of them that are too small for a file of their own.

use std::fmt::Write;

use sxir_grammar::read::{self, Syntax};
use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::target::{Environment, Format, Target};
use sxir_grammar::{AXES, Diagnostic, FaultCode, Op, Scalar, Word, closest};
use sxir_interp::{Allowed, Settings};
use sxir_passes::rules::RULE;

use super::document::Reliance;
use super::optimise::passes;
use super::{Errors, Event, Mode, Session, help};
use crate::device::{Api, DeviceName, Devices};
use crate::files;
use crate::inspect::beside::beside;
use crate::target::Description;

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
        usage: "(check [DEVICE...])",
        summary: "Judges the last dispatch after the passes, and on these devices or on all.",
    },
    Syntax {
        usage: "(sweep)",
        summary: "Runs the last dispatch in each way that devices differ, and says which change its answer.",
    },
    Syntax {
        usage: "(range [NAME] [:at PATH] [:count N])",
        summary: "Prints what the target may legally give for the last dispatch's outputs.",
    },
    Syntax {
        usage: "(show [NAME] [:at PATH] [:count N] [:flat])",
        summary: "Prints a buffer by its type, or a function or the whole module as the IR has it.",
    },
    Syntax {
        usage: "(save [NAME] \"PATH\")",
        summary: "Writes a buffer as .npy or raw .bin, an image as .png, or with no name the module and its steps as .sexp.",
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

/// Files that may be open at once, one inside another.
const MOST_OPEN: usize = 16;

/// Whether a step typed at the REPL belongs in the script that `save` writes.
pub(super) fn is_worth_saving(form: &Form) -> bool {
    prepares(form) || matches!(form.head(), Some("run" | "expect" | "expect-fault" | "check-gradient"))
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
        if let Some((usage, take)) = workbench_step(form) {
            let args = Args::new(form, usage)?;
            return if self.options.mode == Mode::Verify { Ok(()) } else { take(self, form, args) };
        }
        let Some(usage) = Syntax::find(STEPS, head) else { return self.other(form) };
        let is_field = |word: &str| {
            let mut fields = self.module().structs.values().flat_map(|defined| &defined.fields);
            AXES.contains(&word) || fields.any(|(name, _)| name == word)
        };
        // Among values, a keyword names the field that comes next.
        let is_value = |word: &str| head == "data" || matches!(head, "expect" | "memory") && is_field(word);
        let mut args = Args::among(form, form.tail(), usage, is_value)?;
        match head {
            "bind" => return self.bind(args),
            "memory" => return self.memory(form, args),
            "texels" => return self.texels(form, args),
            "sampling" => return self.sampling(args),
            "specialize" => return self.specialize(args),
            "run" => return self.run(form, args),
            "expect" => return self.expect(form, args),
            "expect-fault" => return self.expect_fault(args),
            "data" => return self.data(form, args.next("a buffer's name")?, args.rest()),
            "open" => return self.open(args),
            "rule" | "plant-bug" => return Ok(self.rule(form)?),
            "check-gradient" => return self.check_gradient(form, args),
            "through" => self.set_tool(&mut args)?,
            "set" => self.set(&args)?,
            "quit" => self.events.push(Event::Quit),
            _ if self.options.mode == Mode::Verify => return Ok(()),
            "check" => self.check_last(&args.rest())?,
            "sweep" => self.sweep_last()?,
            "range" => self.range(&mut args)?,
            "show" => self.as_paused(|session| session.show(&mut args))?,
            "save" => self.save(&mut args)?,
            "starter" => self.events.push(Event::Shown(self.starter_steps()?)),
            "opt" => return self.opt(args),
            "analyse" => self.analyse(&mut args)?,
            "emit" => self.emit(args.next("a format")?, args.flag("beside"))?,
            "devices" => self.events.push(Event::Shown(describe_devices(&self.options.devices))),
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

    fn set(&mut self, args: &Args) -> Result<(), Diagnostic> {
        let mut options = self.options.clone();
        if let Some(size) = args.option("subgroup-size") {
            options.settings.subgroup_size = subgroup_size(size)?;
        }
        if let Some(trips) = args.option("max-trips") {
            options.settings.max_trips = trips.scalar(Scalar::U64)?;
        }
        if let Some(codes) = args.option("allow") {
            let code = |form: &Form| {
                Allowed::code(form.symbol("a fault's code")?)
                    .map_err(|problem| Diagnostic::at(form.span, problem))
            };
            options.settings.allowed = codes.items().iter().map(code).collect::<Result<_, _>>()?;
        }
        if let Some(names) = args.option("passes") {
            options.passes = passes(&Vec::from_iter(names.items()))?;
        }
        let names = |option| {
            args.option(option)
                .map(|list| {
                    list.items().iter().map(|name| name.symbol("a name").map(str::to_owned)).collect()
                })
                .transpose()
        };
        let base =
            args.option("target").map(|name| name.symbol("a target").map(str::to_owned)).transpose()?;
        let described = Description {
            base,
            capabilities: names("capabilities")?,
            without: names("without")?.unwrap_or_default(),
        };
        options.target = match described.base.as_deref() {
            Some("none") => None,
            _ => described.target(Environment::default(), &options.devices)?.or(options.target),
        };
        if let Some(device) = args.option("device") {
            options.on = device_name(device)?;
            if options.mode == Mode::Run {
                options.devices.get(options.on)?;
            }
        }
        self.options = options;
        Ok(())
    }

    fn open(&mut self, mut args: Args) -> Result<(), Errors> {
        let path = self.path(args.next("a path")?.string("a path in double quotes")?);
        args.end()?;
        if self.folders.len() >= MOST_OPEN {
            return Err(Diagnostic::new(format!(
                "more than {MOST_OPEN} files are open; does one open itself?"
            ))
            .into());
        }
        let (before, first_event) = (std::mem::take(&mut self.state), self.events.len());
        let opened = self.include(&path, &Default::default());
        // A file whose module cannot be read is no place to start from.
        let failed = opened.is_err() || self.events[first_event..].iter().any(Event::ends_script);
        if failed && self.state.document.current().is_none() {
            self.state = before;
        } else if self.folders.is_empty() {
            // What is then typed edits the file, and its own steps test the edit.
            (self.state.document.reliance, self.saved, self.debugger) =
                (Reliance::Nothing, self.state.document.edition, None);
        }
        opened
    }

    /// Starts afresh from a script that sxir has written itself, as `open` would from a file.
    pub(super) fn restart(&mut self, name: &str, text: &str, line: usize) {
        (self.state, self.attempt, self.debugger) = Default::default();
        let (source, folder) = (self.sources.add_part(name, text, line), self.path(""));
        self.folders.push(folder);
        self.eval_source(source);
        self.folders.pop();
        self.state.document.reliance = Reliance::Nothing;
    }

    fn save(&mut self, args: &mut Args) -> Result<(), Diagnostic> {
        let first = args.next("a path")?;
        let (buffer, file) = args.optional().map_or((None, first), |file| (Some(first), file));
        args.end()?;
        let path = self.path(file.string("a path in double quotes")?);
        // A script may come from anyone, so it can replace only files of these kinds.
        match (buffer, path.extension().and_then(|extension| extension.to_str())) {
            (None, Some("sexp")) => {
                files::write(&path, self.text(path.parent().unwrap_or(&path))?.as_bytes())?;
                self.mark_saved();
            }
            (None, _) => {
                return Err(Diagnostic::at(file.span, "a session is saved to a file that ends in .sexp"));
            }
            (Some(name), Some("npy")) => {
                self.buffer(name).and_then(|(shape, buffer)| super::npy::write(&path, &shape, &buffer))?
            }
            (Some(name), Some("png")) => {
                let subject = self.subject(name)?;
                let data = self.extent(&subject).and_then(|_| self.data_of(&subject))?;
                let texels = data.texels.ok_or_else(|| name.unwanted("an image, to save as a picture"))?;
                files::write(&path, &super::png::write(texels, subject.window.level, &data.buffer)?)?
            }
            (Some(name), Some("bin")) => files::write(&path, self.buffer(name)?.1.bytes())?,
            (Some(_), _) => {
                return Err(Diagnostic::at(
                    file.span,
                    "a buffer is saved to a file that ends in .npy, in .png if it is an image, or in .bin for raw bytes",
                ));
            }
        }
        self.events.push(Event::Noted(format!("saved `{}`", path.display())));
        Ok(())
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

pub(super) fn subgroup_size(form: &Form) -> Result<u32, Diagnostic> {
    form.u32()
        .ok()
        .filter(|&size| Settings::is_subgroup_size(size))
        .ok_or_else(|| form.unwanted("a power of two from 1 to 128"))
}

pub(super) fn device_name(form: &Form) -> Result<DeviceName, Diagnostic> {
    match form.symbol("a device")?.parse() {
        Ok(DeviceName::Ptxas) => Err("only the command line can start `ptxas`".to_owned()),
        other => other,
    }
    .map_err(|problem| Diagnostic::at(form.span, problem))
}

/// A line for each device, and for each API that has none, why not and what to do.
pub fn describe_devices(devices: &Devices) -> String {
    let mut text = format!(
        "{:10} the reference interpreter; subgroups of any size up to {}\n",
        "cpu",
        Settings::MOST_SUBGROUP_LANES
    );
    for &api in Api::ALL {
        let _ = match devices.of_api(api) {
            Ok(found) => found.iter().map(|device| device.info()).try_for_each(|info| {
                writeln!(
                    text,
                    "{:10} {}; {}; subgroups of {}; takes {}",
                    info.name, info.model, info.driver, info.subgroup_size, info.target.format
                )
            }),
            Err(why) => writeln!(text, "{api:10} not here: {why}\n{:10} {}", "", api.how_to_get_one()),
        };
    }
    text
}
