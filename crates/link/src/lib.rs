//! Links spaces into a SuperSpace.
//!
//! Each linked space is a *site*. Sites tell each other which links are up, so each has a map of the
//! whole, and sends its questions and hand-offs along a route of its own choosing. The sites on the
//! way store nothing: they pass a message on, within what each link permits. A question for many
//! sites goes down a tree of such routes, and its answers come back in bundles.

mod advert;
mod amend;
mod answer;
mod bookmark;
mod clocks;
mod connection;
mod courier;
mod dial;
mod entries;
mod error;
mod follow;
mod forward;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod gather;
mod gossip;
mod greeting;
mod handoff;
mod inbox;
mod layer;
mod leave;
mod load;
mod manage;
mod map;
mod merge;
mod metadata;
mod mirror;
mod names;
mod options;
mod parts;
mod permit;
mod reach;
mod relay;
mod report;
mod roster;
mod router;
#[cfg(feature = "server")]
mod routes;
mod scan;
mod search;
mod sending;
mod session;
mod settings;
mod site;
mod state;
mod stillness;
mod succession;
mod survey;
mod telling;
mod tree;
mod wire;

pub use self::layer::Links;
pub use self::manage::{Command, Fate};
pub use self::options::Options;
#[cfg(feature = "server")]
pub use self::routes::Routes;
