//! JSON kept as text. Data is checked once, then searched and copied without building a tree, so
//! key order, escapes and the spelling of numbers all survive.

mod check;
mod merge;
mod number;
mod scan;
pub mod text;
mod view;
mod write;

pub use check::{DEEPEST, Fault, check, compact};
pub use merge::merge_patch;
pub use number::Decimal;
pub use view::Json;
pub use view::text_digest;
pub use write::{Object, write_array, write_string, write_word, written};
