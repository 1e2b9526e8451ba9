//! `tupled serve`: puts the server together, runs it, and stops it cleanly.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tupled_hub::Hub;
use tupled_journal::Sync;
use tupled_server::{Config, Extension, Server, StartError};

use super::backend::Backend;
use super::logging::STARTED;
use super::settings::Settings;
use crate::announce::Announcement;
use crate::configure::Previews;
use crate::failure::{Failure, Outcome};
use crate::import::upload::Uploads;
use crate::served;

/// File descriptors kept back from clients, for the journal and for turning clients away.
const SPARE_FILES: u64 = 200;

pub fn run(settings: &Settings) -> Outcome {
    abort_on_panic();
    settings.logging.start();
    // The allocator asks for none, but some systems give them unasked.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    // A lone thread has nobody to share work with. Its own kind of runtime serves sockets in the order that they woke.
    let mut builder = if settings.threads() == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let runtime = builder
        .worker_threads(settings.threads())
        .thread_name("tupled-net")
        .enable_all()
        .build()
        .map_err(|error| Failure::local("cannot start", &error))?;
    let outcome = runtime.block_on(serve(settings));
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
}

async fn serve(settings: &Settings) -> Outcome {
    // Before recovery, which can take a while, so that a signal during it is handled too.
    let catch = |kind| signal(kind).map_err(|error| Failure::local("cannot catch signals", &error));
    let (mut interrupt, mut terminate) = (catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?);
    let mut hang_up = catch(SignalKind::hangup())?;

    let data = settings.data()?;
    let mut config = settings.server();
    let cluster = settings.cluster.options(settings.data()?, settings.hub(), settings.journal(), &mut config)?;
    let wanted_connections = config.max_connections;
    fit_file_limit(&mut config);
    let server = Server::bind(config.clone()).map_err(|error| match error {
        StartError::Bind { .. } => Failure::Local(error.to_string()),
        _ => Failure::invalid(error.to_string()),
    })?;

    let rdf = settings.rdf.build(&config);
    let links = tupled_link::Routes::new(link_options(&server));
    let mqtt = settings.mqtt.build(&server);
    let mut features: Vec<Arc<dyn Extension>> = vec![Arc::new(links.clone()), Arc::new(rdf.clone())];
    features.extend(mqtt.clone().map(|mqtt| Arc::new(mqtt) as _));
    let attach = move |hub: &Hub| {
        // First, since its space stores nothing until it listens.
        mqtt.iter().for_each(|mqtt| mqtt.start(hub));
        hub.attach(vec![links.layer(hub), rdf.layer(hub)]);
    };
    let backend = Backend::open(settings, cluster, attach).await?;
    let (service, mut extensions) = (backend.service(), backend.extensions(features));
    extensions.extend([Arc::new(Uploads::new(service.clone())) as Arc<dyn Extension>, Arc::new(Previews)]);
    extensions.push(Arc::new(tupled_mcp::Endpoint::new(service.clone())));
    let _notice = data.as_deref().and_then(|folder| served::post(folder, server.url()));
    if settings.demo {
        // The demo's link dials this server, and has neither a token nor a certificate to trust.
        let open_url = (config.auth.is_none() && config.tls.is_none()).then(|| server.url());
        tupled_server::demo::start(service.clone(), open_url).await?;
    }

    let _announcement = settings.announce.then(|| Announcement::start(&server, &config, &service)).transpose()?;

    let (url, dashboard, kept) = (server.url(), server.dashboard_url(), describe(data.as_deref(), settings.sync));
    tracing::info!(target: STARTED, "listening on {url} with the dashboard at {dashboard} and data {kept}");
    if let Some(space) = &config.mqtt_space {
        let address = server.mqtt_address().unwrap_or(server.address());
        tracing::info!("serving MQTT for the space {space} on {address}");
    }
    warn_of_risks(&server, &config, wanted_connections);
    let (stopping, reloader) = (backend.clone(), server.reloader());
    let stop = async move {
        loop {
            tokio::select! {
                _ = hang_up.recv() => reloader.reload(),
                _ = interrupt.recv() => break,
                _ = terminate.recv() => break,
            }
        }
        tracing::info!("stopping");
        stopping.stop().await;
    };
    // On a worker, so that a new connection is not handed from one thread to another.
    let served = tokio::spawn(server.run(service, extensions, stop)).await;
    backend.close().await;
    served.unwrap_or_else(|fault| Err(fault.into())).map_err(|error| Failure::local("cannot serve", &error))
}

fn link_options(server: &Server) -> tupled_link::Options {
    let mut server_url = server.url();
    if server.address().ip().is_unspecified() {
        // Its own URL says loopback, which would name every such server alike.
        let (scheme, system) = (server_url.split(':').next().unwrap_or_default(), rustix::system::uname());
        server_url = format!("{scheme}://{}:{}", system.nodename().to_string_lossy(), server.address().port());
    }
    let runtime = tokio::runtime::Handle::current();
    tupled_link::Options { runtime, may_dial: true, server_url: Some(server_url), has_rdf: true }
}

/// A panic is a bug, and recovering from the journal beats serving from a half-changed space. The release profile says
/// the same, but cargo leaves a workspace's profiles out of a packaged crate.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

fn describe(data: Option<&Path>, sync: Sync) -> String {
    let Some(folder) = data else { return "in memory only".into() };
    let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.into());
    match sync {
        Sync::Always => format!("in {}", folder.display()),
        Sync::Every(period) => format!("in {} (synced every {period:?})", folder.display()),
    }
}

/// Raises the process's limit on open files as far as needed, or else lowers the limit on connections to fit.
fn fit_file_limit(config: &mut Config) {
    let needed = (config.max_connections as u64).saturating_add(SPARE_FILES);
    let Rlimit { current: Some(current), maximum } = getrlimit(Resource::Nofile) else { return };
    // macOS reports no maximum, yet refuses more than 10,240.
    let mut attempts = [needed.min(maximum.unwrap_or(u64::MAX)), 10_240].into_iter().filter(|&files| files > current);
    let raised = attempts.find(|&files| setrlimit(Resource::Nofile, Rlimit { current: Some(files), maximum }).is_ok());
    let files = raised.unwrap_or(current);
    config.max_connections = config.max_connections.min(files.saturating_sub(SPARE_FILES).max(files / 2) as usize);
}

fn warn_of_risks(server: &Server, config: &Config, wanted_connections: usize) {
    // A shortfall of only the spare descriptors is not worth a line at every start.
    if config.max_connections + (SPARE_FILES as usize) < wanted_connections {
        tracing::warn!("the limit on open files allows only {} connections; raise `ulimit -n`", config.max_connections);
    }
    let address = server.address();
    match (address.ip().to_canonical().is_loopback(), &config.auth, &config.tls) {
        (false, None, _) => tracing::warn!("anyone who can reach {address} is an admin; require tokens with --auth"),
        (false, _, None) => tracing::warn!("tokens reach {address} unencrypted; turn on TLS with --tls-cert"),
        (true, None, _) if config.public_url.is_some() => {
            tracing::warn!("anyone whom the proxy lets through is an admin; require tokens with --auth");
        }
        _ => {}
    }
}
