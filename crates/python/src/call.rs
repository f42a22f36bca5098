//! Running Rust on Python's behalf: errors, warnings, panics, the GIL and Ctrl-C.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::exceptions::{PyIndexError, PyRuntimeError};
use pyo3::panic::PanicException;
use pyo3::prelude::*;
use tensorwood::{ErrorKind, Result, interrupt, warning};

pyo3::import_exception!(tensorwood._errors, Error);
pyo3::import_exception!(tensorwood._errors, FileError);
pyo3::import_exception!(tensorwood._errors, MissingFileError);
pyo3::import_exception!(tensorwood._errors, UnknownNameError);
pyo3::import_exception!(tensorwood._errors, WrongTypeError);

thread_local! {
    /// What a signal handler raised, until the call that it stopped has returned.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
    static IN_SIGNAL_HANDLER: Cell<bool> = const { Cell::new(false) };
}

/// Runs short `work`, keeping the GIL. Its errors and panics become exceptions, and its warnings
/// Python's.
pub fn brief<T>(py: Python<'_>, work: impl FnOnce() -> Result<T>) -> PyResult<T> {
    guarded(py, exception, work)
}

/// As [`brief`], with the caller's choice of exceptions.
#[inline]
pub fn guarded<T>(
    py: Python<'_>,
    exception: fn(tensorwood::Error) -> PyErr,
    work: impl FnOnce() -> Result<T>,
) -> PyResult<T> {
    let (outcome, warnings) = warning::capture(|| catch_unwind(AssertUnwindSafe(work)));
    let result = outcome.map_err(panicked)?.map_err(exception);
    if !warnings.is_empty() {
        warn(py, warnings)?;
    }
    result
}

/// Gives Python's warnings, at the user's line.
#[cold]
pub fn warn(py: Python<'_>, messages: Vec<String>) -> PyResult<()> {
    let warn = py.import("tensorwood._errors")?.getattr("warn")?;
    messages.into_iter().try_for_each(|message| warn.call1((message,)).map(drop))
}

/// The exception for a panic.
#[cold]
pub fn panicked(panic: Box<dyn Any + Send>) -> PyErr {
    PyRuntimeError::new_err(tensorwood::Error::from_panic(&*panic).to_string())
}

/// PyO3 catches the panics of whatever is not [`guarded`], but raises what `except Exception` would
/// miss. This makes that a `RuntimeError` too. Each extension has its own such class.
pub fn make_panics_ordinary(py: Python<'_>) -> PyResult<()> {
    py.get_type::<PanicException>().setattr("__bases__", (py.get_type::<PyRuntimeError>(),))
}

/// As [`brief`], but other Python threads run meanwhile, and Ctrl-C stops it.
pub fn long<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    brief(py, || py.detach(|| interrupt::watch(signal_handler_raises, work)))
}

/// Whether this thread is running a signal handler in the middle of a [`long`] call.
pub fn in_signal_handler() -> bool {
    IN_SIGNAL_HANDLER.get()
}

fn signal_handler_raises() -> bool {
    let outer = IN_SIGNAL_HANDLER.replace(true);
    // A daemon thread cannot attach once the interpreter is shutting down.
    let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
    IN_SIGNAL_HANDLER.set(outer);
    let stop = raised.is_some();
    RAISED.set(raised);
    stop
}

/// The exception that `error` carries, if it came from a user's Python function.
pub fn raised_by_callback(error: &tensorwood::Error) -> Option<PyErr> {
    let raised = std::error::Error::source(error)?.downcast_ref::<PyErr>()?;
    Some(Python::attach(|py| raised.clone_ref(py)))
}

/// The exception for an error.
pub fn exception(error: tensorwood::Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Type => WrongTypeError::new_err(message),
        ErrorKind::Index => PyIndexError::new_err(message),
        ErrorKind::Name => UnknownNameError::new_err(message),
        ErrorKind::Io(io::ErrorKind::NotFound) => MissingFileError::new_err(message),
        ErrorKind::Io(_) => FileError::new_err(message),
        ErrorKind::Interrupted if let Some(raised) = RAISED.take() => raised,
        _ => Error::new_err(message),
    }
}
