//! Encrypts what the table and the bucket must not show, bound to a label that says what it is.

use base64::{Engine, engine::general_purpose::STANDARD};
use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce},
    hkdf::{HKDF_SHA256, Salt},
};
use secrecy::{ExposeSecret, SecretString};

use crate::ports::Host;

fn cipher(key: &SecretString) -> LessSafeKey {
    let material =
        Salt::new(HKDF_SHA256, b"pokea callback").extract(key.expose_secret().as_bytes());
    let key = material.expand(&[], &CHACHA20_POLY1305).expect("one key is within HKDF's limit");
    LessSafeKey::new(key.into())
}

/// Encrypts the bytes. Returns a random nonce followed by the ciphertext.
pub(crate) fn bytes(
    mut plain: Vec<u8>,
    label: &str,
    key: &SecretString,
    host: &dyn Host,
) -> Vec<u8> {
    let nonce: [u8; NONCE_LEN] = std::array::from_fn(|_| host.random() as u8);
    cipher(key)
        .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(label), &mut plain)
        .expect("a request is within the cipher's limit");
    [&nonce[..], &plain].concat()
}

/// The plain bytes, if one of the keys sealed them under this label.
pub(crate) fn open_bytes(sealed: &[u8], label: &str, keys: &[SecretString]) -> Option<Vec<u8>> {
    let (nonce, ciphertext) = sealed.split_first_chunk()?;
    keys.iter().find_map(|key| {
        let mut buffer = ciphertext.to_vec();
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let length = cipher(key).open_in_place(nonce, Aad::from(label), &mut buffer).ok()?.len();
        buffer.truncate(length);
        Some(buffer)
    })
}

/// Encrypts a secret with [`bytes`], and encodes the result in base64.
pub(crate) fn seal(
    secret: &SecretString,
    label: &str,
    key: &SecretString,
    host: &dyn Host,
) -> String {
    STANDARD.encode(bytes(secret.expose_secret().into(), label, key, host))
}

/// The secret, if one of the keys sealed it under this label.
pub(crate) fn open(sealed: &str, label: &str, keys: &[SecretString]) -> Option<SecretString> {
    let plain = open_bytes(&STANDARD.decode(sealed).ok()?, label, keys)?;
    Some(String::from_utf8(plain).ok()?.into())
}
