//! What a caller sends to an action, as the JSON that `"$.…"` looks into. Only a JSON body has values other than text.

use std::collections::HashSet;
use std::convert::Infallible;

use serde_json::Value;
use tupled_model::error::{Error, clip, invalid};
use tupled_model::json::text::{members, quoted};
use tupled_model::json::{self, Json, merge_patch};
use tupled_model::path::Path;

use crate::http::form::form_pairs;

/// A field of the query takes the place of one of that name in the body.
pub(super) async fn gather(query: &str, media_type: &str, body: Vec<u8>) -> Result<String, Error> {
    let (query, body) = (of_query(query)?, of_body(media_type, body).await?);
    if query == "{}" {
        return Ok(body);
    }
    let (query, body) = (Json::new(&query), Json::new(&body));
    if !body.is_object() {
        return Err(invalid!("the body is not a JSON object, so the query's fields cannot join it; send only one"));
    }
    let named: HashSet<_> = query.members().map(|(name, _)| name.string()).collect();
    let members = query.members().chain(body.members().filter(|(name, _)| !named.contains(&name.string())));
    Ok(object(members.map(|(name, value)| format!("{}:{}", name.text(), value.text()))))
}

/// A form and a query cannot nest, so `"$.room.name"` is their field `room.name`.
pub(super) fn flat_name(path: &Path) -> String {
    path.steps().join(".")
}

/// Moves each text that has the [`flat_name`] of one of the paths to where that path looks for it.
pub(super) fn nested(fields: String, paths: &[Path]) -> String {
    paths.iter().filter(|path| (2..json::DEEPEST).contains(&path.steps().len())).fold(fields, |fields, path| {
        let name = flat_name(path);
        let Some(text) = Json::new(&fields).field(&name).filter(|value| value.is_string()) else { return fields };
        let inside =
            path.steps()[1..].iter().rev().fold(text.text().to_owned(), |inner, step| members([(step, inner)]));
        let patch = format!("{{{}:null,{}:{inside}}}", quoted(&name), quoted(&path.steps()[0]));
        let mut moved = String::new();
        merge_patch(Json::new(&fields), Json::new(&patch), &mut moved);
        moved
    })
}

pub(super) fn of_query(query: &str) -> Result<String, Error> {
    of_texts(form_pairs(query.as_bytes()).collect::<Result<_, _>>()?)
}

async fn of_body(media_type: &str, body: Vec<u8>) -> Result<String, Error> {
    if let Ok(boundary) = multer::parse_boundary(media_type) {
        let texts = multipart_texts(boundary, body).await;
        return of_texts(texts.map_err(|fault| invalid!("the body is not multipart/form-data: {fault}"))?);
    }
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
    // `curl -d` calls JSON a form, and a browser's `fetch` calls it text.
    let is_json = match body.trim_ascii().first() {
        Some(first) => b"{[".contains(first) || media_type.to_ascii_lowercase().contains("json"),
        None => return Ok("{}".into()),
    };
    if is_json {
        return json::compact(body, json::DEEPEST).map(String::from).map_err(|error| error.within("the body"));
    }
    of_texts(form_pairs(body).collect::<Result<_, _>>()?)
}

/// Files are not fields, and are passed over.
async fn multipart_texts(boundary: String, body: Vec<u8>) -> multer::Result<Vec<(String, String)>> {
    let mut form = multer::Multipart::new(futures_util::stream::iter([Ok::<_, Infallible>(body)]), boundary);
    let mut texts = Vec::new();
    while let Some(part) = form.next_field().await? {
        if let Some(name) = part.name().filter(|_| part.file_name().is_none()).map(String::from) {
            texts.push((name, part.text().await?));
        }
    }
    Ok(texts)
}

fn of_texts(texts: Vec<(String, String)>) -> Result<String, Error> {
    let mut seen = HashSet::new();
    if let Some((name, _)) = texts.iter().find(|(name, _)| !seen.insert(name.as_str())) {
        return Err(invalid!("the field {:?} is given twice; to send a list, use JSON", clip(name)));
    }
    Ok(object(texts.into_iter().map(|(name, text)| format!("{}:{}", Value::from(name), Value::from(text)))))
}

fn object(members: impl Iterator<Item = String>) -> String {
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}
