//! Plugs the broker into the server, and into each hub that comes to serve the space.

use std::sync::Arc;

use parking_lot::RwLock;
use prometheus_client::encoding::text::encode_registry;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tupled_hub::Hub;
use tupled_server::{Extension, Login, MqttService};

use crate::broker::Handle;
use crate::config::Config;
use crate::connection;

#[derive(Clone)]
pub struct Mqtt {
    config: Arc<Config>,
    tokens: Login,
    /// `None` on a node that does not lead.
    current: Arc<RwLock<Option<Handle>>>,
    runtime: tokio::runtime::Handle,
}

impl Mqtt {
    /// Call it within the server's runtime.
    pub fn new(config: Config, tokens: Login) -> Mqtt {
        Mqtt { config: Arc::new(config), tokens, current: Arc::default(), runtime: tokio::runtime::Handle::current() }
    }

    /// Starts a broker on a hub that has yet to serve anyone.
    pub fn start(&self, hub: &Hub) {
        let (handle, current) = (Handle::start(hub, self.config.clone(), self.tokens.clone()), self.current.clone());
        *current.write() = Some(handle.clone());
        self.runtime.spawn(async move {
            handle.run().await;
            current.write().take_if(|current| Arc::ptr_eq(&current.broker, &handle.broker));
        });
    }
}

impl Extension for Mqtt {
    fn mqtt(&self) -> Option<MqttService> {
        let current = self.current.clone();
        Some(Arc::new(move |client| match current.read().clone() {
            Some(handle) => Box::pin(connection::serve(handle, client)),
            None => Box::pin(client.refuse()),
        }))
    }

    fn metrics(&self, out: &mut String) {
        let figures = self.current.read().as_ref().map(|handle| handle.broker.figures()).unwrap_or_default();
        let mut registry = Registry::with_prefix("tupled_mqtt");
        for (name, help, value) in [
            ("clients", "Connected clients", figures.clients),
            ("sessions", "Sessions, connected or away", figures.sessions),
            ("queued", "Messages of QoS 1 and 2 that subscribers have yet to acknowledge", figures.queued),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }
        for (name, help, value) in [
            ("received", "Messages from clients", figures.received),
            ("refused", "Messages and wills that a token, a limit or a declared type refused", figures.refused),
            ("sent", "Messages to clients", figures.sent),
            ("dropped", "Messages that found a subscriber's queue full", figures.dropped),
        ] {
            registry.register(name, help, ConstCounter::new(value));
        }
        encode_registry(out, &registry).expect("a string takes any text");
    }
}
