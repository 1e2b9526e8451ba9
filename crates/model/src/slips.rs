//! What people and models put in a pattern by mistake: an option, as in `count job state=dead`, or a comparison as text.

use crate::call::Call;
use crate::error::{Error, clip, invalid};
use crate::json::text::{members, plain, quoted};
use crate::json::{self, Json};
use crate::operation::Op;
use crate::parameter::{Kind, Param};
use crate::time::Span;

/// How people spell comparisons. The longer of two that start alike is first.
const SIGNS: [(&str, &str); 10] = [
    (">=", "$gte"),
    ("=>", "$gte"),
    ("<=", "$lte"),
    ("=<", "$lte"),
    ("!=", "$ne"),
    ("<>", "$ne"),
    ("==", "$eq"),
    ("~=", "$regex"),
    (">", "$gt"),
    ("<", "$lt"),
];

/// The operator that a text starts with, and the rest.
pub fn comparison(text: &str) -> Option<(&'static str, &str)> {
    SIGNS.iter().find_map(|(sign, operator)| Some((*operator, text.strip_prefix(sign)?.trim())))
}

/// A number as JSON spells it, also from one that lacks the 0 before its point.
pub fn number(text: &str) -> Option<String> {
    let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
    let number = format!("{sign}{}{digits}", if digits.starts_with('.') { "0" } else { "" });
    (number.ends_with(|c: char| c.is_ascii_digit()) && json::check(&number, 1).is_ok()).then_some(number)
}

/// Refuses a field of the pattern that reads as one of `options` and that no entry has. Where the space cannot tell
/// and the call may wait in vain, it gives a warning. `spell` says how to give an option its value.
///
/// Data may well have a field called `state` or `key`, so it uses `ask` to let the space's entries decide.
pub async fn check<Asking: Future<Output = Result<String, Error>>>(
    ask: impl Fn(Call<'static>) -> Asking,
    call: &Call<'static>,
    options: impl Iterator<Item = (&'static str, Kind)>,
    spell: impl Fn(&str, &str) -> String,
) -> Result<Option<String>, Error> {
    let (options, mut doubt) = (Vec::from_iter(options), None);
    let fields = Json::new(call.get(Param::Pattern).unwrap_or("{}")).members();
    for (field, value) in Vec::from_iter(fields.map(|(field, value)| (plain(field), value))) {
        let named = options.iter().find(|(name, _)| *name == field.replace('-', "_"));
        let Some(&(name, kind)) = named.filter(|&&(name, kind)| suits(name, kind, value)) else { continue };
        let those = |have_it: bool| {
            let test = members([(&field, members([("$exists", have_it.to_string())]))]);
            Call::new(Op::List, "").with(Param::Pattern, test)
        };
        match any(ask(listing(call, those(true)))).await {
            Some(true) => continue,
            // The token may not look.
            None if kind != Kind::Duration => continue,
            _ => {}
        }
        let mut as_option = those(false);
        if let Some(param) = [Param::State, Param::Key, Param::Id].into_iter().find(|param| param.name() == name) {
            as_option.set(param, plain(value));
        }
        let message = format!(
            r#"the pattern asks for data with a field {field:?}, and no entry has one; for the option, give {}, and for the field, {{{}:{{"$eq":{}}}}}"#,
            spell(name, clip(&plain(value))),
            quoted(&field),
            clip(value.text()),
        );
        if kind == Kind::Duration || any(ask(listing(call, as_option))).await == Some(true) {
            return Err(invalid!("{message}"));
        }
        // Nobody waits for an id that has yet to be given out.
        if name != Param::Id.name() && (call.op.may_not_match() || call.op == Op::Follow) {
            doubt = Some(message);
        }
    }
    Ok(doubt)
}

/// Whether the option could have this value. Of those that take text, only some have values that stand out.
fn suits(name: &str, kind: Kind, value: Json<'_>) -> bool {
    let text = value.string().unwrap_or_default();
    match (kind, name) {
        (Kind::Duration, _) => text.parse::<Span>().is_ok() || value.text() == "0",
        (Kind::Integer, _) => value.integer::<u64>().is_some(),
        (Kind::Boolean, _) => value.boolean().is_some(),
        (Kind::Choice(choices), _) => choices.contains(&&*text),
        (Kind::Text, "by" | "order") => {
            ["type", "state", "oldest", "newest", "random"].contains(&&*text) || text.contains("data.")
        }
        (Kind::Text, "scope") => ["local", "all"].contains(&&*text),
        (Kind::Text, "id") => text.starts_with('e'),
        (Kind::Text, "key" | "reader") => !text.is_empty(),
        _ => false,
    }
}

/// Asks for one entry of the call's types.
fn listing(call: &Call<'static>, mut list: Call<'static>) -> Call<'static> {
    list.set(Param::Limit, "1");
    for param in [Param::Type, Param::Scope] {
        if let Some(value) = call.get(param) {
            list.set(param, value.to_owned());
        }
    }
    list
}

/// Whether the page has an entry, if the server will say.
async fn any(page: impl Future<Output = Result<String, Error>>) -> Option<bool> {
    let page = page.await.ok()?;
    Some(Json::new(&page).field("entries")?.elements().next().is_some())
}
