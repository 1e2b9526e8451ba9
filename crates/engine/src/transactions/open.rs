//! A space's open transactions, from `begin` to their end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tupled_model::access::Access;
use tupled_model::entry::Entry;
use tupled_model::error::{Error, refuse};
use tupled_model::json::Object;
use tupled_model::request::Action;
use tupled_model::response::Response;
use tupled_model::time::{Now, Span, Time};
use tupled_model::token::{Id, TxnToken};

use super::transaction::{Transaction, set_locked};
use crate::draft::Draft;
use crate::halt::{Attempt, CallerId, Halt};
use crate::shares::Resource;

const MOST_SHOWN: usize = 1000;

#[derive(Debug)]
pub(crate) struct Transactions {
    /// The last one issued.
    token: TxnToken,
    open: BTreeMap<TxnToken, Box<Transaction>>,
    deadlines: BTreeSet<(Time, TxnToken)>,
    bytes: usize,
    /// Waiters whose transaction has changed something, which no commit tells them of, or with `false` has ended.
    pub concerned: Vec<(CallerId, bool)>,
}

pub(crate) fn lost() -> Error {
    refuse!(Lost, "the transaction has ended, or its lease lapsed, or the server restarted; begin again")
}

impl Transactions {
    pub fn new(random: &mut fastrand::Rng) -> Transactions {
        let token = TxnToken { epoch: random.u64(1..1 << 60), number: 0 };
        Transactions { token, open: BTreeMap::new(), deadlines: BTreeSet::new(), bytes: 0, concerned: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn next_deadline(&self) -> Option<(Time, TxnToken)> {
        self.deadlines.first().copied()
    }

    /// The entries that open transactions hide.
    pub fn locked(&self) -> impl Iterator<Item = Id> {
        self.open.values().flat_map(|txn| txn.locked.iter().copied())
    }

    pub fn add_waiter(&mut self, token: TxnToken, arrival: CallerId, still_waits: impl Fn(CallerId) -> bool) {
        if let Some(txn) = self.open.get_mut(&token) {
            txn.waiters.retain(|arrival| still_waits(*arrival));
            txn.waiters.push(arrival);
        }
    }

    pub fn begin(&mut self, draft: &mut Draft, lease: Span, locking: bool, access: &Access) -> Result<Response, Error> {
        let shares = &draft.config().shares;
        shares.require_room(Resource::Transaction, access)?;
        let _charge = Some(shares.charge(Resource::Transaction, &access.name, 1));
        let (since, owner) = (draft.now().time, access.name.clone());
        let mut txn =
            Transaction { owner, _charge, locking, lease, since, until: since.after(lease), ..Transaction::default() };
        txn.staged.reveal(draft);
        self.token.number += 1;
        self.bytes += txn.weight();
        self.deadlines.insert((txn.until, self.token));
        self.open.insert(self.token, Box::new(txn));
        Ok(Response::Txn(self.token))
    }

    fn usable(&mut self, token: TxnToken, now: Time, access: &Access) -> Result<&mut Transaction, Error> {
        let txn = self.open.get_mut(&token).filter(|txn| txn.until > now && txn.owner == access.name);
        Ok(txn.ok_or_else(lost)?)
    }

    pub fn run(
        &mut self,
        token: TxnToken,
        draft: &mut Draft,
        action: &Action,
        access: &Arc<Access>,
    ) -> Attempt<Response> {
        let txn = self.usable(token, draft.now().time, access)?;
        let before = txn.weight();
        let (response, has_changed) = txn.run(draft, action, access)?;
        let (after, waiters) = (txn.weight(), if has_changed { txn.waiters.clone() } else { Vec::new() });
        self.bytes += after - before;
        self.concerned.extend(waiters.into_iter().map(|arrival| (arrival, true)));
        Ok(response)
    }

    pub fn renew(
        &mut self,
        token: TxnToken,
        now: Time,
        lease: Option<Span>,
        access: &Access,
    ) -> Result<Response, Error> {
        let txn = self.usable(token, now, access)?;
        txn.lease = lease.unwrap_or(txn.lease);
        let (old, new) = (txn.until, now.after(txn.lease));
        txn.until = new;
        self.deadlines.remove(&(old, token));
        self.deadlines.insert((new, token));
        Ok(Response::LeaseUntil(new))
    }

    pub fn commit(&mut self, token: TxnToken, draft: &mut Draft, access: &Arc<Access>) -> Attempt {
        let outcome = self.usable(token, draft.now().time, access)?.check_and_apply(draft, access);
        match outcome {
            Err(Halt::Stalled) => return outcome,
            Err(_) => draft.roll_back(),
            Ok(()) => {}
        }
        // Even a refused commit ends the transaction.
        self.end(token, draft);
        draft.keep();
        outcome
    }

    pub fn abort(&mut self, token: TxnToken, draft: &mut Draft, access: &Access) -> Result<Response, Error> {
        if !(access.require_whole_space().is_ok() && self.open.contains_key(&token)) {
            self.usable(token, draft.now().time, access)?;
        }
        self.end(token, draft);
        Ok(Response::Ok)
    }

    /// Puts back whatever the transaction still hides.
    pub fn end(&mut self, token: TxnToken, draft: &mut Draft) {
        let Some(txn) = self.open.remove(&token) else { return };
        self.deadlines.remove(&(txn.until, token));
        self.bytes -= txn.weight();
        txn.locked.iter().for_each(|id| set_locked(draft, *id, false));
        self.concerned.extend(txn.waiters.iter().map(|arrival| (*arrival, false)));
    }

    pub fn untake(&mut self, token: TxnToken, draft: &mut Draft, taken: Vec<Entry>) {
        if let Some(txn) = self.open.get_mut(&token) {
            taken.into_iter().for_each(|entry| txn.untake(draft, entry));
        }
    }

    pub fn report(&self, now: Now) -> Response {
        Response::json(|out| {
            Object::new(out).array("transactions", self.open.iter().take(MOST_SHOWN), |(token, txn), out| {
                let mut shown = Object::new(out);
                shown.word("txn", token.spelled()).word("mode", if txn.locking { "locking" } else { "optimistic" });
                shown.optional("token", Some(txn.owner.as_str()).filter(|name| !name.is_empty()));
                shown.integer("entries", txn.touched).time("since", now, txn.since).time("lease_until", now, txn.until);
            });
        })
    }
}
