//! Shaders of every language and stage are imported, read well, keep all that they said, and run.

mod interface;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use sxir::device::Device;
use sxir::grammar::print::{self, Style};
use sxir::grammar::target::{Environment, Target};
use sxir::grammar::{Op, Sources, Stage, Word};
use sxir::import::{self, Language, Shader};
use sxir::session::{Event, Mode, Options};

use crate::cli::{Folder, finish};
use crate::harness::{Suite, assemble, files, hold, hold_file, render, scripts, tests, text_of};
use crate::programs::{mentions, only, round_trips};
use crate::snapshots::snapshot;

const FOLDERS: [&str; 2] = ["examples/shaders", "tests/shaders"];

fn shaders() -> impl Iterator<Item = PathBuf> {
    let endings = ["vert", "tesc", "tese", "geom", "frag", "comp", "hlsl", "wgsl", "spvasm"];
    FOLDERS.into_iter().flat_map(move |folder| files(folder, &endings))
}

/// The snapshots of GLSL show what this major version of glslang makes. Other versions order and name things differently.
const SNAPSHOT_GLSLANG: &str = "16";

pub fn add(suite: &mut Suite) {
    let glslang = ("glslang", suite.glslang);
    let snapshot_glslang = ("glslang 16", has_snapshot_glslang().then_some(()));
    for path in shaders() {
        let name = format!("shaders::{}", path.display());
        let path = &*path.leak();
        suite.with(("glslang", compiler_for(path, suite)), &name, move |()| survives(path));
        let name = format!("{name}::snapshot");
        match Language::of_name(path) {
            Some(Language::Glsl) => suite.with(snapshot_glslang, name, move |()| reads_well(path)),
            // Which compiler reads HLSL depends on the machine.
            Some(Language::Hlsl) => {}
            _ => suite.test(name, move || reads_well(path)),
        }
    }
    for path in FOLDERS.into_iter().flat_map(scripts) {
        add_script(suite, path.leak());
    }
    for (name, test) in [
        ("every_graphics_operation_is_imported", every_graphics_operation_is_imported as fn()),
        ("includes_defines_and_entries_reach_the_compiler", includes_defines_and_entries_reach_the_compiler),
        ("reports_point_at_the_authors_lines", reports_point_at_the_authors_lines),
        ("what_is_not_supported_is_named", what_is_not_supported_is_named),
        ("float_freedom_is_kept", float_freedom_is_kept),
        ("a_starter_script_runs", a_starter_script_runs),
        ("a_vertex_shaders_arithmetic_is_kept", a_vertex_shaders_arithmetic_is_kept),
        ("how_a_shader_is_saved_changes_nothing", how_a_shader_is_saved_changes_nothing),
    ] {
        suite.with(glslang, format!("shaders::{name}"), move |()| test());
    }
    tests!(suite;
        a_shader_runs_from_the_command_line,
        images_go_to_pictures_and_back,
        wgsl_has_several_entries,
        errors_in_wgsl_and_assembly_are_located,
    );
}

/// Whether the compiler that a shader needs is here. WGSL and assembly need none.
fn compiler_for(shader: &Path, suite: &Suite) -> Option<()> {
    match Language::of_name(shader) {
        Some(Language::Glsl) => suite.glslang,
        Some(Language::Hlsl) => suite.glslang.or(suite.slangc),
        _ => Some(()),
    }
}

/// glslang's first line is, for example, `Glslang Version: 11:16.6.0`.
fn has_snapshot_glslang() -> bool {
    Command::new("glslang").arg("--version").output().is_ok_and(|output| {
        let text = String::from_utf8_lossy(&output.stdout);
        let version = text.lines().next().and_then(|line| line.rsplit(':').next());
        version.and_then(|version| version.split('.').next()) == Some(SNAPSHOT_GLSLANG)
    })
}

