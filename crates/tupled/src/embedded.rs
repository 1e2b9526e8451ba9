//! Spaces that run inside this process.

use std::sync::Arc;

use tupled_hub::Hub;
use tupled_journal::Local;
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::parameter::Param;

use crate::call_state::CallState;
use crate::payload::{Payload, Reply};

pub(crate) struct Embedded {
    hub: Hub,
    journal: Option<Arc<Local>>,
    #[cfg(feature = "links")]
    pub links: Arc<tupled_link::Links>,
}

impl Embedded {
    pub fn new(hub: Hub, journal: Option<Arc<Local>>) -> Embedded {
        Embedded {
            #[cfg(feature = "links")]
            links: attach_links(&hub),
            hub,
            journal,
        }
    }

    pub async fn run(&self, call: &mut Call<'static>, state: &mut CallState) -> Reply {
        // Nothing is resent, and a cancel needs only the operation and the space.
        let mut whole = std::mem::replace(call, Call::new(call.op, call.space.clone()));
        if let Some(id) = state.slot_id() {
            whole.set(Param::RequestId, id.to_owned());
        }
        state.unsettled = true;
        let reply = self.hub.call(whole, Access::full()).await;
        state.unsettled = matches!(reply, Ok(Some(_)));
        Ok(reply?.map(|response| Payload::Typed(response, self.hub.now())))
    }

    pub fn close(&self) {
        self.hub.stop();
        if let Some(journal) = &self.journal {
            journal.close();
        }
    }
}

#[cfg(feature = "links")]
fn attach_links(hub: &Hub) -> Arc<tupled_link::Links> {
    // The caller's runtime may end before the space does.
    let runtime = crate::background::spare_runtime().handle().clone();
    let links = tupled_link::Links::start(hub, tupled_link::Options { runtime, may_dial: true, server_url: None });
    hub.attach(vec![links.clone()]);
    links
}

impl Drop for Embedded {
    fn drop(&mut self) {
        self.close();
    }
}
