//! A Vulkan device with a chosen quirk. It imports the SPIR-V that it is given, and runs that on the interpreter.

use std::sync::Arc;

use sxir::check::Verdict;
use sxir::device::{Code, Device, Done, Info, Job};
use sxir::grammar::target::{Environment, FloatModes, Target};
use sxir::grammar::{Diagnostic, FuncId, Inst, Module, Sources};
use sxir::import::spirv::{self, Origin};
use sxir::interp::{Bound, Buffer, Dispatch, Settings};
use sxir::session::{Event, Mode, Session};

use crate::cli::Folder;
use crate::executor::Executor;
use crate::harness::{module, render};
use crate::programs::only;

pub const ALL_MODES: FloatModes =
    FloatModes { nearest_even: true, keeps_denormals: true, keeps_specials: true };

/// What a stand-in has made of a job, and is about to run.
pub struct Compiled {
    pub module: Module,
    pub kernel: FuncId,
    pub settings: Settings,
}

impl Compiled {
    pub fn edit_instructions(&mut self, mut edit: impl FnMut(&mut Inst)) {
        for func in self.module.funcs.values_mut() {
            func.body.region.walk_mut(&mut edit);
        }
    }
}

pub struct StandIn {
    info: Info,
    quirk: fn(&mut Compiled),
    /// What it does to the buffers after the run.
    pub damage: fn(&mut [Buffer]),
}

impl StandIn {
    /// A device that offers every float mode.
    pub fn new(quirk: fn(&mut Compiled)) -> Self {
        let target = Target {
            float_modes: [ALL_MODES; 3],
            is_generic: false,
            ..Target::spirv(Environment::default())
        };
        let info = Info { name: "vulkan:0".to_owned(), target, ..Executor::new().info().clone() };
        Self { info, quirk, damage: |_| {} }
    }
}

impl Device for StandIn {
    fn info(&self) -> &Info {
        &self.info
    }

    fn execute(&self, job: Job) -> Result<Done, Diagnostic> {
        let Code::Spirv { words, descriptors, .. } = job.code else { panic!("the job is SPIR-V") };
        let shader = spirv::import(words, &Origin::Generated, Default::default(), &mut Sources::default());
        let module = Module::clone(&shader.expect("the SPIR-V is valid").module);
        let kernel = module.kernels().next().expect("the module has a kernel");
        let mut bindings = Vec::new();
        for global in module.globals_used(kernel) {
            if let Some(binding) = module.globals[global].binding {
                let (view, sampler) = descriptors[&binding].elements[0];
                bindings.push(Bound { global, view, sampler });
            }
        }
        let settings = Settings { fast: true, subgroup_size: 8, ..Settings::default() };
        let mut compiled = Compiled { module, kernel, settings };
        (self.quirk)(&mut compiled);
        let dispatch = Dispatch {
            module: &compiled.module,
            kernel,
            groups: job.groups,
            bindings: &bindings,
            addressed: &[],
            settings: compiled.settings,
        };
        let mut buffers = job.buffers;
        dispatch.run(&mut buffers)?;
        (self.damage)(&mut buffers);
        Ok(Done { buffers, addresses: Vec::new(), times: Vec::new() })
    }
}

/// The device's rows of a check, and all that the check said.
pub struct Report {
    pub rows: Vec<Verdict>,
    pub said: String,
}

impl Report {
    /// Checks a script, which may import `kernel.spvasm` if there is `assembly` for it.
    pub fn of(script: &str, assembly: Option<&str>, device: Arc<dyn Device>) -> Self {
        let folder = Folder::new();
        folder.write("script.sexp", script);
        if let Some(assembly) = assembly {
            folder.write("kernel.spvasm", assembly);
        }
        let mut session = Session::new(only(device, Mode::Check));
        let events = session.eval_file(&folder.path("script.sexp"));
        let mut rows = Vec::new();
        for event in &events {
            if let Event::Judged(verdicts, _) = event {
                rows.extend(verdicts.iter().filter(|verdict| verdict.device.starts_with("vulkan")).cloned());
            }
        }
        Self { rows, said: render(events.iter().flat_map(Event::diagnostics), session.sources()) }
    }

    /// Checks a module as a shader, so that its SPIR-V has a row too.
    pub fn of_shader(assembly: &str, steps: &str, device: Arc<dyn Device>) -> Self {
        Self::of(&format!("(import \"kernel.spvasm\") {steps}"), Some(assembly), device)
    }

    /// Asserts each row's verdict, and that each text was said.
    #[track_caller]
    pub fn expect(&self, words: &[&str], texts: &[&str]) {
        assert_eq!(Vec::from_iter(self.rows.iter().map(Verdict::word)), words, "{}", self.said);
        for text in texts {
            assert!(self.said.contains(text), "it should say {text:?}:\n{}", self.said);
        }
    }
}

/// The SPIR-V assembly that `sxir emit` writes for a module.
pub fn assembly(text: &str) -> String {
    let target = Target::spirv(Environment::vulkan(2));
    sxir::emit::spirv(&module(text), &target).expect("the module can be emitted").disassemble()
}
