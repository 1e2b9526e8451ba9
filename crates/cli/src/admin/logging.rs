//! The server's log, on standard error.

use std::io::{IsTerminal, stderr};

use clap::{Args, ValueEnum};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

#[derive(Args)]
#[command(next_help_heading = "Logging")]
pub struct Logging {
    /// The form of the log, which goes to standard error
    #[arg(long, env = "TUPLED_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
    /// error, warn, info, debug or trace
    #[arg(long, env = "TUPLED_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// The target of the start-up line, which programs wait for and which no level therefore hides.
pub const STARTED: &str = "started";

impl Logging {
    pub fn start(&self) {
        // Libraries are kept to warnings, since their detailed logs may show what a request holds.
        let targets = Targets::new()
            .with_default(self.log_level.min(Level::WARN))
            // It warns of every failed heartbeat, and the cluster reports what matters in its own words.
            .with_target("openraft", (self.log_level >= Level::DEBUG).then_some(Level::WARN))
            // It warns of every request that a client gets wrong.
            .with_target("rmcp", (self.log_level >= Level::DEBUG).then_some(Level::WARN))
            .with_target("tupled", self.log_level)
            .with_target(STARTED, Level::INFO);
        // A log that nobody reads any more is no reason to stop serving.
        let log = tracing_subscriber::fmt().with_writer(stderr).log_internal_errors(false).with_max_level(Level::TRACE);
        match self.log_format {
            Format::Json => log.json().flatten_event(true).finish().with(targets).init(),
            Format::Text => {
                let in_colour = stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
                log.with_target(false).with_ansi(in_colour).finish().with(targets).init();
            }
        }
    }
}
