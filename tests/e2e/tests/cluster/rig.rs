//! A cluster under test. Clients reach its nodes directly, and nodes reach each other through the [`Network`].

use std::net::SocketAddr;
use std::process::Output;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, SemaphorePermit};
use tupled::Space;
use tupled_e2e::{PATIENCE, Server, eventually, soon, tupled};

use crate::network::Network;

/// Each cluster is several busy processes with time-outs of their own, so few run at once.
static TURNS: Semaphore = Semaphore::const_new(3);

pub struct Rig {
    pub nodes: Vec<Server>,
    pub addresses: Vec<String>,
    pub network: Network,
    _turn: SemaphorePermit<'static>,
}

impl Rig {
    pub async fn stopped(size: usize, flags: &[&str]) -> Rig {
        let turn = TURNS.acquire().await.unwrap();
        let mut rig = Rig { nodes: Vec::new(), addresses: Vec::new(), network: Network::default(), _turn: turn };
        for _ in 0..size {
            rig.grow().await;
        }
        (0..size).for_each(|node| rig.set_flags(node, flags));
        rig
    }

    pub async fn running(size: usize, flags: &[&str]) -> Rig {
        let mut rig = Rig::stopped(size, flags).await;
        rig.start_all().await;
        rig.settled().await;
        rig
    }

    /// Makes room for another node, and gives its number.
    pub async fn grow(&mut self) -> usize {
        let (node, server) = (self.nodes.len(), Server::stopped());
        self.addresses.push(self.network.attach(node, server.address()).await);
        self.nodes.push(server);
        node
    }

    /// With every address as its member list.
    pub fn set_flags(&mut self, node: usize, flags: &[&str]) {
        let list = ["--cluster".into(), self.addresses.join(",")];
        self.nodes[node].flags = list.into_iter().chain(flags.iter().map(ToString::to_string)).collect();
    }

    pub async fn start_all(&mut self) {
        futures_util::future::join_all(self.nodes.iter_mut().map(Server::start)).await;
    }

    pub async fn status(&self, node: usize) -> Value {
        serde_json::from_str(&http(self.nodes[node].address(), "GET /v1/cluster", "").await.1).unwrap_or_default()
    }

    /// Waits until one of these nodes leads, and gives its number.
    pub async fn leader_among(&self, nodes: &[usize]) -> usize {
        let mut leader = None;
        eventually("a leader", async || {
            let status = self.status(nodes[0]).await;
            leader = nodes.iter().copied().find(|node| status["leader"] == self.addresses[*node]);
            leader.is_some()
        })
        .await;
        leader.unwrap()
    }

    /// Waits until every member votes and has all of the log, and gives the leader's number.
    pub async fn settled(&self) -> usize {
        let mut status = Value::Null;
        eventually("every node to catch up", async || {
            status = self.status(0).await;
            let is_well = |node: &Value| node["up"] == true && node["lag"] == 0 && node["role"] != "learner";
            status["leader"].is_string() && status["nodes"].as_array().unwrap().iter().all(is_well)
        })
        .await;
        let number = |address: &Value| self.addresses.iter().position(|known| address == known).unwrap();
        for node in status["nodes"].as_array().unwrap() {
            self.network.name(node["id"].as_str().unwrap(), number(&node["address"]));
        }
        number(&status["leader"])
    }

    pub fn others(&self, node: usize) -> Vec<usize> {
        (0..self.nodes.len()).filter(|other| *other != node).collect()
    }

    pub fn isolate(&self, node: usize) {
        for other in self.others(node) {
            self.network.block(node, other);
            self.network.block(other, node);
        }
    }

    pub fn url(&self, nodes: &[usize]) -> String {
        let hosts: Vec<_> = nodes.iter().map(|node| self.nodes[*node].address().to_string()).collect();
        format!("tupled://{}", hosts.join(","))
    }

    pub async fn connect(&self, nodes: &[usize]) -> Space {
        Space::builder(self.url(nodes)).timeout(PATIENCE).connect().await.unwrap()
    }

    /// Runs `tupled cluster add` or `remove`, again if an election gets in its way.
    pub async fn change(&self, action: &str, node: usize, through: usize) {
        let mut repeated = false;
        eventually("a change of members", async || {
            let output = run(&["cluster", action, &self.addresses[node], "--url", &self.url(&[through])]).await;
            let message = String::from_utf8_lossy(&output.stderr);
            let was_done = repeated && message.contains("not a member");
            repeated = true;
            let passing = output.status.code() == Some(4) || message.contains("no majority up");
            assert!(output.status.success() || was_done || passing, "{message}");
            !passing
        })
        .await;
    }

    pub async fn wipe(&mut self, node: usize) {
        self.nodes[node].kill().await;
        std::fs::remove_dir_all(self.nodes[node].data()).unwrap();
    }

    /// Waits until a node's log has this text, and checks that the node serves nobody.
    pub async fn refused(&self, node: usize, reason: &str) {
        eventually(reason, async || self.nodes[node].log().contains(reason)).await;
        assert_eq!(http(self.nodes[node].address(), "GET /readyz", "").await.0, 503);
    }

    /// One command as a stock client sends it: with no request id, and never again.
    pub async fn raw(&self, node: usize, command: &str) -> String {
        reply(&mut send(self.nodes[node].address(), command).await).await
    }
}

pub async fn run(arguments: &[&str]) -> Output {
    soon("a command", tupled().args(arguments).output()).await.unwrap()
}

pub async fn send(address: SocketAddr, command: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    let words: String = command.split(' ').map(|word| format!("${}\r\n{word}\r\n", word.len())).collect();
    stream.write_all(format!("*{}\r\n{words}", command.split(' ').count()).as_bytes()).await.unwrap();
    stream
}

/// The last line of the next reply: JSON, `$-1` or an error.
pub async fn reply(stream: &mut TcpStream) -> String {
    let mut line = Vec::new();
    loop {
        line.push(soon("a reply", stream.read_u8()).await.unwrap());
        match line.strip_suffix(b"\r\n") {
            Some([b'$', b'0'..=b'9', ..]) => line.clear(),
            Some(text) => return String::from_utf8_lossy(text).into(),
            None => {}
        }
    }
}

/// `head` is the method and the path, and any headers on further lines.
pub async fn http(address: SocketAddr, head: &str, body: &str) -> (u16, String) {
    let (target, headers) = head.split_once('\n').map_or((head, String::new()), |(a, b)| (a, format!("{b}\r\n")));
    let request = format!("{target} HTTP/1.0\r\nHost: {address}\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
    let (mut stream, mut reply) = (TcpStream::connect(address).await.unwrap(), String::new());
    stream.write_all((request + body).as_bytes()).await.unwrap();
    soon("an HTTP reply", stream.read_to_string(&mut reply)).await.unwrap();
    (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
}

/// `name` is what follows `tupled_`.
pub async fn metric(server: &Server, name: &str) -> u64 {
    let (text, prefix) = (http(server.address(), "GET /metrics", "").await.1, format!("tupled_{name} "));
    text.lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok()).unwrap_or_else(|| panic!("no {name}"))
}

pub fn is_unavailable(reply: &str) -> bool {
    reply.starts_with("-TRYAGAIN") || reply.starts_with("-INDOUBT")
}
