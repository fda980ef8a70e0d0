//! The format that users write under `[schemes.NAME]`. The doc comments become the editor's help.

pub(crate) mod key_form;
pub(crate) mod one_or_more;
pub(crate) mod proof;
pub(crate) mod public_key;
pub(crate) mod reply;
pub(crate) mod settings;

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;

use self::{
    key_form::KeyForm,
    one_or_more::OneOrMore,
    proof::{EncryptedDescription, ExpectDescription, Format, PairsDescription},
    public_key::PublicKeyDescription,
    reply::ReplyDescription,
    settings::SettingDescription,
};
use crate::{About, Algorithm, TimeUnit, crypto::Encoding, url::UrlForm};

/// How a sender signs, identifies and checks its webhooks.
///
/// A *place* is `/json/pointer`, `header:Name`, `form:name` or `query:name`; in a token, `claim:/name` or `jws:/name`.
/// A *template* is a place, or text with places in braces.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Description {
    /// A built-in scheme to start from. Each key given here replaces that scheme's.
    pub extends: Option<String>,
    /// The place of the signature, or several places of which any may hold a good one. `{n}` in a header's name
    /// stands for 1, 2 and so on. A token may also be in the `path`, as its last segment.
    pub signature: Option<OneOrMore<String>>,
    /// What the signature's place holds. Default: `plain`.
    pub format: Option<Format>,
    /// What comes before each signature, such as `sha256=`.
    pub prefix: Option<String>,
    /// What comes between the parts of the signature header. Default: a comma.
    pub separator: Option<char>,
    /// Whether each signature comes with its own timestamp, in groups separated by spaces.
    pub groups: Option<bool>,
    /// Whether the sender adds a signature for each live key. If not, `sign_as = "sender"` uses the newest.
    pub signs_with_each_key: Option<bool>,
    /// Headers that go with each signature, such as the name of its algorithm. `{signature}`,
    /// `{signature_upper}` and `{timestamp}` are filled in.
    pub signature_headers: Option<BTreeMap<String, String>>,
    /// How the signature is made. Several must take the same type of key. Default: `hmac-sha256`.
    pub algorithm: Option<OneOrMore<Algorithm>>,
    /// How the signature is written. Default: `hex`.
    pub(crate) encoding: Option<Encoding>,
    /// How the key is written. Default: `text`, used as it is; for a public key, `base64` or PEM.
    pub(crate) key_encoding: Option<Encoding>,
    /// What to drop from the start of a key, if it is there, before decoding it.
    pub key_prefix: Option<String>,
    /// Whether the whole key is also tried as text, for a sender whose keys do not show how they are used.
    pub key_also_text: Option<bool>,
    /// What the sender's keys look like, so that a wrong one is refused when it is added. Not inherited.
    pub(crate) key_form: Option<KeyForm>,
    /// Filters that make the key from the secret, such as `sha1`.
    pub derive_key: Option<String>,
    /// A template of what is signed. It may also use `{body}`, `{timestamp}`, `{url}`, `{method}`,
    /// `{path}`, `{crc32}`, `{settings.NAME}`, `{token_headers}`, `{endpoint_id}`, `{pairs}` and `{sorted_form}`.
    /// Default: `{body}`.
    pub signed: Option<String>,
    /// The claim of a JWT that holds the body's SHA-256, in hex.
    pub body_hash: Option<String>,
    /// The claim of a JWT that holds the SHA-256 of the URL with its query, in hex.
    pub url_hash: Option<String>,
    /// Where a detached JWS lists the headers that `{token_headers}` stands for.
    pub token_headers: Option<String>,
    /// How far our clock may be past a token's expiry, or before its start. Default: `5s`.
    #[serde(default, with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    pub leeway: Option<Duration>,
    /// Where the sender publishes its keys. Default: the source's secret is the key.
    pub public_key: Option<PublicKeyDescription>,
    /// What each source gives as `settings.NAME`.
    pub settings: Option<BTreeMap<String, SettingDescription>>,
    /// Values that each signed request must have.
    pub expect: Option<Vec<ExpectDescription>>,
    /// How `{pairs}` is written.
    pub(crate) pairs: Option<PairsDescription>,
    /// Where the URL has a secret of its own, besides the signature: `path` or `query:name`.
    pub secret_in: Option<String>,
    /// Whether a signature over part of the body vouches for one body only. Set it to `false` if honest events
    /// can have the same signed values. Default: `true`, unless only a time or a type is signed.
    pub single_use: Option<bool>,
    /// Whether a form may come as `multipart/form-data`.
    pub multipart: Option<bool>,
    /// The field of a form that holds the JSON, as in `form:json`. Pointers then read that field.
    pub document: Option<String>,
    /// Where the body has encrypted content.
    pub(crate) encrypted: Option<EncryptedDescription>,
    /// How `{url}` is written. Default: `exact`.
    pub(crate) url_form: Option<UrlForm>,
    /// Admits that the signature does not cover the whole body.
    pub unsigned_body: Option<bool>,
    /// The methods that carry events. Default: `POST`.
    pub methods: Option<Vec<String>>,
    /// Headers without which a request is refused.
    pub require: Option<Vec<String>>,
    /// The headers that the sender's applications read, which destinations get. A name may end in `*`.
    pub headers: Option<Vec<String>>,
    /// The sender's other signatures and tokens, which are never kept: headers as in `headers`, or `query:name`.
    pub credentials: Option<Vec<String>>,
    /// The place of the signed time, or a part of the signature header: `signature:t=` or `signature:first`.
    pub timestamp: Option<String>,
    /// How the time is written. Default: `seconds`.
    pub timestamp_unit: Option<TimeUnit>,
    /// How far the time may be from ours, either way. Default: `5m`.
    #[serde(default, with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    pub window: Option<Duration>,
    /// How old the time may be, for a sender whose retries keep their first timestamp. Default: `window`.
    #[serde(default, with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    pub max_age: Option<Duration>,
    /// A header, in seconds, that may narrow the window but never widen it.
    pub window_header: Option<String>,
    /// Templates of the event id. All that are found must agree. Without one, the content is the id.
    pub id: Option<OneOrMore<String>>,
    /// Templates of what else tells two events apart, for a sender that reuses an id for each app or endpoint.
    pub scope: Option<OneOrMore<String>>,
    /// Templates of the event type. The first that is found is used.
    #[serde(rename = "type")]
    pub event_type: Option<OneOrMore<String>>,
    /// JSON pointers and form fields whose values change when an event is sent again.
    pub volatile: Option<Vec<String>>,
    /// Whether distinct events can have equal bodies. Default: `possible`.
    pub(crate) twins: Option<Twins>,
    /// What to do with a known id that has other content. Default: `hold`.
    pub variants: Option<Variants>,
    /// A JSON pointer to a batch's list of events, or `body` if the body is the list, or `values` if the body may
    /// be a list, JSON Lines or one event.
    /// The other pointers then start at an item.
    pub items: Option<String>,
    /// Whether a callback can have a secret of its own.
    pub callbacks: Option<bool>,
    /// How routes order this sender's events unless they say otherwise.
    pub order: Option<DefaultOrder>,
    /// The answer to a stored event. Default: an empty 200.
    pub(crate) reply: Option<ReplyDescription>,
    /// Requests that check the endpoint. They are answered and not stored.
    pub(crate) handshakes: Option<Vec<ReplyDescription>>,
    /// Other forms that the sender's requests take, any of which is accepted. Each key replaces this scheme's.
    pub alternatives: Option<Vec<Description>>,
    /// What `pokea send` sends.
    pub(crate) sample: Option<SampleDescription>,
    /// Facts for people.
    pub about: Option<About>,
}

