//! The format of `tests/vectors`. The fuzzer includes this file too.

use std::{collections::BTreeMap, fs, path::Path, slice};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use pokea_verify::{Keys, Scheme, Settings};
use secrecy::SecretString;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Case {
    pub name: String,
    #[serde(alias = "public_key")]
    secret: SecretString,
    verify_token: Option<SecretString>,
    endpoint_id: Option<String>,
    now: i64,
    pub method: String,
    pub url: String,
    pub headers: BTreeMap<String, String>,
    body_base64: String,
    pub expect: String,
    pub reason: Option<String>,
    pub event_id: Option<String>,
    pub event_ids: Option<Vec<String>>,
    /// One type, or a list for a batch.
    #[serde(rename = "type", alias = "types")]
    pub event_type: Option<serde_json::Value>,
    pub policy: Option<String>,
    pub origin: String,
}

impl Case {
    /// Every case in the folder, with its scheme's name and the scheme as the case sets it up.
    pub fn all(folder: &str) -> impl Iterator<Item = (&'static str, Scheme, Self)> {
        Scheme::builtins().flat_map(move |(name, scheme)| {
            let file = Path::new(folder).join(format!("{name}.json"));
            let json = fs::read(file).expect("each scheme has vectors");
            let cases: Vec<Self> = serde_json::from_slice(&json).expect("vectors are JSON");
            cases.into_iter().map(move |case| {
                let settings = Settings { endpoint_id: case.endpoint_id.clone(), window: None };
                (name, scheme.with(settings).expect("the case's settings fit"), case)
            })
        })
    }

    pub fn keys(&self) -> Keys<'_> {
        Keys { signing: slice::from_ref(&self.secret), verify_token: self.verify_token.as_slice() }
    }

    pub fn now(&self) -> Timestamp {
        Timestamp::from_second(self.now).expect("a time")
    }

    pub fn query(&self) -> &str {
        self.url.split_once('?').map_or("", |(_, query)| query)
    }

    pub fn body(&self) -> Vec<u8> {
        STANDARD.decode(&self.body_base64).expect("base64")
    }
}
