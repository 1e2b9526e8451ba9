//! A rule: what else to write when a matching entry is written.

use arcstr::ArcStr;

use super::members::only_members;
use tupled_model::call::Call;
use tupled_model::entry::Entry;
use tupled_model::error::{Error, clip, invalid};
use tupled_model::identity::Identity;
use tupled_model::json::Json;
use tupled_model::limits::{Limits, at_most};
use tupled_model::operation::Op;
use tupled_model::parameter::Kind;
use tupled_model::parse::Parser;
use tupled_model::path::Path;
use tupled_model::request::Write;
use tupled_model::template::Template;
use tupled_model::type_name::is_system;

#[derive(Debug)]
pub(crate) struct Rule {
    pub name: ArcStr,
    pub template: Template,
    pub consume: bool,
    outputs: Vec<Box<str>>,
}

impl Rule {
    pub(super) fn parse(name: &str, data: Json<'_>, limits: &Limits) -> Result<Rule, Error> {
        only_members(data, &["type", "pattern", "consume", "write"])?;
        let types = data
            .field("type")
            .and_then(Json::string)
            .ok_or_else(|| invalid!("it needs \"type\", the type that fires it"))?;
        let template = Template::parse(&types, data.field("pattern").map_or("{}", Json::text), limits)?;
        if template.types.0.iter().any(|choice| is_system(choice.root())) {
            return Err(invalid!("a rule cannot fire on types under sys"));
        }
        let consume = data
            .field("consume")
            .map_or(Some(false), Json::boolean)
            .ok_or_else(|| invalid!("consume must be true or false"))?;
        let writes = data.field("write").unwrap_or(Json::new("[]"));
        if !writes.is_array() || !writes.elements().all(Json::is_object) || (!consume && writes.text() == "[]") {
            return Err(invalid!(
                r#""write" must be a list of what to write, such as [{{"type":"lamp","data":{{"on":"$.on"}}}}]"#
            ));
        }
        Ok(Rule {
            name: name.into(),
            template,
            consume,
            outputs: writes.elements().map(|write| write.text().into()).collect(),
        })
    }

    pub(super) fn rehearse(&self, limits: &Limits) -> Result<(), Error> {
        (1..).zip(&self.outputs).try_for_each(|(position, write)| {
            rehearse(Json::new(write), limits).map_err(|error| error.within(format_args!("write {position}")))
        })
    }

    /// The writes that `entry` causes, made one at a time.
    pub fn outputs<'a>(&'a self, entry: &'a Entry, limits: Limits) -> impl Iterator<Item = Result<Write, Error>> + 'a {
        let data = Json::new(entry.data());
        self.outputs.iter().map(move |output| {
            let find = |path: &Path, text: &str| {
                path.find(data).ok_or_else(|| invalid!("the data has nothing at {}", clip(text)))
            };
            let mut filled = String::new();
            fill(Json::new(output), &find, &limits, &mut filled)?;
            to_write(Json::new(&filled).members(), entry.labels().from.as_ref(), &limits)
        })
    }
}

/// Checks all of a write that does not depend on the data.
fn rehearse(write: Json<'_>, limits: &Limits) -> Result<(), Error> {
    let mut members = Vec::new();
    for (name, value) in write.members() {
        let depends = std::cell::Cell::new(false);
        let stand_in = |_: &Path, _: &str| {
            depends.set(true);
            Ok(Json::new("null"))
        };
        fill(value, &stand_in, limits, &mut String::new())?;
        let value = match name.string().as_deref() {
            _ if !depends.get() => value,
            Some("type" | "key") => Json::new("\"any\""),
            Some("data") => Json::new("{}"),
            _ => Json::new("null"),
        };
        members.push((name, value));
    }
    to_write(members.into_iter(), None, limits).map(drop)
}

fn to_write<'a>(
    members: impl Iterator<Item = (Json<'a>, Json<'a>)>,
    writer: Option<&Identity>,
    limits: &Limits,
) -> Result<Write, Error> {
    // A number in the data is a natural key or lane.
    let is_text = |name: Json<'_>| {
        Op::Write
            .describe()
            .options()
            .any(|param| param.kind() == Kind::Text && name.string().is_some_and(|name| name == param.name()))
    };
    let members: Vec<_> = members
        .map(|(name, value)| {
            (name, value, (value.is_number() && is_text(name)).then(|| format!("\"{}\"", value.text())))
        })
        .collect();
    let members = members.iter().map(|(name, value, quoted)| (*name, quoted.as_deref().map_or(*value, Json::new)));
    let write = Parser::new(*limits).configured_write(&Call::from_members(Op::Write, "", members)?, writer)?;
    if is_system(write.entry.type_name()) {
        return Err(invalid!("a rule cannot write {}", write.entry.type_name()));
    }
    Ok(write)
}

/// Copies `form`, putting a part of the data in place of each `"$"` and `"$.path"`. `"$$.text"` is the text `$.text`.
fn fill<'a>(
    form: Json<'_>,
    find: &impl Fn(&Path, &str) -> Result<Json<'a>, Error>,
    limits: &Limits,
    out: &mut String,
) -> Result<(), Error> {
    let is_path = |text: &str| text == "$" || text.starts_with("$.") || text.starts_with("$[");
    match form.string() {
        Some(text) if is_path(&text) => {
            let path = Path::parse("$", &text)
                .ok_or_else(|| invalid!("{:?} is not a path such as $.room.name", clip(&text)))?;
            out.push_str(find(&path, &text)?.text());
            at_most("the size in bytes", out.len(), limits.entry.saturating_mul(2), "--max-entry")?;
        }
        Some(text) if text.strip_prefix('$').is_some_and(is_path) => {
            out.push_str(&serde_json::Value::from(&text[1..]).to_string())
        }
        _ if form.is_object() || form.is_array() => {
            let (open, close) = if form.is_object() { ('{', '}') } else { ('[', ']') };
            let members = form.members().map(|(name, value)| (Some(name), value));
            out.push(open);
            for (position, (name, value)) in members.chain(form.elements().map(|value| (None, value))).enumerate() {
                out.extend((position > 0).then_some(','));
                out.extend(name.into_iter().flat_map(|name| [name.text(), ":"]));
                fill(value, find, limits, out)?;
            }
            out.push(close);
        }
        _ => out.push_str(form.text()),
    }
    Ok(())
}
