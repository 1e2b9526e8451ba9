//! Transactions.
//!
//! A step runs in one by laying its staged changes over the store, running as usual, staging what
//! that changed, and rolling the store back. So keys, lanes and rules need no second implementation.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::commit::{Change, Kind};
use super::recovery::COMMITS_KEY;
use super::waiters::{Arrival, Waiters};
use super::{Attempt, Halt, OK, Space};
use crate::access::Access;
use crate::codec::put_number;
use crate::entry::{Entry, Serial, State};
use crate::error::{Error, Exceeded, refuse};
use crate::history::EventKind;
use crate::json::Object;
use crate::limits::at_most;
use crate::record;
use crate::request::{Action, Step};
use crate::template::Template;
use crate::time::{Span, Time};
use crate::token::{Id, TxnToken};

const MOST_OPEN: usize = 100_000;

#[derive(Debug)]
pub(super) struct Transactions {
    /// The last one issued.
    token: TxnToken,
    open: HashMap<TxnToken, Transaction>,
    deadlines: BTreeSet<(Time, TxnToken)>,
    /// While a step runs in a transaction, what it has relied on.
    observed: Option<Observed>,
    pub bytes: usize,
}

#[derive(Debug, Default)]
struct Observed {
    read: Vec<Id>,
    absent: Vec<Arc<Template>>,
}

#[derive(Debug, Default)]
struct Transaction {
    owner: String,
    locking: bool,
    lease: Span,
    until: Time,
    /// Each committed entry that it read, took or changed, as it was then.
    seen: BTreeMap<Id, Entry>,
    /// In the order first changed.
    staged: Vec<Staged>,
    staged_at: HashMap<Id, usize>,
    locked: HashSet<Id>,
    absent: Vec<Arc<Template>>,
    waiters: Vec<Arrival>,
    bytes: usize,
}

#[derive(Debug)]
struct Staged {
    id: Id,
    /// Its last change.
    kind: Kind,
    entry: Option<Entry>,
}

impl Transactions {
    pub fn new(random: &mut fastrand::Rng) -> Transactions {
        let token = TxnToken { epoch: random.u64(1..1 << 60), number: 0 };
        Transactions { token, open: HashMap::default(), deadlines: BTreeSet::new(), observed: None, bytes: 0 }
    }

    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    #[inline]
    pub fn next_deadline(&self) -> Option<(Time, TxnToken)> {
        self.deadlines.first().copied()
    }

    /// The entries that open transactions hide.
    pub fn locked(&self) -> impl Iterator<Item = Id> {
        self.open.values().flat_map(|txn| txn.locked.iter().copied())
    }

    #[inline]
    pub fn is_observing(&self) -> bool {
        self.observed.is_some()
    }

    #[inline]
    pub fn observe_read(&mut self, id: Id) {
        self.observed.iter_mut().for_each(|observed| observed.read.push(id));
    }

    pub fn observe_absence(&mut self, template: &Arc<Template>) {
        self.observed.iter_mut().for_each(|observed| observed.absent.push(template.clone()));
    }

    pub fn add_waiter(&mut self, token: TxnToken, arrival: Arrival, waiters: &Waiters) {
        if let Some(txn) = self.open.get_mut(&token) {
            txn.waiters.retain(|arrival| waiters.contains(*arrival));
            txn.waiters.push(arrival);
        }
    }
}

fn lost() -> Error {
    refuse!(Lost, "the transaction has ended, or its lease lapsed, or the server restarted; begin again")
}

impl Space {
    pub(super) fn begin(&mut self, lease: Span, locking: bool, access: &Access, out: &mut Vec<u8>) -> Attempt {
        let all = &mut self.transactions;
        if all.open.len() == MOST_OPEN {
            return Err(Error::limit(
                Exceeded::Count,
                format!("the space has {MOST_OPEN} open transactions; commit or abort some"),
            )
            .into());
        }
        all.token.number += 1;
        let until = self.now.time.after(lease);
        all.open.insert(
            all.token,
            Transaction { owner: access.name.clone(), locking, lease, until, ..Transaction::default() },
        );
        all.deadlines.insert((until, all.token));
        Object::new(out).word("txn", all.token.spelled());
        Ok(())
    }

