//! A site's links and its map, as `link list` and the dashboard show them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};
use tupled_model::error::Code;

use crate::connection::{Connection, Traffic};
use crate::metadata::SiteId;
use crate::site::{PAUSED, Site};
use crate::state::{Link, State};

const IMPORTED: &str = "paused, because it was imported, and would send this copy's entries where the original's go; \
    remove it, or run `tupled link confirm`";

pub fn unlinked() -> Value {
    json!({"paused": false, "links": [], "spaces": []})
}

impl Site {
    pub fn report(&self) -> Value {
        let moving: BTreeMap<SiteId, usize> = self.outbox.lock().loads().filter(|(_, load)| *load > 0).collect();
        let state = self.state.lock();
        let dialled = state.links.iter().map(|(name, link)| self.describe_link(&state, name, link));
        let guests = state.peers.iter().filter(|(_, peer)| peer.guest.is_some()).map(|(id, _)| {
            let open = state.connections.values().find(|open| !open.dialled && open.peer == *id);
            let health = match open {
                Some(_) => ("up", None),
                None if self.is_paused() => ("paused", Some(PAUSED.into())),
                None => ("down", Some("it is the side that dials, and is not connected".into())),
            };
            describe(&state, (&state.own_name_of(*id), "in"), Some(*id), open.map(|open| &**open), health)
        });
        let links: Vec<Value> = dialled.chain(guests).collect();

        let reachable = state.map.reachable();
        let others: BTreeSet<SiteId> = state.map.known().into_iter().chain(moving.keys().copied()).collect();
        let space = |site: SiteId| {
            let (here, route) = (site == self.id(), reachable.get(&site));
            let advert = state.map.advert(site);
            let heard = advert.iter().flat_map(|advert| {
                advert.edges.values().map(|edge| edge.peer).chain(advert.missing.iter().filter_map(|(site, _)| *site))
            });
            let is_up =
                |peer| (here || route.is_some()) && state.map.live_edges(site).any(|(_, edge)| edge.peer == peer);
            let neighbours = heard.collect::<BTreeSet<_>>().into_iter();
            without_nulls(json!({
                "id": site.to_string(),
                "name": if here { self.card.name.clone() } else { state.name_of(site) },
                "state": if here { "here" } else if route.is_some() { "reachable" } else { "unreachable" },
                "hops": route.map(Vec::len).or(here.then_some(0)),
                "moving": moving.get(&site).unwrap_or(&0),
                "neighbours": Vec::from_iter(neighbours.map(|peer| json!({"id": peer.to_string(), "up": is_up(peer)}))),
            }))
        };
        let spaces: Vec<Value> = [self.id()].into_iter().chain(others).map(space).collect();
        let paused = self.is_paused() || state.links.values().any(Link::is_paused);
        json!({"id": self.id().to_string(), "paused": paused, "links": links, "spaces": spaces})
    }

    fn describe_link(&self, state: &State, name: &str, link: &Link) -> Value {
        let open = state.connection_of(name);
        let health = match (open, &link.problem) {
            (Some(open), _) => {
                let mutual = state.connections.values().any(|other| !other.dialled && other.peer == open.peer);
                let duplicate = "it is a duplicate of the other side's link to here; both work, and one is enough";
                let problem = link.forward_problem.clone().or(link.mirror_problem.clone());
                ("up", problem.or(mutual.then(|| duplicate.into())))
            }
            _ if self.is_paused() => ("paused", Some(PAUSED.into())),
            _ if link.is_paused() => ("paused", Some(IMPORTED.into())),
            (_, None) => ("connecting", None),
            (_, Some(error)) => {
                let passing = matches!(error.code, Code::TryAgain | Code::InDoubt);
                (if passing { "down" } else { "refused" }, Some(error.message.clone()))
            }
        };
        let peer = link.private.peer.filter(|_| !link.needless);
        let mut described = describe(state, (name, "out"), peer, open.map(|open| &**open), health);
        described["url"] = json!(link.private.url);
        described
    }
}

fn describe(
    state: &State,
    (name, direction): (&str, &str),
    peer: Option<SiteId>,
    open: Option<&Connection>,
    (health, problem): (&str, Option<String>),
) -> Value {
    let none = Traffic::default();
    let traffic = peer.and_then(|peer| state.traffic.get(&peer)).map_or(&none, |traffic| traffic);
    let round_trip = open.map(|open| open.round_trip.load(Relaxed)).filter(|micros| *micros > 0);
    without_nulls(json!({
        "name": name,
        "direction": direction,
        "state": health,
        "problem": problem,
        "space": peer.map(|peer| peer.to_string()),
        "round_trip_ms": round_trip.map(|micros| micros as f64 / 1000.0),
        "share": open.and_then(|open| open.permit.bounds.types.as_ref()),
        "sent": {
            "entries": traffic.entries_out.load(Relaxed),
            "messages": traffic.messages_out.load(Relaxed),
            "bytes": traffic.bytes_out.load(Relaxed),
        },
        "received": {
            "entries": traffic.entries_in.load(Relaxed),
            "messages": traffic.messages_in.load(Relaxed),
            "bytes": traffic.bytes_in.load(Relaxed),
        },
    }))
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}
