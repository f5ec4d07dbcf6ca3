//! No command loses work, and no script reaches beyond its folder.

use std::fs;

use crate::cli::Folder;
use crate::harness::{Suite, tests, text_of};

pub fn add(suite: &mut Suite) {
    tests!(suite;
        a_file_with_a_mistake_survives_open_and_save,
        save_replaces_only_what_the_session_holds,
        an_output_never_replaces_another_kind_of_file,
        a_starter_that_has_been_edited_stays,
        fmt_changes_only_writable_scripts,
        a_failed_command_puts_its_files_back,
        a_script_writes_only_below_its_folder,
    );
    #[cfg(unix)]
    tests!(suite; links_are_resolved_before_a_script_writes, save_notices_an_edit_from_outside);
    #[cfg(target_os = "linux")]
    tests!(suite; a_full_disk_is_an_error, many_threads_fit_a_limit_on_address_space);
}

const SHADER: &str = "@compute @workgroup_size(1) fn main() {}\n";

#[track_caller]
fn assert_holds(folder: &Folder, name: &str, contents: impl AsRef<[u8]>) {
    let found = fs::read(folder.path(name)).expect("the file is there");
    assert!(found == contents.as_ref(), "`{name}` holds {:?}", String::from_utf8_lossy(&found));
}

/// Runs a line of shell, in which `$0` is sxir.
#[cfg(unix)]
fn shell(folder: &Folder, line: &str) -> crate::cli::Ran {
    let mut command = std::process::Command::new("sh");
    command.args(["-c", line, crate::harness::SXIR]).current_dir(folder.path(""));
    crate::cli::finish(command, "")
}

fn a_file_with_a_mistake_survives_open_and_save() {
    let good = "(module a (func f () u32 1))\n";
    for text in [
        format!("{good};; precious\n(module b (func g () u32 (cal f)))\n(expect (call g) 1)\n"),
        format!("{good};; precious\n(func g () u32 (cal f))\n(func h () u32 2)\n"),
        format!("{good}(let x (cal f)) ; precious\n"),
        format!("{good}(import \"missing.wgsl\") ; precious\n"),
        format!("{good}(open \"saxpy.sexp\") ; precious\n"),
        format!("{good}(quit)\n(expect 1 1) ; precious\n"),
        format!("{good}(module b ; precious\n"),
        format!("{good}7 ; precious\n"),
        ";; precious\n(module a (func f () u32 (cal f)))\n".to_owned(),
        ";; precious, and only a comment\n".to_owned(),
    ] {
        let folder = Folder::new();
        folder.write("f.sexp", &text);
        folder.piped("", "(open \"f.sexp\")\n(func new () u32 5)\n(save \"f.sexp\")\n");
        let saved = text_of(folder.path("f.sexp"));
        let words = |text: &str| Vec::from_iter(text.split(['(', ')', ' ', '\n']).map(str::to_owned));
        let lost = Vec::from_iter(words(&text).into_iter().filter(|word| !words(&saved).contains(word)));
        assert!(lost.is_empty(), "{lost:?} is lost from\n{text}\nwhich became\n{saved}");
    }
}

fn save_replaces_only_what_the_session_holds() {
    let folder = Folder::new();
    let original = text_of("examples/saxpy.sexp");
    folder.write("other.sexp", "(func g () u32 2)");
    for entries in [
        "(func f () u32 1)\n(save \"saxpy.sexp\")",
        "(open \"saxpy.sexp\")\n(open \"other.sexp\")\n(save \"saxpy.sexp\")",
    ] {
        folder.piped("", entries).says(2, &["does not hold its text", ":replace"]);
        assert_holds(&folder, "saxpy.sexp", &original);
    }
    folder.piped("", "(func f () u32 1)\n(save \"new.sexp\")\n(func f () u32 2)\n(undo)\n(func f () u32 3)\n(save \"new.sexp\")").says(0, &[]);
    folder.piped("", "(func f () u32 77)\n(save \"saxpy.sexp\" :replace)").says(0, &[]);
    assert!(text_of(folder.path("saxpy.sexp")).contains("77"));

    let itself = "(func f () u32 1)\n(save \"itself.sexp\")\n(expect (call f) 1)\n";
    folder.write("itself.sexp", itself);
    folder.sxir("run itself.sexp").says(2, &["is the script that is running"]);
    assert_holds(&folder, "itself.sexp", itself);
}

#[cfg(unix)]
fn save_notices_an_edit_from_outside() {
    let folder = Folder::new();
    let entries = r#"echo '(open "saxpy.sexp") (save "opened.sexp")'
        until [ -e opened.sexp ]; do sleep 0.05; done
        echo ';; from an editor' >> saxpy.sexp
        echo '(save "saxpy.sexp")'"#;
    shell(&folder, &format!("({entries}) | \"$0\"")).says(2, &["has changed since"]);
    assert!(text_of(folder.path("saxpy.sexp")).contains("from an editor"));
}

