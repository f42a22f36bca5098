//! Stopping long calls, as Ctrl-C does.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, Result};

/// Asking can be slow (Python must take its lock), so it is not done more often than this.
const POLL_EVERY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
struct Watcher {
    should_stop: fn() -> bool,
    /// Unset until the first poll, so that short calls never read the clock.
    asked_at: Option<Instant>,
    /// A signal is reported once, but every loop that it breaks out of must see it.
    has_stopped: bool,
}

thread_local! {
    static WATCHER: Cell<Option<Watcher>> = const { Cell::new(None) };
}

/// Runs `work`. Long calls within it ask `should_stop` on this thread from time to time, and fail
/// with [`ErrorKind::Interrupted`] if it says so.
pub fn watch<R>(should_stop: fn() -> bool, work: impl FnOnce() -> R) -> R {
    struct Restore(Option<Watcher>);
    impl Drop for Restore {
        fn drop(&mut self) {
            WATCHER.set(self.0);
        }
    }

    let _outer =
        Restore(WATCHER.replace(Some(Watcher { should_stop, asked_at: None, has_stopped: false })));
    work()
}

/// A point at which a long call can stop.
///
/// # Errors
///
/// If this thread's [`watch`] wants it to.
pub fn poll() -> Result<()> {
    let Some(watcher) = WATCHER.get() else { return Ok(()) };
    if !watcher.has_stopped {
        if watcher.asked_at.is_some_and(|time| time.elapsed() < POLL_EVERY) {
            return Ok(());
        }
        let has_stopped = watcher.asked_at.is_some() && (watcher.should_stop)();
        WATCHER.set(Some(Watcher { asked_at: Some(Instant::now()), has_stopped, ..watcher }));
        if !has_stopped {
            return Ok(());
        }
    }
    Err(Error::new(ErrorKind::Interrupted, "interrupted"))
}
