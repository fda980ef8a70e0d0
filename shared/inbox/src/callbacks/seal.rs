//! Encrypts a callback's secret, bound to its reference.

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

/// Base64 of a random nonce and the ciphertext.
pub(crate) fn seal(
    secret: &SecretString,
    reference: &str,
    key: &SecretString,
    host: &dyn Host,
) -> String {
    let nonce: [u8; NONCE_LEN] = std::array::from_fn(|_| host.random() as u8);
    let mut sealed = secret.expose_secret().as_bytes().to_vec();
    cipher(key)
        .seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::from(reference),
            &mut sealed,
        )
        .expect("a secret is within the cipher's limit");
    STANDARD.encode([&nonce[..], &sealed].concat())
}

/// The secret, if one of the keys sealed it for this reference.
pub(crate) fn open(sealed: &str, reference: &str, keys: &[SecretString]) -> Option<SecretString> {
    let bytes = STANDARD.decode(sealed).ok()?;
    let (nonce, ciphertext) = bytes.split_first_chunk()?;
    keys.iter().find_map(|key| {
        let mut buffer = ciphertext.to_vec();
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let plain = cipher(key).open_in_place(nonce, Aad::from(reference), &mut buffer).ok()?;
        Some(str::from_utf8(plain).ok()?.into())
    })
}
