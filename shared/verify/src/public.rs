//! Public keys: the forms that they are written in, and the signatures that they verify.

use std::borrow::Cow;

use p256::ecdsa::signature::hazmat::PrehashVerifier;
use ring::{
    signature as forms,
    signature::{UnparsedPublicKey, VerificationAlgorithm},
};
use sha1::Sha1;
use sha2::{Digest, Sha512};
use x509_cert::{
    Certificate,
    der::{Decode, Encode, asn1::UintRef},
    spki::SubjectPublicKeyInfoRef,
};

use crate::{
    Algorithm,
    crypto::{Encoding, sha256},
};

/// The allowed lengths of an RSA modulus, in bytes: 2048 to 8192 bits.
const RSA_SIZES: std::ops::RangeInclusive<usize> = 256..=1024;

/// The type of key that an algorithm takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeyType {
    Ed25519,
    P256,
    P384,
    P521,
    Rsa,
}

impl KeyType {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ed25519 => "an Ed25519 public key",
            Self::P256 => "a P-256 public key",
            Self::P384 => "a P-384 public key",
            Self::P521 => "a P-521 public key",
            Self::Rsa => "an RSA public key of 2048 bits or more",
        }
    }

    /// The bare key in a text: PEM, or else DER or the bare key itself in `encoding`.
    pub(crate) fn decode(self, text: &str, encoding: Encoding) -> Option<Vec<u8>> {
        let bytes = match pem_blocks(text).next() {
            Some(block) => block,
            None => encoding.decode(without_breaks(text).as_bytes()),
        };
        self.in_der(&bytes?)
    }

    /// The bare key in a `SubjectPublicKeyInfo` or a certificate, or the bytes if they are a bare key.
    pub(crate) fn in_der(self, bytes: &[u8]) -> Option<Vec<u8>> {
        if self.is_bare(bytes) {
            return Some(bytes.to_vec());
        }
        let key = match SubjectPublicKeyInfoRef::from_der(bytes) {
            Ok(info) => info.subject_public_key.as_bytes()?.to_vec(),
            Err(_) => {
                let info =
                    Certificate::from_der(bytes).ok()?.tbs_certificate.subject_public_key_info;
                info.subject_public_key.as_bytes()?.to_vec()
            }
        };
        self.is_bare(&key).then_some(key)
    }

    /// The bare key in a JSON Web Key, unless it is of another type or not for signatures.
    pub(crate) fn in_jwk(self, jwk: &serde_json::Value) -> Option<Vec<u8>> {
        let number = |name: &str| Encoding::Base64Url.decode(jwk[name].as_str()?.as_bytes());
        let point = |size: usize| {
            // Some servers drop a coordinate's leading zeros.
            let padded = |n: Vec<u8>| Some([vec![0; size.checked_sub(n.len())?], n].concat());
            Some([vec![4], padded(number("x")?)?, padded(number("y")?)?].concat())
        };
        let key = match (self, jwk["kty"].as_str()?, jwk["crv"].as_str()) {
            _ if jwk["use"].as_str().is_some_and(|purpose| purpose != "sig") => None,
            (Self::Ed25519, "OKP", Some("Ed25519")) => number("x"),
            (Self::P256, "EC", Some("P-256")) => point(32),
            (Self::P384, "EC", Some("P-384")) => point(48),
            (Self::P521, "EC", Some("P-521")) => point(66),
            (Self::Rsa, "RSA", _) => {
                let (n, e) = (number("n")?, number("e")?);
                [UintRef::new(&n).ok()?, UintRef::new(&e).ok()?].to_der().ok()
            }
            _ => None,
        };
        key.filter(|key| self.is_bare(key))
    }

    /// A bare key has no X.509 wrapper: it is a curve point (uncompressed for ECDSA), or PKCS #1's
    /// modulus and exponent.
    fn is_bare(self, key: &[u8]) -> bool {
        match self {
            Self::Ed25519 => key.len() == 32,
            Self::P256 => key.len() == 65,
            Self::P384 => key.len() == 97,
            Self::P521 => key.len() == 133,
            Self::Rsa => matches!(
                Vec::<UintRef<'_>>::from_der(key).as_deref(),
                Ok([modulus, _]) if RSA_SIZES.contains(&modulus.as_bytes().len())
            ),
        }
    }
}

