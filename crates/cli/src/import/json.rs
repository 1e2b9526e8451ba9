//! Turns JSON values into `write` steps.

use tupled_model::error::clip;
use tupled_model::json::Json;
use tupled_model::limits::check_name;
use tupled_model::type_name::check_type_name;

use super::options::WriteOptions;
use super::records::Record;
use super::step::{Step, Steps, Ties};
use crate::failure::{Failure, Outcome};
use crate::values::{self, quoted};

/// What a whole entry may have. Some are shown only by `show`, `list` or `claim`.
pub const MEMBERS: [&str; 44] = [
    "id",
    "type",
    "data",
    "state",
    "version",
    "written_at",
    "key",
    "priority",
    "lane",
    "ready_at",
    "expires_at",
    "attempts",
    "max_attempts",
    "error",
    "from",
    "to",
    "holder",
    "lease_until",
    "origin",
    "space",
    "graph",
    "rdf",
    "record_ttl",
    "time_limit",
    "backoff",
    "meta",
    "on_conflict",
    "needs",
    "on_failure",
    "content_type",
    "body",
    "body_size",
    "started_at",
    "finished_at",
    "delay",
    "default_ttl",
    "progress",
    "errors",
    "result",
    "moved_to",
    "inputs",
    "outstanding",
    "claim",
    "fence",
];

/// Enough for the type and the key of most steps.
const ROOM_FOR_NAMES: usize = 64;

pub fn steps(
    records: impl Iterator<Item = Outcome<Record>> + Send + 'static,
    type_name: Option<&str>,
    key_field: Option<&str>,
    options: &WriteOptions,
) -> Outcome<Steps> {
    type_name.map(check_type_name).transpose()?;
    let (type_name, key_field, options) = (type_name.map(quoted), key_field.map(str::to_owned), options.members()?);
    let start = format!(r#"{{"op":"write"{options},"#);
    Ok(Box::new(records.map(move |record| {
        let record = record?;
        let value = Json::new(&record.text);
        let mut text = String::with_capacity(start.len() + record.text.len() + ROOM_FOR_NAMES);
        text += &start;
        match &type_name {
            Some(type_name) => new_entry(&mut text, type_name, value, key_field.as_deref()),
            None => whole_entry(value).map(|members| text += &members),
        }
        .map_err(|failure| failure.within(format_args!("line {}", record.line)))?;
        text.push('}');
        let own = |member| type_name.is_none().then(|| value.field(member)).flatten();
        let version = own("version").and_then(Json::integer).unwrap_or(1);
        let is_link = own("type").and_then(Json::string).is_some_and(|name| name == "sys.link");
        let ties = if type_name.is_none() { Ties::of(value) } else { Ok(Ties::default()) };
        let ties = ties.map_err(|failure| failure.within(format_args!("line {}", record.line)))?;
        Ok(Step { text, line: record.line, depth: record.depth, version, is_link, ties })
    })))
}

fn new_entry(step: &mut String, quoted_type: &str, data: Json<'_>, key_field: Option<&str>) -> Outcome {
    step.extend([r#""type":"#, quoted_type, r#","data":"#, data.text()]);
    if let Some(name) = key_field {
        step.extend([r#","key":"#, &key(data, name)?]);
    }
    Ok(())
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
    check_name(&values::plain(Json::new(&key))).map_err(|error| error.within(format_args!("the key {name}")))?;
    Ok(key)
}

/// Without its [`Ties`], and with `imported` last.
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
    if let Some(unknown) = entry.members().map(|(name, _)| values::plain(name)).find(|name| !MEMBERS.contains(&&**name))
    {
        return Err(Failure::invalid(format!(
            r#"an exported entry has no member {:?}; put it inside "data" or remove it, or for plain data add --type"#,
            clip(&unknown)
        )));
    }
    let (content, used): (_, &[_]) = match (entry.field("rdf"), entry.field("graph")) {
        (Some(rdf), Some(graph)) => (
            format!(r#"{},"format":"ntriples","graph":{}"#, rdf.text(), graph.text()),
            &["type", "data", "rdf", "graph"],
        ),
        (None, None) => (data.text().to_owned(), &["type", "data"]),
        _ => return Err(Failure::invalid(r#"an exported graph has both "graph" and "rdf""#)),
    };
    let rest = entry.members().map(|(name, value)| (values::plain(name), value.text()));
    let rest =
        values::members(rest.filter(|(name, _)| {
            !used.iter().chain(&["needs", "inputs", "outstanding", "space"]).any(|used| used == name)
        }));
    Ok(format!(r#""type":{},"data":{content},"imported":{rest}"#, type_name.text()))
}
