//! Warnings: a call succeeded, but its caller should know something.

use std::cell::RefCell;
use std::io::Write;

thread_local! {
    static CAPTURED: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// Gives `message` to this thread's [`capture`], or to standard error if there is none.
pub fn warn(message: impl Into<String>) {
    let message = message.into();
    CAPTURED.with_borrow_mut(|captured| match captured {
        Some(messages) => messages.push(message),
        // A closed standard error must not fail the call.
        None => drop(writeln!(std::io::stderr(), "warning: {message}")),
    });
}

/// Runs `work`, and returns the warnings that it gave on this thread.
///
/// ```
/// use tensorwood_base::warning::{capture, warn};
///
/// let ((), warnings) = capture(|| warn("mind the gap"));
/// assert_eq!(warnings, ["mind the gap"]);
/// ```
pub fn capture<R>(work: impl FnOnce() -> R) -> (R, Vec<String>) {
    struct Restore(Option<Vec<String>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            CAPTURED.set(self.0.take());
        }
    }

    let _outer = Restore(CAPTURED.replace(Some(Vec::new())));
    (work(), CAPTURED.take().unwrap_or_default())
}
