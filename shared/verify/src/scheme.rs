//! The public API, with the three first schemes. The description engine replaces this file.
#![allow(missing_docs)]
use std::time::Duration;

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use crate::{Batch, Id, Invalid, Keys, Refusal, Request, Verdict, Verified};

#[derive(Clone, Debug, serde::Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Description {
    pub extends: Option<String>,
}
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub window: Option<Duration>,
    pub endpoint_id: Option<String>,
}
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variants {
    Hold,
    Refuse,
    Deliver,
}
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DefaultOrder {
    pub key: String,
    pub version: String,
    pub unless: Option<String>,
}
#[derive(Clone, Debug)]
pub struct Scheme {
    name: &'static str,
    window: Duration,
    order: Option<DefaultOrder>,
}

impl Scheme {
    pub fn builtin(name: &str) -> Option<Self> {
        let name = Self::builtin_names().find(|known| *known == name)?;
        let order = (name != "alkax").then(|| DefaultOrder {
            key: "/verificationId".into(),
            version: "/changedAt".into(),
            unless: Some("/id".into()),
        });
        Some(Self { name, window: Duration::from_secs(300), order })
    }
    pub fn builtin_names() -> impl Iterator<Item = &'static str> + Clone {
        ["alkax", "myaza", "myaza-legacy"].into_iter()
    }
    pub fn new(description: Description) -> Result<Self, Invalid> {
        description
            .extends
            .as_deref()
            .and_then(Self::builtin)
            .ok_or_else(|| Invalid::new("extends", "no such scheme", "name a built-in one"))
    }
    pub fn with(&self, settings: Settings) -> Result<Self, Invalid> {
        Ok(Self { window: settings.window.unwrap_or(self.window), ..self.clone() })
    }
    pub fn signs_url(&self) -> bool {
        false
    }
    pub fn accepts(&self, method: &http::Method) -> bool {
        method == http::Method::POST
    }
    pub fn variants(&self) -> Variants {
        if self.callbacks() { Variants::Refuse } else { Variants::Hold }
    }
    pub fn callbacks(&self) -> bool {
        self.name == "alkax"
    }
    pub fn order(&self) -> Option<&DefaultOrder> {
        self.order.as_ref()
    }
    pub fn check_key(&self, key: &SecretString) -> Result<(), Invalid> {
        if key.expose_secret().is_empty() {
            Err(Invalid::new("key", "the key is empty", "paste it again"))
        } else {
            Ok(())
        }
    }
    pub fn split(&self, _body: &Bytes) -> Option<Batch> {
        None
    }
    pub fn verify(
        &self,
        request: &Request<'_>,
        keys: Keys<'_>,
        now: jiff::Timestamp,
    ) -> Result<Verdict, Refusal> {
        let header = |name: &str| {
            request.headers.get(name).and_then(|v| v.to_str().ok()).ok_or(Refusal::Missing)
        };
        let (list, tag, time, id, pointers) = match self.name {
            "alkax" => (
                header("x-alkax-signature")?,
                "v1=",
                Some(header("x-alkax-timestamp")?),
                header("x-alkax-event-id")?,
                ["eventId", "type"],
            ),
            "myaza" => {
                let list = header("x-myaza-signature-v2")?;
                (
                    list,
                    "v1=",
                    Some(
                        list.split(',')
                            .find_map(|p| p.strip_prefix("t="))
                            .ok_or(Refusal::Missing)?,
                    ),
                    header("x-myaza-event-id")?,
                    ["id", "event"],
                )
            }
            _ => (
                header("x-myaza-signature")?,
                "sha256=",
                None,
                header("x-myaza-event-id")?,
                ["id", "event"],
            ),
        };
        let signed = keys
            .signing
            .iter()
            .filter(|key| self.check_key(key).is_ok())
            .filter_map(|key| Hmac::<Sha256>::new_from_slice(key.expose_secret().as_bytes()).ok())
            .any(|mac| {
                let mac = mac
                    .chain_update(time.map(|t| format!("{t}.")).unwrap_or_default())
                    .chain_update(request.body);
                list.split(',')
                    .filter_map(|p| hex::decode(p.strip_prefix(tag)?).ok())
                    .any(|s| mac.clone().verify_slice(&s).is_ok())
            });
        if !signed {
            return Err(Refusal::Signature);
        }
        if time.is_some_and(|t| {
            !t.parse::<i64>().is_ok_and(|t| t.abs_diff(now.as_second()) <= self.window.as_secs())
        }) {
            return Err(Refusal::Timestamp);
        }
        let json: serde_json::Value = serde_json::from_slice(request.body).unwrap_or_default();
        let [own, kind] = pointers.map(|name| json[name].as_str());
        if own.is_some_and(|own| own != id) {
            return Err(Refusal::IdMismatch);
        }
        Ok(Verdict::Event(Verified {
            id: Id::Given(id.into()),
            event_type: kind.or(header("x-myaza-event").ok()).unwrap_or_default().into(),
            content_hash: Sha256::digest(request.body).into(),
            body: request.body.clone(),
            content_type: header("content-type").ok().map(Into::into),
            guards_content: own.is_none() && !self.callbacks(),
            is_batch: false,
        }))
    }
}
