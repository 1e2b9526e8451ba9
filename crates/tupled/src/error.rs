//! The one error type.

use std::fmt;

use tupled_engine::error::{Code, Error as Refusal};

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal or failure: a [`Code`] for programs, and a message that tells a person what to do next.
///
/// *No match* is never an error.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Refusal);

impl Error {
    /// An error of your own, such as for a test double.
    pub fn new(code: Code, message: impl Into<String>) -> Error {
        Error(Refusal::new(code, message))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Error {
        Error::new(Code::Invalid, message)
    }

    /// What kind of error it is. A server that cannot be reached gives [`Code::TryAgain`].
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// It may quote a user's text, control characters included.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Whether the same request may yet succeed.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self.code(), Code::TryAgain | Code::InDoubt)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Error {
        Error(refusal)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        error.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error").field("code", &self.code()).field("message", &self.message()).finish()
    }
}

impl std::error::Error for Error {}
