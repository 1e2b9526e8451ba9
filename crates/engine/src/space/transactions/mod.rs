//! Transactions.
//!
//! A step runs in one by laying its staged changes over the store, running as usual, staging what
//! that changed, and rolling the store back. So keys, lanes and rules need no second implementation.

mod committing;
mod staging;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::commit::Kind;
use super::waiters::{Arrival, Waiters};
use super::{Attempt, OK, Space};
use crate::access::Access;
use crate::entry::Entry;
use crate::error::{Error, refuse};
use crate::json::Object;
use crate::shares::{Charge, Resource};
use crate::template::Template;
use crate::time::{Span, Time};
use crate::token::{Id, TxnToken};

const MOST_SHOWN: usize = 1000;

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
    _charge: Option<Charge>,
    since: Time,
    locking: bool,
    /// It has changed a `sys.*` entry, which bears on every step.
    configures: bool,
    lease: Span,
    until: Time,
    /// Each committed entry that it read, took or changed, as it was then.
    seen: BTreeMap<Id, Entry>,
    /// In the order first changed.
    staged: Vec<Staged>,
    staged_at: HashMap<Id, usize>,
    locked: HashSet<Id>,
    /// Those of `seen` that it read, so that cancelling a later take does not let them off.
    read: HashSet<Id>,
    /// How many steps have run, and how many entries they have touched.
    steps: usize,
    touched: usize,
    /// Each with the step that it was part of.
    absent: Vec<(usize, Arc<Template>)>,
    waiters: Vec<Arrival>,
    bytes: usize,
}

#[derive(Debug)]
struct Staged {
    id: Id,
    /// The step that first changed it.
    step: usize,
    /// The fence of the claim that it was acked under.
    acked: Option<u64>,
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
        self.config.shares.require_room(Resource::Transaction, access)?;
        let _charge = Some(self.config.shares.charge(Resource::Transaction, &access.name, 1));
        let (all, since) = (&mut self.transactions, self.now.time);
        all.token.number += 1;
        let until = self.now.time.after(lease);
        all.open.insert(
            all.token,
            Transaction { owner: access.name.clone(), _charge, since, locking, lease, until, ..Transaction::default() },
        );
        all.deadlines.insert((until, all.token));
        Object::new(out).word("txn", all.token.spelled());
        Ok(())
    }

    pub(super) fn report_transactions(&self, out: &mut Vec<u8>) -> Attempt {
        let mut open: Vec<_> = self.transactions.open.iter().collect();
        open.sort_unstable_by_key(|(token, _)| **token);
        Object::new(out).array("transactions", open.into_iter().take(MOST_SHOWN), |(token, txn), out| {
            let mut shown = Object::new(out);
            shown.word("txn", token.spelled()).word("mode", if txn.locking { "locking" } else { "optimistic" });
            if !txn.owner.is_empty() {
                shown.string("token", &txn.owner);
            }
            shown.integer("entries", txn.touched).time("since", self.now, txn.since);
            shown.time("lease_until", self.now, txn.until);
        });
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

    pub(super) fn abort(&mut self, token: TxnToken, access: &Access, out: &mut Vec<u8>) -> Attempt {
        if !(access.require_whole_space().is_ok() && self.transactions.open.contains_key(&token)) {
            self.with_transaction(token, access, |_, _| Ok(()))?;
        }
        self.end_transaction(token);
        out.extend_from_slice(OK);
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
