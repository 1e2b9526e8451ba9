//! `tupled token`: edits the file that `serve --auth` reads.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use serde_json::json;
use tupled_model::access::{Access, Right};
use tupled_model::error::{Code, Error};
use tupled_server::tokens::{self, TokenFileError};

use crate::failure::{Failure, Outcome};
use crate::output::{self, Output, table::Table};

const RIGHTS: [Right; 5] = [Right::Read, Right::Write, Right::Take, Right::Remote, Right::Admin];

const EXAMPLES: &str = "Examples:
  tupled token add ops --file tokens --allow admin
  tupled token add resizer --file tokens --allow take,write --space 'media-*' --type job.resize --type done";

#[derive(Subcommand)]
pub enum Command {
    /// Make a token and print it; only its hash is kept
    #[command(after_help = EXAMPLES)]
    Add {
        /// What the token is called in the file
        name: String,
        #[command(flatten)]
        file: TokenFile,
        /// What it may do
        #[arg(long, required = true, value_name = "RIGHTS", value_delimiter = ',', value_parser = right())]
        allow: Vec<Right>,
        /// Only in spaces that match; * is any run of characters and ? any one
        #[arg(long = "space", value_name = "GLOB", value_delimiter = ',')]
        spaces: Vec<String>,
        /// Only with these types and their subtypes
        #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
        types: Vec<String>,
        /// Only with graphs whose IRI starts like this; may be repeated
        #[arg(long = "graph", value_name = "PREFIX")]
        graphs: Vec<String>,
        /// Only with MQTT messages whose topic matches, such as lab/#; may be repeated
        #[arg(long = "topic", value_name = "FILTER")]
        topics: Vec<String>,
    },
    /// Show each token's name and permissions
    List {
        #[command(flatten)]
        file: TokenFile,
        #[command(flatten)]
        output: Output,
    },
    /// Remove a token; a running server stops accepting it within 2 seconds
    Remove {
        name: String,
        #[command(flatten)]
        file: TokenFile,
    },
}

#[derive(Args)]
pub struct TokenFile {
    /// The token file
    #[arg(long = "file", env = "TUPLED_AUTH", value_name = "FILE")]
    path: PathBuf,
}

fn right() -> impl TypedValueParser<Value = Right> {
    let named = |name: String| RIGHTS.into_iter().find(|right| right.name() == name).ok_or("no such right");
    PossibleValuesParser::new(RIGHTS.map(Right::name)).try_map(named)
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Command::Add { name, file, allow: mut rights, spaces, types, graphs, topics } => {
                rights.sort();
                rights.dedup();
                let token =
                    tokens::add(&file.path, Access { name, rights, spaces, types, graphs, topics }).map_err(failure)?;
                output::print(&format!("{token}\n"))?;
                output::hint("keep this token now: it cannot be shown again");
                Ok(())
            }
            Command::List { file, output } => {
                output::print(&listing(&tokens::list(&file.path).map_err(failure)?, output))
            }
            Command::Remove { name, file } => tokens::remove(&file.path, &name).map_err(failure),
        }
    }
}

fn listing(tokens: &[Access], output: Output) -> String {
    if !output.for_people() {
        let line = |Access { name, rights, spaces, types, graphs, topics }: &Access| {
            let mut line = json!({"name": name, "allow": rights, "spaces": spaces, "types": types, "graphs": graphs});
            if !topics.is_empty() {
                line["topics"] = json!(topics);
            }
            format!("{line}\n")
        };
        return tokens.iter().map(line).collect();
    }
    let bounds = |bounds: &[String]| if bounds.is_empty() { "all".into() } else { bounds.join(",") };
    Table::new(&["name", "allow", "spaces", "types", "graphs", "topics"]).render(tokens.iter().map(|token| {
        let rights: Vec<_> = token.rights.iter().map(|right| right.name()).collect();
        let lists = [&token.spaces, &token.types, &token.graphs, &token.topics].map(|list| bounds(list));
        [token.name.clone(), rights.join(",")].into_iter().chain(lists).collect()
    }))
}

fn failure(error: TokenFileError) -> Failure {
    let code = match error {
        TokenFileError::Io { .. } => return Failure::Local(error.to_string()),
        TokenFileError::Taken(_) => Code::Conflict,
        TokenFileError::Unknown(_) => Code::NotFound,
        _ => Code::Invalid,
    };
    Error::new(code, error.to_string()).into()
}
