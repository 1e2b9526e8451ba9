//! Durable readers: each gets every matching entry once, first in, first out.

use std::ops::ControlFlow;
use std::sync::Arc;

use arcstr::ArcStr;
use serde_json::value::RawValue;
use tupled_model::access::Access;
use tupled_model::entry::{Entry, Labels, Status, Text};
use tupled_model::error::{Error, clip, refuse};
use tupled_model::event::EventKind;
use tupled_model::identity::Identity;
use tupled_model::json::Json;
use tupled_model::reader_name;
use tupled_model::request::Fetch;
use tupled_model::response::Response;
use tupled_model::template::Template;
use tupled_model::time::Span;
use tupled_model::token::{Id, parse_position, spell_position};

use super::allowance::Allowance;
use super::fetch::{filter, hand_out};
use crate::config::{READER, Reader};
use crate::draft::Draft;
use crate::halt::{Attempt, Halt};
use crate::shares::Resource;

const MOST_HINTS: usize = 1 << 14;

/// How far each reader has looked in vain. It is not stored: only a delivery is worth a write.
#[derive(Debug, Default)]
pub(crate) struct Hints(foldhash::HashMap<Seeker, Hint>);

/// A reader, a caller and a token's name. Callers of one reader may see different entries, so each has a hint.
type Seeker = (ArcStr, Option<Identity>, String);

#[derive(Debug)]
struct Hint {
    from: u64,
    template: u64,
    reached: u64,
    /// The positions of the matches on the way, while they are too few for `min`.
    found: Vec<(u64, Id)>,
}

pub(crate) fn read(
    draft: &mut Draft,
    hints: &mut Hints,
    name: &ArcStr,
    fetch: &Fetch,
    access: &Arc<Access>,
) -> Attempt<Response> {
    let mut reader = enrol(draft, name, &fetch.template, access)?;
    fetch.reader_ttl.into_iter().for_each(|ttl| keep_for(draft, name, ttl));
    let position = position_of(draft, &reader);
    let mut line = Vec::new();
    for owed in reader.owed.iter().filter_map(|owed| parse_position(owed)) {
        let entry = draft.store().at_reader_position(owed, &fetch.template.types).cloned();
        let is_due = |entry: &Entry| {
            !entry.is_expired(draft.now().time) && entry.is_open_to(access) && entry.reaches(fetch.caller.as_ref())
        };
        line.extend(entry.filter(is_due).map(|entry| (owed, entry.id)));
    }
    line.extend(match &fetch.template.narrowing.among {
        Some(among) => next_among(draft, among, position, fetch, access)?,
        None => next_in_line(draft, hints, name, position, fetch, access)?,
    });
    if line.len() < fetch.min {
        return Err(Halt::NO_MATCH);
    }
    let ids: Vec<Id> = line.iter().take(fetch.limit.unwrap_or(1)).map(|(_, id)| *id).collect();
    let response = hand_out(draft, fetch, &ids, access, &mut Allowance::new(&draft.limits))?;
    let (given, rest) = line.split_at(if let Response::Many(given) = &response { given.len() } else { 1 });
    reader.position = given.iter().map(|(given, _)| *given).chain([position]).max().map(spell_position);
    reader.owed = rest.iter().filter(|(owed, _)| *owed <= position).map(|(owed, _)| spell_position(*owed)).collect();
    save(draft, name, &reader);
    Ok(response)
}

/// A name is bound to its template and token by its first use, even if that finds nothing.
fn enrol(draft: &mut Draft, name: &str, template: &Template, access: &Access) -> Result<Reader, Error> {
    if !template.types.is_open_to(access) {
        // Its position would pass entries that the token cannot see, and the reader's other callers would lose them.
        return Err(refuse!(NoPerm, "a reader's template must name only types that this token may read"));
    }
    let (wanted, is_admin) = (describe(template, access), access.covers_type(READER));
    let known = load(draft, name);
    known.iter().try_for_each(|reader| require_own(reader, name, access))?;
    let reader = match known {
        Some(reader) if !same_template(&reader, &wanted) => {
            let name = clip(name);
            return Err(refuse!(
                Conflict,
                "the reader {name:?} is bound to another template; use another name, or remove the reader"
            ));
        }
        Some(reader) if reader.token != access.name && !is_admin => Reader { token: wanted.token, ..reader },
        Some(reader) if reader.condition.is_some() => return Ok(reader),
        Some(reader) => reader,
        None => {
            draft.shortage.clone().map_or(Ok(()), Err)?;
            draft.config().shares.require_room(Resource::Reader, access)?;
            describe(template, access)
        }
    };
    let reader = Reader { condition: reader.condition.or(wanted.condition), ..reader };
    save(draft, name, &reader);
    draft.keep();
    Ok(reader)
}

