//! The errors that a program itself asks for.

use std::error::Error as _;
use std::fmt::{self, Display};
use std::sync::Arc;

use tensorwood_base::Error;

use crate::ir::Location;

/// Why a program stopped, for callers that react to it. It travels as an [`Error`]'s source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    /// The name of the exception that was raised, such as `KeyError`; `None` for a failed guard.
    pub class: Option<String>,
    /// What it says, with the line of source where that is known.
    pub message: String,
}

impl Stop {
    /// The error of `raise class(message)`.
    #[cold]
    pub fn raise(class: &str, message: impl Into<String>) -> Error {
        Error::from_callback(Self { class: Some(class.into()), message: message.into() })
    }

    /// What `error` carries, if it is one of these.
    pub fn of(error: &Error) -> Option<&Self> {
        error.source()?.downcast_ref()
    }
}

impl Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.class.iter().try_for_each(|class| write!(f, "{class}: "))?;
        f.write_str(&self.message)
    }
}

impl std::error::Error for Stop {}

/// `error`, showing the line at which it happened. One that carries a host's exception stays whole.
#[cold]
pub(crate) fn locate(error: Error, location: &Option<Arc<Location>>) -> Error {
    let Some(location) = location else { return error };
    match Stop::of(&error) {
        Some(Stop { class, message }) => Error::from_callback(Stop {
            class: class.clone(),
            message: format!("{message}\n{location}"),
        }),
        None if error.source().is_some() => error,
        None => Error::new(error.kind(), format!("{error}\n{location}")),
    }
}
