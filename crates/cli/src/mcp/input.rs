//! Standard input, with each tool call's arguments wrapped in a string.
//!
//! rmcp parses arguments into a tree, which would round long numbers, sort keys and hide duplicates.

use std::collections::BTreeMap;
use std::time::Duration;

use rmcp::model::CallToolRequestParams;
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::watch;

use crate::values::{members, quoted};

/// How long the calls under way get to finish after the input has ended.
pub const LAST_CALLS: Duration = Duration::from_secs(1);

const WRAPPER: &str = "text";

/// Sets `ended` when there is no more.
pub fn stdin(ended: watch::Sender<bool>) -> DuplexStream {
    let (ours, mut theirs) = tokio::io::duplex(1 << 16);
    tokio::spawn(async move {
        let mut stdin = BufReader::new(tokio::io::stdin());
        let mut line = Vec::new();
        // An overlong line passes in pieces, for rmcp to refuse.
        while let Ok(1..) = (&mut stdin).take(DEFAULT_MAX_LINE_LENGTH as u64 + 1).read_until(b'\n', &mut line).await {
            if theirs.write_all(wrap(&line).as_ref().map_or(&line[..], String::as_bytes)).await.is_err() {
                break;
            }
            line.clear();
        }
        ended.send_replace(true);
    });
    ours
}

/// The arguments as the client spelled them.
pub fn arguments(request: &CallToolRequestParams) -> &str {
    request.arguments.as_ref().and_then(|arguments| arguments.get(WRAPPER)?.as_str()).unwrap_or("{}")
}

fn wrap(line: &[u8]) -> Option<String> {
    fn split(object: &str) -> Option<BTreeMap<String, &str>> {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(object).ok()?;
        Some(members.into_iter().map(|(name, value)| (name, value.get())).collect())
    }
    let mut message = split(str::from_utf8(line).ok()?.trim_start_matches('\u{FEFF}'))?;
    if serde_json::from_str::<String>(message.get("method")?).ok()? != "tools/call" {
        return None;
    }
    let mut params = split(message.get("params")?)?;
    let arguments = params.get("arguments").filter(|arguments| **arguments != "null").unwrap_or(&"{}");
    let arguments = members([(WRAPPER, quoted(arguments))]);
    params.insert("arguments".into(), &arguments);
    let params = members(params);
    message.insert("params".into(), &params);
    Some(members(message) + "\n")
}
