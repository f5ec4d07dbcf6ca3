//! The binary, run as a user would run it, in a folder of its own.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::data_files::npy;
use crate::harness::{SXIR, Suite, tests, text_of};

pub fn add(suite: &mut Suite) {
    tests!(suite;
        exit_codes_say_whose_problem_it_is,
        a_folder_goes_on_after_a_failure,
        json_is_one_object_a_file,
        check_without_a_driver_says_what_is_missing,
        a_missing_driver_is_exit_3,
        how_a_file_is_saved_changes_nothing,
        bad_input_gets_a_short_located_error,
        the_limits_are_above_real_use,
        control_characters_never_reach_the_terminal,
        a_failed_command_leaves_its_output_alone,
        fmt_keeps_comments_and_shorthand,
        opt_writes_a_script_that_still_runs,
        buffers_go_to_files_and_back,
        the_first_fault_is_the_same_on_any_threads,
        every_subgroup_size_runs,
        fast_gives_undefined_values_fixed_bits,
        slow_steps_use_up_the_budget_sooner,
        the_repl_survives_errors,
        the_repl_saves_what_it_opened_and_was_told,
        a_saved_session_replays,
        a_definition_that_nothing_ran_is_replaced_in_place,
        saved_paths_start_from_the_new_folder,
    );
    suite.with(("vulkan", suite.vulkan.clone()), "cli::check_judges_every_device", |_| {
        check_judges_every_device()
    });
    suite.with(("vulkan", suite.vulkan.clone()), "cli::the_library_judges_devices", |_| {
        the_library_judges_devices()
    });
}

pub struct Folder(tempfile::TempDir);

#[derive(Debug)]
pub struct Ran {
    pub exit: i32,
    pub out: String,
    pub err: String,
}

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().expect("there is a temporary folder"));
        folder.write("saxpy.sexp", text_of("examples/saxpy.sexp"));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().expect("the file is in a folder"))
            .expect("a folder can be made");
        fs::write(self.path(name), contents).expect("a file can be written");
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(SXIR);
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command
    }

    pub fn sxir(&self, arguments: &str) -> Ran {
        self.piped(arguments, "")
    }

    /// With one more argument, which may have spaces in it.
    pub fn with(&self, arguments: &str, last: &str) -> Ran {
        let mut command = self.command(arguments);
        command.arg(last);
        finish(command, "")
    }

    pub fn piped(&self, arguments: &str, input: &str) -> Ran {
        finish(self.command(arguments), input)
    }

    fn without_drivers(&self, arguments: &str) -> Ran {
        let mut command = self.command(arguments);
        command
            .env("VK_ICD_FILENAMES", "none.json")
            .env("VK_DRIVER_FILES", "none.json")
            .env("CUDA_VISIBLE_DEVICES", "-1");
        finish(command, "")
    }
}

pub fn finish(mut command: Command, input: &str) -> Ran {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("sxir starts");
    // It may have no use for its input, and be gone before it is all written.
    let _ = child.stdin.take().expect("its input is piped").write_all(input.as_bytes());
    let output = child.wait_with_output().expect("sxir ends");
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran {
        exit: output.status.code().expect("sxir is not killed"),
        out: text(&output.stdout),
        err: text(&output.stderr),
    }
}

impl Ran {
    /// Checks the exit code, and that each text is somewhere in what was printed.
    #[track_caller]
    pub fn says(&self, exit: i32, texts: &[&str]) {
        let has = |text: &&str| self.out.contains(text) || self.err.contains(text);
        assert!(
            self.exit == exit && texts.iter().all(has),
            "wanted {exit} and {texts:?}, got {}:\n{}{}",
            self.exit,
            self.out,
            self.err
        );
    }
}

const OVERRUN: &str =
    "(buffer out (array u32 4))\n(kernel main :workgroup 8\n  (store out (local-id :x) 1))\n";

fn exit_codes_say_whose_problem_it_is() {
    let folder = Folder::new();
    folder.sxir("run saxpy.sexp").says(0, &["saxpy.sexp: ok (1 dispatch; 2 of 2 expectations held)"]);
    folder.piped("run -", &format!("{OVERRUN}(expect-fault bounds (run))")).says(0, &["ok"]);
    folder.piped("run -", &format!("{OVERRUN}(run)")).says(1, &["fault::bounds", "<stdin>:3:3"]);
    folder.piped("run -", "(expect 1 2) (expect 3 4) (expect 5 5)").says(1, &["1 of 3 expectations held"]);
    folder.piped("verify -", &format!("{OVERRUN}(run)")).says(0, &["ok"]);
    folder.piped("verify -", "(func f () i32 1.5)").says(2, &["wanted an i32"]);
    folder.sxir("run nothing.sexp").says(2, &["cannot read `nothing.sexp`"]);
    folder.sxir("run saxpy.sexp --passes inlin").says(2, &["did you mean `inline`?", "mem2reg"]);
    folder.sxir("run saxpy.sexp --subgroup-size 3").says(2, &["128"]);

    folder
        .piped("emit spirv - --target-env spv1.0", "(kernel main :workgroup 1 (elect))")
        .says(3, &["subgroups need SPIR-V 1.3"]);
}