    /// Lends the transaction to `act`.
    fn with_transaction<T>(
        &mut self,
        token: TxnToken,
        access: &Access,
        act: impl FnOnce(&mut Space, &mut Transaction) -> Attempt<T>,
    ) -> Attempt<T> {
        let usable = |txn: &&mut Transaction| txn.until > self.now.time && txn.owner == access.name;
        let mut txn = std::mem::take(self.transactions.open.get_mut(&token).filter(usable).ok_or_else(lost)?);
        let bytes_before = txn.bytes;
        let outcome = act(self, &mut txn);
        self.transactions.bytes += txn.bytes - bytes_before;
        self.transactions.open.insert(token, txn);
        outcome
    }

    pub(super) fn renew_transaction(
        &mut self,
        token: TxnToken,
        lease: Option<Span>,
        access: &Access,
        out: &mut Vec<u8>,
    ) -> Attempt {
        self.with_transaction(token, access, |space, txn| {
            space.transactions.deadlines.remove(&(txn.until, token));
            txn.lease = lease.unwrap_or(txn.lease);
            txn.until = space.now.time.after(txn.lease);
            space.transactions.deadlines.insert((txn.until, token));
            Object::new(out).time("lease_until", space.now, txn.until);
            Ok(())
        })
    }

    pub(super) fn run_in_transaction(
        &mut self,
        token: TxnToken,
        action: &Action,
        access: &Arc<Access>,
        out: &mut Vec<u8>,
    ) -> Attempt {
        self.with_transaction(token, access, |space, txn| {
            space.overlay(txn, action);
            let start = space.draft.len();
            space.transactions.observed = Some(Observed::default());
            let outcome = space.run(action, access, None, out);
            let observed = space.transactions.observed.take().unwrap_or_default();
            outcome?;
            // Whether a transaction drains the space is known only at its commit, but one that has removed nothing does not.
            if txn.staged.iter().all(|staged| staged.entry.is_some()) {
                space.admit(start)?;
            }
            let changes = space.draft[start..].to_vec();
            space.roll_back(0);
            space.stage(txn, changes, observed)?;
            // Its ids have been given out, and must not be issued again after a restart.
            space.log.counters_due |= space.serial > space.log.reserved;
            Ok(())
        })
    }

    /// Shows the store as the transaction sees it, as far as `action` could tell.
    fn overlay(&mut self, txn: &Transaction, action: &Action) {
        let has_rules = self.config.has_rules();
        let concerns = |staged: &Staged| {
            let versions = || staged.entry.iter().chain(txn.seen.get(&staged.id));
            match action {
                Action::Step(Step::Write(write)) if !has_rules => write.options.as_ref().is_some_and(|options| {
                    options.imported.is_some()
                        || versions().any(|entry| {
                            let (ours, theirs) = (&options.labels, entry.labels());
                            (ours.key.is_some() && ours.key == theirs.key)
                                || (ours.graph.is_some() && theirs.graph.is_some())
                        })
                }),
                Action::Step(Step::Fetch(fetch)) => {
                    let hidden = staged.entry.is_none() && txn.locked.contains(&staged.id);
                    versions().any(|entry| {
                        entry.labels().lane.is_some() || (!hidden && fetch.template.types.matches(&entry.type_name))
                    })
                }
                Action::Step(Step::Update(update)) => staged.id == update.id,
                Action::Step(Step::Delete { id, .. }) => staged.id == *id,
                Action::Step(Step::Ack(claim)) => staged.id == claim.id,
                _ => true,
            }
        };
        for staged in txn.staged.iter().filter(|staged| concerns(staged)) {
            let Some(mut entry) = staged.entry.clone() else {
                self.remove(Kind::Transient, staged.id);
                continue;
            };
            let rivals: Vec<Id> = self.store.rivals(&entry).map(|rival| rival.id).collect();
            rivals.into_iter().for_each(|id| _ = self.remove(Kind::Transient, id));
            self.follow_renewals(&mut entry);
            self.put(Kind::Transient, entry);
        }
    }

    /// A claim on a staged entry may have been renewed outside the transaction.
    fn follow_renewals(&self, staged: &mut Entry) {
        if let Some(current) =
            self.store.get(staged.id).filter(|current| staged.fence().is_some() && current.fence() == staged.fence())
        {
            staged.status_mut().claim.clone_from(&current.status().claim);
        }
    }

