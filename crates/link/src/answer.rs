//! Answers the questions of other sites, within what the links between permit.

use std::sync::Arc;

use tupled_hub::Outcome;
use tupled_model::access::{Access, Right};
use tupled_model::call::Call;
use tupled_model::entry::{Entry, State};
use tupled_model::error::{Code, Error, refuse};
use tupled_model::event::EventKind;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::parse::Parser;
use tupled_model::response::{Followed, Reply, Response};
use tupled_model::time::{Now, Span};
use tupled_model::token::Id;

use crate::clocks::Reading;
use crate::error::{Result, perishable};
use crate::handoff::parcel::{OFFER_BYTES, Purpose};
use crate::load::Load;
use crate::metadata::SiteId;
use crate::site::Site;
use crate::wire::{Answer, Change, Query, Question, malformed};

/// The longest that one question waits. Its asker may be gone without a word.
pub const LONGEST_WAIT: Span = Span::seconds(60);

/// How often a pull looks again when local callers got there first.
const TRIES: usize = 3;

/// The entries in the reply to a `read` or a `list`.
pub fn entries_of(response: Option<Response>) -> Vec<Entry> {
    response
        .into_iter()
        .flat_map(|mut response| Vec::from_iter(response.entries_mut().into_iter().map(|entry| entry.clone())))
        .collect()
}

fn change_of(event: Followed, now: Now) -> Change {
    let removal = event.kind.filter(|kind| kind.removes()).or((!event.matches).then_some(EventKind::Deleted));
    match (event.entry, removal) {
        (None, _) => Change::Synced,
        (Some(entry), None) => Change::Present(Load::shown(entry, now)),
        (Some(entry), Some(kind)) => Change::Gone(entry.id.0, kind as u8),
    }
}

/// The refusals that are answers.
fn excuse(error: Error) -> Result<Answer> {
    match error.code {
        // What the asker may not see is simply not there.
        Code::NoPerm => Ok(Answer::Nothing),
        Code::TooOld => Ok(Answer::TooOld),
        _ => Err(error),
    }
}

impl Site {
    /// `None` if an offer is on its way instead.
    pub async fn answer(
        self: &Arc<Self>,
        from: SiteId,
        back: &[u64],
        number: u64,
        question: Question,
    ) -> Result<Option<Answer>> {
        match question {
            Question::Pull(query) => {
                self.hand_over(from, number, &query).await.or_else(|error| excuse(error).map(Some))
            }
            Question::Settle => self.settle_with(from).await.map(Some),
            Question::Relink(wish) => self.relink(from, back, number, wish).await.map(Some),
            Question::Part => self.part_from(from, back).await.map(Some),
            question => self.answer_aloud(from, question).await.map(Some),
        }
    }

    /// Answers a question of a kind that may be put to many sites at once.
    pub async fn answer_aloud(&self, from: SiteId, question: Question) -> Result<Answer> {
        let answer = match question {
            Question::Run(query) => self.run(from, &query).await,
            Question::Probe(query) => {
                self.movable(from, &query).await.map(|found| Answer::Count(found.len(), Vec::new(), None))
            }
            Question::Follow(query, since) => self.tell_changes(from, &query, since).await,
            Question::Inquire(query, foreign) => self.answer_inquiry(from, &query, foreign).await,
            _ => Err(malformed()),
        };
        answer.or_else(excuse)
    }

    pub fn call_of(&self, from: SiteId, query: &Query) -> Result<(Call<'static>, Arc<Access>)> {
        let op = query.op().filter(|op| matches!(op, Op::Read | Op::List | Op::Count | Op::Purge | Op::Follow));
        let mut call = Call::from_words(op.ok_or_else(malformed)?, query.words[1..].iter().map(String::as_bytes))?;
        if [Param::Scope, Param::Txn, Param::Reader].into_iter().any(|param| call.get(param).is_some()) {
            return Err(malformed());
        }
        let mediates = call.get(Param::Mediation).is_some_and(|given| given.eq_ignore_ascii_case("true"));
        if !self.options.has_rdf && (mediates || call.get(Param::Where).or(call.get(Param::Format)).is_some()) {
            // It then counts as out of reach, so that one laptop does not spoil every search for a graph.
            return Err(refuse!(TryAgain, "an embedded space without the feature rdf cannot look into graphs"));
        }
        if let Some(wait) = call.get(Param::Wait).map(str::parse::<Span>).transpose()? {
            call.set(Param::Wait, wait.min(LONGEST_WAIT).to_string());
        }
        // Records never cross a link, so `all` is the live entries here, and a record's state matches nothing.
        match call.get(Param::State).map(|name| State::from_name(&name.to_ascii_lowercase())) {
            Some(None) => _ = call.remove(Param::State),
            Some(Some(state)) if state.is_record() => call.set(Param::Id, Id(0).to_string()),
            _ => {}
        }
        call.space = self.space.clone().into();
        let access = query.access(from, if call.op == Op::Purge { Right::Take } else { Right::Read });
        Ok((call.into_owned(), access))
    }

