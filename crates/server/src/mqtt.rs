//! Hands MQTT connections, plain or inside a WebSocket, to the extension that serves them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use crate::login::Login;
use crate::stream::linger;

/// The first byte of a CONNECT packet.
pub(crate) const CONNECT: u8 = 0x10;
/// A CONNECT has given its version by this many bytes, and none is shorter.
const VERSION_WITHIN: usize = 12;

pub type MqttService = Arc<dyn Fn(MqttConnection) -> BoxFuture<'static, ()> + Send + Sync>;

pub struct MqttConnection {
    pub stream: tupled_net::Stream,
    /// What has already been read from the stream.
    pub received: Vec<u8>,
    pub peer: SocketAddr,
    /// No token has been presented yet.
    pub login: Login,
    /// How long the CONNECT may take to arrive.
    pub patience: Duration,
}

impl MqttConnection {
    pub async fn refuse(mut self) {
        _ = timeout(self.patience, refuse(&mut self.stream, self.received)).await;
    }
}

/// Answers a CONNECT with "server unavailable", in its own version.
pub(crate) async fn refuse(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), mut head: Vec<u8>) -> io::Result<()> {
    while head.len() < VERSION_WITHIN && stream.read_buf(&mut head).await? > 0 {}
    let is_five = head.windows(5).take(VERSION_WITHIN - 4).any(|name| name == b"MQTT\x05");
    stream.write_all(if is_five { &[0x20, 3, 0, 0x88, 0] } else { &[0x20, 2, 0, 3] }).await?;
    linger(stream).await;
    Ok(())
}
