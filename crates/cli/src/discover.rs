//! `serve --announce` and `tupled discover`: finding spaces on the local network by mDNS.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Args;
use mdns_sd::{IfKind, ResolvedService, ServiceDaemon, ServiceEvent, ServiceInfo};
use serde_json::json;
use tupled_engine::access::Access;
use tupled_engine::call::{Call, DEFAULT_SPACE, check_space_name};
use tupled_engine::json::Json;
use tupled_engine::operation::Op;
use tupled_engine::time::Span;
use tupled_hub::Service;
use tupled_server::{Config, Server};

use crate::failure::{Failure, Outcome};
use crate::output::table::Table;
use crate::output::{self, Output};
use crate::values;

const SERVICE: &str = "_tupled._tcp.local.";
const REFRESH: Duration = Duration::from_secs(2);
/// A TXT string has 255 bytes, and the property's name takes some.
const LONGEST_LIST: usize = 240;
const MOST_FOUND: usize = 10_000;

fn failed(cause: mdns_sd::Error) -> Failure {
    Failure::Local(format!("cannot use mDNS: {cause}"))
}

/// Lasts until it is dropped.
pub struct Announcement {
    daemon: ServiceDaemon,
    refresher: tokio::task::AbortHandle,
}

impl Announcement {
    pub fn start(server: &Server, config: &Config, service: &Arc<dyn Service>) -> Outcome<Announcement> {
        let (daemon, address) = (ServiceDaemon::new().map_err(failed)?, server.address());
        if !address.ip().is_unspecified() {
            // Only those who can reach the server are told of it.
            daemon.disable_interface(IfKind::All).map_err(failed)?;
            daemon.enable_interface(IfKind::Addr(address.ip())).map_err(failed)?;
        }
        let (tls, auth) = (config.tls.is_some(), config.auth.is_some());
        let (announcer, service, name) = (daemon.clone(), service.clone(), format!("tupled-{:08x}", fastrand::u32(..)));
        let refresher = tokio::spawn(async move {
            let mut announced = None;
            loop {
                // With tokens, the names of spaces are not for strangers.
                let spaces = if auth { DEFAULT_SPACE.into() } else { space_names(&*service).await };
                if announced.replace(spaces.clone()).as_ref() != Some(&spaces) {
                    let properties = [("spaces", spaces), ("tls", tls.to_string()), ("auth", auth.to_string())];
                    if let Err(cause) = describe(&name, address, &properties).and_then(|info| announcer.register(info))
                    {
                        tracing::warn!("cannot announce this server: {cause}");
                    }
                }
                tokio::time::sleep(REFRESH).await;
            }
        });
        Ok(Announcement { daemon, refresher: refresher.abort_handle() })
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        self.refresher.abort();
        // The daemon says goodbye as it stops.
        _ = self.daemon.shutdown().map(|stopped| stopped.recv_timeout(Duration::from_millis(500)));
    }
}

fn describe(name: &str, address: SocketAddr, properties: &[(&str, String)]) -> mdns_sd::Result<ServiceInfo> {
    let (host, everywhere) = (format!("{name}.local."), address.ip().is_unspecified());
    let ip = if everywhere { String::new() } else { address.ip().to_string() };
    let info = ServiceInfo::new(SERVICE, name, &host, ip.as_str(), address.port(), properties)?;
    Ok(if everywhere { info.enable_addr_auto() } else { info })
}

/// As many as fit, with commas.
async fn space_names(service: &dyn Service) -> String {
    let reply = service.call(Call::new(Op::Spaces, ""), Access::full().clone()).await.ok().flatten();
    let reply = reply.and_then(|reply| String::from_utf8(reply).ok()).unwrap_or_else(|| "{}".into());
    let names = values::elements(Json::new(&reply), "spaces").into_iter().map(|space| values::field(space, "name"));
    names.filter(|name| name != DEFAULT_SPACE).fold(DEFAULT_SPACE.into(), |list, name| {
        if list.len() + name.len() < LONGEST_LIST { format!("{list},{name}") } else { list }
    })
}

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
