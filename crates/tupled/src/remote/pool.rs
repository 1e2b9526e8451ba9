//! The connections to a server: a few that quick calls share, and spares for calls that need their own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tupled_net::Address;

use super::connection::{Connection, Ending};
use crate::error::{Code, Error, Result};

const DIAL_LIMIT: Duration = Duration::from_secs(5);
/// A connection stands still while its batch is synced, so a crowd of calls is spread to keep both ends busy.
const CROWD: usize = 128;
const MOST_SHARED: usize = 8;
const MOST_SPARES: usize = 256;
/// Firewalls forget idle connections without telling either end.
const SPARE_LIFE: Duration = Duration::from_secs(60);

pub(super) struct Pool {
    address: Address,
    token: Option<String>,
    tick: Duration,
    /// The host that new calls go to.
    host: AtomicUsize,
    shared: Mutex<Vec<Arc<Connection>>>,
    dialling_shared: tokio::sync::Mutex<()>,
    /// Oldest first.
    spares: Mutex<Vec<(Arc<Connection>, Instant)>>,
}

impl Pool {
    pub fn new(address: Address, token: Option<String>, tick: Duration) -> Pool {
        Pool {
            address,
            token,
            tick,
            host: AtomicUsize::new(0),
            shared: Mutex::default(),
            dialling_shared: tokio::sync::Mutex::default(),
            spares: Mutex::default(),
        }
    }

    pub fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }

    pub fn host_count(&self) -> usize {
        self.address.hosts().len()
    }

    pub async fn shared(&self) -> Result<Arc<Connection>> {
        if let Some(connection) = self.uncrowded() {
            return Ok(connection);
        }
        let host = self.host.load(Relaxed);
        let dial_once = async {
            let _turn = self.dialling_shared.lock().await;
            if let Some(connection) = self.uncrowded() {
                return Ok(connection);
            }
            let connection = self.dial(self.host.load(Relaxed)).await?;
            self.shared.lock().push(connection.clone());
            Ok(connection)
        };
        Box::pin(self.in_time(host, dial_once)).await
    }

    /// `None` if another should be dialled.
    fn uncrowded(&self) -> Option<Arc<Connection>> {
        let mut shared = self.shared.lock();
        // The one in use is at the front, so that calls made together go out in one write.
        for _ in 0..shared.len() {
            match shared[0].owed().filter(|_| shared[0].host == self.host.load(Relaxed)) {
                Some(owed) if owed < CROWD => return Some(shared[0].clone()),
                Some(_) => shared.rotate_left(1),
                None => _ = shared.remove(0),
            }
        }
        shared.iter().min_by_key(|connection| connection.owed()).filter(|_| shared.len() == MOST_SHARED).cloned()
    }

    pub async fn own(&self) -> Result<Arc<Connection>> {
        loop {
            let spare = self.spares.lock().pop();
            match spare {
                Some((connection, since)) if since.elapsed() < SPARE_LIFE && self.is_usable(&connection) => {
                    return Ok(connection);
                }
                Some(_) => {}
                None => break,
            }
        }
        let host = self.host.load(Relaxed);
        Box::pin(self.in_time(host, self.dial(host))).await
    }

    pub fn put_back(&self, connection: Arc<Connection>) {
        let mut spares = self.spares.lock();
        let stale = spares.partition_point(|(_, since)| since.elapsed() >= SPARE_LIFE);
        spares.drain(..stale);
        if spares.len() < MOST_SPARES && connection.owed() == Some(0) {
            spares.push((connection, Instant::now()));
        }
    }

    /// Sends later calls to the next host, unless another call has already done so.
    pub fn move_on(&self, from: usize) {
        let _ = self.host.compare_exchange(from, (from + 1) % self.host_count(), Relaxed, Relaxed);
    }

    pub fn hang_up(&self) {
        self.shared.lock().clear();
        self.spares.lock().clear();
    }

    /// Notes that a connection ended while it owed a reply, and says how.
    pub fn lost(&self, connection: &Connection) -> Error {
        let host = &self.address.hosts()[connection.host];
        let message = match connection.ending() {
            Some(Ending::Silent) => {
                // Whatever cut this one has probably cut the spares, and each would take as long to find out.
                self.spares.lock().clear();
                format!("{host} stopped answering")
            }
            Some(Ending::Garbled) => format!("{host} sent something that is not a reply"),
            _ if self.address.is_tls() => format!("{host} closed the connection"),
            _ => format!("{host} closed the connection (if it uses TLS, start the URL with tupleds://)"),
        };
        Error::new(Code::TryAgain, message)
    }

    fn is_usable(&self, connection: &Connection) -> bool {
        connection.host == self.host.load(Relaxed) && connection.ending().is_none()
    }

    async fn in_time<T>(&self, host: usize, dialling: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(DIAL_LIMIT, dialling).await.unwrap_or_else(|_| {
            self.move_on(host);
            Err(Error::new(Code::TryAgain, format!("{} does not answer", self.address.hosts()[host])))
        })
    }

    async fn dial(&self, host: usize) -> Result<Arc<Connection>> {
        self.greet(host).await.inspect_err(|_| self.move_on(host))
    }

    /// A proxy accepts connections for a server that is down, so only a reply shows that one is there.
    async fn greet(&self, host: usize) -> Result<Arc<Connection>> {
        let name = &self.address.hosts()[host];
        let connection = Connection::start(self.address.open(name).await?, host, self.tick);
        let greeting = match &self.token {
            Some(token) => vec!["AUTH", token],
            None => vec!["PING"],
        };
        match connection.send(greeting.into_iter().map(str::as_bytes), DIAL_LIMIT).await {
            Ok(reply) => reply.map(|_| Arc::new(connection)),
            Err(_) if connection.ending() == Some(Ending::Garbled) => Err(Error::invalid(format!(
                "{name} does not answer as a tupled server does; check the port, and use tupleds:// if it has TLS"
            ))),
            Err(_) => Err(self.lost(&connection)),
        }
    }
}
