//! The remembered requests, each kept until its window has passed.

use std::collections::BTreeSet;

use arcstr::ArcStr;
use foldhash::HashMap;
use smallvec::SmallVec;
use tupled_model::codec::{Decoder, put_bytes, put_number};
use tupled_model::entry::Entry;
use tupled_model::log_record::{Action, Damaged};
use tupled_model::request::RequestId;
use tupled_model::response::Response;
use tupled_model::time::{Span, Time};
use tupled_model::token::Id;

use super::state::{RequestState, Undo};
use super::stored;
use crate::draft::Draft;
use crate::log::{Log, REQUESTS};

const WINDOW: Span = Span::seconds(120);

/// A part of an entry this large is counted once, however many results refer to it.
const LARGE: usize = 1024;

/// The latest request under one id or slot.
#[derive(Debug)]
pub(crate) struct RememberedRequest {
    pub counter: u64,
    pub fingerprint: u64,
    pub state: RequestState,
    /// Its key in the journal; 0 if it has never been stored.
    key: u64,
    /// Whether the journal holds this very state.
    is_stored: bool,
    /// The ids and versions in the result that the journal holds.
    references: SmallVec<[(Id, u64); 1]>,
    until: Time,
    /// Its time in `RequestLog::deadlines`, which is only moved when it comes up.
    queued: Time,
}

#[derive(Debug, Default)]
pub(crate) struct RequestLog {
    by_name: HashMap<ArcStr, RememberedRequest>,
    deadlines: BTreeSet<(Time, ArcStr)>,
    scale: Scale,
    /// A slot's refusal or *no match* is stored, like any other result.
    pub stores_fruitless: bool,
}

/// Roughly the bytes of memory that remembered requests keep in use.
#[derive(Debug, Default)]
struct Scale {
    bytes: usize,
    /// How many results refer to each large text, by its address.
    large: HashMap<usize, usize>,
}

impl Scale {
    /// `sign` is 1 to add and -1 to remove.
    fn weigh(&mut self, state: &RequestState, sign: isize) {
        let mut bytes = 0;
        match state {
            RequestState::Refused(error) => bytes += error.message.len(),
            RequestState::Done(response, _) => response.for_each(&mut |part| {
                bytes += size_of::<Response>() + if let Response::Json(json) = part { json.len() } else { 0 };
                bytes += part.entry().map_or(0, |entry| self.weigh_entry(entry, sign));
            }),
            _ => {}
        }
        self.bytes = self.bytes.saturating_add_signed(sign * bytes as isize);
    }

    fn weigh_entry(&mut self, entry: &Entry, sign: isize) -> usize {
        let notes = [&entry.run().progress, &entry.run().errors].into_iter().flatten().map(|note| note.as_bytes());
        let parts = [entry.data().as_bytes()].into_iter().chain(entry.job().body.as_deref()).chain(notes);
        let mut weight = entry.weight();
        for part in parts.filter(|part| part.len() >= LARGE) {
            let users = self.large.entry(part.as_ptr().addr()).or_default();
            if *users != usize::from(sign < 0) {
                weight = weight.saturating_sub(part.len());
            }
            *users = users.saturating_add_signed(sign);
            if *users == 0 {
                self.large.remove(&part.as_ptr().addr());
            }
        }
        weight
    }
}

fn weight(name: &str) -> usize {
    2 * size_of::<RememberedRequest>() + name.len() + 64
}

