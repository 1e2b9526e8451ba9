//! `commit`: checks that nothing a transaction relied on has changed, then applies what it staged.

use std::sync::Arc;

use super::Transaction;
use crate::access::Access;
use crate::codec::put_number;
use crate::entry::{Entry, Serial, State};
use crate::error::{Error, refuse};
use crate::history::EventKind;
use crate::record;
use crate::space::commit::Kind;
use crate::space::recovery::COMMITS_KEY;
use crate::space::{Attempt, Halt, OK, Space};
use crate::token::TxnToken;

impl Space {
    pub(in crate::space) fn commit_transaction(
        &mut self,
        token: TxnToken,
        access: &Arc<Access>,
        out: &mut Vec<u8>,
    ) -> Attempt {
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
        let mut staged = txn.staged.iter().peekable();
        for (step, template) in &txn.absent {
            // An `absent` has already allowed for the transaction's changes up to its own step.
            while let Some(earlier) = staged.next_if(|staged| staged.step <= *step) {
                self.remove(Kind::Transient, earlier.id);
            }
            self.require_absent(template, access).map_err(|halt| match halt {
                Halt::NoMatch => {
                    refuse!(Conflict, "an entry has appeared where the transaction needed none; begin again").into()
                }
                halt => halt,
            })?;
        }
        self.roll_back(0);
        for staged in &txn.staged {
            match (staged.entry.clone(), txn.seen.get(&staged.id)) {
                (None, _) => _ = self.remove(staged.kind, staged.id),
                (Some(entry), seen) => self.publish(entry, seen, staged.acked.is_some())?,
            }
        }
        Ok(self.admit(0)?)
    }

    fn check_unchanged(&self, txn: &Transaction, seen: &Entry) -> Result<(), Error> {
        let id = seen.id;
        let conflict = |what| Err(refuse!(Conflict, "entry {id} {what} since the transaction used it; begin again"));
        let staged = txn.staged_at.get(&id).map(|position| &txn.staged[*position]);
        let (current, acked) = (self.get(id), staged.and_then(|staged| staged.acked));
        let claim_holds = current
            .and_then(|current| current.status().claim.as_ref())
            .is_some_and(|claim| Some(claim.fence) == acked.or(seen.fence()) && claim.until > self.now.time);
        let rewritten = staged.is_some_and(|staged| staged.entry.is_some());
        match current {
            _ if acked.is_some() && !claim_holds => Err(refuse!(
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
    fn publish(&mut self, mut entry: Entry, seen: Option<&Entry>, acked: bool) -> Result<(), Error> {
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
        let kind = match seen {
            Some(seen) if acked && seen.status().version == entry.status().version => Kind::AckedAgain,
            Some(_) => EventKind::Updated.into(),
            None => EventKind::Written.into(),
        };
        self.put(kind, entry);
        Ok(())
    }
}
