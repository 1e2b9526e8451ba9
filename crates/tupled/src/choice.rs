//! The options and members that are one of a few words.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! choices {
    ($(#[$about:meta] $choice:ident { $($(#[$doc:meta])+ $variant:ident $name:literal)* })*) => {$(
        #[$about]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum $choice { $($(#[$doc])+ #[serde(rename = $name)] $variant),* }

        impl fmt::Display for $choice {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $($choice::$variant => $name),* })
            }
        }
    )*};
}

choices! {
    /// Where an entry is in its life.
    State {
        /// It can be read, taken or claimed.
        Ready "ready"
        /// It will be ready later.
        Delayed "delayed"
        /// Someone holds it.
        Claimed "claimed"
        /// Its attempts are used up, and it is kept until `retry`.
        Dead "dead"
        /// It is on its way to a linked space.
        Moving "moving"
        /// It waits for its needs.
        Blocked "blocked"
        /// The record of an entry that was acked.
        Done "done"
        /// The record of an entry that was taken.
        Taken "taken"
        /// The record of an entry that was deleted or purged.
        Deleted "deleted"
        /// The record of an entry whose `ttl` ended.
        Expired "expired"
        /// The record of an entry that went to a linked space.
        Moved "moved"
        /// Only for the option `state`: live entries and records alike.
        All "all"
        /// Something that only a newer server knows of.
        #[serde(other)]
        Other "other"
    }
    /// What a write does when its key is in use.
    OnConflict {
        /// Replaces that entry's data. This is the default.
        Replace "replace"
        /// Leaves that entry alone, and names it in the result.
        Keep "keep"
        /// Refuses with `CONFLICT`.
        Error "error"
        /// As `Keep`, and also keeps a `done` record that had the key.
        Once "once"
    }
    /// What becomes of an entry when one of its needs fails.
    OnFailure {
        /// It is dead. This is the default.
        Die "die"
        /// It runs once all its needs have ended in any way.
        Run "run"
    }
    /// How a transaction keeps others away.
    Mode {
        /// What it takes is hidden at once. This is the default.
        Locking "locking"
        /// Nothing is hidden, and the first to commit wins.
        Optimistic "optimistic"
    }
    /// Where to look. The option `scope` also takes the name of one linked space.
    Scope {
        /// In this space. This is the default.
        Local "local"
        /// Here, then in every linked space.
        All "all"
    }
    /// A syntax for RDF.
    Format {
        /// Turtle.
        Turtle "turtle"
        /// N-Triples.
        NTriples "ntriples"
        /// RDF/XML.
        RdfXml "rdfxml"
        /// JSON-LD.
        JsonLd "jsonld"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_from_a_newer_server_does_not_spoil_the_reply() {
        let states: Vec<State> = serde_json::from_str(r#"["dead","archived"]"#).unwrap();
        assert_eq!(states, [State::Dead, State::Other]);
    }
}
