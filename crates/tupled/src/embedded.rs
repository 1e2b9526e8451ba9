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
    #[cfg(feature = "rdf")]
    pub rdf: tupled_rdf::Rdf,
}

impl Embedded {
    pub fn new(hub: Hub, journal: Option<Arc<Local>>) -> Embedded {
        // The caller's runtime may end before the space does.
        #[cfg(any(feature = "links", feature = "rdf"))]
        let runtime = crate::background::spare_runtime().handle();
        #[cfg(feature = "links")]
        let links = tupled_link::Links::start(
            &hub,
            tupled_link::Options {
                runtime: runtime.clone(),
                may_dial: true,
                server_url: None,
                has_rdf: cfg!(feature = "rdf"),
            },
        );
        #[cfg(feature = "rdf")]
        let rdf = tupled_rdf::Rdf::new(tupled_rdf::Config { embedded: true, ..Default::default() });
        hub.attach(vec![
            #[cfg(feature = "links")]
            links.clone(),
            #[cfg(feature = "rdf")]
            {
                let _inside = runtime.enter();
                rdf.layer(&hub)
            },
        ]);
        Embedded {
            #[cfg(feature = "links")]
            links,
            #[cfg(feature = "rdf")]
            rdf,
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

impl Drop for Embedded {
    fn drop(&mut self) {
        self.close();
    }
}
