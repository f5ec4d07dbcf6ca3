//! Shaders of every language and stage are imported, read well, keep all that they said, and run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use sxir::grammar::print::{self, Style};
use sxir::grammar::target::{Environment, Target};
use sxir::grammar::{Op, Sources, Stage, Word};
use sxir::import::{self, Language, Shader};
use sxir::session::{Event, Mode, Options};

use crate::cli::{Folder, finish};
use crate::harness::{Suite, assemble, files, hold_file, render, scripts, tests, text_of};
use crate::programs::{mentions, only, round_trips};
use crate::snapshots::snapshot;

const FOLDERS: [&str; 2] = ["examples/shaders", "tests/shaders"];

fn shaders() -> impl Iterator<Item = PathBuf> {
    let endings = ["vert", "tesc", "tese", "geom", "frag", "comp", "hlsl", "wgsl", "spvasm"];
    FOLDERS.into_iter().flat_map(move |folder| files(folder, &endings))
}

pub fn add(suite: &mut Suite) {
    let glslang = ("glslang", suite.glslang);
    for path in shaders() {
        suite.with(glslang, format!("shaders::{}", path.display()), move |()| survives(&path));
    }
    for path in FOLDERS.into_iter().flat_map(scripts) {
        let (name, path) = (format!("shaders::{}", path.display()), &*path.leak());
        let checked = move |options| {
            let events = hold_file(path, options).1;
            assert!(events.iter().any(|event| matches!(event, Event::Held)), "the script expects nothing");
        };
        if suite.glslang.is_some() {
            suite.on_devices(&name, move |device| {
                [Mode::Check, Mode::Run].into_iter().for_each(|mode| checked(only(device.clone(), mode)))
            });
        }
        suite.with(
            ("glslang and ptxas", suite.glslang.and(suite.ptxas)),
            format!("{name}::ptxas"),
            move |()| assemble(hold_file(path, Options::default()).0.module()),
        );
    }
    for (name, test) in [
        ("every_graphics_operation_is_imported", every_graphics_operation_is_imported as fn()),
        ("includes_defines_and_entries_reach_the_compiler", includes_defines_and_entries_reach_the_compiler),
        ("reports_point_at_the_authors_lines", reports_point_at_the_authors_lines),
        ("what_is_not_supported_is_named", what_is_not_supported_is_named),
        ("float_freedom_is_kept", float_freedom_is_kept),
        ("a_starter_script_runs", a_starter_script_runs),
        ("how_a_shader_is_saved_changes_nothing", how_a_shader_is_saved_changes_nothing),
    ] {
        suite.with(glslang, format!("shaders::{name}"), move |()| test());
    }
    tests!(suite; a_missing_compiler_is_named, a_shader_runs_from_the_command_line, images_go_to_pictures_and_back);
    #[cfg(unix)]
    tests!(suite; dxc_is_preferred_for_hlsl);
}

fn imported(path: &Path) -> Shader {
    let (bytes, mut sources) = (text_of(path).into_bytes(), Sources::default());
    let language = Language::of(path, &bytes);
    import::file(path, bytes, language, &Default::default(), &mut sources)
        .unwrap_or_else(|errors| panic!("{}", render(&errors, &sources)))
}

fn survives(path: &Path) {
    let Shader { module, original } = imported(path);
    round_trips(&module, false);
    let ending = path.extension().expect("the shader has an ending").display();
    let text = print::module(&module, Style::Nested).expect("the module can be printed");
    snapshot(
        &Path::new("tests/shaders/imported").join(path.file_name().expect("it has a name")),
        &format!("-{ending}"),
        &text,
    );

    let target = Target::spirv(Environment::default());
    let ours = sxir::emit::spirv(&crate::harness::module(&text), &target).expect("the module can be emitted");
    if module.kernels().next().is_none() {
        let theirs =
            sxir::emit::Spirv::foreign(original.words.clone(), &target).expect("the original is valid");
        assert_eq!(facts(&ours.disassemble()), facts(&theirs.disassemble()));
    }
}

/// A graphics stage cannot be run, so it is held to saying the same to the pipeline as its original did.
fn facts(assembly: &str) -> BTreeSet<String> {
    let kept = [
        "OpEntryPoint",
        "OpExecutionMode",
        "OpDecorate",
        "OpMemberDecorate",
        "OpImage",
        "OpDPd",
        "OpFwidth",
        "OpKill",
        "OpTerminate",
        "OpDemote",
        "OpIsHelper",
        "OpEmit",
        "OpEndPrimitive",
        "OpControlBarrier",
    ];
    let facts = assembly.lines().filter_map(|line| {
        let words = Vec::from_iter(line.split_whitespace().filter(|word| !word.starts_with(['%', '='])));
        let is_fact = kept.iter().any(|start| words.first().is_some_and(|op| op.starts_with(start)));
        is_fact.then(|| words.join(" "))
    });
    facts.collect()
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

fn a_missing_compiler_is_named() {
    let folder = Folder::new();
    folder.write("k.comp", HEAD);
    let mut command = folder.command("import k.comp");
    command.env("PATH", folder.path("nowhere"));
    finish(command, "").says(3, &["needs glslang", "glslang-tools"]);
}

/// A stand-in takes dxc's place: it notes its arguments, and gives SPIR-V that is ready, or an error as dxc words it.
#[cfg(unix)]
fn dxc_is_preferred_for_hlsl() {
    let folder = Folder::new();
    folder.sxir("emit spirv saxpy.sexp -o ready.spv").says(0, &[]);
    folder.write("k.hlsl", "first\nsecond\n");
    let script = "#!/bin/sh\necho \"$@\" > arguments\nwhile [ \"$1\" != -Fo ]; do shift; done\ncp ready.spv \"$2\" || { echo \"$3:2:1: error: no good\" >&2; exit 1; }\n";
    crate::workers::write_program(&folder.path("dxc"), script);
    let import = || {
        let mut command = folder.command("import k.hlsl -D N=4");
        command.env("PATH", format!("{}:/bin:/usr/bin", folder.path("").display()));
        finish(command, "")
    };
    import().says(0, &["(kernel main :workgroup"]);
    let arguments = text_of(folder.path("arguments"));
    assert!(
        ["-DN=4", "-spirv", "-T cs_6_6 -E main"].iter().all(|wanted| arguments.contains(wanted)),
        "{arguments}"
    );
    std::fs::remove_file(folder.path("ready.spv")).expect("the file is there");
    import().says(2, &["no good", "k.hlsl:2:"]);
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