    async fn run(&self, from: SiteId, query: &Query) -> Result<Answer> {
        let (call, access) = self.call_of(from, query)?;
        let types = call.get(Param::Type).filter(|_| matches!(call.op, Op::List | Op::Count)).map(String::from);
        let (response, now) = (self.hub.call(call, &access).await?, self.hub.now());
        let stillness = types.and_then(|types| self.stillness(&types, &query.bounds));
        let shown = |response| entries_of(Some(response)).into_iter().map(|entry| Load::shown(entry, now)).collect();
        Ok(match response {
            None => Answer::Nothing,
            Some(Response::Count(count)) => Answer::Count(count.count, count.groups.unwrap_or_default(), stillness),
            Some(Response::Events(page)) => {
                let changes = page.events.into_iter().map(|event| change_of(event, now)).collect();
                Answer::Changes(changes, page.cursor.spelled().to_string(), Reading::of(now))
            }
            Some(Response::Page(page)) => Answer::Entries(shown(Response::Many(page.entries)), page.next, stillness),
            Some(response) => Answer::Entries(shown(response), None, None),
        })
    }

    /// The ids and versions of the entries that a search could move, waiting for them as a `read` does.
    async fn movable(&self, from: SiteId, query: &Query) -> Result<Vec<(Id, u64)>> {
        let (mut call, access) = self.call_of(from, query)?;
        if call.op != Op::Read {
            return Err(malformed());
        }
        let limit: usize = call.get(Param::Limit).and_then(|limit| limit.parse().ok()).unwrap_or(1);
        let response =
            if [Param::Where, Param::Format, Param::Mediation].into_iter().any(|param| call.get(param).is_some()) {
                // The RDF layer cannot be told what to pass over, so it is asked for enough to spare some.
                let plenty = query.except.len().saturating_add(limit).saturating_add(64).min(self.hub.limits().batch);
                self.hub.call(call.with(Param::Limit, plenty.to_string()), &access).await
            } else {
                call.set(Param::Limit, limit.min(self.hub.limits().batch).to_string());
                self.read_movable(call, access, &query.except).await
            };
        let found = entries_of(response?).into_iter();
        let found = found.filter(|entry| entry.lane().is_none() && !query.except.contains(&entry.id.0));
        let found: Vec<_> = found.map(|entry| (entry.id, entry.status().version)).take(limit).collect();
        if query.perishable && self.card.keeps_data && !found.is_empty() {
            return Err(refuse!(Conflict, "it has a match, but {}", perishable("the space that asks")));
        }
        Ok(found)
    }

    /// What it finds need not be durable: a count is only a hint, and a hand-off waits for its own changes.
    async fn read_movable(&self, call: Call<'static>, access: Arc<Access>, except: &[u64]) -> Reply {
        let mut request = match Parser::new(*self.hub.limits()).parse_quickly(&call, &access)? {
            Some(request) => *request,
            None => self.hub.parse_aside(Arc::new(call), access).await?,
        };
        let mut except: Vec<Id> = except.iter().copied().map(Id).collect();
        except.sort_unstable();
        request.narrowing_mut().ok_or_else(malformed)?.movable_except = Some(except.into());
        match self.hub.submit(&self.space, request).0 {
            Outcome::Ready(reply) => reply,
            Outcome::Pending(pending) => pending.await,
        }
    }

    async fn hand_over(&self, to: SiteId, number: u64, query: &Query) -> Result<Option<Answer>> {
        for _ in 0..TRIES {
            let found = self.movable(to, query).await?;
            if found.is_empty() {
                break;
            }
            let (bytes, _) = self.with_space(|space| {
                let (mut outbox, state, mut bytes) = (self.outbox.lock(), self.state.lock(), 0);
                for (id, version) in found.into_iter().filter(|_| !state.is_departing(to)) {
                    let entry =
                        space.get(id).filter(|new| new.state() == State::Ready && new.status().version == version);
                    let entry = entry.filter(|entry| !space.is_held_back(entry));
                    let Some(weight) = entry.map(|entry| entry.weight()).filter(|_| bytes < OFFER_BYTES) else {
                        continue;
                    };
                    if outbox.depart(space, id, to, Purpose::Search(number)) {
                        bytes += weight;
                    }
                }
                space.wake_favouring(&[]);
                bytes
            })?;
            if bytes > 0 {
                self.courier.notify_one();
                return Ok(None);
            }
        }
        Ok(Some(Answer::Nothing))
    }
}
