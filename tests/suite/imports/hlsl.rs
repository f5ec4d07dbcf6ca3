//! HLSL means the same with each compiler, or is refused by name.

use super::compilers::Machine;
use crate::harness::{Suite, text_of};

pub fn add(suite: &mut Suite) {
    for (compiler, found) in [("slangc", suite.slangc), ("glslang", suite.glslang)] {
        for (name, test) in [
            ("operators_and_intrinsics", operators_and_intrinsics as fn(&str)),
            ("layouts_are_direct3ds", layouts_are_direct3ds),
            ("registers_are_kept_apart", registers_are_kept_apart),
            ("naming_a_16bit_type_narrows_half", naming_a_16bit_type_narrows_half),
            ("reports_point_into_includes", reports_point_into_includes),
            ("includes_may_be_written_on_windows", includes_may_be_written_on_windows),
            ("pack_matrix_is_obeyed", pack_matrix_is_obeyed),
        ] {
            suite.with((compiler, found), format!("imports::hlsl::{compiler}::{name}"), move |()| {
                test(compiler)
            });
        }
    }
    for (name, test) in [
        ("the_parsers_mistakes_are_avoided", the_parsers_mistakes_are_avoided as fn()),
        ("what_cannot_be_corrected_is_refused", what_cannot_be_corrected_is_refused),
        ("invalid_output_is_not_the_authors_error", invalid_output_is_not_the_authors_error),
        ("resources_in_variables_are_legalised", resources_in_variables_are_legalised),
        ("thin_matrices_keep_their_layout", thin_matrices_keep_their_layout),
        ("amber_has_its_own_conventions", amber_has_its_own_conventions),
    ] {
        suite.with(("glslang", suite.glslang), format!("imports::hlsl::glslang::{name}"), move |()| test());
    }
    suite.with(("slangc", suite.slangc), "imports::hlsl::slangc::slangs_meanings_are_avoided", |()| {
        slangs_meanings_are_avoided()
    });
    let both = ("slangc and glslang", suite.slangc.and(suite.glslang));
    suite.with(both, "imports::hlsl::glslang_takes_what_slangc_cannot", |()| {
        glslang_takes_what_slangc_cannot()
    });
}

/// Runs a shader that uses `expect.h`, after the steps in `data`. Each of its expectations must be reached, and must hold.
fn holds(compiler: &str, shader: &str, data: &str) {
    let machine = Machine::with(&[compiler]);
    machine.folder.write("expect.h", text_of("tests/shaders/hlsl/expect.h"));
    machine.folder.write("k.hlsl", shader);
    let count = shader.matches("EXPECT(").count();
    let script = format!(
        "(import \"k.hlsl\") (data failures (zeros 64)) (data checked 0) {data}
         (run) (expect failures (zeros 64)) (expect checked {count})"
    );
    machine.folder.write("k.sexp", script);
    machine
        .sxir("check k.sexp --on cpu")
        .says(0, &["2 of 2", "round-trip  same", &format!("compiled by {compiler}")]);
}

fn operators_and_intrinsics(compiler: &str) {
    let data = "(data numbers 0 1 3 4294967295) (data bytes (zeros 4))";
    holds(compiler, &text_of("tests/shaders/hlsl/meaning.hlsl"), data);
}

fn layouts_are_direct3ds(compiler: &str) {
    let data = "(memory floats (array f32) (iota 34)) (bind particles floats)
        (bind points (view floats :size 24)) (bind Settings (view floats :size 64))";
    holds(compiler, &text_of("tests/shaders/hlsl/layout.hlsl"), data);
}

fn registers_are_kept_apart(compiler: &str) {
    let shader = "#include \"expect.h\"
        #define BINDING(n) [[vk::binding(n)]]
        StructuredBuffer<uint> a : register(t0);
        StructuredBuffer<uint> b : register(t0, space1);
        RWStructuredBuffer<uint> c : register(u0, space1);
        cbuffer D : register(b0) { uint d; uint unused; };
        BINDING(1) RWStructuredBuffer<uint> pinned;
        BINDING(1) StructuredBuffer<float> alias;
        [numthreads(1, 1, 1)] void main() {
            EXPECT(a[0] == 1 && b[0] == 2 && c[0] == 3 && d == 4);
            EXPECT(pinned[0] == 0x3f800000 && alias[0] == 1);
        }";
    holds(compiler, shader, "(data a 1) (data b 2) (data c 3) (data D 4 0) (data pinned 0x3f800000)");

    // A `[[vk::binding]]` keeps its number, and so do registers that do not meet.
    let machine = Machine::with(&[compiler]);
    machine.folder.write("expect.h", text_of("tests/shaders/hlsl/expect.h"));
    machine.folder.write("k.hlsl", shader);
    machine.sxir("emit spvasm k.hlsl").says(0, &["%pinned Binding 1", "%b DescriptorSet 1"]);
    machine.folder.write("k.hlsl", text_of("examples/shaders/histogram.hlsl"));
    machine.sxir("emit spvasm k.hlsl").says(0, &["%keys Binding 0", "%counts Binding 1", " Binding 2"]);
}

