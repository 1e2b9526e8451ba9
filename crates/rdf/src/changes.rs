//! Tells waiting calls when a space's graphs may have changed, and knows which spaces have mediation on.
//!
//! It hears of every change to every space, under that space's lock, so it does nothing until someone uses RDF.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;
use tupled_engine::{Event, Space};

use crate::feed::concerns_workers;
use crate::position::Position;

/// How often to look again while a transaction hides entries, since no event tells of their return.
pub const LOOK_AGAIN: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Changes {
    any_watched: AtomicBool,
    /// With how far each has been examined.
    watched: Mutex<HashMap<String, (watch::Sender<()>, Position)>>,
    any_mediated: AtomicBool,
    mediated: RwLock<HashSet<String>>,
}

impl Changes {
    pub fn watch(&self, space: &Space) -> watch::Receiver<()> {
        let mut watched = self.watched.lock();
        self.any_watched.store(true, SeqCst);
        let new = || (watch::Sender::new(()), Position::end_of(space));
        watched.entry(space.name().into()).or_insert_with(new).0.subscribe()
    }

    pub fn forget_unwatched(&self) {
        let mut watched = self.watched.lock();
        watched.retain(|_, (sender, _)| !sender.is_closed());
        self.any_watched.store(!watched.is_empty(), SeqCst);
    }

    #[inline]
    pub fn is_mediated(&self, space: &str) -> bool {
        self.any_mediated.load(SeqCst) && self.mediated.read().contains(space)
    }

    #[inline]
    pub fn notice(&self, space: &Space) {
        if space.settings().mediation != self.is_mediated(space.name()) {
            let mut mediated = self.mediated.write();
            if !mediated.remove(space.name()) {
                mediated.insert(space.name().into());
            }
            self.any_mediated.store(!mediated.is_empty(), SeqCst);
        }
        if self.any_watched.load(SeqCst)
            && let Some((sender, examined)) = self.watched.lock().get_mut(space.name())
            && has_changed(space, std::mem::replace(examined, Position::end_of(space)))
        {
            sender.send_replace(());
        }
    }
}

/// Whether a search of its graphs might end otherwise than it did then.
pub fn has_changed(space: &Space, since: Position) -> bool {
    // A plain entry can hold up a graph in its lane, and the settings decide what a query sees.
    let matters = |event: &Event| {
        concerns_workers(event) || event.entry.lane().is_some() || event.entry.type_name() == "sys.space"
    };
    since.later_events(space).is_none_or(|mut events| events.any(matters))
}
