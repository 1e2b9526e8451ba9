//! A proxy in front of each node, which can hold back what any one node sends to any other.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Network(Arc<watch::Sender<State>>);

#[derive(Default)]
struct State {
    /// Nodes by the id that they give when they call.
    callers: HashMap<String, usize>,
    blocked: HashSet<(usize, usize)>,
}

impl Network {
    /// Gives the address by which other nodes reach this one.
    pub async fn attach(&self, node: usize, target: SocketAddr) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, network) = (listener.local_addr().unwrap(), self.clone());
        tokio::spawn(async move {
            while let Ok((caller, _)) = listener.accept().await {
                tokio::spawn(network.clone().relay(caller, node, target));
            }
        });
        address.to_string()
    }

    pub fn name(&self, id: &str, node: usize) {
        self.0.send_modify(|state| _ = state.callers.insert(id.into(), node));
    }

    pub fn block(&self, from: usize, to: usize) {
        self.0.send_modify(|state| _ = state.blocked.insert((from, to)));
    }

    /// What was held back then arrives, late.
    pub fn heal(&self) {
        self.0.send_modify(|state| state.blocked.clear());
    }

    async fn relay(self, mut caller: TcpStream, node: usize, target: SocketAddr) -> std::io::Result<()> {
        let mut first = vec![0; 4096];
        let length = caller.read(&mut first).await?;
        let head = String::from_utf8_lossy(&first[..length]).into_owned();
        let id = head.lines().find_map(|line| line.strip_prefix("Tupled-Node: ")).unwrap_or_default();
        self.clear(|state| Some((*state.callers.get(id)?, node))).await;
        let mut called = TcpStream::connect(target).await?;
        caller.set_nodelay(true).and(called.set_nodelay(true))?;
        called.write_all(&first[..length]).await?;
        let ((from_caller, to_caller), (from_called, to_called)) = (caller.into_split(), called.into_split());
        tokio::select! {
            ended = self.pump(from_caller, to_called, |state| Some((*state.callers.get(id)?, node))) => ended,
            ended = self.pump(from_called, to_caller, |state| Some((node, *state.callers.get(id)?))) => ended,
        }
    }

    async fn pump(
        &self,
        mut from: OwnedReadHalf,
        mut to: OwnedWriteHalf,
        way: impl Fn(&State) -> Option<(usize, usize)>,
    ) -> std::io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = from.read(&mut buffer).await.unwrap_or(0);
            self.clear(&way).await;
            if length == 0 {
                return Ok(());
            }
            to.write_all(&buffer[..length]).await?;
        }
    }

    async fn clear(&self, way: impl Fn(&State) -> Option<(usize, usize)>) {
        _ = self.0.subscribe().wait_for(|state| way(state).is_none_or(|way| !state.blocked.contains(&way))).await;
    }
}
