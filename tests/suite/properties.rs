//! What must hold for any program, or any text at all. `SXIR_SEEDS=1000` tries more than the usual few.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use sxir::grammar::{SourceId, syntax};
use sxir::interp::Buffer;
use sxir::session::{Event, Mode, Options, Session};

use crate::generator::program;
use crate::harness::{Suite, assemble, hold, module, render, scripts, tests, text_of};
use crate::programs::{only, round_trips, survives_each_pass};

pub fn add(suite: &mut Suite) {
    tests!(suite; programs_round_trip, passes_keep_results, threads_change_nothing, formatting_keeps_every_token, damaged_text_never_panics);
    suite.on_devices("properties::devices_agree", |device| {
        for_programs(60, |text| drop(hold(text, only(device.clone(), Mode::Check))));
    });
    suite.with(("ptxas", suite.ptxas), "properties::ptx_assembles", |()| {
        for_programs(20, |text| assemble(&module(text)))
    });
}

pub fn seeds(usual: u64) -> Range<u64> {
    0..std::env::var("SXIR_SEEDS").map_or(usual, |count| count.parse().expect("SXIR_SEEDS is a number"))
}

fn for_programs(usual: u64, test: impl Fn(&str)) {
    for seed in seeds(usual) {
        let text = syntax::format(&program(seed), SourceId::default()).expect("the program parses");
        assert!(catch_unwind(AssertUnwindSafe(|| test(&text))).is_ok(), "seed {seed} fails:\n{text}");
    }
}

fn programs_round_trip() {
    for_programs(300, |text| round_trips(&module(text), false));
}

fn passes_keep_results() {
    for_programs(40, survives_each_pass);
}

/// Nor does `--fast`, nor how many workgroups share a batch.
fn threads_change_nothing() {
    for_programs(60, |text| {
        let (session, _) = hold(text, Options::default());
        let (case, inputs) = session.last_dispatch().expect("the program runs");
        let run = |threads: usize, fast: bool, groups: u32| {
            let (mut case, mut buffers) = (
                case.clone(),
                Vec::from_iter(inputs.iter().map(|buffer| Buffer::from(&buffer.bytes().repeat(400)[..]))),
            );
            (case.settings.fast, case.groups[0]) = (fast, groups);
            let pool =
                rayon::ThreadPoolBuilder::new().num_threads(threads).build().expect("threads can be started");
            pool.install(|| case.dispatch().run(&mut buffers)).expect("the program has no fault");
            buffers.pop().expect("there is an output")
        };
        let (alone, first_group) =
            (run(1, false, 1200), 4 * case.module.workgroup_size(case.kernel)[0] as usize);
        assert!(run(3, false, 1200) == alone && run(2, true, 1200) == alone);
        assert_eq!(run(1, false, 1).bytes()[..first_group], alone.bytes()[..first_group]);
    });
}

/// Whatever white space and comments a text has, formatting keeps all else, in order, and settles at once.
fn formatting_keeps_every_token() {
    let tokens = |text: &str| {
        text.replace('(', " ( ").replace(')', " ) ").split_whitespace().map(str::to_owned).collect::<Vec<_>>()
    };
    for seed in seeds(100) {
        let mut random = fastrand::Rng::with_seed(seed);
        let gaps = [" ", " ", " ", " ", " ", "\t", "\n", "\r\n", "\n\n\n", " ; é\n", "\n;; note\n"];
        let text: String = tokens(&program(seed))
            .into_iter()
            .map(|token| token + gaps[random.usize(..gaps.len())])
            .collect();
        let formatted = syntax::format(&text, SourceId::default()).expect("the text parses");
        assert!(tokens(&formatted) == tokens(&text), "seed {seed} changes the tokens");
        assert_eq!(
            syntax::format(&formatted, SourceId::default()).expect("the text parses"),
            formatted,
            "seed {seed}"
        );
    }
}

/// Scripts with a few forms deleted, swapped or replaced get results or errors, and the errors can be drawn.
fn damaged_text_never_panics() {
    fn spans(form: &syntax::Form, found: &mut Vec<Range<usize>>) {
        found.push(form.span.range());
        form.as_list().into_iter().flatten().for_each(|item| spans(item, found));
    }
    let texts: Vec<String> = ["examples", "tests/programs", "tests/diagnostics"]
        .into_iter()
        .flat_map(scripts)
        .map(text_of)
        .collect();
    let odd = [
        "",
        "()",
        "0",
        "-1",
        "1.5",
        "nan",
        "true",
        ":x",
        "\"s\"",
        "(return)",
        "(values)",
        "(undef u32)",
        "(array u32)",
        "(vec 2 f32)",
        "bool",
        "u8",
        "300",
    ];
    for seed in seeds(600) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text = texts[random.usize(..texts.len())].clone();
        for _ in 0..random.u8(1..3) {
            let mut found = Vec::new();
            syntax::parse(&text, SourceId::default())
                .iter()
                .flat_map(|parsed| &parsed.forms)
                .for_each(|form| spans(form, &mut found));
            let (Some(place), Some(other)) = (random.choice(found.clone()), random.choice(found)) else {
                continue;
            };
            let new = if random.bool() {
                text[other].to_owned()
            } else {
                odd[random.usize(..odd.len())].to_owned()
            };
            text.replace_range(place, &new);
        }
        let attempt = || {
            let settings = sxir::interp::Settings { max_trips: 20_000, ..Default::default() };
            let mut session = Session::new(Options {
                mode: Mode::Check,
                against: Some(Vec::new()),
                settings,
                ..Options::default()
            });
            let events = session.eval("damaged", &(text.clone() + "\n(emit spvasm) (emit ptx) (opt)"));
            let said = render(events.iter().flat_map(Event::diagnostics), session.sources());
            assert!(!["after the pass", "bug in sxir"].iter().any(|blame| said.contains(blame)), "{said}");
        };
        assert!(catch_unwind(attempt).is_ok(), "seed {seed} fails:\n{text}");
    }
}
