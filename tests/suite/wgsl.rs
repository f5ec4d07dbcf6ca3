//! WGSL shaders: their names, their faults and their safety on devices.

use std::sync::Arc;

use rspirv::spirv::{Op, SourceLanguage};
use spirv_tools::TargetEnv;
use spirv_tools::val::Validator;
use sxir::device::Device;
use sxir::grammar::Sources;
use sxir::grammar::target::Environment;
use sxir::import::{self, Language};
use sxir::session::Mode;

use crate::cli::Folder;
use crate::harness::{Suite, hold, hold_file, tests};
use crate::programs::only;

pub fn add(suite: &mut Suite) {
    tests!(suite;
        the_shaders_own_spirv_is_valid_for_vulkan,
        lets_keep_their_names,
        advice_is_in_wgsl,
        every_access_out_of_bounds_is_a_fault,
        emitted_code_stays_in_bounds,
        allowing_bounds_reads_zero_and_skips_writes,
    );
    suite.with(
        ("vulkan", suite.vulkan.clone()),
        "wgsl::workgroup_memory_reaches_the_device",
        reaches_the_device,
    );
    suite.with(("glslang", suite.glslang), "wgsl::advice_is_in_glsl", |()| advice_is_in_glsl());
    suite.with(("glslang", suite.glslang), "wgsl::advice_is_in_hlsl", |()| advice_is_in_hlsl());
    suite.with(
        ("vulkan", suite.vulkan.clone()),
        "wgsl::a_device_keeps_to_allowed_bounds",
        keeps_to_allowed_bounds,
    );
}

/// Its workgroup memory has the same types as its buffer and its local variables, and is copied whole.
const SHARED_TYPES: &str = "
struct Cell { count: u32, pair: array<vec2f, 2> }
@group(0) @binding(0) var<storage, read_write> cells: array<Cell, 4>;
var<workgroup> copies: array<Cell, 4>;
var<workgroup> marks: array<atomic<u32>, 4>;
@compute @workgroup_size(4)
fn main(@builtin(local_invocation_index) i: u32) {
    var cell = cells[i];
    cell.count = i + 1u;
    cell.pair[1].y = f32(i);
    copies[i] = cell;
    atomicAdd(&marks[3u - i], i);
    let all = workgroupUniformLoad(&copies);
    cells[i] = all[3u - i];
    cells[i].count += 10u * atomicLoad(&marks[i]);
}";

fn the_shaders_own_spirv_is_valid_for_vulkan() {
    for (minor, validator) in
        [(1, TargetEnv::Vulkan_1_1), (2, TargetEnv::Vulkan_1_2), (3, TargetEnv::Vulkan_1_3)]
    {
        let options = import::Options { environment: Some(Environment::vulkan(minor)), ..Default::default() };
        let imported = import::file(
            "k.wgsl".as_ref(),
            SHARED_TYPES.into(),
            Language::Wgsl,
            &options,
            &mut Sources::default(),
        );
        let words = &imported.expect("the shader is valid").original.words;
        spirv_tools::val::create(Some(validator)).validate(words, None).expect("its SPIR-V is valid");

        let module = rspirv::dr::load_words(words).expect("its SPIR-V can be read");
        let source = module.debug_string_source.iter().find(|inst| inst.class.opcode == Op::Source);
        let language = source.expect("it has its source").operands[0].unwrap_source_language();
        assert_eq!(language, SourceLanguage::Unknown, "older validation layers reject WGSL's own number");
    }
}

fn reaches_the_device(device: Arc<dyn Device>) {
    let folder = Folder::new();
    folder.write("k.wgsl", SHARED_TYPES);
    folder.write("k.sexp", "(import \"k.wgsl\") (run) (expect (load cells 0 :count) 34)");
    let (_, events) = hold_file(folder.path("k.sexp"), only(device, Mode::Check));
    let mut verdicts = events.iter().flat_map(|event| match event {
        sxir::session::Event::Judged(verdicts, _) => &verdicts[..],
        _ => &[],
    });
    let original = verdicts.find(|verdict| verdict.device.ends_with("/original"));
    assert_eq!(original.expect("the shader's own SPIR-V was run").word(), "same");
}

/// A shader of four invocations that runs `body`.
fn shader(body: &str) -> String {
    format!(
        "struct Counts {{ total: u32, each: array<atomic<u32>, 4> }}
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(0) @binding(2) var<storage, read_write> counts: Counts;
@group(0) @binding(3) var picture: texture_storage_2d<r32uint, read_write>;
var<workgroup> tile: array<u32, 4>;
fn twice(n: u32) -> u32 {{ let doubled = 2u * n; return doubled + n / 9u; }}
@compute @workgroup_size(4)
fn main(@builtin(local_invocation_index) i: u32) {{
{body}
}}"
    )
}

/// A script that runs `module`, with data for each of the globals that `body` names.
fn script(module: &str, body: &str) -> String {
    let data =
        [("x[", "(data x 1 2 3 4)"), ("y[", "(data y 9 9 9 9)"), ("picture", "(texels picture :size (4 1))")];
    let given = data.into_iter().filter(|(name, _)| body.contains(name)).map(|(_, step)| step);
    format!("{module} {} (run)", Vec::from_iter(given).join(" "))
}

fn folder_with(body: &str) -> Folder {
    let folder = Folder::new();
    folder.write("k.wgsl", shader(body));
    folder.write("k.sexp", script("(import \"k.wgsl\")", body));
    folder
}

