//! The fuzzer: it raises no alarm over sxir itself, finds and shrinks planted miscompiles, and hands over what fails again.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use serde_json::Value;
use sxir::check::{Case, Judge, Outside, Verdict};
use sxir::device::Device;
use sxir::fuzz::{self, Campaign, Specimen, Summary, Suspect};
use sxir::grammar::{Module, Sources, verify};
use sxir::outside::faithful;
use sxir::passes::{Pipeline, instructions, rewrite};
use sxir::session::{Mode, Options};

use crate::cli::{Folder, finish};
use crate::harness::{SXIR, Suite, hold, tests};
use crate::planted::{PLANTS, Plant};
use crate::programs::only;

/// A third of the programs that one core tries in a minute.
const MOST_SEEDS: u64 = 6000;
const WRONG_TOOL: &str = "sed 's/(bit-xor /(bit-or /'";

pub fn add(suite: &mut Suite) {
    tests!(suite;
        sxir_itself_gives_no_finding,
        no_subgroup_size_gives_a_finding,
        a_seed_is_the_same_program_everywhere,
        planted_miscompiles_are_found_and_shrunk,
        nothing_is_written_when_nothing_is_found,
        a_finding_fails_again_and_folders_merge,
        crashes_hangs_and_invalid_output_are_findings,
        a_suspect_that_panics_or_never_answers_is_a_finding,
        an_interrupt_ends_with_a_summary,
        reduce_keeps_the_kind_of_failure,
        reduce_takes_images_and_addresses,
    );
    suite.on_ptx("fuzzing::no_alarm", no_alarm);
    suite.with(("ptxas", suite.ptxas), "fuzzing::the_ptx_assembles", |()| {
        let ran = Folder::new().sxir("fuzz --on ptxas --count 20");
        assert!(ran.exit == 0 && ran.out.contains("20 assembled"), "{ran:?}");
    });
    suite.with(("glslang", suite.glslang), "fuzzing::reduce_takes_a_shader", |()| reduce_takes_a_shader());
}

fn campaign(
    seeds: std::ops::Range<u64>,
    suspects: Vec<Arc<dyn Suspect>>,
    folder: &Folder,
    hang_time: Duration,
) -> Summary {
    let (passes, stop, out) = (Pipeline::default(), Arc::default(), folder.path("found"));
    let campaign = Campaign {
        seeds,
        suspects,
        passes,
        subgroup_size: 32,
        out,
        threads: 2,
        time: None,
        reduce_time: Duration::MAX,
        hang_time,
        stop,
    };
    campaign.run(|_| {}).expect("the campaign runs")
}

#[track_caller]
fn assert_clean(count: u64, options: Options) -> Summary {
    let summary =
        campaign(0..count, fuzz::suspects(&options).expect("they are here"), &Folder::new(), Duration::MAX);
    let findings =
        Vec::from_iter(summary.findings.values().map(|(finding, _)| (finding.seed, &finding.message)));
    assert_eq!((findings, summary.programs), (Vec::new(), count));
    summary
}

fn sxir_itself_gives_no_finding() {
    let summary = assert_clean(1000, Options { against: Some(Vec::new()), ..Options::default() });
    assert!(summary.outcomes.iter().all(|outcomes| outcomes["same"] > 950), "{:?}", summary.outcomes);
    let mut covered = BTreeSet::new();
    for Specimen { case, .. } in (0..12_000).map(fuzz::generate) {
        case.module.walk_reachable(case.kernel, |_, inst| covered.extend([inst.op]));
    }
    assert_eq!(covered, fuzz::generable());
}

fn no_subgroup_size_gives_a_finding() {
    let fuzz = |options: &str| Folder::new().sxir(&format!("fuzz --on cpu --count 60 {options}"));
    let ran = fuzz("--subgroup-size 4");
    assert!(ran.exit == 0 && ran.out.contains("60 same"), "{ran:?}");
    let ran = fuzz("--subgroup-size 64 --passes for-ptx");
    assert!(ran.exit == 0 && ran.out.contains("skipped"), "{ran:?}");
    let ran = fuzz("--subgroup-size 2");
    assert!(ran.exit == 3 && ran.err.contains("clusters of 4"), "{ran:?}");
}

