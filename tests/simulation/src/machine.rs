//! A machine that runs a server, and starts it again whenever it ends.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use tokio::sync::Notify;
use tupled_cluster::Node;
use tupled_hub::Hub;
use tupled_model::limits::Limits;
use tupled_server::Server;

use crate::kernel::{self, Ending, Host, ProcessId};
use crate::plan::{Plan, Shape, address};
use crate::sandbox::volume;

/// The host that last began to lead.
static LEADER: AtomicUsize = AtomicUsize::new(1);

pub struct Machine {
    pub host: Host,
    plan: &'static Plan,
    /// The latest process, and its signal to stop.
    running: Mutex<(ProcessId, Arc<Notify>)>,
}

impl Machine {
    pub fn start(host: Host, plan: &'static Plan, mut random: Rng) -> &'static Machine {
        let machine: &Machine = Box::leak(Box::new(Machine { host, plan, running: Mutex::default() }));
        machine.launch();
        std::thread::spawn(move || {
            loop {
                let process = machine.process();
                let has_exited = kernel::wait_for(process, Duration::MAX) == Some(Ending::Exited);
                let had_cause = kernel::with(|kernel| kernel.scheduler.processes[process].has_met_disk_error);
                assert!(had_cause || !has_exited, "the server on host {host} gave up, though its disk had not failed");
                let longest = if random.u8(..3) == 0 { 3000 } else { 300 };
                std::thread::sleep(Duration::from_millis(random.u64(10..longest)));
                machine.launch();
            }
        });
        machine
    }

    pub fn process(&self) -> ProcessId {
        self.running.lock().unwrap().0
    }

    pub fn last_led(&self) -> bool {
        LEADER.load(Relaxed) == self.host
    }

    pub fn folder(&self) -> PathBuf {
        volume(self.host).join("data")
    }

    pub fn ask_to_stop(&self) {
        let stop = self.running.lock().unwrap().1.clone();
        stop.notify_one();
    }

    fn launch(&'static self) {
        tracing::info!("host {}: starting", self.host);
        let stop = Arc::new(Notify::new());
        let signal = stop.clone();
        let process = kernel::spawn(self.host, move || {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            let runtime = builder.worker_threads(2).thread_name(format!("host {}:", self.host)).enable_all().build();
            let runtime = runtime.expect("a runtime can be made");
            if let Err(error) = runtime.block_on(self.serve(signal)) {
                tracing::error!("host {}: cannot serve: {error}", self.host);
                kernel::exit(Ending::Exited);
            }
            kernel::exit(Ending::Stopped)
        });
        *self.running.lock().unwrap() = (process, stop);
    }

    /// As `tupled serve` does, without the layers.
    async fn serve(&self, stop: Arc<Notify>) -> Result<(), Box<dyn std::error::Error>> {
        let Plan { history, fold_window, election_timeout, .. } = *self.plan;
        let (host, listen, data) = (self.host, address(self.host), self.folder());
        let limits = Limits { history: history as usize, ..Limits::default() };
        let hub = tupled_hub::Config { limits, max_memory: Some(1 << 30), ..Default::default() };
        let journal = tupled_journal::Options { history, fold_window, ..Default::default() };
        let server = Server::bind(tupled_server::Config { listen: listen.clone(), ..Default::default() })?;
        if self.plan.shape == Shape::Server {
            let (hub, journal) = Hub::open(&data, hub, journal)?;
            let service = Arc::new(hub.clone());
            let stop = async move {
                stop.notified().await;
                hub.stop();
            };
            tokio::spawn(server.run(service, Vec::new(), stop)).await??;
            journal.close();
            return Ok(());
        }
        let (members, secret, tls, ca_file) = (self.plan.addresses(), Vec::new(), false, None);
        let options =
            tupled_cluster::Options { members, listen, data, secret, tls, ca_file, election_timeout, hub, journal };
        let node = Arc::new(Node::start(options, move |_| LEADER.store(host, Relaxed)).await?);
        let retiring = node.clone();
        let stop = async move {
            stop.notified().await;
            retiring.retire().await;
        };
        tokio::spawn(server.run(node.clone(), vec![node.clone()], stop)).await??;
        node.close().await;
        Ok(())
    }
}
