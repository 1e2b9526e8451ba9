//! RESP inside a WebSocket.

use std::net::TcpStream;

use tungstenite::{Message, WebSocket};
use tupled_model::access::Right;
use tupled_server::Config;

use crate::client::{assert_contains, assert_starts, command};
use crate::harness::{Running, TokenFile, config, eventually, start, start_with};

struct Page(WebSocket<TcpStream>);

impl Page {
    fn open(server: &Running) -> Page {
        Page(tungstenite::client("ws://localhost/v1/resp", server.socket()).unwrap().0)
    }

    fn send(&mut self, line: &str, piece: usize) {
        command(line).as_bytes().chunks(piece).for_each(|piece| self.0.send(piece.into()).unwrap());
    }

    fn reply(&mut self) -> String {
        self.0.read().unwrap().into_text().unwrap().to_string()
    }

    fn ask(&mut self, line: &str) -> String {
        self.send(line, usize::MAX);
        self.reply()
    }

    fn is_closed(&mut self) -> bool {
        match self.0.read() {
            Ok(message) => message.is_close(),
            Err(tungstenite::Error::Io(fault)) => fault.kind() != std::io::ErrorKind::WouldBlock,
            Err(_) => true,
        }
    }
}

#[test]
fn waits_keep_their_places_and_end_when_their_sockets_close() {
    let server = start();
    let [mut polite, abrupt, mut first, mut second] = [1, 2, 3, 4].map(|waiters| {
        let mut page = Page::open(&server);
        page.send("TAKE main job {} wait 1m", 5);
        server.await_waiters(waiters);
        page
    });
    polite.0.close(None).unwrap();
    drop(abrupt);
    server.await_waiters(2);
    for (page, data) in [(&mut first, "[1]"), (&mut second, "[2]")] {
        server.inspect(&format!("write main job {data}"));
        assert_contains(page.reply(), data);
    }
}

#[test]
fn a_token_is_needed_and_another_origin_is_refused() {
    let tokens = TokenFile::new();
    let token = tokens.add("reader", &[Right::Read], &[], &[]);
    let server = start_with(tokens.config());
    let mut page = Page::open(&server);
    assert_starts(page.ask("READ main job {}"), "-NOAUTH");
    assert_starts(page.ask(&format!("AUTH {token}")), "+OK");
    assert_starts(page.ask("READ main job {}"), "$-1");
    assert_starts(page.ask("TAKE main job {}"), "-NOPERM");
    server.http("GET /v1/resp", &["Origin: https://other.example"], "").assert_refused(403, "NOPERM");
}

#[test]
fn a_long_command_goes_in_several_messages() {
    let server = start();
    let write = format!(r#"WRITE main job ["{}"]"#, "x".repeat(200_000));
    let mut page = Page::open(&server);
    page.send(&write, 64 << 10);
    assert_contains(page.reply(), r#""version":1"#);
    _ = page.0.send(Message::binary(command(&write)));
    assert!(page.is_closed());
    assert_eq!(server.count("job"), 1);
}

#[test]
fn a_reply_gets_out_when_the_server_stops() {
    let mut server = start();
    // More than the sockets' buffers hold.
    let (count, write) = (12, format!(r#"write main job ["{}"]"#, "x".repeat(1_000_000)));
    (0..count).for_each(|_| _ = server.inspect(&write));
    let (mut page, address) = (Page::open(&server), server.address);
    page.send("TAKE main job {} limit 99", usize::MAX);
    eventually(|| server.count("job") == 0);
    let stopping = std::thread::spawn(move || server.stop());
    eventually(|| TcpStream::connect(address).is_err());
    let received: String =
        std::iter::from_fn(|| page.0.read().ok()?.into_text().ok()).map(|it| it.to_string()).collect();
    assert_eq!(received.matches(r#""type":"job""#).count(), count);
    stopping.join().unwrap();
}

#[test]
fn a_socket_counts_as_a_connection() {
    let server = start_with(Config { max_connections: 1, ..config() });
    let mut page = Page::open(&server);
    assert_starts(page.ask("PING"), "+PONG");
    assert_starts(server.connect().ask("PING"), "-LIMIT");
}