fn a_folder_goes_on_after_a_failure() {
    let folder = Folder::new();
    folder.write("a/broken.sexp", "(+ 1");
    folder.write("a/wrong.sexp", "(expect 1 2)");
    folder.write("notes.txt", "not a script");
    let ran = folder.sxir("run .");
    ran.says(2, &["3 files: 1 ok, 1 failed, 1 in error"]);
    assert_eq!(
        Vec::from_iter(ran.out.lines().filter_map(|line| line.split_once(".sexp")))
            .iter()
            .map(|(name, _)| *name)
            .collect::<Vec<_>>(),
        ["./a/broken", "./a/wrong", "./saxpy"]
    );
}

fn json_is_one_object_a_file() {
    let folder = Folder::new();
    folder.write("odd\"name.sexp", format!("{OVERRUN}(run)"));
    let ran = folder.sxir("check . --on cpu --json");
    let objects: Vec<Value> =
        ran.out.lines().map(|line| serde_json::from_str(line).expect("each line is JSON")).collect();
    let [faulty, fine] = &objects[..] else { panic!("{ran:?}") };
    assert_eq!((ran.exit, &faulty["path"], &faulty["exit"]), (1, &json!("./odd\"name.sexp"), &json!(1)));
    assert_eq!(
        (&faulty["faults"][0]["code"], &faulty["faults"][0]["lines"]),
        (&json!("fault::bounds"), &json!([3]))
    );
    let verdict = ["device", "same", "permitted", "undecided", "mismatch"]
        .map(|field| fine["verdicts"][0][field].clone());
    assert_eq!((json!(verdict), &fine["faults"]), (json!(["cpu", 1000, 0, 0, 0]), &json!([])));
}

fn check_judges_every_device() {
    let folder = Folder::new();
    folder
        .sxir("check saxpy.sexp")
        .says(0, &["cpu         same      1000 same", "vulkan:0    same      1000 same"]);
    folder.sxir("devices").says(0, &["vulkan:0"]);
    folder.sxir("run saxpy.sexp --on vulkan:99").says(3, &["there is no device `vulkan:99`"]);
    folder.piped("", "(open \"saxpy.sexp\")\n(check vulkan)").says(0, &["vulkan:0    same"]);
    folder.sxir("emit spvasm saxpy.sexp --target vulkan").says(0, &["OpEntryPoint"]);
}

fn check_without_a_driver_says_what_is_missing() {
    Folder::new()
        .without_drivers("check saxpy.sexp")
        .says(0, &["cpu         same", "round-trip  same", "vulkan      not here", "cuda        not here"]);
}

fn a_missing_driver_is_exit_3() {
    let folder = Folder::new();
    folder.without_drivers("run saxpy.sexp --on vulkan").says(3, &["no device `vulkan:0`", "lavapipe"]);
    folder.without_drivers("check saxpy.sexp --on cuda").says(3, &["no device `cuda:0`", "NVIDIA"]);
    folder.without_drivers("devices").says(0, &["cpu", "not here", "lavapipe"]);
}

fn how_a_file_is_saved_changes_nothing() {
    let folder = Folder::new();
    let clean = format!(";; ünïcödé 説明\n{OVERRUN}(run)\n");
    for command in ["run - --json", "emit ptx -", "emit spirv -", "import -", "fmt -"] {
        let wanted = folder.piped(command, &clean);
        assert!(!wanted.out.is_empty());
        for variant in [
            clean.replace('\n', "\r\n"),
            format!("\u{feff}{clean}"),
            clean.replace("  ", "\t\t"),
            clean.trim_end().to_owned(),
        ] {
            let found = folder.piped(command, &variant);
            assert_eq!((found.exit, &found.out), (wanted.exit, &wanted.out), "{command} of {variant:?}");
        }
    }
}