/// The bytes of each PEM block. Strict parsers refuse eBay's PEM, which has no line breaks.
pub fn pem_blocks(text: &str) -> impl Iterator<Item = Option<Vec<u8>>> {
    let blocks = text.split("-----BEGIN ").skip(1).map(|block| block.split("-----").nth(1));
    blocks.map(|base64| Encoding::Base64.decode(without_breaks(base64?).as_bytes()))
}

/// Removes white space, and the literal `\n` that a key has when copied out of JSON or code.
fn without_breaks(text: &str) -> String {
    text.replace(r"\n", "").replace(r"\r", "").split_whitespace().collect()
}

impl Algorithm {
    /// `None` if the sender and the receiver share the key.
    pub(crate) fn key_type(self) -> Option<KeyType> {
        match self {
            Self::Ed25519 | Self::Ed25519Sha256 => Some(KeyType::Ed25519),
            Self::EcdsaP256 | Self::EcdsaP256Sha1 => Some(KeyType::P256),
            Self::EcdsaP384 => Some(KeyType::P384),
            Self::EcdsaP521 => Some(KeyType::P521),
            Self::RsaSha1 | Self::RsaSha256 | Self::RsaSha512 => Some(KeyType::Rsa),
            Self::RsaPssSha256 | Self::RsaPssSha512 => Some(KeyType::Rsa),
            _ => None,
        }
    }

    /// Whether any signature is valid for this bare public key. An ECDSA signature may be DER, or
    /// `r` then `s`.
    pub(crate) fn verifies_public(
        self,
        key: &[u8],
        message: &[impl AsRef<[u8]>],
        signatures: &[Vec<u8>],
    ) -> bool {
        let by_ring = |allowed: &[&'static dyn VerificationAlgorithm], message: &[u8]| {
            let mut keys = allowed.iter().map(|&form| UnparsedPublicKey::new(form, key));
            keys.any(|key| signatures.iter().any(|it| key.verify(message, it).is_ok()))
        };
        let whole =
            |allowed: &[&'static dyn VerificationAlgorithm]| by_ring(allowed, &joined(message));
        // ring hashes the message before it parses the signature. To save a hash, the `r` then `s`
        // form is tried only if a signature has that form's length.
        let ecdsa =
            |size: usize, raw: &'static forms::EcdsaVerificationAlgorithm, der| match signatures
                .iter()
                .any(|signature| signature.len() == size)
            {
                true => whole(&[raw, der]),
                false => whole(&[der]),
            };
        macro_rules! prehashed {
            ($curve:ident, $hash:ty) => {{
                use $curve::ecdsa::{Signature, VerifyingKey};
                let hash = message.iter().fold(<$hash>::new(), <$hash>::chain_update).finalize();
                let read =
                    |bytes| Signature::from_der(bytes).or_else(|_| Signature::from_slice(bytes));
                let mut signatures = signatures.iter().filter_map(|bytes| read(bytes).ok());
                VerifyingKey::from_sec1_bytes(key)
                    .is_ok_and(|key| signatures.any(|it| key.verify_prehash(&hash, &it).is_ok()))
            }};
        }
        match self {
            Self::Ed25519 => whole(&[&forms::ED25519]),
            Self::Ed25519Sha256 => by_ring(&[&forms::ED25519], &sha256(message)),
            Self::EcdsaP256 => {
                ecdsa(64, &forms::ECDSA_P256_SHA256_FIXED, &forms::ECDSA_P256_SHA256_ASN1)
            }
            Self::EcdsaP384 => {
                ecdsa(96, &forms::ECDSA_P384_SHA384_FIXED, &forms::ECDSA_P384_SHA384_ASN1)
            }
            Self::EcdsaP256Sha1 => prehashed!(p256, Sha1),
            Self::EcdsaP521 => prehashed!(p521, Sha512),
            Self::RsaSha1 => whole(&[&forms::RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY]),
            Self::RsaSha256 => whole(&[&forms::RSA_PKCS1_2048_8192_SHA256]),
            Self::RsaSha512 => whole(&[&forms::RSA_PKCS1_2048_8192_SHA512]),
            Self::RsaPssSha256 => whole(&[&forms::RSA_PSS_2048_8192_SHA256]),
            Self::RsaPssSha512 => whole(&[&forms::RSA_PSS_2048_8192_SHA512]),
            _ => false,
        }
    }
}

pub(crate) fn joined(parts: &[impl AsRef<[u8]>]) -> Cow<'_, [u8]> {
    match parts {
        [whole] => whole.as_ref().into(),
        _ => parts.iter().map(AsRef::as_ref).collect::<Vec<_>>().concat().into(),
    }
}
