//! The server's own figures. Every label comes from a fixed set.

use std::time::Duration;

use prometheus_client::encoding::text::encode_registry;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use tupled_model::error::Code;
use tupled_model::operation::{OPERATIONS, Op};

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub(crate) struct Metrics {
    registry: Registry,
    pub connections: Gauge,
    pub accepted_connections: Counter,
    pub refused_connections: Counter,
    /// By protocol, then operation, so that counting needs no look-up.
    requests: [Vec<Counter>; 2],
    latency: [Histogram; 2],
    errors: Family<Labels<1>, Counter>,
}

impl Metrics {
    pub fn new() -> Metrics {
        let protocols = ["resp", "http"];
        let requests = Family::<Labels<2>, Counter>::default();
        let latency = Family::<Labels<1>, Histogram>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.000_025, 2.0, 18))
        });
        let mut metrics = Metrics {
            registry: Registry::with_prefix("tupled"),
            connections: Gauge::default(),
            accepted_connections: Counter::default(),
            refused_connections: Counter::default(),
            requests: protocols.map(|protocol| {
                let counter = |name| requests.get_or_create_owned(&[("protocol", protocol), ("operation", name)]);
                OPERATIONS.iter().map(|operation| counter(operation.name)).collect()
            }),
            latency: protocols.map(|protocol| latency.get_or_create_owned(&[("protocol", protocol)])),
            errors: Family::default(),
        };
        for code in Code::ALL {
            metrics.errors.get_or_create_owned(&[("code", code.name())]);
        }
        let registry = &mut metrics.registry;
        registry.register("build", "The server's version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
        registry.register("connections", "Open connections", metrics.connections.clone());
        registry.register("connections_accepted", "Connections served", metrics.accepted_connections.clone());
        registry.register("connections_refused", "Connections over the limit", metrics.refused_connections.clone());
        registry.register("requests", "Operations received", requests);
        registry.register("errors", "Refusals sent", metrics.errors.clone());
        registry.register("request_seconds", "Time to a durable reply, without waits; RESP is sampled", latency);
        metrics
    }

    pub fn count_requests(&self, protocol: Protocol, op: Op, count: u64) {
        self.requests[protocol as usize][op as usize].inc_by(count);
    }

    pub fn count_error(&self, code: Code) {
        self.errors.get_or_create(&[("code", code.name())]).inc();
    }

    pub fn observe_latency(&self, protocol: Protocol, took: Duration) {
        self.latency[protocol as usize].observe(took.as_secs_f64());
    }

    pub fn write(&self, out: &mut String) {
        append(&self.registry, out);
    }
}

pub(crate) fn append(registry: &Registry, out: &mut String) {
    encode_registry(out, registry).expect("a string takes any text");
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Resp,
    Http,
    /// Its broker keeps its own figures.
    Mqtt,
}
