//! A space's configuration, which is its `sys.*` entries: their checks, and their parsed form.

mod action;
mod current;
mod defaults;
mod limit;
mod members;
mod parsed;
mod rule;
mod schedule;
mod settings;

pub use self::action::{ACTION, ActionSettings};
pub(crate) use self::current::Config;
pub(crate) use self::parsed::{READER, require_authority};
pub(crate) use self::rule::Rule;
pub(crate) use self::schedule::{Missed, Position, SCHEDULE, Schedule};
pub(crate) use self::settings::Reader;
pub use self::settings::{DefaultGraph, Settings};
