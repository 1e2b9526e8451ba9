//! `write` and its options, from a caller or from a rule.

use arcstr::ArcStr;

use super::jobs;
use super::values::{Recent, Values};
use crate::access::Right;
use crate::entry::{Entry, Labels, Status, Text};
use crate::error::{Code, Error, invalid};
use crate::identity::Identity;
use crate::json::{self, Json};
use crate::limits::at_most;
use crate::parameter::Param;
use crate::pattern::Pattern;
use crate::request::{Document, OnConflict, Timing, Write};
use crate::time::{Moment, Now, Span, Time};
use crate::token::Id;
use crate::type_name::{check_type_name, is_system};

#[inline]
pub(super) fn write(values: Values<'_, '_>, recent: &mut Recent, writer: Option<&Identity>) -> Result<Write, Error> {
    let name = values.required(Param::Type)?;
    let plain = match &mut recent.entry {
        Some(plain) if plain.type_name() == name => plain,
        last => {
            check_type_name(name)?;
            last.insert(Entry::plain(Id(0), name, "", Time(0)))
        }
    };
    values.access.require_type(name)?;
    let describes_entry = values.call.has_other_than(&[Param::Type, Param::Data, Param::RequestId, Param::Txn]);
    if writer.is_none() && values.call.body().is_none() && !describes_entry {
        plain.share();
        return Ok(Write::of(plain.with_data(&values.data(Param::Data)?)));
    }
    with_options(values, plain.type_name(), writer)
}

fn with_options(values: Values<'_, '_>, type_name: &ArcStr, writer: Option<&Identity>) -> Result<Write, Error> {
    let document = document(values)?;
    let data = if document.is_some() { "{}".into() } else { values.data(Param::Data)? };
    let text = Text { data: &data, key: values.name(Param::Key)?, lane: values.name(Param::Lane)? };
    let (ttl, delay) = (values.moment(Param::Ttl, Param::ExpiresAt)?, values.moment(Param::Delay, Param::ReadyAt)?);
    let (needs, job) = (jobs::needs(values)?.unwrap_or_default(), jobs::job(values)?);
    if !needs.is_empty() && text.lane.is_some() {
        return Err(invalid!("needs and lane each decide when an entry may go; give only one of them"));
    }
    if let Some(body) = &job.body {
        at_most(
            "the size in bytes of the data and the body",
            data.len() + body.len(),
            values.limits.entry,
            "--max-entry",
        )?;
    }
    let is_timed = delay.is_some() || matches!(ttl, Some(Moment::Wall(_))) || !needs.is_empty();
    let timing = is_timed.then(|| Box::new(Timing { delay, ttl, needs }));
    if let Some(timing) =
        timing.as_ref().filter(|_| matches!((ttl, delay), (Some(Moment::After(_)), Some(Moment::After(_)))))
    {
        timing.spans(Now::default())?;
    }
    let priority = values.integer(Param::Priority, i64::MIN..=i64::MAX)?;
    let labels = Labels {
        lane_types: text.lane.and_then(|_| values.access.type_bounds()),
        max_attempts: values.integer(Param::MaxAttempts, 0..=u32::MAX)?,
        from: writer.cloned(),
        to: values.identity(Param::To)?,
        ..Labels::of_type(type_name).with_job(job)
    };
    let status = Status {
        priority: priority.unwrap_or(0),
        ttl: if let Some(Moment::After(ttl)) = ttl { ttl } else { Span::FOREVER },
        ..Status::default()
    };
    let imported = values.parsed(Param::Imported, |rest| {
        values.access.require(Right::Admin)?;
        Ok(json::check(rest, json::DEEPEST)?.as_ref().into())
    })?;
    let can_conflict = text.key.is_some() || values.get(Param::Graph).is_some() || imported.is_some();
    let on_conflict = match values.choice(Param::OnConflict)? {
        Some(_) if !can_conflict => {
            return Err(invalid!("on_conflict is about an entry with the same key, and there is no key; give one"));
        }
        Some("keep") => OnConflict::Keep,
        Some("once") => OnConflict::Once,
        Some("error") => OnConflict::Error,
        _ => OnConflict::Replace,
    };
    if is_system(type_name)
        && let Some(pattern) = Json::new(&data).field("pattern")
        && let Err(error) = Pattern::parse(pattern.text(), values.limits, values.compiling)
        && error.code == Code::TryAgain
    {
        // The space checks configuration under its lock, and must find the expressions compiled.
        return Err(error);
    }
    let entry = Entry::new(Id(0), Time(0), text, &labels, status);
    Ok(Write {
        entry,
        on_conflict,
        has_ttl: ttl.is_some(),
        has_priority: priority.is_some(),
        timing,
        imported,
        document,
        departure: None,
    })
}

fn document(values: Values<'_, '_>) -> Result<Option<Box<Document>>, Error> {
    match (values.rendering()?.format, values.get(Param::Graph)) {
        (None, None) => Ok(None),
        (Some(format), iri) => {
            iri.map_or(Ok(()), |iri| values.access.require_graph(iri))?;
            let text = values.required(Param::Data)?;
            at_most("the graph's size in bytes", text.len(), values.limits.request, "--max-request")?;
            Ok(Some(Box::new(Document { format, iri: iri.map(ArcStr::from), text: text.into() })))
        }
        _ => Err(invalid!("graph names RDF, so it goes with format, such as format turtle")),
    }
}
