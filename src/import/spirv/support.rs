//! The page that lists what can be imported, from the tables that decide it.

use std::fmt::{Debug, Write};

use sxir_emit::spelling;
use sxir_grammar::target::Feature;
use sxir_grammar::{Builtin, Dim, Mode, Op, Stage, TexelFormat, Word};

use super::binary::CAPABILITIES;
use super::constants::MOST_COMPUTED;
use super::document::{DECORATIONS, HINTS};
use super::extended::TRINARY;
use super::variable_pointers::MOST_INDICES;

/// The text of `docs/supported.md`.
pub fn support() -> String {
    let optional = Feature::ALL.iter().filter_map(|&feature| spelling::capability(feature));
    let positions = Op::ALL.iter().filter_map(|&op| spelling::position(op));
    let formats = TexelFormat::ALL.iter().filter(|format| format.is_declarable());
    let lists = [
        ("Capabilities", names(CAPABILITIES.iter().copied().chain(optional))),
        ("Execution models", names(Stage::ALL.iter().map(|&stage| spelling::stage(stage)))),
        (
            "Execution modes",
            names(Mode::ALL.iter().map(|&mode| spelling::mode(mode)))
                + ", and `LocalSize`, `LocalSizeId`, `OriginUpperLeft` and `FPFastMathDefault`",
        ),
        (
            "Built-ins",
            names(positions.chain(Builtin::ALL.iter().map(|&builtin| spelling::builtin(builtin))))
                + ", and `WorkgroupSize`",
        ),
        ("Decorations", names(DECORATIONS.iter())),
        ("Decorations that only make a promise or speak to a tool, and are dropped", names(HINTS.iter())),
        ("Image dimensions", names(Dim::ALL.iter().map(|&dim| spelling::dim(dim)))),
        ("Image formats", names(formats.map(|&format| spelling::format(format))) + ", and `Unknown`"),
    ];
    let mut text = format!(
        "# What can be imported

SPIR-V 1.0 to 1.6 for Vulkan, with either memory model, and with logical or physical storage buffer addressing. A
capability brings its instructions. Whatever is not on this page is refused by its SPIR-V name, with exit code 3.
The page is generated from the importer's tables: run `BLESS=1 cargo test` to write it again.

The extended instruction sets are `GLSL.std.450` and `{TRINARY}`. `NonSemantic` sets are dropped.

## Limits

- Only compute kernels run. The other stages are imported, verified, printed, optimised and emitted.
- Multisampled images and subpass inputs cannot be given data, so a kernel that has one does not run.
- A variable pointer is into a buffer or workgroup memory, and at most {MOST_INDICES} computed indices deep.
- An image or a sampler cannot be chosen by `OpSelect` or `OpPhi`, or kept in a variable. HLSL needs legalising first.
- An array that is too big for a value, or whose length is a specialization constant, can be loaded, copied and
  stored, but a function cannot return one.
- A computed specialization constant takes at most {MOST_COMPUTED} operations on composites, and one that gives a length
  uses only scalar integers and bools.
"
    );
    for (title, list) in lists {
        let _ = write!(text, "\n## {title}\n\n{list}.\n");
    }
    text
}

fn names(items: impl Iterator<Item = impl Debug>) -> String {
    let mut names = Vec::from_iter(items.map(|item| format!("`{item:?}`")));
    names.sort();
    names.dedup();
    names.join(", ")
}
