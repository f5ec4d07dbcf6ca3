//! The driver bugs in `tests/drivers`. Each script must hold on the reference, and must go wrong on each driver that it names.
//!
//! Directives, in comments:
//! - `;; miscompiled by: DRIVER, ...`: the check must find a mismatch there.
//! - `;; crashes: DRIVER, ...`: the dispatch must fail there, and the session must live on.
//! - `;; only with: AVX2`: the bug needs an x86 processor that has AVX2 and lacks AVX-512.

use std::sync::Arc;

use sxir::check::Verdict;
use sxir::device::Device;
use sxir::session::{Event, Mode, Options, Status};

use crate::harness::{Suite, attempt, directive, hold, scripts, text_of};
use crate::programs::{is_driver, only};

pub fn add(suite: &mut Suite) {
    for path in scripts("tests/drivers") {
        let name = format!("verdicts::{}", path.with_extension("").display());
        let text: &'static str = text_of(&path).leak();
        suite.test(format!("{name}::cpu"), || holds_on_the_reference(text));
        let mut is_tested = false;
        for (kind, test) in [("miscompiled by", is_a_mismatch as fn(_, _)), ("crashes", is_a_failure)] {
            let Some(drivers) = directive(text, kind) else { continue };
            for driver in drivers.leak().split(", ") {
                let name = format!("{name}::{}", driver.to_lowercase().replace(' ', "-"));
                suite.with(requirement(suite, text, driver), name, move |device| test(text, device));
                is_tested = true;
            }
        }
        assert!(is_tested, "{} names no driver", path.display());
    }
}

/// What it takes for a script's bug to show on a driver, and the device if it is here.
fn requirement(suite: &Suite, text: &str, driver: &'static str) -> (&'static str, Option<Arc<dyn Device>>) {
    if directive(text, "only with").is_some_and(|processor| processor == "AVX2") && !has_only_avx2() {
        return ("AVX2 without AVX-512", None);
    }
    (driver, suite.drivers.iter().find(|device| is_driver(device, driver)).cloned())
}

#[cfg(target_arch = "x86_64")]
fn has_only_avx2() -> bool {
    is_x86_feature_detected!("avx2") && !is_x86_feature_detected!("avx512f")
}

#[cfg(not(target_arch = "x86_64"))]
fn has_only_avx2() -> bool {
    false
}

fn holds_on_the_reference(text: &str) {
    let (_, events) = hold(text, Options::default());
    assert!(events.iter().any(|event| matches!(event, Event::Held)), "the script expects nothing");
}

/// The device's rows of a check, and all that was said.
fn check(text: &str, device: Arc<dyn Device>) -> (Vec<Verdict>, String) {
    let (events, said) = attempt(text, only(device, Mode::Check));
    assert_eq!(Status::of(&events), Status::Failed, "the bug does not show:\n{said}");
    let mut rows = Vec::new();
    for event in events {
        if let Event::Judged(verdicts, _) = event {
            rows.extend(verdicts.into_iter().filter(|verdict| verdict.device.starts_with("vulkan")));
        }
    }
    (rows, said)
}

fn is_a_mismatch(text: &str, device: Arc<dyn Device>) {
    let (events, said) = attempt(text, only(device.clone(), Mode::Run));
    assert_eq!(Status::of(&events), Status::Failed, "the device meets the script's expectations:\n{said}");
    let (rows, said) = check(text, device);
    assert_eq!(rows[0].word(), "mismatch", "{said}");
    let divergence = rows[0].divergence.as_deref().expect("the first divergence is looked for");
    assert!(
        !divergence.contains("is a store that") && !divergence.contains("logging values fails"),
        "{said}"
    );
}

fn is_a_failure(text: &str, device: Arc<dyn Device>) {
    let (rows, said) = check(text, device);
    assert_eq!(rows[0].word(), "failed", "{said}");
}
