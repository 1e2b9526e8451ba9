//! Any message between nodes is refused, or has an encoding that reads back as itself.

pub use tupled_cluster::fuzzing::{decode as run, samples};
