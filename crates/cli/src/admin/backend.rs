//! What a server's port leads to: spaces of its own, or a cluster's.

use std::sync::Arc;

use tupled_cluster::Node;
use tupled_hub::{Hub, Service};
use tupled_server::{Extension, Storage};

use super::settings::Settings;
use crate::failure::{Failure, Outcome};

#[derive(Clone)]
pub enum Backend {
    Single(Hub, Storage),
    Cluster(Node),
}

impl Backend {
    /// `attach` adds the layers to a hub: once on a single server, and each time that a node comes to lead.
    pub async fn open(
        settings: &Settings,
        cluster: Option<tupled_cluster::Options>,
        attach: impl Fn(&Hub) + Send + Sync + 'static,
    ) -> Outcome<Backend> {
        if let Some(options) = cluster {
            let started = Node::start(options, attach).await;
            return started.map(Backend::Cluster).map_err(|error| Failure::Local(error.to_string()));
        }
        let (hub, storage) = match settings.data()? {
            Some(folder) => {
                let opened = Hub::open(&folder, settings.hub(), settings.journal());
                let (hub, journal) = opened.map_err(|error| Failure::Local(error.to_string()))?;
                (hub, Storage::Disk(journal))
            }
            None => {
                let hub = Hub::in_memory(settings.hub());
                (hub.clone(), Storage::Memory(hub))
            }
        };
        attach(&hub);
        Ok(Backend::Single(hub, storage))
    }

    pub fn service(&self) -> Arc<dyn Service> {
        match self {
            Backend::Single(hub, _) => Arc::new(hub.clone()),
            Backend::Cluster(node) => Arc::new(node.clone()),
        }
    }

    /// Its own, and then those of the features, whose routes need the hub.
    pub fn extensions(&self, features: Vec<Arc<dyn Extension>>) -> Vec<Arc<dyn Extension>> {
        match self {
            Backend::Single(_, storage) => [Arc::new(storage.clone()) as _].into_iter().chain(features).collect(),
            Backend::Cluster(node) => {
                let features = features.into_iter().map(|feature| node.at_leader(feature));
                [Arc::new(node.clone()) as _].into_iter().chain(features).collect()
            }
        }
    }

    /// Ends the waits. The port must stay open until it returns.
    pub async fn stop(&self) {
        match self {
            Backend::Single(hub, _) => hub.stop(),
            Backend::Cluster(node) => node.retire().await,
        }
    }

    /// For when the last reply has gone.
    pub async fn close(&self) {
        match self {
            Backend::Single(_, Storage::Disk(journal)) => journal.close(),
            Backend::Single(..) => {}
            Backend::Cluster(node) => node.close().await,
        }
    }
}
