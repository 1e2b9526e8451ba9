//! How a single server keeps its journal.

use std::time::Duration;

use crate::store::Retention;

/// When changes are synced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sync {
    /// Before any reply that depends on them.
    #[default]
    Always,
    /// This often. Replies do not wait, so a crash may lose the newest changes.
    Every(Duration),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub sync: Sync,
    /// Each space keeps its newest chunks unfolded until their weights add up to this many bytes.
    pub history: u64,
    /// With fewer bytes free on the volume, there is a [`Journal::shortage`]. Unless given, it is 256 MiB or
    /// a quarter of the volume, whichever is less.
    pub min_free_disk: Option<u64>,
    /// See [`Retention::window`].
    pub fold_window: u64,
}

impl Default for Options {
    fn default() -> Options {
        let Retention { history, window, .. } = Retention::DEFAULT;
        Options { sync: Sync::Always, history, min_free_disk: None, fold_window: window }
    }
}

impl Options {
    pub fn retention(&self) -> Retention {
        Retention { history: self.history, window: self.fold_window, ..Retention::DEFAULT }
    }
}
