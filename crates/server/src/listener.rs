//! The one port: accepting connections, bounding their number, and stopping.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tupled_hub::Service;
use tupled_model::error::{Code, Error, Exceeded, invalid};

use crate::config::{Config, StartError};
use crate::extension::Extension;
use crate::hang_ups::HangUps;
use crate::login::Login;
use crate::metrics::Metrics;
use crate::metrics::Protocol;
use crate::permit::ConnectionPermit;
use crate::shared::Shared;
use crate::sniff::{self, Opening};
use crate::status::Status;
use crate::stream::Stream;
use crate::stream::linger;
use crate::tls::Tls;
use crate::token_reload;
use crate::{http, mqtt, resp};

const BACKLOG: i32 = 8192;
/// How long replies have to get out once the server is stopping.
const GRACE: Duration = Duration::from_secs(3);
/// Connections over the limit that are being told so. Any more are just closed.
const REFUSALS: usize = 128;
const REFUSAL_TIME: Duration = Duration::from_secs(3);

/// A bound port. Binding comes before serving so that a bad setting is found before any data is touched.
pub struct Server {
    config: Config,
    socket: std::net::TcpListener,
    address: SocketAddr,
    for_mqtt: Option<(std::net::TcpListener, SocketAddr)>,
    tls: Option<Arc<Tls>>,
    status: watch::Sender<Status>,
    reloader: Reloader,
    reloads: watch::Receiver<()>,
}

/// Has a server read its certificate and its token file again.
#[derive(Clone)]
pub struct Reloader(watch::Sender<()>);

impl Reloader {
    pub fn reload(&self) {
        self.0.send_replace(());
    }
}

impl Server {
    pub fn bind(mut config: Config) -> Result<Server, StartError> {
        let wanted = permitted(&config.listen, &config)?;
        let wanted_for_mqtt = config.mqtt_listen.as_ref().map(|listen| permitted(listen, &config)).transpose()?;
        for origin in &mut config.allow_origins {
            *origin = http::normal_origin(origin).ok_or_else(|| StartError::Origin(origin.clone()))?;
        }
        if config.auth.is_none() && config.allow_origins.iter().any(|origin| origin == "*") {
            return Err(StartError::AnyOrigin);
        }
        let tls = config.tls.clone().map(Tls::load).transpose()?.map(Arc::new);
        let keyring = config.auth.as_deref().map(token_reload::load).transpose()?;
        let bind = |(address, listen)| listen_on(address).map_err(|fault| StartError::Bind { listen, fault });
        let ((socket, address), for_mqtt) = (bind(wanted)?, wanted_for_mqtt.map(bind).transpose()?);
        let (reloader, reloads) = watch::channel(());
        let status = watch::Sender::new(Status { keyring, stopping: false });
        Ok(Server { config, socket, address, for_mqtt, tls, status, reloader: Reloader(reloader), reloads })
    }

    /// One that has presented no token.
    pub fn login(&self) -> Login {
        Login::new(self.status.subscribe())
    }

    pub fn reloader(&self) -> Reloader {
        self.reloader.clone()
    }

    /// With the real port, if port 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Of the port that takes only MQTT.
    pub fn mqtt_address(&self) -> Option<SocketAddr> {
        self.for_mqtt.as_ref().map(|(_, address)| *address)
    }

    /// `tupled://HOST:PORT`, or `tupleds://` with TLS, as a client on this machine would write it.
    pub fn url(&self) -> String {
        self.url_with("tupled")
    }

    pub fn dashboard_url(&self) -> String {
        self.url_with("http") + "/"
    }

    fn url_with(&self, scheme: &str) -> String {
        let ip = match self.address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        format!("{scheme}{}://{}", if self.tls.is_some() { "s" } else { "" }, SocketAddr::new(ip, self.address.port()))
    }

