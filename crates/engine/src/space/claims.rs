//! Claims: how they start, are renewed, and end.

use std::cmp::Reverse;

use arcstr::ArcStr;

use super::commit::Kind;
use super::{Attempt, OK, Space};
use crate::access::Access;
use crate::entry::{Claim, Entry, Serial, State, Status};
use crate::error::{Error, refuse};
use crate::history::EventKind;
use crate::identity::Identity;
use crate::json::Object;
use crate::store::{Rank, RankSet};
use crate::time::{Span, Time};
use crate::token::{ClaimToken, Id, TxnToken};

const DEFAULT_MAX_ATTEMPTS: u32 = 20;
const LONGEST_BACKOFF: Span = Span::seconds(300);

/// Recent acks and commits, at about a bit each, so that repeating one succeeds even with no request id.
#[derive(Debug, Default)]
pub(super) struct Finished {
    newer: RankSet,
    older: RankSet,
}

impl Finished {
    pub fn add_ack(&mut self, claim: &Claim) {
        self.newer.insert(ack_rank(claim.fence, claim.again));
    }

    /// What the ack's `again` was, if there has been one.
    pub fn ack_of(&self, claim: ClaimToken, history: u64) -> Option<bool> {
        [false, true].into_iter().find(|again| claim.history == history && self.has(ack_rank(claim.fence, *again)))
    }

    pub fn add_commit(&mut self, txn: TxnToken) {
        self.newer.insert(commit_rank(txn));
    }

    pub fn has_commit(&self, txn: TxnToken) -> bool {
        txn.epoch != 0 && self.has(commit_rank(txn))
    }

    fn has(&self, rank: Rank) -> bool {
        self.newer.contains(rank) || self.older.contains(rank)
    }

    /// Forgets what was already there at the last call. Says whether anything is left.
    pub fn age(&mut self) -> bool {
        self.older = std::mem::take(&mut self.newer);
        self.older.len() > 0
    }
}

fn ack_rank(fence: u64, again: bool) -> Rank {
    Rank { priority: Reverse(-i64::from(again)), place: fence }
}

