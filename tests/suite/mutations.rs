//! Damaged input is imported or refused with a place, and never crashes.

use std::path::Path;

use sxir::grammar::print::{self, Style};
use sxir::grammar::target::{Environment, Target};
use sxir::grammar::{Severity, Sources, verify};
use sxir::import::{self, Language};
use sxir::session::{Event, Mode, Options, Session};

use crate::harness::{Suite, hold_file, module, render, scripts, tests, text_of};

pub fn add(suite: &mut Suite) {
    for path in ["examples", "tests/programs"].into_iter().flat_map(scripts) {
        // A script of expressions alone has no SPIR-V to damage.
        if text_of(&path).contains("(kernel ") {
            suite.test(format!("mutations::{}", path.with_extension("").display()), move || damage(&path));
        }
    }
    tests!(suite; every_truncation_is_refused, damaged_amber_scripts_get_a_place);
}

/// `SXIR_MUTATIONS` asks for more than the usual few.
fn rounds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("SXIR_MUTATIONS").map_or(usual, |count| count.parse().expect("it is a number"))
}

/// The SPIR-V of a script's last module that has a kernel.
fn emitted(path: impl AsRef<Path>) -> Vec<u32> {
    let text = text_of(path);
    let last_kernel = text.rfind("(kernel ").expect("the script has a kernel");
    let end = text[last_kernel..].find("\n(module").map_or(text.len(), |offset| last_kernel + offset);
    let module = module(&text[..end]);
    assert!(module.kernels().next().is_some(), "the module has no kernel");
    sxir::emit::spirv(&module, &Target::spirv(Environment::default())).expect("it can be emitted").words
}

/// Whether the bytes were imported.
fn try_import(bytes: Vec<u8>, case: &str) -> bool {
    let mut sources = Sources::default();
    match import::file("damaged.spv".as_ref(), bytes, Language::Spirv, &Default::default(), &mut sources) {
        Ok(shader) => {
            assert_eq!(verify(&shader.module), Ok(()), "{case}");
            module(&print::module(&shader.module, Style::Nested).expect("it can be printed"));
            true
        }
        Err(errors) => {
            let said = render(&errors, &sources);
            assert!(errors.iter().all(|error| error.severity != Severity::Internal), "{case}:\n{said}");
            assert!(
                said.contains("at byte ") || said.contains("damaged.spv"),
                "{case} has no place:\n{said}"
            );
            false
        }
    }
}

fn damage(path: &Path) {
    let words = emitted(path);
    let (mut imported, mut refused) = (0, 0);
    for seed in rounds(60) {
        let (mut random, mut words) = (fastrand::Rng::with_seed(seed), words.clone());
        let (at, other) = (random.usize(1..words.len()), random.usize(..words.len()));
        match seed % 6 {
            0 => words[at] ^= 1 << random.u32(..32),
            1 => words[at] = words[other],
            2 => words[at] = words[at].wrapping_add_signed(random.i32(-3..=3)),
            3 => words[at] = [0, 1, 0xffff, i32::MAX as u32, u32::MAX][random.usize(..5)],
            4 => words.swap(at, other),
            _ => drop(words.drain(at..words.len().min(at + random.usize(1..6)))),
        }
        let bytes = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        *(if try_import(bytes, &format!("seed {seed}")) { &mut imported } else { &mut refused }) += 1;
    }
    assert!(refused > imported, "the damage is too mild to test anything");
}

fn every_truncation_is_refused() {
    let words = emitted("examples/saxpy.sexp");
    let bytes = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    for length in 0..=bytes.len() {
        assert_eq!(try_import(bytes[..length].to_vec(), &format!("{length} bytes")), length == bytes.len());
    }
    assert!(try_import(words.iter().flat_map(|word| word.to_be_bytes()).collect(), "big-endian"));
}

fn damaged_amber_scripts_get_a_place() {
    let (original, folder) = ("tests/amber/asm-switch-leaves-loop.amber", crate::cli::Folder::new());
    let (text, verify) = (text_of(original), Options { mode: Mode::Verify, ..Options::default() });
    hold_file(original, verify.clone());
    let odd = ["", "END", "-1", "0x", "1e99", "4294967296", "\"", "é", "\n", "SHADER", "vec3<", "%"];
    let mut refused = 0;
    for seed in rounds(300) {
        let (mut random, mut words) = (fastrand::Rng::with_seed(seed), Vec::from_iter(text.split(' ')));
        let (at, other) = (random.usize(1..words.len()), words[random.usize(..words.len())]);
        words[at] = if random.bool() { other } else { odd[random.usize(..odd.len())] };
        folder.write("damaged.amber", words.join(" "));
        let mut session = Session::new(verify.clone());
        let events = session.eval_file(&folder.path("damaged.amber"));
        let said = render(events.iter().flat_map(Event::diagnostics), session.sources());
        assert!(said.is_empty() || said.contains("damaged.amber:"), "seed {seed} has no place:\n{said}");
        refused += usize::from(!said.is_empty());
    }
    assert!(refused > 0, "the damage is too mild to test anything");
}
