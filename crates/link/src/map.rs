//! A site's map of the SuperSpace, and the routes across it. There is no I/O here.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use crate::metadata::SiteId;
use crate::permit::{Need, Permit};
use crate::settings::roots;

pub const MOST_SITES: usize = 1024;
const LARGEST_ADVERT: usize = 256 << 10;
/// Two running copies of one space would otherwise outbid each other for ever.
const MOST_OUTBIDS: u32 = 16;

/// What a site says of itself, which every other passes on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Advert {
    pub site: SiteId,
    pub version: u64,
    pub name: String,
    pub edges: Vec<Edge>,
    /// Neighbours that it should have and does not. One that it has never met has only a name.
    pub missing: Vec<(Option<SiteId>, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    /// Names one connection, so that a route does not outlive a break in which messages were lost.
    pub session: u64,
    pub peer: SiteId,
    pub permit: Permit,
}

/// The sessions to cross, in order. It never visits a site twice.
pub type Route = Vec<u64>;

#[derive(Default)]
pub struct Map {
    pub own: Advert,
    pub others: BTreeMap<SiteId, Advert>,
    pub outbids: u32,
}

impl Map {
    /// A link whose token lacks `remote` is known only to its two ends.
    pub fn public_advert(&self) -> Advert {
        let edges = self.own.edges.iter().filter(|edge| edge.permit.transit).cloned().collect();
        Advert { edges, ..self.own.clone() }
    }

    pub fn all_adverts(&self) -> Vec<Advert> {
        self.others.values().cloned().chain([self.public_advert()]).collect()
    }

    /// Gives the advert that the neighbours should now hear, if this one was news.
    pub fn learn(&mut self, advert: Advert) -> Option<Advert> {
        if advert.site == self.own.site {
            // It is from an earlier run whose clock was ahead, and must be outbid.
            if advert.version <= self.own.version || self.outbids == MOST_OUTBIDS {
                return None;
            }
            (self.own.version, self.outbids) = (advert.version.saturating_add(1), self.outbids + 1);
            return Some(self.public_advert());
        }
        if !postcard::to_allocvec(&advert).is_ok_and(|bytes| bytes.len() <= LARGEST_ADVERT) {
            return None;
        }
        if self.others.len() >= MOST_SITES {
            let known = self.known();
            self.others.retain(|site, _| known.contains(site));
        }
        let is_news = match self.others.get(&advert.site) {
            Some(known) => advert.version > known.version,
            None => self.others.len() < MOST_SITES,
        };
        is_news.then(|| {
            self.others.entry(advert.site).and_modify(|known| *known = advert.clone()).or_insert(advert).clone()
        })
    }

    pub fn advert(&self, site: SiteId) -> Option<&Advert> {
        if site == self.own.site { Some(&self.own) } else { self.others.get(&site) }
    }

    /// A site's links that both ends say are up.
    pub fn live_edges(&self, site: SiteId) -> impl Iterator<Item = &Edge> {
        let confirmed = move |edge: &&Edge| {
            site == self.own.site
                || self.advert(edge.peer).is_some_and(|far| far.edges.iter().any(|back| back.session == edge.session))
        };
        self.advert(site).into_iter().flat_map(|advert| &advert.edges).filter(confirmed)
    }

    /// The shortest route to each site over links that are `usable`.
    fn spread(&self, usable: impl Fn(&Permit) -> bool) -> BTreeMap<SiteId, Route> {
        let (mut routes, mut frontier) = (BTreeMap::new(), VecDeque::from([(self.own.site, Route::new())]));
        while let Some((site, route)) = frontier.pop_front() {
            for edge in self.live_edges(site).filter(|edge| edge.permit.transit && usable(&edge.permit)) {
                if edge.peer != self.own.site && !routes.contains_key(&edge.peer) {
                    let longer = [&route[..], &[edge.session]].concat();
                    routes.insert(edge.peer, longer.clone());
                    frontier.push_back((edge.peer, longer));
                }
            }
        }
        for edge in self.own.edges.iter().filter(|edge| !edge.permit.transit && usable(&edge.permit)) {
            routes.insert(edge.peer, vec![edge.session]);
        }
        routes
    }

    pub fn reachable(&self) -> BTreeMap<SiteId, Route> {
        self.spread(|_| true)
    }

    /// Routes for a template's types. One that shares them all is preferred to a shorter one that shares some.
    pub fn routes(&self, need: Need, types: &str) -> BTreeMap<SiteId, Route> {
        let mut routes =
            self.spread(|permit| permit.allows(need) && roots(types).any(|t| permit.bounds.touches_type(t)));
        routes.extend(self.spread(|permit| permit.allows(need) && roots(types).all(|t| permit.bounds.covers_type(t))));
        routes
    }

    /// Any route will do for a hand-off, since an entry that may not cross is then refused and comes back.
    pub fn route_for_entries(&self, to: SiteId, types: &str) -> Option<Route> {
        self.routes(Need::Give, types).remove(&to).or_else(|| self.spread(|permit| permit.give).remove(&to))
    }

    pub fn is_intact(&self, route: &[u64]) -> bool {
        let step =
            |site, session: &u64| self.live_edges(site).find(|edge| edge.session == *session).map(|edge| edge.peer);
        route.iter().try_fold(self.own.site, step).is_some()
    }

    /// Every other site, by the last word from each.
    pub fn known(&self) -> BTreeSet<SiteId> {
        let (mut known, mut frontier) = (BTreeSet::from([self.own.site]), vec![self.own.site]);
        while let Some(site) = frontier.pop() {
            let Some(advert) = self.advert(site) else { continue };
            let missing = advert.missing.iter().filter_map(|(site, _)| *site);
            frontier
                .extend(advert.edges.iter().map(|edge| edge.peer).chain(missing).filter(|site| known.insert(*site)));
        }
        known.remove(&self.own.site);
        known
    }

    /// The names of links that have never led anywhere, here or at a site within reach.
    pub fn never_met(&self, reachable: &BTreeMap<SiteId, Route>) -> Vec<String> {
        let adverts = reachable.keys().filter_map(|site| self.advert(*site)).chain([&self.own]);
        let missing = adverts.flat_map(|advert| &advert.missing);
        missing.filter(|(site, _)| site.is_none()).map(|(_, name)| name.clone()).collect()
    }

    pub fn name(&self, site: SiteId) -> Option<&str> {
        let mut missing = self.others.values().flat_map(|advert| &advert.missing);
        let own_word = self.advert(site).map(|advert| &advert.name);
        own_word.or_else(|| missing.find(|(id, _)| *id == Some(site)).map(|(_, name)| name)).map(String::as_str)
    }
}
