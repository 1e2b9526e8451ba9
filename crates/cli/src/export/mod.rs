//! `tupled export`: whole entries as JSON Lines, or their data as a table.

mod table;

use std::io::{self, IsTerminal};

use indicatif::ProgressBar;
use tupled_model::call::Call;
use tupled_model::error::Code;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use self::table::Table;
use crate::connection::{Connection, Link};
use crate::failure::{Failure, Outcome};
use crate::import::MEMBERS;
use crate::operations::list;
use crate::output::{self, progress};
use crate::{slips, values};

const EVERYTHING: &str = "*,sys";

const EXAMPLES: &str = "Examples:
  tupled export > space.jsonl
  tupled export job --state dead > failed.jsonl
  tupled export done --format csv --with id,written_at > results.csv
  tupled export --space old | tupled import - --space new";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[value(aliases = ["json", "ndjson"])]
    Jsonl,
    Csv,
    Tsv,
}

/// Print whole entries as JSON Lines, for `import` to read back, or their data as CSV
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Export {
    /// The types to export; unless given, all of them, and in JSON Lines the space's configuration too
    #[arg(value_name = "TYPE")]
    types: Option<String>,
    /// Only entries that match: JSON, name=value pairs, @file, or - for standard input
    pattern: Vec<String>,
    /// Only entries or records in this state; unless given, JSON Lines has both, and a table the live entries
    #[arg(long)]
    state: Option<String>,
    /// A table has a column for each field of the data
    #[arg(long, default_value = "jsonl", ignore_case = true)]
    format: Format,
    /// Members of each entry to put in a table beside its data, with commas, such as id,state,error
    #[arg(long, value_name = "MEMBERS", value_delimiter = ',', value_parser = MEMBERS, hide_possible_values = true)]
    with: Vec<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Export {
    pub async fn run(self) -> Outcome {
        let wants_bodies =
            self.format == Format::Jsonl || self.with.iter().any(|name| name == "body" || name == "inputs");
        let mut table = match self.format {
            Format::Jsonl if self.with.is_empty() => None,
            Format::Jsonl => return Err(Failure::invalid("--with is for --format csv; JSON Lines has every member")),
            Format::Csv | Format::Tsv => Some(Table::new(self.with)?),
        };
        let types = self.types.as_deref().unwrap_or(if table.is_some() { "*" } else { EVERYTHING });
        let pattern = values::pattern("pattern", &self.pattern)?;
        let mut call = Call::new(Op::List, "").with(Param::Type, types.to_owned()).with(Param::Pattern, pattern);
        // Derived triples would be stored for good by an import.
        call.set(Param::Mediation, "false");
        if let Some(state) = self.state.or_else(|| table.is_none().then(|| "all".into())) {
            call.set(Param::State, state);
        }
        let link = self.connection.open().await?;
        slips::check(&link, &call, [(Param::State.name(), Param::State.kind())].into_iter(), slips::as_flag).await?;
        if types == EVERYTHING {
            require_configuration(&link).await?;
        }
        let bar = if io::stderr().is_terminal() && !io::stdout().is_terminal() {
            progress::entries("exporting", link.count(call.clone()).await?)
        } else {
            ProgressBar::hidden()
        };
        if wants_bodies {
            call.set(Param::Bodies, "true");
        }
        // Configuration goes last, or an import would hold older entries to newer types and limits.
        let parts = if types == EVERYTHING { vec!["*", "sys"] } else { vec![types] };
        for types in parts {
            let pages = list::pages(&link, call.clone().with(Param::Type, types.to_owned()), |entries| {
                bar.inc(entries.len() as u64);
                match &mut table {
                    Some(table) => entries.iter().try_for_each(|entry| table.add(*entry)),
                    None => output::print(&output::json_lines(entries.iter().copied())),
                }
            });
            pages.await?;
        }
        bar.finish_and_clear();
        if let Some(table) = table {
            table.print(if self.format == Format::Tsv { b'\t' } else { b',' })?;
        }
        output::hint(&format!("exported {}", output::entries(bar.position())));
        Ok(())
    }
}

/// An export that lacks the configuration would pass for a whole copy of the space.
async fn require_configuration(link: &Link) -> Outcome {
    match link.ask(Call::new(Op::List, "").with(Param::Type, "sys").with(Param::Limit, "1")).await {
        Err(mut error) if error.code == Code::NoPerm => {
            error.message = "exporting the space's configuration needs the admin permission; \
                for the entries alone, run: tupled export '*'"
                .into();
            Err(error.into())
        }
        reply => Ok(reply.map(drop)?),
    }
}
