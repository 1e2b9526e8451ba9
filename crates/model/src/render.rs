//! Responses as JSON, the same on every interface. `now` is needed only for its skew.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::entry::Entry;
use crate::json::{Object, write_array, write_string, write_word};
use crate::response::{Count, Effect, Events, Followed, Page, Response, Written};
use crate::time::{Now, Span, Time};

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
                self.render_claim(&mut object);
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

    #[inline]
    fn render_claim(&self, object: &mut Object<'_>) {
        if let Some(claim) = self.claim() {
            object.word("claim", claim.spelled()).integer("fence", claim.fence);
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
            Effect::KeptDone => object.raw("kept", "true").word("state", "done"),
        };
    }
}

impl Page {
    fn render(&self, now: Now, out: &mut Vec<u8>) {
        let (mut object, mut spaces) = (Object::new(out), self.spaces.iter());
        object.array("entries", &self.entries, |listed, out| match listed.entry() {
            Some(entry) => {
                let mut object = Object::new(out);
                entry.render_listed(now, self.bodies, &mut object);
                listed.render_claim(&mut object);
                object.optional("space", spaces.next().map(|name| name.as_str()));
            }
            None => listed.render(now, out),
        });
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
        object
            .array("events", &self.events, |event, out| event.render(now, self.bodies, out))
            .word("cursor", self.cursor.spelled());
    }
}

impl Followed {
    /// All but its cursor.
    pub fn render_members(&self, now: Now, bodies: bool, object: &mut Object<'_>) {
        object.word("event", self.name()).time("at", now, self.at);
        if let Some(entry) = &self.entry {
            entry.render_listed(now, bodies, &mut object.object("entry"));
        }
        object.optional_raw("matches", (!self.matches).then_some("false"));
    }

    fn render(&self, now: Now, bodies: bool, out: &mut Vec<u8>) {
        let mut object = Object::new(out);
        self.render_members(now, bodies, &mut object);
        if let Some(cursor) = self.cursor {
            object.word("cursor", cursor.spelled());
        }
    }
}

impl Entry {
    #[inline]
    pub fn render_members(&self, now: Now, object: &mut Object<'_>) {
        self.render_listed(now, true, object);
    }

    /// Without `with_body`, it gives only the body's size.
    pub fn render_listed(&self, now: Now, with_body: bool, object: &mut Object<'_>) {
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
        if status.run.is_some() {
            self.render_run(now, object);
        }
        if labels.job.is_some() {
            self.render_job(with_body, object);
        }
    }

    fn render_job(&self, with_body: bool, object: &mut Object<'_>) {
        let job = self.job();
        for (name, span) in [("record_ttl", job.record_ttl), ("time_limit", job.time_limit)] {
            if let Some(span) = span.filter(|span| *span != Span::ZERO) {
                write!(object.member(name), "\"{span}\"").expect("a vector takes any bytes");
            }
        }
        object.optional_raw("backoff", job.backoff.as_deref()).optional_raw("meta", job.meta.as_deref());
        object.optional("on_conflict", job.once.then_some("once"));
        if let Some(needs) = &job.needs {
            object.array("needs", needs.iter(), |need, out| write_word(need.id().spelled(), out));
        }
        object.optional("on_failure", job.runs_on_failure.then_some("run"));
        object.optional("content_type", job.content_type.as_deref());
        match &job.body {
            Some(body) if with_body => object.word("body", BASE64_STANDARD.encode(body)),
            Some(body) => object.integer("body_size", body.len()),
            None => object,
        };
    }

    fn render_run(&self, now: Now, object: &mut Object<'_>) {
        let run = self.run();
        for (name, time) in [("started_at", run.started_at), ("finished_at", run.finished_at)] {
            if time != Time(0) {
                object.time(name, now, time);
            }
        }
        if run.held_delay != Span::ZERO {
            object.word("delay", run.held_delay.to_string());
        }
        object.optional("default_ttl", run.held_ttl.map(|ttl| ttl.to_string()).as_deref());
        object.optional_raw("progress", run.progress.as_deref()).optional_raw("errors", run.errors.as_deref());
        object.optional_raw("result", run.result.as_deref()).optional("moved_to", run.moved_to.as_deref());
        object.optional_raw("inputs", run.inputs.as_deref()).optional_raw("outstanding", run.outstanding.as_deref());
    }
}
