//! What a front end needs of whatever runs its calls.

use std::pin::Pin;
use std::sync::Arc;

use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::Error;

use crate::hub::{Hub, stopping};
use crate::together::TextReply;

pub type TextReplying = Pin<Box<dyn Future<Output = TextReply> + Send>>;
pub type ReplyingTogether = Pin<Box<dyn Future<Output = Vec<TextReply>> + Send>>;

/// What front ends talk to: a hub, or a cluster's node.
pub trait Service: Send + Sync + 'static {
    /// `Some` while requests run on this node, so that a [`Session`] can be used.
    fn hub(&self) -> Option<Hub>;

    /// Dropping the future hangs up.
    fn call(&self, call: Call<'static>, access: Arc<Access>) -> TextReplying;

    /// As [`Hub::call_together`].
    fn call_together(&self, calls: Vec<Call<'static>>, access: Arc<Access>) -> ReplyingTogether;

    /// For a service with no hub here: runs calls that do not wait, in order, and gives the replies of as many as ran.
    /// The rest have had no effect.
    fn call_in_order(&self, _calls: Vec<Call<'static>>, _access: Arc<Access>) -> ReplyingTogether {
        Box::pin(std::future::ready(Vec::new()))
    }

    fn readiness(&self) -> Result<(), Error>;
}

impl Service for Hub {
    fn hub(&self) -> Option<Hub> {
        Some(self.clone())
    }

    fn call(&self, call: Call<'static>, access: Arc<Access>) -> TextReplying {
        let hub = self.clone();
        Box::pin(async move { hub.call_for_text(call, &access).await })
    }

    fn call_together(&self, calls: Vec<Call<'static>>, access: Arc<Access>) -> ReplyingTogether {
        let hub = self.clone();
        Box::pin(async move { Hub::call_together(&hub, &calls, &access).await })
    }

    fn readiness(&self) -> Result<(), Error> {
        if self.is_stopped() { Err(stopping()) } else { Ok(()) }
    }
}
