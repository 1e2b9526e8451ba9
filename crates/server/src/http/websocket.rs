//! `/mqtt`: MQTT inside a WebSocket.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::ws::WebSocketUpgrade;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::{ConnectInfo, State};
use axum::response::Response;
use tupled_model::error::{invalid, refuse};

use super::connection::Socket;
use super::response::Refusal;
use crate::mqtt;
use crate::shared::Shared;

pub(super) async fn mqtt(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Extension(socket): Extension<Socket>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Refusal> {
    let service = shared.mqtt().ok_or_else(|| refuse!(NotFound, "MQTT is off; start the server with --mqtt SPACE"))?;
    let upgrade = upgrade.map_err(|_| invalid!("this route takes only MQTT over a WebSocket"))?;
    // The token comes later, in the CONNECT, which has a deadline of its own.
    socket.admit();
    Ok(mqtt::limited(upgrade, shared.config.max_request)
        .on_upgrade(move |socket| service(shared.mqtt_connection(mqtt::as_stream(socket), Vec::new(), peer))))
}
