//! The operations that take a template.

use std::sync::Arc;

use arcstr::ArcStr;

use super::values::{Recent, Values};
use crate::access::Right;
use crate::entry::State;
use crate::error::{Error, clip, invalid};
use crate::identity::Identity;
use crate::json::{self, Json};
use crate::limits::at_most;
use crate::operation::Op;
use crate::parameter::Param;
use crate::path::Path;
use crate::pattern::Pattern;
use crate::reader_name;
use crate::request::{
    DEFAULT_LEASE, Fetch, Follow, Grouping, MERGED_CURSOR, Order, Origin, Rendering, Scan, Task, Verb,
};
use crate::state::States;
use crate::template::{Narrowing, Template};
use crate::time::Span;
use crate::token::{Cursor, Id};

/// A parser lasts as long as its connection, so it keeps no template that is heavier than this.
const LIGHT: usize = 4096;

#[inline]
pub(super) fn fetch(values: Values<'_, '_>, recent: &mut Recent, caller: Option<&Identity>) -> Result<Fetch, Error> {
    let verb = match values.call.op {
        Op::Read => Verb::Read,
        Op::Take => Verb::Take,
        _ => Verb::Claim {
            lease: values.lease()?.unwrap_or(DEFAULT_LEASE),
            counted: values.boolean(Param::Counted)?.unwrap_or(true),
        },
    };
    let (template, caller, rendering) = (template(values, recent)?, caller.cloned(), Rendering::default());
    let mut fetch = Fetch {
        verb,
        template,
        caller,
        order: Order::Oldest,
        limit: None,
        min: 1,
        reader: None,
        reader_ttl: None,
        record_ttl: None,
        rendering,
    };
    if values.call.has_options() {
        let min = values.amount(Param::Min)?;
        (fetch.limit, fetch.min) = (values.amount(Param::Limit)?.or(min), min.unwrap_or(1));
        fetch.order = values.parsed(Param::Order, order)?.unwrap_or(Order::Oldest);
        (fetch.reader, fetch.rendering) = (reader(values)?, values.rendering()?);
        (fetch.reader_ttl, fetch.record_ttl) = (values.span(Param::Ttl)?, values.span(Param::RecordTtl)?);
    }
    if let Some(limit) = fetch.limit.filter(|limit| fetch.min > *limit) {
        return Err(invalid!("min is {} but limit is {limit}; raise the limit", fetch.min));
    }
    if fetch.reader_ttl.is_some_and(|ttl| ttl == Span::ZERO || fetch.reader.is_none()) {
        return Err(invalid!("on read, ttl is how long an unused reader is kept; give a reader, and a ttl above 0"));
    }
    if let Some(ttl) = &mut fetch.reader_ttl {
        // A reader that waits is in use.
        ttl.0 = ttl.0.saturating_add(values.span(Param::Wait)?.unwrap_or_default().0);
    }
    if fetch.reader.is_some() && fetch.order != Order::Oldest {
        return Err(invalid!("a reader gets entries first in, first out; leave out order"));
    }
    Ok(fetch)
}

fn reader(values: Values<'_, '_>) -> Result<Option<ArcStr>, Error> {
    values.parsed(Param::Reader, |name| reader_name::resolve(name, values.access))
}

pub(super) fn template(values: Values<'_, '_>, recent: &mut Recent) -> Result<Arc<Template>, Error> {
    let (types, pattern) = (values.required(Param::Type)?, values.get(Param::Pattern).unwrap_or("{}"));
    let narrowing = if values.call.has_options() { narrowing(values)? } else { None };
    let same_narrowing = |last: &Narrowing| narrowing.as_ref().map_or(last.is_empty(), |narrowing| narrowing == last);
    let template = match &mut recent.template {
        Some((text, last)) if text == pattern && last.type_text() == types && same_narrowing(&last.narrowing) => {
            last.clone()
        }
        last => {
            let parsed =
                Pattern::parse(pattern, values.limits, values.compiling).map_err(|error| error.within("pattern"))?;
            let template = Arc::new(Template::new(types, parsed, narrowing.unwrap_or_default())?);
            if template.weight() + pattern.len() <= LIGHT {
                let mut text = last.take().map(|(text, _)| text).unwrap_or_default();
                pattern.clone_into(&mut text);
                *last = Some((text, template.clone()));
            }
            template
        }
    };
    template.types.require_some(values.access)?;
    Ok(template)
}

