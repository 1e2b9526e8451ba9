//! Opening a space that needs no server.

use std::path::Path;

use tupled_hub::{Config, Hub};
use tupled_journal::Options;
use tupled_model::call::DEFAULT_SPACE;

use crate::client::Backend;
use crate::embedded::Embedded;
use crate::error::{Error, Result};
use crate::identity::Identity;
use crate::space::Space;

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
        let identity = Identity::from_environment()?;
        let (hub, journal) = Hub::open(folder.as_ref(), Config::default(), Options::default())
            .map_err(|cause| Error::invalid(cause.to_string()))?;
        Ok(main_space(Embedded::new(hub, Some(journal)), identity))
    }

    /// A new, empty space that lives only in memory. It suits tests, and threads that coordinate.
    pub fn in_memory() -> Space {
        main_space(Embedded::new(Hub::in_memory(Config::default()), None), Identity::default())
    }
}

fn main_space(embedded: Embedded, identity: Identity) -> Space {
    Space::new(Backend::Embedded(embedded), Some(DEFAULT_SPACE.to_owned()), identity)
}
