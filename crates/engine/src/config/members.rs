//! Reads the members of a `sys.*` entry's data, with refusals that name the one at fault.

use serde::Deserialize;
use tupled_model::error::{Error, clip, invalid};
use tupled_model::json::Json;
use tupled_model::time::Span;

pub(super) fn span<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Span>, D::Error> {
    let text = Option::<String>::deserialize(from)?;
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
