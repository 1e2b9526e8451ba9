//! A proxy in front of each node, which can delay or hold back what any one node sends to any other.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};

#[derive(Clone, Default)]
pub struct Network(Arc<watch::Sender<State>>);

#[derive(Default)]
struct State {
    /// Nodes by the id that they give when they call.
    callers: HashMap<String, usize>,
    blocked: HashSet<(usize, usize)>,
    round_trip: Duration,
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

    pub fn set_round_trip(&self, time: Duration) {
        self.0.send_modify(|state| state.round_trip = time);
    }

    fn round_trip(&self) -> Duration {
        self.0.borrow().round_trip
    }

    /// What was held back then arrives, late.
    pub fn heal(&self) {
        self.0.send_modify(|state| state.blocked.clear());
    }

    async fn relay(self, mut caller: TcpStream, node: usize, target: SocketAddr) -> std::io::Result<()> {
        let mut first = vec![0; 4096];
        let length = caller.read(&mut first).await?;
        let head = String::from_utf8_lossy(&first[..length]).into_owned();
        let id = head.lines().find_map(|line| line.strip_prefix("tupled-node: ")).unwrap_or_default();
        self.clear(|state| Some((*state.callers.get(id)?, node))).await;
        if !self.round_trip().is_zero() {
            // TCP's own handshake, and then these first bytes.
            sleep(self.round_trip() * 3 / 2).await;
        }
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
        let (sender, mut in_flight) = mpsc::channel(16);
        let read = async {
            let mut buffer = vec![0; 64 << 10];
            while let length @ 1.. = from.read(&mut buffer).await.unwrap_or(0) {
                _ = sender.send((Instant::now() + self.round_trip() / 2, buffer[..length].to_vec())).await;
            }
            drop(sender);
            Ok(())
        };
        let write = async {
            while let Some((due, bytes)) = in_flight.recv().await {
                if due > Instant::now() {
                    sleep_until(due).await;
                }
                self.clear(&way).await;
                to.write_all(&bytes).await?;
            }
            self.clear(&way).await;
            Ok(())
        };
        tokio::try_join!(read, write).map(drop)
    }

    async fn clear(&self, way: impl Fn(&State) -> Option<(usize, usize)>) {
        _ = self.0.subscribe().wait_for(|state| way(state).is_none_or(|way| !state.blocked.contains(&way))).await;
    }
}
