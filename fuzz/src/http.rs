//! A server answers any HTTP request, MCP's included, and what it calls JSON is JSON.
//!
//! The input is a request's line and headers, an empty line, and its body. `@action` stands for an action's path.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tupled_hub::{Hub, Service};
use tupled_mcp::Endpoint;
use tupled_model::json::Json;
use tupled_server::{Config, Server};

use crate::texts::assert_json;

/// For a request that waits or streams.
const PATIENCE: Duration = Duration::from_millis(20);
const ENTRY: &str = "POST /v1/spaces/main/write\n\n{\"type\":\"job\",\"data\":[1],\"key\":\"k\",\"body\":\"AA==\"}";
const ACTION: &str = concat!(
    "POST /v1/spaces/main/actions\n\n",
    r#"{"name":"a","write":[{"type":"t","data":{"all":"$","b":"$.a.b"}}]}"#
);

pub fn run(input: &[u8]) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let hub = Hub::in_memory(Default::default());
    let service: Arc<dyn Service> = Arc::new(hub.clone());
    let allow_origins = vec!["https://app.example".into()];
    let server = Server::bind(Config { listen: "127.0.0.1:0".into(), allow_origins, ..Config::default() }).unwrap();
    let address = server.address();
    let client = async {
        let mut request = input.to_vec();
        for (mark, making, member) in [("@id", ENTRY, "id"), ("@action", ACTION, "path")] {
            if let Some(at) = memchr::memmem::find(&request, mark.as_bytes()) {
                let made = exchange(address, making.as_bytes(), Duration::MAX).await.expect("it is answered");
                let value = Json::new(&made).field(member).and_then(|value| value.string()).expect("it is made");
                request.splice(at..at + mark.len(), value.bytes());
            }
        }
        exchange(address, &request, PATIENCE).await;
        hub.stop();
    };
    runtime.block_on(server.run(service.clone(), vec![Arc::new(Endpoint::new(service))], client)).unwrap();
}

/// Gives the reply's body, if that is JSON.
async fn exchange(address: SocketAddr, request: &[u8], patience: Duration) -> Option<String> {
    let (head, body) = split(request, b"\n\n");
    let (line, headers) = split(head, b"\n");
    let framing = format!(" HTTP/1.1\r\nConnection: close\r\nContent-Length: {}\r\n", body.len());
    let mut socket = TcpStream::connect(address).await.unwrap();
    // Otherwise closed connections would soon hold every port.
    socket.set_zero_linger().unwrap();
    let end: &[u8] = if headers.is_empty() { b"\r\n" } else { b"\r\n\r\n" };
    socket.write_all(&[line, framing.as_bytes(), headers, end, body].concat()).await.ok()?;
    let mut reply = Vec::new();
    timeout(patience, socket.read_to_end(&mut reply)).await.ok()?.ok()?;
    let (head, body) = split(&reply, b"\r\n\r\n");
    let has = |header: &str| memchr::memmem::find(head, header.as_bytes()).is_some();
    let is_json = has("\ncontent-type: application/json") && has("\ncontent-length") && !has("\ncontent-encoding");
    // An entry's body is its writer's, whatever it is called.
    (is_json && !body.is_empty() && !has("\ncontent-security-policy")).then(|| {
        assert_json(body);
        String::from_utf8_lossy(body).into()
    })
}

fn split<'a>(bytes: &'a [u8], separator: &[u8]) -> (&'a [u8], &'a [u8]) {
    memchr::memmem::find(bytes, separator).map_or((bytes, &[]), |at| (&bytes[..at], &bytes[at + separator.len()..]))
}

pub fn samples() -> Vec<Vec<u8>> {
    let mcp = |message: &str| {
        let headers = "Host: localhost\nAccept: application/json, text/event-stream\nContent-Type: application/json";
        format!("POST /mcp?name=ada&group=g\n{headers}\n\n{{\"jsonrpc\":\"2.0\",\"id\":1,{message}}}")
    };
    let tool = |name: &str, arguments: &str| {
        mcp(&format!(r#""method":"tools/call","params":{{"name":"{name}","arguments":{arguments}}}"#))
    };
    let client = r#""protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"c","version":"1"}"#;
    crate::texts::bytes([
        ENTRY,
        ACTION,
        "POST /v1/spaces/main/atomic\nIdempotency-Key: \"k\"\n\n{\"steps\":[{\"op\":\"take\",\"type\":\"job\"}]}",
        "GET /v1/spaces/main/entries?type=job&pattern=%7B%7D&limit=2\nHost: [::1]:1\nAuthorization: Bearer t",
        "GET /v1/spaces/main/entries/@id/body\nIf-None-Match: W/\"1\", *\nOrigin: https://app.example",
        "PATCH /v1/spaces/main/entries/@id?ttl=1m\nIf-Match: \"1-ab\"\nContent-Type: application/json\n\n{\"a\":null}",
        "GET /v1/spaces/main/events?type=job&current=true\nLast-Event-ID: f1-2-3-4",
        "OPTIONS /v1/whoami\nOrigin: http://a:80\nHost: a\nAccess-Control-Request-Method: PUT",
        "GET /display\nSec-Fetch-Site: cross-site\nAccept-Encoding: gzip;q=0.5",
        "GET @action?a.b=%3C\nAccept: text/html",
        "POST @action?c=1\nContent-Type: application/x-www-form-urlencoded\n\na.b=x+y&d",
        "POST @action\nContent-Type: application/json; charset=utf-8\n\n{\"a\":{\"b\":1}}",
        &mcp(&format!(r#""method":"initialize","params":{{{client}}}"#)),
        &tool("write", r#"{"type":"t","data":"{\"a\":1}","to":"bo","priority":"2","key":""}"#),
        &tool("claim", r#"{"type":"job","id":"@id","pattern":{"w":">6"},"lease":null}"#),
        &tool("show", r#"{"id":"@id","offset":1}"#),
        &tool("ack", r#"{"claim":"c1-2-3","result":"[1]","write":[{"type":"t","data":{}}]}"#),
        &tool("whoami", r#"{"was":"bo"}"#),
    ])
}
