//! Passes MQTT connections, and HTTP requests that need the hub, upgrades included, to the leader.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{CONNECTION, ORIGIN, UPGRADE};
use axum::http::{HeaderValue, StatusCode, Version};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep};
use tupled_model::error::{Code, Error};
use tupled_net::Stream;
use tupled_server::{Extension, MqttConnection, MqttService, PASSED_ON, error_response};

use super::introduction;
use crate::node::Node;
use crate::peer::Peer;
use crate::shared::{Phase, Shared};

const PAUSE: Duration = Duration::from_millis(25);
/// Small, since a node may relay many thousands of devices.
const RELAY_BUFFER: usize = 4 << 10;

impl Node {
    /// Makes another feature's routes work on any node, by running them on the leader.
    pub fn at_leader(&self, extension: Arc<dyn Extension>) -> Arc<dyn Extension> {
        Arc::new(AtLeader { node: self.0.clone(), extension })
    }
}

struct AtLeader {
    node: Arc<Shared>,
    extension: Arc<dyn Extension>,
}

impl Extension for AtLeader {
    fn routes(&self) -> Router {
        wrap(&self.node, self.extension.routes())
    }

    fn self_authenticating_routes(&self) -> Router {
        wrap(&self.node, self.extension.self_authenticating_routes())
    }

    fn mqtt(&self) -> Option<MqttService> {
        let (node, service) = (self.node.clone(), self.extension.mqtt()?);
        Some(Arc::new(move |connection| Box::pin(relay(node.clone(), service.clone(), connection))))
    }

    fn metrics(&self, out: &mut String) {
        self.extension.metrics(out);
    }
}

pub(super) fn wrap(node: &Arc<Shared>, routes: Router) -> Router {
    if routes.has_routes() { routes.route_layer(from_fn_with_state(node.clone(), route)) } else { routes }
}

async fn route(State(node): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let deadline = Instant::now() + node.options.patience();
    while Instant::now() < deadline {
        if node.hub().is_some() {
            return next.run(request).await;
        }
        // Only once, so that two confused nodes cannot pass it to and fro.
        if let Some(leader) = node.live_leader().filter(|_| !request.headers().contains_key(PASSED_ON))
            && let Ok(stream) = node.dialer.open(&leader.address).await
        {
            let is_safe = request.method().is_safe();
            let response = tokio::select! {
                response = pass_on(stream, request) => response.ok(),
                () = lost(&node, &leader) => None,
            };
            let code = if is_safe { Code::TryAgain } else { Code::InDoubt };
            return response
                .unwrap_or_else(|| error_response(Error::new(code, "the leader was lost before it answered")));
        }
        sleep(PAUSE).await;
    }
    error_response(node.unavailable())
}

/// The leader checks the client's token. Losing the leader closes the connection, and the client then dials again.
async fn relay(node: Arc<Shared>, service: MqttService, mut client: MqttConnection) {
    tokio::select! {
        introduced = introduction::receive(&node.dialer.secret, &mut client) => if introduced.is_err() { return },
        () = node.reaches(Phase::Stopping) => return,
    }
    let deadline = Instant::now() + node.options.patience();
    while Instant::now() < deadline {
        if node.hub().is_some() {
            return service(client).await;
        }
        if let Some(leader) = node.live_leader()
            && let Ok(mut stream) = Box::pin(node.dialer.open(&leader.address)).await
        {
            let copying = async {
                stream.write_all(&introduction::of(&node.dialer.secret, &client)).await?;
                stream.flush().await?;
                tokio::io::copy_bidirectional_with_sizes(&mut client.stream, &mut stream, RELAY_BUFFER, RELAY_BUFFER)
                    .await
            };
            return tokio::select! {
                _ = copying => {}
                () = lost(&node, &leader) => {}
                () = node.reaches(Phase::Stopping) => {}
            };
        }
        sleep(PAUSE).await;
    }
    Box::pin(client.refuse()).await;
}

async fn lost(node: &Shared, leader: &Peer) {
    while node.live_leader().as_ref() == Some(leader) {
        sleep(node.options.election_timeout).await;
    }
    // A leader that has just removed itself still answers.
    sleep(node.options.election_timeout).await;
}

/// The caller's token goes with it, and the leader checks that again.
async fn pass_on(stream: Stream, mut request: Request) -> hyper::Result<Response> {
    let caller = request.headers().contains_key(UPGRADE).then(|| hyper::upgrade::on(&mut request));
    *request.version_mut() = Version::HTTP_11;
    let headers = request.headers_mut();
    headers.insert(PASSED_ON, HeaderValue::from_static("1"));
    // This node has already dealt with these.
    for name in [ORIGIN.as_str(), "sec-fetch-site", "expect"] {
        headers.remove(name);
    }
    let mut response = tupled_net::http::send(stream, request).await?;
    match caller.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
        Some(caller) => {
            let leader = hyper::upgrade::on(&mut response);
            tokio::spawn(async move {
                if let Ok((caller, leader)) = tokio::try_join!(caller, leader) {
                    _ = tokio::io::copy_bidirectional(&mut TokioIo::new(caller), &mut TokioIo::new(leader)).await;
                }
            });
        }
        None => _ = response.headers_mut().remove(CONNECTION),
    }
    Ok(response.map(Body::new))
}
