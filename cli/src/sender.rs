//! Plays a sender: for `send` and `check`.

use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderValue, StatusCode, header::CONTENT_TYPE};
use jiff::Timestamp;
use pokea_inbox::ports::{Host, System};
use pokea_verify::{Id, Keys, Refusal, Sample, Scheme, Signed, Verdict};
use reqwest::Client;
use secrecy::SecretString;
use url::Url;

/// Signs for one endpoint.
pub struct Signer {
    pub scheme: Scheme,
    /// Newest first; never empty.
    pub keys: Vec<SecretString>,
    /// The endpoint's public URL, which some schemes sign.
    pub url: String,
}

impl Signer {
    pub fn sign(&self, event: &Sample, keys: &[SecretString], at: Timestamp) -> Result<Signed> {
        let mut signed = self.scheme.sign(&event.outgoing(Some(&self.url)), keys, at)?;
        if !signed.method.is_safe() {
            signed.headers.insert(CONTENT_TYPE, HeaderValue::from_static(event.content_type));
        }
        Ok(signed)
    }

    /// What a correct receiver makes of a request: an event's id and type, or a handshake.
    pub fn judge(&self, signed: &Signed) -> Result<Option<(Id, String)>, Refusal> {
        let request = signed.request(Some(&self.url));
        let keys = Keys { signing: &self.keys, verify_token: &[] };
        Ok(match self.scheme.verify(&request, keys, Timestamp::now())? {
            Verdict::Event(event) => Some((event.id().clone(), event.event_type().to_owned())),
            Verdict::Handshake(_) => None,
        })
    }
}

/// An id that no event has had, and that says where it is from.
pub fn new_id(origin: &str) -> String {
    format!("evt_{origin}_{:012x}", System.random() >> 16)
}

/// What a receiver said.
pub struct Answer {
    pub status: StatusCode,
    /// Pokea's `pokea-outcome`.
    pub outcome: Option<String>,
    pub time: Duration,
}

pub async fn post(client: &Client, url: &Url, signed: &Signed) -> reqwest::Result<Answer> {
    let mut url = url.clone();
    if !signed.query.is_empty() {
        url.set_query(Some(&signed.query));
    }
    let request = client.request(signed.method.clone(), url).headers(signed.headers.clone());
    let start = Instant::now();
    let reply = request.body(Bytes::clone(&signed.body)).send().await?;
    let outcome = reply.headers().get("pokea-outcome").and_then(|value| value.to_str().ok());
    Ok(Answer { status: reply.status(), outcome: outcome.map(Into::into), time: start.elapsed() })
}