    fn stage(&mut self, txn: &mut Transaction, changes: Vec<Change>, observed: Observed) -> Result<(), Error> {
        let fresh = |id: &Id| !txn.seen.contains_key(id) && !txn.staged_at.contains_key(id);
        let touched: BTreeSet<Id> = changes.iter().map(|change| change.id).chain(observed.read).filter(fresh).collect();
        let written = txn.staged.iter().filter(|staged| !txn.seen.contains_key(&staged.id)).count();
        let size = txn.seen.len() + written + txn.absent.len() + touched.len() + observed.absent.len();
        at_most("the number of entries in the transaction", size, self.limits.batch, "--max-batch")?;
        let bytes = txn.bytes
            + changes.iter().filter_map(|change| change.after.as_ref()).map(Entry::content_len).sum::<usize>();
        at_most("the transaction's size in bytes", bytes, self.limits.request, "--max-request")?;

        txn.bytes = bytes;
        txn.absent.extend(observed.absent);
        txn.seen.extend(touched.into_iter().filter_map(|id| Some((id, self.store.get(id)?.clone()))));
        if !changes.is_empty() {
            // Its own changes are not committed, so nothing else tells its waiters of them.
            txn.waiters.iter().for_each(|arrival| {
                self.waiters.take(*arrival).into_iter().for_each(|waiter| self.waiters.stall(waiter))
            });
        }
        for Change { id, kind, after: entry, .. } in changes {
            if kind == EventKind::Expired.into() && !txn.staged_at.contains_key(&id) {
                // It made way for a key. That is no change of this transaction's, and commit does it again if need be.
                txn.seen.remove(&id);
                continue;
            }
            let position = *txn.staged_at.entry(id).or_insert(txn.staged.len());
            match txn.staged.get_mut(position) {
                Some(staged) => *staged = Staged { id, kind, entry },
                None => txn.staged.push(Staged { id, kind, entry }),
            }
            if txn.locking && kind == EventKind::Taken.into() && self.store.get(id).is_some_and(Entry::is_offered) {
                txn.locked.insert(id);
                self.set_locked(id, true);
            }
        }
        Ok(())
    }

    fn set_locked(&mut self, id: Id, locked: bool) {
        if let Some(mut entry) = self.store.get(id).filter(|entry| entry.status().locked != locked).cloned() {
            entry.status_mut().locked = locked;
            self.put(Kind::Transient, entry);
        }
    }

    /// Takes back cancelled takes. Each entry is as the transaction saw it.
    pub(super) fn untake_in_transaction(&mut self, token: TxnToken, taken: Vec<Entry>) {
        let Some(mut txn) = self.transactions.open.remove(&token) else { return };
        for entry in taken {
            let id = entry.id;
            let untouched = txn.seen.get(&id).is_some_and(|seen| seen.status().version == entry.status().version);
            if untouched {
                txn.seen.remove(&id);
                txn.staged.retain(|staged| staged.id != id);
            } else if let Some(staged) = txn.staged.iter_mut().find(|staged| staged.id == id) {
                (staged.kind, staged.entry) = (EventKind::Updated.into(), Some(entry));
            }
            if txn.locked.remove(&id) {
                self.set_locked(id, false);
            }
        }
        txn.staged_at = txn.staged.iter().enumerate().map(|(position, staged)| (staged.id, position)).collect();
        self.transactions.open.insert(token, txn);
    }

    pub(super) fn abort(&mut self, token: TxnToken, access: &Access, out: &mut Vec<u8>) -> Attempt {
        self.with_transaction(token, access, |_, _| Ok(()))?;
        self.end_transaction(token);
        out.extend_from_slice(OK);
        Ok(())
    }

    pub(super) fn commit_transaction(&mut self, token: TxnToken, access: &Arc<Access>, out: &mut Vec<u8>) -> Attempt {
        out.extend_from_slice(OK);
        if self.finished.has_commit(token) {
            return Ok(());
        }
        let outcome = self.with_transaction(token, access, |space, txn| match space.check_and_apply(txn, access) {
            Err(Halt::Stalled) => Err(Halt::Stalled),
            outcome => Ok(outcome),
        })?;
        if outcome.is_ok() {
            self.finished.add_commit(token);
            self.log.record(record::Action::Delete, COMMITS_KEY, |out| {
                [token.epoch, token.number].into_iter().for_each(|number| put_number(out, number))
            });
        } else {
            self.roll_back(0);
        }
        // Even a refused commit ends the transaction, and that must not be rolled back.
        self.end_transaction(token);
        self.commit();
        outcome
    }

