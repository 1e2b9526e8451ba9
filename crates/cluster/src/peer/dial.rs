//! Opens streams to other nodes, and keeps a few for the next question.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::timeout;
use tupled_model::error::Code;
use tupled_net::{Address, Stream};

use super::frames::Connection;
use super::handshake::{Addressee, Secret, refusal, upgrade};
use super::message::{Answer, Question, Standing};
use crate::holdings::Holdings;
use crate::options::Options;

/// Enough for a vote, a heartbeat and an append at once.
const READY_PER_PEER: usize = 3;
const IDLE_PER_PEER: usize = 6;

/// The called side closes a stream that has been idle for twice as long.
pub(crate) const LONGEST_IDLE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Peer {
    pub id: u64,
    pub address: String,
}

pub(crate) struct Dialer {
    pub(crate) secret: Secret,
    pub node: u64,
    /// Set once this node has a cluster.
    pub cluster: OnceLock<u64>,
    pub holdings: Holdings,
    /// This node leads, and has a hub.
    pub serves: AtomicBool,
    /// Shared with each snapshot that is being sent, so that its count of holders says whether there is one.
    pub(super) transfers: Arc<()>,
    /// Only for its TLS settings.
    transport: Address,
    silence: Duration,
    idle: Mutex<HashMap<Peer, Vec<(Instant, Connection)>>>,
    /// Why the node at each address last turned this one away.
    refusals: Mutex<HashMap<String, String>>,
}

impl Dialer {
    pub fn new(options: &Options, node: u64, holdings: Holdings) -> Dialer {
        let url = if options.tls { "tupleds://localhost" } else { "tupled://localhost" };
        let transport: Address = url.parse().expect("the URL is well formed");
        Dialer {
            secret: Secret::new(&options.secret),
            node,
            cluster: OnceLock::new(),
            holdings,
            serves: AtomicBool::new(false),
            transfers: Arc::default(),
            transport: options.ca_file.iter().fold(transport, Address::with_ca_file),
            silence: options.silence(),
            idle: Mutex::default(),
            refusals: Mutex::default(),
        }
    }

    /// A stream on which nothing has been said.
    pub async fn open(&self, address: &str) -> io::Result<Stream> {
        timeout(self.silence, self.transport.open(address)).await?.map_err(|error| match error.code {
            Code::TryAgain => io::Error::other(error.message),
            _ => refusal(error.message),
        })
    }

    async fn greet(&self, address: &str, to: Addressee) -> io::Result<Connection> {
        let upgraded = timeout(self.silence, upgrade(self.open(address).await?, address, self.node)).await??;
        let mut link = Connection::new(upgraded, self.silence);
        self.secret.greet(&mut link, to, &self.holdings).await.map(|()| link)
    }

    pub async fn connect(&self, peer: &Peer) -> io::Result<Connection> {
        let greeted = self.greet(&peer.address, self.cluster.get().map(|cluster| (*cluster, peer.id))).await;
        let mut refusals = self.refusals.lock();
        match &greeted {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                if refusals.insert(peer.address.clone(), error.to_string()) != Some(error.to_string()) {
                    tracing::warn!("cannot work with {}: {error}", peer.address);
                }
            }
            _ => _ = refusals.remove(&peer.address),
        }
        // The greeting may have been the first that it heard of it.
        if self.holdings.is_outdated() { Err(io::Error::other("this node's folder is an old copy")) } else { greeted }
    }

    /// Opens streams ahead of need, in place of those that are closed or soon will be.
    pub async fn prepare(&self, peer: Peer) {
        let fresh = self.idle.lock().get_mut(&peer).map_or(0, |links| {
            links.retain_mut(|(since, link)| since.elapsed() < LONGEST_IDLE && link.reader.is_quiet());
            links.iter().filter(|(since, _)| since.elapsed() < LONGEST_IDLE * 2 / 3).count()
        });
        join_all((fresh..READY_PER_PEER).map(async |_| self.connect(&peer).await.map(|link| self.keep(&peer, link))))
            .await;
    }

    pub fn is_sending_snapshot(&self) -> bool {
        Arc::strong_count(&self.transfers) > 1
    }

    pub fn refusal(&self, address: &str) -> Option<String> {
        self.refusals.lock().get(address).cloned()
    }

    /// Asks whoever is at an address, in any cluster or none.
    pub async fn standing(&self, address: &str) -> io::Result<Standing> {
        match exchange(&mut self.greet(address, None).await?, &Question::Standing).await? {
            Answer::Standing(standing) => Ok(standing),
            _ => Err(io::Error::other("it gave the wrong kind of answer")),
        }
    }

    pub async fn readmit(&self, address: &str) -> io::Result<()> {
        exchange(&mut self.greet(address, None).await?, &Question::Readmit).await.map(drop)
    }

    /// The question may arrive twice. Dropping the future closes the stream, so no answer reaches the wrong asker.
    pub async fn ask(&self, peer: &Peer, question: &Question) -> io::Result<Answer> {
        let kept = self.idle.lock().get_mut(peer).and_then(Vec::pop);
        if let Some((_, mut link)) = kept.filter(|(since, _)| since.elapsed() < LONGEST_IDLE) {
            match exchange(&mut link, question).await {
                Ok(answer) => {
                    self.keep(peer, link);
                    return Ok(answer);
                }
                // The others are as old, and most likely as dead.
                Err(_) => _ = self.idle.lock().remove(peer),
            }
        }
        let mut link = self.connect(peer).await?;
        let answer = exchange(&mut link, question).await?;
        self.keep(peer, link);
        Ok(answer)
    }

    fn keep(&self, peer: &Peer, link: Connection) {
        let mut idle = self.idle.lock();
        match idle.get_mut(peer) {
            Some(links) => {
                links.push((Instant::now(), link));
                links.drain(..links.len().saturating_sub(IDLE_PER_PEER));
            }
            None => {
                idle.retain(|_, links| links.iter().any(|(since, _)| since.elapsed() < LONGEST_IDLE));
                idle.insert(peer.clone(), vec![(Instant::now(), link)]);
            }
        }
    }
}

async fn exchange(link: &mut Connection, question: &Question) -> io::Result<Answer> {
    link.send(question).await?;
    link.receive().await
}
