//! The writes of a rule, a schedule or an action, in which strings such as `"$.room"` stand for parts of their cause.

use std::cell::{Cell, RefCell};

use crate::call::Call;
use crate::error::{Error, clip, invalid};
use crate::identity::Identity;
use crate::json::Json;
use crate::limits::{Limits, at_most};
use crate::operation::Op;
use crate::parameter::Kind;
use crate::parse::Parser;
use crate::path::Path;
use crate::request::Write;
use crate::type_name::is_system;

/// What `"$.…"` and `"$entry.…"` look into.
#[derive(Clone, Copy)]
pub struct Cause<'a> {
    pub data: Json<'a>,
    /// Without it, `"$entry…"` is plain text.
    pub entry: Option<Json<'a>>,
    pub writer: Option<&'a Identity>,
}

/// One write, with its gaps unfilled.
#[derive(Debug)]
pub struct Form(Box<str>);

/// A place in a write that its cause's data fills.
pub struct Gap {
    /// The member of the write that it is in.
    pub member: String,
    pub path: Path,
}

/// Gives the part that a path names; `true` is for a part of the entry.
type Find<'f, 'a> = &'f dyn Fn(bool, &Path, &str) -> Result<Json<'a>, Error>;

impl Form {
    /// Reads the member `write`.
    pub fn parse_list(writes: Json<'_>, may_be_empty: bool) -> Result<Vec<Form>, Error> {
        if !writes.is_array() || !writes.elements().all(Json::is_object) || (!may_be_empty && writes.text() == "[]") {
            return Err(invalid!(r#""write" must be a list of what to write, such as [{{"type":"job","data":{{}}}}]"#));
        }
        Ok(writes.elements().map(|write| Form(write.text().into())).collect())
    }

    /// The members of the write, as a JSON object.
    fn fill(&self, cause: Cause<'_>, limits: &Limits) -> Result<String, Error> {
        let find = |is_of_entry, path: &Path, text: &str| match cause.entry.filter(|_| is_of_entry) {
            // Most of an entry's members appear only when set, which is no fault of the rule.
            Some(entry) => Ok(path.find(entry).unwrap_or(Json::new("null"))),
            None => path.find(cause.data).ok_or_else(|| invalid!("the data has nothing at {}", clip(text))),
        };
        let mut filled = String::new();
        fill(Json::new(&self.0), &find, cause.entry.is_some(), limits, &mut filled).map(|()| filled)
    }

    pub fn write(&self, cause: Cause<'_>, limits: &Limits) -> Result<Write, Error> {
        to_write(Json::new(&self.fill(cause, limits)?).members(), cause.writer, limits)
    }

    /// The write as a step of `atomic`, for a cause that comes from outside the space.
    pub fn step(&self, cause: Cause<'_>, limits: &Limits) -> Result<String, Error> {
        let (filled, mut step) = (self.fill(cause, limits)?, String::from(r#"{"op":"write""#));
        for (name, value) in Json::new(&filled).members() {
            step.extend([",", name.text(), ":", number_as_text(name, value).as_deref().unwrap_or(value.text())]);
        }
        Ok(step + "}")
    }

    /// In order, up to any path that is malformed.
    pub fn gaps(&self) -> Vec<Gap> {
        let gaps = RefCell::new(Vec::new());
        for (name, value) in Json::new(&self.0).members() {
            let note = |_, path: &Path, _: &str| {
                gaps.borrow_mut().push(Gap { member: name.string().unwrap_or_default().into(), path: path.clone() });
                Ok(Json::new("null"))
            };
            let limits = Limits { entry: usize::MAX, ..Limits::default() };
            _ = fill(value, &note, false, &limits, &mut String::new());
        }
        gaps.into_inner()
    }

    /// Checks all that does not depend on the cause.
    pub fn rehearse(&self, has_entry: bool, limits: &Limits) -> Result<(), Error> {
        let mut members = Vec::new();
        for (name, value) in Json::new(&self.0).members() {
            let depends = Cell::new(false);
            let stand_in = |_, _: &Path, _: &str| {
                depends.set(true);
                Ok(Json::new("null"))
            };
            fill(value, &stand_in, has_entry, limits, &mut String::new())?;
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
}

fn to_write<'a>(
    members: impl Iterator<Item = (Json<'a>, Json<'a>)>,
    writer: Option<&Identity>,
    limits: &Limits,
) -> Result<Write, Error> {
    let members: Vec<_> = members.map(|(name, value)| (name, value, number_as_text(name, value))).collect();
    let members = members.iter().map(|(name, value, quoted)| (*name, quoted.as_deref().map_or(*value, Json::new)));
    let write = Parser::new(*limits).configured_write(&Call::from_members(Op::Write, "", members)?, writer)?;
    if is_system(write.entry.type_name()) {
        return Err(invalid!("a rule, a schedule or an action cannot write {}", write.entry.type_name()));
    }
    Ok(write)
}

/// A number in the data is a natural key or lane.
fn number_as_text(name: Json<'_>, value: Json<'_>) -> Option<String> {
    let mut texts = Op::Write.describe().options().filter(|param| param.kind() == Kind::Text);
    let is_due = value.is_number() && texts.any(|param| name.string().is_some_and(|name| name == param.name()));
    is_due.then(|| format!("\"{}\"", value.text()))
}

/// Copies `form`, putting a part of the cause in place of each path. `"$$.text"` is the text `$.text`.
fn fill(form: Json<'_>, find: Find<'_, '_>, has_entry: bool, limits: &Limits, out: &mut String) -> Result<(), Error> {
    let root_of = |text: &str| {
        let starts =
            |root: &&str| text.strip_prefix(*root).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        ["$", "$entry"].into_iter().take(1 + usize::from(has_entry)).find(starts)
    };
    match form.string() {
        Some(text) if let Some(root) = root_of(&text) => {
            let path = Path::parse(root, &text)
                .ok_or_else(|| invalid!("{:?} is not a path such as $.room.name", clip(&text)))?;
            out.push_str(find(root != "$", &path, &text)?.text());
            at_most("the size in bytes", out.len(), limits.entry.saturating_mul(2), "--max-entry")?;
        }
        Some(text) if text.strip_prefix('$').and_then(root_of).is_some() => {
            out.push_str(&serde_json::Value::from(&text[1..]).to_string())
        }
        _ if form.is_object() || form.is_array() => {
            let (open, close) = if form.is_object() { ('{', '}') } else { ('[', ']') };
            let members = form.members().map(|(name, value)| (Some(name), value));
            out.push(open);
            for (position, (name, value)) in members.chain(form.elements().map(|value| (None, value))).enumerate() {
                out.extend((position > 0).then_some(','));
                out.extend(name.into_iter().flat_map(|name| [name.text(), ":"]));
                fill(value, find, has_entry, limits, out)?;
            }
            out.push(close);
        }
        _ => out.push_str(form.text()),
    }
    Ok(())
}
