//! Links from an embedded space. They need the feature `links`.
//!
//! A link is a `sys.link` entry, as on a server. An embedded space dials; it cannot be dialled.
//!
//! ```no_run
//! # async fn on_a_train() -> tupled::Result<()> {
//! use serde_json::json;
//!
//! let space = tupled::Space::open("laptop")?;
//! let link = json!({
//!     "url": "tupled://office:8875/main",
//!     "forward": [{"type": "order"}],
//!     "mirror": {"into": "catalogue", "type": "product"},
//! });
//! space.write("sys.link", link).key("office").await?;
//! println!("{}", space.links().await?);
//! # Ok(()) }
//! ```

use std::sync::Arc;

use serde_json::Value;
use tupled_engine::access::Access;
use tupled_hub::Hub;
use tupled_link::{Command, Links, Options, Target};

use crate::background::spare_runtime;
use crate::space::Backend;
use crate::{Address, Error, Result, Space};

/// What becomes of entries on their way to a space that is gone for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate {
    /// They are available here again. If they did arrive, they now exist twice.
    Reclaim,
    /// They are deleted. If they did not arrive, they are lost.
    Discard,
}

/// # Links of an embedded space
///
/// Each result is the JSON that the command of the same name prints.
impl Space {
    /// Its links, every space that it knows of, and their health.
    pub async fn links(&self) -> Result<Value> {
        self.manage_links(Command::List {}).await
    }

    /// Hands every entry to a neighbour, and removes every link.
    pub async fn leave_links(&self, to: &str) -> Result<Value> {
        self.manage_links(Command::Leave { to: to.into() }).await
    }

    /// Settles the entries on their way to a space that is gone for good.
    pub async fn resolve_link(&self, name: &str, entries: Fate) -> Result<Value> {
        let entries = match entries {
            Fate::Reclaim => tupled_link::Fate::Reclaim,
            Fate::Discard => tupled_link::Fate::Discard,
        };
        self.manage_links(Command::Resolve { name: name.into(), entries }).await
    }

    /// Resumes links that a restore has paused.
    pub async fn confirm_links(&self) -> Result<Value> {
        self.manage_links(Command::Confirm {}).await
    }

    async fn manage_links(&self, command: Command) -> Result<Value> {
        let Backend::Embedded(embedded) = self.backend() else {
            return Err(Error::invalid("this is for an embedded space; for a server, use `tupled link`"));
        };
        let result = embedded.links.manage(self.name(), command, Access::full()).await?;
        serde_json::from_str(&result).map_err(|fault| Error::invalid(fault.to_string()))
    }
}

pub(crate) fn attach(hub: &Hub) -> Arc<Links> {
    // The caller's runtime may end before the space does.
    let links = Links::start(hub, Options { runtime: spare_runtime().handle().clone(), dialer, server_url: None });
    hub.attach(vec![links.clone()]);
    links
}

/// How the server, too, opens a link's URL.
#[doc(hidden)]
pub fn dialer(url: &str, ca_file: Option<&str>) -> Result<Target, tupled_engine::error::Error> {
    let address = Arc::new(ca_file.into_iter().fold(url.parse::<Address>()?, Address::with_ca_file));
    Ok(Target {
        hosts: address.hosts().to_vec(),
        space: address.space().into(),
        open: Box::new(move |host| {
            let (address, host) = (address.clone(), host.to_owned());
            Box::pin(async move { Ok(Box::new(address.open(&host).await?) as tupled_link::Stream) })
        }),
    })
}
