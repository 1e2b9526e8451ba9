//! What a site says of its links, and the differences by which that reaches every other.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::metadata::SiteId;
use crate::permit::Permit;

/// A neighbour that a site should have and does not. One that it has never met has only a name.
pub type Missing = (Option<SiteId>, String);

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Advert {
    pub site: SiteId,
    pub version: u64,
    pub name: String,
    /// By session. That names one connection, so that a route does not outlive a break in which messages were lost.
    pub edges: BTreeMap<u64, Edge>,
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
    pub up: Vec<(u64, Edge)>,
    pub down: Vec<u64>,
    pub lost: Vec<Missing>,
    pub found: Vec<Missing>,
}

impl Advert {
    /// A link whose token lacks `remote` is known only to its two ends.
    fn public_edges(&self) -> impl Iterator<Item = (&u64, &Edge)> {
        self.edges.iter().filter(|(_, edge)| edge.permit.transit)
    }

    pub fn whole(&self) -> Update {
        Update { base: None, name: self.name.clone(), ..self.since(&Advert::default()) }
    }

    /// A session's edge never changes, so only the sessions are compared.
    pub fn since(&self, old: &Advert) -> Update {
        let up = self.public_edges().filter(|(session, _)| !old.edges.contains_key(session));
        Update {
            site: self.site,
            base: Some(old.version),
            version: self.version,
            name: String::new(),
            up: up.map(|(session, edge)| (*session, edge.clone())).collect(),
            down: old.public_edges().map(|(session, _)| *session).filter(|old| !self.edges.contains_key(old)).collect(),
            lost: self.missing.difference(&old.missing).cloned().collect(),
            found: old.missing.difference(&self.missing).cloned().collect(),
        }
    }

    pub fn apply(&mut self, update: &Update) {
        if update.base.is_none() {
            *self = Advert { site: update.site, name: update.name.clone(), ..Advert::default() };
        }
        self.version = update.version;
        update.down.iter().for_each(|session| _ = self.edges.remove(session));
        update.found.iter().for_each(|found| _ = self.missing.remove(found));
        self.edges.extend(update.up.iter().cloned());
        self.missing.extend(update.lost.iter().cloned());
    }
}

impl Update {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("an update can be encoded")
    }

    pub fn decode_all(mut news: &[u8]) -> Option<Vec<Update>> {
        let mut updates = Vec::new();
        while !news.is_empty() {
            let (update, rest) = postcard::take_from_bytes(news).ok()?;
            updates.push(update);
            news = rest;
        }
        Some(updates)
    }
}

/// Its bytes in a message.
pub fn encoded_len(value: &impl Serialize) -> usize {
    postcard::serialize_with_flavor(value, postcard::ser_flavors::Size::default()).unwrap_or(usize::MAX)
}
