//! Options that were put in the pattern, as in `count job state=dead`.
//!
//! Data may well have a field called `state` or `key`, so the entries in the space decide which was meant.

use tupled_model::call::Call;
use tupled_model::error::clip;
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::{Kind, Param};
use tupled_model::time::Span;

use crate::connection::Link;
use crate::failure::{Failure, Outcome};
use crate::values::{members, plain, quoted};

/// Refuses a field of the pattern that reads as one of `options` and that no entry has. Where the space cannot tell
/// and the call may wait in vain, it gives a warning. `spell` says how to give an option its value.
pub async fn check(
    link: &Link,
    call: &Call<'static>,
    options: impl Iterator<Item = (&'static str, Kind)>,
    spell: impl Fn(&str, &str) -> String,
) -> Outcome<Option<String>> {
    let (options, mut doubt) = (Vec::from_iter(options), None);
    let fields = Json::new(call.get(Param::Pattern).unwrap_or("{}")).members();
    for (field, value) in Vec::from_iter(fields.map(|(field, value)| (plain(field), value))) {
        let named = options.iter().find(|(name, _)| *name == field.replace('-', "_"));
        let Some(&(name, kind)) = named.filter(|&&(name, kind)| suits(name, kind, value)) else { continue };
        let those = |have_it: bool| {
            let test = members([(&field, members([("$exists", have_it.to_string())]))]);
            Call::new(Op::List, "").with(Param::Pattern, test)
        };
        match any(link, call, those(true)).await {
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
        if kind == Kind::Duration || any(link, call, as_option).await == Some(true) {
            return Err(Failure::invalid(message));
        }
        // Nobody waits for an id that has yet to be given out.
        if name != Param::Id.name() && (call.op.may_not_match() || call.op == Op::Follow) {
            doubt = Some(message);
        }
    }
    Ok(doubt)
}

/// How the command line spells an option.
pub fn as_flag(name: &str, value: &str) -> String {
    let flag = format!("--{}", name.replace('_', "-"));
    if value == "true" { flag } else { format!("{flag} {value}") }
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

/// Whether the listing has an entry of the call's types, if the server will say.
async fn any(link: &Link, call: &Call<'static>, mut list: Call<'static>) -> Option<bool> {
    list.set(Param::Limit, "1");
    for param in [Param::Type, Param::Scope] {
        if let Some(value) = call.get(param) {
            list.set(param, value.to_owned());
        }
    }
    let page = link.ask(list).await.ok()?;
    Some(Json::new(&page).field("entries")?.elements().next().is_some())
}
