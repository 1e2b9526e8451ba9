//! What is added to a link's data as it is written, so that no write opens a link by accident.

use tupled_model::error::refuse;
use tupled_model::json::Json;

use crate::error::Result;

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

/// Gives the data without its token, and the token.
pub fn without_token(data: &str) -> Result<(String, Option<String>)> {
    if !data.starts_with('{') {
        return Err(refuse!(Invalid, "its data must be an object"));
    }
    let token = Json::new(data).field("token").map(|token| {
        let token = token.string().ok_or_else(|| refuse!(Invalid, "its token must be a string"))?;
        check_token(&token).map(|()| token.into_owned())
    });
    let members = Json::new(data).members().filter(|(name, _)| name.string().as_deref() != Some("token"));
    let members: Vec<_> = members.map(|(name, value)| format!("{}:{}", name.text(), value.text())).collect();
    Ok((format!("{{{}}}", members.join(",")), token.transpose()?))
}

fn check_token(token: &str) -> Result {
    if token.len() > 4096 || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(refuse!(Invalid, "a token is one short word; use one from `tupled token add`"));
    }
    Ok(())
}
