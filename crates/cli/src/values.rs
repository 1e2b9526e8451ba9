//! Values on the command line: JSON, `@file`, `-` for standard input, or `name=value` pairs.

use std::fs::File;
use std::io::{self, IsTerminal, Read};

use serde::de::IgnoredAny;
use tupled_engine::error::{Error, Exceeded, clip};
use tupled_engine::json::{self, Json};
use tupled_engine::time::Span;

use crate::failure::{Failure, Outcome};
use crate::{output, text};

/// Stops `@/dev/zero` from filling memory. It is well above what a server takes by default.
const LONGEST_FILE: u64 = 1 << 30;

/// Compact JSON from the words given for `name`. No words make `{}`.
pub fn json(name: &str, words: &[String]) -> Outcome<String> {
    let text = match words {
        [word] if word == "-" || word.starts_with('@') => text(name, word)?,
        [word] if !is_pair(word) => word.clone(),
        pairs => object(pairs).map_err(|failure| failure.within(name))?,
    };
    match json::compact(text.as_bytes(), json::DEEPEST) {
        Ok(compact) => Ok(compact.into_owned()),
        Err(mut error) => {
            if matches!(words, [word] if *word == text && !word.trim_start().starts_with(['{', '['])) {
                error.message += ". Give JSON, name=value pairs, @file, or - for standard input";
            }
            Err(error.within(name).into())
        }
    }
}

/// One array from an option that may be repeated, each time with a value or an array of them.
pub fn array(name: &str, words: &[String]) -> Outcome<String> {
    let mut all = Vec::new();
    for word in words {
        let given = json(name, std::slice::from_ref(word))?;
        let given = Json::new(&given);
        let each = if given.is_array() { given.elements().collect() } else { vec![given] };
        all.extend(each.into_iter().map(|value| value.text().to_owned()));
    }
    Ok(format!("[{}]", all.join(",")))
}

/// The word itself, or the text of the file that it names.
pub fn text(name: &str, word: &str) -> Outcome<String> {
    let is_turtle =
        word.split_once(char::is_whitespace).is_some_and(|(first, _)| ["@prefix", "@base"].contains(&first));
    let (source, bytes) = match word.strip_prefix('@') {
        Some(path) if !is_turtle => (path, File::open(path).and_then(read_text)),
        None if word == "-" => {
            if io::stdin().is_terminal() {
                output::hint(&format!("type the {name}, then Ctrl-D"));
            }
            ("standard input", read_text(io::stdin()))
        }
        _ => return Ok(word.to_owned()),
    };
    let bytes = bytes.map_err(|error| Failure::invalid(format!("{name}: cannot read {source}: {error}")))?;
    if bytes.len() as u64 >= LONGEST_FILE {
        return Err(Error::limit(Exceeded::Size, format!("{name}: {source} is over 1 GiB")).into());
    }
    let text = str::from_utf8(&bytes).map_err(|fault| {
        Failure::invalid(format!(
            "{name}: {source} is not UTF-8, at byte {}; save it as UTF-8",
            fault.valid_up_to() + 1
        ))
    })?;
    Ok(text.trim_start_matches('\u{FEFF}').to_owned())
}

fn read_text(from: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    text::copy_as_utf8(from.take(LONGEST_FILE), &mut bytes).map(|()| bytes)
}

/// For clap: refuses a bad duration before anything is sent.
pub fn duration(word: &str) -> Result<Span, String> {
    word.parse().map_err(|error: Error| error.message)
}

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

fn is_pair(word: &str) -> bool {
    word.contains('=') && !word.trim_start().starts_with(['{', '[', '"', '\''])
}

enum Node {
    Value(String),
    Object(Vec<(String, Node)>),
}

impl Node {
    /// False if the place is taken.
    fn insert(&mut self, path: &[&str], value: String) -> bool {
        let (Node::Object(members), [name, rest @ ..]) = (self, path) else { return false };
        if let Some((_, known)) = members.iter_mut().find(|(known, _)| known == name) {
            return known.insert(rest, value);
        }
        let wrap = |inner, name: &&str| Node::Object(vec![(name.to_string(), inner)]);
        members.push((name.to_string(), rest.iter().rfold(Node::Value(value), wrap)));
        true
    }

    fn into_json(self) -> String {
        match self {
            Node::Value(text) => text,
            Node::Object(nodes) => members(nodes.into_iter().map(|(name, node)| (name, node.into_json()))),
        }
    }
}

fn object(pairs: &[String]) -> Outcome<String> {
    let mut root = Node::Object(Vec::new());
    for pair in pairs {
        let refuse = |mend: &str| Err(Failure::invalid(format!("{:?} {mend}", clip(pair))));
        let Some((name, value)) = pair.split_once('=').filter(|_| is_pair(pair)) else {
            return refuse("is not a name=value pair; put JSON, or a value with spaces, in single quotes");
        };
        let path: Vec<_> = name.split('.').collect();
        if name.ends_with(['<', '>', '!']) {
            return refuse(r#"is not a name=value pair; compare with an operator, as in n='{"$gte":4}'"#);
        }
        if path.contains(&"") || path.len() > json::DEEPEST {
            return refuse("needs a name before its =, such as w or size.w");
        }
        let value = if serde_json::from_str::<IgnoredAny>(value).is_ok() { value.to_owned() } else { quoted(value) };
        if !root.insert(&path, value) {
            return refuse("sets a field that an earlier pair has set");
        }
    }
    Ok(root.into_json())
}
