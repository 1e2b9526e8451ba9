//! What a caller may do. The engine checks it for each step and each entry.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use crate::error::{Error, refuse};
use crate::topic;
use crate::type_name::{is_system, is_within};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Right {
    Read,
    /// Includes `update`.
    Write,
    /// Includes claims, `delete`, `purge` and `retry`.
    Take,
    /// Any `scope` but `local`.
    Remote,
    /// Includes every other right, `drop` and the `sys.*` types.
    Admin,
}

impl Right {
    pub fn name(self) -> &'static str {
        match self {
            Right::Read => "read",
            Right::Write => "write",
            Right::Take => "take",
            Right::Remote => "remote",
            Right::Admin => "admin",
        }
    }
}

/// One token's permissions. An empty list of spaces, types, graphs or topics sets no bound.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    /// Request ids, transactions and readers belong to this name.
    pub name: String,
    pub rights: Vec<Right>,
    /// Globs, in which `*` is any run of characters and `?` any one.
    pub spaces: Vec<String>,
    /// Each includes its subtypes.
    pub types: Vec<String>,
    /// Prefixes of graph IRIs. They do not restrict entries that are not graphs.
    pub graphs: Vec<String>,
    /// MQTT topic filters. They do not restrict entries that are not messages.
    pub topics: Vec<String>,
}

impl Access {
    /// For a server without tokens, and for the server's own work.
    pub fn full() -> &'static Arc<Access> {
        static FULL: LazyLock<Arc<Access>> =
            LazyLock::new(|| Arc::new(Access { rights: vec![Right::Admin], ..Access::default() }));
        &FULL
    }

    /// Stands for its name in what is stored with each claim. Zero on a server without tokens.
    pub fn digest(&self) -> u32 {
        if self.name.is_empty() { 0 } else { xxhash_rust::xxh3::xxh3_64(self.name.as_bytes()) as u32 | 1 }
    }

    pub fn has(&self, right: Right) -> bool {
        self.rights.iter().any(|&held| held == Right::Admin || held == right)
    }

    /// Whether it is an admin with no bounds, as acts on the whole server need.
    pub fn is_full(&self) -> bool {
        self.has(Right::Admin) && self.spaces.is_empty() && self.types.is_empty() && !self.bounds_entries()
    }

    /// Whether it may use only some entries of a type that it covers.
    #[inline]
    pub fn bounds_entries(&self) -> bool {
        !self.graphs.is_empty() || !self.topics.is_empty()
    }

    /// Whether it was made for a linked space's question. No token's name has a control character.
    pub fn is_relayed(&self) -> bool {
        self.name.starts_with('\x02')
    }

    pub fn covers_space(&self, space: &str) -> bool {
        self.spaces.is_empty() || self.spaces.iter().any(|glob| glob_matches(glob.as_bytes(), space.as_bytes()))
    }

    pub fn covers_type(&self, name: &str) -> bool {
        (self.types.is_empty() || self.types.iter().any(|allowed| is_within(name, allowed)))
            && (!is_system(name) || self.has(Right::Admin))
    }

    pub fn covers_graph(&self, iri: &str) -> bool {
        self.graphs.is_empty() || self.graphs.iter().any(|prefix| iri.starts_with(prefix))
    }

    /// Whether it takes in a topic, or all that a filter matches.
    #[inline]
    pub fn covers_topic(&self, name: &str) -> bool {
        self.topics.is_empty() || self.topics.iter().any(|filter| topic::includes(filter, name))
    }

    pub fn topic_refusal(&self) -> Error {
        refuse!(NoPerm, "this token may only use messages whose topics match {}", self.topics.join(" or "))
    }

    pub fn require(&self, right: Right) -> Result<(), Error> {
        if self.has(right) {
            return Ok(());
        }
        Err(refuse!(NoPerm, "this token lacks the {} permission; use one that has it", right.name()))
    }

    pub fn require_space(&self, space: &str) -> Result<(), Error> {
        if self.covers_space(space) {
            return Ok(());
        }
        Err(refuse!(NoPerm, "this token may not use the space {space}; it may use {}", self.spaces.join(", ")))
    }

    pub fn require_type(&self, name: &str) -> Result<(), Error> {
        if self.covers_type(name) { Ok(()) } else { Err(self.type_refusal(name)) }
    }

    pub fn require_graph(&self, iri: &str) -> Result<(), Error> {
        if self.covers_graph(iri) {
            return Ok(());
        }
        Err(refuse!(NoPerm, "this token may only use graphs whose IRIs start with {}", self.graphs.join(" or ")))
    }

    /// For acts on all of a space.
    pub fn require_whole_space(&self) -> Result<(), Error> {
        self.require(Right::Admin)?;
        if self.types.is_empty() && !self.bounds_entries() {
            return Ok(());
        }
        Err(refuse!(NoPerm, "this token is bound to some types, graphs or topics; use one that is not"))
    }

    /// The types that it is bound to, with commas between.
    pub fn type_bounds(&self) -> Option<arcstr::ArcStr> {
        (!self.types.is_empty()).then(|| self.types.join(",").into())
    }

    pub fn type_refusal(&self, name: &str) -> Error {
        if is_system(name) && !self.has(Right::Admin) {
            return refuse!(NoPerm, "only an admin may touch {name}");
        }
        refuse!(NoPerm, "this token may not use the type {name}; it may use {}", self.types.join(", "))
    }
}

fn glob_matches(glob: &[u8], name: &[u8]) -> bool {
    // Row by row, so that many stars cost no backtracking: which prefixes of the name match so far.
    let mut reached = vec![false; name.len() + 1];
    reached[0] = true;
    for &symbol in glob {
        if symbol == b'*' {
            (1..reached.len()).for_each(|end| reached[end] |= reached[end - 1]);
        } else {
            (1..reached.len())
                .rev()
                .for_each(|end| reached[end] = reached[end - 1] && (symbol == b'?' || symbol == name[end - 1]));
            reached[0] = false;
        }
    }
    reached[name.len()]
}

#[cfg(test)]
mod tests {
    use super::glob_matches;

    #[test]
    fn globs_match_whole_names() {
        for (glob, name, matches) in [
            ("*", "a", true),
            ("team-*", "team-1", true),
            ("team-*", "a-team-1", false),
            ("a?c", "abc", true),
            ("a", "ab", false),
        ] {
            assert_eq!(glob_matches(glob.as_bytes(), name.as_bytes()), matches, "{glob} {name}");
        }
    }
}
