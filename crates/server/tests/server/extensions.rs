//! What a cluster node, or another layer, relies on.

use std::pin::Pin;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::routing::{get, post};
use hyper_util::rt::TokioIo;
use tupled_hub::{Hub, Service, TextReply};
use tupled_model::access::{Access, Right};
use tupled_model::call::Call;
use tupled_model::error::Error;
use tupled_server::Extension;

use crate::client::{assert_contains, assert_starts, parse};
use crate::harness::{Running, TokenFile, bearer, config};

struct Greeter;

impl Extension for Greeter {
    fn routes(&self) -> Router {
        let greet = async |axum::Extension(access): axum::Extension<Arc<Access>>, body: String| {
            format!("{} sent {}", access.name, body.len())
        };
        Router::new().route("/v1/spaces/{space}/greet", post(greet))
    }

    fn self_authenticating_routes(&self) -> Router {
        let echo = async |request: Request| {
            tokio::spawn(async {
                let (mut from, mut to) = tokio::io::split(TokioIo::new(hyper::upgrade::on(request).await.unwrap()));
                tokio::io::copy(&mut from, &mut to).await
            });
            (StatusCode::SWITCHING_PROTOCOLS, [("connection", "upgrade"), ("upgrade", "echo")])
        };
        Router::new().route("/v1/echo", get(echo))
    }

    fn metrics(&self, out: &mut String) {
        out.push_str("tupled_greeters 1\n");
    }
}

#[test]
fn an_extension_adds_guarded_routes_raw_streams_and_metrics() {
    let (file, hub) = (TokenFile::new(), Hub::in_memory(Default::default()));
    let header = bearer(&file.add("ann", &[Right::Read], &[], &[]));
    let server = Running::new(file.config(), hub.clone(), Arc::new(hub), vec![Arc::new(Greeter)]);
    server.http("POST /v1/spaces/main/greet", &[], "").assert_refused(401, "NOAUTH");
    assert_eq!(
        server.http("POST /v1/spaces/main/greet", &[&header], &"x".repeat(3_000_000)).text(),
        "ann sent 3000000"
    );
    assert_contains(server.http("GET /metrics", &[&header], "").text(), "\ntupled_greeters 1\n");
    server.http("GET /v1/echo", &["Origin: https://other.example"], "").assert_refused(403, "NOPERM");

    let mut peer = server.connect();
    peer.send_raw("GET /v1/echo HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\nearly\n");
    assert_eq!(peer.response().status, 101);
    assert_eq!(peer.line(), "early");
    peer.send_raw("late\n");
    assert_eq!(peer.line(), "late");
}

/// A node that runs nothing itself.
struct Relay(Hub);

impl Service for Relay {
    fn hub(&self) -> Option<Hub> {
        None
    }

    fn call(&self, call: Call<'static>, access: Arc<Access>) -> Pin<Box<dyn Future<Output = TextReply> + Send>> {
        let hub = self.0.clone();
        Box::pin(async move {
            tokio::task::yield_now().await;
            hub.call_for_text(call, &access).await
        })
    }

    fn call_together(&self, calls: Vec<Call<'static>>, access: Arc<Access>) -> tupled_hub::ReplyingTogether {
        Service::call_together(&self.0, calls, access)
    }

    fn readiness(&self) -> Result<(), Error> {
        Ok(())
    }
}

#[test]
fn a_node_without_a_hub_relays_pipelines_cancels_and_hang_ups() {
    let hub = Hub::in_memory(Default::default());
    let server = Running::new(config(), hub.clone(), Arc::new(Relay(hub)), Vec::new());
    let mut client = server.connect();
    client.send(&[
        "WRITE main job {}",
        "TAKE main",
        "PING",
        "TAKE main job {}",
        "TAKE main job {} wait 1h request_id a",
    ]);
    let id = parse(&client.reply())["id"].clone();
    assert_starts(client.reply(), "-INVALID ");
    assert_eq!(client.reply(), "+PONG");
    assert_eq!(parse(&client.reply())["id"], id);
    server.await_waiters(1);
    client.send(&["CANCEL main a", "TAKE main job {} wait 1h"]);
    assert_eq!([client.reply(), client.reply()], ["$-1", r#"{"ok":true}"#]);
    server.await_waiters(1);
    drop(client);
    server.await_waiters(0);
}