/// Runs a script that imports a shader: on the reference, on each device, and through ptxas.
fn add_script(suite: &mut Suite, path: &'static Path) {
    let text = text_of(path);
    let shader = text.split('"').nth(1).expect("the script starts by importing a shader");
    let compiler = compiler_for(shader.as_ref(), suite);
    let name = format!("shaders::{}", path.display());
    let holds = move |options| {
        let events = hold_file(path, options).1;
        assert!(events.iter().any(|event| matches!(event, Event::Held)), "the script expects nothing");
    };
    let agrees = move |device: Arc<dyn Device>| {
        holds(only(device.clone(), Mode::Check));
        holds(only(device, Mode::Run));
    };
    suite.with(("glslang", compiler), format!("{name}::cpu"), move |()| holds(Options::default()));
    crate::amber::on_devices(suite, &name, compiler, &text_of(path), agrees);
    let ptxas = if compiler.is_some() { ("ptxas", suite.ptxas) } else { ("glslang", None) };
    suite.with(ptxas, format!("{name}::ptxas"), move |()| {
        assemble(hold_file(path, Options::default()).0.module())
    });
}

pub fn imported(path: &Path) -> Shader {
    let (bytes, mut sources) = (text_of(path).into_bytes(), Sources::default());
    let language = Language::of(path, &bytes);
    import::file(path, bytes, language, &Default::default(), &mut sources)
        .unwrap_or_else(|errors| panic!("{}", render(&errors, &sources)))
}

fn printed(shader: &Shader) -> String {
    print::module(&shader.module, Style::Nested).expect("the module can be printed")
}

fn reads_well(path: &Path) {
    let ending = path.extension().expect("the shader has an ending").display();
    let name = Path::new("tests/shaders/imported").join(path.file_name().expect("it has a name"));
    snapshot(&name, &format!("-{ending}"), &printed(&imported(path)));
}

/// A graphics stage cannot be run, so it must say the same to its pipeline as its original did.
fn survives(path: &Path) {
    let shader = imported(path);
    round_trips(&shader.module, false);
    let words = emitted(&printed(&shader));
    if shader.module.kernels().next().is_none() {
        assert_eq!(interface::describe(&words), interface::describe(&shader.original.words));
    }
}

fn emitted(text: &str) -> Vec<u32> {
    let target = Target::spirv(Environment::default());
    sxir::emit::spirv(&crate::harness::module(text), &target).expect("the module can be emitted").words
}

/// A vertex shader is imported, emitted and imported again. It then runs as a kernel, with buffers for its inputs and outputs.
fn a_vertex_shaders_arithmetic_is_kept() {
    let folder = Folder::new();
    folder.write(
        "k.vert",
        "#version 450
         layout(location = 0) in vec2 a;
         layout(location = 1) in vec2 b;
         layout(location = 0) out vec2 turned;
         layout(location = 1) out float mixed;
         void main() { turned = mat2(0, 1, -1, 0) * (a - b); mixed = a.x > b.x ? a.y / b.y : 0.0; }",
    );
    folder.sxir("emit spirv k.vert -o k.spv").says(0, &[]);
    let mut kernel = folder.sxir("import k.spv").out;
    for (vertex, compute) in [
        ("(input ", "(buffer "),
        ("(output ", "(buffer "),
        (" :location 0", ""),
        (" :location 1", ""),
        ("(shader main :stage vertex", "(kernel main :workgroup 1"),
    ] {
        kernel = kernel.replace(vertex, compute);
    }
    let steps = "(data a 5 12) (data b 2 4) (run) (expect turned -8 3) (expect mixed 3)";
    let events = hold(&format!("{kernel} {steps}"), Options::default()).1;
    assert_eq!(events.iter().filter(|event| matches!(event, Event::Held)).count(), 2);
}

