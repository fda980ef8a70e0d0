//! Signs and sends requests as a sender would, for `pokea send` and `pokea check`.

use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header::CONTENT_TYPE};
use jiff::Timestamp;
use pokea_inbox::ports::{Host, System};
use pokea_verify::{
    Id, Keys, LocalKey, Outgoing, Refusal, Resend, Sample, Scheme, Signed, UrlSecret, Verdict,
    Verified,
};
use reqwest::Client;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::keys::OtherKeys;

/// Signs for one endpoint.
pub struct Signer {
    pub scheme: Scheme,
    /// Newest first; never empty.
    pub keys: Vec<SecretString>,
    /// The endpoint's public URL, which some schemes sign.
    pub url: String,
    pub others: OtherKeys,
    /// The data folder's key pair, if it replaces the sender's private key. `keys` then holds the
    /// pair's public key.
    pub local: Option<LocalKey>,
}

/// An event with its request's method, query and headers, to be signed again.
pub struct StoredEvent {
    /// Empty if the sender gave none.
    pub id: String,
    pub event_type: String,
    pub body: Bytes,
    pub method: Method,
    pub query: String,
    pub headers: HeaderMap,
    /// For an item of a batch, the JSON that surrounded the items.
    pub envelope: Option<String>,
}

impl Signer {
    /// Signs an event that has headers of its own. The query belongs in [`Self::url`].
    pub fn sign_again(&self, event: &StoredEvent, at: Timestamp) -> Result<Signed> {
        let StoredEvent { id, event_type, body, method, headers, envelope, .. } = event;
        let mut signed = if self.scheme.can_sign()
            && self.local.is_none()
            && self.scheme.url_secret().is_none()
        {
            let envelope = envelope.as_deref().map(str::as_bytes);
            let resend = Resend { method, id, event_type, body, envelope, url: &self.url, headers };
            self.scheme.sign_again(&resend, &self.keys[..1], at)?
        } else {
            let (id, event_type, body) = (id.clone(), event_type.clone(), body.clone());
            self.sign(
                &Sample { id, event_type, body, content_type: "application/json" },
                &self.keys[..1],
                at,
            )?
        };
        let mut all = headers.clone();
        if all.contains_key(CONTENT_TYPE) {
            signed.headers.remove(CONTENT_TYPE);
        }
        all.extend(signed.headers);
        Ok(Signed { headers: all, ..signed })
    }

    pub fn sign(&self, event: &Sample, keys: &[SecretString], at: Timestamp) -> Result<Signed> {
        let is_extra = self.scheme.url_secret() == Some(UrlSecret::Extra);
        let secret = self.others.url_secret.first().filter(|_| is_extra);
        let secret_url = secret.map(|secret| self.scheme.secret_url(&self.url, secret));
        let body = match self.others.decryption.first() {
            Some(key) => self.scheme.encrypt(&event.body, key)?,
            None => event.body.clone(),
        };
        let url = secret_url.as_deref().unwrap_or(&self.url);
        let outgoing = Outgoing { body: &body, ..event.outgoing(Some(url)) };
        let mut signed = match &self.local {
            Some(local) => local.sign(&self.scheme, &outgoing, at)?,
            None => self.scheme.sign(&outgoing, keys, at)?,
        };
        signed.secret_url =
            signed.secret_url.or(secret_url.filter(|_| self.scheme.has_secret_path()));
        if !signed.method.is_safe() {
            let content_type = HeaderValue::from_static(event.content_type);
            signed.headers.entry(CONTENT_TYPE).or_insert(content_type);
        }
        Ok(signed)
    }

    /// Where to send a request. If the scheme puts a secret in the path, `url` is made to end in
    /// the request's secret.
    pub fn address(&self, url: &Url, signed: &Signed) -> Url {
        let mut url = url.clone();
        let path = signed.secret_url.as_deref().and_then(|it| it.split('?').next());
        if let Some((_, secret)) = path.and_then(|path| path.rsplit_once('/')) {
            let path = url.path().trim_end_matches('/');
            let mut known = self.keys.iter().chain(&self.others.url_secret);
            let bare =
                known.find_map(|key| path.strip_suffix(key.expose_secret())?.strip_suffix('/'));
            url.set_path(&format!("{}/{secret}", bare.unwrap_or(path)));
        }
        url
    }

    /// The id and type that a correct receiver reads from a request; `None` for a handshake.
    pub fn judge(&self, signed: &Signed) -> Result<Option<(Id, String)>, Refusal> {
        Ok(self.verify(signed)?.map(|event| (event.id().clone(), event.event_type().to_owned())))
    }

    /// The event that a correct receiver reads from a request; `None` for a handshake.
    pub fn verify(&self, signed: &Signed) -> Result<Option<Verified>, Refusal> {
        let request = signed.request(Some(&self.url));
        let keys =
            Keys { signing: &self.keys, decryption: &self.others.decryption, ..Keys::default() };
        Ok(match self.scheme.verify(&request, keys, Timestamp::now())? {
            Verdict::Event(event) => Some(event),
            Verdict::Handshake(_) => None,
        })
    }
}

/// A random event id, which names the `origin` that made it.
pub fn new_id(origin: &str) -> String {
    format!("evt_{origin}_{:012x}", System.random() >> 16)
}

/// A receiver's answer.
pub struct Answer {
    pub status: StatusCode,
    /// The header `pokea-variant` (`held`) if the answer has it, or else `pokea-outcome`.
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
    let outcome = reply.headers().get("pokea-variant").or(reply.headers().get("pokea-outcome"));
    let outcome = outcome.and_then(|value| value.to_str().ok());
    Ok(Answer { status: reply.status(), outcome: outcome.map(Into::into), time: start.elapsed() })
}
