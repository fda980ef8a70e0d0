//! `encrypted`, parsed. Decrypts content that the sender has encrypted.

use bytes::Bytes;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::{
    Invalid, Refusal,
    crypto::Encoding,
    description::proof::EncryptedDescription,
    json::{self, Pointer},
    place::pointer,
};

const FIELD: &str = "encrypted";

#[derive(Debug)]
pub(crate) struct Encrypted {
    pub(crate) ciphertext: Pointer,
    pub(crate) nonce: Pointer,
    associated_data: Option<Pointer>,
    pub(crate) key_encoding: Encoding,
}

impl Encrypted {
    pub(crate) fn new(d: &EncryptedDescription) -> Result<Self, Invalid> {
        let associated_data = d.associated_data.as_deref().map(|text| pointer(FIELD, text));
        Ok(Self {
            ciphertext: pointer(FIELD, &d.ciphertext)?,
            nonce: pointer(FIELD, &d.nonce)?,
            associated_data: associated_data.transpose()?,
            key_encoding: d.key_encoding.unwrap_or(Encoding::Text),
        })
    }

    pub(crate) fn key(&self, pasted: &SecretString) -> Option<LessSafeKey> {
        let bytes = self.key_encoding.decode(pasted.expose_secret().trim().as_bytes())?;
        UnboundKey::new(&AES_256_GCM, &bytes).ok().map(LessSafeKey::new)
    }

    pub(crate) fn associated_data(&self, body: &[u8]) -> Aad<Vec<u8>> {
        Aad::from(self.associated_data.as_ref().and_then(|at| text(body, at)).unwrap_or_default())
    }

    /// The body with its plaintext added. A body without a ciphertext is left alone, since it may be a handshake.
    pub(crate) fn open(&self, body: Bytes, keys: &[SecretString]) -> Result<Bytes, Refusal> {
        let Some(span) = self.ciphertext.find(&body) else { return Ok(body) };
        let sealed = json::scalar(&body[span.clone()]).and_then(|it| Encoding::Base64.decode(&it));
        let nonce =
            text(&body, &self.nonce).and_then(|nonce| <[u8; NONCE_LEN]>::try_from(nonce).ok());
        let (sealed, nonce) = sealed.zip(nonce).ok_or(Refusal::Malformed)?;
        let mut keys = keys.iter().filter_map(|key| self.key(key)).peekable();
        keys.peek().ok_or(Refusal::UnusableKey)?;
        let open = |key: LessSafeKey| {
            let (nonce, mut buffer) = (Nonce::assume_unique_for_key(nonce), sealed.clone());
            Some(key.open_in_place(nonce, self.associated_data(&body), &mut buffer).ok()?.to_vec())
        };
        let plaintext = keys.find_map(open).ok_or(Refusal::Signature)?;
        let plaintext = match json::document(&plaintext) {
            Some(document) => document.get().to_owned(),
            None => Value::from(String::from_utf8_lossy(&plaintext)).to_string(),
        };
        let (before, after) = body.split_at(span.end);
        Ok([before, br#","plaintext":"#, plaintext.as_bytes(), after].concat().into())
    }
}

fn text(body: &[u8], pointer: &Pointer) -> Option<Vec<u8>> {
    Some(json::scalar(&body[pointer.find(body)?])?.into())
}
