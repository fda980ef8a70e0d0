//! Checks decryption keys, and encrypts samples as a sender would.

use bytes::Bytes;
use ring::aead::{NONCE_LEN, Nonce};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::{
    Invalid, Scheme,
    crypto::{Encoding, sha256_framed},
    json,
    rules::encrypted::Encrypted,
};

impl Scheme {
    /// Whether a source needs [`Keys::decryption`](crate::Keys::decryption).
    pub fn needs_decryption_key(&self) -> bool {
        self.forms.iter().any(|rules| rules.encrypted.is_some())
    }

    /// Checks that a key can decrypt this scheme's events.
    pub fn check_decryption_key(&self, key: &SecretString) -> Result<(), Invalid> {
        let mut forms = self.forms.iter().filter_map(|rules| rules.encrypted.as_ref());
        forms.try_for_each(|encrypted| {
            encrypted.key(key).map(drop).ok_or_else(|| unusable(encrypted))
        })
    }

    /// Encrypts a sample's content as the sender would. The body is returned unchanged unless it
    /// has an object or a list at the ciphertext's pointer.
    pub fn encrypt(&self, body: &Bytes, key: &SecretString) -> Result<Bytes, Invalid> {
        let Some(encrypted) = &self.rules.encrypted else { return Ok(body.clone()) };
        let span = encrypted.ciphertext.find(body);
        let Some(span) = span.filter(|span| json::is_container(&body[span.clone()])) else {
            return Ok(body.clone());
        };
        let cipher = encrypted.key(key).ok_or_else(|| unusable(encrypted))?;
        // The nonce is derived from the key and the body, because it must differ for each content
        // and this crate has no source of randomness.
        let digest = sha256_framed([key.expose_secret().as_bytes(), body]);
        let nonce = Encoding::Base64Url.encode(&digest[..NONCE_LEN / 4 * 3]);
        let mut sealed = body[span.clone()].to_vec();
        let aad = encrypted.associated_data(body);
        Nonce::try_assume_unique_for_key(nonce.as_bytes())
            .and_then(|nonce| cipher.seal_in_place_append_tag(nonce, aad, &mut sealed))
            .map_err(|_| {
                Invalid::new("encrypted", "the content cannot be encrypted", "shorten it")
            })?;

        let quoted = |text: String| Value::from(text).to_string().into_bytes();
        let body =
            json::replace(body, vec![span], &quoted(Encoding::Base64.encode(&sealed))).concat();
        let span = encrypted.nonce.find(&body).ok_or_else(|| {
            let problem =
                format!("the body has nothing at {}, where the nonce goes", encrypted.nonce);
            Invalid::new("sample", problem, "add that field; its value will be replaced")
        })?;
        Ok(json::replace(&body, vec![span], &quoted(nonce)).concat().into())
    }
}

fn unusable(encrypted: &Encrypted) -> Invalid {
    let problem = format!("a decryption key is 32 bytes, as {}", encrypted.key_encoding.name());
    Invalid::new("key", problem, "copy the whole key from the sender again")
}
