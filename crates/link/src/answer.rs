//! Answers the questions of other sites, within what the links between permit.

use std::sync::Arc;

use tupled_engine::Reply;
use tupled_hub::Outcome;
use tupled_model::access::{Access, Right};
use tupled_model::call::Call;
use tupled_model::entry::State;
use tupled_model::error::Code;
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::parse::Parser;
use tupled_model::time::Span;
use tupled_model::token::Id;

use crate::clocks::Reading;
use crate::handoff::{OFFER_BYTES, Purpose};
use crate::notes::SiteId;
use crate::site::{Site, perishable};
use crate::wire::{Answer, Query, Question, malformed};
use crate::{Result, refuse};

/// The longest that one question waits. Its asker may be gone without a word.
pub const LONGEST_WAIT: Span = Span::seconds(60);

/// How often a pull looks again when local callers got there first.
const TRIES: usize = 3;

/// Whether only the RDF layer can serve it.
fn needs_rdf(call: &Call<'_>) -> bool {
    [Param::Where, Param::Format, Param::Mediation].into_iter().any(|param| call.get(param).is_some())
}

/// The entries in a reply to `read`.
pub fn listed(reply: &str) -> Vec<Json<'_>> {
    let reply = Json::new(reply);
    if reply.is_array() { reply.elements().collect() } else { vec![reply] }
}

pub fn text(reply: Vec<u8>) -> String {
    String::from_utf8(reply).expect("replies are JSON")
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
        let answer = match question {
            Question::Run(query) => self.run(from, &query).await.map(Some),
            Question::Probe(query) => self.movable(from, &query).await.map(|found| Some(Answer::Count(found.len()))),
            Question::Pull(query) => self.hand_over(from, number, &query).await,
            Question::Settle => return self.settle_with(from).await.map(Some),
            Question::Relink(wish) => return self.relink(from, back, number, wish).await.map(Some),
            Question::Part => return self.part_from(from, back).await.map(Some),
        };
        match answer {
            // What the asker may not see is simply not there.
            Err(error) if error.code == Code::NoPerm => Ok(Some(Answer::Nothing)),
            Err(error) if error.code == Code::TooOld => Ok(Some(Answer::TooOld)),
            answer => answer,
        }
    }

    fn call_of(&self, from: SiteId, query: &Query) -> Result<(Call<'static>, Arc<Access>)> {
        let op = query.op().filter(|op| matches!(op, Op::Read | Op::List | Op::Count | Op::Purge | Op::Follow));
        let mut call = Call::from_words(op.ok_or_else(malformed)?, query.words[1..].iter().map(String::as_bytes))?;
        if [Param::Scope, Param::Txn, Param::Reader].into_iter().any(|param| call.get(param).is_some()) {
            return Err(malformed());
        }
        let is_embedded = self.options.server_url.is_none();
        let mediates = call.get(Param::Mediation).is_some_and(|given| given.eq_ignore_ascii_case("true"));
        if is_embedded && (mediates || call.get(Param::Where).or(call.get(Param::Format)).is_some()) {
            // It then counts as out of reach, so that one laptop does not spoil every search for a graph.
            return Err(refuse!(TryAgain, "an embedded space cannot look into graphs"));
        }
        if let Some(wait) = call.get(Param::Wait).map(str::parse::<Span>).transpose()? {
            call.set(Param::Wait, wait.min(LONGEST_WAIT).to_string());
        }
        call.space = self.space.clone().into();
        // No token's name has a control character, so these request ids stay apart from local ones.
        let name = format!("\x02{from}\x02{:.256}", query.caller);
        let access = query.bounds.access(name, if call.op == Op::Purge { Right::Take } else { Right::Read });
        Ok((call.into_owned(), Arc::new(access)))
    }

    async fn run(&self, from: SiteId, query: &Query) -> Result<Answer> {
        let (call, access) = self.call_of(from, query)?;
        let is_follow = call.op == Op::Follow;
        Ok(match self.hub.call(call, &access).await?.map(text) {
            Some(reply) if is_follow => Answer::Events(reply, Reading::of(self.hub.now())),
            reply => reply.map_or(Answer::Nothing, Answer::Json),
        })
    }

    /// The ids and versions of the entries that a search could move, waiting for them as a `read` does.
    async fn movable(&self, from: SiteId, query: &Query) -> Result<Vec<(Id, u64)>> {
        let (mut call, access) = self.call_of(from, query)?;
        if call.op != Op::Read {
            return Err(malformed());
        }
        let limit: usize = call.get(Param::Limit).and_then(|limit| limit.parse().ok()).unwrap_or(1);
        let reply = if needs_rdf(&call) {
            // That layer cannot be told what to pass over, so it is asked for enough to spare some.
            let plenty = query.except.len().saturating_add(limit).saturating_add(64).min(self.hub.limits().batch);
            self.hub.call(call.with(Param::Limit, plenty.to_string()), &access).await
        } else {
            call.set(Param::Limit, limit.min(self.hub.limits().batch).to_string());
            self.read_movable(&call, &access, &query.except).await
        };
        let reply = reply?.map_or("[]".into(), text);
        let entries = listed(&reply).into_iter().filter(|entry| entry.field("lane").is_none());
        let found = entries
            .filter_map(|entry| Some((Id::parse(&entry.field("id")?.string()?), entry.field("version")?.integer()?)));
        let found: Vec<_> = found.filter(|(id, _)| !query.except.contains(&id.0)).take(limit).collect();
        if query.perishable && self.card.keeps_data && !found.is_empty() {
            return Err(refuse!(Conflict, "it has a match, but {}", perishable("the space that asks")));
        }
        Ok(found)
    }

    /// What it finds need not be durable: a count is only a hint, and a hand-off waits for its own ticket.
    async fn read_movable(&self, call: &Call<'_>, access: &Arc<Access>, except: &[u64]) -> Reply {
        let request = Parser::new(*self.hub.limits()).parse(call, access)?;
        let mut out = Vec::new();
        match self
            .hub
            .submit(&self.space, request.among_movable(except.iter().copied().map(Id).collect()), &mut out)
            .0?
        {
            Outcome::Done => Ok(Some(out)),
            Outcome::NoMatch => Ok(None),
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
