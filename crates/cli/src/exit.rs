//! Runs a command to its end, and gives its exit status.

use std::process::ExitCode;

use tupled_model::error::Code;

use crate::failure::{Failure, Outcome};
use crate::output;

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
        Err(Failure::NotDone(message)) => {
            output::error(&message);
            6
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

/// Runs a client command on this thread, which starts faster than a pool and is all that one needs.
pub fn block_on(command: impl Future<Output = Outcome>) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    conclude(runtime.map_err(|error| Failure::local("cannot start", &error)).and_then(|runtime| {
        let outcome = runtime.block_on(command);
        // A thread may be stuck on a pipe that nobody serves.
        runtime.shutdown_background();
        outcome
    }))
}
