//! As much of an HTTP client as links need.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tupled_model::error::{Code, Error, refuse};

use crate::error::Result;
use crate::transport::Stream;
use crate::wire::PROTOCOL;

const LARGEST_HEAD: u64 = 16 << 10;
const REFUSAL_TIME: Duration = Duration::from_secs(2);

/// Turns a stream to a server into a link's.
pub(crate) async fn upgrade(mut stream: Stream, host: &str, space: &str, token: Option<&str>) -> Result<Stream> {
    token.map_or(Ok(()), check_token)?;
    let login = token.map(|token| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default();
    let request = format!(
        "GET /v1/spaces/{space}/link HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: {PROTOCOL}\r\nHost: {host}\r\n{login}\r\n"
    );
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
    let length = length.unwrap_or(LARGEST_HEAD).min(LARGEST_HEAD);
    if head.split(' ').nth(1) == Some("101") {
        return Ok(Box::new(stream));
    }
    let mut body = Vec::new();
    _ = tokio::time::timeout(REFUSAL_TIME, stream.take(length).read_to_end(&mut body)).await;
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
