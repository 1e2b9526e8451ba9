//! A slow and obvious space that scans a vector: the oracle for the real one.
//!
//! Requests are JSON objects, as in `atomic`. Durations are whole milliseconds. Ids, claims and
//! transactions are `#` and a number.

mod flows;
mod item;
mod limits;
mod repeats;
mod rules;
mod space;
mod steps;
mod tokens;
mod transactions;

pub use self::space::{Model, Outcome};
pub use self::tokens::tokens;
