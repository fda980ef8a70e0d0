//! The primitives, and the ways that keys and signatures are written.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT, URL_SAFE_NO_PAD_INDIFFERENT},
};
use hmac::{Hmac, KeyInit, Mac};
use md5::Md5;
use secrecy::SecretSlice;
use serde::Deserialize;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha384, Sha512};
use subtle::{Choice, ConstantTimeEq};

/// A decoded key.
pub(crate) type Key = SecretSlice<u8>;

/// How a signature is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Algorithm {
    /// HMAC with MD5.
    HmacMd5,
    /// HMAC with SHA-1.
    HmacSha1,
    /// HMAC with SHA-256.
    HmacSha256,
    /// HMAC with SHA-384.
    HmacSha384,
    /// HMAC with SHA-512.
    HmacSha512,
    /// The MD5 of what is signed, with the key appended.
    Md5WithKey,
    /// The SHA-1 of what is signed, with the key appended.
    Sha1WithKey,
    /// The SHA-256 of what is signed, with the key appended.
    Sha256WithKey,
    /// The SHA-512 of what is signed, with the key appended.
    Sha512WithKey,
    /// Ed25519.
    Ed25519,
    /// Ed25519 over the SHA-256 of what is signed.
    Ed25519Sha256,
    /// ECDSA on P-256 with SHA-256. An ECDSA signature is DER, or `r` then `s`.
    EcdsaP256,
    /// ECDSA on P-256 with SHA-1.
    EcdsaP256Sha1,
    /// ECDSA on P-384 with SHA-384.
    EcdsaP384,
    /// ECDSA on P-521 with SHA-512.
    EcdsaP521,
    /// RSA (PKCS #1 v1.5) with SHA-1.
    RsaSha1,
    /// RSA (PKCS #1 v1.5) with SHA-256.
    RsaSha256,
    /// RSA (PKCS #1 v1.5) with SHA-512.
    RsaSha512,
    /// RSA-PSS with SHA-256, and a salt as long as the hash.
    RsaPssSha256,
    /// RSA-PSS with SHA-512, and a salt as long as the hash.
    RsaPssSha512,
    /// No signature: the request carries the key itself.
    Token,
    /// HTTP Basic credentials; the key is `user:password`.
    Basic,
}

impl Algorithm {
    /// The HMACs, and the digests that senders use in their place.
    pub(crate) const HMACS: [Self; 9] = [
        Self::HmacSha1,
        Self::HmacSha256,
        Self::HmacSha384,
        Self::HmacSha512,
        Self::HmacMd5,
        Self::Md5WithKey,
        Self::Sha1WithKey,
        Self::Sha256WithKey,
        Self::Sha512WithKey,
    ];

    pub(crate) fn is_hmac(self) -> bool {
        Self::HMACS.contains(&self)
    }

