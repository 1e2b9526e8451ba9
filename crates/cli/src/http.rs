//! The server's routes that are not operations: backups, the cluster and links.

use std::fmt::Display;
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;
use tupled::{Address, Stream};
use tupled_model::error::{Code, Error};
use tupled_model::json::{self, Json};

use crate::connection::RETRY_PAUSE;
use crate::endpoint::{Endpoint, FIRST_CONTACT, IF_UNREACHABLE};
use crate::failure::{Failure, Outcome};
use crate::values::field;

const CONNECT_TIME: Duration = Duration::from_secs(5);
const LARGEST_HEAD: u64 = 64 << 10;
const LARGEST_JSON: u64 = 64 << 20;

pub struct Request {
    method: &'static str,
    path: String,
    body: String,
    /// How long the server may take to start its reply, and to finish one that is JSON.
    patience: Duration,
}

impl Request {
    pub fn new(method: &'static str, path: impl Into<String>, patience: Duration) -> Request {
        Request { method, path: path.into(), body: String::new(), patience }
    }

    pub fn with_body(self, body: serde_json::Value) -> Request {
        Request { body: body.to_string(), ..self }
    }

    fn unanswered(&self, host: &str, cause: impl Display) -> Error {
        let code = if self.method == "GET" { Code::TryAgain } else { Code::InDoubt };
        Error::new(code, format!("{host} did not answer: {cause}"))
    }
}

/// A reply's body, which ends when the connection does.
pub type Body = BufReader<Stream>;

pub struct Client {
    address: Address,
    /// A header line, or nothing.
    login: String,
    timeout: Duration,
}

impl Client {
    pub fn new(endpoint: &Endpoint) -> Outcome<Client> {
        let address = endpoint.address()?;
        let token = address.token(endpoint.token()?).map_err(Error::from)?;
        let login = match token.unwrap_or_default().as_str() {
            "" => String::new(),
            token if token.contains(char::is_control) => {
                return Err(Failure::invalid("the token has a line break or another control character in it"));
            }
            token => format!("Authorization: Bearer {token}\r\n"),
        };
        Ok(Client { address, login, timeout: endpoint.timeout().unwrap_or(FIRST_CONTACT) })
    }

    pub async fn download(&self, request: &Request) -> Outcome<Body> {
        self.in_turn(async |host| self.send(host, request).await, |_| true).await
    }

    /// Gives compact JSON: the first that `will_do`, or else the last.
    pub async fn ask(&self, request: &Request, will_do: impl Fn(Json<'_>) -> bool) -> Outcome<String> {
        let ask = async |host: &str| {
            let reply = read_json(self.send(host, request).await?, request.patience).await;
            reply.ok_or_else(|| request.unanswered(host, "its reply was cut short, or is not JSON"))
        };
        self.in_turn(ask, |reply| will_do(Json::new(reply))).await
    }

    /// Goes round the hosts until one answers or refuses for good, or the time-out has passed.
    async fn in_turn<T>(
        &self,
        ask: impl AsyncFn(&str) -> Result<T, Error>,
        will_do: impl Fn(&T) -> bool,
    ) -> Outcome<T> {
        let started = Instant::now();
        loop {
            let mut best = None;
            for host in self.address.hosts() {
                match ask(host).await {
                    Err(error) if error.code == Code::TryAgain => {
                        best = best.filter(Result::is_ok).or(Some(Err(error)));
                    }
                    Ok(reply) if !will_do(&reply) => best = Some(Ok(reply)),
                    answered => return Ok(answered?),
                }
            }
            match best.filter(|best| best.is_ok() || started.elapsed() >= self.timeout) {
                Some(best) => return Ok(best?),
                None => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
    }

    async fn send(&self, host: &str, request: &Request) -> Result<Body, Error> {
        let mut stream = self.connect(host).await?;
        let Request { method, path, body, patience } = request;
        // HTTP/1.0 has no chunks to decode.
        let text = format!(
            "{method} {path} HTTP/1.0\r\nHost: {host}\r\n{}Content-Length: {}\r\n\r\n{body}",
            self.login,
            body.len()
        );
        let exchange = async {
            stream.write_all(text.as_bytes()).await?;
            stream.flush().await?;
            let mut reply = Body::with_capacity(256 << 10, stream);
            read_head(&mut reply).await.map(|head| (head, reply))
        };
        let exchanged = timeout(*patience, exchange).await.map_err(|_| request.unanswered(host, "it took too long"))?;
        let (head, reply) = exchanged.map_err(|cause| request.unanswered(host, cause))?;
        if head.starts_with(b"HTTP/") && head.split(|&byte| byte == b' ').nth(1) == Some(b"200") {
            return Ok(reply);
        }
        match read_json(reply, CONNECT_TIME).await.as_deref().and_then(refusal) {
            Some(refusal) => Err(refusal),
            // A proxy, in front of a server that is away.
            None if head.split(|&byte| byte == b' ').nth(1).is_some_and(|status| status.starts_with(b"5")) => {
                Err(request.unanswered(host, "a proxy could not reach it"))
            }
            None => Err(Error::new(
                Code::Invalid,
                format!(
                    "{host} does not answer as a tupled server does; check the port, and use tupleds:// if it has TLS"
                ),
            )),
        }
    }

    async fn connect(&self, host: &str) -> Result<Stream, Error> {
        let mut error = match timeout(CONNECT_TIME, self.address.open(host)).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(error)) => Error::from(error),
            Err(_) => Error::new(Code::TryAgain, format!("{host} does not answer")),
        };
        if error.code == Code::TryAgain {
            error.message += IF_UNREACHABLE;
        }
        Err(error)
    }
}

/// Stops early at what is not HTTP.
async fn read_head(reply: &mut Body) -> std::io::Result<Vec<u8>> {
    let (mut limited, mut head) = (reply.take(LARGEST_HEAD), Vec::new());
    while head.is_empty() || (head.starts_with(b"HTTP/") && !head.ends_with(b"\r\n\r\n")) {
        if limited.read_until(b'\n', &mut head).await? == 0 {
            return Err(std::io::Error::other("it closed the connection"));
        }
    }
    Ok(head)
}

async fn read_json(body: Body, within: Duration) -> Option<String> {
    let mut bytes = Vec::new();
    // A reply that is cut short is not JSON, so what has arrived is all that matters.
    let _ = timeout(within, body.take(LARGEST_JSON).read_to_end(&mut bytes)).await;
    json::compact(&bytes, json::DEEPEST).ok().map(|text| text.into_owned())
}

fn refusal(reply: &str) -> Option<Error> {
    let error = Json::new(reply).field("error")?;
    Some(Error::new(Code::from_name(&field(error, "code"))?, field(error, "message")))
}
