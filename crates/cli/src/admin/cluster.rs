//! `tupled cluster`: shows and changes a cluster's members.

use std::io::{IsTerminal, stdout};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tupled::Address;
use tupled_engine::error::{Code, Error};

use super::settings::DEFAULT_DATA;
use crate::failure::{Failure, Outcome};
use crate::output::{self, table::Table};
use crate::values;

const CONNECT_TIME: Duration = Duration::from_secs(5);
const LARGEST_REPLY: u64 = 1 << 20;

const EXAMPLES: &str = "Examples:
  tupled cluster status --url tupled://10.0.0.1,10.0.0.2,10.0.0.3
  tupled cluster add 10.0.0.4:8875
  tupled cluster remove 10.0.0.1:8875";

/// Show and change the nodes of a cluster
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Cluster {
    #[command(subcommand)]
    action: Action,
    /// Any node, as tupled://host:port; several hosts with commas, and tupleds:// for TLS
    #[arg(long, global = true, env = "TUPLED_URL", hide_env_values = true, default_value = "tupled://127.0.0.1:8875")]
    url: String,
    /// A file that holds a token, in place of TUPLED_TOKEN
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Trust the certificates in this PEM file, in place of TUPLED_CA or the system's
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Action {
    /// Show the leader, and how far behind each node is
    Status,
    /// Add a running node, or put back one that has lost its folder; ends once it has caught up and votes
    Add {
        #[arg(value_name = "HOST:PORT")]
        address: String,
    },
    /// Remove a node, running or not
    Remove {
        #[arg(value_name = "HOST:PORT")]
        address: String,
    },
    /// After a majority is lost for good, turn a stopped node's folder into a single server's
    Recover {
        /// The data folder
        #[arg(long, env = "TUPLED_DATA", value_name = "DIR", default_value = DEFAULT_DATA)]
        data: PathBuf,
    },
}

struct Request {
    /// The method and the path.
    target: String,
    body: String,
    patience: Duration,
}

impl Cluster {
    pub async fn run(self) -> Outcome {
        let request = |target: &str, body: String, seconds| Request {
            target: target.into(),
            body,
            patience: Duration::from_secs(seconds),
        };
        let request = match &self.action {
            Action::Status => request("GET /v1/cluster", String::new(), 10),
            Action::Add { address } => {
                request("POST /v1/cluster/nodes", json!({"address": one_address(address)?}).to_string(), 3600)
            }
            Action::Remove { address } => {
                let address = one_address(address)?.replace('[', "%5B").replace(']', "%5D");
                request(&format!("DELETE /v1/cluster/nodes/{address}"), String::new(), 120)
            }
            Action::Recover { data } => {
                tupled_cluster::recover(data).map_err(|error| Failure::Local(error.to_string()))?;
                let done = "the folder is now a single server's; serve it alone, or as the seed of a new cluster\n";
                return output::print(if stdout().is_terminal() { done } else { "{\"ok\":true}\n" });
            }
        };
        let status = self.ask(&request).await?;
        output::print(&if stdout().is_terminal() { describe(&status) } else { format!("{status}\n") })
    }

    /// Asks each host in turn, until one that has a leader answers or refuses for good.
    async fn ask(&self, request: &Request) -> Outcome<Value> {
        let address = self.url.parse::<Address>().map_err(Error::from)?;
        let address = self.ca_file.iter().fold(address, Address::with_ca_file);
        let token = match &self.token_file {
            Some(path) => values::text("--token-file", &format!("@{}", path.display()))?,
            None => std::env::var("TUPLED_TOKEN").unwrap_or_default(),
        };
        if token.trim().contains(char::is_control) {
            return Err(Failure::invalid("the token has a line break or another control character in it"));
        }
        let mut best = Err(Error::new(Code::TryAgain, "the URL names no host"));
        for host in address.hosts() {
            match send(&address, host, token.trim(), request).await {
                Err(error) if error.code == Code::TryAgain => best = best.or(Err(error)),
                Ok(status) if status["leader"].is_null() && request.target.starts_with("GET") => best = Ok(status),
                answered => return Ok(answered?),
            }
        }
        Ok(best?)
    }
}

fn one_address(text: &str) -> Outcome<String> {
    match &tupled_cluster::parse_addresses(text)?[..] {
        [address] => Ok(address.clone()),
        _ => Err(Failure::invalid("name one node at a time")),
    }
}

async fn send(address: &Address, host: &str, token: &str, request: &Request) -> Result<Value, Error> {
    let Request { target, body, patience } = request;
    let silent = |code| Error::new(code, format!("{host} did not answer"));
    let mut stream = timeout(CONNECT_TIME, address.open(host)).await.map_err(|_| silent(Code::TryAgain))??;
    let login = if token.is_empty() { String::new() } else { format!("Authorization: Bearer {token}\r\n") };
    // HTTP/1.0 has no chunks to decode.
    let text = format!("{target} HTTP/1.0\r\nHost: {host}\r\n{login}Content-Length: {}\r\n\r\n{body}", body.len());
    let mut reply = Vec::new();
    let exchange = async {
        stream.write_all(text.as_bytes()).await?;
        stream.flush().await?;
        stream.take(LARGEST_REPLY).read_to_end(&mut reply).await
    };
    // A reply that is cut short is not JSON, so what has arrived is all that matters.
    let _ = timeout(*patience, exchange).await;
    let reply = String::from_utf8_lossy(&reply);
    let body = reply.split_once("\r\n\r\n").and_then(|(_, body)| serde_json::from_str::<Value>(body).ok());
    let body = body.ok_or_else(|| silent(if target.starts_with("GET") { Code::TryAgain } else { Code::InDoubt }))?;
    match body["error"]["code"].as_str().and_then(Code::from_name).zip(body["error"]["message"].as_str()) {
        Some((Code::NotFound, message)) if message.contains("no such route") => {
            Err(Error::new(Code::NotFound, format!("{host} is a single server; a cluster's nodes have --cluster")))
        }
        Some((code, message)) => Err(Error::new(code, message)),
        None => Ok(body),
    }
}

fn describe(status: &Value) -> String {
    let text = |value: &Value| output::visible(value.as_str().unwrap_or_default()).into_owned();
    let rows = status["nodes"].as_array().into_iter().flatten().map(|node| {
        let health = node["up"].as_bool().map_or("unknown", |up| if up { "up" } else { "down" });
        let lag = node["lag"].as_u64().map(|lag| lag.to_string()).unwrap_or_default();
        vec![text(&node["address"]), text(&node["role"]), health.into(), lag, text(&node["problem"])]
    });
    let table = Table::new(&["node", "role", "health", "lag", "problem"]).render(rows);
    match &status["problem"] {
        Value::Null => table,
        problem => format!("{table}no leader: {}\n", text(problem)),
    }
}