    fn check_and_apply(&mut self, txn: &Transaction, access: &Arc<Access>) -> Attempt {
        txn.seen.values().try_for_each(|seen| self.check_unchanged(txn, seen))?;
        if !txn.absent.is_empty() {
            // An `absent` step has already taken the transaction's own changes into account.
            txn.staged.iter().for_each(|staged| _ = self.remove(Kind::Transient, staged.id));
            txn.absent.iter().try_for_each(|template| self.require_absent(template, access)).map_err(
                |halt| match halt {
                    Halt::NoMatch => {
                        refuse!(Conflict, "an entry has appeared where the transaction needed none; begin again").into()
                    }
                    halt => halt,
                },
            )?;
            self.roll_back(0);
        }
        for staged in &txn.staged {
            match (staged.entry.clone(), txn.seen.get(&staged.id)) {
                (None, _) => _ = self.remove(staged.kind, staged.id),
                (Some(entry), seen) => self.publish(entry, seen)?,
            }
        }
        Ok(self.admit(0)?)
    }

    fn check_unchanged(&self, txn: &Transaction, seen: &Entry) -> Result<(), Error> {
        let id = seen.id;
        let conflict = |what| Err(refuse!(Conflict, "entry {id} {what} since the transaction used it; begin again"));
        let staged = txn.staged_at.get(&id).map(|position| &txn.staged[*position]);
        let current = self.get(id);
        let claim_holds = current
            .and_then(|current| current.status().claim.as_ref())
            .is_some_and(|claim| Some(claim.fence) == seen.fence() && claim.until > self.now.time);
        let rewritten = staged.is_some_and(|staged| staged.entry.is_some());
        match current {
            _ if staged.is_some_and(|staged| staged.kind == EventKind::Acked.into()) && !claim_holds => Err(refuse!(
                Lost,
                "the claim on entry {id}, which the transaction acks, has ended; nothing was changed"
            )),
            None => conflict("has been removed"),
            Some(current) if current.status().version != seen.status().version => conflict("has been changed"),
            Some(current) if current.is_held() && !claim_holds && !txn.locked.contains(&id) => {
                conflict("has been taken or claimed")
            }
            Some(current)
                if rewritten
                    && (current.state(), current.status().attempts) != (seen.state(), seen.status().attempts) =>
            {
                conflict("has changed state")
            }
            Some(current) if current.state() == State::Dead && seen.state() != State::Dead => conflict("has died"),
            Some(_) => Ok(()),
        }
    }

    /// Stores a staged entry. It becomes visible only now, so this is when it joins each line.
    fn publish(&mut self, mut entry: Entry, seen: Option<&Entry>) -> Result<(), Error> {
        if self.rival(&entry, Access::full())?.is_some() {
            return Err(refuse!(
                Conflict,
                "the key of entry {} has been used since the transaction wrote it; begin again",
                entry.id
            ));
        }
        self.config.check(&entry, &self.limits)?;
        self.follow_renewals(&mut entry);
        let (serial, was) = (Serial(self.next_serial()), seen.map(Entry::status));
        let status = entry.status_mut();
        status.locked = false;
        let lines = [
            (&mut status.place, was.map(|was| was.place)),
            (&mut status.turn, was.map(|was| was.turn)),
            (&mut status.lane_place, was.map(|was| was.lane_place)),
        ];
        for (line, _) in lines.into_iter().filter(|(now, before)| **now != Serial::PENDING && Some(**now) != *before) {
            *line = serial;
        }
        self.put(if seen.is_some() { EventKind::Updated } else { EventKind::Written }, entry);
        Ok(())
    }

    /// Puts back whatever the transaction still hides, and turns its waiters away.
    pub(super) fn end_transaction(&mut self, token: TxnToken) {
        let Some(txn) = self.transactions.open.remove(&token) else { return };
        self.transactions.deadlines.remove(&(txn.until, token));
        self.transactions.bytes -= txn.bytes;
        txn.locked.into_iter().for_each(|id| self.set_locked(id, false));
        for arrival in txn.waiters {
            self.waiters.take(arrival).into_iter().for_each(|waiter| self.refuse_waiter(&waiter, lost()));
        }
    }
}
