//! Reads the members of a `sys.*` entry's data, with refusals that name the one at fault.

use serde::Deserialize;
use tupled_model::error::{Error, clip, invalid};
use tupled_model::json::Json;
use tupled_model::limits::Limits;
use tupled_model::template::Template;
use tupled_model::time::Span;
use tupled_model::type_name::is_system;

/// `null` is the same as leaving it out.
pub(super) fn member<'a, T>(
    data: Json<'a>,
    name: &str,
    parse: impl FnOnce(Json<'a>) -> Result<T, Error>,
) -> Result<Option<T>, Error> {
    data.field(name).filter(|value| !value.is_null()).map(parse).transpose().map_err(|error| error.within(name))
}

pub(super) fn flag(data: Json<'_>, name: &str) -> Result<Option<bool>, Error> {
    member(data, name, |value| value.boolean().ok_or_else(|| invalid!("it must be true or false")))
}

/// The position of the choice that was made, or 0.
pub(super) fn choice(data: Json<'_>, name: &str, choices: &[&str]) -> Result<usize, Error> {
    let position = member(data, name, |value| {
        let position = choices.iter().position(|choice| value.string().is_some_and(|text| text == *choice));
        position.ok_or_else(|| invalid!("{} is not one of {}", clip(value.text()), choices.join(", ")))
    });
    Ok(position?.unwrap_or(0))
}

/// A count and a period. `instead_of_zero` is the advice for a count of 0.
pub(super) fn rate(json: Json<'_>, instead_of_zero: &str) -> Result<(u32, Span), Error> {
    let parse = || {
        let text = json.string()?;
        let (most, period) = text.split_once('/').map(|(most, period)| (most.trim(), period.trim()))?;
        let period =
            if period.starts_with(|c: char| c.is_ascii_digit()) { period.into() } else { format!("1{period}") };
        Some((most.parse().ok()?, period.parse().ok()?))
    };
    match parse() {
        Some((0, _)) => Err(invalid!("it must be above 0; {instead_of_zero}")),
        Some((most, period)) if period != Span::ZERO => Ok((most, period)),
        _ => Err(invalid!("{} is not a count and a duration, such as \"100/1m\"", clip(json.text()))),
    }
}

/// `type` and `pattern`, which may not name configuration.
pub(super) fn ordinary_template(data: Json<'_>, limits: &Limits) -> Result<Template, Error> {
    let types = data.field("type").and_then(Json::string);
    let types = types.ok_or_else(|| invalid!("it needs \"type\", the type that it applies to"))?;
    let template = Template::parse(&types, data.field("pattern").map_or("{}", Json::text), limits)?;
    if template.types.0.iter().any(|choice| is_system(choice.root())) {
        return Err(invalid!("it cannot apply to types under sys"));
    }
    Ok(template)
}

pub(super) fn span<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Span>, D::Error> {
    let value = Option::<serde_json::Value>::deserialize(from)?;
    let text = value.map(|value| value.as_str().map_or_else(|| value.to_string(), String::from));
    text.map(|text| text.parse().map_err(|error: Error| serde::de::Error::custom(error.message))).transpose()
}

/// Tries each member alone first, because serde's faults do not say which one is wrong.
pub(super) fn parse_members<T: serde::de::DeserializeOwned>(data: Json<'_>) -> Result<T, Error> {
    let parse = |text: &str| {
        serde_json::from_str(text)
            .map_err(|fault| invalid!("{:.300}", fault.to_string().split(" at line ").next().unwrap_or_default()))
    };
    for (name, value) in data.members() {
        parse(&format!("{{{}:{}}}", name.text(), value.text())).map_err(|error| error.within(clip(name.text())))?;
    }
    parse(data.text())
}

pub(super) fn only_members(data: Json<'_>, known: &[&str]) -> Result<(), Error> {
    match data.members().find(|(name, _)| name.string().is_none_or(|name| !known.contains(&&*name))) {
        Some((name, _)) => Err(invalid!("it has no member {}; it takes {}", clip(name.text()), known.join(", "))),
        None => Ok(()),
    }
}
