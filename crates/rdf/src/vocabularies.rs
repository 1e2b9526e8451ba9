//! The vocabularies that have lately crossed links, so that a digest can cross in their place.

use std::collections::VecDeque;

use arcstr::ArcStr;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

const MOST: usize = 64;
const MOST_BYTES: usize = 64 << 20;

pub type Digest = u128;

/// The most recently used is last.
#[derive(Default)]
pub struct Vocabularies(Mutex<VecDeque<(Digest, ArcStr)>>);

pub fn digest(text: &str) -> Digest {
    xxh3_128(text.as_bytes())
}

impl Vocabularies {
    pub fn all(&self) -> Vec<(Digest, ArcStr)> {
        self.0.lock().iter().cloned().collect()
    }

    pub fn get(&self, wanted: Digest) -> Option<ArcStr> {
        self.0.lock().iter().find(|(digest, _)| *digest == wanted).map(|(_, text)| text.clone())
    }

    pub fn keep(&self, digest: Digest, text: ArcStr) {
        let mut kept = self.0.lock();
        kept.retain(|(known, _)| *known != digest);
        kept.push_back((digest, text));
        while kept.len() > MOST || kept.iter().map(|(_, text)| text.len()).sum::<usize>() > MOST_BYTES {
            kept.pop_front();
        }
    }
}
