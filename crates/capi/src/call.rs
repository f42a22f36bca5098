//! Running Rust on C's behalf: errors, panics and the log.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{PoisonError, RwLock};

use tensorwood::{Error, ErrorKind, Result, warning};

use crate::global;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

static LOG: RwLock<Option<extern "C" fn(*const c_char)>> = RwLock::new(None);

/// Runs the body of an exported function, and gives its status.
///
/// Warnings are logged afterwards, when no lock is held, so the callback may call the library.
#[inline]
pub fn guard(work: impl FnOnce() -> Result<()>) -> c_int {
    let (outcome, warnings) = warning::capture(|| catch_unwind(AssertUnwindSafe(work)));
    if !warnings.is_empty() && global::settings().verbosity > 0 {
        warnings.iter().for_each(|message| log(&format!("WARNING: {message}")));
    }
    match outcome {
        Ok(Ok(())) => 0,
        Ok(Err(error)) => fail(&error),
        Err(panic) => fail(&Error::from_panic(&*panic)),
    }
}

#[cold]
fn fail(error: &Error) -> c_int {
    // A thread that is ending has nowhere to keep it.
    let _ = LAST_ERROR.try_with(|last| last.replace(c_string(&error.to_string())));
    if error.kind() == ErrorKind::Index { -2 } else { -1 }
}

/// `text` with any NUL spelt out, since C would end it there.
pub fn c_string(text: &str) -> CString {
    CString::new(text).or_else(|_| CString::new(text.replace('\0', "\\0"))).unwrap_or_default()
}

pub fn log(line: &str) {
    let callback = *LOG.read().unwrap_or_else(PoisonError::into_inner);
    match callback {
        Some(callback) => callback(c_string(line).as_ptr()),
        // A closed standard error must not fail the call.
        None => drop(writeln!(std::io::stderr(), "{line}")),
    }
}

pub fn last_error() -> String {
    LAST_ERROR.try_with(|last| last.borrow().to_string_lossy().into()).unwrap_or_default()
}

/// The message of the last call that failed on this thread.
#[unsafe(no_mangle)]
pub extern "C" fn XGBGetLastError() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"the thread is ending".as_ptr())
}

/// Sends every thread's warnings to `callback`, or to standard error if it is null.
#[unsafe(no_mangle)]
pub extern "C" fn XGBRegisterLogCallback(callback: Option<extern "C" fn(*const c_char)>) -> c_int {
    *LOG.write().unwrap_or_else(PoisonError::into_inner) = callback;
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        assert_eq!(guard(|| panic!("out of {}\0", "bounds")), -1);
        let message = LAST_ERROR.take().into_string().unwrap();
        assert_eq!(message, r"a bug in tensorwood; please report it: out of bounds\0");
    }
}
