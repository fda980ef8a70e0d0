//! The short-lived token with which a GitHub App proves who it is: a JWT, signed with RS256.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use pokea_inbox::Time;
use pokea_verify::pem_blocks;
use ring::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

/// Whether the text is an RSA private key in PEM, as GitHub issues it.
pub fn is_private_key(key: &SecretString) -> bool {
    key_pair(key).is_some()
}

/// `None` unless the key [is a private key](is_private_key).
pub(crate) fn sign(key: &SecretString, issuer: &str, now: Time) -> Option<SecretString> {
    // GitHub refuses a token that is issued ahead of its clock, or lasts over ten minutes.
    let claims = json!({ "iss": issuer, "iat": now.seconds() - 60, "exp": now.seconds() + 300 });
    let parts = [json!({ "alg": "RS256", "typ": "JWT" }), claims];
    let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");

    let pair = key_pair(key)?;
    let mut signature = vec![0; pair.public().modulus_len()];
    pair.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).ok()?;
    Some(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)).into())
}

fn key_pair(key: &SecretString) -> Option<RsaKeyPair> {
    let der = pem_blocks(key.expose_secret()).next()??;
    RsaKeyPair::from_der(&der).or_else(|_| RsaKeyPair::from_pkcs8(&der)).ok()
}
