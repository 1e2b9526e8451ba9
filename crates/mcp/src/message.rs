//! A first look at a client's message, which keeps a tool call's arguments from rmcp.
//!
//! rmcp parses arguments into a tree, which is slow, and would round long numbers, sort keys and hide duplicates.

use rmcp::model::CallToolRequestParams;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tupled_model::error::{Error, invalid};
use tupled_model::json::text::{members, quoted};

pub const CALL: &str = "tools/call";

const WRAPPER: &str = "text";

/// It is empty if the text is no message, which is for rmcp to say.
#[derive(Default, Deserialize)]
pub struct Message<'a> {
    pub method: String,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    params: Params<'a>,
    #[serde(skip)]
    text: &'a str,
}

#[derive(Default, Deserialize)]
struct Params<'a> {
    #[serde(borrow, default, deserialize_with = "even_null")]
    arguments: Option<&'a RawValue>,
    #[serde(borrow, rename = "requestId")]
    request_id: Option<&'a RawValue>,
}

/// Some hosts send `null` for no arguments, which rmcp would refuse.
fn even_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

impl<'a> Message<'a> {
    pub fn read(bytes: &'a [u8]) -> Message<'a> {
        let text = str::from_utf8(bytes).unwrap_or_default().trim_start_matches('\u{FEFF}');
        Message { text, ..serde_json::from_str(text).unwrap_or_default() }
    }

    /// As JSON.
    pub fn id(&self) -> Option<&'a str> {
        self.id.map(RawValue::get)
    }

    /// The id, as JSON, of the request that it cancels.
    pub fn cancelled(&self) -> Option<&'a str> {
        self.params.request_id.map(RawValue::get).filter(|_| self.method == "notifications/cancelled")
    }

    /// Those of a tool call, as the client spelled them.
    pub fn arguments(&self) -> Option<&'a str> {
        let arguments = self.params.arguments.filter(|_| self.method == CALL)?.get();
        Some(if arguments == "null" { "{}" } else { arguments })
    }

    /// The text to give to rmcp in place of a tool call whose arguments go to the tool by another way.
    pub fn emptied(&self) -> Option<String> {
        self.with_arguments(|_| "{}".into())
    }

    /// The same where there is no other way, so that the arguments pass through as a string for [`unwrapped`].
    pub fn wrapped(&self) -> Option<String> {
        self.with_arguments(|arguments| members([(WRAPPER, quoted(arguments))]))
    }

    fn with_arguments(&self, replacement: impl FnOnce(&str) -> String) -> Option<String> {
        // This is a part of the text.
        let old = self.params.arguments?.get();
        let (before, rest) = self.text.split_at(old.as_ptr().addr() - self.text.as_ptr().addr());
        Some([before, &replacement(self.arguments()?), &rest[old.len()..]].concat())
    }
}

pub fn unwrapped(request: &CallToolRequestParams) -> Result<&str, Error> {
    let Some(arguments) = &request.arguments else { return Ok("{}") };
    let text = arguments.get(WRAPPER).and_then(|text| text.as_str());
    text.ok_or_else(|| invalid!("a member of the message is there twice; send each once"))
}
