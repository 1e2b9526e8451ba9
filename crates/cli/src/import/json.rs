//! Turns JSON values into `write` steps.

use tupled_engine::error::clip;
use tupled_engine::json::Json;
use tupled_engine::request::checked_name;
use tupled_engine::type_name::check_type_name;

use super::batches::{Step, Steps};
use super::options::WriteOptions;
use super::records::Records;
use super::source::Source;
use crate::failure::{Failure, Outcome};
use crate::values::{self, quoted};

pub fn steps(
    source: &Source,
    type_name: Option<&str>,
    key_field: Option<&str>,
    options: &WriteOptions,
) -> Outcome<Steps> {
    type_name.map(check_type_name).transpose()?;
    let (type_name, key_field, options) = (type_name.map(quoted), key_field.map(str::to_owned), options.members()?);
    let mut records = Records::new(source).map_err(|failure| failure.within(&source.name))?;
    Ok(Box::new(std::iter::from_fn(move || records.next().transpose()).map(move |record| {
        let record = record?;
        let value = Json::new(&record.text);
        let members = match &type_name {
            Some(type_name) => new_entry(type_name, value, key_field.as_deref()),
            None => whole_entry(value),
        };
        let members = members.map_err(|failure| failure.within(format_args!("line {}", record.line)))?;
        let text = format!(r#"{{"op":"write",{members}{options}}}"#);
        Ok(Step { text, line: record.line, depth: record.depth, end: record.end })
    })))
}

fn new_entry(quoted_type: &str, data: Json<'_>, key_field: Option<&str>) -> Outcome<String> {
    let key = key_field.map(|name| key(data, name)).transpose()?.map(|key| format!(r#","key":{key}"#));
    Ok(format!(r#""type":{quoted_type},"data":{}{}"#, data.text(), key.unwrap_or_default()))
}

/// As a JSON string.
fn key(data: Json<'_>, name: &str) -> Outcome<String> {
    let inside = |value: Json<'_>, part: &str| -> Option<usize> { value.is_array().then(|| part.parse().ok())? };
    let by_path = || {
        name.split('.').try_fold(data, |value, part| match inside(value, part) {
            Some(position) => value.elements().nth(position),
            None => value.field(part),
        })
    };
    let key = match data.field(name).or_else(by_path) {
        Some(key) if key.is_string() => Ok(key.text().to_owned()),
        Some(key) if key.is_number() => Ok(quoted(key.text())),
        Some(other) => Err(Failure::invalid(format!("the key {name} is {}, not text or a number", clip(other.text())))),
        None => Err(Failure::invalid(format!("the entry has no field {name} to be its key"))),
    }?;
    checked_name(&values::plain(Json::new(&key))).map_err(|error| error.within(format_args!("the key {name}")))?;
    Ok(key)
}

fn whole_entry(entry: Json<'_>) -> Outcome<String> {
    let (Some(type_name), Some(data)) = (entry.field("type").filter(|name| name.is_string()), entry.field("data"))
    else {
        return Err(Failure::invalid(
            r#"this is not an exported entry with "type" and "data"; for plain data, add --type"#,
        ));
    };
    check_type_name(&values::plain(type_name))?;
    if !data.is_object() && !data.is_array() {
        return Err(Failure::invalid(r#""data" must be an object or an array; for plain data, add --type"#));
    }
    let (content, used): (_, &[_]) = match (entry.field("rdf"), entry.field("graph")) {
        (Some(rdf), Some(graph)) => (
            format!(r#"{},"format":"ntriples","graph":{}"#, rdf.text(), graph.text()),
            &["type", "data", "rdf", "graph"],
        ),
        _ => (data.text().to_owned(), &["type", "data"]),
    };
    let rest = entry.members().map(|(name, value)| (values::plain(name), value.text()));
    let rest = values::members(rest.filter(|(name, _)| !used.contains(&name.as_str())));
    Ok(format!(r#""type":{},"data":{content},"imported":{rest}"#, type_name.text()))
}
