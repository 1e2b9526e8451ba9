//! What each type under `sys` must hold, and who may write it.

use std::sync::Arc;

use tupled_model::access::Access;
use tupled_model::entry::Entry;
use tupled_model::error::{Error, clip, invalid};
use tupled_model::json::Json;
use tupled_model::limits::Limits;
use tupled_model::template::Template;
use tupled_model::time::Span;
use tupled_model::type_name::{check_type_name, is_system};

use super::action::{ACTION, ActionSettings};
use super::defaults::Defaults;
use super::limit::parse_limit;
use super::members::{member, only_members, parse_members};
use super::rule::Rule;
use super::schedule::{SCHEDULE, Schedule};
use super::settings::{Reader, Settings};
use crate::gates::Limit;

pub(crate) const READER: &str = "sys.reader";
pub(super) const LIMIT: &str = "sys.limit";
const TYPES: [&str; 9] =
    ["sys.space", "sys.type", "sys.rule", LIMIT, SCHEDULE, ACTION, "sys.link", "sys.mapping", READER];

pub(super) enum Parsed {
    Settings(Settings, Option<Defaults>),
    Type(Box<Template>, Option<Defaults>),
    Rule(Arc<Rule>),
    Limit(Box<Limit>),
    Schedule(Arc<Schedule>),
    Action(ActionSettings),
    /// It is read where it is used.
    Other,
}

impl Parsed {
    pub fn of(entry: &Entry, limits: &Limits) -> Result<Parsed, Error> {
        if !TYPES.contains(&entry.type_name().as_str()) {
            return Err(invalid!("types under sys are configuration, and they are {}", TYPES.join(", ")));
        }
        let key = entry.key().ok_or_else(|| invalid!("it needs a key: settings for sys.space, else its name"))?;
        let data = Json::new(entry.data());
        if !data.is_object() {
            return Err(invalid!("its data must be an object"));
        }
        let needs_text = |name| {
            let text = data.field(name).filter(|text| text.is_string());
            text.map(|_| Parsed::Other).ok_or_else(|| invalid!("it needs {name:?}, a string"))
        };
        let defaults = || member(data, "defaults", Defaults::parse);
        match entry.type_name().as_str() {
            "sys.space" if key != "settings" => Err(invalid!("its key must be settings, not {:?}", clip(key))),
            "sys.space" => Ok(Parsed::Settings(parse_members(data)?, defaults()?)),
            "sys.type" if is_system(key) => Err(invalid!("types under sys cannot be declared")),
            "sys.type" => {
                check_type_name(key).map_err(|error| error.within("key"))?;
                only_members(data, &["pattern", "defaults"])?;
                if data.text() == "{}" {
                    return Err(invalid!(r#"it needs "pattern", which entries of the type must match, or "defaults""#));
                }
                let template = Template::parse(key, data.field("pattern").map_or("{}", Json::text), limits)?;
                Ok(Parsed::Type(Box::new(template), defaults()?))
            }
            LIMIT => parse_limit(key, data, limits).map(Box::new).map(Parsed::Limit),
            SCHEDULE => Schedule::parse(data).map(Arc::new).map(Parsed::Schedule),
            ACTION => ActionSettings::parse(data).map(Parsed::Action),
            "sys.rule" => Rule::parse(key, data, limits).map(Arc::new).map(Parsed::Rule),
            "sys.link" if data.field("token").is_some() => {
                Err(invalid!("a token is kept apart from the entry, so give it in a write of its own"))
            }
            "sys.link" => needs_text("url"),
            "sys.mapping" => needs_text("construct"),
            _ => {
                serde_json::from_str::<Reader>(data.text()).map(|_| Parsed::Other).map_err(|fault| invalid!("{fault}"))
            }
        }
    }

    /// For what is being written. What is already stored is kept, whatever this would say of it.
    pub fn require_usable(&self, limits: &Limits) -> Result<(), Error> {
        match self {
            Parsed::Settings(Settings { default_ttl: Some(Span::ZERO), .. }, _) => {
                Err(invalid!("default_ttl: 0 would remove each entry as it is written; for no default, use forever"))
            }
            Parsed::Rule(rule) => rule.rehearse(limits),
            Parsed::Schedule(schedule) => schedule.rehearse(limits),
            Parsed::Action(action) => action.rehearse(limits),
            _ => Ok(()),
        }
    }
}

/// A message, and configuration, which acts with an admin's authority, must reach no further than the writer's token.
#[inline]
pub(crate) fn require_authority(entry: &Entry, access: &Access) -> Result<(), Error> {
    match entry.type_name().as_str() {
        _ if !access.topics.is_empty() && !entry.is_within_topics(&access.topics) => return Err(access.topic_refusal()),
        name if !is_system(name) || name == READER => return Ok(()),
        "sys.type" => return access.require_type(entry.key().unwrap_or_default()),
        _ => access.require_whole_space()?,
    }
    // A link's mirror fills another space.
    match Json::new(entry.data()).field("mirror").filter(|mirror| entry.type_name() == "sys.link" && !mirror.is_null())
    {
        Some(mirror) => access.require_space(clip(&mirror.field("into").and_then(Json::string).unwrap_or_default())),
        None => Ok(()),
    }
}
