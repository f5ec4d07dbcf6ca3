//! The main job in a few calls, for a project that checks its own shaders from `cargo test`.

use std::fmt::{self, Display, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::GraphicalTheme;
use sxir_grammar::{Diagnostic, Report, Scalar, number};

use crate::check::Verdict;
use crate::device::{DeviceName, Devices, WorkerOptions};
use crate::session::{Event, Mode, Options, Session, Status};
use crate::threads;

/// One dispatch of a shader, or all those of a script, on the reference with every check, after the standard passes, and on
/// any devices that are named.
///
/// ```
/// let outcome = sxir::Check::file("examples/shaders/collatz.wgsl").data("numbers", &[6u32, 7, 27]).run();
/// outcome.assert_ok();
/// assert_eq!(outcome.values::<u32>("numbers"), [8, 16, 111]);
/// ```
///
/// A kernel that is at fault says where:
///
/// ```
/// let outcome = sxir::Check::file("examples/shaders/race.wgsl").run();
/// assert!(!outcome.is_ok());
/// assert!(outcome.to_string().contains("fault::race"));
/// ```
#[must_use = "nothing is checked until it is `run`"]
pub struct Check {
    path: PathBuf,
    options: Options,
    steps: String,
    groups: Option<[u32; 3]>,
}

/// What a buffer may be made of.
pub trait Element: Copy {
    const TYPE: Scalar;

    fn to_scalar(self) -> u64;

    fn from_scalar(bits: u64) -> Self;
}

macro_rules! elements {
    ($($rust:ident $scalar:ident $bits:ident,)*) => {$(
        impl Element for $rust {
            const TYPE: Scalar = Scalar::$scalar;

            fn to_scalar(self) -> u64 { $bits::from_ne_bytes(self.to_ne_bytes()).into() }

            fn from_scalar(bits: u64) -> Self { Self::from_ne_bytes((bits as $bits).to_ne_bytes()) }
        }
    )*};
}

elements!(i8 I8 u8, u8 U8 u8, i16 I16 u16, u16 U16 u16, i32 I32 u32, u32 U32 u32, i64 I64 u64, u64 U64 u64, f32 F32 u32, f64 F64 u64,);

impl Check {
    /// A shader (SPIR-V, GLSL, HLSL or WGSL) or a script (.sexp or Amber). GLSL and HLSL need their compilers installed.
    pub fn file(path: impl AsRef<Path>) -> Self {
        let options =
            Options { mode: Mode::Check, against: Some(vec![DeviceName::Cpu]), ..Options::default() };
        Self { path: path.as_ref().to_owned(), options, steps: String::new(), groups: None }
    }

    /// Fills a buffer, a uniform, a push constant or one of their fields, with its scalars in order and no padding.
    pub fn data<T: Element>(self, name: &str, values: &[T]) -> Self {
        let words = Vec::from_iter(values.iter().map(|value| number::format(T::TYPE, value.to_scalar())));
        self.steps(&format!("(data {name} {})", words.join(" ")))
    }

    /// Any other steps of a script, such as `(specialize size 64)`, to come before the dispatch.
    pub fn steps(mut self, text: &str) -> Self {
        let _ = writeln!(self.steps, "{text}");
        self
    }

    /// How many workgroups to dispatch, if not one.
    pub fn groups(self, groups: [u32; 3]) -> Self {
        Self { groups: Some(groups), ..self }
    }

    pub fn subgroup_size(self, size: u32) -> Self {
        self.steps(&format!("(set :subgroup-size {size})"))
    }

    /// Also judges each Vulkan and CUDA device that there is. Drivers run in a process of their own, which is `program`:
    /// the `sxir` binary of this version.
    pub fn on_devices(mut self, program: impl AsRef<Path>) -> Self {
        let workers = WorkerOptions { program: program.as_ref().to_owned(), ..WorkerOptions::default() };
        (self.options.devices, self.options.against) = (Arc::new(Devices::new(workers)), None);
        self
    }

    /// A script that has been given nothing more makes only its own dispatches.
    pub fn run(self) -> Outcome {
        let pool = threads::pool(None, crate::STACK_BYTES).build().expect("threads can be started");
        pool.install(|| {
            let mut session = Session::new(self.options);
            let mut events = session.eval_file(&self.path);
            let has_run = events.iter().any(Event::is_dispatch);
            if Status::of(&events) == Status::Held
                && (!has_run || self.groups.is_some() || !self.steps.is_empty())
            {
                let [x, y, z] = self.groups.unwrap_or([1; 3]);
                events.extend(session.eval("<check>", &format!("{}(run :groups ({x} {y} {z}))", self.steps)));
                if self.groups.is_none() && Status::of(&events) == Status::Held {
                    events.extend(session.warn_of_too_few_groups("Check::groups").map(Event::Said));
                }
            }
            Outcome { session, events }
        })
    }
}

/// What came of a [`Check`]. It displays as the reports that `sxir check` would print.
#[must_use = "a fault is only reported by `assert_ok`"]
pub struct Outcome {
    session: Session,
    events: Vec<Event>,
}

impl Outcome {
    /// Whether it ran, with no fault, mismatch or failed expectation.
    pub fn is_ok(&self) -> bool {
        Status::of(&self.events) == Status::Held
    }

    /// Panics with the reports, unless it [is ok](Self::is_ok).
    #[track_caller]
    pub fn assert_ok(&self) {
        assert!(self.is_ok(), "\n{self}");
    }

    /// Warnings too.
    pub fn diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        self.events.iter().flat_map(Event::diagnostics)
    }

    /// One for each dispatch and each thing that was judged.
    pub fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        self.events
            .iter()
            .flat_map(|event| if let Event::Judged(verdicts, _) = event { &verdicts[..] } else { &[] })
    }

    /// The scalars that the reference left in a buffer or in one of its fields.
    ///
    /// # Panics
    ///
    /// If nothing has that name, or it holds another type.
    #[track_caller]
    pub fn values<T: Element>(&self, name: &str) -> Vec<T> {
        let scalars = self.session.contents(name).unwrap_or_else(|error| panic!("{}", error.message));
        let each = scalars.into_iter().map(|(ty, bits)| {
            assert!(ty == T::TYPE, "`{name}` holds {ty}, and not {}", T::TYPE);
            T::from_scalar(bits)
        });
        each.collect()
    }
}

impl Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.diagnostics().try_for_each(|said| {
            writeln!(
                f,
                "{}",
                Report::new(said, self.session.sources()).render(GraphicalTheme::unicode_nocolor())
            )
        })
    }
}
