//! Sizes that depend on specialization constants, and starter scripts.

use crate::cli::Folder;
use crate::harness::{Suite, tests, text_of};

pub fn add(suite: &mut Suite) {
    tests!(suite;
        a_length_need_only_be_valid_when_dispatched,
        constants_can_be_set_in_any_order,
        a_starter_fills_an_aliased_buffer_once,
        a_starter_keeps_the_data_that_a_script_has,
    );
    for (name, test) in [
        ("a_shaders_array_may_be_empty_by_default", a_shaders_array_may_be_empty_by_default as fn()),
        ("a_starter_sets_each_id_once", a_starter_sets_each_id_once),
    ] {
        suite.with(("glslang", suite.glslang), format!("imports::specialization::{name}"), move |()| test());
    }
}

fn a_length_need_only_be_valid_when_dispatched() {
    let folder = Folder::new();
    for (ty, length, problem) in [
        ("u32", "(/ width 4)", "is 0, but"),
        ("i32", "(- width 6)", "is -4, but"),
        ("u32", "(/ 12 (- width 2))", "is undefined, but"),
        ("u32", "(/ (- width 3) 2)", "larger than 2 GiB"),
    ] {
        let module = format!(
            "(spec-constant width {ty} 2) (constant length {ty} {length}) (buffer out u32)
             (kernel main :workgroup 1 (var cells (array u32 length)) (store cells 1 7) (store out (load cells 1)))"
        );
        folder.write("k.sexp", module);
        folder.sxir("verify k.sexp").says(0, &[]);
        folder.sxir("emit spvasm k.sexp").says(0, &["OpSpecConstantOp"]);
        folder.sxir("run k.sexp --specialize width=8").says(0, &["7"]);
        for command in ["run k.sexp --groups 1", "emit ptx k.sexp"] {
            folder.sxir(command).says(2, &[problem, "`width` is 2", "--specialize width="]);
        }
        let baked = folder.sxir("opt k.sexp --passes specialize");
        assert!(
            baked.exit == 2 || baked.out.contains("(array u32 length)"),
            "the length is made up: {baked:?}"
        );
    }
}

fn constants_can_be_set_in_any_order() {
    let folder = Folder::new();
    folder.write(
        "k.sexp",
        "(spec-constant x u32 256) (spec-constant y u32 1) (buffer out u32)
         (kernel main :workgroup (x y) (atomic-add out 1))",
    );
    folder.sxir("run k.sexp --specialize y=8 --specialize x=4").says(0, &["32"]);
    folder.sxir("run k.sexp --specialize y=8").says(2, &["2048 invocations", "`x` is 256 and `y` is 8"]);
}

fn a_shaders_array_may_be_empty_by_default() {
    let folder = Folder::new();
    folder.write(
        "k.comp",
        "#version 450
         layout(constant_id = 0) const uint WIDTH = 2;
         layout(binding = 0) buffer Y { uint y; };
         void main() {
             uint quads[WIDTH / 4];
             for (uint i = 0; i < WIDTH / 4; i++) quads[i] = 100 + i;
             y = quads[WIDTH / 4 - 1];
         }",
    );
    folder.sxir("run k.comp --specialize WIDTH=12").says(0, &["102"]);
    folder.sxir("run k.comp").says(2, &["the length of `quads` is 0", "`WIDTH` is 2"]);
    folder.sxir("starter k.comp").says(0, &["(specialize WIDTH 2)", "Change these values first"]);
}

fn a_starter_sets_each_id_once() {
    let folder = Folder::new();
    folder.write(
        "k.comp",
        "#version 450
         layout(constant_id = 0) const uint LANES = 4;
         layout(local_size_x_id = 0) in;
         layout(binding = 0) buffer Y { uint y[]; };
         void main() { y[gl_LocalInvocationIndex] = LANES; }",
    );
    folder.sxir("starter k.comp -o start.sexp").says(0, &[]);
    assert_eq!(text_of(folder.path("start.sexp")).matches("(specialize").count(), 1);
    folder.sxir("run start.sexp").says(0, &["(4 4 4 4)"]);
}

/// The view of bytes comes last, and by itself would be too small for the words.
fn a_starter_fills_an_aliased_buffer_once() {
    let folder = Folder::new();
    folder.write(
        "k.sexp",
        "(buffer words (array u32) :binding 0 :aliased) (buffer bytes (array u8) :binding 0 :aliased :read-only)
         (kernel main :workgroup 4 (store words (local-index) (+ 5 (u32 (load bytes (* 4 (local-index)))))))",
    );
    folder.sxir("starter k.sexp -o start.sexp").says(0, &[]);
    assert_eq!(text_of(folder.path("start.sexp")).matches("(data").count(), 1);
    folder.sxir("run start.sexp").says(0, &["(5 5 5 5)"]);
}

fn a_starter_keeps_the_data_that_a_script_has() {
    let folder = Folder::new();
    folder.write(
        "k.sexp",
        "(struct Settings (scale u32) (bias u32)) (uniform settings Settings)
         (buffer in (array u32) :read-only) (buffer out (array u32))
         (kernel main :workgroup 2
           (store out (local-index) (+ (* (load settings :scale) (load in (local-index))) (load settings :bias))))
         (data in 3 4) (data scale 10)",
    );
    folder.sxir("starter k.sexp -o start.sexp").says(0, &[]);
    folder.sxir("run start.sexp").says(0, &["(30 40)"]);
}
