//! How a node is set up, and why it may refuse to start.

use std::path::PathBuf;
use std::time::Duration;

use openraft::SnapshotPolicy;
use tupled_journal::StoreError;
use tupled_model::error::{Code, Error, clip};

#[derive(Clone)]
pub struct Options {
    /// As [`parse_addresses`] gives them.
    pub members: Vec<String>,
    /// What this node listens on. It need not be the address by which the others know it.
    pub listen: String,
    pub data: PathBuf,
    /// What nodes prove themselves by. It is empty in a cluster without one.
    pub secret: Vec<u8>,
    pub tls: bool,
    /// The authorities that sign the nodes' certificates, in place of `TUPLED_CA` or the system's.
    pub ca_file: Option<PathBuf>,
    /// The longest that followers wait for a silent leader.
    pub election_timeout: Duration,
    pub hub: tupled_hub::Config,
    /// Its `sync` is not used: a node always syncs.
    pub journal: tupled_journal::Options,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0}")]
    Refused(String),
}

/// Reads `host:port,host:port`, and sorts it.
pub fn parse_addresses(list: &str) -> Result<Vec<String>, Error> {
    let invalid = |fault| Error::new(Code::Invalid, format!("{:?} {fault}", clip(list)));
    let address = format!("tupled://{}", list.to_ascii_lowercase().replace(", ", ",")).parse::<tupled_net::Address>();
    let address = address.ok().filter(|_| !list.contains('/') && list.len() <= 4096);
    let mut hosts = address.ok_or_else(|| invalid("is not host:port, or several with commas"))?.hosts().to_vec();
    hosts.sort_unstable();
    if hosts.windows(2).any(|pair| pair[0] == pair[1]) {
        return Err(invalid("names a node twice"));
    }
    Ok(hosts)
}

pub fn parse_address(text: &str) -> Result<String, Error> {
    match <[String; 1]>::try_from(parse_addresses(text)?) {
        Ok([address]) => Ok(address),
        Err(_) => Err(Error::new(Code::Invalid, "name one node at a time")),
    }
}

impl Options {
    /// After this long without a word, the other end is taken to be gone.
    pub(crate) fn silence(&self) -> Duration {
        (self.election_timeout * 2).max(Duration::from_secs(2))
    }

    /// How long a call waits for a leader: enough for a few elections.
    pub(crate) fn patience(&self) -> Duration {
        (self.election_timeout * 3).max(Duration::from_secs(3))
    }

    pub(crate) fn raft(&self) -> openraft::Config {
        let timeout = self.election_timeout.as_millis() as u64;
        let pause = timeout / 10;
        openraft::Config {
            cluster_name: "tupled".into(),
            // A follower waits out the leader's lease, which is the maximum, and then a time between the two.
            election_timeout_min: timeout / 4,
            election_timeout_max: timeout / 2,
            // One heartbeat is in flight at a time, so the lease must outlast two round trips and this.
            heartbeat_interval: timeout / 20,
            // Until the node has found itself at the address of the member whose folder it has.
            enable_elect: false,
            enable_pre_vote: Some(true),
            enable_leader_restore: Some(false),
            // A leader that can send but not hear would otherwise keep the others from electing for ever.
            quorum_loss_probe_interval: Some(timeout * 2),
            backoff: Some(format!("{pause}ms {}ms ...{}ms", pause * 2, pause * 4)),
            // Upkeep marks snapshots, and purges what has been folded.
            snapshot_policy: SnapshotPolicy::Never,
            max_in_snapshot_log_to_keep: 1 << 62,
            // A transfer is given up when it stalls, however long it has run.
            install_snapshot_timeout: 24 * 3_600_000,
            // The log's reader bounds a message's bytes.
            max_payload_entries: 2048,
            // A node that has lost committed entries is turned away before Raft hears from it. One that has lost only
            // newer ones must be sent them again; without this, the leader would go on counting it as their holder.
            allow_log_reversion: Some(true),
            ..Default::default()
        }
    }
}