/// Gives the reader twice the time, so that one that polls in vain is seldom written.
fn keep_for(draft: &mut Draft, name: &str, ttl: Span) {
    let least = draft.now().time.after(ttl);
    let is_due = |reader: &&Entry| !(least..=least.after(ttl)).contains(&reader.expires_at());
    if let Some(mut reader) = draft.store().by_key(READER, name).filter(is_due).cloned() {
        reader.expire_at(least.after(ttl));
        reader.status_mut().version += 1;
        draft.put(EventKind::Updated, reader);
        draft.keep();
    }
}

/// A layer's candidates differ from one try to the next, so no hint holds for them.
fn next_among(
    draft: &mut Draft,
    among: &[(Id, u64)],
    position: u64,
    fetch: &Fetch,
    access: &Access,
) -> Attempt<Vec<(u64, Id)>> {
    let mut found = Vec::new();
    for (id, _) in among {
        let Some(entry) = draft.get(*id).cloned() else { continue };
        if let Some(at) = entry.reader_position().filter(|at| *at > position)
            && fetch.template.types.matches(entry.type_name())
            && entry.is_open_to(access)
            && entry.reaches(fetch.caller.as_ref())
            && draft.budget.matches(&fetch.template, &entry)?
        {
            found.push((at, *id));
        }
    }
    found.sort_unstable();
    found.truncate(fetch.limit.unwrap_or(1));
    Ok(found)
}

