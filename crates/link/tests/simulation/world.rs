//! Spaces that can be restarted, and wires between them that can be cut.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tupled_hub::{Config, Hub, Layer};
use tupled_journal::Local;
use tupled_link::{Links, Options};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::Error;
use tupled_model::operation::Op;

#[derive(Clone)]
pub struct Running {
    pub hub: Hub,
    pub links: Arc<Links>,
    journal: Option<Arc<Local>>,
}

pub struct World {
    pub config: Config,
    /// With none, the spaces are in memory.
    folder: Option<TempDir>,
    inner: Option<Arc<dyn Layer>>,
    nodes: Vec<Arc<Mutex<Running>>>,
    /// Whether each is whole.
    pub wires: Vec<watch::Sender<bool>>,
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let holding = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(90), holding)
        .await
        .unwrap_or_else(|_| panic!("waited in vain for {what}"));
}

/// What any other space may call it.
pub fn name(node: usize) -> String {
    format!("tupled://n{node}/main")
}

impl World {
    pub fn new(size: usize, config: Config, on_disk: bool, inner: Option<Arc<dyn Layer>>) -> World {
        let folder = on_disk.then(|| TempDir::new().unwrap());
        let mut world = World { config, folder, inner, nodes: Vec::new(), wires: Vec::new() };
        world.nodes = (0..size).map(|node| Arc::new(Mutex::new(world.boot(node)))).collect();
        world
    }

    fn boot(&self, node: usize) -> Running {
        let (hub, journal) = match &self.folder {
            None => (Hub::in_memory(self.config.clone()), None),
            Some(folder) => {
                let options = tupled_journal::Options { min_free_disk: Some(0), ..Default::default() };
                let (hub, journal) =
                    Hub::open(&folder.path().join(node.to_string()), self.config.clone(), options).unwrap();
                (hub, Some(journal))
            }
        };
        let (runtime, server_url) = (tokio::runtime::Handle::current(), Some(format!("tupled://n{node}")));
        let links = Links::start(&hub, Options { runtime, may_dial: true, server_url, has_rdf: false });
        hub.attach([links.clone() as Arc<dyn Layer>].into_iter().chain(self.inner.clone()).collect());
        Running { hub, links, journal }
    }

    pub fn node(&self, node: usize) -> Running {
        self.nodes[node].lock().clone()
    }

    pub fn restart(&self, node: usize) {
        self.node(node).stop();
        *self.nodes[node].lock() = self.boot(node);
    }

    /// The link is called `nTO`.
    pub async fn link(&mut self, from: usize, to: usize, mut settings: Value, access: &Arc<Access>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        settings["url"] = json!(format!("tupled://{}/main", listener.local_addr().unwrap()));
        let (wire, far, access) = (watch::Sender::new(true), self.nodes[to].clone(), access.clone());
        self.wires.push(wire.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let links = far.lock().links.clone();
                _ = admit(stream, &links, access.clone(), wire.subscribe()).await;
            }
        });
        self.run(from, &format!("write sys.link {settings} key n{to}")).await;
    }

    /// Runs a RESP command that has no spaces in its words and leaves out the space. No match is `null`.
    pub async fn attempt(&self, node: usize, command: &str) -> Result<Value, Error> {
        self.node(node).attempt(command).await
    }

    pub async fn run(&self, node: usize, command: &str) -> Value {
        self.attempt(node, command).await.unwrap_or_else(|error| panic!("{command}: {error}"))
    }

    pub async fn until_count(&self, node: usize, template: &str, count: usize) {
        eventually(template, async || self.run(node, &format!("count {template}")).await["count"] == count).await;
    }

    /// Every page of it.
    pub async fn list(&self, node: usize, template: &str) -> Vec<Value> {
        let (mut entries, mut after) = (Vec::new(), String::new());
        loop {
            let page = self.run(node, &format!("list {template}{after}")).await;
            entries.extend(page["entries"].as_array().unwrap().iter().cloned());
            let Some(next) = page["next"].as_str() else { return entries };
            after = format!(" after {next}");
        }
    }

    /// Waits until every wire is in use, and every space can reach every other.
    pub async fn until_whole(&self) {
        let is_whole = |node| {
            let report = self.node(node).report();
            let count = |list: &str, state: &str| {
                report[list].as_array().into_iter().flatten().filter(|it| it["state"] == state).count()
            };
            count("spaces", "reachable") == self.nodes.len() - 1
                && report["links"].as_array().is_some_and(|links| count("links", "up") == links.len())
        };
        eventually("every link to be up", async || (0..self.nodes.len()).all(is_whole)).await;
    }

    /// All that have been sent, apart from heartbeats, once none is on its way.
    pub async fn messages(&self) -> u64 {
        let total = |way: &str| -> u64 {
            let reports = (0..self.nodes.len()).map(|node| self.node(node).report());
            let links = reports.flat_map(|report| report["links"].as_array().cloned().unwrap_or_default());
            links.map(|link| link[way]["messages"].as_u64().unwrap()).sum()
        };
        // The last message of a greeting is counted only by its sender.
        let (mut last, greetings) = (u64::MAX, self.wires.len() as u64);
        eventually("silence", async || {
            std::mem::replace(&mut last, total("sent")) == last && total("received") + greetings == last
        })
        .await;
        last
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.nodes.iter().for_each(|node| node.lock().stop());
    }
}

impl Running {
    pub async fn attempt(&self, command: &str) -> Result<Value, Error> {
        self.attempt_as(Access::full(), command).await
    }

    pub async fn attempt_as(&self, access: &Arc<Access>, command: &str) -> Result<Value, Error> {
        let mut words = command.split(' ').map(str::as_bytes);
        let op = Op::from_name(words.next().unwrap()).unwrap();
        let reply = self.hub.call_for_text(Call::from_words(op, [&b"main"[..]].into_iter().chain(words))?, access);
        Ok(reply.await?.map_or(Value::Null, |reply| serde_json::from_slice(&reply).unwrap()))
    }

    fn report(&self) -> Value {
        self.links.reports().pop().map(|(_, report)| report).unwrap_or_default()
    }

    fn stop(&self) {
        self.hub.stop();
        self.journal.iter().for_each(|journal| journal.close());
    }
}

/// A server's part in opening a link.
async fn admit(
    mut stream: TcpStream,
    links: &Links,
    access: Arc<Access>,
    mut wire: watch::Receiver<bool>,
) -> Option<()> {
    let (serve, mut head) = (links.admit("main", access).ok().filter(|_| *wire.borrow())?, Vec::new());
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.ok()?);
    }
    stream.set_nodelay(true).ok()?;
    stream.write_all(b"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: link\r\n\r\n").await.ok()?;
    serve(Box::new(stream), async move { _ = wire.wait_for(|is_whole| !is_whole).await });
    Some(())
}
