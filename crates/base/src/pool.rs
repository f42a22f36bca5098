//! The process's worker threads.
//!
//! A caller works on its own job and waits only for helpers that really joined it. So a worker
//! that is asleep, or has lost its core to another process, delays nobody.

#![expect(unsafe_code, reason = "workers borrow the caller's closure")]

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;

use crate::lock;

/// How long a thread spins before it sleeps: long enough to bridge the steps of a boosting round.
const SPIN: Duration = Duration::from_micros(100);

/// The CPUs that affinity and quota allowed at first use.
pub(crate) fn usable_cpus() -> usize {
    static CPUS: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CPUS
}

struct Job {
    /// Not really `'static`: see [`share`].
    work: *const (dyn Fn(usize) + Sync),
    /// Helpers that have joined and not yet finished.
    helpers: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    caller: Thread,
}

// SAFETY: the only field that is not `Send` and `Sync` points to a closure that is `Sync`.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

#[derive(Default)]
struct Board {
    /// Jobs that want helpers, and how many more.
    open: Vec<(Arc<Job>, usize)>,
    workers: usize,
    /// The latest to fall asleep, whose caches are the warmest, comes last.
    asleep: Vec<Thread>,
    /// The helpers that the latest job wanted.
    last_wanted: usize,
}

#[derive(Default)]
struct Pool {
    process: u32,
    board: Mutex<Board>,
    /// The length of `Board::open`, for spinning on without the lock.
    open_jobs: AtomicUsize,
    /// Workers that are awake, or have been told to wake, and have no job.
    idle: AtomicUsize,
}

/// Runs `work` on this thread, and at the same time on up to `threads - 1` workers if they come
/// before it returns. It is given 0 here, and each worker's number from 1. A panic in any of them
/// continues here.
pub(crate) fn share(threads: usize, work: &(dyn Fn(usize) + Sync)) {
    let pool = Pool::current();
    let job = Arc::new(Job {
        // SAFETY: this changes only the lifetime. `Pool::serve` says why no use outlives it.
        work: unsafe {
            std::mem::transmute::<&(dyn Fn(usize) + Sync), &'static (dyn Fn(usize) + Sync)>(work)
        },
        helpers: AtomicUsize::new(0),
        panic: Mutex::new(None),
        caller: thread::current(),
    });
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        pool.post(&job, threads - 1);
        work(0);
    }));
    pool.withdraw(&job);
    while !spin_until(Instant::now() + SPIN, || job.helpers.load(Ordering::Acquire) == 0) {
        thread::park();
    }
    if let Some(payload) = outcome.err().or_else(|| lock(&job.panic).take()) {
        panic::resume_unwind(payload);
    }
}

impl Pool {
    /// The child of a `fork` has none of the workers and may find the lock held, so it starts anew.
    fn current() -> Arc<Self> {
        static POOL: ArcSwapOption<Pool> = ArcSwapOption::const_empty();

        let process = std::process::id();
        loop {
            let known = POOL.load();
            if let Some(pool) = known.as_ref().filter(|pool| pool.process == process) {
                return pool.clone();
            }
            POOL.compare_and_swap(known, Some(Arc::new(Self { process, ..Self::default() })));
        }
    }

    fn post(self: &Arc<Self>, job: &Arc<Job>, helpers: usize) {
        let mut board = lock(&self.board);
        while board.workers < helpers {
            let (pool, number) = (self.clone(), board.workers + 1);
            let worker =
                thread::Builder::new().name("tensorwood".into()).spawn(move || pool.serve(number));
            if worker.is_err() {
                break; // The threads that there are do the work.
            }
            board.workers += 1;
            self.idle.fetch_add(1, Ordering::Relaxed);
        }
        board.open.push((job.clone(), helpers));
        self.open_jobs.store(board.open.len(), Ordering::Relaxed);
        board.last_wanted = helpers;
        // Any more than are wanted would only spin, and take cores from those with work.
        let wanted: usize = board.open.iter().map(|(_, wanted)| wanted).sum();
        let lacking = wanted.saturating_sub(self.idle.load(Ordering::Relaxed));
        let left_asleep = board.asleep.len().saturating_sub(lacking);
        let woken = board.asleep.split_off(left_asleep);
        self.idle.fetch_add(woken.len(), Ordering::Relaxed);
        drop(board);
        woken.iter().for_each(Thread::unpark);
    }

    fn withdraw(&self, job: &Arc<Job>) {
        let mut board = lock(&self.board);
        board.open.retain(|(other, _)| !Arc::ptr_eq(other, job));
        self.open_jobs.store(board.open.len(), Ordering::Relaxed);
    }

    fn serve(&self, number: usize) {
        loop {
            let job = self.join();
            // SAFETY: `join` counted this helper, under the lock, while the job was on the board.
            // `share` takes it off under that lock, then keeps the closure alive until the count
            // is zero, which it cannot be before the decrement below.
            let work = unsafe { &*job.work };
            if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| work(number))) {
                *lock(&job.panic) = Some(payload);
            }
            // Before the caller can go on to post its next job.
            self.idle.fetch_add(1, Ordering::Relaxed);
            if job.helpers.fetch_sub(1, Ordering::Release) == 1 {
                job.caller.unpark();
            }
        }
    }

    /// Waits for a job.
    fn join(&self) -> Arc<Job> {
        let mut deadline = Instant::now() + SPIN;
        loop {
            let saw_one = spin_until(deadline, || {
                // If the core is shared, it is better lost now than in the middle of a job.
                thread::yield_now();
                self.open_jobs.load(Ordering::Relaxed) > 0
            });
            let mut board = lock(&self.board);
            if let Some((job, wanted)) = board.open.first_mut() {
                let job = job.clone();
                job.helpers.fetch_add(1, Ordering::Relaxed);
                self.idle.fetch_sub(1, Ordering::Relaxed);
                *wanted -= 1;
                if *wanted == 0 {
                    board.open.remove(0);
                    self.open_jobs.store(board.open.len(), Ordering::Relaxed);
                }
                return job;
            }
            if !saw_one {
                self.sleep(board);
            } else if self.idle.load(Ordering::Relaxed) > board.last_wanted {
                continue; // A job that others can staff is no reason to spin for longer.
            }
            deadline = Instant::now() + SPIN;
        }
    }

    /// Returns once `post` has taken this worker off the list.
    fn sleep(&self, mut board: MutexGuard<'_, Board>) {
        let this = thread::current();
        board.asleep.push(this.clone());
        self.idle.fetch_sub(1, Ordering::Relaxed);
        drop(board);
        thread::park();
        while lock(&self.board).asleep.iter().any(|other| other.id() == this.id()) {
            thread::park();
        }
    }
}

/// Whether `ready` came true before `deadline`.
fn spin_until(deadline: Instant, ready: impl Fn() -> bool) -> bool {
    while !ready() {
        if Instant::now() > deadline {
            return false;
        }
        std::hint::spin_loop();
    }
    true
}
