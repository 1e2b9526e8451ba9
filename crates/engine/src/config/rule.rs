//! A rule: what else to write when a matching entry is written, or meets with some event.

use arcstr::ArcStr;
use tupled_model::error::{Error, clip, invalid};
use tupled_model::event::EventKind::{self, Acked, Dead, Deleted, Expired, Taken, Updated, Written};
use tupled_model::form::Form;
use tupled_model::json::Json;
use tupled_model::limits::Limits;
use tupled_model::template::Template;

use super::members::{flag, member, only_members, ordinary_template};

const EVENTS: [EventKind; 7] = [Written, Updated, Dead, Acked, Taken, Deleted, Expired];

#[derive(Debug)]
pub(crate) struct Rule {
    pub name: ArcStr,
    pub template: Template,
    pub consume: bool,
    /// With none, it fires as part of each write.
    pub on: Vec<EventKind>,
    pub forms: Vec<Form>,
}

impl Rule {
    pub(super) fn parse(name: &str, data: Json<'_>, limits: &Limits) -> Result<Rule, Error> {
        only_members(data, &["type", "pattern", "consume", "on", "write"])?;
        let (template, consume) = (ordinary_template(data, limits)?, flag(data, "consume")?.unwrap_or(false));
        let on = member(data, "on", events)?.unwrap_or_default();
        if consume && !on.is_empty() {
            return Err(invalid!(
                "a rule with \"on\" fires after the event, too late to consume; leave out one of them"
            ));
        }
        let forms = Form::parse_list(data.field("write").unwrap_or(Json::new("[]")), consume)?;
        Ok(Rule { name: name.into(), template, consume, on, forms })
    }

    pub(super) fn rehearse(&self, limits: &Limits) -> Result<(), Error> {
        (1..).zip(&self.forms).try_for_each(|(position, form)| {
            form.rehearse(!self.on.is_empty(), limits).map_err(|error| error.within(format_args!("write {position}")))
        })
    }
}

fn events(list: Json<'_>) -> Result<Vec<EventKind>, Error> {
    let event = |name: Json<'_>| EVENTS.into_iter().find(|kind| name.string().is_some_and(|name| name == kind.name()));
    let events = list.elements().map(event).collect::<Option<Vec<_>>>().filter(|events| !events.is_empty());
    let names = EVENTS.map(EventKind::name).join(", ");
    events.ok_or_else(|| invalid!("{} is not a list of events from {names}", clip(list.text())))
}
