//! The last part of a callback's URL. It ends in a tag, so that the receiver can tell an invented
//! one without reading the table.

use ring::hmac;
use secrecy::{ExposeSecret, SecretString};

use crate::ports::Host;

/// In hex digits. The tag only saves reads: the callback's own secret proves a request.
const RANDOM: usize = 22;
const TAG: usize = 10;

/// What a reference says of itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Likelihood {
    /// Pokea made it.
    Ours,
    /// It has the right form. It may be from before tags, or from before the sealing key changed.
    Possible,
    /// Pokea has never made one like it.
    Invented,
}

pub(super) fn new(key: &SecretString, host: &dyn Host) -> String {
    let random = &format!("{:016x}{:016x}", host.random(), host.random())[..RANDOM];
    format!("{random}{}", tag(random, key))
}

pub(crate) fn judge_reference(reference: &str, keys: &[SecretString]) -> Likelihood {
    if reference.len() != RANDOM + TAG || !reference.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Likelihood::Invented;
    }
    let (random, given) = reference.split_at(RANDOM);
    if keys.iter().any(|key| tag(random, key) == given) {
        Likelihood::Ours
    } else {
        Likelihood::Possible
    }
}

fn tag(random: &str, key: &SecretString) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key.expose_secret().as_bytes());
    hex::encode(
        &hmac::sign(&key, format!("callback reference {random}").as_bytes()).as_ref()[..TAG / 2],
    )
}
