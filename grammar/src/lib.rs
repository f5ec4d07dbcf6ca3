//! The sxir language: its types, operations and IR, and the way between IR and text.
//!
//! Text goes through [`syntax`] to forms, through [`read`] to a [`Module`], and back through
//! [`print`](mod@print). [`verify()`] says whether a module is well formed, and everything downstream may assume
//! that it is. Nothing here does I/O or, but for the integer formulas of constants, knows what an
//! operation computes.

mod builder;
mod calls;
mod derivative;
mod diagnostic;
mod formula;
mod image;
mod ir;
mod layout;
pub mod limits;
pub mod number;
mod op;
pub mod print;
pub mod read;
mod report;
mod shape;
mod source;
mod stage;
mod storage;
pub mod syntax;
pub mod target;
mod types;
pub mod typing;
mod uniformity;
mod verify;
mod words;

pub use builder::Builder;
pub use derivative::{Derivative, Direction};
pub use diagnostic::{Diagnostic, FaultCode, Severity, closest, count, list_of, quoted};
pub use image::{Dim, Encoding, Extra, Handle, Image, TexelFormat, Usage};
pub use ir::*;
pub use layout::{Explicit, ExplicitId, Layout, Member};
pub use op::{Effect, Group, Op, OpInfo, Options};
pub use report::{Report, printable};
pub use shape::{Run, Shape};
pub use source::{SourceId, Sources, Span};
pub use stage::*;
pub use types::*;
pub use uniformity::Uniformity;
pub use verify::{verify, verify_calls, verify_sizes, warnings};
pub use words::Word;
