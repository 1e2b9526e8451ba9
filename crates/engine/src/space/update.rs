//! The operations on one entry by its id: `show`, `update` and `delete`.

use super::steps::Allowance;
use super::write::{require_at_home, require_may_expire};
use super::{Attempt, OK, Space};
use crate::access::{Access, Right};
use crate::config::require_authority;
use crate::entry::{Entry, Serial, State};
use crate::error::{Error, invalid, refuse};
use crate::history::EventKind;
use crate::json::{Json, Object, merge_patch};
use crate::limits::at_most;
use crate::request::Update;
use crate::time::{Span, Time};
use crate::token::Id;

impl Space {
    fn find(&self, id: Id, access: &Access) -> Result<&Entry, Error> {
        match self.get(id) {
            Some(entry) if entry.is_open_to(access) => Ok(entry),
            Some(_) => Err(refuse!(NoPerm, "this token may not use that entry")),
            None => Err(refuse!(
                NotFound,
                "the space {} has no entry with that id; it may have been taken, deleted or expired",
                self.name
            )),
        }
    }

    fn find_to_change(&self, id: Id, if_version: Option<u64>, access: &Access) -> Result<&Entry, Error> {
        let entry = self.find(id, access)?;
        require_at_home(entry)?;
        let version = entry.status().version;
        match if_version.filter(|wanted| *wanted != version) {
            Some(wanted) => {
                Err(refuse!(Conflict, "entry {id} is at version {version}, not {wanted}; get it again, then retry"))
            }
            None => Ok(entry),
        }
    }

    pub(super) fn show(&self, id: Id, access: &Access, out: &mut Vec<u8>) -> Attempt {
        self.find(id, access)?.show(self.now, out);
        Ok(())
    }

    pub(super) fn delete(
        &mut self,
        id: Id,
        if_version: Option<u64>,
        access: &Access,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        if self.find_to_change(id, if_version, access)?.state() == State::Claimed && if_version.is_some() {
            return Err(refuse!(
                Conflict,
                "entry {id} has been claimed; to cancel the running job, leave out if_version"
            ));
        }
        self.remove(EventKind::Deleted, id);
        out.extend_from_slice(OK);
        Ok(())
    }

    pub(super) fn update(
        &mut self,
        update: &Update,
        access: &Access,
        allowance: &mut Allowance,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        if let Some(claim) = update.claim
            && self.claimed(claim, access)?.id != update.id
        {
            return Err(invalid!("that claim is on another entry"));
        }
        let mut entry = self.find_to_change(update.id, update.if_version, access)?.clone();
        let may_see = access.has(Right::Read) || (update.claim.is_some() && access.has(Right::Take));
        // Taken strictly, an empty patch would turn a tuple into an empty object.
        if update.patch != "{}" {
            if entry.state() == State::Claimed && update.claim.is_none() {
                return Err(refuse!(
                    Conflict,
                    "entry {} is claimed, so its worker would never see the change; give the claim, or write its key again to have it run once more",
                    entry.id
                ));
            }
            let mut data = String::with_capacity(entry.data.len() + update.patch.len());
            merge_patch(Json::new(&entry.data), Json::new(&update.patch), &mut data);
            at_most("the patched data's size in bytes", data.len(), self.limits.entry, "--max-entry")?;
            allowance.count_bytes(data.len())?;
            entry.data = data.into();
            // The reasons quote the data.
            let unexplained = || invalid!("the patched data would break a declared type");
            self.config.check(&entry, &self.limits).map_err(|error| if may_see { error } else { unexplained() })?;
        }
        require_authority(&entry, access)?;
        if let Some(ttl) = update.ttl {
            require_may_expire(&entry, self.now.time.after(ttl), access)?;
        }
        let postpones = update.delay.is_some_and(|delay| delay != Span::ZERO);
        if let Some(types) = access.type_bounds().filter(|_| postpones && entry.labels().lane.is_some()) {
            entry.labels_mut().lane_types = Some(types);
        }
        let (now, turn) = (self.now.time, Serial(self.next_serial()));
        let status = entry.status_mut();
        status.version += 1;
        status.priority = update.priority.unwrap_or(status.priority);
        status.expires_at = update.ttl.map_or(status.expires_at, |ttl| now.after(ttl));
        match (update.delay, status.state) {
            (None, _) | (_, State::Dead) => {}
            (Some(Span::ZERO), State::Claimed) => status.ready_at = Time(0),
            (Some(delay), State::Claimed) => status.ready_at = now.after(delay),
            (Some(Span::ZERO), _) => self.make_ready(status),
            (Some(delay), _) => (status.state, status.ready_at) = (State::Delayed, now.after(delay)),
        }
        let retimed = postpones || update.ttl.is_some_and(|ttl| ttl != Span::ZERO);
        if retimed && status.expires_at <= status.ready_at && status.expires_at != Time::NEVER {
            return Err(invalid!(
                "the entry would expire before its delay ends; give a longer ttl, or a shorter delay"
            ));
        }
        status.turn = if status.state == State::Delayed { Serial::PENDING } else { turn };
        if may_see {
            entry.show(self.now, out);
        } else {
            Object::new(out).word("id", entry.id.spelled()).integer("version", entry.status().version);
        }
        self.put(EventKind::Updated, entry);
        Ok(())
    }
}
