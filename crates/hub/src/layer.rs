//! Features that sit above the engine, such as links and RDF, and serve the calls that need them.

use std::pin::Pin;
use std::sync::Arc;

use tokio::sync::watch;
use tupled_engine::access::Access;
use tupled_engine::call::Call;
use tupled_engine::space::{CallerId, Reply, Space};

use crate::{Hub, Session};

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
    pub unmatched: Unmatched,
}

impl Next {
    pub fn hub(&self) -> &Hub {
        &self.hub
    }

    pub async fn call(&self, call: Call<'_>, access: &Arc<Access>) -> Reply {
        Session::new(self.hub.clone(), self.depth).call(call, access).await
    }

    /// Runs a call that has `scope all` in this space alone. Also gives its waiter, which never comes if the call is
    /// answered at once.
    pub fn call_here<'a>(
        &self,
        call: Call<'static>,
        access: &'a Arc<Access>,
    ) -> (impl Future<Output = Reply> + use<'a>, impl Future<Output = CallerId> + use<>) {
        let (sender, mut receiver) = watch::channel(None);
        let session = Session::for_links(self.hub.clone(), self.depth, Unmatched(Some(sender)));
        let waiter = async move {
            match receiver.wait_for(Option::is_some).await.ok().and_then(|caller| *caller) {
                Some(caller) => caller,
                None => std::future::pending().await,
            }
        };
        (session.call(call, access), waiter)
    }
}

/// Tells an outer layer that a call has found no match here, so that it can bring the waiter one.
#[derive(Clone, Default)]
pub struct Unmatched(Option<watch::Sender<Option<CallerId>>>);

impl Unmatched {
    pub fn report(&self, waiter: Option<CallerId>) {
        self.0.iter().zip(waiter).for_each(|(sender, waiter)| _ = sender.send_replace(Some(waiter)));
    }
}
