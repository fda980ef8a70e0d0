//! Signing keys and credentials: the document that holds them, and a cache of it.

mod cache;
mod handover;
pub(crate) mod published;
mod ring;
pub(crate) mod seal;

pub(crate) use self::handover::Offer;
pub use self::{
    cache::KeyCache,
    ring::{KeyRing, KeySet, Malformed, StoredKey, fingerprint},
};

/// The name, among the sources' keys, of the keys that encrypt callbacks' secrets, handed keys
/// and quarantined requests.
pub const SEALING: &str = "callback-sealing";

/// The name of a source's second secret, which Meta's handshake presents.
pub fn verify_token_name(source: &str) -> String {
    format!("{source}.verify-token")
}

/// The name of the secret that a source's URL has besides the sender's signature.
pub fn url_secret_name(source: &str) -> String {
    format!("{source}.url-secret")
}

/// The name of the key that decrypts a source's events.
pub fn decryption_key_name(source: &str) -> String {
    format!("{source}.decryption-key")
}
