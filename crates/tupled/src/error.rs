//! The one error type.

use std::fmt;

use tupled_model::error::{Code as ServerCode, Error as Refusal, Exceeded};

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! codes {
    ($(#[$doc:meta] $code:ident)*) => {
        /// What kind of [`Error`] it is.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Code {
            $(#[$doc] $code,)*
            /// A [`Job`](crate::Job) or the request of a [`call`](crate::Space::call) ended with no result.
            Failed,
            /// Something that only a newer server knows of. The message quotes it.
            Other,
        }

        impl Code {
            /// As every interface spells it, such as `NOTFOUND`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Code::$code => ServerCode::$code.name(),)*
                    Code::Failed => "FAILED",
                    Code::Other => "ERR",
                }
            }

            fn of(code: ServerCode) -> Code {
                match code {
                    $(ServerCode::$code => Code::$code,)*
                    _ => Code::Other,
                }
            }

            fn nearest(self) -> ServerCode {
                match self {
                    $(Code::$code => ServerCode::$code,)*
                    Code::Failed => ServerCode::Lost,
                    Code::Other => ServerCode::Invalid,
                }
            }
        }
    };
}

codes! {
    /// Bad input, a wrong address or certificate, or a space that has been closed.
    Invalid
    /// No entry has that id.
    NotFound
    /// A key is in use, a version has moved on, or a transaction lost a race.
    Conflict
    /// The claim or transaction has ended.
    Lost
    /// The cursor is older than the history that the space keeps.
    TooOld
    /// A limit was met. The message names it.
    Limit
    /// Nothing was applied. A server that cannot be reached gives this too.
    TryAgain
    /// It may have been applied.
    InDoubt
    /// The token is missing or unknown.
    NoAuth
    /// The token does not allow it.
    NoPerm
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A refusal or failure: a [`Code`] for programs, and a message that tells a person what to do next.
///
/// *No match* is never an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    code: Code,
    exceeded: Option<Exceeded>,
    message: String,
}

impl Error {
    /// An error of your own, such as for a test double.
    pub fn new(code: Code, message: impl Into<String>) -> Error {
        Error { code, exceeded: None, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Error {
        Error::new(Code::Invalid, message)
    }

    /// What kind of error it is.
    pub fn code(&self) -> Code {
        self.code
    }

    /// For [`Code::Limit`], which sort of limit it was.
    pub fn exceeded(&self) -> Option<Exceeded> {
        self.exceeded
    }

    /// It may quote a user's text, control characters included.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether the same request may yet succeed.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self.code, Code::TryAgain | Code::InDoubt)
    }

    /// Whether the same request may succeed once the server has room.
    pub(crate) fn is_shortage(&self) -> bool {
        matches!(self.exceeded, Some(Exceeded::Count | Exceeded::Storage))
    }
}

#[doc(hidden)]
impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Error {
        Error { code: Code::of(refusal.code), exceeded: refusal.exceeded, message: refusal.message }
    }
}

#[doc(hidden)]
impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        Refusal { code: error.code.nearest(), exceeded: error.exceeded, message: error.message }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.code, self.message)
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_of_the_server_has_one_here() {
        for code in ServerCode::ALL {
            assert_eq!((Code::of(code).name(), Code::of(code).nearest()), (code.name(), code));
        }
    }
}
