//! Numbers that name sessions and requests.

use sha2::{Digest, Sha256};

pub fn random() -> u128 {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    u128::from_le_bytes(bytes)
}

/// The same on every node.
pub fn digest(seed: u128, parts: &[&str]) -> u128 {
    let mut hash = Sha256::new().chain_update(seed.to_le_bytes());
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hash.finalize().iter().take(16).fold(0, |number, byte| number << 8 | u128::from(*byte))
}

pub fn request_id(number: u128) -> String {
    format!("mcp-{number:032x}")
}
