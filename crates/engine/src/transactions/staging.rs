//! Runs a step inside a transaction, and stages what it changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use tupled_model::access::Access;
use tupled_model::entry::{Entry, State};
use tupled_model::error::Error;
use tupled_model::event::EventKind;
use tupled_model::limits::at_most;
use tupled_model::request::{Action, Needed, Step};
use tupled_model::response::Response;
use tupled_model::token::Id;

use super::transaction::{Staged, Transaction, follow_renewals, set_locked};
use crate::change::{Change, Kind};
use crate::draft::{Draft, Isolation};
use crate::gates::Bearing;
use crate::halt::{Attempt, Stalled};
use crate::operations::readiness::make_ready;
use crate::operations::{fetch, steps};
use crate::search::Search;

impl Transaction {
    /// Also says whether the step changed anything.
    pub fn run(&mut self, draft: &mut Draft, action: &Action, access: &Arc<Access>) -> Attempt<(Response, bool)> {
        let met = self.changes_met_by(draft, action, access)?;
        let mut hidden = std::mem::take(&mut self.staged.hidden);
        hidden.laid = met.iter().map(|number| self.staged.at(*number).id).collect();
        draft.freeze_gates(true);
        met.into_iter().for_each(|number| lay_over(draft, self.staged.at(number)));
        let start = draft.changes().len();
        draft.isolation = Some(Box::new(Isolation { hidden, is_locking: self.locking, ..Isolation::default() }));
        let outcome = steps::run(draft, action, access, None);
        let mut isolation = draft.isolation.take().unwrap_or_default();
        self.staged.hidden = std::mem::take(&mut isolation.hidden);
        // Whether a transaction drains the space is known only at its commit, but one that has removed nothing does not.
        let outcome = outcome.and_then(|response| match draft.admit(start) {
            Err(full) if self.staged.iter().all(|staged| staged.entry.is_some()) => Err(full.into()),
            _ => Ok(response),
        });
        let changes: Vec<_> =
            draft.changes()[start..].iter().filter(|it| it.kind != Kind::Transient).cloned().collect();
        if outcome.is_ok() {
            draft.roll_back_but_for_rates()
        } else {
            draft.roll_back()
        }
        draft.freeze_gates(false);
        let response = outcome?;
        let has_changed = !changes.is_empty();
        self.stage(draft, changes, *isolation)?;
        Ok((response, has_changed))
    }

    /// The numbers of the staged changes that could bear on the action.
    fn changes_met_by(
        &mut self,
        draft: &mut Draft,
        action: &Action,
        access: &Arc<Access>,
    ) -> Result<BTreeSet<usize>, Stalled> {
        let own = &mut self.staged.store;
        let ids: Vec<Id> = match action {
            Action::Step(Step::Write(write)) if write.imported.is_none() && !draft.config().has_rules() => {
                own.iter().flat_map(|own| own.rivals(&write.entry)).chain(draft.rivals(&write.entry)).collect()
            }
            Action::Step(Step::Fetch(fetch)) if draft.store().bearing_on(&fetch.template.types) == Bearing::Free => {
                match own {
                    Some(own) => {
                        let (filter, want) = (fetch::filter(fetch, access), fetch.limit.unwrap_or(1));
                        own.set_time(draft.now().time);
                        let left = draft.budget.left;
                        let hits = own.search(
                            &Search {
                                filter,
                                order: &fetch.order,
                                want,
                                shuffle: draft.random.u64(..),
                                bearing: Bearing::Free,
                            },
                            &mut draft.budget,
                        )?;
                        draft.budget.left = left;
                        hits.iter().map(|hit| hit.id).collect()
                    }
                    None => Vec::new(),
                }
            }
            Action::Step(step) if let Some(id) = step.named_entry() => vec![id],
            _ => return Ok(self.staged.numbers()),
        };
        let needs = action.steps().iter().flat_map(Step::needs);
        Ok(ids
            .into_iter()
            .chain(needs.filter_map(|need| if let Needed::Entry(id) = need { Some(*id) } else { None }))
            .filter_map(|id| self.staged.number_of(id))
            .chain(self.staged.always.iter().copied())
            .collect())
    }

