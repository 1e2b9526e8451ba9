//! What a front end needs of whatever runs its calls.

use std::pin::Pin;
use std::sync::Arc;

use tupled_engine::access::Access;
use tupled_engine::call::Call;
use tupled_engine::error::Error;

use crate::hub::stopping;
use crate::{Hub, Reply, Replying};

pub type ReplyingTogether = Pin<Box<dyn Future<Output = Vec<Reply>> + Send>>;

/// What front ends talk to: a hub, or a cluster's node.
pub trait Service: Send + Sync + 'static {
    /// `Some` while requests run on this node, so that a [`Session`] can be used.
    fn hub(&self) -> Option<Hub>;

    /// Dropping the future hangs up.
    fn call(&self, call: Call<'static>, access: Arc<Access>) -> Replying;

    /// As [`Hub::call_together`].
    fn call_together(&self, calls: Vec<Call<'static>>, access: Arc<Access>) -> ReplyingTogether;

    fn readiness(&self) -> Result<(), Error>;
}

impl Service for Hub {
    fn hub(&self) -> Option<Hub> {
        Some(self.clone())
    }

    fn call(&self, call: Call<'static>, access: Arc<Access>) -> Replying {
        let hub = self.clone();
        Box::pin(async move { Hub::call(&hub, call, &access).await })
    }

    fn call_together(&self, calls: Vec<Call<'static>>, access: Arc<Access>) -> ReplyingTogether {
        let hub = self.clone();
        Box::pin(async move { Hub::call_together(&hub, &calls, &access).await })
    }

    fn readiness(&self) -> Result<(), Error> {
        if self.is_stopped() { Err(stopping()) } else { Ok(()) }
    }
}