fn an_output_never_replaces_another_kind_of_file() {
    let folder = Folder::new();
    folder.write("k.wgsl", SHADER);
    folder.write("k.shader", SHADER);
    folder.write("k.sexp", "(import \"k.wgsl\")");
    for command in
        ["starter", "import", "opt", "emit spirv", "emit spvasm", "emit ptx", "analyse cfg", "reduce"]
    {
        for files in ["k.wgsl -o k.wgsl", "k.sexp -o ./k.wgsl", "k.shader --language wgsl -o k.shader"] {
            folder.sxir(&format!("{command} {files}")).says(2, &["another kind of file"]);
        }
    }
    folder.sxir("emit ptx k.sexp -o k.sexp").says(2, &["this command's input"]);
    assert_holds(&folder, "k.wgsl", SHADER);
    assert_holds(&folder, "k.shader", SHADER);
    folder.sxir("emit spirv k.wgsl -o k.spv").says(0, &[]);
    folder.sxir("emit spirv k.spv --passes O -o k.spv").says(0, &[]);
}

fn a_starter_that_has_been_edited_stays() {
    let folder = Folder::new();
    folder.write("k.wgsl", SHADER);
    folder.sxir("starter k.wgsl -o s.sexp").says(0, &[]);
    folder.sxir("starter k.wgsl -o s.sexp").says(0, &[]);
    folder.write("s.sexp", ";; edited");
    folder.sxir("starter k.wgsl -o s.sexp").says(2, &["--replace"]);
    assert_holds(&folder, "s.sexp", ";; edited");
    folder.sxir("starter k.wgsl -o s.sexp --replace").says(0, &[]);
    assert!(text_of(folder.path("s.sexp")).contains("(import"));
}

fn fmt_changes_only_writable_scripts() {
    let folder = Folder::new();
    for name in ["notes.txt", "Makefile", "locked.sexp"] {
        folder.write(name, "milk and   eggs\n");
    }
    let mut permissions = fs::metadata(folder.path("locked.sexp")).expect("it is there").permissions();
    permissions.set_readonly(true);
    fs::set_permissions(folder.path("locked.sexp"), permissions).expect("it can be locked");
    for (name, why) in
        [("notes.txt", "not a .sexp file"), ("Makefile", "not a .sexp file"), ("locked.sexp", "read-only")]
    {
        folder.sxir(&format!("fmt {name}")).says(2, &[why]);
        assert_holds(&folder, name, "milk and   eggs\n");
    }
}

fn a_failed_command_puts_its_files_back() {
    let folder = Folder::new();
    let start = "(buffer y u8) (kernel main :workgroup 1 (store y 7)) (run)";
    folder.write("k.sexp", start);
    folder.write("unmet.sexp", format!("{start} (expect y 8) (save y \"y.bin\")"));
    folder.write("twice.sexp", format!("{start} (save y \"y.bin\") (data y 9) (save y \"y.bin\") (/ 1 0)"));
    for (command, exit, result) in [
        ("run unmet.sexp", 1, 7),
        ("run twice.sexp", 1, 9),
        ("run k.sexp --save y=y.bin --save nothing=z.bin", 2, 7),
    ] {
        folder.write("y.bin", "precious");
        folder.sxir(command).says(exit, &["`y.bin` is left as it was", "y.failed.bin"]);
        assert_holds(&folder, "y.bin", "precious");
        assert_holds(&folder, "y.failed.bin", [result]);
    }
    folder.write("fault.sexp", "(kernel main :workgroup 1 (unreachable)) (run)");
    folder.write("t.svg", "precious");
    folder.sxir("timeline fault.sexp -o t.svg").says(1, &["t.failed.svg"]);
    assert_holds(&folder, "t.svg", "precious");

    folder.sxir("run k.sexp --save y=y.bin").says(0, &[]);
    assert_holds(&folder, "y.bin", [7]);
    let names =
        fs::read_dir(folder.path("")).expect("it is a folder").flatten().map(|entry| entry.file_name());
    assert_eq!(
        names.filter(|name| name.to_string_lossy().starts_with('.')).count(),
        0,
        "a temporary file is left"
    );
}