fn bad_input_gets_a_short_located_error() {
    let (folder, many) = (Folder::new(), |text: &str| text.repeat(200_000));
    let doubling: String =
        (1..40).map(|n| format!("(func f{n} () i32 (+ (call f{0}) (call f{0})))", n - 1)).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let inputs: [(Vec<u8>, &str); 15] = [
        (many("(").into(), "more than 127 deep"),
        (many(")").into(), "closes nothing"),
        (many("1 ").into(), "wanted a form"),
        (many("a").into(), "longer than 1024 bytes"),
        (format!("(+ {})", many("x ")).into(), "no value is named `x`"),
        (format!("(values {})", many("1 ")).into(), "more than 16384 scalars"),
        (format!("(and {})", many("true ")).into(), "more than 1023 deep"),
        (format!("(kernel k :workgroup 1 {})", many("(nothing) ")).into(), "stopped after 20 errors"),
        (format!("(buffer b (array u8)) (data b {} 300)", many("1 ")).into(), ":1:400032]"),
        (format!("(func f0 () i32 1) {doubling}").into(), "2000000 instructions"),
        ("(buffer b (array f64)) (data b (repeat 1_000_000 (iota 1_000_000)))".into(), "at most 2048 MiB"),
        ("(kernel k :workgroup 1024) (run :groups (65535 65535 65535))".into(), "the limit is"),
        ("(open \"bad.sexp\")".into(), "does one open itself?"),
        ("(+ 1 2)".encode_utf16().flat_map(u16::to_le_bytes).collect(), "UTF-16"),
        ((0..50_000).map(|_| random.u8(..)).collect(), "not UTF-8"),
    ];
    for (input, saying) in inputs {
        folder.write("bad.sexp", input);
        let ran = folder.sxir("run bad.sexp");
        ran.says(2, &[saying, "bad.sexp:1"]);
        assert!(
            ran.out.len() + ran.err.len() < 20_000,
            "the error about {saying:?} is {} bytes",
            ran.err.len()
        );
    }
}

fn the_limits_are_above_real_use() {
    let folder = Folder::new();
    let clauses: String = (0..1000).map(|n| format!("((= x {n}) {n})")).collect();
    let list =
        format!("(buffer b (array u32)) (data b {}) (expect b (repeat 200000 1))", "1 ".repeat(200_000));
    folder.write("long.sexp", format!("(func f ((x i32)) i32 (cond {clauses} (else 0))) {list} (expect (call f 999) 999) (expect (const (array u8 16384) 7) (repeat 16384 7))"));
    folder.sxir("check long.sexp --on cpu").says(0, &["3 of 3"]);
    folder.sxir("import long.sexp -o again.sexp").says(0, &[]);
    folder.sxir("run again.sexp").says(0, &["3 of 3"]);
}

fn control_characters_never_reach_the_terminal() {
    let folder = Folder::new();
    folder.write("\x1b[2J.sexp", "(open \"\x1b]0;title\x07\") ; \x1b[31m\u{202e}");
    let ran = folder.sxir("run .");
    ran.says(2, &["cannot read"]);
    assert!(!(ran.out + &ran.err).contains(['\x1b', '\x07', '\u{202e}']));
}

fn a_failed_command_leaves_its_output_alone() {
    let folder = Folder::new();
    folder.write("out", "precious");
    folder.write("bad.sexp", "(module m (kernel k :workgroup 1 (nothing))");
    folder.write("library.sexp", "(func f () i32 1)");
    for command in [
        "opt bad.sexp",
        "import missing.sexp",
        "emit ptx library.sexp",
        "emit spirv saxpy.sexp --passes nothing",
    ] {
        folder.sxir(&format!("{command} -o out")).says(2, &[]);
    }
    folder.sxir("fmt bad.sexp").says(2, &["never closed"]);
    assert_eq!(
        (text_of(folder.path("out")), text_of(folder.path("bad.sexp")).len()),
        ("precious".to_owned(), 43)
    );
    folder.sxir("emit spirv saxpy.sexp -o out").says(0, &[]);
    assert_eq!(fs::read(folder.path("out")).expect("it was written")[..4], 0x0723_0203_u32.to_le_bytes());
}

fn fmt_keeps_comments_and_shorthand() {
    let folder = Folder::new();
    folder.write("messy.sexp", ";; top\n(module m ; name\n(kernel k :workgroup 0x40\n\n\n   ;; why\n(for(i 0 1_0)(barrier) ; last\n)))");
    folder.sxir("fmt messy.sexp --check").says(1, &["would change"]);
    folder.sxir("fmt messy.sexp").says(0, &[]);
    let tidy = ";; top\n(module m ; name\n  (kernel k :workgroup 0x40\n\n    ;; why\n    (for (i 0 1_0)\n      (barrier) ; last\n      )))\n";
    assert_eq!(text_of(folder.path("messy.sexp")), tidy);
    folder.sxir("fmt . --check").says(0, &[]);
}

