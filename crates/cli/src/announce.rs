//! `serve --announce`: tells the local network of a server's spaces by mDNS.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mdns_sd::{IfKind, ServiceDaemon, ServiceInfo};
use tupled_hub::Service;
use tupled_model::access::Access;
use tupled_model::call::{Call, DEFAULT_SPACE};
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_server::{Config, Server};

use crate::failure::{Failure, Outcome};
use crate::values;

pub const SERVICE: &str = "_tupled._tcp.local.";
const REFRESH: Duration = Duration::from_secs(2);
/// A TXT string has 255 bytes, and the property's name takes some.
const LONGEST_LIST: usize = 240;

pub fn failed(cause: mdns_sd::Error) -> Failure {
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
