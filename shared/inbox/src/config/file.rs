//! The file as it is written. These comments are what an editor shows.

use std::{collections::BTreeMap, fmt, marker::PhantomData};

use pokea_verify::{Description, SettingValue};
use serde::{
    Deserialize, Deserializer,
    de::{self, IntoDeserializer, value::MapAccessDeserializer},
};

/// The JSON Schema of `pokea.toml`, for editors.
#[cfg(feature = "schema")]
pub fn json_schema() -> serde_json::Value {
    // TOML editors read draft 7.
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    generator.into_root_schema_for::<File>().to_value()
}

/// Configures a Pokea inbox. It holds no secret.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "pokea.toml"))]
#[serde(deny_unknown_fields)]
pub struct File {
    /// Such as "production". It scopes event ids and idempotency keys, so it never changes.
    pub environment: String,
    /// The endpoints. Each answers at /webhooks/NAME.
    #[serde(default)]
    pub sources: BTreeMap<String, Source>,
    /// Where events can go.
    #[serde(default)]
    pub destinations: BTreeMap<String, Destination>,
    /// Which events go where.
    #[serde(default)]
    pub routes: Vec<Route>,
    /// How senders that are not built in sign.
    #[serde(default)]
    pub schemes: BTreeMap<String, Description>,
    /// How the APIs that are not built in list their events, for `catch_up`.
    #[serde(default)]
    pub apis: BTreeMap<String, super::Api>,
}

/// One endpoint.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Source {
    /// How the sender signs: a built-in scheme, or one under `schemes`.
    pub scheme: String,
    /// The public URL exactly as the sender has it, for a scheme that signs it.
    pub url: Option<String>,
    /// How far a signed timestamp may be from now, such as "5m".
    pub window: Option<String>,
    /// The id that the sender gave this endpoint, for a scheme that signs it.
    pub endpoint_id: Option<String>,
    /// What the scheme asks for, such as the account that events must be for. `pokea schemes NAME` lists them.
    #[serde(default)]
    pub settings: BTreeMap<String, SettingValue>,
    /// How long finished events are kept and recognised: "90d" by default, or "forever".
    pub retention: Option<String>,
    /// How to tell an entity's newer event from an older one, or false. By default, the scheme's.
    pub order: Option<OrTable<bool, Order>>,
    /// The addresses or CIDR ranges that may call. By default, any.
    pub allow_ips: Option<Vec<String>>,
    /// Silence for longer than this, such as "6h", raises an alarm.
    pub expect_every: Option<String>,
    /// Keeps refused requests this long, such as "24h", for `pokea recover`. Off by default.
    pub quarantine: Option<String>,
    /// Fetches the events that the sender's API has and the inbox lacks.
    pub catch_up: Option<super::catch_up::Written>,
    /// The sender's headers that destinations get besides the scheme's, such as "x-trace-*".
    pub forward_headers: Option<Vec<String>>,
}

/// How events are ordered. A key that is left out is inherited.
#[derive(Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Order {
    /// The field that names the entity, such as "/data/id".
    pub key: Option<String>,
    /// The field that grows with each change: an RFC 3339 time or a number.
    pub version: Option<String>,
    /// A body that has this field is not ordered.
    pub unless: Option<String>,
    /// A name that makes events one kind, so that they supersede each other whatever their types.
    /// By default an event's kind is its type up to the first `.`, `/` or `:`.
    pub kind: Option<String>,
}

