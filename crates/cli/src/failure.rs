//! The ways that a command can end early, and the exit status of each.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use tupled_model::error::{Code, Error};

use crate::output;

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    NoMatch,
    Refused(Error),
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

/// Reports how a command ended.
pub fn conclude(outcome: Outcome) -> ExitCode {
    ExitCode::from(match outcome {
        Ok(()) | Err(Failure::OutputClosed) => 0,
        Err(Failure::NoMatch) => {
            output::hint("no match");
            1
        }
        Err(Failure::Refused(error)) => {
            output::error(&error.to_string());
            exit_status(error.code)
        }
        Err(Failure::Local(message)) => {
            output::error(&message);
            3
        }
        Err(Failure::Interrupted(signal)) => 128 + signal,
    })
}

fn exit_status(code: Code) -> u8 {
    match code {
        Code::Invalid => 2,
        Code::TryAgain | Code::InDoubt => 4,
        Code::NoAuth | Code::NoPerm => 5,
        _ => 3,
    }
}
