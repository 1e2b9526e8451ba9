//! How workers are started and bounded.

use std::path::PathBuf;
use std::time::Duration;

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
    /// The program embeds a space. It becomes a worker before its `main`, and has no flags.
    pub embedded: bool,
    /// Whether the server's URLs start with `https`.
    pub tls: bool,
    /// `--public-url`: what they start with for clients, if a proxy stands between.
    #[cfg(feature = "server")]
    pub public_url: Option<tupled_server::PublicUrl>,
}

impl Config {
    /// What a message tells its reader to raise.
    pub(crate) fn setting(&self, flag: &str) -> String {
        if self.embedded { "the limit with Space::limit_queries".into() } else { format!("the server's {flag}") }
    }
}

impl Default for Config {
    fn default() -> Config {
        // The link still leads to the running program after an upgrade has replaced its file.
        let running = Some(PathBuf::from("/proc/self/exe")).filter(|link| link.exists());
        let program = running.or_else(|| std::env::current_exe().ok()).unwrap_or_else(|| "tupled".into());
        Config {
            program,
            timeout: Duration::from_secs(30),
            memory: 1 << 30,
            workers: 4,
            embedded: false,
            tls: false,
            #[cfg(feature = "server")]
            public_url: None,
        }
    }
}