fn opt_writes_a_script_that_still_runs() {
    let folder = Folder::new();
    folder.write("collatz.sexp", text_of("examples/collatz.sexp"));
    folder.sxir("opt collatz.sexp -o fast.sexp").says(0, &[]);
    assert_eq!(
        text_of(folder.path("fast.sexp")).matches("(call ").count(),
        1,
        "only the script's own call is left"
    );
    folder.sxir("run fast.sexp").says(0, &["2 of 2"]);
    folder.sxir("import saxpy.sexp --flat").says(0, &["(let %1 (array-length y))"]);
}

fn buffers_go_to_files_and_back() {
    let folder = Folder::new();
    folder.write("data/big.npy", npy(">i2", "False", "(2, 3)", &[0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0xff, 0xfa]));
    folder.write(
        "data/script.sexp",
        r#"(buffer v (array (vec 3 i16))) (buffer words (array u16))
           (data v (file "big.npy")) (expect v 1 2 3 4 5 -6)
           (save v "v.npy") (save v "v.bin")
           (expect v (file "v.npy"))
           (data words (file "v.bin")) (expect words 1 2 3 0 4 5 65530 0) (show v :at 1)"#,
    );
    folder
        .sxir("run data/script.sexp")
        .says(0, &["3 of 3", "; v: (array (vec 3 i16)), 2 elements\n((4 5 -6))"]);
    let saved = fs::read(folder.path("data/v.npy")).expect("it was saved");
    let header = String::from_utf8_lossy(&saved).replace(' ', "");
    assert!(
        header.contains("'descr':'<i2'")
            && header.contains("'shape':(2,3")
            && saved.ends_with(&[1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 0xfa, 0xff]),
        "{header}"
    );
}

fn the_first_fault_is_the_same_on_any_threads() {
    let script = "(buffer b (array u32)) (data b (iota 300000))
        (kernel main :workgroup 64 (let i (global-id :x)) (store b i (/ 1 (rem (+ i 1) 70001)))) (run :groups 9000)";
    for threads in [1, 2, 7] {
        Folder::new()
            .piped(&format!("run - --threads {threads}"), script)
            .says(1, &["invocation 70000 (workgroup 1093, local 48)"]);
    }
}

fn every_subgroup_size_runs() {
    for size in [1, 2, 4, 8, 16, 32, 64, 128] {
        let kernel = "(buffer b (array u32 200)) (kernel main :workgroup 200 (store b (local-index) (ballot-count (ballot true))))";
        let script = format!(
            "{kernel} (run) (expect b (repeat {} {size}) (repeat {1} {1}))",
            200 / size * size,
            200 % size
        );
        Folder::new().piped(&format!("run - --subgroup-size {size}"), &script).says(0, &["1 of 1"]);
        Folder::new()
            .piped(&format!("run - --subgroup-size {size}"), &text_of("examples/prefix-sum.sexp"))
            .says(0, &[]);
    }
}

fn fast_gives_undefined_values_fixed_bits() {
    let (folder, script) = (Folder::new(), "(expect (do (var x u32) (values (load x) (shl 1 33))) 0 2)");
    folder.piped("run - --fast", script).says(0, &[]);
    folder.piped("run -", script).says(1, &["fault::uninit"]);
    folder.piped("run - --fast", "(/ 1 0)").says(1, &["fault::undefined"]);
}

fn slow_steps_use_up_the_budget_sooner() {
    // A loop that ends has not hung, whatever it has spent.
    assert_eq!(Folder::new().piped("--max-trips 1", "(loop once ((x 1.0)) (sin x))").exit, 0);
    for (op, exit) in [("abs", 0), ("sin", 1), ("subgroup-max", 1)] {
        let script =
            format!("(buffer o f32) (kernel k :workgroup 1 (for (i 0 100) (store o ({op} (load o))))) (run)");
        Folder::new().piped("run - --max-trips 500", &script).says(exit, &["fault::hang"][..exit as usize]);
    }
}

fn the_repl_survives_errors() {
    let input = "(func f ((x i32)) i32\n  ; (\n  (* x 2))\n(call f 4)\n(func f ((x i32)) i32 (* x 2.5))\n)\n(call f 5)\n\
                 (func f ((x i32)) i32 (* x 3))\n(call f 5)\n(buffer b (array u32 2))\n(data b 7 8)\n\
                 (kernel k :workgroup 2 (store b (local-id :x) 0) (unreachable))\n(run)\n(open \"missing.sexp\")\nb\n(+ 1";
    let ran = Folder::new().piped("", input);
    assert_eq!(ran.out, "8 ; i32\n10 ; i32\n15 ; i32\n; b: (array u32 2), 2 elements\n(7 8)\n");
    ran.says(
        2,
        &["<stdin>:5:28", "closes nothing", "`unreachable` was reached", "cannot read", "never closed"],
    );
}

