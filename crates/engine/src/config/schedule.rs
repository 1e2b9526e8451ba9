//! The data of `sys.schedule`, and how far a schedule has got.

use serde::{Deserialize, Serialize};
use tupled_model::entry::Entry;
use tupled_model::error::{Error, invalid};
use tupled_model::form::{Cause, Form};
use tupled_model::json::Json;
use tupled_model::limits::Limits;
use tupled_model::request::Write;
use tupled_model::time::{Now, Time};
use tupled_model::timetable::Timetable;

use super::members::{choice, flag, only_members};

pub(crate) const SCHEDULE: &str = "sys.schedule";

#[derive(Debug)]
pub(crate) struct Schedule {
    pub timetable: Timetable,
    pub missed: Missed,
    pub skips_overlap: bool,
    paused: bool,
    forms: Vec<Form>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Missed {
    Once,
    Skip,
    All,
}

/// Kept as the entry's attachment. Its times are on the wall clock.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Position {
    /// Ticks up to this time are over and done with.
    pub after: u64,
    /// When to try the next tick again, if it was refused.
    pub retry_at: Option<u64>,
    /// How many missed ticks it has just made up for.
    pub made_up: u32,
    /// The ids that the last tick wrote.
    pub written: Vec<u64>,
}

impl Position {
    pub fn of(entry: &Entry) -> Position {
        entry.status().attachment.as_ref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub fn attach(&self, entry: &mut Entry) {
        entry.status_mut().attachment = Some(serde_json::to_string(self).expect("it is plain JSON").into());
    }

    /// It never goes back, so no tick comes twice when the clock does.
    pub fn start_from(&mut self, now: Now) {
        (self.after, self.retry_at) = (self.after.max(now.wall()), None);
    }
}

impl Schedule {
    pub(super) fn parse(data: Json<'_>) -> Result<Schedule, Error> {
        only_members(data, &["cron", "zone", "every", "write", "missed", "overlap", "paused"])?;
        Ok(Schedule {
            timetable: Timetable::parse(data)?,
            missed: [Missed::Once, Missed::Skip, Missed::All][choice(data, "missed", &["once", "skip", "all"])?],
            skips_overlap: choice(data, "overlap", &["allow", "skip"])? == 1,
            paused: flag(data, "paused")?.unwrap_or(false),
            forms: Form::parse_list(data.field("write").unwrap_or(Json::new("[]")), false)?,
        })
    }

    /// Its only variable is the time, so all of it can be checked.
    pub(super) fn rehearse(&self, limits: &Limits) -> Result<(), Error> {
        self.writes(0, limits).map(drop).map_err(|error| match error.message.contains("the data has nothing") {
            true => invalid!("{}; a schedule has only $.time", error.message),
            false => error,
        })
    }

    pub fn writes(&self, tick: u64, limits: &Limits) -> Result<Vec<Write>, Error> {
        let data = format!(r#"{{"time":"{}"}}"#, Now::default().timestamp(Time(tick)));
        let cause = Cause { data: Json::new(&data), entry: None, writer: None };
        let write = |(position, form): (usize, &Form)| {
            form.write(cause, limits).map_err(|error| error.within(format_args!("write {position}")))
        };
        (1..).zip(&self.forms).map(write).collect()
    }

    pub(super) fn due(&self, position: &Position) -> Option<u64> {
        let tick = self.timetable.after(position.after).filter(|_| !self.paused)?;
        Some(position.retry_at.unwrap_or(tick))
    }

    /// Gives a schedule that is being written the position of the one that it replaces, unless it is new, resumed or retimed.
    pub fn carry_position(old: Option<&Entry>, new: &mut Entry, now: Now) {
        let mut position = old.map(Position::of).unwrap_or_default();
        let goes_on = old.is_some_and(|old| {
            let (old, new) = (Json::new(old.data()), Json::new(new.data()));
            let is_same = |name| old.field(name).map(Json::text) == new.field(name).map(Json::text);
            ["cron", "zone", "every"].into_iter().all(is_same) && flag(old, "paused") != Ok(Some(true))
        });
        if !goes_on {
            position.start_from(now);
        }
        position.attach(new);
    }
}
