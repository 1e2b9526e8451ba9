//! What becomes of a draft's changes: they are admitted and committed, or rolled back.

use tupled_model::error::{Error, Exceeded};
use tupled_model::event::EventKind;
use tupled_model::type_name::is_system;

use super::state::{Counters, Draft, Savepoint};
use crate::budget::Budget;
use crate::change::{Change, Kind};
use crate::gates::{Gate, Templates};
use crate::search::Store;

impl Draft {
    /// Makes the changes so far stand, whatever becomes of the request.
    pub(crate) fn keep(&mut self) {
        self.kept = self.savepoint();
    }

    pub(crate) fn savepoint(&self) -> Savepoint {
        let gates = self.store().gates.as_ref().map_or((0, 0), |gates| gates.mark());
        Savepoint { changes: self.changes.len(), cleared: self.contents.cleared.len(), gates }
    }

    pub(crate) fn roll_back(&mut self) {
        self.roll_back_to(self.kept);
    }

    pub(crate) fn roll_back_to(&mut self, savepoint: Savepoint) {
        self.undo(savepoint, false);
    }

    /// For a step of a transaction, whose entries have been handed out although nothing has changed yet.
    pub(crate) fn roll_back_but_for_rates(&mut self) {
        self.undo(self.kept, true);
    }

    fn undo(&mut self, Savepoint { changes, cleared, gates: (charges, freed) }: Savepoint, only_slots: bool) {
        self.contents.live.gates_mut().into_iter().for_each(|gates| gates.undo(charges, only_slots));
        while self.changes.len() > changes
            && let Some(change) = self.changes.pop()
        {
            self.apply(change.id, change.before.as_ref());
        }
        self.contents.cleared.truncate(cleared);
        self.contents.live.gates_mut().into_iter().for_each(|gates| gates.forget_freed(freed));
    }

    /// Hands over the changes, which can then no longer be rolled back.
    #[inline]
    pub(crate) fn commit(&mut self, mut visit: impl FnMut(Change, &Store, &mut Budget, &mut Counters)) {
        self.kept = Savepoint::default();
        let Draft { changes, contents, budget, counters, .. } = self;
        while let Some(id) = contents.cleared.pop() {
            changes.extend(contents.live.get(id).map(|it| Change::new(id, Kind::Transient, None, Some(it.clone()))));
        }
        changes.drain(..).for_each(|change| visit(change, &contents.live, budget, counters));
    }

    /// Part of a commit. Shows `wake` each gate that has made room, with whom it had turned away.
    #[inline]
    pub(crate) fn commit_gates(&mut self, wake: impl FnMut(Gate, Templates)) {
        if let Some(gates) = self.contents.live.gates_mut() {
            gates.commit(wake);
        }
    }

    /// Lets the changes from `start` on through, however full the space is.
    pub(crate) fn exempt(&mut self, start: usize) {
        self.changes[start..].iter_mut().for_each(|change| change.is_exempt = true);
    }

    /// Refuses the changes from `start` on if they make the space grow while it may not. Those that remove
    /// as many entries as they add are let through, so that a full space can be drained.
    #[inline]
    pub(crate) fn admit(&self, start: usize) -> Result<(), Error> {
        let most = self.config.settings.max_entries.filter(|most| *most > 0);
        if self.shortage.is_none() && most.is_none() {
            return Ok(());
        }
        let (mut added, mut removed, mut grown) = (0, 0, false);
        for change in self.changes[start..].iter().filter(|change| !change.is_exempt && change.kind != Kind::Transient)
        {
            match (&change.before, &change.after) {
                (_, Some(entry)) | (Some(entry), _)
                    if is_system(entry.type_name()) || change.kind == EventKind::Expired.into() => {}
                (Some(before), _) if before.state().is_record() => {}
                (None, _) => added += 1,
                (_, None) => removed += 1,
                (_, Some(after)) if after.state().is_record() => removed += 1,
                (Some(before), Some(after)) => {
                    grown |= change.kind == EventKind::Updated.into() && after.content_len() > before.content_len()
                }
            }
        }
        if let Some(shortage) = self.shortage.as_ref().filter(|_| added > removed || (grown && removed == 0)) {
            return Err(shortage.clone());
        }
        match most.filter(|most| added > removed && self.store().ordinary_len() > *most) {
            Some(most) => Err(Error::limit(
                Exceeded::Storage,
                format!("the space already holds its max_entries of {most}; remove some, or raise that setting"),
            )),
            None => Ok(()),
        }
    }
}
