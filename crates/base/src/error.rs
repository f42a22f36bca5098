//! The one error type.

use std::any::Any;
use std::fmt::{self, Display};
use std::io;
use std::path::Path;
use std::sync::Arc;

/// A result whose error is tensorwood's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for callers that react to the kind rather than show the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Data, a parameter or a model has a value that cannot be used.
    Value,
    /// A value has the wrong type.
    Type,
    /// Nothing has the given name.
    Name,
    /// A position is past the end.
    Index,
    /// Reading or writing a file failed.
    Io(io::ErrorKind),
    /// Something does not fit in [memory](crate::memory).
    Memory,
    /// The user stopped the call; see [`crate::interrupt`].
    Interrupted,
}

/// An error whose message names the cause and the fix, and reads the same from every language.
#[derive(Clone)]
pub struct Error(Box<(ErrorKind, String, Option<Cause>)>);

type Cause = Arc<dyn std::error::Error + Send + Sync>;

impl Error {
    /// An error of any kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into(), None)))
    }

    /// Carries the error of a user's callback, which [`source`](std::error::Error::source) gives
    /// back whole.
    pub fn from_callback(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self(Box::new((ErrorKind::Value, cause.to_string(), Some(Arc::new(cause)))))
    }

    /// A failure to `action` ("read", "write") the file at `path`.
    pub fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        let message = format!("cannot {action} {}: {cause}", path.display());
        Self::new(ErrorKind::Io(cause.kind()), message)
    }

    /// What a front door makes of a panic that it has caught.
    #[cold]
    pub fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default();
        Self::new(ErrorKind::Value, format!("a bug in tensorwood; please report it: {text}"))
    }

    /// Says where the error happened, as in `model.json: ...`.
    #[must_use]
    pub fn context(mut self, place: impl Display) -> Self {
        self.0.1 = format!("{place}: {self}");
        self
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.2.as_deref().map(|cause| cause as _)
    }
}

/// Formats an [`Error`] of kind [`ErrorKind::Value`], or of another as in `error!(Index: "...")`.
#[macro_export]
macro_rules! error {
    ($kind:ident: $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
    ($($message:tt)+) => { $crate::Error::new($crate::ErrorKind::Value, format!($($message)+)) };
}

/// Returns an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($message:tt)+) => { return Err($crate::error!($($message)+)) };
}

/// Returns an [`error!`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if $condition {} else { $crate::bail!($($message)+) }
    };
}

/// The end of a message about a misspelt name: ``"; did you mean `x`?"``, or nothing.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    known
        .into_iter()
        .map(|other| (strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase()), other))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(String::new, |(_, nearest)| format!("; did you mean `{nearest}`?"))
}
