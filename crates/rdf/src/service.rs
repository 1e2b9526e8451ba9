//! What a server or an embedded space holds of this crate.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tupled_hub::{Hub, Layer};
use tupled_model::error::{Code, Error};

use crate::config::Config;
use crate::graphs::Graphs;

type Serving = (Hub, Arc<Graphs>);

/// A server's RDF support: a layer for each of its hubs, and the extension that serves the SPARQL protocols.
#[derive(Clone)]
pub struct Rdf {
    pub(crate) config: Config,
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

    /// Changes [`Config::timeout`] and [`Config::memory`] for the layer that is serving, from its next task on.
    pub fn limit(&self, timeout: Duration, memory: u64) -> Result<(), Error> {
        let (_, graphs) = self.serving()?;
        [&graphs.documents, &graphs.indexes].iter().for_each(|pool| pool.limit(timeout, memory));
        Ok(())
    }

    pub(crate) fn serving(&self) -> Result<Serving, Error> {
        self.serving.lock().clone().ok_or_else(|| Error::new(Code::TryAgain, "this node is not serving; try again"))
    }
}
