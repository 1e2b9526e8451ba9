//! The operations that take a template.

use std::sync::Arc;

use arcstr::ArcStr;

use super::Parser;
use crate::access::{Access, Right};
use crate::entry::State;
use crate::error::{Error, clip, invalid};
use crate::identity::Identity;
use crate::operation::Op;
use crate::parameter::Param;
use crate::path::Path;
use crate::pattern::Pattern;
use crate::request::values::Values;
use crate::request::{DEFAULT_LEASE, Fetch, Follow, Grouping, Groups, Origin, Survey, Task, Verb};
use crate::store::Order;
use crate::template::{Narrowing, Template};
use crate::token::{Cursor, Id};

impl Parser {
    pub(super) fn fetch(
        &mut self,
        values: Values<'_, '_>,
        access: &Access,
        caller: Option<&Identity>,
    ) -> Result<Fetch, Error> {
        let verb = match values.call.op {
            Op::Read => Verb::Read,
            Op::Take => Verb::Take,
            _ => Verb::Claim {
                lease: values.lease()?.unwrap_or(DEFAULT_LEASE),
                counted: values.boolean(Param::Counted)?.unwrap_or(true),
            },
        };
        let template = self.template(values, access)?;
        let mut fetch =
            Fetch { verb, template, caller: caller.cloned(), order: Order::Oldest, limit: None, min: 1, reader: None };
        if values.call.has_options() {
            let min = values.amount(Param::Min)?;
            (fetch.limit, fetch.min) = (values.amount(Param::Limit)?.or(min), min.unwrap_or(1));
            fetch.order = values.parsed(Param::Order, order)?.unwrap_or(Order::Oldest);
            fetch.reader = values.name(Param::Reader)?;
        }
        if let Some(limit) = fetch.limit.filter(|limit| fetch.min > *limit) {
            return Err(invalid!("min is {} but limit is {limit}; raise the limit", fetch.min));
        }
        if fetch.reader.is_some() && fetch.order != Order::Oldest {
            return Err(invalid!("a reader gets entries first in, first out; leave out order"));
        }
        Ok(fetch)
    }

    pub(super) fn template(&mut self, values: Values<'_, '_>, access: &Access) -> Result<Arc<Template>, Error> {
        let (types, pattern) = (values.required(Param::Type)?, values.get(Param::Pattern).unwrap_or("{}"));
        let narrowing = if values.call.has_options() { narrowing(values)? } else { None };
        let same_narrowing =
            |last: &Narrowing| narrowing.as_ref().map_or(last.is_empty(), |narrowing| narrowing == last);
        let template = match &mut self.template {
            Some((text, last)) if text == pattern && last.type_text() == types && same_narrowing(&last.narrowing) => {
                last.clone()
            }
            last => {
                let template = Arc::new(Template::parse(types, pattern, narrowing.unwrap_or_default(), values.limits)?);
                let mut text = last.take().map(|(text, _)| text).unwrap_or_default();
                pattern.clone_into(&mut text);
                last.insert((text, template)).1.clone()
            }
        };
        template.types.require_some(access)?;
        Ok(template)
    }

    pub(super) fn survey(&mut self, values: Values<'_, '_>, access: &Access) -> Result<Survey, Error> {
        let op = values.call.op;
        access.require(if op.changes() { Right::Take } else { Right::Read })?;
        let mut state = values.state()?;
        let task = match op {
            Op::List => {
                Task::List { limit: values.amount(Param::Limit)?.unwrap_or(100), page: Vec::new(), newest: Id(0) }
            }
            Op::Count => Task::Count(values.parsed(Param::By, grouping)?.map(|by| (by, Groups::default()))),
            Op::Purge if values.boolean(Param::DryRun)? == Some(true) => Task::Count(None),
            Op::Purge => Task::Purge,
            Op::Retry if matches!(state.get_or_insert(State::Dead), State::Ready | State::Moving) => {
                return Err(invalid!("state: retry works on dead, claimed or delayed entries"));
            }
            Op::Retry => Task::Retry,
            _ => Task::Explain(Default::default()),
        };
        let after = values.parsed(Param::After, |text| match Id::parse(text) {
            Id(0) => Err(invalid!("{:?} is not a page; pass the \"next\" of the last reply", clip(text))),
            id => Ok(id),
        })?;
        Ok(Survey {
            task,
            template: self.template(values, access)?,
            state,
            after: after.unwrap_or_default(),
            last: None,
            count: 0,
        })
    }

    pub(super) fn follow(&mut self, values: Values<'_, '_>, access: &Access) -> Result<Follow, Error> {
        access.require(Right::Read)?;
        let from = values.parsed(Param::After, |text| {
            if text == "start" { Ok(Origin::Start) } else { Cursor::parse(text).map(Origin::At) }
        })?;
        Ok(Follow {
            template: self.template(values, access)?,
            from: from.unwrap_or(Origin::Now),
            current: values.boolean(Param::Current)?.unwrap_or(false),
            cursors: values.boolean(Param::Cursors)?.unwrap_or(false),
            limit: values.amount(Param::Limit)?.unwrap_or(1000.min(self.limits.batch)),
        })
    }
}

fn narrowing(values: Values<'_, '_>) -> Result<Option<Narrowing>, Error> {
    let narrowing = Narrowing {
        id: values.get(Param::Id).map(Id::parse),
        key: values.name(Param::Key)?,
        from: values.parsed(Param::From, |from| Pattern::parse(from, values.limits))?,
        graph: values.get(Param::Graph).map(ArcStr::from),
        among: None,
        movable_except: None,
    };
    Ok((!narrowing.is_empty()).then_some(narrowing))
}

fn order(text: &str) -> Result<Order, Error> {
    let field = text.strip_prefix('-').unwrap_or(text);
    match text {
        "oldest" => Ok(Order::Oldest),
        "newest" => Ok(Order::Newest),
        "random" => Ok(Order::Random),
        _ => data_field(field)
            .map(|path| Order::Field { path, descending: field != text })
            .ok_or_else(|| invalid!("{:?} is not oldest, newest, random, data.FIELD or -data.FIELD", clip(text))),
    }
}

fn grouping(text: &str) -> Result<Grouping, Error> {
    match text {
        "type" => Ok(Grouping::Type),
        "state" => Ok(Grouping::State),
        _ => data_field(text)
            .map(Grouping::Field)
            .ok_or_else(|| invalid!("{:?} is not type, state or data.FIELD", clip(text))),
    }
}

fn data_field(text: &str) -> Option<Path> {
    Path::parse("data", text).filter(|_| text != "data" && text.len() <= 4096)
}
