//! The REPL at a terminal.

use rexpect::session::{PtySession, spawn_command};

use crate::cli::Folder;
use crate::harness::{Suite, tests, text_of};

pub fn add(suite: &mut Suite) {
    tests!(suite;
        tab_completes_each_kind_of_word,
        an_entry_has_a_hint_colours_and_many_lines,
        ctrl_c_stops_a_run_and_not_the_repl,
        an_edit_that_fails_keeps_the_module_and_the_draft,
        leaving_keeps_unsaved_work,
        a_closed_terminal_loses_nothing,
    );
}

pub struct Terminal(PtySession);

impl Terminal {
    /// `kind` is its `TERM`.
    pub fn start(folder: &Folder, kind: &str) -> Self {
        let mut terminal = Self::spawn(folder, kind);
        terminal.until("sxir> ");
        terminal
    }

    /// What a new REPL prints before its first prompt.
    fn greeting(folder: &Folder) -> String {
        Self::spawn(folder, "xterm").until("sxir> ")
    }

    fn spawn(folder: &Folder, kind: &str) -> Self {
        let mut command = folder.command("");
        command.env("TERM", kind).env("XDG_STATE_HOME", folder.path("state")).env("VISUAL", "sh editor.sh");
        if kind == "dumb" {
            command.env("NO_COLOR", "1")
        } else {
            command.env_remove("NO_COLOR")
        };
        Self(spawn_command(command, Some(60_000)).expect("sxir starts"))
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.0.send(keys).and_then(|_| self.0.flush()).expect("sxir is there");
        self
    }

    /// Gives all that comes before the text.
    #[track_caller]
    fn until(&mut self, text: &str) -> String {
        self.0.exp_string(text).unwrap_or_else(|error| panic!("{error}"))
    }

    /// What comes before the next prompt, and that prompt.
    pub fn answer(&mut self) -> (String, String) {
        let (answer, prompt) = self.0.exp_regex("(sxir|debug)> $").unwrap_or_else(|error| panic!("{error}"));
        // rexpect makes a character of each byte.
        (
            String::from_utf8_lossy(&Vec::from_iter(answer.chars().map(|byte| byte as u8))).replace('\r', ""),
            prompt,
        )
    }

    #[track_caller]
    fn expect(&mut self, keys: &str, answer: &str) -> String {
        let before = self.press(keys).until(answer);
        self.until("sxir> ");
        before
    }
}

fn tab_completes_each_kind_of_word() {
    let folder = Folder::new();
    let mut terminal = Terminal::start(&folder, "xterm");
    terminal.expect("(inverse-sq\t 4.0)\r", "0.5 ; f32");
    terminal.expect("(ope\t \"sax\t)\r", "as expected");
    terminal.expect("(func triple ((number i32)) i32 (* 3 num\t))\r", "defined `triple`");
    terminal.expect("(call tri\t 5)\r", "15 ; i32");
    terminal.expect("(run mai\t :gro\t 3)\r", "ran `main` in 3 workgroups");
    terminal.expect("(opt mem2\t :sho\t cou\t)\r", ";; mem2reg");
    terminal.press("(subgroup-m\t\t").until("subgroup-mul");
}

fn an_entry_has_a_hint_colours_and_many_lines() {
    let folder = Folder::new();
    let mut terminal = Terminal::start(&folder, "xterm");
    terminal.press("(clamp ").until("; (clamp x low high)");
    terminal.press("9\r 1 ; )\r (+ 2 3)").until("\x1b[7m(\x1b[0m\x1b[36m+");
    terminal.expect(")\r", "5 ; i32");
    terminal.expect("(func f () i32 (+ 1 2))\r", "defined");
    terminal.expect("(func f () i32 4)\r", "defined");
    // What is typed ahead is not lost.
    terminal.expect("1\r(* 6 7)\r", "42 ; i32");
    terminal.expect("(undo)\r", "\x1b[32m+    (+ 1 2)");
}

fn ctrl_c_stops_a_run_and_not_the_repl() {
    let folder = Folder::new();
    let mut terminal = Terminal::start(&folder, "xterm");
    terminal.expect("(buffer y u32) (data y 7) (set :max-trips 9000000000000)\r", "has 1 scalar");
    terminal.expect(
        "(kernel main :workgroup 1 (store y 1) (for (i (u64 0) 1000000000000) (store y 2)))\r",
        "defined",
    );
    terminal.press("(run)\r").until("running: 0% of 1 workgroup");
    terminal.expect("\x03", "this was interrupted");
    terminal.press("(+ 1").until("(+ a b)");
    terminal.expect("\x03", "\n");
    terminal.expect("(* 6 (load y))\r", "42 ; u32");
}

fn an_edit_that_fails_keeps_the_module_and_the_draft() {
    let folder = Folder::new();
    folder.write(
        "k.sexp",
        "(module m\n  ;; First.\n  (func f () i32\n    1)\n\n  ;; Second.\n  (func g () i32\n    2))\n",
    );
    let (mut terminal, editor) = (Terminal::start(&folder, "xterm"), |change: &str| {
        folder.write("editor.sh", format!("sed '{change}' \"$1\" > new && mv new \"$1\""))
    });
    terminal.expect("(open \"k.sexp\")\r", "defined");
    editor("s/1/(+ 1 oops)/");
    terminal.expect("(edit f)\r", "goes back to your draft");
    terminal.expect("(call f)\r", "1 ; i32");
    editor("s/oops/6/");
    terminal.expect("(edit f)\r", "defined `f`");
    editor("s/ 2)/ 3)/");
    terminal.expect("(edit)\r", "defined the module");
    terminal.expect("(save \"k.sexp\")\r", "saved");
    assert_eq!(
        text_of(folder.path("k.sexp")),
        "(module m\n  ;; First.\n  (func f () i32\n    (+ 1 6))\n\n  ;; Second.\n  (func g () i32\n    3))\n"
    );
    assert!(!terminal.press("\x04").0.exp_eof().expect("it ends").contains("not saved"));
}

fn leaving_keeps_unsaved_work() {
    let folder = Folder::new();
    let mut terminal = Terminal::start(&folder, "xterm");
    terminal.expect("(func f () i32 77)\r", "defined");
    terminal.press("(lesson 1)\r").until("the session before this was not saved; there is a copy in `");
    assert!(text_of(terminal.until("`")).contains("77"));
    terminal.until("sxir> ");
    terminal.expect("(undo)\r", "undid");
    terminal.press("\x04").until("this session was not saved; there is a copy in `");
    assert!(text_of(terminal.until("`")).contains("77"));
}

fn a_closed_terminal_loses_nothing() {
    let folder = Folder::new();
    let mut terminal = Terminal::start(&folder, "xterm");
    terminal.expect("(func f () i32 77)\r", "defined");
    // The copy of a session that is still open is nobody else's business.
    assert!(!Terminal::greeting(&folder).contains("unsaved"));
    terminal.0.process.kill(rexpect::process::signal::SIGHUP).expect("sxir ends");

    let greeting = Terminal::greeting(&folder);
    let (_, rest) =
        greeting.split_once("ended with unsaved work; there is a copy in `").expect("the copy is announced");
    assert!(text_of(rest.split('`').next().unwrap_or_default()).contains("77"));
    assert!(!Terminal::greeting(&folder).contains("unsaved"));
}
