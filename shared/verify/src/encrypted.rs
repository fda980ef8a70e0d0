//! Events whose content is encrypted with a key that the sender shares with one receiver.

use bytes::Bytes;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Encoding, Invalid, Refusal, Scheme,
    crypto::sha256_framed,
    json::{self, Pointer},
    template::pointer,
};

const FIELD: &str = "encrypted";

/// Where a JSON body keeps content that is encrypted with AES-256-GCM. The key is the secret
/// `SOURCE.decryption-key`. The stored event has the content as `plaintext`, beside the ciphertext.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct EncryptedDescription {
    /// A JSON pointer to the ciphertext, in base64, with the tag last.
    pub ciphertext: String,
    /// A JSON pointer to the nonce, which is 12 characters of text.
    pub nonce: String,
    /// A JSON pointer to the associated data, as text.
    pub associated_data: Option<String>,
    /// How the key is written. Default: `text`.
    pub key_encoding: Option<Encoding>,
}

#[derive(Debug)]
pub(crate) struct Encrypted {
    pub(crate) ciphertext: Pointer,
    pub(crate) nonce: Pointer,
    associated_data: Option<Pointer>,
    key_encoding: Encoding,
}

impl Encrypted {
    pub(crate) fn new(d: &EncryptedDescription) -> Result<Self, Invalid> {
        let associated_data = d.associated_data.as_deref().map(|text| pointer(FIELD, text));
        Ok(Self {
            ciphertext: pointer(FIELD, &d.ciphertext)?,
            nonce: pointer(FIELD, &d.nonce)?,
            associated_data: associated_data.transpose()?,
            key_encoding: d.key_encoding.unwrap_or(Encoding::Text),
        })
    }

    fn key(&self, pasted: &SecretString) -> Option<LessSafeKey> {
        let bytes = self.key_encoding.decode(pasted.expose_secret().trim().as_bytes())?;
        UnboundKey::new(&AES_256_GCM, &bytes).ok().map(LessSafeKey::new)
    }

    fn associated_data(&self, body: &[u8]) -> Aad<Vec<u8>> {
        Aad::from(self.associated_data.as_ref().and_then(|at| text(body, at)).unwrap_or_default())
    }

    /// The body with its plaintext added. A body without a ciphertext is left alone, since it may be a handshake.
    pub(crate) fn open(&self, body: Bytes, keys: &[SecretString]) -> Result<Bytes, Refusal> {
        let Some(span) = self.ciphertext.find(&body) else { return Ok(body) };
        let sealed = json::scalar(&body[span.clone()]).and_then(|it| Encoding::Base64.decode(&it));
        let nonce =
            text(&body, &self.nonce).and_then(|nonce| <[u8; NONCE_LEN]>::try_from(nonce).ok());
        let (sealed, nonce) = sealed.zip(nonce).ok_or(Refusal::Malformed)?;
        let mut keys = keys.iter().filter_map(|key| self.key(key)).peekable();
        keys.peek().ok_or(Refusal::UnusableKey)?;
        let open = |key: LessSafeKey| {
            let (nonce, mut buffer) = (Nonce::assume_unique_for_key(nonce), sealed.clone());
            Some(key.open_in_place(nonce, self.associated_data(&body), &mut buffer).ok()?.to_vec())
        };
        let plaintext = keys.find_map(open).ok_or(Refusal::Signature)?;
        let plaintext = match json::document(&plaintext) {
            Some(document) => document.get().to_owned(),
            None => Value::from(String::from_utf8_lossy(&plaintext)).to_string(),
        };
        let (before, after) = body.split_at(span.end);
        Ok([before, br#","plaintext":"#, plaintext.as_bytes(), after].concat().into())
    }
}

impl Scheme {
    /// Whether a source needs [`Keys::decryption`](crate::Keys::decryption).
    pub fn needs_decryption_key(&self) -> bool {
        self.forms.iter().any(|rules| rules.encrypted.is_some())
    }

    /// Checks that a key can decrypt this scheme's events.
    pub fn check_decryption_key(&self, key: &SecretString) -> Result<(), Invalid> {
        let mut forms = self.forms.iter().filter_map(|rules| rules.encrypted.as_ref());
        forms.try_for_each(|encrypted| {
            encrypted.key(key).map(drop).ok_or_else(|| unusable(encrypted))
        })
    }

    /// Encrypts as the sender would, if the body has an object where the ciphertext belongs, as a sample has.
    pub fn encrypt(&self, body: &Bytes, key: &SecretString) -> Result<Bytes, Invalid> {
        let Some(encrypted) = &self.rules.encrypted else { return Ok(body.clone()) };
        let span = encrypted.ciphertext.find(body);
        let Some(span) = span.filter(|span| json::is_container(&body[span.clone()])) else {
            return Ok(body.clone());
        };
        let cipher = encrypted.key(key).ok_or_else(|| unusable(encrypted))?;
        // A nonce must not repeat for other content under one key, and this crate has no source of randomness.
        let digest = sha256_framed([key.expose_secret().as_bytes(), body]);
        let nonce = Encoding::Base64Url.encode(&digest[..NONCE_LEN / 4 * 3]);
        let mut sealed = body[span.clone()].to_vec();
        let aad = encrypted.associated_data(body);
        Nonce::try_assume_unique_for_key(nonce.as_bytes())
            .and_then(|nonce| cipher.seal_in_place_append_tag(nonce, aad, &mut sealed))
            .map_err(|_| Invalid::new(FIELD, "the content cannot be encrypted", "shorten it"))?;

        let quoted = |text: String| Value::from(text).to_string().into_bytes();
        let body =
            json::replace(body, vec![span], &quoted(Encoding::Base64.encode(&sealed))).concat();
        let span = encrypted.nonce.find(&body).ok_or_else(|| {
            let problem =
                format!("the body has nothing at {}, where the nonce goes", encrypted.nonce);
            Invalid::new("sample", problem, "add that field; its value will be replaced")
        })?;
        Ok(json::replace(&body, vec![span], &quoted(nonce)).concat().into())
    }
}

fn text(body: &[u8], pointer: &Pointer) -> Option<Vec<u8>> {
    Some(json::scalar(&body[pointer.find(body)?])?.into())
}

fn unusable(encrypted: &Encrypted) -> Invalid {
    let problem = format!("a decryption key is 32 bytes, as {}", encrypted.key_encoding.name());
    Invalid::new("key", problem, "copy the whole key from the sender again")
}
