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

use serde_json::Value;
use tupled_link::Command;
use tupled_model::access::Access;

use crate::client::Backend;
use crate::error::{Error, Result};
use crate::space::Space;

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
