//! MQTT and RESP inside a WebSocket. Neither takes any notice of where its messages begin and end.

use std::future::ready;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{ConnectInfo, State};
use axum::response::Response;
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt, TryStreamExt};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};
use tupled_model::error::{Error, invalid, refuse};
use tupled_net::Transport;

use super::connection::Socket;
use super::response::Refusal;
use crate::metrics::Protocol;
use crate::resp;
use crate::shared::Shared;
use crate::sniff::Opening;
use crate::stream::Stream;

/// A message is held whole, before any token has been given. A longer command goes in several.
const LARGEST_RESP_MESSAGE: usize = 64 << 10;

type Upgrade = Result<WebSocketUpgrade, WebSocketUpgradeRejection>;

pub(super) async fn mqtt(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Extension(socket): Extension<Socket>,
    upgrade: Upgrade,
) -> Result<Response, Refusal> {
    let service = shared.mqtt().ok_or_else(|| refuse!(NotFound, "MQTT is off; start the server with --mqtt SPACE"))?;
    let upgrade = accept(upgrade, &socket, "MQTT", shared.config.max_request)?.protocols(["mqtt", "mqttv3.1"]);
    let held = socket.hold();
    Ok(upgrade.on_upgrade(async move |messages| {
        service(shared.mqtt_connection(Box::new(as_stream(messages)), Vec::new(), peer)).await;
        drop(held);
    }))
}

/// A browser opens only six HTTP connections to a server, which is too few for a page's waits.
pub(super) async fn resp(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Extension(socket): Extension<Socket>,
    upgrade: Upgrade,
) -> Result<Response, Refusal> {
    let upgrade = accept(upgrade, &socket, "RESP", LARGEST_RESP_MESSAGE)?;

    let held = socket.hold();
    Ok(upgrade.on_upgrade(async move |messages| {
        let (id, stream) = (socket.id(), Stream::Tunnel(Box::new(as_stream(messages)), Box::new(socket)));
        let opening = Opening { stream, protocol: Protocol::Resp, received: Vec::new() };
        if let Err(fault) = resp::serve(opening, &shared, peer, id).await {
            tracing::debug!(%peer, %fault, "a connection broke");
        }
        drop(held);
    }))
}

fn accept(upgrade: Upgrade, socket: &Socket, protocol: &str, largest: usize) -> Result<WebSocketUpgrade, Error> {
    let upgrade = upgrade.map_err(|_| invalid!("this route takes only {protocol} over a WebSocket"))?;
    // The token comes later, within a deadline that the protocol inside keeps.
    socket.admit();
    Ok(upgrade.max_message_size(largest).max_frame_size(largest).read_buffer_size(4 << 10).write_buffer_size(0))
}

fn as_stream(messages: WebSocket) -> impl Transport + Sync {
    let (sink, messages) = messages.split();
    let reader = StreamReader::new(messages.map_err(io::Error::other).try_filter_map(|message| {
        ready(match message {
            Message::Binary(bytes) => Ok(Some(bytes)),
            Message::Text(_) => Err(io::Error::other("only binary messages are taken")),
            _ => Ok(None),
        })
    }));
    let sink = sink.sink_map_err(io::Error::other).with(|bytes: Bytes| ready(io::Result::Ok(Message::Binary(bytes))));
    tokio::io::join(reader, SinkWriter::new(CopyToBytes::new(sink)))
}
