//! `tupled schedule`.

use clap::{ArgGroup, Args, Subcommand};
use jiff::Timestamp;
use tupled_model::call::Call;
use tupled_model::error::Error;
use tupled_model::form::{Cause, Form};
use tupled_model::json::Json;
use tupled_model::limits::Limits;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::time::{Now, Time};
use tupled_model::timetable::Timetable;

use super::keyed::Keyed;
use super::writes;
use crate::failure::Outcome;
use crate::output::table::Table;
use crate::output::{self, views};
use crate::values::{self, field, plain, quoted};

const TIMES_SHOWN: usize = 3;

pub const EXAMPLES: &str = r#"Examples:
  tupled schedule add nightly job.report kind=sales --cron '0 2 * * *' --zone Europe/Berlin
  tupled schedule add poll --every 5m --overlap skip --write '{"type":"job.poll","data":{"at":"$.time"},"ttl":"5m"}'
  tupled schedule list
  tupled schedule run nightly
  tupled schedule remove poll"#;

#[derive(Subcommand)]
pub enum Action {
    /// Add a schedule, or replace the one of that name
    #[command(after_help = EXAMPLES)]
    Add(Box<Schedule>),
    /// List the schedules, with the next three times of each and any refusal of its last tick
    List,
    /// Remove a schedule
    Remove { name: String },
    /// Write a schedule's entries now, even if it is paused; its ticks are not affected
    Run { name: String },
}

#[derive(Args)]
#[command(group = ArgGroup::new("times").required(true))]
pub struct Schedule {
    name: String,
    /// The type of the entry to write at each tick
    #[arg(value_name = "TYPE", required_unless_present = "write")]
    type_name: Option<String>,
    /// Its data: JSON, name=value pairs or @file. "$.time" stands for the tick's time
    data: Vec<String>,
    /// Five fields, or six with seconds first, or @daily and the like
    #[arg(long, value_name = "LINE", group = "times")]
    cron: Option<String>,
    /// The IANA name of the time zone for --cron; UTC unless given
    #[arg(long, conflicts_with = "every")]
    zone: Option<String>,
    /// Tick this often, counting from the Unix epoch
    #[arg(long, value_name = "DURATION", group = "times")]
    every: Option<String>,
    /// An entry to write, as {"type","data",…write options}, or an array of them
    #[arg(long, value_name = "JSON")]
    write: Vec<String>,
    /// What to write for ticks that were missed by over a minute; once unless given
    #[arg(long, value_parser = ["once", "skip", "all"])]
    missed: Option<String>,
    /// `skip` leaves out a tick while an entry of the last one is still to be done
    #[arg(long, value_parser = ["allow", "skip"])]
    overlap: Option<String>,
    /// Keep it, but let it write nothing
    #[arg(long)]
    paused: bool,
}

impl Action {
    pub async fn run(self, schedules: &Keyed) -> Outcome {
        match self {
            Action::Add(schedule) => schedules.add(schedule.name.clone(), schedule.into_data()?).await,
            Action::List => list(schedules).await,
            Action::Remove { name } => schedules.remove(name).await,
            Action::Run { name } => run(schedules, &name).await,
        }
    }
}

impl Schedule {
    fn into_data(self) -> Outcome<String> {
        let texts = [
            ("cron", self.cron),
            ("zone", self.zone),
            ("every", self.every),
            ("missed", self.missed),
            ("overlap", self.overlap),
        ];
        let mut data: Vec<_> = texts.into_iter().filter_map(|(name, text)| Some((name, quoted(&text?)))).collect();
        data.extend(self.paused.then(|| ("paused", "true".to_owned())));
        data.push(("write", writes::list(self.type_name.as_deref(), &self.data, &self.write)?));
        Ok(values::members(data))
    }
}

async fn list(schedules: &Keyed) -> Outcome {
    let (now, mut rows, mut lines) = (now(), Vec::new(), Vec::new());
    for (key, entry) in schedules.all().await? {
        let entry = Json::new(&entry);
        let data = entry.field("data").unwrap_or(Json::new("{}"));
        let next = next_times(data, now);
        let members = entry.members().map(|(name, value)| (plain(name), value.text().to_owned()));
        lines.push(values::members(members.chain([("next".to_owned(), serde_json::Value::from(&*next).to_string())])));
        let types: Vec<_> = values::elements(data, "write").into_iter().map(|write| field(write, "type")).collect();
        let mut next = next.into_iter();
        let (when, first) = (field(data, "cron") + &field(data, "every"), next.next().unwrap_or("paused".into()));
        rows.push(vec![key, when, field(data, "zone"), first, types.join(","), field(entry, "error")]);
        rows.extend(next.map(|time| vec![String::new(), String::new(), String::new(), time]));
    }
    output::print(&if schedules.output.for_people() {
        let mut table = Table::new(&["schedule", "when", "zone", "next", "writes", "refused"]).uncut();
        views::or_else(table.render(rows), "no schedules")
    } else {
        output::json_lines(lines.iter().map(|line| Json::new(line)))
    })
}

/// In the schedule's own zone, with the offset.
pub(super) fn next_times(data: Json<'_>, now: u64) -> Vec<String> {
    let Some(timetable) = Timetable::parse(data).ok().filter(|_| field(data, "paused") != "true") else {
        return Vec::new();
    };
    let spell = |tick: u64| {
        let time = Timestamp::from_millisecond(tick.try_into().ok()?).ok()?;
        Some(match &timetable {
            Timetable::Cron { zone, .. } if data.field("zone").is_some() => {
                time.display_with_offset(zone.to_offset(time)).to_string()
            }
            _ => time.to_string(),
        })
    };
    let ticks = std::iter::successors(timetable.after(now), |tick| timetable.after(*tick));
    ticks.take(TIMES_SHOWN).filter_map(spell).collect()
}

async fn run(schedules: &Keyed, name: &str) -> Outcome {
    let entry = schedules.find(name).await?.ok_or_else(|| schedules.missing(name))?;
    let steps = steps_of_tick(Json::new(&entry).field("data").unwrap_or(Json::new("{}")), now())?;
    let reply = schedules.link.ask(Call::new(Op::Atomic, "").with(Param::Steps, steps)).await?;
    output::print(&schedules.output.render(Json::new(&reply), views::pretty))
}

/// What a schedule writes for a tick at this time, as the steps of an `atomic`.
pub(super) fn steps_of_tick(data: Json<'_>, time: u64) -> Result<String, Error> {
    let tick = values::members([("time", quoted(&Now::default().timestamp(Time(time))))]);
    let cause = Cause { data: Json::new(&tick), entry: None, writer: None };
    // The server has its own limit, which may be higher than the usual one.
    let limits = Limits { entry: usize::MAX, ..Limits::default() };
    let mut steps = Vec::new();
    for form in Form::parse_list(data.field("write").unwrap_or(Json::new("[]")), false)? {
        steps.push(form.step(cause, &limits)?);
    }
    Ok(format!("[{}]", steps.join(",")))
}

pub(super) fn now() -> u64 {
    Timestamp::now().as_millisecond().try_into().unwrap_or_default()
}
