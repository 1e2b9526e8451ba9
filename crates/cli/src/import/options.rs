//! The options of `write` that an import applies to every entry.

use clap::{ArgMatches, Args, Command, FromArgMatches};
use tupled_model::parameter::{Kind, Param};

use crate::failure::Outcome;
use crate::operations::arguments;
use crate::values::quoted;

const OFFERED: [Param; 15] = [
    Param::Ttl,
    Param::Delay,
    Param::Priority,
    Param::OnConflict,
    Param::Lane,
    Param::MaxAttempts,
    Param::To,
    Param::ReadyAt,
    Param::ExpiresAt,
    Param::RecordTtl,
    Param::TimeLimit,
    Param::Backoff,
    Param::Meta,
    Param::Needs,
    Param::OnFailure,
];

pub struct WriteOptions(ArgMatches);

impl WriteOptions {
    /// As members of a step, each with a comma before it.
    pub fn members(&self) -> Outcome<String> {
        let mut members = String::new();
        for param in OFFERED {
            if let Some(value) = arguments::value(param, &self.0)? {
                let bare = matches!(param.kind(), Kind::Json | Kind::Integer | Kind::Boolean);
                members += &format!(r#","{}":{}"#, param.name(), if bare { value } else { quoted(&value) });
            }
        }
        Ok(members)
    }

    pub fn refuse_conflicts(&self) -> bool {
        self.0.get_one::<String>(Param::OnConflict.name()).is_some_and(|choice| choice == "error")
    }
}

impl Args for WriteOptions {
    fn augment_args(command: Command) -> Command {
        // Whole entries bring their own options.
        command.args(OFFERED.map(|param| match param {
            Param::OnConflict => arguments::option(param),
            _ => arguments::option(param).requires("type_name"),
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        WriteOptions::augment_args(command)
    }
}

impl FromArgMatches for WriteOptions {
    fn from_arg_matches(matches: &ArgMatches) -> Result<WriteOptions, clap::Error> {
        Ok(WriteOptions(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}
