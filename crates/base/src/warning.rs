//! Warnings: a call succeeded, but its caller should know something.

use std::cell::RefCell;
use std::io::Write;
use std::mem::ManuallyDrop;

thread_local! {
    /// It is empty outside [`capture`], so it needs no destructor, and serves C programs that call
    /// us from theirs.
    static CAPTURED: ManuallyDrop<RefCell<Option<Vec<String>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

/// Gives `message` to this thread's [`capture`], or to standard error if there is none.
pub fn warn(message: impl Into<String>) {
    let message = message.into();
    CAPTURED.with(|captured| match &mut *captured.borrow_mut() {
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
            swap(self.0.take());
        }
    }

    let _outer = Restore(swap(Some(Vec::new())));
    (work(), swap(None).unwrap_or_default())
}

fn swap(messages: Option<Vec<String>>) -> Option<Vec<String>> {
    CAPTURED.with(|captured| captured.replace(messages))
}
