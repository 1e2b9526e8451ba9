//! Triple Space: named graphs as entries, `where` templates, SPARQL and mediation.
//!
//! The server never parses RDF or SPARQL itself, since either can overflow a stack, run for ever or fill memory.
//! It hands them to [`worker`] processes, each of which indexes the spaces that it is asked about.

mod changes;
mod feed;
mod http;
mod layer;
mod matching;
mod message;
mod pool;
mod process;
mod query;
mod replies;
mod syntax;
mod waiting;
pub mod worker;
mod writes;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tupled_engine::error::{Code, Error, Exceeded};
use tupled_hub::{Hub, Layer};

use crate::layer::Graphs;
pub use crate::syntax::{Syntax, split};

/// The IRI of the entry that holds the triples given to SPARQL's default graph.
pub const DEFAULT_GRAPH: &str = "urn:tupled:default";

const LONGEST_IRI: usize = 4096;

/// The argument on which [`Config::program`] must call [`worker::run`].
pub const WORKER_COMMAND: &str = "rdf-worker";

#[derive(Clone, Debug)]
pub struct Config {
    /// What to run as a worker. By default, this very program.
    pub program: PathBuf,
    /// `--query-timeout`: how long one query, update, `where` or document may take.
    pub timeout: Duration,
    /// `--query-memory`: the bytes that one of those may use, beyond the index.
    pub memory: u64,
    /// `--query-workers`: how many queries may run at once.
    pub workers: usize,
    /// Whether the server's URLs start with `https`.
    pub tls: bool,
}

impl Default for Config {
    fn default() -> Config {
        // The link still leads to the running program after an upgrade has replaced its file.
        let running = Some(PathBuf::from("/proc/self/exe")).filter(|link| link.exists());
        let program = running.or_else(|| std::env::current_exe().ok()).unwrap_or_else(|| "tupled".into());
        Config { program, timeout: Duration::from_secs(30), memory: 1 << 30, workers: 4, tls: false }
    }
}

type Serving = (Hub, Arc<Graphs>);

/// A server's RDF support: a layer for each of its hubs, and the extension that serves the SPARQL protocols.
#[derive(Clone)]
pub struct Rdf {
    config: Config,
    serving: Arc<Mutex<Option<Serving>>>,
}

impl Rdf {
    pub fn new(config: Config) -> Rdf {
        Rdf { config, serving: Arc::default() }
    }

    /// Makes the layer to attach to `hub`, which the HTTP routes then use. It must be called on a Tokio runtime.
    pub fn layer(&self, hub: &Hub) -> Arc<dyn Layer> {
        let graphs = Arc::new(Graphs::new(hub, &self.config));
        *self.serving.lock() = Some((hub.clone(), graphs.clone()));
        let (hub, tended, serving) = (hub.clone(), graphs.clone(), self.serving.clone());
        tokio::spawn(async move {
            tokio::select! {
                () = tended.tend(&hub) => {}
                () = hub.stopped() => {}
            }
            serving.lock().take_if(|(_, graphs)| Arc::ptr_eq(graphs, &tended));
        });
        graphs
    }

    fn serving(&self) -> Result<Serving, Error> {
        self.serving.lock().clone().ok_or_else(|| Error::new(Code::TryAgain, "this node is not serving; try again"))
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::Invalid, message)
}

fn too_much(message: impl Into<String>) -> Error {
    Error::limit(Exceeded::Size, message)
}
