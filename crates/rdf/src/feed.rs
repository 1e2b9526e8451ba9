//! Brings a worker's copy of a space up to date, from the space's history or else from its entries.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use arcstr::ArcStr;
use tupled_engine::{DefaultGraph, Event, Space};
use tupled_hub::Hub;
use tupled_model::entry::{Entry, State};
use tupled_model::error::Error;
use tupled_model::event::EventKind;
use tupled_model::json::Json;
use tupled_model::template::Template;
use tupled_model::time::{Now, Time};
use tupled_model::token::Id;

use crate::message::{Change, Head, Order};
use crate::position::Position;
use crate::process::{Followed, Worker};

const EVENTS_A_SLICE: usize = 4096;
const BYTES_A_FRAME: usize = 1 << 20;

static MAY_BE_INDEXED: LazyLock<Template> =
    LazyLock::new(|| Template::parse("*,sys.mapping", "{}", &Default::default()).expect("it is well formed"));

/// The state of a space that a task saw, beyond its graphs.
#[derive(Debug, Default)]
pub struct Seen {
    pub position: Position,
    pub hidden: Vec<u64>,
    /// Some transaction holds an entry, whose return no event will announce.
    pub has_hidden: bool,
    pub union: bool,
    pub mediation: bool,
    departure: Option<Time>,
}

impl Seen {
    /// How many milliseconds ago a graph last moved to another space.
    pub fn departure(&self, now: Now) -> Option<u64> {
        self.departure.map(|at| now.time.0.saturating_sub(at.0))
    }
}

pub fn hidden_graphs(space: &Space) -> Vec<u64> {
    let mut ids: Vec<_> = space.hidden().filter(|entry| entry.iri().is_some()).map(|entry| entry.id.0).collect();
    ids.sort_unstable();
    ids
}

/// Whether a worker has to know of this event.
pub fn concerns_workers(event: &Event) -> bool {
    is_indexed(&event.entry) || event.before.as_deref().is_some_and(is_indexed)
}

fn departure_in(event: &Event) -> Option<Time> {
    (event.kind == EventKind::Moved && event.entry.iri().is_some()).then_some(event.at)
}

fn is_indexed(entry: &Entry) -> bool {
    entry.iri().is_some() || entry.type_name() == "sys.mapping"
}

/// The latest state of each entry that has changed, gathered a slice at a time.
#[derive(Default)]
struct Backlog {
    position: Option<Position>,
    /// While every entry is being listed, the last one seen.
    listing: Option<Id>,
    reset: bool,
    departure: Option<Time>,
    entries: BTreeMap<Id, Option<Entry>>,
}

impl Backlog {
    /// `Some` once it has reached the present.
    fn gather(&mut self, space: &mut Space, now: Now) -> Option<Seen> {
        let current = space.is_current(now);
        if let Some(after) = &mut self.listing {
            let note = |entry: &Entry| {
                if is_indexed(entry) {
                    self.entries.insert(entry.id, Some(entry.clone()));
                }
                ControlFlow::Continue(())
            };
            if !space.walk_slice(&MAY_BE_INDEXED, None, after, note) {
                return None;
            }
            self.listing = None;
        }
        let end = Position::end_of(space);
        let Some((from, events)) = self.position.and_then(|from| Some((from, from.later_events(space)?))) else {
            let kept = space.history().kept();
            let latest = space.history().since(kept.start.max(kept.end.saturating_sub(EVENTS_A_SLICE as u64)));
            let departure = latest.into_iter().flatten().filter_map(departure_in).last();
            *self =
                Backlog { position: Some(end), listing: Some(Id(0)), reset: true, departure, entries: BTreeMap::new() };
            return None;
        };
        let mut position = end;
        position.event = from.event;
        for event in events.take(EVENTS_A_SLICE) {
            position.event += 1;
            if concerns_workers(event) {
                self.entries.insert(event.entry.id, (!event.kind.removes()).then(|| event.entry.clone()));
                self.departure = departure_in(event).or(self.departure);
            }
        }
        self.position = Some(position);
        (position == end && current).then(|| Seen {
            position,
            hidden: hidden_graphs(space),
            has_hidden: space.hidden().next().is_some(),
            union: space.settings().default_graph == DefaultGraph::Union,
            mediation: space.settings().mediation,
            departure: self.departure,
        })
    }
}

/// Once it returns, the worker has every change made before it was called. They may not be durable yet.
pub async fn catch_up(worker: &mut Worker, hub: &Hub, space: &str) -> Result<Seen, Error> {
    let known = worker.spaces.remove(space);
    let (position, departure) = (known.map(|known| known.position), known.and_then(|known| known.departure));
    let mut backlog = Backlog { position, departure, ..Backlog::default() };
    let seen = loop {
        match hub.with_space(space, |space, now| backlog.gather(space, now))?.0 {
            Some(seen) => break seen,
            None => tokio::task::yield_now().await,
        }
    };
    let (mut size, mut reset) = (known.map_or(0, |known| known.size), backlog.reset);
    let mut pending = backlog.entries.into_iter().map(|(id, entry)| describe(id, entry.as_ref())).peekable();
    while reset || pending.peek().is_some() {
        let (mut changes, mut texts, mut bytes) = (Vec::new(), Vec::new(), 0);
        while let Some((change, text)) = pending.next_if(|_| bytes < BYTES_A_FRAME) {
            bytes += text.len() + size_of::<Change>();
            changes.push(change);
            texts.push(text);
        }
        let order = Order::Follow { space: space.into(), reset: std::mem::take(&mut reset), changes };
        size = worker.ask(&order, &texts, std::future::pending()).await?.0.size;
    }
    worker.spaces.insert(space.into(), Followed { position: seen.position, size, departure: seen.departure });
    worker.largest_size = worker.largest_size.max(size);
    Ok(seen)
}

fn describe(id: Id, entry: Option<&Entry>) -> (Change, ArcStr) {
    let gone = (Change::Gone(id.0), ArcStr::new());
    let Some(entry) = entry else { return gone };
    let status = entry.status();
    // No event tells of the start of a move, so a worker that learns of one must see what the others still do.
    let ready = entry.state() == State::Ready || (entry.state() == State::Moving && status.ready_at == Time(0));
    if let Some(graph) = &entry.labels().graph {
        let place = status.place.issued().unwrap_or(id.0);
        let (iri, type_name) = (graph.iri.to_string(), entry.type_name().to_string());
        let head =
            Head { id: id.0, version: status.version, iri, type_name, ready, rank: (Reverse(status.priority), place) };
        return (Change::Graph(head), graph.rdf.clone());
    }
    let construct = Json::new(entry.data()).field("construct").and_then(Json::string);
    construct.filter(|_| ready && entry.type_name() == "sys.mapping").map_or(gone, |construct| {
        let name = entry.key().unwrap_or_default().into();
        (Change::Mapping { id: id.0, name }, construct.as_ref().into())
    })
}