fn no_alarm(device: Arc<dyn Device>) {
    let summary = assert_clean(150, only(device, Mode::Check));
    assert!(summary.outcomes[2]["same"] > 120, "{:?}", summary.outcomes);
}

fn a_seed_is_the_same_program_everywhere() {
    let scripts =
        String::from_iter((0..200).map(|seed| fuzz::generate(seed).script().expect("it can be written")));
    insta::assert_snapshot!(crc32fast::hash(scripts.as_bytes()), @"2208906092");
    for seed in 0..40 {
        let specimen = fuzz::generate(seed);
        let (session, _) = hold(&specimen.script().expect("it can be written"), Options::default());
        let (case, inputs) = session.last_dispatch().expect("the script runs");
        assert_eq!(outputs(case, inputs), outputs(&specimen.case, &specimen.inputs), "seed {seed}");
    }
}

fn outputs(case: &Case, inputs: &[sxir::interp::Buffer]) -> BTreeSet<(String, Vec<u64>)> {
    let mut buffers = inputs.to_vec();
    case.dispatch().run(&mut buffers).expect("it has no fault");
    let each = case.dispatch().outputs(&buffers).into_iter().map(|output| {
        let mut scalars = Vec::new();
        output
            .shape
            .each(|ty, byte| scalars.push(buffers[output.buffer].get(ty, output.offset as usize + byte)));
        (output.name, scalars)
    });
    each.collect()
}

struct Planted(Plant);

impl Suspect for Planted {
    fn name(&self) -> String {
        "planted".to_owned()
    }

    fn describe(&self) -> String {
        "a wrong rewrite".to_owned()
    }

    fn judge(&self, judge: &mut Judge, case: &Case, passes: &Pipeline, _: &mut Sources) -> Verdict {
        let (mut module, mut is_changed) = (Module::clone(&case.module), false);
        rewrite(&mut module, |b, mut inst| {
            let before = inst.clone();
            let replaced = self.0(b, &mut inst);
            is_changed |= replaced.is_some() || inst != before;
            replaced.unwrap_or_else(|| b.push(inst))
        });
        // Only a wrong answer is to count.
        if !is_changed || verify(&module).is_err() {
            return Verdict::default();
        }
        let (target, case) = (faithful(&module, false, None), case.with_module(module.into(), None));
        judge.passes(
            passes,
            &[Outside {
                when: "after the plant".to_owned(),
                maker: self.name(),
                case,
                target,
                author: sxir::interp::Author::Tool,
                is_rival: false,
            }],
        )
    }
}

fn fails(plant: Plant, specimen: &Specimen, judge: &mut Judge) -> Option<String> {
    Some(fuzz::test(&Planted(plant), specimen, judge, false, &mut Sources::default()).err()?.kind)
}

/// With `--nocapture` it lists each one's first seed and size.
fn planted_miscompiles_are_found_and_shrunk() {
    let (mut hidden, mut found) = (PLANTS.to_vec(), Vec::new());
    for seed in 0..MOST_SEEDS {
        let specimen = fuzz::generate(seed);
        let mut judge = Judge::new(&specimen.case, &specimen.inputs);
        hidden.retain(|&(name, plant)| {
            let kind = fails(plant, &specimen, &mut judge);
            kind.map(|kind| found.push((name, plant, seed, specimen.clone(), kind))).is_none()
        });
        if hidden.is_empty() {
            break;
        }
    }
    let mut sizes = Vec::from_par_iter(found.into_par_iter().map(|(name, plant, seed, specimen, kind)| {
        assert!(kind == "mismatch" || kind == "a new fault", "{name}: {kind}");
        let (start, before) = (Instant::now(), instructions(&specimen.case.module));
        let mut still_fails = |own: &Specimen| {
            fails(plant, own, &mut Judge::new(&own.case, &own.inputs)).as_ref() == Some(&kind)
        };
        let reduced = fuzz::reduce(specimen, &mut still_fails, &|| false);
        let (size, script) =
            (instructions(&reduced.case.module), reduced.script().expect("it can be written"));
        println!("{name}: seed {seed}, from {before} instructions to {size} in {:.1?}", start.elapsed());

        let (session, _) = hold(&script, Options::default());
        let (case, inputs) = session.last_dispatch().expect("the script runs");
        assert!(
            still_fails(&Specimen { case: case.clone(), inputs: inputs.to_vec(), ..reduced }),
            "{name}:\n{script}"
        );
        size
    }));
    assert_eq!(Vec::from_iter(hidden.iter().map(|(name, _)| *name)), [""; 0]);
    sizes.sort();
    assert!(sizes[sizes.len() / 2] <= 15, "{sizes:?}");
}

