//! The last part of a callback's URL. It ends in a tag, so that the receiver can recognise an
//! invented reference without reading the table.

use ring::hmac;
use secrecy::{ExposeSecret, SecretString};

use crate::ports::Host;

/// The lengths of a reference's random part and of its tag, in hex digits. The tag only saves
/// reads: the callback's own secret proves a request.
const RANDOM: usize = 22;
const TAG: usize = 10;

/// Whether Pokea made a reference, as far as its tag shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Likelihood {
    /// The tag is valid under a live sealing key.
    Ours,
    /// The form is right and the tag is not. Version 0.1.0 or an earlier sealing key may have made it.
    Possible,
    /// Pokea has never made a reference of this form.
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
