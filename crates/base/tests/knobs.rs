//! Knobs, their guards and their environment variables.

use std::process::Command;
use std::{env, thread};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tensorwood_base::knobs::{self, Kind};
use tensorwood_base::{Cpu, ErrorKind};

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

    #[test]
    fn the_newest_live_patch_wins(steps: Vec<(Option<u8>, Index, bool)>) {
        knobs::register("ordered", Kind::Integer(-1..=255), -1, "").unwrap();
        let mut live = Vec::new();
        for (patch, which, on_another_thread) in steps {
            if let Some(value) = patch.map(i64::from) {
                live.push((value, knobs::patch("ordered", value).unwrap()));
            } else if !live.is_empty() {
                let (_, guard) = live.remove(which.index(live.len()));
                if on_another_thread {
                    thread::spawn(|| drop(guard)).join().unwrap();
                }
            }
            let newest = live.last().map_or(-1, |(value, _)| *value);
            prop_assert_eq!(knobs::get("ordered").unwrap(), newest.into());
        }
        drop(live);
        prop_assert_eq!(knobs::get("ordered").unwrap(), (-1).into());
    }
}

#[test]
fn racing_guards_restore_the_original() {
    let knob = knobs::register("raced", Kind::Integer(0..=4), 0, "").unwrap();
    thread::scope(|scope| {
        for value in 1..=4 {
            let knob = &knob;
            scope.spawn(move || {
                for _ in 0..2000 {
                    let _guard = knobs::patch("raced", value).unwrap();
                    assert_ne!(knob.get().unwrap(), 0.into());
                }
            });
        }
    });
    assert_eq!(knob.get().unwrap(), 0.into());
}

#[test]
fn a_refused_patch_changes_nothing() {
    knobs::register("strict", Kind::Integer(0..=9), 3, "").unwrap();
    let _guard = knobs::patch("strict", 4).unwrap();
    assert_eq!(knobs::patch("strict", 10).unwrap_err().kind(), ErrorKind::Value);
    assert_eq!(knobs::patch("strict", true).unwrap_err().kind(), ErrorKind::Type);
    assert_eq!(knobs::patch("simd", "sse9").unwrap_err().kind(), ErrorKind::Value);
    let misspelt = knobs::patch("strcit", 5).unwrap_err();
    assert_eq!(misspelt.kind(), ErrorKind::Name);
    assert!(misspelt.to_string().ends_with("did you mean `strict`?"));
    assert_eq!(knobs::get("strict").unwrap(), 4.into());
}

#[test]
fn a_name_belongs_to_one_knob() {
    knobs::register("fusion", Kind::Bool, true, "Fuses.").unwrap();
    let _guard = knobs::patch("fusion", false).unwrap();
    let again = knobs::register("fusion", Kind::Bool, true, "Fuses.").unwrap();
    assert_eq!(again.get().unwrap(), false.into());
    assert!(knobs::register("fusion", Kind::Bool, false, "").is_err());
    assert!(knobs::register("Bad name", Kind::Bool, true, "").is_err());
    assert!(knobs::register("bad_default", Kind::Integer(0..=1), 2, "").is_err());
    let names: Vec<_> = knobs::describe().iter().map(|knob| knob.name.clone()).collect();
    assert_eq!(names[..2], ["threads", "simd"]);
    assert_eq!(names.iter().filter(|name| *name == "fusion").count(), 1);
    assert!(!names.contains(&"bad_default".into()));
}

/// Whether `variables` are set. If not, runs the current test in a process where they are.
fn has_environment(variables: &[(&str, &str)]) -> bool {
    if variables.iter().all(|(name, value)| env::var(name).is_ok_and(|set| set == *value)) {
        return true;
    }
    let mut test = Command::new(env::current_exe().unwrap());
    test.args(["--exact", thread::current().name().unwrap()]).envs(variables.iter().copied());
    let report = String::from_utf8(test.output().unwrap().stdout).unwrap();
    assert!(report.contains("1 passed"), "{report}");
    false
}

#[test]
fn the_environment_gives_the_original_value() {
    if has_environment(&[
        ("TENSORWOOD_THREADS", " 3 "),
        ("TENSORWOOD_SIMD", "Scalar"),
        ("TENSORWOOD_MINE", "off"),
    ]) {
        drop(knobs::patch("threads", 5).unwrap());
        let cpu = Cpu::new(0).unwrap();
        assert_eq!((cpu.threads(), cpu.level().name()), (3, "scalar"));
        assert_eq!(
            knobs::register("mine", Kind::Bool, true, "").unwrap().get().unwrap(),
            false.into()
        );
    }
}

#[test]
fn a_bad_variable_is_named_until_a_patch_hides_it() {
    if has_environment(&[("TENSORWOOD_THREADS", "many")]) {
        assert!(Cpu::new(0).unwrap_err().to_string().starts_with("TENSORWOOD_THREADS: "));
        let _guard = knobs::patch("threads", 2).unwrap();
        assert_eq!(Cpu::new(0).unwrap().threads(), 2);
    }
}
