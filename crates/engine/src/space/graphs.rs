//! What a layer that understands RDF needs of a space. The engine never looks into a graph.

use std::ops::ControlFlow;
use std::sync::Arc;

use arcstr::ArcStr;

use super::steps::Allowance;
use super::{CallerId, Space};
use crate::access::{Access, Right};
use crate::entry::{Entry, Graph, Labels, Serial, State};
use crate::error::{Error, clip, refuse};
use crate::history::EventKind;
use crate::operation::Op;
use crate::request::{Action, OnConflict, Request, Step, Write, WriteOptions};
use crate::store::{Budget, Sweep};
use crate::template::{Narrowing, Template};
use crate::time::{Now, Span};
use crate::token::Id;

/// Entries that one hold of the lock may examine while graphs are being listed.
const LISTING_SLICE: usize = 2048;

impl Request {
    /// Lets its template match only these entries, at these versions.
    pub fn narrow(&mut self, mut among: Vec<(Id, u64)>) {
        let template = match &mut self.action {
            Action::Step(Step::Fetch(fetch)) => &mut fetch.template,
            Action::Survey(survey) => &mut survey.template,
            _ => return,
        };
        among.sort_unstable();
        among.dedup();
        Arc::make_mut(template).narrowing.among = Some(among.into());
    }

    /// What it has been narrowed to, if it awaits offers.
    pub(super) fn standing_offer(&self) -> Option<Vec<(Id, u64)>> {
        self.action.fetch()?.template.narrowing.among.as_deref().map(Vec::from)
    }

    /// Makes it wait, matching nothing, for [`Space::offer`] or [`Space::end_wait`]. Gives the wait that it asked for.
    pub fn await_offers(&mut self) -> Span {
        self.narrow(Vec::new());
        std::mem::replace(&mut self.wait, Span::FOREVER)
    }

    /// Has it pass for the call that it was rewritten from, so that a repeat of that call is recognised.
    pub fn stand_for(&mut self, op: Op, fingerprint: u64) {
        self.op = op;
        self.id.iter_mut().for_each(|id| id.fingerprint = fingerprint);
    }
}

impl Space {
    /// Runs the timers that are due, and says whether every expired entry has now been removed.
    pub fn is_current(&mut self, now: Now) -> bool {
        self.catch_up(now);
        self.store.next_expiry().is_none_or(|(time, _)| time > self.now.time)
    }

    /// The entry that holds an IRI, in any state.
    pub fn graph(&self, iri: &str) -> Option<&Entry> {
        self.store.by_graph(iri).filter(|entry| !entry.is_expired(self.now.time))
    }

    /// Shows `visit` one slice of the graphs and mappings beyond `after`, and says whether that was the last.
    pub fn list_graphs(&mut self, after: &mut Id, mut visit: impl FnMut(&Entry)) -> bool {
        let template = Template::parse("*,sys.mapping", "{}", Narrowing::default(), &Default::default())
            .expect("the template is well formed");
        let sweep = Sweep { template: &template, access: Access::full(), state: None, last: Id(self.serial) };
        self.store.budget = Budget(LISTING_SLICE);
        let outcome = self.store.sweep(&sweep, after, |entry| {
            if entry.iri().is_some() || entry.type_name == "sys.mapping" {
                visit(entry);
            }
            ControlFlow::Continue(())
        });
        outcome.is_ok()
    }

    /// The entries that open transactions have taken. No event tells of these, or of their return.
    pub fn hidden(&self) -> impl Iterator<Item = &Entry> {
        self.transactions.locked().filter_map(|id| self.store.get(id))
    }

    /// Tries a request that [awaits offers](Request::await_offers) on these entries. Says whether it still waits.
    pub fn offer(&mut self, now: Now, caller: CallerId, among: Vec<(Id, u64)>) -> bool {
        self.catch_up(now);
        let Some(arrival) = self.waiters.arrival_of(caller) else { return false };
        let Some(mut waiter) = self.waiters.take(arrival) else { return false };
        let standing = waiter.request.standing_offer().unwrap_or_default();
        waiter.request.narrow([among, standing.clone()].concat());
        self.retry_waiter(waiter, None, usize::MAX);
        // An offer rests on other graphs too, so it must not outlast this moment. What a link brought for it stays.
        let unserved = self.waiters.take(arrival).map(|mut waiter| {
            waiter.request.narrow(standing);
            self.waiters.wait(waiter);
        });
        self.wake();
        unserved.is_some()
    }

