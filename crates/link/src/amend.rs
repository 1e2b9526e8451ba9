//! What is added to a link's data as it is written, so that no write opens a link by accident.

use tupled_model::call::Call;
use tupled_model::json::{self, Json};
use tupled_model::parameter::Param;

use crate::settings::LINK;

/// An imported link is paused. One that replaces another keeps the limits that it says nothing about.
/// Both data are compact JSON.
pub fn amended(data: &str, old: Option<&str>, imported: bool) -> String {
    let (new, old) = (Json::new(data), Json::new(old.unwrap_or("{}")));
    if !new.is_object() {
        return data.into();
    }
    let same_url = new.field("url").and_then(Json::string) == old.field("url").and_then(Json::string);
    let limits = ["share", "paused"].into_iter().chain(same_url.then_some("ca_file"));
    let unsaid = limits.filter(|name| new.field(name).is_none_or(Json::is_null));
    let mut added: Vec<_> = unsaid.filter_map(|name| Some((name, old.field(name)?.text()))).collect();
    if imported {
        added.retain(|(name, _)| *name != "paused");
        added.push(("paused", "true"));
    }
    let is_added = |name: Json<'_>| added.iter().any(|(added, _)| name.string().as_deref() == Some(*added));
    let given = new.members().filter(|(name, _)| !is_added(*name));
    let given = given.map(|(name, value)| format!("{}:{}", name.text(), value.text()));
    let members: Vec<_> = given.chain(added.iter().map(|(name, value)| format!(r#""{name}":{value}"#))).collect();
    format!("{{{}}}", members.join(","))
}

/// Whether any step of an `atomic` writes a link.
pub fn steps_write_link(call: &Call<'_>) -> bool {
    // The type's name could be spelled with these.
    let escapes_ascii = |text: &str| text.split(r"\u00").skip(1).any(|rest| rest.starts_with(['2', '6', '7']));
    let steps = call.get(Param::Steps).filter(|steps| steps.contains(LINK) || escapes_ascii(steps));
    let steps = steps.and_then(|steps| json::check(steps, json::DEEPEST).ok());
    steps.is_some_and(|steps| Json::new(&steps).elements().any(writes_link))
}

/// The steps of an `atomic`, with each link [`amended`]. `stored` gives the data of the link that has a name.
pub fn amended_steps(steps: Json<'_>, stored: impl Fn(&str) -> Option<String>) -> String {
    let steps = steps.elements().map(|step| {
        if !writes_link(step) {
            return step.text().to_owned();
        }
        let imported = member(step, Param::Imported).is_some();
        let old = member(step, Param::Key).and_then(Json::string).and_then(|name| stored(&name));
        let members = step.members().map(|(name, value)| match is_named(name, Param::Data) {
            true => format!("{}:{}", name.text(), amended(value.text(), old.as_deref(), imported)),
            false => format!("{}:{}", name.text(), value.text()),
        });
        format!("{{{}}}", members.collect::<Vec<_>>().join(","))
    });
    format!("[{}]", steps.collect::<Vec<_>>().join(","))
}

fn writes_link(step: Json<'_>) -> bool {
    member(step, Param::Type).and_then(Json::string).is_some_and(|name| name == LINK)
        && step.field("op").and_then(Json::string).is_some_and(|op| op.eq_ignore_ascii_case("write"))
}

/// As the engine reads a step: in any case, and with `null` for not given.
fn member(step: Json<'_>, param: Param) -> Option<Json<'_>> {
    step.members().find(|(name, value)| is_named(*name, param) && !value.is_null()).map(|(_, value)| value)
}

fn is_named(name: Json<'_>, param: Param) -> bool {
    name.string().is_some_and(|name| name.eq_ignore_ascii_case(param.name()))
}
