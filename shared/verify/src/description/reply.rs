//! `reply` and `[[handshakes]]`.

use std::collections::BTreeMap;

use serde::Deserialize;

/// An answer, and the requests that get it.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct ReplyDescription {
    /// The handshake's method. Default: `POST`.
    pub method: Option<String>,
    /// A place that the request must have.
    pub when: Option<String>,
    /// The value that `when` must have.
    pub equals: Option<String>,
    /// A place that the request must not have.
    pub unless: Option<String>,
    /// Whether the handshake is answered without a signature.
    #[serde(default)]
    pub unsigned: bool,
    /// A place that must hold the source's verify token.
    pub token: Option<String>,
    /// The status. Default: 200.
    pub status: Option<u16>,
    /// The body, as text with places in braces. `{mac:PLACE}` is that value's signature.
    pub text: Option<String>,
    /// The body, as a JSON object whose strings are like `text`.
    pub json: Option<BTreeMap<String, serde_json::Value>>,
    /// Headers, whose values are like `text`.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Makes `{mac:PLACE}` use the HMAC of this label as its key, in place of the signing key.
    pub mac_label: Option<String>,
    /// A regular expression for the text that an unsigned handshake may have signed with `{mac:PLACE}`.
    /// No event whose signed text matches it is accepted.
    pub challenge: Option<String>,
    /// A template whose SHA-256, in hex, is `{digest}`. It may use `{verify_token}` and `{url}`.
    pub digest: Option<String>,
    /// A URL in the request that must be fetched to finish the handshake.
    pub confirm: Option<ConfirmDescription>,
    /// The place where the sender hands over the key. It is taken only while the operator expects one.
    pub hands_over: Option<String>,
}

/// A URL that a signed handshake names, and that the receiver fetches to agree to it.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct ConfirmDescription {
    /// The place of the URL.
    pub at: String,
    /// What the URL must start with: at least `https://`, the host and a slash. It may use `{settings.NAME}`.
    pub starts_with: String,
}