    /// Serves until `stop` resolves, then lets replies get out. `stop` should end the service's waits as its last act.
    pub async fn run(
        self,
        service: Arc<dyn Service>,
        extensions: Vec<Arc<dyn Extension>>,
        stop: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let Server { config, socket, address, for_mqtt, tls, status, reloads, .. } = self;
        let listener = TcpListener::from_std(socket)?;
        let for_mqtt = for_mqtt.map(|(socket, _)| TcpListener::from_std(socket)).transpose()?;
        let permits = Arc::new(Semaphore::new(config.max_connections.min(Semaphore::MAX_PERMITS)));
        let refusals = Arc::new(Semaphore::new(REFUSALS));
        let (hang_ups, metrics, started) = (HangUps::new()?, Metrics::new(), Instant::now());
        let shared = Arc::new(Shared { config, address, service, extensions, hang_ups, metrics, status, started });
        let acceptor = Arc::new(Acceptor { router: http::router(&shared), shared: shared.clone(), tls });

        let mut followers = JoinSet::new();
        if let Some(tls) = acceptor.tls.clone() {
            followers.spawn(tls.follow(reloads.clone()));
        }
        if let Some(path) = shared.config.auth.clone() {
            followers.spawn(token_reload::follow(path, shared.clone(), reloads));
        }
        let mut connections = JoinSet::new();
        let mut stop = pin!(stop);
        loop {
            let (accepted, only_mqtt) = tokio::select! {
                () = &mut stop => break,
                Some(_) = connections.join_next() => continue,
                accepted = listener.accept() => (accepted, false),
                Some(accepted) = async { Some(for_mqtt.as_ref()?.accept().await) } => (accepted, true),
            };
            match accepted {
                Ok((socket, peer)) => {
                    if let Ok(permit) = permits.clone().try_acquire_owned() {
                        let permit = ConnectionPermit::new(permit, &shared);
                        connections.spawn(acceptor.clone().admit(socket, peer, only_mqtt, permit));
                        continue;
                    }
                    shared.metrics.refused_connections.inc();
                    if let Ok(permit) = refusals.clone().try_acquire_owned() {
                        connections.spawn(acceptor.clone().turn_away(socket, permit));
                    }
                }
                Err(fault) if fault.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(fault) => {
                    // Most likely there are no file descriptors left, and trying again at once would spin.
                    tracing::warn!(%fault, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
            }
        }
        drop((listener, for_mqtt));
        shared.status.send_modify(|status| status.stopping = true);
        let _ = timeout(GRACE, async { while connections.join_next().await.is_some() {} }).await;
        connections.shutdown().await;
        Ok(())
    }
}

/// The address, with its spelling.
fn permitted(listen: &str, config: &Config) -> Result<(SocketAddr, String), StartError> {
    let wanted = resolve(listen).map_err(|fault| StartError::Address { listen: listen.into(), fault })?;
    if !wanted.ip().to_canonical().is_loopback() && config.auth.is_none() && !config.insecure {
        return Err(StartError::Exposed(listen.into()));
    }
    Ok((wanted, listen.into()))
}

fn resolve(listen: &str) -> io::Result<SocketAddr> {
    // `localhost` may resolve to ::1 first, while most clients are given 127.0.0.1.
    listen.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| io::Error::other("the name has no address"))
}

fn listen_on(address: SocketAddr) -> io::Result<(std::net::TcpListener, SocketAddr)> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // So that a restart need not wait for the old connections to time out. On Windows it would share the port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    socket.set_nonblocking(true)?;
    let socket = std::net::TcpListener::from(socket);
    let address = socket.local_addr()?;
    Ok((socket, address))
}

struct Acceptor {
    shared: Arc<Shared>,
    router: Router,
    tls: Option<Arc<Tls>>,
}

impl Acceptor {
    async fn admit(
        self: Arc<Acceptor>,
        socket: TcpStream,
        peer: SocketAddr,
        only_mqtt: bool,
        permit: ConnectionPermit,
    ) {
        if let Err(fault) = self.serve(socket, peer, only_mqtt, permit).await {
            tracing::debug!(%peer, %fault, "a connection broke");
        }
    }

    async fn serve(
        &self,
        socket: TcpStream,
        peer: SocketAddr,
        only_mqtt: bool,
        permit: ConnectionPermit,
    ) -> io::Result<()> {
        let id = self.shared.metrics.accepted_connections.inc() + 1;
        socket.set_nodelay(true)?;
        let probes = TcpKeepalive::new().with_time(Duration::from_secs(15)).with_interval(Duration::from_secs(5));
        SockRef::from(&socket).set_tcp_keepalive(&probes.with_retries(3))?;
        // Each stage is boxed, so that an idle connection holds the memory of only the one that it is in.
        let opening = tokio::select! {
            opening = Box::pin(self.open(socket)) => opening?,
            () = self.shared.stopping() => return Ok(()),
        };
        if self.tls.is_some() && matches!(opening.stream, Stream::Plain(_)) {
            let error = Error::new(Code::Invalid, "this server uses TLS; connect with tupleds:// or https://");
            return Box::pin(refuse(opening, &error)).await;
        }
        match opening.protocol {
            Protocol::Mqtt if let Some(service) = self.shared.mqtt() => {
                service(self.shared.mqtt_connection(Box::new(opening.stream), opening.received, peer)).await;
                Ok(())
            }
            Protocol::Mqtt => {
                Box::pin(refuse(opening, &invalid!("MQTT is off; start the server with --mqtt SPACE"))).await
            }
            _ if only_mqtt => Box::pin(refuse(opening, &invalid!("this port takes only MQTT"))).await,
            Protocol::Resp => Box::pin(resp::serve(opening, &self.shared, peer, id)).await,
            Protocol::Http => Box::pin(http::serve(opening, &self.shared, &self.router, peer, id, permit)).await,
        }
    }

    async fn open(&self, socket: TcpStream) -> io::Result<Opening> {
        if self.shared.config.auth.is_none() {
            // Pools open connections long before they use them. Only strangers are hurried.
            socket.peek(&mut [0]).await?;
        }
        timeout(self.shared.config.request_timeout, sniff::open(socket, self.tls.as_deref())).await?
    }

    async fn turn_away(self: Arc<Acceptor>, socket: TcpStream, _permit: OwnedSemaphorePermit) {
        let limit = self.shared.config.max_connections;
        let message =
            format!("the server has its limit of {limit} connections; close some, or raise --max-connections");
        let error = Error::limit(Exceeded::Count, message);
        let refusing = async { refuse(sniff::open(socket, self.tls.as_deref()).await?, &error).await };
        let _ = timeout(REFUSAL_TIME, refusing).await;
    }
}

/// Says why a connection will not be served, in its own protocol, and closes it.
async fn refuse(mut opening: Opening, error: &Error) -> io::Result<()> {
    let reply = match opening.protocol {
        Protocol::Resp => resp::refusal(error),
        Protocol::Http => http::raw_refusal(error),
        Protocol::Mqtt => {
            // A CONNACK of version 3 has no room for a reason.
            tracing::info!("refused an MQTT client: {}", error.message);
            return timeout(REFUSAL_TIME, mqtt::refuse(&mut opening.stream, opening.received)).await?;
        }
    };
    opening.stream.write_all(&reply).await?;
    linger(&mut opening.stream).await;
    Ok(())
}