    /// Answers a waiting request with *no match*.
    pub fn end_wait(&mut self, caller: CallerId) {
        if let Some(waiter) = self.waiters.take_by_caller(caller) {
            self.time_out(waiter);
        }
    }

    /// The reply that [`Space::remember_reply`] kept, if this request is a repeat.
    pub fn recall(&mut self, request: &mut Request) -> Option<Result<Vec<u8>, Error>> {
        let mut out = Vec::new();
        Some(self.recognise(CallerId(0), request, &mut out)?.map(|_| out))
    }

    /// Keeps the reply to a change that the layer has just made, to be stored together with it.
    pub fn remember_reply(&mut self, request: &Request, reply: &[u8]) {
        self.undo = None;
        self.remember(request, reply);
    }

    /// Gives each IRI these N-Triples, or with `None` removes its graph, all or nothing. An entry that is
    /// there keeps its type and options, apart from a `ttl` that is given, and a new one has the type `graph`.
    pub fn change_graphs(
        &mut self,
        now: Now,
        edits: &[(ArcStr, Option<ArcStr>)],
        ttl: Option<Span>,
        access: &Access,
    ) -> Result<(), Error> {
        self.catch_up(now);
        if let Some(reason) = &self.read_only {
            return Err(refuse!(NoPerm, "{reason}"));
        }
        let mut allowance = Allowance::new(self.limits);
        let outcome = (edits.iter())
            .try_for_each(|(iri, rdf)| self.change_graph(iri, rdf.as_ref(), ttl, access, &mut allowance))
            .and_then(|()| self.admit(0));
        let outcome = self.conclude(outcome);
        self.wake();
        outcome
    }

    fn change_graph(
        &mut self,
        iri: &ArcStr,
        rdf: Option<&ArcStr>,
        ttl: Option<Span>,
        access: &Access,
        allowance: &mut Allowance,
    ) -> Result<(), Error> {
        access.require(if rdf.is_some() { Right::Write } else { Right::Take })?;
        access.require_graph(iri)?;
        allowance.count_step()?;
        let old = self.graph(iri).cloned();
        old.iter().try_for_each(|old| require_changeable(old, iri, access))?;
        match (old, rdf.map(|rdf| Arc::new(Graph { iri: iri.clone(), rdf: rdf.clone() }))) {
            (Some(old), None) => _ = self.remove(EventKind::Deleted, old.id),
            (Some(mut entry), Some(graph)) => {
                allowance.count_bytes(graph.rdf.len())?;
                if let Some(end) = ttl.map(|ttl| self.now.time.after(ttl)) {
                    super::write::require_may_expire(&entry, end, access)?;
                    entry.status_mut().expires_at = end;
                }
                entry.labels_mut().graph = Some(graph);
                let status = entry.status_mut();
                (status.version, status.turn) = (status.version + 1, Serial(self.next_serial()));
                self.put(EventKind::Updated, entry);
            }
            (None, graph @ Some(_)) => {
                access.require_type("graph")?;
                let labels = Labels { graph, ..Labels::default() };
                let options = WriteOptions { labels, ttl, on_conflict: OnConflict::Error, ..WriteOptions::default() };
                let write = Write { type_name: "graph".into(), data: "{}".into(), options: Some(Box::new(options)) };
                self.write(&write, access, allowance, &mut Vec::new())?;
            }
            (None, None) => {}
        }
        Ok(())
    }
}

fn require_changeable(entry: &Entry, iri: &str, access: &Access) -> Result<(), Error> {
    let iri = clip(iri);
    if !entry.is_open_to(access) {
        return Err(refuse!(NoPerm, "the graph <{iri}> has a type that this token may not use"));
    }
    super::write::require_at_home(entry)?;
    match entry.state() {
        State::Ready if entry.is_offered() => Ok(()),
        State::Ready => Err(refuse!(Conflict, "a transaction has taken the graph <{iri}>; try again once it ends")),
        state => Err(refuse!(
            Conflict,
            "the graph <{iri}> is {}; wait until it is ready, or use write or delete on entry {}",
            state.name(),
            entry.id
        )),
    }
}
