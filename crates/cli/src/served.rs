//! The notice in a data folder that says where its server listens. The server keeps it locked while it runs.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

const NAME: &str = "server.json";

#[derive(Serialize, Deserialize)]
pub struct Notice {
    pub url: String,
    pid: u32,
    #[serde(skip)]
    pub is_running: bool,
}

/// For the server that has the folder. The notice holds until the file is dropped.
pub fn post(folder: &Path, url: String) -> Option<File> {
    let notice = Notice { url, pid: std::process::id(), is_running: true };
    let post = || {
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(folder.join(NAME))?;
        writeln!(file, "{}", serde_json::to_string(&notice)?)?;
        // Last, so that whoever finds it locked finds it whole.
        file.lock()?;
        io::Result::Ok(file)
    };
    post()
        .inspect_err(
            |error| tracing::warn!(%error, "cannot write {NAME}, by which `tupled mcp --data` finds this server"),
        )
        .ok()
}

/// That of the folder's present or last server.
pub fn read(folder: &Path) -> Option<Notice> {
    let file = File::open(folder.join(NAME)).ok()?;
    let is_running = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    Some(Notice { is_running, ..serde_json::from_reader(io::BufReader::new(file)).ok()? })
}
