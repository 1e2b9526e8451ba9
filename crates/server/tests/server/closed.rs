//! Requests whose connection has closed before they run.
#![cfg(target_os = "linux")]

use std::net::Shutdown;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Weak};

use socket2::SockRef;
use tupled_hub::{Hub, ReplyingTogether, Service, TextReplying};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::Error;

use crate::client::{Peer, assert_contains, assert_starts};
use crate::harness::{PATIENCE, Running, config, eventually, start};

/// The kernel holds back what `send` writes, and delivers it in one packet with the end of the stream.
fn send_and_close(server: &Running, send: impl FnOnce(&mut Peer)) -> Peer {
    let socket = server.socket();
    SockRef::from(&socket).set_tcp_cork(true).unwrap();
    let mut client = Peer::new(socket);
    send(&mut client);
    client.stream.get_ref().shutdown(Shutdown::Write).unwrap();
    client
}

#[track_caller]
fn assert_untouched(server: &Running) {
    assert_eq!(server.inspect("read main job {} reader r")["state"], "ready");
}

#[test]
fn nothing_is_handed_to_a_resp_connection_that_has_closed() {
    let server = start();
    server.inspect("write main job {}");
    let mut client = send_and_close(&server, |client| {
        client.send(&["WRITE main note {}", "TAKE main job {}", "CLAIM main job {}", "READ main job {} reader r"]);
        client.send(&[r#"ATOMIC main [{"op":"take","type":"job"}]"#, "MULTI", "TAKE main job {}", "EXEC"]);
        client.send(&[r#"ATOMIC main [{"op":"write","type":"note","data":{"op":"take"}}]"#]);
        client.send(&["TAKE main job {} wait 1m", "WRITE main note {}"]);
    });
    let refused = "-TRYAGAIN ";
    for start in ["{", refused, refused, refused, refused, "+OK", "+QUEUED", refused, "[{", refused] {
        assert_starts(client.reply(), start);
    }
    assert_eq!(client.rest(), "");
    assert_eq!(server.count("note"), 2);
    assert_untouched(&server);
}

#[test]
fn nothing_is_handed_to_an_http_connection_that_has_closed() {
    let server = start();
    server.inspect("write main job {}");
    for (operation, body) in [
        ("take", r#"{"type":"job"}"#),
        ("claim", r#"{"type":"job","wait":"1m"}"#),
        ("read", r#"{"type":"job","reader":"r"}"#),
        ("atomic", r#"{"steps":[{"op":"claim","type":"job"}]}"#),
    ] {
        // With more behind it, the request is not the last thing that the server reads.
        let line = format!("POST /v1/spaces/main/{operation}");
        let mut client = send_and_close(&server, |client| {
            client.send_request(&line, &[], body);
            client.send_request("GET /healthz", &[], "");
        });
        assert_contains(client.rest(), "TRYAGAIN");
    }
    assert_untouched(&server);
}

/// A node with no leader: it holds each call, and sends word of it.
struct Leaderless(Sender<Weak<()>>);

impl Leaderless {
    fn hold<T>(&self) -> impl Future<Output = T> + use<T> {
        let held = Arc::new(());
        self.0.send(Arc::downgrade(&held)).unwrap();
        async move {
            let _held = held;
            std::future::pending().await
        }
    }
}

impl Service for Leaderless {
    fn hub(&self) -> Option<Hub> {
        None
    }

    fn call(&self, _: Call<'static>, _: Arc<Access>) -> TextReplying {
        Box::pin(self.hold())
    }

    fn call_together(&self, _: Vec<Call<'static>>, _: Arc<Access>) -> ReplyingTogether {
        Box::pin(self.hold())
    }

    fn readiness(&self) -> Result<(), Error> {
        Ok(())
    }
}

#[test]
fn a_take_that_is_waiting_for_a_leader_ends_with_its_connection() {
    let (sender, calls) = channel();
    let server = Running::new(config(), Hub::in_memory(Default::default()), Arc::new(Leaderless(sender)), Vec::new());
    for commands in [&["TAKE main job {}"][..], &["MULTI", "CLAIM main job {}", "EXEC"]] {
        let mut client = server.connect();
        client.send(commands);
        let call = calls.recv_timeout(PATIENCE).unwrap();
        client.stream.get_ref().shutdown(Shutdown::Write).unwrap();
        eventually(|| call.upgrade().is_none());
    }
}
