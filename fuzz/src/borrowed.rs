//! Parsers that other crates keep private, compiled here too with the few modules that they need.
//!
//! They look for each other under `crate::`, so `lib.rs` imports them there.

#![allow(dead_code, unused_imports, reason = "only their reading is fuzzed")]

#[path = "../../crates/cli/src"]
pub(crate) mod cli {
    pub mod failure;
    pub mod formulas;
    pub mod pairs;
    pub mod text;
    pub mod values;

    pub mod import {
        pub mod format;
        pub mod json;
        pub mod options;
        pub mod records;
        pub mod source;
        pub mod step;
        pub mod table;
    }

    pub mod operations {
        pub mod arguments;
    }

    pub mod output {
        pub mod progress;
        pub mod terminal;

        pub fn hint(_: &str) {}
    }
}

#[path = "../../crates/mqtt/src"]
pub(crate) mod broker {
    pub mod config;
    pub mod message;
    pub mod tree;
    pub mod wire;
}

#[path = "../../crates/server/src"]
pub(crate) mod server {
    pub mod tokens {
        pub mod digest;
        pub mod text;
    }
}

#[path = "../../crates/tupled/src"]
pub(crate) mod library {
    pub mod error;
}
