//! `tupled restore` and `tupled check`, which work on files that no server has open.

use std::fs::File;
use std::io::{BufReader, Read, stdin};
use std::path::{Path, PathBuf};

use clap::Args;
use indicatif::HumanBytes;
use serde_json::json;
use tupled_hub::Hub;
use tupled_journal::{OpenError, Store, Summary};

use super::settings::DEFAULT_DATA;
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};

/// Make a new data folder from a backup
#[derive(Args)]
#[command(after_help = "Example:\n  tupled restore monday.backup --data ./restored && tupled serve --data ./restored")]
pub struct Restore {
    /// A file from `tupled backup`, or - for standard input
    file: PathBuf,
    /// The folder to make; one that holds data is refused
    #[arg(long, env = "TUPLED_DATA", value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
    #[command(flatten)]
    output: Output,
}

impl Restore {
    pub fn run(self) -> Outcome {
        let summary = read_backup(&self.file, "restoring", |input| tupled_journal::restore(input, &self.data))?;
        report(&summary, &format!("restored into {}", self.data.display()), self.output)
    }
}

/// Verify a stopped server's data folder, or a backup, changing nothing
#[derive(Args)]
#[command(after_help = "Examples:\n  tupled check --data ./tupled-data\n  tupled check monday.backup")]
pub struct Check {
    /// A backup to verify in place of the folder, or - for standard input
    backup: Option<PathBuf>,
    /// The data folder
    #[arg(long, env = "TUPLED_DATA", value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
    #[command(flatten)]
    output: Output,
}

impl Check {
    pub fn run(self) -> Outcome {
        if let Some(file) = &self.backup {
            let summary = read_backup(file, "checking", tupled_journal::verify_backup)?;
            return report(&summary, "the backup is sound", self.output);
        }
        let (summary, spaces) = Hub::check(&self.data).map_err(|error| Failure::Local(error.to_string()))?;
        let entries: u64 = spaces.iter().map(|(_, entries)| entries).sum();
        let ok = !summary.has_broken_end;
        output::print(&if self.output.for_people() {
            let verdict = if ok { "the data is sound" } else { "all but the last commit is sound" };
            let lines: String =
                spaces.iter().map(|(name, count)| format!("  {name}: {}\n", output::entries(*count))).collect();
            format!("{verdict}: {}, {}\n{lines}", output::entries(entries), HumanBytes(summary.bytes))
        } else {
            let spaces: Vec<_> =
                spaces.iter().map(|(name, entries)| json!({"name": name, "entries": entries})).collect();
            format!("{}\n", json!({"ok": ok, "bytes": summary.bytes, "entries": entries, "spaces": spaces}))
        })?;
        if ok { Ok(()) } else { Err(Failure::Local(Store::BROKEN_END.into())) }
    }
}

fn read_backup(
    path: &Path,
    doing: &'static str,
    read: impl FnOnce(&mut dyn Read) -> Result<Summary, OpenError>,
) -> Outcome<Summary> {
    let summary = if path == Path::new("-") {
        read(&mut stdin().lock())
    } else {
        let file =
            File::open(path).map_err(|error| Failure::invalid(format!("cannot read {}: {error}", path.display())))?;
        let progress = output::progress::bytes(doing, file.metadata().map_or(0, |metadata| metadata.len()));
        read(&mut BufReader::new(progress.wrap_read(file)))
    };
    summary.map_err(|error| Failure::Local(error.to_string()))
}

/// Says what a backup holds.
pub(super) fn report(summary: &Summary, done: &str, output: Output) -> Outcome {
    output::print(&if output.for_people() {
        let plural = if summary.spaces == 1 { "" } else { "s" };
        format!("{}: {} space{plural}, {}\n", output::visible(done), summary.spaces, HumanBytes(summary.bytes))
    } else {
        format!("{}\n", json!({"ok": true, "bytes": summary.bytes}))
    })
}
