//! Turns a pasted key into the bytes that sign.

use secrecy::{ExposeSecret, SecretString};

use super::Rules;
use crate::{
    Algorithm,
    crypto::{Encoding, Key},
    filter,
    place::Place,
    url::fits_a_path,
};

impl Rules {
    /// Decodes a key as it was pasted. `None` if the key is blank or cannot be decoded.
    pub(crate) fn decode_key(&self, pasted: &SecretString) -> Option<Key> {
        let pasted = pasted.expose_secret();
        let pasted = if self.key_encoding == Encoding::Text { pasted } else { pasted.trim() };
        let text = pasted.strip_prefix(&self.key_prefix).unwrap_or(pasted);
        if text.trim().is_empty() {
            return None;
        }
        let key = match (self.algorithm(), self.algorithm().key_type()) {
            (_, Some(key_type)) => key_type.decode(text, self.key_encoding),
            (Algorithm::Basic, _) if !text.contains(':') || text == ":" => None,
            _ if self.signature == Place::LastSegment && !fits_a_path(text) => None,
            _ => self.key_encoding.decode(text.as_bytes()),
        };
        Some(filter::apply(&self.derive_key, key?.into())?.into_owned().into())
    }

    /// The bytes that the sender may sign with: the decoded key and, with `key_also_text`, the
    /// key's whole text.
    pub(crate) fn key_readings(&self, pasted: &SecretString) -> impl Iterator<Item = Key> {
        let text = pasted.expose_secret();
        // A public key or a bare prefix is no secret, so neither may serve as an HMAC key.
        let is_secret = self.algorithm().is_hmac()
            && !text.strip_prefix(&self.key_prefix).unwrap_or(text).trim().is_empty();
        let as_text = self.description.key_also_text == Some(true) && is_secret;
        self.decode_key(pasted).into_iter().chain(as_text.then(|| text.as_bytes().to_vec().into()))
    }
}