fn nothing_is_written_when_nothing_is_found() {
    let folder = Folder::new();
    let ran = folder.sxir("fuzz --on cpu --seed 70 --count 30 --out found --json");
    let summary: Value = serde_json::from_str(&ran.out).expect("the summary is JSON");
    assert_eq!((ran.exit, &summary["programs"], &summary["next_seed"]), (0, &30.into(), &100.into()));
    assert!(!folder.path("found").exists());
}

/// Each group with its seeds.
fn groups(folder: &Folder, out: &str) -> BTreeSet<(String, BTreeSet<String>)> {
    let names = |path: String| {
        fs::read_dir(folder.path(&path))
            .expect("it is a folder")
            .map(|entry| entry.expect("it can be read").file_name().to_string_lossy().into_owned())
    };
    names(out.to_owned())
        .map(|group| (group.clone(), names(format!("{out}/{group}/seeds")).collect()))
        .collect()
}

fn a_finding_fails_again_and_folders_merge() {
    let folder = Folder::new();
    for (seeds, out) in [("0 --count 120", "whole"), ("0 --count 60", "parts"), ("60 --count 60", "parts")] {
        assert_eq!(
            folder.with(&format!("fuzz --on cpu --seed {seeds} --out {out} --through-text"), WRONG_TOOL).exit,
            1
        );
    }
    let found = groups(&folder, "whole");
    // Which failures are reduced, and so which folder some of them end in, depends on how many came before.
    let [whole, parts] = ["whole", "parts"].map(|out| {
        std::collections::BTreeSet::from_iter(groups(&folder, out).into_iter().flat_map(|(_, seeds)| seeds))
    });
    assert_eq!(whole, parts);
    let (group, seeds) = found.iter().max_by_key(|(_, seeds)| seeds.len()).expect("something is found");
    assert!(group.starts_with("tool-mismatch-bitxor") && seeds.len() > 1, "{found:?}");

    let (path, mut again) = (|name: &str| format!("whole/{group}/{name}"), Command::new("sh"));
    let programs = std::path::Path::new(SXIR).parent().expect("it is in a folder").display();
    again.arg(folder.path(&path("check.sh"))).env("PATH", format!("{programs}:/usr/bin:/bin"));
    let ran = finish(again, "");
    assert!(ran.exit == 1 && ran.err.contains("mismatch"), "{ran:?}");
    for script in ["original.sexp", "reduced.sexp", "reduced.amber"] {
        assert_eq!(folder.sxir(&format!("check --on cpu {}", path(script))).exit, 0, "{script}");
    }
    // The Amber script's expectations are those that the miscompile breaks.
    let amber = fs::read_to_string(folder.path(&path("reduced.amber"))).expect("it is there");
    folder.write("wrong.amber", amber.replace("OpBitwiseXor", "OpBitwiseOr"));
    assert_eq!(folder.sxir("run wrong.amber").exit, 1, "{amber}");
    let finding: Value =
        serde_json::from_slice(&fs::read(folder.path(&path("finding.json"))).expect("it is there"))
            .expect("it is JSON");
    assert!(
        finding["sxir-finding"] == 1
            && seeds.contains(&finding["seed"].to_string())
            && finding["instructions"].as_u64() < Some(10),
        "{finding}"
    );
}

fn crashes_hangs_and_invalid_output_are_findings() {
    for (tool, said) in
        [("kill -SEGV $$", "signal"), ("sleep 60", "did not finish"), ("echo '(module'", "never closed")]
    {
        let folder = Folder::new();
        let ran = folder.with(
            "fuzz --on cpu --count 3 --time-limit 0.2 --reduce-time 0.5 --out found --through-text",
            tool,
        );
        assert!(ran.exit == 1 && ran.out.contains("3 programs") && ran.out.contains(said), "{ran:?}");
        assert_eq!(groups(&folder, "found").len(), 1, "{ran:?}");
    }
}

