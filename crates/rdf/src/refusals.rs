//! The two refusals that this crate gives most.

use tupled_model::error::{Code, Error, Exceeded};

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::Invalid, message)
}

pub fn too_much(message: impl Into<String>) -> Error {
    Error::limit(Exceeded::Size, message)
}
