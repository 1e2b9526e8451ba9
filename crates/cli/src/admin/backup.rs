//! `tupled backup`: downloads a running server's data, and keeps it only if it is whole.

use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use indicatif::{HumanBytes, ProgressBar, ProgressFinish};
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tupled::{Address, Stream};
use tupled_engine::error::{Code, Error};

use super::offline::report;
use crate::failure::{Failure, Outcome};
use crate::signals::Signals;
use crate::values;

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// A server in memory copies everything before it sends anything.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);
const LARGEST_HEAD: u64 = 64 << 10;

type Download = tokio::io::BufReader<Stream>;

/// Save everything in a running server to a file, without stopping it
#[derive(Args)]
#[command(after_help = "Examples:\n  tupled backup monday.backup\n  tupled backup - | zstd > monday.backup.zst")]
pub struct Backup {
    /// Where to save it, or - for standard output. A file is replaced only by a backup that has been verified
    file: PathBuf,
    /// The server, as tupled://host:port; several hosts with commas, and tupleds:// for TLS
    #[arg(long, env = "TUPLED_URL", hide_env_values = true, default_value = "tupled://127.0.0.1:8875")]
    url: String,
    /// A file that holds an admin token, in place of TUPLED_TOKEN
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Trust the certificates in this PEM file, in place of TUPLED_CA or the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl Backup {
    pub async fn run(self) -> Outcome {
        let to_output = self.file == Path::new("-");
        if to_output && io::stdout().is_terminal() {
            return Err(Failure::invalid("a backup is not text; name a file, or pipe it somewhere"));
        }
        let unwritable = |error: io::Error| Failure::local(format!("cannot write {}", self.file.display()), &error);
        let path = std::path::absolute(&self.file).map_err(unwritable)?;
        if !to_output && path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(Failure::invalid(format!("{} is not a file; name a file, or - for a pipe", path.display())));
        }
        let folder = path.parent().filter(|_| !to_output).map_or_else(std::env::temp_dir, Path::to_path_buf);
        let mut part = NamedTempFile::with_prefix_in(".tupled-backup-", &folder).map_err(unwritable)?;

        let download = async { save(self.request().await?, part.as_file_mut(), unwritable).await };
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
        part.persist(&path).map_err(|failed| unwritable(failed.error))?;
        File::open(&folder).and_then(|folder| folder.sync_all()).map_err(unwritable)?;
        report(&summary, &format!("saved {}", self.file.display()))
    }

    /// Asks each host in turn, until one sends its backup or refuses for good.
    async fn request(&self) -> Outcome<Download> {
        let address = self.url.parse::<Address>().map_err(Error::from)?;
        let address = self.ca_file.iter().fold(address, |address, path| address.with_ca_file(path));
        let token = match &self.token_file {
            Some(path) => values::text("--token-file", &format!("@{}", path.display()))?,
            None => std::env::var("TUPLED_TOKEN").unwrap_or_default(),
        };
        if token.trim().contains(char::is_control) {
            return Err(Failure::invalid("the token has a line break or another control character in it"));
        }
        let mut outage = Error::new(Code::TryAgain, "the URL names no host");
        for host in address.hosts() {
            match request_from(&address, host, token.trim()).await {
                Err(error) if error.code == Code::TryAgain => outage = error,
                answered => return Ok(answered?),
            }
        }
        Err(outage.into())
    }
}

async fn request_from(address: &Address, host: &str, token: &str) -> Result<Download, Error> {
    let mut stream = timeout(CONNECT_TIME, address.open(host)).await.map_err(broken)??;
    let login = if token.is_empty() { String::new() } else { format!("Authorization: Bearer {token}\r\n") };
    // HTTP/1.0 has no chunks to decode. A backup marks its own end, so one that is cut short is still noticed.
    let request = format!("GET /v1/backup HTTP/1.0\r\nHost: {host}\r\n{login}\r\n");
    stream.write_all(request.as_bytes()).await.and(stream.flush().await).map_err(broken)?;

    let mut download = Download::with_capacity(256 << 10, stream);
    let (mut limited, mut head) = ((&mut download).take(LARGEST_HEAD), Vec::new());
    while !head.ends_with(b"\r\n\r\n") {
        if timeout(LONGEST_SILENCE, limited.read_until(b'\n', &mut head)).await.map_err(broken)?.map_err(broken)? == 0 {
            return Err(broken("there was no HTTP reply"));
        }
    }
    if head.split(|&byte| byte == b' ').nth(1) == Some(b"200") {
        return Ok(download);
    }
    let mut body = Vec::new();
    // Whatever has arrived by then is all that there is to report.
    let _ = timeout(CONNECT_TIME, limited.read_to_end(&mut body)).await;
    let body: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    let refusal = body["error"]["code"].as_str().and_then(Code::from_name).zip(body["error"]["message"].as_str());
    Err(refusal.map_or_else(|| broken("the reply is not from tupled"), |(code, message)| Error::new(code, message)))
}

async fn save(mut download: Download, file: &mut File, unwritable: impl Fn(io::Error) -> Failure) -> Outcome {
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