fn naming_a_16bit_type_narrows_half(compiler: &str) {
    let machine = Machine::with(&[compiler]);
    let shader =
        "RWStructuredBuffer<half> v;\n[numthreads(1, 1, 1)] void main() { TYPE x = v[0]; v[0] = x * x; }";
    machine.folder.write("k.hlsl", shader);
    machine.sxir("import k.hlsl -D TYPE=half").says(0, &["(buffer v (array f32)"]);
    machine.sxir("import k.hlsl -D TYPE=half --enable-16bit-types").says(0, &["(buffer v (array f16)"]);
    machine.sxir("import k.hlsl -D TYPE=float16_t").says(0, &["(buffer v (array f16)"]);
}

fn reports_point_into_includes(compiler: &str) {
    let machine = Machine::with(&[compiler]);
    let put = "void put(uint i) {\n    o[i] = sign(2.0 * i);\n}\n";
    machine.folder.write("put.h", put);
    let shader = "RWStructuredBuffer<uint> o;\n#include \"put.h\"\n[numthreads(1, 1, 1)] void main() {\n    put(o[1]);\n}\n";
    machine.folder.write("k.hlsl", shader);
    machine.sxir("run k.hlsl --data o=0").says(1, &["fault::bounds", "k.hlsl:4:", "put(o[1]);"]);
    machine.sxir("run k.hlsl --data o=0,5").says(1, &["fault::bounds", "put.h:2:", "o[i] = sign"]);
    machine.folder.write("put.h", put.replace("o[i]", "o[j]"));
    machine.sxir("verify k.hlsl").says(2, &["put.h:2:", &format!("compiler was {compiler}")]);
}

/// The header has a byte order mark, CRLF and `#pragma once`, and is included twice by different paths.
fn includes_may_be_written_on_windows(compiler: &str) {
    let machine = Machine::with(&[compiler]);
    let header = "\u{feff}#pragma once\r\nRWStructuredBuffer<uint> o;\r\nvoid put(uint i) { o[i] = 7; }\r\n";
    machine.folder.write("lib/put.h", header);
    machine.folder.write("lib/all.h", "#include \"put.h\"");
    let shader = "\u{feff}#include \"lib/all.h\"\r\n#include \"lib/put.h\"\r\n[numthreads(1, 1, 1)] void main() { put(o[0]); }";
    machine.folder.write("k.hlsl", shader);
    machine.sxir("run k.hlsl --data o=0").says(0, &["(7)"]);
    machine.sxir("run k.hlsl --data o=5").says(1, &["fault::bounds", "put.h:3:", "k.hlsl:3:"]);
}

fn pack_matrix_is_obeyed(compiler: &str) {
    let shader = "#pragma pack_matrix(row_major)
        #include \"expect.h\"
        cbuffer Settings { float4x4 m; float last; };
        [numthreads(1, 1, 1)] void main() { EXPECT(m[1][2] == 6 && last == 16); }";
    holds(compiler, shader, "(memory floats (array f32) (iota 20)) (bind Settings floats)");
}

fn thin_matrices_keep_their_layout() {
    let shader = "#include \"expect.h\"
        cbuffer Settings { float1x1 a; float1x2 b; float2x1 c; row_major float1x2 d; row_major float2x1 e; float1 last; };
        [numthreads(1, 1, 1)] void main() {
            EXPECT(b[0][1] == 8 && d[0][1] == 17 && last == 25);
        }";
    holds("glslang", shader, "(memory floats (array f32) (iota 28)) (bind Settings floats)");
}

fn slangs_meanings_are_avoided() {
    let shader = "#include \"expect.h\"
        [numthreads(1, 1, 1)] void main() {
            bool2 yes = checked[0] == 0;
            EXPECT(~yes.x == -2 && (~yes).y == -2 && ~0 >> 1 == -1);
        }";
    holds("slangc", shader, "");

    let machine = Machine::with(&["slangc"]);
    for (line, saying) in [
        ("static Pair ones = (Pair)1;", "struct `Pair`"),
        ("Pair splat(int x) { return (Pair)x; }", "struct `Pair`"),
        ("int scale(int i, float f) { i *= 2 * f; return i; }", "compound assignment"),
        ("#pragma pack_matrix(row_major)", "pack_matrix"),
    ] {
        let shader =
            format!("struct Pair {{ int a, b; }};\n{line}\n[numthreads(1, 1, 1)] void main() {{}}\n");
        machine.folder.write("k.hlsl", shader);
        machine.sxir("import k.hlsl").says(3, &["slangc", saying, "k.hlsl:2:"]);
    }
}

