//! `read`, `take` and `claim` in linked spaces.
//!
//! The caller is an ordinary waiter in its own space, so the engine handles its place in line, its
//! repeats and its cancelling. Meanwhile a search brings it entries. The search asks where the last
//! ones were found, then everywhere, and then leaves a question waiting at every site.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::stream::select_all;
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tupled_engine::CallerId;
use tupled_hub::Next;
use tupled_model::access::{Access, Right};
use tupled_model::call::Call;
use tupled_model::entry::Entry;
use tupled_model::error::{Code, Error};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::request::{Request, Scope};
use tupled_model::response::{Reply, Response};
use tupled_model::time::Span;

use crate::answer::{LONGEST_WAIT, entries_of};
use crate::error::Result;
use crate::gather::Round;
use crate::map::Route;
use crate::metadata::{SiteId, subject};
use crate::parts::{Part, Parts};
use crate::permit::{Bounds, Need};
use crate::site::Site;
use crate::wire::{Answer, Query, Question, SILENCE};

/// How long the first look everywhere may take, however short the caller's wait.
const FIRST_LOOK: Duration = Duration::from_secs(12);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
const MOST_REFUSED: usize = 10_000;

pub async fn fetch(site: Arc<Site>, scope: Scope, mut request: Request, next: Next) -> Reply {
    if scope != Scope::All {
        // Nothing will do but what comes for it, and the space that sends that has judged the `where`.
        request.narrow(Vec::new());
        request.condition = None;
    }
    let (call, access, wait) = (next.call.clone(), request.access.clone(), request.wait);
    let amounts = request.action.fetch().map_or((None, 1), |fetch| (fetch.limit, fetch.min));
    // The search ends the wait. The engine's own deadline is only a backstop.
    request.wait = Span(wait.0.saturating_add(2 * Span::from(FIRST_LOOK).0));
    let (until, wait) = (site.hub.now().time.after(wait), wait.to_duration().unwrap_or(Duration::MAX));
    let (reply, unmatched) = next.run_watched(request);
    let mut reply = pin!(reply);
    let caller = tokio::select! {
        biased;
        reply = &mut reply => return reply,
        caller = unmatched => caller,
    };
    if !wait.is_zero() {
        _ = site.with_space(|space| space.plan_end_of_wait(caller, until));
    }
    let mut search = Search::new(&site, scope, &call, &access, caller, amounts);
    let copy = tokio::select! {
        biased;
        reply = &mut reply => return reply,
        copy = search.run(wait) => copy,
    };
    if let Some(copy) = copy {
        return Ok(Some(copy));
    }
    // If the hub has stopped, only the reply knows whether the caller had been served.
    _ = site.hub.with_space(&site.space, |space, _| space.end_wait(caller));
    search.conclude(reply.await)
}

struct Search<'a> {
    site: &'a Site,
    scope: Scope,
    /// The caller's template and order, as a `read`.
    read: Call<'static>,
    access: &'a Access,
    caller: CallerId,
    moves: bool,
    /// Without one, the result is a single entry.
    limit: Option<usize>,
    min: usize,
    /// Keys among the site's hints, the more exact one first.
    hints: [u64; 2],
    /// How many matches each part had when last asked. This site is among them.
    counts: HashMap<Part, usize>,
    refused: HashMap<SiteId, Vec<u64>>,
    /// Parts whose last answer was that they could not search.
    failures: Mutex<BTreeMap<Part, Error>>,
    topology: watch::Receiver<()>,
    /// Grows while entries are announced that cannot then be had.
    pause: Duration,
}

