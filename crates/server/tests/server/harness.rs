//! Starts servers.

use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tupled_hub::{Hub, Service};
use tupled_model::access::{Access, Right};
use tupled_model::call::Call;
use tupled_server::{Config, Extension, Server, Storage, tokens};

use crate::client::{Peer, Response};

pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Running {
    pub address: SocketAddr,
    pub hub: Hub,
    pub runtime: Runtime,
    stop: Option<(oneshot::Sender<()>, JoinHandle<std::io::Result<()>>)>,
}

pub fn config() -> Config {
    Config { listen: "127.0.0.1:0".into(), request_timeout: 2 * PATIENCE, ..Config::default() }
}

pub fn start() -> Running {
    start_with(config())
}

pub fn start_with(config: Config) -> Running {
    let hub = Hub::in_memory(Default::default());
    Running::new(config, hub.clone(), Arc::new(hub.clone()), vec![Arc::new(Storage::Memory(hub))])
}

impl Running {
    pub fn new(config: Config, hub: Hub, service: Arc<dyn Service>, extensions: Vec<Arc<dyn Extension>>) -> Running {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let server = Server::bind(config).unwrap();
        let (address, stopped) = (server.address(), hub.clone());
        let (stop, stopping) = oneshot::channel();
        let served = runtime.spawn(server.run(service, extensions, async move {
            let _ = stopping.await;
            stopped.stop();
        }));
        Running { address, hub, runtime, stop: Some((stop, served)) }
    }

    pub fn socket(&self) -> TcpStream {
        let socket = TcpStream::connect(self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket
    }

    pub fn connect(&self) -> Peer {
        Peer::new(self.socket())
    }

    pub fn login(&self, token: &str) -> Peer {
        let mut peer = self.connect();
        assert_eq!(peer.ask(&format!("AUTH {token}")), "+OK");
        peer
    }

    /// `line` is a method and a path.
    pub fn http(&self, line: &str, headers: &[&str], body: &str) -> Response {
        let mut peer = self.connect();
        peer.send_request(line, headers, body);
        peer.response()
    }

    /// Asks the hub directly, whatever state the port is in. The words are separated by spaces.
    pub fn inspect(&self, command: &str) -> serde_json::Value {
        let mut words = command.split(' ').map(str::as_bytes);
        let op = tupled_model::operation::Op::from_name(words.next().unwrap()).unwrap();
        let reply = self.runtime.block_on(self.hub.call_for_text(Call::from_words(op, words).unwrap(), Access::full()));
        reply.unwrap().map(|json| serde_json::from_slice(&json).unwrap()).unwrap_or_default()
    }

    pub fn count(&self, kind: &str) -> u64 {
        self.inspect(&format!("count main {kind} {{}}"))["count"].as_u64().unwrap()
    }

    #[track_caller]
    pub fn await_waiters(&self, count: usize) {
        eventually(|| self.inspect("waiters main")["waiters"].as_array().unwrap().len() == count);
    }

    pub fn stop(&mut self) {
        let (stop, served) = self.stop.take().unwrap();
        stop.send(()).unwrap();
        self.runtime.block_on(served).unwrap().unwrap();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.hub.stop();
    }
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub struct TokenFile {
    pub path: PathBuf,
    _folder: TempDir,
}

impl TokenFile {
    pub fn new() -> TokenFile {
        let folder = tempfile::tempdir().unwrap();
        TokenFile { path: folder.path().join("tokens"), _folder: folder }
    }

    pub fn add(&self, name: &str, rights: &[Right], spaces: &[&str], types: &[&str]) -> String {
        let owned = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
        let (spaces, types) = (owned(spaces), owned(types));
        tokens::add(&self.path, Access { name: name.into(), rights: rights.into(), spaces, types, ..Access::default() })
            .unwrap()
    }

    pub fn config(&self) -> Config {
        Config { auth: Some(self.path.clone()), ..config() }
    }
}

pub fn bearer(token: &str) -> String {
    format!("Authorization: Bearer {token}")
}
