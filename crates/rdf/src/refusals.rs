//! The refusals that this crate gives most.

use tupled_model::error::{Code, Error, Exceeded};

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::Invalid, message)
}

pub fn too_much(message: impl Into<String>) -> Error {
    Error::limit(Exceeded::Size, message)
}

pub fn malformed() -> Error {
    invalid("a linked space sent a message about graphs that makes no sense")
}