impl<'a> Search<'a> {
    fn new(
        site: &'a Site,
        scope: Scope,
        call: &Call<'_>,
        access: &'a Access,
        caller: CallerId,
        (limit, min): (Option<usize>, usize),
    ) -> Search<'a> {
        let own = [Param::Scope, Param::Wait, Param::Limit, Param::Min, Param::Txn, Param::RequestId];
        let (mut read, operation) = (Call::new(Op::Read, site.space.clone()), Op::Read.describe());
        for param in operation.arguments.iter().copied().chain(operation.options()) {
            if let Some(value) = call.get(param).filter(|_| !own.contains(&param)) {
                read.set(param, value.to_owned());
            }
        }
        Search {
            hints: [
                subject(&read.words().map(String::from_utf8_lossy).collect::<String>()),
                subject(call.get(Param::Type).unwrap_or_default()),
            ],
            site,
            scope,
            read,
            access,
            caller,
            moves: call.op != Op::Read,
            limit,
            min,
            counts: HashMap::new(),
            refused: HashMap::new(),
            failures: Mutex::default(),
            topology: site.topology.subscribe(),
            pause: Duration::ZERO,
        }
    }

    /// Gives what a `read` found elsewhere. Otherwise it ends when the caller has been served or time is up.
    async fn run(&mut self, wait: Duration) -> Option<Response> {
        let began = std::time::Instant::now();
        let mut copy = timeout(wait.max(FIRST_LOOK), self.look()).await.ok()?;
        while copy.is_none() && began.elapsed() < wait && self.is_wanted() && !self.is_denied() {
            let again = async {
                match self.watch().await {
                    None => self.look().await,
                    copy => copy,
                }
            };
            copy = timeout(wait.saturating_sub(began.elapsed()), again).await.ok()?;
        }
        copy
    }

    /// *No match* would be untrue of a space that was reached and could not search.
    fn conclude(self, reply: Reply) -> Reply {
        match (reply?, self.failures.into_inner().pop_first()) {
            (None, Some((Part { site, .. }, error))) => {
                Err(error.within(format_args!("the linked space {}", self.site.state.lock().name_of(site))))
            }
            (reply, _) => Ok(reply),
        }
    }

    fn note_answer(&self, from: &Part, answer: Result<Answer>) -> Result<Answer> {
        match answer.as_ref().err().filter(|error| matches!(error.code, Code::Invalid | Code::Limit | Code::Conflict)) {
            Some(error) => self.failures.lock().insert(from.clone(), error.clone()),
            None => self.failures.lock().remove(from),
        };
        answer
    }

    /// Whether a site has a match that it will not hand over, which no waiting would change.
    fn is_denied(&self) -> bool {
        self.failures.lock().values().any(|error| error.code == Code::Conflict)
    }

    fn is_wanted(&self) -> bool {
        self.site.with_space(|space| space.still_waits(self.caller)).is_ok_and(|(waits, _)| waits)
    }

    fn asking_for(&self, min: usize, wait: Span) -> Call<'static> {
        let limit = self.limit.unwrap_or(1).max(min);
        let call = self.read.clone().with(Param::Limit, limit.to_string()).with(Param::Min, min.to_string());
        call.with(Param::Wait, wait.to_string())
    }

    async fn read_here(&self, min: usize, wait: Span) -> Result<Vec<Entry>> {
        if self.scope != Scope::All {
            return Ok(Vec::new());
        }
        let access = Arc::new(Bounds::of(self.access).access(self.access.name.clone(), Right::Read));
        self.site.hub.call(self.asking_for(min, wait), &access).await.map(entries_of)
    }

    fn query(&self, except: Vec<u64>, call: &Call<'_>) -> Query {
        let perishable = !self.site.card.keeps_data;
        Query { except, perishable, ..Query::new(call, &self.access.name, Bounds::of(self.access)) }
    }

    /// How many matches each part has and, for a `read`, what they are. Those that are asked the same are asked together.
    fn inquire(
        &self,
        parts: Parts,
        min: &dyn Fn(&Part) -> usize,
        wait: Span,
    ) -> impl Stream<Item = (Part, Result<(usize, Vec<Entry>)>)> + Unpin + use<'_, 'a> {
        let mut groups = BTreeMap::<_, Parts>::new();
        for (part, route) in parts {
            let except = self.refused.get(&part.site).cloned().unwrap_or_default();
            groups.entry((min(&part), except)).or_default().insert(part, route);
        }
        let round = Round { wait: wait.to_duration().unwrap_or_default(), patience: SILENCE, eager: true };
        let answers = select_all(groups.into_iter().map(|((min, except), parts)| {
            let query = self.query(except, &self.asking_for(min, wait));
            let question = if self.moves { Question::Probe(query) } else { Question::Run(query) };
            self.site.ask_all(parts, &question, round)
        }));
        answers.map(|(part, answer)| (part.clone(), self.note_answer(&part, answer).and_then(|it| self.found_in(it))))
    }

    fn found_in(&self, answer: Answer) -> Result<(usize, Vec<Entry>)> {
        match answer {
            Answer::Count(count, ..) if self.moves => Ok((count.min(self.limit.unwrap_or(1)), Vec::new())),
            Answer::Entries(loads, ..) if !self.moves => {
                let now = self.site.hub.now();
                Ok((loads.len(), loads.iter().map(|load| load.unpack(now)).collect::<Result<_>>()?))
            }
            _ => Ok((0, Vec::new())),
        }
    }

    fn parts(&mut self) -> Parts {
        self.topology.mark_unchanged();
        if self.moves && self.site.leaving.load(Relaxed) {
            return Parts::new();
        }
        let need = if self.moves { Need::Take } else { Need::Read };
        self.site.state.lock().parts_in(&self.scope, need, self.read.get(Param::Type).unwrap_or_default())
    }

    /// Goes on until the caller is served, or no site within reach has enough.
    async fn look(&mut self) -> Option<Response> {
        while self.is_wanted() {
            let mut parts = self.parts();
            self.counts.clear();
            let hinted = self.hints.iter().find_map(|key| self.site.state.lock().hints.get(key).copied());
            let likely = parts.keys().find(|part| parts.len() == 1 || Some(part.site) == hinted).cloned();
            let likely = likely.filter(|_| self.min == 1 && (self.moves || self.limit.is_none()));
            if let Some((part, route)) = likely.and_then(|part| parts.remove_entry(&part)) {
                if self.moves {
                    if self.pull(&part, route).await {
                        continue;
                    }
                } else {
                    let mut inquiry = self.inquire(Parts::from([(part, route)]), &|_| 1, Span::ZERO);
                    if let Some((_, Ok((1.., copies)))) = inquiry.next().await {
                        return self.present(copies);
                    }
                }
            }
            let copies = self.census(&parts).await;
            if self.counts.values().sum::<usize>() < self.min {
                break;
            } else if !self.moves {
                return self.present(copies);
            }
            let mut progress = false;
            parts.retain(|part, _| self.counts.get(part).is_some_and(|count| *count > 0));
            for (part, route) in parts {
                progress |= self.is_wanted() && self.pull(&part, route).await;
            }
            // Two callers that each need several could otherwise trade the same few at full speed.
            if (!progress || self.min > 1) && self.is_wanted() {
                self.back_off().await;
            }
        }
        None
    }

    /// Asks every site at once, until there is enough.
    async fn census(&mut self, parts: &Parts) -> Vec<Entry> {
        let (mut counts, mut copies) = (HashMap::new(), Vec::new());
        if self.min > 1 {
            copies = self.read_here(1, Span::ZERO).await.unwrap_or_default();
            counts.insert(
                Part::from(self.site.id()),
                if self.moves { self.held_here(copies.len()) } else { copies.len() },
            );
        }
        let enough = if self.moves { self.min } else { self.limit.unwrap_or(1) };
        let mut inquiries = self.inquire(parts.clone(), &|_| 1, Span::ZERO);
        while counts.values().sum::<usize>() < enough
            && let Some((part, found)) = inquiries.next().await
        {
            if let Ok((count @ 1.., found)) = found {
                self.note_hint(part.site);
                counts.insert(part, count);
                copies.extend(found);
            }
        }
        drop(inquiries);
        self.counts = counts;
        copies
    }

    /// How many entries a waiting taker can have here. A `read` also sees those that a lane holds up, and misses those
    /// that met the `where` only in the space that they came from. Too high a guess costs a move; too low, the match.
    fn held_here(&self, readable: usize) -> usize {
        let lacks = self.site.with_space(|space| space.lacks(self.caller)).ok().and_then(|(lacks, _)| lacks);
        readable.max(self.min.saturating_sub(lacks.unwrap_or(self.min))).min(self.min - 1)
    }

    /// Says whether anything arrived or was ruled out.
    async fn pull(&mut self, part: &Part, route: Route) -> bool {
        let (to, except) = (part.site, self.refused.get(&part.site).cloned());
        let mut query = self.query(except.unwrap_or_default(), &self.asking_for(1, Span::ZERO));
        query.keep_to(&part.bounds);
        let answer = self.site.ask((to, route), Question::Pull(query), Some(self.caller), SILENCE).await;
        let Ok(Answer::Arrived(count, refused)) = self.note_answer(part, answer) else {
            return false;
        };
        let known = self.refused.entry(to).or_default();
        let ruled_out = !refused.is_empty() && known.len() < MOST_REFUSED;
        known.extend(refused.into_iter().take(MOST_REFUSED - known.len()));
        if count > 0 {
            self.note_hint(to);
        }
        count > 0 || ruled_out
    }

    /// Waits until some site has more than it had, the map changes, or the questions run out.
    async fn watch(&mut self) -> Option<Response> {
        let stale = self.topology.has_changed().unwrap_or(false);
        self.back_off().await;
        if stale {
            return None;
        }
        let (parts, mut topology) = (self.parts(), self.topology.clone());
        let more_than = |part: &Part| self.counts.get(part).map_or(1, |count| count + 1);
        let mut inquiries = self.inquire(parts, &more_than, LONGEST_WAIT);
        let elsewhere = async {
            // A site that fails is left alone until the next round.
            while let Some((Part { site, .. }, found)) = inquiries.next().await {
                match found {
                    Ok((1.., copies)) => return (site, copies),
                    Err(error) if error.code == Code::Conflict && self.moves => return (site, Vec::new()),
                    _ => {}
                }
            }
            std::future::pending().await
        };
        let more_here = more_than(&self.site.id().into());
        let here = async { self.read_here(more_here, LONGEST_WAIT).await.map(|found| !found.is_empty()) };
        let found = tokio::select! {
            found = elsewhere => Some(found),
            Ok(true) = here, if more_here < self.min => return None,
            _ = topology.changed() => return None,
            () = sleep(Duration::from_millis(LONGEST_WAIT.0)) => None,
        };
        drop(inquiries);
        let Some((site, copies)) = found else {
            // What stood in the way of these may have gone by now.
            self.refused.clear();
            return None;
        };
        self.note_hint(site);
        if self.moves { None } else { self.present(copies) }
    }

    async fn back_off(&mut self) {
        if !self.pause.is_zero() {
            sleep(self.pause.mul_f32(fastrand::f32())).await;
        }
        self.pause = (self.pause * 3 / 2).clamp(Duration::from_millis(1), LONGEST_PAUSE);
    }

    fn note_hint(&self, site: SiteId) {
        self.site.state.lock().note_hints(self.hints, site);
    }

    fn present(&self, mut copies: Vec<Entry>) -> Option<Response> {
        // An entry that moved between two answers is in both.
        let mut seen = HashSet::new();
        copies.retain(|copy| {
            let first_id = copy.labels().origin.as_ref().map_or_else(|| copy.id.to_string(), ToString::to_string);
            seen.insert((first_id, subject(copy.data())))
        });
        if copies.len() < self.min {
            return None;
        }
        let mut copies = copies.into_iter().map(Response::Entry);
        match self.limit {
            Some(limit) => Some(Response::Many(copies.take(limit).collect())),
            None => copies.next(),
        }
    }
}
