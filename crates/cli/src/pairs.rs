//! JSON objects spelled as `name=value` pairs.

use serde::de::IgnoredAny;
use tupled_model::error::{Code, Error, clip};
use tupled_model::json;
use tupled_model::json::text::quoted;
use tupled_model::slips::{comparison, number};

pub fn is_pair(word: &str) -> bool {
    word.contains('=') && !word.trim_start().starts_with(['{', '[', '"', '\''])
}

pub fn object(pairs: &[String]) -> Result<String, Error> {
    let mut root = Node::Object(Vec::new());
    for pair in pairs {
        let Some((name, value)) = pair.split_once('=').filter(|_| is_pair(pair)) else {
            return refuse(pair, "is not a name=value pair; put JSON, or a value with spaces, in single quotes");
        };
        if let Some(field) = name.strip_suffix(['<', '>', '!', '~'])
            && let Some((operator, operand)) = comparison(&pair[field.len()..])
        {
            return refuse(pair, &format!("is not a name=value pair; {}", to_compare(field, operator, operand)));
        }
        if name.ends_with(['+', ':', ' ']) {
            return refuse(pair, "is not a name=value pair; nothing comes between the name and its =");
        }
        let path: Vec<_> = name.split('.').collect();
        if path.contains(&"") || path.len() > json::DEEPEST {
            return refuse(pair, "needs a name before its =, such as w or size.w");
        }
        if !root.insert(&path, value_json(value)) {
            return refuse(pair, "sets a field that an earlier pair has set");
        }
    }
    Ok(root.into_json())
}

/// In a pattern, a value that is text only by a slip would match nothing, and give no sign of why.
pub fn check_test(pair: &str) -> Result<(), Error> {
    let Some((name, value)) = pair.split_once('=').filter(|(_, value)| !is_json(value)) else { return Ok(()) };
    let encloses = |open, close| value.starts_with(open) && value.ends_with(close);
    // The = is part of the sign in w=>640, and not in w=>=640.
    let whole_sign = comparison(value).filter(|(operator, _)| !["$lt", "$gt"].contains(operator));
    let mend = match whole_sign.or_else(|| comparison(&pair[name.len()..])) {
        // Such as an IRI or a mail's id.
        _ if encloses('<', '>') => return Ok(()),
        _ if value.is_empty() => "has no value, as from a variable that is not set, or a > that the shell took".into(),
        Some((_, "")) => return Ok(()),
        Some((operator, operand)) => format!("is not a comparison; {}", to_compare(name, operator, operand)),
        None if value.starts_with('{') || encloses('[', ']') => {
            "is not JSON; put it in single quotes, with double quotes around names and text, and 0.5 for .5".into()
        }
        None if let Some(number) = number(value) => format!("is not a JSON number; write {name}={number}"),
        None => return Ok(()),
    };
    refuse(pair, &format!("{mend}. For that very text, write {name}='{}'", quoted(clip(value))))
}

fn to_compare(name: &str, operator: &str, operand: &str) -> String {
    let (name, operand) = (name.trim(), clip(operand));
    match (operator, number(operand)) {
        ("$eq", number) => format!("write {name}={}", number.as_deref().unwrap_or(operand)),
        (_, number) => format!(r#"write {name}='{{"{operator}":{}}}'"#, number.unwrap_or_else(|| value_json(operand))),
    }
}

fn refuse<T>(pair: &str, fault: &str) -> Result<T, Error> {
    Err(Error::new(Code::Invalid, format!("{:?} {fault}", clip(pair))))
}

fn is_json(value: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(value).is_ok()
}

fn value_json(value: &str) -> String {
    if is_json(value) { value.to_owned() } else { quoted(value) }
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
            Node::Object(nodes) => {
                let members = nodes.into_iter().map(|(name, node)| format!("{}:{}", quoted(&name), node.into_json()));
                format!("{{{}}}", members.collect::<Vec<_>>().join(","))
            }
        }
    }
}
