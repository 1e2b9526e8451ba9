//! The options that make an entry a job.

use arcstr::ArcStr;

use super::values::Values;
use crate::access::Right;
use crate::error::{Error, Exceeded, clip, invalid};
use crate::job::{Backoff, Job, check_content_type};
use crate::json::{self, Json};
use crate::limits::{LARGEST_NOTE, MOST_NEEDS, at_most};
use crate::parameter::Param;
use crate::request::Needed;
use crate::time::Span;
use crate::token::Id;

/// All but the needs, which only the space can resolve.
pub(super) fn job(values: Values<'_, '_>) -> Result<Job, Error> {
    let time_limit = values.span(Param::TimeLimit)?;
    if time_limit == Some(Span::ZERO) {
        return Err(invalid!("time_limit: it must be longer than 0; for no limit, use forever"));
    }
    let (backoff, meta) = (note(values, Param::Backoff)?, note(values, Param::Meta)?);
    if let Some(backoff) = &backoff {
        Backoff::parse(Json::new(backoff)).map_err(|error| error.within("backoff"))?;
    }
    if meta.as_ref().is_some_and(|meta| !meta.starts_with('{')) {
        return Err(invalid!(r#"meta: it must be a JSON object, such as {{"traceparent":"…"}}"#));
    }
    let content_type = values.parsed(Param::ContentType, |text| match values.call.body() {
        None => Err(invalid!("it describes a body, and there is none")),
        Some(_) => check_content_type(text).map(|()| text.into()),
    })?;
    Ok(Job {
        record_ttl: values.span(Param::RecordTtl)?,
        time_limit,
        backoff,
        meta,
        once: values.choice(Param::OnConflict)? == Some("once"),
        runs_on_failure: values.choice(Param::OnFailure)? == Some("run"),
        body: values.call.body().map(Into::into),
        content_type,
        ..Job::default()
    })
}

/// A small JSON value.
fn note(values: Values<'_, '_>, param: Param) -> Result<Option<ArcStr>, Error> {
    values.parsed(param, |text| match json::check(text, values.limits.nesting)? {
        json if json.len() <= LARGEST_NOTE => Ok(json.as_ref().into()),
        json => Err(Error::limit(
            Exceeded::Size,
            format!("it has {} bytes, over the limit of {LARGEST_NOTE}; keep large values in an entry", json.len()),
        )),
    })
}

/// Any JSON value that is no larger than an entry may be.
#[inline]
pub(super) fn value(values: Values<'_, '_>, param: Param) -> Result<Option<ArcStr>, Error> {
    values.parsed(param, |text| {
        let json = json::check(text, values.limits.nesting)?;
        at_most("the size in bytes", json.len(), values.limits.entry, "--max-entry").map(|()| json.as_ref().into())
    })
}

pub(super) fn needs(values: Values<'_, '_>) -> Result<Option<Vec<Needed>>, Error> {
    const SHAPE: &str = r#"it must be a list of ids, or in atomic of earlier steps, such as ["e42",{"step":"fetch"}]"#;
    values.parsed(Param::Needs, |text| {
        let list = json::check(text, 2).ok().filter(|list| list.starts_with('[')).ok_or_else(|| invalid!("{SHAPE}"))?;
        let count = Json::new(&list).elements().count();
        if count > MOST_NEEDS {
            let message = format!("there are {count}, over the limit of {MOST_NEEDS}; gather them in stages");
            return Err(Error::limit(Exceeded::Size, message));
        } else if count > 0 {
            values.access.require(Right::Read)?;
        }
        let need = |need: Json<'_>| match (need.string().map(|text| (Id::parse(&text), text)), need.field("step")) {
            (Some((Id(0), text)), _) => {
                Err(invalid!("{:?} is not an id; pass the \"id\" that write gave", clip(&text)))
            }
            (Some((id, _)), _) => Ok(Needed::Entry(id)),
            (_, Some(name)) if need.members().count() == 1 => {
                let position = values.steps.and_then(|steps| steps.get(&*name.string()?));
                let unknown = || invalid!("no earlier write in this atomic has the name {}", clip(name.text()));
                position.map(|position| Needed::Step(*position)).ok_or_else(unknown)
            }
            _ => Err(invalid!("{SHAPE}")),
        };
        Json::new(&list).elements().map(need).collect()
    })
}
