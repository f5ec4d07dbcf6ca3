//! sxir: what must this GPU kernel compute, and when a device says otherwise, whose fault is it?
//!
//! ```text
//!  text ─── read ─┐                  ┌─ interp ─────────────────────── reference ─┐
//!                 ├─ Module ─ verify ┤                                            ├─ verdict
//!  shader ─ import┘                  └─ passes ─ emit ─ device worker ─ result ───┘
//! ```
//!
//! The language, the interpreter, the passes and the emitters are crates of their own, and do no I/O.
//! This one ties them together:
//!
//! - [`session`] evaluates forms, for a file and for the REPL alike. It returns data and never prints.
//! - [`import`] makes modules of shaders, and `amber` makes modules and steps of Amber's scripts.
//! - [`device`] finds Vulkan and CUDA devices. A driver only ever runs in a worker process.
//! - [`check`] judges a device against the reference, which always runs the module as it was written.
//! - [`fuzz`] makes kernels to check, and shrinks those that fail.
//! - [`outside`] runs someone else's pass, [`target`] reads a description of a target, and [`analysis`] draws a module.
//! - [`inspect`] is the debugger, the timeline, the profile and the pictures, and [`course`] the lessons.
//! - `formats` reads data files. `files`, `process`, `threads` and `memory` deal with the operating system.
//! - [`cli`] is the command line and the REPL. Nothing else prints, and only a worker process also exits.
//!
//! To check a shader from your own tests, start with [`Check`]. For anything else that a script can do, there is a session:
//!
//! ```
//! use sxir::session::{Options, Session, Status};
//!
//! let mut session = Session::new(Options::default());
//! let events = session.eval("example", "(func twice ((x u32)) u32 (* 2 x)) (expect (call twice 21) 42)");
//! assert_eq!(Status::of(&events), Status::Held);
//! ```

mod amber;
pub mod analysis;
pub mod check;
pub mod cli;
pub mod course;
pub mod device;
mod files;
mod formats;
pub mod fuzz;
pub mod import;
pub mod inspect;
mod library;
mod memory;
pub mod outside;
mod process;
pub mod session;
pub mod target;
mod threads;

pub use library::{Check, Element, Outcome};
pub use {sxir_emit as emit, sxir_grammar as grammar, sxir_interp as interp, sxir_passes as passes};

/// The stack that a thread needs for the deepest nesting that the language allows.
pub const STACK_BYTES: usize = 256 << 20;