    pub(crate) fn is_credential(self) -> bool {
        matches!(self, Self::Token | Self::Basic)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Md5WithKey => "md5-with-key",
            Self::Sha1WithKey => "sha1-with-key",
            Self::Sha256WithKey => "sha256-with-key",
            Self::Sha512WithKey => "sha512-with-key",
            Self::HmacMd5 => "hmac-md5",
            Self::HmacSha1 => "hmac-sha1",
            Self::HmacSha256 => "hmac-sha256",
            Self::HmacSha384 => "hmac-sha384",
            Self::HmacSha512 => "hmac-sha512",
            Self::Ed25519 => "ed25519",
            Self::Ed25519Sha256 => "ed25519-sha256",
            Self::EcdsaP256 => "ecdsa-p256",
            Self::EcdsaP256Sha1 => "ecdsa-p256-sha1",
            Self::EcdsaP384 => "ecdsa-p384",
            Self::EcdsaP521 => "ecdsa-p521",
            Self::RsaSha1 => "rsa-sha1",
            Self::RsaSha256 => "rsa-sha256",
            Self::RsaSha512 => "rsa-sha512",
            Self::RsaPssSha256 => "rsa-pss-sha256",
            Self::RsaPssSha512 => "rsa-pss-sha512",
            Self::Token => "token",
            Self::Basic => "basic",
        }
    }

    /// The HMAC or keyed digest of the joined parts; `None` for the other algorithms.
    pub(crate) fn mac(self, key: &[u8], message: &[impl AsRef<[u8]>]) -> Option<Vec<u8>> {
        fn run<M: Mac + KeyInit>(key: &[u8], message: &[impl AsRef<[u8]>]) -> Option<Vec<u8>> {
            Some(
                message
                    .iter()
                    .fold(M::new_from_slice(key).ok()?, M::chain_update)
                    .finalize()
                    .into_bytes()
                    .to_vec(),
            )
        }
        // The key comes last, so a digest cannot be extended to a longer message.
        fn with_key<D: Digest>(key: &[u8], message: &[impl AsRef<[u8]>]) -> Option<Vec<u8>> {
            Some(
                message
                    .iter()
                    .fold(D::new(), D::chain_update)
                    .chain_update(key)
                    .finalize()
                    .to_vec(),
            )
        }
        match self {
            Self::Md5WithKey => with_key::<Md5>(key, message),
            Self::Sha1WithKey => with_key::<Sha1>(key, message),
            Self::Sha256WithKey => with_key::<Sha256>(key, message),
            Self::Sha512WithKey => with_key::<Sha512>(key, message),
            Self::HmacMd5 => run::<Hmac<Md5>>(key, message),
            Self::HmacSha1 => run::<Hmac<Sha1>>(key, message),
            Self::HmacSha256 => run::<Hmac<Sha256>>(key, message),
            Self::HmacSha384 => run::<Hmac<Sha384>>(key, message),
            Self::HmacSha512 => run::<Hmac<Sha512>>(key, message),
            _ => None,
        }
    }

    /// Whether `key` made any of the signatures. An HMAC reads the message once for all of them.
    pub(crate) fn verifies(
        self,
        key: &[u8],
        message: &[impl AsRef<[u8]>],
        signatures: &[Vec<u8>],
    ) -> bool {
        let hmac = |length| {
            signatures.iter().any(|signature| signature.len() == length)
                && self.mac(key, message).is_some_and(|mac| {
                    signatures
                        .iter()
                        .fold(Choice::from(0), |any, signature| any | mac.ct_eq(signature))
                        .into()
                })
        };
        match self {
            Self::HmacMd5 | Self::Md5WithKey => hmac(Md5::output_size()),
            Self::HmacSha1 | Self::Sha1WithKey => hmac(Sha1::output_size()),
            Self::HmacSha256 | Self::Sha256WithKey => hmac(Sha256::output_size()),
            Self::HmacSha512 | Self::Sha512WithKey => hmac(Sha512::output_size()),
            Self::HmacSha384 => hmac(Sha384::output_size()),
            Self::Token | Self::Basic => signatures.iter().any(|token| same_secret(token, key)),
            _ => self.verifies_public(key, message, signatures),
        }
    }
}

pub(crate) fn sha256(parts: &[impl AsRef<[u8]>]) -> [u8; 32] {
    parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize().into()
}

/// Hashes each part with its length, so that `["ab", "c"]` and `["a", "bc"]` differ.
pub(crate) fn sha256_framed(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> [u8; 32] {
    let add = |hash: Sha256, part: &[u8]| {
        hash.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
    };
    parts.into_iter().fold(Sha256::new(), |hash, part| add(hash, part.as_ref())).finalize().into()
}

/// Compares hashes, so that the time taken does not tell the secret's length either.
pub(crate) fn same_secret(given: &[u8], secret: &[u8]) -> bool {
    sha256(&[given]).ct_eq(&sha256(&[secret])).into()
}

/// How bytes are written as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Encoding {
    /// As they are.
    Text,
    /// Hexadecimal, in either case.
    Hex,
    /// Standard base64.
    Base64,
    /// URL-safe base64.
    Base64Url,
}

impl Encoding {
    pub(crate) fn decode(self, text: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Text => Some(text.to_vec()),
            Self::Hex => hex::decode(text).ok(),
            Self::Base64 => STANDARD_PAD_INDIFFERENT.decode(text).ok(),
            Self::Base64Url => URL_SAFE_NO_PAD_INDIFFERENT.decode(text).ok(),
        }
    }

    pub(crate) fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Text => String::from_utf8_lossy(bytes).into_owned(),
            Self::Hex => hex::encode(bytes),
            Self::Base64 => STANDARD.encode(bytes),
            Self::Base64Url => URL_SAFE_NO_PAD_INDIFFERENT.encode(bytes),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Hex => "hex",
            Self::Base64 => "base64",
            Self::Base64Url => "base64url",
        }
    }
}
