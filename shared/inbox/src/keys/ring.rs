//! The secret JSON document, which a person may have typed.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use pokea_json::without_bom;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::digest;

/// The document, or one name in it, is not as it should be. The text quotes nothing from it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    /// The document as a whole cannot be read.
    #[error("the secret is not a JSON object (line {line}, column {column})")]
    Document {
        /// Counted from one.
        line: usize,
        /// Counted from one.
        column: usize,
    },
    /// One name's keys cannot be read. The others are unaffected.
    #[error(
        r#"its keys are neither a text nor a list like [{{"key": "...", "expires": "2027-02-01T00:00:00Z"}}]"#
    )]
    Entry,
}

/// One key.
#[derive(Clone, Debug)]
pub struct StoredKey {
    /// The key as the sender or the destination shows it.
    pub key: SecretString,
    /// When it stops being used.
    pub expires: Option<Timestamp>,
}

impl StoredKey {
    /// Whether it may be used. An empty key never may.
    pub fn is_live(&self, now: Timestamp) -> bool {
        !self.key.expose_secret().trim().is_empty() && self.expires.is_none_or(|end| now < end)
    }

    /// Names the key without showing it.
    pub fn fingerprint(&self) -> String {
        fingerprint(&self.key)
    }
}

/// Names a secret without showing it.
pub fn fingerprint(secret: &SecretString) -> String {
    digest(&["fingerprint", secret.expose_secret()])[..8].to_owned()
}

/// The keys under one name, newest first.
#[derive(Clone, Debug, Default)]
pub struct KeySet {
    /// All keys, including expired ones.
    pub keys: Vec<StoredKey>,
    /// Until then a signature that matches no key is answered 503, so that the sender tries again,
    /// unless the [new key has worked](crate::activity::Activity::expects_key).
    pub expect_until: Option<Timestamp>,
}

impl KeySet {
    /// The keys that may be used, newest first.
    pub fn live(&self, now: Timestamp) -> Vec<SecretString> {
        self.keys.iter().filter(|key| key.is_live(now)).map(|key| key.key.clone()).collect()
    }

    /// Whether a key that is not here yet may already be in use.
    pub fn expects_new_key(&self, now: Timestamp) -> bool {
        self.expect_until.is_some_and(|end| now < end)
    }

    /// Puts a key first, without an expiry. Adding it twice is harmless.
    pub fn add(&mut self, key: SecretString) {
        self.keys.retain(|known| known.key.expose_secret() != key.expose_secret());
        self.keys.insert(0, StoredKey { key, expires: None });
    }

    fn from_json(value: &Value) -> Result<Self, Malformed> {
        #[derive(Deserialize)]
        #[serde(untagged, deny_unknown_fields)]
        enum Line {
            Bare(SecretString),
            Key { key: SecretString, expires: Option<Timestamp> },
            Expect { expect_until: Timestamp },
        }

        // The AWS console's key/value editor saves a list as a string.
        let unwrapped = value
            .as_str()
            .and_then(|text| serde_json::from_str::<Value>(text).ok())
            .filter(|inner| inner.is_array() || inner.is_object());
        let value = unwrapped.as_ref().unwrap_or(value);

        // White space around a key comes from pasting it, and would turn every event into a 401.
        let stored = |key: SecretString, expires| StoredKey {
            key: key.expose_secret().trim().into(),
            expires,
        };
        let mut set = Self::default();
        for line in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            match Line::deserialize(line).map_err(|_| Malformed::Entry)? {
                Line::Bare(key) => set.keys.push(stored(key, None)),
                Line::Key { key, expires } => set.keys.push(stored(key, expires)),
                Line::Expect { expect_until } => set.expect_until = Some(expect_until),
            }
        }
        Ok(set)
    }

    fn to_json(&self) -> Vec<Value> {
        let keys = self.keys.iter().map(|StoredKey { key, expires }| match expires {
            Some(expires) => json!({ "key": key.expose_secret(), "expires": expires }),
            None => json!({ "key": key.expose_secret() }),
        });
        keys.chain(self.expect_until.map(|end| json!({ "expect_until": end }))).collect()
    }
}

/// All the keys of one vault, by name.
#[derive(Clone, Default)]
pub struct KeyRing {
    /// Kept as typed, so that editing one name never rewrites another.
    document: Map<String, Value>,
    sets: BTreeMap<String, Result<KeySet, Malformed>>,
}

impl KeyRing {
    /// Reads what a vault holds. No value, or a blank one, is a ring without keys.
    pub fn parse(text: Option<&SecretString>) -> Result<Self, Malformed> {
        let bytes = without_bom(text.map_or("", ExposeSecret::expose_secret).as_bytes());
        if bytes.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let document: Map<String, Value> = serde_json::from_slice(bytes)
            .map_err(|error| Malformed::Document { line: error.line(), column: error.column() })?;
        let sets = document.iter().map(|(name, keys)| (name.clone(), KeySet::from_json(keys)));
        Ok(Self { sets: sets.collect(), document })
    }

    /// The names in the document, in alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.sets.keys().map(String::as_str)
    }

    /// The keys under a name; none if the name is unknown.
    pub fn get(&self, name: &str) -> Result<&KeySet, Malformed> {
        static NONE: KeySet = KeySet { keys: Vec::new(), expect_until: None };
        self.sets.get(name).map_or(Ok(&NONE), |set| set.as_ref().map_err(Clone::clone))
    }

    /// The usable keys under a name, newest first; none if they cannot be read.
    pub fn live(&self, name: &str, now: Timestamp) -> Vec<SecretString> {
        self.get(name).map(|set| set.live(now)).unwrap_or_default()
    }

    /// Replaces the keys under a name.
    pub fn set(&mut self, name: &str, keys: KeySet) {
        self.document.insert(name.to_owned(), keys.to_json().into());
        self.sets.insert(name.to_owned(), Ok(keys));
    }

    /// The text for the vault.
    pub fn to_secret(&self) -> SecretString {
        format!("{:#}", Value::Object(self.document.clone())).into()
    }
}

impl fmt::Debug for KeyRing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}
