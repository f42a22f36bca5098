//! A reader-writer lock that costs one atomic step each way.
//!
//! Nobody deadlocks, because of one rule: a writer never waits while it holds anything. It takes
//! all its locks or none. Readers may then wait, holding other reads, for a write to end.

use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

const READERS: u64 = (1 << 32) - 1;
const WRITER: u64 = 1 << 32;
/// A writer waits, so new readers hold back for a while.
const WANTED: u64 = 1 << 33;
const FORKS: u64 = !0 << 34;

/// The pauses for which a reader yields to a waiting writer: some milliseconds. It cannot be for
/// ever, as the writer may be waiting for a lock that this reader holds.
const COURTESY: u32 = 200;

/// The forks that led to this process, in the bits of [`FORKS`]. A lock that was taken before the
/// latest belongs to a thread that is gone, and counts as free.
static GENERATION: AtomicU64 = AtomicU64::new(0);

pub struct Lock(AtomicU64);

impl Lock {
    #[inline]
    pub fn new() -> Self {
        static WATCH_FORKS: Once = Once::new();
        WATCH_FORKS.call_once(watch_forks);
        Self(AtomicU64::new(0))
    }

    /// Moves to the state that `next` makes of the present one, unless it refuses.
    #[inline]
    fn try_change(&self, next: impl Fn(u64) -> Option<u64>) -> bool {
        let generation = GENERATION.load(Ordering::Relaxed);
        let change = |state| next(if state & FORKS == generation { state } else { generation });
        self.0.fetch_update(Ordering::Acquire, Ordering::Relaxed, change).is_ok()
    }

    /// Takes a read, unless somebody is writing.
    #[inline]
    pub fn try_read(&self) -> bool {
        self.try_change(|state| (state & WRITER == 0).then_some((state & !WANTED) + 1))
    }

    #[inline]
    pub fn read(&self) {
        let politely =
            || self.try_change(|state| (state & (WRITER | WANTED) == 0).then(|| state + 1));
        let mut pauses = 0;
        while !(politely() || pauses > COURTESY && self.try_read()) {
            pause(&mut pauses);
        }
    }

    #[inline]
    pub fn end_read(&self) {
        self.0.fetch_sub(1, Ordering::Release);
    }

    /// Takes the write if the lock is free, and otherwise asks readers to make way.
    #[inline]
    pub fn try_write(&self) -> bool {
        let is_free = |state| state & (WRITER | READERS) == 0;
        let won = self.try_change(|state| is_free(state).then_some(state & FORKS | WRITER));
        if !won {
            self.try_change(|state| Some(state | WANTED));
        }
        won
    }

    #[inline]
    pub fn end_write(&self) {
        self.0.fetch_and(!WRITER, Ordering::Release);
    }
}

/// Waits a little, and longer once many `pauses` have shown that the holder's work is long.
#[cold]
pub fn pause(pauses: &mut u32) {
    *pauses = pauses.saturating_add(1);
    if *pauses < 100 { thread::yield_now() } else { thread::sleep(Duration::from_micros(50)) }
}

#[cfg_attr(unix, expect(unsafe_code, reason = "the boundary with libc"))]
fn watch_forks() {
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            GENERATION.fetch_add(FORKS.wrapping_neg(), Ordering::Relaxed);
        }
        // SAFETY: the handler only adds to an atomic, which the child of a `fork` may do.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}
