//! From a textual call to a checked request. All permissions that do not depend on an entry are checked here.

mod jobs;
mod parser;
mod searches;
mod steps;
mod values;
mod write;

pub use self::parser::Parser;
