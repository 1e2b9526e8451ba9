//! A schedule's tick. Its writes and its new position are one commit, so it happens exactly once.

use tupled_model::access::Access;
use tupled_model::entry::Entry;
use tupled_model::response::Response;
use tupled_model::time::{Now, Time};
use tupled_model::token::Id;

use super::allowance::Allowance;
use super::{rules, write};
use crate::budget::Budget;
use crate::change::Kind;
use crate::config::{Missed, Position, Schedule};
use crate::draft::{Draft, refusal};
use crate::halt::Attempt;

/// In milliseconds. A tick that is later than this has been missed.
const LATE: u64 = 60_000;
const RETRY: u64 = 1000;
const MOST_MADE_UP: u32 = 1000;

pub(crate) fn tick(draft: &mut Draft, id: Id) {
    let Some((schedule, mut entry)) = draft.config().schedule(id).cloned().zip(draft.store().get(id).cloned()) else {
        return;
    };
    let (mut position, now) = (Position::of(&entry), draft.now().wall());
    let is_running = |id: &u64| draft.get(Id(*id)).is_some_and(|entry| entry.state().is_pending());
    let overlaps = schedule.skips_overlap && position.written.iter().any(is_running);
    if let Some(tick) = advance(&schedule, &mut position, now).filter(|_| !overlaps) {
        let savepoint = draft.savepoint();
        draft.budget.start(Budget::UNLIMITED);
        match write_all(draft, &schedule, tick) {
            Ok(written) => (position.written, entry.status_mut().error) = (written, None),
            Err(halt) => {
                draft.roll_back_to(savepoint);
                let next = schedule.timetable.after(tick).unwrap_or(u64::MAX);
                (position.after, position.retry_at) = (tick - 1, Some((now + RETRY).min(next)));
                let error =
                    format!("the tick at {} was refused: {}", Now::default().timestamp(Time(tick)), refusal(halt));
                // Trying again is not worth a record, least of all while the disk is full.
                if entry.status_mut().error.replace(error.as_str().into()).is_some_and(|old| old == error) {
                    position.attach(&mut entry);
                    return draft.put(Kind::Transient, entry);
                }
            }
        }
    }
    position.attach(&mut entry);
    draft.put(Kind::Quiet, entry);
}

/// Moves past the tick that is due, or past several. Gives the one to write for, if any.
fn advance(schedule: &Schedule, position: &mut Position, now: u64) -> Option<u64> {
    let (timetable, late) = (&schedule.timetable, now.saturating_sub(LATE + 1));
    let tick = timetable.after(position.after)?;
    position.after = tick;
    if position.retry_at.take().is_some() {
        return timetable.after(tick).is_none_or(|next| next > now).then_some(tick);
    } else if tick > late {
        return Some(tick);
    }
    match schedule.missed {
        Missed::Once => position.after = timetable.last_until(tick, late),
        Missed::All if position.made_up < MOST_MADE_UP => {
            let has_more = timetable.after(tick).is_some_and(|next| next <= late);
            position.made_up = if has_more { position.made_up + 1 } else { 0 };
        }
        Missed::All | Missed::Skip => {
            (position.after, position.made_up) = (late, 0);
            return None;
        }
    }
    Some(position.after)
}

fn write_all(draft: &mut Draft, schedule: &Schedule, tick: u64) -> Attempt<Vec<u64>> {
    let (start, mut allowance, mut ids) = (draft.changes().len(), Allowance::new(&draft.limits), Vec::new());
    for one in schedule.writes(tick, &draft.limits)? {
        if let Response::Written(written) = write::write(draft, &one, Access::full(), &[], &mut allowance)? {
            ids.push(written.id.0);
        }
    }
    rules::react(draft, start, &mut allowance)?;
    Ok(draft.admit(start).map(|()| ids)?)
}

pub(crate) fn start_from_now(draft: &mut Draft) {
    let schedules = draft.config().schedule_ids().filter_map(|id| draft.store().get(id).cloned());
    for mut entry in schedules.collect::<Vec<Entry>>() {
        let mut position = Position::of(&entry);
        position.start_from(draft.now());
        position.attach(&mut entry);
        draft.put(Kind::Quiet, entry);
    }
}