fn every_graphics_operation_is_imported() {
    let modules = Vec::from_iter(shaders().map(|path| imported(&path).module));
    let texts = String::from_iter(modules.iter().flat_map(|module| print::module(module, Style::Nested)));
    let graphics = Op::ALL.iter().filter(|op| op.stages().is_some_and(|own| own != [Stage::Compute]));
    assert_eq!(graphics.chain([&Op::ImageSamples]).find(|&&op| !mentions(&texts, op)), None);
    let stages = Vec::from_iter(
        modules.iter().flat_map(|module| module.entries().map(|entry| module.entry(entry).stage)),
    );
    assert_eq!(Stage::ALL.iter().find(|stage| !stages.contains(stage)), None);
}

const HEAD: &str = "#version 450\nlayout(binding = 0) buffer Out { uint out_[]; };\n";

fn includes_defines_and_entries_reach_the_compiler() {
    let folder = Folder::new();
    folder.write("my shaders/near.glsl", "const uint NEAR = 1;\n");
    folder.write("far/far.glsl", "const uint FAR = 20;\n");
    let body =
        "#include \"near.glsl\"\n#include \"far.glsl\"\nvoid fill() { out_[0] = NEAR + FAR + GIVEN; }\n";
    folder.write("my shaders/k.comp", format!("{HEAD}{body}"));
    let mut command = folder.command("run -I far -D GIVEN=300 --entry fill --data out_=0");
    command.arg("my shaders/k.comp");
    finish(command, "").says(0, &["(321)"]);

    folder.write("two.hlsl", "RWBuffer<uint> o;\n[numthreads(1,1,1)] void a() { o[0] = 1; }\n[numthreads(2,1,1)] void b() { o[0] = 2; }\n");
    folder.sxir("import two.hlsl --entry b").says(0, &["(kernel b :workgroup 2"]);
}

fn wgsl_has_several_entries() {
    let folder = Folder::new();
    folder.write("g.wgsl", text_of("tests/shaders/guarantees.wgsl"));
    folder.sxir("import g.wgsl").says(0, &["(kernel defined", "(kernel other"]);
    folder.sxir("import g.wgsl --entry othre").says(2, &["did you mean `other`?"]);
}

fn reports_point_at_the_authors_lines() {
    let folder = Folder::new();
    folder.write("put.glsl", "void put(uint i) {\n    out_[i] = 1;\n}\n");
    folder.write("k.comp", format!("{HEAD}#include \"put.glsl\"\nvoid main() {{ put(5); }}\n"));
    folder.sxir("run k.comp --data out_=0").says(1, &["fault::bounds", "put.glsl:2:", "out_[i] = 1;"]);
    folder.sxir("import k.comp --lines").says(0, &["put.glsl:2: out_[i] = 1;"]);
    folder.write("put.glsl", "void put(uint i) {\n    out_[j] = 1;\n}\n");
    folder.sxir("verify k.comp").says(2, &["put.glsl:2:", "undeclared identifier"]);
}

fn errors_in_wgsl_and_assembly_are_located() {
    let folder = Folder::new();
    folder.write("k.wgsl", "@compute @workgroup_size(1)\nfn main() { let x = y; }\n");
    folder.sxir("verify k.wgsl").says(2, &["k.wgsl:2:21"]);
    for (right, wrong) in [("OpIAdd", "OpIAd"), ("%count %one", "%count %is_even")] {
        folder.write("k.spvasm", text_of("tests/shaders/pointers.spvasm").replace(right, wrong));
        folder.sxir("verify k.spvasm").says(2, &["k.spvasm:46:"]);
    }
}

fn what_is_not_supported_is_named() {
    let folder = Folder::new();
    folder.write("clock.comp", format!("{HEAD}#extension GL_EXT_shader_realtime_clock : require\nvoid main() {{ out_[0] = clockRealtime2x32EXT().x; }}\n"));
    folder.sxir("import clock.comp").says(3, &["capability `ShaderClockKHR`"]);
    folder.write("lit.frag", text_of("examples/shaders/lit.frag"));
    for command in ["run lit.frag", "check lit.frag", "emit ptx lit.frag"] {
        folder.sxir(command).says(3, &["fragment"]);
    }
}

