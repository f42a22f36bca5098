//! Threads, SIMD levels and interruption.

use std::cell::Cell;
use std::collections::HashSet;
use std::panic::catch_unwind;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use tensorwood_base::{Cpu, ErrorKind, dispatch, interrupt, knobs};

fn cpu(threads: usize) -> Cpu {
    Cpu::new(threads).unwrap()
}

#[test]
fn the_knob_reaches_every_thread_count() {
    for threads in [1, 2, 7] {
        let guard = knobs::patch("threads", threads as i64).unwrap();
        assert_eq!(cpu(3).threads(), 3);
        let cpu = cpu(0);
        drop(guard);
        // Each item waits for all the others, so each needs a thread of its own.
        let barrier = Barrier::new(threads);
        let ids = cpu.map(0..threads, |_| (barrier.wait(), thread::current().id()).1).unwrap();
        assert_eq!((cpu.threads(), HashSet::<_>::from_iter(ids).len()), (threads, threads));
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_knob_reaches_every_simd_level() {
    let has_avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    let has_avx512 = is_x86_feature_detected!("avx512vbmi2") && is_x86_feature_detected!("gfni");
    let avx2 = if has_avx2 { "avx2" } else { "scalar" };
    for (limit, expected) in
        [("scalar", "scalar"), ("avx2", avx2), ("auto", if has_avx512 { "avx512" } else { avx2 })]
    {
        let _guard = knobs::patch("simd", limit).unwrap();
        let level = cpu(1).level();
        assert_eq!(level.name(), expected);
        let token = dispatch!(level, simd => std::any::type_name_of_val(&simd)).to_lowercase();
        assert!(token.ends_with(&expected.replace("scalar", "fallback")), "{token}");
    }
}

#[test]
fn small_work_stays_on_the_callers_thread() {
    let ids = cpu(4).for_work(1000).map(0..100, |_| thread::current().id()).unwrap();
    assert_eq!(ids, [thread::current().id(); 100]);
    assert_eq!(cpu(4).for_work(usize::MAX).threads(), 4);
}

#[test]
fn every_item_is_done_once() {
    for (threads, items) in [(1, 1000), (2, 0), (2, 1), (7, 3), (7, 1000)] {
        let mut seen = vec![Vec::new(); threads];
        cpu(threads).for_each_with(&mut seen, 0..items, Vec::push).unwrap();
        let mut seen = seen.concat();
        seen.sort_unstable();
        assert_eq!(seen, Vec::from_iter(0..items));
    }
}

#[test]
fn calls_nest_and_come_from_many_threads() {
    let sum = |n: usize| cpu(3).map(0..n, |term| term).unwrap().into_iter().sum::<usize>();
    let expected: Vec<_> = (1..20).map(|n| n * (n - 1) / 2).collect();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..30).for_each(|_| assert_eq!(cpu(3).map(1..20, sum).unwrap(), expected))
            });
        }
    });
}

#[test]
fn a_panic_reaches_the_caller_and_spares_the_pool() {
    let caller = thread::current().id();
    for in_caller in [false, true, false] {
        let barrier = Barrier::new(2);
        let work = |_| {
            barrier.wait();
            assert!((thread::current().id() == caller) != in_caller, "on purpose");
        };
        let payload = catch_unwind(|| cpu(2).for_each(0..2, work)).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"on purpose"));
    }
}

#[test]
fn an_interruption_ends_an_endless_call() {
    for threads in [1, 3] {
        let stopped =
            interrupt::watch(|| true, || cpu(threads).for_each(0_u64.., |_| thread::yield_now()));
        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Interrupted);
        let done = AtomicUsize::new(0);
        cpu(threads).for_each(0..50, |_| _ = done.fetch_add(1, Ordering::Relaxed)).unwrap();
        assert_eq!(done.into_inner(), 50);
    }
}

#[test]
fn an_inner_watch_hands_back_to_the_outer() {
    thread_local!(static ASKED: Cell<bool> = const { Cell::new(false) });

    let note = || {
        ASKED.set(true);
        false
    };
    let wait_to_be_asked = || {
        while !ASKED.get() {
            interrupt::poll().unwrap();
        }
    };
    let outer = || {
        interrupt::watch(note, wait_to_be_asked);
        cpu(1).for_each(0_u64.., drop)
    };
    assert_eq!(interrupt::watch(|| true, outer).unwrap_err().kind(), ErrorKind::Interrupted);
}

#[test]
fn a_watcher_that_has_said_stop_is_not_asked_again() {
    thread_local!(static ASKED: Cell<bool> = const { Cell::new(false) });

    let nested = || cpu(1).for_each(0..3, |_| while interrupt::poll().is_ok() {});
    let once = || {
        assert!(!ASKED.replace(true));
        true
    };
    assert_eq!(interrupt::watch(once, nested).unwrap_err().kind(), ErrorKind::Interrupted);
}