fn next_in_line(
    draft: &mut Draft,
    hints: &mut Hints,
    name: &ArcStr,
    position: u64,
    fetch: &Fetch,
    access: &Arc<Access>,
) -> Attempt<Vec<(u64, Id)>> {
    let (seeker, template) = ((name.clone(), fetch.caller.clone(), access.name.clone()), fetch.template.digest());
    let hint = hints.0.remove(&seeker).filter(|hint| hint.from == position && hint.template == template);
    let (mut reached, mut found) = hint.map_or((position, Vec::new()), |hint| (hint.reached, hint.found));
    // Whatever could stop an entry from matching also gives it a new position.
    found.retain(|(at, id)| {
        draft.get(*id).is_some_and(|entry| entry.reader_position() == Some(*at) && entry.is_open_to(access))
    });
    let (want, mut outcome) = (fetch.limit.unwrap_or(1), Ok(()));
    if found.len() < want {
        outcome = draft.sweep_for_reader(filter(fetch, access), &mut reached, |entry| {
            let is_wanted = entry.type_name() != READER && entry.reaches(fetch.caller.as_ref());
            found.extend(entry.reader_position().filter(|_| is_wanted).map(|at| (at, entry.id)));
            if found.len() < want { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
    }
    if outcome.is_err() || (found.len() < fetch.min && reached > position && hints.0.len() < MOST_HINTS) {
        hints.0.insert(seeker, Hint { from: position, template, reached, found: found.clone() });
    }
    outcome?;
    Ok(found)
}

/// Takes back a read, so that the reader gets those entries again.
pub(crate) fn unread(draft: &mut Draft, name: &str, positions: &[u64]) {
    let Some(mut reader) = load(draft, name) else { return };
    let mut owed: Vec<u64> =
        reader.owed.iter().filter_map(|owed| parse_position(owed)).chain(positions.iter().copied()).collect();
    owed.sort_unstable();
    owed.dedup();
    reader.owed = owed.into_iter().map(spell_position).collect();
    save(draft, name, &reader);
}

/// Renames a reader of one token's own that is being handed to another, so that the other finds it.
pub(super) fn follow_token(draft: &Draft, reader: Entry) -> Result<Entry, Error> {
    let token = Json::new(reader.data()).field("token").and_then(Json::string).unwrap_or_default();
    let name = match reader.key().and_then(reader_name::split) {
        Some((former, rest)) if former != token => reader_name::join(&token, rest),
        _ => return Ok(reader.clone()),
    };
    match draft.store().by_key(READER, &name) {
        Some(other) => Err(refuse!(Conflict, "that token has a reader of this name, {}; delete it first", other.id)),
        None => Ok(reader.with_text(Text { key: Some(&name), ..reader.text() })),
    }
}

/// How far a reader has got, for `explain`.
pub(super) struct Bookmark {
    position: u64,
    owed: Vec<u64>,
}

impl Bookmark {
    pub fn of(draft: &Draft, name: &str, access: &Access) -> Result<Bookmark, Error> {
        let reader = load(draft, name).unwrap_or_default();
        require_own(&reader, name, access)?;
        let owed = reader.owed.iter().filter_map(|owed| parse_position(owed)).collect();
        Ok(Bookmark { position: position_of(draft, &reader), owed })
    }

    pub fn is_past(&self, position: u64) -> bool {
        position <= self.position && !self.owed.contains(&position)
    }
}

fn position_of(draft: &Draft, reader: &Reader) -> u64 {
    let position = reader.position.as_deref().and_then(parse_position);
    position.filter(|position| *position <= draft.counters.serial).unwrap_or(0)
}

fn require_own(reader: &Reader, name: &str, access: &Access) -> Result<(), Error> {
    if reader.token.is_empty() || reader.token == access.name || access.covers_type(READER) {
        return Ok(());
    }
    Err(refuse!(NoPerm, "the reader {:?} belongs to another token; use another name", clip(name)))
}

fn load(draft: &Draft, name: &str) -> Option<Reader> {
    serde_json::from_str(draft.store().by_key(READER, name)?.data()).ok()
}

fn save(draft: &mut Draft, name: &str, reader: &Reader) {
    let data = serde_json::to_string(reader).expect("a reader is plain JSON");
    if let Some(mut entry) = draft.store().by_key(READER, name).map(|old| old.with_data(&data)) {
        entry.status_mut().version += 1;
        return draft.put(EventKind::Updated, entry);
    }
    let (id, text) = (Id(draft.next_serial()), Text { data: &data, key: Some(name), lane: None });
    draft.put(EventKind::Written, Entry::new(id, draft.now().time, text, &Labels::of_type(READER), Status::default()));
}

fn describe(template: &Template, access: &Access) -> Reader {
    let raw = |json: &str| RawValue::from_string(json.into()).unwrap_or_default();
    let narrowing = &template.narrowing;
    Reader {
        types: template.type_text().into(),
        pattern: raw(template.pattern.text()),
        id: narrowing.id.map(|id| id.to_string()),
        key: narrowing.key.as_deref().map(String::from),
        from: narrowing.from.as_ref().map(|from| raw(from.text())),
        graph: narrowing.graph.as_deref().map(String::from),
        condition: Some(narrowing.condition.as_deref().unwrap_or_default().into()),
        token: access.name.clone(),
        position: None,
        owed: Vec::new(),
    }
}

fn same_template(a: &Reader, b: &Reader) -> bool {
    fn from(reader: &Reader) -> Json<'_> {
        Json::new(reader.from.as_ref().map_or("{}", |from| from.get()))
    }
    fn words(reader: &Reader) -> impl Iterator<Item = &str> {
        reader.condition.iter().flat_map(|text| text.split_whitespace())
    }
    (&a.types, &a.id, &a.key, &a.graph) == (&b.types, &b.id, &b.key, &b.graph)
        && Json::new(a.pattern.get()).same(Json::new(b.pattern.get()))
        && from(a).same(from(b))
        && (a.condition.is_none() || words(a).eq(words(b)))
}