    fn stage(&mut self, draft: &mut Draft, changes: Vec<Change>, relied_on: Isolation) -> Result<(), Error> {
        let is_fresh = |id: &Id| !self.seen.contains_key(id) && self.staged.get(*id).is_none();
        let touched: BTreeSet<Id> =
            changes.iter().map(|change| change.id).chain(relied_on.read.iter().copied()).filter(is_fresh).collect();
        let size = self.touched + touched.len() + relied_on.absent.len();
        at_most("the number of entries in the transaction", size, draft.limits.batch, "--max-batch")?;
        let written =
            changes.iter().filter_map(|change| change.after.as_ref()).map(|after| match after.state().is_record() {
                true => after.run().result.as_ref().map_or(0, |result| result.len()),
                false => after.content_len(),
            });
        let bytes = self.bytes
            + written.chain(relied_on.absent.iter().map(|template| template.pattern.text().len())).sum::<usize>();
        at_most("the transaction's size in bytes", bytes, draft.limits.request, "--max-request")?;

        (self.bytes, self.touched, self.steps) = (bytes, size, self.steps + 1);
        self.read.extend(relied_on.read);
        self.absent.extend(relied_on.absent.into_iter().map(|template| (self.steps, template)));
        self.seen.extend(touched.into_iter().filter_map(|id| Some((id, draft.store().get(id)?.clone()))));
        for Change { id, kind, before, after: mut entry, .. } in changes {
            if kind == EventKind::Expired.into() && self.staged.get(id).is_none() {
                // It made way for a key. That is no change of this transaction's, and commit does it again if need be.
                self.seen.remove(&id);
                continue;
            }
            let acked = before.filter(|_| kind.is_ack()).and_then(|before| before.fence());
            let record = entry.take_if(|entry| entry.state().is_record());
            self.staged.set(Staged { id, step: self.steps, acked, kind, entry, record }, self.seen.get(&id), draft);
            if self.locking && kind == EventKind::Taken.into() && draft.store().get(id).is_some_and(Entry::is_offered) {
                self.locked.insert(id);
                set_locked(draft, id, true);
            }
        }
        Ok(())
    }

    /// Takes back a cancelled take of an entry, which is as the transaction saw it.
    pub fn untake(&mut self, draft: &mut Draft, mut entry: Entry) {
        if entry.run().inputs.is_some() {
            entry.run_mut().inputs = None;
        }
        let id = entry.id;
        if self.seen.get(&id).is_some_and(|seen| seen.status().version == entry.status().version) {
            if !self.read.contains(&id) {
                self.seen.remove(&id);
            }
            self.staged.remove(id, draft);
            self.staged.reveal(draft);
        } else if self.staged.get(id).is_some() {
            let staged =
                Staged { id, step: 0, acked: None, kind: EventKind::Updated.into(), entry: Some(entry), record: None };
            self.staged.set(staged, self.seen.get(&id), draft);
        }
        if self.locked.remove(&id) {
            set_locked(draft, id, false);
        }
    }
}

/// Shows one entry in the store as the transaction has it.
fn lay_over(draft: &mut Draft, staged: &Staged) {
    let Some(mut entry) = staged.entry.clone() else {
        match staged.record.clone() {
            Some(record) => draft.put(Kind::Transient, record),
            None => _ = draft.discard(Kind::Transient, staged.id),
        }
        return;
    };
    draft.rivals(&entry).into_iter().for_each(|id| _ = draft.discard(Kind::Transient, id));
    follow_renewals(draft, &mut entry);
    if entry.status().locked {
        entry.status_mut().locked = false;
    }
    if entry.state() == State::Delayed && entry.status().ready_at <= draft.now().time {
        make_ready(draft, entry.status_mut());
    }
    draft.put(Kind::Transient, entry);
}
