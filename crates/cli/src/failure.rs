//! The ways that a command can end early.

use std::fmt::Display;
use std::io;

use tupled_model::error::{Code, Error};

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    NoMatch,
    Refused(Error),
    /// A job ended in some other way than `done`.
    NotDone(String),
    /// Something went wrong at this end that is not the user's input.
    Local(String),
    /// Whoever read the output has had enough, which is no fault.
    OutputClosed,
    /// By the signal with this number.
    Interrupted(u8),
}

impl Failure {
    pub fn invalid(message: impl Into<String>) -> Failure {
        Error::new(Code::Invalid, message).into()
    }

    pub fn local(doing: impl Display, error: &io::Error) -> Failure {
        Failure::Local(format!("{doing}: {error}"))
    }

    /// Says where it happened.
    #[must_use]
    pub fn within(self, place: impl Display) -> Failure {
        match self {
            Failure::Refused(error) => error.within(place).into(),
            other => other,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Refused(error)
    }
}
