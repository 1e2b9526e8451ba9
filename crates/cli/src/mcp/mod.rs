//! `tupled mcp`: a space as a task board for AI agents, over the Model Context Protocol.

mod folder;
mod remote;

use std::path::PathBuf;
use std::sync::Arc;

use tupled_mcp::{Process, Profile, Stdio};

use self::remote::Remote;
use crate::connection::Connection;
use crate::failure::Outcome;
use crate::output;
use crate::signals::Signals;

const EXAMPLES: &str = r#"An agent's host starts this command. Most hosts take a setting like:
  {"mcpServers":{"tupled":{"command":"tupled","args":["mcp","--data","/home/ada/board","--name","reviewer"]}}}

A server also offers the same tools over HTTP, at http://127.0.0.1:8875/mcp?name=reviewer"#;

/// Offer a space to AI agents as MCP tools, over standard input and output
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Mcp {
    /// The agent's name, which keeps its claims and inbox across restarts [default: a new one at each start]
    #[arg(long)]
    name: Option<String>,
    /// Use the server of this data folder, and start one if none is running
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

impl Mcp {
    pub async fn run(self) -> Outcome {
        self.connection.check()?;
        self.connection.check_space_is_not_blank()?;
        let profile = Profile::new(self.name.as_deref(), self.connection.identity()?.as_deref().unwrap_or("{}"))?;
        output::check_is_open()?;
        output::hint("speaking MCP on standard input and output; see `tupled mcp --help`");
        let (space, mut signals) = (Arc::new(Remote::new(self.connection, self.data)?), Signals::catch_all()?);
        let agent =
            Stdio::start(profile, space.clone(), Process { is_output_closed: output::is_closed, warn: output::note });
        let outcome = signals.unless_interrupted(async { Ok(agent.serve().await?) }).await;
        space.begin_leaving();
        agent.finish().await;
        space.close().await;
        outcome
    }
}
