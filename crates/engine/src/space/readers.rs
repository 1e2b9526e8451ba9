//! Durable readers: each gets every matching entry once, first in, first out.

use std::ops::ControlFlow;
use std::sync::Arc;

use arcstr::ArcStr;
use serde_json::value::RawValue;

use super::{Attempt, Halt, Space};
use crate::access::Access;
use crate::config::{READER, ReaderRecord};
use crate::entry::{Entry, Labels, Status};
use crate::error::{clip, refuse};
use crate::history::EventKind;
use crate::identity::Identity;
use crate::json::Json;
use crate::request::Fetch;
use crate::shares::Resource;
use crate::template::Template;
use crate::token::{Id, parse_turn, spell_turn};

/// How far a search from a stored position has come. It is not stored: only a delivery is worth a write.
#[derive(Debug)]
pub(super) struct Hint {
    from: u64,
    template: Arc<Template>,
    reached: u64,
    /// The turns of the matches on the way, while they are too few for `min`.
    found: Vec<u64>,
}

/// A reader, a caller and a token's name. Callers of one reader may see different entries, so each has a hint.
pub(super) type Seeker = (ArcStr, Option<Identity>, String);

impl Space {
    pub(super) fn read_as_reader(
        &mut self,
        name: &ArcStr,
        fetch: &Fetch,
        access: &Arc<Access>,
        out: &mut Vec<u8>,
    ) -> Attempt {
        if !fetch.template.types.is_open_to(access) {
            // Its position would pass entries that the token cannot see, and the reader's other callers would lose them.
            return Err(refuse!(NoPerm, "a reader's template must name only types that this token may read").into());
        }
        let wanted = describe(&fetch.template, access);
        let mut record = match self.reader_record(name) {
            Some(record) if !record.token.is_empty() && record.token != access.name && !access.covers_type(READER) => {
                return Err(
                    refuse!(NoPerm, "the reader {:?} belongs to another token; use another name", clip(name)).into()
                );
            }
            Some(record)
                if same_template(&record, &wanted) && record.token.is_empty() && !access.covers_type(READER) =>
            {
                self.enrol(name, ReaderRecord { token: wanted.token, ..record })
            }
            Some(record) if same_template(&record, &wanted) => record,
            Some(_) => {
                return Err(refuse!(
                    Conflict,
                    "the reader {:?} is bound to another template; use another name, or remove the reader",
                    clip(name)
                )
                .into());
            }
            None => {
                self.shortage.clone().map_or(Ok(()), Err)?;
                self.config.shares.require_room(Resource::Reader, access)?;
                self.enrol(name, wanted)
            }
        };
        let position = record.position.as_deref().and_then(parse_turn).filter(|turn| *turn <= self.serial).unwrap_or(0);
        let owed = record.owed.iter().filter_map(|turn| parse_turn(turn)).collect();
        let mut turns = self.still_in_line(owed, fetch, access);
        let fresh = self.next_turns(name, position, fetch, access)?;
        turns.extend(fresh);
        if turns.len() < fetch.min {
            return Err(Halt::NoMatch);
        }
        let ids: Vec<Id> = turns
            .iter()
            .take(fetch.limit.unwrap_or(1))
            .filter_map(|turn| Some(self.store.by_turn(*turn, &fetch.template.types)?.id))
            .collect();
        let (given, rest) = turns.split_at(self.hand_out(fetch, ids.into_iter(), out)?);
        record.position = given.iter().chain([&position]).max().map(|turn| spell_turn(*turn).to_string());
        record.owed = rest.iter().filter(|turn| **turn <= position).map(|turn| spell_turn(*turn).to_string()).collect();
        self.save_reader(name, &record);
        if let Some(undo) = &mut self.undo {
            undo.read = Some((name.clone(), given.to_vec()));
        }
        Ok(())
    }

    /// A name is bound by its first use, even if that finds nothing.
    fn enrol(&mut self, name: &ArcStr, record: ReaderRecord) -> ReaderRecord {
        self.save_reader(name, &record);
        self.commit();
        record
    }

