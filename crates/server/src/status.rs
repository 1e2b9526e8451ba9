//! What a server tells its open connections.

use crate::tokens::Keyring;

/// All that can change under an open connection, in one channel so that a connection has one thing to watch.
pub(crate) struct Status {
    /// `None` on a server without tokens.
    pub keyring: Option<Keyring>,
    pub stopping: bool,
}
