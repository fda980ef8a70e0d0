//! How each sender signs and retries, and what a forger tries.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use tokio::time::{sleep, timeout};

use super::{
    base64,
    keys::{EXPIRED, key},
    mac,
};
use crate::{Invariant, fleet::Gateway};

const MINUTE: Duration = Duration::from_secs(60);
/// Alkax's timeout. Myaza does not publish its own.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Every request has the first of these headers, and one of the others.
pub const CREDENTIAL_HEADERS: [&str; 5] = [
    "authorization",
    "x-myaza-signature-v2",
    "x-alkax-signature",
    "x-hubspot-signature-v3",
    "paddle-signature",
];
pub const TRACE_HEADER: &str = "x-trace-id";

pub fn query_of(trace: usize) -> String {
    format!("trace={trace}")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    Myaza,
    Alkax,
    /// Represents the senders of batches.
    HubSpot,
    /// Represents the senders that give up early, and whose API lists their events.
    Paddle,
}

impl Sender {
    pub fn source(self) -> &'static str {
        match self {
            Self::Myaza => "kyc",
            Self::Alkax => "returns",
            Self::HubSpot => "crm",
            Self::Paddle => "shop",
        }
    }

    /// The minutes between attempts. Myaza makes five at intervals that it does not publish.
    fn waits(self) -> &'static [u32] {
        match self {
            Self::Myaza | Self::HubSpot => &[1, 2, 4, 8],
            Self::Paddle => &[3],
            Self::Alkax => &[2, 4, 8, 16, 32, 64, 128],
        }
    }

    fn takes_as_final(self, status: u16) -> bool {
        match status {
            200..300 => true,
            408 | 425 | 429 => false,
            400..500 => self == Self::Alkax,
            _ => false,
        }
    }
}

/// Something to send.
#[derive(Clone)]
pub struct Webhook {
    pub sender: Sender,
    /// Empty for a batch.
    pub id: String,
    pub event_type: &'static str,
    pub body: Bytes,
    /// A number that is sent in the query and in a header, and nowhere in the body.
    pub trace: usize,
    /// The path and the secret of the callback that it goes to.
    pub callback: Option<(String, String)>,
}

impl Webhook {
    /// Signs with each key, or only the first if the sender allows one.
    pub fn signed(&self, keys: &[String], millis: i64) -> Request<Bytes> {
        let own_path = format!("/webhooks/{}", self.sender.source());
        let path = self.callback.as_ref().map_or(&own_path, |(path, _)| path);
        let path = format!("{path}?{}", query_of(self.trace));
        let seconds = (millis / 1000).to_string();
        let v1 = |key: &String| {
            format!(
                "v1={}",
                hex::encode(mac(key.as_bytes(), &[seconds.as_bytes(), b".", &self.body]))
            )
        };
        let request = Request::post(&path)
            .header("content-type", "application/json")
            .header("authorization", "Bearer of a proxy")
            .header(TRACE_HEADER, self.trace);
        let request = match self.sender {
            Sender::Myaza => {
                let signatures = keys.iter().map(v1).collect::<Vec<_>>().join(",");
                request
                    .header("x-myaza-signature-v2", format!("t={seconds},{signatures}"))
                    .header("x-myaza-event-id", &self.id)
                    .header("x-myaza-event", self.event_type)
            }
            Sender::Alkax => request
                .header("x-alkax-signature", v1(&keys[0]))
                .header("x-alkax-timestamp", &seconds)
                .header("x-alkax-event-id", &self.id),
            Sender::Paddle => {
                let signature = mac(keys[0].as_bytes(), &[seconds.as_bytes(), b":", &self.body]);
                request.header(
                    "paddle-signature",
                    format!("ts={seconds};h1={}", hex::encode(signature)),
                )
            }
            Sender::HubSpot => {
                let (start, time) =
                    (format!("POSThttps://hooks.example.com{path}"), millis.to_string());
                let signature =
                    mac(keys[0].as_bytes(), &[start.as_bytes(), &self.body, time.as_bytes()]);
                request
                    .header("x-hubspot-signature-v3", base64(signature))
                    .header("x-hubspot-request-timestamp", time)
            }
        };
        request.body(self.body.clone()).expect("the headers are ASCII")
    }
}

impl Gateway {
    /// Sends as the sender does: signed afresh each time, until an answer is final or it gives up.
    pub async fn deliver(&self, webhook: &Webhook) {
        let world = &self.world;
        let mut waits = webhook.sender.waits().iter();
        loop {
            if let Some(response) =
                self.post(webhook.signed(&self.keys_for(webhook), world.now().0)).await
            {
                world.audit().answered(world, webhook, &response);
                let is_final = webhook.sender.takes_as_final(response.status().as_u16());
                if is_final && !world.strikes("fault: lost answer", 12) {
                    return;
                }
            }
            let Some(minutes) = waits.next() else { return };
            let wait = MINUTE * *minutes;
            let callback_wait = |_| wait / 2 + world.seconds(0..10);
            sleep(webhook.callback.as_ref().map_or(wait, callback_wait)).await;
        }
    }

    /// Sends a forged copy of this request.
    pub async fn forge(&self, like: &Webhook) {
        let (world, source) = (&self.world, like.sender.source());
        let (keys, now) = (self.keys_for(like), world.now().0);
        let newest = *world.keys.in_use().end();
        let request = match world.below(6) {
            0 => like.signed(&[key("guessed", newest)], now),
            1 => like.signed(&[key(source, EXPIRED)], now),
            2 => like.signed(&keys, now + world.pick(&[-310_000, 1_000_000])),
            3 => like.signed(&keys, now).map(|body| [&body, &b" "[..]].concat().into()),
            4 if like.callback.is_some() => like.signed(&[key(source, newest)], now),
            4 => like.signed(&[key(if source == "kyc" { "returns" } else { "kyc" }, newest)], now),
            _ => {
                let mut request = like.signed(&keys, now);
                request.headers_mut().clear();
                request
            }
        };
        world.count("forgeries");
        let status = self.post(request).await.map(|response| response.status().as_u16());
        let refused = matches!(status, None | Some(401 | 503));
        world.require(Invariant::NothingForged, refused, format_args!("a forgery got {status:?}"));
    }

    async fn post(&self, request: Request<Bytes>) -> Option<Response<Bytes>> {
        self.world.count("requests");
        timeout(TIMEOUT, self.call(request)).await.ok()?
    }

    fn keys_for(&self, webhook: &Webhook) -> Vec<String> {
        match &webhook.callback {
            Some((_, secret)) => vec![secret.clone()],
            None => {
                self.world.keys.in_use().rev().map(|it| key(webhook.sender.source(), it)).collect()
            }
        }
    }
}
