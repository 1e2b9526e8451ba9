//! What passes between the server and the importing process, as lines of JSON.

use serde::{Deserialize, Serialize};
use serde_json::json;
use tupled_model::error::{Code, Error};

/// The process's first argument. The next is the path of the file, and the rest are those of `tupled import`.
pub const COMMAND: &str = "import-upload";

/// From the process. Any other line is news for the caller.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Question {
    Atomic(String),
    Count(String),
}

/// From the server: a result, no match, or an error's code and message.
pub type Answer = Result<Option<String>, (String, String)>;

pub fn error_line(error: &Error) -> String {
    json!({"error": {"code": error.code.name(), "message": error.message}}).to_string()
}

pub fn broken(fault: impl std::fmt::Display) -> Error {
    Error::new(Code::InDoubt, format!("the import was cut short ({fault}); look at what it has written"))
}
