//! As much of an HTTP client as links need.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tupled_engine::error::{Code, Error};

use crate::wire::PROTOCOL;
use crate::{Result, Stream, refuse};

const LARGEST_HEAD: u64 = 16 << 10;
const LARGEST_BODY: u64 = 64 << 20;
const REFUSAL_TIME: Duration = Duration::from_secs(2);

/// Sends a `POST` of `body`, or with none a `GET`, and gives the reply's body. There is no time limit.
pub async fn request(
    stream: Stream,
    host: &str,
    path: &str,
    token: Option<&str>,
    body: Option<&str>,
) -> Result<String> {
    let (method, body) = body.map_or(("GET", ""), |body| ("POST", body));
    // HTTP/1.0 has no chunks to decode.
    let head = format!("{method} {path} HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
    let (stream, length) = exchange(stream, &head, host, token, body, "200").await?;
    let mut reply = String::new();
    stream.take(length).read_to_string(&mut reply).await.map_err(broken)?;
    serde_json::from_str::<serde::de::IgnoredAny>(&reply).map_err(|_| broken("the reply was cut short"))?;
    Ok(reply)
}

pub(crate) async fn upgrade(stream: Stream, host: &str, space: &str, token: Option<&str>) -> Result<Stream> {
    let head = format!("GET /v1/spaces/{space}/link HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: {PROTOCOL}");
    Ok(Box::new(exchange(stream, &head, host, token, "", "101").await?.0))
}

/// Gives the stream at the start of the reply's body, and how long that may be.
async fn exchange(
    mut stream: Stream,
    head: &str,
    host: &str,
    token: Option<&str>,
    body: &str,
    success: &str,
) -> Result<(BufReader<Stream>, u64)> {
    token.map_or(Ok(()), check_token)?;
    let login = token.map(|token| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default();
    let request = format!("{head}\r\nHost: {host}\r\n{login}\r\n{body}");
    stream.write_all(request.as_bytes()).await.and(stream.flush().await).map_err(broken)?;

    let (mut stream, mut head) = (BufReader::new(stream), Vec::new());
    let mut limited = (&mut stream).take(LARGEST_HEAD);
    let stranger = || refuse!(Invalid, "what answers at {host} is not a tupled server that has links; check the URL");
    while !head.ends_with(b"\r\n\r\n") {
        let read = limited.read_until(b'\n', &mut head).await.map_err(broken)?;
        if !head.is_empty() && !head.starts_with(b"HTTP/") {
            return Err(stranger());
        } else if read == 0 {
            return Err(broken("it closed the connection"));
        }
    }
    let head = String::from_utf8_lossy(&head).to_ascii_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
    let length = length.unwrap_or(LARGEST_BODY).min(LARGEST_BODY);
    if head.split(' ').nth(1) == Some(success) {
        return Ok((stream, length));
    }
    let mut body = Vec::new();
    _ = tokio::time::timeout(REFUSAL_TIME, stream.take(length.min(LARGEST_HEAD)).read_to_end(&mut body)).await;
    // Reading from the first brace to the last also sees through a proxy's chunks.
    let text = String::from_utf8_lossy(&body);
    let object = text.find('{').zip(text.rfind('}')).and_then(|(start, end)| text.get(start..=end));
    let body: serde_json::Value = serde_json::from_str(object.unwrap_or_default()).unwrap_or_default();
    let refusal = body["error"]["code"].as_str().and_then(Code::from_name).zip(body["error"]["message"].as_str());
    Err(refusal.map_or_else(stranger, |(code, message)| Error::new(code, message)))
}

pub(crate) fn check_token(token: &str) -> Result {
    if token.len() > 4096 || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(refuse!(Invalid, "a token is one short word; use one from `tupled token add`"));
    }
    Ok(())
}

fn broken(cause: impl std::fmt::Display) -> Error {
    refuse!(TryAgain, "the server did not answer: {cause}")
}