fn lets_keep_their_names() {
    let folder = folder_with(
        "let mirrored = 3u - i;
         let loaded = x[mirrored];
         let ticket = atomicAdd(&counts.each[0], 1u);
         let one = 1u;
         let pointer = &y[i];
         for (var k = 0u; k < 2u; k++) { let inner = twice(loaded + k); *pointer += inner * ticket + one; }",
    );
    let imported = folder.sxir("import k.wgsl");
    imported
        .says(0, &["(let mirrored (- 3 i))", "(let loaded ", "(let ticket ", "(let inner ", "(let doubled "]);
    assert!(!imported.out.contains("let_") && !imported.out.contains("let-"), "{imported:?}");
}

fn advice_is_in_wgsl() {
    for (body, advice) in [
        ("tile[i] = i; y[i] = tile[3u - i];", "`workgroupBarrier()`"),
        ("y[i] = i; workgroupBarrier(); tile[i] = y[3u - i];", "`storageBarrier()`"),
        (
            "textureStore(picture, vec2(i, 0u), vec4(i)); y[i] = textureLoad(picture, vec2(3u - i, 0u)).x;",
            "`textureBarrier()`",
        ),
        ("if i < 2u { storageBarrier(); } y[i] = i;", "`storageBarrier()`"),
    ] {
        let ran = folder_with(body).sxir("run k.sexp");
        ran.says(1, &[advice]);
        assert!(!ran.err.contains("GLSL") && !ran.err.contains("`(barrier)`"), "{ran:?}");
    }
}

fn advice_is_in_glsl() {
    let folder = Folder::new();
    for (body, fault, advice) in [
        ("y[i] = i; barrier(); tile[i] = y[3 - i];", "fault::race", "`memoryBarrierBuffer(); barrier();`"),
        ("y[i] = tile[i];", "fault::uninit", "`barrier()`"),
    ] {
        let shader = format!(
            "#version 450\nlayout(local_size_x = 4) in; layout(binding = 0) buffer B {{ uint y[4]; }}; shared uint tile[4];
             void main() {{ uint i = gl_LocalInvocationIndex; {body} }}"
        );
        folder.write("k.comp", shader);
        folder.sxir("run k.comp").says(1, &[fault, advice]);
    }
}

fn advice_is_in_hlsl() {
    let folder = Folder::new();
    let shader = "groupshared uint tile[4];
        struct Four { uint each[4]; };
        RWStructuredBuffer<Four> y : register(u0);
        [numthreads(4, 1, 1)]
        void main(uint i : SV_GroupIndex) { tile[i] = i; y[0].each[i] = tile[3 - i]; }";
    folder.write("k.hlsl", shader);
    folder
        .sxir("run k.hlsl --data y=0,0,0,0")
        .says(1, &["fault::race", "`GroupMemoryBarrierWithGroupSync()`"]);
}

/// In each of these, the last invocation is one element too far.
const OUT_OF_BOUNDS: [&str; 10] = [
    "y[i] = x[i + 1u];",
    "if i == 3u { y[i + 1u] = 1u; }",
    "y[i] = x[2 - i32(i)];",
    "y[i] = i; atomicAdd(&counts.each[i + 1u], 1u);",
    "y[i] = tile[i + 1u];",
    "var local: array<u32, 4>; local[i + 1u] = 5u; y[i] = local[0];",
    "let value = array(i, 2u, 3u, 4u); y[i] = value[i + 1u];",
    "y[i] = vec4(i)[i + 1u];",
    "y[i] = textureLoad(picture, vec2(i + 1u, 0u)).x;",
    "y[i] = i; textureStore(picture, vec2(i + 1u, 0u), vec4(i));",
];

fn every_access_out_of_bounds_is_a_fault() {
    for body in OUT_OF_BOUNDS {
        folder_with(body).sxir("run k.sexp").says(1, &["fault::bounds", "k.wgsl:10:", "invocation 3 "]);
    }
}

/// The emitted SPIR-V is imported and run, so the reference would report any access that it has out of bounds.
fn emitted_code_stays_in_bounds() {
    for body in OUT_OF_BOUNDS {
        let folder = folder_with(body);
        folder.sxir("opt k.wgsl -o optimised.sexp").says(0, &[]);
        folder.sxir("emit spirv optimised.sexp -o k.spv").says(0, &[]);
        folder.write("emitted.sexp", script("(import \"k.spv\")", body));
        folder.sxir("run emitted.sexp").says(0, &[]);
    }
}

fn allowing_bounds_reads_zero_and_skips_writes() {
    for body in OUT_OF_BOUNDS {
        folder_with(body)
            .sxir("check k.sexp --on cpu --allow bounds")
            .says(0, &["fault::bounds", "k.wgsl:10:"]);
    }
    let folder = Folder::new();
    let script = "(buffer x (array u32)) (buffer y (array u32 4))
        (kernel main :workgroup 8 (let i (local-index)) (store y i (+ 10 (load x (+ i 1)))))
        (data x 1 2 3 4) (set :allow (bounds)) (run) (expect y 12 13 14 10)";
    folder.write("k.sexp", script);
    folder.sxir("run k.sexp").says(0, &["fault::bounds", "1 of 1"]);
    folder.write("k.sexp", script.replace("(set :allow (bounds))", ""));
    folder.sxir("run k.sexp").says(1, &["fault::bounds"]);
}

fn keeps_to_allowed_bounds(device: Arc<dyn Device>) {
    let script = "(buffer x (array u32)) (buffer y (array u32 4))
        (kernel main :workgroup 8 (let i (local-index)) (store y (* i i i) (+ 10 (load x (* i 1000000)))))
        (data x 1 2 3 4) (set :allow (bounds)) (run) (expect y 11 10 0 0)";
    for mode in [Mode::Run, Mode::Check] {
        hold(script, only(device.clone(), mode));
    }
}