/// Somewhere that events go: exactly one of `url`, `sqs`, `eventbridge`, `lambda` and `handler`.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Destination {
    /// Gets a signed POST. HTTPS, or HTTP on loopback. One that holds a token is { secret = "NAME" }.
    pub url: Option<OrTable<String, SecretUrl>>,
    /// The ARN of a queue.
    pub sqs: Option<String>,
    /// The ARN of an event bus.
    pub eventbridge: Option<String>,
    /// The ARN of a function.
    pub lambda: Option<String>,
    /// The name of a Rust handler in the worker.
    pub handler: Option<String>,
    /// For the handler to read.
    #[cfg_attr(feature = "schema", schemars(with = "Option<BTreeMap<String, serde_json::Value>>"))]
    pub settings: Option<toml::Table>,
    /// Sent to `url` besides Pokea's own.
    pub headers: Option<Headers>,
    /// Whose signature `url` gets: "standard-webhooks" by default, or the "sender"'s.
    pub sign_as: Option<super::SignAs>,
    /// The time for one attempt: "15s" by default, "60s" at most.
    pub timeout: Option<String>,
    /// The wait before each retry, such as ["5s", "1m"]. By default they last about seven days.
    pub retries: Option<Vec<String>>,
    /// The most attempts to start, such as "5/s", "30/m" or "100/h". By default the pace adapts.
    pub rate: Option<String>,
    /// The most attempts at once. By default the limit adapts.
    pub concurrency: Option<i64>,
    /// HTTP statuses that end a delivery at once, such as [410, 422]. By default all are retried.
    pub give_up_on: Option<Vec<i64>>,
}

/// A URL that is itself a secret.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct SecretUrl {
    /// The name that `pokea secret add` stored it under, never the URL itself.
    pub secret: String,
}

pub type Headers = BTreeMap<String, OrTable<String, SecretHeader>>;

/// A value that ends in a secret.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct SecretHeader {
    /// The name that `pokea secret add` stored it under, never the secret itself.
    pub secret: String,
    /// The text before it, such as "Bearer ".
    pub prefix: Option<String>,
}

/// Sends some of a source's events to a destination.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Route {
    /// A source's name, or "outbox" for the effects that handlers emit.
    pub source: String,
    /// Event types, in which `*` stands for any text. By default, all.
    pub types: Option<Vec<String>>,
    /// A destination's name.
    pub to: String,
    /// How to tell an entity's newer event from an older one, or false. By default, the source's.
    pub order: Option<OrTable<bool, Order>>,
    /// Fetches the authoritative state before each attempt, and hands it over with the event.
    pub reconcile: Option<Reconcile>,
    /// A jq condition on the body, such as '.livemode and .data.amount > 1000'.
    pub when: Option<String>,
    /// A jq expression whose result is sent in place of the body, such as 'del(.email)'.
    pub transform: Option<String>,
    /// How long each delivery waits, such as "30s". With `order`, a burst settles to its newest event.
    pub delay: Option<String>,
}

/// An authenticated GET.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Reconcile {
    /// Its path and query may hold fields of the event, written like {/data/id}.
    pub url: String,
    /// Sent with the request.
    pub headers: Option<Headers>,
}

// By hand, since serde's `untagged` forgets what was wrong inside the table, and where.
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(untagged, inline))]
pub enum OrTable<P, T> {
    Plain(P),
    Table(T),
}

impl<'de, P: Deserialize<'de>, T: Deserialize<'de>> Deserialize<'de> for OrTable<P, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OrTableVisitor(PhantomData))
    }
}

struct OrTableVisitor<P, T>(PhantomData<(P, T)>);

impl<'de, P: Deserialize<'de>, T: Deserialize<'de>> de::Visitor<'de> for OrTableVisitor<P, T> {
    type Value = OrTable<P, T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let takes_text = P::deserialize(de::value::StrDeserializer::<de::value::Error>::new(""));
        f.write_str(if takes_text.is_ok() { "a string or a table" } else { "false or a table" })
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Self::Value, E> {
        let plain = P::deserialize(flag.into_deserializer()).map(OrTable::Plain);
        plain.map_err(|_: E| E::invalid_type(de::Unexpected::Bool(flag), &self))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        let plain = P::deserialize(text.into_deserializer()).map(OrTable::Plain);
        plain.map_err(|_: E| E::invalid_type(de::Unexpected::Str(text), &self))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(OrTable::Table)
    }
}
