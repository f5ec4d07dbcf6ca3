//! Which compiler is chosen and how it is run. Stand-ins take the place of dxc, which has no package for Linux.

use std::path::PathBuf;

use crate::cli::{Folder, Ran, finish};
use crate::harness::{Suite, tests, text_of};
use crate::workers::write_program;

pub fn add(suite: &mut Suite) {
    tests!(suite; dxc_is_preferred_for_hlsl, dxcs_shifted_registers_are_kept_apart, a_compiler_has_a_time_limit, a_missing_compiler_is_named);
    for (name, test) in [
        (
            "a_dxc_without_spirv_leads_to_the_next_compiler",
            a_dxc_without_spirv_leads_to_the_next_compiler as fn(),
        ),
        (
            "glsl_keeps_its_lines_whatever_precedes_the_version",
            glsl_keeps_its_lines_whatever_precedes_the_version,
        ),
        ("glsl_is_compiled_for_vulkan_1_1_by_default", glsl_is_compiled_for_vulkan_1_1_by_default),
    ] {
        suite.with(("glslang", suite.glslang), format!("imports::compilers::{name}"), move |()| test());
    }
    suite.with(("slangc", suite.slangc), "imports::compilers::slang_is_imported", |()| slang_is_imported());
}

/// A folder whose `bin` is the whole PATH.
pub struct Machine {
    pub folder: Folder,
}

impl Machine {
    /// A machine with those of `programs` that are really installed. `glslang` also stands for `glslangValidator`.
    pub fn with(programs: &[&str]) -> Self {
        let machine = Self { folder: Folder::new() };
        machine.folder.write("bin/.keep", "");
        let older_name = programs.contains(&"glslang").then_some(&"glslangValidator");
        for &program in programs.iter().chain(older_name) {
            if let Ok(real) = which::which(program) {
                std::os::unix::fs::symlink(real, machine.program(program)).expect("a link can be made");
            }
        }
        machine
    }

    fn program(&self, name: &str) -> PathBuf {
        self.folder.path("bin").join(name)
    }

    fn install(&self, name: &str, script: &str) {
        write_program(&self.program(name), &format!("#!/bin/sh\nPATH=/bin:/usr/bin\n{script}\n"));
    }

    pub fn sxir(&self, arguments: &str) -> Ran {
        let mut command = self.folder.command(arguments);
        command.env("PATH", self.folder.path("bin"));
        finish(command, "")
    }
}

/// It notes its arguments, and gives `ready.spv`, or else an error as dxc words it.
const DXC: &str = r#"echo "$@" > arguments
while [ "$1" != -Fo ]; do shift; done
cp ready.spv "$2" || { echo "$3:2:1: error: no good" >&2; exit 1; }"#;

fn dxc_is_preferred_for_hlsl() {
    let machine = Machine::with(&["slangc", "glslang"]);
    machine.install("dxc", DXC);
    machine.sxir("emit spirv saxpy.sexp -o ready.spv").says(0, &[]);
    machine.folder.write("k.hlsl", "first\nsecond\n");
    machine.sxir("import k.hlsl -D N=4").says(0, &["(kernel main :workgroup", "compiled by dxc"]);
    let arguments = text_of(machine.folder.path("arguments"));
    for wanted in ["-DN=4", "-spirv", "-T cs_6_6 -E main", "-fvk-use-dx-layout", "-fspv-target-env=vulkan1.1"]
    {
        assert!(arguments.contains(wanted), "{wanted} is not in {arguments}");
    }
    assert!(!arguments.contains("16bit"), "{arguments}");

    machine.folder.write("narrow.sexp", "(import \"k.hlsl\" :enable-16bit-types)");
    machine.sxir("verify narrow.sexp").says(0, &[]);
    assert!(text_of(machine.folder.path("arguments")).contains("-enable-16bit-types"));

    std::fs::remove_file(machine.folder.path("ready.spv")).expect("the file is there");
    machine.sxir("import k.hlsl").says(2, &["no good", "k.hlsl:2:", "compiler was dxc"]);
}

