//! `defaults`, in `sys.space` and `sys.type`: the options that a write has unless it says otherwise.

use arcstr::ArcStr;
use tupled_model::entry::Entry;
use tupled_model::error::{Error, invalid};
use tupled_model::job::Backoff;
use tupled_model::json::Json;
use tupled_model::time::Span;

use super::members::{member, only_members};

#[derive(Clone, Debug, Default)]
pub(crate) struct Defaults {
    pub ttl: Option<Span>,
    record_ttl: Option<Span>,
    time_limit: Option<Span>,
    backoff: Option<ArcStr>,
    max_attempts: Option<u32>,
    priority: Option<i64>,
}

impl Defaults {
    pub(super) fn parse(data: Json<'_>) -> Result<Defaults, Error> {
        if !data.is_object() {
            return Err(invalid!(r#"it must be an object, such as {{"record_ttl":"1d"}}"#));
        }
        only_members(data, &["ttl", "record_ttl", "time_limit", "backoff", "max_attempts", "priority"])?;
        let span = |json: Json<'_>| json.string().as_deref().unwrap_or(json.text()).parse::<Span>();
        let lasting = |json: Json<'_>| match span(json)? {
            Span::ZERO => Err(invalid!("0 would end it at once; for no limit, use forever")),
            span => Ok(span),
        };
        let whole = || invalid!("it must be a whole number");
        Ok(Defaults {
            ttl: member(data, "ttl", lasting)?,
            record_ttl: member(data, "record_ttl", span)?,
            time_limit: member(data, "time_limit", lasting)?,
            backoff: member(data, "backoff", |json| Backoff::parse(json).map(|_| json.text().into()))?,
            max_attempts: member(data, "max_attempts", |json| json.integer().ok_or_else(whole))?,
            priority: member(data, "priority", |json| json.integer().ok_or_else(whole))?,
        })
    }

    pub(super) fn or(self, further: &Defaults) -> Defaults {
        Defaults {
            ttl: self.ttl.or(further.ttl),
            record_ttl: self.record_ttl.or(further.record_ttl),
            time_limit: self.time_limit.or(further.time_limit),
            backoff: self.backoff.or_else(|| further.backoff.clone()),
            max_attempts: self.max_attempts.or(further.max_attempts),
            priority: self.priority.or(further.priority),
        }
    }

    /// All but the ttl, whose start depends on the entry's delay and needs.
    pub fn fill(&self, entry: &mut Entry, has_priority: bool) {
        if self.record_ttl.or(self.time_limit).is_some() || self.backoff.is_some() {
            let job = entry.job_mut();
            (job.record_ttl, job.time_limit) = (job.record_ttl.or(self.record_ttl), job.time_limit.or(self.time_limit));
            job.backoff = job.backoff.take().or_else(|| self.backoff.clone());
        }
        if self.max_attempts.is_some() && entry.labels().max_attempts.is_none() {
            entry.labels_mut().max_attempts = self.max_attempts;
        }
        if let Some(priority) = self.priority.filter(|_| !has_priority) {
            entry.status_mut().priority = priority;
        }
    }
}
