//! The IRIs of graphs.

use tupled_model::access::Access;

/// The IRI of the entry that holds the triples given to SPARQL's default graph.
pub const DEFAULT_GRAPH: &str = "urn:tupled:default";

pub const LONGEST_IRI: usize = 4096;

/// A random IRI under `prefix`, or under the token's first prefix if it is bound to some.
pub fn new_iri(access: &Access, prefix: &str) -> String {
    let (high, low) = (random(), random());
    let (version, variant) = (high & 0xfff | 0x4000, low >> 50 | 0x8000);
    let uuid =
        format!("{:08x}-{:04x}-{version:x}-{variant:x}-{:012x}", high >> 32, high >> 16 & 0xffff, low << 16 >> 16);
    [access.graphs.first().map_or(prefix, String::as_str), &uuid].concat()
}

pub fn random() -> u64 {
    getrandom::u64().expect("the system has a source of random numbers")
}
