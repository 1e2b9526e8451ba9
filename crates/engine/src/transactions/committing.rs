//! `commit`: checks that nothing a transaction relied on has changed, then applies what it staged.

use std::sync::Arc;

use tupled_model::access::Access;
use tupled_model::entry::{Entry, Serial, State};
use tupled_model::error::{Error, refuse};
use tupled_model::event::EventKind;
use tupled_model::time::Time;

use super::transaction::{Staged, Transaction, follow_renewals};
use crate::change::Kind;
use crate::draft::Draft;
use crate::gates::{Closure, Gate};
use crate::halt::{Attempt, Halt};
use crate::operations::allowance::Allowance;
use crate::operations::needs::require_no_cycle;
use crate::operations::rules;
use crate::operations::steps::absent;
use crate::operations::write::rival;

impl Transaction {
    pub fn check_and_apply(&self, draft: &mut Draft, access: &Arc<Access>) -> Attempt {
        self.seen.values().try_for_each(|seen| self.check_unchanged(draft, seen))?;
        let mut staged = self.staged.iter().peekable();
        for (step, template) in &self.absent {
            // An `absent` has already allowed for the transaction's changes up to its own step.
            while let Some(earlier) = staged.next_if(|staged| staged.step <= *step) {
                draft.discard(Kind::Transient, earlier.id);
            }
            absent(draft, template, access).map_err(|halt| match halt {
                Halt::NoMatch(_) => {
                    refuse!(Conflict, "an entry has appeared where the transaction needed none; begin again").into()
                }
                halt => halt,
            })?;
        }
        draft.roll_back();
        let dependants =
            || self.staged.iter().filter_map(|staged| staged.entry.as_ref()).filter(|it| it.job().needs.is_some());
        let has_flows = dependants().next().is_some();
        for staged in self.staged.iter() {
            match staged.entry.clone() {
                None => finish(draft, staged, has_flows)?,
                Some(entry) => publish(draft, entry, self.seen.get(&staged.id), staged.acked.is_some())?,
            }
        }
        dependants().try_for_each(|entry| check_needs(draft, entry))?;
        rules::react(draft, 0, &mut Allowance::new(&draft.limits))?;
        Ok(draft.admit(0)?)
    }

    fn check_unchanged(&self, draft: &Draft, seen: &Entry) -> Result<(), Error> {
        let id = seen.id;
        let conflict = |what| Err(refuse!(Conflict, "entry {id} {what} since the transaction used it; begin again"));
        let staged = self.staged.get(id);
        let (current, acked) = (draft.get(id), staged.and_then(|staged| staged.acked));
        let claim_holds = current
            .and_then(|current| current.status().claim.as_ref())
            .is_some_and(|claim| Some(claim.fence) == acked.or(seen.fence()) && claim.until > draft.now().time);
        let is_rewritten = staged.is_some_and(|staged| staged.entry.is_some());
        match current {
            _ if acked.is_some() && !claim_holds => Err(refuse!(
                Lost,
                "the claim on entry {id}, which the transaction acks, has ended; nothing was changed"
            )),
            None => conflict("has been removed"),
            Some(current) if current.status().version != seen.status().version => conflict("has been changed"),
            Some(current) if current.is_held() && !claim_holds && !self.locked.contains(&id) => {
                conflict("has been taken or claimed")
            }
            Some(current)
                if is_rewritten
                    && (current.state(), current.status().attempts) != (seen.state(), seen.status().attempts) =>
            {
                conflict("has changed state")
            }
            Some(current) if current.state() == State::Dead && seen.state() != State::Dead => conflict("has died"),
            Some(_) => Ok(()),
        }
    }
}

/// Removes an entry or a record. With `has_flows`, an entry that has yet to be published may need it.
fn finish(draft: &mut Draft, staged: &Staged, has_flows: bool) -> Result<(), Error> {
    let (id, now, current) = (staged.id, draft.now().time, draft.store().get(staged.id));
    let Some(mut record) = staged.record.clone().filter(|_| staged.kind.event().is_some()) else {
        draft.remove(EventKind::Deleted, id);
        draft.remove_record(id);
        return Ok(());
    };
    let optimistic_take = current.filter(|entry| entry.is_offered() && record.state() == State::Taken);
    if let Some((gates, entry)) = draft.store().gates().zip(optimistic_take) {
        let is_closed = |gate: &Gate| matches!(gates.closure(*gate, now), Some(Closure::Paused | Closure::Running));
        if gates.limits.gates_of(entry).iter().any(is_closed) {
            return Err(refuse!(
                Conflict,
                "a limit now holds back entry {id}, which the transaction took; begin again"
            ));
        }
    }
    // An entry that was written and removed in the transaction is never seen.
    let (kind, kept_until) = current.map_or((Kind::Quiet, Time(0)), |_| (staged.kind, record.job().record_end(now)));
    let run = record.run_mut();
    (run.finished_at, run.kept_until) = (now, kept_until);
    if record.is_shown_record() || has_flows || draft.config().has_event_rules() || draft.contents().is_needed(id) {
        draft.put(kind, record);
    } else {
        draft.discard(kind, id);
    }
    Ok(())
}

fn check_needs(draft: &mut Draft, entry: &Entry) -> Result<(), Error> {
    if let Some(need) = entry.job().needs_here().find(|need| draft.contents().any(*need).is_none()) {
        return Err(refuse!(Conflict, "entry {need}, which entry {} needs, has gone; begin again", entry.id));
    }
    require_no_cycle(draft, entry).map_err(|cycle| refuse!(Conflict, "{}", cycle.message))
}

/// Stores a staged entry. It becomes visible only now, so this is when it joins each line.
fn publish(draft: &mut Draft, mut entry: Entry, seen: Option<&Entry>, is_acked: bool) -> Attempt {
    let is_done_already = seen.is_none() && draft.is_done_already(&entry);
    if rival(draft, &entry, Access::full())?.is_some() || is_done_already {
        let id = entry.id;
        return Err(refuse!(
            Conflict,
            "the key of entry {id} has been used since the transaction wrote it; begin again"
        )
        .into());
    }
    draft.check(&entry)?;
    follow_renewals(draft, &mut entry);
    let (serial, was) = (Serial(draft.next_serial()), seen.map(Entry::status));
    let status = entry.status_mut();
    status.locked = false;
    let lines = [
        (&mut status.place, was.map(|was| was.place)),
        (&mut status.reader_position, was.map(|was| was.reader_position)),
        (&mut status.lane_place, was.map(|was| was.lane_place)),
    ];
    for (line, _) in lines.into_iter().filter(|(now, before)| **now != Serial::PENDING && Some(**now) != *before) {
        *line = serial;
    }
    let kind = match was {
        Some(was) if is_acked && was.version == status.version => Kind::AckedAgain,
        Some(_) => EventKind::Updated.into(),
        None => EventKind::Written.into(),
    };
    draft.put(kind, entry);
    Ok(())
}
