//! What a site says of its links, and the differences by which that reaches every other.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::metadata::SiteId;
use crate::permit::Permit;

/// A neighbour that a site should have and does not. One that it has never met has only a name.
pub type Missing = (Option<SiteId>, String);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Advert {
    pub site: SiteId,
    pub version: u64,
    pub name: String,
    /// By session. That names one connection, so that a route does not outlive a break in which messages were lost.
    /// They are boxed because most sites have one, and a tree's node has room for eleven.
    pub edges: BTreeMap<u64, Box<Edge>>,
    pub missing: BTreeSet<Missing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub peer: SiteId,
    pub permit: Permit,
}

/// Turns one version of an advert into a later one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Update {
    pub site: SiteId,
    /// The version that it applies to. With none, it is the whole advert.
    pub base: Option<u64>,
    pub version: u64,
    /// Only a whole advert has one.
    pub name: String,
    pub up: Vec<(u64, Box<Edge>)>,
    pub down: Vec<u64>,
    pub lost: Vec<Missing>,
    pub found: Vec<Missing>,
}

impl Advert {
    pub fn whole(&self) -> Update {
        Update { base: None, name: self.name.clone(), ..self.since(&Advert::default()) }
    }

    /// A session's edge never changes, so only the sessions are compared.
    pub fn since(&self, old: &Advert) -> Update {
        // A link whose token lacks `remote` is known only to its two ends.
        let up = self.edges.iter().filter(|(session, edge)| edge.permit.transit && !old.edges.contains_key(session));
        let down = old.edges.iter().filter(|(session, edge)| edge.permit.transit && !self.edges.contains_key(session));
        Update {
            site: self.site,
            base: Some(old.version),
            version: self.version,
            name: String::new(),
            up: up.map(|(session, edge)| (*session, edge.clone())).collect(),
            down: down.map(|(session, _)| *session).collect(),
            lost: self.missing.difference(&old.missing).cloned().collect(),
            found: old.missing.difference(&self.missing).cloned().collect(),
        }
    }

    pub fn apply(&mut self, update: Update) {
        if update.base.is_none() {
            *self = Advert { site: update.site, name: update.name, ..Advert::default() };
        }
        self.version = update.version;
        update.down.iter().for_each(|session| _ = self.edges.remove(session));
        update.found.iter().for_each(|found| _ = self.missing.remove(found));
        self.edges.extend(update.up);
        self.missing.extend(update.lost);
    }
}

impl Update {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("an update can be encoded")
    }
}
