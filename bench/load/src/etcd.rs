//! etcd's gRPC `Put`, written straight onto HTTP/2, so that the generator costs as little as it does for RESP.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use h2::client::SendRequest;
use serde_json::Value;
use tokio::net::TcpStream;

use crate::load::{DATA, Load};
use crate::tally::Tally;

/// Puts a new key each time, with one call in flight on each connection.
pub async fn run(load: Load) -> Result<Value> {
    let senders = futures_util::future::try_join_all((0..load.connections).map(|_| connect(load.port))).await?;
    let uri: http::Uri = format!("http://127.0.0.1:{}/etcdserverpb.KV/Put", load.port).parse()?;
    let tally = Tally::start(load.count);
    let tasks = senders.into_iter().map(|sender| {
        let (tally, uri) = (tally.clone(), uri.clone());
        async move {
            while let Some(numbers) = tally.issue(1) {
                let sent = Instant::now();
                put(sender.clone(), uri.clone(), &format!("job/{}", numbers.start)).await?;
                tally.record(1, sent.elapsed());
            }
            Ok(())
        }
    });
    tally.finish(tasks.collect()).await
}

async fn connect(port: u16) -> Result<SendRequest<Bytes>> {
    let socket = TcpStream::connect(("127.0.0.1", port)).await?;
    socket.set_nodelay(true)?;
    let (sender, connection) = h2::client::handshake(socket).await?;
    tokio::spawn(connection);
    Ok(sender)
}

async fn put(sender: SendRequest<Bytes>, uri: http::Uri, key: &str) -> Result<()> {
    let request = http::Request::post(uri).header("content-type", "application/grpc").header("te", "trailers");
    let (response, mut body) = sender.ready().await?.send_request(request.body(())?, false)?;
    body.send_data(message(key), true)?;
    let (head, mut reply) = response.await?.into_parts();
    while let Some(piece) = reply.data().await {
        reply.flow_control().release_capacity(piece?.len())?;
    }
    // A refusal has its status in the headers, and no trailers.
    let ending = reply.trailers().await?.unwrap_or(head.headers);
    let status = ending.get("grpc-status").context("etcd gave no status")?;
    ensure!(status == "0", "etcd refused a put: {:?}", ending.get("grpc-message"));
    Ok(())
}

/// A gRPC frame around a `PutRequest`, whose fields 1 and 2 are the key and the value. Each length fits one byte.
fn message(key: &str) -> Bytes {
    const { assert!(DATA.len() < 128) };
    let length = (key.len() + DATA.len() + 4) as u32;
    let (key_head, value_head) = ([0x0a, key.len() as u8], [0x12, DATA.len() as u8]);
    [&[0][..], &length.to_be_bytes(), &key_head, key.as_bytes(), &value_head, DATA.as_bytes()].concat().into()
}
