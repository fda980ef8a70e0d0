//! Everyone around Pokea: senders, forgers, destinations and an operator.

pub mod destinations;
pub mod event_list;
pub mod keys;
pub mod operator;
pub mod senders;
pub mod traffic;

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// The actors sign and verify for themselves, so that Pokea is not judged by its own code.
fn mac(key: &[u8], parts: &[&[u8]]) -> [u8; 32] {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes any key");
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().into()
}

fn base64(bytes: impl AsRef<[u8]>) -> String {
    STANDARD.encode(bytes)
}
