//! What keeps a matching entry from being handed out, for `explain`.

use tupled_model::access::Access;
use tupled_model::entry::{Entry, State};
use tupled_model::identity::Identity;
use tupled_model::json::Object;

use super::inputs::outstanding;
use super::readers::Bookmark;
use crate::draft::Draft;
use crate::gates::{Closure, Gate};

pub(super) const OBSTACLES: [&str; 9] =
    ["delayed", "claimed", "dead", "moving", "needs", "lane", "limit", "routed", "read"];

/// Of an entry's needs, or of a limit's holders.
const MOST_SHOWN: usize = 10;

pub(super) fn obstacle(draft: &Draft, entry: &Entry, caller: Option<&Identity>) -> Option<&'static str> {
    match entry.state() {
        State::Ready if entry.status().locked => Some("claimed"),
        State::Ready if !draft.store().lane_lets_through(entry) => Some("lane"),
        State::Ready if closed_gate(draft, entry).is_some() => Some("limit"),
        State::Ready => (!entry.reaches(caller)).then_some("routed"),
        State::Blocked => Some("needs"),
        state => Some(state.name()),
    }
}

/// A reader gets whatever has joined its line, even if that is held or held back.
pub(super) fn obstacle_to_reader(reader: &Bookmark, entry: &Entry, caller: Option<&Identity>) -> Option<&'static str> {
    match entry.reader_position() {
        None if entry.state() == State::Blocked => Some("needs"),
        None if entry.state() == State::Dead => Some("dead"),
        None => Some("delayed"),
        Some(_) if !entry.reaches(caller) => Some("routed"),
        Some(position) => reader.is_past(position).then_some("read"),
    }
}

pub(crate) fn closed_gate(draft: &Draft, entry: &Entry) -> Option<(Gate, Closure)> {
    let gates = draft.store().gates()?;
    gates.limits.gates_of(entry).into_iter().find_map(|gate| Some((gate, gates.closure(gate, draft.now().time)?)))
}

/// Names the need, lane or limit in an entry's way, and the entries that it waits for, as far as the token may read them.
pub(super) fn describe(draft: &Draft, entry: &Entry, obstacle: &str, access: &Access, out: &mut Vec<u8>) {
    let (store, now, mut shown) = (draft.store(), draft.now(), Object::new(out));
    shown.word("id", entry.id.spelled()).word("obstacle", obstacle);
    let others: Vec<&Entry> = match (obstacle, closed_gate(draft, entry).zip(store.gates())) {
        ("needs", _) => outstanding(draft, entry).take(MOST_SHOWN).collect(),
        ("limit", Some(((gate, closure), gates))) => {
            let name = gates.limits.of(gate).filter(|_| access.covers_type("sys.limit")).map(|limit| &*limit.name);
            shown.optional("limit", name);
            match closure {
                Closure::Paused => shown.word("reason", "paused"),
                Closure::Running => shown.word("reason", "running"),
                Closure::RateUntil(time) => {
                    shown.word("reason", "rate").word("time_left", now.time.until(time).to_string())
                }
            };
            gates
                .holders(gate)
                .filter(|_| closure == Closure::Running)
                .filter_map(|id| store.get(id))
                .take(MOST_SHOWN)
                .collect()
        }
        _ => {
            shown.optional("lane", entry.lane());
            store
                .lane_heads(entry.lane().unwrap_or_default())
                .filter(|head| head.id != entry.id)
                .take(MOST_SHOWN)
                .collect()
        }
    };
    shown.array("waits_for", others.into_iter().filter(|other| other.is_open_to(access)), |other, out| {
        let (status, mut shown) = (other.status(), Object::new(out));
        shown.word("id", other.id.spelled()).word("type", other.type_name()).word("state", status.state.name());
        if let Some(claim) = &status.claim {
            shown.optional_raw("holder", status.holder.as_ref().map(Identity::text));
            shown.word("time_left", now.time.until(claim.until).to_string());
        } else if status.state == State::Delayed {
            shown.word("time_left", now.time.until(status.ready_at).to_string());
        }
    });
}