fn the_parsers_mistakes_are_avoided() {
    let shader = "#include \"expect.h\"
        float3 lit(float3 colour) { return 2 * colour; }
        [numthreads(1, 1, 1)] void main() {
            int unscaled = 3, scaled = unscaled;
            scaled *= 2.5;
            EXPECT(scaled == 7);
            struct Tally { int counts[2]; } tally;
            tally.counts[scaled - 6] = 3;
            tally.counts[scaled - 6] *= 1.5;
            EXPECT(tally.counts[1] == 4);
            EXPECT(7.5 % 2.0 == 1.5);
            float sign = -2147483648;
            EXPECT(sign < 0 && lit(1).x == 2);
            const float SCALE = 2.5f;
            int lengths[(int)(SCALE * 2.0f)] = { 1, 2, 3, 4, 5 };
            bool yes = scaled > 0;
            EXPECT(lengths[4] == 5 && abs(yes) == 1);
            double tenth = 0.1L;
            EXPECT(tenth * 10 == 1 && tenth != 0.1f);
        }";
    holds("glslang", shader, "");
}

fn what_cannot_be_corrected_is_refused() {
    let machine = Machine::with(&["glslang"]);
    for (statement, saying) in [
        ("d[0] = max(d[0], d[1]);", "`max`"),
        ("int a, b; d[0] = d[1] > 0 ? (a = 5) : (b = 5);", "`?:`"),
        ("d[0] = saturate(0.1L);", "`saturate`"),
        ("bytes.Store(0, uint2(1, 2));", "Store`"),
        ("float2x1 m; m[0] = 1;", "one row or one column"),
    ] {
        let shader = format!(
            "RWStructuredBuffer<double> d; RWByteAddressBuffer bytes;\n[numthreads(1, 1, 1)] void main() {{\n{statement}\n}}\n"
        );
        machine.folder.write("k.hlsl", shader);
        machine.sxir("import k.hlsl").says(3, &["glslang compiles", saying, "k.hlsl:3:", "dxc"]);
    }
}

/// glslang applies an instruction for vectors to a whole matrix.
fn invalid_output_is_not_the_authors_error() {
    let machine = Machine::with(&["glslang"]);
    let shader =
        "RWStructuredBuffer<float2x2> m;\n[numthreads(1, 1, 1)] void main() {\nm[0] = abs(m[1]);\n}\n";
    machine.folder.write("k.hlsl", shader);
    machine.sxir("import k.hlsl").says(3, &["FAbs", "k.hlsl:3:", "compiler was glslang"]);
}

fn resources_in_variables_are_legalised() {
    let shader = "#include \"expect.h\"
        StructuredBuffer<int> numbers : register(t0);
        int remainder(StructuredBuffer<int> from) { return from[0] % 3; }
        [numthreads(1, 1, 1)] void main() { EXPECT(remainder(numbers) == -1); }";
    holds("glslang", shader, "(data numbers -7)");
}

/// A register's number is its binding, and a `uint3` is padded, as when Amber's runner calls dxc.
fn amber_has_its_own_conventions() {
    let machine = Machine::with(&["slangc", "glslang"]);
    let script = "#!amber
SHADER compute kernel HLSL
StructuredBuffer<uint3> source : register(t3);
RWStructuredBuffer<uint> target : register(u1, space1);
[numthreads(1, 1, 1)] void main() { target[0] = source[1].x; }
END
BUFFER source DATA_TYPE uint32 SIZE 8 SERIES_FROM 0 INC_BY 1
BUFFER target DATA_TYPE uint32 DATA 0 END
PIPELINE compute copy
  ATTACH kernel
  BIND BUFFER source AS storage DESCRIPTOR_SET 0 BINDING 3
  BIND BUFFER target AS storage DESCRIPTOR_SET 1 BINDING 1
END
RUN copy 1 1 1
EXPECT target IDX 0 EQ 4
";
    machine.folder.write("k.amber", script);
    machine.sxir("run k.amber").says(0, &["1 of 1"]);
}

fn glslang_takes_what_slangc_cannot() {
    let shader = "RWStructuredBuffer<float> v;\n[numthreads(1, 1, 1)] void main() {\n    v[0] *= 0.1h;\n}\n";
    let both = Machine::with(&["slangc", "glslang"]);
    both.folder.write("k.hlsl", shader);
    both.sxir("run k.hlsl --data v=1").says(0, &["(0.1)", "compiled by glslang"]);
    let alone = Machine::with(&["slangc"]);
    alone.folder.write("k.hlsl", shader);
    alone.sxir("run k.hlsl --data v=1").says(3, &["`0.1h`", "k.hlsl:3:"]);
}
