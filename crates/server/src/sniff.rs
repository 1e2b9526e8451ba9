//! Tells from a connection's first bytes whether it speaks TLS, HTTP, RESP or MQTT.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::metrics::Protocol;
use crate::stream::{Stream, linger};
use crate::tls::Tls;

const TLS_HANDSHAKE: u8 = 0x16;
const TLS_HANDSHAKE_FAILURE: [u8; 7] = [0x15, 3, 3, 0, 2, 2, 40];
const LONGEST_FIRST_LINE: usize = 16 << 10;

pub(crate) struct Opening {
    pub stream: Stream,
    pub protocol: Protocol,
    /// What had to be read to tell.
    pub received: Vec<u8>,
}

pub(crate) async fn open(mut socket: TcpStream, tls: Option<&Tls>) -> io::Result<Opening> {
    let mut first = [0];
    socket.peek(&mut first).await?;
    let mut stream = match (first == [TLS_HANDSHAKE], tls) {
        (true, Some(tls)) => Stream::Tls(Box::new(Box::pin(tls.acceptor().accept(socket)).await?)),
        (true, None) => {
            socket.write_all(&TLS_HANDSHAKE_FAILURE).await?;
            linger(&mut socket).await;
            return Err(io::Error::other("the client wants TLS, which needs --tls-cert and --tls-key"));
        }
        (false, _) => Stream::Plain(socket),
    };
    let mut received = Vec::with_capacity(512);
    loop {
        let searched = received.len();
        if stream.read_buf(&mut received).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if let Some(protocol) = recognise(&received, searched) {
            return Ok(Opening { stream, protocol, received });
        }
    }
}

fn recognise(received: &[u8], searched: usize) -> Option<Protocol> {
    if received.starts_with(b"*") {
        return Some(Protocol::Resp);
    } else if received.starts_with(&[crate::mqtt::CONNECT]) {
        return Some(Protocol::Mqtt);
    }
    let is_http = match memchr::memchr(b'\n', &received[searched..]) {
        Some(end) => {
            let mut words = received[..searched + end].rsplit(|&byte| byte == b' ');
            words.next().is_some_and(|last| last.starts_with(b"HTTP/"))
        }
        None if received.len() < LONGEST_FIRST_LINE => return None,
        None => received.split(|&byte| byte == b' ').nth(1).is_some_and(|target| target.starts_with(b"/")),
    };
    Some(if is_http { Protocol::Http } else { Protocol::Resp })
}
