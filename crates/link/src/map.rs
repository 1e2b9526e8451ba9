//! A site's map of the SuperSpace, and the routes across it. There is no I/O here.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::advert::{Advert, Edge, Update};
use crate::metadata::SiteId;
use crate::permit::{Bounds, Need, Permit};

pub const MOST_SITES: usize = 1024;
const LARGEST_ADVERT: usize = 256 << 10;
/// Two running copies of one space would otherwise outbid each other for ever.
const MOST_OUTBIDS: u32 = 16;

/// The sessions to cross, in order. It never visits a site twice.
pub type Route = Vec<u64>;

#[derive(Default)]
pub struct Map {
    pub own: Advert,
    pub others: BTreeMap<SiteId, Advert>,
    /// For each of the others, no less than its size.
    sizes: BTreeMap<SiteId, usize>,
    outbids: u32,
}

/// What came of an update.
#[derive(Debug, PartialEq)]
pub enum Learnt {
    Nothing,
    /// The other neighbours should hear it.
    News,
    /// It was about this site, whose own advert has a higher version now. Every neighbour should hear that.
    Outbid,
    /// It builds on a version that this site lacks, having had no room for it.
    Gap,
}

impl Map {
    pub fn new(own: Advert) -> Map {
        Map { own, ..Map::default() }
    }

    pub fn adverts(&self) -> impl Iterator<Item = &Advert> {
        self.others.values().chain([&self.own])
    }

    /// `bytes` is the update's size as it came.
    pub fn learn(&mut self, update: Update, bytes: usize) -> Learnt {
        let held = self.advert(update.site).map(|advert| advert.version);
        if held >= Some(update.version) || (update.site == self.own.site && self.outbids == MOST_OUTBIDS) {
            return Learnt::Nothing;
        } else if update.site == self.own.site {
            // It is from an earlier run whose clock was ahead.
            (self.own.version, self.outbids) = (update.version.saturating_add(1), self.outbids + 1);
            return Learnt::Outbid;
        } else if update.base.is_some() && update.base != held {
            return Learnt::Gap;
        }
        if held.is_none() && self.others.len() >= MOST_SITES {
            let known = self.known();
            self.others.retain(|site, _| known.contains(site));
            self.sizes.retain(|site, _| known.contains(site));
        }
        let mut size = bytes.saturating_add(update.base.map_or(0, |_| self.sizes[&update.site]));
        if size > LARGEST_ADVERT && update.base.is_some() {
            // The sum counts what has been removed too.
            let mut advert = self.others[&update.site].clone();
            advert.apply(update.clone());
            size = advert.whole().encode().len();
        }
        if size > LARGEST_ADVERT || (held.is_none() && self.others.len() >= MOST_SITES) {
            return Learnt::Nothing;
        }
        self.sizes.insert(update.site, size);
        self.others.entry(update.site).or_default().apply(update);
        Learnt::News
    }

    pub fn advert(&self, site: SiteId) -> Option<&Advert> {
        if site == self.own.site { Some(&self.own) } else { self.others.get(&site) }
    }

    fn is_live(&self, site: SiteId, session: u64, edge: &Edge) -> bool {
        site == self.own.site || self.advert(edge.peer).is_some_and(|far| far.edges.contains_key(&session))
    }

    /// A site's links that both ends say are up, with their sessions.
    pub fn live_edges(&self, site: SiteId) -> impl Iterator<Item = (u64, &Edge)> {
        let edges = self.advert(site).into_iter().flat_map(|advert| &advert.edges);
        edges
            .map(|(session, edge)| (*session, &**edge))
            .filter(move |(session, edge)| self.is_live(site, *session, edge))
    }

    /// The shortest route to each site over links that allow this, whatever they share.
    pub fn routes(&self, need: Need) -> BTreeMap<SiteId, Route> {
        let usable = |permit: &Permit| permit.allows(need);
        let (mut routes, mut frontier) = (BTreeMap::new(), VecDeque::from([(self.own.site, Route::new())]));
        while let Some((site, route)) = frontier.pop_front() {
            for (session, edge) in self.live_edges(site).filter(|(_, edge)| edge.permit.transit && usable(&edge.permit))
            {
                if edge.peer != self.own.site && !routes.contains_key(&edge.peer) {
                    let longer = [&route[..], &[session]].concat();
                    routes.insert(edge.peer, longer.clone());
                    frontier.push_back((edge.peer, longer));
                }
            }
        }
        for (session, edge) in
            self.live_edges(self.own.site).filter(|(_, edge)| !edge.permit.transit && usable(&edge.permit))
        {
            routes.insert(edge.peer, vec![session]);
        }
        routes
    }

