//! What a front end needs of whatever runs its calls.

use std::sync::Arc;

use tupled_engine::access::Access;
use tupled_engine::call::Call;
use tupled_engine::error::Error;

use crate::hub::stopping;
use crate::{Hub, Replying};

/// What front ends talk to: a hub, or a cluster's node.
pub trait Service: Send + Sync + 'static {
    /// `Some` while requests run on this node, so that a [`Session`] can be used.
    fn hub(&self) -> Option<Hub>;

    /// Dropping the future hangs up.
    fn call(&self, call: Call<'static>, access: Arc<Access>) -> Replying;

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

    fn readiness(&self) -> Result<(), Error> {
        if self.is_stopped() { Err(stopping()) } else { Ok(()) }
    }
}
