//! A first look at a client's message, which wraps a tool call's arguments in a string.
//!
//! rmcp parses arguments into a tree, which would round long numbers, sort keys and hide duplicates.

use std::collections::BTreeMap;

use rmcp::model::CallToolRequestParams;
use serde_json::value::RawValue;
use tupled_model::json::text::{members, quoted};

pub const CALL: &str = "tools/call";

const WRAPPER: &str = "text";

type Members<'a> = BTreeMap<String, &'a str>;

/// It is empty if the text is no message, which is for rmcp to say.
#[derive(Default)]
pub struct Message<'a> {
    pub method: String,
    members: Members<'a>,
    params: Members<'a>,
}

impl<'a> Message<'a> {
    pub fn read(bytes: &'a [u8]) -> Message<'a> {
        let read = || {
            let members = split(str::from_utf8(bytes).ok()?.trim_start_matches('\u{FEFF}'))?;
            let method = serde_json::from_str(members.get("method")?).ok()?;
            Some(Message { method, params: split(members.get("params")?)?, members })
        };
        read().unwrap_or_default()
    }

    /// As JSON.
    pub fn id(&self) -> Option<&'a str> {
        self.members.get("id").copied()
    }

    /// The id, as JSON, of the request that it cancels.
    pub fn cancelled(&self) -> Option<&'a str> {
        self.params.get("requestId").copied().filter(|_| self.method == "notifications/cancelled")
    }

    /// The line to give to rmcp in its place, if it is a tool call.
    pub fn wrapped(&self) -> Option<String> {
        if self.method != CALL {
            return None;
        }
        let arguments = self.params.get("arguments").filter(|arguments| **arguments != "null").unwrap_or(&"{}");
        let params = replaced(&self.params, "arguments", &members([(WRAPPER, quoted(arguments))]));
        Some(replaced(&self.members, "params", &params) + "\n")
    }
}

/// The arguments as the client spelled them.
pub fn arguments(request: &CallToolRequestParams) -> &str {
    request.arguments.as_ref().and_then(|arguments| arguments.get(WRAPPER)?.as_str()).unwrap_or("{}")
}

fn split(object: &str) -> Option<Members<'_>> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(object).ok()?;
    Some(members.into_iter().map(|(name, value)| (name, value.get())).collect())
}

fn replaced(object: &Members<'_>, name: &str, value: &str) -> String {
    let others = object.iter().map(|(other, value)| (other.as_str(), *value)).filter(|(other, _)| *other != name);
    members(others.chain([(name, value)]))
}