/// `pinned` stands for a `[[vk::binding(1)]]`, and the others for `t0`, `u0` and `u1`, shifted as dxc is told to.
fn dxcs_shifted_registers_are_kept_apart() {
    let machine = Machine::with(&[]);
    machine.install("dxc", DXC);
    machine.folder.write("k.hlsl", "");
    machine.folder.write(
        "ready.sexp",
        "(buffer a u32 :binding 2097152) (buffer b u32 :binding 3145728) (buffer c u32 :binding 3145729)
         (buffer pinned u32 :binding 1)
         (kernel main :workgroup 1 (store a 1) (store b 2) (store c 3) (store pinned 4))",
    );
    machine.sxir("emit spirv ready.sexp -o ready.spv").says(0, &[]);
    let bindings = ["%a Binding 0", "%pinned Binding 1", "%b Binding 2", "%c Binding 3"];
    machine.sxir("emit spvasm k.hlsl").says(0, &bindings);
    let arguments = text_of(machine.folder.path("arguments"));
    assert!(arguments.contains("-fvk-t-shift 2097152 all -fvk-u-shift 3145728 all"), "{arguments}");
}

fn a_dxc_without_spirv_leads_to_the_next_compiler() {
    let lacking = "echo 'dxc failed : SPIR-V CodeGen not available. Please recompile.' >&2; exit 1";
    for (others, exit, saying) in
        [(&["glslang"][..], 0, "compiled by glslang"), (&[], 3, "built without SPIR-V")]
    {
        let machine = Machine::with(others);
        machine.install("dxc", lacking);
        machine.folder.write("k.hlsl", text_of("examples/shaders/histogram.hlsl"));
        machine.sxir("import k.hlsl").says(exit, &[saying]);
    }
}

fn a_compiler_has_a_time_limit() {
    let machine = Machine::with(&[]);
    machine.install("glslang", "sleep 600");
    machine.folder.write("k.comp", "#version 450\n");
    machine.sxir("run k.comp --time-limit 0.2").says(3, &["`glslang` did not finish in 0.2 s"]);
}

fn a_missing_compiler_is_named() {
    let machine = Machine::with(&[]);
    for (name, wanted) in
        [("k.comp", "needs glslang"), ("k.hlsl", "dxc, slangc or glslang"), ("k.slang", "needs slangc")]
    {
        machine.folder.write(name, "");
        machine.sxir(&format!("import {name}")).says(3, &[wanted, "Vulkan SDK"]);
    }
}

fn glsl_keeps_its_lines_whatever_precedes_the_version() {
    let folder = Folder::new();
    folder.write("empty.glsl", "");
    for head in [
        "#version 450\n\n\n",
        "// #version 100\n/* a\n */ #version 450 core\n",
        "\n#  version 450 /* a\n*/\n",
        "#version 310 es\n\n\n",
        "#version 150\n\n\n",
    ] {
        folder.write("k.vert", format!("{head}#include \"empty.glsl\"\nvoid main() {{ missing = 1; }}\n"));
        folder.sxir("verify k.vert").says(2, &["k.vert:5:", "undeclared identifier"]);
    }
}

fn glsl_is_compiled_for_vulkan_1_1_by_default() {
    let shader = crate::shaders::imported("tests/shaders/references.comp".as_ref());
    assert_eq!(shader.original.words[1], 0x1_0300, "the version is SPIR-V 1.3");
}

fn slang_is_imported() {
    let folder = Folder::new();
    folder.write(
        "twice.slang",
        "module twice;\npublic T twice<T : IArithmetic>(T x) {\n    return x + x;\n}\n",
    );
    let shader = "import twice;\nStructuredBuffer<uint> x : register(t0);\nRWStructuredBuffer<uint> y : register(u0);\n\
        [shader(\"compute\")] [numthreads(2, 1, 1)]\nvoid doubled(uint i : SV_GroupIndex) {\n    y[i] = twice(x[i]);\n}\n";
    folder.write("k.slang", shader);
    folder.sxir("run k.slang --data x=3,4 --data y=0,0").says(0, &["(6 8)"]);
    folder.sxir("run k.slang --data x=3,4 --data y=0").says(1, &["fault::bounds", "k.slang:6:"]);
    folder.write("k.slang", shader.replace("x[i]", "z[i]"));
    folder.sxir("verify k.slang").says(2, &["k.slang:6:", "undefined identifier 'z'"]);
}
