//! `format`, `pairs`, `[[expect]]` and `encrypted`: the parts of a proof besides a plain signature.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::one_or_more::OneOrMore;
use crate::crypto::Encoding;

/// What the signature's place holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// The signature alone, in `encoding`.
    #[default]
    Plain,
    /// A JSON Web Token. Its claims are at `claim:/name`, and its header at `jws:/name`.
    Jwt,
    /// A JWS whose payload is left out, and is the text of `signed`.
    DetachedJws,
    /// An HTTP Message Signature (RFC 9421). Its parameters are at `claim:/name`.
    HttpMessageSignature,
    /// JSON in base64, with the signature at `/signature`. Its other, unsigned, fields are at `claim:/name`.
    Base64Json,
}

impl Format {
    /// Whether the format itself says what is signed, and not `signed`.
    pub(crate) fn fixes_message(self) -> bool {
        matches!(self, Self::Jwt | Self::HttpMessageSignature)
    }
}

/// How `{pairs}` writes names and values.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PairsDescription {
    /// A header that lists the signed headers, with commas between them. Default: the form's fields are signed.
    pub listed_in: Option<String>,
    /// Whether they are sorted by name. Default: they stay in the order sent.
    pub sorted: bool,
    /// What comes between a name and its value. Default: `=`.
    pub equals: Option<String>,
    /// What comes between pairs. Default: `&`.
    pub joiner: Option<String>,
    /// Names that are left out, besides the signature's.
    pub except: Vec<String>,
    /// Whether values are escaped, as PHP's `urlencode` does.
    pub urlencode: bool,
}

/// A value that each request must have.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ExpectDescription {
    /// Its place. Of several, one must be present, and all that are present must fit.
    pub at: OneOrMore<String>,
    /// What it may be: plain text, `{settings.NAME}`, or another place in braces. Default: anything.
    pub equals: Option<OneOrMore<String>>,
    /// A regular expression that all of it must match.
    pub matches: Option<String>,
    /// Whether it may be absent.
    #[serde(default)]
    pub optional: bool,
    /// It may be absent from a request that has this place.
    pub unless: Option<String>,
    /// It is expected only if these settings have these values.
    #[serde(default)]
    pub when: BTreeMap<String, String>,
}

/// Where a JSON body keeps content that is encrypted with AES-256-GCM. The key is the secret
/// `SOURCE.decryption-key`. The stored event has the content as `plaintext`, beside the ciphertext.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct EncryptedDescription {
    /// A JSON pointer to the ciphertext, in base64, with the tag last.
    pub ciphertext: String,
    /// A JSON pointer to the nonce, which is 12 characters of text.
    pub nonce: String,
    /// A JSON pointer to the associated data, as text.
    pub associated_data: Option<String>,
    /// How the key is written. Default: `text`.
    pub key_encoding: Option<Encoding>,
}
