//! A key pair that replaces a sender's key pair while a developer tries an inbox on their machine.

use jiff::Timestamp;
use ring::signature::{Ed25519KeyPair, KeyPair};
use secrecy::SecretString;

use crate::{Algorithm, Invalid, OneOrMore, Outgoing, Scheme, Signed, crypto::Encoding};

/// The local key pair. It is Ed25519 whatever the sender uses, so one pair serves every scheme.
/// Only a [local scheme](Scheme::local) can verify its signatures.
pub struct LocalKey {
    pair: Ed25519KeyPair,
    public: [SecretString; 1],
}

impl LocalKey {
    /// Derives the key pair from random bytes.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let pair = Ed25519KeyPair::from_seed_unchecked(seed).expect("any 32 bytes are a seed");
        Self { public: [Encoding::Base64.encode(pair.public_key().as_ref()).into()], pair }
    }

    /// The public half, as [`Keys::signing`](crate::Keys::signing) takes it.
    pub fn public(&self) -> &[SecretString] {
        &self.public
    }

    /// Signs as the sender of a [local scheme](Scheme::local) would.
    pub fn sign(
        &self,
        scheme: &Scheme,
        event: &Outgoing<'_>,
        now: Timestamp,
    ) -> Result<Signed, Invalid> {
        scheme.sign_with(event, &|message| self.pair.sign(message).as_ref().to_vec(), now)
    }
}

impl Scheme {
    /// The same scheme, but verifying with a [`LocalKey`] in place of the sender's public key.
    /// `None` if the scheme uses a shared secret.
    pub fn local(&self) -> Option<Self> {
        self.rules.algorithm().key_type()?;
        let local = self.changed(|description| {
            description.algorithm = Some(OneOrMore::One(Algorithm::Ed25519));
            description.key_encoding = Some(Encoding::Base64);
            description.key_prefix = None;
            description.public_key = None;
        });
        local.ok()
    }
}
