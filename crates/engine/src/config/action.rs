//! The data of `sys.action`: what to write when its URL is called.

use tupled_model::error::{Error, invalid};
use tupled_model::form::Form;
use tupled_model::json::Json;
use tupled_model::limits::Limits;
use tupled_model::time::Span;

use super::members::{flag, member, only_members, rate};

pub const ACTION: &str = "sys.action";
const USUAL_RATE: (u32, Span) = (60, Span::seconds(60));

#[derive(Debug)]
pub struct ActionSettings {
    pub forms: Vec<Form>,
    pub fires_on_get: bool,
    /// The most calls in any such period.
    pub rate: (u32, Span),
    /// The words on its button.
    pub label: Option<String>,
}

impl ActionSettings {
    pub fn parse(data: Json<'_>) -> Result<ActionSettings, Error> {
        only_members(data, &["write", "get", "rate", "label", "hash"])?;
        let is_hash = |hash: &str| hash.len() == 64 && hash.bytes().all(|digit| b"0123456789abcdef".contains(&digit));
        if !data.field("hash").and_then(Json::string).is_some_and(|hash| is_hash(&hash)) {
            return Err(invalid!(
                "it needs \"hash\", the SHA-256 of its URL's secret in lower-case hex; `tupled action add` makes both"
            ));
        }
        let label = |label: Json<'_>| label.string().map(String::from).ok_or_else(|| invalid!("it must be a string"));
        Ok(ActionSettings {
            forms: Form::parse_list(data.field("write").unwrap_or(Json::new("[]")), false)?,
            fires_on_get: flag(data, "get")?.unwrap_or(false),
            rate: member(data, "rate", |given| rate(given, "to stop the action, remove it"))?.unwrap_or(USUAL_RATE),
            label: member(data, "label", label)?,
        })
    }

    /// Its callers have no token, so they choose nothing but data.
    pub(super) fn rehearse(&self, limits: &Limits) -> Result<(), Error> {
        (1..).zip(&self.forms).try_for_each(|(position, form)| {
            let checked = form.rehearse(false, limits).and_then(|()| {
                match form.gaps().into_iter().find(|gap| !gap.member.eq_ignore_ascii_case("data")) {
                    Some(gap) => Err(invalid!(
                        "a caller's fields may fill only \"data\", not {:?}; let a rule take it from the data",
                        gap.member
                    )),
                    None => Ok(()),
                }
            });
            checked.map_err(|error| error.within(format_args!("write {position}")))
        })
    }
}
