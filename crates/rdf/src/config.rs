//! How workers are started and bounded.

use std::path::PathBuf;
use std::time::Duration;

use tupled_server::PublicUrl;

/// The argument on which [`Config::program`] must call [`worker::run`](crate::worker::run).
pub const WORKER_COMMAND: &str = "rdf-worker";

#[derive(Clone, Debug)]
pub struct Config {
    /// What to run as a worker. By default, this very program.
    pub program: PathBuf,
    /// `--query-timeout`: how long one query, update, `where` or document may take.
    pub timeout: Duration,
    /// `--query-memory`: the bytes that one of those may use, beyond the index.
    pub memory: u64,
    /// `--query-workers`: how many queries may run at once.
    pub workers: usize,
    /// Whether the server's URLs start with `https`.
    pub tls: bool,
    /// `--public-url`: what they start with for clients, if a proxy stands between.
    pub public_url: Option<PublicUrl>,
}

impl Default for Config {
    fn default() -> Config {
        // The link still leads to the running program after an upgrade has replaced its file.
        let running = Some(PathBuf::from("/proc/self/exe")).filter(|link| link.exists());
        let program = running.or_else(|| std::env::current_exe().ok()).unwrap_or_else(|| "tupled".into());
        Config { program, timeout: Duration::from_secs(30), memory: 1 << 30, workers: 4, tls: false, public_url: None }
    }
}
