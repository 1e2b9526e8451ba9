//! A connection's share of the server's limit.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use crate::shared::Shared;

/// One of the `--max-connections`, held for as long as the socket is open.
pub(crate) struct ConnectionPermit {
    _permit: OwnedSemaphorePermit,
    shared: Arc<Shared>,
}

impl ConnectionPermit {
    pub fn new(permit: OwnedSemaphorePermit, shared: &Arc<Shared>) -> ConnectionPermit {
        shared.metrics.connections.inc();
        ConnectionPermit { _permit: permit, shared: shared.clone() }
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.shared.metrics.connections.dec();
    }
}
