//! Divides a space among the routes to it, where no one route shares all that the others do. There is no I/O here.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tupled_model::entry::Entry;

use crate::map::{Map, Route};
use crate::metadata::{self, SiteId};
use crate::permit::{Bounds, Need};
use crate::settings::roots;
use crate::wire::Query;

const MOST_PARTS: usize = 256;
static UNBOUNDED: Bounds = Bounds { types: None, graphs: None, topics: None };

/// What one route is to show of a site. Two parts have a type in common only if they differ in graphs or topics.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Part {
    pub site: SiteId,
    /// A site's only part has none.
    pub bounds: Bounds,
}

pub type Parts = BTreeMap<Part, Route>;

impl From<SiteId> for Part {
    fn from(site: SiteId) -> Part {
        Part { site, bounds: Bounds::default() }
    }
}

impl Part {
    /// Tells it from the site's other parts, and from every other site.
    pub fn id(&self) -> u64 {
        if self.bounds == UNBOUNDED { self.site.0 } else { self.site.0 ^ self.bounds.digest() }
    }

    pub fn overlaps(&self, other: &Part) -> bool {
        self.site == other.site && !self.bounds.clone().within(&other.bounds).is_empty()
    }
}

impl Bounds {
    pub fn digest(&self) -> u64 {
        metadata::subject(&serde_json::to_string(self).expect("it is JSON"))
    }
}

impl Query {
    /// Each part has a caller of its own, or a request id would make its question a repeat of another part's.
    pub fn keep_to(&mut self, part: &Bounds) {
        if *part != UNBOUNDED {
            self.bounds.narrow(part);
            self.caller = format!("{:x}\x02{}", part.digest(), self.caller);
        }
    }
}

/// The routes to one site, each with what it adds to the others.
#[derive(Default)]
struct Ways(Vec<(Bounds, Route)>);

impl Ways {
    fn beyond(&self, mut bounds: Bounds) -> Option<Bounds> {
        self.0.iter().for_each(|(known, _)| bounds.leave_to(known));
        (!bounds.is_empty()).then_some(bounds)
    }

    fn give_way_to(&mut self, bounds: &Bounds) {
        self.0.iter_mut().for_each(|(known, _)| known.leave_to(bounds));
        self.0.retain(|(known, _)| !known.is_empty());
    }

    /// Gives the new way, if it adds anything.
    fn add(&mut self, bounds: Bounds, route: &[u64], session: u64) -> Option<&(Bounds, Route)> {
        let bounds = self.beyond(bounds).filter(|_| self.0.len() < MOST_PARTS)?;
        self.give_way_to(&bounds);
        self.0.push((bounds, [route, &[session]].concat()));
        self.0.last()
    }
}

impl Map {
    /// Shortest first. The links that are down between the `hoped_for` sites count as up, and as sharing everything.
    fn explore(&self, need: Need, types: &str, hoped_for: &BTreeSet<SiteId>) -> BTreeMap<SiteId, Ways> {
        let types = roots(types).all(|name| name != "*").then(|| roots(types).map(String::from).collect());
        let (wanted, here) = (Bounds { types, ..Bounds::default() }, self.own.site);
        let mut found = BTreeMap::<SiteId, Ways>::new();
        let mut frontier = VecDeque::from([(here, (wanted.clone(), Route::new()))]);
        while let Some((site, (bounds, route))) = frontier.pop_front() {
            let up = self.live_edges(site).filter(|(_, edge)| edge.permit.transit && edge.permit.allows(need));
            let up = up.map(|(session, edge)| (session, edge.peer, &edge.permit.bounds));
            let down = self.missing_at(site).filter(|peer| hoped_for.contains(peer)).map(|peer| (0, peer, &UNBOUNDED));
            for (session, peer, shared) in up.chain(down).filter(|(_, peer, _)| *peer != here) {
                let way = found.entry(peer).or_default().add(bounds.clone().within(shared), &route, session);
                frontier.extend(way.map(|way| (peer, way.clone())));
            }
        }
        for (session, edge) in
            self.live_edges(here).filter(|(_, edge)| !edge.permit.transit && edge.permit.allows(need))
        {
            let (ways, bounds) = (found.entry(edge.peer).or_default(), wanted.clone().within(&edge.permit.bounds));
            ways.give_way_to(&bounds);
            ways.add(bounds, &[], session);
        }
        found
    }

    fn missing_at(&self, site: SiteId) -> impl Iterator<Item = SiteId> {
        self.advert(site).into_iter().flat_map(|advert| &advert.missing).filter_map(|(peer, _)| *peer)
    }

    /// Together they show all that any route shares of a template's types.
    pub fn parts(&self, need: Need, types: &str) -> Parts {
        let divide = |(site, Ways(ways)): (SiteId, Ways)| {
            let is_whole = ways.len() == 1;
            let part = move |bounds| if is_whole { Part::from(site) } else { Part { site, bounds } };
            ways.into_iter().map(move |(bounds, route)| (part(bounds), route))
        };
        self.explore(need, types, &BTreeSet::new()).into_iter().flat_map(divide).collect()
    }

    /// The sites within reach that might show more if a link were up.
    pub fn partly_cut_off(&self, need: Need, types: &str, reachable: &BTreeMap<SiteId, Route>) -> Vec<SiteId> {
        let sites = reachable.keys().chain([&self.own.site]).flat_map(|site| self.missing_at(*site));
        let hoped_for = BTreeSet::from_iter(sites.filter(|peer| reachable.contains_key(peer)));
        if hoped_for.is_empty() {
            return Vec::new();
        }
        let mut actual = self.explore(need, types, &BTreeSet::new());
        let shows_more = |(site, Ways(ways)): (SiteId, Ways)| {
            let actual = actual.remove(&site).unwrap_or_default();
            ways.into_iter().any(|(bounds, _)| actual.beyond(bounds).is_some()).then_some(site)
        };
        self.explore(need, types, &hoped_for).into_iter().filter_map(shows_more).collect()
    }

    /// One by which the entry may be handed off.
    pub fn route_for(&self, to: SiteId, entry: &Entry) -> Option<Route> {
        let Ways(ways) = self.explore(Need::Give, entry.type_name(), &BTreeSet::new()).remove(&to)?;
        ways.into_iter().find(|(bounds, _)| bounds.covers(entry)).map(|(_, route)| route)
    }
}