    fn still_in_line(&self, mut turns: Vec<u64>, fetch: &Fetch, access: &Access) -> Vec<u64> {
        let due = |entry: &Entry| {
            !entry.is_expired(self.now.time)
                && entry.is_open_to(access)
                && fetch.template.matches(entry)
                && reaches(entry, fetch)
        };
        turns.retain(|turn| self.store.by_turn(*turn, &fetch.template.types).is_some_and(due));
        turns
    }

    fn next_turns(&mut self, name: &ArcStr, position: u64, fetch: &Fetch, access: &Arc<Access>) -> Attempt<Vec<u64>> {
        let fits = |hint: &Hint| hint.from == position && hint.template == fetch.template;
        let seeker = (name.clone(), fetch.caller.clone(), access.name.clone());
        let (mut reached, found) = self
            .reader_hints
            .remove(&seeker)
            .filter(fits)
            .map_or((position, Vec::new()), |hint| (hint.reached, hint.found));
        let (mut found, want) = (self.still_in_line(found, fetch, access), fetch.limit.unwrap_or(1));
        let mut outcome = Ok(());
        if found.len() < want {
            outcome = self.store.sweep_turns(&fetch.template, access, &mut reached, |entry| {
                found.extend(entry.turn().filter(|_| entry.type_name != READER && reaches(entry, fetch)));
                if found.len() < want { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
        }
        if outcome.is_err() || (found.len() < fetch.min && reached > position) {
            self.reader_hints.insert(
                seeker,
                Hint { from: position, template: fetch.template.clone(), reached, found: found.clone() },
            );
        }
        outcome?;
        Ok(found)
    }

    /// Takes back a read, so that the reader gets those entries again.
    pub(super) fn owe(&mut self, name: &ArcStr, turns: &[u64]) {
        let Some(mut record) = self.reader_record(name) else { return };
        let mut owed: Vec<u64> =
            record.owed.iter().filter_map(|turn| parse_turn(turn)).chain(turns.iter().copied()).collect();
        owed.sort_unstable();
        owed.dedup();
        record.owed = owed.into_iter().map(|turn| spell_turn(turn).to_string()).collect();
        self.save_reader(name, &record);
    }

    fn reader_record(&self, name: &str) -> Option<ReaderRecord> {
        serde_json::from_str(&self.store.by_key(READER, name)?.data).ok()
    }

    fn save_reader(&mut self, name: &ArcStr, record: &ReaderRecord) {
        let data = ArcStr::from(serde_json::to_string(record).expect("a record is plain JSON"));
        match self.store.by_key(READER, name).cloned() {
            Some(mut entry) => {
                entry.data = data;
                entry.status_mut().version += 1;
                self.put(EventKind::Updated, entry);
            }
            None => {
                let entry = Entry::plain(Id(self.next_serial()), arcstr::literal!("sys.reader"), data, self.now.time);
                self.put(
                    EventKind::Written,
                    entry.with(Status::default(), Labels { key: Some(name.clone()), ..Labels::default() }),
                );
            }
        }
    }
}

fn reaches(entry: &Entry, fetch: &Fetch) -> bool {
    entry.labels().to.as_ref().is_none_or(|to| to.reaches(fetch.caller.as_ref()))
}

fn describe(template: &Template, access: &Access) -> ReaderRecord {
    let raw = |json: &str| RawValue::from_string(json.into()).unwrap_or_default();
    let narrowing = &template.narrowing;
    ReaderRecord {
        types: template.type_text().into(),
        pattern: raw(template.pattern.text()),
        id: narrowing.id.map(|id| id.to_string()),
        key: narrowing.key.as_deref().map(String::from),
        from: narrowing.from.as_ref().map(|from| raw(from.text())),
        graph: narrowing.graph.as_deref().map(String::from),
        token: access.name.clone(),
        position: None,
        owed: Vec::new(),
    }
}

fn same_template(a: &ReaderRecord, b: &ReaderRecord) -> bool {
    fn from(record: &ReaderRecord) -> Json<'_> {
        Json::new(record.from.as_ref().map_or("{}", |from| from.get()))
    }
    (&a.types, &a.id, &a.key, &a.graph) == (&b.types, &b.id, &b.key, &b.graph)
        && Json::new(a.pattern.get()).same(Json::new(b.pattern.get()))
        && from(a).same(from(b))
}