fn float_freedom_is_kept() {
    let folder = Folder::new();
    let body = "void main() { precise float p = f[0] * f[1]; a = p; b = f[4] + f[5] - f[6]; }";
    folder.write(
        "k.comp",
        format!("#version 450\nlayout(binding = 0) buffer F {{ float f[]; }};\nshared float a, b;\n{body}"),
    );
    folder.sxir("import k.comp").says(0, &["(module k :floats fast", "(load f 1) :floats strict)"]);
    assert_eq!(folder.sxir("emit spvasm k.comp").out.matches("NoContraction").count(), 1);
}

fn a_starter_script_runs() {
    let folder = Folder::new();
    for name in ["matvec.comp", "blocks.glsl"] {
        folder.write(&format!("in/{name}"), text_of(format!("examples/shaders/{name}")));
    }
    folder.write("out/.keep", "");
    folder.sxir("starter in/matvec.comp -D BLOCK=2 -o out/start.sexp").says(0, &[]);
    let text = text_of(folder.path("out/start.sexp"));
    snapshot("tests/shaders/imported/starter.sexp".as_ref(), "", &text);
    folder.sxir("check out/start.sexp --on cpu").says(0, &["round-trip  same"]);
    folder.sxir("fmt --check out/start.sexp").says(0, &[]);
}

fn how_a_shader_is_saved_changes_nothing() {
    let folder = Folder::new();
    for path in [
        "examples/shaders/lit.frag",
        "examples/shaders/histogram.hlsl",
        "examples/shaders/collatz.wgsl",
        "tests/shaders/pointers.spvasm",
    ] {
        let (clean, name) = (text_of(path), path.rsplit('/').next().expect("it has a name"));
        let converted = |text: &str| {
            folder.write(name, text);
            let ran = folder.sxir(&format!("import {name}"));
            (ran.exit, ran.out)
        };
        for variant in [clean.replace('\n', "\r\n"), format!("\u{feff}{clean}"), clean.replace("    ", "\t")]
        {
            assert_eq!(converted(&variant), (0, converted(&clean).1), "{variant:?}");
        }
    }
}

fn a_shader_runs_from_the_command_line() {
    let folder = Folder::new();
    folder.write("collatz.wgsl", text_of("examples/shaders/collatz.wgsl"));
    folder.sxir("run collatz.wgsl").says(2, &["`numbers` has no data", "--data NAME=VALUES"]);
    folder.sxir("run collatz.wgsl --data numbers=3,27 --save numbers=steps.npy").says(0, &[]);
    folder.sxir("emit spirv collatz.wgsl -o collatz.spv").says(0, &[]);
    folder.sxir("run collatz.spv --data numbers=steps.npy --groups 2").says(0, &["(16 69)"]);
    folder.piped("", "(import \"collatz.spv\")\n(data numbers 6)\n(run)\nnumbers").says(0, &["(8)"]);
}

fn images_go_to_pictures_and_back() {
    let folder = Folder::new();
    let module = "(image picture 2d rgba8) (kernel main :workgroup 2
        (let at (vector (i32 (local-index)) 0)) (image-write picture at (- 1.0 (image-read picture at))))";
    folder.write("invert.sexp", module);
    folder
        .piped(
            "run -",
            &format!(
                "{module} (texels picture :size (2 1) 0 10 20 30 40 50 60 70) (save picture \"in.png\")"
            ),
        )
        .says(0, &[]);
    folder.sxir("run invert.sexp --data picture=in.png --save picture=out.png").says(0, &[]);
    let expect = "(texels t (file \"out.png\")) (expect t 255 245 235 225 215 205 195 185)";
    folder.piped("run -", expect).says(0, &["1 of 1"]);
    folder.piped("run -", "(texels t (file \"out.png\")) (expect t (file \"in.png\"))").says(1, &[]);
    folder.write("out.png", "no picture");
    folder.piped("run -", expect).says(2, &["out.png"]);
}
