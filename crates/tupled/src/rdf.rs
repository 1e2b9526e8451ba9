//! The bounds on SPARQL and RDF in an embedded space.

use std::time::Duration;

use crate::client::Backend;
use crate::error::{Error, Result};
use crate::space::Space;

/// # Graphs in an embedded space
impl Space {
    /// Sets the time and the bytes of memory that one query, `where` or RDF document may take before it gives `LIMIT`.
    /// They are 30 s and 1 GiB at first, and hold for every space in this place. It needs the feature `rdf`.
    pub fn limit_queries(&self, time: Duration, memory: u64) -> Result<()> {
        match self.backend() {
            _ if time.is_zero() || memory == 0 => Err(Error::invalid("a query needs some time and some memory")),
            Backend::Embedded(embedded) => Ok(embedded.rdf.limit(time, memory)?),
            _ => Err(Error::invalid("this is for an embedded space; give a server --query-timeout and --query-memory")),
        }
    }
}
