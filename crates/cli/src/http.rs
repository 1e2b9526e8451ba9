//! The server's routes that are not operations: backups, the cluster and links.

use std::fmt::Display;
use std::time::{Duration, Instant};

use tokio::time::timeout;
use tupled_model::error::{Code, Error, invalid};
use tupled_model::json::Json;
pub use tupled_net::http::Body;
use tupled_net::http::{self, Fault};
use tupled_net::{Address, Stream};

use crate::connection::RETRY_PAUSE;
use crate::endpoint::{Endpoint, FIRST_CONTACT, IF_UNREACHABLE};
use crate::failure::{Failure, Outcome};

const CONNECT_TIME: Duration = Duration::from_secs(5);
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

    pub fn with_body(self, body: impl Display) -> Request {
        Request { body: body.to_string(), ..self }
    }

    fn unanswered(&self, host: &str, cause: impl Display) -> Error {
        let code = if self.method == "GET" { Code::TryAgain } else { Code::InDoubt };
        Error::new(code, format!("{host} did not answer: {cause}"))
    }
}

pub struct Client {
    address: Address,
    token: Option<String>,
    timeout: Duration,
}

impl Client {
    pub fn new(endpoint: &Endpoint) -> Outcome<Client> {
        let (address, token) = (endpoint.address()?, endpoint.token()?);
        if token.as_ref().is_some_and(|token| token.contains(char::is_control)) {
            return Err(Failure::invalid("the token has a line break or another control character in it"));
        }
        Ok(Client { address, token, timeout: endpoint.timeout().unwrap_or(FIRST_CONTACT) })
    }

    pub async fn download(&self, request: &Request) -> Outcome<Body> {
        self.in_turn(async |host| self.send(host, request).await, |_| true).await
    }

    /// Gives compact JSON: the first that `will_do`, or else the last.
    pub async fn ask(&self, request: &Request, will_do: impl Fn(Json<'_>) -> bool) -> Outcome<String> {
        let ask = async |host: &str| {
            let reply = http::read_json(self.send(host, request).await?, LARGEST_JSON, request.patience).await;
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
        let head = http::request(request.method, host, &request.path, self.token.as_deref());
        let fetch = http::fetch(self.connect(host).await?, head, request.body.clone());
        let fetched =
            timeout(request.patience, fetch).await.map_err(|_| request.unanswered(host, "it took too long"))?;
        fetched.map_err(|fault| match fault {
            Fault::Unanswered(cause) => request.unanswered(host, cause),
            Fault::Refused(error) => error,
            Fault::NotTupled(Some(status)) if status.is_server_error() => {
                request.unanswered(host, "a proxy could not reach it")
            }
            Fault::NotTupled(_) => invalid!(
                "{host} does not answer as a tupled server does; check the port, and use tupleds:// if it has TLS"
            ),
        })
    }

    async fn connect(&self, host: &str) -> Result<Stream, Error> {
        let mut error = match timeout(CONNECT_TIME, self.address.open(host)).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(error)) => error,
            Err(_) => Error::new(Code::TryAgain, format!("{host} does not answer")),
        };
        if error.code == Code::TryAgain {
            error.message += IF_UNREACHABLE;
        }
        Err(error)
    }
}
