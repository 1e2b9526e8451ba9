//! Finds the server of a data folder, or starts one.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::time::sleep;
use tupled_net::Address;

use crate::{output, served};

const LOG: &str = "server.log";
/// A longer log is emptied at the next start.
const LONGEST_LOG: u64 = 1 << 20;
const ANY_PORT: &str = "127.0.0.1:0";
const PAUSE: Duration = Duration::from_millis(20);

pub fn running(folder: &Path) -> Option<String> {
    served::read(folder).filter(|notice| notice.is_running).map(|notice| notice.url)
}

/// Gives the server's URL. It listens at `wanted` if that is free.
pub async fn start(folder: &Path, wanted: &Address) -> io::Result<String> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let open_log = || File::options().read(true).append(true).create(true).mode(0o600).open(folder.join(LOG));
    // Of the agents that start together, one starts the server. That gets a handle of its own, and so not the lock.
    let mut log = open_log()?;
    while let Err(refusal) = log.try_lock() {
        match refusal {
            TryLockError::WouldBlock => sleep(PAUSE).await,
            TryLockError::Error(error) => return Err(error),
        }
    }
    let last = served::read(folder).and_then(|notice| notice.url.parse::<Address>().ok());
    let hosts = [wanted].into_iter().chain(&last).filter_map(|address| address.hosts().first());
    let hosts = Vec::from_iter(hosts.map(String::as_str).chain([ANY_PORT]));
    let mut complaint = String::new();
    for host in hosts {
        if let Some(url) = running(folder) {
            return Ok(url);
        }
        if log.metadata()?.len() > LONGEST_LOG {
            log.set_len(0)?;
        }
        log.seek(SeekFrom::End(0))?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", "--listen", host, "--data"]).arg(std::path::absolute(folder)?);
        // Other agents will rely on it, so it is kept out of the group that this one's host ends.
        let mut server =
            command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(open_log()?).spawn()?;
        while server.try_wait()?.is_none() {
            if let Some(url) = running(folder) {
                output::note(&format!("started a server on {} at {url}; it stays after this agent", folder.display()));
                return Ok(url);
            }
            sleep(PAUSE).await;
        }
        complaint.clear();
        log.read_to_string(&mut complaint)?;
    }
    let last_line = complaint.lines().last().unwrap_or("it stopped, and did not say why");
    running(folder).ok_or_else(|| io::Error::other(last_line.trim_start_matches("error: ")))
}
