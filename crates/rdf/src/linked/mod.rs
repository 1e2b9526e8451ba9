//! Tasks that rest on the graphs of linked spaces too.
//!
//! The asking space's worker runs the task, and says which triple patterns it needs of the others. No worker is held
//! while a question is out, so spaces that ask each other cannot deadlock.

mod answer;
mod gather;
mod pooling;
mod question;
mod sources;

pub use self::question::TOPIC;
pub use self::sources::Sources;
