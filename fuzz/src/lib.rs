//! Each target has `run`, which panics if an input breaks a promise, and `samples` for a fuzzer to start from.

mod borrowed;
pub mod cluster;
pub mod commands;
pub mod files;
pub mod http;
pub mod journal;
pub mod link;
pub mod mqtt;
pub mod patterns;
pub mod rdf;
pub mod resp;
mod stage;
mod texts;
pub mod words;

use self::borrowed::broker::{config, message};
use self::borrowed::cli::{failure, formulas, import, operations, output, pairs, text, values};
use self::borrowed::library::error;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    pub samples: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($name:ident),+) => { &[$(Target { name: stringify!($name), run: $name::run, samples: $name::samples }),+] };
}

pub const TARGETS: &[Target] =
    targets![resp, patterns, words, commands, journal, link, cluster, mqtt, files, http, rdf];

/// Writes a target's samples where `fuzz/run` looks for its corpus.
pub fn seed_corpus(name: &str) {
    let folder = format!("{}/corpus/{name}", env!("CARGO_MANIFEST_DIR"));
    let target = TARGETS.iter().find(|target| target.name == name).expect("it is listed in TARGETS");
    std::fs::create_dir_all(&folder).expect("the corpus can be written");
    for (number, sample) in (target.samples)().iter().enumerate() {
        std::fs::write(format!("{folder}/sample-{number}"), sample).expect("the corpus can be written");
    }
}
