//! `tupled discover`: finds spaces on the local network by mDNS.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Instant;

use clap::Args;
use mdns_sd::{ResolvedService, ServiceDaemon, ServiceEvent};
use serde_json::json;
use tupled_model::call::check_space_name;
use tupled_model::time::Span;

use crate::announce::{SERVICE, failed};
use crate::failure::{Failure, Outcome};
use crate::output::table::Table;
use crate::output::{self, Output};
use crate::values;

const MOST_FOUND: usize = 10_000;

/// Find the spaces on the local network whose servers run with --announce
#[derive(Args)]
#[command(after_help = "Examples:\n  tupled discover\n  tupled discover --wait 10s")]
pub struct Discover {
    /// How long to listen for answers
    #[arg(long, value_name = "DURATION", default_value = "3s", value_parser = values::duration)]
    wait: Span,
    #[command(flatten)]
    output: Output,
}

impl Discover {
    pub fn run(self) -> Outcome {
        let wait = self.wait.to_duration().filter(|wait| wait.as_secs() <= 3600);
        let deadline = Instant::now() + wait.ok_or_else(|| Failure::invalid("--wait is at most 1h"))?;
        let daemon = ServiceDaemon::new().map_err(failed)?;
        let (events, mut servers) = (daemon.browse(SERVICE).map_err(failed)?, BTreeMap::new());
        while Instant::now() < deadline
            && let Ok(event) = events.recv_deadline(deadline)
        {
            match event {
                ServiceEvent::ServiceResolved(server) if servers.len() < MOST_FOUND => {
                    servers.insert(server.fullname.clone(), spaces_of(&server));
                }
                ServiceEvent::ServiceRemoved(_, name) => _ = servers.remove(&name),
                _ => {}
            }
        }
        _ = daemon.shutdown();
        let found: BTreeMap<String, bool> = servers.into_values().flatten().collect();
        if found.is_empty() {
            return Err(Failure::NoMatch);
        }
        output::print(&if self.output.for_people() {
            let row = |(url, auth): (String, bool)| vec![url, if auth { "needed".into() } else { String::new() }];
            Table::new(&["url", "token"]).uncut().render(found.into_iter().map(row))
        } else {
            found.into_iter().map(|(url, auth)| format!("{}\n", json!({"url": url, "auth": auth}))).collect()
        })
    }
}

/// Each URL, and whether it needs a token. Anyone can announce anything, so only well-formed parts are used.
fn spaces_of(server: &ResolvedService) -> Vec<(String, bool)> {
    let addresses = server.addresses.iter().map(|address| address.to_ip_addr());
    let Some(ip) = addresses.min_by_key(|ip: &IpAddr| (ip.is_ipv6(), ip.is_loopback(), *ip)) else { return Vec::new() };
    let property = |name| server.get_property_val_str(name).unwrap_or_default();
    let (scheme, host) =
        (if property("tls") == "true" { "tupleds" } else { "tupled" }, SocketAddr::new(ip, server.port));
    let spaces = property("spaces").split(',').filter(|name| check_space_name(name).is_ok());
    spaces.map(|space| (format!("{scheme}://{host}/{space}"), property("auth") == "true")).collect()
}
