//! Hands MQTT connections, plain or inside a WebSocket, to the extension that serves them.

use std::future::ready;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{SinkExt, StreamExt, TryStreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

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

/// `largest` bounds a WebSocket message, which is held whole.
pub(crate) fn limited(upgrade: WebSocketUpgrade, largest: usize) -> WebSocketUpgrade {
    let upgrade = upgrade.protocols(["mqtt", "mqttv3.1"]).max_message_size(largest).max_frame_size(largest);
    upgrade.read_buffer_size(4 << 10).write_buffer_size(0)
}

/// MQTT's packets take no notice of where a WebSocket's messages begin and end.
pub(crate) fn as_stream(socket: WebSocket) -> tupled_net::Stream {
    let (sink, messages) = socket.split();
    let reader = StreamReader::new(messages.map_err(io::Error::other).try_filter_map(|message| {
        ready(match message {
            Message::Binary(bytes) => Ok(Some(bytes)),
            Message::Text(_) => Err(io::Error::other("MQTT goes in binary messages")),
            _ => Ok(None),
        })
    }));
    let sink = sink.sink_map_err(io::Error::other).with(|bytes: Bytes| ready(io::Result::Ok(Message::Binary(bytes))));
    Box::new(tokio::io::join(reader, SinkWriter::new(CopyToBytes::new(sink))))
}