pub(super) fn scan(values: Values<'_, '_>, recent: &mut Recent) -> Result<Scan, Error> {
    let op = values.call.op;
    values.access.require(if op.changes() { Right::Take } else { Right::Read })?;
    let mut states = values.states()?;
    let task = match op {
        Op::List => Task::List {
            limit: values.amount(Param::Limit)?.unwrap_or(100),
            bodies: values.boolean(Param::Bodies)?.unwrap_or(false),
            holder: holder(values, &mut states)?,
        },
        Op::Count => Task::Count(values.parsed(Param::By, grouping)?),
        Op::Purge if values.boolean(Param::DryRun)? == Some(true) => Task::Count(None),
        Op::Purge => Task::Purge,
        Op::Retry => {
            states = match states {
                States::Live => States::Only(State::Dead),
                States::Only(State::Dead | State::Claimed | State::Delayed) => states,
                _ => return Err(invalid!("state: retry works on dead, claimed or delayed entries")),
            };
            Task::Retry
        }
        _ => Task::Explain { reader: reader(values)? },
    };
    let after = values.parsed(Param::After, |text| match Id::parse(text) {
        // A page in a linked space, which only links can read.
        _ if text.starts_with('s') && !values.scope()?.is_here() => Ok(Id(0)),
        Id(0) => Err(invalid!("{:?} is not a page; pass the \"next\" of the last reply", clip(text))),
        id => Ok(id),
    })?;
    let newest_first = values.parsed(Param::Order, |text| match text {
        "oldest" | "newest" => Ok(text == "newest"),
        _ => Err(invalid!("{:?} is not oldest or newest", clip(text))),
    })?;
    let is_here = values.get(Param::Scope).is_none_or(|scope| scope.eq_ignore_ascii_case("local"));
    if let Some(param) = [Param::Ids, Param::Flow].into_iter().find(|param| !is_here && values.get(*param).is_some()) {
        return Err(invalid!("{}: an id means something only in its own space; leave out scope", param.name()));
    }
    let unchanged_since = values.parsed(Param::UnchangedSince, Cursor::parse)?;
    if unchanged_since.is_some() && !is_here {
        return Err(invalid!("unchanged_since is a point in the history of one space; leave out scope"));
    }
    Ok(Scan {
        task,
        template: template(values, recent)?,
        states,
        after: after.unwrap_or_default(),
        newest_first: newest_first.unwrap_or(false),
        flow: values.name(Param::Flow)?.map(Id::parse),
        unchanged_since,
    })
}

fn holder(values: Values<'_, '_>, states: &mut States) -> Result<Option<Identity>, Error> {
    if values.get(Param::Holder).is_none() {
        return Ok(None);
    }
    values.access.require(Right::Take)?;
    if !matches!(states, States::Live | States::Only(State::Claimed | State::Taken)) {
        return Err(invalid!("holder finds claimed entries, or with state taken the records of takes"));
    }
    if values.get(Param::Scope).is_some_and(|scope| !scope.eq_ignore_ascii_case("local")) {
        return Err(invalid!("a claim holds only in its own space; leave out scope"));
    }
    if *states == States::Live {
        *states = States::Only(State::Claimed);
    }
    let nobody = || invalid!(r#"holder names nobody; give a part of its identity, such as {{"instance":"ada"}}"#);
    values.identity(Param::Holder)?.ok_or_else(nobody).map(Some)
}

pub(super) fn follow(values: Values<'_, '_>, recent: &mut Recent) -> Result<Follow, Error> {
    values.access.require(Right::Read)?;
    let from = values.parsed(Param::After, |text| match text {
        "start" => Ok(Origin::Start),
        _ if text.starts_with(MERGED_CURSOR) && !values.scope()?.is_here() => Ok(Origin::Now),
        _ => Cursor::parse(text).map(Origin::At),
    })?;
    Ok(Follow {
        template: template(values, recent)?,
        from: from.unwrap_or(Origin::Now),
        current: values.boolean(Param::Current)?.unwrap_or(false),
        cursors: values.boolean(Param::Cursors)?.unwrap_or(false),
        bodies: values.boolean(Param::Bodies)?.unwrap_or(false),
        limit: values.amount(Param::Limit)?.unwrap_or(1000.min(values.limits.batch)),
    })
}

fn narrowing(values: Values<'_, '_>) -> Result<Option<Narrowing>, Error> {
    let narrowing = Narrowing {
        id: values.name(Param::Id)?.map(Id::parse),
        key: values.name(Param::Key)?.map(ArcStr::from),
        from: values.parsed(Param::From, |from| Pattern::parse(from, values.limits, values.compiling))?,
        graph: values.get(Param::Graph).map(ArcStr::from),
        ids: values.parsed(Param::Ids, |text| ids(text, values.limits.batch))?,
        cause: values.name(Param::Cause)?.map(ArcStr::from),
        ..Narrowing::default()
    };
    Ok((!narrowing.is_empty()).then_some(narrowing))
}

fn ids(text: &str, most: usize) -> Result<Arc<[Id]>, Error> {
    let checked = json::check(text, json::DEEPEST)?;
    let list = Json::new(&checked);
    if !list.is_array() || !list.elements().all(Json::is_string) {
        return Err(invalid!(r#"it must be a list of ids, such as ["e1","e2"]"#));
    }
    at_most("their number", list.elements().count(), most, "--max-batch")?;
    let mut ids: Vec<Id> = list.elements().filter_map(Json::string).map(|id| Id::parse(&id)).collect();
    ids.sort_unstable();
    ids.dedup();
    Ok(ids.into())
}

fn order(text: &str) -> Result<Order, Error> {
    let field = text.strip_prefix('-').unwrap_or(text);
    match text {
        "oldest" => Ok(Order::Oldest),
        "newest" => Ok(Order::Newest),
        "random" => Ok(Order::Random),
        _ => Path::of_field(field)
            .map(|path| Order::Field { path, descending: field != text })
            .ok_or_else(|| invalid!("{:?} is not oldest, newest, random, data.FIELD or -data.FIELD", clip(text))),
    }
}

fn grouping(text: &str) -> Result<Grouping, Error> {
    match text {
        "type" => Ok(Grouping::Type),
        "state" => Ok(Grouping::State),
        "cause" => Ok(Grouping::Cause),
        _ => Path::of_field(text)
            .map(Grouping::Field)
            .ok_or_else(|| invalid!("{:?} is not type, state, cause or data.FIELD", clip(text))),
    }
}
