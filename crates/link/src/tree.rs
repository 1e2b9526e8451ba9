//! The routes to many sites, joined where they begin alike, so that a question crosses each link once.

use serde::{Deserialize, Serialize};

use crate::map::Route;
use crate::metadata::SiteId;

/// A site on the way. A tree is a list of these, each followed by those beyond it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    /// How many links lie before the one that leads here.
    pub depth: usize,
    pub session: u64,
    /// `None` if it only passes the question on.
    pub asked: Option<Addressee>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Addressee {
    pub site: SiteId,
    /// Options that are added to the command for this site alone.
    pub words: Vec<String>,
}

impl From<SiteId> for Addressee {
    fn from(site: SiteId) -> Addressee {
        Addressee { site, words: Vec::new() }
    }
}

pub fn join(routes: impl IntoIterator<Item = (impl Into<Addressee>, Route)>) -> Vec<Stop> {
    let mut routes = Vec::from_iter(routes);
    routes.sort_unstable_by(|(_, one), (_, other)| one.cmp(other));
    let (mut stops, mut last) = (Vec::new(), Route::new());
    for (addressee, route) in routes {
        let shared = route.iter().zip(&last).take_while(|(one, other)| one == other).count();
        stops.extend((shared..route.len()).map(|depth| Stop { depth, session: route[depth], asked: None }));
        if let Some(end) = stops.last_mut() {
            end.asked = Some(addressee.into());
        }
        last = route;
    }
    stops
}

/// Splits them by the neighbour that they lie beyond, which comes first in each part.
pub fn branches(stops: &[Stop]) -> impl Iterator<Item = &[Stop]> {
    let top = stops.first().map_or(0, |first| first.depth);
    stops.chunk_by(move |_, next| next.depth > top)
}

pub fn sites(stops: &[Stop]) -> impl Iterator<Item = SiteId> {
    stops.iter().filter_map(|stop| Some(stop.asked.as_ref()?.site))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_that_many_routes_share_is_crossed_once() {
        let routes = [(1, vec![7, 8, 9]), (2, vec![5]), (3, vec![7]), (4, vec![7, 8, 6])];
        let stops = join(routes.map(|(site, route)| (SiteId(site), route)));
        assert_eq!(Vec::from_iter(stops.iter().map(|stop| stop.session)), [5, 7, 8, 6, 9]);
        let parts = Vec::from_iter(branches(&stops).map(|part| Vec::from_iter(sites(part).map(|site| site.0))));
        assert_eq!(parts, [vec![2], vec![3, 4, 1]]);
        assert_eq!(branches(&stops[3..]).count(), 2);
    }
}
