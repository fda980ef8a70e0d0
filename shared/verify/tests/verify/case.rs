//! The format of `tests/vectors`. The fuzzer includes this file too.

use std::{collections::BTreeMap, fs, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use pokea_verify::{Fetched, Keys, Refusal, Request, Scheme, SettingValue, Settings, Verdict};
use secrecy::SecretString;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Case {
    pub name: String,
    #[serde(alias = "public_key")]
    secret: Option<SecretString>,
    verify_token: Option<SecretString>,
    decryption_key: Option<SecretString>,
    endpoint_id: Option<String>,
    #[serde(default)]
    settings: BTreeMap<String, SettingValue>,
    #[serde(default)]
    pub fetched: BTreeMap<String, String>,
    pub roots: Option<String>,
    now: i64,
    pub method: String,
    pub url: String,
    pub headers: BTreeMap<String, String>,
    body_base64: String,
    pub expect: String,
    pub reason: Option<String>,
    pub check: Option<String>,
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
        Scheme::builtin_names().flat_map(move |name| {
            Self::of(name, folder).map(move |(scheme, case)| (name, scheme, case))
        })
    }

    /// One scheme's cases.
    pub fn of(name: &str, folder: &str) -> impl Iterator<Item = (Scheme, Self)> + use<> {
        let scheme = Scheme::builtin(name).expect("a valid scheme");
        let json = fs::read(Path::new(folder).join(format!("{name}.json")))
            .expect("each scheme has vectors");
        let cases: Vec<Self> = serde_json::from_slice(&json).expect("vectors are JSON");
        // Addresses are the receiver's to judge, and its own tests run these cases.
        let cases = cases.into_iter().filter(|case| case.check.as_deref() != Some("address"));
        cases.map(move |mut case| {
            case.settings.remove("allow_ips");
            let settings = Settings { endpoint_id: case.endpoint_id.clone(), window: None };
            let scheme = scheme.with(settings).and_then(|it| it.with_values(&case.settings));
            let scheme = scheme.expect("the case's settings fit");
            let trusting = case.roots.as_ref().map(|roots| scheme.trusting(roots).expect("PEM"));
            (trusting.unwrap_or(scheme), case)
        })
    }

    pub fn keys(&self) -> Keys<'_> {
        Keys {
            signing: self.secret.as_slice(),
            verify_token: self.verify_token.as_slice(),
            decryption: self.decryption_key.as_slice(),
        }
    }

    pub fn fetched(&self) -> Fetched<'_> {
        Fetched { answers: &self.fetched, public_roots: &[] }
    }

    /// The verdict on a request, with this case's keys, key servers and time.
    pub fn verify(&self, scheme: &Scheme, request: &Request<'_>) -> Result<Verdict, Refusal> {
        let signing =
            scheme.keys_among(request, self.keys().signing, self.fetched(), self.now())?;
        scheme.verify(request, Keys { signing: &signing, ..self.keys() }, self.now())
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
