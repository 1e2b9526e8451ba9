//! `commit`: checks that nothing a transaction relied on has changed, then applies what it staged.

use std::sync::Arc;

use tupled_model::access::Access;
use tupled_model::entry::{Entry, Serial, State};
use tupled_model::error::{Error, refuse};
use tupled_model::event::EventKind;

use super::transaction::{Transaction, follow_renewals};
use crate::change::Kind;
use crate::draft::Draft;
use crate::halt::{Attempt, Halt};
use crate::operations::steps::absent;
use crate::operations::write::rival;

impl Transaction {
    pub fn check_and_apply(&self, draft: &mut Draft, access: &Arc<Access>) -> Attempt {
        self.seen.values().try_for_each(|seen| self.check_unchanged(draft, seen))?;
        let mut staged = self.staged.iter().peekable();
        for (step, template) in &self.absent {
            // An `absent` has already allowed for the transaction's changes up to its own step.
            while let Some(earlier) = staged.next_if(|staged| staged.step <= *step) {
                draft.remove(Kind::Transient, earlier.id);
            }
            absent(draft, template, access).map_err(|halt| match halt {
                Halt::NoMatch(_) => {
                    refuse!(Conflict, "an entry has appeared where the transaction needed none; begin again").into()
                }
                halt => halt,
            })?;
        }
        draft.roll_back();
        for staged in self.staged.iter() {
            match staged.entry.clone() {
                None => _ = draft.remove(staged.kind, staged.id),
                Some(entry) => publish(draft, entry, self.seen.get(&staged.id), staged.acked.is_some())?,
            }
        }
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

/// Stores a staged entry. It becomes visible only now, so this is when it joins each line.
fn publish(draft: &mut Draft, mut entry: Entry, seen: Option<&Entry>, is_acked: bool) -> Attempt {
    if rival(draft, &entry, Access::full())?.is_some() {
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
