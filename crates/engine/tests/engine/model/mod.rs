//! A slow and obvious space that scans a vector: the oracle for the real one.
//!
//! Requests are JSON objects, as in `atomic`. Durations are whole milliseconds. Ids, claims and
//! transactions are `#` and a number.

mod flows;
mod item;
mod limits;
mod space;
mod steps;
mod transactions;

pub use self::space::{Model, Outcome};
