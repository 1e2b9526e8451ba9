//! The `path` of an MQTT message, which patterns use to match its topic level by level.

use tupled_model::entry::Entry;
use tupled_model::error::Error;
use tupled_model::json::{Json, Object, merge_patch, write_string, written};
use tupled_model::limits::{Limits, at_most};
use tupled_model::topic::topic_in;

/// A message with no sound topic is left as it is.
pub(super) fn with_path(message: Entry, limits: &Limits) -> Result<Entry, Error> {
    let patch = |topic: &str| written(|out| _ = Object::new(out).array("path", topic.split('/'), write_string));
    let Some(patch) = topic_in(message.data()).map(|topic| patch(&topic)) else { return Ok(message) };
    let mut data = String::new();
    merge_patch(Json::new(message.data()), Json::new(&patch), &mut data);
    let size = data.len() + message.job().body.as_ref().map_or(0, |body| body.len());
    at_most("the size in bytes of the message with its path", size, limits.entry, "--max-entry")?;
    Ok(message.with_data(&data))
}