    pub fn reachable(&self) -> BTreeMap<SiteId, Route> {
        self.routes(Need::Nothing)
    }

    pub fn is_intact(&self, route: &[u64]) -> bool {
        let step = |site, session: &u64| {
            let edge = self.advert(site)?.edges.get(session)?;
            self.is_live(site, *session, edge).then_some(edge.peer)
        };
        route.iter().try_fold(self.own.site, step).is_some()
    }

    /// What each link of a route lets through.
    pub fn permits(&self, route: &[u64]) -> Vec<&Permit> {
        let edges = route.iter().scan(self.own.site, |site, session| {
            self.advert(*site)?.edges.get(session).inspect(|edge| *site = edge.peer)
        });
        edges.map(|edge| &edge.permit).collect()
    }

    /// What all of them do.
    pub fn bounds(&self, route: &[u64]) -> Bounds {
        self.permits(route).into_iter().fold(Bounds::default(), |bounds, permit| bounds.within(&permit.bounds))
    }

    /// Roughly the bytes of memory in use.
    pub fn weight(&self) -> usize {
        /// For an advert's place in the two maps, and the first node of each of its own.
        const FIXED: usize = 512;
        let of_advert = |advert: &Advert| {
            let edges = advert.edges.values().map(|edge| size_of::<Edge>() + 32 + edge.permit.bounds.weight());
            let missing = advert.missing.iter().map(|(_, name)| 64 + name.len());
            FIXED + advert.name.len() + edges.chain(missing).sum::<usize>()
        };
        self.adverts().map(of_advert).sum()
    }

    /// Every other site, by the last word from each.
    pub fn known(&self) -> BTreeSet<SiteId> {
        let (mut known, mut frontier) = (BTreeSet::from([self.own.site]), vec![self.own.site]);
        while let Some(site) = frontier.pop() {
            let Some(advert) = self.advert(site) else { continue };
            let missing = advert.missing.iter().filter_map(|(site, _)| *site);
            frontier
                .extend(advert.edges.values().map(|edge| edge.peer).chain(missing).filter(|site| known.insert(*site)));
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

#[cfg(test)]
mod tests {
    use tupled_model::access::Access;

    use super::*;

    const HUB: SiteId = SiteId(1);

    fn learn(map: &mut Map, update: &Update) -> Learnt {
        map.learn(update.clone(), update.encode().len())
    }

    /// The hub's advert, with a link for each of these sessions.
    fn hub(version: u64, sessions: std::ops::Range<u64>) -> Advert {
        let edge =
            |session| (session, Edge { peer: SiteId(session), permit: Permit::of(Access::full(), None, false) }.into());
        let missing = BTreeSet::from([(None, format!("link {version}"))]);
        Advert { site: HUB, version, name: "hub".into(), edges: sessions.map(edge).collect(), missing }
    }

    #[test]
    fn differences_stay_small_and_keep_a_map_exact_however_many_there_are() {
        let (mut map, mut old) = (Map::default(), hub(1, 1..101));
        assert_eq!(learn(&mut map, &old.whole()), Learnt::News);
        for version in 2..100 {
            let mut new = hub(version, version..version + 100);
            new.missing.insert((None, version.to_string().repeat(4000)));
            let update = new.since(&old);
            assert_eq!((update.up.len(), update.down.len()), (1, 1));
            assert_eq!([learn(&mut map, &update), learn(&mut map, &update)], [Learnt::News, Learnt::Nothing]);
            assert_eq!(map.advert(HUB), Some(&new));
            old = new;
        }
    }

    #[test]
    fn a_difference_from_a_version_that_was_too_large_is_a_gap_which_the_whole_advert_fills() {
        let (mut map, first, mut huge, last) = (Map::default(), hub(1, 1..3), hub(2, 1..4), hub(3, 2..5));
        huge.missing.insert((None, "x".repeat(LARGEST_ADVERT)));
        let updates = [first.whole(), huge.since(&first), last.since(&huge), last.whole()];
        assert_eq!(
            updates.map(|update| learn(&mut map, &update)),
            [Learnt::News, Learnt::Nothing, Learnt::Gap, Learnt::News]
        );
        assert_eq!(map.advert(HUB), Some(&last));
    }
}
