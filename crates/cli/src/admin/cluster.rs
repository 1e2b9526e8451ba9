//! `tupled cluster`: shows and changes a cluster's members.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Args, Subcommand};
use serde_json::json;
use tupled_model::error::{Code, Error};
use tupled_model::json::Json;

use super::settings::DEFAULT_DATA;
use crate::connection::RETRY_PAUSE;
use crate::endpoint::Endpoint;
use crate::failure::{Failure, Outcome};
use crate::http::{Client, Request};
use crate::output::{self, Output, table::Table};
use crate::values::{elements, field};

const ELECTION: Duration = Duration::from_secs(3);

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
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    endpoint: Endpoint,
}

#[derive(Subcommand)]
enum Action {
    /// Show the leader, and how far behind each node is
    Status,
    /// Add a running node, or put back one whose folder is lost or old; ends once it has caught up and votes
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

impl Cluster {
    pub async fn run(self) -> Outcome {
        let request = match &self.action {
            Action::Status => status_request(),
            Action::Add { address } => Request::new("POST", "/v1/cluster/nodes", Duration::from_hours(1))
                .with_body(json!({"address": tupled_cluster::parse_address(address)?})),
            Action::Remove { address } => {
                let address = tupled_cluster::parse_address(address)?.replace('[', "%5B").replace(']', "%5D");
                Request::new("DELETE", format!("/v1/cluster/nodes/{address}"), Duration::from_mins(2))
            }
            Action::Recover { data } => {
                tupled_cluster::recover(data).map_err(|error| Failure::Local(error.to_string()))?;
                let done = "the folder is now a single server's; serve it alone, or as the seed of a new cluster\n";
                return output::print(&self.output.render(Json::new(r#"{"ok":true}"#), |_| done.into()));
            }
        };
        // A node that is cut off knows less than the others may.
        let is_change = !matches!(self.action, Action::Status);
        let (client, will_do) = (Client::new(&self.endpoint)?, |status: Json<'_>| is_change || has_leader(status));
        let mut status = client.ask(&request, will_do).await.map_err(|failure| match failure {
            Failure::Refused(error) if error.code == Code::NotFound && error.message.contains("no such route") => {
                Error::new(Code::NotFound, "this is a single server; a cluster's nodes have --cluster").into()
            }
            other => other,
        })?;
        // Removing the leader leaves none for a moment, which would read as a fault.
        let began = Instant::now();
        while is_change && !has_leader(Json::new(&status)) && began.elapsed() < ELECTION {
            tokio::time::sleep(RETRY_PAUSE).await;
            status = client.ask(&status_request(), has_leader).await.unwrap_or(status);
        }
        output::print(&self.output.render(Json::new(&status), describe))
    }
}

fn status_request() -> Request {
    Request::new("GET", "/v1/cluster", Duration::from_secs(10))
}

fn has_leader(status: Json<'_>) -> bool {
    status.field("leader").is_some_and(Json::is_string)
}

fn describe(status: Json<'_>) -> String {
    let rows = elements(status, "nodes").into_iter().map(|node| {
        let [address, role, up, lag, problem] =
            ["address", "role", "up", "lag", "problem"].map(|name| field(node, name));
        let health = up.parse().map_or("unknown", |up| if up { "up" } else { "down" });
        vec![address, role, health.into(), lag, problem]
    });
    let table = Table::new(&["node", "role", "health", "lag", "problem"]).render(rows);
    match field(status, "problem").as_str() {
        "" => table,
        problem => format!("{table}no leader: {}\n", output::visible(problem)),
    }
}
