//! Responses as JSON, the same on every interface. `now` is needed only for its skew.

use crate::entry::Entry;
use crate::json::{Object, write_array, write_string};
use crate::response::{Count, Effect, Events, Followed, Page, Response, Written};
use crate::time::{Now, Time};

impl Response {
    #[inline]
    pub fn render(&self, now: Now, out: &mut Vec<u8>) {
        match self {
            Response::Ok => out.extend_from_slice(br#"{"ok":true}"#),
            Response::Again => out.extend_from_slice(br#"{"ok":true,"again":true}"#),
            Response::Written(written) => written.render(out),
            Response::Expired => out.extend_from_slice(br#"{"expired":true}"#),
            Response::Entry(entry) | Response::Taken(entry) | Response::Claimed(entry, _) => {
                let mut object = Object::new(out);
                entry.render_members(now, &mut object);
                if let Some(claim) = self.claim() {
                    object.word("claim", claim.spelled()).integer("fence", claim.fence);
                }
            }
            Response::Many(parts) => write_array(parts, out, |part, out| part.render(now, out)),
            Response::LeaseUntil(time) => _ = Object::new(out).time("lease_until", now, *time),
            Response::State(state) => _ = Object::new(out).word("state", state.name()),
            Response::Txn(txn) => _ = Object::new(out).word("txn", txn.spelled()),
            Response::Page(page) => page.render(now, out),
            Response::Count(count) => count.render(out),
            Response::Events(events) => events.render(now, out),
            Response::Json(json) => out.extend_from_slice(json.as_bytes()),
        }
    }

    pub fn to_json(&self, now: Now) -> Vec<u8> {
        let mut out = Vec::with_capacity(256);
        self.render(now, &mut out);
        out
    }
}

impl Written {
    #[inline]
    fn render(&self, out: &mut Vec<u8>) {
        let mut object = Object::new(out);
        object.word("id", self.id.spelled()).integer("version", self.version).optional("graph", self.graph.as_deref());
        match self.effect {
            Effect::Stored => &mut object,
            Effect::Consumed => object.raw("consumed", "true"),
            Effect::Kept => object.raw("kept", "true"),
            Effect::KeptDead => object.raw("kept", "true").word("state", "dead"),
        };
    }
}

impl Page {
    fn render(&self, now: Now, out: &mut Vec<u8>) {
        let mut object = Object::new(out);
        object.array("entries", &self.entries, |entry, out| entry.render(now, out));
        match &self.next {
            Some(next) => object.string("next", next),
            None => object.raw("next", "null"),
        };
        render_unreachable(&self.unreachable, &mut object);
    }
}

impl Count {
    /// Its groups, in the order that they are shown.
    pub fn largest_first(&self) -> Vec<(Option<&str>, usize)> {
        let mut groups: Vec<_> =
            self.groups.iter().flatten().map(|(value, count)| (value.as_deref(), *count)).collect();
        groups.sort_unstable_by_key(|&(value, count)| (std::cmp::Reverse(count), value));
        groups
    }

    fn render(&self, out: &mut Vec<u8>) {
        let mut object = Object::new(out);
        object.integer("count", self.count);
        if self.groups.is_some() {
            object.array("groups", self.largest_first(), |(value, count), out| {
                Object::new(out).optional_raw("value", value).integer("count", count);
            });
        }
        render_unreachable(&self.unreachable, &mut object);
    }
}

fn render_unreachable(names: &Option<Vec<String>>, object: &mut Object<'_>) {
    if let Some(names) = names {
        object.array("unreachable", names, |name, out| write_string(name, out));
    }
}

impl Events {
    fn render(&self, now: Now, out: &mut Vec<u8>) {
        let mut object = Object::new(out);
        object.array("events", &self.events, |event, out| event.render(now, out)).word("cursor", self.cursor.spelled());
    }
}

impl Followed {
    fn render(&self, now: Now, out: &mut Vec<u8>) {
        let mut object = Object::new(out);
        object.word("event", self.name()).time("at", now, self.at);
        if let Some(entry) = &self.entry {
            entry.render_members(now, &mut object.object("entry"));
        }
        object.optional_raw("matches", (!self.matches).then_some("false"));
        if let Some(cursor) = self.cursor {
            object.word("cursor", cursor.spelled());
        }
    }
}

impl Entry {
    pub fn render_members(&self, now: Now, object: &mut Object<'_>) {
        let (status, labels) = (self.status(), self.labels());
        object.word("id", self.id.spelled()).word("type", &labels.type_name).raw("data", self.data());
        if self.is_plain() {
            // Constants are copied without a call.
            object.word("state", "ready").raw("version", "1").time("written_at", now, self.written_at);
            return;
        }
        object.word("state", status.state.name()).integer("version", status.version);
        object.time("written_at", now, self.written_at).optional("key", self.key());
        if status.priority != 0 {
            object.integer("priority", status.priority);
        }
        object.optional("lane", self.lane());
        if status.ready_at != Time(0) {
            object.time("ready_at", now, status.ready_at);
        }
        if self.expires_at() != Time::NEVER {
            object.time("expires_at", now, self.expires_at());
        }
        if status.attempts > 0 {
            object.integer("attempts", status.attempts);
        }
        if let Some(most) = labels.max_attempts {
            object.integer("max_attempts", most);
        }
        object.optional("error", status.error.as_deref());
        for (name, identity) in [("from", &labels.from), ("to", &labels.to), ("holder", &status.holder)] {
            object.optional_raw(name, identity.as_ref().map(|identity| identity.text()));
        }
        if let Some(claim) = &status.claim {
            object.time("lease_until", now, claim.until);
        }
        object.optional("origin", labels.origin.as_deref());
        if let Some(graph) = &labels.graph {
            object.string("graph", &graph.iri).string("rdf", &graph.rdf);
        }
    }
}
