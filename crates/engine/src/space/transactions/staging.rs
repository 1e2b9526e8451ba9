//! Runs a step inside a transaction, and stages what it changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Observed, Staged, Transaction};
use crate::access::Access;
use crate::entry::{Entry, State};
use crate::error::Error;
use crate::history::EventKind;
use crate::limits::at_most;
use crate::request::{Action, Step};
use crate::space::commit::{Change, Kind};
use crate::space::{Attempt, Space};
use crate::token::{Id, TxnToken};
use crate::type_name::is_system;

impl Space {
    pub(in crate::space) fn run_in_transaction(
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
            if let Err(full) = space.admit(start)
                && txn.staged.iter().all(|staged| staged.entry.is_some())
            {
                return Err(full.into());
            }
            let changes = space.draft[start..].to_vec();
            space.roll_back(0);
            Ok(space.stage(txn, changes, observed)?)
        })
    }

    /// Shows the store as the transaction sees it, as far as `action` could tell.
    fn overlay(&mut self, txn: &Transaction, action: &Action) {
        let has_rules = self.config.has_rules();
        if !has_rules
            && !txn.configures
            && matches!(action, Action::Step(Step::Write(write)) if write.options.is_none())
        {
            return;
        }
        let concerns = |staged: &Staged| {
            let versions = || staged.entry.iter().chain(txn.seen.get(&staged.id));
            match action {
                _ if txn.configures => true,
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
                        entry.lanes().next().is_some() || (!hidden && fetch.template.types.matches(&entry.type_name))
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
            if entry.status().locked {
                entry.status_mut().locked = false;
            }
            if entry.state() == State::Delayed && entry.status().ready_at <= self.now.time {
                self.make_ready(entry.status_mut());
            }
            self.put(Kind::Transient, entry);
        }
    }

    /// A claim on a staged entry may have been renewed outside the transaction.
    pub(super) fn follow_renewals(&self, staged: &mut Entry) {
        if let Some(current) =
            self.store.get(staged.id).filter(|current| staged.fence().is_some() && current.fence() == staged.fence())
        {
            staged.status_mut().claim.clone_from(&current.status().claim);
        }
    }

    fn stage(&mut self, txn: &mut Transaction, changes: Vec<Change>, observed: Observed) -> Result<(), Error> {
        let fresh = |id: &Id| !txn.seen.contains_key(id) && !txn.staged_at.contains_key(id);
        let touched: BTreeSet<Id> =
            changes.iter().map(|change| change.id).chain(observed.read.iter().copied()).filter(fresh).collect();
        let size = txn.touched + touched.len() + observed.absent.len();
        at_most("the number of entries in the transaction", size, self.limits.batch, "--max-batch")?;
        let bytes = txn.bytes
            + changes.iter().filter_map(|change| change.after.as_ref()).map(Entry::content_len).sum::<usize>();
        at_most("the transaction's size in bytes", bytes, self.limits.request, "--max-request")?;

        (txn.bytes, txn.touched, txn.steps) = (bytes, size, txn.steps + 1);
        txn.read.extend(observed.read);
        txn.absent.extend(observed.absent.into_iter().map(|template| (txn.steps, template)));
        txn.seen.extend(touched.into_iter().filter_map(|id| Some((id, self.store.get(id)?.clone()))));
        if !changes.is_empty() {
            // Its own changes are not committed, so nothing else tells its waiters of them.
            txn.waiters.iter().for_each(|arrival| {
                self.waiters.take(*arrival).into_iter().for_each(|waiter| self.waiters.stall(waiter))
            });
        }
        for Change { id, kind, before, after: entry } in changes {
            if kind == EventKind::Expired.into() && !txn.staged_at.contains_key(&id) {
                // It made way for a key. That is no change of this transaction's, and commit does it again if need be.
                txn.seen.remove(&id);
                continue;
            }
            txn.configures |= entry.as_ref().or(before.as_ref()).is_some_and(|entry| is_system(&entry.type_name));
            let acked = before.filter(|_| kind.is_ack()).and_then(|before| before.fence());
            let position = *txn.staged_at.entry(id).or_insert(txn.staged.len());
            match txn.staged.get_mut(position) {
                Some(staged) => *staged = Staged { id, step: staged.step, acked: acked.or(staged.acked), kind, entry },
                None => txn.staged.push(Staged { id, step: txn.steps, acked, kind, entry }),
            }
            if txn.locking && kind == EventKind::Taken.into() && self.store.get(id).is_some_and(Entry::is_offered) {
                txn.locked.insert(id);
                self.set_locked(id, true);
            }
        }
        Ok(())
    }

    pub(super) fn set_locked(&mut self, id: Id, locked: bool) {
        if let Some(mut entry) = self.store.get(id).filter(|entry| entry.status().locked != locked).cloned() {
            entry.status_mut().locked = locked;
            self.put(Kind::Transient, entry);
        }
    }

    /// Takes back cancelled takes. Each entry is as the transaction saw it.
    pub(in crate::space) fn untake_in_transaction(&mut self, token: TxnToken, taken: Vec<Entry>) {
        let Some(mut txn) = self.transactions.open.remove(&token) else { return };
        for entry in taken {
            let id = entry.id;
            let untouched = txn.seen.get(&id).is_some_and(|seen| seen.status().version == entry.status().version);
            if untouched {
                if !txn.read.contains(&id) {
                    txn.seen.remove(&id);
                }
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
}