fn the_repl_saves_what_it_opened_and_was_told() {
    let folder = Folder::new();
    folder.piped("", "(open \"saxpy.sexp\")\n(save \"same.sexp\")").says(0, &[]);
    assert_eq!(text_of(folder.path("same.sexp")), text_of("examples/saxpy.sexp"));
    let input = "(open \"saxpy.sexp\")\n;; Mine.\n(func f () i32 1)\n(func f () i32 2)\n(+ 1 2)\n(expect (call f) 2)\n(expect 1 0)\n(save \"more.sexp\")";
    folder.piped("", input).says(1, &[]);
    let saved = text_of(folder.path("more.sexp"));
    assert!(
        saved.contains("  ;; Mine.\n  (func f () i32\n    2))")
            && saved.contains("the last 24")
            && !saved.contains("(+ 1 2)"),
        "{saved}"
    );
    folder.sxir("run more.sexp").says(0, &["3 of 3"]);
}

fn a_saved_session_replays() {
    const START: &str = "(buffer o u32) (spec-constant by u32 1)
        (kernel k :workgroup 1 (store o (+ (load o) by)))
        (specialize by 2) (run) (expect o 2)";
    for rest in [
        "(kernel k :workgroup 1 (store o (* (load o) by 5))) (run) (expect o 20)",
        "(func f () u32 1) (kernel k :workgroup 1 (store o 0))\n(func f () u32 2) (expect (call f) 2)",
        "(kernel k :workgroup 1 (store o (* by 4))) (opt :apply) (run) (expect o 8)",
        "(kernel other :workgroup 1 (store o 7)) (run other) (expect o 7)",
        "(struct S (a u32)) (buffer p S) (data p 1) (struct S (a u32) (b u32)) (data p 1 2) (expect p 1 2)",
        "(constant by u32 4) (run) (expect o 6)",
        "(store o 9) (expect o 9)",
        "(let x (u32 1)) (let x (+ x (atomic-add o 1))) (expect (values x (load o)) 3 3)",
    ] {
        let folder = Folder::new();
        folder.piped("", &format!("{START}\n{rest}\n(save \"saved.sexp\")")).says(0, &[]);
        for command in ["import", "opt"] {
            folder.sxir(&format!("{command} saved.sexp -o {command}.sexp")).says(0, &[]);
        }
        for file in ["saved", "import", "opt"] {
            folder.sxir(&format!("run {file}.sexp")).says(0, &["2 of 2"]);
        }
    }
}

fn a_definition_that_nothing_ran_is_replaced_in_place() {
    let folder = Folder::new();
    folder.write("f.sexp", "(module m (buffer o u32) (func f () u32 111))\n(expect (call f) 3)");
    let input = "(open \"f.sexp\")\n(func f () u32 222)\n(data o 1)\n(func f () u32 3)\n(save \"f.sexp\")";
    folder.piped("", input).says(1, &["111"]);
    let saved = text_of(folder.path("f.sexp"));
    assert!(!saved.contains("111") && !saved.contains("222"), "{saved}");
    folder.sxir("run f.sexp").says(0, &["1 of 1"]);
}

fn saved_paths_start_from_the_new_folder() {
    let folder = Folder::new();
    folder.write("a\"b/in.bin", [7]);
    folder.write("a\"b/script.sexp", "(buffer o u8) (data o (file \"in.bin\")) (expect o 7)");
    folder.write("here.bin", [8]);
    folder.write("out/here.bin", [0]);
    let input = r#"(open "a\"b/script.sexp") (data o (file "here.bin")) (expect o 8) (save "out/x.sexp")"#;
    folder.piped("", input).says(0, &[]);
    folder.sxir("run out/x.sexp").says(0, &["2 of 2"]);
}

fn the_library_judges_devices() {
    let check =
        sxir::Check::file("examples/shaders/collatz.wgsl").data("numbers", &Vec::from_iter(1..=100u32));
    let outcome = check.groups([2, 1, 1]).subgroup_size(8).on_devices(SXIR).run();
    outcome.assert_ok();
    assert!(outcome.verdicts().any(|verdict| verdict.device.starts_with("vulkan") && verdict.same == 100));
    assert_eq!(outcome.values::<u32>("numbers")[96], 118);
}
