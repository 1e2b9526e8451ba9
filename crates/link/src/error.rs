//! The result of anything that links do.

pub type Result<T = (), E = tupled_model::error::Error> = std::result::Result<T, E>;
