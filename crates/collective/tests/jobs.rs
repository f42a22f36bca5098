//! Jobs whose workers are threads, over the loopback.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use tensorwood_base::Result;
use tensorwood_collective::{Group, Invitation, Job, Operation, Tracker};

fn invite(tracker: &Tracker, task: usize) -> Invitation {
    Invitation { task: format!("task {task}"), ..tracker.invitation() }
}

/// What each worker makes of its group, by task.
fn run<R: Send>(tracker: &Tracker, workers: usize, work: impl Fn(Group) -> R + Sync) -> Vec<R> {
    run_with(workers, |task| work(Group::join(&invite(tracker, task)).unwrap()))
}

fn run_with<R: Send>(workers: usize, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let work = &work;
        let threads = Vec::from_iter((0..workers).map(|task| scope.spawn(move || work(task))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn message<T>(outcome: Result<T>) -> String {
    outcome.err().expect("it fails").to_string()
}

#[test]
fn operations_agree_with_arithmetic_at_every_size() {
    for workers in [1, 2, 3, 11] {
        let tracker = Tracker::start(Job::new(workers)).unwrap();
        let ranks = run(&tracker, workers, |group| {
            let (rank, ranks) = (group.rank(), workers * (workers - 1) / 2);
            for count in [0, 1, 7, 40_001] {
                let mut values = Vec::from_iter((0..count).map(|at| at + rank));
                group.reduce(&mut values, |a, b| a + b).unwrap();
                assert!(values.into_iter().eq((0..count).map(|at| at * workers + ranks)));
            }
            let gathered = group.gather(&vec![rank; rank]).unwrap();
            assert_eq!(gathered, Vec::from_iter((0..workers).map(|rank| vec![rank; rank])));
            let parts = Vec::from_iter((0..workers).map(|to| [rank, to]));
            let got = group.exchange(|to| &parts[to]).unwrap();
            assert!(got.into_iter().eq((0..workers).map(|from| [from, rank])));
            let mut bytes = [rank as u8; 5];
            group.broadcast(&mut bytes, workers - 1).unwrap();
            assert_eq!(bytes, [workers as u8 - 1; 5]);
            assert_eq!(group.sum_before(2).unwrap(), (2 * rank, 2 * workers));
            let mut bytes = (-(rank as i16)).to_ne_bytes();
            Operation::new(5, 1).unwrap().apply(&group, &mut bytes).unwrap();
            assert_eq!(i16::from_ne_bytes(bytes), 1 - workers as i16);
            group.leave().map(|()| rank).unwrap()
        });
        assert!(ranks.into_iter().eq(0..workers), "task 10 follows task 9");
        tracker.wait(None).unwrap();
    }
}

#[test]
fn inexact_sums_are_the_same_on_every_worker() {
    let tracker = Tracker::start(Job::new(4)).unwrap();
    let sums = run(&tracker, 4, |group| {
        [3, 20_000].map(|count| {
            let mut values = vec![[1e8_f32, 1.1, -1e8, 0.3][group.rank()]; count];
            group.reduce(&mut values, |a, b| a + b).map(|()| values).unwrap()
        })
    });
    assert!(sums.iter().all(|own| *own == sums[0]));
}

#[test]
fn strangers_are_turned_away_and_hold_nobody_up() {
    let tracker = Tracker::start(Job::new(2)).unwrap();
    let Invitation { host, port, token, .. } = tracker.invitation();
    assert_eq!(host, "127.0.0.1");
    assert_ne!(token, Tracker::start(Job::new(2)).unwrap().invitation().token);
    let _silent = TcpStream::connect((&*host, port)).unwrap();
    let mut noisy = TcpStream::connect((&*host, port)).unwrap();
    noisy.write_all(&[b'x'; 64]).unwrap();
    assert_eq!(noisy.read(&mut [0]).unwrap_or(0), 0);
    for token in [String::new(), "0".repeat(32), format!("{token}0")] {
        let stranger = Invitation { token, ..tracker.invitation() };
        assert!(message(Group::join(&stranger)).contains("lacks the job's token"));
    }
    assert_eq!(run(&tracker, 2, |group| group.sum(1).unwrap()), [2, 2]);
}

#[test]
fn everybody_names_the_worker_at_fault() {
    type Fault = fn(Group);
    let faults: [(Fault, &str); 4] = [
        (drop, "worker 1 (task 1) has died"),
        (|group| group.abort("no memory"), "worker 1 (task 1) failed: no memory"),
        (|group| _ = group.leave(), "worker 1 (task 1) left"),
        (|group| _ = group.gather(&[0_u8]), "out of step"),
    ];
    for (fault, expected) in faults {
        let (tracker, barrier) = (Tracker::start(Job::new(3)).unwrap(), Barrier::new(3));
        run(&tracker, 3, |group| {
            barrier.wait();
            if group.rank() == 1 {
                return fault(group);
            }
            let first = message(group.sum(1));
            assert!(first.contains(expected) && first.contains("task 1"), "{first}");
            assert_eq!(message(group.sum(1)), first);
        });
        assert!(message(tracker.wait(None)).contains(expected));
    }
}

#[test]
fn a_worker_that_stalls_or_never_comes_is_named() {
    let (tracker, barrier) = (Tracker::start(Job::new(3)).unwrap(), Barrier::new(3));
    run_with(3, |task| {
        let invitation = Invitation { timeout: Duration::from_secs(2), ..invite(&tracker, task) };
        let group = Group::join(&invitation).unwrap();
        let outcome = (task != 2).then(|| message(group.sum(1)));
        barrier.wait();
        assert!(outcome.is_none_or(|text| text.starts_with("worker 2 (task 2) has stalled")));
    });

    let (tasks, timeout) = (vec!["task 0".into(), "late".into()], Duration::from_secs(1));
    let tracker = Tracker::start(Job { tasks, timeout, ..Job::new(2) }).unwrap();
    assert!(Group::join(&invite(&tracker, 0)).is_err());
    assert!(message(tracker.wait(None)).ends_with("late"));
}