fn a_script_writes_only_below_its_folder() {
    let folder = Folder::new();
    let start = "(buffer y (array u8 1)) (kernel main :workgroup 1 (store y 0 7)) (run)";
    let absolute = format!("(save y {:?})", folder.path("mine/a.bin"));
    folder.write("mine/inner.sexp", format!("{start} (save y \"a.bin\")"));
    for step in [
        "(save y \"../mine/a.bin\")",
        &absolute,
        "(save \"../mine/a.sexp\")",
        "(timeline :save \"../mine/a.svg\")",
        "(picture y :save \"../mine/a.png\")",
        "(open \"../mine/inner.sexp\")",
    ] {
        folder.write("inbox/s.sexp", format!("{start} {step}"));
        folder.sxir("run inbox/s.sexp").says(2, &["only below its own folder", "--allow-write"]);
        let mut piped = folder.command("");
        piped.current_dir(folder.path("inbox"));
        crate::cli::finish(piped, &format!("{start} {step}")).says(2, &["only below its own folder"]);
        assert_eq!(fs::read_dir(folder.path("mine")).expect("it is a folder").count(), 1, "{step}");
    }
    folder.write(
        "inbox/s.sexp",
        format!("{start} (save y \"../inbox/below/b.bin\") (save y \"../mine/a.bin\")"),
    );
    folder.write("inbox/below/keep", "");
    folder.sxir("run inbox/s.sexp --allow-write mine --save y=c.bin").says(0, &[]);
    for name in ["inbox/below/b.bin", "mine/a.bin", "c.bin"] {
        assert_holds(&folder, name, [7]);
    }

    folder.write("inbox/s.sexp", format!("{start} (save y \"../e.bin\")"));
    folder.write("opener.sexp", "(open \"inbox/s.sexp\")");
    folder.sxir("run opener.sexp").says(2, &["only below its own folder"]);
    folder.piped("", "(open \"inbox/s.sexp\")").says(2, &["only below its own folder"]);

    let lesson = format!(
        "```lisp start\n{start} (save y \"d.bin\")\n```\n```lisp answer\n1\n```\n```lisp check\n1\n```\n"
    );
    folder.write("inbox/lesson.md", lesson);
    folder.piped("", "(lesson \"inbox/lesson.md\")").says(2, &["a lesson cannot write files"]);
    assert!(!folder.path("d.bin").exists());
}

#[cfg(unix)]
fn links_are_resolved_before_a_script_writes() {
    let folder = Folder::new();
    folder.write("mine/a.bin", "precious");
    folder.write("inbox/tool.sh", "precious");
    for (link, target) in [
        ("file.bin", "../mine/a.bin"),
        ("folder", "../mine"),
        ("kind.bin", "tool.sh"),
        ("dangling.bin", "../mine/b.bin"),
    ] {
        std::os::unix::fs::symlink(target, folder.path("inbox").join(link)).expect("a link can be made");
    }
    for (path, exit) in
        [("file.bin", 2), ("folder/a.bin", 2), ("folder/b.bin", 2), ("kind.bin", 2), ("dangling.bin", 0)]
    {
        folder.write("inbox/s.sexp", format!("(memory m u8 1) (save m \"{path}\")"));
        folder.sxir("run inbox/s.sexp").says(exit, &[]);
    }
    assert_holds(&folder, "mine/a.bin", "precious");
    assert_holds(&folder, "inbox/tool.sh", "precious");
    assert!(!folder.path("mine/b.bin").exists());
}

#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    let folder = Folder::new();
    for command in [
        "run saxpy.sexp",
        "check saxpy.sexp --on cpu --json",
        "profile saxpy.sexp",
        "import saxpy.sexp",
        "fuzz --on cpu --count 1 --json",
        "examples",
        "grade 1",
    ] {
        shell(&folder, &format!("\"$0\" {command} > /dev/full")).says(2, &["cannot write the output"]);
    }
    shell(&folder, "echo '(+ 1 2)' | \"$0\" > /dev/full").says(2, &["cannot write the output"]);
    // A reader that has seen enough is no error.
    shell(&folder, "(\"$0\" examples; echo \"exit $?\" >&2) | true").says(0, &["exit 0"]);
}

#[cfg(target_os = "linux")]
fn many_threads_fit_a_limit_on_address_space() {
    let folder = Folder::new();
    // Nested as deeply as the language allows, since a sweep compiles on the threads with small stacks.
    let clauses: String = (0..1000).map(|n| format!("((= x {n}) {n})")).collect();
    let kernel = format!(
        "(kernel main :workgroup 1 (let x (global-id :x)) (store y x (cond {clauses} (else (u32 0)))))"
    );
    folder.write(
        "deep.sexp",
        format!("(buffer y (array u32 64)) {kernel} (run :groups 64) (expect y (iota 64))"),
    );
    for index in 0..40 {
        folder.write(&format!("many/{index}.sexp"), "(expect (+ 1 2) 3)");
    }
    for command in [
        "sweep deep.sexp --threads 64",
        "run many --threads 64",
        "run saxpy.sexp --threads 1024",
        "fuzz --on cpu --count 4 --threads 64",
    ] {
        shell(&folder, &format!("ulimit -v 8000000; \"$0\" {command}")).says(0, &[]);
    }
}
