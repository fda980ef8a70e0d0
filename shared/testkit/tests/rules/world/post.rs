//! Requests as the founding senders make them, signed here without the engine under test.

use std::{net::IpAddr, time::Duration};

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, HeaderName, Method, Response};
use pokea_inbox::Call;
use serde_json::json;
use sha2::Sha256;

use super::World;

pub const MYAZA_KEY: &str = "myaza key";
pub const ALKAX_KEY: &str = "alkax key";

#[derive(Clone)]
pub struct Post {
    pub method: Method,
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub peer: Option<IpAddr>,
}

impl Post {
    pub fn new(path: &str, body: impl Into<Bytes>) -> Self {
        let (path, query, headers) = (path.to_owned(), String::new(), HeaderMap::new());
        Self { method: Method::POST, path, query, headers, body: body.into(), peer: None }
            .with("content-type", "application/json")
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.headers
            .insert(name.parse::<HeaderName>().unwrap(), value.to_string().try_into().unwrap());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.remove(name).unwrap();
        self
    }

    pub fn to(self, path: &str) -> Self {
        Self { path: path.to_owned(), ..self }
    }

    pub fn call(&self) -> Call<'_> {
        let Self { method, path, query, headers, body, peer } = self;
        Call { method, path, query, headers, body, peer: *peer }
    }

    pub fn signed_as_myaza(self, keys: &[&str], time: i64) -> Self {
        let signatures: String = keys
            .iter()
            .map(|key| format!(",v1={}", mac(key, &format!("{time}."), &self.body)))
            .collect();
        self.with("x-myaza-signature-v2", format!("t={time}{signatures}"))
    }

    pub fn signed_as_alkax(self, key: &str, time: i64) -> Self {
        let signature = mac(key, &format!("{time}."), &self.body);
        self.with("x-alkax-timestamp", time).with("x-alkax-signature", format!("v1={signature}"))
    }
}

pub fn mac(key: &str, start: &str, body: &[u8]) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).unwrap();
    hex::encode(mac.chain_update(start).chain_update(body).finalize().into_bytes())
}

/// The status, or for a 200 the outcome.
pub fn verdict(response: &Response<Bytes>) -> String {
    match response.headers().get("pokea-outcome") {
        Some(outcome) if response.status() == 200 => outcome.to_str().unwrap().to_owned(),
        _ => response.status().as_str().to_owned(),
    }
}

impl World {
    pub fn seconds(&self) -> i64 {
        self.ledger.now().0 / 1000
    }

    pub fn myaza_raw(&self, id: &str, body: impl Into<Bytes>) -> Post {
        Post::new("/webhooks/kyc", body)
            .with("x-myaza-event-id", id)
            .with("x-myaza-event", "verification.status_updated")
            .signed_as_myaza(&[MYAZA_KEY], self.seconds())
    }

    pub fn myaza(&self, id: &str) -> Post {
        self.myaza_with(id, "verification.completed", json!({}))
    }

    pub fn myaza_with(&self, id: &str, event_type: &str, data: serde_json::Value) -> Post {
        let created = "2027-01-01T00:00:00Z";
        let body = json!({ "id": id, "event": event_type, "createdAt": created, "data": data });
        self.myaza_raw(id, body.to_string()).with("x-myaza-event", event_type)
    }

    /// The flat event, whose id is in a header alone.
    pub fn status_update(&self, id: &str, verification: &str, status: &str, changed: &str) -> Post {
        let body =
            json!({ "verificationId": verification, "status": status, "changedAt": changed });
        self.myaza_raw(id, body.to_string())
    }

    pub fn alkax(&self, id: &str, event_type: &str, data: serde_json::Value) -> Post {
        let occurred = "2027-01-01T00:00:00Z";
        let body =
            json!({ "eventId": id, "type": event_type, "occurredAt": occurred, "data": data });
        Post::new("/webhooks/returns", body.to_string())
            .with("x-alkax-event-id", id)
            .signed_as_alkax(ALKAX_KEY, self.seconds())
    }

    /// Signed by a source's own scheme, with the key "key".
    pub fn signed(&self, source: &str, id: &str, body: impl Into<Bytes>) -> Post {
        self.signed_with_query(source, id, "", body)
    }

    pub fn signed_with_query(
        &self,
        source: &str,
        id: &str,
        query: &str,
        body: impl Into<Bytes>,
    ) -> Post {
        let source_config = &self.ledger.config.sources[source];
        let url = format!("{}?{query}", source_config.url.as_deref().unwrap_or_default());
        let (body, url) = (body.into(), Some(url.trim_end_matches('?')));
        let outgoing = pokea_verify::Outgoing { id, event_type: "", body: &body, url };
        let now = self.ledger.now().into();
        let signed = source_config.scheme.sign(&outgoing, &["key".into()], now).unwrap();
        let mut post = Post::new(&format!("/webhooks/{source}"), signed.body);
        post.headers.extend(signed.headers);
        post.query = signed.query;
        post
    }

    /// Sends the request, lets the receiver follow up, and returns the [`verdict`].
    pub async fn post(&self, post: &Post) -> String {
        verdict(&self.answer_to(post).await)
    }

    pub async fn answer_to(&self, post: &Post) -> Response<Bytes> {
        let (response, follow_up) = self.receiver.handle(post.call()).await;
        self.receiver.follow_up(follow_up).await;
        response
    }

    /// Sends a request that must be accepted, and does the work that is due at once.
    pub async fn deliver(&self, post: &Post) {
        assert_eq!(self.post(post).await, "accepted");
        self.work().await;
    }

    pub async fn wait(&self, time: Duration) {
        tokio::time::sleep(time).await;
    }
}

/// Text that does not compress.
pub fn noise(length: usize) -> String {
    let mut dice = fastrand::Rng::with_seed(length as u64);
    std::iter::repeat_with(|| dice.alphanumeric()).take(length).collect()
}
