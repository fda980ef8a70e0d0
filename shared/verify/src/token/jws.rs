//! The compact form of a JSON Web Signature (RFC 7515), which is also a JWT's.

use memchr::{memchr, memrchr};

use crate::{
    Algorithm, Check, Format, Refusal, claim::Token, crypto::Encoding, json, public::joined,
    rules::Rules,
};

impl Algorithm {
    /// The algorithm's name in the `alg` of a JWS.
    pub(crate) fn jose_name(self) -> Option<&'static str> {
        Some(match self {
            Self::HmacSha256 => "HS256",
            Self::HmacSha384 => "HS384",
            Self::HmacSha512 => "HS512",
            Self::Ed25519 => "EdDSA",
            Self::EcdsaP256 => "ES256",
            Self::EcdsaP384 => "ES384",
            Self::EcdsaP521 => "ES512",
            Self::RsaSha256 => "RS256",
            Self::RsaSha512 => "RS512",
            Self::RsaPssSha256 => "PS256",
            Self::RsaPssSha512 => "PS512",
            _ => return None,
        })
    }
}

pub(super) fn parse(text: &[u8], rules: &Rules) -> Result<Token, Refusal> {
    let dots = memchr(b'.', text).zip(memrchr(b'.', text)).filter(|(first, last)| first < last);
    let (first, last) = dots.ok_or(Refusal::Malformed)?;
    let decode = |part| Encoding::Base64Url.decode(part).ok_or(Refusal::Malformed);
    let (header, payload) = (decode(&text[..first])?, &text[first + 1..last]);
    if !json::is_valid(&header) {
        return Err(Refusal::Malformed);
    }
    // `crit` lists extensions that change what the signature means. Only `b64` is supported.
    let is_known = |crit: &[u8]| {
        rules.format() == Format::DetachedJws
            && json::tokens(crit).eq([&b"["[..], b"\"b64\"", b"]"])
    };
    if json::first(&header, "/crit").is_some_and(|crit| !is_known(crit)) {
        return Err(Check::Algorithm.into());
    }
    if rules.format() == Format::DetachedJws && !payload.is_empty() {
        return Err(Check::Coverage.into());
    }
    let (claims, signature) = (decode(payload)?, decode(&text[last + 1..])?);
    Token { header, claims, signature, signed: text[..last].to_vec() }.with_known_algorithm(rules)
}

impl Token {
    /// What a detached JWS signs: its encoded header with the dot, and the payload, which RFC 7797 may leave unencoded.
    pub(super) fn with_payload(&self, payload: &[impl AsRef<[u8]>]) -> Vec<u8> {
        let is_unencoded = json::first(&self.header, "/b64") == Some(b"false")
            && json::first(&self.header, "/crit").is_some();
        match is_unencoded {
            true => [&self.signed[..], &joined(payload)].concat(),
            false => attach(&self.signed, payload),
        }
    }
}

pub(super) fn attach(header: &[u8], payload: &[impl AsRef<[u8]>]) -> Vec<u8> {
    [header, Encoding::Base64Url.encode(&joined(payload)).as_bytes()].concat()
}
