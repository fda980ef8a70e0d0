//! Makes outside text fit in keys and records.

use sha2::{Digest, Sha256};

/// 128 bits of SHA-256 over the parts, in hex. Each part's length is hashed too, so different lists
/// never give the hash the same input.
pub fn digest(parts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hex::encode(&hasher.finalize()[..16])
}

/// The text, or if it is over `max` bytes its start and a digest of the whole, so that different
/// texts stay different. Bounding twice changes nothing.
pub(crate) fn bounded(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.to_owned();
    }
    let whole = digest(&[text]);
    let start = &text[..text.floor_char_boundary(max - whole.len() - 1)];
    format!("{start}~{whole}")
}
