//! An HTTP client that makes one request on a stream of its own.

use std::error::Error as StdError;
use std::io;
use std::pin::Pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONNECTION, HOST, UPGRADE};
use hyper::http::request::Builder;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufRead, AsyncReadExt};
use tokio_util::io::StreamReader;
use tupled_model::error::{Code, Error, Exceeded, invalid};
use tupled_model::json::{self, Json};

use crate::address::Stream;

const LARGEST_REFUSAL: u64 = 64 << 10;
const REFUSAL_TIME: Duration = Duration::from_secs(2);

/// A reply's body. Dropping it hangs up.
pub type Body = Pin<Box<dyn AsyncBufRead + Send>>;

#[derive(Debug)]
pub enum Fault {
    /// The connection broke, so the request may have been carried out.
    Unanswered(String),
    /// By tupled, or as a request that HTTP cannot carry.
    Refused(Error),
    /// Something else answered, with this status if it speaks HTTP.
    NotTupled(Option<StatusCode>),
}

impl From<hyper::Error> for Fault {
    fn from(error: hyper::Error) -> Fault {
        let cause = std::iter::successors(Some(&error as &dyn StdError), |error| (*error).source()).last();
        let is_cut = |error: &hyper::Error| error.is_incomplete_message() || error.is_canceled() || error.is_closed();
        match cause.and_then(|cause| cause.downcast_ref()) {
            Some(error) if is_cut(error) => Fault::Unanswered("it closed the connection".to_owned()),
            // The reply does not parse, or came before the request.
            Some(_) => Fault::NotTupled(None),
            None => Fault::Unanswered(cause.unwrap_or(&error).to_string()),
        }
    }
}

pub fn request(method: &str, host: &str, path: &str, token: Option<&str>) -> Builder {
    let request = Request::builder().method(method).uri(path).header(HOST, host);
    match token {
        Some(token) => request.header(AUTHORIZATION, format!("Bearer {token}")),
        None => request,
    }
}

/// Gives the body of a reply that is a success.
pub async fn fetch(stream: Stream, request: Builder, body: String) -> Result<Body, Fault> {
    expect(StatusCode::OK, stream, request, body).await.map(body_of)
}

/// Gives the stream back once the server has agreed to speak `protocol` on it.
pub async fn upgrade(stream: Stream, request: Builder, protocol: &str) -> Result<Stream, Fault> {
    let request = request.header(CONNECTION, "upgrade").header(UPGRADE, protocol);
    let response = expect(StatusCode::SWITCHING_PROTOCOLS, stream, request, String::new()).await?;
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)))
}

/// Gives the response, whatever its status. The connection ends once that is read or dropped.
pub async fn send<B>(stream: Stream, request: Request<B>) -> hyper::Result<Response<Incoming>>
where
    B: hyper::body::Body<Data: Send, Error: Into<Box<dyn StdError + Send + Sync>>> + Send + 'static,
{
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await
}

/// Compact JSON, or `None` if the body is anything else, too long or too late.
pub async fn read_json(body: Body, largest: u64, within: Duration) -> Option<String> {
    let mut bytes = Vec::new();
    // A reply that is cut short is not JSON, so what has arrived is all that matters.
    _ = tokio::time::timeout(within, body.take(largest).read_to_end(&mut bytes)).await;
    json::compact(&bytes, json::DEEPEST).ok().map(Into::into)
}

async fn expect(wanted: StatusCode, stream: Stream, head: Builder, body: String) -> Result<Response<Incoming>, Fault> {
    let request = head.body(body).map_err(|fault| Fault::Refused(invalid!("the request cannot be sent: {fault}")))?;
    let response = send(stream, request).await?;
    let status = response.status();
    if status == wanted {
        return Ok(response);
    }
    let body = read_json(body_of(response), LARGEST_REFUSAL, REFUSAL_TIME).await;
    Err(body.as_deref().and_then(refusal).map_or(Fault::NotTupled(Some(status)), Fault::Refused))
}

fn body_of(response: Response<Incoming>) -> Body {
    Box::pin(StreamReader::new(response.into_body().into_data_stream().map_err(io::Error::other)))
}

fn refusal(body: &str) -> Option<Error> {
    let error = Json::new(body).field("error")?;
    let text = |name| error.field(name)?.string();
    let exceeded = text("exceeded").and_then(|name| Exceeded::from_name(&name));
    Some(Error { code: Code::from_name(&text("code")?)?, exceeded, message: text("message")?.into() })
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    /// A stream on which `reply` comes once `heard` bytes of the request have.
    fn answering(heard: usize, reply: impl Into<String>) -> Stream {
        let ((ours, mut theirs), reply) = (tokio::io::duplex(4096), reply.into());
        tokio::spawn(async move {
            theirs.read_exact(&mut vec![0; heard]).await.unwrap();
            theirs.write_all(reply.as_bytes()).await.unwrap();
            theirs.shutdown().await.unwrap();
            _ = theirs.read_to_end(&mut Vec::new()).await;
        });
        Box::new(ours)
    }

    async fn fault(stream: Stream) -> Fault {
        fetch(stream, request("GET", "a", "/", None), String::new()).await.err().unwrap()
    }

    #[tokio::test]
    async fn a_refusal_is_read_through_a_proxys_chunks() {
        let chunks = [r#"{"error":{"code":"LIMIT","exceeded":"#, r#""storage","message":"full"}}"#, ""];
        let body = String::from_iter(chunks.map(|chunk| format!("{:x}\r\n{chunk}\r\n", chunk.len())));
        let fault = fault(answering(1, format!("HTTP/1.1 507 No\r\ntransfer-encoding: chunked\r\n\r\n{body}"))).await;
        assert!(matches!(fault, Fault::Refused(error) if error == Error::limit(Exceeded::Storage, "full")));
    }

    #[tokio::test]
    async fn a_stranger_is_told_from_a_server_that_has_gone() {
        assert!(matches!(fault(answering(1, "-ERR unknown command\r\n")).await, Fault::NotTupled(None)));
        let talkative = answering(0, "SSH-2.0\r\n");
        tokio::task::yield_now().await;
        assert!(matches!(fault(talkative).await, Fault::NotTupled(None)));
        assert!(matches!(fault(answering(1, "HTTP/1.1 502 No\r\n\r\n<html>")).await, Fault::NotTupled(Some(_))));
        for cut in ["", "HTTP/1.1 200 OK\r\n"] {
            assert!(matches!(fault(answering(1, cut)).await, Fault::Unanswered(_)), "{cut}");
        }
    }

    #[tokio::test]
    async fn what_comes_with_an_upgrades_head_is_kept() {
        let stream = answering(1, "HTTP/1.1 101 Yes\r\nupgrade: p\r\n\r\nhello");
        let mut rest = String::new();
        upgrade(stream, request("GET", "a", "/", None), "p").await.unwrap().read_to_string(&mut rest).await.unwrap();
        assert_eq!(rest, "hello");
    }
}
