//! The importing process's way to the server that started it.

use std::io::{self, Write};

use serde_json::json;
use tupled_model::call::Call;
use tupled_model::error::{Code, Error};
use tupled_model::parameter::Param;

use super::message::{Answer, Question, broken, error_line};
use crate::failure::{Failure, Outcome};
use crate::import::target::Target;

pub struct ServerPipe;

impl ServerPipe {
    pub fn open() -> ServerPipe {
        // If memory runs out, the server must not be the one to go.
        _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        ServerPipe
    }

    /// Tells the caller of a refusal, with its code.
    pub fn conclude(outcome: Outcome) -> Outcome {
        match outcome {
            Err(Failure::Refused(error)) => Ok(say(&error_line(&error))?),
            other => other,
        }
    }
}

impl Target for ServerPipe {
    async fn request(&self, mut call: Call<'static>) -> Result<Option<String>, Error> {
        let question = match call.remove(Param::Steps) {
            Some(steps) => Question::Atomic(steps.into_owned()),
            None => Question::Count(call.get(Param::Type).unwrap_or_default().into()),
        };
        say(&serde_json::to_string(&question).map_err(broken)?)?;
        let mut line = String::new();
        io::stdin().read_line(&mut line).map_err(broken)?;
        let answer: Answer = serde_json::from_str(&line).map_err(broken)?;
        answer.map_err(|(code, message)| Error::new(Code::from_name(&code).unwrap_or(Code::InDoubt), message))
    }

    fn report(&self, phase: &str, done: u64, total: u64) {
        _ = say(&json!({"phase": phase, "done": done, "total": total}).to_string());
    }
}

fn say(line: &str) -> Result<(), Error> {
    writeln!(io::stdout(), "{line}").map_err(broken)
}
