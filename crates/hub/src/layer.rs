//! Features that sit above the engine, such as links and RDF, and serve the calls that need them.

use std::pin::Pin;
use std::sync::Arc;

use tupled_engine::access::Access;
use tupled_engine::call::Call;
use tupled_engine::space::{Reply, Space};

use crate::Hub;

pub type Replying = Pin<Box<dyn Future<Output = Reply> + Send>>;

/// The hub owns its layers, so a layer must not own the hub. Its tasks may, until [`Hub::stopped`].
pub trait Layer: Send + Sync + 'static {
    /// Asked of every call, so it must be quick.
    fn wants(&self, call: &Call<'_>) -> bool;

    /// Nothing has been checked but the space's name and that the token may use the space. The reply
    /// must show only what is durable. Dropping the future means that the caller has gone.
    fn serve(self: Arc<Self>, call: Call<'static>, access: Arc<Access>, next: Next) -> Replying;

    /// Called under the space's lock when its history has moved, before the changes are durable.
    fn changed(&self, _space: &Space) {}
}

/// The layers after this one, and then the engine.
#[derive(Clone)]
pub struct Next {
    pub(crate) hub: Hub,
    pub(crate) depth: usize,
}

impl Next {
    pub fn hub(&self) -> &Hub {
        &self.hub
    }

    pub async fn call(&self, call: Call<'_>, access: &Arc<Access>) -> Reply {
        self.hub.call_from(self.depth, call, access).await
    }
}