impl RequestLog {
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.scale.bytes
    }

    #[inline]
    pub fn get(&self, id: &RequestId) -> Option<&RememberedRequest> {
        self.by_name.get(&id.name)
    }

    #[inline]
    pub fn next_deadline(&self) -> Time {
        self.deadlines.first().map_or(Time::NEVER, |(time, _)| *time)
    }

    /// Remembers a state that a restart may forget.
    pub fn set(&mut self, id: &RequestId, state: RequestState, now: Time) -> &mut RememberedRequest {
        let until = now.after(WINDOW);
        let known = self.by_name.entry(id.name.clone()).or_insert_with(|| {
            self.scale.bytes += weight(&id.name);
            self.deadlines.insert((until, id.name.clone()));
            let (state, references) = (RequestState::Open, SmallVec::new());
            RememberedRequest {
                counter: 0,
                fingerprint: 0,
                state,
                key: 0,
                is_stored: false,
                references,
                until,
                queued: until,
            }
        });
        self.scale.weigh(&state, 1);
        self.scale.weigh(&std::mem::replace(&mut known.state, state), -1);
        (known.counter, known.fingerprint) = (id.counter.unwrap_or(0), id.fingerprint);
        (known.is_stored, known.until) = (false, until);
        known
    }

    /// Lets go of the entries in the stored result, which [`RequestLog::store`] must replace before the next flush. Done before the
    /// draft is committed, it spares the journal from keeping an entry that the same slot claimed and now acks.
    #[inline]
    pub fn release(&mut self, id: &RequestId, log: &mut Log) {
        if let Some(known) = self.by_name.get_mut(&id.name) {
            known.references.drain(..).for_each(|(id, version)| log.release(id, version));
        }
    }

    /// Remembers a state durably. The changes that led to it must have been committed.
    pub fn store(&mut self, id: &RequestId, state: RequestState, draft: &mut Draft, log: &mut Log) {
        let known = self.set(id, state, draft.now().time);
        if log.is_enabled() {
            known.references.drain(..).for_each(|(id, version)| log.release(id, version));
            known.store(&id.name, draft, log);
        }
    }

    /// For a request that was never stored.
    pub fn remove(&mut self, name: &ArcStr) -> Option<RememberedRequest> {
        let known = self.by_name.remove(name)?;
        self.deadlines.remove(&(known.queued, name.clone()));
        self.scale.bytes = self.scale.bytes.saturating_sub(weight(name));
        self.scale.weigh(&known.state, -1);
        Some(known)
    }

    /// Looks at up to `most` requests whose window may have passed.
    pub fn forget_old(&mut self, now: Time, most: usize, log: &mut Log) {
        for _ in 0..most {
            let Some((_, name)) = self.deadlines.first().filter(|(time, _)| *time <= now).cloned() else { break };
            self.deadlines.pop_first();
            let Some(known) = self.by_name.get_mut(&name) else { continue };
            known.queued =
                if matches!(known.state, RequestState::Waiting(_)) { now.after(WINDOW) } else { known.until };
            if known.queued > now {
                self.deadlines.insert((known.queued, name));
            } else if let Some(known) = self.remove(&name).filter(|known| known.key != 0) {
                log.record(Action::Delete, known.key, |out| put_bytes(out, &name));
                known.references.into_iter().for_each(|(id, version)| log.release(id, version));
            }
        }
        if self.by_name.len() < self.by_name.capacity() / 8 {
            self.by_name.shrink_to(2 * self.by_name.len());
        }
    }

    /// After a drop, a request from before must still not happen twice, but what it took cannot come back.
    pub fn store_afresh(&mut self, draft: &mut Draft, log: &mut Log) {
        let mut entries = Vec::new();
        for known in self.by_name.values_mut() {
            known.references.clear();
            if let RequestState::Done(response, undo) = &mut known.state {
                *undo = Undo::Nothing;
                entries
                    .extend(response.entries_mut().into_iter().filter(|_| known.is_stored).map(|entry| entry.clone()));
            }
        }
        // One copy serves all the versions up to its own that have the same text.
        entries.sort_unstable_by_key(|entry| (entry.id, entry.status().version));
        for same in entries
            .chunk_by(|a, b| a.id == b.id && (a.differs_only_in_status(b) || a.status().version == b.status().version))
        {
            log.copy(&same[same.len() - 1], &mut draft.counters.serial);
        }
        self.by_name
            .iter_mut()
            .filter(|(_, known)| known.is_stored)
            .for_each(|(name, known)| known.store(name, draft, log));
    }

    pub fn replay_put(
        &mut self,
        key: u64,
        from: &mut Decoder<'_>,
        draft: &Draft,
        log: &mut Log,
    ) -> Result<(), Damaged> {
        let id = RequestId { name: from.text()?.into(), counter: Some(from.number()?), fingerprint: from.number()? };
        let mut references = SmallVec::new();
        let state = stored::state(from, &mut |id, version| {
            references.push((id, version));
            log.replay_reference(id, version, draft.contents().any(id))
        })?;
        let known = self.set(&id, state, draft.now().time);
        std::mem::replace(&mut known.references, references)
            .into_iter()
            .for_each(|(id, version)| log.replay_release(id, version));
        (known.key, known.is_stored) = (key, true);
        Ok(())
    }

    pub fn replay_delete(&mut self, from: &mut Decoder<'_>, log: &mut Log) -> Result<(), Damaged> {
        let references = self.remove(&from.text()?.into()).into_iter().flat_map(|known| known.references);
        references.for_each(|(id, version)| log.replay_release(id, version));
        Ok(())
    }

    /// The window counts serving time, so it starts again with a restart.
    pub fn restart_windows(&mut self, now: Time) {
        self.by_name.values_mut().for_each(|known| known.until = now.after(WINDOW));
    }
}

impl RememberedRequest {
    fn store(&mut self, name: &str, draft: &mut Draft, log: &mut Log) {
        if self.key == 0 {
            self.key = REQUESTS | draft.next_serial();
        }
        if let RequestState::Done(response, _) = &self.state {
            let (mut serial, mut taken) = (draft.counters.serial, SmallVec::<[&Entry; 1]>::new());
            response
                .for_each(&mut |part| taken.extend(if let Response::Taken(entry) = part { Some(entry) } else { None }));
            taken.sort_unstable_by_key(|entry| entry.id);
            response.for_each(&mut |part| {
                if let Some(entry) = part.entry() {
                    let taken = taken.binary_search_by_key(&entry.id, |taken| taken.id).ok().map(|at| taken[at]);
                    log.retain(entry, draft.contents().any(entry.id), taken, &mut serial);
                    self.references.push((entry.id, entry.status().version));
                }
            });
            draft.counters.serial = serial;
        }
        self.is_stored = true;
        log.record(Action::Put, self.key, |out| {
            put_bytes(out, name);
            put_number(out, self.counter);
            put_number(out, self.fingerprint);
            stored::put_state(out, &self.state, draft.now());
        });
    }
}
