//! Gives an imported entry back the members that it was exported with.

use std::borrow::Cow;

use arcstr::ArcStr;
use tupled_model::call::Call;
use tupled_model::entry::{Entry, Labels, Serial, State, Text};
use tupled_model::error::{Error, clip, invalid};
use tupled_model::identity::Identity;
use tupled_model::job::Need;
use tupled_model::json::{self, Json};
use tupled_model::limits::{Limits, check_name};
use tupled_model::operation::Op;
use tupled_model::parse::Parser;
use tupled_model::request::Needed;
use tupled_model::time::{Now, Time};

use super::inputs::carry;

/// The members that are also options of `write`, and are read as those are.
const OPTIONS: [&str; 8] =
    ["record_ttl", "time_limit", "backoff", "meta", "needs", "on_failure", "body", "content_type"];

/// Those that it does not ask for, such as the old id and a claim's lease, have no meaning in a new space.
#[derive(Clone, Copy)]
struct Members<'a>(Json<'a>, Now);

impl<'a> Members<'a> {
    fn get<T>(self, name: &str, read: impl FnOnce(Json<'a>) -> Result<T, Error>) -> Result<Option<T>, Error> {
        self.0.field(name).filter(|value| !value.is_null()).map(read).transpose().map_err(|error| error.within(name))
    }

    fn text(self, name: &str) -> Result<Option<Cow<'a, str>>, Error> {
        self.get(name, |json| json.string().ok_or_else(|| invalid!("it must be a string")))
    }

    fn name(self, name: &str) -> Result<Option<Cow<'a, str>>, Error> {
        let text = self.text(name)?;
        text.as_deref().map(check_name).transpose().map_err(|error| error.within(name))?;
        Ok(text)
    }

    fn integer<T: std::str::FromStr>(self, name: &str) -> Result<Option<T>, Error> {
        self.get(name, |json| {
            json.integer().ok_or_else(|| invalid!("{} is not a whole number in range", clip(json.text())))
        })
    }

    fn time(self, name: &str) -> Result<Option<Time>, Error> {
        self.get(name, |json| self.1.parse_timestamp(json.string().as_deref().unwrap_or(json.text())))
    }

    fn identity(self, name: &str) -> Result<Option<Identity>, Error> {
        Ok(self.get(name, |json| Identity::parse(json.text()))?.flatten())
    }

    fn raw(self, name: &str) -> Option<ArcStr> {
        self.0.field(name).map(|json| json.text().into())
    }
}

/// A need that has an input among the members is carried. Any other must be an entry of this space.
pub(crate) fn restore_members(entry: &Entry, members: &str, now: Now, limits: &Limits) -> Result<Entry, Error> {
    let members = json::check(members, json::DEEPEST)?;
    let members = Members(Json::new(&members), now);
    if !members.0.is_object() {
        return Err(invalid!("it must be an object of an exported entry's members"));
    }
    let (key, lane) = (members.name("key")?, members.name("lane")?);
    let text = Text { data: entry.data(), key: key.as_deref().or(entry.key()), lane: lane.as_deref().or(entry.lane()) };
    let labels = Labels {
        origin: members.name("origin")?.map(Into::into),
        max_attempts: members.integer("max_attempts")?.or(entry.labels().max_attempts),
        from: members.identity("from")?,
        to: members.identity("to")?.or(entry.labels().to.clone()),
        ..entry.labels().clone()
    };
    let written_at = members.time("written_at")?.unwrap_or(entry.written_at);
    let state = members.text("state")?.unwrap_or("ready".into());
    let state = State::from_name(&state).ok_or_else(|| invalid!("{:?} is not a state", clip(&state)))?;
    let mut status = entry.status().clone();
    status.version = members.integer("version")?.unwrap_or(1u64).clamp(1, 1 << 62);
    status.priority = members.integer("priority")?.unwrap_or(status.priority);
    status.ttl = written_at.until(members.time("expires_at")?.unwrap_or(entry.expires_at()));
    status.attempts = members.integer("attempts")?.unwrap_or(0);
    status.error = members.text("error")?.map(Into::into);
    status.holder = members.identity("holder")?.filter(|_| state != State::Claimed);
    match members.time("ready_at")?.filter(|time| *time > now.time) {
        _ if !state.is_pending() => {
            (status.state, status.ready_at) = (state, Time(0));
            (status.place, status.reader_position) = (Serial::OWN, Serial::OWN);
        }
        Some(time) => status.delay_until(time),
        None => {}
    }
    let mut entry = Entry::new(entry.id, written_at, text, &labels, status);
    restore_job(&mut entry, members, limits)?;
    restore_run(&mut entry, members)?;
    Ok(entry)
}

fn restore_job(entry: &mut Entry, members: Members<'_>, limits: &Limits) -> Result<(), Error> {
    if members.0.field("body_size").is_some() {
        return Err(invalid!("it has body_size in place of its body; list it with bodies true"));
    }
    let options = members.0.members().filter(|(name, _)| name.string().is_some_and(|name| OPTIONS.contains(&&*name)));
    if options.clone().next().is_some() {
        let frame =
            [("\"type\"", "\"any\""), ("\"data\"", "{}")].map(|(name, value)| (Json::new(name), Json::new(value)));
        let call = Call::from_members(Op::Write, "", options.chain(frame))?;
        let write = Parser::new(*limits).configured_write(&call, None)?;
        let needs = write.timing.iter().flat_map(|timing| &timing.needs);
        let needs: Vec<_> = needs
            .filter_map(|need| if let Needed::Entry(id) = need { Some(Need::new(*id, false)) } else { None })
            .collect();
        let job = entry.job_mut();
        *job = write.entry.job().clone();
        job.needs = (!needs.is_empty()).then(|| needs.into());
    }
    if members.text("on_conflict")?.is_some_and(|choice| choice == "once") {
        entry.job_mut().once = true;
    }
    members.0.field("inputs").into_iter().for_each(|inputs| carry(entry, inputs, |_| true));
    Ok(())
}

fn restore_run(entry: &mut Entry, members: Members<'_>) -> Result<(), Error> {
    let mut run = entry.run().clone();
    (run.started_at, run.progress) = (members.time("started_at")?.unwrap_or_default(), members.raw("progress"));
    run.errors = members.raw("errors").filter(|errors| errors.starts_with('['));
    run.held_delay = members.text("delay")?.map_or(Ok(run.held_delay), |delay| delay.parse())?;
    run.held_ttl = members.text("default_ttl")?.map(|ttl| ttl.parse()).transpose()?;
    if entry.state().is_record() {
        (run.result, run.moved_to) = (members.raw("result"), members.text("moved_to")?.map(Into::into));
        run.finished_at = members.time("finished_at")?.unwrap_or(members.1.time);
        run.kept_until = entry.job().record_end(run.finished_at);
    }
    if run != *entry.run() {
        *entry.run_mut() = run;
    }
    Ok(())
}