fn a_suspect_that_panics_or_never_answers_is_a_finding() {
    let panics: Plant = |_, _| std::panic::resume_unwind(Box::new("planted"));
    let stalls: Plant = |_, _| loop {
        std::thread::park();
    };
    for (plant, hang_time, said) in
        [(panics, Duration::MAX, "sxir panicked: planted"), (stalls, Duration::from_millis(200), "no answer")]
    {
        let summary = campaign(0..3, vec![Arc::new(Planted(plant))], &Folder::new(), hang_time);
        assert!(summary.findings.values().all(|(finding, _)| finding.message.contains(said)));
        assert_eq!(summary.findings.values().map(|(_, seeds)| seeds).sum::<u64>(), 3);
    }
}

/// The tool sends the signal, so that it comes once the campaign is under way.
fn an_interrupt_ends_with_a_summary() {
    let folder = Folder::new();
    let ran = folder.with("fuzz --on cpu --threads 1 --out found --through-text", "kill -INT $PPID; cat");
    assert!(
        ran.exit == 0 && ran.out.contains("the next is 1\n") && !folder.path("found").exists(),
        "{ran:?}"
    );
}

fn reduce_keeps_the_kind_of_failure() {
    let folder = Folder::new();
    let kernel = "(buffer xs (array u32)) (buffer unused (array f32 9))
        (kernel main :workgroup 32
          (let i (global-id :x))
          (for (k (u32 0) 9) (store unused k (f32 (* k i)) ) (barrier))
          (store xs i (+ 7 (/ (bit-xor (load xs i) (* i 3)) (bit-or (load xs i) 1)))))
        (data xs (iota 64)) (run main :groups 2)";
    folder.write("race.sexp", kernel);
    let ran = folder.sxir("reduce race.sexp --on cpu -o small.sexp");
    assert!(ran.exit == 0 && folder.sxir("run small.sexp").err.contains("fault::race"), "{ran:?}");

    folder.write(
        "sound.sexp",
        kernel.replace("(store unused k", "(atomic-add unused k").replace("(f32 (* k i))", "1.0"),
    );
    assert_eq!(folder.sxir("reduce sound.sexp --on cpu").exit, 2);
    let ran =
        folder.with("reduce sound.sexp --on cpu --passes gvn,dce -o small.sexp --through-text", WRONG_TOOL);
    let small = fs::read_to_string(folder.path("small.sexp")).expect("it is there");
    assert!(
        ran.exit == 0
            && !ran.err.contains("--passes")
            && small.lines().count() < 12
            && !small.contains("unused"),
        "{ran:?}\n{small}"
    );
    assert_eq!(
        (
            folder.sxir("run small.sexp").exit,
            folder.with("check small.sexp --on cpu --through-text", WRONG_TOOL).exit
        ),
        (0, 1)
    );
}

#[track_caller]
fn assert_reduces(path: &str, tool: &str) {
    let folder = Folder::new();
    let name = path.rsplit('/').next().expect("it has a name");
    folder.write(name, crate::harness::text_of(path));
    let ran = folder.with(&format!("reduce {name} --on cpu -o small.sexp --through-text"), tool);
    assert_eq!(ran.exit, 0, "{ran:?}");
    let (session, _) = crate::harness::hold_file(folder.path("small.sexp"), Options::default());
    assert!(instructions(session.module()) <= 15, "{ran:?}");
    assert_eq!(folder.with("check small.sexp --on cpu --through-text", tool).exit, 1);
}

fn reduce_takes_images_and_addresses() {
    assert_reduces("tests/programs/images.sexp", "sed 's/(atomic-add /(atomic-sub /'");
    assert_reduces("tests/programs/addresses.sexp", "sed 's/(+ /(- /'");
}

fn reduce_takes_a_shader() {
    assert_reduces("tests/amber/crc32-bitwise.amber", WRONG_TOOL);
}