pub(super) fn show_ack(again: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if again { br#"{"ok":true,"again":true}"# } else { OK });
}

/// Epochs are above zero, which keeps commits apart from acks.
fn commit_rank(txn: TxnToken) -> Rank {
    Rank { priority: Reverse(txn.epoch as i64), place: txn.number }
}

impl Space {
    #[inline]
    pub(super) fn claim(&mut self, id: Id, lease: Span, counted: bool, holder: Option<&Identity>, out: &mut Vec<u8>) {
        let mut entry = self.store.get(id).expect("a search finds only what is there").clone();
        self.fence += 1;
        let token = ClaimToken { id, fence: self.fence, history: self.history.id };
        let status = entry.status_mut();
        status.state = State::Claimed;
        status.attempts = status.attempts.saturating_add(counted.into());
        status.holder = holder.cloned();
        let until = self.now.time.after(lease);
        status.claim = Some(Claim { fence: token.fence, until, lease, counted, again: false, former_lane: None });
        let mut result = Object::new(out);
        entry.show_members(self.now, &mut result);
        result.word("claim", token.spelled()).integer("fence", token.fence);
        self.put(EventKind::Claimed, entry);
        if let Some(undo) = &mut self.undo {
            undo.claimed.push((id, token.fence));
        }
    }

    /// The entry on which this claim is still in force.
    #[inline]
    pub(super) fn claimed(&self, token: ClaimToken, access: &Access) -> Result<&Entry, Error> {
        if token.history != self.history.id {
            return Err(refuse!(
                Lost,
                "the claim is from another space, or from before this one was restored or dropped; claim again"
            ));
        }
        let Some(entry) = self.store.get(token.id) else {
            return Err(refuse!(Lost, "the claim has ended: entry {} is gone; stop working on it", token.id));
        };
        match &entry.status().claim {
            _ if !entry.is_open_to(access) => Err(refuse!(NoPerm, "this token may not use that entry")),
            Some(claim) if claim.fence == token.fence && claim.until > self.now.time => Ok(entry),
            _ => Err(refuse!(
                Lost,
                "the claim on entry {} has ended; claim it again, and renew in time or ask for a longer lease",
                token.id
            )),
        }
    }

    #[inline]
    pub(super) fn ack(&mut self, token: ClaimToken, access: &Access, out: &mut Vec<u8>) -> Result<(), Error> {
        let entry = self.claimed(token, access)?;
        let again = entry.runs_again();
        if again {
            self.run_again(Kind::AckedAgain, entry.clone());
        } else {
            self.remove(EventKind::Acked, token.id);
        }
        show_ack(again, out);
        Ok(())
    }

    pub(super) fn renew_claim(
        &mut self,
        token: ClaimToken,
        lease: Option<Span>,
        access: &Access,
        out: &mut Vec<u8>,
    ) -> Attempt {
        let mut entry = self.claimed(token, access)?.clone();
        if let Some(claim) = &mut entry.status_mut().claim {
            claim.lease = lease.unwrap_or(claim.lease);
            claim.until = self.now.time.after(claim.lease);
            Object::new(out).time("lease_until", self.now, claim.until);
        }
        self.put(Kind::Quiet, entry);
        Ok(())
    }

    pub(super) fn release(&mut self, token: ClaimToken, delay: Span, access: &Access, out: &mut Vec<u8>) -> Attempt {
        let entry = self.claimed(token, access)?.clone();
        self.give_back(entry, delay);
        out.extend_from_slice(OK);
        Ok(())
    }

    /// Ends a claim without counting its attempt.
    pub(super) fn give_back(&mut self, mut entry: Entry, delay: Span) {
        if entry.runs_again() {
            self.run_again(EventKind::Released.into(), entry);
            return;
        }
        let status = entry.status_mut();
        let counted = status.claim.as_ref().is_some_and(|claim| claim.counted);
        (status.attempts, status.holder) = (status.attempts.saturating_sub(counted.into()), None);
        self.unclaim(status, delay);
        self.put(EventKind::Released, entry);
    }

    pub(super) fn fail(
        &mut self,
        token: ClaimToken,
        error: Option<ArcStr>,
        delay: Option<Span>,
        retry: bool,
        access: &Access,
        out: &mut Vec<u8>,
    ) -> Attempt {
        let entry = self.claimed(token, access)?.clone();
        let doublings = entry.status().attempts.saturating_sub(1).min(16);
        let delay = delay.unwrap_or(Span::seconds(1 << doublings).min(LONGEST_BACKOFF));
        let state = self.end_attempt(
            entry,
            error.unwrap_or(arcstr::literal!("the holder reported a failure")),
            retry.then_some(delay),
        );
        Object::new(out).word("state", state.name());
        Ok(())
    }

    pub(super) fn lapse(&mut self, entry: Entry) {
        self.end_attempt(
            entry,
            arcstr::literal!("the lease lapsed: its holder stopped, or did not renew in time"),
            Some(Span::ZERO),
        );
    }

    /// With no `delay`, there is to be no other attempt.
    fn end_attempt(&mut self, mut entry: Entry, error: ArcStr, delay: Option<Span>) -> State {
        if entry.runs_again() {
            return self.run_again(EventKind::Released.into(), entry);
        }
        let most = entry.labels().max_attempts.or(self.config.settings.max_attempts).unwrap_or(DEFAULT_MAX_ATTEMPTS);
        let status = entry.status_mut();
        status.error = Some(error);
        let counted = status.claim.as_ref().is_some_and(|claim| claim.counted);
        match delay.filter(|_| most == 0 || status.attempts < most || !counted) {
            Some(delay) => self.unclaim(status, delay),
            None => (status.state, status.claim, status.ready_at) = (State::Dead, None, Time(0)),
        }
        let state = status.state;
        self.put(if state == State::Dead { EventKind::Dead } else { EventKind::Released }, entry);
        state
    }

    /// Ends a claim whose entry was replaced. What became of the old data has no bearing on the new.
    fn run_again(&mut self, kind: Kind, mut entry: Entry) -> State {
        let status = entry.status_mut();
        (status.attempts, status.error, status.holder) = (0, None, None);
        self.unclaim(status, Span::ZERO);
        let state = status.state;
        self.put(kind, entry);
        state
    }

    fn unclaim(&mut self, status: &mut Status, delay: Span) {
        status.claim = None;
        status.ready_at = status.ready_at.max(self.now.time.after(delay));
        if status.ready_at > self.now.time { status.state = State::Delayed } else { self.make_ready(status) }
    }

    /// An entry gets its place when it first becomes ready, and keeps it from then on.
    pub(super) fn make_ready(&mut self, status: &mut Status) {
        if matches!(status.state, State::Delayed | State::Dead) || status.turn == Serial::PENDING {
            status.ready_since = self.now.time;
        }
        (status.state, status.claim, status.ready_at) = (State::Ready, None, Time(0));
        for serial in [&mut status.place, &mut status.turn].into_iter().filter(|serial| **serial == Serial::PENDING) {
            *serial = Serial(self.next_serial());
        }
    }

    /// What `retry` does to one entry.
    pub(super) fn revive(&mut self, mut entry: Entry) {
        let status = entry.status_mut();
        if status.state == State::Dead {
            (status.place, status.lane_place) = (Serial::PENDING, Serial(self.next_serial()));
        }
        (status.attempts, status.error, status.holder) = (0, None, None);
        self.make_ready(status);
        self.put(EventKind::Ready, entry);
    }
}
