//! `tupled export`: whole entries as JSON Lines.

use std::io::{self, IsTerminal};

use indicatif::ProgressBar;
use tupled_engine::call::Call;
use tupled_engine::error::Code;
use tupled_engine::operation::Op;
use tupled_engine::parameter::Param;

use crate::connection::Connection;
use crate::failure::{Failure, Outcome};
use crate::operations::list;
use crate::output::{self, progress};
use crate::values;

const EVERYTHING: &str = "*,sys";

const EXAMPLES: &str = "Examples:
  tupled export > space.jsonl
  tupled export job --state dead > failed.jsonl
  tupled export --space old | tupled import - --space new";

/// Print whole entries as JSON Lines, for `import` to read back
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Export {
    /// The types to export; all of them and the space's configuration unless given
    #[arg(value_name = "TYPE", default_value = EVERYTHING)]
    types: String,
    /// Only entries that match: JSON, name=value pairs, @file, or - for standard input
    pattern: Vec<String>,
    /// Only entries in this state
    #[arg(long)]
    state: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Export {
    pub async fn run(self) -> Outcome {
        let pattern = values::pattern("pattern", &self.pattern)?;
        let mut call = Call::new(Op::List, "").with(Param::Type, self.types.clone()).with(Param::Pattern, pattern);
        // Derived triples would be stored for good by an import.
        call.set(Param::Mediation, "false");
        if let Some(state) = self.state {
            call.set(Param::State, state);
        }
        let link = self.connection.open().await?;
        let bar = if io::stderr().is_terminal() && !io::stdout().is_terminal() {
            progress::entries("exporting", link.count(call.clone()).await?)
        } else {
            ProgressBar::hidden()
        };
        let print = |types: &str| {
            list::pages(&link, call.clone().with(Param::Type, types.to_owned()), |entries| {
                bar.inc(entries.len() as u64);
                output::print(&output::json_lines(entries.iter().copied()))
            })
        };
        if self.types == EVERYTHING {
            // Configuration goes last, or an import would hold older entries to newer types and limits.
            print("*").await?;
            match print("sys").await {
                Err(Failure::Refused(error)) if error.code == Code::NoPerm => {}
                outcome => _ = outcome?,
            }
        } else {
            print(&self.types).await?;
        }
        bar.finish_and_clear();
        output::hint(&format!("exported {}", output::entries(bar.position())));
        Ok(())
    }
}
