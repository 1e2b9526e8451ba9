//! What a site keeps in memory about its links, its neighbours and the questions and offers under way.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use arcstr::ArcStr;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;
use tupled_engine::CallerId;
use tupled_model::entry::Entry;
use tupled_model::error::{Error, refuse};
use tupled_model::token::Id;

use crate::connection::{Connection, Traffic};
use crate::error::Result;
use crate::handoff::parcel::Verdict;
use crate::map::{Map, Route};
use crate::metadata::{Peer, Private, SiteId};
use crate::settings::Settings;
use crate::wire::{Answer, Failure, Message, Report};

const MOST_HINTS: usize = 100_000;

#[derive(Default)]
pub struct State {
    pub links: BTreeMap<String, Link>,
    pub peers: BTreeMap<SiteId, Peer>,
    pub connections: BTreeMap<u64, Arc<Connection>>,
    pub traffic: HashMap<SiteId, Arc<Traffic>>,
    pub map: Map,
    pub last_question: u64,
    pub asked: HashMap<u64, Asked>,
    pub branches: HashMap<u64, Branch>,
    pub serving: HashMap<(SiteId, u64), Serving>,
    pub post: Post,
    /// Where a template, or failing that a type, last found something.
    pub hints: HashMap<u64, SiteId>,
    /// Sites that are leaving, and until when nothing is sent to them.
    pub departing: HashMap<SiteId, Instant>,
    /// When an entry of each type last left or came.
    pub moves: HashMap<ArcStr, Instant>,
}

impl State {
    /// The connection that a link of ours has made.
    pub fn connection_of(&self, link: &str) -> Option<&Arc<Connection>> {
        self.connections.values().find(|open| open.dialled && open.link == link && !open.is_closing())
    }

    pub fn is_departing(&self, site: SiteId) -> bool {
        self.departing.get(&site).is_some_and(|until| *until > Instant::now())
    }

    pub fn note_hints(&mut self, keys: [u64; 2], site: SiteId) {
        if self.hints.len() >= MOST_HINTS {
            self.hints.clear();
        }
        self.hints.extend(keys.map(|key| (key, site)));
    }

    pub fn take_asked(&mut self, from: SiteId, number: u64) -> Option<Asked> {
        self.asked.get(&number).filter(|asked| asked.to == from)?;
        self.asked.remove(&number)
    }
}

pub struct Link {
    pub entry: Entry,
    pub settings: Result<Arc<Settings>>,
    pub private: Private,
    /// Why it is not up. `None` until the first attempt has ended.
    pub problem: Option<Error>,
    /// It leads to this space itself, or where another link does.
    pub needless: bool,
    pub forward_problem: Option<String>,
    pub mirror_problem: Option<String>,
    pub tasks: Vec<AbortHandle>,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.tasks.iter().for_each(AbortHandle::abort);
    }
}

impl Link {
    pub fn is_paused(&self) -> bool {
        self.settings.as_ref().is_ok_and(|settings| settings.paused)
    }

    /// The space that it keeps as a mirror.
    pub fn mirror(&self) -> Option<&str> {
        Some(&self.settings.as_ref().ok()?.mirror.as_ref()?.0)
    }
}

/// A question of ours. Dropping it tells the asker that its route has broken.
pub struct Asked {
    pub to: SiteId,
    pub route: Route,
    /// The waiter that any entries are for.
    pub caller: Option<CallerId>,
    pub answer: oneshot::Sender<Result<Answer, Failure>>,
}

/// A question that has been spread to a neighbour. Dropping it reports the sites still awaited as out of reach.
pub struct Branch {
    pub peer: SiteId,
    pub session: u64,
    pub awaited: BTreeSet<SiteId>,
    pub reports: mpsc::UnboundedSender<Vec<Report>>,
}

impl Drop for Branch {
    fn drop(&mut self) {
        let lost = |site: &SiteId| Report::new(*site, Err(refuse!(TryAgain, "it is out of reach, or too slow")));
        if !self.awaited.is_empty() {
            _ = self.reports.send(self.awaited.iter().map(lost).collect());
        }
    }
}

/// A question of another site's. Dropping it stops the work.
pub struct Serving {
    pub session: u64,
    pub task: AbortHandle,
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub type Letter = (SiteId, Route, Message);

#[derive(Default)]
pub struct Post {
    pub verdicts: Vec<Letter>,
    pub pending: HashMap<SiteId, PendingOffers>,
    /// Entries that each site has lately sent back, and why.
    pub returns: HashMap<SiteId, BTreeMap<Id, Verdict>>,
}

/// The offers to one site that have had no verdict yet.
pub struct PendingOffers {
    /// They all go one way, so that none overtakes another. It is `None` once there are none.
    pub route: Option<Route>,
    pub heard: Instant,
}

impl Post {
    pub fn forget(&mut self, site: SiteId) {
        self.pending.remove(&site);
        self.returns.remove(&site);
    }

    pub fn is_empty(&self) -> bool {
        self.verdicts.is_empty() && self.pending.is_empty()
    }
}
