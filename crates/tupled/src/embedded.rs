//! Spaces that run inside this process.

use std::path::Path;
use std::sync::Arc;

use tupled_engine::access::Access;
use tupled_engine::call::DEFAULT_SPACE;
use tupled_hub::{Config, Hub};
use tupled_journal::{Local, Options};

use crate::builder::identity_from_environment;
use crate::remote::Reply;
use crate::slot::Flight;
use crate::space::Backend;
use crate::{Call, Error, Param, Result, Space};

pub(crate) struct Embedded {
    hub: Hub,
    journal: Option<Arc<Local>>,
    #[cfg(feature = "links")]
    pub links: Arc<tupled_link::Links>,
}

/// # Without a server
impl Space {
    /// Opens the space `main` in a folder, which is created if need be. Every change is on disk before it returns.
    ///
    /// The folder is the same as a server's, and one process may have it open at a time. This blocks while the data
    /// is read. [`close`](Space::close) frees the folder, as does dropping the last clone, claim and stream.
    ///
    /// ```
    /// # use tupled::{Space, blocking::Block};
    /// # let folder = tempfile::tempdir().unwrap();
    /// let space = Space::open(&folder)?;
    /// space.write("point", (3, 4)).block()?;
    /// space.close().block();
    ///
    /// assert_eq!(Space::open(&folder)?.count("point").block()?.count, 1);
    /// # Ok::<(), tupled::Error>(())
    /// ```
    pub fn open(folder: impl AsRef<Path>) -> Result<Space> {
        let identity = identity_from_environment().transpose()?;
        let (hub, journal) = Hub::open(folder.as_ref(), Config::default(), Options::default())
            .map_err(|cause| Error::invalid(cause.to_string()))?;
        Ok(Embedded::start(hub, Some(journal), identity))
    }

    /// A new, empty space that lives only in memory. It suits tests, and threads that coordinate.
    pub fn in_memory() -> Space {
        Embedded::start(Hub::in_memory(Config::default()), None, None)
    }
}

impl Embedded {
    /// Every embedded space starts here.
    fn start(hub: Hub, journal: Option<Arc<Local>>, identity: Option<String>) -> Space {
        let embedded = Embedded {
            #[cfg(feature = "links")]
            links: crate::links::attach(&hub),
            hub,
            journal,
        };
        Space::new(Backend::Embedded(embedded), DEFAULT_SPACE, identity)
    }

    pub async fn run(&self, call: &mut Call<'static>, flight: &mut Flight) -> Reply {
        // Nothing is resent, and a cancel needs only the operation and the space.
        let mut whole = std::mem::replace(call, Call::new(call.op, call.space.clone()));
        if let Some(id) = flight.slot_id() {
            whole.set(Param::RequestId, id.to_owned());
        }
        flight.unsettled = true;
        let reply = self.hub.call(whole, Access::full()).await;
        flight.unsettled = matches!(reply, Ok(Some(_)));
        reply?.map(String::from_utf8).transpose().map_err(|_| Error::invalid("the result is not UTF-8"))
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
