//! `tupled backup`: downloads a running server's data, and keeps it only if it is whole.

use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use indicatif::{HumanBytes, ProgressBar, ProgressFinish};
use tempfile::NamedTempFile;
use tokio::io::AsyncBufReadExt;
use tokio::time::timeout;
use tupled_model::error::{Code, Error};

use super::offline::report;
use crate::endpoint::Endpoint;
use crate::failure::{Failure, Outcome};
use crate::http::{Body, Client, Request};
use crate::output::Output;
use crate::signals::Signals;

/// A server in memory copies everything before it sends anything.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

/// Save everything in a running server to a file, without stopping it
#[derive(Args)]
#[command(after_help = "Examples:\n  tupled backup monday.backup\n  tupled backup - | zstd > monday.backup.zst")]
pub struct Backup {
    /// Where to save it, or - for standard output. Only a backup is replaced, and only by one that has been verified
    file: PathBuf,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    endpoint: Endpoint,
}

impl Backup {
    pub async fn run(self) -> Outcome {
        let to_output = self.file == Path::new("-");
        if to_output && io::stdout().is_terminal() {
            return Err(Failure::invalid("a backup is not text; name a file, or pipe it somewhere"));
        }
        let unwritable = |error: io::Error| Failure::local(format!("cannot write {}", self.file.display()), &error);
        let path = std::path::absolute(&self.file).map_err(unwritable)?;
        if !to_output {
            check_replaceable(&path)?;
        }
        let folder = path.parent().filter(|_| !to_output).map_or_else(std::env::temp_dir, Path::to_path_buf);
        let mut part = NamedTempFile::with_prefix_in(".tupled-backup-", &folder).map_err(unwritable)?;

        // A backup marks its own end, so one that is cut short is noticed.
        let (server, request) = (Client::new(&self.endpoint)?, Request::new("GET", "/v1/backup", LONGEST_SILENCE));
        let download = async { save(server.download(&request).await?, part.as_file_mut(), unwritable).await };
        Signals::catch()?.unless_interrupted(download).await?;
        part.rewind().map_err(unwritable)?;
        let summary = tupled_journal::verify_backup(&mut BufReader::new(part.as_file()))
            .map_err(|error| Error::new(Code::TryAgain, format!("nothing was saved, as {error}")))?;
        if to_output {
            return match part.rewind().and_then(|()| io::copy(&mut part, &mut io::stdout())) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Failure::OutputClosed),
                copied => copied.map(drop).map_err(unwritable),
            };
        }
        part.as_file().sync_all().map_err(unwritable)?;
        check_replaceable(&path)?;
        part.persist(&path).map_err(|failed| unwritable(failed.error))?;
        File::open(&folder).and_then(|folder| folder.sync_all()).map_err(unwritable)?;
        report(&summary, &format!("saved {}", self.file.display()), self.output)
    }
}

/// An empty file holds nothing to lose, and is what `mktemp` leaves.
fn check_replaceable(path: &Path) -> Outcome {
    let Ok(found) = path.metadata() else { return Ok(()) };
    let name = path.display();
    if !found.is_file() {
        return Err(Failure::invalid(format!("{name} is not a file; name a file, or - for a pipe")));
    }
    match File::open(path).and_then(|mut file| Ok(found.len() == 0 || tupled_journal::is_backup(&mut file)?)) {
        Ok(true) => Ok(()),
        Ok(false) => {
            Err(Failure::invalid(format!("{name} exists and is not a backup; name another file, or remove it")))
        }
        Err(error) => Err(Failure::local(format!("cannot tell whether {name} is a backup"), &error)),
    }
}

async fn save(mut download: Body, file: &mut File, unwritable: impl Fn(io::Error) -> Failure) -> Outcome {
    let progress = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    loop {
        let piece = timeout(LONGEST_SILENCE, download.fill_buf()).await.map_err(broken)?.map_err(broken)?;
        let length = piece.len();
        if length == 0 {
            return Ok(());
        }
        file.write_all(piece).map_err(&unwritable)?;
        download.consume(length);
        progress.inc(length as u64);
        progress.set_message(format!("saving {}", HumanBytes(progress.position())));
    }
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::TryAgain, format!("the server did not send the backup: {cause}"))
}
