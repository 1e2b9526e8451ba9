//! Reading and making JSON without leaving its text, so that data passes through untouched.

use super::view::Json;

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A JSON object from names and the JSON text of their values.
pub fn members<N: AsRef<str>, V: AsRef<str>>(members: impl IntoIterator<Item = (N, V)>) -> String {
    let members = members.into_iter().map(|(name, value)| format!("{}:{}", quoted(name.as_ref()), value.as_ref()));
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}

/// A string's text, or any other value as it is spelled.
pub fn plain(value: Json<'_>) -> String {
    value.string().map_or_else(|| value.text().to_owned(), Into::into)
}

/// The [`plain`] text of a member, which is empty if there is none.
pub fn field(object: Json<'_>, name: &str) -> String {
    object.field(name).map(plain).unwrap_or_default()
}

/// The elements of a member that is an array.
pub fn elements<'a>(object: Json<'a>, name: &str) -> Vec<Json<'a>> {
    object.field(name).into_iter().flat_map(Json::elements).collect()
}