impl Description {
    /// Fills whatever is not given here from `base`.
    pub(crate) fn over(self, base: Self) -> Self {
        let names = self.id.iter().chain(&self.event_type).flat_map(OneOrMore::as_slice);
        let reads_other_fields = (names.chain(&self.timestamp).chain(&self.items))
            .any(|text| text.contains('/') || text.contains("form:"));
        let signs_alike = self.signature.is_none()
            && self.signed.is_none()
            && self.algorithm.is_none()
            && self.items.is_none();
        macro_rules! inherit {
            ($($key:ident)*) => {
                Self {
                    extends: None,
                    about: self.about,
                    // Another sender may sign in the same way with other keys.
                    key_form: self.key_form,
                    // A scheme that narrows `window` must not inherit the base's longer `max_age`.
                    max_age: self.max_age.or(base.max_age.filter(|_| self.window.is_none())),
                    // The base's sample would lack the fields that the new keys read.
                    sample: self.sample.or(base.sample.filter(|_| !reads_other_fields)),
                    // The base's scope belongs to the base's id, and not to a new id.
                    scope: self.scope.or(base.scope.filter(|_| self.id.is_none())),
                    // A scheme that changes the proof must not still accept the base's other proofs.
                    alternatives: self.alternatives.or(base.alternatives.filter(|_| signs_alike)),
                    // These headers describe the base's signature, and could overwrite the new one.
                    signature_headers: self.signature_headers.or(base.signature_headers.filter(|_| signs_alike)),
                    $($key: self.$key.or(base.$key),)*
                }
            };
        }
        inherit!(
            signature prefix separator groups algorithm encoding key_encoding key_prefix signed url_form
            unsigned_body methods require timestamp timestamp_unit window window_header id event_type
            volatile twins variants items callbacks order reply handshakes headers credentials
            signs_with_each_key key_also_text
            format body_hash url_hash token_headers leeway public_key settings expect
            derive_key pairs secret_in single_use multipart document encrypted
        )
    }
}

/// Whether distinct events can have equal bodies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Twins {
    /// They cannot, so a known body under a new unsigned id is held as a replay.
    Never,
    /// They might, so the id alone decides.
    #[default]
    Possible,
    /// They often do, so each request without an id is a new event.
    Routine,
}

/// What to do with a known id that has other content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Variants {
    /// Hold it, and answer as usual.
    #[default]
    Hold,
    /// Hold it, and answer 409.
    Refuse,
    /// Deliver it as an event of its own.
    Deliver,
}

/// How a sender's events are ordered, as JSON pointers.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct DefaultOrder {
    /// What names the entity.
    pub key: String,
    /// What grows with each change to it.
    pub version: String,
    /// Events that have this field are not ordered.
    pub unless: Option<String>,
}

/// A plausible event. `$id`, `$number` (made from the id), `$type`, `$kind` and `$action` (the type before and
/// after its first dot), `$time`, `$seconds` and `$millis` are filled in, and `$base64(text)` is encoded.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct SampleDescription {
    /// Its type.
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    /// Its body: JSON or a form.
    pub body: Option<String>,
    /// Bodies for the types that have another shape.
    #[serde(default)]
    pub bodies: BTreeMap<String, String>,
    /// Headers besides those that the scheme reads.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}
